//! Products of whole matrices in either precision, and the best of their entries.

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::level;

/// Single or double precision.
pub trait Real: RealField + Copy + Default + Into<f64> + Send + Sync {
    /// The relative spacing of its numbers.
    const EPSILON: f64;

    /// The nearest to `value`.
    fn narrow(value: f64) -> Self;
}

impl Real for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;

    #[inline]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const EPSILON: f64 = f64::EPSILON;

    #[inline]
    fn narrow(value: f64) -> Self {
        value
    }
}

/// Sets `product` to `left·right`. Each lies column after column, and `left` has so many `rows`.
pub fn multiply<T: Real>(product: &mut [T], rows: usize, left: &[T], right: &[T]) {
    let [left, right] = [columns(left, rows), columns(right, left.len() / rows)];
    let product = MatMut::from_column_major_slice_mut(&mut product[..rows * right.ncols()], rows, right.ncols());
    matmul(product, Accum::Replace, left, right, T::narrow(1.0), Par::Seq);
}

/// Adds `leftᵀ·right` to `sum`. Each lies column after column, and both factors have so many `rows`.
pub fn add_transposed_product<T: Real>(sum: &mut [T], rows: usize, left: &[T], right: &[T]) {
    let [left, right] = [columns(left, rows), columns(right, rows)];
    let sum = MatMut::from_column_major_slice_mut(sum, left.ncols(), right.ncols());
    matmul(sum, Accum::Add, left.transpose(), right, T::narrow(1.0), Par::Seq);
}

fn columns<T>(entries: &[T], rows: usize) -> MatRef<'_, T> {
    MatRef::from_column_major_slice(entries, rows, entries.len() / rows)
}

/// The most entries among which [`place_of_largest`] chooses.
pub const MAX_RANKED: usize = 1 << 10;

/// The place of the entry that is largest in size, to three digits.
pub fn place_of_largest(entries: &[f32]) -> usize {
    dispatch!(level(), simd => largest(simd, entries))
}

/// The bits of a size have its order, so the lowest of them can carry its place.
#[simd]
fn largest<S: Simd>(_simd: S, entries: &[f32]) -> usize {
    const PLACE: u32 = MAX_RANKED as u32 - 1;
    let mut best = 0;
    for (place, entry) in (0..).zip(entries) {
        best = best.max(entry.abs().to_bits() & !PLACE | place);
    }
    (best & PLACE) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    #[test]
    fn products_match_arithmetic() {
        let left = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
        let mut product = [0.0; 3];
        multiply(&mut product, 3, &left, &[1.0, -1.0]);
        assert_eq!(product, [-3.0; 3]);
        let mut sum = [1.0; 2];
        add_transposed_product(&mut sum, 3, &left, &product);
        assert_eq!(sum, [-17.0, -44.0]);
    }

    #[test]
    fn the_largest_may_have_either_sign() {
        let entries: Vec<f32> = (0..1000_i16).map(|k| f32::from((k - 617).abs()).sqrt() - 40.0).collect();
        at_every_level(|| assert_eq!(place_of_largest(&entries), 617));
    }
}
