//! `oneuron simulate`.

use std::path::PathBuf;

use oneuron::theory::Method;
use oneuron::{Runner, SimulationOptions};

use crate::Outcome;
use crate::arguments::{TrainingArguments, activation, choice};
use crate::failure::Result;
use crate::output::print;
use crate::pictures::Showing;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Arguments {
    /// A name such as silu, or a formula in z
    #[arg(allow_hyphen_values = true)]
    activation: String,
    /// The dimension
    #[arg(short, long, default_value_t = SimulationOptions::default().dim)]
    dim: usize,
    /// The size of the sample, or the rows in all the steps of SGD [default: 20·dim, or from the time]
    #[arg(short = 'n', long)]
    rows: Option<usize>,
    /// A population flow, descent on a sample, or SGD on fresh rows; each free or on the sphere [default: gd]
    #[arg(short, long, value_parser = choice::<Method>())]
    method: Option<Method>,
    /// The student's neurons, whose outputs are added
    #[arg(long, value_name = "K", default_value_t = 1)]
    neurons: usize,
    /// The teacher's neurons [default: as many]
    #[arg(long, value_name = "M")]
    teacher_neurons: Option<usize>,
    #[command(flatten)]
    training: TrainingArguments,
    /// The most times at which the student is recorded
    #[arg(long, default_value_t = SimulationOptions::default().points)]
    points: usize,
    /// Save the trajectories as .csv or .json
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
}

impl Arguments {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        self.showing.pictures.protect(&[self.activation.as_ref()], self.output.as_deref())?;
        let Self { dim, rows, points, neurons, teacher_neurons, .. } = self;
        let options = SimulationOptions {
            training: self.training.training(self.method, dim, runner)?,
            dim,
            rows,
            points,
            neurons,
            teacher_neurons,
        };
        let simulation = oneuron::simulate(&activation(&self.activation)?, &options, runner)?;
        if let Some(path) = &self.output {
            oneuron_io::save_simulation(path, &simulation)?;
        }
        let document = oneuron_report::simulation_report(&simulation);
        self.showing.pictures.save(&document)?;
        print(&simulation, &document, self.showing.json)?;
        Ok(Outcome::Done)
    }
}
