//! The search for the best minimum: stages of starting points, tried in order until enough of them agree.

mod bins;
mod local_minima;
mod minimum_diagnostics;
mod noise;
mod passing;
mod pursuit;
mod rare;
mod rivals;
mod scan;
mod spectral;
mod stages;
mod stopping;
mod targets;
pub(crate) mod terms;

use std::cell::OnceCell;
use std::ops::ControlFlow;

pub(crate) use minimum_diagnostics::{has_heavy_tails, is_skewed, lies_in_dip};
pub(crate) use rare::rescan_rare_columns;
pub(crate) use targets::weighted as weighted_targets;

use crate::evaluator::Design;
use crate::math::random::Rng;
use crate::nuisance::{IndexEstimate, IndexProblem};
use crate::optimize::{Objective as _, StoppingCriteria};
use crate::problem::{Options, Stage};
use crate::{Error, Result};
use local_minima::LocalMinima;
use minimum_diagnostics::MinimumDiagnostics;

/// The approximate number of rows on which minima are compared and diagnosed.
const DIAGNOSTIC_ROW_COUNT: usize = 4096;

/// The best minimum that the search has reached.
pub(crate) struct SearchResult {
    pub estimate: IndexEstimate,
    pub stage: Stage,
    /// The stopping criteria of its descent.
    pub criteria: StoppingCriteria,
    /// Whether the fit is statistically insignificant.
    pub is_insignificant: bool,
    /// Whether it is insignificant despite ample rows and several columns.
    pub is_noise: bool,
    /// Whether it was reached only once, among many minima of similar value.
    pub is_contested: bool,
}

struct Best {
    estimate: IndexEstimate,
    stage: Stage,
    criteria: StoppingCriteria,
    diagnostics: MinimumDiagnostics,
}

struct Search<'a> {
    problem: &'a IndexProblem<'a>,
    design: Design<'a>,
    options: &'a Options,
    rng: &'a mut Rng,
    /// The criteria of the next descent. The first start is usually the best, so it may be run to full accuracy.
    criteria: StoppingCriteria,
    stage: Stage,
    /// The number of the current attempt. Starts along one direction are one attempt.
    attempt: usize,
    best: Option<Best>,
    minima: LocalMinima,
    /// The runs of message passing so far.
    run_count: usize,
    /// The number of directions in the latest batch of projection pursuit.
    pursuit_direction_count: usize,
    /// The multiplications so far.
    work: f64,
    /// The skewness and the excess kurtosis of the targets, in standard errors.
    target_shape: OnceCell<[f64; 2]>,
}

/// Searches on the rows of `design`, which are those of `problem`.
pub(crate) fn search(
    problem: &IndexProblem,
    design: Design,
    options: &Options,
    first_criteria: StoppingCriteria,
    rng: &mut Rng,
) -> Result<SearchResult> {
    let mut search = Search {
        problem,
        design,
        options,
        rng,
        criteria: first_criteria,
        stage: Stage::Given,
        attempt: 0,
        best: None,
        minima: LocalMinima::default(),
        run_count: 0,
        pursuit_direction_count: 0,
        work: 0.0,
        target_shape: OnceCell::new(),
    };
    for &(stage, try_starts) in if problem.learns_link() { stages::FOR_LEARNED_LINK } else { stages::FOR_GIVEN_LINK } {
        if search.is_finished() {
            break;
        }
        search.stage = stage;
        try_starts(&mut search)?;
    }
    search.rescan()?;

    let is_contested = search.is_contested();
    let can_chase_rows = search.can_overfit_tails();
    let Some(Best { estimate, stage, criteria, diagnostics }) = search.best else {
        let advice = if problem.evaluator.free.intercept { "check the formula" } else { "let the intercept be fitted" };
        return Err(Error::OutsideDomain { activation: problem.evaluator.activation.name().into(), advice });
    };
    let is_insignificant = diagnostics.is_insignificant;
    Ok(SearchResult {
        estimate,
        stage,
        criteria,
        is_insignificant,
        is_noise: is_insignificant && can_chase_rows,
        is_contested,
    })
}

impl Search<'_> {
    /// Descends from each of `starts` within the current attempt. Breaks once further starts cannot help.
    fn descend_from_starts(&mut self, starts: impl IntoIterator<Item = Vec<f64>>) -> Result<ControlFlow<()>> {
        for start in starts {
            let criteria = std::mem::replace(&mut self.criteria, StoppingCriteria::COARSE);
            let (estimate, criteria) = self.descend(start, criteria)?;
            self.record(estimate, criteria)?;
            let is_abandoned = criteria == StoppingCriteria::BRIEF;
            if self.is_global() || self.is_budget_exhausted() || is_abandoned {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Counts a minimum, and keeps it if it is the best so far.
    fn record(&mut self, estimate: IndexEstimate, criteria: StoppingCriteria) -> Result<()> {
        /// A χ² improvement below `MIN_IMPROVEMENT` is rounding error. One below `MIN_STAGE_IMPROVEMENT` only refines
        /// the minimum of another stage.
        const MIN_IMPROVEMENT: f64 = 1e-6;
        const MIN_STAGE_IMPROVEMENT: f64 = 0.1;
        let evaluator = self.problem.build_evaluator(&estimate);
        self.work += estimate.result.estimate_cost(evaluator.properties());
        if estimate.at().value.is_infinite() {
            return Ok(());
        }
        let fitted = evaluator.compute_fitted_rows(&estimate.at().point, DIAGNOSTIC_ROW_COUNT)?;
        let improvement = match &self.best {
            Some(best) => self.problem.compute_improvement(&estimate, &best.estimate)?,
            None => f64::INFINITY,
        };
        let diagnostics =
            (improvement > MIN_IMPROVEMENT).then(|| MinimumDiagnostics::new(self.problem, &estimate, &fitted));
        self.minima.record(self.attempt, estimate.at().value, fitted.residuals, diagnostics.is_some());
        if let Some(symptoms) = diagnostics {
            let stage = self
                .best
                .as_ref()
                .filter(|_| improvement < MIN_STAGE_IMPROVEMENT)
                .map_or(self.stage, |best| best.stage);
            self.best = Some(Best { estimate, stage, criteria, diagnostics: symptoms });
        }
        Ok(())
    }
}
