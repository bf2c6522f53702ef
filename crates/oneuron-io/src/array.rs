//! A matrix of numbers, in memory or mapped from a file.

use std::ops::Range;

use memmap2::Mmap;
use ndarray::ArrayViewD;
use ndarray_npy::ViewNpyExt;
use oneuron::data::Values;
use oneuron::{Matrix, Order, Runner};

use crate::error::Fault;

/// A matrix. A vector is one column.
pub(crate) struct Array {
    pub storage: Storage,
    pub rows: usize,
    pub columns: usize,
    pub order: Order,
}

pub(crate) enum Storage {
    /// A whole NPY file, known to hold floats that can be used where they lie.
    Mapped(Mmap),
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Array {
    pub fn new(values: Vec<f64>, rows: usize, columns: usize, order: Order) -> Self {
        Self { storage: Storage::Double(values), rows, columns, order }
    }

    pub fn values(&self) -> Values<'_> {
        match &self.storage {
            Storage::Mapped(map) => npy_floats(map).expect("the map was viewed when it was opened"),
            Storage::Single(values) => values.into(),
            Storage::Double(values) => values.into(),
        }
    }

    /// Some neighbouring columns, where they lie.
    pub fn matrix(&self, columns: Range<usize>) -> Matrix<'_> {
        let (step, stride) = if self.order == Order::RowMajor { (1, self.columns) } else { (self.rows, self.rows) };
        let values = self.values();
        let values = values.slice(values.len().min(columns.start * step)..values.len());
        Matrix::strided(values, self.rows, columns.len(), self.order, stride).expect("the columns lie in the array")
    }

    /// A copy of one column, in the same precision.
    pub fn column(&self, j: usize) -> Self {
        self.copy_of(&[j])
    }

    /// The same for several.
    pub fn copy_of(&self, columns: &[usize]) -> Self {
        let storage = match self.values() {
            Values::F32(values) => Storage::Single(self.among(values, columns)),
            Values::F64(values) => Storage::Double(self.among(values, columns)),
        };
        Self { storage, rows: self.rows, columns: columns.len(), order: Order::ColumnMajor }
    }

    fn among<T: Copy>(&self, values: &[T], columns: &[usize]) -> Vec<T> {
        let [across, down] = if self.order == Order::RowMajor { [1, self.columns] } else { [self.rows, 1] };
        let mut copy = Vec::with_capacity(self.rows * columns.len());
        for j in columns {
            copy.extend((0..self.rows).map(|i| values[j * across + i * down]));
        }
        copy
    }
}

/// The floats of an NPY file, if they can be used where they lie.
pub(crate) fn npy_floats(bytes: &[u8]) -> Option<Values<'_>> {
    let single = || ArrayViewD::<f32>::view_npy(bytes).ok()?.to_slice_memory_order().map(Values::F32);
    let double = || ArrayViewD::<f64>::view_npy(bytes).ok()?.to_slice_memory_order().map(Values::F64);
    double().or_else(single)
}

pub(crate) fn has_nan(values: Values, runner: &Runner) -> Result<bool, Fault> {
    const TASK: usize = 1 << 18;
    let look = |first: usize| {
        Ok::<_, Fault>(match values.slice(first..values.len().min(first + TASK)) {
            Values::F32(values) => values.iter().fold(false, |any, value| any | value.is_nan()),
            Values::F64(values) => values.iter().fold(false, |any, value| any | value.is_nan()),
        })
    };
    Ok(runner.unreported().map((0..values.len()).step_by(TASK), look)?.contains(&true))
}

/// Faulting a large table in page by page costs as much as parsing it.
pub(crate) fn prefer_huge_pages(values: &mut Vec<f64>) {
    let (start, length) = (values.as_mut_ptr().cast::<u8>(), 8 * values.capacity());
    #[cfg(target_os = "linux")]
    if length > 1 << 22 {
        let lead = start.addr() % 4096;
        #[allow(unsafe_code)]
        // SAFETY: this advice changes no byte, and the pages that it names hold the vector's own buffer.
        unsafe {
            libc::madvise(start.wrapping_sub(lead).cast(), lead + length, libc::MADV_HUGEPAGE);
        }
    }
    let _ = (start, length);
}
