//! The diagnosis of a fit. It only reads, and each of its tests applies by a property of the model.

pub(crate) mod chance;
mod context;
mod finding;
mod influence;
mod observation;
mod parameters;
mod permutation;
mod rows;
mod screening;
mod significance;
#[cfg(test)]
mod tests;
mod threshold;

pub use crate::model::Status;
pub use crate::problem::Looseness;
pub use finding::Finding;

pub(crate) use context::ModelContext;
pub(crate) use finding::build_assessment;
pub(crate) use observation::ObserveModel;
pub(crate) use rows::{RowStatistics, is_dilution_series};
pub(crate) use screening::{FitStatistics, screen_fit};
pub(crate) use significance::is_significant;

use crate::Result;
use crate::evaluator::Exactness;
use crate::problem::{FitSummary, LocalFit, Problem};

/// The findings on a fit, and what follows from them.
pub(crate) struct Diagnosis {
    pub status: Status,
    pub findings: Vec<Finding>,
    /// The sizes that the data do not determine.
    pub undetermined: Looseness,
}

impl Diagnosis {
    /// A doubt about the whole fit makes the notes on its undetermined parameters superfluous.
    fn new(mut findings: Vec<Finding>, undetermined: Looseness, summary: &FitSummary) -> Self {
        let is_of_parameters = |finding: &Finding| matches!(finding, Finding::Open { .. } | Finding::Undetermined(_));
        let is_of_one_term =
            |finding: &Finding| matches!(finding, Finding::Incomplete { .. } | Finding::UnsupportedTerm { .. });
        if findings.iter().any(|it| it.is_doubt() && !is_of_parameters(it) && !is_of_one_term(it)) {
            findings.retain(|finding| !is_of_parameters(finding));
        }
        let status = finding::derive_status(&findings, summary.exactness == Exactness::Exact);
        Self { status, findings, undetermined }
    }
}

/// Runs [`screen_fit`], and then each test that it could not decide.
pub(crate) fn diagnose_fit(problem: &Problem, fit: &LocalFit) -> Result<Diagnosis> {
    let fitted = observation::observe_fit(problem, fit, significance::count_tested_rows(&fit.summary))?;
    let rows = rows::measure_rows(problem, fit, &fitted)?;
    let context = ModelContext::of_fit(problem, fit);
    let screening = screen_fit(&context, &FitStatistics { summary: &fit.summary, rows, terms: &fit.terms });

    let screening::Screening { mut findings, undetermined, pending } = screening;
    if pending.significance && !significance::test_significance(problem, fit, &fitted)? {
        findings.push(screening::report_chance(&fit.summary));
    }
    if pending.recovery_threshold {
        findings.extend(threshold::test_recovery_threshold(fit, &fitted));
    }
    if pending.influence && influence::has_high_leverage_row(problem, fit, &fitted)? {
        findings.push(Finding::LoneRow);
    }
    Ok(Diagnosis::new(findings, undetermined, &fit.summary))
}
