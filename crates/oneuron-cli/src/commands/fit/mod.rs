//! `oneuron fit`.

mod many;

use std::path::PathBuf;

use oneuron::data::Role;
use oneuron::fit::{Guess, Solver};
use oneuron::model::{Alpha, CURVES, Free, Loss, Neurons, Setting};
use oneuron::{Error, Errors, Fit, Options, Runner, Spec};
use oneuron_io::{Selection, Table, save_model};
use serde::{Serialize, Serializer};

use crate::Outcome;
use crate::arguments::{ReadingArguments, choice, family, formulas, level, parameters, setting};
use crate::failure::Result;
use crate::output::{print, remark};
use crate::pictures::Showing;

#[derive(clap::Args)]
#[command(after_help = curves_and_examples())]
pub(crate) struct Arguments {
    /// A table: text (perhaps gzipped), a workbook, Parquet (a file or a folder), Arrow, NPY, NPZ, or - for standard input
    data: PathBuf,
    /// The column to predict. Without a header: its number from 0, or y for the last
    #[arg(long, value_name = "COLUMN", required_unless_present = "targets", help_heading = "Columns")]
    target: Option<String>,
    /// The input columns, with commas between [default: all others]
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', help_heading = "Columns")]
    features: Vec<String>,
    /// Columns that are no inputs
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', help_heading = "Columns")]
    exclude: Vec<String>,
    /// Inputs to take as labels, even if they are numbers or very many
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', help_heading = "Columns")]
    categorical: Vec<String>,
    /// A named curve such as hill, an activation such as silu, a formula in z such as "exp(-z^2)", or spline, monotone, convex or concave to learn it. Commas compare several, and semicolons add them
    #[arg(short, long = "activation", value_name = "ACTIVATION", default_value = oneuron::formula::DEFAULT_ACTIVATION, allow_hyphen_values = true, help_heading = "Model")]
    activations: Vec<String>,
    /// Fix a parameter (NAME=2), bound it (NAME=0:1, NAME=0:), free it (NAME=free) or tie it (NAME=OTHER). Such a name may stand in a formula
    #[arg(short, long = "parameter", value_name = "NAME=SETTING", value_parser = setting, help_heading = "Model")]
    parameters: Vec<(String, Setting)>,
    /// Repeat the first term so many times, or auto to choose how many
    #[arg(long, value_name = "K", default_value = "1", help_heading = "Model")]
    neurons: Neurons,
    /// Inputs to replace by their natural logarithms
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', help_heading = "Columns")]
    log: Vec<String>,
    /// Inputs to take out of the index, and add linearly
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', help_heading = "Columns")]
    linear: Vec<String>,
    /// What to minimise. --trials implies binomial, and --exposure poisson
    #[arg(long, default_value_t, value_parser = choice::<Loss>(), help_heading = "Model")]
    loss: Loss,
    /// The strength of the penalty on the weights, or cv to choose it by cross-validation
    #[arg(long, default_value = "0", allow_negative_numbers = true, help_heading = "Model")]
    alpha: Alpha,
    /// The lasso's share of the penalty: 0 is ridge, 1 is lasso
    #[arg(long, default_value_t, value_name = "SHARE", help_heading = "Model")]
    l1_ratio: f64,
    /// Give standard errors of this kind [default: classical, if they cost little]
    #[arg(long, value_parser = choice::<Errors>(), help_heading = "Output")]
    errors: Option<Errors>,
    /// The chance that an interval covers the truth
    #[arg(long, default_value_t = 0.95, value_parser = level, help_heading = "Output")]
    level: f64,
    /// Fix the intercept at 0
    #[arg(long, help_heading = "Model")]
    no_intercept: bool,
    /// Fix the scale at 1
    #[arg(long, help_heading = "Model")]
    no_scale: bool,
    /// Fix the offset at 0
    #[arg(long, help_heading = "Model")]
    no_offset: bool,
    /// The method
    #[arg(long, default_value_t, value_parser = choice::<Solver>(), help_heading = "Search")]
    solver: Solver,
    /// How hard to search when the evidence calls for it; 0 stops at the first minimum
    #[arg(long, default_value_t = Options::default().effort, help_heading = "Search")]
    effort: f64,
    /// Weights to try first, with commas between
    #[arg(long, value_name = "W,…", value_delimiter = ',', allow_hyphen_values = true, help_heading = "Search")]
    start: Option<Vec<f64>>,
    /// The intercept of that start
    #[arg(
        long,
        value_name = "B",
        default_value_t,
        requires = "start",
        allow_negative_numbers = true,
        help_heading = "Search"
    )]
    start_intercept: f64,
    /// The seed of every random choice
    #[arg(long, default_value_t, help_heading = "Search")]
    seed: u64,
    /// Save the model as JSON
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
    /// Stream Parquet or NPY data that would take more megabytes than this
    #[arg(long, value_name = "MB", default_value_t = 500, help_heading = None)]
    memory: usize,
    #[command(flatten)]
    many: many::Arguments,
    #[command(flatten)]
    roles: RoleArguments,
    #[command(flatten)]
    reading: ReadingArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What a row stands for")]
struct RoleArguments {
    /// Each row's precision, relative to the others. A row is one observation
    #[arg(long, value_name = "COLUMN", group = "precision")]
    weights: Option<String>,
    /// How many times each row occurred. That equals repeating it
    #[arg(long, value_name = "COLUMN")]
    counts: Option<String>,
    /// The error bar of each target, as one standard deviation
    #[arg(long, value_name = "COLUMN", group = "precision")]
    sigma: Option<String>,
    /// The target is the successes out of this many trials
    #[arg(long, value_name = "COLUMN", group = "precision")]
    trials: Option<String>,
    /// The target was counted over this time, area or population, and the model is its rate
    #[arg(long, value_name = "COLUMN", group = "precision")]
    exposure: Option<String>,
}

impl RoleArguments {
    fn columns(&self) -> Vec<(Role, String)> {
        let all = [
            (Role::Weights, &self.weights),
            (Role::Counts, &self.counts),
            (Role::Sigma, &self.sigma),
            (Role::Trials, &self.trials),
            (Role::Exposure, &self.exposure),
        ];
        all.into_iter().filter_map(|(role, column)| Some((role, column.clone()?))).collect()
    }
}

fn curves_and_examples() -> String {
    let curves: String = CURVES.iter().map(|curve| format!("  {:<18}{}\n", curve.name, curve.equation)).collect();
    format!("Named curves:\n{curves}\nExamples:\n{EXAMPLES}")
}

const EXAMPLES: &str = r#"  A dose-response curve with its EC50, and a picture
    oneuron fit plate.csv --target viability --features dose -a hill --report curve.pdf
  The same with the top fixed, and a bottom that cannot be negative
    oneuron fit plate.csv --target viability --features dose -a hill -p top=100 -p bottom=0:
  Kinetics with error bars
    oneuron fit rates.csv --target v --sigma dv -a michaelis_menten
  Which shape has this peak?
    oneuron fit peak.csv --target intensity -a gaussian,lorentzian,voigt
  As many peaks as the data support, on a sloping baseline
    oneuron fit spectrum.csv --target intensity -a "gaussian; line" --neurons auto
  A curve for each compound, with one top and one bottom for all
    oneuron fit screen.csv --target signal --features dose --by compound -a hill --shared top,bottom --table ic50.csv
  A formula with a shape parameter
    oneuron fit table.csv --target y -a "swish(b)" -p b=0.1:10
  An unknown response to many columns
    oneuron fit concrete.csv --target strength -o model.json"#;

/// Each parameter under its name.
fn by_name<S: Serializer>(fit: &&Fit, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(fit.parameters().into_iter().map(|parameter| (parameter.name.clone(), parameter)))
}

#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    fit: &'a Fit,
    #[serde(serialize_with = "by_name")]
    parameters: &'a Fit,
    read_as: &'a str,
    rows_left_out: usize,
}

impl Arguments {
    fn spec(&self) -> Result<Spec> {
        let mut spec = Spec::default();
        spec.parameters = parameters(&self.parameters)?;
        spec.neurons = self.neurons;
        spec.log.clone_from(&self.log);
        spec.linear.clone_from(&self.linear);
        spec.free = Free { intercept: !self.no_intercept, scale: !self.no_scale, offset: !self.no_offset };
        spec.loss = self.loss;
        spec.alpha = self.alpha;
        spec.l1_ratio = self.l1_ratio;
        Ok(spec)
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.solver = self.solver;
        options.seed = self.seed;
        options.effort = self.effort;
        options.start = self.start.clone().map(|coef| Guess::new(coef, self.start_intercept));
        options
    }

    /// Those that were named, with any that are to be added linearly.
    fn features(&self) -> Vec<String> {
        let side = self.linear.iter().filter(|column| !self.features.is_empty() && !self.features.contains(column));
        self.features.iter().chain(side).cloned().collect()
    }

    fn selection(&self) -> Selection {
        const NUMBERS_PER_MEGABYTE: usize = 125_000;
        let can_stream = !self.options().needs_rows_in_memory();
        Selection {
            target: self.target.clone().unwrap_or_default(),
            features: self.features(),
            exclude: self.exclude.clone(),
            categorical: self.categorical.clone(),
            roles: self.roles.columns(),
            allows_labels: self.loss == Loss::Binomial,
            most_in_memory: can_stream.then_some(self.memory.saturating_mul(NUMBERS_PER_MEGABYTE)),
        }
    }

    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        let declared: Vec<&str> = self.parameters.iter().map(|(name, _)| name.as_str()).collect();
        let activations =
            formulas(&self.activations).into_iter().map(|it| family(it, &declared)).collect::<Result<Vec<_>>>()?;
        self.showing.pictures.protect(&[&self.data], self.output.as_deref())?;
        if self.many.are_wanted() {
            return many::run(self, activations, runner);
        }
        let spec = self.spec()?;
        let options = self.options();
        let selection = self.selection();
        let dataset = Table::open(&self.data, &self.reading.into())?.dataset(&selection, runner)?;
        let data = dataset.data()?;
        let mut fit = oneuron::selection::fit_best(&data, &activations, &spec, &options, runner)?;
        dataset.describe(&mut fit);
        if self.errors.is_some() || fit.has_cheap_errors() {
            match oneuron::infer(&mut fit, &data, self.errors.unwrap_or_default(), self.level, runner) {
                // Errors that nobody asked for must not cost the fit.
                Err(Error::NoErrors(cause)) if self.errors.is_none() => {
                    fit.notes.push(format!("No standard errors: {cause}."))
                }
                inferred => inferred?,
            }
        }
        if let Some(path) = &self.output {
            save_model(path, &fit.model)?;
        }
        if self.showing.pictures.are_wanted() {
            self.showing.pictures.save(&oneuron_report::fit_report(&fit, &data, &dataset.target, runner)?)?;
        }
        let printed =
            Printed { fit: &fit, parameters: &fit, read_as: &dataset.description, rows_left_out: dataset.left_out };
        print(
            &printed,
            oneuron_report::fit_summary(&fit, &dataset.target).paragraph(format!("Read as {}.", printed.read_as)),
            self.showing.json,
        )?;
        if !self.showing.json {
            fit.notes.iter().for_each(|note| remark(&format!("note: {note}")));
        }
        Ok(if fit.status.is_trusted() { Outcome::Done } else { Outcome::Doubtful })
    }
}
