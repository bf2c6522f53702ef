//! A straight-line program in one variable, run over many values at once.
//!
//! Each step carries a *jet*: its value and as many derivatives by the variable as were asked for. A step is decoded
//! once for a whole chunk of values, so a typed formula runs as fast as a compiled one.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::function::{Function, apply};
use crate::lanes::{WIDEST, level, load, padded, splat, store};
use crate::{Piecewise, Spline, faddeeva};

/// Values per chunk: few enough for the registers of a usual formula to stay in the first-level cache.
const CHUNK: usize = 128;

/// One step. Operands are registers: 0 holds the variable, and `k` the result of the `k`-th step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A number.
    Constant(f64),
    /// The parameter with this number, which is given when the tape is run.
    Parameter(usize),
    /// `factor·operand + shift`.
    Affine {
        /// The register to read.
        operand: usize,
        /// What multiplies it.
        factor: f64,
        /// What is added then.
        shift: f64,
    },
    /// A sum.
    Add(usize, usize),
    /// A product.
    Multiply(usize, usize),
    /// The larger operand. At a tie, the derivatives are the mean of both.
    Max(usize, usize),
    /// The smaller operand, with ties as for `Max`.
    Min(usize, usize),
    /// The real part of Faddeeva's function of `first + i·second`.
    Faddeeva(usize, usize),
    /// An elementary function.
    Apply(Function, usize),
    /// The tape's spline with the first number, of the operand with the second.
    Spline(usize, usize),
    /// The tape's piecewise function.
    Piecewise(usize),
}

impl Op {
    /// The registers that it reads.
    pub fn operands(&mut self) -> impl Iterator<Item = &mut usize> {
        let pair = match self {
            Self::Constant(_) | Self::Parameter(_) => [None, None],
            Self::Affine { operand, .. }
            | Self::Apply(_, operand)
            | Self::Spline(_, operand)
            | Self::Piecewise(operand) => [Some(operand), None],
            Self::Add(a, b) | Self::Multiply(a, b) | Self::Max(a, b) | Self::Min(a, b) | Self::Faddeeva(a, b) => {
                [Some(a), Some(b)]
            }
        };
        pair.into_iter().flatten()
    }
}

/// Whether each register of these steps depends on the variable.
pub fn varying(ops: &[Op]) -> Vec<bool> {
    let mut varies = vec![true];
    for mut op in ops.iter().copied() {
        let reads_variable = op.operands().any(|operand| varies[*operand]);
        varies.push(reads_variable);
    }
    varies
}

/// A list of steps, the last of which is the result. With no steps, the result is the variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Tape {
    ops: Vec<Op>,
    /// Whether each register depends on the variable. One that does not is computed once for a chunk.
    varies: Vec<bool>,
    splines: Vec<Spline>,
    piecewise: Option<Piecewise>,
}

/// Working memory for [`Tape::evaluate`], kept between calls to save allocations.
#[derive(Default)]
pub struct Registers(Vec<Jets>);

impl Tape {
    /// A tape of these steps, each of which may read only earlier registers.
    pub fn new(ops: Vec<Op>) -> Self {
        Self { varies: varying(&ops), ops, splines: Vec::new(), piecewise: None }
    }

    /// Supplies the splines that the steps name.
    pub fn with_splines(self, splines: Vec<Spline>) -> Self {
        Self { splines, ..self }
    }

    /// The tape of just this function.
    pub fn of_piecewise(function: Piecewise) -> Self {
        Self { piecewise: Some(function), ..Self::new(vec![Op::Piecewise(0)]) }
    }

    /// That function.
    pub fn piecewise(&self) -> Option<&Piecewise> {
        self.piecewise.as_ref()
    }

    /// Those splines.
    pub fn splines(&self) -> &[Spline] {
        &self.splines
    }

    /// The steps.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// Writes the result at each `z` to `outputs[0]`, and its `k`-th derivative to `outputs[k]`, for `N` ≤ 3.
    pub fn evaluate<const N: usize>(&self, z: &[f64], registers: &mut Registers, outputs: [&mut [f64]; N]) {
        self.evaluate_with(z, &[], None, registers, outputs);
    }

    /// The same with these `parameters`. The derivatives are `by` one of them, or else by the variable.
    pub fn evaluate_with<const N: usize>(
        &self,
        z: &[f64],
        parameters: &[f64],
        by: Option<usize>,
        registers: &mut Registers,
        mut outputs: [&mut [f64]; N],
    ) {
        if registers.0.len() <= self.ops.len() {
            registers.0.resize(self.ops.len() + 1, Jets::ZERO);
        }
        let registers = &mut registers.0[..=self.ops.len()];
        if N > 1 {
            registers[0].parts[1][..padded(z.len().min(CHUNK))].fill(f64::from(by.is_none()));
        }
        registers[0].order = N - 1;
        for (chunk, z) in z.chunks(CHUNK).enumerate() {
            registers[0].parts[0][..z.len()].copy_from_slice(z);
            registers[0].length = padded(z.len());
            dispatch!(level(), simd => run(simd, self, parameters, by, registers));
            for (output, part) in outputs.iter_mut().zip(&registers[self.ops.len()].parts) {
                output[chunk * CHUNK..][..z.len()].copy_from_slice(&part[..z.len()]);
            }
        }
    }
}

/// A value, a slope and a curvature for each lane.
pub(crate) type Jet<S> = [<S as Simd>::f64s; 3];

/// One register: the jets of a chunk, up to the derivative of some order.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Jets {
    parts: [[f64; CHUNK]; 3],
    pub length: usize,
    order: usize,
}

/// A product in which zero beats infinity: where one factor of a derivative is flat, an overflow in the other is moot.
#[inline(always)]
fn absorbing<S: Simd>(simd: S, a: S::f64s, b: S::f64s) -> S::f64s {
    (a.simd_eq(0.0) | b.simd_eq(0.0)).select(splat(simd, 0.0), a * b)
}

impl Jets {
    const ZERO: Self = Self { parts: [[0.0; CHUNK]; 3], length: 0, order: 0 };

    #[inline(always)]
    pub(crate) fn value<S: Simd>(&self, simd: S, at: usize) -> S::f64s {
        load(simd, &self.parts[0], at)
    }

    #[inline(always)]
    fn get<S: Simd>(&self, simd: S, at: usize) -> Jet<S> {
        [load(simd, &self.parts[0], at), load(simd, &self.parts[1], at), load(simd, &self.parts[2], at)]
    }

    #[inline(always)]
    fn set<S: Simd>(&mut self, at: usize, jet: Jet<S>) {
        store::<S>(jet[0], &mut self.parts[0], at);
        if self.order >= 1 {
            store::<S>(jet[1], &mut self.parts[1], at);
        }
        if self.order >= 2 {
            store::<S>(jet[2], &mut self.parts[2], at);
        }
    }

    /// The chain rule: (f∘u)′ = f′·u′ and (f∘u)″ = f″·u′² + f′·u″.
    #[inline(always)]
    pub(crate) fn compose<S: Simd>(&mut self, simd: S, at: usize, f: Jet<S>, inner: &Jets) {
        let u = inner.get(simd, at);
        let curvature = absorbing(simd, f[2], u[1] * u[1]) + absorbing(simd, f[1], u[2]);
        self.set::<S>(at, [f[0], absorbing(simd, f[1], u[1]), curvature]);
    }
}

/// Leibniz's rule: (uv)′ = u′v + uv′ and (uv)″ = u″v + 2u′v′ + uv″.
#[inline(always)]
fn product<S: Simd>(simd: S, u: Jet<S>, v: Jet<S>) -> Jet<S> {
    let curvature = absorbing(simd, u[2], v[0]) + absorbing(simd, u[1], v[1]) * 2.0 + absorbing(simd, u[0], v[2]);
    [u[0] * v[0], absorbing(simd, u[1], v[0]) + absorbing(simd, u[0], v[1]), curvature]
}

/// `u` where `a > b`, `v` where `a < b`, and otherwise their mean, which lets a NaN through.
#[inline(always)]
fn choose<S: Simd>(a: S::f64s, b: S::f64s, u: Jet<S>, v: Jet<S>) -> Jet<S> {
    let mut chosen = u;
    for k in 0..3 {
        chosen[k] = a.simd_gt(b).select(u[k], a.simd_lt(b).select(v[k], u[k] * 0.5 + v[k] * 0.5));
    }
    chosen
}

#[simd]
fn run<S: Simd>(simd: S, tape: &Tape, parameters: &[f64], by: Option<usize>, registers: &mut [Jets]) {
    for (step, &op) in tape.ops.iter().enumerate() {
        let (earlier, later) = registers.split_at_mut(step + 1);
        let result = &mut later[0];
        result.length = if tape.varies[step + 1] { earlier[0].length } else { WIDEST };
        result.order = earlier[0].order;
        macro_rules! rule {
            ($($jet:ident = $operand:expr),* => $result:expr) => {
                for i in (0..result.length).step_by(S::f64s::LEN) {
                    $(let $jet = earlier[$operand].get(simd, i);)*
                    result.set::<S>(i, $result);
                }
            };
        }
        match op {
            Op::Constant(value) => rule!(=> [splat(simd, value), splat(simd, 0.0), splat(simd, 0.0)]),
            Op::Parameter(k) => {
                let value = parameters.get(k).copied().unwrap_or(f64::NAN);
                rule!(=> [splat(simd, value), splat(simd, f64::from(by == Some(k))), splat(simd, 0.0)]);
            }
            Op::Affine { operand, factor, shift } => {
                rule!(u = operand => [u[0].mul_add(factor, shift), u[1] * factor, u[2] * factor]);
            }
            Op::Add(a, b) => rule!(u = a, v = b => [u[0] + v[0], u[1] + v[1], u[2] + v[2]]),
            Op::Multiply(a, b) => rule!(u = a, v = b => product(simd, u, v)),
            Op::Max(a, b) => rule!(u = a, v = b => choose::<S>(u[0], v[0], u, v)),
            Op::Min(a, b) => rule!(u = a, v = b => choose::<S>(v[0], u[0], u, v)),
            Op::Faddeeva(a, b) => {
                let coefficients = &*faddeeva::COEFFICIENTS;
                rule!(u = a, v = b => faddeeva::real_part(simd, coefficients, u, v));
            }
            Op::Apply(function, operand) => apply(simd, function, &earlier[operand], result),
            Op::Spline(number, operand) => one_by_one(simd, |u| tape.splines[number].jet(u), &earlier[operand], result),
            Op::Piecewise(operand) => {
                let jet = |u| tape.piecewise().map_or([f64::NAN; 3], |function| function.jet(u));
                one_by_one(simd, jet, &earlier[operand], result);
            }
        }
        if !tape.varies[step + 1] {
            let jet = result.get(simd, 0);
            for i in (WIDEST..earlier[0].length).step_by(S::f64s::LEN) {
                result.set::<S>(i, jet);
            }
        }
    }
}

/// Sets `result` to the jets of a function that has no vector form.
#[inline(always)]
fn one_by_one<S: Simd>(simd: S, function: impl Fn(f64) -> [f64; 3], argument: &Jets, result: &mut Jets) {
    let mut outer = [[0.0; CHUNK]; 3];
    for (i, &u) in argument.parts[0][..result.length].iter().enumerate() {
        [outer[0][i], outer[1][i], outer[2][i]] = function(u);
    }
    for i in (0..result.length).step_by(S::f64s::LEN) {
        let jet = [load(simd, &outer[0], i), load(simd, &outer[1], i), load(simd, &outer[2], i)];
        result.compose(simd, i, jet, argument);
    }
}
