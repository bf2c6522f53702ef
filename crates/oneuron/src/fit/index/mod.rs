//! The search and the refinement with the single-index evaluator.

mod components;
mod gradient_descent;
mod penalized;
mod screening;
mod solution;
mod working_set;

pub(super) use gradient_descent::run_gradient_descent;
pub(crate) use penalized::IndexPenalized;
pub(crate) use solution::Solution;

use super::search_on_samples;
use crate::Result;
use crate::data::{Sample, Source};
use crate::diagnostics::is_significant;
use crate::evaluator::{Design, Evaluator, Exactness, IndexEvaluator, ParameterTransform};
use crate::math::random::Rng;
use crate::math::vector::normalize_vector;
use crate::nuisance::{IndexEstimate, IndexProblem};
use crate::optimize::{StoppingCriteria, Termination, descend_from_subsample};
use crate::problem::{ChiSquareTolerance, EvaluatorKind, Problem, shrink_divergent_parameters};
use crate::search::{SearchResult, rescan_rare_columns, search};
use crate::smoothing::FormSelection;

/// The tolerance on a sample is `SAMPLE_ACCURACY` × its sampling error, which is d/m of the loss.
const SAMPLE_ACCURACY: f64 = 0.03;
/// A sample is unrepresentative if the loss on all the rows exceeds `MAX_LOSS_RATIO` × its own.
const MAX_LOSS_RATIO: f64 = 2.0;

/// A fit to noise reaches a nearby minimum within these limits. If it does not, it is overfitting a few rows.
const NOISE_CRITERIA: StoppingCriteria =
    StoppingCriteria { max_iterations: 12, matrix_budget: 1e7, ..StoppingCriteria::COARSE };

/// The best minimum without a penalty. Divergent parameters are shrunk as far as `tolerance` allows.
pub(super) fn find_minimum(problem: &Problem, tolerance: ChiSquareTolerance) -> Result<Solution> {
    let mut solution =
        search_on_samples(problem, EvaluatorKind::SingleIndex, |sample, has_successor, rng| {
            match sample.source().row_count() == problem.source.row_count() {
                true => search_on_all_rows(problem, sample, rng).map(Some),
                false => search_on_sample(problem, sample, has_successor, rng),
            }
        })?;
    let Solution { transform, estimate, record, .. } = &mut solution;
    let index_problem = problem.build_index_problem(problem.source, transform).with_criterion(estimate.criterion);
    let has_residual_dof =
        problem.source.positive_weight_row_count() as f64 > index_problem.count_parameters(transform.rank(), None);
    if has_residual_dof && !record.is_abandoned && !problem.learns_link() {
        let unit_chi_square = index_problem.compute_unit_chi_square(estimate);
        record.divergence =
            shrink_divergent_parameters(&index_problem.evaluator, &mut estimate.result, unit_chi_square, tolerance)?;
    }
    Ok(solution)
}

/// Searches on `all` the rows.
fn search_on_all_rows(problem: &Problem, all: &Sample, rng: &mut Rng) -> Result<Solution> {
    let transform = problem.build_transform(&all.source(), false)?;
    let index_problem = problem.build_index_problem(all.source(), &transform);
    let design = Design { rows: all.rows(), transform: &transform, runner: problem.runner };
    let criteria = index_problem.evaluator.fine_criteria();
    let first_criteria = StoppingCriteria { matrix_budget: StoppingCriteria::COARSE.matrix_budget, ..criteria };
    let search_result = search(&index_problem, design, problem.options, first_criteria, rng)?;

    let mut estimate = search_result.estimate;
    if search_result.is_noise {
        let noise_criteria = StoppingCriteria { tolerance: criteria.tolerance, ..NOISE_CRITERIA };
        let continued = index_problem.minimize(estimate.at().point.clone(), noise_criteria)?;
        estimate = estimate.followed_by(continued);
        if estimate.result.termination != Termination::MaxIterations {
            estimate = index_problem.update_nuisance_parameters(estimate, noise_criteria)?;
            estimate = rescan_rare_columns(&index_problem, estimate, noise_criteria)?;
        }
        let mut abandoned = Solution::new(transform.clone(), estimate.clone(), search_result.stage);
        abandoned.record.is_abandoned = true;
        if !is_significant(problem, &abandoned.to_local_fit(problem)?)? {
            return Ok(abandoned);
        }
    }
    let is_rough =
        search_result.criteria != first_criteria || estimate.result.termination == Termination::MaxIterations;
    if is_rough && !problem.learns_link() {
        let refined = index_problem.minimize(estimate.at().point.clone(), criteria)?;
        estimate = estimate.followed_by(refined);
    }
    let estimate =
        rescan_rare_columns(&index_problem, index_problem.update_nuisance_parameters(estimate, criteria)?, criteria)?;
    let mut solution = Solution::new(transform, estimate, search_result.stage);
    solution.record.is_contested = search_result.is_contested;
    Ok(solution)
}

/// Searches on `sample`. Unless it `has_successor` (a larger sample), any finite result is accepted.
fn search_on_sample(
    problem: &Problem,
    sample: &Sample,
    has_successor: bool,
    rng: &mut Rng,
) -> Result<Option<Solution>> {
    let sample_transform = problem.build_transform(&sample.source(), true)?;
    if sample_transform.is_target_rare() && has_successor {
        return Ok(None);
    }
    let on_sample = problem.build_index_problem(sample.source(), &sample_transform);
    let design = Design { rows: sample.rows(), transform: &sample_transform, runner: problem.runner };
    let first_criteria = StoppingCriteria::with_tolerance(
        SAMPLE_ACCURACY * problem.source.column_count() as f64 / on_sample.evaluator.row_count(),
    );
    let SearchResult { mut estimate, stage, is_insignificant, is_contested, .. } =
        search(&on_sample, design, problem.options, first_criteria, rng)?;
    if is_insignificant && has_successor {
        return Ok(None);
    }
    if !problem.learns_link() {
        estimate = on_sample.update_nuisance_parameters(estimate, StoppingCriteria::COARSE)?;
    }

    problem.runner.stage("converging on all rows");
    let (transform, refined) = refine(problem, &on_sample, &estimate)?;
    let index_problem = problem.build_index_problem(problem.source, &transform);
    if refined.at().value.is_infinite() {
        problem.source.check_finite(problem.runner)?;
        return Ok(None);
    }
    let loss_unit_ratio = index_problem.evaluator.loss_unit() / on_sample.evaluator.loss_unit();
    let is_unrepresentative = refined.at().loss() > MAX_LOSS_RATIO * estimate.at().loss() * loss_unit_ratio;
    if is_unrepresentative
        && has_successor
        && Exactness::new(&index_problem.build_evaluator(&refined), refined.at()) == Exactness::Noisy
    {
        return Ok(None);
    }
    estimate.result.history.iter_mut().for_each(|value| *value *= loss_unit_ratio);
    let mut solution = Solution::new(transform, estimate.followed_by(refined), stage);
    solution.record.is_contested = is_contested;
    Ok(Some(solution))
}

/// Converges on all the rows, from `sample_estimate`.
fn refine(
    problem: &Problem,
    on_sample: &IndexProblem,
    sample_estimate: &IndexEstimate,
) -> Result<(ParameterTransform, IndexEstimate)> {
    let (pilot, transform) = select_pilot_and_transform(problem, &on_sample.evaluator)?;
    let index_problem =
        IndexProblem { sample: on_sample.sample, ..problem.build_index_problem(problem.source, &transform) }
            .with_criterion(sample_estimate.criterion);
    let criteria = index_problem.evaluator.fine_criteria();
    let model = on_sample.build_evaluator(sample_estimate).build_model(&sample_estimate.at().point);
    let estimate = if problem.learns_link() {
        let weights = transform.to_solver_weights(&model.coef);
        index_problem.fit_link_along(&normalize_vector(&weights).unwrap_or(weights), FormSelection::THOROUGH)?
    } else if let Some(source) = pilot {
        let pilot = IndexEvaluator { source, ..index_problem.evaluator };
        let result =
            descend_from_subsample(&pilot, &index_problem.evaluator, transform.model_to_point(&model), criteria)?;
        IndexEstimate { result, criterion: sample_estimate.criterion, link: None }
    } else {
        rescan_rare_columns(
            &index_problem,
            index_problem.minimize(transform.model_to_point(&model), criteria)?,
            criteria,
        )?
    };
    let estimate = if estimate.at().value.is_finite() {
        index_problem.update_nuisance_parameters(estimate, criteria)?
    } else {
        estimate
    };
    Ok((transform, estimate))
}

/// The pilot rows that precondition the minimization on all the rows, and its transform. There is no pilot if the
/// sample has missed a column.
fn select_pilot_and_transform<'b>(
    problem: &Problem<'b>,
    on_sample: &IndexEvaluator<'b>,
) -> Result<(Option<Source<'b>>, ParameterTransform)> {
    if !on_sample.transform.is_complete() {
        return Ok((None, problem.build_transform(&problem.source, false)?));
    }
    // The path of a learned link must not depend on where the rows are stored, and only those in memory have a pilot.
    let pilot = problem
        .source
        .select_pilot_rows()
        .filter(|pilot| pilot.row_count() >= 2 * on_sample.source.row_count() && !problem.learns_link());
    if let Some(pilot) = pilot {
        let transform = problem.build_transform(&pilot, true)?;
        if transform.is_complete() {
            return Ok((Some(pilot), transform.shrink_moments(pilot.row_count())));
        }
    }
    Ok((Some(on_sample.source), on_sample.transform.clone().shrink_moments(on_sample.source.row_count())))
}
