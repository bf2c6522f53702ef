//! Statistics of the individual rows of a fit.

use super::observation::Axis;
use crate::data::Data;
use crate::evaluator::{Evaluator, Exactness, Fitted, IndexEvaluator, ParameterTransform, Parameters};
use crate::formula::grid::is_step;
use crate::math::order::count_ties;
use crate::math::vector::{sum, weighted_mean};
use crate::model::Free;
use crate::optimize::StoppingCriteria;
use crate::problem::{FitSummary, LocalFit, Problem};
use crate::{Activation, Result};

/// A spline only approximates, so a trend that it leaves is ignored below this fraction of the targets' variance.
const APPROXIMATION_ERROR: f64 = 1e-4;
/// The number of positive doses in a dilution series.
const DOSE_COUNTS: std::ops::RangeInclusive<usize> = 4..=24;
/// Its highest dose is at least this many times its middle one. Even steps give 2.
const MIN_DOSE_RATIO: f64 = 5.0;

/// Weighted sums of squares over the tested rows, in any one unit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowStatistics {
    pub count: usize,
    pub residual_squares: f64,
    /// Those of the targets about their mean, without the most extreme row for each coefficient. A fit to heavy-tailed
    /// noise can pass through that many outliers.
    pub trimmed_squares: f64,
    /// The two greatest decreases of the targets' squares that removing one row would give.
    pub largest_squares: [f64; 2],
    /// The fraction of the residuals' variance that follows a curve, if that is significant.
    pub trend_share: Option<f64>,
    /// Whether the fit is exact, and has no more distinct targets than parameters.
    pub has_few_distinct_targets: bool,
    /// Whether a step is fitted to raw doses that are evenly spaced on a log scale.
    pub is_dilution_series: bool,
}

impl RowStatistics {
    pub fn new(fitted: &Fitted, summary: &FitSummary) -> Self {
        let (targets, weights) = (&fitted.rows.targets, &fitted.rows.weights);
        let count = targets.len();
        if summary.exactness != Exactness::Noisy {
            let has_few_distinct_targets = count_ties(targets).len() as f64 <= summary.parameter_count;
            return Self { count, has_few_distinct_targets, ..Self::default() };
        }
        Self {
            residual_squares: (0..count).map(|row| weights[row] * (targets[row] - fitted.means[row]).powi(2)).sum(),
            trend_share: fitted.detect_residual_trend(),
            ..Self::from_targets(targets, weights, summary)
        }
    }

    /// The statistics that need no residuals.
    pub fn from_targets(targets: &[f64], weights: &[f64], summary: &FitSummary) -> Self {
        let count = targets.len();
        let mean = weighted_mean(targets, weights);
        let total_weight = sum(weights);
        let square = |row: usize| weights[row] * (targets[row] - mean).powi(2);
        let decrease = |row: usize| square(row) * total_weight / (total_weight - weights[row]);
        let mut decreases: Vec<(f64, usize)> = (0..count).map(|row| (decrease(row), row)).collect();
        let descending = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0);
        let kept_count = summary.weight_count.max(2).min(count);
        if kept_count < count {
            decreases.select_nth_unstable_by(kept_count, descending);
        }
        decreases.truncate(kept_count);
        decreases.sort_unstable_by(descending);

        let extreme_rows = || decreases.iter().take(summary.weight_count).map(|&(_, row)| row);
        let trimmed_weight = total_weight - extreme_rows().map(|row| weights[row]).sum::<f64>();
        let imbalance: f64 = extreme_rows().map(|row| weights[row] * (targets[row] - mean)).sum();
        let trimmed_squares = (0..count).map(square).sum::<f64>() - extreme_rows().map(square).sum::<f64>();
        Self {
            count,
            trimmed_squares: trimmed_squares - imbalance * imbalance / trimmed_weight,
            largest_squares: [0, 1].map(|rank| decreases.get(rank).map_or(0.0, |it| it.0)),
            ..Self::default()
        }
    }
}

pub(super) fn measure_rows(problem: &Problem, fit: &LocalFit, fitted: &Fitted) -> Result<RowStatistics> {
    let mut statistics = RowStatistics::new(fitted, &fit.summary);
    if problem.spec.learns_links() {
        let min_share = APPROXIMATION_ERROR * fit.sums.target_variance() / fit.sums.mean_square();
        statistics.trend_share.take_if(|share| *share <= min_share);
    }
    if statistics.trend_share.is_some() && fit.summary.record.is_penalised {
        statistics.trend_share = measure_trend_after_recalibration(problem, fit, fitted)?;
    }
    let activation = &fit.model.activation;
    let is_one_curve = problem.source.column_count() == 1 && fit.model.further.is_empty() && !problem.learns_link();
    if is_one_curve && problem.logs.is_empty() && !activation.is_log() && is_step(activation.representative_member()) {
        let mut doses = fitted.rows.index.clone();
        doses.sort_by(f64::total_cmp);
        statistics.is_dilution_series = is_dilution_series(doses.into_iter());
    }
    Ok(statistics)
}

/// A penalty leaves a trend on purpose. So the link is first refitted along the penalized linear predictor or, for a
/// sum, a line along the predictions.
fn measure_trend_after_recalibration(problem: &Problem, fit: &LocalFit, fitted: &Fitted) -> Result<Option<f64>> {
    let LocalFit { model, target_mean, target_unit, .. } = fit;
    let rows = &fitted.rows;
    let identity = Activation::from_function(None);
    let link_output = [model.scale * target_unit, (model.offset - target_mean) * target_unit];
    let (activation, inputs, [scale, offset]) = match Axis::from_model(problem, model)? {
        _ if !model.further.is_empty() || !model.linear.is_empty() => (&identity, fitted.means.clone(), [1.0, 0.0]),
        Axis::Input { column, .. } => {
            let predictors = rows.index.iter().map(|x| model.coef[column] * x + model.intercept);
            (&model.activation, predictors.collect(), link_output)
        }
        Axis::LinearPredictor | Axis::Output => (&model.activation, rows.index.clone(), link_output),
    };
    let data = Data::from_xy(&inputs, &rows.targets)?.with_weights(&rows.weights)?;
    let transform = ParameterTransform::identity(1);
    let plain = IndexEvaluator::plain(data.source(), &transform, activation, problem.runner);
    let evaluator = IndexEvaluator { free: Free::ALL, criterion: fit.criterion.scaled(*target_unit), ..plain };
    let start = Parameters::new(&[1.0], 0.0, scale, offset).pack();
    let result = evaluator.minimize(start, StoppingCriteria::COARSE)?;
    Ok(evaluator.compute_fitted_rows(&result.evaluation.point, usize::MAX)?.detect_residual_trend())
}

/// Whether some inputs, in increasing order, are a few doses that are evenly spaced on a log scale.
pub(crate) fn is_dilution_series(sorted_inputs: impl Iterator<Item = f64>) -> bool {
    let mut doses = [0.0; *DOSE_COUNTS.end()];
    let mut count = 0;
    for dose in sorted_inputs.filter(|&dose| dose != 0.0) {
        if count > 0 && dose == doses[count - 1] {
            continue;
        }
        if dose < 0.0 || count == doses.len() {
            return false;
        }
        doses[count] = dose;
        count += 1;
    }
    DOSE_COUNTS.contains(&count) && doses[count - 1] >= MIN_DOSE_RATIO * doses[(count - 1) / 2]
}
