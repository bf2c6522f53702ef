//! The rows of a fit: local arrays, or shards behind a Python callback.

use std::sync::{Mutex, PoisonError};

use numpy::PyReadonlyArray1;
use oneuron::data::{Role, ShardRequest, ShardResponse, Sharded, Shards};
use oneuron::{Data, Error, Runner};
use pyo3::prelude::*;

use crate::arrays::{Inputs, Targets};
use crate::errors::Result;
use crate::signals::run_detached;

#[derive(FromPyObject)]
pub(crate) enum Rows<'py> {
    /// The inputs, the targets, and the values of each role under its name.
    Local(Inputs<'py>, Targets<'py>, Vec<(String, PyReadonlyArray1<'py, f64>)>),
    /// The number of shards, and a function that sends them a request and returns their responses.
    Distributed(usize, Py<PyAny>),
}

struct Workers<'a> {
    count: usize,
    broadcast: &'a Py<PyAny>,
    python_error: &'a Mutex<Option<PyErr>>,
}

impl Shards for Workers<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn ask(&self, request: &ShardRequest, _runner: &Runner) -> oneuron::Result<Vec<ShardResponse>> {
        let bytes = request.to_bytes()?;
        Python::attach(|py| self.broadcast.call1(py, (bytes,))?.extract(py)).map_err(|error: PyErr| {
            *self.python_error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            Error::Interrupted
        })
    }
}

impl Rows<'_> {
    /// Runs `task` on the data, with the GIL released.
    pub fn with_data<T: Send>(
        &self,
        py: Python,
        n_jobs: Option<isize>,
        task: impl FnOnce(Data, &Runner) -> oneuron::Result<T> + Send,
    ) -> Result<T> {
        match self {
            Self::Local(x, y, roles) => {
                let mut data = Data::new(x.matrix()?, y.values()?)?;
                for (name, values) in roles {
                    data = data.with(parse_role(name)?, values.as_slice().map_err(PyErr::from)?)?;
                }
                run_detached(py, n_jobs, |runner| task(data, runner))
            }
            Self::Distributed(count, broadcast) => {
                let python_error = Mutex::default();
                let workers = Workers { count: *count, broadcast, python_error: &python_error };
                let result = run_detached(py, n_jobs, |runner| task(Sharded::new(workers, runner)?.data(), runner));
                python_error
                    .into_inner()
                    .unwrap_or_else(PoisonError::into_inner)
                    .map_or(result, |error| Err(error.into()))
            }
        }
    }
}

pub(crate) fn parse_role(name: &str) -> oneuron::Result<Role> {
    name.parse().map_err(|_| Error::Invalid(format!("`{name}` is no role of a column")))
}

/// Handles a serialized `ShardRequest` on a worker's shard.
#[pyfunction]
pub(crate) fn handle_shard_request(py: Python, request: &[u8], shard: usize, rows: Rows) -> Result<ShardResponse> {
    let request = ShardRequest::from_bytes(request)?;
    rows.with_data(py, Some(1), |data, runner| request.answer(shard, &data, runner))
}
