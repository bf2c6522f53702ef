//! Which columns a fit takes, and what each means.

use std::collections::BTreeMap;

use oneuron::Runner;
use oneuron::data::{Role, default_name};
use oneuron::model::Clock;
use oneuron::wording::quoted;

use crate::Selection;
use crate::cells::{Cells, Gaps, Wanted};
use crate::column::{Field, Kind, Meaning, Notation};
use crate::encoding::Encoding;
use crate::error::{Fault, fault};
use crate::header::{Header, Plan};
use crate::survey::{Labels, Survey};

/// A first column with one of these names is no input if it counts the rows. One called `day` or `x` is.
const ROW_NUMBERS: [&str; 12] =
    ["rownames", "rowname", "row.names", "row_names", "rowid", "index", "id", "#", "no", "no.", "nr", "obs"];

/// The columns that are to be read, before any rows have been seen.
pub(super) struct Request {
    pub plan: Plan,
    pub notation: Notation,
    pub most_in_memory: Option<usize>,
    /// The name of each column of the plan.
    names: Vec<String>,
    is_named: bool,
    units: BTreeMap<usize, String>,
    roles: Vec<Role>,
    further: usize,
    /// Whether the caller named the inputs, so that none may be left out.
    has_features: bool,
}

/// The columns of a fit with their meanings: the inputs, the target, and then each role's.
#[derive(Clone)]
pub(super) struct Choice {
    pub wanted: Vec<Wanted>,
    pub encoding: Encoding,
    pub notation: Notation,
    pub inputs: usize,
    pub roles: Vec<Role>,
    /// Whether the survey found a missing value.
    pub lacks_values: bool,
}

impl Request {
    pub fn new(header: Header, selection: &Selection, notation: Notation) -> Result<Self, Fault> {
        Self::with_further(header, selection, notation, &[])
    }

    /// The same with some `further` columns, which come straight after the target.
    pub fn with_further(
        header: Header,
        selection: &Selection,
        notation: Notation,
        further: &[(usize, Labels)],
    ) -> Result<Self, Fault> {
        let mut plan = header.plan(selection)?;
        let after_target = plan.inputs + 1..plan.inputs + 1;
        plan.places.splice(after_target.clone(), further.iter().map(|column| column.0));
        plan.labels.splice(after_target, further.iter().map(|column| column.1));
        Ok(Self {
            further: further.len(),
            names: plan.places.iter().map(|&place| header.names[place].clone()).collect(),
            plan,
            notation,
            most_in_memory: selection.most_in_memory,
            is_named: header.is_named,
            units: header.units,
            roles: selection.roles.iter().map(|&(role, _)| role).collect(),
            has_features: !selection.features.is_empty(),
        })
    }

    pub fn wanted(&self) -> Vec<Wanted> {
        let columns = self.plan.places.iter().zip(&self.plan.labels);
        columns
            .map(|(&place, &labels)| Wanted { place, as_text: matches!(labels, Labels::Declared | Labels::OfGroups) })
            .collect()
    }

    /// Whether the first column is named as row numbers are, and is not needed as an input.
    pub fn may_count_rows(&self) -> bool {
        let is_spare = !self.has_features && self.plan.inputs > 1 && self.plan.labels[0] != Labels::Declared;
        is_spare && ROW_NUMBERS.iter().any(|name| self.names[0].eq_ignore_ascii_case(name))
    }

    /// The choice if every column holds plain numbers.
    pub fn numbers(mut self) -> Choice {
        let fields = std::mem::take(&mut self.names).into_iter().map(|name| Field::new(name, Meaning::Numbers));
        let encoding = Encoding { fields: fields.collect(), ..Encoding::default() };
        self.finish(self.wanted(), encoding, false)
    }

    /// The choice that a survey of the rows leads to, and whether it keeps each column that was read.
    pub fn choose(mut self, survey: &Survey) -> Result<(Choice, Vec<bool>), Fault> {
        if survey.rows == 0 {
            return Err(fault!("the table has no rows"));
        }
        let counts_rows = self.may_count_rows() && survey.first_counts_rows();
        let mut encoding = Encoding::default();
        let mut is_kept = Vec::new();
        let mut empty = Vec::new();
        let mut lacks_values = false;
        for (k, name) in std::mem::take(&mut self.names).into_iter().enumerate() {
            let learned = survey.learn(k, name, self.plan.labels[k], &self.notation)?;
            let name = &learned.field.name;
            let is_input = k < self.plan.inputs;
            let is_empty = is_input && !self.has_features && learned.present == 0;
            let is_count = k == 0 && counts_rows;
            is_kept.push(!is_empty && !is_count);
            if is_empty {
                empty.push(name.clone());
            } else if is_count {
                encoding
                    .notes
                    .push(format!("`{name}` numbers the rows, so it is no input unless `--features` names it."));
            } else if !is_input && learned.field.kind() == Some(Kind::Date) {
                return Err(fault!("column `{name}` holds dates, which can only be inputs"));
            } else {
                lacks_values |= learned.present < survey.rows;
                encoding.push(learned);
            }
        }
        if !empty.is_empty() {
            encoding.notes.push(format!("Left out, for holding no values: {}.", quoted(&empty)));
        }
        let kept = self.wanted().into_iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept);
        Ok((self.finish(kept.map(|(wanted, _)| wanted).collect(), encoding, lacks_values), is_kept))
    }

    fn finish(&self, wanted: Vec<Wanted>, mut encoding: Encoding, lacks_values: bool) -> Choice {
        let inputs = wanted.len() - 1 - self.further - self.roles.len();
        for (k, (field, wanted)) in encoding.fields.iter_mut().zip(&wanted).enumerate() {
            let spelled_unit = encoding.units.remove(&field.name);
            // Without names, the inputs are numbered among themselves.
            if !self.is_named && k <= inputs {
                field.name = if k < inputs { default_name(k) } else { "y".into() };
            }
            let unit = match field.meaning {
                Meaning::Numbers => spelled_unit.or_else(|| self.units.get(&wanted.place).cloned()),
                Meaning::Time(clock @ Clock::Hours) if k == inputs => Some(clock.unit().into()),
                _ => None,
            };
            encoding.units.extend(unit.filter(|_| k <= inputs).map(|unit| (field.name.clone(), unit)));
        }
        Choice { wanted, encoding, notation: self.notation.clone(), inputs, roles: self.roles.clone(), lacks_values }
    }
}

impl Choice {
    pub fn input_fields(&self) -> &[Field] {
        &self.encoding.fields[..self.inputs]
    }

    pub fn target(&self) -> &Field {
        &self.encoding.fields[self.inputs]
    }

    /// Turns the cells of a part into numbers, and finds those that are missing.
    pub fn decode(&self, cells: &mut Cells, runner: &Runner) -> Result<Gaps, Fault> {
        cells.blank(&self.notation.missing_numbers());
        self.encoding.decode(cells, &self.notation)?;
        cells.gaps(runner)
    }

    pub fn check_rows(&self, complete: usize, missing: &[usize]) -> Result<(), Fault> {
        match complete {
            0 => Err(fault!("the table has no rows without a missing value{}", self.lacking(missing))),
            _ => Ok(()),
        }
    }

    pub fn check_classes(&self) -> Result<(), Fault> {
        let target = self.target();
        match target.levels().len() {
            0 | 2 => Ok(()),
            count => Err(fault!("the target `{}` has {count} labels, but must have two", target.name)),
        }
    }

    pub fn note_on_gaps(&self, left_out: usize, missing: &[usize]) -> Option<String> {
        (left_out > 0)
            .then(|| format!("{left_out} row(s) with a missing value were left out{}.", self.lacking(missing)))
    }

    /// The end of a sentence, on the columns that lack the most values.
    fn lacking(&self, missing: &[usize]) -> String {
        const SHOWN: usize = 8;
        let mut lacking: Vec<_> = self.encoding.columns().zip(missing).filter(|(_, count)| **count > 0).collect();
        lacking.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let counts: Vec<String> =
            lacking.iter().take(SHOWN).map(|(name, count)| format!("`{name}` lacks {count}")).collect();
        if counts.is_empty() { String::new() } else { format!(": {}", counts.join(", ")) }
    }

    pub fn notes_on_labels(&self) -> impl Iterator<Item = String> {
        self.encoding.fields.iter().filter_map(|field| {
            let reference = field.levels().first()?;
            Some(format!(
                "`{}` has {} label(s), of which `{reference}` is the reference.",
                field.name,
                field.levels().len()
            ))
        })
    }
}
