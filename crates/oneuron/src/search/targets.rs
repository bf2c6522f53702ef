//! Transformed targets for computing starts, which always use the squared loss.

use oneuron_kernels::{Basis, Criterion};

use crate::Result;
use crate::evaluator::Design;
use crate::math::order::{map_by_rank, median};
use crate::math::vector::{linspace, mean, normalize_vector, subtract_mean, weighted_mean};

/// The standardised targets. Under Huber's loss, they are clipped to the central 75% range ± its width.
pub(super) fn get_clipped_targets(design: &Design, criterion: Criterion) -> Vec<f64> {
    clip_outliers(design.standardize_targets(), design.rows.weights, criterion)
}

pub(super) fn clip_outliers(mut targets: Vec<f64>, weights: Option<&[f64]>, criterion: Criterion) -> Vec<f64> {
    // A row of weight 0 may hold any value.
    for (y, &weight) in targets.iter_mut().zip(weights.unwrap_or_default()) {
        *y = if weight > 0.0 { *y } else { 0.0 };
    }
    if let Criterion::Huber(_) = criterion {
        let mut sorted = targets.clone();
        let [low, high] =
            [1, 7].map(|eighths| *sorted.select_nth_unstable_by(targets.len() * eighths / 8, f64::total_cmp).1);
        let margin = if high > low { high - low } else { f64::INFINITY };
        targets.iter_mut().for_each(|y| *y = y.min(high + margin).max(low - margin));
    }
    targets
}

/// The clipped targets minus their mean, times the row weights: what a linear fit correlates the columns with.
pub(crate) fn weighted(design: &Design, criterion: Criterion) -> Vec<f64> {
    let targets = get_clipped_targets(design, criterion);
    let Some(weights) = design.rows.weights else {
        return subtract_mean(&targets);
    };
    let centre = weighted_mean(&targets, weights);
    let mean_weight = mean(weights);
    targets.iter().zip(weights).map(|(y, weight)| weight / mean_weight * (y - centre)).collect()
}

/// The ranks of the targets, from −½ to ½.
pub(super) fn compute_ranks(design: &Design) -> Vec<f64> {
    let targets = get_clipped_targets(design, Criterion::Squared);
    map_by_rank(&targets, &linspace(-0.5, 0.5, targets.len()).collect::<Vec<_>>())
}

/// The direction of a least squares fit in which a row counts less the further out it lies (Mallows's weights).
pub(super) fn fit_bounded_influence(design: &Design, targets: &[f64]) -> Result<Option<Vec<f64>>> {
    let dimension = design.transform.dimension();
    let squares = design.compute_squared_norms(Basis::from_fn(dimension + 1, dimension, |i, k| f64::from(i == k)))?;
    let median_square = median(squares.iter().map(|&square| (square, 1.0)));
    let weights: Vec<f64> =
        squares.iter().map(|&square| if square > median_square { median_square / square } else { 1.0 }).collect();
    let weighted: Vec<f64> = targets.iter().zip(&weights).map(|(y, weight)| y * weight).collect();
    let mut solution = design.correlate(&weighted)?;
    solution.push(mean(&weighted));
    let Some(factor) = design.compute_weighted_gram(&weights)?.cholesky() else { return Ok(None) };
    factor.solve(&mut solution);
    Ok(normalize_vector(&solution[..dimension]))
}
