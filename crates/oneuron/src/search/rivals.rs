//! Alternative starts along a direction that is already certain.
//!
//! Such a descent mostly converges slowly in slope, intercept and scale, and seldom improves on the best. So it runs on
//! a few points pooled along the direction, and continues on all rows only if it may still improve.

use super::bins::Bins;
use crate::math::vector::add_scaled;
use oneuron_kernels::Criterion;

use super::DIAGNOSTIC_ROW_COUNT;
use crate::evaluator::{Evaluation, IndexEvaluator, ParameterTransform, Parameters};
use crate::math::order::argsort;
use crate::math::vector::{dot, norm, normalize_vector, scale_vector};
use crate::nuisance::IndexProblem;
use crate::optimize::{Objective as _, StoppingCriteria, descend};
use crate::{Data, Result};

const POOLED_POINT_COUNT: usize = 64;
/// With no more columns than this, a descent on the rows themselves is as quick.
const MAX_UNPOOLED_COLUMNS: usize = 4;
/// A start is kept if it is within `CHI_SQUARE_MARGIN` of the best after subtracting `NEWTON_GAIN_FACTOR` times the
/// predicted gain of a Newton step in the direction.
const CHI_SQUARE_MARGIN: f64 = 4.0;
const NEWTON_GAIN_FACTOR: f64 = 8.0;

/// The `starts` that may end below `best`, each optimised on the pooled points.
pub(super) fn filter_promising_starts(
    problem: &IndexProblem,
    best: &Evaluation,
    starts: Vec<Vec<f64>>,
) -> Result<Vec<Vec<f64>>> {
    let evaluator = &problem.evaluator;
    let is_faster = !starts.is_empty()
        && evaluator.transform.rank() > MAX_UNPOOLED_COLUMNS
        && evaluator.source.row_count() >= 4 * POOLED_POINT_COUNT;
    let can_pool = evaluator.criterion == Criterion::Squared;
    let direction = normalize_vector(evaluator.unpack(&best.point).weights);
    let Some(direction) = direction.filter(|_| is_faster && can_pool) else { return Ok(starts) };
    let [positions, targets, weights] = pool_rows(evaluator, best)?;
    let data = Data::from_xy(&positions, &targets)?.with_weights(&weights)?;
    let pooled_evaluator =
        IndexEvaluator { source: data.source(), transform: &ParameterTransform::identity(1), ..*evaluator };

    let threshold = best.value * (1.0 + CHI_SQUARE_MARGIN / evaluator.row_count());
    let mut kept = Vec::new();
    for start in starts {
        let parameters = evaluator.unpack(&start);
        let slope = norm(parameters.weights).copysign(dot(parameters.weights, &direction));
        let initial = pooled_evaluator.evaluate(Parameters { weights: &[slope], ..parameters }.pack())?;
        let end = descend(&pooled_evaluator, initial, StoppingCriteria::with_tolerance(1e-3))?.evaluation.point;
        let end = pooled_evaluator.unpack(&end);
        let at = evaluator.evaluate(Parameters { weights: &scale_vector(end.weights[0], &direction), ..end }.pack())?;
        let rotation_gain =
            0.5 * norm(evaluator.unpack(&at.gradient).weights).powi(2) / at.details.block.mean_square_slope();
        if at.value.is_infinite() {
            kept.push(start);
        } else if at.value - NEWTON_GAIN_FACTOR * rotation_gain < threshold {
            kept.push(at.point);
        }
    }
    Ok(kept)
}

/// The position along the direction, the target and the weight of each group of neighbouring rows.
///
/// Only the residuals are pooled, and added back to the curve. Curvature would bias pooled targets.
fn pool_rows(evaluator: &IndexEvaluator, best: &Evaluation) -> Result<[Vec<f64>; 3]> {
    let Parameters { weights, intercept, scale, offset, .. } = evaluator.unpack(&best.point);
    let fitted = evaluator.compute_fitted_rows(&best.point, DIAGNOSTIC_ROW_COUNT)?;
    let rows = &fitted.rows;
    let bins = Bins::with_equal_sizes(&argsort(&rows.index), POOLED_POINT_COUNT, |row| rows.weights[row]);
    let index = bins.compute_means(&rows.index);
    let residuals = bins.compute_means(&add_scaled(&rows.targets, -1.0, &fitted.means));
    let values = evaluator.activation.values(&index);
    let targets = values.iter().zip(residuals).map(|(value, residual)| scale * value + offset + residual).collect();
    Ok([index.iter().map(|z| (z - intercept) / norm(weights)).collect(), targets, bins.weights])
}
