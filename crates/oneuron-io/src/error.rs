//! What can go wrong with a file.

use std::path::{Path, PathBuf};

use oneuron::wording::printable;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with the file in which it lies.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to read or write a file.
    #[error("cannot {action} {}: {cause}", path.display())]
    System {
        /// "read" or "write".
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// A file holds something other than it should.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        problem: String,
    },
    /// A failure that no file is to blame for.
    #[error(transparent)]
    Core(#[from] oneuron::Error),
}

/// A failure to read, before the file's name is attached to it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    System(#[from] std::io::Error),
    #[error("{0}")]
    Content(String),
    #[error(transparent)]
    Core(#[from] oneuron::Error),
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        match self {
            Self::System(cause) => Error::System { action: "read", path: path.into(), cause },
            Self::Content(problem) => Error::Content { path: path.into(), problem: printable(&problem) },
            Self::Core(error) => Error::Core(error),
        }
    }
}

/// The fault of a table that is no file.
impl From<Fault> for oneuron::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Core(error) => error,
            fault => Self::Invalid(fault.to_string()),
        }
    }
}

/// Runs another crate's decoder, which may panic on damaged `data`.
pub(crate) fn guarded<T>(data: &str, decode: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Fault::Content(format!("the {data} are damaged"))))
}

/// A [`Fault::Content`] with the formatted sentence.
macro_rules! fault {
    ($($sentence:tt)+) => { $crate::error::Fault::Content(format!($($sentence)+)) };
}
pub(crate) use fault;
