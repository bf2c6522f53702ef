//! Expectations over standard Gaussian inputs, for a teacher with |w*| = 1 and, unless another is given, the same σ.
//!
//! A student enters only through its norm `s` and its overlap `a = w·w*/s`, so no integral has more than two dimensions.

mod chance;
mod estimate;
mod panels;
mod quadrature;
mod shell;

pub(crate) use chance::{chance_in_ball, chance_of_overlap_above};
pub(crate) use estimate::Estimate;
pub use estimate::Truth;
pub(crate) use shell::{Moments, Shell};

use crate::error::ensure;
use crate::formula::BreakKind;
use crate::math::normal::normal_density;
use crate::math::quadrature::{QuadratureOrder, Rule};
use crate::math::vector::{dot, linspace};
use crate::{Activation, Error, Result};

/// The normal density underflows soon after this.
const FARTHEST: f64 = 37.0;
/// The Hermite coefficients that are always computed. They reach to overlaps of 0.97 even for a kink.
const MIN_ORDER: usize = 1024;
/// After orders that vanish by cancellation, the first coefficient stands so many times above its error. One that does
/// not has only crept into sight, as those of a fast oscillation do.
const CLEAR: f64 = 1e6;

pub(crate) struct Population {
    pub activation: Activation,
    /// Beyond ±reach, σ² has no Gaussian mass to speak of.
    reach: f64,
    /// σ is close to a polynomial between each two of these.
    edges: Vec<f64>,
    /// σ̂ₖ = E[σ·hₖ], and exactly 0 where that is within its error.
    pub hermite: Vec<f64>,
    /// The largest error of a coefficient.
    pub hermite_error: f64,
    /// E[σ²].
    pub norm2: f64,
    /// E[σ′²] and E[z²σ′²]: the curvature of the risk at w*, across w* and along it.
    /// A jump makes them infinite. Then they are those of the first Hermite orders, and only set the scale.
    pub curvature: [f64; 2],
    /// The place of each jump, and its height.
    pub jumps: Vec<[f64; 2]>,
    /// The part of `hermite_error` that the integrals cause.
    quadrature_error: f64,
    /// Whether σ is even, and whether it is odd but for a constant.
    parity: [bool; 2],
    /// The teacher's activation, if that is another.
    teacher: Option<Box<Self>>,
}

/// σ and σ′ at one place.
type Jet = [f64; 2];

impl Population {
    /// Fails, with the reason, unless the risk is finite.
    pub fn new(activation: &Activation, order: usize) -> Result<Self> {
        activation.check_plain()?;
        check_breaks(activation)?;
        let mut this = Self {
            activation: activation.clone(),
            reach: reach(activation)?,
            edges: panels::edges(activation, 40.0)?,
            hermite: Vec::new(),
            hermite_error: 0.0,
            norm2: 0.0,
            curvature: [0.0; 2],
            jumps: jumps(activation),
            quadrature_error: 0.0,
            parity: [false; 2],
            teacher: None,
        };
        let squares = this.expect(1.0, |z, _, [value, slope]| [value * value, slope * slope, (z * slope).powi(2)]);
        [this.norm2, this.curvature[0], this.curvature[1]] = squares.map(|square| square.value);
        this.find_spectrum(order.max(MIN_ORDER));
        this.parity = this.find_parity();
        if !this.jumps.is_empty() {
            this.curvature = [(1..=16).map(|k| k as f64 * this.hermite[k].powi(2)).sum(); 2];
        }
        let varies = this.curvature[0].is_normal() && this.hermite[1..].iter().any(|&value| value != 0.0);
        ensure!(varies, "`{activation}` has no variation that Gaussian inputs can resolve");
        Ok(this)
    }

    /// The same student, learning from another activation.
    pub fn with_teacher(mut self, mut teacher: Self) -> Result<Self> {
        self.reach = self.reach.max(teacher.reach);
        teacher.reach = self.reach;
        self.teacher = Some(teacher.into());
        let [student, teacher] = [&self.activation, &self.teacher().activation];
        ensure!(
            self.first_shared_order().is_some(),
            "`{student}` and `{teacher}` share no Hermite order, so the risk is the same all over the sphere"
        );
        Ok(self)
    }

    fn find_spectrum(&mut self, order: usize) {
        let [coarse, fine] = [QuadratureOrder::Coarse, QuadratureOrder::Fine].map(|grade| {
            let rule = self.rule(1.0, order, grade);
            rule.hermite(&self.activation.values(&rule.nodes), order)
        });
        let difference = coarse.iter().zip(&fine).fold(0.0, |largest, (a, b)| (a - b).abs().max(largest));
        self.quadrature_error = difference + 16.0 * f64::EPSILON * self.norm2.sqrt();
        self.hermite_error = self.quadrature_error + self.activation.error();
        self.hermite = fine.into_iter().map(|value| Estimate { value, error: self.hermite_error }.or_zero()).collect();
    }

    /// A part of σ may lie wholly in orders that are not resolved, so the values must agree with the coefficients.
    fn find_parity(&self) -> [bool; 2] {
        let mean = self.hermite[0];
        let parts = self.integrals(-1.0, QuadratureOrder::Coarse, |_, [mirrored, _], [value, _]| {
            [(value - mirrored).powi(2), (value + mirrored - 2.0 * mean).powi(2)]
        });
        [0, 1].map(|k| {
            let has_no_orders = self.hermite.iter().skip(1 + k).step_by(2).all(|&value| value == 0.0);
            has_no_orders && parts[k][0].sqrt() <= 64.0 * self.hermite_error
        })
    }

    pub fn teacher(&self) -> &Self {
        self.teacher.as_deref().unwrap_or(self)
    }

    pub fn has_other_teacher(&self) -> bool {
        self.teacher.is_some()
    }

    pub fn has_jumps(&self) -> bool {
        !self.jumps.is_empty() || !self.teacher().jumps.is_empty()
    }

    /// Whether the paper's results are about this: a continuous σ that is its own teacher.
    pub fn is_the_papers(&self) -> bool {
        !self.has_other_teacher() && !self.has_jumps()
    }

    fn first_shared_order(&self) -> Option<usize> {
        self.hermite
            .iter()
            .zip(&self.teacher().hermite)
            .skip(1)
            .position(|(a, b)| *a != 0.0 && *b != 0.0)
            .map(|k| k + 1)
    }

    fn least_order(&self) -> usize {
        if self.is_even() { 2 } else { 1 }
    }

    /// The least k ≥ 1 at which student and teacher both have a coefficient. If that is below resolution, the least that
    /// their parity allows.
    pub fn information_exponent(&self) -> usize {
        self.first_shared_order().filter(|_| self.has_resolved_exponent()).unwrap_or(self.least_order())
    }

    pub fn has_resolved_exponent(&self) -> bool {
        let is_clear =
            |k: usize| [self, self.teacher()].iter().all(|it| it.hermite[k].abs() > CLEAR * it.quadrature_error);
        self.first_shared_order().is_some_and(|k| k == self.least_order() || is_clear(k))
    }

    /// Whether −w* fits as well as w*.
    pub fn is_even(&self) -> bool {
        self.parity[0] || self.teacher().parity[0]
    }

    /// Whether σ is odd, but for a constant.
    pub fn is_odd(&self) -> bool {
        self.parity[1]
    }

    pub fn is_monotone(&self) -> bool {
        let rises = self.hermite[1].signum();
        self.activation.shape().turning_points.is_empty() && self.jumps.iter().all(|[_, height]| height * rises > 0.0)
    }

    /// Two risks that differ by less than this cannot be told apart.
    pub fn risk_error(&self) -> f64 {
        let of = |it: &Self| 1e-13 * it.norm2 + 4.0 * it.activation.error().powi(2);
        of(self) + of(self.teacher())
    }

    /// V(a) = E[(σ(u) − y)²·σ′(u)²] on the sphere, by the first terms of its series.
    pub fn gradient_variance(&self, noise: f64) -> impl Fn(f64) -> f64 + use<> {
        const ORDER: usize = 96;
        let teacher = self.teacher();
        let edges = self.gaussian_edges(ORDER).chain(self.edges_of(1.0, 0.0)).chain(teacher.edges_of(1.0, 0.0));
        let rule = Rule::gaussian(edges, QuadratureOrder::Coarse);
        let [values, slopes] = self.activation.jets(&rule.nodes);
        let targets = teacher.activation.values(&rule.nodes);
        let series_of = |f: &dyn Fn(usize) -> f64| rule.hermite(&Vec::from_iter((0..values.len()).map(f)), ORDER);
        let [plain, once, twice] = [0, 1, 2].map(|power| series_of(&|i| values[i].powi(power) * slopes[i].powi(2)));
        let squares = series_of(&|i| targets[i].powi(2));
        let mut series: Vec<f64> =
            (0..=ORDER).map(|k| plain[k] * squares[k] - 2.0 * once[k] * teacher.hermite[k]).collect();
        series[0] += twice[0] + noise * noise * plain[0];
        move |a| series.iter().rev().fold(0.0, |sum, term| sum * a + term).max(0.0)
    }

    /// Panel edges that resolve the density, and Hermite polynomials up to `order`.
    fn gaussian_edges(&self, order: usize) -> impl Iterator<Item = f64> {
        let width = (8.0 / (order as f64).sqrt()).min(2.0);
        linspace(-self.reach, self.reach, 2 * (self.reach / width).ceil() as usize + 1)
    }

    /// The edges of σ(stretch·z + shift), as values of z.
    fn edges_of(&self, stretch: f64, shift: f64) -> impl Iterator<Item = f64> {
        self.edges.iter().map(move |edge| (edge - shift) / stretch).filter(|z| z.abs() < self.reach)
    }

    /// A rule for σ(stretch·z) against Hermite polynomials up to `order`.
    fn rule(&self, stretch: f64, order: usize, grade: QuadratureOrder) -> Rule {
        Rule::gaussian(self.gaussian_edges(order).chain(self.edges_of(stretch, 0.0)), grade)
    }

    fn jets(&self, stretch: f64, shift: f64, z: &[f64]) -> [Vec<f64>; 2] {
        self.activation.jets(&z.iter().map(|z| stretch * z + shift).collect::<Vec<_>>())
    }

    /// E[f(z, student, teacher)] for a student at β·w*.
    pub fn expect<const N: usize>(&self, beta: f64, f: impl Fn(f64, Jet, Jet) -> [f64; N]) -> [Estimate; N] {
        let [coarse, fine] =
            [QuadratureOrder::Coarse, QuadratureOrder::Fine].map(|grade| self.integrals(beta, grade, &f));
        let error = |k: usize| (fine[k][0] - coarse[k][0]).abs() + Estimate::rounded(fine[k][1]).error;
        std::array::from_fn(|k| Estimate { value: fine[k][0], error: error(k) })
    }

    /// The same by one rule, each with the integral of its magnitude.
    fn integrals<const N: usize>(
        &self,
        beta: f64,
        grade: QuadratureOrder,
        f: impl Fn(f64, Jet, Jet) -> [f64; N],
    ) -> [[f64; 2]; N] {
        let edges = self.gaussian_edges(0).chain(self.teacher().edges_of(1.0, 0.0)).chain(self.edges_of(beta, 0.0));
        let Rule { nodes, weights } = Rule::gaussian(edges, grade);
        let (student, teacher) = (self.jets(beta, 0.0, &nodes), self.teacher().activation.jets::<2>(&nodes));
        let (mut terms, count) = ([(); N].map(|()| vec![0.0; nodes.len()]), nodes.len());
        let [values, slopes, targets, target_slopes] =
            [&student[0], &student[1], &teacher[0], &teacher[1]].map(|it| &it[..count]);
        for i in 0..count {
            let row = f(nodes[i], [values[i], slopes[i]], [targets[i], target_slopes[i]]);
            terms.iter_mut().zip(row).for_each(|(column, term)| column[i] = term);
        }
        terms.map(|mut column| {
            let sum = dot(&weights, &column);
            column.iter_mut().for_each(|term| *term = term.abs());
            [sum, dot(&weights, &column)]
        })
    }

    /// The risk r(β) = ½E[(σ(βz) − σ(z))²] on the line through w*, and r′(β).
    pub fn line(&self, beta: f64) -> [Estimate; 2] {
        self.expect(beta, risk_and_slope)
    }

    /// The same without their errors, in under half the time.
    pub fn line_values(&self, beta: f64) -> [f64; 2] {
        self.integrals(beta, QuadratureOrder::Coarse, risk_and_slope).map(|[value, _]| value)
    }
}

fn risk_and_slope(z: f64, [value, slope]: Jet, [target, _]: Jet) -> [f64; 2] {
    [0.5 * (value - target).powi(2), (value - target) * slope * z]
}

fn jumps(activation: &Activation) -> Vec<[f64; 2]> {
    let jump = |at: f64| {
        let gap = 1e-13 * (1.0 + at.abs());
        let sides = activation.values(&[at - gap, at + gap]);
        [at, sides[1] - sides[0]]
    };
    activation
        .shape()
        .break_positions(|kind| kind == BreakKind::Jump)
        .filter(|at| at.abs() < FARTHEST)
        .map(jump)
        .collect()
}

fn check_breaks(activation: &Activation) -> Result<()> {
    for place in &activation.shape().breaks {
        let (what, why) = match place.kind {
            BreakKind::Pole => ("has a pole", "so the risk on Gaussian inputs has no finite gradient"),
            BreakKind::Edge => ("ends", "but Gaussian inputs reach every z"),
            BreakKind::Smooth | BreakKind::Kink | BreakKind::Jump => continue,
        };
        return Err(Error::Invalid(format!(
            "`{activation}` {what} at z = {}, {why}",
            crate::wording::digits(place.at, 6)
        )));
    }
    Ok(())
}

/// By Cauchy-Schwarz, a tail with 1e-34 of E[σ²] changes no Hermite coefficient by more than 1e-17.
fn reach(activation: &Activation) -> Result<f64> {
    let grid: Vec<f64> = linspace(-FARTHEST, FARTHEST, 1500).chain(activation.centres()).collect();
    let grid: Vec<f64> = grid.into_iter().filter(|z| z.abs() <= FARTHEST).collect();
    let mass = |(&z, value): (&f64, f64)| (value * normal_density(z).sqrt()).powi(2);
    let masses: Vec<f64> = grid.iter().zip(activation.values(&grid)).map(mass).collect();
    ensure!(!masses.iter().any(|mass| mass.is_nan()), "`{activation}` is not defined for every z");
    let peak = masses.iter().copied().fold(0.0, f64::max);
    let reach =
        grid.iter().zip(masses).filter(|(_, mass)| *mass > 1e-34 * peak).fold(12.0, |far, (z, _)| z.abs().max(far));
    ensure!(
        peak < 1e300 && reach < FARTHEST,
        "`{activation}` grows too fast: E[σ²] is not finite, or too large to compute"
    );
    Ok(reach.ceil())
}
