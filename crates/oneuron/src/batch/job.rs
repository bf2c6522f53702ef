//! One request on every part of a batch: the choice of an evaluator, the fits that are made alone, and the errors.

use super::chunk::{FitRecord, ResultChunk};
use super::lanes::{self, LanesEvaluator};
use super::layer::{self, LayerEvaluator};
use super::{Batch, BatchOptions, BatchStatus, Fits, Models};
use crate::diagnostics::Diagnosis;
use crate::error::ensure;
use crate::fit::{FitDetails, compute_errors};
use crate::math::vector::{dot, weighted_mean};
use crate::model::form::Form;
use crate::model::{Neurons, find_columns};
use crate::selection::fit_best;
use crate::{Activation, Data, Error, Model, Options, Result, Runner, Spec};

/// There are at least this many tasks if the fits allow, so that the threads finish together.
const MIN_TASKS: usize = 64;
/// The most fits in a task that makes each alone.
const MAX_SINGLE_FITS: usize = 16;

pub(super) struct Job<'a> {
    pub batch: &'a Batch<'a>,
    /// More than one are compared.
    pub activations: &'a [Activation],
    /// The model of the first of them, as it was given and with nothing left implicit.
    pub spec: Spec,
    pub resolved: Spec,
    /// That of every fit, unless their activations or their numbers of terms differ.
    pub form: Option<Form>,
    /// What all the models have in common.
    pub template: Model,
    pub options: &'a Options,
    pub batch_options: &'a BatchOptions,
}

/// An evaluator of many losses at once.
pub(super) enum BatchEvaluator<'a> {
    Lanes(Box<LanesEvaluator<'a>>),
    Layer(Box<LayerEvaluator<'a>>),
}

/// A minimum that such an evaluator found, with the diagnosis of its statistics.
pub(super) struct BatchMinimum<'a> {
    /// The row count, the RSS, R² and the deviance.
    pub measures: [f64; 4],
    pub natural: &'a [f64],
    pub index_range: [f64; 2],
    pub diagnosis: Diagnosis,
}

impl BatchEvaluator<'_> {
    /// Stores the fits that need neither a search nor a test that reads their rows again.
    pub fn fit(&self, chunk: &mut ResultChunk, runner: &Runner) -> Result<()> {
        match self {
            Self::Lanes(lanes) => lanes.fit(chunk, runner),
            Self::Layer(layer) => layer.fit(chunk, runner),
        }
    }
}

impl<'a> Job<'a> {
    /// Fails for whatever would fail every fit.
    pub fn new(
        batch: &'a Batch,
        activations: &'a [Activation],
        spec: &Spec,
        batch_options: &'a BatchOptions,
        options: &'a Options,
    ) -> Result<Self> {
        ensure!(!activations.is_empty(), "there is no activation to fit");
        batch_options.check()?;
        let spec = Spec { activation: activations[0].clone(), ..spec.clone() };
        let features = batch.list_names();
        let roles = batch.list_roles();
        let is_comparison = activations.len() > 1;
        let resolved = match is_comparison {
            true => crate::selection::list_candidates(activations, &spec, &features, &roles)?.swap_remove(0),
            false => spec.clone(),
        }
        .resolve(&roles)?;
        resolved.check()?;
        options.check(&resolved, features.len())?;
        let form = match Form::new(&resolved, &features) {
            _ if spec.neurons == Neurons::Auto || is_comparison => None,
            Err(error) if resolved.needs_form() => return Err(error),
            form => form.ok().filter(|_| !resolved.learns_links()),
        };
        let template = Model {
            logs: find_columns(&spec.log, &features)?,
            roles,
            settings: Some(resolved.settings()),
            features,
            ..Model::without_features(&resolved.activation, Vec::new())
        };
        Ok(Self { batch, activations, spec, resolved, form, template, options, batch_options })
    }

    /// The job that made some `models`, for adding their errors.
    pub fn resume(
        models: &'a Models,
        batch: &'a Batch,
        batch_options: &'a BatchOptions,
        options: &'a Options,
    ) -> Result<Self> {
        batch_options.check()?;
        let template = models.template.clone();
        ensure!(
            template.features == batch.list_names() && template.roles == batch.list_roles(),
            "the fits were made on other columns"
        );
        let activations = std::slice::from_ref(&models.template.activation);
        let spec = models.get_spec();
        Ok(Self {
            batch,
            activations,
            resolved: spec.clone(),
            spec,
            form: models.build_form()?,
            template,
            options,
            batch_options,
        })
    }

    /// Both evaluators minimize squares, with the default search, on the columns as they are.
    pub fn select_evaluator(&self, runner: &Runner) -> Result<Option<BatchEvaluator<'_>>> {
        let Options { solver, effort, start, .. } = self.options;
        let is_default_search = *solver == Default::default() && *effort <= 1.0 && start.is_none();
        let is_least_squares = self.resolved.loss == Default::default() && !self.resolved.is_penalised();
        let is_supported = is_default_search && is_least_squares && self.spec.log.is_empty();
        let Some(form) = self.form.as_ref().filter(|_| is_supported) else { return Ok(None) };
        if let Some(lanes) = LanesEvaluator::new(self, form) {
            return Ok(Some(BatchEvaluator::Lanes(lanes.into())));
        }
        Ok(LayerEvaluator::new(self, form, runner)?.map(|layer| BatchEvaluator::Layer(layer.into())))
    }

    pub fn fit_all(&self, runner: &Runner) -> Result<Fits> {
        let evaluator = self.select_evaluator(&runner.unreported())?;
        let task_size = match &evaluator {
            Some(BatchEvaluator::Layer(_)) => layer::TASK_SIZE,
            Some(BatchEvaluator::Lanes(_)) => self.select_task_size(lanes::MAX_TASK_SIZE),
            None => self.select_task_size(MAX_SINGLE_FITS),
        };
        runner.stage("fitting");
        Fits::collect(self, task_size, runner, |chunk, runner| {
            evaluator.iter().try_for_each(|evaluator| evaluator.fit(chunk, runner))?;
            for fit in chunk.fits.clone() {
                if chunk.is_pending(fit) {
                    self.fit_alone(fit, chunk, runner)?;
                }
            }
            Ok(())
        })
    }

    /// See [`Fits::with_errors`].
    pub fn add_errors(&self, previous: &Fits, first: usize, runner: &Runner) -> Result<Fits> {
        self.copy_fits(previous, first, runner, |fit, record, chunk, runner| {
            self.batch.with_data(fit, |data| {
                check_same_rows(&record, data, runner)?;
                self.store_with_errors(fit, record, data, chunk, runner)
            })
        })
    }

    /// Copies the failures among the `previous` fits from index `first` on, and passes the others to `store`.
    pub fn copy_fits(
        &self,
        previous: &Fits,
        first: usize,
        runner: &Runner,
        store: impl Fn(usize, FitRecord, &mut ResultChunk, &Runner) -> Result<()> + Sync,
    ) -> Result<Fits> {
        Fits::collect(self, self.select_task_size(MAX_SINGLE_FITS), runner, |chunk, runner| {
            for fit in chunk.fits.clone() {
                runner.check()?;
                match previous.get_record(self.form.as_ref(), first + fit) {
                    Some(record) => store(fit, record, chunk, runner)?,
                    None if previous.status[first + fit] == BatchStatus::Skipped => {}
                    None => chunk.store_failure(
                        fit,
                        self.batch.iter_complete_rows(fit).count(),
                        previous.notes[&(first + fit)].clone(),
                    ),
                }
            }
            Ok(())
        })
    }

    /// Stores a `minimum`, whose reported quantities have these `values`.
    pub fn store_minimum(
        &self,
        fit: usize,
        minimum: BatchMinimum,
        values: impl Iterator<Item = f64>,
        chunk: &mut ResultChunk,
        runner: &Runner,
    ) -> Result<()> {
        let BatchMinimum { measures, natural, index_range, diagnosis } = minimum;
        let Diagnosis { status, findings, undetermined } = diagnosis;
        let details = FitDetails { findings, undetermined, ..FitDetails::default() };
        let (Some(_), Some(form)) = (self.batch_options.errors, &self.form) else {
            chunk.store_outcome(fit, status, measures, details);
            chunk.store_natural(fit, natural, 0.0, Some(index_range));
            chunk.get_parameter_columns(fit).iter_mut().zip(values).for_each(|(entry, value)| *entry = value);
            return Ok(());
        };
        let model = super::models::build_model(&self.template, form, natural, 0.0, Some(index_range))?;
        let record = FitRecord { status, measures, model, details };
        self.batch.with_data(fit, |data| self.store_with_errors(fit, record, data, chunk, runner))
    }

    fn select_task_size(&self, max_size: usize) -> usize {
        (self.batch.len() / MIN_TASKS).clamp(1, max_size)
    }

    fn fit_alone(&self, fit: usize, chunk: &mut ResultChunk, runner: &Runner) -> Result<()> {
        runner.check()?;
        let outcome = self.batch.with_data(fit, |data| {
            let record = fit_best(data, self.activations, &self.spec, self.options, runner)?.into();
            self.store_with_errors(fit, record, data, chunk, runner)
        });
        chunk.store_if_failed(fit, || self.batch.iter_complete_rows(fit).count(), outcome)
    }

    fn store_with_errors(
        &self,
        fit: usize,
        mut record: FitRecord,
        data: &Data,
        chunk: &mut ResultChunk,
        runner: &Runner,
    ) -> Result<()> {
        let BatchOptions { errors, level, .. } = *self.batch_options;
        let outcome =
            errors.map(|errors| compute_errors(&record.model, &mut record.details, data, errors, level, runner));
        // A fit whose errors cannot be computed is still a fit.
        let errors = match outcome.transpose() {
            Err(error @ (Error::Interrupted | Error::Memory(_))) => return Err(error),
            outcome => outcome.unwrap_or_default(),
        };
        chunk.store_record(fit, record, errors, self.form.as_ref());
        Ok(())
    }
}

/// Fails unless the model has its recorded residual sum of squares on `data`.
pub(super) fn check_same_rows(record: &FitRecord, data: &Data, runner: &Runner) -> Result<()> {
    /// The tolerance on the norm of the residuals, relative to that of the centered targets and of the targets.
    const TOLERANCES: [f64; 2] = [1e-5, 1e-12];
    let [row_count, rss, ..] = record.measures;
    let sample = data.source().in_memory().expect("the rows of a batch are in memory");
    let rows = sample.rows();
    let targets = rows.y.standardised(0.0, 1.0);
    let weights: Vec<f64> = (0..rows.len()).map(|row| rows.weight(row)).collect();
    let measure_distance = |means: &[f64]| {
        let square = |row: usize| if weights[row] > 0.0 { (targets[row] - means[row]).powi(2) } else { 0.0 };
        dot(&weights, &Vec::from_iter((0..rows.len()).map(square))).sqrt()
    };
    let norms = [weighted_mean(&targets, &weights), 0.0].map(|level| measure_distance(&vec![level; rows.len()]));
    let change = measure_distance(&record.model.predict(rows.x, runner)?) - rss.sqrt();
    let has_changed =
        row_count != rows.len() as f64 || change.abs() > dot(&TOLERANCES, &norms) + TOLERANCES[0] * rss.sqrt();
    ensure!(!has_changed, "the rows have changed since they were fitted; ask for errors together with the fits");
    Ok(())
}
