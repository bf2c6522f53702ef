//! `oneuron sweep`.

use std::path::{Path, PathBuf};

use oneuron::theory::Method;
use oneuron::{Error, Runner, SweepOptions};

use crate::Outcome;
use crate::arguments::{TrainingArguments, activations, choice};
use crate::failure::Result;
use crate::output::print;
use crate::pictures::Showing;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Arguments {
    /// Names such as silu, or formulas in z. Write "(-z)" for a formula that begins with a minus
    #[arg(required = true, value_name = "ACTIVATION")]
    activations: Vec<String>,
    /// The dimensions, with commas between
    #[arg(short, long, alias = "dim", value_delimiter = ',', default_values_t = SweepOptions::default().dims)]
    dims: Vec<usize>,
    /// The numbers of rows for each dimension, n/d, with commas between
    #[arg(short, long, value_delimiter = ',', default_values_t = SweepOptions::default().ratios)]
    ratios: Vec<f64>,
    /// The trials in each cell
    #[arg(long, default_value_t = SweepOptions::default().trials)]
    trials: usize,
    /// Descent on a sample or SGD on fresh rows, each free or on the sphere; or oneuron's fitter. Several are compared [default: riemannian]
    #[arg(short, long = "method", value_name = "METHOD", value_delimiter = ',', value_parser = choice::<Method>())]
    methods: Vec<Method>,
    /// Seek the rows at which half the trials succeed in each dimension, and fit their exponent
    #[arg(long, conflicts_with = "ratios")]
    half: bool,
    /// Give every trial too: in the JSON, and in a CSV in place of the cells
    #[arg(long)]
    each_trial: bool,
    /// Measure the largest gaps between sample and population within this distance of the teacher
    #[arg(long, value_name = "RADIUS")]
    ball: Option<f64>,
    #[command(flatten)]
    training: TrainingArguments,
    /// Save the cells as .csv or .json. After Ctrl-C, the finished ones are saved
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
}

impl Arguments {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        let models: Vec<&Path> = self.activations.iter().map(Path::new).collect();
        self.showing.pictures.protect(&models, self.output.as_deref())?;
        let Self { dims, ratios, trials, methods, half, each_trial, ball, .. } = self;
        let training = self.training.training(None, dims.first().copied().unwrap_or(0), runner)?;
        let options = SweepOptions { training, dims, ratios, trials, methods, half, each_trial, ball };
        let sweep = oneuron::sweep(&activations(&self.activations)?, &options, runner)?;
        if sweep.cells.is_empty() {
            return Err(Error::Interrupted.into());
        }
        let document = oneuron_report::sweep_report(&sweep);
        // Printing comes first, so that a file that cannot be written does not lose the work.
        let printed = print(&sweep, &document, self.showing.json);
        if let Some(path) = &self.output {
            oneuron_io::save_sweep(path, &sweep)?;
        }
        self.showing.pictures.save(&document)?;
        printed?;
        if sweep.interrupted { Err(Error::Interrupted.into()) } else { Ok(Outcome::Done) }
    }
}
