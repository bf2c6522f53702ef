//! Many fits in a short table, and a grid of their pictures. The doubtful ones come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use oneuron::batch::{Batch, BatchStatus, Fits};
use oneuron::{Data, Matrix, Model, Order, Result, Runner};

use super::pictures::{axis, places_to_draw, shown_rows, span};
use crate::Document;
use crate::figure::{Axis, Colour, Figure, Mark, extent};
use crate::number::number;

/// So many fits are listed and drawn, with at most so many of their columns.
const SHOWN_FITS: usize = 24;
const SHOWN_COLUMNS: usize = 12;

/// How many fits have each status, and the first of them.
pub fn batch_summary(fits: &Fits) -> Document {
    let count = fits.status.len();
    let subject = if fits.winner(0).is_some() {
        "the best model for each".into()
    } else {
        fits.models.template.activation.to_string()
    };
    let mut document = Document::new(format!("{count} fit(s) of {subject}"));
    let mut counts: BTreeMap<BatchStatus, usize> = BTreeMap::new();
    fits.status.iter().for_each(|&status| *counts.entry(status).or_default() += 1);
    document.facts(counts.into_iter().map(|(status, count)| (status.to_string(), count.to_string())));

    // A summary leaves out the RSS and the deviance.
    let names = fits.header();
    let columns: Vec<usize> = [0, 2].into_iter().chain(4..names.len()).take(SHOWN_COLUMNS).collect();
    let label = fits.label_header().join(", ");
    let header: Vec<&str> = [&label, "status"].into_iter().chain(columns.iter().map(|&k| names[k].as_str())).collect();
    let shown = worst_first(fits, |_| true);
    let row = |&fit: &usize| {
        let numbers = fits.rows().nth(fit).unwrap_or_default();
        let cell = |&k: &usize| if numbers[k].is_nan() { String::new() } else { number(numbers[k]) };
        [title(fits, fit), fits.status[fit].to_string()].into_iter().chain(columns.iter().map(cell)).collect()
    };
    document.table(&header, shown.iter().map(row));
    if count > shown.len() || names.len() > columns.len() + 2 {
        document.paragraph("This is only a part of the table. `--table`, or `to_pandas()`, gives all of it.");
    }
    for (fit, note) in shown.iter().filter_map(|fit| fits.notes.get_key_value(fit)) {
        document.paragraph(format!("{}: {note}", title(fits, *fit)));
    }
    document
}

/// The same, with a figure for each of the first fits.
pub fn batch_report(fits: &Fits, batch: &Batch, runner: &Runner) -> Result<Document> {
    let shown = worst_first(fits, BatchStatus::is_fitted);
    let mut figures = Vec::new();
    for (&fit, model) in shown.iter().zip(fits.models.get(shown.clone())?) {
        let Some(model) = model else { continue };
        let title = format!("{}: {}", title(fits, fit), fits.status[fit]);
        figures.push(batch.with_data(fit, |data| figure(&format!("fit-{fit}"), title, &model, data, runner))?);
    }
    let mut document = batch_summary(fits);
    document.show(figures);
    Ok(document)
}

fn title(fits: &Fits, fit: usize) -> String {
    fits.labels(fit).join(", ").trim_suffix(", ").into()
}

fn worst_first(fits: &Fits, is_wanted: impl Fn(BatchStatus) -> bool) -> Vec<usize> {
    let mut order: Vec<usize> = (0..fits.status.len()).filter(|&fit| is_wanted(fits.status[fit])).collect();
    order.sort_by_key(|&fit| (fits.status[fit] == BatchStatus::Skipped, Reverse(!fits.status[fit].is_trusted())));
    order.truncate(SHOWN_FITS);
    order
}

/// The rows with the curve along their one column, or else against the predictions.
fn figure(name: &str, title: String, model: &Model, data: &Data, runner: &Runner) -> Result<Figure> {
    let x = data.inputs();
    let targets = data.targets().to_vec();
    let means = model.predict(x, runner)?;
    let shown = shown_rows(means.len(), |row| targets[row] - means[row]);
    let (across, places, curve) = if x.columns() == 1 {
        let places: Vec<f64> = (0..x.rows()).map(|row| x.get(row, 0)).collect();
        let (ends, is_log) = span(model, &places);
        let grid = places_to_draw(model, ends, is_log);
        let values =
            model.predict(Matrix::new(&grid, grid.len(), 1, Order::ColumnMajor).expect("it is one column"), runner)?;
        let across = Axis { is_log, shows_zero: is_log && places.contains(&0.0), ..axis(model, &model.features[0]) };
        (across, places, grid.into_iter().zip(values).map(<[f64; 2]>::from).collect())
    } else {
        ("prediction".into(), means.clone(), extent(means).map(|end| [end; 2]).to_vec())
    };
    let mark = if shown.len() <= 30 { Mark::Dots } else { Mark::Cloud };
    Ok(Figure::new(name, title, across, axis(model, model.target.as_deref().unwrap_or("y")))
        .with(mark, Colour::BLUE, "", shown.iter().map(|&row| [places[row], targets[row]]))
        .with(Mark::Line, Colour::RED, "", curve))
}
