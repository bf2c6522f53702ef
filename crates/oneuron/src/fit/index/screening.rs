//! The fit with no penalty, from which a penalised one takes its scale and its start.
//!
//! With too few rows for all the columns, it uses those with the highest scores, which are reselected from its
//! residuals (Fan and Lv's iterated screening, 2008).

use super::{IndexPenalized, Solution, find_minimum};
use crate::data::Sample;
use crate::evaluator::Design;
use crate::math::vector::dot;
use crate::problem::{ChiSquareTolerance, Options, Problem};

use crate::optimize::Objective as _;
use crate::{Model, Result};

/// An undetermined scale is fixed at the smallest value whose χ² is within `SCALE_TOLERANCE` of the minimum.
const SCALE_TOLERANCE: ChiSquareTolerance = ChiSquareTolerance::STANDARD_ERROR;
/// All the columns are fitted if there are at least `ROWS_PER_COLUMN` rows for each.
const ROWS_PER_COLUMN: usize = 5;
/// Otherwise each of `ROUND_COUNT` rounds keeps one column per `ROWS_PER_KEPT_COLUMN` rows, up to `MAX_KEPT_COLUMNS`.
const ROWS_PER_KEPT_COLUMN: usize = 12;
const MAX_KEPT_COLUMNS: usize = 100;
const ROUND_COUNT: usize = 3;
/// A column's square has twice the variance of the column, and heavier tails, so its score is down-weighted.
const SQUARE_SCORE_WEIGHT: f64 = 0.3;

impl IndexPenalized<'_> {
    /// The model of all the columns, and the solution that it came from.
    pub(super) fn find_screened_minimum(&self) -> Result<(Model, Solution)> {
        let runner = &self.problem.runner.unreported();
        let problem = Problem { runner, ..self.problem };
        let d = problem.source.column_count();
        let rows = problem.source.positive_weight_row_count();
        let needs_screening = rows < ROWS_PER_COLUMN * d || !problem.source.is_dense_enough();
        let Some(all) = problem.source.in_memory().filter(|_| needs_screening) else {
            let solution = find_minimum(&problem, SCALE_TOLERANCE)?;
            return Ok((solution.build_model(&problem)?.0, solution));
        };

        let options = &Options { start: None, ..problem.options.clone() };
        let kept_count = (rows / ROWS_PER_KEPT_COLUMN).clamp(1, d.min(MAX_KEPT_COLUMNS));
        let mut scores = self.compute_marginal_scores(&all)?;
        let mut round = 1;
        loop {
            let mut columns: Vec<usize> = (0..d).collect();
            columns.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            let subset = all.with_columns(&columns[..kept_count]);
            let subproblem = Problem { source: subset.source(), options, ..problem };
            let solution = find_minimum(&subproblem, SCALE_TOLERANCE)?;
            let mut model = solution.build_model(&subproblem)?.0;
            for (&j, weight) in columns.iter().zip(std::mem::replace(&mut model.coef, vec![0.0; d])) {
                model.coef[j] = weight;
            }
            if round == ROUND_COUNT {
                return Ok((model, solution));
            }
            round += 1;
            // The magnitude of each coefficient after one more step.
            let at =
                self.build_index_problem(&model, None).evaluator.evaluate(self.transform.model_to_point(&model))?;
            let curvature = at.details.block.mean_square_slope().max(1e-300);
            scores = (0..d).map(|j| (at.point[j] - at.gradient[j] / curvature).abs()).collect();
        }
    }

    /// The squared covariance of the target with each column and, if the link may be non-monotonic, with its square.
    fn compute_marginal_scores(&self, all: &Sample) -> Result<Vec<f64>> {
        let rows = all.rows();
        let transform = &self.transform;
        let design = Design { rows, transform, runner: self.problem.runner };
        let targets = crate::search::weighted_targets(&design, self.criterion);
        let mut scores: Vec<f64> = design.correlate(&targets)?.into_iter().map(|slope| slope * slope).collect();
        let may_be_non_monotonic = self.problem.learns_link() || !self.problem.spec.activation.shape().benign;
        if may_be_non_monotonic && !rows.x.is_sparse() {
            for (j, score) in scores.iter_mut().enumerate() {
                let square = |i: usize| ((rows.x.get(i, j) - transform.columns[j].mean) * transform.units[j]).powi(2);
                let squares: Vec<f64> = (0..rows.len()).map(square).collect();
                *score += SQUARE_SCORE_WEIGHT * (dot(&targets, &squares) / rows.len() as f64).powi(2);
            }
        }
        Ok(scores)
    }
}
