//! A row that stands alone where the curve explodes. Under least squares its leverage is nearly 1, so the curve passes
//! through it whatever its error.

use std::borrow::Cow;

use super::observation::{Axis, ObserveModel};
use super::significance::count_tested_rows;
use crate::Result;
use crate::data::clamp_log_zeros;
use crate::evaluator::Fitted;
use crate::math::vector::{mean, weighted_mean};
use crate::problem::{LocalFit, Problem};

/// The row's prediction is this many times as far from the mean as any other, on the scale of its noise.
const MIN_ISOLATION: f64 = 3.0;
/// Half as far again along its linear predictor, a term has moved by this many times that distance.
const MIN_GROWTH: f64 = 3.0;

pub(super) fn has_high_leverage_row(problem: &Problem, fit: &LocalFit, fitted: &Fitted) -> Result<bool> {
    let Fitted { rows, means, .. } = fitted;
    let center = weighted_mean(means, &rows.weights);
    let square = |row: usize| rows.weights[row] * (means[row] - center).powi(2);
    let Some(extreme_row) = (0..means.len()).max_by(|&a, &b| square(a).total_cmp(&square(b))) else { return Ok(false) };
    let second_square = (0..means.len()).filter(|&row| row != extreme_row).map(square).fold(0.0, f64::max);
    let is_isolated = square(extreme_row) > MIN_ISOLATION.powi(2) * second_square && rows.counts[extreme_row] <= 1.0;
    if !is_isolated || fit.criterion.is_bounded() {
        return Ok(false);
    }

    let distance = (means[extreme_row] - center).abs() / fit.target_unit;
    let source = problem.source.thin_rows(count_tested_rows(&fit.summary));
    let components = (0..=fit.model.further.len()).filter_map(|term| fit.model.component(term));
    for component in components.filter(|component| component.learned_spline().is_none()) {
        let observation = ObserveModel { model: Cow::Borrowed(&component), axis: Axis::LinearPredictor };
        let mut predictors = source.reduce(&observation, problem.runner)?.0.index;
        clamp_log_zeros(&mut predictors);
        let z = predictors[extreme_row];
        let outputs = component.curve(&[z, z + 0.5 * (z - mean(&predictors))]);
        if (outputs[1] - outputs[0]).abs() > MIN_GROWTH * distance {
            return Ok(true);
        }
    }
    Ok(false)
}
