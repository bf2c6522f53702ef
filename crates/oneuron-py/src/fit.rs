//! Fitting, and what follows from a fit.

use numpy::{PyArray1, PyArrayMethods};
use oneuron::inference::{Inference, Parameter};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::Activation;
use crate::errors::Result;
use crate::frames::Encoding;
use crate::model::Model;
use crate::report::Document;
use crate::rows::Rows;

/// A fit. It stays in Rust, since converting all of it would take as long as a small fit does.
#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Fit(oneuron::Fit);

/// What to fit, and how. It can be cached, since deserializing it takes a large fraction of a small fit's time.
#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Request {
    pub spec: oneuron::Spec,
    pub options: oneuron::Options,
}

#[pymethods]
impl Request {
    #[new]
    fn new(spec: &Bound<PyAny>, options: &Bound<PyAny>) -> Result<Self> {
        Ok(Self { spec: depythonize(spec)?, options: depythonize(options)? })
    }
}

#[pyfunction]
pub(crate) fn fit(
    rows: Rows,
    names: Option<Vec<String>>,
    activations: Vec<Activation>,
    request: &Bound<Request>,
    encoding: Option<&Encoding>,
    n_jobs: Option<isize>,
) -> Result<Fit> {
    let py = request.py();
    let Request { spec, options } = request.get();
    let activations: Vec<_> = activations.into_iter().map(|it| it.0).collect();
    let mut fit = rows.with_data(py, n_jobs, |data, runner| {
        let data = match &names {
            Some(names) => data.with_names(names)?,
            None => data,
        };
        oneuron::selection::fit_best(&data, &activations, spec, options, runner)
    })?;
    if let Some(encoding) = encoding {
        encoding.0.describe(&mut fit);
    }
    Ok(Fit(fit))
}

#[pymethods]
impl Fit {
    #[new]
    fn from_dict(fields: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(depythonize(fields)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>,)> {
        Ok((self.to_dict(py)?,))
    }

    /// All fields, as in the command's JSON.
    fn to_dict<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    /// Sets the attributes of an estimator that describe the fit and its model.
    fn set_attributes(&self, attributes: &Bound<PyDict>) -> Result<()> {
        let py = attributes.py();
        let fit = &self.0;
        attributes.set_item(intern!(py, "status_"), fit.status.to_string())?;
        attributes.set_item(intern!(py, "notes_"), &fit.notes)?;
        attributes.set_item(intern!(py, "stage_"), fit.stage.to_string())?;
        attributes.set_item(intern!(py, "n_iter_"), fit.iterations)?;
        attributes.set_item(intern!(py, "rss_"), fit.rss)?;
        attributes.set_item(intern!(py, "rms_error_"), fit.rms_error)?;
        attributes.set_item(intern!(py, "r2_"), fit.r2)?;
        attributes.set_item(intern!(py, "deviance_"), fit.deviance)?;
        attributes.set_item(intern!(py, "chi_square_"), fit.chi_square)?;
        attributes.set_item(intern!(py, "reduced_chi_square_"), fit.reduced_chi_square)?;
        attributes.set_item(intern!(py, "aic_"), fit.aic)?;
        attributes.set_item(intern!(py, "bic_"), fit.bic)?;
        attributes.set_item(intern!(py, "alpha_"), fit.alpha)?;
        attributes.set_item(intern!(py, "path_"), pythonize(py, &fit.path)?)?;
        attributes.set_item(intern!(py, "comparison_"), pythonize(py, &fit.comparison)?)?;
        Model::set_attributes(&Bound::new(py, self.model())?, attributes)
    }

    /// Each parameter's name and estimate.
    fn estimates(&self) -> Vec<(String, f64)> {
        self.0.parameters().into_iter().map(|parameter| (parameter.name, parameter.estimate)).collect()
    }

    fn model(&self) -> Model {
        Model(self.0.model.clone())
    }

    /// The same fit, with its standard errors.
    fn with_inference(&self, rows: Rows, errors: &Bound<PyAny>, level: f64, n_jobs: Option<isize>) -> Result<Self> {
        let (py, mut fit, errors) = (errors.py(), self.0.clone(), depythonize(errors)?);
        rows.with_data(py, n_jobs, |data, runner| oneuron::infer(&mut fit, &data, errors, level, runner))?;
        Ok(Self(fit))
    }

    /// The parameters as columns, with NaN where one has no value.
    fn inference_to_dict<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let fields = PyDict::new(py);
        let Some(Inference { parameters, covariance, is_profiled, .. }) = &self.0.inference else { return Ok(fields) };
        let column = |field: fn(&Parameter) -> Option<f64>| {
            PyArray1::from_iter(py, parameters.iter().map(|parameter| field(parameter).unwrap_or(f64::NAN)))
        };
        let names =
            |predicate: fn(&&Parameter) -> bool| Vec::from_iter(parameters.iter().filter(predicate).map(|it| &it.name));
        let entries = covariance.iter().flatten().map(|entry| entry.unwrap_or(f64::NAN));
        fields.set_item(intern!(py, "name"), names(|_| true))?;
        fields.set_item(intern!(py, "estimate"), column(|it| Some(it.estimate)))?;
        fields.set_item(intern!(py, "stderr"), column(|it| it.stderr))?;
        fields.set_item(intern!(py, "low"), column(|it| it.low))?;
        fields.set_item(intern!(py, "high"), column(|it| it.high))?;
        fields.set_item(intern!(py, "covariance"), PyArray1::from_iter(py, entries).reshape([covariance.len(); 2])?)?;
        fields.set_item(
            intern!(py, "undetermined"),
            names(|it| it.stderr.is_none() && !it.low.zip(it.high).is_some_and(|(low, high)| (high - low).is_finite())),
        )?;
        fields.set_item(intern!(py, "is_profiled"), is_profiled)?;
        fields.set_item(intern!(py, "notes"), &self.0.notes)?;
        Ok(fields)
    }

    fn build_summary(&self) -> Document {
        Document(oneuron_report::fit_summary(&self.0, "y"))
    }

    fn build_summary_with_notes(&self) -> Document {
        Document(oneuron_report::annotated_fit_summary(&self.0, "y"))
    }

    fn build_report(&self, py: Python, rows: Rows, n_jobs: Option<isize>) -> Result<Document> {
        rows.with_data(py, n_jobs, |data, runner| oneuron_report::fit_report(&self.0, &data, "y", runner)).map(Document)
    }
}
