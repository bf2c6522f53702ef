//! Choosing the strength of the penalty, by cross-validation along a path.

use oneuron_kernels::Criterion;

use super::folds::{Losses, for_each_fold};
use super::linear::LinearFolds;
use super::proximal::ProximalNewton;
use crate::evaluator::Parameters;
use crate::fit::PathPoint;
use crate::fit::dense::DensePenalized;
use crate::fit::index::{IndexPenalized, Solution};
use crate::math::vector::{find_min_max, geomspace, scale_vector};
use crate::nuisance::Accuracy;
use crate::optimize::Objective as _;
use crate::problem::{EvaluatorKind, LocalFit, Problem};
use crate::{Model, Result};

const PATH_LENGTH: usize = 40;
/// A lasso path ends at this fraction of the smallest strength that makes every coefficient 0, as in glmnet: the first
/// entry if the row count exceeds twice the column count, and otherwise the second.
const MIN_ALPHA_RATIOS: [f64; 2] = [1e-4, 3e-3];
/// A ridge strength is relative to a column's variance. Its path runs from `RIDGE_RANGE[0]` × the largest variance to
/// `RIDGE_RANGE[1]` × the smallest.
const RIDGE_RANGE: [f64; 2] = [100.0, 1e-6];
/// If `l1_ratio` is below `MIN_L1_RATIO`, the lasso does not set the range of the path.
const MIN_L1_RATIO: f64 = 0.01;
/// Warm starts at every `WARM_START_STRIDE`th strength suffice to stay in the same basin of attraction.
const WARM_START_STRIDE: usize = 3;

/// A penalized problem with the evaluator that suits it.
enum Penalized<'a> {
    Index(Box<IndexPenalized<'a>>),
    Dense(Box<DensePenalized<'a>>),
}

impl<'a> Penalized<'a> {
    fn new(problem: &Problem<'a>, evaluator: EvaluatorKind) -> Result<Self> {
        Ok(match evaluator {
            EvaluatorKind::SingleIndex => Self::Index(IndexPenalized::new(problem)?.into()),
            EvaluatorKind::Dense => Self::Dense(DensePenalized::new(problem)?.into()),
        })
    }

    /// Whether its start is a fit with no penalty, and the loss there.
    fn describe_start(&self) -> (bool, Criterion) {
        match self {
            Self::Index(index) => (index.is_fitted, index.criterion),
            Self::Dense(dense) => (dense.is_fitted, dense.criterion),
        }
    }
}

/// The fit at the strength that predicts best, or at the greatest if a constant does better. Overwrites the `path`.
pub(super) fn select_alpha(problem: &Problem, path: &mut Vec<PathPoint>) -> Result<LocalFit> {
    let evaluator = problem.select_evaluator()?;
    let penalized = Penalized::new(problem, evaluator)?;
    let alphas = list_alphas(problem, &penalized)?;
    let constant_index = alphas.iter().position(|alpha| alpha.is_infinite()).expect("a path has a constant at one end");
    let linear = if let Penalized::Index(index) = &penalized { LinearFolds::new(index)? } else { None };
    let losses = match &linear {
        Some(linear) => linear.compute_held_out_losses(&alphas)?,
        None => compute_held_out_losses(problem, evaluator, &penalized, &alphas)?,
    };
    let finite_indices = || (0..alphas.len()).filter(|&k| k != constant_index);
    let point =
        |k: usize| PathPoint { alpha: alphas[k], cv_loss: Some(losses.mean(k)).filter(|loss| loss.is_finite()) };
    *path = finite_indices().map(point).collect();
    let best_index =
        finite_indices().min_by(|&a, &b| losses.mean(a).total_cmp(&losses.mean(b))).expect("a path has a finite alpha");

    let is_constant_better = losses.mean(best_index) > losses.mean(constant_index);
    let max_alpha = find_min_max(path.iter().map(|point| point.alpha))[1];
    let warm_start_alphas: Vec<f64> = alphas[..best_index].iter().copied().step_by(WARM_START_STRIDE).collect();
    let mut fit = match &penalized {
        Penalized::Dense(dense) if is_constant_better => dense.solve(&[], max_alpha)?,
        Penalized::Dense(dense) => dense.solve(&warm_start_alphas, alphas[best_index])?,
        Penalized::Index(index) if is_constant_better => {
            let solution = index.solve(f64::INFINITY, &index.unpenalized, Accuracy::Final)?;
            Solution { alpha: max_alpha, ..solution }.to_local_fit(problem)?
        }
        Penalized::Index(index) => {
            let start = match linear {
                Some(linear) => linear.fit_model(&alphas[..=best_index])?,
                None => solve_path(index, warm_start_alphas)?.pop().unwrap_or_else(|| index.unpenalized.clone()),
            };
            index.solve(alphas[best_index], &start, Accuracy::Final)?.to_local_fit(problem)?
        }
    };
    fit.summary.record.is_validated = losses.is_significantly_better(best_index, constant_index);
    Ok(fit)
}

/// The strengths to try, in warm-start order. An infinite one stands for the constant model.
///
/// The path ascends from the unpenalized fit, if there is one. Otherwise it descends from w = 0.
fn list_alphas(problem: &Problem, penalized: &Penalized) -> Result<Vec<f64>> {
    let source = problem.source;
    let l1_ratio = problem.spec.l1_ratio;
    let columns = match penalized {
        Penalized::Index(index) => &index.transform.columns,
        Penalized::Dense(dense) => &dense.parameterization.standardization.axes,
    };
    let [min_spread, max_spread] =
        find_min_max(columns.iter().map(|column| column.standard_deviation).filter(|&spread| spread > 0.0));
    let ridge = [RIDGE_RANGE[0] * max_spread.powi(2), RIDGE_RANGE[1] * min_spread.powi(2)];
    let mut ends = ridge;
    if l1_ratio >= MIN_L1_RATIO {
        // A column in small units needs a large coefficient, so it enters the path late.
        let [raw, standardised] = match penalized {
            Penalized::Index(index) => compute_max_lasso(index)?,
            Penalized::Dense(dense) => dense.estimate_max_lasso().map(|raw| [raw, raw / max_spread])?,
        };
        let min_alpha_ratio = MIN_ALPHA_RATIOS[usize::from(source.row_count() <= 2 * source.column_count())];
        ends = [raw / l1_ratio, min_alpha_ratio * standardised * min_spread / l1_ratio];
        ends[1] = ends[1].min(ridge[1] / (1.0 - l1_ratio) * min_alpha_ratio / RIDGE_RANGE[1]);
    }
    if !ends.iter().all(|end| end.is_normal()) {
        ends = [1.0, MIN_ALPHA_RATIOS[0]];
    }
    let descending = std::iter::once(f64::INFINITY).chain(geomspace(ends[0], ends[1], PATH_LENGTH));
    Ok(if penalized.describe_start().0 { descending.rev().collect() } else { descending.collect() })
}

/// The smallest lasso strength that makes every coefficient 0: for the raw columns, and for standardized ones.
fn compute_max_lasso(penalized: &IndexPenalized) -> Result<[f64; 2]> {
    let evaluator = penalized.build_index_problem(&penalized.unpenalized, None).evaluator;
    // At 0 a link may have no slope. For a linear model, the gradient half-way to the fit is half of that at 0.
    let fraction = if penalized.is_fitted { 0.5 } else { 0.0 };
    let point = penalized.transform.model_to_point(&penalized.unpenalized);
    let parameters = evaluator.unpack(&point);
    let shrunk =
        evaluator.evaluate(Parameters { weights: &scale_vector(fraction, parameters.weights), ..parameters }.pack())?;
    let gradient = evaluator.evaluate(evaluator.solve_linear_parameters(&shrunk).0)?.gradient;
    let factor = ((1.0 - fraction) * evaluator.loss_unit() * penalized.measure_scale(&penalized.unpenalized)?).recip();
    let slopes =
        evaluator.unpack(&gradient).weights.iter().zip(&penalized.transform.units).filter(|pair| *pair.1 > 0.0);
    let raw = slopes.clone().fold(0.0, |max, (slope, unit)| (slope / unit).abs().max(max));
    let standardised = slopes.fold(0.0, |max, (slope, _)| slope.abs().max(max));
    Ok([factor * raw, factor * standardised])
}

/// Solves at each of `alphas`, warm-started from the previous solution.
fn solve_path(penalized: &IndexPenalized, alphas: impl IntoIterator<Item = f64>) -> Result<Vec<Model>> {
    let mut models: Vec<Model> = Vec::new();
    let mut proximal: Option<ProximalNewton> = None;
    for alpha in alphas {
        if let Some(proximal) = proximal.as_mut().filter(|_| alpha.is_finite())
            && let Some(model) = proximal.solve(&penalized.build_penalty(alpha, &penalized.unpenalized)?)?
        {
            models.push(model);
            continue;
        }
        let solution = penalized.solve(alpha, models.last().unwrap_or(&penalized.unpenalized), Accuracy::Rough)?;
        let model = solution.build_model(&penalized.problem)?.0;
        proximal = ProximalNewton::new(penalized, &model)?;
        models.push(model);
    }
    Ok(models)
}

fn compute_held_out_losses(
    problem: &Problem,
    evaluator: EvaluatorKind,
    penalized: &Penalized,
    alphas: &[f64],
) -> Result<Losses> {
    // Every strength is scored by one loss.
    let middle_alpha = alphas[PATH_LENGTH / 2];
    let criterion = match (penalized.describe_start(), penalized) {
        ((false, Criterion::Huber(_)), Penalized::Index(index)) => {
            index.solve(middle_alpha, &index.unpenalized, Accuracy::Rough)?.estimate.criterion
        }
        ((false, Criterion::Huber(_)), Penalized::Dense(dense)) => dense.find_criterion(middle_alpha)?,
        ((_, criterion), _) => criterion,
    };
    let by_fold = for_each_fold(problem, |fold| {
        let models = fold.with_training_rows(problem, |training| match Penalized::new(training, evaluator)? {
            Penalized::Index(index) => solve_path(&index, alphas.iter().copied()),
            Penalized::Dense(dense) => dense.solve_path(alphas),
        })?;
        fold.compute_losses(&models, criterion)
    });
    Ok(Losses(by_fold?))
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::{Alpha, Loss};
    use crate::testing::{TestRng, assert_close, parse_spec};
    use crate::{Options, Runner, Spec};

    #[test]
    fn path_on_correlated_columns_matches_direct_fit_at_each_alpha() {
        let mut table = TestRng::new(1).generate_table([600, 12], TestRng::normal, |rng, x| {
            rng.bernoulli(1.0 / (1.0 + (-x[0] - 0.3 * x[3]).exp()))
        });
        for row in table.x.chunks_mut(12) {
            (1..12).for_each(|j| row[j] = row[0] + 0.2 * row[j]);
        }
        let data = table.data();
        let spec = Spec { loss: Loss::Binomial, alpha: Alpha::Cv, l1_ratio: 1.0, ..parse_spec("sigmoid") };
        let spec = spec.resolve(&[]).unwrap();
        let options = Options::default();
        let runner = Runner::default();
        let problem = Problem::new(&spec, data.source(), &options, &runner).unwrap();
        let penalized = IndexPenalized::new(&problem).unwrap();
        let alphas = list_alphas(&problem, &Penalized::new(&problem, EvaluatorKind::SingleIndex).unwrap()).unwrap();
        for (model, &alpha) in solve_path(&penalized, alphas.clone()).unwrap().iter().zip(&alphas).skip(1) {
            let expected = penalized.find_minimum(alpha).unwrap().build_model(&problem).unwrap().0;
            assert_close(&model.coef, &expected.coef, 1e-3);
        }
    }
}
