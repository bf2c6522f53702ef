//! Whether there are enough rows for the link, by the theory of Gaussian inputs.
//!
//! If a link has several branches and rows are few, a wrong direction can fit well by assigning rows to the wrong
//! branch. Its residuals then imply a noise level at which the best known method could not recover the true direction.

use oneuron_kernels::Criterion;

use super::Finding;
use crate::evaluator::Fitted;
use crate::formula::BreakKind;
use crate::math::vector::{mean, norm, subtract_mean};
use crate::problem::{FitSummary, LocalFit};
use crate::recovery::Channel;

/// The overlap with the true coefficients that the rows must allow.
const OVERLAP: f64 = 0.95;
/// With d coefficients, the relative width of the threshold is about this over √d.
const RELATIVE_WIDTH: f64 = 2.0;

/// The theory covers one neuron with a given non-monotone activation, under least squares.
pub(super) fn test_recovery_threshold(fit: &LocalFit, fitted: &Fitted) -> Option<Finding> {
    let model = &fit.model;
    let is_one_neuron = model.further.is_empty() && model.learned_spline().is_none();
    if !is_one_neuron || fit.criterion != Criterion::Squared {
        return None;
    }
    let shape = model.activation.shape();
    let is_singular = |kind| matches!(kind, BreakKind::Pole | BreakKind::Edge);
    if shape.benign || shape.turning_points.is_empty() || shape.break_positions(is_singular).next().is_some() {
        return None;
    }
    let FitSummary { row_count, parameter_count, .. } = fit.summary;
    let predictors = &fitted.rows.index;
    let std_dev = norm(&subtract_mean(predictors)) / (predictors.len() as f64).sqrt();
    let link = model.activation.compose_affine(std_dev, mean(predictors))?;
    let variance = fit.sums.mean_square() / (1.0 - parameter_count / row_count as f64);
    let noise = Some(variance.sqrt() / (model.scale * fit.target_unit).abs()).filter(|noise| noise.is_normal())?;
    let ratio =
        Channel::new(&link, false, noise, OVERLAP).map_or(f64::INFINITY, |it| it.compute_curve().ratio_for(OVERLAP));
    let required_count = ratio * parameter_count * (1.0 + RELATIVE_WIDTH / parameter_count.sqrt());
    let needed = (required_count < 1e9).then_some(required_count.ceil() as usize);
    ((row_count as f64) < required_count).then_some(Finding::BelowThreshold { rows: row_count, needed })
}
