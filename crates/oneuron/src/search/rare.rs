//! Columns that are set in only a few rows. Each such coefficient is a separate small curve fit with its own local
//! minima, which neither a sample nor a direction over all rows detects.

use crate::data::Rows;
use crate::evaluator::IndexEvaluator;
use crate::formula::grid::get_feature_width;
use crate::math::vector::{geomspace, linspace};
use crate::nuisance::{IndexEstimate, IndexProblem};
use crate::optimize::StoppingCriteria;
use crate::{Model, Result};

/// A column is rare if its support is below both `MAX_SUPPORT` rows and `MAX_SUPPORT_FRACTION` of all rows.
const MAX_SUPPORT: f64 = 128.0;
const MAX_SUPPORT_FRACTION: f64 = 0.05;
/// The limit on the number of rare columns scanned, and on the non-modal rows of each.
const MAX_SCANNED: usize = 256;

/// Scans each rare column's coefficient on its non-modal rows, and descends again if any has a better value.
pub(crate) fn rescan_rare_columns(
    problem: &IndexProblem,
    estimate: IndexEstimate,
    criteria: StoppingCriteria,
) -> Result<IndexEstimate> {
    let evaluator @ IndexEvaluator { source, transform, free, runner, .. } = problem.build_evaluator(&estimate);
    let is_rare = |&j: &usize| {
        transform.units[j] > 0.0
            && transform.columns[j].support < MAX_SUPPORT.min(MAX_SUPPORT_FRACTION * evaluator.row_count())
    };
    let rare_columns: Vec<usize> = (0..source.column_count()).filter(is_rare).take(MAX_SCANNED).collect();
    let can_scan = !rare_columns.is_empty()
        && !problem.learns_link()
        && source.is_dense_enough()
        && estimate.at().value.is_finite();
    let Some(data) = source.in_memory().filter(|_| can_scan) else { return Ok(estimate) };

    let mut model = evaluator.build_model(&estimate.at().point);
    let mut index = model.projection().project_rows(data.rows().x, runner)?;
    let noise_variance = estimate.at().details.sums.mean_square() / transform.target_unit.powi(2);
    let mut has_changed = false;
    for j in rare_columns {
        let column = RareColumn::new(data.rows(), j, transform.columns[j].mean);
        if column.rows.len() > MAX_SCANNED || column.mode != 0.0 && !free.intercept {
            continue;
        }
        let step = column.find_best_step(&model, &index, data.rows(), noise_variance);
        column.rows.iter().for_each(|&(row, deviation)| index[row] += step * deviation);
        model.coef[j] += step;
        model.intercept -= step * column.mode;
        has_changed |= step != 0.0;
    }
    if !has_changed {
        return Ok(estimate);
    }
    let other = problem.with_criterion(estimate.criterion).minimize(transform.model_to_point(&model), criteria)?;
    Ok(if other.at().value < estimate.at().value { estimate.followed_by(other) } else { estimate })
}

/// The mode of a column, and the rows that differ from it, with their deviations.
struct RareColumn {
    mode: f64,
    rows: Vec<(usize, f64)>,
}

impl RareColumn {
    fn new(rows: Rows, j: usize, mean: f64) -> Self {
        const PROBE_COUNT: usize = 16;
        let probes = (0..PROBE_COUNT).map(|k| rows.x.get(k * rows.len() / PROBE_COUNT, j));
        let mode = probes.min_by(|a, b| (a - mean).abs().total_cmp(&(b - mean).abs())).unwrap_or(0.0);
        let deviations =
            (0..rows.len()).map(|i| (i, rows.x.get(i, j) - mode)).filter(|&(_, deviation)| deviation != 0.0);
        Self { mode, rows: deviations.take(MAX_SCANNED + 1).collect() }
    }

    /// The change of this column's coefficient that fits its rows best. A larger step must be clearly better.
    fn find_best_step(&self, model: &Model, index: &[f64], rows: Rows, noise_variance: f64) -> f64 {
        let sum_squared_errors = |step: f64| {
            let shifted: Vec<f64> = self.rows.iter().map(|&(row, deviation)| index[row] + step * deviation).collect();
            let means = model.curve(&shifted);
            self.rows.iter().zip(means).map(|(&(row, _), mean)| (mean - rows.y.get(row)).powi(2)).sum::<f64>()
        };
        let mean_deviation =
            self.rows.iter().map(|(_, deviation)| deviation.abs()).sum::<f64>() / self.rows.len() as f64;
        let unit = get_feature_width(&model.activation) / mean_deviation;
        // In feature widths of the link: linearly spaced up to 8, then geometrically.
        let distances = linspace(0.02, 8.0, 400).chain(geomspace(8.0, 1e3, 100));
        let mut best_step = 0.0;
        let mut best_loss = sum_squared_errors(0.0);
        for step in distances.flat_map(|distance| [distance * unit, -distance * unit]) {
            let loss = sum_squared_errors(step);
            if loss < 0.9 * best_loss - 0.05 * noise_variance {
                best_step = step;
                best_loss = loss;
            }
        }
        best_step
    }
}
