//! A lasso on many columns leaves most coefficients at 0. So it is solved on a working set: the active columns, and
//! those that most violate the optimality conditions (Massias, Gramfort and Salmon, 2018). Only the selection of that
//! set reads all the columns.

use crate::Result;
use crate::evaluator::{Evaluation, IndexEvaluator};
use crate::math::order::argsort;
use crate::math::vector::gather_entries;
use crate::optimize::{Objective as _, StoppingCriteria, descend};

/// Above `MAX_ROWS_PER_COLUMN` rows per column, a minimization over all the columns takes few steps.
const MAX_ROWS_PER_COLUMN: usize = 5;
/// A set has max(2 × active column count, `MIN_COLUMNS`) columns.
const MIN_COLUMNS: usize = 32;
/// A set must be `MIN_REDUCTION_FACTOR` times smaller than the table to justify copying it.
const MIN_REDUCTION_FACTOR: usize = 3;
const MAX_ROUNDS: usize = 20;

/// Minimizes on working sets for as long as they save time. A minimization over all the columns must follow.
pub(super) fn minimize_on_working_sets(
    evaluator: &IndexEvaluator,
    mut at: Evaluation,
    criteria: StoppingCriteria,
) -> Result<Evaluation> {
    let source = evaluator.source;
    let is_wide = source.row_count() <= MAX_ROWS_PER_COLUMN * source.column_count() && source.is_dense_enough();
    let (Some(penalty), Some(all)) = (evaluator.penalty, source.in_memory().filter(|_| is_wide)) else {
        return Ok(at);
    };
    for _ in 0..MAX_ROUNDS {
        let Some(set) = select_working_set(&at, &penalty.lasso) else { break };
        let rows = all.with_columns(&set);
        let transform = evaluator.transform.select_columns(&set);
        let penalty = penalty.select_columns(&set);
        let reduced =
            IndexEvaluator { source: rows.source(), transform: &transform, penalty: Some(&penalty), ..*evaluator };

        let coordinates: Vec<usize> = set.into_iter().chain(source.column_count()..at.point.len()).collect();
        let start = reduced.evaluate(gather_entries(&at.point, &coordinates))?;
        let end = descend(&reduced, start, criteria)?.evaluation;
        let mut point = at.point;
        for (k, value) in coordinates.into_iter().zip(end.point) {
            point[k] = value;
        }
        at = evaluator.evaluate(point)?;
    }
    Ok(at)
}

/// The next working set, in ascending order. `None` if no column would become active, or if the set is too large.
fn select_working_set(at: &Evaluation, lasso: &[f64]) -> Option<Vec<usize>> {
    let is_active = |&j: &usize| at.point[j] != 0.0;
    let (mut set, inactive): (Vec<usize>, Vec<usize>) = (0..lasso.len()).partition(is_active);
    // A weight leaves 0 once its gradient exceeds its lasso.
    let margins: Vec<f64> = inactive.iter().map(|&j| lasso[j] - at.gradient[j].abs()).collect();
    let size = (2 * set.len()).max(MIN_COLUMNS);
    if MIN_REDUCTION_FACTOR * size > lasso.len()
        || margins.iter().all(|&margin| margin >= 0.0)
        || at.value.is_infinite()
    {
        return None;
    }
    let free_count = size - set.len();
    set.extend(argsort(&margins).into_iter().take(free_count).map(|k| inactive[k]));
    set.sort_unstable();
    Some(set)
}
