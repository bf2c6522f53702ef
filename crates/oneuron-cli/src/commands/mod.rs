//! The subcommands: each has its arguments and its steps in one file.

mod analyze;
mod fit;
mod generate;
mod paper;
mod predict;
mod simulate;
mod sweep;

use oneuron::Runner;

use crate::Outcome;
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Fit a neuron to a table, with no starting values
    Fit(Box<fit::Arguments>),
    /// Predict with a saved model
    Predict(predict::Arguments),
    /// Say whether gradient descent can learn an activation: from which starts, how fast, and where it sticks
    Analyze(analyze::Arguments),
    /// Train one student on a teacher with the same activation, beside the theory
    Simulate(simulate::Arguments),
    /// Measure how often training succeeds, over dimensions and sample sizes
    Sweep(sweep::Arguments),
    /// Redraw the four figures of the paper
    Paper(paper::Arguments),
    /// Draw seeded data from a known neuron, and save the neuron beside it
    Generate(generate::Arguments),
}

impl Command {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        match self {
            Self::Fit(arguments) => arguments.run(runner),
            Self::Predict(arguments) => arguments.run(runner),
            Self::Analyze(arguments) => arguments.run(runner),
            Self::Simulate(arguments) => arguments.run(runner),
            Self::Sweep(arguments) => arguments.run(runner),
            Self::Paper(arguments) => arguments.run(runner),
            Self::Generate(arguments) => arguments.run(runner),
        }
    }
}
