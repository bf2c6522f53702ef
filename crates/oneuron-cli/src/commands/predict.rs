//! `oneuron predict`.

use std::path::{Path, PathBuf};

use oneuron::batch::{Models, PredictionTally};
use oneuron::inference::{Band, Reading};
use oneuron::model::Predictions;
use oneuron::{Matrix, Model, Runner};
use oneuron_io::{Mapped, ModelFile, Table, inert, load_model_file, write_csv};
use serde::Serialize;

use crate::Outcome;
use crate::arguments::{ReadingArguments, level};
use crate::failure::Result;
use crate::output::{deliver, protect, remark};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A model saved by fit
    model: PathBuf,
    /// A table with the model's columns, in any order; other columns are ignored
    data: PathBuf,
    /// Add intervals for the mean and for a new row of average weight, which cover with this chance
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    bands: Option<f64>,
    /// Read the input from the target, for a curve of one column. The table holds the target, and --bands sets the level
    #[arg(long)]
    inverse: bool,
    /// Copy these columns, such as an id, to the output
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',')]
    keep: Vec<String>,
    /// Write the CSV here [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingArguments,
}

impl Arguments {
    pub fn run(self, runner: &Runner) -> Result<Outcome> {
        let Self { model, data, bands, inverse, keep, output, reading } = self;
        protect(&[&model, &data], &[output.as_deref()])?;
        let file = load_model_file(&model)?;
        let table = Table::open(&data, &reading.into())?;
        let request = Request { bands, inverse, keep: &keep, output: output.as_deref(), runner };
        let notes = match file {
            ModelFile::One(model) => request.predict_one(&model, table)?,
            ModelFile::Many(models) => request.predict_many(&models, table)?,
        };
        notes.iter().for_each(|note| remark(&format!("note: {note}")));
        Ok(Outcome::Done)
    }
}

struct Request<'a> {
    bands: Option<f64>,
    inverse: bool,
    keep: &'a [String],
    output: Option<&'a Path>,
    runner: &'a Runner<'a>,
}

impl Request<'_> {
    /// Writes the results, and returns the notes on them.
    fn predict_one(&self, model: &Model, table: Table) -> Result<Vec<String>> {
        let Self { keep, output, runner, .. } = *self;
        // Those of the rows that lack no value.
        let mut known = Predictions::default();
        let mut predict = |x: Matrix| {
            let predictions = model.predictions(x, runner)?;
            known.far += predictions.far;
            known.values.extend(&predictions.values);
            Ok(predictions.values)
        };
        if self.inverse {
            let reader = build_target_reader(model, vec![model.target.clone().unwrap_or("y".into())]);
            let mut mapped = table.map_rows(&reader, keep, runner, |y: Matrix| {
                let targets: Vec<f64> = (0..y.rows()).map(|row| y.get(row, 0)).collect();
                Ok(model.inverse(&targets, self.get_level(), runner)?.into_iter().map(Reading::values).collect())
            })?;
            mapped.notes.extend(format_unreached_note(mapped.results.iter().flatten()));
            write(output, &[&model.features[0], "low", "high"], &mapped, [f64::NAN; 3], runner)?;
        } else if let Some(level) = self.bands {
            let mapped = table.map_rows(model, keep, runner, |x: Matrix| {
                predict(x)?;
                Ok(model.bands(x, level, runner)?.into_iter().map(Band::values).collect())
            })?;
            write(output, &Band::FIELDS, &mapped, [f64::NAN; 5], runner)?;
        } else {
            write(output, &["prediction"], &table.map_rows(model, keep, runner, predict)?, f64::NAN, runner)?;
        }
        Ok(model.notes_on(&known).into_iter().chain(model.format_warning()).collect())
    }

    /// The same, with columns for each target.
    fn predict_many(&self, models: &Models, table: Table) -> Result<Vec<String>> {
        let Self { keep, runner, .. } = *self;
        let template = &models.template;
        let level = self.get_level();
        let mut tally = PredictionTally::default();
        if self.inverse {
            let get_name = |target: usize| models.labels.targets.get(target).cloned().unwrap_or("y".into());
            let names = (0..models.targets())
                .map(|target| if models.targets() > 1 { get_target_name(models, target) } else { get_name(target) });
            let reader = build_target_reader(template, names.collect());
            let mut mapped = table.map_groups(models, Some(reader), keep, runner, |y, groups| {
                models.inverse(y, groups, level, &mut tally, runner)
            })?;

            mapped.notes.extend(
                (!models.has_errors())
                    .then(|| "The fits were made without --errors, so there are no intervals.".into()),
            );
            self.write_targets(models, [&template.features[0], "low", "high"], &mapped)?;
        } else if self.bands.is_some() {
            let mapped = table.map_groups(models, None, keep, runner, |x, groups| {
                models.bands(x, groups, level, &mut tally, runner)
            })?;
            self.write_targets(models, Band::FIELDS, &mapped)?;
        } else {
            let mapped = table.map_groups(models, None, keep, runner, |x, groups| {
                Ok(models.predictions(x, groups, &mut tally, runner)?.into_iter().map(|value| [value]).collect())
            })?;
            self.write_targets(models, ["prediction"], &mapped)?;
        }
        Ok(models.notes_on(&tally).into_iter().chain(models.format_warning(&tally)).collect())
    }

    fn get_level(&self) -> f64 {
        self.bands.unwrap_or(0.95)
    }

    /// Among several targets, the first of the `fields` takes each one's name, and the others take it as a prefix.
    fn write_targets<const N: usize>(
        &self,
        models: &Models,
        fields: [&str; N],
        mapped: &Mapped<Vec<[f64; N]>>,
    ) -> Result<()>
    where
        [f64; N]: Serialize,
    {
        let mut header: Vec<String> = Vec::new();
        for target in 0..models.targets() {
            let name = get_target_name(models, target);
            header.extend(fields.iter().enumerate().map(|(index, &field)| match index {
                _ if models.targets() == 1 => field.into(),
                0 if !self.inverse => name.clone(),
                _ => format!("{name}_{field}"),
            }));
        }
        let header: Vec<&str> = header.iter().map(String::as_str).collect();
        write(self.output, &header, mapped, vec![[f64::NAN; N]; models.targets()], self.runner)
    }
}

fn get_target_name(models: &Models, target: usize) -> String {
    models.label(target).pop().unwrap_or_default()
}

/// A model whose inputs are the target columns with these `names`, in the units of `model`.
fn build_target_reader(model: &Model, names: Vec<String>) -> Model {
    let mut reader = Model::plain(&model.activation, vec![1.0; names.len()]);
    reader.features = names;
    reader.units.clone_from(&model.units);
    reader
}

fn format_unreached_note<'a>(readings: impl Iterator<Item = &'a [f64; 3]>) -> Option<String> {
    let count = readings.filter(|reading| reading[0].is_nan()).count();
    (count > 0).then(|| format!("{count} row(s) have a value that the curve never reaches, and so get NaN."))
}

/// Writes the kept columns and then the results, with `missing` for a row that has none.
fn write<T: Serialize>(
    output: Option<&Path>,
    fields: &[&str],
    mapped: &Mapped<T>,
    missing: T,
    runner: &Runner,
) -> Result<()> {
    let header: Vec<String> =
        mapped.kept.iter().map(|(name, _)| name.as_str()).chain(fields.iter().copied()).map(inert).collect();
    let kept = |row: usize| mapped.kept.iter().map(|(_, texts)| inert(&texts[row])).collect::<Vec<_>>();
    let rows = mapped.results.iter().enumerate().map(|(row, result)| (kept(row), result.as_ref().unwrap_or(&missing)));
    deliver(output, |out| write_csv(out, &header, rows, runner))?;
    mapped.notes.iter().for_each(|note| remark(&format!("note: {note}")));
    Ok(())
}
