//! Files and readings for the tests.

use std::path::PathBuf;

use oneuron::{Matrix, Model, Runner};
use oneuron_io::{Dataset, Error, Mapped, Reading, Selection, Table};
use tempfile::TempDir;

pub fn file(content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("table");
    std::fs::write(&path, content).unwrap();
    (folder, path)
}

pub fn model(features: &[&str]) -> Model {
    let mut model = Model::plain(&"z*exp(-z^2)".parse().unwrap(), vec![0.1 + 0.2; features.len()]);
    model.features = features.iter().map(|&name| name.into()).collect();
    model.intercept = -1e-310;
    model.scale = 1e300 / 3.0;
    model
}

pub fn npy(array: &impl ndarray_npy::WriteNpyExt) -> Vec<u8> {
    let mut bytes = Vec::new();
    array.write_npy(&mut bytes).unwrap();
    bytes
}

fn rows_of(x: Matrix) -> Vec<Vec<f64>> {
    (0..x.rows()).map(|i| (0..x.columns()).map(|j| x.get(i, j)).collect()).collect()
}

/// The inputs that a model gets from each row of a file.
pub fn inputs(content: impl AsRef<[u8]>, model: &Model) -> Result<Mapped<Vec<f64>>, Error> {
    let (_folder, path) = file(content);
    Table::open(path, &Reading::default())?.map_rows(model, &[], &Runner::default(), |x| Ok(rows_of(x)))
}

/// The named columns of the complete rows of a file, row after row.
pub fn read(content: impl AsRef<[u8]>, columns: &[&str]) -> Result<Vec<f64>, Error> {
    Ok(inputs(content, &model(columns))?.results.into_iter().flatten().flatten().collect())
}

pub fn dataset_with(content: impl AsRef<[u8]>, reading: &Reading, selection: &Selection) -> Result<Dataset, Error> {
    let (_folder, path) = file(content);
    Table::open(path, reading)?.dataset(selection, &Runner::default())
}

/// The rows of a fit of `y`.
#[track_caller]
pub fn dataset(content: impl AsRef<[u8]>) -> Dataset {
    let shown = String::from_utf8_lossy(content.as_ref()).into_owned();
    dataset_with(content, &Reading::default(), &"y".into()).unwrap_or_else(|error| panic!("{error}\n{shown:.999}"))
}

/// Each row of a fit, with its target last.
pub fn rows(dataset: &Dataset) -> Vec<Vec<f64>> {
    let data = dataset.data().unwrap();
    let mut rows = rows_of(data.inputs());
    rows.iter_mut().zip(data.targets().to_vec()).for_each(|(row, target)| row.push(target));
    rows
}

/// The linear model of the rows, with all that it remembers of their columns.
pub fn fitted(dataset: &Dataset) -> Model {
    let identity = "identity".parse().unwrap();
    let mut fit = oneuron::fit(&dataset.data().unwrap(), &identity, &Default::default(), &Runner::default()).unwrap();
    dataset.describe(&mut fit);
    fit.model
}

#[track_caller]
pub fn assert_noted(notes: &[String], words: &str) {
    assert!(notes.iter().any(|note| note.contains(words)), "{words}: {notes:?}");
}

#[track_caller]
pub fn assert_refused(content: impl AsRef<[u8]>, words: &str) {
    let error = dataset_with(content, &Reading::default(), &"y".into()).err().map(|error| error.to_string());
    assert!(error.as_ref().is_some_and(|error| error.contains(words)), "{words}: {error:?}");
}
