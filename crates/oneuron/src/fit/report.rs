//! The result of a fit, which every interface renders.

use oneuron_kernels::Criterion;
use serde::{Deserialize, Serialize};

use super::{FitDetails, Smoothing, Stage};
use crate::data::Role;
use crate::diagnostics::{Diagnosis, Finding, Looseness, build_assessment};
use crate::inference::{Inference, Parameter};
use crate::model::{Dispersion, Free, Loss, Model, Status};
use crate::problem::{LocalFit, Problem};

/// A fitted model, with how well it fits and how far to trust it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fit {
    /// The neuron.
    #[serde(flatten)]
    pub model: Model,
    /// The number of rows fitted.
    pub rows: usize,
    /// The loss that was minimised.
    pub loss: Loss,
    /// The parameters that were fitted beside the weights.
    pub free: Free,
    /// Twice that loss above its value for a perfect fit, summed over the rows with their weights.
    pub deviance: f64,
    /// The residual sum of squares, with the rows' weights.
    pub rss: f64,
    /// The root mean square residual, in the units of the target. Each row counts as often as it occurred.
    pub rms_error: f64,
    /// The fraction of the target's variance that the model explains.
    pub r2: f64,
    /// The sum of the squared residuals in units of their error bars, if the rows have those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chi_square: Option<f64>,
    /// The same for each degree of freedom. It is about 1 if the model and the error bars are right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reduced_chi_square: Option<f64>,
    /// The rows, less the parameters that change the predictions.
    #[serde(default)]
    pub degrees_of_freedom: f64,
    /// Akaike's information criterion: n·ln(deviance/n) + 2·parameters. Where error bars, counts or labels state the size of
    /// the noise, the deviance itself replaces the first term. An exact fit has none.
    pub aic: Option<f64>,
    /// The Bayesian information criterion, in which ln n replaces that 2.
    pub bic: Option<f64>,
    /// How far to trust the result. It follows from the findings.
    pub status: Status,
    /// Anything unusual in the data or the result.
    pub findings: Vec<Finding>,
    /// The same as sentences.
    pub notes: Vec<String>,
    /// Where the best start came from.
    pub stage: Stage,
    /// The iterations from that start to the result.
    pub iterations: usize,
    /// The mean deviance at each of them. On large data, the early ones are measured on a sample of rows.
    pub history: Vec<f64>,
    /// What the data do not determine.
    pub undetermined: Looseness,
    /// The strength of the penalty, as it was given or chosen.
    pub alpha: f64,
    /// The size of residual beyond which Huber's loss is linear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub huber_threshold: Option<f64>,
    /// How smooth a learned link is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub smoothing: Option<Smoothing>,
    /// The same for each learned link of a sum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Smoothing>,
    /// The path along which `alpha` was chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<PathPoint>,
    /// The activations, or the numbers of neurons, that were compared, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comparison: Vec<Ranking>,
    /// Standard errors and intervals, once [`infer`](crate::infer) has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inference: Option<Inference>,
}

/// One line of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The activation, or `linear` for the baseline: a linear, log-linear or logistic model, as suits the loss.
    pub activation: String,
    /// The mean deviance on held-out rows, or `None` if the model is not finite on all of them.
    pub cv_loss: Option<f64>,
    /// Its standard error over the folds.
    pub cv_error: Option<f64>,
    /// Akaike's criterion with its correction for few rows, if that decided the order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aicc: Option<f64>,
    /// The Bayesian information criterion, if that chose a number of neurons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bic: Option<f64>,
    /// That number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub neurons: Option<usize>,
}

impl Ranking {
    pub(crate) fn new(activation: &str) -> Self {
        Self { activation: activation.into(), cv_loss: None, cv_error: None, aicc: None, bic: None, neurons: None }
    }
}

/// One strength of the penalty on a cross-validated path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathPoint {
    /// The strength.
    pub alpha: f64,
    /// The mean deviance on held-out rows, or `None` if the model is not finite on all of them.
    pub cv_loss: Option<f64>,
}

impl Fit {
    pub(crate) fn new(problem: &Problem, fit: LocalFit, diagnosis: Diagnosis) -> Self {
        let Problem { spec, source, .. } = *problem;
        let LocalFit { mut model, summary, sums, criterion, target_unit, deviance, mut smoothings, .. } = fit;
        let Diagnosis { status, findings, undetermined } = diagnosis;
        // The last step of a minimization updates the deviance without a pass.
        let rss = if criterion == Criterion::Squared { deviance } else { sums.squares / target_unit / target_unit };
        let mean_square = rss * target_unit * target_unit / source.total_weight();
        let has_precisions = source.roles.iter().any(|&role| role != Role::Counts);
        let plain_mean_square = sums.plain_squares / source.positive_weight_row_count() as f64;
        let variance = sums.target_variance();
        let is_constant = summary.has_constant_target || variance <= 1e-15 * mean_square.max(1e-15);
        model.set_link_error(source.occurrence_count(), rss / source.total_weight());
        model.logs = problem.logs.into();
        model.assessment = Some(build_assessment(status, &findings));

        let chi_square = source.has_role(Role::Sigma).then_some(rss);
        let n = source.occurrence_count();
        let residual_dof = n - summary.parameter_count;
        // −2·log likelihood, up to a constant of the data.
        let neg2_log_likelihood = match summary.dispersion {
            Dispersion::Unknown => n * (deviance / n).ln(),
            Dispersion::AtLeast(stated) | Dispersion::Known(stated) => deviance / stated,
        };
        let information_criterion =
            |penalty: f64| Some(neg2_log_likelihood + penalty * summary.parameter_count).filter(|it| it.is_finite());
        let is_single_link = !spec.needs_form() && problem.learns_link();
        Self {
            model,
            rows: source.row_count(),
            loss: spec.loss,
            free: if is_single_link { Free { scale: false, offset: false, ..spec.free } } else { spec.free },
            deviance,
            rss,
            rms_error: if has_precisions { plain_mean_square } else { mean_square }.sqrt() / target_unit,
            r2: if is_constant { f64::from(mean_square < 1e-20) } else { 1.0 - mean_square / variance },
            chi_square,
            reduced_chi_square: chi_square.filter(|_| residual_dof > 0.5).map(|chi_square| chi_square / residual_dof),
            degrees_of_freedom: residual_dof,
            aic: information_criterion(2.0),
            bic: information_criterion(n.ln()),
            status,
            notes: findings.iter().map(Finding::format_note).collect(),
            findings,
            stage: fit.stage,
            iterations: fit.history.len(),
            history: fit.history,
            undetermined,
            alpha: fit.alpha,
            huber_threshold: if let Criterion::Huber(threshold) = criterion { Some(threshold) } else { None },
            smoothing: smoothings.pop_if(|_| is_single_link),
            links: smoothings,
            path: Vec::new(),
            comparison: Vec::new(),
            inference: None,
        }
    }

    /// Every parameter by its name, and what follows from them. They have intervals once [`infer`](crate::infer) has run.
    pub fn parameters(&self) -> Vec<Parameter> {
        if let Some(inference) = &self.inference {
            return inference.parameters.clone();
        }
        self.details().list_parameters(&self.model)
    }

    /// The one of those that has this name.
    pub fn parameter(&self, name: &str) -> Option<Parameter> {
        self.parameters().into_iter().find(|parameter| parameter.name == name)
    }

    pub(crate) fn details(&self) -> FitDetails {
        FitDetails {
            findings: self.findings.clone(),
            undetermined: self.undetermined,
            huber_threshold: self.huber_threshold,
            smoothings: self.smoothing.iter().chain(&self.links).cloned().collect(),
        }
    }
}
