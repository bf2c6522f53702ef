//! The matrix that a model sees: the columns of values, and then an indicator for each level but the first.

use std::ops::Range;

use ndarray::{Array2, ShapeBuilder, s};
use oneuron::data::zeros;
use oneuron::{Matrix, Order, Runner};

use crate::array::{Array, Storage, prefer_huge_pages};
use crate::column::Field;
use crate::error::Fault;

/// With more indicators than this, only the entries that are not zero are kept. Dense rows get the stronger search.
const MAX_DENSE_INDICATORS: usize = 200;
/// The rows that one thread fills at a time.
const TASK: usize = 8192;

/// The inputs of some rows.
pub struct Design(Layout);

enum Layout {
    /// Some columns of an array.
    Dense(Array, Range<usize>),
    Sparse(Sparse),
}

/// Compressed sparse rows.
pub struct Sparse {
    /// The entries, row after row.
    pub values: Vec<f64>,
    /// The place of each row's first entry, and last the end.
    pub starts: Vec<i64>,
    /// The column of each entry.
    pub columns: Vec<i32>,
    /// The number of columns.
    pub width: usize,
}

/// A [`Design`] as arrays that a caller can keep.
pub enum DesignArrays {
    /// Every entry.
    Dense(Array2<f64>),
    /// Those that may not be zero.
    Sparse(Sparse),
}

impl Design {
    pub(crate) fn in_place(array: Array, columns: Range<usize>) -> Self {
        Self(Layout::Dense(array, columns))
    }

    /// From an array that begins with a decoded column for each of the `inputs`.
    pub(crate) fn new(array: Array, inputs: &[Field], runner: &Runner) -> Result<Self, Fault> {
        let (numeric, labelled): (Vec<usize>, Vec<usize>) =
            (0..inputs.len()).partition(|&k| inputs[k].kind().is_some());
        if labelled.is_empty() {
            return Ok(Self::in_place(array, 0..inputs.len()));
        }
        let mut width = numeric.len();
        let mut first_indicators = Vec::new();
        for &k in &labelled {
            first_indicators.push((k, width));
            width += inputs[k].levels().len().saturating_sub(1);
        }
        let decoded = array.matrix(0..inputs.len());
        // The columns of a row that may not be zero, in rising order, with their values.
        let entries = |i: usize| {
            let numbers = numeric.iter().enumerate().map(move |(j, &k)| (j, decoded.get(i, k)));
            let indicators = first_indicators.iter().filter_map(move |&(k, first)| {
                let level = decoded.get(i, k) as usize;
                Some((first + level.checked_sub(1)?, 1.0))
            });
            numbers.chain(indicators)
        };
        if width - numeric.len() <= MAX_DENSE_INDICATORS {
            let mut values = zeros(array.rows.saturating_mul(width))?;
            prefer_huge_pages(&mut values);
            let rows_of_tasks = values.chunks_mut(TASK * width.max(1)).enumerate();
            runner.unreported().map(rows_of_tasks, |(task, rows)| {
                for (i, row) in (task * TASK..).zip(rows.chunks_mut(width)) {
                    entries(i).for_each(|(j, value)| row[j] = value);
                }
                Ok::<_, Fault>(())
            })?;
            return Ok(Self::in_place(Array::new(values, array.rows, width, Order::RowMajor), 0..width));
        }
        let mut values = Vec::new();
        let mut columns = Vec::new();
        let mut starts = vec![0];
        for i in 0..array.rows {
            for (j, value) in entries(i) {
                columns.push(j as i32);
                values.push(value);
            }
            starts.push(values.len() as i64);
        }
        Ok(Self(Layout::Sparse(Sparse { values, starts, columns, width })))
    }

    /// Its arrays, which are not copied unless they lie in a file or in single precision.
    pub fn into_arrays(self) -> DesignArrays {
        match self.0 {
            Layout::Sparse(sparse) => DesignArrays::Sparse(sparse),
            Layout::Dense(array, columns) => {
                let shape = (array.rows, array.columns).set_f(array.order == Order::ColumnMajor);
                let values = if let Storage::Double(values) = array.storage { values } else { array.values().to_vec() };
                let whole = Array2::from_shape_vec(shape, values).expect("an array has its shape");
                DesignArrays::Dense(whole.slice_move(s![.., columns]))
            }
        }
    }

    /// The rows, as a fit or a prediction takes them.
    pub fn matrix(&self) -> Matrix<'_> {
        match &self.0 {
            Layout::Dense(array, columns) => array.matrix(columns.clone()),
            Layout::Sparse(Sparse { values, starts, columns, width }) => {
                Matrix::sparse(values.into(), starts, columns, *width).expect("the columns of each row rise")
            }
        }
    }
}
