//! The significance test for few rows, or for a signal in few rows.
//!
//! The targets are permuted, and the best of a grid of curves is found each time (Westfall and Young's max-T test). The
//! grid does not depend on the targets, so the error rate is exact for noise of any distribution.

use rand::seq::SliceRandom;

use super::chance::{Observations, SMALL_SAMPLE_SIZE};
use crate::formula::grid::Grid;
use crate::math::order::{argsort, map_by_rank};
use crate::math::random::{create_rng, sample_unit_vector};
use crate::math::vector::{add_multiple, dot, find_min_max, normalize_vector, subtract_mean};
use crate::model::Free;
use crate::{Activation, Result, Runner};

/// A fit passes if at most 6 of 199 permutations do as well, a false positive rate of 3.5%. If the rank tests have
/// already run, the limit is 3.
const PERMUTATION_COUNT: usize = 199;
const MAX_EXCEEDANCES: [usize; 2] = [6, 3];
/// The test stops after this many permutations with no exceedance (Besag and Clifford, 1991), which adds under 0.2%.
const EARLY_STOP_PERMUTATIONS: usize = 79;
/// More observations than this are pooled along their one column.
const MAX_GROUPS: usize = 128;
/// Two or three columns use `DIRECTIONS` directions, and allow at most `MAX_OBSERVATIONS` observations.
const DIRECTIONS: [usize; 2] = [24, 96];
const MAX_OBSERVATIONS: f64 = 30.0;

/// Whether the test is cheap enough for data of this size.
pub(super) fn is_applicable(column_count: usize, observation_count: f64) -> bool {
    column_count == 1 || (2..=3).contains(&column_count) && observation_count <= MAX_OBSERVATIONS
}

/// The neurons that the test maximizes over.
pub(super) struct CandidateCurves {
    /// The whitened inputs of the observations.
    pub columns: Vec<Vec<f64>>,
    pub activations: Vec<Activation>,
    pub has_intercept: bool,
}

/// Whether one of `candidates` fits the `observations` significantly.
pub(super) fn is_significant(
    observations: &Observations,
    candidates: &CandidateCurves,
    runner: &Runner,
) -> Result<bool> {
    let CandidateCurves { columns, activations, has_intercept } = candidates;
    let n = observations.targets.len();
    if n <= SMALL_SAMPLE_SIZE && columns.len() == 1 && has_clear_trend(observations) {
        return Ok(true);
    }
    let rows = argsort(&columns[0]);
    let groups: Vec<&[usize]> = rows.chunks(n.div_ceil(MAX_GROUPS)).collect();
    let sqrt_weights: Vec<f64> = observations.weights.iter().map(|weight| weight.sqrt()).collect();
    let group_sqrt_weights: Vec<f64> =
        groups.iter().map(|rows| rows.iter().map(|&i| observations.weights[i]).sum::<f64>().sqrt()).collect();
    // Pools standardized values so that they keep their variance.
    let pool_values = |values: &[f64]| -> Vec<f64> {
        let pool_group =
            |(rows, root): (&&[usize], &f64)| rows.iter().map(|&i| sqrt_weights[i] * values[i]).sum::<f64>() / root;
        groups.iter().zip(&group_sqrt_weights).map(pool_group).collect()
    };
    let sample_groups = |column: &Vec<f64>| groups.iter().map(|rows| column[rows[rows.len() / 2]]).collect();
    let inputs: Vec<Vec<f64>> = columns.iter().map(sample_groups).collect();
    let curves: Vec<f64> =
        activations.iter().flat_map(|it| evaluate_grid(&inputs, &group_sqrt_weights, it, *has_intercept)).collect();
    let compute_statistic = |targets: &[f64]| {
        let targets = pool_values(targets);
        curves.chunks(groups.len()).fold(0.0, |maximum, curve| dot(curve, &targets).abs().max(maximum))
    };

    let mut targets = observations.standardize(&observations.targets);
    // Rounding must not break a tie.
    let observed_statistic = (1.0 - 1e-9) * compute_statistic(&targets);
    let max_exceedances = MAX_EXCEEDANCES[usize::from(n > SMALL_SAMPLE_SIZE)];
    let mut rng = create_rng(0, 0);
    let mut exceedances = 0;
    for iteration in 1..=PERMUTATION_COUNT {
        runner.check()?;
        targets.shuffle(&mut rng);
        exceedances += usize::from(compute_statistic(&targets) >= observed_statistic);
        if exceedances > max_exceedances || exceedances == 0 && iteration == EARLY_STOP_PERMUTATIONS {
            break;
        }
    }
    Ok(exceedances <= max_exceedances)
}

/// Whether the targets have a stronger trend along the linear predictor than every permutation. That adds at most 0.5%
/// to the error rate, and avoids the grid for most curves.
fn has_clear_trend(observations: &Observations) -> bool {
    let n = observations.index.len();
    let ranks = subtract_mean(&map_by_rank(&observations.index, &Vec::from_iter((0..n).map(|rank| rank as f64))));
    let mut targets = observations.standardize(&observations.targets);
    let observed_statistic = (1.0 - 1e-9) * dot(&ranks, &targets).abs();
    let mut rng = create_rng(0, 2);
    (0..PERMUTATION_COUNT).all(|_| {
        targets.shuffle(&mut rng);
        dot(&ranks, &targets).abs() < observed_statistic
    })
}

/// The grid's curves on `columns`, concatenated. Each is multiplied by `sqrt_weights`, centred and normalized.
fn evaluate_grid(columns: &[Vec<f64>], sqrt_weights: &[f64], activation: &Activation, has_intercept: bool) -> Vec<f64> {
    let n = sqrt_weights.len();
    let constant_direction = normalize_vector(sqrt_weights).unwrap_or_default();
    let is_tiny = columns.len() == 1 && n <= SMALL_SAMPLE_SIZE;
    let grid = Grid {
        activation,
        // Only the shape of a curve counts, which the intercept of an exponential or a line does not change.
        free: Free { intercept: has_intercept && activation.symmetries().translation(1.0).is_none(), ..Free::ALL },
        target_spread: 1.0,
        resolution: if columns.len() == 1 { n.max(16) as f64 } else { 8.0 },
        fineness: if is_tiny { 4.0 } else { 1.0 },
        slopes: None,
    };
    let mut rng = create_rng(0, 1);
    let mut curves = Vec::new();
    for _ in 0..columns.len().checked_sub(2).map_or(1, |more| DIRECTIONS[more.min(1)]) {
        let mut positions = vec![0.0; n];
        for (column, weight) in columns.iter().zip(sample_unit_vector(&mut rng, columns.len())) {
            add_multiple(&mut positions, weight, column);
        }
        let range = find_min_max(positions.iter().copied());
        for line in grid.build_families(range).into_iter().flatten() {
            let index =
                line.intercepts.iter().flat_map(|intercept| positions.iter().map(move |t| line.slope * t + intercept));
            for values in activation.values(&index.collect::<Vec<_>>()).chunks_mut(n) {
                values.iter_mut().zip(sqrt_weights).for_each(|(value, root)| *value *= root);
                let mean = dot(values, &constant_direction);
                add_multiple(values, -mean, &constant_direction);
                let length = dot(values, values).sqrt();
                // Far in a tail, a centred curve is only rounding error.
                if length.is_normal() && length > 1e-9 * mean.abs() {
                    curves.extend(values.iter().map(|value| value / length));
                }
            }
        }
    }
    curves
}
