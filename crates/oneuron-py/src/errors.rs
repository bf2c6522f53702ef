//! Errors as Python's exceptions.

use oneuron::wording::printable;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

pub(crate) type Result<T> = std::result::Result<T, Exception>;

pub(crate) struct Exception(pub PyErr);

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<oneuron::Error> for Exception {
    fn from(error: oneuron::Error) -> Self {
        let message = printable(&error.to_string());
        Self(match error {
            oneuron::Error::Memory(_) => PyMemoryError::new_err(message),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<pythonize::PythonizeError> for Exception {
    fn from(error: pythonize::PythonizeError) -> Self {
        Self(PyValueError::new_err(error.to_string()))
    }
}

impl From<oneuron_io::Error> for Exception {
    fn from(error: oneuron_io::Error) -> Self {
        Self(match &error {
            oneuron_io::Error::System { cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
            _ => PyValueError::new_err(error.to_string()),
        })
    }
}
