//! The tests that need only a few numbers. A fit alone and the engines of a batch all start with these.

use super::parameters::screen_parameters;
use super::{Diagnosis, Finding, Looseness, ModelContext, RowStatistics};
use crate::evaluator::{Exactness, Fitted};
use crate::optimize::Termination;
use crate::problem::{FitSummary, TermStatistics};

/// A fit is significant without further tests if its likelihood-ratio statistic, less the most extreme rows, exceeds
/// `CLEAR_BASE` + `CLEAR_PER_PARAMETER` × parameter count. Noise does that about once in 5,000 draws.
const CLEAR_BASE: f64 = 4.0;
const CLEAR_PER_PARAMETER: f64 = 4.0;
/// Among fewer rows than this, one often stands apart by design.
const MIN_ROWS_FOR_INFLUENCE: usize = 20;
/// A row is tested for its influence if its target is this many times as far from the mean as any other.
const MIN_TARGET_ISOLATION: f64 = 2.0;
/// The recovery threshold is tested from this many coefficients on, and below this many rows for each parameter. With
/// fewer coefficients the search tries enough directions, and with more rows a wrong one is not significant.
const MIN_WEIGHTS_FOR_THRESHOLD: usize = 10;
const MAX_ROWS_FOR_THRESHOLD: f64 = 5.0;

/// All the numbers that the screening reads.
pub(crate) struct FitStatistics<'a> {
    pub summary: &'a FitSummary,
    pub rows: RowStatistics,
    pub terms: &'a [TermStatistics],
}

pub(crate) struct Screening {
    pub(super) findings: Vec<Finding>,
    pub(super) undetermined: Looseness,
    pub(super) pending: PendingTests,
}

/// The tests that must read the rows again.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct PendingTests {
    pub significance: bool,
    pub recovery_threshold: bool,
    pub influence: bool,
}

impl Screening {
    /// Clears a pending test of significance if `fitted` passes the rank test, as [`diagnose_fit`](super::diagnose_fit)
    /// would first try. The targets of `fitted` are not standardized.
    pub fn try_rank_test(&mut self, fitted: &Fitted, summary: &FitSummary) {
        self.pending.significance &= !super::significance::passes_rank_test(fitted, summary, 1.0);
    }

    /// The whole diagnosis, unless a test is pending.
    pub fn into_diagnosis(self, summary: &FitSummary) -> Option<Diagnosis> {
        (self.pending == PendingTests::default()).then(|| Diagnosis::new(self.findings, self.undetermined, summary))
    }
}

pub(crate) fn screen_fit(context: &ModelContext, statistics: &FitStatistics) -> Screening {
    let FitStatistics { summary, rows, .. } = *statistics;
    let FitSummary { exactness, record, .. } = *summary;
    let mut pending = PendingTests::default();
    if summary.has_constant_target && summary.row_count > 1 {
        return Screening { findings: vec![Finding::ConstantTarget], undetermined: Looseness::default(), pending };
    }
    let mut findings = context.findings.clone();
    if rows.is_dilution_series {
        findings.push(Finding::DilutionSeries { column: context.features[0].clone() });
    }
    let undetermined = screen_parameters(context, statistics, &mut findings);
    if exactness == Exactness::Noisy {
        if let Some(factor) = summary.dispersion.test_overdispersion(summary.chi_square, summary.residual_dof) {
            findings.push(Finding::Overdispersed { factor });
        }
        if summary.termination == Termination::MaxIterations && !record.is_abandoned {
            findings.push(Finding::Unfinished);
        } else if let Some(activation) = &context.kinked {
            findings.push(Finding::Kink { activation: activation.clone() });
        }
    }

    // A row of trials is one of successes and one of failures.
    let distinct_row_count = if summary.has_trials { 2 * summary.row_count } else { summary.row_count };
    if distinct_row_count <= summary.rigid_parameter_count && !record.is_validated {
        let parameters = summary.parameter_count.round() as usize;
        findings.retain(|finding| !matches!(finding, Finding::Runaway { .. }));
        findings.push(Finding::TooFewRows { rows: summary.row_count, parameters });
    } else if exactness == Exactness::Separated && !record.is_penalised {
        findings.retain(|finding| !matches!(finding, Finding::Runaway { .. }));
        findings.push(Finding::Separation);
    } else if exactness == Exactness::Noisy {
        if record.is_abandoned {
            findings.push(report_chance(summary));
        }
        if let Some(share) = rows.trend_share {
            findings.push(Finding::CurveLeft { share });
        }
        if record.is_contested {
            findings.push(Finding::Disagreement);
        }
        pending = list_pending_tests(summary, &rows);
    } else {
        // A curve can pass through a few distinct targets whatever their order, as a peak does through one 1 among 0s.
        pending.significance = rows.has_few_distinct_targets && !record.is_validated;
    }
    Screening { findings, undetermined, pending }
}

fn list_pending_tests(summary: &FitSummary, rows: &RowStatistics) -> PendingTests {
    let FitSummary { parameter_count, record, .. } = *summary;
    let statistic =
        (rows.count as f64 - parameter_count).max(0.0) * (rows.trimmed_squares / rows.residual_squares).ln();
    // A lasso also chooses its columns, which this bound does not allow for.
    let is_clear = statistic > CLEAR_BASE + CLEAR_PER_PARAMETER * parameter_count && !record.is_penalised;
    let [largest, second_largest] = rows.largest_squares;
    let has_scarce_rows = (summary.row_count as f64) < MAX_ROWS_FOR_THRESHOLD * parameter_count;
    PendingTests {
        significance: !is_clear && !record.is_validated && !record.is_abandoned,
        recovery_threshold: summary.weight_count >= MIN_WEIGHTS_FOR_THRESHOLD
            && has_scarce_rows
            && !record.is_penalised,
        influence: rows.count >= MIN_ROWS_FOR_INFLUENCE && largest > MIN_TARGET_ISOLATION.powi(2) * second_largest,
    }
}

pub(super) fn report_chance(summary: &FitSummary) -> Finding {
    Finding::Chance { rows: summary.occurrence_count as usize, parameters: summary.parameter_count.round() as usize }
}
