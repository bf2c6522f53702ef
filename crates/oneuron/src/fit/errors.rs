//! Standard errors for a finished fit.

use oneuron_kernels::Criterion;
use serde::{Deserialize, Serialize};

use super::{Fit, Smoothing, bootstrap};
use crate::diagnostics::{Finding, Looseness};
use crate::error::NoErrors;
use crate::inference::{Errors, FittedModel, Inference, Parameter, linearize};
use crate::model::{Alpha, Guard, Uncertainty};
use crate::{Data, Model, Result, Runner};

/// More columns than this would need too large a matrix.
const MAX_COLUMNS: usize = 5000;
/// Standard errors that take at most this many multiplications are negligible relative to the fit.
const MAX_CHEAP_MULTIPLICATIONS: usize = 50_000_000;

/// The results of a fit other than its model. Most fits of a batch have the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FitDetails {
    pub findings: Vec<Finding>,
    pub undetermined: Looseness,
    pub huber_threshold: Option<f64>,
    pub smoothings: Vec<Smoothing>,
}

impl FitDetails {
    /// The reported parameters of `model`, with no errors.
    pub fn list_parameters(&self, model: &Model) -> Vec<Parameter> {
        let estimates = self.describe(model).list_estimates();
        estimates.into_iter().map(|(name, estimate)| Parameter::without_errors(name, estimate)).collect()
    }

    /// What the inference needs to know about the fit of `model`.
    pub fn describe<'a>(&self, model: &'a Model) -> FittedModel<'a> {
        let huber = self.huber_threshold.map(Criterion::Huber);
        let to_redundancy = |finding: &Finding| match *finding {
            Finding::Redundant { redundancy, .. } => Some(redundancy),
            _ => None,
        };
        FittedModel {
            model,
            criterion: model.guard.map(Guard::criterion).or(huber).unwrap_or(Criterion::Squared),
            smoothings: self.smoothings.clone(),
            undetermined: self.undetermined,
            redundancies: self.findings.iter().filter_map(to_redundancy).collect(),
        }
    }
}

impl Fit {
    /// Whether standard errors can be had, and cost little beside the fit.
    pub fn has_cheap_errors(&self) -> bool {
        let has_residual_dof = !self.findings.iter().any(|finding| matches!(finding, Finding::TooFewRows { .. }));
        let coefficient_count = self.model.coef.len() * (1 + self.model.further.len());
        // A curve is fitted for its parameters, and their errors take one pass.
        let is_cheap = self.model.activation.curve().is_some()
            || self.rows * (coefficient_count + 8).pow(2) <= MAX_CHEAP_MULTIPLICATIONS;
        self.alpha == 0.0 && has_residual_dof && is_cheap
    }
}

/// Adds standard errors and intervals to a fit of `data`, and to its model what [`bands`](crate::Model::bands) needs.
///
/// ```
/// use oneuron::{Errors, Options, Recipe, Runner, fit, generate, infer};
///
/// let (tanh, runner) = ("tanh".parse()?, Runner::default());
/// let synthetic = generate(&tanh, &Recipe { noise: 0.1, ..Recipe::default() }, &runner)?;
/// let mut fitted = fit(&synthetic.data()?, &tanh, &Options::default(), &runner)?;
/// infer(&mut fitted, &synthetic.data()?, Errors::Sandwich, 0.95, &runner)?;
/// assert!(fitted.inference.unwrap().parameters[0].stderr.unwrap() < 0.03);
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn infer(fit: &mut Fit, data: &Data, errors: Errors, level: f64, runner: &Runner) -> Result<()> {
    let columns = fit.model.coef.len();
    if (data.rows(), data.columns()) != (fit.rows, columns) {
        return Err(NoErrors::OtherRows { rows: fit.rows, columns }.into());
    }
    runner.stage("standard errors");
    let mut details = fit.details();
    let (inference, uncertainty) = compute_errors(&fit.model, &mut details, data, errors, level, runner)?;
    let note = Finding::ErrorsTrustLink.format_note();
    fit.notes.retain(|existing| *existing != note);
    fit.notes.extend(details.findings.contains(&Finding::ErrorsTrustLink).then_some(note));
    fit.findings = details.findings;
    fit.inference = Some(inference);
    fit.model.uncertainty = Some(uncertainty);
    Ok(())
}

/// The errors of a `model` that was fitted to `data`. A finding on those errors is added to its `details`.
pub(crate) fn compute_errors(
    model: &Model,
    details: &mut FitDetails,
    data: &Data,
    errors: Errors,
    level: f64,
    runner: &Runner,
) -> Result<(Inference, Uncertainty)> {
    let is_learned = !details.smoothings.is_empty();
    check_request(model, data, errors, is_learned)?;
    let data = &data.with_logs(&model.logs, runner)?;
    let fitted = details.describe(model);
    let mut estimates = linearize(&fitted, data.source(), errors, level, runner)?;
    if errors == Errors::Bootstrap {
        estimates.apply_replicates(&bootstrap::refit_replicates(&fitted, data.source(), runner)?, level)?;
    }
    details.findings.retain(|finding| *finding != Finding::ErrorsTrustLink);
    if is_learned && model.coef.len() > 1 && errors != Errors::Bootstrap {
        details.findings.push(Finding::ErrorsTrustLink);
    }
    Ok(estimates.into_inference(errors, level))
}

fn check_request(model: &Model, data: &Data, errors: Errors, is_learned: bool) -> Result<(), NoErrors> {
    let list_names = |roles: &[crate::data::Role]| roles.iter().map(|&role| role.into()).collect();
    if model.settings.as_ref().is_some_and(|settings| settings.alpha != Alpha::Given(0.0)) {
        Err(NoErrors::Penalised)
    } else if data.roles() != model.roles {
        Err(NoErrors::OtherRoles { fitted: list_names(&model.roles), given: list_names(data.roles()) })
    } else if model.coef.len() > MAX_COLUMNS {
        Err(NoErrors::TooManyColumns(MAX_COLUMNS))
    } else if errors == Errors::Profile && is_learned {
        Err(NoErrors::LearnedProfile)
    } else {
        Ok(())
    }
}
