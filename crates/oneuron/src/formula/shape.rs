//! The singularities, turning points and inflections of an activation, derived from its formula.

use std::sync::LazyLock;

use oneuron_kernels::{Function, Op, Piecewise, Registers, Tape};
use serde::Serialize;

use super::builder::{Builder, Term};
use crate::math::roots;
use crate::math::vector::{geomspace, linspace};

/// Turning points are sought for |z| up to this. A standard normal density underflows there.
const MAX_ABS_Z: f64 = 40.0;

/// The approximate factor by which the error of an approximation grows with each derivative.
pub(crate) const DERIVATIVE_ERROR_GROWTH: f64 = 100.0;

/// Where signs are sampled: finely near 0, and ever more coarsely far away.
pub(crate) static GRID: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let right = geomspace(1e-7, 1.0 / 300.0, 40).chain(linspace(1.0 / 256.0, 8.0, 2048));
    let far = linspace(8.0, MAX_ABS_Z, 1025).skip(1).chain(geomspace(MAX_ABS_Z, 1e9, 200).skip(1));
    let right: Vec<f64> = right.chain(far).collect();
    right.iter().rev().map(|z| -z).chain([0.0]).chain(right.iter().copied()).collect()
});

/// The landmarks of an activation, each list in increasing order.
#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    /// The points where the formula is not analytic.
    pub breaks: Vec<Break>,
    /// The intervals on which σ is defined, which end at poles and edges.
    pub domain: Vec<[f64; 2]>,
    /// The points within ±40 where σ′ changes sign.
    pub turning_points: Vec<f64>,
    /// The points within ±40 where σ″ changes sign.
    pub inflections: Vec<f64>,
    /// Whether σ is defined everywhere, and it or −σ is monotone or meets the paper's Assumption 2. With Gaussian
    /// inputs, the risk of such an activation falls all the way from w = 0 to the teacher.
    pub benign: bool,
}

/// A point where a formula changes branch or divides by zero.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Break {
    /// The value of z.
    pub at: f64,
    /// What σ does there.
    pub kind: BreakKind,
    /// The mean of σ, σ′ and σ″ on the two sides.
    #[serde(skip)]
    pub(super) limit: [f64; 3],
}

/// What σ does at a [`Break`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakKind {
    /// σ and σ′ are continuous.
    Smooth,
    /// σ is continuous, and σ′ is not.
    Kink,
    /// σ jumps.
    Jump,
    /// σ is unbounded.
    Pole,
    /// σ is defined on one side only.
    Edge,
}

impl Shape {
    pub(super) fn from_tape(tape: &Tape, error: f64) -> Self {
        let mut points: Vec<f64> = build_guards(tape).flat_map(|guard| find_zeros(&guard)).collect();
        points.extend(tape.piecewise().into_iter().flat_map(|function| find_discontinuities(function, error)));
        points.sort_by(f64::total_cmp);
        points.dedup_by(|a, b| (*a - *b).abs() <= 1e-12 * (1.0 + a.abs()));
        let breaks: Vec<Break> = points.into_iter().filter_map(|at| classify_break(tape, at, error)).collect();
        let near: Vec<f64> = GRID.iter().copied().filter(|z| z.abs() <= MAX_ABS_Z).collect();
        let domain = compute_domain(tape, &breaks);
        let changes = |order: usize| {
            let inner = evaluate_derivative(tape, order, &linspace(-2.01, 2.0, 33).collect::<Vec<_>>());
            let size =
                inner.into_iter().filter(|value| value.is_finite()).fold(0.0, |size, value| value.abs().max(size));
            let derivative_error =
                if tape.piecewise().is_some() { error * DERIVATIVE_ERROR_GROWTH.powi(order as i32) } else { 0.0 };
            find_sign_changes(
                |z| evaluate_derivative(tape, order, z),
                &near,
                (1e-13 * size.min(1.0)).max(derivative_error.min(0.05 * size)),
            )
        };
        let (turning_points, inflections) = (changes(1), changes(2));
        let benign = domain == [[f64::NEG_INFINITY, f64::INFINITY]]
            && breaks.iter().all(|at| at.kind != BreakKind::Jump)
            && is_benign(tape, &near, &turning_points);
        Self { breaks, domain, turning_points, inflections, benign }
    }

    /// The points where σ is continuous and σ′ is not.
    pub fn kinks(&self) -> Vec<f64> {
        self.break_positions(|kind| kind == BreakKind::Kink).collect()
    }

    /// The positions of the breaks whose kind satisfies `predicate`.
    pub(crate) fn break_positions(&self, predicate: impl Fn(BreakKind) -> bool) -> impl Iterator<Item = f64> {
        self.breaks.iter().filter(move |at| predicate(at.kind)).map(|at| at.at)
    }

    /// Every break, turning point and inflection, the nearest to 0 first.
    pub(crate) fn collect_landmarks(&self) -> Vec<f64> {
        let mut points: Vec<f64> = self.break_positions(|_| true).collect();
        points.extend(self.turning_points.iter().chain(&self.inflections));
        points.sort_by(f64::total_cmp);
        points.dedup_by(|a, b| (*a - *b).abs() < 1e-6);
        points.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        points
    }
}

fn find_sign_changes(f: impl Fn(&[f64]) -> Vec<f64>, grid: &[f64], tolerance: f64) -> Vec<f64> {
    roots::find_roots_on_grid(f, grid, tolerance).into_iter().map(|root| root.position).collect()
}

fn evaluate_derivative(tape: &Tape, order: usize, z: &[f64]) -> Vec<f64> {
    let mut jets = [(); 3].map(|()| vec![0.0; z.len()]);
    tape.evaluate(z, &mut Registers::default(), jets.each_mut().map(Vec::as_mut_slice));
    std::mem::take(&mut jets[order])
}

/// The inner expressions at whose zeros the formula may break.
fn build_guards(tape: &Tape) -> impl Iterator<Item = Tape> {
    use Function::{Abs, Log, Log1p, RealPower, Reciprocal, Sign, Sqrt};
    tape.ops().iter().filter_map(|&op| {
        let mut builder = Builder::from_tape(tape);
        let guard = match op {
            Op::Apply(Abs | Log | RealPower(_) | Reciprocal | Sign | Sqrt, operand) => Builder::register(operand),
            Op::Apply(Log1p, operand) => builder.add(Builder::register(operand), Term::number(1.0)),
            Op::Max(a, b) | Op::Min(a, b) => builder.add(Builder::register(a), Builder::register(b).times(-1.0)),
            _ => return None,
        };
        Some(builder.finish(guard))
    })
}

/// The centres of a formula's steps and peaks, however narrow: the zeros and turning points of the argument of a
/// saturating function. The knots of a spline are included.
pub(super) fn find_centres(tape: &Tape) -> Vec<f64> {
    use Function::{Asinh, Atan, Erf, Exp, Expm1, Normal, Reciprocal, Sigmoid, Sinc, Softplus, Sqrt, Tanh};
    let arguments = tape.ops().iter().filter_map(|&op| match op {
        Op::Apply(
            Asinh | Atan | Erf | Exp | Expm1 | Normal | Reciprocal | Sigmoid | Sinc | Softplus | Sqrt | Tanh,
            operand,
        ) => Some(Builder::from_tape(tape).finish(Builder::register(operand))),
        _ => None,
    });
    let find_points = |argument: Tape| {
        let midpoints =
            [0, 1].map(|order| find_sign_changes(|z| evaluate_derivative(&argument, order, z), &GRID, 0.0)).concat();
        let [slopes, curvatures] = [1, 2].map(|order| evaluate_derivative(&argument, order, &midpoints));
        let widths = slopes
            .into_iter()
            .zip(curvatures)
            .map(|(slope, curvature)| slope.abs().max(curvature.abs().sqrt()).recip());
        midpoints
            .into_iter()
            .zip(widths)
            .flat_map(|(midpoint, width)| generate_graded_points(midpoint, width))
            .collect::<Vec<_>>()
    };
    let knots = tape.ops().iter().flat_map(|&op| {
        let Op::Spline(number, operand) = op else { return Vec::new() };
        // The argument of a spline is linear in z.
        let argument = Builder::from_tape(tape).finish(Builder::register(operand));
        let [shift, scale] = [0, 1].map(|order| evaluate_derivative(&argument, order, &[0.0])[0]);
        tape.splines()[number].knots().places().iter().map(|knot| (knot - shift) / scale).collect()
    });
    let edges = tape.piecewise().map_or(&[][..], Piecewise::edges).iter().copied();
    arguments.flat_map(find_points).chain(knots).chain(edges).filter(|z| z.abs() < MAX_ABS_Z).collect()
}

/// The centre of a feature and, if it is narrow, points at geometrically growing distances. A wide quadrature panel
/// would miss its sides.
fn generate_graded_points(midpoint: f64, width: f64) -> impl Iterator<Item = f64> {
    let distances = std::iter::successors(Some(4.0 * width.max(1e-12)), |distance| Some(4.0 * distance));
    distances
        .take_while(|&distance| distance < 1.0)
        .flat_map(move |it| [midpoint - it, midpoint + it])
        .chain([midpoint])
}

/// The edges at which an approximation's value or slope changes by more than its `error` explains.
fn find_discontinuities(function: &Piecewise, error: f64) -> impl Iterator<Item = f64> {
    let edges = function.edges();
    let is_discontinuous = move |&k: &usize| {
        let [before, after] = [k - 1, k].map(|piece| function.of_piece(piece, edges[k]));
        let shorter = (edges[k] - edges[k - 1]).min(edges[k + 1] - edges[k]);
        let value_tolerance = error.max(1e-12 * after[0].abs());
        (after[0] - before[0]).abs() > 10.0 * value_tolerance
            || (after[1] - before[1]).abs() > DERIVATIVE_ERROR_GROWTH * value_tolerance / shorter.min(1.0)
    };
    (1..edges.len() - 1).filter(is_discontinuous).map(|k| edges[k])
}

/// Where `guard` crosses 0, or touches it as z² does.
fn find_zeros(guard: &Tape) -> Vec<f64> {
    let value = |z: &[f64]| evaluate_derivative(guard, 0, z);
    let mut zeros = find_sign_changes(value, &GRID, 0.0);
    zeros.extend(find_sign_changes(|z| evaluate_derivative(guard, 1, z), &GRID, 0.0).into_iter().filter(|&z| {
        let values = value(&[z, z + 1e-3 * (1.0 + z.abs())]);
        values[0].abs() < 1e-9 * values[1].abs()
    }));
    zeros
}

/// Classifies a break from σ at decreasing distances on either side. `None` if it lies outside the domain.
fn classify_break(tape: &Tape, at: f64, error: f64) -> Option<Break> {
    let side = |sign: f64| {
        let z = [1e-2, 1e-4, 1e-6].map(|distance| at + sign * distance * (1.0 + 1e-4 * at.abs()));
        [0, 1, 2].map(|order| evaluate_derivative(tape, order, &z))
    };
    let (left, right) = (side(-1.0), side(1.0));
    let unbounded =
        |f: &[f64]| f[2].is_infinite() || (f[2] - f[1]).abs() > (0.9 * (f[1] - f[0]).abs()).max(1e-2 * f[1].abs());
    // A gap that the shrinking distance does not close. Slopes near a 0/0 are noisy, so they are read further out.
    let gap = |order: usize, k: usize| (right[order][k] - left[order][k]).abs();
    let jumps = |order: usize, k: usize| gap(order, k) > (0.9 * gap(order, k - 1)).max(1e-7 * right[order][k].abs());
    let kind = match (left[0][2].is_nan(), right[0][2].is_nan()) {
        (true, true) => return None,
        _ if unbounded(&left[0]) || unbounded(&right[0]) => BreakKind::Pole,
        (true, false) | (false, true) => BreakKind::Edge,
        _ if jumps(0, 2) && gap(0, 2) > 10.0 * error => BreakKind::Jump,
        _ if tape.piecewise().is_some() => BreakKind::Kink,
        _ if gap(1, 1) > 0.3 * gap(1, 0) && jumps(1, 2) || unbounded(&right[1]) && jumps(1, 1) => BreakKind::Kink,
        _ => BreakKind::Smooth,
    };
    // Richardson's rule removes the error of second order in the distance.
    let mean = |order: usize, k: usize| left[order][k].midpoint(right[order][k]);
    let value = mean(0, 1) + (mean(0, 1) - mean(0, 0)) / 9999.0;
    let exact = [0, 1, 2].map(|order| evaluate_derivative(tape, order, &[at])[0]);
    Some(Break { at, kind, limit: if exact[0].is_nan() { [value, mean(1, 1), mean(2, 0)] } else { exact } })
}

fn compute_domain(tape: &Tape, breaks: &[Break]) -> Vec<[f64; 2]> {
    let ends = breaks.iter().filter(|at| matches!(at.kind, BreakKind::Pole | BreakKind::Edge)).map(|at| at.at);
    let ends: Vec<f64> = [f64::NEG_INFINITY].into_iter().chain(ends).chain([f64::INFINITY]).collect();
    let inside = |&[low, high]: &[f64; 2]| {
        let margin = (0.37 * (high - low)).min(0.618);
        !evaluate_derivative(tape, 0, &[0.31_f64.min(high - margin).max(low + margin)])[0].is_nan()
    };
    ends.array_windows().copied().filter(inside).collect()
}

/// σ′(0) ≠ 0, and σ is monotone, or has one turning point and |σ′(−z)| ≤ |σ′(z)| for z ≥ 0.
fn is_benign(tape: &Tape, grid: &[f64], turning_points: &[f64]) -> bool {
    let slopes = evaluate_derivative(tape, 1, grid);
    let (left, right) = slopes.split_at(grid.len() / 2);
    let dominated =
        || left.iter().rev().zip(&right[1..]).all(|(left, right)| left.abs() <= right.abs() * (1.0 + 1e-12));
    right[0].is_normal() && (turning_points.is_empty() || matches!(turning_points, &[at] if at < 0.0) && dominated())
}
