//! Parquet: one file, or a folder of files with the same columns.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;

use super::folder::{Member, members};
use super::{Columnar, Slot, arrow, parts_of};
use crate::Reading;
use crate::error::{Fault, fault};
use crate::table::{Opened, Source};

/// The rows that are decoded at a time, so that they stay in the cache until they are copied.
const BATCH: usize = 2048;

struct Parquet {
    files: Vec<(Member, ArrowReaderMetadata)>,
    names: Vec<String>,
    parts: Vec<Part>,
    heights: Vec<usize>,
}

/// Some rows of one row group.
struct Part {
    file: usize,
    group: usize,
    rows: Range<usize>,
}

impl From<ParquetError> for Fault {
    fn from(cause: ParquetError) -> Self {
        fault!("the Parquet data are damaged or cut short: {cause}")
    }
}

pub(crate) fn open(path: &Path, reading: &Reading) -> Result<Opened, Fault> {
    let mut notes = Vec::new();
    let mut files = Vec::new();
    for member in members(path, &mut notes)? {
        let metadata = ArrowReaderMetadata::load(&File::open(&member.path)?, Default::default());
        let name = member.path.strip_prefix(path).ok().filter(|_| path.is_dir());
        let in_member =
            |cause| fault!("{}{}", name.map_or_default(|it| format!("in {}, ", it.display())), Fault::from(cause));
        let metadata = metadata.map_err(in_member)?;
        files.push((member, metadata));
    }
    let description = match files.len() {
        0 => return Err(fault!("the folder holds no Parquet file")),
        1 => "Parquet".into(),
        count => format!("Parquet in {count} files"),
    };
    // A file without rows may have no columns either, or columns of no type.
    files.retain(|(_, metadata)| metadata.metadata().row_groups().iter().any(|group| group.num_rows() != 0));
    let (first, metadata) = files.first().ok_or_else(|| fault!("the table has no rows"))?;
    let names = names_of(first, metadata);
    let header = arrow::header(metadata.schema(), &names[metadata.schema().fields().len()..]);

    let sorted = |mut names: Vec<String>| {
        names.sort();
        names
    };
    let expected = sorted(names.clone());
    let mut parts = Vec::new();
    for (file, (member, metadata)) in files.iter().enumerate() {
        if sorted(names_of(member, metadata)) != expected {
            return Err(fault!("{} has other columns than {}", member.path.display(), first.path.display()));
        }
        for (group, description) in metadata.metadata().row_groups().iter().enumerate() {
            parts.extend(parts_of(description.num_rows() as usize, names.len())?.map(|rows| Part {
                file,
                group,
                rows,
            }));
        }
    }
    let heights = parts.iter().map(|part| part.rows.len()).collect();
    let source = Source::Columns(Box::new(Parquet { files, names, parts, heights }));
    Ok(Opened { notes, ..Opened::new(header, source, reading, description) })
}

/// The columns of a file, and then those that only its folders hold.
fn names_of(member: &Member, metadata: &ArrowReaderMetadata) -> Vec<String> {
    let mut names: Vec<String> = metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
    for (key, _) in &member.partition {
        if !names.contains(key) {
            names.push(key.clone());
        }
    }
    names
}

impl Columnar for Parquet {
    fn heights(&self) -> &[usize] {
        &self.heights
    }

    fn fill(&self, part: usize, slots: &mut [Slot]) -> Result<(), Fault> {
        let Part { file, group, rows } = &self.parts[part];
        let (member, metadata) = &self.files[*file];
        let fields = metadata.schema().fields();
        let mut stored = Vec::new();
        let mut roots = HashMap::new();
        for slot in slots {
            let place = slot.wanted.place;
            let name = &self.names[place];
            // The files of a folder may have their columns in different orders.
            let in_place = fields.get(place).filter(|field| field.name() == name).map(|_| place);
            if let Some(root) = in_place.or_else(|| Some(fields.find(name)?.0)) {
                roots.insert(name, root);
                stored.push((name, slot));
            } else if let Some((_, value)) = member.partition.iter().find(|(key, _)| key == name) {
                rows.clone().for_each(|_| slot.push_text(value));
            }
        }
        if stored.is_empty() {
            return Ok(());
        }
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&member.path)?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), roots.into_values()))
            .with_row_groups(vec![*group])
            .with_offset(rows.start)
            .with_limit(rows.len())
            .with_batch_size(BATCH)
            .build()?;
        for batch in reader {
            let batch = batch?;
            for (name, slot) in &mut stored {
                let array = batch.column_by_name(name).ok_or_else(|| fault!("column `{name}` cannot be decoded"))?;
                arrow::push(slot, name, array)?;
            }
        }
        Ok(())
    }
}
