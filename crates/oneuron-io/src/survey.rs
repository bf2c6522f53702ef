//! What the rows of a table show about its columns. Parts of the table are surveyed apart, and added up.

use std::collections::BTreeMap;

use oneuron::Runner;
use serde::{Deserialize, Serialize};

use crate::cells::Cells;
use crate::column::{Contents, Field, Learned, Notation};
use crate::error::Fault;

/// All that decides the meaning of some columns.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub(crate) rows: usize,
    /// The number of plain values in each column.
    plain: Vec<usize>,
    /// The first column, which may number the rows, and each that is not just plain numbers.
    contents: BTreeMap<usize, Contents>,
}

/// Whether a column holds labels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Labels {
    Never,
    IfWords,
    Declared,
    /// They tell groups apart, of which there may be any number.
    OfGroups,
}

impl Survey {
    pub(crate) fn of(cells: &Cells, runner: &Runner) -> Result<Self, Fault> {
        let rows = cells.rows();
        let plain: Vec<usize> = cells.gaps(runner)?.in_column.into_iter().map(|gaps| rows - gaps).collect();
        let mut contents = BTreeMap::from([(0, Contents::default())]);
        for (&k, column) in &cells.columns {
            let kind = column.kind.filter(|_| plain[k] > 0);
            contents.insert(k, Contents { kind, range: None, spellings: column.spellings.clone() });
        }
        for (&k, contents) in contents.iter_mut().filter(|(k, contents)| **k == 0 || contents.kind.is_some()) {
            let values = cells.column(k).filter(|value| !value.is_nan());
            contents.range = values.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        }
        Ok(Self { rows, plain, contents })
    }

    /// Takes in the survey of later rows.
    pub fn add(&mut self, later: &Self) {
        self.rows += later.rows;
        self.plain.resize(later.plain.len(), 0);
        self.plain.iter_mut().zip(&later.plain).for_each(|(count, later)| *count += later);
        for (&k, contents) in &later.contents {
            self.contents.entry(k).or_default().add(contents);
        }
    }

    /// Whether every column has numbers, and nothing else.
    pub(crate) fn is_plain(&self) -> bool {
        let has_numbers_only = |contents: &Contents| contents.kind.is_none() && contents.spellings.0.is_empty();
        !self.plain.contains(&0) && self.contents.values().all(has_numbers_only)
    }

    /// Whether the first column spans the numbers of the rows, from 0 or from 1.
    pub(crate) fn first_counts_rows(&self) -> bool {
        let range = self.contents.get(&0).and_then(|contents| contents.range);
        let rows = self.rows as f64;
        self.plain.first() == Some(&self.rows) && [Some([0.0, rows - 1.0]), Some([1.0, rows])].contains(&range)
    }

    /// The meaning of the `k`-th column.
    pub(crate) fn learn(&self, k: usize, name: String, labels: Labels, notation: &Notation) -> Result<Learned, Fault> {
        let nothing = Contents::default();
        let contents = self.contents.get(&k).unwrap_or(&nothing);
        let plain = self.plain.get(k).copied().unwrap_or(0);
        match labels {
            Labels::Never => Field::of_values(name, contents, plain, notation),
            Labels::IfWords => Field::guessed(name, contents, plain, notation),
            Labels::Declared => Field::of_labels(name, contents, notation),
            Labels::OfGroups => Ok(Field::of_any_labels(name, contents, notation)),
        }
    }
}
