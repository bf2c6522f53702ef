//! The formats of tables. Each gives [`Cells`], and knows nothing of what they mean.

mod arrow;
pub(crate) mod feather;
pub(crate) mod folder;
pub(crate) mod npy;
pub(crate) mod parquet;
pub(crate) mod text;
pub(crate) mod workbook;

use std::collections::BTreeMap;
use std::ops::Range;

use oneuron::data::zeros;
use oneuron::{Order, Runner};

use crate::array::prefer_huge_pages;
use crate::cells::{Cells, Column, Wanted};
use crate::column::{Kind, time, trimmed};
use crate::error::{Fault, fault, guarded};

/// The most values in a part: 25 MB.
const PART: usize = 3 << 20;
/// The most rows that a file may claim for one group of them.
const MAX_ROWS: usize = 1 << 32;
/// The columns of a part that one thread decodes at a time.
const BAND: usize = 16;

/// A table whose columns have types. Its parts, each of some rows, can be read in any order, and again.
pub(crate) trait Columnar: Send + Sync {
    /// The number of rows in each part.
    fn heights(&self) -> &[usize];

    /// Pushes the cells of one part into the slots of some columns.
    fn fill(&self, part: usize, slots: &mut [Slot]) -> Result<(), Fault>;

    fn rows(&self) -> usize {
        self.heights().iter().sum()
    }
}

/// The ranges into which so many rows of so many columns are cut.
fn parts_of(rows: usize, columns: usize) -> Result<impl Iterator<Item = Range<usize>>, Fault> {
    if rows > MAX_ROWS {
        return Err(fault!("the file claims {rows} rows in one group, which is too many"));
    }
    let height = (PART / columns.max(1)).max(1024);
    Ok((0..rows).step_by(height).map(move |first| first..rows.min(first + height)))
}

/// The room for one column of one part.
pub(crate) struct Slot<'a> {
    pub wanted: Wanted,
    values: &'a mut [f64],
    filled: usize,
    column: Column,
    /// The number of the part's first row in the table.
    first_row: usize,
}

impl Slot<'_> {
    /// Appends values, among which NaN is missing.
    pub fn push_values(&mut self, kind: Kind, values: impl ExactSizeIterator<Item = f64>) {
        if self.wanted.as_text {
            return values.for_each(|value| self.push_text(&spelling(kind, value)));
        }
        let first = self.filled.min(self.values.len());
        self.filled += values.len();
        self.values[first..].iter_mut().zip(values).for_each(|(place, value)| *place = value);
        if self.column.kind.is_none() && self.values[first..].iter().take(self.filled - first).any(|it| !it.is_nan()) {
            self.column.kind = Some(kind);
        }
    }

    /// Appends a spelling, which is empty for a missing value.
    pub fn push_text(&mut self, text: &str) {
        if let Some(value) = self.values.get_mut(self.filled) {
            *value = f64::NAN;
            self.column.spell(self.filled, trimmed(text), self.first_row + self.filled);
        }
        self.filled += 1;
    }
}

/// A value as a text file would have it.
fn spelling(kind: Kind, value: f64) -> String {
    match kind {
        _ if value.is_nan() => String::new(),
        Kind::Number => value.to_string(),
        Kind::Date => time::date_text(value),
        Kind::Duration => time::duration_text(value),
    }
}

/// The wanted columns of some neighbouring parts, each decoded straight into its place.
pub(crate) fn read_parts(
    file: &dyn Columnar,
    parts: Range<usize>,
    wanted: &[Wanted],
    runner: &Runner,
) -> Result<Cells, Fault> {
    let heights = file.heights().get(parts.clone()).unwrap_or_default();
    let rows_before: usize = file.heights().iter().take(parts.start).sum();
    let rows: usize = heights.iter().sum();
    let mut values = zeros(rows.saturating_mul(wanted.len()))?;
    prefer_huge_pages(&mut values);

    let mut rest = &mut values[..];
    let mut slots: Vec<Vec<Slot>> = heights.iter().map(|_| Vec::new()).collect();
    for &wanted in wanted {
        let mut first_row = rows_before;
        for (slots, &height) in slots.iter_mut().zip(heights) {
            let values = rest.split_off_mut(..height).unwrap_or_default();
            slots.push(Slot { wanted, values, filled: 0, column: Column::default(), first_row });
            first_row += height;
        }
    }
    let bands =
        slots.iter_mut().zip(parts).flat_map(|(slots, part)| slots.chunks_mut(BAND).map(move |band| (part, band)));
    runner.map(Vec::from_iter(bands).into_iter(), |(part, band)| guarded("data", || file.fill(part, band)))?;

    let mut columns = BTreeMap::<usize, Column>::new();
    for (k, slot) in slots.into_iter().flat_map(|slots| slots.into_iter().enumerate()) {
        if slot.filled != slot.values.len() {
            return Err(fault!("a column has {} rows where the file claims {}", slot.filled, slot.values.len()));
        }
        columns.entry(k).or_default().append(slot.column, slot.first_row - rows_before)?;
    }
    columns.retain(|_, column| !column.is_plain());
    Ok(Cells { values, width: wanted.len(), order: Order::ColumnMajor, columns })
}

/// Reads a few parts at a time on all threads, and gives each to `visit` in order.
pub(crate) fn for_each_part(
    file: &dyn Columnar,
    wanted: &[Wanted],
    runner: &Runner,
    mut visit: impl FnMut(Cells) -> Result<(), Fault>,
) -> Result<(), Fault> {
    const BATCH: usize = 4;
    let count = file.heights().len();
    let read = |part: usize| read_parts(file, part..part + 1, wanted, &runner.within_task());
    (0..count).step_by(BATCH).try_for_each(|first| {
        runner.advance(first, count)?;
        runner.unreported().map(first..count.min(first + BATCH), read)?.into_iter().try_for_each(&mut visit)
    })
}
