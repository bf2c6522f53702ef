//! NumPy's arrays as borrowed matrices.

use numpy::{Element, IntoPyArray, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use oneuron::data::Values;
use oneuron::{Matrix, Order};
use oneuron_io::{Design, DesignArrays, Sparse};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub(crate) enum Inputs<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    /// Compressed rows: data, indptr, indices and the column count.
    Sparse(Targets<'py>, PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i32>, usize),
}

#[derive(FromPyObject)]
pub(crate) enum Targets<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

impl Inputs<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        let matrix = match self {
            Self::Double(array) => borrow_matrix(array),
            Self::Single(array) => borrow_matrix(array),
            Self::Sparse(values, starts, indices, width) => {
                let matrix = Matrix::sparse(values.values()?, starts.as_slice()?, indices.as_slice()?, *width);
                return matrix
                    .ok_or_else(|| PyValueError::new_err("the indices of the sparse X are out of range or order"));
            }
        };
        matrix.ok_or_else(|| PyValueError::new_err("X must be aligned, with contiguous rows or columns"))
    }
}

impl Targets<'_> {
    pub fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::Double(array) => array.as_slice()?.into(),
            Self::Single(array) => array.as_slice()?.into(),
        })
    }
}

/// Borrows `array` without a copy. It may have gaps between its rows or columns, as `table[:, :-1]` has.
fn borrow_matrix<'a, T: Element>(array: &'a PyReadonlyArray2<T>) -> Option<Matrix<'a>>
where
    &'a [T]: Into<Values<'a>>,
{
    let (&[rows, columns], &[row_stride, column_stride]) =
        (array.shape().try_into().ok()?, array.strides().try_into().ok()?);
    if array.is_contiguous() {
        let order = if array.is_c_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        return Matrix::new(array.as_slice().ok()?, rows, columns, order);
    }
    let item_size = size_of::<T>() as isize;
    let (order, outer_length, inner_length, stride) = match (row_stride, column_stride) {
        _ if column_stride == item_size => (Order::RowMajor, rows, columns, row_stride),
        _ if row_stride == item_size => (Order::ColumnMajor, columns, rows, column_stride),
        _ => return None,
    };
    let stride = usize::try_from(stride / item_size).ok().filter(|_| array.is_aligned())?;
    #[allow(unsafe_code)]
    // SAFETY: the array is aligned and not empty (an empty one is contiguous), and this span runs from its first
    // element to its last inside one buffer, which the borrow keeps alive. Any bits in a gap are a valid float.
    let span = unsafe { std::slice::from_raw_parts(array.data(), (outer_length - 1) * stride + inner_length) };
    Matrix::strided(span.into(), rows, columns, order, stride)
}

/// Converts `design` to NumPy arrays, in one of the forms of [`Inputs`].
pub(crate) fn design_to_python(py: Python<'_>, design: Design) -> PyResult<Bound<'_, PyAny>> {
    match design.into_arrays() {
        DesignArrays::Dense(array) => Ok(array.into_pyarray(py).into_any()),
        DesignArrays::Sparse(Sparse { values, starts, columns, width }) => {
            (values.into_pyarray(py), starts.into_pyarray(py), columns.into_pyarray(py), width).into_bound_py_any(py)
        }
    }
}
