//! The start at zero (Section 4.1). The flow stays on the line w = β·w*, where dβ/dt = −r′(β).

use serde::Serialize;

use super::Condition;
use super::plane::Plane;
use super::slopes::Slopes;
use crate::math::minimum::minimize_scalar;
use crate::math::normal::{normal_cdf, normal_density};
use crate::math::roots::find_roots_on_grid;
use crate::math::sampling::sample_adaptively;
use crate::math::vector::{geomspace, linspace};
use crate::theory::population::{Estimate, Population};

/// How far a flow that heads away from the teacher is followed.
const FARTHEST: f64 = 20.0;
/// From this β on, the quotient r′(β)/(1 − β) is all rounding.
const NEAR_TEACHER: f64 = 0.999_999_5;

/// What becomes of gradient flow from w = 0. A number that does not exist is NaN.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// Whether the flow reaches the teacher, or the best fit to another teacher.
    #[serde(rename = "zero_start_converges")]
    pub converges: bool,
    /// σ′(0)·σ̂₁, the first speed of β. At a kink, σ′(0) is the mean of the two sides.
    #[serde(rename = "zero_start_speed")]
    pub speed: f64,
    /// The β at which the flow ends, or `None` if it runs off.
    #[serde(rename = "zero_start_end")]
    pub end: Option<f64>,
    /// The risk there.
    #[serde(rename = "zero_start_risk")]
    pub end_risk: Option<f64>,
    /// C = inf −r′(β)/(1 − β) on [0, 1). If C > 0 and the flow moves, then |w − w*| ≤ exp(−C·t).
    #[serde(rename = "line_rate")]
    pub rate: f64,
    /// The minima of r between 0 and 1.
    #[serde(rename = "line_bad_minima")]
    pub bad_minima: Vec<f64>,
    /// r at each of them.
    #[serde(rename = "line_bad_minima_risk")]
    pub bad_minima_risk: Vec<f64>,
    /// Lemma 4.4's lower bound on C, for a monotone σ.
    pub monotone_rate: Option<f64>,
    /// Lemma 4.5's lower bound on C, under Assumption 2.
    pub gated_rate: Option<f64>,
    /// Places from −0.5 to 1.5.
    pub beta: Vec<f64>,
    /// r at each of them.
    #[serde(rename = "line_risk")]
    pub risk: Vec<f64>,
}

/// The course of the flow from zero, which simulations need too.
pub(crate) struct Departure {
    speed: Estimate,
    pub rate: Estimate,
    pub bad_minima: Vec<f64>,
    pub end: Option<f64>,
}

impl Line {
    pub(super) fn of(
        population: &Population,
        departure: Departure,
        slopes: &Slopes,
        conditions: &mut Vec<Condition>,
    ) -> Self {
        let Departure { speed, rate, bad_minima, end } = departure;
        let monotone_rate = monotone_rate(slopes).filter(|_| population.is_the_papers());
        let gated_rate = gated_rate(population, slopes).filter(|_| population.is_the_papers());
        if population.is_the_papers() {
            conditions.extend([
                Condition::positive("First step", "σ′(0)·σ̂₁ > 0", Some(speed)),
                Condition::positive("Theorem 4.3", "C > 0", Some(rate)),
                Condition::positive("Lemma 4.4", "σ monotone, with slope at 0", monotone_rate.map(Estimate::rounded)),
                Condition::positive("Assumption 2", "one dip, |σ′(−z)| ≤ σ′(z)", gated_rate.map(Estimate::rounded)),
            ]);
        }
        let risks = |places: &[f64]| places.iter().map(|&beta| population.line_values(beta)[0]).collect::<Vec<_>>();
        let [beta, risk] = sample_adaptively(risks, linspace(-0.5, 1.5, 81).collect(), 301);
        Self {
            converges: end == Some(1.0),
            speed: speed.or_zero(),
            end,
            end_risk: end.map(|end| risks(&[end])[0]),
            rate: rate.or_zero(),
            bad_minima_risk: risks(&bad_minima),
            bad_minima,
            monotone_rate,
            gated_rate,
            beta,
            risk,
        }
    }

    /// Whether a flow that stops at `end` has found the best fit to another teacher.
    pub(super) fn is_best(population: &Population, end: Option<f64>, plane: &Plane) -> bool {
        let add_scaled = end.filter(|&end| end != 0.0).zip(plane.best);
        add_scaled.is_some_and(|(end, best)| population.line_values(end)[0] <= best.risk + population.risk_error())
    }
}

impl Departure {
    pub fn of(population: &Population) -> Self {
        let nothing = Estimate::rounded(f64::NAN);
        if !population.jumps.is_empty() {
            return Self { speed: nothing, rate: nothing, bad_minima: Vec::new(), end: None };
        }
        let teacher = population.teacher();
        let first = teacher.hermite[1];
        let error = if first == 0.0 && teacher.is_even() { 0.0 } else { teacher.hermite_error };
        let speed = Estimate { value: first, error } * population.activation.jet(0.0)[1];
        let ratio = |beta: f64| match beta {
            NEAR_TEACHER.. => Estimate::rounded(population.curvature[1]),
            _ => -slope(population, beta, 1.0) * (1.0 - beta).recip(),
        };
        let quick_ratio = |beta: f64| match beta {
            0.0 | NEAR_TEACHER.. => ratio(beta).value,
            _ => -population.line_values(beta)[1] / (1.0 - beta),
        };
        // Minima crowd towards 0 as an activation oscillates faster, and towards 1 as its features narrow.
        let near = || geomspace(1e-6, 0.007, 40);
        let mut grid: Vec<f64> = near().chain(linspace(0.0, 1.0, 129)).chain(near().map(|gap| 1.0 - gap)).collect();
        grid.sort_by(f64::total_cmp);
        let [slowest, _] = minimize_scalar(quick_ratio, grid.iter().copied(), 30);
        grid.insert(grid.partition_point(|&beta| beta < slowest), slowest);
        let is_own = !population.has_other_teacher();
        let rate = if is_own { ratio(slowest) } else { nothing };
        // A positive rate means that r falls all the way.
        let bad_minima = if is_own && rate.or_zero() <= 0.0 { stops(population, &grid, 1.0) } else { Vec::new() };
        grid.extend(geomspace(1.01, FARTHEST, 100));
        let moves = |sign: f64| sign * speed.or_zero() > 0.0 && sign * slope(population, 0.0, sign).or_zero() < 0.0;
        let end = match () {
            () if moves(1.0) && is_own => bad_minima.first().copied().or(Some(1.0)),
            () if moves(1.0) => stops(population, &grid, 1.0).first().copied(),
            () if moves(-1.0) => stops(population, &grid, -1.0).first().copied(),
            () => Some(0.0),
        };
        Self { speed, rate, bad_minima, end }
    }
}

/// r′(β), and at 0 its limit from one `side`.
fn slope(population: &Population, beta: f64, side: f64) -> Estimate {
    let has_kink = || population.activation.shape().kinks().contains(&0.0);
    population.line(if beta == 0.0 && has_kink() { side * 1e-100 } else { beta })[1]
}

/// The minima of r on one `side` of 0, nearest first, among these distances.
fn stops(population: &Population, distances: &[f64], side: f64) -> Vec<f64> {
    let outward = |at: &[f64]| at.iter().map(|at| side * slope(population, side * at, side).or_zero()).collect();
    find_roots_on_grid(outward, distances, 0.0)
        .into_iter()
        .filter(|root| root.is_increasing)
        .map(|root| side * root.position)
        .collect()
}

/// ∫ z²·φ(z) from 0 to `end`.
fn second_moment_up_to(end: f64) -> f64 {
    normal_cdf(end) - 0.5 - end * normal_density(end)
}

/// The best C₁²·∫ z²φ over the intervals around 0 on which |σ′| ≥ C₁.
fn monotone_rate(slopes: &Slopes) -> Option<f64> {
    let [least, greatest] = slopes.range();
    let sign = [(1.0, -least), (-1.0, greatest)].into_iter().find(|&(_, against)| against <= 0.0)?.0;
    let bound = |level: f64| {
        let sides = [&slopes.left, &slopes.right].map(|ray| second_moment_up_to(ray.extent_above(sign, level)));
        level * level * (sides[0] + sides[1])
    };
    let firsts = [slopes.left.first().abs(), slopes.right.first().abs()];
    let levels = linspace(0.0, firsts[0].max(firsts[1]), 401).chain(firsts);
    Some(levels.map(bound).fold(0.0, f64::max))
}

/// C₁²·∫ z²φ from 0 to z₀, where σ turns at −z₀ and C₁ = inf σ′ on [0, z₀].
fn gated_rate(population: &Population, slopes: &Slopes) -> Option<f64> {
    let shape = population.activation.shape();
    let &[turn] = &shape.turning_points[..] else { return None };
    let level = slopes.least_up_to(-turn);
    (shape.benign && level > 0.0).then(|| level * level * second_moment_up_to(-turn))
}
