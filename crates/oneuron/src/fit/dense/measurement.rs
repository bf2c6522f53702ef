//! From a minimum of the dense evaluator to a [`LocalFit`].

use super::arrangement::{Arrangement, arrange, wrap_periods};
use super::links::insert_links;
use crate::evaluator::dense::{DenseEvaluator, Evaluation, OptimizationResult, Parameterization};
use crate::evaluator::{Evaluator, ParameterTransform, Smoothing};
use crate::formula::curves::Kind;
use crate::math::vector::{dot, find_min_max};
use crate::model::form::{Form, TermForm};
use crate::model::{Free, Guard};
use crate::optimize::{Objective as _, SchurComplement, StoppingCriteria};
use crate::problem::{FitSummary, InputSummary, LocalFit, ParameterCounts, Problem, TermStatistics};
use crate::{Model, Result};

/// A term whose scale is `SIGNIFICANT_Z_SCORE` standard errors from 0 is significant. Any other is removed, to measure
/// the increase in χ².
const SIGNIFICANT_Z_SCORE: f64 = 6.0;
/// After such a removal, learned links take only this many steps, since each is expensive.
const MAX_STEPS_WITH_LINKS: usize = 6;

/// The size of the model at `point`. If it `is_penalized`, coefficients that are 0 do not count.
pub(crate) fn count_parameters(
    parameterization: &Parameterization,
    point: &[f64],
    is_penalized: bool,
) -> Result<ParameterCounts> {
    let Parameterization { form, coordinates, .. } = parameterization;
    let natural = parameterization.to_natural(point);
    let is_unused = |&i: &usize| is_penalized && natural[i] == 0.0;
    let count_unused = |term: &TermForm| term.weights().filter(is_unused).count();
    let unused_count: usize = form.layout.terms.iter().map(count_unused).sum();
    let removed_count =
        unused_count + form.list_redundant(&form.shift_centre(natural.clone(), -1.0, &coordinates.centres))?.len();
    let named_count = coordinates.all.iter().filter(|it| form.parameters[it.parameter].is_named()).count();
    let rank = form.layout.terms[0].axes.len();
    let used_counts = form.layout.terms.iter().map(|term| term.axes.len() - count_unused(term));
    Ok(ParameterCounts {
        effective: (parameterization.count_parameters() - removed_count as f64).max(0.0),
        rigid: (named_count + parameterization.smoothings().count()).saturating_sub(removed_count),
        weights: used_counts.max().unwrap_or(0).min(rank),
        rank,
    })
}

/// The fit at a `result` of `evaluator`, whose variances are those of `marginal`. The two differ only in a global fit,
/// where the first holds the shared parameters and the second knows their uncertainty.
pub(crate) fn measure_fit(
    problem: &Problem,
    evaluator: &DenseEvaluator,
    marginal: &DenseEvaluator,
    mut result: OptimizationResult,
    summary: FitSummary,
    unit_chi_square: f64,
) -> Result<LocalFit> {
    let Arrangement { natural, redundancies } = arrange(evaluator, &mut result, problem.source.preview())?;
    let (model, smoothings) = build_model(problem, evaluator, &result.evaluation, natural)?;
    if marginal.prior.is_some() {
        result.evaluation = marginal.evaluate(result.evaluation.point)?;
    }
    let mut fit = LocalFit::new(problem, marginal, &result, model, summary, unit_chi_square)?;
    measure_shapes(marginal, &result.evaluation, unit_chi_square, &mut fit.terms);
    for term in (0..fit.terms.len()).filter(|_| evaluator.parameterization.form.layout.neurons().len() > 1) {
        fit.terms[term].removal_increase = measure_removal(marginal, &result.evaluation, term, unit_chi_square)?;
    }
    let inputs = summarize_inputs(problem, summary.record.is_penalised)?;
    Ok(LocalFit { form: Some(evaluator.parameterization.form.clone()), inputs, redundancies, smoothings, ..fit })
}

/// The model of the `natural` parameters at `at`, with no names, and the smoothness of each learned link.
pub(super) fn build_model(
    problem: &Problem,
    evaluator: &DenseEvaluator,
    at: &Evaluation,
    mut natural: Vec<f64>,
) -> Result<(Model, Vec<Smoothing>)> {
    let Parameterization { form, standardization, .. } = evaluator.parameterization;
    let first = &form.layout.terms[0];
    let unwrapped_intercept = natural[first.intercept()];
    wrap_periods(evaluator.parameterization, &mut natural);
    let mut model = Model { guard: Guard::from_criterion(evaluator.criterion), ..form.build_model(&natural)? };
    if form.layout.learns_links() {
        return insert_links(evaluator, model, &natural, &Form::new(problem.spec, &problem.source.column_names())?);
    }
    model.index_range = match standardization.get_axis_range(&form.layout, first.axes[0]) {
        Some(ends) => Some(find_min_max(ends.map(|end| natural[first.weights().start] * end + model.intercept))),
        None if first.is_line() => None,
        None => Some(at.details.sums.extent.map(|end| end + model.intercept - unwrapped_intercept)),
    };
    if form.get_symmetry_freedom(first).is_some_and(|free| free.intercept) {
        model.shift_into_domain();
    }
    Ok((model, Vec::new()))
}

/// One input cannot be collinear, and its being constant shows as a fit that is no better than chance.
fn summarize_inputs(problem: &Problem, is_penalized: bool) -> Result<InputSummary> {
    /// The columns are examined on about this many rows for each, and on all of them only if those show a defect.
    const ROWS_PER_COLUMN: usize = 4;
    const MIN_ROWS: usize = 256;
    let Problem { source, runner, .. } = *problem;
    let summarize = |source| {
        let transform = ParameterTransform::standard(&source, Free::ALL, false, runner)?;
        let transform = if is_penalized { transform } else { transform.whiten_if_beneficial(&source, runner)? };
        Ok::<_, crate::Error>(InputSummary::new(&transform))
    };
    if source.column_count() == 1 {
        return Ok(InputSummary::default());
    }
    let sample_summary = summarize(source.thin_rows((ROWS_PER_COLUMN * source.column_count()).max(MIN_ROWS)))?;
    let is_clean = sample_summary.constant_columns.is_empty() && sample_summary.collinear_columns.is_empty();
    if is_clean { Ok(sample_summary) } else { summarize(source) }
}

fn measure_shapes(evaluator: &DenseEvaluator, at: &Evaluation, unit_chi_square: f64, terms: &mut [TermStatistics]) {
    let Parameterization { form, coordinates, .. } = evaluator.parameterization;
    let is_shape =
        |&k: &usize| matches!(form.parameters[coordinates.all[k].parameter].kind, Kind::Shape(_) | Kind::Length);
    let shapes: Vec<usize> = (0..at.point.len()).filter(is_shape).collect();
    if shapes.is_empty() || terms.is_empty() || at.details.curvature.as_matrix().is_none() {
        return;
    }
    let inverse = at.invert_curvature(|k| evaluator.is_held_or_at_bound(k, &at.point));
    for k in shapes {
        let coordinate = &coordinates.all[k];
        let variance =
            2.0 * unit_chi_square * inverse.compute_diagonal(k) / coordinate.compute_step_scale(at.point[k]).powi(2);
        let term = &mut terms[form.parameters[coordinate.parameter].term];
        term.shape_variance = term.shape_variance.max(variance);
    }
}

/// See [`TermStatistics::removal_increase`].
fn measure_removal(evaluator: &DenseEvaluator, at: &Evaluation, term: usize, unit_chi_square: f64) -> Result<f64> {
    let parameterization @ Parameterization { form, .. } = evaluator.parameterization;
    let min_increase = SIGNIFICANT_Z_SCORE.powi(2) * unit_chi_square;
    if form.layout.terms[term].is_line() || predict_removal_increase(evaluator, at, term) > min_increase {
        return Ok(f64::INFINITY);
    }
    let present: Vec<bool> = (0..form.layout.terms.len()).map(|other| other != term).collect();
    let mut criteria = StoppingCriteria::COARSE;
    if form.layout.learns_links() {
        criteria.max_iterations = MAX_STEPS_WITH_LINKS;
    }
    let reduced = DenseEvaluator { present: &present, ..*evaluator }.minimize(at.point.clone(), criteria)?.evaluation;
    // A link's roughness is no part of the likelihood, but the other fits of a global fit are.
    let increase = if evaluator.prior.is_some() { reduced.value - at.value } else { reduced.loss() - at.loss() };
    Ok(increase / unit_chi_square
        - parameterization.count_term_parameters(term) * evaluator.source.observation_count().ln())
}

/// Wald's prediction of the rise in the value if the term's linear parameters were 0, for each of them.
fn predict_removal_increase(evaluator: &DenseEvaluator, at: &Evaluation, term: usize) -> f64 {
    let parameterization @ Parameterization { form, coordinates, .. } = evaluator.parameterization;
    if !form.layout.terms[term].is_learned() {
        let variance = evaluator.compute_variances(at, &[(term, [0.0, 0.0, 1.0, 0.0])])[0];
        return if variance > 0.0 { 0.5 * evaluator.term_state(at, term).scale.powi(2) / variance } else { 0.0 };
    }
    let is_increment = |&k: &usize| {
        let parameter = &form.parameters[coordinates.all[k].parameter];
        parameter.term == term && !parameter.is_named()
    };
    let increments: Vec<usize> = (0..at.point.len()).filter(is_increment).collect();
    let values: Vec<f64> = increments.iter().map(|&k| at.point[k]).collect();
    let schur = SchurComplement::new(at.curvature(), &increments, |k| evaluator.is_held_or_at_bound(k, &at.point));
    schur.map_or(0.0, |it| {
        0.5 * dot(&values, &it.matrix.columns().combine(&values)) / parameterization.count_term_parameters(term)
    })
}
