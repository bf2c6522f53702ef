//! The candidates for a term: a grid of slopes and intercepts within its bounds, each scored by a regression.

use std::f64::consts::FRAC_PI_2;

use oneuron_kernels::{padded, sums_along_curves};

use super::profile::Profile;
use super::regression::{Line, Regression};
use crate::formula::grid::{self, Family, Grid, oscillates};
use crate::math::vector::{all_finite, find_min_max};
use crate::model::Free;
use crate::{Activation, Error, Result, Runner};

/// The number of values computed at once, and the minimum for which threads are used.
const BATCH_SIZE: usize = 2048;
const MIN_PARALLEL_VALUES: usize = 200_000;
/// A scan of at most this many groups is preliminary, and a coarser grid does as well in the benchmarks.
const COARSE_GROUP_COUNT: usize = 17;
const COARSE_FINENESS: f64 = 0.6;
/// Above this cycle count, a sinusoid needs only two phases, and only every other frequency of the grid.
const MIN_PERIODOGRAM_CYCLES: f64 = 3.0;
/// The minimum number of features that the grid resolves, regardless of the row count.
const MIN_RESOLUTION: f64 = 16.0;
/// Clustered positions raise the resolution by at most this factor. A grid of only slopes is cheap, so has a higher
/// limit.
const MAX_CLUSTERING: f64 = 8.0;
const MAX_SLOPE_RESOLUTION: f64 = 1e7;

/// The slopes and the intercepts that a term's settings allow, along some direction.
#[derive(Clone, Copy)]
pub(super) struct SearchBounds {
    pub slopes: [f64; 2],
    /// The intercept is `shift + slope·lever`, with each of those in its range.
    pub shifts: [f64; 2],
    pub levers: [f64; 2],
    pub has_free_scale: bool,
}

/// A grid point, with its best scale and offset.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub slope: f64,
    pub intercept: f64,
    pub line: Line,
}

pub(super) struct Dictionary<'a> {
    /// A member of the term's family, by whose features the grid is laid out.
    pub member: &'a Activation,
    pub family: &'a Activation,
    pub shapes: &'a [f64],
    pub bounds: SearchBounds,
    pub profile: &'a Profile,
    pub target_spread: f64,
}

impl Dictionary<'_> {
    /// The entries that are better than their neighbours.
    pub fn scan(&self, regression: &Regression, runner: &Runner) -> Result<Vec<Entry>> {
        let points = self.profile.positions.len();
        let quarter = self.get_quarter_period().filter(|_| regression.has_any_scale());
        let mut minima = Vec::new();
        for mut family in self.build_families() {
            // Over several cycles a sine and a cosine are all but orthogonal, and between them they have every phase. That
            // is the periodogram.
            let is_periodogram = |line: &grid::Line| {
                quarter.is_some_and(|it| line.slope.abs() * self.profile.length() > MIN_PERIODOGRAM_CYCLES * 4.0 * it)
            };
            let mut is_skipped = true;
            family.retain(|line| {
                is_skipped ^= true;
                !(is_skipped && is_periodogram(line))
            });
            for line in family.iter_mut().filter(|line| is_periodogram(line)) {
                line.intercepts = vec![0.0, quarter.unwrap_or(0.0)];
            }
            let grid_points =
                |line: &grid::Line| Vec::from_iter(line.intercepts.iter().map(|&intercept| [line.slope, intercept]));
            let grid_points: Vec<[f64; 2]> = family.iter().flat_map(grid_points).collect();
            let is_parallel = grid_points.len() * points > MIN_PARALLEL_VALUES;
            let chunk_size =
                if is_parallel { padded(MIN_PARALLEL_VALUES / 4 / points + 1) } else { grid_points.len().max(1) };
            let lines = runner.map(grid_points.chunks(chunk_size), |grid_points| {
                Ok::<_, Error>(self.fit_lines(grid_points, regression))
            })?;
            let entries = grid_points.iter().zip(lines.into_iter().flatten());
            let mut entries = entries.map(|(&[slope, intercept], line)| Some(Entry { slope, intercept, line: line? }));
            let find_line_minima = |line: &grid::Line| {
                let mut entries = entries.by_ref().take(line.intercepts.len());
                if is_periodogram(line) {
                    let [sine, cosine] = [(); 2].map(|()| entries.next().flatten());
                    return [sine.zip(cosine).map(|pair| combine_phases(pair.into(), regression)), None, None, None];
                }
                find_best_minima(
                    entries.map(|entry| entry.filter(|entry| quarter.is_none() || entry.line.scale >= 0.0)),
                )
            };
            let best_minima: Vec<BestMinima> = family.iter().map(find_line_minima).collect();
            for rank in 0..MINIMA_PER_LINE {
                let loss =
                    |k: usize| best_minima.get(k).and_then(|it| it[rank]).map_or(f64::INFINITY, |it| it.line.loss);
                let is_minimum = |&k: &usize| loss(k) < loss(k.wrapping_sub(1)) && loss(k) <= loss(k + 1);
                minima.extend((0..best_minima.len()).filter(is_minimum).filter_map(|k| best_minima[k][rank]));
            }
        }
        if minima.is_empty() {
            minima.extend(self.find_zero_scale_entry(regression));
        }
        Ok(minima)
    }

    /// Any grid point at which σ is finite, with scale 0, for a term that explains nothing, as on few distinct rows.
    fn find_zero_scale_entry(&self, regression: &Regression) -> Option<Entry> {
        let is_finite = |entry: &Entry| {
            let index: Vec<f64> =
                self.profile.positions.iter().map(|position| entry.slope * position + entry.intercept).collect();
            all_finite(&self.member.values(&index))
        };
        let line = regression.get_zero_scale_line();
        let lines = self.build_families().into_iter().flatten();
        lines
            .flat_map(|it| it.intercepts.into_iter().map(move |intercept| Entry { slope: it.slope, intercept, line }))
            .find(is_finite)
    }

    /// A quarter of the period, if σ is a pure sinusoid whose phase is free.
    fn get_quarter_period(&self) -> Option<f64> {
        let is_free =
            self.bounds.shifts[0].is_infinite() && self.bounds.shifts[1].is_infinite() && self.shapes.is_empty();
        self.member.period().filter(|_| is_free && self.member.is_sinusoid()).map(|period| 0.25 * period)
    }

    fn build_families(&self) -> Vec<Family> {
        let Self { member, profile, .. } = *self;
        let SearchBounds { mut slopes, shifts, levers, has_free_scale } = self.bounds;
        let is_intercept_fixed = shifts[0] == shifts[1] && levers[0] == levers[1];
        let groups = (profile.positions.len() as f64).max(MIN_RESOLUTION);
        let mut resolution = (profile.length() / profile.median_gap).clamp(groups, MAX_CLUSTERING * groups);
        let period = member.period();
        if is_intercept_fixed && !oscillates(member) {
            resolution = (profile.length() / profile.min_gap).clamp(groups, MAX_SLOPE_RESOLUTION);
        }
        // Above the Nyquist frequency lie only aliases, so it is the limit unless the user's bounds say otherwise.
        if let Some(nyquist_slope) = period.map(|period| 0.5 * period / profile.median_gap)
            && slopes[0] < nyquist_slope
            && slopes[1] == f64::INFINITY
        {
            slopes = [slopes[0].max(-nyquist_slope), nyquist_slope];
        }
        let free = Free { intercept: !is_intercept_fixed, scale: has_free_scale, offset: true };
        let target_spread = self.target_spread;
        let fineness =
            if profile.positions.len() <= COARSE_GROUP_COUNT && !oscillates(member) { COARSE_FINENESS } else { 1.0 };
        let grid = Grid { activation: member, free, target_spread, resolution, fineness, slopes: Some(slopes) };
        let mut families =
            grid.build_families(profile.range.map(|end| end + if is_intercept_fixed { levers[0] } else { 0.0 }));
        for line in families.iter_mut().flatten() {
            let lever_range =
                find_min_max(levers.map(|lever| if line.slope == 0.0 { 0.0 } else { line.slope * lever }));
            let [low, high] = [shifts[0] + lever_range[0], shifts[1] + lever_range[1]];
            for intercept in &mut line.intercepts {
                if let Some(period) = period.filter(|_| !(low..=high).contains(intercept)) {
                    let first = if low.is_finite() { low } else { high - period };
                    *intercept = first + (*intercept - first).rem_euclid(period);
                }
                *intercept = intercept.max(low).min(high);
            }
            line.intercepts.dedup();
        }
        families
    }

    /// The best line for each slope and intercept. A lane of a vector holds one curve.
    fn fit_lines(&self, grid_points: &[[f64; 2]], regression: &Regression) -> Vec<Option<Line>> {
        let points = &self.profile.positions;
        let batch_size = padded((BATCH_SIZE / points.len()).max(1)).min(padded(grid_points.len()));
        let mut buffer = vec![0.0; batch_size * (2 * points.len() + regression.vectors.len() + 3)];
        let (index, rest) = buffer.split_at_mut(batch_size * points.len());
        let (values, rest) = rest.split_at_mut(batch_size * points.len());
        let (slopes, rest) = rest.split_at_mut(batch_size);
        let (intercepts, sums) = rest.split_at_mut(batch_size);
        let mut lines = Vec::with_capacity(grid_points.len());
        for batch in grid_points.chunks(batch_size) {
            let count = padded(batch.len());
            for (k, grid_point) in batch.iter().enumerate() {
                [slopes[k], intercepts[k]] = *grid_point;
            }
            let index = &mut index[..count * points.len()];
            for (row, point) in index.chunks_mut(count).zip(points) {
                row.iter_mut()
                    .zip(&*slopes)
                    .zip(&*intercepts)
                    .for_each(|((z, slope), intercept)| *z = slope * point + intercept);
            }
            self.family.write_values(index, self.shapes, values);
            sums_along_curves(values, count, &self.profile.bins.weights, &regression.vectors, sums);
            lines.extend((0..batch.len()).map(|curve| regression.fit_line(values[curve], |k| sums[k * count + curve])));
        }
        lines
    }
}

/// The sum of two sinusoids that lie a quarter of a period apart.
fn combine_phases([sine, cosine]: [Entry; 2], regression: &Regression) -> Entry {
    let intercept = cosine.line.scale.atan2(sine.line.scale) / FRAC_PI_2 * cosine.intercept;
    let loss = sine.line.loss + cosine.line.loss - regression.target_square;
    Entry { intercept, line: Line { loss, scale: sine.line.scale.hypot(cosine.line.scale), ..sine.line }, ..sine }
}

/// Among the minima along one line of the grid: the best two with a positive scale, and the best two with a negative one.
type BestMinima = [Option<Entry>; MINIMA_PER_LINE];
const MINIMA_PER_LINE: usize = 4;

fn find_best_minima(entries: impl Iterator<Item = Option<Entry>>) -> BestMinima {
    let loss = |entry: Option<Entry>| entry.map_or(f64::INFINITY, |entry| entry.line.loss);
    let mut best_minima = [None; MINIMA_PER_LINE];
    let [mut previous, mut current] = [None; 2];
    for next in entries.chain([None]) {
        if let Some(entry) = current.filter(|_| loss(current) < loss(previous) && loss(current) <= loss(next)) {
            let pair = &mut best_minima[2 * usize::from(entry.line.scale < 0.0)..];
            if loss(current) < loss(pair[0]) {
                [pair[0], pair[1]] = [current, pair[0]];
            } else if loss(current) < loss(pair[1]) {
                pair[1] = current;
            }
        }
        [previous, current] = [current, next];
    }
    best_minima
}
