//! The table of many fits, with a row for each.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use oneuron::Runner;
use oneuron::batch::Fits;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::{Result, inert, write_atomically, write_csv};

/// The rows that are written at once, and those of them that one thread turns into text.
const HEIGHT: usize = 1 << 16;
const LINES_IN_TASK: usize = 1 << 10;

/// Writes Parquet if that is the extension, and otherwise CSV. A row has its labels, its status, its numbers and its note.
pub fn save_fits(path: impl AsRef<Path>, fits: &Fits, runner: &Runner) -> Result<()> {
    let path = path.as_ref();
    let header = [fits.label_header(), vec!["status".into()], fits.header(), vec!["note".into()]].concat();
    write_atomically(path, |file| {
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("parquet")) {
            return write_parquet(file, &header, fits);
        }
        // What is finished is written even after Ctrl-C.
        let runner = runner.with_monitor(&());
        write_csv(file, &Vec::from_iter(header.iter().map(|name| inert(name))), [(); 0], &runner)?;
        for first in (0..fits.status.len()).step_by(HEIGHT) {
            let tasks = (first..fits.status.len().min(first + HEIGHT)).step_by(LINES_IN_TASK);
            let texts = runner.map(tasks, |first| lines(fits, first)).map_err(io::Error::other)?;
            texts.iter().try_for_each(|text| file.write_all(text))?;
        }
        Ok(())
    })
}

/// The lines of one task, from the fit with this number on.
fn lines(fits: &Fits, first: usize) -> oneuron::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for (fit, numbers) in fits.rows().enumerate().skip(first).take(LINES_IN_TASK) {
        let labels: Vec<String> = fits.labels(fit).iter().map(|label| inert(label)).collect();
        let row = (labels, fits.status[fit], numbers[0] as u64, &numbers[1..], inert(note(fits, fit)));
        writer.serialize(row).expect("the rows are alike, and go to memory");
    }
    Ok(writer.into_inner().expect("they go to memory"))
}

fn note(fits: &Fits, fit: usize) -> &str {
    fits.notes.get(&fit).map_or("", String::as_str)
}

fn write_parquet(file: &mut dyn Write, header: &[String], fits: &Fits) -> io::Result<()> {
    let part = |first: usize| {
        let some = first..fits.status.len().min(first + HEIGHT);
        let texts = |text: &dyn Fn(usize) -> String| {
            Arc::new(StringArray::from_iter_values(some.clone().map(text))) as ArrayRef
        };
        let rows = fits.rows().skip(first).take(HEIGHT);
        let numbers = |k: usize| Arc::new(Float64Array::from_iter_values(rows.clone().map(|row| row[k]))) as ArrayRef;
        let labels = (0..fits.label_header().len()).map(|k| texts(&|fit| fits.labels(fit).swap_remove(k)));
        let status = texts(&|fit| fits.status[fit].to_string());
        let columns = labels.chain([status]).chain((0..fits.header().len()).map(numbers));
        RecordBatch::try_from_iter(header.iter().zip(columns.chain([texts(&|fit| note(fits, fit).into())])))
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let schema = part(fits.status.len()).map_err(io::Error::other)?.schema();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties))?;
    for first in (0..fits.status.len()).step_by(HEIGHT) {
        writer.write(&part(first).map_err(io::Error::other)?)?;
    }
    file.write_all(&writer.into_inner()?)
}
