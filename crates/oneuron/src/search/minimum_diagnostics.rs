//! Diagnostics of a minimum that indicate whether the objective has other local minima.

use oneuron_kernels::Criterion;

use crate::Activation;
use crate::data::Role;
use crate::diagnostics::chance::{self, Family};
use crate::evaluator::Exactness;
use crate::evaluator::{Evaluation, Fitted, IndexEvaluator};
use crate::formula::grid::get_feature_width;
use crate::math::vector::{find_min_max, skewness_and_kurtosis};
use crate::nuisance::{IndexEstimate, IndexProblem};

/// An activation with more turning points than this is a wave.
pub(super) const MAX_NON_WAVE_TURNING_POINTS: usize = 4;
/// With this many rows per parameter, the objective is close to its large-sample limit.
pub(super) const AMPLE_ROWS_PER_PARAMETER: f64 = 16.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MinimumDiagnostics {
    /// The minimum is global: the fit is exact, or the problem is convex.
    pub is_global: bool,
    pub is_insignificant: bool,
    /// The residuals have heavier tails than normal noise.
    pub has_outliers: bool,
    /// Those tails could be rows that are stuck on the wrong branch of the link.
    pub has_stuck_rows: bool,
    /// The index is far from normal, so the paper's guarantees do not hold.
    pub is_skewed: bool,
    pub has_residual_trend: bool,
    /// The rows span at most two turning points of a wave that explains little variance: it fits only their trend.
    pub is_flat_wave: bool,
    /// The first minimum is the best, unless another diagnostic indicates otherwise.
    pub is_benign: bool,
}

impl MinimumDiagnostics {
    pub fn new(problem: &IndexProblem, estimate: &IndexEstimate, fitted: &Fitted) -> Self {
        /// A learned link whose unexplained variance fraction is below this has found the direction.
        const CLEAR_FIT_UNEXPLAINED: f64 = 0.1;
        /// A fit whose unexplained variance fraction exceeds this is weak.
        const WEAK_FIT_UNEXPLAINED: f64 = 0.5;
        let evaluator = problem.build_evaluator(estimate);
        let at = estimate.at();
        if evaluator.is_convex() || Exactness::new(&evaluator, at) != Exactness::Noisy {
            return Self { is_global: true, ..Self::default() };
        }
        let row_count = fitted.residuals.len() as f64;
        let is_skewed = is_skewed(&fitted.rows.index);
        let has_outliers = has_outliers(&evaluator, fitted);
        let unexplained = at.details.sums.mean_square() / at.details.sums.target_variance();
        let dip = if estimate.link.is_none() { find_dip_range(evaluator.activation) } else { None };

        let depth = dip.map(|[low, high]| (high - low) * evaluator.unpack(&at.point).scale.abs());
        let is_benign = match estimate.link {
            Some(_) => unexplained < CLEAR_FIT_UNEXPLAINED,
            None => evaluator.activation.shape().benign && !lies_in_dip(evaluator.activation, at),
        };
        let rank = evaluator.transform.rank();
        let parameter_count = problem.count_parameters(rank, estimate.link.as_ref());
        let is_strong = unexplained < WEAK_FIT_UNEXPLAINED
            && row_count > AMPLE_ROWS_PER_PARAMETER * parameter_count
            && !has_outliers
            && !is_skewed;
        let is_significant = || {
            let has_trials = evaluator.source.has_role(Role::Trials);
            chance::is_significant(
                fitted,
                has_trials,
                Family::new(rank, parameter_count),
                evaluator.transform.target_unit,
            )
        };
        Self {
            is_global: false,
            is_insignificant: !is_strong && !is_significant(),
            has_outliers,
            has_stuck_rows: has_outliers && depth.is_none_or(|depth| has_heavy_tails_within(fitted, depth)),
            is_skewed,
            has_residual_trend: (!is_benign || is_skewed || has_outliers) && fitted.detect_residual_trend().is_some(),
            is_flat_wave: unexplained > WEAK_FIT_UNEXPLAINED && is_flat_wave(&evaluator, at),
            is_benign,
        }
    }
}

/// Whether `values` are far from normal. Each bound is a minimum effect size plus three standard errors.
pub(crate) fn is_skewed(values: &[f64]) -> bool {
    let [skewness, kurtosis] = skewness_and_kurtosis(values);
    skewness.abs() > 0.3 + 3.0 * (6.0 / values.len() as f64).sqrt() || kurtosis > compute_max_kurtosis(values.len())
}

pub(crate) fn has_heavy_tails(values: &[f64]) -> bool {
    skewness_and_kurtosis(values)[1] > compute_max_kurtosis(values.len())
}

fn compute_max_kurtosis(count: usize) -> f64 {
    0.7 + 3.0 * (24.0 / count as f64).sqrt()
}

fn has_outliers(evaluator: &IndexEvaluator, fitted: &Fitted) -> bool {
    match evaluator.criterion.scaled(evaluator.transform.target_unit) {
        // The residuals of counts and labels are never normal.
        criterion if criterion.is_bounded() => false,
        // Huber's loss expects outliers, and the dip of a benign link is too shallow to cause one.
        Criterion::Huber(threshold) if evaluator.activation.shape().benign => has_heavy_tails_within(fitted, threshold),
        _ => has_heavy_tails(&fitted.residuals),
    }
}

/// Whether the residuals have heavy tails even among the rows that lie within this `distance` of the curve.
fn has_heavy_tails_within(fitted: &Fitted, distance: f64) -> bool {
    let is_near = |&row: &usize| (fitted.rows.targets[row] - fitted.means[row]).abs() < distance;
    let near_residuals: Vec<f64> = (0..fitted.means.len()).filter(is_near).map(|row| fitted.residuals[row]).collect();
    has_heavy_tails(&near_residuals)
}

/// Whether the rows lie mostly in the dip of a benign activation, so that they can be mirrored to its other side.
pub(crate) fn lies_in_dip(activation: &Activation, at: &Evaluation) -> bool {
    find_dip_range(activation).is_some_and(|[low, high]| (low..high).contains(&at.details.block.mean_value()))
}

/// The least and the greatest value that a benign link takes on both sides of its turn, if it has one.
fn find_dip_range(activation: &Activation) -> Option<[f64; 2]> {
    /// In widths of the link's features.
    const TAIL_DISTANCE: f64 = 20.0;
    let shape = activation.shape();
    let &[turning_point] = shape.turning_points.as_array().filter(|_| shape.benign)?;
    let distance = TAIL_DISTANCE * get_feature_width(activation);
    let values = activation.values(&[turning_point - distance, turning_point, turning_point + distance]);
    let extremum = values[1];
    let nearer_tail = if (values[0] - extremum).abs() < (values[2] - extremum).abs() { values[0] } else { values[2] };
    Some(find_min_max([extremum, nearer_tail]))
}

fn is_flat_wave(evaluator: &IndexEvaluator, at: &Evaluation) -> bool {
    let turning_points = &evaluator.activation.shape().turning_points;
    let [low, high] = at.details.sums.extent;
    turning_points.len() > MAX_NON_WAVE_TURNING_POINTS
        && turning_points.iter().filter(|&&point| low < point && point < high).count() <= 2
}
