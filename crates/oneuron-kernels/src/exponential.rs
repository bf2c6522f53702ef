//! The exponential, on which most activations spend their time.
//!
//! The library's version converts between floats and integers, which AVX2 does only by a long detour. This one finds its
//! powers of 2 among the bits of a float, and is within one unit in the last place too.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;

use crate::lanes::splat;

/// Beyond this size, the result is 0 or infinite.
const REACH: f64 = 746.0;
/// A sum with 1.5·2⁵² is rounded to a whole number, which stands in its lowest bits. Those then hold a biased exponent.
const SHIFT: f64 = 1.5 * (1_u64 << 52) as f64 + 1023.0;
/// ln 2 in two parts, of which the first has so few bits that its multiples are exact (Cody and Waite).
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 32 << 32);
const LN_2_LOW: f64 = 4.7493250390316726e-07;
/// The coefficients of (eʳ − 1 − r)/r², from a Chebyshev fit on |r| ≤ ½·ln 2.
const SERIES: [f64; 10] = [
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
];

#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let [excess, first, second] = factors(simd, x);
    (excess + 1.0) * first * second
}

/// eˣ and eˣ − 1, for x ≤ 0. Each keeps its digits where it is small.
#[inline(always)]
pub(crate) fn exp_and_expm1<S: Simd>(simd: S, x: S::f64s) -> [S::f64s; 2] {
    let [excess, first, second] = factors(simd, x);
    let power = first * second;
    [excess.mul_add(power, power), excess.mul_add(power, power - 1.0)]
}

/// eˣ = eʳ·2ⁿ, where n is the whole number nearest to x/ln 2. This gives eʳ − 1 and, since 2ⁿ itself may be out of
/// range, two factors of that.
#[inline(always)]
fn factors<S: Simd>(simd: S, x: S::f64s) -> [S::f64s; 3] {
    let x = x.abs().simd_gt(REACH).select(splat(simd, REACH).copysign(x), x);
    let n = x.mul_add(LOG2_E, SHIFT) - SHIFT;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));

    // Estrin's scheme: pairs of terms are independent, so few steps wait for one another.
    let r2 = r * r;
    let r4 = r2 * r2;
    let mut pairs = [r; 5];
    for k in 0..5 {
        pairs[k] = r.mul_add(SERIES[2 * k + 1], SERIES[2 * k]);
    }
    let upper = pairs[4].mul_add(r4, pairs[3].mul_add(r2, pairs[2]));
    let series = upper.mul_add(r4, pairs[1].mul_add(r2, pairs[0]));

    let first = n.mul_add(0.5, SHIFT);
    let second = n - (first - SHIFT) + SHIFT;
    [series.mul_add(r2, r), power_of_two::<S>(first), power_of_two::<S>(second)]
}

/// 2ⁿ, given n + `SHIFT`.
#[inline(always)]
fn power_of_two<S: Simd>(shifted: S::f64s) -> S::f64s {
    (shifted.bitcast::<S::u64s>() << 52).bitcast()
}

#[cfg(test)]
mod tests {
    use crate::lanes::testing::at_every_level;
    use crate::{Function, Op, Tape};

    fn exponentials(x: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; x.len()];
        Tape::new(vec![Op::Apply(Function::Exp, 0)]).evaluate(x, &mut Default::default(), [&mut values]);
        values
    }

    #[test]
    fn it_is_within_one_unit_of_libm_from_underflow_to_overflow() {
        let x: Vec<f64> = (-110_000..110_000).map(|k| f64::from(k) / 143.7).collect();
        at_every_level(|| {
            for (&x, value) in x.iter().zip(exponentials(&x)) {
                assert!(value.to_bits().abs_diff(libm::exp(x).to_bits()) <= 1, "{x}");
            }
            let edges = exponentials(&[f64::NAN, 0.0, f64::NEG_INFINITY, -1e300, f64::INFINITY]);
            assert!(edges[0].is_nan());
            assert_eq!(edges[1..], [1.0, 0.0, 0.0, f64::INFINITY]);
        });
    }
}
