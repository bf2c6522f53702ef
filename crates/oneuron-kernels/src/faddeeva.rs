//! The real part of Faddeeva's function w(ζ) = exp(−ζ²)·erfc(−iζ) for Im ζ ≥ 0, which is the Voigt profile.
//!
//! Weideman (1994): w = 2·p(Z)·D² + D/√π, where D = 1/(L − iζ), Z = 2·L·D − 1, and p is a polynomial.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};
use std::sync::LazyLock;

use fearless_simd::prelude::*;

use crate::lanes::splat;
use crate::tape::Jet;

/// So many terms leave an error of about 1e-13.
const TERMS: usize = 32;
/// Weideman's best L, which is √(TERMS/√2).
const L: f64 = 4.756_828_460_010_884;

/// The coefficients of p and of p′, from the constant on. They are Fourier coefficients of (L² + t²)·exp(−t²) in the angle
/// θ, where t = L·tan(θ/2).
pub(crate) static COEFFICIENTS: LazyLock<[[f64; 2]; TERMS]> = LazyLock::new(|| {
    const NODES: i32 = 2 * TERMS as i32;
    let fourier = |order: usize| {
        let term = |node: i32| {
            let angle = PI * f64::from(node) / f64::from(NODES);
            let t = L * (0.5 * angle).tan();
            (L * L + t * t) * (-t * t).exp() * (order as f64 * angle).cos()
        };
        (1 - NODES..NODES).map(term).sum::<f64>() / f64::from(2 * NODES)
    };
    std::array::from_fn(|k| [fourier(k + 1), if k + 1 < TERMS { (k + 1) as f64 * fourier(k + 2) } else { 0.0 }])
});

type Complex<S> = [<S as Simd>::f64s; 2];

#[inline(always)]
fn times<S: Simd>(a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [a[0].mul_sub(b[0], a[1] * b[1]), a[0].mul_add(b[1], a[1] * b[0])]
}

/// p(z) and p′(z), by Goertzel's recurrence, which needs only real arithmetic.
#[inline(always)]
fn polynomials<S: Simd>(simd: S, coefficients: &[[f64; 2]; TERMS], z: Complex<S>) -> [Complex<S>; 2] {
    let trace = z[0] * 2.0;
    let minus_norm = -z[0].mul_add(z[0], z[1] * z[1]);
    let mut last = [splat(simd, 0.0); 2];
    let mut before = last;
    for pair in coefficients.iter().rev() {
        for k in 0..2 {
            let next = trace.mul_add(last[k], minus_norm.mul_add(before[k], pair[k]));
            before[k] = last[k];
            last[k] = next;
        }
    }
    [[last[0] - z[0] * before[0], z[1] * before[0]], [last[1] - z[0] * before[1], z[1] * before[1]]]
}

/// The jet of Re w(u + i·v). It is NaN where v < 0.
#[inline(always)]
pub(crate) fn real_part<S: Simd>(simd: S, coefficients: &[[f64; 2]; TERMS], u: Jet<S>, v: Jet<S>) -> Jet<S> {
    const FRAC_1_SQRT_PI: f64 = 0.5 * FRAC_2_SQRT_PI;
    let real = v[0].simd_lt(0.0).select(splat(simd, f64::NAN), v[0] + L);
    let per_square = splat(simd, 1.0) / real.mul_add(real, u[0] * u[0]);
    let d = [real * per_square, u[0] * per_square];
    let [p, p_slope] = polynomials(simd, coefficients, [d[0] * (2.0 * L) - 1.0, d[1] * (2.0 * L)]);
    let pd = times::<S>(p, d);
    let w = times::<S>(d, [pd[0] * 2.0 + FRAC_1_SQRT_PI, pd[1] * 2.0]);

    // D′ = i·D², so w′ = i·D²·(4·L·p′·D² + 4·p·D + 1/√π). The identity w′ = 2i/√π − 2ζw would cancel for a large ζ.
    let square = times::<S>(d, d);
    let inner = times::<S>(p_slope, square);
    let factor = [(inner[0] * L + pd[0]) * 4.0 + FRAC_1_SQRT_PI, (inner[1] * L + pd[1]) * 4.0];
    let slope = times::<S>([-square[1], square[0]], factor);
    let moment = times::<S>([u[0], v[0]], slope);
    let curvature = [(w[0] + moment[0]) * -2.0, (w[1] + moment[1]) * -2.0];

    let pace = [u[1], v[1]];
    let second = times::<S>(curvature, times::<S>(pace, pace))[0] + times::<S>(slope, [u[2], v[2]])[0];
    [w[0], times::<S>(slope, pace)[0], second]
}

#[cfg(test)]
mod tests {
    use crate::lanes::testing::at_every_level;
    use crate::{Op, Registers, Tape};

    /// The value at u + i·v, and the derivative by u or, if asked, by v.
    fn jet(u: f64, v: f64, by_v: bool) -> [f64; 2] {
        let tape = Tape::new(vec![Op::Parameter(0), Op::Faddeeva(0, 1)]);
        let mut jet = [0.0; 2];
        let outputs = jet.each_mut().map(std::slice::from_mut);
        tape.evaluate_with(&[u], &[v], by_v.then_some(0), &mut Registers::default(), outputs);
        jet
    }

    #[test]
    fn the_axes_have_their_closed_forms() {
        at_every_level(|| {
            for t in [0.0, 0.3, 1.0, 2.5, 7.0, 20.0_f64] {
                assert!((jet(t, 0.0, false)[0] - (-t * t).exp()).abs() < 1e-12);
                assert!((jet(0.0, t, false)[0] / ((t * t).exp() * libm::erfc(t)) - 1.0).abs() < 1e-12);
            }
            // Far out, it is a Lorentzian.
            assert!((jet(3e7, 4e7, false)[0] * std::f64::consts::PI.sqrt() / (4e7 / 25e14) - 1.0).abs() < 1e-11);
            assert!(jet(1.0, -0.1, false)[0].is_nan());
        });
    }

    #[test]
    fn both_derivatives_match_finite_differences() {
        at_every_level(|| {
            for (u, v) in [(0.4, 0.1), (-2.0, 1.5), (9.0, 30.0)] {
                let by_u = (jet(u + 1e-5, v, false)[0] - jet(u - 1e-5, v, false)[0]) / 2e-5;
                let by_v = (jet(u, v + 1e-5, false)[0] - jet(u, v - 1e-5, false)[0]) / 2e-5;
                assert!((jet(u, v, false)[1] - by_u).abs() + (jet(u, v, true)[1] - by_v).abs() < 1e-9);
            }
        });
    }
}
