//! Documents, for printing, notebooks and files.

use std::path::PathBuf;

use oneuron_report::{Format, Size};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

use crate::errors::Result;

#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Document(pub oneuron_report::Document);

#[pymethods]
impl Document {
    #[new]
    fn from_state(state: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(depythonize(state)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>,)> {
        Ok((pythonize(py, &self.0)?,))
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }

    fn to_html(&self) -> String {
        self.0.html_fragment()
    }

    fn render_figures(&self) -> Vec<(String, String)> {
        self.0.figures().map(|figure| (figure.name.clone(), figure.svg())).collect()
    }

    fn save(&self, path: PathBuf, title: Option<&str>, size: Option<(f64, f64)>) -> Result<()> {
        let size = size.map(|(width, height)| Size::new(width, height)).transpose()?;
        let content = self.0.restyled(title, size).render(Format::of(&path)?)?;
        Ok(oneuron_io::write_atomically(path, |file| file.write_all(&content))?)
    }
}
