//! A table in memory, such as a DataFrame. Its columns mean what they would in a file.

use oneuron::{Error, Result, Runner};

use crate::cells::{Cells, Wanted};
use crate::column::{Kind, Notation};
use crate::design::Design;
use crate::encoding::Encoding;
use crate::error::{Fault, fault};
use crate::formats::{Columnar, Slot, read_parts};
use crate::survey::{Labels, Survey};

/// The cells of one column. NaN and `None` are missing.
pub enum Series<'a> {
    /// Numbers, with 1 and 0 for true and false.
    Numbers(&'a [f64]),
    /// Seconds since the start of 1970.
    Dates(&'a [f64]),
    /// Seconds.
    Durations(&'a [f64]),
    /// Anything else, as text.
    Text(Vec<Option<&'a str>>),
}

/// Columns of equal length.
pub struct Frame<'a> {
    columns: Vec<Series<'a>>,
    rows: [usize; 1],
}

impl<'a> Frame<'a> {
    /// Fails unless there are columns, of one length.
    pub fn new(columns: Vec<Series<'a>>) -> Result<Self> {
        let length = |series: &Series| match series {
            Series::Numbers(values) | Series::Dates(values) | Series::Durations(values) => values.len(),
            Series::Text(texts) => texts.len(),
        };
        let rows = columns.first().map(length).filter(|&rows| columns.iter().all(|series| length(series) == rows));
        let rows = rows.ok_or_else(|| Error::Invalid("X must have columns of one length".into()))?;
        Ok(Self { columns, rows: [rows] })
    }

    /// What these rows show about the columns, of which some are `declared` categorical.
    pub fn survey(&self, declared: &[bool], runner: &Runner) -> Result<Survey> {
        Ok(Survey::of(&self.cells(declared.iter().copied(), runner)?, runner)?)
    }

    /// The inputs of a model whose columns these are, in the order of the `encoding`. Every row must be complete.
    pub fn encode(&self, encoding: &Encoding, runner: &Runner) -> Result<Design> {
        let notation = Notation::default();
        let mut cells = self.cells(encoding.are_labels(), runner)?;
        if let Some(sentence) = encoding.decode(&mut cells, &notation)?.unseen.into_values().next() {
            return Err(Error::Invalid(sentence));
        }
        let gaps = cells.gaps(runner)?;
        if let Some(k) = gaps.in_column.iter().position(|&count| count > 0) {
            let place = notation.place(cells.column(k).position(f64::is_nan).unwrap_or(0));
            return Err(fault!("column `{}` has a missing value (NaN) in {place}", encoding.fields[k].name).into());
        }
        Ok(Design::new(cells.into_array(&gaps), &encoding.fields, runner)?)
    }

    fn cells(&self, as_text: impl ExactSizeIterator<Item = bool>, runner: &Runner) -> Result<Cells, Fault> {
        if as_text.len() != self.columns.len() {
            return Err(fault!("X has {} columns, but {} are needed", self.columns.len(), as_text.len()));
        }
        let wanted: Vec<Wanted> = as_text.enumerate().map(|(place, as_text)| Wanted { place, as_text }).collect();
        read_parts(self, 0..1, &wanted, runner)
    }
}

impl Encoding {
    /// From the survey of a [`Frame`] whose columns have these names, and of which some are `declared` categorical.
    pub fn learn(names: Vec<String>, declared: &[bool], survey: &Survey) -> Result<Self> {
        let mut encoding = Self::default();
        for (k, (name, &is_declared)) in names.into_iter().zip(declared).enumerate() {
            let labels = if is_declared { Labels::Declared } else { Labels::IfWords };
            encoding.push(survey.learn(k, name, labels, &Notation::default())?);
        }
        Ok(encoding)
    }
}

impl Columnar for Frame<'_> {
    fn heights(&self) -> &[usize] {
        &self.rows
    }

    fn fill(&self, _part: usize, slots: &mut [Slot]) -> Result<(), Fault> {
        for slot in slots {
            match &self.columns[slot.wanted.place] {
                Series::Numbers(values) => slot.push_values(Kind::Number, values.iter().copied()),
                Series::Dates(values) => slot.push_values(Kind::Date, values.iter().copied()),
                Series::Durations(values) => slot.push_values(Kind::Duration, values.iter().copied()),
                Series::Text(texts) => texts.iter().for_each(|text| slot.push_text(text.unwrap_or_default())),
            }
        }
        Ok(())
    }
}
