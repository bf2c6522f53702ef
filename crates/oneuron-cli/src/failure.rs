//! Failures, as the terminal shows them.

use std::io::ErrorKind;

use oneuron::Error;
use oneuron::error::FormulaError;

use crate::output::remark;
use crate::signals;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Core(#[from] Error),
    #[error(transparent)]
    File(oneuron_io::Error),
    #[error("cannot print the result: {0}")]
    Print(std::io::Error),
}

impl From<oneuron_io::Error> for Failure {
    fn from(error: oneuron_io::Error) -> Self {
        match error {
            oneuron_io::Error::Core(error) => Self::Core(error),
            error => Self::File(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        error.downcast().map_or_else(Self::Print, Self::Core)
    }
}

impl Failure {
    /// Prints the failure, and gives the exit status.
    pub fn report(self) -> u8 {
        match self {
            // The reader has seen enough, as `head` does.
            Self::Print(error) if error.kind() == ErrorKind::BrokenPipe => return 0,
            Self::Core(Error::Interrupted) => {
                remark("interrupted");
                return signals::exit_status();
            }
            Self::Core(Error::Formula(error)) => pointing(&error).iter().for_each(|line| remark(line)),
            failure => remark(&format!("error: {failure}")),
        }
        1
    }
}

fn pointing(FormulaError { formula, span, problem }: &FormulaError) -> [String; 3] {
    let width = |range| formula.get(range).map_or(0, |text: &str| text.chars().count());
    let marker = " ".repeat(width(0..span.start)) + &"^".repeat(width(span.clone()).max(1));
    [format!("error: {problem}"), format!("  {}", formula.replace(char::is_control, " ")), format!("  {marker}")]
}
