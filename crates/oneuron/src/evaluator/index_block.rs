//! The Gauss-Newton block of the four parameters that act along a neuron's linear predictor. Every pass computes it.
//!
//! For white Gaussian inputs, the slope is independent of every direction orthogonal to the weights. In that subspace
//! the full matrix is mean(slope²)·I, and this block is the remainder.

use crate::math::vector::{add_multiple, dot};

/// The indices of the unknowns. `LENGTH` is the logarithm of the weights' norm.
pub(crate) const LENGTH: usize = 0;
pub(crate) const INTERCEPT: usize = 1;
pub(crate) const SCALE: usize = 2;
pub(crate) const OFFSET: usize = 3;

/// An unknown whose pivot is at most `MIN_RELATIVE_PIVOT` times its diagonal entry is numerically dependent.
const MIN_RELATIVE_PIVOT: f64 = 1e-12;

/// The lower triangle of the 4×4 Gauss-Newton matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IndexBlock(pub [[f64; 4]; 4]);

impl IndexBlock {
    /// The mean squared derivative of the output with respect to the linear predictor.
    pub fn mean_square_slope(&self) -> f64 {
        self.0[INTERCEPT][INTERCEPT]
    }

    /// The mean square of σ.
    pub fn mean_square_value(&self) -> f64 {
        self.0[SCALE][SCALE]
    }

    /// The mean of σ, with the weights that the loss gives the rows.
    pub fn mean_value(&self) -> f64 {
        self.0[OFFSET][SCALE] / self.0[OFFSET][OFFSET]
    }

    /// The mean of the linear predictor minus the intercept, weighted by the squared slope. `None` if all slopes are 0.
    pub fn find_steepest_position(&self) -> Option<f64> {
        Some(self.0[INTERCEPT][LENGTH] / self.mean_square_slope()).filter(|mean| mean.is_finite())
    }

    /// Column `j` of the symmetric matrix.
    pub fn column(&self, j: usize) -> [f64; 4] {
        std::array::from_fn(|i| self.0[i.max(j)][i.min(j)])
    }

    /// Multiplies `vector` by the inverse of the Gauss-Newton matrix that white Gaussian inputs would give, with the
    /// curvature orthogonal to `weights` multiplied by `inflation`. `vector` has the entries of the weights, the
    /// intercept, the scale and the offset, in that order.
    pub fn precondition(&self, is_free: [bool; 4], weights: &[f64], inflation: f64, vector: &mut [f64]) {
        let (by_weights, others) = vector.split_at_mut(weights.len());
        let by_length = dot(weights, by_weights);
        let solution = self.solve(is_free, [by_length, others[0], others[1], others[2]]);
        let orthogonal_factor = (inflation * self.mean_square_slope()).max(1e-300).recip();
        by_weights.iter_mut().for_each(|entry| *entry *= orthogonal_factor);
        if let Some(length) = solution[LENGTH] {
            add_multiple(by_weights, length - orthogonal_factor * by_length / dot(weights, weights), weights);
        }
        others.copy_from_slice(&[INTERCEPT, SCALE, OFFSET].map(|unknown| solution[unknown].unwrap_or(0.0)));
    }

    /// Solves the Gauss-Newton equations for the unknowns with `is_free` set, by Gauss-Jordan elimination.
    ///
    /// An unknown that is confounded with the others, as the scale of ReLU is with the length, is `None`.
    pub fn solve(&self, is_free: [bool; 4], mut rhs: [f64; 4]) -> [Option<f64>; 4] {
        let mut rows: [[f64; 4]; 4] = std::array::from_fn(|i| self.column(i));
        let mut is_solved = [false; 4];
        for k in [LENGTH, INTERCEPT, OFFSET, SCALE] {
            is_solved[k] = is_free[k] && rows[k][k] > MIN_RELATIVE_PIVOT * self.0[k][k] && rows[k][k].is_normal();
            if !is_solved[k] {
                continue;
            }
            for i in (0..4).filter(|&i| i != k) {
                let factor = rows[i][k] / rows[k][k];
                rows[i] = std::array::from_fn(|j| rows[i][j] - factor * rows[k][j]);
                rhs[i] -= factor * rhs[k];
            }
        }
        std::array::from_fn(|k| is_solved[k].then(|| rhs[k] / rows[k][k]))
    }
}
