//! The results of oneuron, written and drawn for people.
//!
//! Each result becomes one [`Document`], which the terminal, HTML files, pictures and notebooks all render.
//!
//! ```
//! use oneuron::{AnalysisOptions, Runner, analyze};
//!
//! let analysis = analyze(&"silu".parse()?, &AnalysisOptions::default(), &Runner::default())?;
//! let report = oneuron_report::analysis_report(&analysis);
//! assert!(report.to_string().contains("Converges") && report.html().contains("<svg"));
//! # Ok::<(), oneuron::Error>(())
//! ```

mod document;
mod figure;
mod number;
mod render;
mod subjects;

pub use document::Document;
pub use figure::{Figure, Size};
pub use render::Format;
pub use subjects::{
    analysis_report, annotated_fit_summary, batch_report, batch_summary, comparison_report, fit_report, fit_summary,
    paper_report, simulation_report, sweep_report, variation_report,
};
