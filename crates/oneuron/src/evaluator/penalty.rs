//! The penalties, in a solver's coordinates.

use oneuron_kernels::Banded;
use serde::{Deserialize, Serialize};

use crate::math::vector::{add_multiple, gather_entries};

/// Σ lassoⱼ·|wⱼ| + ½·ridgeⱼ·wⱼ². The lasso is empty if there is none.
#[derive(Clone)]
pub(crate) struct ElasticNet {
    pub lasso: Vec<f64>,
    pub ridge: Vec<f64>,
}

impl ElasticNet {
    /// The penalty restricted to `columns`. `self.lasso` must not be empty.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        Self { lasso: gather_entries(&self.lasso, columns), ridge: gather_entries(&self.ridge, columns) }
    }

    pub fn value(&self, weights: &[f64]) -> f64 {
        let lasso_sum: f64 = self.lasso.iter().zip(weights).map(|(strength, w)| strength * w.abs()).sum();
        let ridge_sum: f64 = self.ridge.iter().zip(weights).map(|(strength, w)| strength * w * w).sum();
        lasso_sum + 0.5 * ridge_sum
    }

    /// Adds the ridge gradient to `gradient`. The solver handles the lasso.
    pub fn add_gradient(&self, weights: &[f64], gradient: &mut [f64]) {
        for ((entry, strength), w) in gradient.iter_mut().zip(&self.ridge).zip(weights) {
            *entry += strength * w;
        }
    }
}

/// A weighted difference of three neighbouring coefficients of a spline. Its factors sum to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub first: usize,
    pub factors: [f64; 3],
}

impl Difference {
    /// Subtracts neighbouring `coefficients` first, so a large common offset causes no rounding error.
    pub fn evaluate(self, coefficients: &[f64]) -> f64 {
        let c = &coefficients[self.first..self.first + 3];
        self.factors[0] * (c[0] - c[1]) + self.factors[2] * (c[2] - c[1])
    }

    pub fn scale_by(self, factor: f64) -> Self {
        Self { factors: self.factors.map(|entry| entry * factor), ..self }
    }
}

/// Half the sum of the squared differences.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roughness(pub Vec<Difference>);

impl Roughness {
    pub fn differences(&self, coefficients: &[f64]) -> impl Iterator<Item = f64> {
        self.0.iter().map(|difference| difference.evaluate(coefficients))
    }

    pub fn value(&self, coefficients: &[f64]) -> f64 {
        0.5 * self.differences(coefficients).map(|difference| difference * difference).sum::<f64>()
    }

    pub fn add_gradient(&self, coefficients: &[f64], gradient: &mut [f64]) {
        for difference in &self.0 {
            add_multiple(&mut gradient[difference.first..], difference.evaluate(coefficients), &difference.factors);
        }
    }

    pub fn add_curvature(&self, matrix: &mut Banded) {
        for difference in &self.0 {
            matrix.add_outer(difference.first, 1.0, difference.factors);
        }
    }

    /// The penalty with squared difference `k` multiplied by `strength(k)`.
    pub fn reweight(&self, strength: impl Fn(usize) -> f64) -> Self {
        Self(self.0.iter().enumerate().map(|(k, difference)| difference.scale_by(strength(k).sqrt())).collect())
    }

    /// The penalty on the same `count` coefficients in reverse order.
    pub fn reversed(&self, count: usize) -> Self {
        let reverse =
            |&Difference { first, factors: [a, b, c] }| Difference { first: count - 3 - first, factors: [c, b, a] };
        Self(self.0.iter().rev().map(reverse).collect())
    }
}

/// How smooth a learned link is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Smoothing {
    /// The typical factor on the squared second differences of the coefficients, relative to the deviance.
    pub strength: f64,
    /// The effective number of parameters: 2 for a line.
    pub degrees: f64,
    /// The full penalty, relative to half the deviance.
    pub(crate) roughness: Roughness,
}
