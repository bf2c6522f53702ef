//! A borrowed matrix and its products.

use std::ops::Range;

use fearless_simd::dispatch;

use crate::lanes::{Element, Values, aligned, level, padded, typed};
use crate::sparse::Pattern;
use crate::{Moments, column_major, row_major};

/// Which way a matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

/// A dense or sparse matrix that borrows its numbers.
///
/// Products subtract a centre from each row as they read it: doing that afterwards would cancel digits when a
/// column's mean is large beside its spread. Their slices must be [`padded`]; the padding of a result is junk.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    values: Values<'a>,
    shape: Shape,
    order: Order,
    pattern: Option<Pattern<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub rows: usize,
    pub columns: usize,
    /// The distance from one row (or column) to the next.
    pub stride: usize,
    /// Whether the whole matrix is too large for a core's own cache. Prefetching only slows a smaller one.
    pub is_large: bool,
}

/// Calls the kernel `$name` that suits the order and precision of `$matrix`.
macro_rules! by_layout {
    ($matrix:expr, $name:ident($($argument:expr),*)) => {
        typed!($matrix.values, x => match ($matrix.pattern, $matrix.order) {
            (Some(pattern), _) => pattern.$name(x, $($argument),*),
            (None, Order::RowMajor) => dispatch!(level(), simd => row_major::$name(simd, x, $matrix.shape, $($argument),*)),
            (None, Order::ColumnMajor) => {
                dispatch!(level(), simd => column_major::$name(simd, x, $matrix.shape, $($argument),*))
            }
        })
    };
}

impl<'a> Matrix<'a> {
    /// A matrix without gaps, or `None` unless `values` has exactly `rows * columns` numbers.
    pub fn new(values: impl Into<Values<'a>>, rows: usize, columns: usize, order: Order) -> Option<Self> {
        let values = values.into();
        let stride = if order == Order::RowMajor { columns } else { rows };
        Self::strided(values, rows, columns, order, stride).filter(|_| values.len() == rows * columns)
    }

    /// A matrix whose rows (or columns) start `stride` apart, or `None` if they overlap or overrun `values`.
    pub fn strided(values: Values<'a>, rows: usize, columns: usize, order: Order, stride: usize) -> Option<Self> {
        let (lines, length) = if order == Order::RowMajor { (rows, columns) } else { (columns, rows) };
        let needed = if lines == 0 { 0 } else { (lines - 1).checked_mul(stride)?.checked_add(length)? };
        // A lone column without gaps is in both orders, and the column kernels suit it better.
        let (order, kept_stride) =
            if columns == 1 && stride == 1 { (Order::ColumnMajor, rows) } else { (order, stride) };
        let shape = Shape { rows, columns, stride: kept_stride, is_large: needed > 1 << 17 };
        (stride >= length && needed <= values.len()).then_some(Self { values, shape, order, pattern: None })
    }

    /// Compressed sparse rows, as SciPy keeps them, or `None` unless the columns of each row rise within `columns`.
    pub fn sparse(values: Values<'a>, starts: &'a [i64], indices: &'a [i32], columns: usize) -> Option<Self> {
        let (pattern, shape) = (
            Pattern { starts, columns: indices, width: columns },
            Shape { rows: starts.len().checked_sub(1)?, columns, stride: 0, is_large: false },
        );
        pattern.is_sound(values.len()).then_some(Self { values, shape, order: Order::RowMajor, pattern: Some(pattern) })
    }

    /// Whether only the entries that are not zero are kept.
    pub fn is_sparse(&self) -> bool {
        self.pattern.is_some()
    }

    /// The mean number of entries that are kept in a row.
    pub fn row_length(&self) -> usize {
        self.pattern.map_or(self.columns(), |pattern| pattern.stored().div_ceil(self.rows().max(1)))
    }

    /// The entries that a row stores, each with its column.
    pub fn entries(&self, row: usize) -> Vec<(usize, f64)> {
        match self.pattern {
            Some(pattern) => typed!(self.values, x => pattern.row(x, row).collect()),
            None => (0..self.columns()).map(|j| (j, self.get(row, j))).collect(),
        }
    }

    /// The first entry of a row that is not finite, with its column.
    pub fn first_not_finite(&self, row: usize) -> Option<(usize, f64)> {
        let is_bad = |entry: &(usize, f64)| !entry.1.is_finite();
        match self.pattern {
            Some(pattern) => typed!(self.values, x => pattern.row(x, row).find(is_bad)),
            None => (0..self.columns()).map(|j| (j, self.get(row, j))).find(is_bad),
        }
    }

    /// Takes `(xᵢ − origin)∘units` of each row into `moments`.
    pub fn add_moments(&self, origin: &[f64], units: &[f64], moments: &mut Moments) {
        by_layout!(self, add_moments(origin, units, moments));
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.shape.columns
    }

    /// Which way the matrix lies in memory.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The relative spacing of numbers of this matrix's precision.
    pub fn epsilon(&self) -> f64 {
        self.values.epsilon()
    }

    #[inline]
    fn position(&self, row: usize, column: usize) -> usize {
        match self.order {
            Order::RowMajor => row * self.shape.stride + column,
            Order::ColumnMajor => column * self.shape.stride + row,
        }
    }

    /// One entry.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self.pattern {
            Some(pattern) => typed!(self.values, x => pattern.get(x, row, column)),
            None => self.values.get(self.position(row, column)),
        }
    }

    /// The submatrix of some consecutive rows.
    pub fn block(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows());
        let start = self.position(rows.start, 0).min(self.values.len());
        let shape = Shape { rows: rows.len(), ..self.shape };
        let pattern = self.pattern.map(|pattern| Pattern { starts: &pattern.starts[rows.start..=rows.end], ..pattern });
        Self { values: self.values.slice(start..self.values.len()), shape, order: self.order, pattern }
    }

    /// The submatrix of some consecutive columns, unless it is sparse.
    pub fn some_columns(&self, columns: Range<usize>) -> Option<Self> {
        let first = columns.start * if self.order == Order::RowMajor { 1 } else { self.shape.stride };
        let values = self.values.slice(first.min(self.values.len())..self.values.len());
        Self::strided(values, self.rows(), columns.len(), self.order, self.shape.stride).filter(|_| !self.is_sparse())
    }

    /// The height of a block that is still in cache when [`Self::add_gradient`] follows [`Self::scores`].
    pub fn cached_rows(&self) -> usize {
        let row_bytes = typed!(self.values, x => size_of_val(&x[..x.len().min(1)])) * self.columns();
        padded(match self.order {
            // Each block also costs one sum over all the columns.
            _ if self.is_sparse() => (16 * self.columns() / (self.row_length() + 8)).max(256),
            Order::RowMajor => ((24 << 10) / row_bytes.max(1)).clamp(8, 256),
            Order::ColumnMajor => ((192 << 10) / row_bytes.max(1)).clamp(64, 512),
        })
    }

    /// Sets `scores[i] = (xᵢ − centre)·weights + intercept`.
    pub fn scores(&self, centre: &[f64], weights: &[f64], intercept: f64, scores: &mut [f64]) {
        by_layout!(self, scores(centre, weights, intercept, scores));
    }

    /// Adds `Σ factors[i]·(xᵢ − centre)` to `gradient`.
    pub fn add_gradient(&self, centre: &[f64], factors: &[f64], gradient: &mut [f64]) {
        by_layout!(self, add_gradient(centre, factors, gradient));
    }

    /// Writes `factors[i]·(xᵢ − centre)∘units` to `packed[i·stride..]`, for each row.
    pub fn pack(&self, centre: &[f64], units: &[f64], factors: &[f64], packed: &mut [f64], stride: usize) {
        by_layout!(self, pack(centre, units, factors, packed, stride));
    }

    /// The matrix column after column, copied into `buffer` if it is dense and lies the other way.
    pub fn by_columns(self, buffer: &'a mut Vec<f64>) -> Self {
        if self.is_sparse() || self.order == Order::ColumnMajor {
            return self;
        }
        let stride = padded(self.rows());
        let copy = aligned(buffer, stride * self.columns());
        self.copy_columns(copy, stride);
        Matrix {
            values: Values::F64(copy),
            shape: Shape { stride, ..self.shape },
            order: Order::ColumnMajor,
            pattern: None,
        }
    }

    /// Writes column `j` to `copy[j·stride..]`, for each `j`. The stride is padded.
    pub fn copy_columns(&self, copy: &mut [f64], stride: usize) {
        if self.is_sparse() {
            copy[..self.columns() * stride].fill(0.0);
            for i in 0..self.rows() {
                self.entries(i).into_iter().for_each(|(j, value)| copy[j * stride + i] = value);
            }
            return;
        }
        typed!(self.values, x => match self.order {
            Order::RowMajor if self.shape.stride > 1 => {
                dispatch!(level(), simd => row_major::copy_columns(simd, x, self.shape, copy, stride));
            }
            _ => {
                for (j, column) in copy.chunks_mut(stride).take(self.columns()).enumerate() {
                    column.iter_mut().zip(self.shape.column(x, j)).for_each(|(entry, &value)| *entry = widened(value));
                }
            }
        });
    }

    /// Copies the chosen rows into `copy`, one after another.
    pub fn gather(&self, rows: &[usize], copy: &mut [f64]) {
        typed!(self.values, x => match (self.pattern, self.order) {
            (Some(pattern), _) => pattern.gather(x, rows, copy),
            (None, Order::RowMajor) => row_major::gather(x, self.shape, rows, copy),
            (None, Order::ColumnMajor) => column_major::gather(x, self.shape, rows, copy),
        });
    }
}

fn widened(value: impl Into<f64>) -> f64 {
    value.into()
}

impl Shape {
    /// Line `index` of a row-major matrix.
    #[inline(always)]
    pub(crate) fn row<T: Element>(self, x: &[T], index: usize) -> &[T] {
        &x[index * self.stride..][..self.columns]
    }

    /// Line `index` of a column-major matrix.
    #[inline(always)]
    pub(crate) fn column<T: Element>(self, x: &[T], index: usize) -> &[T] {
        &x[index * self.stride..][..self.rows]
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::lanes::testing::at_every_level;

    fn assert_products_match_plain_sums(x: Matrix, rng: &mut ChaCha8Rng) {
        let (n, d) = (x.rows(), x.columns());
        let mut draw = |length| (0..padded(length)).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f64>>();
        let (centre, weights, factors) = (draw(d), draw(d), draw(n));
        let (mut scores, mut gradient) = (vec![0.0; padded(n)], vec![1.0; padded(d)]);
        let (mut packed, mut copy) = (vec![0.0; n * padded(d)], vec![0.0; 2 * d]);
        x.scores(&centre, &weights, 0.5, &mut scores);
        x.add_gradient(&centre, &factors, &mut gradient);
        x.pack(&centre, &weights, &factors, &mut packed, padded(d));
        x.gather(&[n - 1, 0], &mut copy);
        let (centred, mut moments) = (|i, j| x.get(i, j) - centre[j], Moments::zeros(d));
        x.add_moments(&centre, &weights, &mut moments);
        for i in 0..n {
            assert!((scores[i] - 0.5 - (0..d).map(|j| centred(i, j) * weights[j]).sum::<f64>()).abs() < 1e-12);
        }
        for j in 0..d {
            assert!((gradient[j] - 1.0 - (0..n).map(|i| centred(i, j) * factors[i]).sum::<f64>()).abs() < 1e-12);
            assert!((0..n).all(|i| packed[i * padded(d) + j] == centred(i, j) * weights[j] * factors[i]));
            assert_eq!([copy[j], copy[d + j]], [x.get(n - 1, j), x.get(0, j)]);
            let plain = (0..n).map(|i| centred(i, j) * weights[j]).fold([0.0_f64; 4], |[a, b, c, d], value| {
                [a + value, b + value * value, c + value.abs(), d.max(value.abs())]
            });
            assert!(moments.parts().iter().zip(plain).all(|(part, plain)| (part[j] - plain).abs() < 1e-12));
        }
    }

    #[test]
    fn products_match_plain_sums_for_every_layout() {
        at_every_level(|| {
            let mut rng = ChaCha8Rng::seed_from_u64(1);
            for _ in 0..300 {
                let (n, d, gap) = (rng.random_range(1..70), rng.random_range(1..40), rng.random_range(0..3));
                for (order, lines, length) in [(Order::RowMajor, n, d), (Order::ColumnMajor, d, n)] {
                    // The gaps hold NaN, which must not reach any result.
                    let stride = length + gap;
                    let double: Vec<f64> = (0..(lines - 1) * stride + length)
                        .map(|k| if k % stride < length { rng.random_range(-1.0..1.0) } else { f64::NAN })
                        .collect();
                    let single: Vec<f32> = double.iter().map(|&x| x as f32).collect();
                    for values in [Values::F64(&double), Values::F32(&single)] {
                        let x = Matrix::strided(values, n, d, order, stride).unwrap();
                        assert_products_match_plain_sums(x, &mut rng);
                        let mut buffer = Vec::new();
                        let copy = x.by_columns(&mut buffer);
                        assert!((0..n * d).all(|k| copy.get(k % n, k / n) == x.get(k % n, k / n)));
                        assert_products_match_plain_sums(x.block(n / 3..n - n / 4), &mut rng);
                    }
                }
            }
        });
    }

    #[test]
    fn sparse_products_match_plain_sums() {
        let (values, starts, indices) = (vec![1.5, -2.0, 3.0, 4.0, 0.5_f64], [0, 2, 2, 3, 5], [0, 8, 3, 1, 3]);
        let x = Matrix::sparse((&values).into(), &starts, &indices, 9).unwrap();
        assert_eq!([x.get(0, 8), x.get(1, 0), x.block(2..4).get(1, 3)], [-2.0, 0.0, 0.5]);
        for block in [x, x.block(1..4)] {
            assert_products_match_plain_sums(block, &mut ChaCha8Rng::seed_from_u64(1));
        }
        assert!(Matrix::sparse((&values).into(), &starts, &indices, 8).is_none());
    }

    #[test]
    fn a_shape_must_fit_its_values() {
        let values = vec![0.0_f64; 6];
        assert!(Matrix::new(&values, 2, 3, Order::RowMajor).is_some());
        assert!(Matrix::new(&values, 2, 2, Order::RowMajor).is_none());
        assert!(Matrix::new(&values, usize::MAX, 3, Order::ColumnMajor).is_none());
    }
}
