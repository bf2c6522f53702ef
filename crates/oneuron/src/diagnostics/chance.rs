//! Whether a fit is better than a search would find in pure noise.
//!
//! The targets are replaced by their normal scores, so that noise of any distribution has a random direction. A family
//! of curves is a manifold on the sphere of directions, and the p-value of the fit is the volume of a tube around it
//! (Hotelling, 1939). That is the F test, times the family's roughness relative to a linear one in each dimension.

use statrs::function::factorial::{ln_binomial, ln_factorial};

use crate::evaluator::Fitted;
use crate::math::order::{argsort, count_ties, map_by_rank, normal_quantiles};
use crate::math::tails::compute_f_test_log_p_value;
use crate::math::vector::{correlation, dot, subtract_mean, weighted_mean};

/// The level of each of three tests. They are so correlated that their joint false positive rate is under 1%.
const SIGNIFICANCE_LEVEL: f64 = 0.005;
/// With at most this many observations, rank tests have too little power.
pub(super) const SMALL_SAMPLE_SIZE: usize = 10;
/// The pretest uses `PRETEST_OBSERVATIONS` + `PRETEST_OBSERVATIONS_PER_PARAMETER` × dimension, at `PRETEST_LEVEL`.
const PRETEST_OBSERVATIONS: usize = 32;
const PRETEST_OBSERVATIONS_PER_PARAMETER: usize = 4;
const PRETEST_LEVEL: f64 = 1e-5;
/// Counts and trials are expanded to at most this many observations.
const MAX_OBSERVATIONS: f64 = 1e6;
/// Slopes are measured across 1/`SLOPE_SPAN_DIVISOR` of the rows, to reduce their variance.
const SLOPE_SPAN_DIVISOR: usize = 32;

/// The curves among which a search chose.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    /// The number of weights that it used.
    weight_count: usize,
    /// The number of parameters, excluding the mean.
    dimension: f64,
    /// The logarithm of the number of such families that it chose from.
    log_choices: f64,
}

impl Family {
    pub fn new(weight_count: usize, parameter_count: f64) -> Self {
        Self { weight_count, dimension: (parameter_count - 1.0).max(weight_count as f64), log_choices: 0.0 }
    }

    /// This family, if a lasso selected its weights from `column_count` columns.
    pub fn with_selection_from(self, column_count: usize) -> Self {
        Self { log_choices: ln_binomial(column_count as u64, self.weight_count as u64), ..self }
    }

    /// The sample size of the pretest.
    pub fn count_pretest_observations(self) -> usize {
        PRETEST_OBSERVATIONS + PRETEST_OBSERVATIONS_PER_PARAMETER * self.dimension as usize
    }
}

/// Rows that each occurred once, with their fit.
pub(crate) struct Observations {
    /// The index of each observation among the observed rows.
    pub rows: Vec<usize>,
    pub index: Vec<f64>,
    pub means: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Observations {
    /// About `max_count` evenly spread observations. Each trial is one, whose target is 0 or `unit`.
    pub fn new(fitted: &Fitted, has_trials: bool, unit: f64, max_count: f64) -> Self {
        let rows = &fitted.rows;
        let counts = if has_trials { &rows.weights } else { &rows.counts };
        let stride = (counts.len() / max_count as usize).max(1);
        let counts = counts.iter().enumerate().step_by(stride);
        let rate = (max_count / counts.clone().map(|(_, count)| count).sum::<f64>()).min(1.0);
        let allocate = || Vec::with_capacity(counts.len().min(max_count as usize));
        let mut observations = Self {
            rows: Vec::with_capacity(counts.len()),
            index: allocate(),
            means: allocate(),
            targets: allocate(),
            weights: allocate(),
        };
        let mut pending_count = 0.5;
        for (row, &count) in counts {
            let mut add = |target: f64, count: f64, weight: f64| {
                pending_count += rate * count;
                while pending_count >= 1.0 {
                    observations.rows.push(row);
                    observations.index.push(rows.index[row]);
                    observations.means.push(fitted.means[row]);
                    observations.targets.push(target);
                    observations.weights.push(weight);
                    pending_count -= 1.0;
                }
            };
            if has_trials {
                let fraction = rows.targets[row] / unit;
                add(unit, fraction * count, 1.0);
                add(0.0, (1.0 - fraction) * count, 1.0);
            } else {
                add(rows.targets[row], count, rows.weights[row] / count);
            }
        }
        observations
    }

    /// `values` minus their weighted mean, times the square roots of the weights.
    pub fn standardize(&self, values: &[f64]) -> Vec<f64> {
        let mean = weighted_mean(values, &self.weights);
        values.iter().zip(&self.weights).map(|(value, weight)| (value - mean) * weight.sqrt()).collect()
    }

    /// Whether the p-value is below `level` for the ranks of the linear predictor, the ranks of the curve, or the
    /// curve.
    fn is_significant_at(&self, family: Family, level: f64) -> bool {
        let n = self.index.len();
        if n <= SMALL_SAMPLE_SIZE || family.weight_count == 0 {
            return false;
        }
        let quantiles = normal_quantiles(n);
        let targets = map_by_rank(&self.standardize(&self.targets), &quantiles);
        let index = map_by_rank(&self.index, &quantiles);
        let compute_r_squared = |curve: &[f64]| correlation(&self.standardize(curve), &targets).powi(2);
        let passes = |r_squared: f64, dimension: f64, roughness: f64| {
            let residual_dof = n as f64 - 1.0 - dimension;
            let log_volume = (dimension - 1.0) * roughness.ln() + family.log_choices;
            residual_dof > 0.0
                && compute_f_test_log_p_value(r_squared, dimension, residual_dof) + log_volume < level.ln()
        };
        let passes_as_curve = |curve: &[f64]| {
            passes(self.adjust_for_ties(compute_r_squared(curve)), family.dimension, compute_roughness(&index, curve))
        };
        passes(compute_r_squared(&index), family.weight_count as f64, 1.0)
            || passes_as_curve(&self.means)
            || passes_as_curve(&map_by_rank(&self.means, &quantiles))
    }

    /// The R² on normal noise that is as significant as `r_squared` on these targets.
    ///
    /// Tied targets have few arrangements, so a curve can match them closely by chance. The log likelihood ratio is
    /// made to saturate at `log_arrangements`. Without ties, it is unchanged.
    fn adjust_for_ties(&self, r_squared: f64) -> f64 {
        let n = self.targets.len();
        let log_permutations = ln_factorial(n as u64);
        let log_arrangements =
            log_permutations - count_ties(&self.targets).into_iter().map(|size| ln_factorial(size as u64)).sum::<f64>();
        let log_ratio = -0.5 * n as f64 * (-r_squared.min(1.0)).ln_1p();
        let saturated = (log_ratio.recip() + log_arrangements.recip() - log_permutations.recip()).recip();
        -(-2.0 * saturated / n as f64).exp_m1()
    }
}

/// The root mean square slope of a `curve` along a standard normal `index`, over its standard deviation. A line has 1.
fn compute_roughness(index: &[f64], curve: &[f64]) -> f64 {
    let rows = argsort(index);
    let last = rows.len() - 1;
    let slope_at = |rank: usize| {
        // The span shrinks towards either end, where a curve may increase over only a few rows.
        let span = (rows.len() / SLOPE_SPAN_DIVISOR).min(rank.min(last - rank) / 2).max(1);
        let [i, j] = [rank - span / 2, rank - span / 2 + span].map(|rank| rows[rank]);
        (index[j] > index[i]).then(|| (curve[j] - curve[i]) / (index[j] - index[i]))
    };
    let slopes: Vec<f64> = (0..last).filter_map(slope_at).collect();
    let deviations = subtract_mean(curve);
    let square = dot(&slopes, &slopes) / slopes.len() as f64 / (dot(&deviations, &deviations) / curve.len() as f64);
    square.sqrt().max(1.0)
}

/// Whether the fit to these rows is better than chance. It never is for ten observations or fewer.
pub(crate) fn is_significant(fitted: &Fitted, has_trials: bool, family: Family, unit: f64) -> bool {
    let observations = |max_count: f64| Observations::new(fitted, has_trials, unit, max_count);
    let should_pretest = fitted.means.len() >= 4 * family.count_pretest_observations();
    should_pretest && observations(family.count_pretest_observations() as f64).is_significant_at(family, PRETEST_LEVEL)
        || observations(MAX_OBSERVATIONS).is_significant_at(family, SIGNIFICANCE_LEVEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For exp(k·z), the mean square slope is k²·exp(2k²) and the variance exp(2k²) − exp(k²).
    #[test]
    fn roughness_detects_a_curve_that_rises_only_in_a_tail() {
        let index = normal_quantiles(20_000);
        let curve: Vec<f64> = index.iter().map(|z| (1.5 * z).exp()).collect();
        let expected = 1.5 / (1.0 - (-2.25_f64).exp()).sqrt();
        assert!((compute_roughness(&index, &curve) / expected - 1.0).abs() < 0.1);
    }
}
