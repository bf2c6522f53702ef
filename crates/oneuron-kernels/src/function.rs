//! The elementary functions of one argument, each with its first two derivatives.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use elem_simd_math::f64x::u10::{asinh, atan, erf, expm1, log, log1p, pow};
use elem_simd_math::f64x::u35::sincos_deterministic;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::exponential::{exp, exp_and_expm1};
use crate::lanes::splat;
use crate::normal::distribution_and_density;
use crate::tape::{Jet, Jets};

/// An elementary function of `u`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// |u|, with slope 0 at 0.
    Abs,
    /// The inverse of sinh.
    Asinh,
    /// The inverse of tan.
    Atan,
    /// cos u.
    Cos,
    /// The error function.
    Erf,
    /// eᵘ.
    Exp,
    /// eᵘ − 1.
    Expm1,
    /// The orthonormal Hermite polynomial of this degree.
    Hermite(u32),
    /// The natural logarithm.
    Log,
    /// log(1 + u).
    Log1p,
    /// Φ(u), the standard normal distribution function.
    Normal,
    /// u to a whole power of at least 2.
    Power(u32),
    /// u to any power.
    RealPower(f64),
    /// 1/u.
    Reciprocal,
    /// 1/(1 + e⁻ᵘ).
    Sigmoid,
    /// −1, 0 or 1, with slope 0.
    Sign,
    /// sin u.
    Sin,
    /// sin(πu)/(πu).
    Sinc,
    /// log(1 + eᵘ).
    Softplus,
    /// √u.
    Sqrt,
    /// tanh u.
    Tanh,
}

/// The logistic function, its slope, and e^(−|u|). Nothing overflows, and neither tail cancels.
#[inline(always)]
fn logistic<S: Simd>(simd: S, u: S::f64s) -> Jet<S> {
    let decay = exp(simd, -u.abs());
    let upper = splat(simd, 1.0) / (decay + 1.0);
    let lower = decay * upper;
    [u.simd_lt(0.0).select(lower, upper), lower * upper, decay]
}

#[inline(always)]
fn whole_power<S: Simd>(simd: S, mut base: S::f64s, mut exponent: u32) -> S::f64s {
    let mut power = splat(simd, 1.0);
    while exponent > 0 {
        if exponent % 2 == 1 {
            power *= base;
        }
        (base, exponent) = (base * base, exponent / 2);
    }
    power
}

/// hₖ₊₁ = (u·hₖ − √k·hₖ₋₁)/√(k + 1), and hₖ′ = √k·hₖ₋₁.
#[inline(always)]
fn hermite<S: Simd>(simd: S, u: S::f64s, degree: u32) -> Jet<S> {
    let mut h = [splat(simd, 1.0), splat(simd, 0.0), splat(simd, 0.0)];
    let mut roots = [0.0; 2];
    for k in 1..=degree {
        roots = [f64::from(k).sqrt(), roots[0]];
        h = [u.mul_sub(h[0], h[1] * roots[1]) * roots[0].recip(), h[0], h[1]];
    }
    [h[0], h[1] * roots[0], h[2] * (roots[0] * roots[1])]
}

/// sin(x)/x. Near 0 its derivatives would cancel, so there they come from its series.
#[inline(always)]
fn sinc<S: Simd>(simd: S, x: S::f64s) -> Jet<S> {
    let (sin, cos) = sincos_deterministic(simd, x);
    let value = sin / x;
    let slope = (cos - value) / x;
    let far = [value, slope, -value - slope * 2.0 / x];
    // With t = x², the k-th term of the value is (−t)ᵏ/(2k + 1)!. That of −slope/x is the same over 2k + 3.
    let (mut term, mut near, mut rest) = (splat(simd, 1.0), splat(simd, 0.0), splat(simd, 0.0));
    for odd in [3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0] {
        near += term;
        rest += term * (1.0 / odd);
        term = term * x * x * (-1.0 / (odd * (odd - 1.0)));
    }
    let is_near = x.abs().simd_lt(0.5);
    [is_near.select(near, far[0]), is_near.select(-x * rest, far[1]), is_near.select(rest * 2.0 - near, far[2])]
}

/// Sets `result` to the jets of `function` of `argument`.
#[simd]
pub(crate) fn apply<S: Simd>(simd: S, function: Function, argument: &Jets, result: &mut Jets) {
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    // Each rule gives [f(u), f′(u), f″(u)].
    macro_rules! rule {
        ($u:ident => $outer:expr) => {
            for i in (0..result.length).step_by(S::f64s::LEN) {
                let $u = argument.value(simd, i);
                result.compose(simd, i, $outer, argument);
            }
        };
    }
    match function {
        Function::Abs => rule!(u => [u.abs(), u.simd_eq(0.0).select(zero, one.copysign(u)), zero]),
        Function::Asinh => rule!(u => {
            let slope = one / (u * u + 1.0).sqrt();
            [asinh(simd, u), slope, -u * slope * slope * slope]
        }),
        Function::Atan => rule!(u => {
            let slope = one / (u * u + 1.0);
            [atan(simd, u), slope, u * slope * slope * -2.0]
        }),
        Function::Cos => rule!(u => {
            let (sin, cos) = sincos_deterministic(simd, u);
            [cos, -sin, -cos]
        }),
        Function::Erf => rule!(u => {
            let slope = exp(simd, -u * u) * FRAC_2_SQRT_PI;
            [erf(simd, u), slope, u * slope * -2.0]
        }),
        Function::Exp => rule!(u => [exp(simd, u); 3]),
        Function::Expm1 => rule!(u => {
            let slope = exp(simd, u);
            [expm1(simd, u), slope, slope]
        }),
        Function::Hermite(degree) => rule!(u => hermite(simd, u, degree)),
        Function::Log => rule!(u => {
            let slope = one / u;
            [log(simd, u), slope, -slope * slope]
        }),
        Function::Log1p => rule!(u => {
            let slope = one / (u + 1.0);
            [log1p(simd, u), slope, -slope * slope]
        }),
        Function::Normal => rule!(u => {
            let (distribution, density) = distribution_and_density(simd, u);
            [distribution, density, -u * density]
        }),
        Function::Power(k) => rule!(u => {
            let (lower, k) = (whole_power(simd, u, k - 2), f64::from(k));
            [lower * u * u, lower * u * k, lower * (k * (k - 1.0))]
        }),
        Function::RealPower(p) => rule!(u => {
            let (power, at_zero) = (pow(simd, u, splat(simd, p)), u.simd_eq(0.0));
            let first = at_zero.select(splat(simd, 0_f64.powf(p - 1.0)), power / u);
            let second = at_zero.select(splat(simd, 0_f64.powf(p - 2.0)), first / u);
            [power, first * p, second * (p * (p - 1.0))]
        }),
        Function::Reciprocal => rule!(u => {
            let value = one / u;
            [value, -value * value, value * value * value * 2.0]
        }),
        Function::Sigmoid => rule!(u => {
            let [value, slope, _] = logistic(simd, u);
            [value, slope, slope * value.mul_add(-2.0, 1.0)]
        }),
        Function::Sign => rule!(u => [u.simd_gt(0.0).select(one, u.simd_lt(0.0).select(-one, u)), zero, zero]),
        Function::Sinc => rule!(u => {
            let [value, slope, curvature] = sinc(simd, u * PI);
            [value, slope * PI, curvature * (PI * PI)]
        }),
        Function::Sin => rule!(u => {
            let (sin, cos) = sincos_deterministic(simd, u);
            [sin, cos, -sin]
        }),
        Function::Softplus => rule!(u => {
            let [slope, curvature, decay] = logistic(simd, u);
            [u.simd_gt(0.0).select(u, zero) + log1p(simd, decay), slope, curvature]
        }),
        Function::Sqrt => rule!(u => {
            let slope = splat(simd, 0.5) / u.sqrt();
            [u.sqrt(), slope, slope * slope * slope * -2.0]
        }),
        Function::Tanh => rule!(u => {
            // With e = exp(−2|u|), tanh |u| = (1 − e)/(1 + e). Its slope keeps its digits where 1 − tanh² would lose them.
            let [decay, less_one] = exp_and_expm1(simd, u.abs() * -2.0);
            let inverse = one / (decay + 1.0);
            let value = (less_one * inverse).copysign(u);
            let slope = decay * inverse * inverse * 4.0;
            [value, slope, value * slope * -2.0]
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;
    use crate::{Op, Registers, Tape};

    type Twin = fn(f64) -> f64;

    const TWINS: [(Function, Twin); 21] = [
        (Function::Asinh, libm::asinh),
        (Function::Atan, libm::atan),
        (Function::Log1p, libm::log1p),
        (Function::Sign, f64::signum),
        (Function::Sinc, |u| libm::sin(PI * u) / (PI * u)),
        (Function::Abs, f64::abs),
        (Function::Cos, libm::cos),
        (Function::Erf, libm::erf),
        (Function::Exp, libm::exp),
        (Function::Expm1, libm::expm1),
        (Function::Hermite(3), |u| (u * u - 3.0) * u / 6_f64.sqrt()),
        (Function::Log, libm::log),
        (Function::Normal, |u| 0.5 * libm::erfc(-u / 2_f64.sqrt())),
        (Function::Power(5), |u| u.powi(5)),
        (Function::RealPower(2.5), |u| u.powf(2.5)),
        (Function::Reciprocal, f64::recip),
        (Function::Sigmoid, |u| 1.0 / (1.0 + (-u).exp())),
        (Function::Sin, libm::sin),
        (Function::Softplus, |u| u.exp().ln_1p()),
        (Function::Sqrt, f64::sqrt),
        (Function::Tanh, libm::tanh),
    ];

    fn jet(function: Function, u: f64) -> [f64; 3] {
        let (tape, mut jet) = (Tape::new(vec![Op::Apply(function, 0)]), [0.0; 3]);
        tape.evaluate(&[u], &mut Registers::default(), jet.each_mut().map(std::slice::from_mut));
        jet
    }

    #[test]
    fn values_match_scalar_functions_into_the_tails() {
        at_every_level(|| {
            for (function, twin) in TWINS {
                for u in (-370..370).map(|k| 0.1 * f64::from(k) + 0.013).chain([1e-20, -1e-9]) {
                    let (value, wanted) = (jet(function, u)[0], twin(u));
                    // The twin of Φ rounds u/√2, which costs it u² ulps.
                    let tolerance = if function == Function::Normal { 1e-15 * (2.0 + u * u) } else { 2e-14 };
                    let agrees = (value - wanted).abs() <= tolerance * wanted.abs();
                    assert!(agrees || (value.is_nan() && wanted.is_nan()), "{function:?}({u}) = {value}, not {wanted}");
                }
            }
        });
    }

    #[test]
    fn derivatives_match_finite_differences() {
        at_every_level(|| {
            for (function, twin) in TWINS {
                for u in [-2.3, -0.6, 0.155, 0.4, 1.7].into_iter().filter(|&u| twin(u).is_finite()) {
                    let (below, at, above) = (jet(function, u - 1e-5), jet(function, u), jet(function, u + 1e-5));
                    for k in 0..2 {
                        let difference = (above[k] - below[k]) / 2e-5;
                        assert!((at[k + 1] - difference).abs() < 1e-8 * (1.0 + difference.abs()), "{function:?}({u})");
                    }
                }
            }
        });
    }

    #[test]
    fn nan_stays_nan() {
        at_every_level(|| assert!(TWINS.iter().all(|&(function, _)| jet(function, f64::NAN)[0].is_nan())));
    }
}
