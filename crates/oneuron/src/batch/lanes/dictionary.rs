//! The starts of a curve, as a matrix of their values on pooled rows.

use std::array::from_fn;

use oneuron_kernels::{LANES, MAX_RANKED, multiply, place_of_largest};

use super::Neuron;
use super::newton::Start;
use super::rows::Rows;
use crate::data::{LOG_OF_ZERO, is_log_of_zero};
use crate::formula::grid::Grid;
use crate::math::vector::{dot, linspace, sum};

/// Shared rows are pooled into at most `MAX_GROUPS` contiguous groups. Other rows go to `BIN_COUNT` uniform bins.
const MAX_GROUPS: usize = 32;
const BIN_COUNT: usize = 24;
/// The grid's maximum number of resolved features, and its density relative to the default. A better start saves a
/// step.
const RESOLUTION: f64 = 24.0;
const FINENESS: f64 = 1.3;
/// A curve is constant up to rounding if its variance is less than this fraction of its mean square.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;
const MIN_RELATIVE_VARIANCE_F32: f32 = 1e-4;

pub(super) struct Dictionary {
    starts: Vec<Start>,
    /// Their values, pool after pool. Each curve has a mean square of 1, about its mean if there is an offset.
    values: Vec<f32>,
    pooling: Pooling,
}

enum Pooling {
    /// Where each group of the shared rows ends.
    Groups(Vec<usize>),
    /// The bins have other weights in each fit, so the squares of the values are needed too.
    Bins(Vec<f32>),
}

/// Buffers for the pooled targets and weights of a tile, and for their products with a dictionary.
#[derive(Default)]
pub(super) struct ScoreBuffers {
    pooled: [Vec<f32>; 2],
    products: [Vec<f32>; 3],
}

impl Dictionary {
    pub fn from_rows(neuron: Neuron, rows: &Rows) -> Option<Self> {
        let positions: Vec<f64> = rows.positions.iter().map(|positions| positions[0]).collect();
        let weights: Vec<f64> = rows.weights.iter().map(|weights| weights[0]).collect();
        let distinct: Vec<usize> =
            (1..=positions.len()).filter(|&end| positions.get(end) != Some(&positions[end - 1])).collect();
        let is_group_end = |&(k, &end): &(usize, &usize)| {
            (k + 1) * MAX_GROUPS / distinct.len() > k * MAX_GROUPS / distinct.len()
                || is_log_of_zero(positions[end - 1])
        };
        let ends: Vec<usize> = distinct.iter().enumerate().filter(is_group_end).map(|(_, &end)| end).collect();
        let groups = || [0].into_iter().chain(ends.clone()).zip(ends.clone()).map(|(start, end)| start..end);
        let weight_fractions: Vec<f64> = groups().map(|group| sum(&weights[group])).collect();
        let centres =
            groups().zip(&weight_fractions).map(|(it, fraction)| dot(&positions[it.clone()], &weights[it]) / fraction);
        let (starts, values) = evaluate_grid(neuron, &Vec::from_iter(centres), &weight_fractions)?;
        Some(Self { starts, values, pooling: Pooling::Groups(ends) })
    }

    /// The first bin is for doses of 0.
    pub fn from_bins(neuron: Neuron) -> Option<Self> {
        let first = if neuron.term.activation.is_log() { LOG_OF_ZERO } else { 0.0 };
        let positions: Vec<f64> = [first].into_iter().chain(linspace(0.0, 1.0, BIN_COUNT - 1)).collect();
        let (starts, values) = evaluate_grid(neuron, &positions, &[(BIN_COUNT as f64).recip(); BIN_COUNT])?;
        let squares = values.iter().map(|value| value * value).collect();
        Some(Self { starts, values, pooling: Pooling::Bins(squares) })
    }

    /// For each lane, the start that explains the most variance.
    pub fn select_starts(&self, neuron: Neuron, rows: &Rows, scores: &mut ScoreBuffers) -> [Start; LANES] {
        let start_count = self.starts.len();
        let pool_count = self.values.len() / start_count;
        let ScoreBuffers { pooled: [targets, weights], products } = scores;
        products.iter_mut().for_each(|products| products.resize(LANES * start_count, 0.0));
        let [scores, means, squares] = products;
        for pooled in [&mut *targets, &mut *weights] {
            pooled.clear();
            pooled.resize(LANES * pool_count, 0.0);
        }
        match &self.pooling {
            Pooling::Groups(ends) => {
                pool_groups(rows, ends, targets);
                multiply(scores, start_count, &self.values, targets);
            }
            Pooling::Bins(value_squares) => {
                pool_bins(rows, targets, weights);
                multiply(scores, start_count, &self.values, targets);
                multiply(means, start_count, &self.values, weights);
                multiply(squares, start_count, value_squares, weights);
                let centring = f32::from(rows.has_offset);
                for ((score, mean), square) in scores.iter_mut().zip(&*means).zip(&*squares) {
                    let variance = square - centring * mean * mean;
                    *score =
                        if variance > MIN_RELATIVE_VARIANCE_F32 * square { *score * *score / variance } else { 0.0 };
                }
            }
        }
        from_fn(|lane| {
            let start @ [_, slope] = self.starts[place_of_largest(&scores[lane * start_count..][..start_count])];
            let factor = neuron.weight.map_or(1.0, |weight| weight * rows.standardizations[lane].range / slope);
            start.map(|entry| factor * entry)
        })
    }
}

fn pool_groups(rows: &Rows, ends: &[usize], pooled: &mut [f32]) {
    let mut start = 0;
    for (pool, &end) in ends.iter().enumerate() {
        let mut sums = [0.0; LANES];
        for (targets, weights) in rows.targets[start..end].iter().zip(&rows.weights[start..end]) {
            sums = from_fn(|lane| sums[lane] + weights[lane] * targets[lane]);
        }
        (0..LANES).for_each(|lane| pooled[lane * ends.len() + pool] = sums[lane] as f32);
        start = end;
    }
}

fn pool_bins(rows: &Rows, targets: &mut [f32], weights: &mut [f32]) {
    for (lane, standardization) in rows.standardizations.iter().enumerate() {
        for i in 0..standardization.row_count {
            let bin = lane * BIN_COUNT + (rows.positions[i][lane] * (BIN_COUNT - 2) as f64 + 1.5) as usize;
            targets[bin] += (rows.weights[i][lane] * rows.targets[i][lane]) as f32;
            weights[bin] += rows.weights[i][lane] as f32;
        }
    }
}

/// The starts of a grid, with their standardized values at `positions`, which have these `weight_fractions`.
fn evaluate_grid(neuron: Neuron, positions: &[f64], weight_fractions: &[f64]) -> Option<(Vec<Start>, Vec<f32>)> {
    let activation = &neuron.term.activation;
    let slopes = neuron.weight.map(|weight| if weight > 0.0 { [0.0, f64::INFINITY] } else { [f64::NEG_INFINITY, 0.0] });
    let grid = Grid {
        activation,
        free: neuron.free(),
        target_spread: 1.0,
        resolution: RESOLUTION,
        fineness: FINENESS,
        slopes,
    };
    let mut starts = Vec::new();
    let mut curves = Vec::new();
    for line in grid.build_families([0.0, 1.0]).into_iter().flatten() {
        for &intercept in &line.intercepts {
            let mut values = activation.values(&Vec::from_iter(positions.iter().map(|t| line.slope * t + intercept)));
            let mean = if neuron.offset.is_none() { dot(&values, weight_fractions) } else { 0.0 };
            values.iter_mut().for_each(|value| *value -= mean);
            let variance: f64 =
                values.iter().zip(weight_fractions).map(|(value, fraction)| fraction * value * value).sum();
            if variance.is_normal() && variance > MIN_RELATIVE_VARIANCE * mean * mean {
                starts.push([intercept, line.slope]);
                curves.push(Vec::from_iter(values.iter().map(|value| (value / variance.sqrt()) as f32)));
            }
        }
    }
    let values = (0..positions.len()).flat_map(|pool| curves.iter().map(move |curve| curve[pool]));
    // Subnormal numbers would slow every product.
    let values = values.map(|value| if value.abs() < 1e-12 { 0.0 } else { value }).collect();
    (1..=MAX_RANKED).contains(&starts.len()).then_some((starts, values))
}
