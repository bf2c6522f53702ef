//! `oneuron._native`: conversions between Python and Rust, and nothing else.
//!
//! Options are passed as plain dictionaries, and arrays are borrowed.

mod arrays;
mod batch;
mod errors;
mod fit;
mod frames;
mod model;
mod report;
mod rows;
mod signals;
mod theory;

use numpy::PyArray1;
use pyo3::prelude::*;

/// A parsed activation, which caches the analysis of its shape.
#[pyclass(frozen, from_py_object, module = "oneuron._native")]
#[derive(Clone)]
struct Activation(oneuron::Activation);

#[pymethods]
impl Activation {
    #[new]
    #[pyo3(signature = (formula, shape_parameters = Vec::new()))]
    fn new(formula: &str, shape_parameters: Vec<String>) -> errors::Result<Self> {
        Ok(Self(oneuron::Activation::with_parameters(
            formula,
            &Vec::from_iter(shape_parameters.iter().map(String::as_str)),
        )?))
    }

    /// From a function of an array of z values.
    #[staticmethod]
    fn from_function(function: &Bound<PyAny>) -> errors::Result<Self> {
        let mut python_error = None;
        let evaluate = |z: &[f64]| {
            let values = function.call1((PyArray1::from_slice(function.py(), z),)).and_then(|values| values.extract());
            values.map_err(|error| python_error = Some(error)).map_err(|()| oneuron::Error::Interrupted)
        };
        let activation = oneuron::Activation::approximating(evaluate);
        python_error.map_or_else(|| Ok(Self(activation?)), |error| Err(error.into()))
    }

    #[staticmethod]
    fn from_table(z: Vec<f64>, values: Vec<f64>) -> errors::Result<Self> {
        Ok(Self(oneuron::Activation::tabulated(&z, &values)?))
    }

    fn formula(&self) -> &str {
        self.0.curve().map_or(self.0.formula(), |curve| curve.name)
    }
}

#[pyfunction]
fn run_command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| oneuron_cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::batch::{Fits, Models, fit_many};
    #[pymodule_export]
    use super::fit::{Fit, Request, fit};
    #[pymodule_export]
    use super::frames::{Encoding, survey_columns};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::report::Document;
    #[pymodule_export]
    use super::rows::handle_shard_request;
    #[pymodule_export]
    use super::theory::{analyze, simulate, sweep, vary_parameter};
    #[pymodule_export]
    use super::{Activation, run_command};

    #[pymodule_export]
    const DEFAULT_ACTIVATION: &str = oneuron::formula::DEFAULT_ACTIVATION;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
