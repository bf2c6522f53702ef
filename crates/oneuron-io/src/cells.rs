//! Some rows of a table as every format gives them, before the columns have a meaning.

use std::collections::BTreeMap;
use std::ops::Range;

use oneuron::{Order, Runner};

use crate::array::{Array, has_nan, prefer_huge_pages};
use crate::column::{Kind, Occurrence, Spellings};
use crate::error::{Fault, fault};

/// A column that is to be read.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    /// Its place in the file.
    pub place: usize,
    /// Whether every cell is to be kept as a spelling, even a number.
    pub as_text: bool,
}

/// The wanted columns of some rows.
pub(crate) struct Cells {
    /// The plain values, with NaN for a cell that is empty or spelled.
    pub values: Vec<f64>,
    pub width: usize,
    pub order: Order,
    /// More on each column that is not just plain numbers.
    pub columns: BTreeMap<usize, Column>,
}

/// What a column holds beside its plain values.
#[derive(Default)]
pub(crate) struct Column {
    /// The kind of those values, if there are any. Numbers need not say so.
    pub kind: Option<Kind>,
    pub spellings: Spellings,
    /// The spelled cells. Labels often come in long runs.
    pub runs: Vec<Run>,
}

/// Neighbouring rows, and the code of their spelling.
pub(crate) struct Run {
    pub rows: Range<usize>,
    pub code: usize,
}

impl Column {
    /// Keeps the spelling of a cell, which stands at this `place` in the file. An empty one is no spelling.
    pub fn spell(&mut self, row: usize, text: &str, place: usize) {
        self.spell_run(row..row + 1, text, place);
    }

    /// The same for neighbouring rows, of which the first stands at this `place`.
    pub fn spell_run(&mut self, rows: Range<usize>, text: &str, place: usize) {
        if text.is_empty() {
            return;
        }
        if let Some(run) = self.runs.last_mut().filter(|run| run.rows.end == rows.start)
            && let Some((last, occurrence)) = self.spellings.0.get_index_mut(run.code)
            && last == text
        {
            occurrence.count += rows.len();
            run.rows.end = rows.end;
        } else {
            let code = self.spellings.add(text, Occurrence { count: rows.len(), first: place });
            self.runs.push(Run { rows, code });
        }
    }

    /// The row and the code of each spelled cell.
    pub fn spelled(&self) -> impl Iterator<Item = (usize, usize)> {
        self.runs.iter().flat_map(|run| run.rows.clone().map(|row| (row, run.code)))
    }

    /// Takes in a later part of the column, which starts at this row.
    pub fn append(&mut self, later: Self, first_row: usize) -> Result<(), Fault> {
        if let Some((kind, other)) = self.kind.zip(later.kind).filter(|(kind, other)| kind != other) {
            return Err(fault!("a column holds {}s in one file, and {}s in another", kind.noun(), other.noun()));
        }
        self.kind = self.kind.or(later.kind);
        let codes = self.spellings.extend(&later.spellings);
        let moved = |Run { rows, code }| Run { rows: first_row + rows.start..first_row + rows.end, code: codes[code] };
        self.runs.extend(later.runs.into_iter().map(moved));
        Ok(())
    }

    pub fn is_plain(&self) -> bool {
        self.runs.is_empty() && self.kind.is_none_or(|kind| kind == Kind::Number)
    }
}

impl Cells {
    pub fn new(values: Vec<f64>, width: usize, order: Order) -> Self {
        Self { values, width, order, columns: BTreeMap::new() }
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    /// Where a column lies among the values, and how far apart its cells are.
    pub fn stride(&self, k: usize) -> (Range<usize>, usize) {
        match self.order {
            Order::RowMajor => (k.min(self.values.len())..self.values.len(), self.width),
            Order::ColumnMajor => (k * self.rows()..(k + 1) * self.rows(), 1),
        }
    }

    pub fn column(&self, k: usize) -> impl Iterator<Item = f64> {
        let (span, step) = self.stride(k);
        self.values[span].iter().step_by(step).copied()
    }

    pub fn column_mut(&mut self, k: usize) -> impl Iterator<Item = &mut f64> {
        let (span, step) = self.stride(k);
        self.values[span].iter_mut().step_by(step)
    }

    /// Takes in later rows. Both must lie row after row.
    pub fn append(&mut self, later: Self) -> Result<(), Fault> {
        if self.values.is_empty() {
            *self = later;
            return Ok(());
        }
        let first_row = self.rows();
        for (k, column) in later.columns {
            self.columns.entry(k).or_default().append(column, first_row)?;
        }
        if self.values.spare_capacity_mut().len() < later.values.len() {
            self.values.try_reserve(later.values.len()).map_err(|_| oneuron::Error::Memory(self.values.len()))?;
            prefer_huge_pages(&mut self.values);
        }
        self.values.extend(later.values);
        Ok(())
    }

    /// Forgets the last row. The rows must lie one after another.
    pub fn pop(&mut self) {
        let last = self.rows() - 1;
        self.values.truncate(last * self.width);
        for column in self.columns.values_mut() {
            if let Some(Run { rows, code }) = column.runs.pop_if(|run| run.rows.end > last) {
                column.runs.extend((rows.start < last).then_some(Run { rows: rows.start..last, code }));
                column.spellings.0[code].count -= 1;
                // A spelling that only the last row had is the newest.
                if column.spellings.0[code].count == 0 {
                    column.spellings.0.pop();
                }
            }
        }
    }

    /// Makes each plain number that is one of the `marks` missing.
    pub fn blank(&mut self, marks: &[f64]) {
        let is_number = |k: &usize| self.columns.get(k).and_then(|it| it.kind).is_none_or(|kind| kind == Kind::Number);
        let columns: Vec<usize> = (0..if marks.is_empty() { 0 } else { self.width }).filter(is_number).collect();
        // A mark such as −999.9 may have been stored in single precision.
        let is_mark = |value: f64| marks.iter().any(|&mark| value == mark || value == f64::from(mark as f32));
        for k in columns {
            self.column_mut(k).filter(|value| is_mark(**value)).for_each(|value| *value = f64::NAN);
        }
    }

    /// The cells that are NaN.
    pub fn gaps(&self, runner: &Runner) -> Result<Gaps, Fault> {
        let mut gaps = Gaps { in_column: vec![0; self.width], is_complete: vec![true; self.rows()] };
        if !has_nan((&self.values).into(), runner)? {
            return Ok(gaps);
        }
        if self.order == Order::RowMajor {
            for (row, is_complete) in self.values.chunks(self.width).zip(&mut gaps.is_complete) {
                for (total, _) in gaps.in_column.iter_mut().zip(row).filter(|pair| pair.1.is_nan()) {
                    *total += 1;
                    *is_complete = false;
                }
            }
        } else {
            for (column, total) in self.values.chunks(self.rows()).zip(&mut gaps.in_column) {
                *total = column.iter().filter(|value| value.is_nan()).count();
                if *total > 0 {
                    gaps.is_complete
                        .iter_mut()
                        .zip(column)
                        .for_each(|(is_complete, value)| *is_complete &= !value.is_nan());
                }
            }
        }
        Ok(gaps)
    }

    /// Whether `row` has a value in every column from `first_column` on.
    pub fn is_complete_from(&self, row: usize, first_column: usize) -> bool {
        let get_index =
            |column| if self.order == Order::RowMajor { row * self.width + column } else { column * self.rows() + row };
        (first_column..self.width).all(|column| !self.values[get_index(column)].is_nan())
    }

    /// Keeps the marked rows if `order` is by rows, and otherwise the marked columns.
    fn retain(&mut self, order: Order, is_kept: &[bool]) {
        let mut runs = Vec::new();
        let mut start = 0;
        for run in is_kept.chunk_by(|a, b| a == b) {
            runs.extend(run[0].then_some(start..start + run.len()));
            start += run.len();
        }
        // The marks stand for whole lines of the values, or else for places in each line.
        let others = self.values.len() / is_kept.len();
        let (size, repeats) = if order == self.order { (others, 1) } else { (1, others) };
        let mut end = 0;
        for first in (0..repeats).map(|line| line * is_kept.len()) {
            for run in &runs {
                self.values.copy_within(first + size * run.start..first + size * run.end, end);
                end += size * run.len();
            }
        }
        self.values.truncate(end);
    }

    pub fn retain_columns(&mut self, is_kept: &[bool]) {
        if is_kept.contains(&false) {
            self.retain(Order::ColumnMajor, is_kept);
            let mut columns = std::mem::take(&mut self.columns);
            let kept = (0..self.width).filter(|&k| is_kept[k]).enumerate();
            self.columns = kept.filter_map(|(new, old)| Some((new, columns.remove(&old)?))).collect();
            self.width = is_kept.iter().filter(|&&is_kept| is_kept).count();
        }
    }

    /// The values of the complete rows.
    pub fn into_array(mut self, gaps: &Gaps) -> Array {
        if gaps.is_complete.contains(&false) {
            self.retain(Order::RowMajor, &gaps.is_complete);
        }
        let rows = self.rows();
        Array::new(self.values, rows, self.width, self.order)
    }
}

/// Where some cells lack a value.
pub(crate) struct Gaps {
    /// How many do in each column.
    pub in_column: Vec<usize>,
    /// Whether each row lacks none.
    pub is_complete: Vec<bool>,
}
