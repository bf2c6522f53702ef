//! Many fits at once.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use oneuron::Error;
use oneuron::batch::{self, Batch, BatchOptions, BatchStatus, PredictionTally};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use strum::VariantNames;

use crate::Activation;
use crate::arrays::Inputs;
use crate::errors::Result;
use crate::fit::Request;
use crate::frames::Encoding;
use crate::model::{Column, Model};
use crate::report::Document;
use crate::signals::{run_detached, run_with_progress};

#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Fits(batch::Fits);

#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Models(batch::Models);

/// The inputs, the targets and the roles, with the names of the first two and the groups if there are any.
#[derive(FromPyObject)]
pub(crate) struct Rows<'py>(
    Inputs<'py>,
    Inputs<'py>,
    Vec<(String, Inputs<'py>)>,
    Option<Vec<String>>,
    Option<Vec<String>>,
    Option<Groups<'py>>,
);

/// The group index of each row, the grouping columns, and each group's labels.
type Groups<'py> = (PyReadonlyArray1<'py, usize>, Vec<String>, Vec<Vec<String>>);

impl Rows<'_> {
    fn to_batch(&self) -> Result<Batch<'_>> {
        let Self(x, y, roles, names, targets, groups) = self;
        let mut batch = Batch::new(x.matrix()?, y.matrix()?)?;
        for (name, values) in roles {
            batch = batch.with(crate::rows::parse_role(name)?, values.matrix()?)?;
        }
        if let Some(names) = names {
            batch = batch.with_names(names)?;
        }
        if let Some(targets) = targets {
            batch = batch.with_targets(targets.clone())?;
        }
        if let Some((group_indices, by, labels)) = groups {
            batch = batch.with_groups(group_indices.as_slice().map_err(PyErr::from)?, by.clone(), labels.clone())?;
        }
        Ok(batch)
    }
}

#[pyfunction]
pub(crate) fn fit_many(
    rows: Rows,
    activations: Vec<Activation>,
    request: &Bound<Request>,
    batch_options: &Bound<PyAny>,
    encoding: Option<&Encoding>,
    n_jobs: Option<isize>,
    progress: Option<Py<PyAny>>,
) -> Result<Fits> {
    let Request { spec, options } = request.get();
    let activations: Vec<_> = activations.into_iter().map(|activation| activation.0).collect();
    let batch_options: BatchOptions = depythonize(batch_options)?;
    let batch = rows.to_batch()?;
    let mut fits = run_with_progress(request.py(), n_jobs, progress, |runner| {
        batch::fit_best_many(&batch, &activations, spec, &batch_options, options, runner)
    })?;
    if let Some(encoding) = encoding {
        encoding.0.describe_model(&mut fits.models.template);
    }
    Ok(Fits(fits))
}

#[pymethods]
impl Fits {
    #[classattr]
    const STATUS_NAMES: &[&str] = BatchStatus::VARIANTS;

    /// From the bytes of one or more parts.
    #[new]
    fn from_parts(parts: Vec<Vec<u8>>) -> Result<Self> {
        let mut parts = parts.iter().map(|bytes| batch::Fits::from_bytes(bytes));
        let mut fits = parts.next().ok_or_else(|| Error::Invalid("the data have no rows".into()))??;
        parts.try_for_each(|part| fits.append(part?))?;
        Ok(Self(fits))
    }

    fn __getnewargs__(&self) -> Result<(Vec<Vec<u8>>,)> {
        Ok((vec![self.to_bytes()?],))
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.to_bytes()?)
    }

    /// The index of each fit's status among `STATUS_NAMES`.
    fn get_status_codes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u8>> {
        PyArray1::from_iter(py, self.0.status.iter().map(|&status| status as u8))
    }

    /// The fits from `first_index` on, which were fitted to `rows`, with their standard errors.
    fn with_errors(
        &self,
        py: Python,
        first_index: usize,
        rows: Rows,
        batch_options: &Bound<PyAny>,
        n_jobs: Option<isize>,
    ) -> Result<Self> {
        let batch_options: BatchOptions = depythonize(batch_options)?;
        let batch = rows.to_batch()?;
        run_detached(py, n_jobs, |runner| self.0.with_errors(first_index, &batch, &batch_options, runner)).map(Self)
    }

    fn best_models(&self) -> Option<Vec<String>> {
        (0..self.0.status.len()).map(|fit| self.0.winner(fit)).collect()
    }

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }

    fn notes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.notes)?)
    }

    fn names(&self) -> Vec<String> {
        self.0.names.clone()
    }

    fn header(&self) -> Vec<String> {
        self.0.header()
    }

    /// The column at `index` in the header.
    fn column<'py>(&self, py: Python<'py>, index: usize) -> Column<'py> {
        PyArray1::from_iter(py, self.0.rows().map(|row| row.get(index).copied().unwrap_or(f64::NAN)))
    }

    fn models(&self) -> Models {
        Models(self.0.models.clone())
    }

    fn build_summary(&self) -> Document {
        Document(oneuron_report::batch_summary(&self.0))
    }

    fn build_report(&self, py: Python, rows: Rows, n_jobs: Option<isize>) -> Result<Document> {
        let batch = rows.to_batch()?;
        run_detached(py, n_jobs, |runner| oneuron_report::batch_report(&self.0, &batch, runner)).map(Document)
    }
}

#[pymethods]
impl Models {
    fn template(&self) -> Model {
        Model(self.0.template.clone())
    }

    fn neurons<'py>(&self, py: Python<'py>) -> Result<(usize, Column<'py>)> {
        let (terms, numbers) = self.0.neurons()?;
        Ok((terms, numbers.into_pyarray(py)))
    }

    /// The predictions in target-major order, with the notes and the warning on any untrusted fit.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Inputs,
        groups: Option<PyReadonlyArray1<usize>>,
        n_jobs: Option<isize>,
    ) -> Result<(Column<'py>, Vec<String>, Option<String>)> {
        let x = x.matrix()?;
        let groups = groups.as_ref().map(|groups| groups.as_slice()).transpose().map_err(PyErr::from)?;
        let mut tally = PredictionTally::default();
        let values = run_detached(py, n_jobs, |runner| self.0.predictions(x, groups, &mut tally, runner))?;
        Ok((values.into_pyarray(py), self.0.notes_on(&tally), self.0.format_warning(&tally)))
    }

    /// The estimate and the interval bounds for each row, in target-major order, with the warning on any untrusted fit.
    fn predict_inverse<'py>(
        &self,
        py: Python<'py>,
        y: Inputs,
        groups: Option<PyReadonlyArray1<usize>>,
        level: f64,
        n_jobs: Option<isize>,
    ) -> Result<(Column<'py>, Vec<String>, Option<String>)> {
        let y = y.matrix()?;
        let groups = groups.as_ref().map(|groups| groups.as_slice()).transpose().map_err(PyErr::from)?;
        let mut tally = PredictionTally::default();
        let estimates = run_detached(py, n_jobs, |runner| self.0.inverse(y, groups, level, &mut tally, runner))?;
        Ok((estimates.into_flattened().into_pyarray(py), self.0.notes_on(&tally), self.0.format_warning(&tally)))
    }

    fn save(&self, path: PathBuf) -> Result<()> {
        Ok(oneuron_io::save_models(path, &self.0)?)
    }
}
