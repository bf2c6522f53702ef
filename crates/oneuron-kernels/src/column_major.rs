//! Products with a column-major block.
//!
//! Columns are taken a few at a time. While it works on one block, each product prefetches half of the next.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::lanes::{Element, WIDEST, keep_first, load, load_or_zero, prefetch, splat, store, transposed};
use crate::matrix::Shape;
use crate::moments::{Moments, add_column};

const GROUP: usize = 4;

/// `N` columns, each with its centre. Each runs on to the end of the matrix, so its last vector is seldom short.
struct Group<'a, T, const N: usize> {
    columns: [&'a [T]; N],
    centres: [f64; N],
    rows: usize,
    is_large: bool,
}

impl<'a, T: Element, const N: usize> Group<'a, T, N> {
    #[inline(always)]
    fn new(x: &'a [T], shape: Shape, centre: &[f64], first: usize) -> Self {
        let (mut columns, mut centres) = ([x; N], [0.0; N]);
        for k in 0..N {
            (columns[k], centres[k]) = (&x[(first + k) * shape.stride..], centre[first + k]);
        }
        Self { columns, centres, rows: shape.rows, is_large: shape.is_large }
    }

    /// Calls `visit` with the centred vectors at each place, and prefetches from `ahead` rows on at half that pace.
    #[inline(always)]
    fn for_each<S: Simd>(&self, simd: S, ahead: usize, mut visit: impl FnMut(usize, [S::f64s; N])) {
        let (whole, mut heads, mut vectors) =
            (self.rows / S::f64s::LEN * S::f64s::LEN, self.columns, [splat(simd, 0.0); N]);
        for head in &mut heads {
            *head = &head[..whole];
        }
        for i in (0..whole).step_by(S::f64s::LEN) {
            for k in 0..N {
                if self.is_large {
                    prefetch(heads[k], ahead + i / 2);
                }
                vectors[k] = load(simd, heads[k], i) - self.centres[k];
            }
            visit(i, vectors);
        }
        if whole < self.rows {
            for k in 0..N {
                vectors[k] =
                    keep_first(simd, self.rows - whole, load_or_zero(simd, self.columns[k], whole) - self.centres[k]);
            }
            visit(whole, vectors);
        }
    }

    #[inline(always)]
    fn add_scores<S: Simd>(&self, simd: S, weights: &[f64], scores: &mut [f64]) {
        let mut factors = [splat(simd, 0.0); N];
        for k in 0..N {
            factors[k] = splat(simd, weights[k]);
        }
        self.for_each(
            simd,
            self.rows,
            #[inline(always)]
            |i, vectors| {
                let mut sum = load(simd, scores, i);
                for k in 0..N {
                    sum = vectors[k].mul_add(factors[k], sum);
                }
                store::<S>(sum, scores, i);
            },
        );
    }

    #[inline(always)]
    fn add_products<S: Simd>(&self, simd: S, factors: &[f64], gradient: &mut [f64]) {
        let mut sums = [splat(simd, 0.0); N];
        self.for_each(
            simd,
            3 * self.rows / 2,
            #[inline(always)]
            |i, vectors| {
                let mut factors = load(simd, factors, i);
                if i + S::f64s::LEN > self.rows {
                    factors = keep_first(simd, self.rows - i, factors);
                }
                for k in 0..N {
                    sums[k] = vectors[k].mul_add(factors, sums[k]);
                }
            },
        );
        for k in 0..N {
            gradient[k] += sums[k].reduce_sum();
        }
    }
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
    scores[..shape.rows.next_multiple_of(S::f64s::LEN)].fill(intercept);
    let whole = shape.columns / GROUP * GROUP;
    for j in (0..whole).step_by(GROUP) {
        Group::<T, GROUP>::new(x, shape, centre, j).add_scores(simd, &weights[j..], scores);
    }
    for j in whole..shape.columns {
        Group::<T, 1>::new(x, shape, centre, j).add_scores(simd, &weights[j..], scores);
    }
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
    let whole = shape.columns / GROUP * GROUP;
    for j in (0..whole).step_by(GROUP) {
        Group::<T, GROUP>::new(x, shape, centre, j).add_products(simd, factors, &mut gradient[j..]);
    }
    for j in whole..shape.columns {
        Group::<T, 1>::new(x, shape, centre, j).add_products(simd, factors, &mut gradient[j..]);
    }
}

pub(crate) fn add_moments<S: Simd, T: Element>(
    simd: S,
    x: &[T],
    shape: Shape,
    origin: &[f64],
    units: &[f64],
    moments: &mut Moments,
) {
    (0..shape.columns).for_each(|j| add_column(simd, moments, j, shape.column(x, j), origin[j], units[j]));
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
    let lanes = S::f64s::LEN;
    for first in (0..shape.columns).step_by(lanes) {
        let (centre, units) = (load(simd, centre, first), load(simd, units, first));
        let mut columns = [x; WIDEST];
        for k in 0..lanes {
            columns[k] = &x[(first + k).min(shape.columns - 1) * shape.stride..];
        }
        for i in (0..shape.rows).step_by(lanes) {
            let mut tile = [splat(simd, 0.0); WIDEST];
            for k in 0..lanes {
                tile[k] = load_or_zero(simd, columns[k], i);
            }
            let rows = transposed::<S>(tile);
            for k in 0..lanes {
                if i + k < shape.rows {
                    store::<S>((rows[k] - centre) * units * factors[i + k], packed, (i + k) * stride + first);
                }
            }
        }
    }
}

pub(crate) fn gather<T: Element>(x: &[T], shape: Shape, rows: &[usize], copy: &mut [f64]) {
    // Few enough rows at a time for their copies to stay in cache from one column to the next.
    const TILE: usize = 64;
    for (rows, copy) in rows.chunks(TILE).zip(copy.chunks_mut(TILE * shape.columns)) {
        for j in 0..shape.columns {
            let column = shape.column(x, j);
            for (&row, copy) in rows.iter().zip(copy.chunks_mut(shape.columns)) {
                prefetch(column, 2 * shape.stride + row);
                copy[j] = column[row].widen();
            }
        }
    }
}
