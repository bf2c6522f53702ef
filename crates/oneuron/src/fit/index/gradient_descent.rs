//! The paper's solvers, which replace the search: plain, Riemannian and stochastic gradient steps.

use rand::seq::SliceRandom;

use super::Solution;
use crate::Result;
use crate::error::Conflict;
use crate::evaluator::{Evaluator, IndexEvaluator, OptimizationResult, Parameters, Weights};
use crate::fit::report_outside_domain;
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{dot, scale_vector};
use crate::nuisance::{IndexEstimate, alternate_with_threshold, estimate_threshold};
use crate::optimize::{Objective as _, Stepper, StoppingCriteria, Termination};
use crate::problem::{Guess, Problem, RngStream, Solver, Stage};

/// The length of a random start, where zero is a stationary point.
const RANDOM_START_NORM: f64 = 0.1;
/// The step grows by this factor after each one that lowers the loss.
const STEP_GROWTH: f64 = 1.1;
const GRADIENT_CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-11, max_iterations: 50_000, ..StoppingCriteria::COARSE };

pub(in crate::fit) fn run_gradient_descent(problem: &Problem) -> Result<Solution> {
    let Problem { source, options, runner, .. } = *problem;
    if source.in_memory().is_none() {
        return Err(Conflict::Shards(options.solver.into()).into());
    }
    runner.stage("descending");
    let mut rng = problem.create_rng(RngStream::Search);
    let on_sphere = options.solver == Solver::Riemannian;
    let transform = problem.build_transform(&source, false)?;
    let transform = if on_sphere { transform.unscaled() } else { transform };
    let weights = if on_sphere { Weights::OnSphere(1.0) } else { Weights::Free };
    let evaluator = IndexEvaluator { weights, ..problem.build_index_problem(source, &transform).evaluator };

    let (stage, start) = choose_start(problem, &evaluator, &mut rng);
    let is_stochastic = options.solver == Solver::Sgd;
    let criteria = if is_stochastic { choose_stochastic_criteria(&evaluator) } else { GRADIENT_CRITERIA };
    let mut minimize = |criterion, start| {
        take_gradient_steps(&evaluator.with_criterion(criterion), start, criteria, is_stochastic.then_some(&mut rng))
    };
    let mut criterion = evaluator.criterion;
    let first = minimize(criterion, start)?;
    if first.evaluation.value.is_infinite() {
        return Err(report_outside_domain(problem, "use the solver `auto`"));
    }
    let estimate = |criterion, point: &[f64]| estimate_threshold(&[(evaluator.with_criterion(criterion), point)], 0.0);
    let result =
        alternate_with_threshold(&mut criterion, first, criteria.tolerance, source.row_count(), estimate, minimize)?;
    let estimate = IndexEstimate { result, criterion, link: None };
    Ok(Solution { weights: Some(weights), ..Solution::new(transform, estimate, stage) })
}

fn choose_start(problem: &Problem, evaluator: &IndexEvaluator, rng: &mut Rng) -> (Stage, Vec<f64>) {
    let transform = evaluator.transform;
    let scale = if problem.spec.free.scale { 1.0 } else { transform.target_unit };
    let point = |weights: Vec<f64>, intercept| Parameters::new(&weights, intercept, scale, 0.0).pack();
    if let Some(Guess { coef, intercept }) = &problem.options.start {
        return (
            Stage::Given,
            point(transform.to_solver_weights(coef), transform.to_solver_intercept(coef, *intercept)),
        );
    }
    let random = sample_unit_vector(rng, transform.dimension());
    if evaluator.weights == Weights::Free && problem.spec.activation.jet(0.0)[1].is_normal() {
        (Stage::Zero, point(vec![0.0; random.len()], 0.0))
    } else {
        (Stage::Random, point(scale_vector(RANDOM_START_NORM, &random), 0.0))
    }
}

/// Stochastic steps stop at a hundredth of the error that the noise in the data causes anyway.
fn choose_stochastic_criteria(evaluator: &IndexEvaluator) -> StoppingCriteria {
    let row_count = evaluator.source.row_count();
    let tolerance = 1e-4 * evaluator.transform.dimension() as f64 / row_count as f64;
    StoppingCriteria { tolerance, max_iterations: 100 + 2_000_000 / row_count.max(100), ..GRADIENT_CRITERIA }
}

/// Descends from `start` on all rows at once or, given `shuffle_rng`, in epochs of single rows.
fn take_gradient_steps(
    evaluator: &IndexEvaluator,
    start: Vec<f64>,
    criteria: StoppingCriteria,
    mut shuffle_rng: Option<&mut Rng>,
) -> Result<OptimizationResult> {
    let mut result = OptimizationResult::from(evaluator.evaluate(start)?);
    let n = evaluator.source.row_count();
    let mut stepper = Stepper { step_size: 1.0, use_backtracking: true };

    if shuffle_rng.is_some() {
        stepper.step_size = (evaluator.layout().size() as f64).recip();
    }
    let mut rows: Vec<usize> = (0..n).collect();
    while result.evaluation.value.is_finite() && result.history.len() <= criteria.max_iterations {
        let at = &result.evaluation;
        let predicted = 0.5 * dot(&at.gradient, &evaluator.precondition(at, at.gradient.clone()));
        let next = match &mut shuffle_rng {
            _ if predicted <= criteria.compute_decrease_threshold(at, n as f64) => None,
            None => stepper.take_step(evaluator, at)?,
            Some(rng) => stepper.backtrack(at, |stepper| {
                rows.shuffle(rng);
                evaluator.evaluate(
                    stepper.run_sgd_epoch(rows.iter().map(|&row| evaluator.select_row(row)), at.point.clone())?,
                )
            })?,
        };
        let Some(next) = next else {
            result.termination = Termination::Converged;
            break;
        };
        result.record_step(next);
        stepper.step_size *= STEP_GROWTH;
    }
    Ok(result)
}
