//! DataFrames, whose columns are encoded as those of a file are.

use numpy::PyReadonlyArray1;
use oneuron_io::{Frame, Series, Survey};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pythonize::{depythonize, pythonize};

use crate::errors::Result;
use crate::model::Model;
use crate::signals::run_detached;

#[derive(FromPyObject)]
pub(crate) enum Column<'py> {
    /// NumPy's `dtype.kind`, and the values. Dates and durations are in seconds.
    Values(char, PyReadonlyArray1<'py, f64>),
    Text(Vec<Option<PyBackedStr>>),
}

fn build_frame<'a>(columns: &'a [Column]) -> Result<Frame<'a>> {
    let series = |column: &'a Column| match column {
        Column::Values('M', values) => Ok(Series::Dates(values.as_slice()?)),
        Column::Values('m', values) => Ok(Series::Durations(values.as_slice()?)),
        Column::Values(_, values) => Ok(Series::Numbers(values.as_slice()?)),
        Column::Text(texts) => Ok(Series::Text(texts.iter().map(Option::as_deref).collect())),
    };
    Ok(Frame::new(columns.iter().map(series).collect::<PyResult<_>>()?)?)
}

/// The statistics of `columns`, from which the encoding is inferred.
#[pyfunction]
pub(crate) fn survey_columns<'py>(
    py: Python<'py>,
    columns: Vec<Column>,
    categorical_mask: Vec<bool>,
) -> Result<Bound<'py, PyAny>> {
    let frame = build_frame(&columns)?;
    Ok(pythonize(py, &run_detached(py, Some(1), |runner| frame.survey(&categorical_mask, runner))?)?)
}

/// The encoding of each column of a frame.
#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Encoding(pub oneuron_io::Encoding);

#[pymethods]
impl Encoding {
    #[new]
    fn from_state(state: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(depythonize(state)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>,)> {
        Ok((pythonize(py, &self.0)?,))
    }

    /// From the surveys of all the blocks of rows.
    #[staticmethod]
    fn from_surveys(names: Vec<String>, categorical_mask: Vec<bool>, surveys: Vec<Bound<PyAny>>) -> Result<Self> {
        let mut merged = Survey::default();
        for survey in &surveys {
            merged.add(&depythonize(survey)?);
        }
        Ok(Self(oneuron_io::Encoding::learn(names, &categorical_mask, &merged)?))
    }

    #[staticmethod]
    fn from_model(model: &Model) -> Self {
        Self(oneuron_io::Encoding::of(&model.0))
    }

    fn columns(&self) -> Vec<&str> {
        self.0.columns().collect()
    }

    fn categorical_mask(&self) -> Vec<bool> {
        self.0.are_labels().collect()
    }

    fn is_numeric(&self) -> bool {
        self.0.is_numeric()
    }

    fn features(&self) -> Vec<String> {
        self.0.features()
    }

    /// The inputs of a model, from its columns in this order.
    fn encode<'py>(&self, py: Python<'py>, columns: Vec<Column>) -> Result<Bound<'py, PyAny>> {
        let frame = build_frame(&columns)?;
        let design = run_detached(py, Some(1), |runner| frame.encode(&self.0, runner))?;
        Ok(crate::arrays::design_to_python(py, design)?)
    }
}
