//! A temporary file that keeps the decoded parts of a stream. It has no name, and goes when the process does.

use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use memmap2::MmapOptions;
use ndarray::{ArrayView2, ShapeBuilder};
use ndarray_npy::WriteNpyExt;
use oneuron::Order;

use crate::array::{Array, Storage};
use crate::error::Fault;
use crate::formats::npy::array_of;

/// A larger file would seldom stay in the system's cache, and a disk is no quicker than decoding.
const MAX_BYTES: u64 = 8 << 30;

pub(super) struct Spool {
    file: File,
    /// The bytes that may still be written. Its lock also guards the file's position.
    room: Mutex<u64>,
    /// Where each part lies, as an NPY array.
    spans: Vec<OnceLock<Range<u64>>>,
}

impl Spool {
    /// One that leaves half of the disk's free space alone, if a file can be made at all.
    pub fn new(parts: usize) -> Option<Self> {
        // /tmp often lies in memory, so large files belong in /var/tmp.
        let is_chosen = cfg!(not(unix)) || std::env::var_os("TMPDIR").is_some();
        let folder = if is_chosen { std::env::temp_dir() } else { PathBuf::from("/var/tmp") };
        let free = fs4::available_space(&folder).ok()?;
        Some(Self::with_room(tempfile::tempfile_in(folder).ok()?, parts, MAX_BYTES.min(free / 2)))
    }

    fn with_room(file: File, parts: usize, room: u64) -> Self {
        Self { file, room: Mutex::new(room), spans: vec![OnceLock::new(); parts] }
    }

    /// Keeps a part if there is room. One that is not kept is only decoded again, so nothing here is a fault.
    pub fn keep(&self, part: usize, array: &Array) {
        let Storage::Double(values) = &array.storage else { return };
        let mut room = self.room.lock().unwrap_or_else(PoisonError::into_inner);
        if size_of_val(&values[..]) as u64 > *room {
            return;
        }
        let shape = (array.rows, array.columns).set_f(array.order == Order::ColumnMajor);
        match self.append(ArrayView2::from_shape(shape, values).expect("an array has its shape")) {
            Some(span) => {
                *room = room.saturating_sub(span.end - span.start);
                self.spans[part].get_or_init(|| span);
            }
            None => *room = 0,
        }
    }

    fn append(&self, values: ArrayView2<f64>) -> Option<Range<u64>> {
        let mut file = &self.file;
        let start = file.stream_position().ok()?;
        values.write_npy(file).ok()?;
        Some(start..file.stream_position().ok()?)
    }

    /// A part that was kept. It takes memory only for as long as it lives.
    pub fn get(&self, part: usize) -> Result<Option<Array>, Fault> {
        let Some(span) = self.spans[part].get() else { return Ok(None) };
        #[allow(unsafe_code)]
        // SAFETY: no other process can open the file, and this one never writes a span twice.
        let map =
            unsafe { MmapOptions::new().offset(span.start).len((span.end - span.start) as usize).map(&self.file) };
        array_of(map?).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_back_whole_until_the_room_runs_out() {
        let spool = Spool::with_room(tempfile::tempfile().unwrap(), 3, 400);
        let part = |rows: usize| Array::new((0..3 * rows).map(|k| k as f64).collect(), rows, 3, Order::ColumnMajor);
        spool.keep(2, &part(5));
        spool.keep(0, &part(1));
        spool.keep(1, &part(5));
        let last_column = |k: usize| spool.get(k).unwrap().map(|array| array.column(2).values().to_vec());
        assert_eq!(last_column(0).unwrap(), [2.0]);
        assert_eq!(last_column(1), None);
        assert_eq!(last_column(2).unwrap(), [10.0, 11.0, 12.0, 13.0, 14.0]);
    }
}
