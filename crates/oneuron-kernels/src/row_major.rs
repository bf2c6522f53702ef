//! Products with a row-major block.
//!
//! Lanes past the end of a row are masked or ignored. While it works on one block, each product prefetches half of the
//! next, so that memory is never idle.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::Moments;
use crate::lanes::{Element, WIDEST, keep_first, load, load_or_zero, prefetch, splat, store, transposed};
use crate::matrix::Shape;
use crate::moments::with_value;
use crate::strip::{Strip, for_each_strip};

/// Prefetches from `*next` on half as many numbers as a square tile of vectors holds.
#[inline(always)]
fn prefetch_half_tile<S: Simd, T>(x: &[T], shape: Shape, next: &mut usize) {
    if shape.is_large {
        let count = S::f64s::LEN * S::f64s::LEN / 2;
        for offset in (0..count).step_by(64 / size_of::<T>()) {
            prefetch(x, *next + offset);
        }
        *next += count;
    }
}

/// The vector whose lane `k` is the sum of the lanes of `vectors[k]`.
#[inline(always)]
fn sum_each<S: Simd>(mut vectors: [S::f64s; WIDEST]) -> S::f64s {
    let mut count = S::f64s::LEN;
    while count > 1 {
        count /= 2;
        for k in 0..count {
            let (even, odd) = vectors[2 * k].deinterleave(vectors[2 * k + 1]);
            vectors[k] = even + odd;
        }
    }
    vectors[0]
}

#[simd]
pub(crate) fn scores<S: Simd, T: Element>(
    simd: S,
    x: &[T],
    shape: Shape,
    centre: &[f64],
    weights: &[f64],
    intercept: f64,
    scores: &mut [f64],
) {
    let (lanes, whole) = (S::f64s::LEN, shape.columns / S::f64s::LEN);
    let mut next = shape.rows * shape.stride;
    for_each_strip!(x, shape, |strip, first| {
        let mut sums = [splat(simd, 0.0); WIDEST];
        for j in 0..whole {
            prefetch_half_tile::<S, T>(x, shape, &mut next);
            let (centre, weights) = (load(simd, centre, j * lanes), load(simd, weights, j * lanes));
            for k in 0..lanes {
                sums[k] = (strip.vector(simd, k, j) - centre).mul_add(weights, sums[k]);
            }
        }
        if whole * lanes < shape.columns {
            prefetch_half_tile::<S, T>(x, shape, &mut next);
            let (centre, weights) = (load(simd, centre, whole * lanes), load(simd, weights, whole * lanes));
            for k in 0..lanes {
                let centred = keep_first(simd, shape.columns % lanes, strip.vector(simd, k, whole) - centre);
                sums[k] = centred.mul_add(weights, sums[k]);
            }
        }
        store::<S>(sum_each::<S>(sums) + intercept, scores, first);
    });
}

#[simd]
pub(crate) fn add_gradient<S: Simd, T: Element>(
    simd: S,
    x: &[T],
    shape: Shape,
    centre: &[f64],
    factors: &[f64],
    gradient: &mut [f64],
) {
    let lanes = S::f64s::LEN;
    let mut next = shape.rows * shape.stride * 3 / 2;
    for_each_strip!(x, shape, |strip, first| {
        let (mut row_factors, factors) = ([splat(simd, 0.0); WIDEST], &factors[first..first + lanes]);
        for k in 0..lanes {
            row_factors[k] = splat(simd, if first + k < shape.rows { factors[k] } else { 0.0 });
        }
        for j in 0..shape.columns.div_ceil(lanes) {
            prefetch_half_tile::<S, T>(x, shape, &mut next);
            let (centre, mut sums) = (load(simd, centre, j * lanes), [splat(simd, 0.0); 2]);
            for k in 0..lanes {
                sums[k % 2] = (strip.vector(simd, k, j) - centre).mul_add(row_factors[k], sums[k % 2]);
            }
            store::<S>(load(simd, gradient, j * lanes) + (sums[0] + sums[1]), gradient, j * lanes);
        }
    });
}

#[simd]
pub(crate) fn add_moments<S: Simd, T: Element>(
    simd: S,
    x: &[T],
    shape: Shape,
    origin: &[f64],
    units: &[f64],
    moments: &mut Moments,
) {
    let (lanes, mut parts) = (S::f64s::LEN, moments.parts());
    let mut next = (lanes * shape.stride).max(1024);
    for_each_strip!(x, shape, |strip, first| {
        for j in 0..shape.columns.div_ceil(lanes) {
            (0..2).for_each(|_| prefetch_half_tile::<S, T>(x, shape, &mut next));
            let (origin, units) = (load(simd, origin, j * lanes), load(simd, units, j * lanes));
            let mut sums = [splat(simd, 0.0); 4];
            for (sum, part) in sums.iter_mut().zip(&parts) {
                *sum = load(simd, part, j * lanes);
            }
            for k in 0..lanes {
                if first + k < shape.rows {
                    sums = with_value::<S>(sums, (strip.vector(simd, k, j) - origin) * units);
                }
            }
            for (sum, part) in sums.into_iter().zip(&mut parts) {
                store::<S>(sum, part, j * lanes);
            }
        }
    });
}

#[simd]
pub(crate) fn pack<S: Simd, T: Element>(
    simd: S,
    x: &[T],
    shape: Shape,
    centre: &[f64],
    units: &[f64],
    factors: &[f64],
    packed: &mut [f64],
    stride: usize,
) {
    for (i, &factor) in factors[..shape.rows].iter().enumerate() {
        for j in (0..shape.columns).step_by(S::f64s::LEN) {
            let centred = load_or_zero(simd, x, i * shape.stride + j) - load(simd, centre, j);
            store::<S>(centred * load(simd, units, j) * factor, packed, i * stride + j);
        }
    }
}

/// Writes column `j` to `copy[j·stride..]`.
#[simd]
pub(crate) fn copy_columns<S: Simd, T: Element>(simd: S, x: &[T], shape: Shape, copy: &mut [f64], stride: usize) {
    let lanes = S::f64s::LEN;
    for_each_strip!(x, shape, |strip, first| {
        for j in 0..shape.columns.div_ceil(lanes) {
            let mut tile = [splat(simd, 0.0); WIDEST];
            for k in 0..lanes {
                tile[k] = strip.vector(simd, k, j);
            }
            let columns = transposed::<S>(tile);
            for k in 0..lanes {
                if j * lanes + k < shape.columns {
                    store::<S>(columns[k], copy, (j * lanes + k) * stride + first);
                }
            }
        }
    });
}

pub(crate) fn gather<T: Element>(x: &[T], shape: Shape, rows: &[usize], copy: &mut [f64]) {
    const LOOKAHEAD: usize = 8;
    for (k, (&row, copy)) in rows.iter().zip(copy.chunks_mut(shape.columns)).enumerate() {
        if let Some(later) = rows.get(k + LOOKAHEAD) {
            (0..shape.columns).step_by(64 / size_of::<T>()).for_each(|j| prefetch(x, later * shape.stride + j));
        }
        copy.iter_mut().zip(shape.row(x, row)).for_each(|(copy, x)| *copy = x.widen());
    }
}
