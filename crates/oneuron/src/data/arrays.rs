//! The arrays of inputs and targets. They are borrowed, unless no kernel supports their memory layout.

use ndarray::{ArrayView1, ArrayView2};
use oneuron_kernels::{Matrix, Order, Values};

/// A [`Matrix`], or a two-dimensional view of an `ndarray`. A non-contiguous view is copied.
#[derive(Clone, Debug)]
pub struct Inputs<'a> {
    storage: Storage<Matrix<'a>>,
    shape: [usize; 2],
    /// For a sparse copy: the CSR row offsets and column indices.
    sparsity_pattern: Option<(Vec<i64>, Vec<i32>)>,
}

/// A slice, a vector or a one-dimensional view of an `ndarray`. A non-contiguous view is copied.
#[derive(Clone, Debug)]
pub struct Targets<'a>(Storage<Values<'a>>);

#[derive(Clone, Debug)]
enum Storage<T> {
    Borrowed(T),
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Inputs<'_> {
    /// Owned values in row-major order.
    pub(super) fn owned(values: Vec<f64>, rows: usize, columns: usize) -> Self {
        Self { storage: Storage::Double(values), shape: [rows, columns], sparsity_pattern: None }
    }

    /// Rows that each list their entries by ascending column index.
    pub(super) fn sparse(rows: impl Iterator<Item = Vec<(usize, f64)>>, columns: usize) -> Self {
        let mut values = Vec::new();
        let mut starts = vec![0];
        let mut indices = Vec::new();
        for entries in rows {
            values.extend(entries.iter().map(|entry| entry.1));
            indices.extend(entries.iter().map(|entry| entry.0 as i32));
            starts.push(values.len() as i64);
        }
        Self {
            storage: Storage::Double(values),
            shape: [starts.len() - 1, columns],
            sparsity_pattern: Some((starts, indices)),
        }
    }

    /// A copy of some rows, which is sparse if they are.
    pub(crate) fn from_rows(x: Matrix, rows: &[usize]) -> Self {
        if x.is_sparse() {
            return Self::sparse(rows.iter().map(|&row| x.entries(row)), x.columns());
        }
        let mut values = vec![0.0; rows.len() * x.columns()];
        x.gather(rows, &mut values);
        Self::owned(values, rows.len(), x.columns())
    }

    pub(crate) fn matrix(&self) -> Matrix<'_> {
        let values: Values = match &self.storage {
            Storage::Borrowed(matrix) => return *matrix,
            Storage::Single(values) => values.into(),
            Storage::Double(values) => values.into(),
        };
        let [rows, columns] = self.shape;
        let matrix = match &self.sparsity_pattern {
            Some((starts, indices)) => Matrix::sparse(values, starts, indices, columns),
            None => Matrix::new(values, rows, columns, Order::RowMajor),
        };
        matrix.expect("a copy has its shape")
    }
}

impl Targets<'_> {
    pub(crate) fn owned(values: Vec<f64>) -> Self {
        Self(Storage::Double(values))
    }

    pub(super) fn values(&self) -> Values<'_> {
        match &self.0 {
            Storage::Borrowed(values) => *values,
            Storage::Single(values) => values.into(),
            Storage::Double(values) => values.into(),
        }
    }
}

impl<'a> From<Matrix<'a>> for Inputs<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self { storage: Storage::Borrowed(matrix), shape: [matrix.rows(), matrix.columns()], sparsity_pattern: None }
    }
}

impl<'a> From<Values<'a>> for Targets<'a> {
    fn from(values: Values<'a>) -> Self {
        Self(Storage::Borrowed(values))
    }
}

macro_rules! from_arrays_of {
    ($number:ty, $variant:ident) => {
        impl<'a> From<ArrayView2<'a, $number>> for Inputs<'a> {
            fn from(view: ArrayView2<'a, $number>) -> Self {
                let (rows, columns) = view.dim();
                let row_major = view.to_slice().map(|values| (values, Order::RowMajor));
                let column_major = view.reversed_axes().to_slice().map(|values| (values, Order::ColumnMajor));
                match row_major.or(column_major).and_then(|(values, order)| Matrix::new(values, rows, columns, order)) {
                    Some(matrix) => matrix.into(),
                    None => {
                        let storage = Storage::$variant(view.iter().copied().collect());
                        Self { storage, shape: [rows, columns], sparsity_pattern: None }
                    }
                }
            }
        }

        impl<'a> From<ArrayView1<'a, $number>> for Targets<'a> {
            fn from(view: ArrayView1<'a, $number>) -> Self {
                view.to_slice().map_or_else(|| Self(Storage::$variant(view.to_vec())), Self::from)
            }
        }

        impl<'a> From<&'a [$number]> for Targets<'a> {
            fn from(values: &'a [$number]) -> Self {
                Values::from(values).into()
            }
        }

        impl<'a> From<&'a Vec<$number>> for Targets<'a> {
            fn from(values: &'a Vec<$number>) -> Self {
                values.as_slice().into()
            }
        }
    };
}

from_arrays_of!(f32, Single);
from_arrays_of!(f64, Double);

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;

    #[test]
    fn views_keep_their_entries_and_contiguous_views_are_borrowed() {
        let array = Array2::from_shape_fn((5, 4), |(i, j)| (10 * i + j) as f32);
        let views = [array.view(), array.t(), array.slice(s![.., ..3]), array.slice(s![..;-2, ..])];
        for (view, is_contiguous) in views.into_iter().zip([true, true, false, false]) {
            let inputs = Inputs::from(view);
            assert_eq!(matches!(inputs.storage, Storage::Borrowed(_)), is_contiguous);
            assert!(view.indexed_iter().all(|((i, j), &entry)| inputs.matrix().get(i, j) == f64::from(entry)));
        }
        assert_eq!(Targets::from(array.column(1)).values().to_vec(), [1.0, 11.0, 21.0, 31.0, 41.0]);
    }
}
