//! The document of each kind of result.

mod analysis;
mod comparison;
mod fit;
mod landscapes;
mod paper;
mod simulation;
mod sweep;
mod variation;

pub use analysis::analysis_report;
pub use comparison::comparison_report;
pub use fit::{annotated_fit_summary, batch_report, batch_summary, fit_report, fit_summary};
pub use paper::paper_report;
pub use simulation::simulation_report;
pub use sweep::sweep_report;
pub use variation::variation_report;
