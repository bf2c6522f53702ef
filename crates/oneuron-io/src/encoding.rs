//! From cells to numbers, by the meaning of each column.

use std::collections::BTreeMap;

use oneuron::Model;
use oneuron::model::Category;
use oneuron::wording::printable;
use serde::{Deserialize, Serialize};

use crate::cells::{Cells, Gaps};
use crate::column::{Field, Kind, Learned, Meaning, Notation};
use crate::error::{Fault, fault};

/// The meaning of each column that a model reads.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Encoding {
    pub(crate) fields: Vec<Field>,
    /// The unit of each column that has one.
    pub(crate) units: BTreeMap<String, String>,
    /// Sentences on what was learned.
    pub(crate) notes: Vec<String>,
}

/// What came to light as cells were decoded.
#[derive(Default)]
pub(crate) struct Remarks {
    /// For each column with labels that are none of its levels, a sentence on them.
    pub unseen: BTreeMap<usize, String>,
    /// The unit that stood beside the numbers of a column.
    pub units: BTreeMap<usize, String>,
}

impl Encoding {
    /// That of the inputs of a model, with the columns of labels last.
    pub fn of(model: &Model) -> Self {
        let of_values = |name: &String| {
            let meaning = model.clocks.get(name).map_or(Meaning::Numbers, |&clock| Meaning::Time(clock));
            Field::new(name.clone(), meaning)
        };
        let of_labels = |it: &Category| Field::new(it.column.clone(), Meaning::Labels(it.levels.clone()));
        let fields = model.numeric_features().iter().map(of_values).chain(model.categories.iter().map(of_labels));
        Self { fields: fields.collect(), units: model.units.clone(), notes: Vec::new() }
    }

    /// The name of each column.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }

    /// Whether each column holds labels.
    pub fn are_labels(&self) -> impl ExactSizeIterator<Item = bool> {
        self.fields.iter().map(|field| field.kind().is_none())
    }

    /// Whether every column holds numbers.
    pub fn is_numeric(&self) -> bool {
        self.fields.iter().all(|field| field.kind() == Some(Kind::Number))
    }

    /// The name of each feature: the columns of values, and then the indicators.
    pub fn features(&self) -> Vec<String> {
        features(&self.fields)
    }

    /// Describes the model of a fit to these columns, and puts the notes on them before its own.
    pub fn describe(&self, fit: &mut oneuron::Fit) {
        self.describe_model(&mut fit.model);
        fit.notes.splice(..0, self.notes.iter().map(|note| printable(note)));
    }

    /// Gives a model of these columns what it needs to read other tables.
    pub fn describe_model(&self, model: &mut Model) {
        model.categories = categories(&self.fields).collect();
        for field in &self.fields {
            if let Meaning::Time(clock) = field.meaning {
                model.clocks.insert(field.name.clone(), clock);
            }
        }
        model.units = self.units.clone();
    }

    pub(crate) fn push(&mut self, learned: Learned) {
        self.units.extend(learned.unit.map(|unit| (learned.field.name.clone(), unit)));
        self.notes.extend(learned.notes);
        self.fields.push(learned.field);
    }

    /// Turns every cell into its number, or into the place of its level. What is missing or unseen is NaN.
    pub(crate) fn decode(&self, cells: &mut Cells, notation: &Notation) -> Result<Remarks, Fault> {
        let mut remarks = Remarks::default();
        for (k, field) in self.fields.iter().enumerate() {
            if field.kind() != Some(Kind::Number) || cells.columns.contains_key(&k) {
                decode_column(field, k, cells, notation, &mut remarks)?;
            }
        }
        Ok(remarks)
    }

    /// Marks the levels that stand in the complete rows of decoded cells.
    pub(crate) fn mark_levels(&self, cells: &Cells, gaps: &Gaps, is_used: &mut BTreeMap<usize, Vec<bool>>) {
        for (k, field) in self.fields.iter().enumerate().filter(|(_, field)| field.kind().is_none()) {
            let is_used = is_used.entry(k).or_insert_with(|| vec![false; field.levels().len()]);
            let codes = cells.column(k).zip(&gaps.is_complete).filter(|(_, is_complete)| **is_complete);
            codes.for_each(|(code, _)| is_used[code as usize] = true);
        }
    }

    /// Keeps the levels that are marked, and gives the columns that lost some.
    pub(crate) fn retain_levels(&mut self, is_used: &BTreeMap<usize, Vec<bool>>) -> Vec<usize> {
        let mut changed = Vec::new();
        for (&k, is_used) in is_used.iter().filter(|(_, is_used)| is_used.contains(&false)) {
            if let Meaning::Labels(levels) = &mut self.fields[k].meaning {
                let mut marks = is_used.iter();
                levels.retain(|_| marks.next() == Some(&true));
                changed.push(k);
            }
        }
        changed
    }
}

pub(crate) fn decode_column(
    field: &Field,
    k: usize,
    cells: &mut Cells,
    notation: &Notation,
    remarks: &mut Remarks,
) -> Result<(), Fault> {
    let column = cells.columns.remove(&k).unwrap_or_default();
    let plain = field.kind().map_or(0, |_| cells.column(k).filter(|value| !value.is_nan()).count());
    let found = column.kind.unwrap_or(Kind::Number);
    if let Some(needed) = field.kind().filter(|&needed| plain > 0 && needed != found) {
        return Err(fault!("column `{}` holds {}s, but the model needs {}s", field.name, found.noun(), needed.noun()));
    }
    let decoded = field.decode(&column.spellings, plain, notation)?;
    let (span, step) = cells.stride(k);
    for (row, code) in column.spelled() {
        cells.values[span.start + row * step] = decoded.values[code];
    }
    if let Meaning::Time(clock) = field.meaning {
        cells.column_mut(k).for_each(|value| *value = clock.number(*value));
    }
    remarks.unseen.extend(decoded.unseen.map(|sentence| (k, sentence)));
    remarks.units.extend(decoded.unit.map(|unit| (k, unit)));
    cells.columns.insert(k, column);
    Ok(())
}

fn categories(inputs: &[Field]) -> impl Iterator<Item = Category> {
    let labelled = inputs.iter().filter(|field| field.kind().is_none());
    labelled.map(|field| Category { column: field.name.clone(), levels: field.levels().into() })
}

pub(crate) fn features(inputs: &[Field]) -> Vec<String> {
    let of_values = inputs.iter().filter(|field| field.kind().is_some()).map(|field| field.name.clone());
    let indicators = categories(inputs).flat_map(|category| Vec::from_iter(category.indicators()));
    of_values.chain(indicators).collect()
}
