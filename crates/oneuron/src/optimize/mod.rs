//! Local optimizers. They depend only on the [`Objective`] trait, not on the model.

pub(crate) mod bounds;
mod cascade;
mod gradient;
mod lasso;
mod lbfgs;
mod marquardt;
mod schur;
#[cfg(test)]
mod tests;

use oneuron_kernels::Symmetric;

pub(crate) use cascade::{descend, descend_briefly, descend_from_subsample};
pub(crate) use gradient::Stepper;
pub(crate) use lasso::Lasso;
pub(crate) use lbfgs::StepwiseLbfgs;
pub(crate) use marquardt::{StepProposal, compute_damping};
pub(crate) use schur::SchurComplement;

use crate::Result;

/// A function to minimize: a smooth mean of many terms, plus an optional L1 penalty Σ lassoⱼ·|pointⱼ|.
///
/// Its coordinates should be scaled so that a step of length 1 is large.
pub(crate) trait Objective {
    /// Objective-specific output of an evaluation.
    type Details: Clone;

    fn properties(&self) -> Properties;

    /// If the objective has a constraint, the result may contain a nearby point instead of `point`.
    fn evaluate(&self, point: Vec<f64>) -> Result<Evaluation<Self::Details>>;

    /// Also returns the Gauss-Newton matrix of the smooth part. Implement either this or `known_curvature`.
    fn evaluate_with_curvature(&self, point: Vec<f64>) -> Result<(Evaluation<Self::Details>, Symmetric)> {
        let evaluation = self.evaluate(point)?;
        let curvature = self.known_curvature(&evaluation).expect("each evaluation holds its matrix").clone();
        Ok((evaluation, curvature))
    }

    /// The Gauss-Newton matrix, if the evaluation already contains it.
    fn known_curvature<'a>(&'a self, _evaluation: &'a Evaluation<Self::Details>) -> Option<&'a Symmetric> {
        None
    }

    /// Multiplies `vector` by a cheap approximation of the inverse Gauss-Newton matrix.
    fn precondition(&self, _evaluation: &Evaluation<Self::Details>, vector: Vec<f64>) -> Vec<f64> {
        vector
    }

    /// The typical curvature that the preconditioner assumes.
    fn typical_curvature(&self, _evaluation: &Evaluation<Self::Details>) -> f64 {
        1.0
    }

    /// How much Levenberg-Marquardt damps each coordinate.
    fn damping(&self, evaluation: &Evaluation<Self::Details>, _curvature: &Symmetric) -> Vec<f64> {
        vec![self.typical_curvature(evaluation); evaluation.point.len()]
    }

    /// The Levenberg-Marquardt step at this `damping` factor, or `None` if it is not finite.
    fn propose_step(
        &self,
        evaluation: &Evaluation<Self::Details>,
        curvature: &Symmetric,
        damping: f64,
    ) -> Result<Option<StepProposal>>
    where
        Self: Sized,
    {
        marquardt::propose(self, evaluation, curvature, damping)
    }

    /// The indices of the coordinates that the other coordinates make redundant.
    fn redundant(&self, _evaluation: &Evaluation<Self::Details>) -> Vec<usize> {
        Vec::new()
    }

    /// Variable projection: the point with the best values of the coordinates that enter linearly, and the value there.
    fn project(&self, _evaluation: &Evaluation<Self::Details>) -> Option<(Vec<f64>, f64)> {
        None
    }

    /// The lasso's strength on the leading coordinates.
    fn lasso(&self) -> &[f64] {
        &[]
    }

    /// The lower and upper bound of each coordinate. Empty if there are no bounds.
    fn bounds(&self) -> &[[f64; 2]] {
        &[]
    }

    /// Returns an error if the run is cancelled. Evaluations check this themselves.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// The properties of an objective that determine the method and the attainable accuracy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Properties {
    /// The number of terms in the mean.
    pub term_count: f64,
    /// The number of coordinates on which the preconditioner is only approximate.
    pub coupled_count: usize,
    /// The multiplications in one evaluation.
    pub evaluation_cost: f64,
    /// The multiplications in one evaluation with the Gauss-Newton matrix, or `None` if it is unavailable.
    pub matrix_cost: Option<f64>,
    /// Whether the Gauss-Newton matrix is constant.
    pub is_quadratic: bool,
    /// Whether the terms have kinks.
    pub has_kinks: bool,
    /// Whether the curvature of single terms may far exceed that in the Gauss-Newton matrix.
    pub has_barriers: bool,
}

/// The value and the gradient of an objective at `point`.
#[derive(Clone, Debug)]
pub(crate) struct Evaluation<D> {
    pub point: Vec<f64>,
    /// Includes the L1 penalty. Infinite if any quantity at `point` is not finite.
    pub value: f64,
    /// The gradient of the smooth part.
    pub gradient: Vec<f64>,
    /// The value that the rounding of the arithmetic would cause at an exact fit.
    pub rounding_floor: f64,
    pub details: D,
}

/// When to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoppingCriteria {
    /// Stop once the predicted decrease is at most `tolerance`·value plus the rounding error.
    pub tolerance: f64,
    /// The iteration limit of each method.
    pub max_iterations: usize,
    /// The maximum number of multiplications for Gauss-Newton matrices, excluding the first two matrices.
    pub matrix_budget: f64,
    /// The best value of other runs. Levenberg-Marquardt stops if its rate of decrease would not get below it.
    pub incumbent: f64,
}

impl StoppingCriteria {
    /// Sufficient to rank starts, or to switch from a sample to all rows.
    pub const COARSE: Self = Self { tolerance: 1e-5, max_iterations: 80, matrix_budget: 2e9, incumbent: f64::INFINITY };

    /// A tight tolerance, a high iteration limit and no matrix budget.
    pub const THOROUGH: Self =
        Self { tolerance: 1e-10, max_iterations: 1000, matrix_budget: f64::INFINITY, ..Self::COARSE };

    /// Sufficient to screen a start.
    pub const BRIEF: Self = Self { max_iterations: 5, matrix_budget: 0.0, ..Self::COARSE };

    /// `COARSE` with the given `tolerance`.
    pub fn with_tolerance(tolerance: f64) -> Self {
        Self { tolerance, ..Self::COARSE }
    }

    /// The criteria of a final fit to `value_count` values. Small problems are cheap, so their tolerance is tighter.
    pub fn for_final_fit(value_count: f64) -> Self {
        Self { tolerance: (1e-16 * value_count).clamp(1e-14, Self::THOROUGH.tolerance), ..Self::THOROUGH }
    }

    /// The last term is four standard deviations of the product of the residuals with their rounding errors.
    pub fn compute_decrease_threshold<D>(self, evaluation: &Evaluation<D>, term_count: f64) -> f64 {
        self.tolerance * evaluation.value
            + evaluation.rounding_floor
            + 4.0 * (evaluation.value * evaluation.rounding_floor / term_count).sqrt()
    }
}

/// Why an optimization stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Termination {
    /// No step could lower the value by more than the tolerance.
    Converged,
    /// The point was still moving, but the value had almost stopped decreasing.
    Stalled,
    /// The method stopped before convergence.
    MaxIterations,
}

#[derive(Clone, Debug)]
pub(crate) struct OptimizationResult<D> {
    pub evaluation: Evaluation<D>,
    pub termination: Termination,
    /// The value at the start and after each iteration.
    pub history: Vec<f64>,
    /// The number of Gauss-Newton matrices that were built.
    pub matrix_count: usize,
}

impl<D> From<Evaluation<D>> for OptimizationResult<D> {
    fn from(evaluation: Evaluation<D>) -> Self {
        Self { history: vec![evaluation.value], evaluation, termination: Termination::MaxIterations, matrix_count: 0 }
    }
}

impl<D> OptimizationResult<D> {
    /// Appends the `later` run to this one.
    pub fn chain(mut self, later: Self) -> Self {
        self.history.pop();
        self.history.extend(later.history);
        Self { history: self.history, matrix_count: self.matrix_count + later.matrix_count, ..later }
    }

    /// The approximate number of multiplications in the run.
    pub fn estimate_cost(&self, properties: Properties) -> f64 {
        self.history.len() as f64 * properties.evaluation_cost
            + self.matrix_count as f64 * properties.matrix_cost.unwrap_or(0.0)
    }

    pub fn record_step(&mut self, next: Evaluation<D>) {
        self.history.push(next.value);
        self.evaluation = next;
    }

    fn can_continue(&self) -> bool {
        self.termination == Termination::MaxIterations && self.evaluation.value.is_finite()
    }
}

/// A step with at most this squared length is safe to take without evaluating the objective.
const MAX_UNCHECKED_STEP_SQUARED: f64 = 1e-4;
