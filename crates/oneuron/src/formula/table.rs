//! Interpolation of a table by local polynomials, none of which spans a kink.

use std::ops::Range;

use crate::Result;
use crate::error::ensure;
use crate::math::roots::find_root;
use crate::math::vector::all_finite;

/// The number of rows in a stencil. A stencil with two fewer estimates the error.
const STENCIL_SIZE: usize = 6;
/// At a kink, the change of slope exceeds `KINK_RATIO` times that two rows away.
const KINK_RATIO: f64 = 8.0;

pub(super) struct Interpolant<'a> {
    z: &'a [f64],
    values: &'a [f64],
    /// Each kink or jump, with the first row after it.
    breaks: Vec<(f64, usize)>,
    /// About the largest error between the rows.
    pub error: f64,
}

impl<'a> Interpolant<'a> {
    pub fn new(z: &'a [f64], values: &'a [f64]) -> Result<Self> {
        ensure!(z.len() == values.len(), "the table has {} entries in `z`, but {} values", z.len(), values.len());
        ensure!(z.len() >= STENCIL_SIZE, "the table of an activation needs at least {STENCIL_SIZE} rows");
        ensure!(all_finite(z) && all_finite(values), "the table of an activation must be finite");
        ensure!(z.is_sorted_by(|a, b| a < b), "`z` in the table of an activation must be strictly increasing");
        let mut table = Self { z, values, breaks: Vec::new(), error: 0.0 };
        table.breaks = table.find_breaks();
        let midpoints = z.array_windows().map(|[a, b]| a.midpoint(*b));
        let gaps = midpoints.map(|z| (table.evaluate(z) - table.interpolate(z, STENCIL_SIZE - 2)).abs());
        table.error = gaps.fold(f64::MIN_POSITIVE, f64::max);
        Ok(table)
    }

    /// The ends, the breaks, and enough points between them to resolve every feature.
    pub fn collect_breakpoints(&self) -> Vec<f64> {
        let rows = self.z.iter().step_by(self.z.len().div_ceil(64).max(8)).chain(self.z.last());
        let mut cuts: Vec<f64> = rows.copied().chain(self.breaks.iter().map(|&(at, _)| at)).collect();
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        cuts
    }

    pub fn evaluate(&self, z: f64) -> f64 {
        self.interpolate(z, STENCIL_SIZE)
    }

    /// The value at `z` of the polynomial through the `count` nearest rows between the same two breaks.
    fn interpolate(&self, z: f64, count: usize) -> f64 {
        let after = self.breaks.partition_point(|&(at, _)| at <= z);
        let first = after.checked_sub(1).map_or(0, |k| self.breaks[k].1);
        let end = self.breaks.get(after).map_or(self.z.len(), |&(_, row)| row);
        let count = count.min(end - first);
        let start = self.z.partition_point(|&node| node < z).saturating_sub(count / 2).clamp(first, end - count);
        self.evaluate_lagrange(start..start + count, z)
    }

    fn evaluate_lagrange(&self, rows: Range<usize>, z: f64) -> f64 {
        let baseline = self.values[rows.start];
        let basis = |i: usize| {
            rows.clone().filter(|&j| j != i).map(|j| (z - self.z[j]) / (self.z[i] - self.z[j])).product::<f64>()
        };
        baseline + rows.clone().map(|i| (self.values[i] - baseline) * basis(i)).sum::<f64>()
    }

    fn find_breaks(&self) -> Vec<(f64, usize)> {
        let slopes: Vec<f64> =
            (1..self.z.len()).map(|i| (self.values[i] - self.values[i - 1]) / (self.z[i] - self.z[i - 1])).collect();
        let rounding = 1e-9 * slopes.iter().fold(0.0, |maximum, slope| slope.abs().max(maximum));
        // The change of slope at a row, and that at both ends of the gap before a row.
        let slope_change = |row: usize| (slopes[row] - slopes[row - 1]).abs();
        let interval_slope_change = |row: usize| slope_change(row - 1) + slope_change(row);
        let mut breaks: Vec<(f64, usize)> = Vec::new();
        for row in 4..self.z.len().saturating_sub(4) {
            let background =
                [row - 3, row - 2, row + 1, row + 2].map(slope_change).into_iter().fold(rounding, f64::max);
            let is_new = breaks.last().is_none_or(|&(_, last)| row >= last + 3);
            if is_new && interval_slope_change(row) > KINK_RATIO * background {
                // A kink is where the curves on its two sides meet. Those beside a jump do not.
                let count = (row - breaks.last().map_or(0, |&(_, last)| last)).min(STENCIL_SIZE - 2);
                let gap = |z: f64| {
                    self.evaluate_lagrange(row - count..row, z) - self.evaluate_lagrange(row..row + STENCIL_SIZE - 2, z)
                };
                let ends @ [low, high] = [self.z[row - 1], self.z[row]];
                let nearer = if gap(low).abs() < gap(high).abs() { low } else { high };
                let is_on_a_row = gap(nearer).abs() < 0.1 * (gap(low) - gap(high)).abs();
                breaks
                    .push((find_root(gap, ends).unwrap_or(if is_on_a_row { nearer } else { low.midpoint(high) }), row));
            }
        }
        breaks
    }
}
