//! Whether a fit is significant: by rank tests on increasing samples, and then by a permutation test.

use std::sync::LazyLock;

use super::chance::{self, Family, Observations};
use super::observation::{Axis, observe_fit};
use super::permutation::{self, CandidateCurves};
use crate::evaluator::{Fitted, ParameterTransform};
use crate::math::order::rank_correlation;
use crate::math::tails::compute_f_test_log_p_value;
use crate::math::vector::{correlation, subtract_mean};
use crate::model::Free;
use crate::problem::{FitSummary, LocalFit, Problem};
use crate::{Activation, Result};

/// The tests read about `TESTED_ROWS` rows. While the fit is not significant, the sample grows by `ROW_GROWTH`.
const TESTED_ROWS: usize = 2048;
const ROW_GROWTH: usize = 16;
const MAX_TESTED_ROWS: usize = 1 << 21;
const MAX_SHUFFLED_OBSERVATIONS: f64 = 1e5;
/// Up to this many observations have too few orders for a permutation test. They get the F test at this level.
const MAX_F_TEST_OBSERVATIONS: usize = 4;
const F_TEST_LEVEL: f64 = 0.01;
/// A learned link counts as monotone above this rank correlation with its linear predictor.
const MIN_MONOTONE_CORRELATION: f64 = 0.8;

/// The activations that represent a learned link in a permutation test: one that is monotone, and one that is not.
static LINK_SUBSTITUTES: LazyLock<[Activation; 2]> =
    LazyLock::new(|| ["sigmoid", "exp(-z^2)"].map(|formula| formula.parse().expect("the formula is valid")));

pub(crate) fn is_significant(problem: &Problem, fit: &LocalFit) -> Result<bool> {
    test_significance(problem, fit, &observe_fit(problem, fit, count_tested_rows(&fit.summary))?)
}

pub(super) fn count_tested_rows(summary: &FitSummary) -> usize {
    TESTED_ROWS.max(2 * Family::new(summary.weight_count, summary.parameter_count).count_pretest_observations())
}

pub(super) fn passes_rank_test(fitted: &Fitted, summary: &FitSummary, target_unit: f64) -> bool {
    let FitSummary { weight_count, rank, parameter_count, has_trials, .. } = *summary;
    let family = Family::new(weight_count, parameter_count).with_selection_from(rank.max(weight_count));
    chance::is_significant(fitted, has_trials, family, target_unit)
}

pub(super) fn test_significance(problem: &Problem, fit: &LocalFit, fitted: &Fitted) -> Result<bool> {
    let FitSummary { weight_count, rank, parameter_count, has_trials, row_count, .. } = fit.summary;
    if weight_count == 0 {
        return Ok(false);
    }
    let passes = |fitted: &Fitted| passes_rank_test(fitted, &fit.summary, fit.target_unit);
    if passes(fitted) {
        return Ok(true);
    }
    let mut larger_sample = None;
    let mut tested_count = fitted.means.len();
    while tested_count < row_count.min(MAX_TESTED_ROWS) {
        tested_count *= ROW_GROWTH;
        if passes(larger_sample.insert(observe_fit(problem, fit, tested_count)?)) {
            return Ok(true);
        }
    }
    if !permutation::is_applicable(rank, problem.source.observation_count()) {
        return Ok(false);
    }

    let fitted = larger_sample.as_ref().unwrap_or(fitted);
    let observations = Observations::new(fitted, has_trials, fit.target_unit, MAX_SHUFFLED_OBSERVATIONS);
    let n = observations.targets.len();
    if n <= MAX_F_TEST_OBSERVATIONS {
        let r_squared = correlation(&observations.means, &observations.targets).powi(2);
        let model_dof = (parameter_count - 1.0).max(1.0);
        return Ok(compute_f_test_log_p_value(r_squared, model_dof, n as f64 - 1.0 - model_dof) < F_TEST_LEVEL.ln());
    }
    permutation::is_significant(&observations, &list_curves(problem, fit, &observations)?, problem.runner)
}

/// The curves among which the permutation test searches: those of each distinct term, whatever their order.
fn list_curves(problem: &Problem, fit: &LocalFit, observations: &Observations) -> Result<CandidateCurves> {
    let is_monotone = || rank_correlation(&observations.index, &observations.means).abs() > MIN_MONOTONE_CORRELATION;
    let mut activations: Vec<Activation> = Vec::new();
    for term in fit.model.terms() {
        let activation = match term.learned_spline() {
            Some(_) => &LINK_SUBSTITUTES[usize::from(!is_monotone())],
            None => term.activation.representative_member(),
        };
        if !activations.contains(activation) {
            activations.push(activation.clone());
        }
    }
    let has_intercept = problem.spec.free.intercept || problem.spec.learns_links();
    let columns = match Axis::from_model(problem, &fit.model)? {
        Axis::Input { .. } => vec![observations.index.clone()],
        Axis::LinearPredictor if fit.summary.rank == 1 => {
            vec![observations.index.iter().map(|z| z - fit.model.intercept).collect()]
        }
        _ => whiten_inputs(problem, observations, has_intercept)?,
    };
    let columns = if has_intercept { columns.iter().map(|column| subtract_mean(column)).collect() } else { columns };
    Ok(CandidateCurves { columns, activations, has_intercept })
}

/// The whitened input columns, for observations among all of a few rows.
fn whiten_inputs(problem: &Problem, observations: &Observations, has_intercept: bool) -> Result<Vec<Vec<f64>>> {
    let Problem { source, runner, .. } = *problem;
    let free = Free { intercept: has_intercept, ..Free::ALL };
    let transform = ParameterTransform::standard(&source, free, false, runner)?.whiten(&source, runner)?;
    let mut columns = Vec::new();
    for j in 0..transform.dimension() {
        let direction: Vec<f64> = (0..transform.dimension()).map(|k| f64::from(k == j)).collect();
        let values = source.collect_observations(&transform.build_projection(&direction, 0.0), runner)?.index;
        columns.push(observations.rows.iter().map(|&row| values[row]).collect());
    }
    Ok(columns)
}
