//! Learning a link. Each round selects a smoother along the current direction, and then minimizes over the direction
//! and the spline's coefficients jointly.

use oneuron_kernels::{Criterion, Spline};

use super::threshold::{estimate_threshold, measure_change};
use super::{IndexEstimate, IndexProblem};
use crate::evaluator::{IndexEvaluator, OptimizationResult, Parameters};
use crate::math::vector::find_min_max;
use crate::optimize::{Objective as _, StoppingCriteria, Termination, descend};
use crate::smoothing::{FormSelection, Smoother, get_link_scale};
use crate::{Error, Result};

/// The smoother's form is reselected until a round lowers χ² by less than `DIRECTION_TOLERANCE`, or for
/// `MAX_SELECTION_ROUNDS` rounds.
const DIRECTION_TOLERANCE: f64 = 1.0;
const MAX_SELECTION_ROUNDS: usize = 5;
/// The χ² penalty per effective parameter of a link, when two directions are compared. The AIC uses 2, but the
/// direction has been optimized for the link.
pub(super) const PENALTY_PER_DOF: f64 = 3.0;

/// The accuracy to which a minimization converges.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Accuracy {
    /// Sufficient to rank a start.
    Rough,
    Final,
}

impl Accuracy {
    /// The decrease in χ² below which a round is the last. For ranking, it is half the decrease that the coefficients
    /// achieve on pure noise. Above `LARGE_ROW_COUNT` rows, a tenth of a standard error suffices.
    fn tolerance(self, evaluator: &IndexEvaluator) -> f64 {
        const LARGE_ROW_COUNT: f64 = 20_000.0;
        match self {
            Self::Rough => (0.5 * evaluator.rank() as f64).max(1.0),
            Self::Final if evaluator.row_count() > LARGE_ROW_COUNT => 1e-2,
            Self::Final => 1e-6,
        }
    }

    /// The number of rounds that are always allowed, and the maximum while the loss is still decreasing.
    fn round_limits(self) -> (usize, usize) {
        match self {
            Self::Rough => (3, 10),
            Self::Final => (14, 100),
        }
    }

    /// The iteration limit of one round. The knots must be updated before the linear predictor changes much.
    fn max_iterations(self, is_near: bool) -> usize {
        if self == Self::Final && is_near { 200 } else { 6 }
    }
}

impl IndexProblem<'_> {
    /// The link along a `direction` of length 1.
    pub fn fit_link_along(&self, direction: &[f64], choice: FormSelection) -> Result<IndexEstimate> {
        self.fit_link(direction, self.evaluator.criterion, None, choice)
    }

    fn fit_link(
        &self,
        direction: &[f64],
        criterion: Criterion,
        previous_spline: Option<Spline>,
        choice: FormSelection,
    ) -> Result<IndexEstimate> {
        let evaluator = IndexEvaluator { criterion, ..self.evaluator };
        let typical_target = self.likelihood.typical_target;
        let smoother = Smoother::new(
            &evaluator,
            self.sample,
            direction,
            previous_spline,
            typical_target,
            self.compute_noise_scale(criterion),
        )?;
        let (link, coefficients) = smoother.fit_link(choice)?;
        let start = Parameters {
            weights: direction,
            intercept: 0.0,
            scale: get_link_scale(&evaluator),
            offset: 0.0,
            coefficients: &coefficients,
        };
        let at = IndexEvaluator { basis: Some(&link.basis), ..evaluator }.evaluate(start.pack())?;
        Ok(IndexEstimate { result: OptimizationResult::from(at), criterion, link: Some(link) })
    }

    /// Runs rounds until the decrease in χ² is within the tolerance of `accuracy`.
    pub fn converge_link(&self, mut estimate: IndexEstimate, accuracy: Accuracy) -> Result<IndexEstimate> {
        let tolerance = accuracy.tolerance(&self.evaluator);
        let (base_rounds, max_rounds) = accuracy.round_limits();
        let mut choice = if accuracy == Accuracy::Rough { FormSelection::ROUGH } else { FormSelection::THOROUGH };
        let mut chi_square_decrease = f64::INFINITY;
        let mut min_value = f64::INFINITY;
        for round in 0..max_rounds {
            // An estimate that has not been minimized yet has a newly selected smoother.
            let is_initial = round == 0
                && estimate.result.termination == Termination::MaxIterations
                && estimate.result.history.len() == 1;
            let mut change = f64::from(is_initial && matches!(estimate.criterion, Criterion::Huber(_)));
            let mut next = if is_initial {
                estimate.clone()
            } else {
                // A learned link could pass through half the rows, so its parameters count as interpolated residuals.
                let parameter_count = self.count_parameters(self.evaluator.rank(), estimate.link.as_ref());
                let fit = (self.build_evaluator(&estimate), &estimate.at().point[..]);
                let criterion = estimate_threshold(&[fit], parameter_count)?;
                change = measure_change(estimate.criterion, criterion);
                self.refit_link(&estimate, criterion, choice)?
            };
            if next.at().value.is_infinite() {
                break;
            }
            chi_square_decrease = self.minimize_with_link(&mut next, chi_square_decrease, tolerance, accuracy)?;
            let is_decreasing = next.at().value < min_value - self.compute_unit_chi_square(&next);
            min_value = min_value.min(next.at().value);
            estimate = estimate.followed_by(next);

            if chi_square_decrease <= tolerance && change * change <= tolerance.min(0.01) {
                break;
            }
            if round + 1 >= base_rounds && !is_decreasing {
                // The rounds are cycling, so accept the minimum under the current smoother.
                if accuracy == Accuracy::Final {
                    self.minimize_with_link(&mut estimate, 0.0, tolerance, accuracy)?;
                }
                break;
            }
            if round + 1 == max_rounds {
                estimate.result.termination = Termination::MaxIterations;
            }
            if accuracy == Accuracy::Final {
                let keeps_form = chi_square_decrease < DIRECTION_TOLERANCE && change < 0.1
                    || round + 1 >= MAX_SELECTION_ROUNDS && !is_decreasing;
                choice = estimate
                    .link
                    .as_ref()
                    .filter(|_| keeps_form)
                    .map_or(FormSelection::THOROUGH, |link| FormSelection::Keep(link.form));
            }
        }
        self.enforce_shape_constraint(estimate)
    }

    /// A minimization constrains only the differences that were at their bounds at its start. If others now violate
    /// their bounds, the link is refitted.
    fn enforce_shape_constraint(&self, estimate: IndexEstimate) -> Result<IndexEstimate> {
        /// A change below `RELATIVE_TOLERANCE` × the link's range is left to the final rounding.
        const RELATIVE_TOLERANCE: f64 = 1e-5;
        let Some(link) = &estimate.link else { return Ok(estimate) };
        let coefficients = self.build_evaluator(&estimate).unpack(&estimate.at().point).coefficients;
        let projected = self.evaluator.activation.constraint().enforce(&link.basis.knots, coefficients);
        let [low, high] = find_min_max(coefficients.iter().copied());
        if projected
            .iter()
            .zip(coefficients)
            .all(|(projected, actual)| (projected - actual).abs() <= RELATIVE_TOLERANCE * (high - low))
        {
            return Ok(estimate);
        }
        let mut next = self.refit_link(&estimate, estimate.criterion, FormSelection::Keep(link.form))?;
        next.result.termination = estimate.result.termination;
        Ok(estimate.followed_by(next))
    }

    fn refit_link(
        &self,
        estimate: &IndexEstimate,
        criterion: Criterion,
        choice: FormSelection,
    ) -> Result<IndexEstimate> {
        let evaluator = self.build_evaluator(estimate);
        let point = evaluator.retract(estimate.at().point.clone());
        let previous_spline = evaluator.build_pass(&point).curve.spline().cloned();
        let direction = evaluator.unpack(&point).weights;
        match self.fit_link(direction, criterion, previous_spline, choice) {
            // Where the previous link has reached a bound of the mean, the working weights are zero.
            Err(Error::Precision(_)) => self.fit_link(direction, criterion, None, choice),
            result => result,
        }
    }

    /// Minimizes with the smoother of `estimate` fixed, to 1% of `previous_decrease`. Returns the decrease in χ².
    fn minimize_with_link(
        &self,
        estimate: &mut IndexEstimate,
        previous_decrease: f64,
        tolerance: f64,
        accuracy: Accuracy,
    ) -> Result<f64> {
        let evaluator = self.build_evaluator(estimate);
        let start = estimate.at().clone();
        let absolute_tolerance =
            (0.01 * previous_decrease.min(1.0)).max(0.01 * tolerance) * self.compute_unit_chi_square(estimate);
        let relative_tolerance =
            (absolute_tolerance / start.value).min(StoppingCriteria::COARSE.tolerance.sqrt()).max(1e-15);
        let criteria = StoppingCriteria {
            tolerance: relative_tolerance,
            max_iterations: accuracy.max_iterations(previous_decrease < DIRECTION_TOLERANCE),
            ..StoppingCriteria::COARSE
        };
        let result = descend(&evaluator, start, criteria)?;
        let decrease = estimate.at().value - result.evaluation.value;
        estimate.result = estimate.result.clone().chain(result);
        Ok(decrease / self.compute_unit_chi_square(estimate))
    }

    /// The χ² by which `candidate` is better than `incumbent`, including the penalty of each link.
    pub fn compute_improvement(&self, candidate: &IndexEstimate, incumbent: &IndexEstimate) -> Result<f64> {
        // Under Huber's loss, both are scored with the smaller threshold.
        let criterion = match (candidate.criterion, incumbent.criterion) {
            (Criterion::Huber(one), Criterion::Huber(other)) => Criterion::Huber(one.min(other)),
            (same, _) => same,
        };
        Ok(self.compute_cost(incumbent, criterion)? - self.compute_cost(candidate, criterion)?)
    }

    /// About −2·log of the marginal likelihood, by Laplace's method: a steep link narrows the directions that fit.
    fn compute_cost(&self, estimate: &IndexEstimate, criterion: Criterion) -> Result<f64> {
        let mut loss = estimate.at().loss();
        if criterion != estimate.criterion {
            loss = IndexEvaluator { criterion, ..self.build_evaluator(estimate) }
                .evaluate(estimate.at().point.clone())?
                .loss();
        }
        let observation_count = self.evaluator.source.observation_count();
        let rank = self.evaluator.rank();
        let scale = self.compute_noise_scale(criterion);
        let neg2_log_likelihood = scale.compute_neg2_log_likelihood(2.0 * loss, observation_count);
        let Some(link) = &estimate.link else { return Ok(neg2_log_likelihood) };
        let residual_dof = (observation_count - self.count_parameters(rank, Some(link))).max(1.0);
        let link_penalty = PENALTY_PER_DOF * link.degrees * observation_count / residual_dof;
        let direction_precision =
            estimate.at().details.block.mean_square_slope() / scale.estimate_variance(2.0 * loss, observation_count);
        Ok(neg2_log_likelihood + link_penalty + rank.saturating_sub(1) as f64 * direction_precision.ln_1p())
    }
}
