//! Argument types that several commands share.

use std::path::Path;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use oneuron::model::{Parameters, Setting};
use oneuron::theory::{Covariance, Inputs, Method, Optimizer, Start, Training};
use oneuron::{Activation, Error, Matrix, Model, Runner};
use oneuron_io::{Reading, Table};
use strum::VariantNames;

use crate::failure::Result;

/// One of the names of a core enumeration.
pub(crate) fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

pub(crate) fn level(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&level| level > 0.0 && level < 1.0).ok_or("it must lie between 0 and 1, as 0.95 does")
}

pub(crate) fn setting(text: &str) -> std::result::Result<(String, Setting), String> {
    // The name of a label's indicator has an equals sign of its own.
    let (name, setting) = text.rsplit_once('=').ok_or("it must have the form NAME=SETTING, as top=100 has")?;
    Ok((name.trim().into(), setting.parse().map_err(|cause| format!("{cause}"))?))
}

pub(crate) fn parameters(settings: &[(String, Setting)]) -> Result<Parameters> {
    let mut parameters = Parameters::new();
    for (name, setting) in settings {
        if parameters.insert(name.clone(), setting.clone()).is_some() {
            return Err(Error::Parameter { name: name.clone(), problem: "is set twice".into() }.into());
        }
    }
    Ok(parameters)
}

/// Each is a formula, or a model file whose link is meant, or several of those with commas between.
pub(crate) fn activations(lists: &[String]) -> Result<Vec<Activation>> {
    formulas(lists).into_iter().map(activation).collect()
}

pub(crate) fn formulas(lists: &[String]) -> Vec<&str> {
    let mut depth = 0;
    let mut is_between = |letter: char| {
        depth += i64::from(letter == '(') - i64::from(letter == ')');
        letter == ',' && depth == 0
    };
    let mut formulas = Vec::new();
    for list in lists {
        if Path::new(list).is_file() {
            formulas.push(list.as_str())
        } else {
            formulas.extend(list.split(&mut is_between))
        }
    }
    formulas
}

pub(crate) fn activation(formula: &str) -> Result<Activation> {
    family(formula, &[])
}

/// The same, if any of the `declared` names may stand in it as a shape parameter.
pub(crate) fn family(formula: &str, declared: &[&str]) -> Result<Activation> {
    if formula.ends_with(".json") {
        return Ok(oneuron_io::load_model(formula)?.standard_link());
    }
    Ok(Activation::with_parameters(formula, declared)?)
}

#[derive(clap::Args)]
pub(crate) struct TrainingArguments {
    /// Where the weights begin [default: zero, and sphere for a method on the sphere]
    #[arg(long, value_parser = choice::<Start>())]
    start: Option<Start>,
    /// The start's overlap with the teacher [default: random]
    #[arg(long)]
    overlap: Option<f64>,
    /// The start's length
    #[arg(long)]
    norm: Option<f64>,
    /// The standard deviation of each weight in a small start [default: 1/(√2·dim)]
    #[arg(long)]
    eta: Option<f64>,
    /// The distribution of a row
    #[arg(long, default_value_t, value_parser = choice::<Inputs>())]
    inputs: Inputs,
    /// The standard deviation of the noise on each target
    #[arg(long, default_value_t)]
    noise: f64,
    /// A fixed step [default: from the curvature]
    #[arg(long)]
    step: Option<f64>,
    /// How long to train, as the sum of the steps [default: from the curvature]
    #[arg(short, long)]
    time: Option<f64>,
    /// The seed of the teacher, the start and the rows
    #[arg(long, default_value_t)]
    seed: u64,
    /// The distance from the teacher that counts as success [default: 0.01, plus what the noise must cost]
    #[arg(long)]
    tolerance: Option<f64>,
    /// Give the student a bias, which starts at 0 and is trained
    #[arg(long)]
    bias: bool,
    /// The teacher's bias; implies --bias
    #[arg(long, value_name = "B", default_value_t)]
    teacher_bias: f64,
    /// The rows behind each step [default: 1 for SGD, and otherwise the whole sample]
    #[arg(long, value_name = "ROWS")]
    batch: Option<usize>,
    /// The share of each step that is carried into the next
    #[arg(long, default_value_t)]
    momentum: f64,
    /// How a gradient becomes a step
    #[arg(long, default_value_t, value_parser = choice::<Optimizer>())]
    optimizer: Optimizer,
    /// The inputs' covariance: a number ρ, for ρ^|i − j|, or a table that holds the matrix
    #[arg(long, value_name = "RHO|FILE")]
    covariance: Option<String>,
}

impl TrainingArguments {
    pub fn training(self, method: Option<Method>, dim: usize, runner: &Runner) -> Result<Training> {
        Ok(Training {
            method,
            start: self.start,
            overlap: self.overlap,
            norm: self.norm,
            eta: self.eta,
            inputs: self.inputs,
            noise: self.noise,
            step: self.step,
            time: self.time,
            seed: self.seed,
            tolerance: self.tolerance,
            bias: self.bias,
            teacher_bias: self.teacher_bias,
            batch: self.batch,
            momentum: self.momentum,
            optimizer: self.optimizer,
            covariance: self.covariance.map(|text| covariance(&text, dim, runner)).transpose()?,
        })
    }
}

fn covariance(text: &str, dim: usize, runner: &Runner) -> Result<Covariance> {
    if let Ok(correlation) = text.parse() {
        return Ok(Covariance::Correlation(correlation));
    }
    let any_columns = Model::plain(&"z".parse()?, oneuron::data::zeros(dim.min(1 << 20))?);
    let rows = |x: Matrix| Ok((0..x.rows()).map(|i| (0..x.columns()).map(|j| x.get(i, j)).collect()).collect());
    let matrix = Table::open(text, &Reading::default())?.map_rows(&any_columns, &[], runner, rows)?;
    Ok(Covariance::Matrix(matrix.results.into_iter().map(Option::unwrap_or_default).collect()))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading (each is guessed unless it is given)")]
pub(crate) struct ReadingArguments {
    /// The separator of cells: one character, or tab or space
    #[arg(long, value_name = "MARK", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The decimal mark, for a number such as 1,234
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// The order in a date such as 01/02/2024
    #[arg(long, value_name = "ORDER", value_parser = ["day-first", "month-first"])]
    dates: Option<String>,
    /// More marks for a missing value, such as -200, with commas between
    #[arg(long, value_name = "MARK,…", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The encoding of text, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The first line that is read names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first line that is read is a row
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines first
    #[arg(long, value_name = "LINES", default_value_t)]
    skip: usize,
    /// The sheet of a workbook [default: the first visible one that has the columns]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

fn delimiter(text: &str) -> std::result::Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[mark] => Ok(mark),
        _ => Err("it must be one ASCII character, or tab or space"),
    }
}

impl From<ReadingArguments> for Reading {
    fn from(arguments: ReadingArguments) -> Self {
        Self {
            delimiter: arguments.delimiter,
            decimal_comma: arguments.decimal.map(|mark| mark == ","),
            day_first: arguments.dates.map(|order| order == "day-first"),
            missing: arguments.missing,
            encoding: arguments.encoding,
            header: (arguments.header || arguments.no_header).then_some(arguments.header),
            skip: arguments.skip,
            sheet: arguments.sheet,
        }
    }
}
