//! Activations: one formula gives the values, the derivatives, the shape and the symmetries.

mod approximation;
mod builder;
mod compile;
mod constraint;
pub(crate) mod curves;
mod family;
pub(crate) mod free;
pub(crate) mod grid;
mod names;
mod shape;
mod spline;
mod sum;
mod symmetry;
mod syntax;
mod table;

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use oneuron_kernels::{Function, Op, Registers, Spline, Tape};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use constraint::Constraint;
pub(crate) use names::normalize_name;
pub use shape::{Break, BreakKind, Shape};
pub(crate) use shape::{DERIVATIVE_ERROR_GROWTH, GRID};
pub(crate) use sum::MAX_TERMS;
pub(crate) use symmetry::{Relation, Symmetries};

use crate::error::{FormulaError, ensure};
use crate::math::sampling::sample_adaptively;
use crate::math::vector::linspace;
use crate::{Error, Result};
use curves::NamedCurve;

/// `within(error, formula)` is a formula with an absolute error bound.
const WITHIN: &str = "within(";

/// The activation of a fit for which none is named.
pub const DEFAULT_ACTIVATION: &str = "spline";

thread_local! {
/// Reused between calls, since allocating them would cost more than evaluating a few values.
static REGISTERS: RefCell<Registers> = RefCell::default();
}

/// A function σ of one variable: a name such as `silu`, a formula in `z`, or a [`NamedCurve`].
///
/// Several with semicolons between are the terms of a sum, which only a fit can use. Clones are cheap.
///
/// ```
/// let bump: oneuron::Activation = "z*exp(-z^2)".parse()?;
/// assert_eq!(bump.jet(0.0), [0.0, 1.0, 0.0]);
/// assert_eq!("min(1, relu(z - 1))".parse::<oneuron::Activation>()?.shape().kinks(), [1.0, 2.0]);
/// # Ok::<(), oneuron::Error>(())
/// ```
#[derive(Clone)]
pub struct Activation(Arc<Definition>);

struct Definition {
    formula: String,
    tape: Tape,
    /// The names of the shape parameters.
    parameters: Vec<String>,
    curve: Option<&'static NamedCurve>,
    /// The family that it was taken from, and the values that its shape parameters were given.
    family: Option<(Activation, Vec<f64>)>,
    /// The terms, if it is a sum.
    terms: Vec<Activation>,
    /// The shape that it has, or is to have, if it is a learned link.
    constraint: Constraint,
    has_division: bool,
    /// The bound on its absolute error against the function that it approximates.
    error: f64,
    shape: OnceLock<Shape>,
    symmetries: OnceLock<Symmetries>,
    centres: OnceLock<Vec<f64>>,
    features: OnceLock<grid::Features>,
    usual_members: OnceLock<Vec<Activation>>,
}

impl Definition {
    fn new(formula: &str, tape: Tape) -> Self {
        Self {
            formula: formula.into(),
            has_division: tape.ops().iter().any(|op| matches!(op, Op::Apply(Function::Reciprocal | Function::Log, _))),
            tape,
            parameters: Vec::new(),
            curve: None,
            family: None,
            terms: Vec::new(),
            constraint: Constraint::Free,
            error: split_error(formula).0,
            shape: OnceLock::new(),
            symmetries: OnceLock::new(),
            centres: OnceLock::new(),
            features: OnceLock::new(),
            usual_members: OnceLock::new(),
        }
    }

    fn compile(formula: &str, parameters: Vec<String>, dilation: f64) -> Result<Self> {
        let inner = split_error(formula).1;
        let tape =
            compile::compile(inner, &parameters, dilation, 0.0).map_err(|syntax::ParseError(span, problem)| {
                let excerpt = &inner[..inner.ceil_char_boundary(span.end + 200)];
                FormulaError { formula: excerpt.into(), span, problem }
            })?;
        Ok(Self { parameters, ..Self::new(formula, tape) })
    }
}

impl Activation {
    /// The formula as it was typed, or the link of a named curve.
    pub fn formula(&self) -> &str {
        &self.0.formula
    }

    /// σ(z), σ′(z) and σ″(z). At a kink, a derivative is the mean of its two sides; outside the domain, σ is NaN.
    pub fn jet(&self, z: f64) -> [f64; 3] {
        self.jets(&[z]).map(|part| part[0])
    }

    /// σ at each `z`.
    pub fn values(&self, z: &[f64]) -> Vec<f64> {
        let [values] = self.jets(z);
        values
    }

    /// σ and its first `N − 1` derivatives at each `z`, for `N` from 1 to 3.
    pub fn jets<const N: usize>(&self, z: &[f64]) -> [Vec<f64>; N] {
        let mut jets = std::array::from_fn(|_| vec![0.0; z.len()]);
        REGISTERS.with_borrow_mut(|registers| self.evaluate(z, registers, jets.each_mut().map(Vec::as_mut_slice)));
        jets
    }

    /// As [`Self::jets`], into the caller's buffers.
    pub(crate) fn evaluate<const N: usize>(&self, z: &[f64], registers: &mut Registers, mut jets: [&mut [f64]; N]) {
        const { assert!(1 <= N && N <= 3) };
        self.0.tape.evaluate(z, registers, jets.each_mut().map(|part| &mut **part));
        if !self.0.has_division || !jets[0][..z.len()].iter().any(|value| value.is_nan()) {
            return;
        }
        // A 0/0 such as sin(z)/z at 0 takes its limit.
        for singularity in
            self.shape().breaks.iter().filter(|at| matches!(at.kind, BreakKind::Smooth | BreakKind::Kink))
        {
            for i in (0..z.len()).filter(|&i| z[i] == singularity.at) {
                jets.iter_mut().zip(singularity.limit).for_each(|(part, limit)| part[i] = limit);
            }
        }
    }

    /// The kinks, poles, domain and turning points.
    pub fn shape(&self) -> &Shape {
        self.0.shape.get_or_init(|| Shape::from_tape(&self.0.tape, self.0.error))
    }

    /// Whether this is `spline`, `monotone`, `convex` or `concave`, which have no values until a fit has learned them.
    pub fn is_to_learn(&self) -> bool {
        self.formula() == self.0.constraint.name()
    }

    pub(crate) fn constraint(&self) -> Constraint {
        self.0.constraint
    }

    /// The name to show: that of a named curve, that of its kind for a learned link, `piecewise` for an approximation, and
    /// otherwise the formula with the names of its parameters.
    pub fn name(&self) -> &str {
        if let Some(curve) = self.curve() {
            return curve.name;
        }
        match (self.spline(), self.0.tape.piecewise()) {
            (Some(_), _) => self.0.constraint.name(),
            (_, Some(_)) => "piecewise",
            _ => self.family().0.formula(),
        }
    }

    /// How far σ may be from the function that it stands for: 0, unless it is an approximation or a learned link.
    pub fn error(&self) -> f64 {
        self.0.error
    }

    /// Increasing values of z from `low` to `high`, dense enough to plot σ by line segments.
    pub fn places_to_draw(&self, [low, high]: [f64; 2]) -> Vec<f64> {
        let features = self.centres().chain(self.shape().kinks()).filter(|&z| low < z && z < high);
        let mut points: Vec<f64> = linspace(low, high, 401).chain(features.take(500)).collect();
        points.sort_by(f64::total_cmp);
        points.dedup();
        let [points, _] = sample_adaptively(|z| self.values(z), points, 3000);
        points
    }

    /// The activation of a formula that is known only to within this `error`.
    pub(crate) fn with_error_bound(error: f64, formula: &str) -> Result<Self> {
        format!("{WITHIN}{error:.2e}, {formula})").parse()
    }

    /// z ↦ σ(stretch·z + shift), if σ is a formula that can be written so.
    pub(crate) fn compose_affine(&self, stretch: f64, shift: f64) -> Option<Self> {
        let tape = compile::compile(split_error(self.formula()).1, &[], stretch, shift).ok()?;
        Some(Self::new(self.formula(), tape))
    }

    /// Whether σ stays above 0, and at or below `ceiling`.
    pub fn is_positive_up_to(&self, ceiling: f64) -> bool {
        let z: Vec<f64> = GRID.iter().copied().step_by(16).collect();
        // For |z| > 10, a positive function may underflow.
        z.iter()
            .zip(self.values(&z))
            .all(|(z, value)| (value > 0.0 || value == 0.0 && z.abs() > 10.0) && value <= ceiling)
    }

    pub(crate) fn check_known(&self) -> Result<()> {
        if self.is_to_learn() {
            return Err(Error::NotYetLearned);
        }
        ensure!(self.0.terms.is_empty(), "`{self}` is a sum of neurons, and no function of z");
        ensure!(self.parameters().is_empty(), "`{self}` has no values until its shape is fitted");
        Ok(())
    }

    /// Whether σ is continuous somewhere where σ′ is not. A learned link is known to be smooth without computing its shape.
    pub(crate) fn has_kinks(&self) -> bool {
        let is_learned = matches!(
            self.0.tape.ops(),
            [] | [Op::Spline(..)] | [Op::Spline(..), Op::Apply(Function::Exp | Function::Sigmoid, _)]
        );
        !is_learned && self.curve().is_none() && self.shape().breaks.iter().any(|at| at.kind == BreakKind::Kink)
    }

    /// Whether σ is a straight line.
    pub(crate) fn is_line(&self) -> bool {
        let is_given = !self.is_to_learn() && self.spline().is_none();
        is_given && self.symmetries().translation(1.0).is_some_and(|shift| shift.gain == 1.0)
    }

    /// Whether σ(z) is z itself.
    pub(crate) fn is_identity(&self) -> bool {
        self.is_plain() && self.0.tape.ops().is_empty()
    }

    /// Whether σ is a multiple of some power of e^z.
    pub(crate) fn is_exponential(&self) -> bool {
        self.symmetries().translation(1.0).is_some_and(|shift| shift.gain != 1.0 && shift.lift == 0.0)
    }

    /// Whether σ is monotone from 0 to 1, or from 1 to 0.
    pub(crate) fn is_distribution_function(&self) -> bool {
        let ends = self.values(&[-1e9, 1e9]);
        let spans_all = ((ends[0] - ends[1]).abs() - 1.0).abs() < 1e-6;
        spans_all && self.is_positive_up_to(1.0) && self.shape().turning_points.is_empty()
    }

    pub(crate) fn spline(&self) -> Option<&Spline> {
        self.0.tape.splines().first()
    }

    /// A `spline` that satisfies `constraint`, composed with the named `outer` function if there is one.
    pub(crate) fn from_spline(spline: &Spline, outer: Option<(&str, Function)>, constraint: Constraint) -> Self {
        let inner = spline::format_spline(spline);
        let ops = [Op::Spline(0, 0)].into_iter().chain(outer.map(|(_, function)| Op::Apply(function, 1))).collect();
        let formula = outer.map_or(inner.clone(), |(name, _)| format!("{name}({inner})"));
        let tape = Tape::new(ops).with_splines(vec![spline.clone()]);
        Self(Arc::new(Definition { constraint, ..Definition::new(&formula, tape) }))
    }

    /// The link with this formula, which was learned under a `constraint`.
    pub(crate) fn from_learned_formula(formula: &str, constraint: Constraint) -> Result<Self> {
        Ok(Self(Arc::new(Definition { constraint, ..Definition::compile(formula, Vec::new(), 1.0)? })))
    }

    pub(crate) fn symmetries(&self) -> &Symmetries {
        self.0.symmetries.get_or_init(|| Symmetries::from_activation(self))
    }

    /// The smallest shift of z that reproduces σ, up to an additive constant.
    pub(crate) fn period(&self) -> Option<f64> {
        self.symmetries().period.map(|period| period.shift * if period.gain < 0.0 { 2.0 } else { 1.0 })
    }

    /// Whether σ is a multiple of the sine of a line: then σ″ = −ω²·σ.
    pub(crate) fn is_sinusoid(&self) -> bool {
        let Some(frequency) = self.period().map(|period| std::f64::consts::TAU / period) else { return false };
        let [values, _, curvatures] = self.jets(&[0.3, 1.1, 2.9].map(|angle| angle / frequency));
        values
            .iter()
            .zip(curvatures)
            .all(|(value, curvature)| (value + curvature / frequency.powi(2)).abs() < 1e-6 * value.abs())
    }

    /// The centres of the formula's steps and peaks, and points on either side of the narrow ones.
    pub(crate) fn centres(&self) -> impl Iterator<Item = f64> {
        self.0.centres.get_or_init(|| shape::find_centres(&self.0.tape)).iter().copied()
    }

    /// z ↦ σ(factor·z), under the same name.
    pub(crate) fn dilate(&self, factor: f64) -> Result<Self> {
        self.check_plain()?;
        if factor == 1.0 { Ok(self.clone()) } else { Self::compile(self.formula(), factor) }
    }

    fn compile(formula: &str, dilation: f64) -> Result<Self> {
        Ok(Self(Arc::new(Definition::compile(formula, Vec::new(), dilation)?)))
    }

    /// The link that a fit is to learn.
    pub(crate) fn to_learn(constraint: Constraint) -> Self {
        Self(Arc::new(Definition { constraint, ..Definition::new(constraint.name(), Tape::new(Vec::new())) }))
    }

    /// The elementary function with this name, or else σ(z) = z.
    pub(crate) fn from_function(function: Option<(&str, Function)>) -> Self {
        let ops = function.iter().map(|&(_, function)| Op::Apply(function, 0)).collect();
        Self::new(function.map_or("identity", |(name, _)| name), Tape::new(ops))
    }

    fn new(formula: &str, tape: Tape) -> Self {
        Self(Arc::new(Definition::new(formula, tape)))
    }
}

/// The error that a formula states, and the formula without it.
fn split_error(formula: &str) -> (f64, &str) {
    let split = || {
        let (error, inner) = formula.strip_prefix(WITHIN)?.strip_suffix(')')?.split_once(',')?;
        Some((error.trim().parse().ok().filter(|error| (0.0..1e300).contains(error))?, inner.trim()))
    };
    split().unwrap_or((0.0, formula))
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(formula: &str) -> Result<Self> {
        match formula.trim() {
            terms if terms.contains(';') => Self::with_parameters(terms, &[]),
            name if let Some(constraint) = Constraint::from_name(name) => Ok(Self::to_learn(constraint)),
            formula => Self::from_curve_name(formula).map_or_else(|| Self::compile(formula, 1.0), Ok),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Activation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Activation").field(&self.formula()).finish()
    }
}

impl PartialEq for Activation {
    fn eq(&self, other: &Self) -> bool {
        self.formula() == other.formula() && self.name() == other.name()
    }
}

/// The serialized form of an activation.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum SerializedActivation {
    Formula(String),
    Sum(Vec<Activation>),
    Family { formula: String, parameters: Vec<String> },
}

impl Serialize for Activation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let serialized = match (self.curve(), self.parameters()) {
            (Some(curve), _) if self.0.family.is_none() => SerializedActivation::Formula(curve.name.into()),
            _ if !self.0.terms.is_empty() => SerializedActivation::Sum(self.0.terms.clone()),
            (_, []) => SerializedActivation::Formula(self.formula().into()),
            (_, parameters) => {
                SerializedActivation::Family { formula: self.formula().into(), parameters: parameters.into() }
            }
        };
        serialized.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Activation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let activation = match SerializedActivation::deserialize(deserializer)? {
            SerializedActivation::Formula(formula) => formula.parse(),
            SerializedActivation::Sum(terms) => Self::checked_sum(terms),
            SerializedActivation::Family { formula, parameters } => {
                Self::with_parameters(&formula, &Vec::from_iter(parameters.iter().map(String::as_str)))
            }
        };
        activation.map_err(serde::de::Error::custom)
    }
}
