//! Results to standard output, and remarks to standard error.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use oneuron::Error;
use oneuron::wording::printable;
use oneuron_report::Document;
use same_file::Handle;
use serde::Serialize;

use crate::failure::Result;
use crate::progress;

/// Writes to the file if there is one, and otherwise to standard output.
pub(crate) fn deliver(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if let Some(path) = path {
        return Ok(oneuron_io::write_atomically(path, write)?);
    }
    progress::clear();
    let mut out = BufWriter::new(io::stdout().lock());
    Ok(write(&mut out).and_then(|()| out.flush())?)
}

/// Prints the result as JSON, or else its document as text.
pub(crate) fn print(result: &impl Serialize, document: &Document, as_json: bool) -> Result<()> {
    deliver(None, |out| if as_json { oneuron_io::write_json(out, result) } else { write!(out, "{document}") })
}

pub(crate) fn remark(text: &str) {
    progress::clear();
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

/// Refuses an output that is one of the inputs, or is another output.
pub(crate) fn protect(inputs: &[&Path], outputs: &[Option<&Path>]) -> Result<()> {
    let refusal =
        |path: &Path, what: &str| Err(Error::Invalid(format!("{} is {what}; choose another", path.display())).into());
    let mut taken = Vec::new();
    // A pipe or a device has nothing to lose.
    for &output in outputs.iter().flatten().filter(|output| output.is_file() || !output.exists()) {
        if output.is_file() && inputs.iter().any(|input| is_source(input, output)) {
            return refusal(output, "an input");
        } else if taken.contains(&resolved(output)) {
            return refusal(output, "named for two outputs");
        }
        taken.push(resolved(output));
    }
    Ok(())
}

/// The one path of a file that may not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let within_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(within_folder).unwrap_or(path.into())
}

/// Whether `file` is the input, or is what standard input reads, or is a table in the input's folder.
fn is_source(input: &Path, file: &Path) -> bool {
    let handle = if input == Path::new("-") {
        Handle::stdin().ok()
    } else {
        input.is_file().then(|| Handle::from_path(input).ok()).flatten()
    };
    let is_inside =
        file.canonicalize().ok().zip(input.canonicalize().ok()).is_some_and(|(file, folder)| file.starts_with(folder));
    handle.is_some() && handle == Handle::from_path(file).ok()
        || is_inside && oneuron_io::is_parquet(file).unwrap_or(false)
}
