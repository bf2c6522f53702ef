//! Column summaries.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{Element, Values, WIDEST, keep_first, level, load_or_zero, padded, splat, store, typed};

/// Sums over rows for each column, in [`padded`] vectors.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    /// Σ x.
    pub sum: Vec<f64>,
    /// Σ x².
    pub squares: Vec<f64>,
    /// Σ |x|, which is finite only if every x is.
    pub magnitudes: Vec<f64>,
    /// max |x|.
    pub largest: Vec<f64>,
}

impl Moments {
    /// The sums of no rows.
    pub fn zeros(columns: usize) -> Self {
        let zeros = || vec![0.0; padded(columns)];
        Self { sum: zeros(), squares: zeros(), magnitudes: zeros(), largest: zeros() }
    }

    #[inline(always)]
    pub(crate) fn parts(&mut self) -> [&mut [f64]; 4] {
        [&mut self.sum, &mut self.squares, &mut self.magnitudes, &mut self.largest]
    }

    /// Takes `(x − origin)·unit` of each of these values into column `j`.
    pub fn add_values(&mut self, j: usize, values: Values, origin: f64, unit: f64) {
        typed!(values, x => dispatch!(level(), simd => add_column(simd, self, j, x, origin, unit)));
    }

    /// Takes in a value that stands `count` times in column `j`.
    #[inline]
    pub(crate) fn add_value(&mut self, j: usize, value: f64, count: f64) {
        self.sum[j] += count * value;
        self.squares[j] += count * value * value;
        self.magnitudes[j] += count * value.abs();
        self.largest[j] = self.largest[j].max(value.abs());
    }

    /// Forgets column `j`.
    pub fn clear(&mut self, j: usize) {
        self.parts().into_iter().for_each(|part| part[j] = 0.0);
    }

    /// Takes in the sums of further rows.
    pub fn add(&mut self, other: &Self) {
        for j in 0..self.sum.len() {
            self.sum[j] += other.sum[j];
            self.squares[j] += other.squares[j];
            self.magnitudes[j] += other.magnitudes[j];
            self.largest[j] = self.largest[j].max(other.largest[j]);
        }
    }
}

/// The four sums, in the order of their fields, with one more value in each lane.
#[inline(always)]
pub(crate) fn with_value<S: Simd>([sum, squares, magnitudes, largest]: [S::f64s; 4], x: S::f64s) -> [S::f64s; 4] {
    [sum + x, x.mul_add(x, squares), magnitudes + x.abs(), largest.max(x.abs())]
}

#[simd]
pub(crate) fn add_column<S: Simd, T: Element>(
    simd: S,
    moments: &mut Moments,
    j: usize,
    x: &[T],
    origin: f64,
    unit: f64,
) {
    let (mut sums, mut lanes) = ([splat(simd, 0.0); 4], [0.0; WIDEST]);
    for i in (0..x.len()).step_by(S::f64s::LEN) {
        let value = (load_or_zero(simd, x, i) - origin) * unit;
        sums = with_value::<S>(
            sums,
            if i + S::f64s::LEN > x.len() { keep_first(simd, x.len() - i, value) } else { value },
        );
    }
    (0..3).for_each(|k| moments.parts()[k][j] += sums[k].reduce_sum());
    store::<S>(sums[3], &mut lanes, 0);
    moments.largest[j] = lanes.into_iter().fold(moments.largest[j], f64::max);
}
