//! The report of a fit.

mod batch;
mod pictures;
mod summary;

pub use batch::{batch_report, batch_summary};
pub use pictures::fit_report;
pub use summary::{annotated_fit_summary, fit_summary};
