//! The chances of a random start.

use std::f64::consts::FRAC_PI_2;

use crate::math::normal::normal_cdf;
use crate::math::quadrature::{QuadratureOrder, Rule};
use crate::math::vector::linspace;

/// P(w·w* > overlap) for w uniform on the unit sphere. The angle t = asin(w·w*) has density ∝ cos(t)^(d−2).
pub(crate) fn chance_of_overlap_above(overlap: f64, dim: usize) -> f64 {
    let mass_from = |angle: f64| {
        let edges = linspace(angle, FRAC_PI_2.min(angle + 12.0 / (dim as f64).sqrt()), 13);
        let log_cos = |t: f64| (-2.0 * (0.5 * t).sin().powi(2)).ln_1p();
        Rule::from_edges(edges, QuadratureOrder::Coarse).integrate(|t| ((dim - 2) as f64 * log_cos(t)).exp())
    };
    let tail = 0.5 * mass_from(overlap.abs().asin()) / mass_from(0.0);
    if overlap < 0.0 { 1.0 - tail } else { tail }
}

/// P(|w − w*| < 1) for w ~ N(0, η²I).
///
/// Across w* the start has length η·ρ with ρ ~ χ(d − 1). Along w* it must then lie within √(1 − η²ρ²) of 1.
pub(crate) fn chance_in_ball(eta: f64, dim: usize) -> f64 {
    let (power, mode) = ((dim - 2) as f64, (dim as f64 - 1.0).sqrt());
    let density = |rho: f64| (power * (rho / mode).ln() - 0.5 * (rho - mode) * (rho + mode)).exp();
    let window = || linspace((mode - 25.0).max(0.0), mode + 12.0, 75);
    // With η·ρ = sin t, the square root becomes cos t.
    let inside = |t: f64| {
        let (near, far) = (2.0 * (0.5 * t).sin().powi(2), 1.0 + t.cos());
        density(t.sin() / eta) * t.cos() / eta * (normal_cdf(-near / eta) - normal_cdf(-far / eta))
    };
    let angles = window().map(|rho| (eta * rho).min(1.0).asin());
    Rule::from_edges(angles, QuadratureOrder::Fine).integrate(inside)
        / Rule::from_edges(window(), QuadratureOrder::Fine).integrate(density)
}
