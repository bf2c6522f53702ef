//! Analyses, simulations and sweeps. Each gives its result as plain values, and its document.

use oneuron_report::{analysis_report, comparison_report, simulation_report, sweep_report, variation_report};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

use crate::Activation;
use crate::errors::Result;
use crate::report::Document;
use crate::signals::{run_detached, run_with_progress};

type ResultWithDocument<'py> = (Bound<'py, PyAny>, Document);

/// Each analysis, and their comparison.
#[pyfunction]
pub(crate) fn analyze<'py>(
    activations: Vec<Activation>,
    options: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> Result<(Vec<ResultWithDocument<'py>>, Document)> {
    let (py, options) = (options.py(), depythonize(options)?);
    let analyses: Vec<_> = run_detached(py, n_jobs, |runner| {
        activations.iter().map(|it| oneuron::analyze(&it.0, &options, runner)).collect()
    })?;
    let results = analyses.iter().map(|analysis| Ok((pythonize(py, analysis)?, Document(analysis_report(analysis)))));
    Ok((results.collect::<Result<_>>()?, Document(comparison_report(&analyses))))
}

#[pyfunction]
pub(crate) fn vary_parameter<'py>(
    formula: &str,
    range: &Bound<'py, PyAny>,
    options: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> Result<ResultWithDocument<'py>> {
    let py = options.py();
    let range = depythonize(range)?;
    let options = depythonize(options)?;
    let variation = run_detached(py, n_jobs, |runner| oneuron::theory::vary(formula, &range, &options, runner))?;
    Ok((pythonize(py, &variation)?, Document(variation_report(&variation))))
}

#[pyfunction]
pub(crate) fn simulate<'py>(
    activation: Activation,
    options: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
) -> Result<ResultWithDocument<'py>> {
    let (py, options) = (options.py(), depythonize(options)?);
    let simulation = run_detached(py, n_jobs, |runner| oneuron::simulate(&activation.0, &options, runner))?;
    Ok((pythonize(py, &simulation)?, Document(simulation_report(&simulation))))
}

#[pyfunction]
pub(crate) fn sweep<'py>(
    activations: Vec<Activation>,
    options: &Bound<'py, PyAny>,
    n_jobs: Option<isize>,
    progress: Py<PyAny>,
) -> Result<ResultWithDocument<'py>> {
    let (py, options) = (options.py(), depythonize(options)?);
    let activations: Vec<_> = activations.into_iter().map(|it| it.0).collect();
    let sweep = run_with_progress(py, n_jobs, Some(progress), |runner| oneuron::sweep(&activations, &options, runner))?;
    Ok((pythonize(py, &sweep)?, Document(sweep_report(&sweep))))
}
