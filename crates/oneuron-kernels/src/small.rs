//! Products and Cholesky's factors of matrices so small that calling a blocked routine costs more than their arithmetic.
//!
//! A matrix is square, column after column, and only its lower triangle is used.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{level, load, splat};

/// The greatest size that is small.
pub(crate) const SMALL: usize = 12;

/// Adds the products of some vectors of this `length`, of which the `j`-th starts at `columns[j·stride]`.
pub(crate) fn add_products(sums: &mut [f64], size: usize, columns: &[f64], stride: usize, length: usize) {
    dispatch!(level(), simd => products(simd, sums, size, columns, stride, length));
}

#[simd]
fn products<S: Simd>(simd: S, sums: &mut [f64], size: usize, columns: &[f64], stride: usize, length: usize) {
    /// Separate sums hide the latency of each addition.
    const AT_ONCE: usize = 3;
    let column = |j: usize| &columns[j.min(size - 1) * stride..][..length];
    let whole = length - length % S::f64s::LEN;
    for j in 0..size {
        let left = column(j);
        for first in (j..size).step_by(AT_ONCE) {
            let rights: [&[f64]; AT_ONCE] = std::array::from_fn(|k| column(first + k));
            let mut totals = [splat(simd, 0.0); AT_ONCE];
            for i in (0..whole).step_by(S::f64s::LEN) {
                for k in 0..AT_ONCE {
                    totals[k] = load(simd, left, i).mul_add(load(simd, rights[k], i), totals[k]);
                }
            }
            for k in 0..AT_ONCE.min(size - first) {
                let rest: f64 = left[whole..].iter().zip(&rights[k][whole..]).map(|(a, b)| a * b).sum();
                sums[j * size + first + k] += totals[k].reduce_sum() + rest;
            }
        }
    }
}

/// L, with L·Lᵀ the matrix, or `None` unless that is positive definite.
pub(crate) fn factor(mut entries: Vec<f64>, size: usize) -> Option<Vec<f64>> {
    for j in 0..size {
        let (column, later) = entries[j * size..].split_at_mut(size);
        let pivot = Some(column[j].sqrt()).filter(|&pivot| pivot > 0.0 && pivot.is_finite())?;
        column[j..].iter_mut().for_each(|entry| *entry /= pivot);
        for (k, other) in (j + 1..).zip(later.chunks_mut(size)) {
            other[k..].iter_mut().zip(&column[k..]).for_each(|(entry, term)| *entry -= term * column[k]);
        }
    }
    Some(entries)
}

/// Replaces `vector` by (L·Lᵀ)⁻¹·vector.
pub(crate) fn solve(factor: &[f64], vector: &mut [f64]) {
    let size = vector.len();
    for j in 0..size {
        vector[j] /= factor[j * size + j];
        (j + 1..size).for_each(|i| vector[i] -= factor[j * size + i] * vector[j]);
    }
    for j in (0..size).rev() {
        let known: f64 = (j + 1..size).map(|i| factor[j * size + i] * vector[i]).sum();
        vector[j] = (vector[j] - known) / factor[j * size + j];
    }
}
