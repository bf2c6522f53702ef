//! The results of some consecutive fits, which one task writes.

use std::ops::Range;

use super::BatchStatus;
use super::fits::MEASURES;
use crate::diagnostics::{Finding, build_assessment};
use crate::fit::FitDetails;
use crate::inference::{Inference, Parameter};
use crate::model::form::Form;
use crate::model::{Assessment, Uncertainty};
use crate::wording::printable;
use crate::{Error, Fit, Model, Result, Status};

/// What a batch keeps of one fit.
#[derive(Clone)]
pub(super) struct FitRecord {
    pub status: Status,
    /// In the order of [`MEASURES`].
    pub measures: [f64; 4],
    pub model: Model,
    pub details: FitDetails,
}

impl From<Fit> for FitRecord {
    fn from(fit: Fit) -> Self {
        let measures = [fit.rows as f64, fit.rss, fit.r2, fit.deviance];
        Self { status: fit.status, measures, details: fit.details(), model: fit.model }
    }
}

pub(super) struct ResultChunk<'a> {
    pub fits: Range<usize>,
    pub status: &'a mut [BatchStatus],
    pub table: &'a mut [f64],
    pub numbers: &'a mut [f64],
    pub index_ranges: &'a mut [f64],
    /// The columns of each fit in the table, and those of each parameter.
    pub width: usize,
    pub depth: usize,
    pub extras: Extras,
}

/// What only some fits have, each after the index of its fit.
#[derive(Default)]
pub(super) struct Extras {
    pub notes: Vec<(usize, String)>,
    pub details: Vec<(usize, FitDetails)>,
    pub assessments: Vec<(usize, Assessment)>,
    pub uncertainties: Vec<(usize, Uncertainty)>,
    /// The models that have their own forms, and their parameters.
    pub models: Vec<(usize, Model)>,
    pub parameters: Vec<(usize, Vec<Parameter>)>,
}

impl ResultChunk<'_> {
    pub fn is_pending(&self, fit: usize) -> bool {
        self.status[fit - self.fits.start] == BatchStatus::Skipped
    }

    pub fn get_parameter_columns(&mut self, fit: usize) -> &mut [f64] {
        &mut self.get_row(fit)[MEASURES.len()..]
    }

    pub fn store_outcome(&mut self, fit: usize, status: Status, measures: [f64; 4], details: FitDetails) {
        self.status[fit - self.fits.start] = status.into();
        self.get_row(fit)[..MEASURES.len()].copy_from_slice(&measures);
        if status != Status::Converged {
            self.extras.assessments.push((fit, build_assessment(status, &details.findings)));
        }
        if !details.findings.is_empty() {
            let notes: Vec<String> = details.findings.iter().map(Finding::format_note).collect();
            self.extras.notes.push((fit, notes.join(" ")));
        }
        if details != FitDetails::default() {
            self.extras.details.push((fit, details));
        }
    }

    /// Stores a model of the common form, whose guard has this `floor` or 0.
    pub fn store_natural(&mut self, fit: usize, natural: &[f64], floor: f64, index_range: Option<[f64; 2]>) {
        let index = fit - self.fits.start;
        let numbers = &mut self.numbers[index * (natural.len() + 1)..];
        numbers[..natural.len()].copy_from_slice(natural);
        numbers[natural.len()] = floor;
        self.index_ranges[2 * index..][..2].copy_from_slice(&index_range.unwrap_or([f64::NAN; 2]));
    }

    pub fn store_record(
        &mut self,
        fit: usize,
        record: FitRecord,
        errors: Option<(Inference, Uncertainty)>,
        form: Option<&Form>,
    ) {
        let FitRecord { status, measures, model, details } = record;
        let (inference, uncertainty) = errors.unzip();
        let inferred = inference.map(|inference| inference.parameters);
        self.extras.uncertainties.extend(uncertainty.map(|uncertainty| (fit, uncertainty)));
        match form {
            Some(form) => self.store_in_form(fit, &model, inferred, form),
            None => {
                self.extras.parameters.push((fit, inferred.unwrap_or_else(|| details.list_parameters(&model))));
                self.extras.models.push((fit, Model { uncertainty: None, assessment: None, ..model }));
            }
        }
        self.store_outcome(fit, status, measures, details);
    }

    pub fn store_failure(&mut self, fit: usize, row_count: usize, note: String) {
        self.status[fit - self.fits.start] = BatchStatus::Failed;
        self.get_row(fit)[0] = row_count as f64;
        self.extras.notes.push((fit, note));
    }

    /// Turns an error of one fit into its status, and returns an error that concerns the whole batch.
    pub fn store_if_failed(&mut self, fit: usize, count_rows: impl Fn() -> usize, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) | Err(Error::Interrupted | Error::Memory(_)) => outcome,
            Err(error) => {
                self.store_failure(fit, count_rows(), printable(&error.to_string()));
                Ok(())
            }
        }
    }

    fn store_in_form(&mut self, fit: usize, model: &Model, inferred: Option<Vec<Parameter>>, form: &Form) {
        self.store_natural(
            fit,
            &form.extract_natural(model),
            model.guard.map_or(0.0, |guard| guard.floor),
            model.index_range,
        );
        let depth = self.depth;
        // A plain neuron lists only the parameters that were fitted, in the same order.
        let mut listed = inferred.iter().flatten().peekable();
        for (columns, (name, estimate)) in
            self.get_parameter_columns(fit).chunks_mut(depth).zip(form.list_estimates(model))
        {
            let unlisted = if inferred.is_some() {
                [estimate, 0.0, estimate, estimate]
            } else {
                [estimate, f64::NAN, f64::NAN, f64::NAN]
            };
            columns.copy_from_slice(&listed.next_if(|it| it.name == name).map_or(unlisted, list_columns)[..depth]);
        }
    }

    fn get_row(&mut self, fit: usize) -> &mut [f64] {
        &mut self.table[(fit - self.fits.start) * self.width..][..self.width]
    }
}

/// The estimate, the standard error and the ends of the interval.
pub(super) fn list_columns(parameter: &Parameter) -> [f64; 4] {
    [Some(parameter.estimate), parameter.stderr, parameter.low, parameter.high].map(|it| it.unwrap_or(f64::NAN))
}
