//! The index of each parameter in a solver's vector. Gradients and steps have the same order.

use std::ops::Range;

/// The weights, the intercept, the scale and the offset, and then the coefficients of a learned link.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub weights: usize,
    pub coefficients: usize,
}

/// A parameter vector, split into its parts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameters<'a> {
    pub weights: &'a [f64],
    pub intercept: f64,
    pub scale: f64,
    pub offset: f64,
    pub coefficients: &'a [f64],
}

impl Layout {
    pub fn intercept(self) -> usize {
        self.weights
    }

    pub fn scale(self) -> usize {
        self.intercept() + 1
    }

    pub fn offset(self) -> usize {
        self.scale() + 1
    }

    pub fn coefficients(self) -> Range<usize> {
        self.offset() + 1..self.size()
    }

    pub fn size(self) -> usize {
        self.offset() + 1 + self.coefficients
    }

    pub fn unpack(self, vector: &[f64]) -> Parameters<'_> {
        Parameters {
            weights: &vector[..self.weights],
            intercept: vector[self.intercept()],
            scale: vector[self.scale()],
            offset: vector[self.offset()],
            coefficients: &vector[self.coefficients()],
        }
    }
}

impl<'a> Parameters<'a> {
    /// The parameters of a neuron with a fixed activation.
    pub fn new(weights: &'a [f64], intercept: f64, scale: f64, offset: f64) -> Self {
        Self { weights, intercept, scale, offset, coefficients: &[] }
    }

    pub fn pack(self) -> Vec<f64> {
        [self.weights, &[self.intercept, self.scale, self.offset], self.coefficients].concat()
    }
}
