//! The results of many fits, as columns.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::chunk::{Extras, FitRecord, ResultChunk, list_columns};
use super::sparse::Sparse;
use super::{Job, Models};
use crate::data::{decode_message, encode_message, zeros};
use crate::diagnostics::Finding;
use crate::error::ensure;
use crate::fit::FitDetails;
use crate::inference::Parameter;
use crate::model::form::Form;
use crate::{Error, Result, Runner, Status};

/// The statistics of every fit. `rows` is its row count.
pub(super) const MEASURES: [&str; 4] = ["rows", "rss", "r2", "deviance"];
/// The suffixes of a parameter's column names.
const SUFFIXES: [&str; 4] = ["", "_stderr", "_low", "_high"];

/// The [`Status`] of a fit in a batch, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum BatchStatus {
    /// See [`Status::Exact`].
    Exact,
    /// See [`Status::Converged`].
    Converged,
    /// See [`Status::Doubtful`].
    Doubtful,
    /// See [`Status::Stopped`].
    Stopped,
    /// Its rows cannot be fitted. A note says why.
    Failed,
    /// The batch was cancelled before this fit started.
    Skipped,
}

impl BatchStatus {
    /// Whether it is `Exact` or `Converged`.
    pub fn is_trusted(self) -> bool {
        self <= Self::Converged
    }

    /// Whether there is a fit.
    pub fn is_fitted(self) -> bool {
        self <= Self::Stopped
    }
}

impl From<Status> for BatchStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Exact => Self::Exact,
            Status::Converged => Self::Converged,
            Status::Doubtful => Self::Doubtful,
            Status::Stopped => Self::Stopped,
        }
    }
}

/// A row for each fit of a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fits {
    /// The fitted models.
    pub models: Models,
    /// The status of each fit.
    pub status: Vec<BatchStatus>,
    /// The notes on each fit that has some, under its index.
    pub notes: BTreeMap<usize, String>,
    /// The names of the parameters and the derived quantities.
    pub names: Vec<String>,
    /// The columns of each parameter: 1, or 4 with its error and its interval.
    depth: usize,
    /// For each fit, its measures and then those columns.
    table: Vec<f64>,
    details: Sparse<FitDetails>,
    /// Whether several activations were compared.
    pub(super) is_comparison: bool,
}

impl Fits {
    /// Calls `process_chunk` on chunks of `task_size` fits. After a cancellation, the stored results are kept.
    pub(super) fn collect(
        job: &Job,
        task_size: usize,
        runner: &Runner,
        process_chunk: impl Fn(&mut ResultChunk, &Runner) -> Result<()> + Sync,
    ) -> Result<Self> {
        let mut fits = Self::allocate(job)?;
        let fit_count = fits.status.len();
        let [width, number_count, depth] = [fits.count_columns(), fits.models.numbers.len() / fit_count, fits.depth];
        let mut numbers = fits.models.numbers.chunks_mut((task_size * number_count).max(1));
        let mut index_ranges = fits.models.index_ranges.chunks_mut(2 * task_size);
        let parts = fits.status.chunks_mut(task_size).zip(fits.table.chunks_mut(task_size * width)).enumerate();
        let chunks = parts.map(|(task, (status, table))| ResultChunk {
            fits: task * task_size..task * task_size + status.len(),
            status,
            table,
            numbers: numbers.next().unwrap_or_default(),
            index_ranges: index_ranges.next().unwrap_or_default(),
            width,
            depth,
            extras: Extras::default(),
        });
        // A single task keeps the threads for itself.
        let task_runner = if fit_count <= task_size { runner.unreported() } else { runner.within_task() };
        let all_extras = Mutex::new(BTreeMap::new());
        let outcome = runner.map(chunks, |mut chunk| {
            let outcome = process_chunk(&mut chunk, &task_runner);
            all_extras.lock().unwrap_or_else(PoisonError::into_inner).insert(chunk.fits.start, chunk.extras);
            outcome
        });
        if let Err(error) = outcome
            && !matches!(error, Error::Interrupted)
        {
            return Err(error);
        }
        for fit in (0..fit_count).filter(|&fit| !fits.status[fit].is_fitted()) {
            fits.table[fit * width + 1..][..width - 1].fill(f64::NAN);
            fits.models.numbers[fit * number_count..][..number_count].fill(f64::NAN);
        }
        fits.add_extras(all_extras.into_inner().unwrap_or_else(PoisonError::into_inner).into_values());
        Ok(fits)
    }

    fn allocate(job: &Job) -> Result<Self> {
        let fit_count = job.batch.len();
        let names: Vec<String> =
            job.form.iter().flat_map(Form::list_quantities).map(|quantity| quantity.name).collect();
        let depth = if job.batch_options.errors.is_some() { SUFFIXES.len() } else { 1 };
        Ok(Self {
            models: Models::allocate(job)?,
            table: zeros(fit_count.saturating_mul(MEASURES.len() + depth * names.len()))?,
            status: vec![BatchStatus::Skipped; fit_count],
            notes: BTreeMap::new(),
            names,
            depth,
            details: Sparse::default(),
            is_comparison: job.activations.len() > 1,
        })
    }

    /// Takes the extras of each chunk, in the order of the chunks.
    fn add_extras(&mut self, all_extras: impl Iterator<Item = Extras>) {
        let mut notes = Vec::new();
        let mut parameters: Vec<(usize, Vec<Parameter>)> = Vec::new();
        for extras in all_extras {
            notes.extend(extras.notes);
            parameters.extend(extras.parameters);
            self.details.extend(extras.details);
            self.models.assessments.get_or_insert_default().extend(extras.assessments);
            self.models.uncertainties.extend(extras.uncertainties);
            self.models.others.extend(extras.models);
        }
        self.notes = notes.into_iter().collect();
        let indices =
            self.add_parameter_columns(parameters.iter().flat_map(|entry| &entry.1).map(|parameter| &parameter.name));
        let width = self.count_columns();
        for (fit, parameter) in parameters.iter().flat_map(|(fit, all)| all.iter().map(move |it| (fit, it))) {
            let first = fit * width + MEASURES.len() + self.depth * indices[&parameter.name];
            self.table[first..][..self.depth].copy_from_slice(&list_columns(parameter)[..self.depth]);
        }
    }

    /// `None` unless the fit was made. The `form` is that of all the fits, if they have one.
    pub(super) fn get_record(&self, form: Option<&Form>, fit: usize) -> Option<FitRecord> {
        let model = self.models.get_model(form, fit)?;
        Some(FitRecord {
            status: model.assessment.as_ref()?.status,
            measures: *self.table[fit * self.count_columns()..].first_chunk()?,
            details: self.details.get(fit).cloned().unwrap_or_default(),
            model,
        })
    }

    /// The findings on the fit with index `fit`, which equal those of a single fit to its rows.
    pub fn findings(&self, fit: usize) -> &[Finding] {
        self.details.get(fit).map_or(&[], |details| &details.findings)
    }

    /// If several activations were compared, the winner of the fit with this index. It is empty if that was not made.
    pub fn winner(&self, fit: usize) -> Option<String> {
        self.is_comparison.then(|| self.models.others.get(fit).map_or_default(|model| model.name()))
    }

    /// The name of each column of text before the status: the labels of a fit, and `model` after a comparison.
    pub fn label_header(&self) -> Vec<String> {
        self.models.header().into_iter().chain(self.is_comparison.then(|| "model".into())).collect()
    }

    /// The cells of one fit in those columns.
    pub fn labels(&self, fit: usize) -> Vec<String> {
        self.models.label(fit).into_iter().chain(self.winner(fit)).collect()
    }

    /// Adds columns of NaN for the `names` that are new. Returns the index of every name.
    fn add_parameter_columns<'a>(&mut self, names: impl Iterator<Item = &'a String>) -> BTreeMap<String, usize> {
        let old_width = self.count_columns();
        let mut indices: BTreeMap<String, usize> = self.names.iter().cloned().zip(0..).collect();
        for name in names {
            if !indices.contains_key(name) {
                indices.insert(name.clone(), self.names.len());
                self.names.push(name.clone());
            }
        }
        if let added @ 1.. = self.count_columns() - old_width {
            let pad_row = |row: &[f64]| [row, &vec![f64::NAN; added]].concat();
            self.table = self.table.chunks(old_width).flat_map(pad_row).collect();
        }
        indices
    }

    /// Appends fits of the same model to further groups, or else to further targets.
    pub fn append(&mut self, later: Self) -> Result<()> {
        let models = &self.models;
        let has_groups = !models.labels.groups.is_empty();
        let is_compatible = models.template == later.models.template && self.depth == later.depth;
        ensure!(
            is_compatible && (!has_groups || models.width == later.models.width),
            "the appended fits differ in their template, error columns or target count"
        );
        let fit_count = self.status.len();
        let indices = self.add_parameter_columns(later.names.iter());
        let width = self.count_columns();
        for row in later.table.chunks(later.count_columns()) {
            let mut aligned_row = vec![f64::NAN; width];
            aligned_row[..MEASURES.len()].copy_from_slice(&row[..MEASURES.len()]);
            for (name, columns) in later.names.iter().zip(row[MEASURES.len()..].chunks(self.depth)) {
                aligned_row[MEASURES.len() + self.depth * indices[name]..][..self.depth].copy_from_slice(columns);
            }
            self.table.extend(aligned_row);
        }
        self.status.extend(later.status);
        self.notes.extend(later.notes.into_iter().map(|(fit, note)| (fit_count + fit, note)));
        self.details.append(fit_count, later.details);
        self.models.append(later.models);
        Ok(())
    }

    /// The number of values in a row of `table`.
    fn count_columns(&self) -> usize {
        MEASURES.len() + self.depth * self.names.len()
    }

    /// The name of each column of numbers: `rows`, `rss`, `r2` and `deviance`, and then the parameters. If errors were
    /// asked for, each of those is followed by its name with `_stderr`, `_low` and `_high`.
    pub fn header(&self) -> Vec<String> {
        let list_column_names =
            |name: &String| Vec::from_iter(SUFFIXES[..self.depth].iter().map(|it| format!("{name}{it}")));
        MEASURES.map(String::from).into_iter().chain(self.names.iter().flat_map(list_column_names)).collect()
    }

    /// The values of each fit, in the order of `header`. A missing value is NaN.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f64]> + Clone {
        self.table.chunks(self.count_columns())
    }

    /// The column with this name.
    pub fn column(&self, name: &str) -> Option<Vec<f64>> {
        let index = self.header().iter().position(|known| known == name)?;
        Some(self.rows().map(|row| row[index]).collect())
    }

    /// Whether the batch was cancelled before every fit had started.
    pub fn is_interrupted(&self) -> bool {
        self.status.contains(&BatchStatus::Skipped)
    }

    /// Serializes the fits.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode_message(self)
    }

    /// Deserializes the output of `to_bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode_message(bytes)
    }
}
