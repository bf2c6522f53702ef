//! The search for a sum with learned links.

use oneuron_kernels::Criterion;

use super::Solution;
use super::guesses::fit_plain_neuron;
use crate::data::{Rows, Sample};
use crate::evaluator::Smoothing;
use crate::evaluator::dense::{DenseEvaluator, Parameterization};
use crate::fit::report_outside_domain;
use crate::math::random::Rng;
use crate::math::vector::{add_scaled, dot, normalize_vector, subtract_mean};
use crate::model::form::Form;
use crate::model::{Loss, Model, Spec};
use crate::nuisance::backfitting::{Backfitting, FittedSum, SumParts};
use crate::nuisance::converge_threshold;
use crate::optimize::StoppingCriteria;
use crate::problem::{EvaluatorKind, Problem, RngStream, SearchRecord, Stage};
use crate::search::terms::{Pursuit, search};
use crate::smoothing::{FormSelection, LearnedLink};
use crate::{Activation, Result};

/// The maximum interval count of a link in a sum of several. Each interval costs as much as a column.
const MAX_INTERVALS: usize = 40;
/// The limits on the rounds that select the final smoothers and on the iterations of each, and their χ² tolerance.
const MAX_ROUNDS: usize = 6;
const MAX_ROUND_ITERATIONS: usize = 10;
const ROUND_TOLERANCE: f64 = 0.5;
/// The same for the final minimization: about a tenth of a standard error.
const MAX_FINAL_ITERATIONS: usize = 300;
const FINAL_TOLERANCE: f64 = 0.01;

/// Finds the directions on the first sample, chooses the smoothers on the second, and converges on all the rows.
pub(super) fn search_with_links(problem: &Problem, base: &Parameterization) -> Result<Solution> {
    let Problem { source, likelihood, runner, .. } = *problem;
    let mut rng = problem.create_rng(RngStream::Search);
    let mut sizes = problem.list_sample_sizes(EvaluatorKind::Dense);
    let mut draw_sample = || match sizes.next() {
        Some(row_count) => source.draw_sample(row_count, &mut rng, runner),
        None => source.load_max_rows(&mut rng, runner),
    };
    let [first, second] = [draw_sample()?, draw_sample()?];
    let on_first =
        Backfitting { base, source: first.source(), sample: &first, dispersion: likelihood.dispersion, runner };
    let on_second = Backfitting { source: second.source(), sample: &second, ..on_first };

    runner.stage("searching for directions");
    let initial = run_projection_pursuit(problem, on_first, &mut rng)?;
    runner.stage("converging on all rows");
    let smoothed = converge_smoothers(on_second, initial)?;
    let on_all = Backfitting { source, ..on_second };
    let FittedSum { parameterization, criterion, result, .. } =
        on_all.minimize(&sort_links(on_all, &smoothed), build_final_criteria(problem))?;
    if result.evaluation.value.is_infinite() {
        return Err(report_outside_domain(problem, "try fewer terms"));
    }
    Ok(Solution { parameterization, criterion, result, stage: Stage::Pursuit, record: SearchRecord::default() })
}

pub(super) fn build_final_criteria(problem: &Problem) -> StoppingCriteria {
    let tolerance = FINAL_TOLERANCE / problem.source.observation_count();
    StoppingCriteria { tolerance, max_iterations: MAX_FINAL_ITERATIONS, ..StoppingCriteria::THOROUGH }
}

fn run_projection_pursuit(problem: &Problem, backfitting: Backfitting, rng: &mut Rng) -> Result<FittedSum> {
    let Backfitting { base, sample, .. } = backfitting;
    let layout = &base.form.layout;
    let axes = &layout.terms.iter().find(|term| term.is_learned()).expect("a link is to be learned").axes;
    let projected_sample = (axes.len() < layout.columns).then(|| sample.with_columns(axes));
    let inputs = projected_sample.as_ref().unwrap_or(sample);
    let pursuit = Pursuit::new(backfitting, inputs, problem.options.effort)?;
    let guesses = list_initial_directions(problem, inputs, axes)?;
    let mut best: Option<FittedSum> = None;
    for start in list_starts(problem, backfitting, rng)? {
        let sum = pursuit.search(&start, guesses.clone(), rng)?;
        best = Some(best.filter(|best| best.cost <= sum.cost).unwrap_or(sum));
    }
    Ok(best.expect("there is always a start"))
}

/// The caller's weights, and those of the best single link.
fn list_initial_directions(problem: &Problem, inputs: &Sample, axes: &[usize]) -> Result<Vec<Vec<f64>>> {
    let given = problem.options.start.iter().map(|start| axes.iter().map(|&column| start.coef[column]).collect());
    let mut directions: Vec<Vec<f64>> = given.collect();
    if axes.len() > 1 {
        let single = fit_plain_neuron(problem, &Spec { loss: problem.spec.loss, ..Spec::default() }, inputs.source())?;
        directions.extend(single.map(|(model, _)| model.coef));
    }
    Ok(directions)
}

/// Sums that lack only their learned links. The fixed terms are searched with a line substituted for each link. With
/// one column, they are searched again on detrended targets, since one of them might otherwise fit the background.
fn list_starts(problem: &Problem, backfitting: Backfitting, rng: &mut Rng) -> Result<Vec<SumParts>> {
    let Backfitting { base, sample, .. } = backfitting;
    let layout = &base.form.layout;
    let start = SumParts {
        terms: layout.terms.iter().map(|term| vec![0.0; term.natural_range().len()]).collect(),
        links: vec![None; layout.terms.len()],
        offset: layout
            .outer
            .map_or(base.standardization.target.mean, |loss| loss.to_natural(problem.likelihood.typical_target)),
        criterion: problem.likelihood.criterion,
    };
    if layout.terms.iter().all(|term| term.is_learned() || term.is_line()) {
        return Ok(vec![start]);
    }
    let linearize_term =
        |term: &Activation| if term.is_to_learn() { Activation::from_function(None) } else { term.clone() };
    let activation = Activation::sum(problem.spec.activation.terms().iter().map(linearize_term).collect());
    let form = Form::new(&Spec { activation, ..problem.spec.clone() }, &problem.source.column_names())?;
    let parameterization = Parameterization::new(form, base.standardization.clone());
    let detrended =
        (layout.columns == 1).then(|| sample.with_columns(&[0]).replace_targets(subtract_background(sample.rows())));
    let search_terms = |sample: &Sample| {
        let evaluator = parameterization.build_evaluator(sample.source(), problem.likelihood.criterion, problem.runner);
        let search_result =
            search(evaluator, sample.rows(), &[], problem.options.effort, StoppingCriteria::COARSE, rng)?;
        let natural = parameterization.to_natural(&search_result.result.evaluation.point);
        let terms =
            parameterization.form.layout.terms.iter().map(|term| natural[term.natural_range()].to_vec()).collect();
        Ok(SumParts { terms, offset: natural[parameterization.form.layout.offset_index()], ..start.clone() })
    };
    [sample].into_iter().chain(&detrended).map(search_terms).collect()
}

/// The targets along one column, minus the non-constant part of a polynomial that models a slowly varying background.
fn subtract_background(rows: Rows) -> Vec<f64> {
    const DEGREE: usize = 8;
    let inputs: Vec<f64> = (0..rows.x.rows()).map(|row| rows.x.get(row, 0)).collect();
    let inputs = subtract_mean(&inputs);
    let mut targets = rows.y.to_vec();
    // Each polynomial is the last times x, made orthogonal to those before it (Arnoldi).
    let mut basis = Vec::from_iter(normalize_vector(&vec![1.0; inputs.len()]));
    while let Some(last) = basis.last().filter(|_| basis.len() <= DEGREE.min(inputs.len() / 4)) {
        let mut next: Vec<f64> = last.iter().zip(&inputs).map(|(value, input)| value * input).collect();
        for previous in &basis {
            next = add_scaled(&next, -dot(&next, previous), previous);
        }
        let Some(next) = normalize_vector(&next) else { break };
        targets = add_scaled(&targets, -dot(&targets, &next), &next);
        basis.push(next);
    }
    targets
}

/// Continues with more flexible links and, under Huber's loss, with the matching threshold.
fn converge_smoothers(backfitting: Backfitting, initial: FittedSum) -> Result<FittedSum> {
    let has_single_link = initial.parameterization.smoothings().count() == 1;
    let choice = if has_single_link { FormSelection::THOROUGH } else { FormSelection::Thorough(MAX_INTERVALS) };
    let criteria = backfitting.build_criteria(ROUND_TOLERANCE, MAX_ROUND_ITERATIONS);
    let mut sum = backfitting.minimize(&initial.to_parts(), criteria)?;
    if let Criterion::Huber(_) = sum.criterion {
        let mut evaluator = backfitting.build_evaluator(&sum);
        let result = converge_threshold(&mut evaluator, sum.result.clone(), criteria)?;
        sum = FittedSum { criterion: evaluator.criterion, result, ..sum };
    }
    let flexible = backfitting.minimize(&backfitting.reselect_smoothers(&sum, choice)?, criteria)?;
    backfitting.run_rounds(if flexible.cost.is_finite() { flexible } else { sum }, MAX_ROUNDS, choice, criteria)
}

/// The same sum with links of one activation sorted by decreasing variance, except those with constrained coefficients.
fn sort_links(backfitting: Backfitting, sum: &FittedSum) -> SumParts {
    let form = &backfitting.base.form;
    let terms = &form.layout.terms;
    let old = sum.to_parts();
    let variances: Vec<f64> = (0..terms.len()).map(|term| backfitting.compute_variance(&old, term)).collect();
    let is_movable =
        |&k: &usize| terms[k].is_learned() && terms[k].parameters.clone().all(|p| form.is_unconstrained(Some(p)));
    let mut parts = old.clone();
    for to in (0..terms.len()).filter(is_movable) {
        let mut interchangeable: Vec<usize> =
            (0..terms.len()).filter(is_movable).filter(|&k| terms[k].activation == terms[to].activation).collect();
        let rank = interchangeable.partition_point(|&k| k < to);
        interchangeable.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
        parts.terms[to].clone_from(&old.terms[interchangeable[rank]]);
        parts.links[to].clone_from(&old.links[interchangeable[rank]]);
    }
    parts
}

/// Gives `base_model` the learned links among its `natural` parameters, and returns the smoothness of each. The
/// `given` form has only the user's settings.
pub(super) fn insert_links(
    evaluator: &DenseEvaluator,
    base_model: Model,
    natural: &[f64],
    given: &Form,
) -> Result<(Model, Vec<Smoothing>)> {
    let DenseEvaluator { source, parameterization, runner, .. } = *evaluator;
    let Parameterization { form, standardization, .. } = parameterization;
    let spreads: Vec<f64> =
        standardization.axes[..form.layout.columns].iter().map(|axis| axis.standard_deviation).collect();
    let mut terms = base_model.terms();
    let mut smoothings = Vec::new();
    let mut index_range = None;
    for (k, term) in form.layout.terms.iter().enumerate() {
        let Some((link, smoothing)) = term.link.as_ref().zip(parameterization.links.smoothings[k].clone()) else {
            continue;
        };
        let coef = terms[k].coef.clone();
        let learned = LearnedLink {
            intercept: -dot(&coef, &standardization.centre),
            knots: link.knots.clone(),
            coefficients: natural[term.shapes()].into(),
            constraint: term.activation.constraint(),
            smoothing,
            index: source.summarise_predictor(&standardization.build_projection(&coef), runner)?,
            straight_t: (link.knots.intervals() == 1).then_some(0.0),
            loss: form.layout.outer.unwrap_or(Loss::Squared),
            coef,
        };
        let has_sign = given.parameters[term.parameters.clone()].iter().any(|it| it.range[0] != -it.range[1]);
        let sign = if has_sign { 1.0 } else { learned.choose_canonical_sign(&spreads)? };
        let (model, smoothing) = learned.into_model(0.0, sign, None)?;
        terms[k] = model.terms().remove(0);
        smoothings.push(smoothing);
        index_range = index_range.or(model.index_range.filter(|_| k == 0));
    }
    Ok((Model { index_range, ..base_model.with_terms(terms) }, smoothings))
}
