//! A random start on the unit sphere (Section 4.2). The overlap a = w·w* follows da/dt = f′(a)·(1 − a²).

use serde::Serialize;

use super::landscape::Landscape;
use super::{AnalysisOptions, Condition};
use crate::math::sampling::sample_adaptively;
use crate::math::vector::linspace;
use crate::theory::population::{Estimate, Population, Shell};

/// What becomes of gradient flow on the sphere. A number that does not exist, or is below resolution, is NaN.
#[derive(Clone, Debug, Serialize)]
pub struct Sphere {
    /// The chance that a uniform start tends to the least risk, given any amount of time.
    pub success_probability: f64,
    /// Its complement, which keeps its digits when it is tiny.
    pub failure_probability: f64,
    /// Whether f′ stands clear of its error wherever a start is likely to lie.
    #[serde(rename = "sphere_is_resolved")]
    pub is_resolved: bool,
    /// The time in which half of the successful starts reach the overlap that was asked for.
    pub median_time: f64,
    /// The time in which 90% of them do.
    pub time_90: f64,
    /// The time from overlap 1/√d.
    pub time_to_overlap: f64,
    /// The time from overlap 0, if the flow moves there.
    pub time_from_equator: Option<f64>,
    /// Every critical point, from a = −1 to 1.
    pub critical_points: Vec<Critical>,
    /// The overlaps of the minima with positive risk.
    #[serde(rename = "sphere_bad_minima")]
    pub bad_minima: Vec<f64>,
    /// q(1). If it is positive, every start succeeds; but that may be so without it.
    pub q1: f64,
    /// q(δ), a lower bound on f′ from −δ to 1.
    pub q_delta: f64,
    /// Overlaps from −1 to 1.
    pub overlap: Vec<f64>,
    /// f(a) = E[σ(u)·σ(v)] at each of them. The risk is f(1) − f(a).
    #[serde(rename = "sphere_f")]
    pub f: Vec<f64>,
    /// The risk at each of them.
    #[serde(rename = "sphere_risk")]
    pub risk: Vec<f64>,
    /// f′ at each of them.
    #[serde(rename = "sphere_f_prime")]
    pub f_prime: Vec<f64>,
}

/// An overlap at which the flow stands still.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Critical {
    /// The overlap.
    pub overlap: f64,
    /// What the risk does there.
    pub kind: CriticalKind,
    /// The risk there.
    pub risk: f64,
}

/// The kinds of [`Critical`] point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum CriticalKind {
    /// A minimum with the least risk, which is 0 unless the teacher is another.
    Optimum,
    /// A higher minimum.
    Trap,
    /// A maximum, which divides two basins.
    Maximum,
    /// An inflection, at which starts from below stall.
    Stall,
}

impl Sphere {
    pub(super) fn of(landscape: &Landscape, options: &AnalysisOptions, conditions: &mut Vec<Condition>) -> Self {
        let Landscape { population, sphere, .. } = landscape;
        let mut bounds = [f64::NAN; 2];
        if !population.has_other_teacher() {
            let [q1, q_delta] = [1.0, options.delta].map(|delta| q(population, sphere, delta));
            conditions.extend([
                Condition::positive("Proposition 4.9", "q(δ) > 0", Some(q_delta)),
                Condition::positive("Equation 12", "q(1) > 0", Some(q1)),
            ]);
            bounds = [q1.or_zero(), q_delta.or_zero()];
        }
        let risks = |overlaps: &[f64]| overlaps.iter().map(|&a| sphere.at(a).risk).collect();
        let [overlap, risk] = sample_adaptively(risks, linspace(-1.0, 1.0, 101).collect(), 301);
        let mean_square = population.norm2.midpoint(population.teacher().norm2);
        let failure_probability = landscape.failure_probability(options.dim);
        let time_from = |start: f64| landscape.travel_time(start, options.overlap);
        let quantile = |share: f64| time_from(landscape.start_behind(share, options.dim));
        let traps = landscape.critical_points.iter().filter(|point| point.kind == CriticalKind::Trap);
        Self {
            success_probability: 1.0 - failure_probability,
            failure_probability,
            is_resolved: landscape.is_resolved(options.dim),
            median_time: quantile(0.5),
            time_90: quantile(0.9),
            time_to_overlap: time_from((options.dim as f64).sqrt().recip()),
            time_from_equator: Some(time_from(0.0)).filter(|time| time.is_finite()),
            bad_minima: traps.map(|point| point.overlap).collect(),
            critical_points: landscape.critical_points.clone(),
            q1: bounds[0],
            q_delta: bounds[1],
            f: risk.iter().map(|risk| mean_square - risk).collect(),
            f_prime: overlap.iter().map(|&a| sphere.at(a).alignment.value).collect(),
            overlap,
            risk,
        }
    }
}

/// q(δ) = σ̂₁² − (f′(δ) − f′(−δ))/2.
pub(crate) fn q(population: &Population, sphere: &Shell, delta: f64) -> Estimate {
    let first = population.hermite[1];
    let linear = Estimate { value: first, error: population.hermite_error }.squared();
    if population.is_odd() {
        return linear;
    }
    let below = sphere.checked_alignment(-delta);
    // If σ's odd part is linear this is f′(−δ), with nothing to cancel: for ReLU, q(1) is exactly 0.
    if population.hermite.iter().skip(3).step_by(2).all(|&value| value == 0.0) {
        return below;
    }
    linear - (sphere.checked_alignment(delta) - below) * 0.5
}
