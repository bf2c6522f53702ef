//! The rows of a tile, sorted by their positions from 0 to 1, with standardized targets.

use std::array::from_fn;
use std::ops::Range;

use oneuron_kernels::{LANES, Lanes, Tile, padded};

use super::dictionary::Dictionary;
use super::newton::Minimum;
use super::replicates::Replicates;
use super::{MAX_ROWS, Neuron};
use crate::batch::Batch;
use crate::data::{Column, is_log_of_zero, write_log_doses};
use crate::diagnostics::is_dilution_series;
use crate::math::vector::find_min_max;

#[derive(Clone, Default)]
pub(super) struct Rows {
    pub positions: Vec<Lanes>,
    pub targets: Vec<Lanes>,
    pub weights: Vec<Lanes>,
    /// w/(1 − w) for each weight w.
    pub removal_factors: Vec<Lanes>,
    pub standardizations: [LaneStandardization; LANES],
    pub has_offset: bool,
    /// Whether each lane has all the rows, with one weight.
    pub has_equal_weights: bool,
    pub replicates: Option<Replicates>,
    /// Buffers for the rows of one fit, and for the targets of all lanes.
    row_buffer: Vec<InputRow>,
    target_buffer: Vec<f64>,
}

/// The map from one lane to the units of the data. A lane with no rows has no fit.
#[derive(Clone, Copy, Default)]
pub(super) struct LaneStandardization {
    pub row_count: usize,
    low: f64,
    pub range: f64,
    weight: f64,
    center: f64,
    spread: f64,
    /// The weighted sum of squares of the targets about `center`, and their variance over their mean square.
    pub squares: f64,
    pub variance: f64,
    /// The mean of the standardized targets, and the standard deviation of the inputs as a fraction of their range.
    pub mean: f64,
    pub input_spread: f64,
    /// See [`RowStatistics`](crate::diagnostics::RowStatistics).
    pub is_dilution_series: bool,
}

#[derive(Clone, Copy)]
struct InputRow {
    row: usize,
    position: f64,
    weight: f64,
}

/// The data shared by fits with the same rows.
pub(super) struct SharedDesign {
    /// With no targets yet.
    pub rows: Rows,
    pub dictionary: Dictionary,
}

impl SharedDesign {
    pub fn new(batch: &Batch, neuron: Neuron) -> Option<Self> {
        let mut rows = Rows::default();
        let standardization =
            batch.shares_rows().then(|| rows.load_inputs(batch, 0, batch.iter_group_rows(0), neuron))??;
        rows.standardizations = [standardization; LANES];
        rows.has_equal_weights = batch.precision_role().is_none();
        rows.positions = rows.row_buffer.iter().map(|point| [point.position; LANES]).collect();
        rows.weights = rows.row_buffer.iter().map(|point| [point.weight; LANES]).collect();
        rows.update_removal_factors();
        rows.replicates = Replicates::from_positions(&rows.positions, &rows.weights);
        rows.targets = vec![[0.0; LANES]; standardization.row_count];
        rows.target_buffer = vec![0.0; LANES * padded(batch.x().rows())];
        Some(Self { dictionary: Dictionary::from_rows(neuron, &rows)?, rows })
    }

    /// Copies the targets of `fits` into `rows`. Returns for each lane whether a target is missing, which excludes it.
    pub fn load_targets(&self, batch: &Batch, fits: Range<usize>, neuron: Neuron, rows: &mut Rows) -> [bool; LANES] {
        let stride = rows.target_buffer.len() / LANES;
        batch.copy_targets(fits, &mut rows.target_buffer, stride);
        for (targets, point) in rows.targets.iter_mut().zip(&rows.row_buffer) {
            *targets = from_fn(|lane| rows.target_buffer[lane * stride + point.row]);
        }
        rows.standardize_targets(neuron);
        if let Some(replicates) = &mut rows.replicates {
            replicates.pool_targets(&rows.targets, &rows.weights);
        }
        rows.standardizations.map(|standardization| standardization.squares.is_nan())
    }
}

impl Rows {
    pub fn as_tile(&self) -> Tile<'_> {
        let [places, targets, weights] = match &self.replicates {
            Some(replicates) => [&replicates.positions, &replicates.means, &replicates.weights],
            None => [&self.positions, &self.targets, &self.weights],
        };
        Tile { places, targets, weights, has_offset: self.has_offset }
    }

    /// Loads `fits` that each have their own rows.
    pub fn gather_fits(&mut self, batch: &Batch, fits: &[usize], neuron: Neuron) {
        [&mut self.positions, &mut self.targets, &mut self.weights].into_iter().for_each(Vec::clear);
        self.standardizations = Default::default();
        for (lane, &fit) in fits.iter().enumerate() {
            let Some(standardization) = self.load_inputs(batch, fit, batch.iter_complete_rows(fit), neuron) else {
                continue;
            };
            self.standardizations[lane] = standardization;
            for part in [&mut self.positions, &mut self.targets, &mut self.weights] {
                part.resize(part.len().max(standardization.row_count), [0.0; LANES]);
            }
            let targets = batch.get_target_accessor(fit);
            for (i, point) in self.row_buffer.iter().enumerate() {
                self.positions[i][lane] = point.position;
                self.targets[i][lane] = targets(point.row);
                self.weights[i][lane] = point.weight;
            }
        }
        self.update_removal_factors();
        self.standardize_targets(neuron);
    }

    fn update_removal_factors(&mut self) {
        self.removal_factors.clear();
        self.removal_factors.extend(self.weights.iter().map(|weights| weights.map(|weight| weight / (1.0 - weight))));
    }

    /// Loads the positions and weights of `rows`. `None` if one is invalid, the range is degenerate, or there are more
    /// than `MAX_ROWS`.
    fn load_inputs(
        &mut self,
        batch: &Batch,
        fit: usize,
        rows: impl Iterator<Item = usize>,
        neuron: Neuron,
    ) -> Option<LaneStandardization> {
        let x = batch.x();
        let role = batch.precision_role();
        self.row_buffer.clear();
        for row in rows.take(MAX_ROWS + 1) {
            let weight = role.map_or(Some(1.0), |role| role.compute_weight(batch.get_role_value(0, fit, row)))?;
            self.row_buffer.push(InputRow { row, position: x.get(row, 0), weight });
        }
        if neuron.term.activation.is_log() {
            let doses: Vec<f64> = self.row_buffer.iter().map(|point| point.position).collect();
            let mut logs = vec![0.0; doses.len()];
            write_log_doses(&doses, &mut logs);
            self.row_buffer.iter_mut().zip(logs).for_each(|(point, log)| point.position = log);
        }
        let is_valid = |point: &InputRow| point.position.is_finite() && point.weight > 0.0;
        let is_zero = |position: f64| neuron.term.activation.is_log() && is_log_of_zero(position);
        let [low, high] =
            find_min_max(self.row_buffer.iter().map(|point| point.position).filter(|&position| !is_zero(position)));
        let range = high - low;
        if self.row_buffer.len() > MAX_ROWS
            || !self.row_buffer.iter().all(is_valid)
            || !(range > 0.0 && range.is_normal())
        {
            return None;
        }
        self.row_buffer.sort_by(|a, b| a.position.total_cmp(&b.position));
        let is_dilution_series =
            neuron.is_step_of_raw_input && is_dilution_series(self.row_buffer.iter().map(|point| point.position));
        let weight: f64 = self.row_buffer.iter().map(|point| point.weight).sum();
        let [inverse_range, inverse_weight] = [range.recip(), weight.recip()];
        let mut moments = [0.0; 2];
        for point in &mut self.row_buffer {
            point.position = (point.position - low) * inverse_range;
            point.weight *= inverse_weight;
            moments = [
                moments[0] + point.weight * point.position,
                moments[1] + point.weight * point.position * point.position,
            ];
        }
        // Doses are about uniform on a log scale.
        let variance = if neuron.term.activation.is_log() { 1.0 / 12.0 } else { moments[1] - moments[0] * moments[0] };
        let input_spread = variance.sqrt();
        Some(LaneStandardization {
            row_count: self.row_buffer.len(),
            low,
            range,
            weight,
            input_spread,
            is_dilution_series,
            ..LaneStandardization::default()
        })
    }

    /// Subtracts the mean, or else the fixed offset, from the targets, and scales them to a mean square of 1.
    fn standardize_targets(&mut self, neuron: Neuron) {
        self.has_offset = neuron.offset.is_none();
        let mut means = [0.0; LANES];
        for (targets, weights) in self.targets.iter().zip(&self.weights) {
            means = from_fn(|lane| means[lane] + weights[lane] * targets[lane]);
        }
        let centers = neuron.offset.map_or(means, |offset| [offset; LANES]);
        let mut variances = [0.0; LANES];
        for (targets, weights) in self.targets.iter().zip(&self.weights) {
            variances = from_fn(|lane| variances[lane] + weights[lane] * (targets[lane] - means[lane]).powi(2));
        }
        let squares: Lanes = from_fn(|lane| variances[lane] + (means[lane] - centers[lane]).powi(2));
        let units = squares.map(|square| square.sqrt().recip());
        for targets in &mut self.targets {
            *targets = from_fn(|lane| (targets[lane] - centers[lane]) * units[lane]);
        }
        for (lane, standardization) in self.standardizations.iter_mut().enumerate() {
            standardization.center = centers[lane];
            standardization.mean = (means[lane] - centers[lane]) * units[lane];
            standardization.spread = units[lane].recip();
            standardization.squares = standardization.weight * squares[lane];
            standardization.variance = variances[lane] / squares[lane];
        }
    }
}

impl LaneStandardization {
    pub fn has_fit(&self) -> bool {
        self.row_count > 0 && self.squares.is_normal()
    }

    /// The minimum and maximum input, or their logarithms.
    pub fn input_range(&self) -> [f64; 2] {
        [self.low, self.low + self.range]
    }

    /// Whether the targets differ only by their relative `rounding`.
    pub fn is_constant(&self, rounding: f64) -> bool {
        let mean = self.center + self.spread * self.mean;
        Column { mean, standard_deviation: self.spread * self.variance.sqrt(), support: self.row_count as f64 }
            .is_constant(rounding)
    }

    /// The weight, the intercept, the scale and the offset, in the units of the data.
    pub fn to_natural(self, neuron: Neuron, minimum: &Minimum) -> [f64; 4] {
        let weight = neuron.weight.unwrap_or(minimum.slope / self.range);
        let offset = self.center + self.spread * minimum.offset;
        [weight, minimum.intercept - weight * self.low, self.spread * minimum.scale, offset]
    }
}
