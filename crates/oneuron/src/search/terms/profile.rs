//! Rows along one direction, pooled into groups of neighbours.

use crate::data::{Rows, is_log_of_zero};
use crate::math::order::argsort;
use crate::math::vector::find_min_max;
use crate::search::bins::Bins;

pub(super) struct Profile {
    pub bins: Bins,
    pub positions: Vec<f64>,

    /// The minimum and the maximum position of a row, excluding doses of 0.
    pub range: [f64; 2],
    /// The median and the minimum distance between neighbouring groups.
    pub median_gap: f64,
    pub min_gap: f64,
    /// Whether no two distinct positions share a group.
    pub is_complete: bool,
}

impl Profile {
    /// Pools `rows` into at most about `group_count` groups by `positions`. Rows at one position stay together.
    pub fn new(positions: &[f64], rows: Rows, group_count: usize) -> Self {
        let mut sorted = argsort(positions);
        sorted.retain(|&row| rows.weight(row) > 0.0);
        let is_new = |k: usize| k == sorted.len() || positions[sorted[k]] != positions[sorted[k - 1]];
        let distinct: Vec<usize> = (1..=sorted.len()).filter(|&k| is_new(k)).collect();
        let is_zero = |end: usize| is_log_of_zero(positions[sorted[end - 1]]);
        let closes_group = |k: usize| (k + 1) * group_count / distinct.len() > k * group_count / distinct.len();
        let ends: Vec<usize> =
            (0..distinct.len()).filter(|&k| closes_group(k) || is_zero(distinct[k])).map(|k| distinct[k]).collect();

        let is_complete = ends.len() == distinct.len();
        let bins = Bins::new(&sorted, ends, |row| rows.weight(row));
        let [low, high] =
            find_min_max(sorted.iter().map(|&row| positions[row]).filter(|&position| !is_log_of_zero(position)));
        let mut profile = Self {
            is_complete,
            positions: bins.compute_means(positions),
            bins,
            range: if high > low { [low, high] } else { [-1.0, 1.0] },
            median_gap: 0.0,
            min_gap: 0.0,
        };

        let mut gaps: Vec<f64> =
            profile.positions.array_windows().map(|[a, b]| b - a).filter(|&gap| !is_log_of_zero(gap)).collect();
        if gaps.is_empty() {
            gaps.push(profile.length());
        }
        let middle = gaps.len() / 2;
        profile.min_gap = find_min_max(gaps.iter().copied())[0];
        profile.median_gap = *gaps.select_nth_unstable_by(middle, f64::total_cmp).1;
        profile
    }

    pub fn length(&self) -> f64 {
        self.range[1] - self.range[0]
    }

    /// The weighted mean of the products of two pooled vectors.
    pub fn compute_inner_product(&self, a: &[f64], b: &[f64]) -> f64 {
        self.bins.weights.iter().zip(a).zip(b).map(|((weight, a), b)| weight * a * b).sum()
    }
}
