//! The canonical form of a small fit's rows, whether they are sharded, have counts, or include zero weights.

use std::cmp::Ordering;

use super::sample::{CopiedRows, MAX_CHEAP_COPY_VALUES};
use super::{Sample, Source};
use crate::math::order::count_ties;
use crate::{Result, Runner};

/// Shards with fewer than max(`FETCH_ALL_ROW_LIMIT`, `FETCH_ALL_ROWS_PER_COLUMN` × column count) rows are fetched
/// entirely, because a search would read them all.
const FETCH_ALL_ROW_LIMIT: usize = 12_000;
const FETCH_ALL_ROWS_PER_COLUMN: usize = 450;
/// The maximum number of rows that are checked for duplicates.
const MAX_MERGED_ROWS: usize = 128;
/// A curve of one input is sorted if it has at most this many rows. Beyond that, the search works on a sample.
const MAX_SORTED_ROWS: usize = 16_384;

impl<'a> Source<'a> {
    /// A compact copy of the rows, unless they are already compact or too many. With a copy, all values are finite.
    pub fn compact_rows(&self, runner: &Runner) -> Result<Option<Sample<'a>>> {
        if self.remote.is_some() {
            let limit =
                FETCH_ALL_ROW_LIMIT.max(FETCH_ALL_ROWS_PER_COLUMN * self.column_count()).min(self.max_sample_rows());
            if self.row_count() >= limit {
                return Ok(None);
            }
            let fetched = self.build_sample(self.copy_selected_rows(&Vec::from_iter(0..self.row_count()), runner)?);
            let compact = fetched.source().build_compact_copy(runner)?;
            return Ok(Some(compact.map_or(fetched, |copy| self.build_sample(copy))));
        }
        Ok(self.build_compact_copy(runner)?.map(|copy| self.build_sample(copy)))
    }

    /// A copy of the rows with positive weight, if some rows have zero weight and a copy is cheap.
    pub fn without_zero_weight_rows(&self, runner: &Runner) -> Result<Option<Sample<'a>>> {
        let has_zero_weight_rows = (1..self.row_count()).contains(&self.positive_weight_row_count());
        if !has_zero_weight_rows || !self.is_cheap_to_copy(self.positive_weight_row_count() as f64) {
            return Ok(None);
        }
        Ok(Some(self.build_sample(self.copy_selected_rows(&self.local_rows.list_positive_weight_rows(), runner)?)))
    }

    fn is_cheap_to_copy(&self, rows: f64) -> bool {
        // A copy is dense, so sparse data have a lower limit.
        let limit = if self.local_rows.x.is_sparse() { MAX_CHEAP_COPY_VALUES / 64 } else { MAX_CHEAP_COPY_VALUES };
        self.remote.is_none() && rows * self.column_count() as f64 <= limit as f64
    }

    fn build_compact_copy(&self, runner: &Runner) -> Result<Option<CopiedRows>> {
        let kept_count = self.positive_weight_row_count();
        let copy = if let Some(merged) = self.merge_duplicate_rows(runner)? {
            merged
        } else if self.local_rows.counts.is_some() && self.is_cheap_to_copy(self.occurrence_count()) {
            self.expand_counts(runner)?
        } else if self.is_cheap_to_copy(kept_count as f64) && (kept_count < self.row_count() || self.needs_sorting()) {
            self.copy_selected_rows(&self.list_rows_in_order(), runner)?
        } else {
            return Ok(None);
        };
        // A non-finite value must be reported with its original row index. The summary detects one quickly.
        if self.summarise_columns(runner).is_err() {
            self.check_finite(runner)?;
        }
        Ok(Some(copy))
    }

    /// Whether the rows are put in a canonical order, so that the permutation tests do not depend on the given one.
    fn is_sortable(&self) -> bool {
        let max_rows = if self.column_count() == 1 { MAX_SORTED_ROWS } else { MAX_MERGED_ROWS };
        self.positive_weight_row_count() <= max_rows
    }

    fn needs_sorting(&self) -> bool {
        self.is_sortable() && !(1..self.row_count()).all(|row| self.compare_rows(row - 1, row).is_le())
    }

    /// The indices of the rows with positive weight, sorted if `is_sortable`.
    fn list_rows_in_order(&self) -> Vec<usize> {
        let rows = self.local_rows;
        let mut indices = rows.list_positive_weight_rows();
        if self.is_sortable() {
            indices.sort_by(|&a, &b| self.compare_rows(a, b).then(rows.weight(a).total_cmp(&rows.weight(b))));
        }
        indices
    }

    /// The lexicographic order of two rows, by their inputs and then their targets.
    fn compare_rows(&self, a: usize, b: usize) -> Ordering {
        let rows = self.local_rows;
        let cells = |i: usize| (0..self.column_count()).map(move |j| rows.x.get(i, j)).chain([rows.y.get(i)]);
        let mut orderings = cells(a).zip(cells(b)).map(|(a, b)| (a + 0.0).total_cmp(&(b + 0.0)));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Each row as many times as it occurred.
    fn expand_counts(&self, runner: &Runner) -> Result<CopiedRows> {
        let rows = self.local_rows;
        let repeats = |row: usize| std::iter::repeat_n(row, rows.count(row) as usize);
        let indices: Vec<usize> = self.list_rows_in_order().into_iter().flat_map(repeats).collect();
        let weights = indices.iter().map(|&row| rows.weight(row) / rows.count(row)).collect();
        Ok(CopiedRows { weights: Some(weights), counts: None, ..rows.copy_selected_rows(&indices, runner)? })
    }

    /// The distinct rows in sorted order, if they are too few to determine a neuron.
    ///
    /// Such rows can be fitted in many ways. This makes the choice among those the same whatever their order, and
    /// whether a row is weighted or repeated.
    fn merge_duplicate_rows(&self, runner: &Runner) -> Result<Option<CopiedRows>> {
        let rows = self.local_rows;
        let kept_count = self.positive_weight_row_count();
        if kept_count > MAX_MERGED_ROWS || !self.is_cheap_to_copy(kept_count as f64) {
            return Ok(None);
        }
        let max_parameters = self.column_count() + 3;
        let first_targets: Vec<f64> =
            rows.list_positive_weight_rows().into_iter().take(2 * max_parameters).map(|row| rows.y.get(row)).collect();
        if count_ties(&first_targets).len() > max_parameters {
            return Ok(None);
        }
        let sorted = self.list_rows_in_order();
        let groups: Vec<&[usize]> = sorted.chunk_by(|&a, &b| self.compare_rows(a, b).is_eq()).collect();
        if groups.len() > max_parameters {
            return Ok(None);
        }
        let first_rows: Vec<usize> = groups.iter().map(|group| group[0]).collect();
        let weights = groups.iter().map(|group| group.iter().map(|&row| rows.weight(row)).sum()).collect();
        let counts = groups.iter().map(|group| group.iter().map(|&row| rows.count(row)).sum()).collect();
        Ok(Some(CopiedRows {
            weights: Some(weights),
            counts: Some(counts),
            ..rows.copy_selected_rows(&first_rows, runner)?
        }))
    }
}
