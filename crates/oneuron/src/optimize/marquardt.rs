//! Levenberg-Marquardt with Nielsen's damping rule.
//!
//! The coordinates that enter linearly are solved exactly at every trial point (variable projection), which straightens
//! the valleys in which they trade off against the others.

use oneuron_kernels::Symmetric;

use super::bounds::{apply_step, compute_bounded_step, predict_decrease};
use super::{
    Evaluation, Lasso, MAX_UNCHECKED_STEP_SQUARED, Objective, OptimizationResult, StoppingCriteria, Termination,
};
use crate::Result;
use crate::math::vector::{add_scaled, dot};

/// The relative rounding error of a Gauss-Newton matrix, which is also the minimum damping factor.
const RELATIVE_ROUNDING: f64 = 1e-14;
/// A run has stalled once `STALL_WINDOW` iterations lower the value by less than `STALL_THRESHOLD` times the decrease
/// from fitting one coordinate to pure noise.
const STALL_WINDOW: usize = 20;
const STALL_THRESHOLD: f64 = 1e-3;
/// The number of iterations over which the rate of decrease is averaged.
const RATE_WINDOW: usize = 4;

/// If each evaluation builds a matrix, a projection is evaluated only if it adds this fraction to a step's decrease.
const MIN_PROJECTION_GAIN: f64 = 0.1;

/// A step to subtract from the point, and the decrease that the quadratic model predicts.
pub(crate) struct StepProposal {
    pub step: Vec<f64>,
    pub predicted_decrease: f64,
}

/// Nielsen's rule: `factor` follows the gain ratio after a success, and grows ever faster after consecutive failures.
struct Damping {
    factor: f64,
    failure_count: i32,
}

impl Damping {
    const INITIAL_FACTOR: f64 = 1e-3;
    /// With more than this, no step could move the point.
    const MAX_FACTOR: f64 = 1e30;

    fn record_success(&mut self, gain_ratio: f64) {
        self.factor = RELATIVE_ROUNDING.max(self.factor * (1.0 - (2.0 * gain_ratio - 1.0).powi(3)).max(0.1));
        self.failure_count = 0;
    }

    fn record_failure(&mut self) {
        self.failure_count += 1;
        self.factor *= 2_f64.powi(self.failure_count);
    }

    /// Reduces `factor` unless the last step failed or it is at its minimum. Returns whether it did.
    fn try_reduce(&mut self) -> bool {
        let is_reducible = self.failure_count == 0 && self.factor > RELATIVE_ROUNDING;
        if is_reducible {
            self.factor = RELATIVE_ROUNDING.max(1e-6 * self.factor);
        }
        is_reducible
    }
}

pub(super) fn minimize<O: Objective>(
    objective: &O,
    result: &mut OptimizationResult<O::Details>,
    criteria: StoppingCriteria,
) -> Result<()> {
    let properties = objective.properties();
    let affordable_matrices = 2.0 + criteria.matrix_budget / properties.matrix_cost.unwrap_or(f64::MAX);
    let max_matrices = criteria.max_iterations.min(affordable_matrices as usize);
    let history_start = result.history.len();
    let mut damping = Damping {
        factor: if properties.is_quadratic { RELATIVE_ROUNDING } else { Damping::INITIAL_FACTOR },
        failure_count: 0,
    };

    let mut curvature = initialize_curvature(objective, &mut result.evaluation)?;
    while result.matrix_count < max_matrices {
        let decrease_threshold = criteria.compute_decrease_threshold(&result.evaluation, properties.term_count);
        let proposal = objective.propose_step(&result.evaluation, &curvature, damping.factor)?;
        if damping.factor > Damping::MAX_FACTOR
            || proposal.as_ref().is_some_and(|it| it.predicted_decrease <= decrease_threshold)
        {
            // The step may be short only because of the damping.
            if damping.try_reduce() {
                continue;
            }
            return apply_final_step(objective, result, proposal);
        }
        let Some(StepProposal { step, predicted_decrease }) = proposal else {
            damping.record_failure();
            continue;
        };
        let Some(next) = try_step(objective, &result.evaluation, &step, &mut curvature)? else {
            damping.record_failure();
            continue;
        };
        damping.record_success((result.evaluation.value - next.value) / predicted_decrease);
        result.record_step(next);
        result.matrix_count += 1;
        if is_stalled(&result.history[history_start..], properties.term_count) {
            result.termination = Termination::Stalled;
            break;
        }
        if cannot_beat_incumbent(
            &result.history[history_start..],
            max_matrices - result.matrix_count,
            criteria.incumbent,
        ) {
            break;
        }
    }
    Ok(())
}

/// Moves `current` to its variable projection, and returns the Gauss-Newton matrix there.
fn initialize_curvature<O: Objective>(objective: &O, current: &mut Evaluation<O::Details>) -> Result<Symmetric> {
    let cached_curvature = objective.known_curvature(current).cloned();
    let is_significant =
        |value: f64| cached_curvature.is_none() || current.value - value > MIN_PROJECTION_GAIN * current.value;
    let start = match (objective.project(current).filter(|&(_, value)| is_significant(value)), &cached_curvature) {
        (Some((point, _)), _) => point,
        (None, Some(cached_curvature)) => return Ok(cached_curvature.clone()),
        (None, None) => current.point.clone(),
    };
    let (next, curvature) = objective.evaluate_with_curvature(start)?;
    if next.value.is_finite() {
        *current = next;
        return Ok(curvature);
    }
    Ok(cached_curvature.unwrap_or(curvature))
}

/// The solution of (H + factor·D)·step = gradient, or `None` if it has none that is finite.
pub(super) fn propose<O: Objective>(
    objective: &O,
    current: &Evaluation<O::Details>,
    curvature: &Symmetric,
    factor: f64,
) -> Result<Option<StepProposal>> {
    let diagonal_shift = compute_damping(objective, current, curvature, factor);
    let damped = if objective.lasso().is_empty() {
        compute_newton_step(current, curvature, &diagonal_shift, objective.bounds())
    } else {
        Some(compute_lasso_step(objective, current, curvature, &diagonal_shift)?)
    };
    let Some(StepProposal { step, predicted_decrease }) = damped else { return Ok(None) };
    // The damping is no part of the objective.
    let predicted_decrease = predicted_decrease
        + 0.5 * step.iter().zip(diagonal_shift).map(|(step, diagonal_shift)| diagonal_shift * step * step).sum::<f64>();
    Ok(predicted_decrease.is_finite().then_some(StepProposal { step, predicted_decrease }))
}

/// The diagonal of factor·D, with enough added to keep H + factor·D positive definite in spite of rounding.
pub(crate) fn compute_damping<O: Objective>(
    objective: &O,
    current: &Evaluation<O::Details>,
    curvature: &Symmetric,
    factor: f64,
) -> Vec<f64> {
    let mut diagonal_shift = objective.damping(current, curvature);
    for (k, entry) in diagonal_shift.iter_mut().enumerate() {
        *entry = factor * *entry + RELATIVE_ROUNDING * curvature[(k, k)] + 1e-300;
    }
    diagonal_shift
}

fn compute_newton_step<D>(
    current: &Evaluation<D>,
    curvature: &Symmetric,
    diagonal_shift: &[f64],
    bounds: &[[f64; 2]],
) -> Option<StepProposal> {
    let mut matrix = curvature.clone();
    for (k, diagonal_shift) in diagonal_shift.iter().enumerate() {
        matrix[(k, k)] += diagonal_shift;
    }
    if !bounds.is_empty() {
        let step = compute_bounded_step(&matrix, &current.gradient, &current.point, bounds)?;
        return Some(StepProposal { predicted_decrease: predict_decrease(&matrix, &current.gradient, &step), step });
    }
    let mut step = current.gradient.clone();
    matrix.cholesky()?.solve(&mut step);
    Some(StepProposal { predicted_decrease: 0.5 * dot(&step, &current.gradient), step })
}

/// The step to the minimum of the damped quadratic with the lasso.
fn compute_lasso_step<O: Objective>(
    objective: &O,
    current: &Evaluation<O::Details>,
    curvature: &Symmetric,
    diagonal_shift: &[f64],
) -> Result<StepProposal> {
    let l1_strengths = objective.lasso();
    let curvature = &curvature.columns();
    let mut subproblem = Lasso {
        curvature,
        damping: diagonal_shift,
        l1_strengths,
        bounds: objective.bounds(),
        point: current.point.clone(),
        gradient: current.gradient.clone(),
    };
    subproblem.solve(0.0, || objective.check())?;
    let step = add_scaled(&current.point, -1.0, &subproblem.point);
    let smooth_decrease = 0.5 * dot(&step, &add_scaled(&current.gradient, 1.0, &subproblem.gradient));
    let penalty_decrease: f64 =
        (0..l1_strengths.len()).map(|j| l1_strengths[j] * (current.point[j].abs() - subproblem.point[j].abs())).sum();
    Ok(StepProposal { step, predicted_decrease: smooth_decrease + penalty_decrease })
}

/// The point after the step, if its value is lower. Then `curvature` becomes that of the new point.
fn try_step<O: Objective>(
    objective: &O,
    current: &Evaluation<O::Details>,
    step: &[f64],
    curvature: &mut Symmetric,
) -> Result<Option<Evaluation<O::Details>>> {
    let trial = objective.evaluate(apply_step(&current.point, step, objective.bounds()))?;
    if objective.properties().is_quadratic {
        return Ok((trial.value < current.value).then_some(trial));
    }
    let (point, value) = objective.project(&trial).unwrap_or_else(|| (trial.point.clone(), trial.value));
    if let Some(cached_curvature) = objective.known_curvature(&trial)
        && trial.value - value < MIN_PROJECTION_GAIN * (current.value - trial.value)
    {
        curvature.clone_from(cached_curvature);
        return Ok(Some(trial));
    }
    if value >= current.value {
        return Ok(None);
    }
    let (next, matrix) = objective.evaluate_with_curvature(point)?;
    if next.value >= current.value {
        return Ok(None);
    }
    *curvature = matrix;
    Ok(Some(next))
}

/// Takes the last step unless it raises the value. Its decrease is negligible, but it makes the point more accurate.
fn apply_final_step<O: Objective>(
    objective: &O,
    result: &mut OptimizationResult<O::Details>,
    last_proposal: Option<StepProposal>,
) -> Result<()> {
    if let Some(StepProposal { step, .. }) = last_proposal
        && dot(&step, &step) < MAX_UNCHECKED_STEP_SQUARED
    {
        let next = objective.evaluate(apply_step(&result.evaluation.point, &step, objective.bounds()))?;
        if next.value <= result.evaluation.value * (1.0 + RELATIVE_ROUNDING) {
            result.evaluation = next;
        }
    }
    result.termination = Termination::Converged;
    Ok(())
}

/// Whether the value would still exceed `incumbent` after `remaining_iterations` at its recent rate of decrease.
fn cannot_beat_incumbent(history: &[f64], remaining_iterations: usize, incumbent: f64) -> bool {
    let Some([earlier, .., latest]) = history.last_chunk::<{ RATE_WINDOW + 1 }>() else { return false };
    let decrease_rate = (earlier - latest) / RATE_WINDOW as f64;
    latest - decrease_rate * remaining_iterations as f64 > incumbent
}

fn is_stalled(history: &[f64], term_count: f64) -> bool {
    let recent = history.last_chunk::<{ STALL_WINDOW + 1 }>();
    recent.is_some_and(|[earlier, .., latest]| earlier - latest < STALL_THRESHOLD * latest / term_count)
}
