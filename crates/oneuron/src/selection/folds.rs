//! Five-fold cross-validation. A fold is a set of counts, so rows are copied only where that is cheap.

use oneuron_kernels::Criterion;
use rand::seq::SliceRandom;

use crate::data::{Rows, Sample, split_into_blocks, split_into_chunks};
use crate::math::vector::{add_multiple, dot, mean, subtract_mean, sum};
use crate::problem::{Problem, RngStream};
use crate::{Error, Model, Result, Runner};

const FOLD_COUNT: usize = 5;
pub(super) const MIN_CV_ROWS: usize = 2 * FOLD_COUNT;
/// The held-out rows of a block of `BLOCK_SIZE` values stay in cache while each model is scored on them.
const BLOCK_SIZE: usize = 1 << 17;
/// A fit of fewer than `MIN_PARALLEL_FIT_SIZE` values is single-threaded, so the folds run in parallel instead.
const MIN_PARALLEL_FIT_SIZE: usize = 200_000;

/// One subset of the partition of the rows.
pub(super) struct Fold<'a> {
    all: &'a Sample<'a>,
    /// How many occurrences of each row it holds.
    counts: Vec<f64>,
    pub runner: &'a Runner<'a>,
}

impl Fold<'_> {
    pub fn build_held_out_sample(&self) -> Sample<'_> {
        self.all.with_counts(self.counts.clone())
    }

    /// Calls `callback` on `problem` restricted to the rows outside this fold.
    pub fn with_training_rows<T>(&self, problem: &Problem, callback: impl FnOnce(&Problem) -> Result<T>) -> Result<T> {
        let rows = self.all.rows();
        let training = self.all.with_counts(
            self.counts.iter().enumerate().map(|(row, held_out_count)| rows.count(row) - held_out_count).collect(),
        );
        let copy = training.source().without_zero_weight_rows(self.runner)?;
        let mut buffer = Vec::new();
        let source = copy.as_ref().unwrap_or(&training).source().with_column_major_copy(&mut buffer);
        callback(&Problem { source, runner: self.runner, ..*problem })
    }

    /// For each model, the fold's contribution to the mean deviance. It is infinite if the model is not finite there.
    pub fn compute_losses(&self, models: &[Model], criterion: Criterion) -> Result<Vec<f64>> {
        let held_out = self.build_held_out_sample();
        let rows = held_out.rows();
        let single_threaded = &self.runner.within_task();
        let block_row_count = (BLOCK_SIZE / rows.x.row_length().max(1)).max(rows.x.cached_rows());
        let score_chunk = |chunk| {
            let mut sums = vec![0.0; models.len()];
            for block in split_into_blocks(chunk, block_row_count) {
                let copy = held_out.source().block(block.clone()).without_zero_weight_rows(single_threaded)?;
                let block = copy.as_ref().map_or(rows.block(block), Sample::rows);
                for (sum, model) in sums.iter_mut().zip(models) {
                    *sum += compute_deviance(model, criterion, block);
                }
            }
            Ok::<_, Error>(sums)
        };
        let mut sums = vec![0.0; models.len()];
        for part in self
            .runner
            .map(split_into_chunks(rows.len(), rows.x.row_length() + 16, 16 * rows.x.columns()), score_chunk)?
        {
            add_multiple(&mut sums, self.all.source().total_weight().recip(), &part);
        }
        Ok(sums.into_iter().map(|sum| if sum.is_finite() { sum } else { f64::INFINITY }).collect())
    }
}

fn compute_deviance(model: &Model, criterion: Criterion, rows: Rows) -> f64 {
    let means = model.predict_block(rows.x);
    let deviances = criterion.terms(&means, &rows.y.to_vec()).deviance.into_iter().enumerate();
    deviances.filter(|&(row, _)| rows.weight(row) > 0.0).map(|(row, deviance)| rows.weight(row) * deviance).sum()
}

/// Partitions the rows into folds, and calls `callback` on each. Sharded data are represented by a sample.
pub(super) fn for_each_fold<T: Send>(
    problem: &Problem,
    callback: impl Fn(&Fold) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let Problem { source, runner, .. } = *problem;
    let all = match source.in_memory() {
        Some(all) => all,
        None => {
            source.draw_sample(source.max_sample_rows() / 4, &mut problem.create_rng(RngStream::Fetching), runner)?
        }
    };
    let row_count = all.source().occurrence_count() as usize;
    if row_count < MIN_CV_ROWS {
        return Err(Error::TooFewRows { purpose: "cross-validation", needed: MIN_CV_ROWS, found: row_count });
    }
    // The shuffled rows' occurrences are assigned round-robin. `first_folds` has the fold of each row's first one.
    let rows = all.rows();
    let mut shuffled = rows.list_positive_weight_rows();
    shuffled.shuffle(&mut problem.create_rng(RngStream::Folds));
    let mut first_folds = vec![0_u8; rows.len()];
    let mut next_fold = 0;
    for row in shuffled {
        first_folds[row] = next_fold as u8;
        next_fold = (next_fold + rows.count(row) as usize % FOLD_COUNT) % FOLD_COUNT;
    }

    runner.stage("cross-validating");
    let is_small = rows.len() * rows.x.columns() < MIN_PARALLEL_FIT_SIZE;
    let outer_runner = if is_small { *runner } else { runner.with_threads(1) };
    let inner_runner = if is_small { runner.within_task() } else { runner.unreported() };
    outer_runner.map(0..FOLD_COUNT, |fold| {
        let count_in_fold = |(row, &first): (usize, &u8)| {
            let offset = (fold + FOLD_COUNT - usize::from(first)) % FOLD_COUNT;
            (rows.count(row) as usize).saturating_sub(offset).div_ceil(FOLD_COUNT) as f64
        };
        callback(&Fold {
            all: &all,
            counts: first_folds.iter().enumerate().map(count_in_fold).collect(),
            runner: &inner_runner,
        })
    })
}

/// The held-out losses of some candidates, fold by fold.
pub(super) struct Losses(pub Vec<Vec<f64>>);

impl Losses {
    fn get_fold_losses(&self, candidate: usize) -> Vec<f64> {
        self.0.iter().map(|losses| losses[candidate]).collect()
    }

    /// The mean deviance of a candidate on held-out rows.
    pub fn mean(&self, candidate: usize) -> f64 {
        sum(&self.get_fold_losses(candidate))
    }

    /// The standard error of that mean, over the folds.
    pub fn standard_error(&self, candidate: usize) -> f64 {
        compute_standard_error(&self.get_fold_losses(candidate)) * FOLD_COUNT as f64
    }

    /// Whether `candidate` is significantly better than `baseline`, by a one-sided paired t test at level 0.005.
    pub fn is_significantly_better(&self, candidate: usize, baseline: usize) -> bool {
        /// For four degrees of freedom.
        const CRITICAL_T: f64 = 4.604;
        let differences: Vec<f64> = self.0.iter().map(|losses| losses[baseline] - losses[candidate]).collect();
        mean(&differences) > CRITICAL_T * compute_standard_error(&differences)
    }
}

fn compute_standard_error(values: &[f64]) -> f64 {
    let deviations = subtract_mean(values);
    (dot(&deviations, &deviations) / (values.len() * (values.len() - 1)) as f64).sqrt()
}
