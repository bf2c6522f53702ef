//! The paper's guarantees for a population flow, as corrected, each as a bound on the distance to the teacher.

use serde::Serialize;

use super::plan::Theory;
use super::setup::Position;
use crate::theory::analysis::{ball_rate, q};

/// A guarantee that applies to a start.
#[derive(Clone, Debug, Serialize)]
pub struct Bound {
    /// The result that gives it.
    pub name: &'static str,
    /// The population flow is no further than this from the teacher, at each time.
    pub distance: Vec<f64>,
}

impl Bound {
    pub(super) fn of(theory: &Theory, on_sphere: bool, start: Position, times: &[f64]) -> Option<Self> {
        let population = theory.population;
        let bound =
            |name, at: &dyn Fn(f64) -> f64| Some(Self { name, distance: times.iter().map(|&t| at(t)).collect() });
        let first = start.distance(population.is_even());
        let decay = |name, rate: f64| bound(name, &|t| first * (-rate * t).exp()).filter(|_| rate > 0.0);
        if on_sphere {
            let (a, k) =
                (if population.is_even() { start.along.abs() } else { start.along }, population.information_exponent());
            match q(population, &population.sphere(), (-a).max(0.0)).or_zero() {
                // |w − w*|² = 2·(1 − a), with a ≥ tanh(artanh a₀ + q·t).
                q if q > 0.0 => bound("Proposition 4.9", &|t| 2.0 / (1.0 + (2.0 * (a.atanh() + q * t)).exp()).sqrt()),
                _ if a > 0.0 => {
                    decay("Proposition 4.7", 0.5 * k as f64 * population.hermite[k].powi(2) * a.powi(k as i32 - 1))
                }
                _ => None,
            }
        } else if start.norm() == 0.0 {
            let departure = theory.departure();
            decay("Theorem 4.3", departure.rate.or_zero()).filter(|_| departure.end == Some(1.0))
        } else {
            (first < 1.0).then(|| decay("Theorem 3.3, true constant", ball_rate(population).or_zero())).flatten()
        }
    }
}
