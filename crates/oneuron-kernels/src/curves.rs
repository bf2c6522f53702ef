//! Sums along many curves at once, with a lane for each curve.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{level, load, splat, store};

/// For curves with the values `values[point·count + curve]`, where `count` is padded: sets the first `count` of `sums` to
/// Σ weight·u², and each further `count` to Σ vector·u for one of the `vectors`.
///
/// Here u is a value less the curve's first, so that a curve which is nearly level keeps its digits.
pub fn sums_along_curves(values: &[f64], count: usize, weights: &[f64], vectors: &[Vec<f64>], sums: &mut [f64]) {
    dispatch!(level(), simd => along_curves(simd, values, count, weights, vectors, sums));
}

#[simd]
fn along_curves<S: Simd>(
    simd: S,
    values: &[f64],
    count: usize,
    weights: &[f64],
    vectors: &[Vec<f64>],
    sums: &mut [f64],
) {
    for curve in (0..count).step_by(S::f64s::LEN) {
        let first = load(simd, values, curve);
        let mut squares = splat(simd, 0.0);
        for (point, &weight) in weights.iter().enumerate() {
            let u = load(simd, values, point * count + curve) - first;
            squares = (u * weight).mul_add(u, squares);
        }
        store::<S>(squares, sums, curve);
        for (k, vector) in vectors.iter().enumerate() {
            let mut products = splat(simd, 0.0);
            for (point, &entry) in vector.iter().enumerate() {
                products = (load(simd, values, point * count + curve) - first).mul_add(entry, products);
            }
            store::<S>(products, sums, (k + 1) * count + curve);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    #[test]
    fn sums_match_a_plain_loop() {
        let values: Vec<f64> = (0..48).map(|k| f64::from(k).sin()).collect();
        let weights = [0.5, 2.0, 3.0];
        let vector = vec![1.0, -4.0, 0.25];
        at_every_level(|| {
            let mut sums = [0.0; 32];
            sums_along_curves(&values, 16, &weights, std::slice::from_ref(&vector), &mut sums);
            for curve in 0..16 {
                let u = |point: usize| values[16 * point + curve] - values[curve];
                assert!((sums[curve] - (0..3).map(|i| weights[i] * u(i) * u(i)).sum::<f64>()).abs() < 1e-13);
                assert!((sums[16 + curve] - (0..3).map(|i| vector[i] * u(i)).sum::<f64>()).abs() < 1e-13);
            }
        });
    }
}
