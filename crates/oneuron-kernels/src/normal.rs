//! The standard normal distribution, accurate in its far tail.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use fearless_simd::prelude::*;

use crate::exponential::exp;
use crate::lanes::splat;

/// For x ≥ 0, Φ(−x) = exp(−x²/2)·P(t)/(x + 5) with t = (x − 5)/(x + 5). These are P's coefficients, from a Chebyshev
/// fit on 0 ≤ x ≤ 39 with a relative error below 2e-17. Φ(−39) underflows.
const TAIL: [f64; 22] = [
    0.769193049750063,
    -0.6653825028900567,
    0.49530561596997413,
    -0.3135331566712971,
    0.1650203661705007,
    -0.06911863870647982,
    0.020795066797569855,
    -0.002993376769094473,
    -0.0007978693748911934,
    0.000544899062695852,
    -5.937586616736071e-05,
    -4.9762853165030135e-05,
    1.668170360977268e-05,
    3.981182741532577e-06,
    -2.7703209441469523e-06,
    -3.374965203524632e-07,
    4.3443907263764586e-07,
    4.375841598285575e-08,
    -6.667529339227571e-08,
    -1.0618274174239376e-08,
    7.630410417873182e-09,
    2.224938767716443e-09,
];

/// Φ(z) and φ(z), from one exponential.
#[inline(always)]
pub(crate) fn distribution_and_density<S: Simd>(simd: S, z: S::f64s) -> (S::f64s, S::f64s) {
    let x = z.abs().simd_gt(39.0).select(splat(simd, 39.0), z.abs());
    // The exponential magnifies the rounding of x², so put back what was rounded off.
    let square = x * x;
    let bell = exp(simd, square * -0.5) * x.mul_sub(x, square).mul_add(-0.5, 1.0);
    let u = splat(simd, 1.0) / (x + 5.0);
    let t = (x - 5.0) * u;
    // Even and odd powers are separate chains, which halves the latency.
    let (t2, mut even, mut odd) = (t * t, splat(simd, 0.0), splat(simd, 0.0));
    for pair in TAIL.as_chunks::<2>().0.iter().rev() {
        (even, odd) = (even.mul_add(t2, pair[0]), odd.mul_add(t2, pair[1]));
    }
    let tail = bell * (u * odd.mul_add(t, even));
    (z.simd_gt(0.0).select(-tail + 1.0, tail), bell * (0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI))
}
