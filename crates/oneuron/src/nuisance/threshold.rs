//! Huber's threshold, which is a multiple of the median absolute residual. It and the parameters are updated in turn.

use oneuron_kernels::{Criterion, Matrix, Output, Symmetric};
use serde::{Deserialize, Serialize};

use crate::data::{Chunk, Cost, Reduction};
use crate::evaluator::{Context, Evaluator, Predictor};
use crate::math::order::quantile;
use crate::model::compute_huber_threshold;
use crate::optimize::{OptimizationResult, StoppingCriteria, Termination};
use crate::{Result, Runner};

const MAX_ROUNDS: usize = 60;
/// The rounds end once `MAX_UNCONVERGED_ROUNDS` minimizations have reached their iteration limit.
const MAX_UNCONVERGED_ROUNDS: usize = 4;
/// Up to `MAX_ROWS_WITHOUT_WINDOW` rows, every residual is gathered.
const MAX_ROWS_WITHOUT_WINDOW: f64 = 65_536.0;
/// Above that, the median is first searched within a relative `WINDOW` of its previous value, narrowed so that about
/// `MAX_GATHERED` residuals at most are gathered.
const WINDOW: f64 = 0.08;
const MAX_GATHERED: f64 = 4e6;
/// The minimum threshold, for standardized targets.
const MIN_THRESHOLD: f64 = 1e-12;

/// Gathers the absolute residuals that lie in a window, in the units of the data.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResidualsNear<P> {
    predictor: P,
    window: [f64; 2],
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Gathered {
    /// The total weight of the residuals below the window.
    below: f64,
    /// Each residual in the window, with its weight.
    inside: Vec<(f64, f64)>,
}

impl Gathered {
    fn add(&mut self, other: Self) {
        self.below += other.below;
        self.inside.extend(other.inside);
    }
}

impl<P: Predictor> Reduction for ResidualsNear<P> {
    const NAME: &'static str = P::RESIDUALS_NAME;

    type Sums = Gathered;

    fn cost(&self, x: &Matrix) -> Cost {
        Cost::from_matrix(x)
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Gathered> {
        let Output { target_mean, target_unit, .. } = self.predictor.output();
        let [low, high] = self.window;
        let mut gathered = Gathered::default();
        for rows in chunk.blocks(4 * Symmetric::GRAM_ROWS) {
            let targets = rows.y.standardised(target_mean, target_unit);
            for (row, (y, output)) in targets.into_iter().zip(self.predictor.compute_outputs(rows.x)).enumerate() {
                let abs_residual = (y - output).abs() / target_unit;
                gathered.below += f64::from(abs_residual < low) * rows.weight(row);
                if (abs_residual >= low) & (abs_residual <= high) && rows.weight(row) > 0.0 {
                    gathered.inside.push((abs_residual, rows.weight(row)));
                }
            }
        }
        Ok(gathered)
    }

    fn add(&self, total: &mut Gathered, later: Gathered) {
        total.add(later);
    }
}

/// The loss whose threshold suits the pooled residuals of some `fits`, each an evaluator with its point.
///
/// The smallest `interpolated_count` residuals are left out, since a flexible model can make that many vanish.
pub(crate) fn estimate_threshold<E: Evaluator>(fits: &[(E, &[f64])], interpolated_count: f64) -> Result<Criterion> {
    let Context { criterion, target_unit, .. } = fits[0].0.context();
    let Criterion::Huber(old_threshold) = criterion else { return Ok(criterion) };
    let sources = || fits.iter().map(|(evaluator, _)| evaluator.context().source);
    let row_count: f64 = sources().map(|source| source.row_count() as f64).sum();
    let observation_count: f64 = sources().map(|source| source.observation_count()).sum();
    let level = (0.5 + 0.5 * interpolated_count / observation_count).min(0.9);
    let weight = level * sources().map(|source| source.total_weight()).sum::<f64>();

    let old_median = old_threshold / compute_huber_threshold(1.0);
    let has_window = row_count > MAX_ROWS_WITHOUT_WINDOW;
    let mut margin = if has_window { WINDOW.min(MAX_GATHERED / row_count) } else { f64::INFINITY };
    loop {
        let window = [old_median / (1.0 + margin), old_median * (1.0 + margin)];
        let mut gathered = Gathered::default();
        for (evaluator, point) in fits {
            let Context { source, runner, .. } = evaluator.context();
            gathered.add(source.reduce(&ResidualsNear { predictor: evaluator.predictor(point), window }, runner)?);
        }
        let Gathered { below, inside } = gathered;
        if let Some(median) = (below < weight).then(|| quantile(inside, weight - below)).flatten() {
            return Ok(Criterion::Huber(compute_huber_threshold(median).max(MIN_THRESHOLD / target_unit)));
        }
        if margin.is_infinite() {
            return Ok(criterion);
        }
        margin = if margin < 1.0 { 8.0 * margin } else { f64::INFINITY };
    }
}

/// The relative change of Huber's threshold, which is 0 under any other loss.
pub(super) fn measure_change(old: Criterion, new: Criterion) -> f64 {
    match (old, new) {
        (Criterion::Huber(old), Criterion::Huber(new)) => (new / old - 1.0).abs(),
        _ => 0.0,
    }
}

/// Calls `estimate` and `minimize` in turn, until the threshold in `criterion` agrees with the residuals of `result`.
pub(crate) fn alternate_with_threshold<D>(
    criterion: &mut Criterion,
    mut result: OptimizationResult<D>,
    tolerance: f64,
    row_count: usize,
    estimate: impl Fn(Criterion, &[f64]) -> Result<Criterion>,
    mut minimize: impl FnMut(Criterion, Vec<f64>) -> Result<OptimizationResult<D>>,
) -> Result<OptimizationResult<D>> {
    let mut unconverged_count = 0;
    for _ in 0..MAX_ROUNDS {
        let updated = estimate(*criterion, &result.evaluation.point)?;
        let change = measure_change(*criterion, updated);
        if change * change <= tolerance {
            break;
        }
        *criterion = updated;
        let next = minimize(updated, result.evaluation.point.clone())?;
        result = result.chain(next);
        let has_converged = result.termination != Termination::MaxIterations;
        unconverged_count += usize::from(!has_converged);
        // The parameters have moved by about `change` standard errors, which would move the median by change/√n.
        let is_stable = has_converged && change * change <= tolerance * row_count as f64;
        if is_stable || unconverged_count == MAX_UNCONVERGED_ROUNDS {
            break;
        }
    }
    Ok(result)
}

/// The same for one `evaluator` and the usual optimizer. The evaluator takes the final threshold.
pub(crate) fn converge_threshold<E: Evaluator>(
    evaluator: &mut E,
    result: OptimizationResult<E::Details>,
    criteria: StoppingCriteria,
) -> Result<OptimizationResult<E::Details>> {
    let Context { mut criterion, source, .. } = evaluator.context();
    let estimate = |criterion, point: &[f64]| estimate_threshold(&[(evaluator.with_criterion(criterion), point)], 0.0);
    let minimize = |criterion, start| evaluator.with_criterion(criterion).minimize(start, criteria);
    let result =
        alternate_with_threshold(&mut criterion, result, criteria.tolerance, source.row_count(), estimate, minimize)?;
    *evaluator = evaluator.with_criterion(criterion);
    Ok(result)
}
