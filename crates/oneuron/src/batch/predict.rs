//! Predictions, bands and inverse predictions from the models of many fits.
//!
//! Each result lists all the rows for the first target, then for the second, and so on. If the fits had groups, each row
//! needs the index of its own. A row of no known group, or of a fit with no model, gives NaN.

use std::collections::BTreeMap;

use oneuron_kernels::Matrix;

use super::Models;
use crate::data::Inputs;
use crate::error::ensure;
use crate::inference::{Band, Reading};
use crate::model::format_prediction_notes;
use crate::wording::printable;
use crate::{Error, Model, Result, Runner};

/// What the notes on predictions report. One tally can be passed to several calls.
#[derive(Clone, Debug, Default)]
pub struct PredictionTally {
    not_finite_count: usize,
    far_count: usize,
    /// The targets that no curve reaches, and the reason for each fit that has no inverse.
    unreached_count: usize,
    refusals: BTreeMap<usize, String>,
    /// The indices of the fits in use that are not trusted.
    untrusted_fits: std::collections::BTreeSet<usize>,
}

impl Models {
    /// The prediction of each target for each row of `x`, target after target. If there are `groups`, each row needs
    /// the index of its own. A row of no known group, or a fit with no model, gives NaN.
    pub fn predict<'a>(&self, x: impl Into<Inputs<'a>>, groups: Option<&[usize]>, runner: &Runner) -> Result<Vec<f64>> {
        self.predictions(x.into().matrix(), groups, &mut PredictionTally::default(), runner)
    }

    /// The same, with a `tally` for [`notes_on`](Self::notes_on).
    pub fn predictions(
        &self,
        x: Matrix,
        groups: Option<&[usize]>,
        tally: &mut PredictionTally,
        runner: &Runner,
    ) -> Result<Vec<f64>> {
        self.check_inputs(x)?;
        self.map_models(x, groups, tally, f64::NAN, runner, |model, _, x, tally, runner| {
            predict_with_tally(model, x, tally, runner)
        })
    }

    /// The values of [`Model::bands`], in the same order. The fits must have been made with errors.
    pub fn bands(
        &self,
        x: Matrix,
        groups: Option<&[usize]>,
        level: f64,
        tally: &mut PredictionTally,
        runner: &Runner,
    ) -> Result<Vec<[f64; 5]>> {
        self.check_inputs(x)?;
        ensure!(self.has_errors(), "bands need errors, and these fits were made without them");
        self.map_models(x, groups, tally, [f64::NAN; 5], runner, |model, _, x, tally, runner| {
            let means = predict_with_tally(model, x, tally, runner)?;
            Ok(match model.uncertainty {
                Some(_) => model.bands(x, level, runner)?.into_iter().map(Band::values).collect(),
                None => means.into_iter().map(|mean| [mean, f64::NAN, f64::NAN, f64::NAN, f64::NAN]).collect(),
            })
        })
    }

    /// The values of [`Model::inverse`] for `y`, which has a column for each target. Without errors the ends are NaN.
    pub fn inverse(
        &self,
        y: Matrix,
        groups: Option<&[usize]>,
        level: f64,
        tally: &mut PredictionTally,
        runner: &Runner,
    ) -> Result<Vec<[f64; 3]>> {
        ensure!(y.columns() == self.width, "y has {} columns, but the models have {} targets", y.columns(), self.width);
        ensure!(level > 0.0 && level < 1.0, "the level must lie between 0 and 1, not {level}");
        let readings = self.map_models(y, groups, tally, [f64::NAN; 3], runner, |model, fit, y, tally, runner| {
            let targets: Vec<f64> = (0..y.rows()).map(|row| y.get(row, fit % self.width)).collect();
            // One curve that cannot be inverted, such as a peak, does not stop the others.
            let refuse = |error: Error| tally.refusals.insert(fit, error.to_string());
            let readings = model.inverse(&targets, level, runner).map_err(refuse).unwrap_or_default();
            let is_unreached = |(reading, y): &(&Reading, &f64)| reading.values()[0].is_nan() && !y.is_nan();
            tally.unreached_count += readings.iter().zip(&targets).filter(is_unreached).count();
            Ok(readings.into_iter().map(Reading::values).collect())
        })?;
        runner.check()?;
        match tally.refusals.values().next() {
            Some(refusal) if tally.refusals.len() == self.len() => Err(Error::Invalid(refusal.clone())),
            _ => Ok(readings),
        }
    }

    /// Whether the fits were made with errors.
    pub fn has_errors(&self) -> bool {
        !self.uncertainties.is_empty()
    }

    /// Sentences on the results that are not finite, and on those that are extrapolated.
    pub fn notes_on(&self, tally: &PredictionTally) -> Vec<String> {
        let mut notes =
            format_prediction_notes(self.template.activation.name(), tally.not_finite_count, tally.far_count);
        if tally.unreached_count > 0 {
            notes
                .push(format!("{} value(s) are never reached by their curves, and so get NaN.", tally.unreached_count));
        }
        if let Some((&fit, refusal)) = tally.refusals.first_key_value() {
            let (count, label) = (tally.refusals.len(), self.label(fit).join(", "));
            notes.push(printable(&format!(
                "{count} fit(s) have no inverse, and so give NaN. The first is `{label}`: {refusal}."
            )));
        }
        notes
    }

    /// The warning on the fits in use that are not trusted, if there are any.
    pub fn format_warning(&self, tally: &PredictionTally) -> Option<String> {
        let &first = tally.untrusted_fits.first()?;
        let warning = self.assessments.as_ref()?.get(first)?.format_warning()?;
        let label = printable(&self.label(first).join(", "));
        Some(format!(
            "{} of the fits in use are not trusted. The first is `{label}`. {warning}",
            tally.untrusted_fits.len()
        ))
    }

    fn check_inputs(&self, x: Matrix) -> Result<()> {
        let feature_count = self.template.features.len();
        ensure!(
            x.columns() == feature_count,
            "X has {} columns, but the models have {feature_count} features",
            x.columns()
        );
        Ok(())
    }

    /// Calls `work` with each model, the index of its fit, and its rows of `table`.
    fn map_models<T: Copy + Send + Sync + bytemuck::Zeroable>(
        &self,
        table: Matrix,
        groups: Option<&[usize]>,
        tally: &mut PredictionTally,
        missing: T,
        runner: &Runner,
        work: impl Fn(&Model, usize, Matrix, &mut PredictionTally, &Runner) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let row_count = table.rows();
        ensure!(groups.is_some() != self.labels.groups.is_empty(), "rows need groups if and only if the fits had them");
        ensure!(groups.is_none_or(|groups| groups.len() == row_count), "each row needs a group");
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (row, &group) in groups.into_iter().flatten().enumerate().filter(|pair| *pair.1 < self.labels.groups.len())
        {
            members.entry(group).or_default().push(row);
        }
        let mut parts: Vec<(usize, Inputs, Vec<usize>)> =
            members.into_iter().map(|(group, rows)| (group, Inputs::from_rows(table, &rows), rows)).collect();
        parts.extend(groups.is_none().then(|| (0, table.into(), (0..row_count).collect())));

        let form = self.build_form()?;
        let task_runner = runner.within_task();
        let mut results = crate::data::zeros(row_count.saturating_mul(self.width))?;
        let tallies =
            runner.unreported().map(results.chunks_mut(row_count.max(1)).enumerate(), |(target, column)| {
                column.fill(missing);
                let mut tally = PredictionTally::default();
                for (group, part, rows) in &parts {
                    let fit = group * self.width + target;
                    let Some(model) = self.get_model(form.as_ref(), fit) else { continue };
                    tally
                        .untrusted_fits
                        .extend(model.assessment.iter().filter(|it| !it.status.is_trusted()).map(|_| fit));
                    let values = work(&model, fit, part.matrix(), &mut tally, &task_runner)?;
                    rows.iter().zip(values).for_each(|(&row, value)| column[row] = value);
                }
                Ok::<_, Error>(tally)
            })?;
        for part in tallies {
            tally.not_finite_count += part.not_finite_count;
            tally.far_count += part.far_count;
            tally.unreached_count += part.unreached_count;
            tally.refusals.extend(part.refusals);
            tally.untrusted_fits.extend(part.untrusted_fits);
        }
        Ok(results)
    }
}

fn predict_with_tally(model: &Model, x: Matrix, tally: &mut PredictionTally, runner: &Runner) -> Result<Vec<f64>> {
    let predictions = model.predictions(x, runner)?;
    tally.far_count += predictions.far;
    tally.not_finite_count += predictions.count_not_finite();
    Ok(predictions.values)
}
