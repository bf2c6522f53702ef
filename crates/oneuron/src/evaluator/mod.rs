//! Evaluators: the loss of a model and its derivatives, as sums over rows. They return numbers, and never a status.

pub(crate) mod dense;
mod exactness;
mod index;
pub(crate) mod index_block;
mod penalty;
mod residuals;
mod term;

use oneuron_kernels::{Criterion, Matrix, Output, ResidualSums};
use serde::Serialize;

pub use penalty::Smoothing;

pub(crate) use exactness::{Exactness, NEGLIGIBLE_VARIANCE_FRACTION};
pub(crate) use index::{
    Curve, Design, Details, Evaluation, IndexEvaluator, Layout, OptimizationResult, ParameterTransform, Parameters,
    Pass, Products, SplineBasis, Sums, Weights,
};
pub(crate) use index_block::IndexBlock;
pub(crate) use penalty::{Difference, ElasticNet, Roughness};
pub(crate) use residuals::Fitted;
pub(crate) use term::{TermChange, TermState, TermTraits};

use crate::data::{Column, Source};
use crate::model::Dispersion;
use crate::optimize::{self, Objective, StoppingCriteria};
use crate::{Result, Runner};

/// The minimum noise variance that statistical tests assume for standardized targets: single-precision rounding.
const MIN_VARIANCE: f64 = 1e-16;

/// The interface used by nuisance estimation, the divergence test and the fit statistics.
pub(crate) trait Evaluator: Objective + Copy {
    type Predictor: Predictor;

    fn context(&self) -> Context<'_>;

    fn with_criterion(self, criterion: Criterion) -> Self;

    /// The model at `point`, in a form that can be sent to a shard.
    fn predictor(&self, point: &[f64]) -> Self::Predictor;

    /// The sums over the standardized residuals, and the penalties' part of the value.
    fn residual_sums(details: &Self::Details) -> (&ResidualSums, f64);

    /// The mean squared change of a residual for a relative error of 1 in each input, and in each target.
    fn rounding_sensitivities(&self, at: &optimize::Evaluation<Self::Details>) -> [f64; 2];

    /// For each neuron, the traits that select its tests, or `None` if no test of its parameters applies.
    fn describe_terms(&self, point: &[f64]) -> Result<Vec<Option<TermTraits>>>;

    fn term_state(&self, at: &optimize::Evaluation<Self::Details>, term: usize) -> TermState;

    /// The quadratic form of the inverse Gauss-Newton matrix, for each term index and gradient by the unknowns of its
    /// [`IndexBlock`].
    fn compute_variances(&self, at: &optimize::Evaluation<Self::Details>, gradients: &[(usize, [f64; 4])]) -> Vec<f64> {
        gradients.iter().map(|&(term, gradient)| self.term_state(at, term).compute_variance(gradient)).collect()
    }

    /// The point after a `change` of one term, as far as the constraints allow it.
    fn change_term(&self, point: &[f64], term: usize, change: TermChange) -> Vec<f64>;

    /// Minimizes with one `unknown` of a term's [`IndexBlock`], `LENGTH` or `SCALE`, held at its value in `start`.
    fn minimize_holding(
        &self,
        start: Vec<f64>,
        term: usize,
        unknown: usize,
        criteria: StoppingCriteria,
    ) -> Result<optimize::OptimizationResult<Self::Details>>;

    fn minimize(
        &self,
        start: Vec<f64>,
        criteria: StoppingCriteria,
    ) -> Result<optimize::OptimizationResult<Self::Details>> {
        optimize::descend(self, self.evaluate(start)?, criteria)
    }

    /// The stopping criteria for the final accuracy on these rows.
    fn fine_criteria(&self) -> StoppingCriteria {
        let source = self.context().source;
        StoppingCriteria::for_final_fit(source.row_count() as f64 * source.column_count() as f64)
    }
}

/// A model with fixed parameters.
pub(crate) trait Predictor: Serialize + Sync {
    /// The name of the shard request that gathers its residuals.
    const RESIDUALS_NAME: &'static str;

    /// The standardization of the targets.
    fn output(&self) -> Output;

    /// The standardized output at each row of `x`.
    fn compute_outputs(&self, x: Matrix) -> Vec<f64>;
}

/// The model-independent part of an evaluator: its rows and its loss.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub source: Source<'a>,
    /// In the units of the data.
    pub criterion: Criterion,
    pub target: Column,
    /// The factor that standardizes the targets.
    pub target_unit: f64,
    pub runner: &'a Runner<'a>,
}

impl Context<'_> {
    /// The evaluator's value for a deviance of 1 in the units of the data.
    pub fn deviance_unit(&self) -> f64 {
        0.5 * compute_loss_unit(self.criterion, self.target_unit) / self.source.total_weight()
    }

    /// Pearson's χ² in the units of the data, with each residual clipped at Huber's threshold if there is one.
    pub fn chi_square(&self, sums: &ResidualSums) -> f64 {
        sums.clipped_pearson(self.criterion) / compute_loss_unit(self.criterion, self.target_unit)
    }

    /// The increase in the evaluator's value that corresponds to a χ² of 1. It is at least the rounding `floor`.
    pub fn unit_chi_square(
        &self,
        sums: &ResidualSums,
        floor: f64,
        dispersion: Dispersion,
        parameter_count: f64,
    ) -> f64 {
        // A count with a predicted probability near 0 inflates Pearson's χ² far more than the deviance.
        let chi_square = sums.clipped_pearson(self.criterion).min(sums.deviance);
        let unit = compute_loss_unit(self.criterion, self.target_unit);
        let residual_dof = self.source.occurrence_count() - parameter_count;
        let variance = dispersion.scaled(unit).unit_chi_square(chi_square, residual_dof) / self.source.total_weight();
        0.5 * (variance + MIN_VARIANCE / self.source.occurrence_count()) + floor
    }
}

/// The factor on the loss when the targets are multiplied by `target_unit`.
pub(crate) fn compute_loss_unit(criterion: Criterion, target_unit: f64) -> f64 {
    target_unit.powi(if criterion.is_bounded() { 1 } else { 2 })
}
