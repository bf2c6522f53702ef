//! Newton's method in the slope and the intercept of each lane, with the scale and the offset projected out.

use std::array::from_fn;

use oneuron_kernels::{LANES, Lanes, Registers, TileSums};

use super::Neuron;
use super::rows::Rows;
use crate::optimize::StoppingCriteria;

/// The Hessian is used once it is at least this multiple of the Gauss-Newton matrix.
const MIN_HESSIAN_RATIO: f64 = 0.4;
/// No step changes the slope by more than this fraction.
const MAX_RELATIVE_SLOPE_STEP: f64 = 0.6;

/// An intercept and a slope.
pub(super) type Start = [f64; 2];

/// Near a minimum, the last step leaves about the square of its relative decrease. A tile runs until its slowest lane
/// converges, so the few curves that need more iterations are finished together.
pub(super) const FIRST_STAGE_CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-6, max_iterations: 6, ..StoppingCriteria::THOROUGH };
/// With a divergent slope, the loss decreases only by a factor of e per step.
pub(super) const SECOND_STAGE_CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-9, max_iterations: 48, ..StoppingCriteria::THOROUGH };

/// The best curve in one lane, for positions from 0 to 1 and standardized targets.
#[derive(Clone, Copy)]
pub(super) struct Minimum {
    pub slope: f64,
    pub intercept: f64,
    pub scale: f64,
    pub offset: f64,
    /// The mean squared residual.
    pub loss: f64,
    /// The inverse of the Gauss-Newton matrix of the intercept and the slope, if it has one.
    pub inverse: Option<Matrix>,
    /// The entry of the scale in the inverse of the whole Gauss-Newton matrix.
    pub scale_inverse: f64,
    /// The position among the rows where the curve is steepest.
    pub pivot: f64,
}

impl Minimum {
    /// The same curve, made steeper by `factor` about its pivot.
    pub fn scale_slope(&self, factor: f64) -> Start {
        [self.intercept + (1.0 - factor) * self.slope * self.pivot, factor * self.slope]
    }
}

/// A symmetric matrix of two rows: the intercept's entry, the mixed one, and the slope's.
type Matrix = [f64; 3];

#[derive(Default)]
pub(super) struct Newton {
    predictors: Vec<Lanes>,
    jets: [Vec<Lanes>; 3],
    residuals: Vec<Lanes>,
    registers: Registers,
}

/// The loss of one lane near a point, as a function of the intercept and the slope.
struct QuadraticModel {
    gradient: [f64; 2],
    gauss_newton: Matrix,
    hessian: Matrix,
    /// The gradients of the optimal scale and of the mean of σ, by the intercept and the slope.
    scale_gradient: [f64; 2],
    mean_gradient: [f64; 2],
    /// The regression of the derivatives by those two on σ, and the reciprocal of the variance of σ.
    regression: [f64; 2],
    inverse_variance: f64,
}

/// The best point of a lane so far, and the step from it that is being tried.
#[derive(Clone, Copy)]
struct LaneState {
    point: Start,
    loss: f64,
    step: [f64; 2],
    is_finished: bool,
}

impl Newton {
    /// The local minimum from each of `starts`, or the best point if the lane did not converge.
    pub fn minimize(
        &mut self,
        neuron: Neuron,
        rows: &Rows,
        starts: [Start; LANES],
        criteria: StoppingCriteria,
    ) -> [Result<Minimum, Start>; LANES] {
        let mut states: [LaneState; LANES] = from_fn(|lane| {
            let is_finished = !rows.standardizations[lane].has_fit();
            LaneState { point: starts[lane], loss: f64::INFINITY, step: [0.0; 2], is_finished }
        });
        let mut minima = [None; LANES];
        for _ in 0..criteria.max_iterations {
            let [intercepts, slopes] = [0, 1].map(|k| from_fn(|lane| states[lane].point[k] + states[lane].step[k]));
            let sums = self.compute_sums(neuron, rows, &slopes, &intercepts);
            for (lane, state) in states.iter_mut().enumerate().filter(|(_, state)| !state.is_finished) {
                minima[lane] = state.advance(neuron, &sums, lane, criteria.tolerance);
            }
            if states.iter().all(|state| state.is_finished) {
                break;
            }
        }
        from_fn(|lane| minima[lane].ok_or(states[lane].point))
    }

    /// The loss at each of some points.
    pub fn compute_losses(&mut self, neuron: Neuron, rows: &Rows, points: [Start; LANES]) -> Lanes {
        let [intercepts, slopes] = [0, 1].map(|k| points.map(|point| point[k]));
        self.compute_sums(neuron, rows, &slopes, &intercepts).loss
    }

    /// The residuals of the last evaluation, times the square roots of their weights.
    pub fn standardize_residuals(&mut self, rows: &Rows) -> &[Lanes] {
        if let Some(replicates) = &rows.replicates {
            replicates.expand_residuals(&rows.targets, &mut self.residuals);
        }
        for (residuals, weights) in self.residuals.iter_mut().zip(&rows.weights).filter(|_| !rows.has_equal_weights) {
            *residuals = from_fn(|lane| residuals[lane] * weights[lane].sqrt());
        }
        &self.residuals
    }

    fn compute_sums(&mut self, neuron: Neuron, rows: &Rows, slopes: &Lanes, intercepts: &Lanes) -> TileSums {
        let tile = rows.as_tile();
        for part in self.jets.iter_mut().chain([&mut self.predictors, &mut self.residuals]) {
            part.resize(tile.places.len(), [0.0; LANES]);
        }
        tile.write_index(slopes, intercepts, &mut self.predictors);
        let jets = self.jets.each_mut().map(|part| part.as_flattened_mut());
        neuron.term.activation.evaluate(self.predictors.as_flattened(), &mut self.registers, jets);
        let mut sums = tile.sums(self.jets.each_ref().map(Vec::as_slice), &mut self.residuals);
        if let Some(replicates) = &rows.replicates {
            sums.loss = from_fn(|lane| sums.loss[lane] + replicates.pure_error[lane]);
        }
        sums
    }
}

impl LaneState {
    /// Updates the state from the `sums` at the trial point. Returns the minimum once the next step is the last.
    fn advance(&mut self, neuron: Neuron, sums: &TileSums, lane: usize, tolerance: f64) -> Option<Minimum> {
        let loss = sums.loss[lane];
        if loss.is_nan() || loss > self.loss {
            self.step = self.step.map(|entry| 0.3 * entry);
            return None;
        }
        self.point = from_fn(|k| self.point[k] + self.step[k]);
        self.loss = loss;
        let quadratic = QuadraticModel::new(neuron, sums, lane);
        let QuadraticModel { gradient, gauss_newton, hessian, .. } = quadratic;
        let is_near_minimum = is_positive_definite(from_fn(|k| hessian[k] - MIN_HESSIAN_RATIO * gauss_newton[k]));
        let [a, b, c] = invert_matrix(if is_near_minimum { hessian } else { gauss_newton });
        let step = [-(a * gradient[0] + b * gradient[1]), -(b * gradient[0] + c * gradient[1])];
        let dot_step = |vector: [f64; 2]| vector[0] * step[0] + vector[1] * step[1];
        let decrease = -dot_step(gradient);
        if !(is_near_minimum && decrease <= tolerance * loss) {
            let step_fraction = (MAX_RELATIVE_SLOPE_STEP * self.point[1] / step[1]).abs().min(1.0);
            self.step = step.map(|entry| step_fraction * entry);
            self.is_finished = !decrease.is_finite();
            return None;
        }
        self.is_finished = true;
        self.step = [0.0; 2];
        let scale = sums.scale[lane] + dot_step(quadratic.scale_gradient);
        Some(Minimum {
            intercept: self.point[0] + step[0],
            slope: self.point[1] + step[1],
            scale,
            offset: -scale * (sums.level[lane] + dot_step(quadratic.mean_gradient)),
            loss: loss - decrease,
            inverse: is_positive_definite(gauss_newton).then(|| invert_matrix(gauss_newton)),
            scale_inverse: quadratic.invert_for_scale(),
            pivot: sums.slope_slope[1][lane] / sums.slope_slope[0][lane],
        })
    }
}

impl QuadraticModel {
    /// The model of half the loss. The scale and the offset are eliminated by a Schur complement.
    fn new(neuron: Neuron, sums: &TileSums, lane: usize) -> Self {
        /// The curvature that holds a fixed parameter still.
        const FIXED_CURVATURE: f64 = 1e100;
        let scale = sums.scale[lane];
        let inverse_variance = sums.variance[lane].recip();
        let mean_gradient = sums.slope.map(|sum| if neuron.offset.is_none() { sum[lane] } else { 0.0 });
        let value_products = sums.value_slope.map(|sum| scale * sum[lane]);
        let scale_products: [f64; 2] = from_fn(|k| value_products[k] + sums.residual_slope[k][lane]);
        let fixed_mask = [f64::from(!neuron.has_intercept), 0.0, f64::from(neuron.weight.is_some())];
        // Entry k of a matrix stands in row k/2 and column ⌈k/2⌉, and has the power k of t.
        let outer = |vector: [f64; 2], k: usize| vector[k / 2] * vector[k.div_ceil(2)];
        let centred = |k: usize| {
            scale * scale * (sums.slope_slope[k][lane] - outer(mean_gradient, k)) + FIXED_CURVATURE * fixed_mask[k]
        };
        let residual_curvature = |k: usize| scale * sums.residual_curvature[k][lane];
        Self {
            gradient: sums.residual_slope.map(|sum| scale * sum[lane]),
            gauss_newton: from_fn(|k| centred(k) - outer(value_products, k) * inverse_variance),
            hessian: from_fn(|k| centred(k) + residual_curvature(k) - outer(scale_products, k) * inverse_variance),
            scale_gradient: scale_products.map(|entry| -entry * inverse_variance),
            mean_gradient,
            regression: value_products.map(|entry| entry * inverse_variance),
            inverse_variance,
        }
    }

    /// Where the intercept and the slope are confounded, as in a step, the intercept stands for both.
    fn invert_for_scale(&self) -> f64 {
        /// The determinant of a singular matrix is below this fraction of the product of its diagonal.
        const SINGULAR: f64 = 1e-10;
        let matrix @ [a, b, c] = self.gauss_newton;
        let [u, v] = self.regression;
        let [p, q, r] = if a * c - b * b > SINGULAR * a * c { invert_matrix(matrix) } else { [a.recip(), 0.0, 0.0] };
        self.inverse_variance + p * u * u + 2.0 * q * u * v + r * v * v
    }
}

fn is_positive_definite([a, b, c]: Matrix) -> bool {
    a > 0.0 && a * c > b * b
}

fn invert_matrix([a, b, c]: Matrix) -> Matrix {
    let factor = (a * c - b * b).recip();
    [c * factor, -b * factor, a * factor]
}
