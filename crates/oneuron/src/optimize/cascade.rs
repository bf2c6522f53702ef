//! Descent from a start to the nearest minimum, by the cheapest method that makes good progress.
//!
//! 1. L-BFGS with the objective's own preconditioner, which costs nothing.
//! 2. L-BFGS preconditioned by one Gauss-Newton matrix, computed on a subsample if there is one.
//! 3. Levenberg-Marquardt, with a new matrix at every step.

use super::lbfgs::{self, Preconditioner, StallCriterion};
use super::{Evaluation, Objective, OptimizationResult, StoppingCriteria, Termination, marquardt};
use crate::Result;

/// Up to this number of coupled coordinates, a matrix costs little more than a gradient.
const MAX_CHEAP_MATRIX_SIZE: usize = 4;
/// Above this number of coupled coordinates, a matrix is expensive enough to reuse for several steps.
const MATRIX_REUSE_THRESHOLD: usize = 32;
/// Up to this number of coordinates, a quadratic with an L1 penalty is solved fastest from its single matrix.
const MAX_DIRECT_LASSO_SIZE: usize = 200;

/// Descends from `start`.
pub(crate) fn descend<O: Objective>(
    objective: &O,
    start: Evaluation<O::Details>,
    criteria: StoppingCriteria,
) -> Result<OptimizationResult<O::Details>> {
    let mut result = OptimizationResult::from(start);
    let properties = objective.properties();
    if properties.matrix_cost.is_none() {
        lbfgs::minimize(objective, &mut result, &Preconditioner::Objective, StallCriterion::DISABLED, criteria)?;
        return Ok(result);
    }
    if objective.known_curvature(&result.evaluation).is_some() {
        if result.can_continue() {
            marquardt::minimize(objective, &mut result, criteria)?;
        }
        return Ok(result);
    }
    let has_lasso = !objective.lasso().is_empty();
    let needs_one_matrix = has_lasso && properties.is_quadratic && properties.coupled_count <= MAX_DIRECT_LASSO_SIZE;
    if properties.coupled_count > MAX_CHEAP_MATRIX_SIZE && !needs_one_matrix {
        lbfgs::minimize(
            objective,
            &mut result,
            &Preconditioner::Objective,
            StallCriterion::for_dimension(properties.coupled_count),
            criteria,
        )?;
    }
    let mut matrix = None;
    if result.can_continue() && properties.coupled_count > MATRIX_REUSE_THRESHOLD && !has_lasso {
        matrix = Preconditioner::gauss_newton(objective, &result.evaluation.point)?;
    }
    finish_descent(objective, result, matrix, criteria)
}

/// Takes a few of the cheapest steps.
pub(crate) fn descend_briefly<O: Objective>(
    objective: &O,
    start: Evaluation<O::Details>,
) -> Result<OptimizationResult<O::Details>> {
    let mut result = OptimizationResult::from(start);
    lbfgs::minimize(
        objective,
        &mut result,
        &Preconditioner::Objective,
        StallCriterion::DISABLED,
        StoppingCriteria::BRIEF,
    )?;
    Ok(result)
}

/// Descends from near the minimum of `subsampled`, which is `objective` with fewer terms.
///
/// With m terms and d coordinates, the minimum of `subsampled` has a relative excess value of about d/m, and each well
/// preconditioned step multiplies the excess by about that factor. So `subsampled` both provides a warm start and tests
/// the preconditioner.
pub(crate) fn descend_from_subsample<O: Objective>(
    subsampled: &O,
    objective: &O,
    start: Vec<f64>,
    criteria: StoppingCriteria,
) -> Result<OptimizationResult<O::Details>> {
    if objective.properties().matrix_cost.is_none() {
        return descend(objective, objective.evaluate(start)?, criteria);
    }
    let excess = start.len() as f64 / subsampled.properties().term_count;
    let subsample_criteria = StoppingCriteria::with_tolerance(0.1 * excess);
    let per_step = |decrease_ratio| StallCriterion { window: 1, decrease_ratio };

    let mut subsample_result = OptimizationResult::from(subsampled.evaluate(start)?);
    let mut matrix = None;
    lbfgs::minimize(
        subsampled,
        &mut subsample_result,
        &Preconditioner::Objective,
        per_step(10.0 * excess),
        subsample_criteria,
    )?;
    if subsample_result.can_continue() {
        matrix = Preconditioner::gauss_newton(subsampled, &subsample_result.evaluation.point)?;
        lbfgs::minimize(
            subsampled,
            &mut subsample_result,
            matrix.as_ref().unwrap_or(&Preconditioner::Objective),
            per_step(0.5),
            subsample_criteria,
        )?;
    }

    let mut result = OptimizationResult::from(objective.evaluate(subsample_result.evaluation.point)?);
    if matrix.is_none() {
        lbfgs::minimize(
            objective,
            &mut result,
            &Preconditioner::Objective,
            per_step((4.0 * excess).min(0.2)),
            criteria,
        )?;
        if result.can_continue() {
            matrix = Preconditioner::gauss_newton(subsampled, &result.evaluation.point)?;
        }
    }
    finish_descent(objective, result, matrix, criteria)
}

fn finish_descent<O: Objective>(
    objective: &O,
    mut result: OptimizationResult<O::Details>,
    matrix: Option<Preconditioner>,
    criteria: StoppingCriteria,
) -> Result<OptimizationResult<O::Details>> {
    let properties = objective.properties();
    if let Some(matrix) = matrix {
        lbfgs::minimize(
            objective,
            &mut result,
            &matrix,
            StallCriterion::for_dimension(properties.coupled_count),
            criteria,
        )?;
    }
    if result.can_continue() {
        marquardt::minimize(objective, &mut result, criteria)?;
    }
    // Secant updates can estimate the curvature of a barrier. Until then the predicted decrease is unreliable, so the
    // tolerance is tighter.
    if result.termination == Termination::Stalled && properties.has_barriers {
        let mut refined = OptimizationResult { termination: Termination::MaxIterations, ..result.clone() };
        let criteria = StoppingCriteria { tolerance: (0.01 * criteria.tolerance).max(1e-14), ..criteria };
        lbfgs::minimize(objective, &mut refined, &Preconditioner::Objective, StallCriterion::LONG, criteria)?;
        if refined.termination == Termination::Converged {
            return Ok(refined);
        }
    }
    Ok(result)
}
