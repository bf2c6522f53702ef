//! Algebra that writes a tape: it folds constants, shares repeated terms, and prefers forms that cannot overflow.

use oneuron_kernels::{Function, Op, Registers, Spline, Tape, varying};

/// `factor·register + shift`. It takes a step of the tape only once a function is applied to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    register: usize,
    factor: f64,
    shift: f64,
}

impl Term {
    pub const Z: Self = Self { register: 0, factor: 1.0, shift: 0.0 };

    pub fn number(value: f64) -> Self {
        Self { register: 0, factor: 0.0, shift: value }
    }

    pub fn as_number(self) -> Option<f64> {
        (self.factor == 0.0).then_some(self.shift)
    }

    pub fn is_finite(self) -> bool {
        self.factor.is_finite() && self.shift.is_finite()
    }

    pub fn times(self, number: f64) -> Self {
        Self { factor: self.factor * number, shift: self.shift * number, ..self }
    }
}

#[derive(Default)]
pub(super) struct Builder(Vec<Op>, Vec<Spline>);

impl Builder {
    /// A builder that appends to `tape`.
    pub fn from_tape(tape: &Tape) -> Self {
        Self(tape.ops().to_vec(), tape.splines().to_vec())
    }

    pub fn register(register: usize) -> Term {
        Term { register, ..Term::Z }
    }

    pub fn parameter(&mut self, number: usize) -> Term {
        self.push(Op::Parameter(number))
    }

    /// Whether `term` depends on the variable.
    pub fn varies(&self, term: Term) -> bool {
        term.factor != 0.0 && varying(&self.0)[term.register]
    }

    fn push(&mut self, op: Op) -> Term {
        let existing = self.0.iter().position(|&earlier| earlier == op);
        Self::register(1 + existing.unwrap_or_else(|| (self.0.len(), self.0.push(op)).0))
    }

    /// The argument of `term`'s register, if that holds `function` of something.
    fn find_argument(&self, function: Function, term: Term) -> Option<Term> {
        let op = |register: usize| register.checked_sub(1).map(|step| self.0[step]);
        match op(term.register)? {
            Op::Apply(applied, inner) if applied == function && term.factor != 0.0 => Some(match op(inner) {
                Some(Op::Affine { operand, factor, shift }) => Term { register: operand, factor, shift },
                _ => Self::register(inner),
            }),
            _ => None,
        }
    }

    fn store(&mut self, term: Term) -> usize {
        let Term { register, factor, shift } = term;
        match self.find_argument(Function::Exp, term) {
            _ if factor == 0.0 => self.push(Op::Constant(shift)).register,
            _ if factor == 1.0 && shift == 0.0 => register,
            // k·eᵘ − k cancels near u = 0.
            Some(u) if shift == -factor => {
                let accurate = self.apply(Function::Expm1, u).times(factor);
                self.store(accurate)
            }
            _ => self.push(Op::Affine { operand: register, factor, shift }).register,
        }
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        let shift = a.shift + b.shift;
        if a.factor == 0.0 || b.factor == 0.0 || a.register == b.register {
            let register = if a.factor == 0.0 { b.register } else { a.register };
            return Term { register, factor: a.factor + b.factor, shift };
        }
        self.combine(Op::Add, a, b)
    }

    pub fn multiply(&mut self, a: Term, b: Term) -> Term {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(number) = a.as_number() {
                return b.times(number);
            }
            // eᵘ·sigmoid(−u) = sigmoid(u).
            if let (Some(u), Some(v)) = (self.find_argument(Function::Exp, a), self.find_argument(Function::Sigmoid, b))
                && (u, a.shift, b.shift) == (v.times(-1.0), 0.0, 0.0)
            {
                return self.apply(Function::Sigmoid, u).times(a.factor * b.factor);
            }
        }
        self.combine(Op::Multiply, a, b)
    }

    pub fn power(&mut self, base: Term, exponent: Term) -> Term {
        /// A greater power of a sigmoid would magnify its rounding, and a fractional one its underflow.
        const MAX_INTEGER_POWER: f64 = 64.0;
        let is_sigmoid =
            self.find_argument(Function::Sigmoid, base).is_some() && base.factor == 1.0 && base.shift == 0.0;
        match exponent.as_number().filter(|p| !is_sigmoid || p.fract() == 0.0 && p.abs() <= MAX_INTEGER_POWER) {
            Some(0.0) => Term::number(1.0),
            Some(1.0) => base,
            Some(0.5) => self.apply(Function::Sqrt, base),
            Some(p) if p < 0.0 => {
                let inverse = self.power(base, Term::number(-p));
                self.apply(Function::Reciprocal, inverse)
            }
            Some(p) if p == f64::from(p as u32) => self.apply(Function::Power(p as u32), base),
            Some(p) => self.apply(Function::RealPower(p), base),
            None => {
                let logarithm = self.apply(Function::Log, base);
                let product = self.multiply(exponent, logarithm);
                self.apply(Function::Exp, product)
            }
        }
    }

    pub fn apply(&mut self, function: Function, term: Term) -> Term {
        if let Some(number) = term.as_number() {
            return fold_constants(vec![Op::Constant(number), Op::Apply(function, 1)]);
        }
        // sigmoid(u) underflows long before its logarithm would.
        let is_plain_logarithm = function == Function::Log && term.factor == 1.0 && term.shift == 0.0;
        if let Some(u) = self.find_argument(Function::Sigmoid, term).filter(|_| is_plain_logarithm) {
            return self.apply(Function::Softplus, u.times(-1.0)).times(-1.0);
        }
        // k·(1 + eᵘ) overflows long before its logarithm or its reciprocal would.
        match (function, self.find_argument(Function::Exp, term).filter(|_| term.factor == term.shift)) {
            (Function::Log, Some(u)) => Term { shift: term.factor.ln(), ..self.apply(Function::Softplus, u) },
            (Function::Reciprocal, Some(u)) => self.apply(Function::Sigmoid, u.times(-1.0)).times(term.factor.recip()),
            _ => {
                let operand = self.store(term);
                self.push(Op::Apply(function, operand))
            }
        }
    }

    pub fn spline(&mut self, spline: Spline, term: Term) -> Term {
        let op = Op::Spline(self.1.len(), self.store(term));
        self.1.push(spline);
        self.push(op)
    }

    pub fn combine(&mut self, op: fn(usize, usize) -> Op, a: Term, b: Term) -> Term {
        if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
            return fold_constants(vec![Op::Constant(a), Op::Constant(b), op(1, 2)]);
        }
        let op = op(self.store(a), self.store(b));
        self.push(op)
    }

    /// The tape of just the steps that `result` needs.
    pub fn finish(mut self, result: Term) -> Tape {
        let result = self.store(result);
        let mut needed = vec![false; result + 1];
        needed[result] = true;
        for register in (1..=result).rev() {
            if needed[register] {
                self.0[register - 1].operands().for_each(|operand| needed[*operand] = true);
            }
        }
        let mut ops: Vec<Op> = self.0.into_iter().zip(&needed[1..]).filter(|pair| *pair.1).map(|pair| pair.0).collect();
        for operand in ops.iter_mut().flat_map(Op::operands) {
            *operand = needed[1..=*operand].iter().filter(|&&kept| kept).count();
        }
        Tape::new(ops).with_splines(self.1)
    }
}

/// Constant folding: the value of `ops`, which do not depend on the variable.
fn fold_constants(ops: Vec<Op>) -> Term {
    let mut value = [0.0];
    Tape::new(ops).evaluate(&[0.0], &mut Registers::default(), [&mut value]);
    Term::number(value[0])
}
