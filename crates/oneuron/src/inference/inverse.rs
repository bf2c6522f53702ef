//! Calibration: the input at which a curve of one column has a given value.

use oneuron_kernels::{Matrix, Order};
use serde::Serialize;

use crate::error::ensure;
use crate::math::roots::bisect;
use crate::math::vector::{geomspace, linspace};
use crate::{Model, Result, Runner};

/// The grid has `INTERIOR_POINTS` within the data and `EXTERIOR_POINTS` on each side, up to `MAX_EXTRAPOLATION` times
/// the range of the data.
const INTERIOR_POINTS: usize = 513;
const EXTERIOR_POINTS: usize = 128;
const MAX_EXTRAPOLATION: f64 = 1e3;
/// A monotone curve reverses by less than this fraction of its height, through rounding or a learned link's ripple.
const MAX_REVERSAL: f64 = 1e-3;

/// The input that a measured target implies.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// Where the curve has that value, or NaN if it never does.
    pub estimate: f64,
    /// The lowest input that is consistent with the measurement. It is NaN unless the model has standard errors.
    pub low: f64,
    /// The highest. A limit is infinite, or 0 on a log axis, if the curve saturates before it.
    pub high: f64,
}

impl Reading {
    /// The fields, in their order.
    pub fn values(self) -> [f64; 3] {
        [self.estimate, self.low, self.high]
    }
}

impl Model {
    /// Whether its one column is best seen on a log axis.
    pub fn has_log_axis(&self) -> bool {
        self.activation.is_log() || self.logs == [0]
    }

    /// Estimates the input for each of `targets`. The interval is where the prediction band at `level`, for a row of
    /// average weight, contains the target. It thus includes both the measurement noise and the error of the curve.
    pub fn inverse(&self, targets: &[f64], level: f64, runner: &Runner) -> Result<Vec<Reading>> {
        let column_count = self.coef.len();
        ensure!(column_count == 1, "only a curve of one column has an inverse, and this model has {column_count}");
        let (positions, means) = self.sample_monotone_range(runner)?;
        let direction = (means[means.len() - 1] - means[0]).signum();
        // The prediction and its band limits, signed to increase. The upper limit comes first: it crosses first.
        let evaluate_curves = |positions: &[f64]| -> Result<Vec<[f64; 3]>> {
            let inputs: Vec<f64> = positions.iter().map(|&position| self.position_to_input(position)).collect();
            if self.uncertainty.is_none() {
                return Ok(self
                    .predict(as_column_matrix(&inputs), runner)?
                    .into_iter()
                    .map(|mean| [direction * mean, f64::NAN, f64::NAN])
                    .collect());
            }
            let bands = self.bands(as_column_matrix(&inputs), level, runner)?.into_iter();
            let rising = bands.map(|it| {
                if direction > 0.0 {
                    [it.prediction, it.new_high, it.new_low]
                } else {
                    [-it.prediction, -it.new_low, -it.new_high]
                }
            });
            Ok(rising.collect())
        };
        let on_grid = evaluate_curves(&positions)?;

        let mut readings = vec![[f64::NAN; 3]; targets.len()];
        for component in 0..if self.uncertainty.is_some() { 3 } else { 1 } {
            let mut rows = Vec::new();
            let mut brackets = Vec::new();
            for (row, target) in
                targets.iter().map(|target| direction * target).enumerate().filter(|it| it.1.is_finite())
            {
                // Search outward from the estimate, to ignore a band that widens far from it.
                let first_above = on_grid.partition_point(|point| point[0] < target);
                let crossing = match component {
                    0 => first_above,
                    1 => (0..first_above).rfind(|&k| on_grid[k][1] < target).map_or(0, |k| k + 1),
                    _ => (first_above..positions.len()).find(|&k| on_grid[k][2] >= target).unwrap_or(positions.len()),
                };
                let is_outside_band = component == 1 && crossing == positions.len() || component == 2 && crossing == 0;
                if (1..positions.len()).contains(&crossing) {
                    rows.push(row);
                    brackets.push([positions[crossing - 1], positions[crossing]]);
                } else if component > 0 && !is_outside_band {
                    readings[row][component] =
                        self.position_to_input(if component == 1 { f64::NEG_INFINITY } else { f64::INFINITY });
                }
            }
            let compute_residuals = |positions: &[f64]| match evaluate_curves(positions) {
                Ok(points) => {
                    points.iter().zip(&rows).map(|(point, &row)| point[component] - direction * targets[row]).collect()
                }
                Err(_) => vec![0.0; positions.len()],
            };
            for (&row, position) in rows.iter().zip(bisect(compute_residuals, brackets)) {
                readings[row][component] = self.position_to_input(position);
            }
            runner.check()?;
        }
        let reading = |[estimate, low, high]: [f64; 3]| match low.is_nan() || high.is_nan() {
            true => Reading { estimate, low: f64::NAN, high: f64::NAN },
            false => Reading { estimate, low, high },
        };
        Ok(readings.into_iter().map(reading).collect())
    }

    fn position_to_input(&self, position: f64) -> f64 {
        if self.has_log_axis() { position.exp() } else { position }
    }

    /// Increasing positions on the column's axis, as far beyond the data as the curve is monotone, and its means there.
    fn sample_monotone_range(&self, runner: &Runner) -> Result<(Vec<f64>, Vec<f64>)> {
        const MAX_LOG: f64 = 700.0;
        let [a, b] = self.index_range.unwrap_or([-3.0, 3.0]).map(|z| (z - self.intercept) / self.coef[0]);
        let [low, high] = [a.min(b), a.max(b)];
        ensure!(low < high && (high - low).is_finite(), "the curve is flat, so it has no inverse");
        let distances: Vec<f64> =
            geomspace(1e-3, MAX_EXTRAPOLATION, EXTERIOR_POINTS).map(|fraction| fraction * (high - low)).collect();
        let before = distances.iter().rev().map(|distance| low - distance);
        let mut positions: Vec<f64> =
            before.chain(linspace(low, high, INTERIOR_POINTS)).chain(distances.iter().map(|it| high + it)).collect();
        if self.has_log_axis() {
            positions.iter_mut().for_each(|position| *position = position.clamp(-MAX_LOG, MAX_LOG));
        }
        let inputs: Vec<f64> = positions.iter().map(|&position| self.position_to_input(position)).collect();
        let means = self.predict(as_column_matrix(&inputs), runner)?;

        let [first, last] = [EXTERIOR_POINTS, EXTERIOR_POINTS + INTERIOR_POINTS - 1];
        let rise = means[last] - means[first];
        let reversal: f64 = means[first..=last].array_windows().map(|[a, b]| ((a - b) * rise.signum()).max(0.0)).sum();
        ensure!(
            reversal < MAX_REVERSAL * rise.abs(),
            "the curve does not only rise or only fall along the data, so it has no inverse"
        );
        let is_monotone_at =
            |k: usize| (means[k + 1] - means[k]) * rise.signum() >= 0.0 && (means[k + 1] - means[k]).is_finite();
        let start = (0..first).rfind(|&k| !is_monotone_at(k)).map_or(0, |k| k + 1);
        let end = (last..positions.len() - 1).find(|&k| !is_monotone_at(k)).unwrap_or(positions.len() - 1);
        Ok((positions[start..=end].to_vec(), means[start..=end].to_vec()))
    }
}

fn as_column_matrix(values: &[f64]) -> Matrix<'_> {
    Matrix::new(values, values.len(), 1, Order::ColumnMajor).expect("it is one column")
}
