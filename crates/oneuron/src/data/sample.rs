//! Rows in memory with random access: all the rows of a fit, or a copy of a subset.

use std::borrow::Cow;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::source::Totals;
use super::{Data, Inputs, Rows, Source, Targets, split_into_chunks};
use crate::math::random::Rng;
use crate::math::vector::gather_entries;
use crate::{Error, Result, Runner};

/// The maximum number of values fetched from shards in one request.
const MAX_FETCHED_VALUES: usize = 1 << 24;
/// The maximum number of values for which a copy is cheap relative to a fit.
pub(super) const MAX_CHEAP_COPY_VALUES: usize = 1 << 22;
/// The maximum number of values for which full passes are too fast for a pilot to save time.
const MAX_VALUES_WITHOUT_PILOT: usize = 1 << 21;

pub(crate) struct Sample<'a>(pub(super) Data<'a>);

/// A dense copy of some rows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CopiedRows {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    pub counts: Option<Vec<f64>>,
}

impl CopiedRows {
    pub fn append(&mut self, partial: Self) {
        self.x.extend(partial.x);
        self.y.extend(partial.y);
        for (column, partial) in [(&mut self.weights, partial.weights), (&mut self.counts, partial.counts)] {
            if let Some(partial) = partial {
                column.get_or_insert_default().extend(partial);
            }
        }
    }
}

impl Rows<'_> {
    pub(super) fn copy_selected_rows(&self, rows: &[usize], runner: &Runner) -> Result<CopiedRows> {
        let columns = self.x.columns();
        let mut x = vec![0.0; rows.len() * columns];
        let block_size = split_into_chunks(rows.len(), 4 * columns, 0).next().map_or(1, |rows| rows.len());
        runner.map(rows.chunks(block_size).zip(x.chunks_mut(block_size * columns)), |(rows, copy)| {
            self.x.gather(rows, copy);
            Ok::<_, Error>(())
        })?;
        let [weights, counts] = [self.weights, self.counts].map(|column| Some(gather_entries(column?, rows)));
        let y = rows.iter().map(|&row| self.y.get(row)).collect();
        Ok(CopiedRows { x, y, weights, counts })
    }
}

impl<'a> Source<'a> {
    /// All the rows, if they are in memory.
    pub fn in_memory(&self) -> Option<Sample<'a>> {
        let Rows { x, y, weights, counts } = self.local_rows;
        self.remote.is_none().then(|| {
            self.build_sample_from_parts(x.into(), y.into(), weights.map(Cow::from), counts.map(Cow::from), self.totals)
        })
    }

    /// All the rows if they are in memory, and otherwise as many as can be fetched.
    pub fn load_max_rows(&self, rng: &mut Rng, runner: &Runner) -> Result<Sample<'a>> {
        self.in_memory().map_or_else(|| self.draw_sample(self.max_sample_rows().max(2), rng, runner), Ok)
    }

    /// One random row from each of `count` equal strata, so that sorted rows are still covered evenly.
    pub fn draw_sample(&self, count: usize, rng: &mut Rng, runner: &Runner) -> Result<Sample<'a>> {
        let has_zero_weight_rows = self.remote.is_none() && self.positive_weight_row_count() < self.row_count();
        let candidates = has_zero_weight_rows.then(|| self.local_rows.list_positive_weight_rows());
        let total = candidates.as_ref().map_or(self.row_count(), Vec::len);
        let count = count.min(total);
        let indices = (0..count).map(|k| rng.random_range(k * total / count..(k + 1) * total / count));
        let rows: Vec<usize> = indices.map(|index| candidates.as_ref().map_or(index, |rows| rows[index])).collect();
        Ok(self.build_sample(self.copy_selected_rows(&rows, runner)?))
    }

    /// A copy of the rows with positive weight, which borrows only the column `names`.
    pub fn copy_rows<'b>(&self, names: &'b [String], runner: &Runner) -> Result<Sample<'b>> {
        let copy = self.copy_selected_rows(&self.local_rows.list_positive_weight_rows(), runner)?;
        Ok(self.build_sample_with_names(copy, Some(names)))
    }

    /// The maximum row count of a sample. Samples are dense, so it is 0 for sparse data in memory.
    pub fn max_sample_rows(&self) -> usize {
        match self.remote {
            Some(_) => MAX_FETCHED_VALUES / (self.column_count() + 2),
            None if self.local_rows.x.is_sparse() => 0,
            None => self.row_count(),
        }
    }

    /// The minimum row count of a sample. It is nonzero for large shards, which have no pilot and expensive passes.
    pub fn min_sample_rows(&self) -> usize {
        let columns = self.column_count();
        let is_pass_expensive = self.remote.is_some() && self.is_large();
        if is_pass_expensive { (100 * columns).max((self.row_count() / 64).min((1 << 20) / columns)) } else { 0 }
    }

    /// A row subset for approaching a minimum before full passes. Its Gram matrix costs about one full pass.
    pub fn select_pilot_rows(&self) -> Option<Self> {
        // A zero-weight row may hold arbitrary values, which would corrupt the pilot's parameter transform.
        let should_use_pilot =
            self.is_large() && self.remote.is_none() && self.positive_weight_row_count() == self.row_count();
        should_use_pilot.then(|| self.thin_rows(self.row_count() / (self.column_count() / 16).max(8)))
    }

    fn is_large(&self) -> bool {
        self.row_count().saturating_mul(self.column_count()) > MAX_VALUES_WITHOUT_PILOT
    }

    /// Copies the rows with indices `rows`, which must be ascending for sharded data.
    pub(super) fn copy_selected_rows(&self, rows: &[usize], runner: &Runner) -> Result<CopiedRows> {
        match self.remote {
            Some(remote) => remote.fetch_rows(rows, runner),
            None => self.local_rows.copy_selected_rows(rows, runner),
        }
    }

    /// Wraps `copy`, a subset of these rows, as a sample.
    pub(super) fn build_sample(&self, copy: CopiedRows) -> Sample<'a> {
        self.build_sample_with_names(copy, self.names)
    }

    fn build_sample_with_names<'b>(&self, mut copy: CopiedRows, names: Option<&'b [String]>) -> Sample<'b> {
        for column in [&mut copy.weights, &mut copy.counts] {
            column.take_if(|values| values.iter().all(|&value| value == 1.0));
        }
        // Totals count occurrences only among rows that have weights.
        if copy.counts.is_some() {
            copy.weights.get_or_insert_with(|| vec![1.0; copy.y.len()]);
        }
        let rows = copy.y.len();
        let totals = Totals::new(rows, copy.weights.as_deref(), copy.counts.as_deref());
        let columns = copy.x.len() / rows;
        let x = Inputs::owned(copy.x, rows, columns);
        let [weights, counts] = [copy.weights, copy.counts].map(|column| column.map(Cow::from));
        let y = Targets::owned(copy.y);
        let roles = self.roles.to_vec();
        Sample(Data { x, y, weights, counts, roles, names, rounding: self.rounding, totals, remote: None })
    }

    fn build_sample_from_parts(
        &self,
        x: Inputs<'a>,
        y: Targets<'a>,
        weights: Option<Cow<'a, [f64]>>,
        counts: Option<Cow<'a, [f64]>>,
        totals: Totals,
    ) -> Sample<'a> {
        let Self { names, rounding, .. } = *self;
        Sample(Data { x, y, weights, counts, roles: self.roles.to_vec(), names, rounding, totals, remote: None })
    }
}

impl Sample<'_> {
    pub fn rows(&self) -> Rows<'_> {
        self.0.local_rows()
    }

    pub fn source(&self) -> Source<'_> {
        self.0.source()
    }

    /// A copy of some columns, without their names.
    pub fn with_columns(&self, columns: &[usize]) -> Sample<'_> {
        let rows = self.rows();
        self.with_inputs((0..rows.len()).flat_map(|i| columns.iter().map(move |&j| rows.x.get(i, j))).collect())
    }

    /// A copy with the unnamed, row-major inputs `x`.
    pub fn with_inputs(&self, x: Vec<f64>) -> Sample<'_> {
        let rows = self.rows();
        let copy = CopiedRows {
            x,
            y: rows.y.to_vec(),
            weights: rows.weights.map(Vec::from),
            counts: rows.counts.map(Vec::from),
        };
        Source { names: None, ..self.source() }.build_sample(copy)
    }

    /// The same rows with other targets.
    pub fn replace_targets(self, y: Vec<f64>) -> Self {
        Self(Data { y: Targets::owned(y), ..self.0 })
    }

    /// The same rows with their counts replaced by `counts`. Inputs and targets are not copied.
    pub fn with_counts(&self, counts: Vec<f64>) -> Sample<'_> {
        let rows = self.rows();
        let weight = |(row, &count): (usize, &f64)| {
            if count > 0.0 && rows.weight(row) > 0.0 { rows.weight(row) / rows.count(row) * count } else { 0.0 }
        };
        let weights: Vec<f64> = counts.iter().enumerate().map(weight).collect();
        let totals = Totals::new(rows.len(), Some(&weights), Some(&counts));
        self.source().build_sample_from_parts(
            rows.x.into(),
            rows.y.into(),
            Some(weights.into()),
            Some(counts.into()),
            totals,
        )
    }
}
