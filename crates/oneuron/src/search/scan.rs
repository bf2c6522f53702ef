//! Curve fitting along one direction: the best grid points, with the scale and offset solved linearly.

use oneuron_kernels::Registers;

use super::bins::Bins;
use super::targets;
use crate::evaluator::{Design, IndexEvaluator, Parameters};
use crate::formula::grid::{Grid, Line};
use crate::math::order::argsort;
use crate::math::vector::{dot, scale_vector};
use crate::{Error, Result};

/// A scan of fewer values than this runs on one thread.
const MIN_PARALLEL_VALUES: usize = 100_000;
/// The values that are computed at once.
const BATCH_SIZE: usize = 1024;
/// The minimum number of features that the grid resolves, regardless of the row count.
const MIN_RESOLUTION: usize = 16;

/// The data projected on a direction, in equally sized groups of neighbours.
pub(super) struct Profile<'a> {
    evaluator: &'a IndexEvaluator<'a>,
    direction: &'a [f64],
    positions: Vec<f64>,
    /// The square root of each group's fraction of the total weight.
    sqrt_weights: Vec<f64>,
    /// The mean target of each group, minus `target_mean`, times `sqrt_weights`.
    targets: Vec<f64>,
    /// The mean of all targets if the offset is free, and otherwise 0.
    target_mean: f64,
    range: [f64; 2],
}

#[derive(Clone, Copy)]
struct Curve {
    /// Up to a constant.
    loss: f64,
    slope: f64,
    intercept: f64,
    scale: f64,
    offset: f64,
}

impl<'a> Profile<'a> {
    pub fn new(
        evaluator: &'a IndexEvaluator,
        design: &Design,
        direction: &'a [f64],
        group_count: usize,
    ) -> Result<Self> {
        let index = design.compute_linear_predictor(direction, 0.0)?;
        let all_targets = targets::get_clipped_targets(design, evaluator.criterion);
        let mut rows = argsort(&index);
        rows.retain(|&row| design.rows.weight(row) > 0.0);
        let bins = Bins::with_equal_sizes(&rows, group_count, |row| design.rows.weight(row));
        let [positions, targets] = [&index[..], &all_targets[..]].map(|values| bins.compute_means(values));
        let fractions = bins.weights;
        let target_mean = if evaluator.free.offset { dot(&fractions, &targets) } else { 0.0 };
        let sqrt_weights: Vec<f64> = fractions.into_iter().map(f64::sqrt).collect();
        let targets =
            targets.iter().zip(&sqrt_weights).map(|(y, sqrt_weight)| sqrt_weight * (y - target_mean)).collect();

        // A domain must hold every row, but otherwise the few rows at the ends should not stretch the grid.
        let is_whole_line = evaluator.activation.shape().domain == [[f64::NEG_INFINITY, f64::INFINITY]];
        let [low, high] = if is_whole_line {
            [positions[0], positions[positions.len() - 1]]
        } else {
            [index[rows[0]], index[rows[rows.len() - 1]]]
        };
        let range = if high - low > 1e-9 { [low, high] } else { [low - 1.0, high + 1.0] };
        Ok(Self { evaluator, direction, positions, sqrt_weights, targets, target_mean, range })
    }

    /// Starts along the direction, the most promising first.
    pub fn scan(&self) -> Result<Vec<Vec<f64>>> {
        let IndexEvaluator { activation, free, transform, runner, .. } = *self.evaluator;
        let resolution = self.positions.len().max(MIN_RESOLUTION) as f64;
        let grid = Grid {
            activation,
            free,
            target_spread: transform.target_unit.recip(),
            resolution,
            fineness: 1.0,
            slopes: None,
        };
        let families = grid.build_families(self.range);
        let curve_count: usize = families.iter().flatten().map(|line| line.intercepts.len()).sum();
        let runner =
            if curve_count * self.positions.len() > MIN_PARALLEL_VALUES { *runner } else { runner.within_task() };
        let mut minima = Vec::new();
        for family in &families {
            let best = runner.map(family.iter(), |line| Ok::<_, Error>(self.find_best_curves(line)))?;
            // Positive and negative scales are separate basins. Keep the local minima of each.
            for sign in 0..2 {
                let loss = |k: usize| best.get(k).and_then(|pair| pair[sign]).map_or(f64::INFINITY, |curve| curve.loss);
                let is_minimum = |&k: &usize| loss(k) < loss(k.wrapping_sub(1)) && loss(k) <= loss(k + 1);
                minima.extend((0..best.len()).filter(is_minimum).filter_map(|k| best[k][sign]));
            }
        }
        minima.sort_by(|a, b| a.loss.total_cmp(&b.loss));
        Ok(minima.into_iter().map(|curve| self.pack_point(curve)).collect())
    }

    fn pack_point(&self, Curve { slope, intercept, scale, offset, .. }: Curve) -> Vec<f64> {
        Parameters::new(&scale_vector(slope, self.direction), intercept, scale, offset).pack()
    }

    /// The best curve on a line of the grid with a positive scale, and the best with a negative one.
    fn find_best_curves(&self, line: &Line) -> [Option<Curve>; 2] {
        let mut best = [None::<Curve>; 2];
        let mut registers = Registers::default();
        let mut index = Vec::new();
        let mut values = Vec::new();
        for intercepts in line.intercepts.chunks((BATCH_SIZE / self.positions.len()).max(1)) {
            index.clear();
            for intercept in intercepts {
                index.extend(self.positions.iter().map(|position| line.slope * position + intercept));
            }
            values.resize(index.len(), 0.0);
            self.evaluator.activation.evaluate(&index, &mut registers, [&mut values]);
            for (&intercept, values) in intercepts.iter().zip(values.chunks_mut(self.positions.len())) {
                let Some(curve) = self.regress(line.slope, intercept, values) else { continue };
                let slot = &mut best[usize::from(curve.scale < 0.0)];
                if slot.is_none_or(|current| curve.loss < current.loss) {
                    *slot = Some(curve);
                }
            }
        }
        best
    }

    /// The best straight line from σ's `values` to the targets.
    fn regress(&self, slope: f64, intercept: f64, values: &mut [f64]) -> Option<Curve> {
        let IndexEvaluator { free, transform, .. } = self.evaluator;
        values.iter_mut().zip(&self.sqrt_weights).for_each(|(value, sqrt_weight)| *value *= sqrt_weight);
        let centre = if free.offset { dot(values, &self.sqrt_weights) } else { 0.0 };
        values.iter_mut().zip(&self.sqrt_weights).for_each(|(value, sqrt_weight)| *value -= sqrt_weight * centre);
        let squares = dot(values, values);
        let products = dot(values, &self.targets);
        let scale = if free.scale { products / squares } else { transform.target_unit };
        let loss = scale * (scale * squares - 2.0 * products);
        // Far in a tail, the variation of σ is rounding error, or needs an extreme scale.
        let varies = !free.scale || squares > 1e-14 * centre * centre + 1e-32;
        let offset = self.target_mean - scale * centre;
        (loss.is_finite() && varies).then_some(Curve { loss, slope, intercept, scale, offset })
    }
}
