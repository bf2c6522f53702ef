//! Rows in bins of neighbours along one direction, whose means stand for them in a scan.

use crate::math::vector::{scale_vector, sum};

pub(super) struct Bins {
    /// The rows in order, each with its fraction of its bin's weight.
    members: Vec<(usize, f64)>,
    /// The end index of each bin in `members`.
    ends: Vec<usize>,
    /// Each bin's fraction of the total weight.
    pub weights: Vec<f64>,
}

impl Bins {
    /// Splits the `sorted_rows`, which have positive weights, before each of the indices `ends`.
    pub fn new(sorted_rows: &[usize], ends: Vec<usize>, get_weight: impl Fn(usize) -> f64) -> Self {
        let mut members = Vec::with_capacity(sorted_rows.len());
        let mut weights = Vec::with_capacity(ends.len());
        for &end in &ends {
            let rows = &sorted_rows[members.len()..end];
            let weight: f64 = rows.iter().map(|&row| get_weight(row)).sum();
            members.extend(rows.iter().map(|&row| (row, get_weight(row) / weight)));
            weights.push(weight);
        }
        Self { members, ends, weights: scale_vector(sum(&weights).recip(), &weights) }
    }

    /// At most `max_count` bins, whose row counts differ by at most 1.
    pub fn with_equal_sizes(sorted_rows: &[usize], max_count: usize, get_weight: impl Fn(usize) -> f64) -> Self {
        let count = max_count.min(sorted_rows.len());
        Self::new(sorted_rows, (1..=count).map(|bin| bin * sorted_rows.len() / count).collect(), get_weight)
    }

    /// The weighted mean of each bin, given a value for each row.
    pub fn compute_means(&self, values: &[f64]) -> Vec<f64> {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        let mean = |(start, &end): (usize, &usize)| {
            self.members[start..end].iter().map(|&(row, fraction)| fraction * values[row]).sum()
        };
        starts.zip(&self.ends).map(mean).collect()
    }
}
