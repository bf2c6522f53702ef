//! `oneuron fit` for each group, or for each of several targets.

use std::path::PathBuf;

use oneuron::batch::{BatchOptions, Fits, fit_best_many};
use oneuron::{Activation, Error, Runner};
use oneuron_io::{Parts, Table, save_fits, save_models};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Outcome;
use crate::failure::Result;
use crate::output::{print, protect, remark};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Many fits")]
pub(super) struct Arguments {
    /// Fit each group of rows that have the same labels in these columns
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',')]
    by: Vec<String>,
    /// Fit each of these columns, or rest for all that have no other use. The input is then the first, unless --features names it
    #[arg(long, value_name = "COLUMN,…", value_delimiter = ',', conflicts_with = "target")]
    targets: Vec<String>,
    /// Parameters that have one value in all the fits
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    shared: Vec<String>,
    /// Write a row for each fit, as .csv or .parquet. With --errors it has those too
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
}

impl Arguments {
    pub fn are_wanted(&self) -> bool {
        !(self.by.is_empty() && self.targets.is_empty() && self.shared.is_empty() && self.table.is_none())
    }
}

pub(super) fn run(arguments: super::Arguments, activations: Vec<Activation>, runner: &Runner) -> Result<Outcome> {
    let spec = arguments.spec()?;
    let options = arguments.options();
    let selection = arguments.selection();
    let super::Arguments { data, many, output, showing, reading, errors, level, .. } = arguments;
    showing.pictures.protect(&[&data], many.table.as_deref())?;
    protect(&[&data], &[output.as_deref(), many.table.as_deref()])?;
    let mut batch_options = BatchOptions::default();
    batch_options.shared = many.shared;
    batch_options.errors = errors;
    batch_options.level = level;

    let parts = Parts { by: many.by, targets: many.targets };
    let datasets = Table::open(&data, &reading.into())?.datasets(&selection, &parts, runner)?;
    let batch = datasets.batch()?;
    let mut fits = fit_best_many(&batch, &activations, &spec, &batch_options, &options, runner)?;
    datasets.describe(&mut fits);
    if let Some(path) = &many.table {
        save_fits(path, &fits, runner)?;
    }
    if let Some(path) = &output {
        save_models(path, &fits.models)?;
    }
    if showing.pictures.are_wanted() && !fits.is_interrupted() {
        showing.pictures.save(&oneuron_report::batch_report(&fits, &batch, runner)?)?;
    }
    let mut summary = oneuron_report::batch_summary(&fits);
    print(&Columns(&fits), summary.paragraph(format!("Read as {}.", datasets.description)), showing.json)?;
    datasets.notes().iter().for_each(|note| remark(&format!("note: {note}")));
    if fits.is_interrupted() {
        return Err(Error::Interrupted.into());
    }
    Ok(if fits.status.iter().all(|status| status.is_trusted()) { Outcome::Done } else { Outcome::Doubtful })
}

/// The table as JSON: a list for each column.
struct Columns<'a>(&'a Fits);

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let Self(fits) = *self;
        let all = 0..fits.status.len();
        let mut columns = serializer.serialize_map(None)?;
        for (k, name) in fits.label_header().iter().enumerate() {
            columns.serialize_entry(name, &Vec::from_iter(all.clone().map(|fit| fits.labels(fit).swap_remove(k))))?;
        }

        columns.serialize_entry("status", &fits.status)?;
        for (k, name) in fits.header().iter().enumerate() {
            columns.serialize_entry(name, &Vec::from_iter(fits.rows().map(|row| row[k])))?;
        }
        columns.serialize_entry("note", &Vec::from_iter(all.map(|fit| fits.notes.get(&fit))))?;
        columns.end()
    }
}
