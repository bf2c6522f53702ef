//! The Gauss-Newton matrix of a dense evaluation, and its inverse.

use oneuron_kernels::{Basis, Symmetric};

use super::{Curvature, Evaluation};
use crate::math::vector::dot;

/// The rounding error of a matrix with a unit diagonal, for each row.
const ROUNDING_PER_ROW: f64 = 1e-14;
/// A diagonal entry below this cannot be scaled to 1.
const MIN_CURVATURE: f64 = 1e-280;

impl Curvature {
    pub fn diagonal(&self, k: usize) -> f64 {
        match self {
            Self::Diagonal(diagonal) => diagonal[k],
            Self::Matrix(matrix) => matrix[(k, k)],
        }
    }

    /// Adds `value` to entry (`i`, `j`), if that entry is stored.
    pub fn add(&mut self, i: usize, j: usize, value: f64) {
        match self {
            Self::Diagonal(diagonal) if i == j => diagonal[i] += value,
            Self::Diagonal(_) => {}
            Self::Matrix(matrix) => matrix[(i, j)] += value,
        }
    }

    pub fn as_matrix(&self) -> Option<&Symmetric> {
        match self {
            Self::Diagonal(_) => None,
            Self::Matrix(matrix) => Some(matrix),
        }
    }
}

/// The inverse of a Gauss-Newton matrix, among the coordinates that are not held.
pub(crate) struct InverseCurvature {
    /// The factor that gives each coordinate a curvature of 1. It is 0 if it is held, and infinite if the loss is flat.
    factors: Vec<f64>,
    /// R, where R·Rᵀ is the inverse of the scaled matrix.
    root: Option<Basis>,
}

impl InverseCurvature {
    /// gᵀ·H⁻¹·g for a `gradient` g.
    pub fn compute_variance(&self, gradient: &[f64]) -> f64 {
        let scale = |(&entry, factor): (&f64, &f64)| if entry == 0.0 { 0.0 } else { entry * factor };
        let scaled: Vec<f64> = gradient.iter().zip(&self.factors).map(scale).collect();
        let Some(root) = self.root.as_ref().filter(|_| scaled.iter().all(|entry| entry.is_finite())) else {
            return f64::INFINITY;
        };
        let deviations = root.project(&scaled);
        dot(&deviations, &deviations)
    }

    /// The diagonal entry of coordinate `k`.
    pub fn compute_diagonal(&self, k: usize) -> f64 {
        match &self.root {
            Some(root) if self.factors[k].is_finite() => {
                (k..root.count()).map(|l| (self.factors[k] * root.vector(l)[k]).powi(2)).sum()
            }
            _ => f64::INFINITY,
        }
    }
}

impl Evaluation {
    /// The Gauss-Newton matrix. The evaluator's order must be `GaussNewton`.
    pub fn curvature(&self) -> &Symmetric {
        self.details.curvature.as_matrix().expect("the evaluator computes the Gauss-Newton matrix")
    }

    pub fn invert_curvature(&self, is_held: impl Fn(usize) -> bool) -> InverseCurvature {
        let curvature = self.curvature();
        let dimension = self.point.len();
        let factor = |k: usize| match curvature[(k, k)] {
            _ if is_held(k) => 0.0,
            diagonal if diagonal < MIN_CURVATURE => f64::INFINITY,
            diagonal => diagonal.sqrt().recip(),
        };
        let factors: Vec<f64> = (0..dimension).map(factor).collect();
        let entry = |i: usize, j: usize| match factors[i] * factors[j] {
            _ if i == j => 1.0 + ROUNDING_PER_ROW * dimension as f64,
            factor if factor.is_finite() => curvature[(i, j)] * factor,
            _ => 0.0,
        };
        let root = Symmetric::from_fn(dimension, entry).cholesky().map(|factor| factor.whitening());
        InverseCurvature { factors, root }
    }

    /// Decouples coordinate `k` and clears its gradient, so that no step moves it.
    pub fn hold(&mut self, k: usize) {
        self.gradient[k] = 0.0;
        if let Curvature::Matrix(matrix) = &mut self.details.curvature {
            (0..matrix.size()).for_each(|l| matrix[(k, l)] = f64::from(k == l));
        }
    }
}
