//! The derivatives of a neuron's output by its parameters, row by row, in the order of a [`Layout`].

use oneuron_kernels::{Banded, Matrix, Spline, Symmetric, aligned, padded};
use serde::{Deserialize, Serialize};

use super::Layout;
use super::pass::Jets;
use crate::math::vector::add_multiple;

/// The Jacobian of a block of rows, each times its factor. The weights apply to the columns `(x − centre)·units`.
pub(super) struct Jacobian<'a> {
    pub x: Matrix<'a>,
    pub centre: &'a [f64],
    pub units: &'a [f64],
    pub scale: f64,
    pub spline: Option<&'a Spline>,
    pub jets: &'a Jets<'a>,
    pub factors: &'a [f64],
}

impl Jacobian<'_> {
    pub fn layout(&self) -> Layout {
        Layout { weights: self.x.columns(), coefficients: self.spline.map_or(0, |spline| spline.coefficients().len()) }
    }

    /// The dense rows, with a stride of `padded(layout.size())`.
    pub fn to_dense(&self) -> Vec<f64> {
        let coefficients = self.layout().coefficients();
        let stride = padded(coefficients.end);
        let mut rows = vec![0.0; self.x.rows() * stride];
        self.pack(&mut rows, stride);
        for (i, row) in rows.chunks_mut(stride).enumerate() {
            row[coefficients.clone()].fill(0.0);
            if let Some((first, derivatives)) = self.compute_coefficient_derivatives(i) {
                row[coefficients.start + first..][..4].copy_from_slice(&derivatives);
            }
        }
        rows
    }

    /// Writes the derivatives by all but the coefficients.
    fn pack(&self, rows: &mut [f64], stride: usize) {
        let layout = self.layout();
        let factors = &self.factors[..self.x.rows()];
        let by_index: Vec<f64> =
            factors.iter().zip(&*self.jets.slopes).map(|(factor, slope)| factor * self.scale * slope).collect();
        self.x.pack(self.centre, self.units, &by_index, rows, stride);
        for (i, row) in rows.chunks_mut(stride).enumerate() {
            row[layout.intercept()] = by_index[i];
            row[layout.scale()] = factors[i] * self.jets.values[i];
            row[layout.offset()] = factors[i];
            // A row of weight 0 contributes 0, even if its terms are not finite.
            if factors[i] == 0.0 {
                row.fill(0.0);
            }
        }
    }

    /// The first of the four coefficients that row `i` depends on, and its derivatives by them.
    #[inline]
    fn compute_coefficient_derivatives(&self, i: usize) -> Option<(usize, [f64; 4])> {
        let spline = self.spline.filter(|_| self.factors[i] != 0.0)?;
        let (first, basis) = spline.knots().basis(self.jets.knot_positions[i]);
        let factor = self.factors[i] * self.scale * self.jets.natural_slopes[i];
        Some((first, basis.map(|value| factor * value)))
    }
}

/// Σ j·jᵀ, without the banded block of a spline's coefficients.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gram {
    /// The block of the parameters that every row depends on.
    dense: Symmetric,
    /// The products of each coefficient with the parameters of `dense`, in padded rows.
    mixed: Vec<f64>,
    #[serde(skip)]
    packed: Vec<f64>,
}

impl Gram {
    pub(super) fn zeros(layout: Layout) -> Self {
        let size = layout.coefficients().start;
        Self { dense: Symmetric::zeros(size), mixed: vec![0.0; layout.coefficients * padded(size)], packed: Vec::new() }
    }

    pub(super) fn add_rows(&mut self, jacobian: &Jacobian) {
        let stride = padded(self.dense.size());
        let packed = aligned(&mut self.packed, jacobian.x.rows() * stride);
        jacobian.pack(packed, stride);
        self.dense.add_gram(packed, stride);
        if jacobian.spline.is_none() {
            return;
        }
        for (i, row) in packed.chunks(stride).enumerate() {
            let Some((first, derivatives)) = jacobian.compute_coefficient_derivatives(i) else { continue };
            for (sums, derivative) in self.mixed[first * stride..].chunks_mut(stride).zip(derivatives) {
                add_multiple(sums, derivative, &row[..self.dense.size()]);
            }
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.dense.add(&other.dense);
        add_multiple(&mut self.mixed, 1.0, &other.mixed);
    }

    /// The full matrix, given its `banded` block.
    pub(super) fn into_symmetric(self, banded: Option<Banded>) -> Symmetric {
        let Some(banded) = banded else { return self.dense };
        let size = self.dense.size();
        Symmetric::from_fn(size + banded.size(), |i, j| match (i.checked_sub(size), j.checked_sub(size)) {
            (Some(k), Some(l)) => banded.get(k, l),
            (Some(k), None) => self.mixed[k * padded(size) + j],
            _ => self.dense[(i, j)],
        })
    }
}
