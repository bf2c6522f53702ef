//! What the rows of a table have in common: which columns hold values, and which hold words.

use csv::ByteRecord;

use super::records::text_of;
use crate::column::{Sense, number};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Empty,
    /// A mark for a missing value.
    Mark,
    Value,
    Word,
}

impl Class {
    pub fn of(cell: &[u8]) -> Self {
        if number::plain(cell.trim_ascii()).is_some() {
            return Self::Value;
        }
        let text = text_of(cell);
        match Sense::of(&text) {
            _ if text.is_empty() => Self::Empty,
            Sense::Missing | Sense::Dash => Self::Mark,
            Sense::Value(..) | Sense::Flag(_) => Self::Value,
            Sense::Word if text.parse::<f64>().is_ok() => Self::Value,
            Sense::Word => Self::Word,
        }
    }
}

/// The class of each cell of a record.
#[derive(Clone)]
pub(super) struct Shape(pub Vec<Class>);

impl Shape {
    pub fn of(cells: &ByteRecord) -> Self {
        Self(cells.iter().map(Class::of).collect())
    }

    pub fn count(&self, class: Class) -> usize {
        self.0.iter().filter(|&&found| found == class).count()
    }

    pub fn filled(&self) -> usize {
        self.0.len() - self.count(Class::Empty)
    }

    /// The number of cells up to the last that is not empty.
    pub fn extent(&self) -> usize {
        self.0.iter().rposition(|&class| class != Class::Empty).map_or(0, |last| last + 1)
    }

    /// Whether it has so many cells, and after them only empty ones.
    pub fn fits(&self, width: usize) -> bool {
        self.extent() <= width && width <= self.0.len()
    }

    /// What a record has in the columns in which this pattern has values.
    pub fn compare(&self, record: &Self) -> Likeness {
        let in_columns_of_values = |class: Class| {
            self.0.iter().zip(&record.0).filter(|&(&usual, &found)| usual == Class::Value && found == class).count()
        };
        Likeness {
            values: in_columns_of_values(Class::Value),
            words: in_columns_of_values(Class::Word),
            gaps: in_columns_of_values(Class::Empty),
        }
    }

    /// Whether a record is a row of a table with this pattern, though perhaps a faulty one.
    pub fn admits(&self, record: &Self) -> bool {
        let Likeness { values, words, gaps } = self.compare(record);
        let fits = record.fits(self.0.len());
        match words {
            0 => values > 0 || fits,
            _ => fits && words <= values && gaps <= values,
        }
    }

    /// Whether it is such a row beyond doubt.
    pub fn is_matched_by(&self, record: &Self) -> bool {
        let Likeness { values, words, .. } = self.compare(record);
        words == 0 && values > 0 && (record.fits(self.0.len()) || 2 * values > self.count(Class::Value))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Likeness {
    pub values: usize,
    pub words: usize,
    pub gaps: usize,
}

/// Neighbouring records that are alike.
pub(super) struct Run {
    /// The first of them.
    pub first: usize,
    /// The values and the words in each column.
    counts: Vec<[u32; 2]>,
    extent: usize,
    rows: u32,
}

impl Run {
    pub fn new(first: usize, record: &Shape) -> Self {
        let mut run = Self { first, counts: vec![[0; 2]; record.0.len()], extent: 0, rows: 0 };
        run.add(record);
        run
    }

    /// Adds a record if it has as many cells, and more of them agree with the run than differ.
    pub fn try_add(&mut self, record: &Shape) -> bool {
        let pairs = || self.classes().zip(&record.0);
        let agree = pairs().filter(|&pair| pair == (Class::Value, &Class::Value)).count();
        let differ =
            pairs().filter(|pair| matches!(pair, (Class::Value, Class::Word) | (Class::Word, Class::Value))).count();
        let is_alike = record.0.len() == self.counts.len() && (differ == 0 || differ < agree);
        if is_alike {
            self.add(record);
        }
        is_alike
    }

    fn add(&mut self, record: &Shape) {
        for ([values, words], &class) in self.counts.iter_mut().zip(&record.0) {
            *values += u32::from(class == Class::Value);
            *words += u32::from(class == Class::Word);
        }
        self.rows += 1;
        self.extent = self.extent.max(record.extent());
    }

    fn classes(&self) -> impl Iterator<Item = Class> {
        self.counts.iter().map(|&[values, words]| match (values, words) {
            (0, 0) => Class::Empty,
            // A title below the table may have joined the run.
            (0, 1) if self.rows > 4 => Class::Empty,
            _ if values >= words => Class::Value,
            _ => Class::Word,
        })
    }

    /// The usual class of each column, up to the last that has anything.
    pub fn pattern(&self) -> Shape {
        Shape(self.classes().take(self.extent).collect())
    }

    pub fn values(&self) -> usize {
        self.counts.iter().map(|&[values, _]| values as usize).sum()
    }

    /// What ranks it among the runs of a text. Settings have one value to a line, so columns of values count twice.
    pub fn size(&self) -> (usize, usize) {
        let columns = self.classes().filter(|&class| class == Class::Value).count();
        let words = self.counts.iter().map(|&[_, words]| words as usize).sum();
        (self.values() * columns, words)
    }
}
