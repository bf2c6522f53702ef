//! The four figures of the paper, which are ordinary figures of `analyze`.

use oneuron::theory::Analysis;
use oneuron::{AnalysisOptions, Result, Runner, analyze};

use super::landscapes::{activation, line, sphere};
use crate::Document;

/// Figures 1 to 4 of Wu's *Learning a Single Neuron for Non-monotonic Activation Functions*, as corrected.
pub fn paper_report(runner: &Runner) -> Result<Document> {
    let analyses = |formulas: &[&str]| -> Result<Vec<Analysis>> {
        formulas.iter().map(|formula| analyze(&formula.parse()?, &AnalysisOptions::default(), runner)).collect()
    };
    let common = analyses(&["relu", "silu", "gelu", "tanh", "sigmoid", "softplus"])?;
    let ramp = analyses(&["min(1, max(z - 1, 0))"])?;
    let sines = analyses(&["sin(z)", "sin(2*z)", "sin(3*z)", "sin(4*z)"])?;
    let trapped = analyses(&["hermite(2) + hermite(3)"])?;
    let mut document = Document::new("The figures of Learning a Single Neuron for Non-monotonic Activation Functions");
    document.show([
        line(&common).named("figure-1", "Figure 1: the risk along w*, for common activations"),
        activation(&ramp).named("figure-2-left", "Figure 2, left: σ = min(1, max(z − 1, 0))"),
        line(&ramp).named("figure-2-right", "Figure 2, right: its risk along w* is flat at 0"),
        line(&sines).named("figure-3", "Figure 3: the risk along w*, for σ = sin(ωz)"),
        sphere(&trapped).named("figure-4", "Figure 4: the risk on the sphere, for σ = h₂ + h₃"),
    ]);
    Ok(document)
}
