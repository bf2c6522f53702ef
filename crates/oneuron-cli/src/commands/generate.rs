//! `oneuron generate`.

use std::path::PathBuf;

use oneuron::model::Setting;
use oneuron::theory::Inputs;
use oneuron::{Activation, Recipe, Runner};
use oneuron_io::{save_model, save_synthetic};

use crate::Outcome;
use crate::arguments::{choice, parameters, setting};
use crate::failure::Result;
use crate::output::remark;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Arguments {
    /// An activation such as silu, a named curve, or a formula in z. Semicolons add terms
    activation: String,
    /// The table to write: .csv, .npy or .npz. The true model goes beside it, as NAME.truth.json
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The number of rows
    #[arg(short = 'n', long, default_value_t = Recipe::default().rows)]
    rows: usize,
    /// The number of input columns
    #[arg(short, long, default_value_t = Recipe::default().dim)]
    dim: usize,
    /// The ends of a single column, along which the rows lie evenly [default for a named curve: 0:10, or 0.01:100 for doses]
    #[arg(long, value_name = "LOW:HIGH", value_parser = span, allow_hyphen_values = true, conflicts_with = "dim")]
    span: Option<[f64; 2]>,
    /// Repeat the first term so many times
    #[arg(long, value_name = "K", default_value_t = 1)]
    neurons: usize,
    /// Give a parameter its value, bound it or tie it, as in fit
    #[arg(short, long = "parameter", value_name = "NAME=SETTING", value_parser = setting)]
    parameters: Vec<(String, Setting)>,
    /// The distribution of a row
    #[arg(long, default_value_t, value_parser = choice::<Inputs>())]
    inputs: Inputs,
    /// The length of the weights, whose direction is random
    #[arg(long = "teacher-norm", alias = "norm", default_value_t = 1.0)]
    norm: f64,
    /// The constant inside σ
    #[arg(long, default_value_t)]
    intercept: f64,
    /// The factor on σ
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The constant outside σ
    #[arg(long, default_value_t)]
    offset: f64,
    /// The standard deviation of the noise on y
    #[arg(long, default_value_t)]
    noise: f64,
    /// The seed of the weights, the rows and the noise
    #[arg(long, default_value_t)]
    seed: u64,
}

fn span(text: &str) -> std::result::Result<[f64; 2], &'static str> {
    match text.parse() {
        Ok(Setting::Between(Some(low), Some(high))) => Ok([low, high]),
        _ => Err("it must have the form LOW:HIGH"),
    }
}

impl Arguments {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        let Self { output, rows, dim, inputs, norm, intercept, scale, offset, noise, seed, neurons, span, .. } = self;
        let parameters = parameters(&self.parameters)?;
        let activation =
            Activation::with_parameters(&self.activation, &Vec::from_iter(parameters.keys().map(String::as_str)))?;
        let recipe =
            Recipe { rows, dim, inputs, norm, intercept, scale, offset, noise, seed, neurons, parameters, span };
        let data = oneuron::generate(&activation, &recipe, runner)?;
        let truth = output.with_extension("truth.json");
        save_synthetic(&output, &data, runner)?;
        save_model(&truth, &data.truth)?;
        remark(&format!("Wrote {rows} rows to {}, and the true model to {}.", output.display(), truth.display()));
        Ok(Outcome::Done)
    }
}
