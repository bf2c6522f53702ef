//! Standard errors and intervals: from the linearized model, from profiles, or from bootstrap replicates.

mod bands;
mod covariance;
mod dense;
mod estimates;
mod index;
mod inverse;
mod profile;
#[cfg(test)]
mod tests;

use oneuron_kernels::Criterion;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

pub use bands::Band;
pub use inverse::Reading;

pub(crate) use dense::{OtherFits, estimate_errors, reduce_to_shared};
pub(crate) use estimates::Estimates;
pub(crate) use profile::{Profile, ProfilePoint};

use crate::data::Source;
use crate::error::{NoErrors, ensure};
use crate::evaluator::Smoothing;
use crate::model::form::Form;
use crate::model::{Free, Loss, Redundancy};
use crate::problem::Looseness;
use crate::{Model, Result, Runner};

/// A kind of standard error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Errors {
    /// Assumes the noise that the loss and the weights imply, unless the residuals are overdispersed.
    #[default]
    Classical,
    /// Allows any noise that is independent from row to row.
    Sandwich,
    /// Also allows a misspecified model. It takes 200 refits.
    Bootstrap,
    /// As `Classical`, but each interval uses the profile of the loss, and not its quadratic approximation.
    Profile,
}

/// The precision of each fitted parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inference {
    /// The kind of standard error.
    pub errors: Errors,
    /// The coverage probability of each interval.
    pub level: f64,
    /// Whether the intervals are profile intervals: on request, or because linear ones would be inaccurate.
    #[serde(default)]
    pub is_profiled: bool,
    /// The parameters, then the derived quantities. A plain neuron has its weights, and its intercept, scale and offset
    /// if they were fitted.
    pub parameters: Vec<Parameter>,
    /// The covariance of each pair of `parameters` with standard errors. It is empty for more than 1000 parameters.
    #[serde(default)]
    pub covariance: Vec<Vec<Option<f64>>>,
}

/// One fitted parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parameter {
    /// The name. A weight has the name of its column.
    pub name: String,
    /// The fitted value.
    pub estimate: f64,
    /// The standard error, which is 0 if it is fixed. There is none at a bound, or if the data do not determine it.
    pub stderr: Option<f64>,
    /// The lower limit of the interval. A limit that the data do not determine is infinite.
    pub low: Option<f64>,
    /// The upper limit.
    pub high: Option<f64>,
}

impl Parameter {
    pub(crate) fn without_errors(name: String, estimate: f64) -> Self {
        Self { name, estimate, stderr: None, low: None, high: None }
    }
}

/// A model, with the details of its fit that inference needs.
pub(crate) struct FittedModel<'a> {
    pub model: &'a Model,
    pub criterion: Criterion,
    pub smoothings: Vec<Smoothing>,
    pub undetermined: Looseness,
    pub redundancies: Vec<Redundancy>,
}

impl FittedModel<'_> {
    fn loss(&self) -> Loss {
        Loss::from_criterion(self.criterion)
    }

    /// Those of a plain neuron's intercept, scale and offset that are neither fixed nor redundant.
    pub fn free_parameters(&self) -> Free {
        let free = if self.smoothings.is_empty() { self.model.settings().free } else { Free::NONE };
        self.redundancies.iter().fold(free, |free, redundancy| redundancy.restrict_free(free))
    }

    /// The name and the value of each quantity that is reported.
    pub fn list_estimates(&self) -> Vec<(String, f64)> {
        match self.model.build_form() {
            Ok(Some(form)) => form.list_estimates(self.model),
            _ => self
                .model
                .list_plain_parameters(self.free_parameters())
                .into_iter()
                .map(|(_, name, it)| (name, it))
                .collect(),
        }
    }
}

/// The errors of the linearized model, with profile intervals if they are requested or needed.
pub(crate) fn linearize(
    fit: &FittedModel,
    source: Source,
    errors: Errors,
    level: f64,
    runner: &Runner,
) -> Result<Estimates> {
    if let Some(form) = fit.model.build_form()? {
        return dense::compute_estimates(fit, form, source, errors, level, runner);
    }
    let spec = fit.model.to_spec();
    let is_curve = source.column_count() == 1 && fit.smoothings.is_empty() && !spec.is_generalized_linear();
    if errors != Errors::Profile && !(is_curve && fit.model.coef[0] != 0.0) {
        return index::compute_estimates(fit, source, errors, level, runner);
    }
    let mut estimates =
        dense::compute_estimates(fit, Form::new(&spec, &fit.model.features)?, source, errors, level, runner)?;
    estimates.retain(&fit.list_estimates());
    Ok(estimates)
}

/// The half-width of an interval at `level`, in standard errors.
pub(crate) fn compute_critical_value(level: f64, dof: Option<f64>) -> Result<f64> {
    /// From this many degrees of freedom on, the normal distribution replaces Student's t.
    const MAX_STUDENT_DOF: f64 = 1e5;
    ensure!(level > 0.0 && level < 1.0, "the level must lie between 0 and 1, not {level}");
    let probability = 0.5 + 0.5 * level;
    match dof.filter(|&dof| dof < MAX_STUDENT_DOF) {
        Some(dof) => Ok(StudentsT::new(0.0, 1.0, dof).map_err(|_| NoErrors::TooFewRows)?.inverse_cdf(probability)),
        None => Ok(Normal::standard().inverse_cdf(probability)),
    }
}
