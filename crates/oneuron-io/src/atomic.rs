//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// The temporary files that are being written.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of all unfinished outputs, and ends the process with this status.
pub fn abandon_outputs(status: i32) -> ! {
    // The lock stays held, so that no other output is begun.
    let paths = unfinished();
    for path in paths.iter() {
        fs::remove_file(path).ok();
    }
    std::process::exit(status)
}

/// Lets `write` fill a temporary file, which replaces `path` only if all went well.
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    let fill = |file: &File| {
        let mut buffered = BufWriter::with_capacity(1 << 16, file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    replace(path, fill).map_err(|cause| match cause.downcast() {
        Ok(error) => Error::Core(error),
        Err(cause) => Error::System { action: "write", path: path.into(), cause },
    })
}

/// Makes a folder for outputs, and those above it, unless they exist.
pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| Error::System { action: "create", path: path.into(), cause })
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A pipe or a device cannot be replaced, and has nothing to lose.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&File::create(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path).canonicalize()?;
    let temporary = {
        let mut paths = unfinished();
        let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        paths.push(temporary.path().into());
        temporary
    };
    let temporary_path = temporary.path().to_owned();
    let finish = || {
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        fill(temporary.as_file())?;
        temporary.as_file().sync_data()?;
        temporary.persist(path).map(drop).map_err(|failure| failure.error)
    };
    let outcome = finish();
    unfinished().retain(|known| *known != temporary_path);
    outcome
}
