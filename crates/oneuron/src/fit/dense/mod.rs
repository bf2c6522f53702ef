//! The search and the refinement with the dense evaluator.

mod arrangement;
mod guesses;
mod links;
mod measurement;
mod penalized;

use oneuron_kernels::Criterion;

pub(crate) use measurement::{count_parameters, measure_fit};
pub(crate) use penalized::DensePenalized;

use super::search_on_samples;
use crate::Result;
use crate::data::Sample;
use crate::evaluator::dense::{DenseEvaluator, DerivativeOrder, Evaluation, OptimizationResult, Parameterization};
use crate::evaluator::{Evaluator, Exactness};
use crate::math::random::Rng;
use crate::model::form::Form;
use crate::nuisance::converge_threshold;
use crate::optimize::{Objective as _, StoppingCriteria, descend, descend_from_subsample};
use crate::problem::{
    ChiSquareTolerance, EvaluatorKind, FitSummary, LocalFit, Problem, SearchRecord, Stage, shrink_divergent_parameters,
};
use crate::search::terms::{SearchResult, search};

/// One neuron with more parameters than this converges sooner without a Gauss-Newton matrix at each step.
const MAX_MATRIX_PARAMETERS: usize = 32;

/// A minimum that the dense evaluator found on all the rows.
pub(super) struct Solution {
    /// With the knots of any learned links.
    parameterization: Parameterization,
    criterion: Criterion,
    result: OptimizationResult,
    stage: Stage,
    record: SearchRecord,
}

/// The best minimum without a penalty. Divergent parameters are shrunk as far as `tolerance` allows.
pub(super) fn find_minimum(problem: &Problem, tolerance: ChiSquareTolerance) -> Result<Solution> {
    let declared = problem.parameterize()?;
    let Some(form) = declared.form.with_locations().filter(|_| !problem.spec.learns_links()) else {
        return find_minimum_in(problem, declared, tolerance);
    };
    let solution = find_minimum_in(problem, Parameterization::new(form, declared.standardization.clone()), tolerance)?;
    let point = declared.to_point(&solution.parameterization.to_natural(&solution.result.evaluation.point));
    let evaluation = new_evaluator(problem, &declared, solution.criterion).evaluate(point)?;
    Ok(Solution {
        parameterization: declared,
        result: OptimizationResult { evaluation, ..solution.result },
        ..solution
    })
}

fn find_minimum_in(
    problem: &Problem,
    parameterization: Parameterization,
    tolerance: ChiSquareTolerance,
) -> Result<Solution> {
    let mut solution = match problem.spec.learns_links() {
        true => links::search_with_links(problem, &parameterization)?,
        false => search_with_given_links(problem, parameterization)?,
    };
    let Solution { parameterization, criterion, result, record, .. } = &mut solution;
    let mut evaluator = new_evaluator(problem, parameterization, *criterion);
    let criteria =
        if problem.spec.learns_links() { links::build_final_criteria(problem) } else { evaluator.fine_criteria() };
    *result = converge_threshold(&mut evaluator, result.clone(), criteria)?;
    *criterion = evaluator.criterion;

    if parameterization.standardization.target.is_constant(problem.source.rounding[1]) {
        fit_constant_target(&evaluator, result)?;
    } else if problem.source.positive_weight_row_count() as f64 > parameterization.count_parameters() {
        let counts = count_parameters(parameterization, &result.evaluation.point, false)?;
        let unit_chi_square = compute_unit_chi_square(problem, &evaluator, &result.evaluation, counts.effective);
        record.divergence = shrink_divergent_parameters(&evaluator, result, unit_chi_square, tolerance)?;
    }
    Ok(solution)
}

impl Solution {
    pub fn into_local_fit(self, problem: &Problem) -> Result<LocalFit> {
        let evaluator = new_evaluator(problem, &self.parameterization, self.criterion);

        let counts = count_parameters(&self.parameterization, &self.result.evaluation.point, self.record.is_penalised)?;
        let unit_chi_square = compute_unit_chi_square(problem, &evaluator, &self.result.evaluation, counts.effective);
        let mut summary = FitSummary::new(&evaluator, &self.result.evaluation, counts, problem.likelihood.dispersion);
        summary.record = self.record;
        // A model with nothing to fit cannot have been fitted to noise.
        summary.record.is_validated |= counts.effective == 0.0;
        let fit = measure_fit(problem, &evaluator, &evaluator, self.result, summary, unit_chi_square)?;
        Ok(LocalFit { stage: self.stage, ..fit })
    }
}

fn new_evaluator<'a>(
    problem: &Problem<'a>,
    parameterization: &'a Parameterization,
    criterion: Criterion,
) -> DenseEvaluator<'a> {
    DenseEvaluator {
        order: select_order(&parameterization.form),
        ..parameterization.build_evaluator(problem.source, criterion, problem.runner)
    }
}

/// Several curved terms, or a learned link, are too ill-conditioned for a quasi-Newton method.
fn select_order(form: &Form) -> DerivativeOrder {
    let curved_count = form.layout.terms.iter().filter(|term| !term.is_line()).count();
    let is_wide = form.layout.parameter_count() > MAX_MATRIX_PARAMETERS;
    let has_one_neuron = curved_count == 1 && !form.layout.learns_links();
    if is_wide && has_one_neuron { DerivativeOrder::Gradient } else { DerivativeOrder::GaussNewton }
}

fn compute_unit_chi_square(
    problem: &Problem,
    evaluator: &DenseEvaluator,
    at: &Evaluation,
    parameter_count: f64,
) -> f64 {
    evaluator.context().unit_chi_square(
        &at.details.sums,
        at.rounding_floor,
        problem.likelihood.dispersion,
        parameter_count,
    )
}

fn search_with_given_links(problem: &Problem, parameterization: Parameterization) -> Result<Solution> {
    let criterion = problem.likelihood.criterion;
    let evaluator = new_evaluator(problem, &parameterization, criterion);
    let SearchResult { result, stage, is_contested, .. } =
        search_on_samples(problem, EvaluatorKind::Dense, |sample, has_successor, rng| {
            search_on_sample(problem, evaluator, sample, has_successor, rng)
        })?;
    let record = SearchRecord { is_contested, ..SearchRecord::default() };
    Ok(Solution { parameterization, criterion, result, stage, record })
}

/// Searches on a `sample`, and converges on all the rows. If it `has_successor`, an unclear fit is rejected.
fn search_on_sample(
    problem: &Problem,
    evaluator: DenseEvaluator,
    sample: &Sample,
    has_successor: bool,
    rng: &mut Rng,
) -> Result<Option<SearchResult>> {
    let row_count = sample.source().row_count();
    let is_all = row_count == problem.source.row_count();
    let criteria = evaluator.fine_criteria();
    let on_sample = DenseEvaluator { source: sample.source(), ..evaluator };
    let guesses = guesses::list_guesses(problem, evaluator.parameterization, sample)?;
    let first_criteria = if is_all { criteria } else { StoppingCriteria::COARSE };
    let mut search_result = search(on_sample, sample.rows(), &guesses, problem.options.effort, first_criteria, rng)?;
    if has_successor && !search_result.is_clearly_significant(row_count) {
        return Ok(None);
    }
    if search_result.criteria != criteria {
        let at = search_result.result.evaluation.clone();
        let refined = match evaluator.order {
            _ if is_all => descend(&evaluator, at, criteria)?,
            DerivativeOrder::Gradient => descend_from_subsample(&on_sample, &evaluator, at.point, criteria)?,
            DerivativeOrder::GaussNewton => evaluator.minimize(at.point, criteria)?,
        };
        search_result.result = search_result.result.chain(refined);
    }
    let is_representative = !has_successor || search_result.is_clearly_significant(row_count);
    Ok((is_representative && search_result.result.evaluation.value.is_finite()).then_some(search_result))
}

/// For a constant target, gives each term a scale of 0, if the constraints allow that model and it is exact.
fn fit_constant_target(evaluator: &DenseEvaluator, result: &mut OptimizationResult) -> Result<()> {
    let Parameterization { form, standardization, .. } = evaluator.parameterization;
    let mut natural = evaluator.parameterization.to_natural(&result.evaluation.point);
    for term in &form.layout.terms {
        let linear_parameters =
            if term.is_line() { term.weights().start..term.scale() } else { term.scale()..term.scale() + 1 };
        natural[linear_parameters].fill(0.0);
    }
    natural[form.layout.offset_index()] = standardization.target.mean;
    let flat = evaluator.evaluate(evaluator.parameterization.to_point(&natural))?;
    if Exactness::new(evaluator, &flat) == Exactness::Exact {
        result.evaluation = flat;
    }
    Ok(())
}
