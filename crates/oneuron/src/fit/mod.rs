//! The driver of every fit: relax the bounds, search, refine, and diagnose.

mod bootstrap;
pub(crate) mod dense;
mod errors;
pub(crate) mod index;
mod relaxation;
mod report;
#[cfg(test)]
mod tests;

pub use crate::evaluator::Smoothing;
pub use crate::problem::{Guess, Options, Solver, Stage};
pub use errors::infer;
pub use report::{Fit, PathPoint, Ranking};

pub(crate) use bootstrap::{REPLICATE_COUNT, resample_rows};
pub(crate) use errors::{FitDetails, compute_errors};

use crate::data::Sample;
use crate::diagnostics::diagnose_fit;
use crate::math::random::Rng;
use crate::model::Alpha;
use crate::nuisance::Accuracy;
use crate::optimize::StoppingCriteria;
use crate::problem::{ChiSquareTolerance, EvaluatorKind, LocalFit, NEGLIGIBLE_CHI_SQUARE, Problem, RngStream};
use crate::{Error, Result};
use dense::DensePenalized;
use index::IndexPenalized;
use relaxation::solve_within_bounds;

/// Finds the minimum with `solve`, and diagnoses it.
pub(crate) fn run(problem: &Problem, solve: impl FnMut(&Problem) -> Result<LocalFit>) -> Result<Fit> {
    let fit = solve_within_bounds(problem, solve)?;
    let summary = &fit.summary;
    let has_every_column = summary.weight_count >= summary.rank;
    if summary.record.is_penalised && fit.penalty_chi_square < NEGLIGIBLE_CHI_SQUARE && has_every_column {
        // A penalty that is too weak to restrain the parameters must not hide that they diverge.
        let spec = problem.spec.without_penalty();
        let unpenalized = problem.with_spec(&spec)?;
        match find_minimum(&unpenalized) {
            Err(error) if error.is_model_data_mismatch() => {}
            other => return Ok(Fit::new(problem, fit, diagnose_fit(&unpenalized, &other?)?)),
        }
    }
    let diagnosis = diagnose_fit(problem, &fit)?;
    Ok(Fit::new(problem, fit, diagnosis))
}

/// The best minimum, with no diagnosis. The strength of any penalty must be given.
fn find_minimum(problem: &Problem) -> Result<LocalFit> {
    solve_within_bounds(problem, solve)
}

/// The best minimum that one evaluator finds. The strength of any penalty must be given.
pub(crate) fn solve(problem: &Problem) -> Result<LocalFit> {
    let tolerance = ChiSquareTolerance::NEGLIGIBLE;
    let Alpha::Given(alpha) = problem.spec.alpha else { unreachable!("the selection chooses the strength") };
    match problem.select_evaluator()? {
        _ if problem.options.solver != Solver::Auto => index::run_gradient_descent(problem)?.to_local_fit(problem),
        EvaluatorKind::SingleIndex if alpha > 0.0 => {
            IndexPenalized::new(problem)?.find_minimum(alpha)?.to_local_fit(problem)
        }
        EvaluatorKind::SingleIndex => index::find_minimum(problem, tolerance)?.to_local_fit(problem),
        EvaluatorKind::Dense if alpha > 0.0 => DensePenalized::new(problem)?.solve(&[], alpha),
        EvaluatorKind::Dense => dense::find_minimum(problem, tolerance)?.into_local_fit(problem),
    }
}

/// Calls `attempt` on samples of increasing size, and last on as many rows as fit in memory, until it returns a
/// solution. Its second argument is whether a larger sample would follow.
fn search_on_samples<T>(
    problem: &Problem,
    evaluator: EvaluatorKind,
    mut attempt: impl FnMut(&Sample, bool, &mut Rng) -> Result<Option<T>>,
) -> Result<T> {
    let Problem { source, runner, .. } = problem;
    let mut rng = problem.create_rng(RngStream::Search);
    for row_count in problem.list_sample_sizes(evaluator) {
        runner.stage("searching on a sample");
        if let Some(solution) = attempt(&source.draw_sample(row_count, &mut rng, runner)?, true, &mut rng)? {
            return Ok(solution);
        }
    }
    runner.stage("fitting");
    let solution = attempt(&source.load_max_rows(&mut rng, runner)?, false, &mut rng)?;
    solution.ok_or_else(|| report_outside_domain(problem, "fit the rows in memory"))
}

/// The stopping criteria of a penalized fit, given the `fine` ones of an unpenalized fit.
fn select_criteria(accuracy: Accuracy, fine: StoppingCriteria) -> StoppingCriteria {
    /// The columns are not whitened, so the predicted decrease falls short of the true one and convergence is slower.
    const TOLERANCE_FACTOR: f64 = 0.1;
    const MAX_ITERATIONS: usize = 5000;
    match accuracy {
        Accuracy::Rough => {
            StoppingCriteria { tolerance: 1e-6, max_iterations: 200, matrix_budget: 0.0, ..StoppingCriteria::COARSE }
        }
        Accuracy::Final => {
            StoppingCriteria { tolerance: TOLERANCE_FACTOR * fine.tolerance, max_iterations: MAX_ITERATIONS, ..fine }
        }
    }
}

fn report_outside_domain(problem: &Problem, advice: &'static str) -> Error {
    Error::OutsideDomain { activation: problem.spec.activation.name().into(), advice }
}
