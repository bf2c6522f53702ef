//! Gauss-Legendre rules against the normal density.

use std::sync::LazyLock;

use oneuron_kernels::hermite_sums;

use crate::Activation;
use crate::math::quadrature::{QuadratureOrder, Rule};

/// The normal density, for many places at once.
static DENSITY: LazyLock<Activation> =
    LazyLock::new(|| "exp(-z^2/2)/sqrt(2*pi)".parse().expect("the formula is valid"));

impl Rule {
    /// As [`Self::over`], against the standard normal density.
    pub fn gaussian(edges: impl IntoIterator<Item = f64>, grade: QuadratureOrder) -> Self {
        let mut rule = Self::from_edges(edges, grade);
        rule.weights.iter_mut().zip(DENSITY.values(&rule.nodes)).for_each(|(weight, density)| *weight *= density);
        rule
    }

    /// Σ weightᵢ·valueᵢ·hₖ(nodeᵢ) for k from 0 to `order`.
    pub fn hermite(&self, values: &[f64], order: usize) -> Vec<f64> {
        let factors: Vec<f64> = self.weights.iter().zip(values).map(|(weight, value)| weight * value).collect();
        hermite_sums(&self.nodes, &factors, order)
    }
}
