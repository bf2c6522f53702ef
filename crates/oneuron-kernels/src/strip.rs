//! Row-major rows in strips: as many rows as a vector has lanes, read a vector at a time.

use fearless_simd::prelude::*;

use crate::lanes::{Element, load, load_or_zero};
use crate::matrix::Shape;

/// A row's last vector runs on into whatever follows it. Past the end of a block, its last row stands in for others.
pub(crate) trait Strip<S: Simd>: Copy {
    /// Vector `j` of row `k`.
    fn vector(self, simd: S, k: usize, j: usize) -> S::f64s;
}

/// A strip that has all its rows, and room after the last of them. That is checked once, not at each vector.
#[derive(Clone, Copy)]
pub(crate) struct Inner<'a, T> {
    x: &'a [T],
    stride: usize,
    vectors: usize,
}

impl<'a, T> Inner<'a, T> {
    #[inline(always)]
    pub fn new<S: Simd>(x: &'a [T], shape: Shape, first: usize) -> Option<Self> {
        let (lanes, vectors) = (S::f64s::LEN, shape.columns.div_ceil(S::f64s::LEN));
        let x = x.get(first * shape.stride..)?.get(..(lanes - 1) * shape.stride + vectors * lanes)?;
        (first + lanes <= shape.rows).then_some(Self { x, stride: shape.stride, vectors })
    }
}

impl<S: Simd, T: Element> Strip<S> for Inner<'_, T> {
    #[inline(always)]
    fn vector(self, simd: S, k: usize, j: usize) -> S::f64s {
        // The loops over `k` and `j` have these very bounds, so the compiler drops the test.
        assert!(k < S::f64s::LEN && j < self.vectors);
        let at = k * self.stride + j * S::f64s::LEN;
        #[allow(unsafe_code)]
        // SAFETY: `new` made `x` end with the last vector of the last row, and `k` and `j` go no further.
        load(simd, unsafe { self.x.get_unchecked(at..at + S::f64s::LEN) }, 0)
    }
}

/// Any other strip.
#[derive(Clone, Copy)]
pub(crate) struct Last<'a, T> {
    pub x: &'a [T],
    pub shape: Shape,
    pub first: usize,
}

impl<S: Simd, T: Element> Strip<S> for Last<'_, T> {
    #[inline(always)]
    fn vector(self, simd: S, k: usize, j: usize) -> S::f64s {
        let row = (self.first + k).min(self.shape.rows - 1);
        load_or_zero(simd, self.x, row * self.shape.stride + j * S::f64s::LEN)
    }
}

/// Runs `$body` on each `$strip` of a block, with `$first` the number of its first row.
macro_rules! for_each_strip {
    ($x:expr, $shape:expr, |$strip:ident, $first:ident| $body:block) => {
        let mut $first = 0;
        while let Some($strip) = $crate::strip::Inner::new::<S>($x, $shape, $first) {
            $body
            $first += S::f64s::LEN;
        }
        while $first < $shape.rows {
            let $strip = $crate::strip::Last { x: $x, shape: $shape, first: $first };
            $body
            $first += S::f64s::LEN;
        }
    };
}
pub(crate) use for_each_strip;
