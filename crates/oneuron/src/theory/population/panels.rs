//! Cutting the line into panels on each of which an activation is close to a polynomial.

use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::error::ensure;
use crate::math::vector::{dot, linspace};
use crate::{Activation, Result};

const DEGREE: usize = 16;
const MAX_PANELS: usize = 3000;
/// A Gauss rule has twice the degree, so it squares this share of σ that the polynomial may miss.
const TOLERANCE: f64 = 1e-8;
/// The share of a panel that is sampled. At a jump, its very end may belong to the other side.
const INSIDE: f64 = 1.0 - 1e-9;

/// cos(π·j·k/16), halved at the ends, for the two highest Chebyshev coefficients.
static TAIL: LazyLock<[Vec<f64>; 2]> = LazyLock::new(|| {
    let entry = |j: usize, k: usize| {
        (PI * (j * k) as f64 / DEGREE as f64).cos() * if j.is_multiple_of(DEGREE) { 0.5 } else { 1.0 }
    };
    [DEGREE - 1, DEGREE].map(|k| (0..=DEGREE).map(|j| entry(j, k) * 2.0 / DEGREE as f64).collect())
});

/// The inner edges of such panels between `−reach` and `reach`. They include every break, as Chebfun's do.
pub(super) fn edges(activation: &Activation, reach: f64) -> Result<Vec<f64>> {
    let size = largest(
        &activation
            .values(&linspace(-3.0, 3.0, 50).chain(activation.centres().filter(|z| z.abs() < 6.0)).collect::<Vec<_>>()),
    );
    let mut edges: Vec<f64> = activation.shape().break_positions(|_| true).chain(activation.centres()).collect();
    edges.retain(|edge| edge.abs() < reach);
    edges.extend([-reach, 0.0, reach]);
    edges.sort_by(f64::total_cmp);
    edges.dedup_by(|a, b| (*a - *b).abs() < 1e-13);
    let mut open: Vec<[f64; 2]> = edges.array_windows().copied().collect();
    while let Some([low, high]) = open.pop() {
        let point = |j: usize| low.midpoint(high) + 0.5 * INSIDE * (high - low) * (PI * j as f64 / DEGREE as f64).cos();
        let values = activation.values(&(0..=DEGREE).map(point).collect::<Vec<_>>());
        let missed = dot(&TAIL[0], &values).abs().max(dot(&TAIL[1], &values).abs());
        // A constant added to σ must not hide its features.
        let variation = largest(&values.iter().map(|value| value - values[0]).collect::<Vec<_>>());
        let allowed = TOLERANCE * variation + 1e-14 * largest(&values) + 1e-18 * size / (high - low).min(1.0);
        if missed > allowed + activation.error().min(TOLERANCE * size) && high - low > 1e-13 * low.abs().max(1e-9) {
            let middle = low.midpoint(high);
            open.extend([[low, middle], [middle, high]]);
            edges.push(middle);
            ensure!(edges.len() <= MAX_PANELS, "`{activation}` varies too fast near z = {middle:.3} to be integrated");
        }
    }
    edges.sort_by(f64::total_cmp);
    Ok(edges)
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}
