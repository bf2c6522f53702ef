//! The view of the rows that a fit uses, which exposes only their sizes.

use std::ops::Range;

use oneuron_kernels::{Matrix, Values};
use serde::{Deserialize, Serialize};

use super::shards::RemoteShards;
use super::thinning::Thinning;
use super::{Data, Role, default_name};
use crate::math::vector::sum;

/// Rows in memory or in shards. Values are read only through a [`Reduction`](super::Reduction) or a sample.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    /// All the rows, or a preview if they are sharded.
    pub(super) local_rows: Rows<'a>,
    pub(super) remote: Option<RemoteShards<'a>>,
    /// The rows that sums are taken over, if not all.
    pub(super) thinning: Option<Thinning>,
    pub(super) totals: Totals,
    pub(super) names: Option<&'a [String]>,
    pub roles: &'a [Role],
    /// The relative rounding of the inputs, and that of the targets.
    pub rounding: [f64; 2],
}

/// Consecutive rows in memory.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub x: Matrix<'a>,
    pub y: Values<'a>,
    /// The factor on each row's loss, including its count.
    pub weights: Option<&'a [f64]>,
    pub counts: Option<&'a [f64]>,
}

/// The row counts and the total weight of a set of rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Totals {
    pub rows: usize,
    pub rows_with_weight: usize,
    pub weight: f64,
    /// The sum of the counts of the rows with positive weight.
    pub occurrences: f64,
}

impl Totals {
    pub fn new(rows: usize, weights: Option<&[f64]>, counts: Option<&[f64]>) -> Self {
        let Some(weights) = weights else {
            return Self { rows, rows_with_weight: rows, weight: rows as f64, occurrences: rows as f64 };
        };
        let rows_with_weight = weights.iter().filter(|&&weight| weight > 0.0).count();
        let occurrences = match counts {
            Some(counts) => counts.iter().zip(weights).filter(|pair| *pair.1 > 0.0).map(|pair| pair.0).sum(),
            None => rows_with_weight as f64,
        };
        Self { rows, rows_with_weight, weight: sum(weights), occurrences }
    }

    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.rows_with_weight += other.rows_with_weight;
        self.weight += other.weight;
        self.occurrences += other.occurrences;
    }
}

impl Data<'_> {
    pub(crate) fn source(&self) -> Source<'_> {
        let Self { remote, totals, names, rounding, .. } = *self;
        Source { local_rows: self.local_rows(), remote, thinning: None, totals, names, roles: &self.roles, rounding }
    }
}

impl<'a> Source<'a> {
    /// The number of rows that a reduction reads.
    pub fn row_count(&self) -> usize {
        self.thinning.map_or(self.totals.rows, Thinning::row_count)
    }

    pub fn positive_weight_row_count(&self) -> usize {
        self.totals.rows_with_weight
    }

    /// The sum of the counts of the rows with positive weight.
    pub fn occurrence_count(&self) -> f64 {
        self.totals.occurrences
    }

    /// The number of observations: the total of the trials with `Role::Trials`, else the occurrence count.
    pub fn observation_count(&self) -> f64 {
        if self.has_role(Role::Trials) { self.totals.weight } else { self.totals.occurrences }
    }

    pub fn total_weight(&self) -> f64 {
        self.totals.weight
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn column_count(&self) -> usize {
        self.local_rows.x.columns()
    }

    /// The mean number of entries that a row stores.
    pub fn row_length(&self) -> usize {
        self.local_rows.x.row_length()
    }

    /// Whether O(column count) work per row is also O(stored entries per row).
    pub fn is_dense_enough(&self) -> bool {
        self.column_count() <= 100 + 4 * self.row_length()
    }

    pub fn column_name(&self, column: usize) -> String {
        self.names.map_or_else(|| default_name(column), |names| names[column].clone())
    }

    pub fn column_names(&self) -> Vec<String> {
        (0..self.column_count()).map(|column| self.column_name(column)).collect()
    }

    /// All the rows or, if they are in shards, the few that are held in memory.
    pub fn preview(&self) -> Rows<'a> {
        self.local_rows
    }

    /// At most `count` evenly spaced targets with their weights, for an initial estimate.
    pub fn sample_targets(&self, count: usize) -> Vec<(f64, f64)> {
        let rows = self.local_rows;
        (0..rows.len()).step_by(rows.len().div_ceil(count)).map(|i| (rows.y.get(i), rows.weight(i))).collect()
    }

    /// Some consecutive rows, which must be in memory.
    pub fn block(&self, rows: Range<usize>) -> Self {
        let local_rows = self.local_rows.block(rows);
        Self { local_rows, totals: Totals::new(local_rows.len(), local_rows.weights, local_rows.counts), ..*self }
    }

    /// Copies a small matrix into `buffer` in column-major order, which makes passes faster.
    pub fn with_column_major_copy(mut self, buffer: &'a mut Vec<f64>) -> Self {
        const MAX_COLUMNS: usize = 32;
        const MAX_VALUES: usize = 1 << 16;
        if self.remote.is_none()
            && self.column_count() <= MAX_COLUMNS
            && self.row_count() * self.column_count() <= MAX_VALUES
        {
            self.local_rows.x = self.local_rows.x.by_columns(buffer);
        }
        self
    }
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        self.y.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn count(&self, row: usize) -> f64 {
        self.counts.map_or(1.0, |counts| counts[row])
    }

    /// The indices of the rows with positive weight.
    pub fn list_positive_weight_rows(&self) -> Vec<usize> {
        (0..self.len()).filter(|&row| self.weight(row) > 0.0).collect()
    }

    /// Retains the entries of `values` whose rows have positive weight.
    pub fn retain_positive_weight(&self, values: &mut Vec<f64>) {
        if let Some(weights) = self.weights {
            let mut weights = weights.iter();
            values.retain(|_| weights.next().is_some_and(|&weight| weight > 0.0));
        }
    }

    pub fn block(&self, rows: Range<usize>) -> Self {
        Self {
            x: self.x.block(rows.clone()),
            y: self.y.slice(rows.clone()),
            weights: self.weights.map(|weights| &weights[rows.clone()]),
            counts: self.counts.map(|counts| &counts[rows]),
        }
    }
}
