//! Sums of orthonormal Hermite polynomials over the nodes of a quadrature rule.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{level, load_or_zero, splat};

/// Vectors of nodes that go through the recurrence together, to hide its latency.
const CHAINS: usize = 4;

/// Σ factorᵢ·hₖ(nodeᵢ) for k from 0 to `order`.
pub fn hermite_sums(nodes: &[f64], factors: &[f64], order: usize) -> Vec<f64> {
    dispatch!(level(), simd => sums(simd, nodes, factors, order))
}

/// hₖ₊₁ = (z·hₖ − √k·hₖ₋₁)/√(k + 1). Starting from the factor keeps far nodes from overflowing.
#[simd]
fn sums<S: Simd>(simd: S, nodes: &[f64], factors: &[f64], order: usize) -> Vec<f64> {
    let step = |k: f64| [(k + 1.0).sqrt().recip(), (k / (k + 1.0)).sqrt()];
    let steps: Vec<[f64; 2]> = (0..=order).map(|k| step(k as f64)).collect();
    let (zero, lanes) = (splat(simd, 0.0), S::f64s::LEN);
    let mut totals = vec![zero; order + 1];
    for first in (0..nodes.len()).step_by(CHAINS * lanes) {
        let [mut z, mut current, mut previous] = [[zero; CHAINS]; 3];
        for c in 0..CHAINS {
            (z[c], current[c]) =
                (load_or_zero(simd, nodes, first + c * lanes), load_or_zero(simd, factors, first + c * lanes));
        }
        for (total, &[up, back]) in totals.iter_mut().zip(&steps) {
            *total += (current[0] + current[1]) + (current[2] + current[3]);
            for c in 0..CHAINS {
                (previous[c], current[c]) = (current[c], (z[c] * up).mul_sub(current[c], previous[c] * back));
            }
        }
    }
    totals.into_iter().map(|total| total.reduce_sum()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    #[test]
    fn sums_match_the_written_polynomials() {
        let nodes: Vec<f64> = (0..77).map(|i| 0.05 * f64::from(i) - 1.7).collect();
        let factors: Vec<f64> = nodes.iter().map(|z| z.cos()).collect();
        let written = |z: f64| [1.0, z, (z * z - 1.0) / 2_f64.sqrt(), (z * z - 3.0) * z / 6_f64.sqrt()];
        at_every_level(|| {
            for (k, sum) in hermite_sums(&nodes, &factors, 3).into_iter().enumerate() {
                assert!((sum - nodes.iter().map(|&z| z.cos() * written(z)[k]).sum::<f64>()).abs() < 1e-12);
            }
        });
    }
}
