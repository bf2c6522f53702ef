//! Arrow's own files: Feather, and the stream format.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};

use super::{Columnar, Slot, arrow, parts_of};
use crate::Reading;
use crate::error::Fault;
use crate::table::{Opened, Source};

struct Batches {
    parts: Vec<RecordBatch>,
    heights: Vec<usize>,
}

pub(crate) fn open(path: &Path, reading: &Reading) -> Result<Opened, Fault> {
    let mut file = File::open(path)?;
    let mut magic = [0; 5];
    file.read_exact(&mut magic)?;
    file.rewind()?;
    let reader: Box<dyn RecordBatchReader> = match &magic {
        b"ARROW" => Box::new(FileReader::try_new_buffered(file, None)?),
        _ => Box::new(StreamReader::try_new_buffered(file, None)?),
    };
    let header = arrow::header(&reader.schema(), &[]);
    let mut parts = Vec::new();
    for batch in reader {
        let batch = batch?;
        let ranges = parts_of(batch.num_rows(), batch.num_columns())?;
        parts.extend(ranges.map(|rows| batch.slice(rows.start, rows.len())));
    }
    let heights = parts.iter().map(RecordBatch::num_rows).collect();
    Ok(Opened::new(header, Source::Columns(Box::new(Batches { parts, heights })), reading, "Arrow"))
}

impl Columnar for Batches {
    fn heights(&self) -> &[usize] {
        &self.heights
    }

    fn fill(&self, part: usize, slots: &mut [Slot]) -> Result<(), Fault> {
        let batch = &self.parts[part];
        slots.iter_mut().try_for_each(|slot| {
            let place = slot.wanted.place;
            arrow::push(slot, batch.schema_ref().field(place).name(), batch.column(place))
        })
    }
}
