//! Many fits at once: one for each group of rows, for each target, or both.
//!
//! Each is the fit that it would be alone. Two evaluators minimize many losses together: curves of one input in SIMD
//! lanes, and targets that share many inputs by matrix products. Their numbers go to the same diagnosis as those of a
//! single fit, and any fit that needs a search or a further test is then made alone.

mod chunk;
mod fits;
mod global;
mod job;
mod lanes;
mod layer;
mod models;
mod predict;
mod rows;
mod sparse;
#[cfg(test)]
mod tests;

use serde::Deserialize;

pub use fits::{BatchStatus, Fits};
pub use models::Models;
pub use predict::PredictionTally;
pub use rows::{Batch, Labels};

use crate::error::ensure;
use crate::{Activation, Errors, Options, Result, Runner, Spec};
use job::Job;

/// What is asked of a batch, beside the model and the method of each fit.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BatchOptions {
    /// The parameters that have one value in all the fits.
    pub shared: Vec<String>,
    /// The kind of standard errors, if any are requested.
    pub errors: Option<Errors>,
    /// The confidence level of the intervals.
    pub level: f64,
}

impl BatchOptions {
    /// Shares the parameters with these `names` among all the fits.
    pub fn with_shared(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { shared: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Asks for errors of this kind.
    pub fn with_errors(self, errors: Errors) -> Self {
        Self { errors: Some(errors), ..self }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.level > 0.0 && self.level < 1.0, "the level must lie between 0 and 1, not {}", self.level);
        Ok(())
    }
}

impl Default for BatchOptions {
    fn default() -> Self {
        Self { shared: Vec::new(), errors: None, level: 0.95 }
    }
}

impl Spec {
    /// Fits each part of a batch. One that cannot be fitted has the status `Failed`. If the work is cancelled, the fits
    /// that are finished are kept.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    /// use oneuron::batch::{Batch, BatchOptions};
    /// use oneuron::{Options, Runner, Spec};
    ///
    /// let time = array![[0.0], [1.0], [2.0], [3.0], [5.0], [8.0]];
    /// let signals = Array2::from_shape_fn((6, 100), |(i, k)| f64::exp(-time[[i, 0]] / (1 + k) as f64));
    /// let batch = Batch::new(time.view(), signals.view())?;
    /// let spec = Spec::new("decay".parse()?);
    /// let fits = spec.fit_many(&batch, &BatchOptions::default(), &Options::default(), &Runner::default())?;
    /// assert!((fits.column("tau").unwrap()[41] - 42.0).abs() < 1e-6);
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn fit_many(
        &self,
        batch: &Batch,
        batch_options: &BatchOptions,
        options: &Options,
        runner: &Runner,
    ) -> Result<Fits> {
        fit_best_many(batch, std::slice::from_ref(&self.activation), self, batch_options, options, runner)
    }
}

/// Runs [`fit_best`](crate::selection::fit_best) on each part of a batch, so that each has its own winner.
pub fn fit_best_many(
    batch: &Batch,
    activations: &[Activation],
    spec: &Spec,
    batch_options: &BatchOptions,
    options: &Options,
    runner: &Runner,
) -> Result<Fits> {
    let job = Job::new(batch, activations, spec, batch_options, options)?;
    if batch_options.shared.is_empty() { job.fit_all(runner) } else { global::fit_all(&job, runner) }
}

impl Fits {
    /// The fits from index `first` on, which were made on `batch`, with the errors that `batch_options` ask for.
    /// Nothing is refitted. It fails if the rows have changed since.
    pub fn with_errors(
        &self,
        first: usize,
        batch: &Batch,
        batch_options: &BatchOptions,
        runner: &Runner,
    ) -> Result<Self> {
        let options = Options::default();
        let job = Job::resume(&self.models, batch, batch_options, &options)?;
        ensure!(first.saturating_add(batch.len()) <= self.status.len(), "the batch has more fits than were made");
        let mut fits = match batch_options.shared.is_empty() {
            true => job.add_errors(self, first, runner)?,
            false => global::add_errors(&job, self, runner)?,
        };
        fits.is_comparison = self.is_comparison;
        Ok(fits)
    }
}
