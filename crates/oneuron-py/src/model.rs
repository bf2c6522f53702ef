//! Predictions and model files.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use oneuron::inference::Band;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::arrays::Inputs;
use crate::errors::Result;
use crate::signals::run_detached;

pub(crate) type Column<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "oneuron._native")]
pub(crate) struct Model(pub oneuron::Model);

impl Model {
    /// The weights, the intercepts and the scales of its terms.
    fn collect_term_parameters(&self) -> [Vec<f64>; 3] {
        let terms = self.0.terms();
        let coef = terms.iter().flat_map(|term| &term.coef).copied().collect();
        [coef, terms.iter().map(|term| term.intercept).collect(), terms.iter().map(|term| term.scale).collect()]
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_dict(fields: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(depythonize(fields)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyAny>,)> {
        Ok((self.to_dict(py)?,))
    }

    /// All fields, as in the model file.
    fn to_dict<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    /// Sets the attributes of an estimator that describe it. Those of a sum have a row for each term.
    pub fn set_attributes(this: &Bound<Self>, attributes: &Bound<PyDict>) -> Result<()> {
        let py = this.py();
        let model = &this.get().0;
        attributes.set_item(intern!(py, "_native_model"), this)?;
        attributes.set_item(intern!(py, "activation_"), model.name())?;
        attributes.set_item(intern!(py, "features_"), &model.features)?;
        attributes.set_item(intern!(py, "offset_"), model.offset)?;
        attributes.set_item(intern!(py, "n_neurons_"), 1 + model.further.len())?;
        let names = [intern!(py, "coef_"), intern!(py, "intercept_"), intern!(py, "scale_")];
        if model.further.is_empty() {
            attributes.set_item(names[0], PyArray1::from_slice(py, &model.coef))?;
            attributes.set_item(names[1], model.intercept)?;
            attributes.set_item(names[2], model.scale)?;
        } else {
            let [coef, intercepts, scales] = this.get().collect_term_parameters().map(|values| values.into_pyarray(py));
            attributes.set_item(names[0], coef.reshape([1 + model.further.len(), model.coef.len()])?)?;
            attributes.set_item(names[1], intercepts)?;
            attributes.set_item(names[2], scales)?;
        }
        Ok(())
    }

    /// The same model with these weights, intercepts, scales and offset, or `None` if they are unchanged.
    fn with_parameters(
        &self,
        coef: Vec<f64>,
        intercepts: Vec<f64>,
        scales: Vec<f64>,
        offset: f64,
    ) -> Result<Option<Self>> {
        let parameters = [coef, intercepts, scales];
        if parameters == self.collect_term_parameters() && offset == self.0.offset {
            return Ok(None);
        }
        let [coef, intercepts, scales] = parameters;
        let mut model = self.0.clone();
        let term_count = 1 + model.further.len();
        if intercepts.len() != term_count
            || scales.len() != term_count
            || !coef.len().is_multiple_of(term_count)
            || coef.is_empty()
        {
            return Err(oneuron::Error::Invalid(format!(
                "the model has {term_count} term(s), which its parameters do not match"
            ))
            .into());
        }
        let further = model.further.iter_mut().map(|term| (&mut term.coef, &mut term.intercept, &mut term.scale));
        let terms = [(&mut model.coef, &mut model.intercept, &mut model.scale)].into_iter().chain(further);
        for (k, ((term_coef, intercept, scale), coef)) in terms.zip(coef.chunks(coef.len() / term_count)).enumerate() {
            *term_coef = coef.into();
            *intercept = intercepts[k];
            *scale = scales[k];
        }
        model.offset = offset;
        // The status applies only to the fitted parameters.
        model.assessment = None;
        Ok(Some(Self(model)))
    }

    /// Each parameter's name and value.
    fn estimates(&self) -> Result<Vec<(String, f64)>> {
        Ok(self.0.parameters()?)
    }

    /// For each target: the inverse prediction, and the bounds of its interval.
    fn predict_inverse<'py>(
        &self,
        py: Python<'py>,
        y: Vec<f64>,
        level: f64,
        n_jobs: Option<isize>,
    ) -> Result<[Column<'py>; 3]> {
        let estimates = run_detached(py, n_jobs, |runner| self.0.inverse(&y, level, runner))?;
        Ok([0, 1, 2].map(|k| PyArray1::from_iter(py, estimates.iter().map(|estimate| estimate.values()[k]))))
    }

    /// The settings that the model was fitted with.
    fn settings<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.settings())?)
    }

    /// The warning to repeat with each prediction, if the fit was doubtful or stopped.
    fn format_warning(&self) -> Option<String> {
        self.0.format_warning()
    }

    fn has_names(&self) -> bool {
        self.0.has_names()
    }

    fn standard_link(&self) -> String {
        self.0.standard_link().formula().into()
    }

    /// The predictions, and notes on those that are not finite or are extrapolated.
    fn predict<'py>(&self, py: Python<'py>, x: Inputs, n_jobs: Option<isize>) -> Result<(Column<'py>, Vec<String>)> {
        let x = x.matrix()?;
        let predictions = run_detached(py, n_jobs, |runner| self.0.predictions(x, runner))?;
        let notes = self.0.notes_on(&predictions);
        Ok((predictions.values.into_pyarray(py), notes))
    }

    /// Each column of the bands, under its name.
    fn predict_bands<'py>(
        &self,
        py: Python<'py>,
        x: Inputs,
        level: f64,
        n_jobs: Option<isize>,
    ) -> Result<Vec<(&str, Column<'py>)>> {
        let x = x.matrix()?;
        let bands = run_detached(py, n_jobs, |runner| self.0.bands(x, level, runner))?;
        let column = |k: usize| PyArray1::from_iter(py, bands.iter().map(|band| band.values()[k]));
        Ok(Band::FIELDS.into_iter().enumerate().map(|(k, name)| (name, column(k))).collect())
    }

    fn save(&self, path: PathBuf) -> Result<()> {
        Ok(oneuron_io::save_model(path, &self.0)?)
    }

    #[staticmethod]
    fn load(path: PathBuf) -> Result<Self> {
        Ok(Self(oneuron_io::load_model(path)?))
    }
}
