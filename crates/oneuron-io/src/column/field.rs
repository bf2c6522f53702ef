//! The meaning of one column: how it is learned from the rows of a fit, and how it turns cells into numbers.

use chrono::DateTime;
use oneuron::model::Clock;
use oneuron::wording::{quoted, suggestion};
use serde::{Deserialize, Serialize};

use super::labels::{Index, levels};
use super::spelling::Senses;
use super::{Contents, Convention, Kind, Notation, Sense, Spellings, excerpt};
use crate::error::{Fault, fault};

/// The most levels of a column.
const MAX_LEVELS: usize = 100_000;
/// So few labels need not repeat to be taken for levels.
const FEW_LEVELS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Meaning {
    /// Numbers, with 1 and 0 for true and false.
    Numbers,
    Time(Clock),
    /// Labels, with their levels.
    Labels(Vec<String>),
}

/// A column with its meaning.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Field {
    pub name: String,
    pub meaning: Meaning,
    /// How the rows of the fit were written. It settles a part of them that is ambiguous alone.
    convention: Option<Convention>,
}

/// What the rows of a fit show of one column.
pub(crate) struct Learned {
    pub field: Field,
    /// The number of cells that are not missing.
    pub present: usize,
    /// The unit that stood beside its numbers.
    pub unit: Option<String>,
    pub notes: Vec<String>,
}

/// The spellings of a column as numbers.
pub(crate) struct Decoded {
    /// The value of each, or the place of its level. It is NaN if it is missing, or is none of the levels.
    pub values: Vec<f64>,
    pub unit: Option<String>,
    /// A sentence on the labels that are none of the levels.
    pub unseen: Option<String>,
}

impl Field {
    pub fn new(name: String, meaning: Meaning) -> Self {
        Self { name, meaning, convention: None }
    }

    /// The field of a column that holds values, whatever else is among them. There are so many `plain` ones.
    pub fn of_values(name: String, contents: &Contents, plain: usize, notation: &Notation) -> Result<Learned, Fault> {
        let senses = notation.senses(&contents.spellings, plain);
        Self::with_values(name, contents, plain, &senses, notation)
    }

    /// The field of a column that holds labels if most of its cells are words, and otherwise values.
    pub fn guessed(name: String, contents: &Contents, plain: usize, notation: &Notation) -> Result<Learned, Fault> {
        let senses = notation.senses(&contents.spellings, plain);
        let words = senses.count(|sense| sense == Sense::Word);
        let values = senses.count(|sense| matches!(sense, Sense::Value(..)));
        if plain > 0 || words <= values {
            return Self::with_values(name, contents, plain, &senses, notation);
        }
        let learned = Self::of_labels(name, contents, notation)?;
        let Learned { field, present, .. } = &learned;
        match field.levels() {
            levels if levels.len() > FEW_LEVELS && 2 * levels.len() > *present => Err(fault!(
                "column `{}` has {} different labels, such as `{}`, as an identifier would; exclude it, or declare it categorical",
                field.name,
                levels.len(),
                excerpt(&levels[0]),
            )),
            _ => Ok(learned),
        }
    }

    /// The field of a column in which every cell is a label.
    pub fn of_labels(name: String, contents: &Contents, notation: &Notation) -> Result<Learned, Fault> {
        if contents.spellings.0.len() > MAX_LEVELS {
            return Err(fault!(
                "column `{name}` has over {MAX_LEVELS} different labels, as an identifier would; exclude it"
            ));
        }
        Ok(Self::of_any_labels(name, contents, notation))
    }

    /// The same for a column that may well be an identifier.
    pub fn of_any_labels(name: String, contents: &Contents, notation: &Notation) -> Learned {
        let spellings = contents.spellings.0.iter().filter(|(text, _)| notation.sense(text) != Sense::Missing);
        let counts: Vec<(&str, usize)> = spellings.map(|(text, it)| (text.as_str(), it.count)).collect();
        let present = counts.iter().map(|(_, count)| count).sum();
        let levels = levels(counts);
        let merged = levels.iter().filter(|level| !level.aliases.is_empty());
        let merged: Vec<String> = merged.map(|it| format!("{} as `{}`", quoted(&it.aliases), it.name)).collect();
        let more = if merged.len() > 3 { ", and so on" } else { "" };
        let note = || format!("In `{name}`, the fit counts {}{more}.", merged[..merged.len().min(3)].join("; "));
        let notes = Vec::from_iter((!merged.is_empty()).then(note));
        let field = Self::new(name, Meaning::Labels(levels.into_iter().map(|level| level.name).collect()));
        Learned { field, present, unit: None, notes }
    }

    fn with_values(
        name: String,
        contents: &Contents,
        plain: usize,
        senses: &Senses,
        notation: &Notation,
    ) -> Result<Learned, Fault> {
        let spelled = |kind: Kind| senses.count(|sense| matches!(sense, Sense::Value(found, _) if found == kind));
        let commonest = Kind::ALL.into_iter().rev().max_by_key(|&kind| spelled(kind)).unwrap_or(Kind::Number);
        let kind = if plain > 0 { contents.kind.unwrap_or(Kind::Number) } else { commonest };
        let settled = notation.settle(&name, senses, kind, None)?;
        let meaning = match kind {
            Kind::Number => Meaning::Numbers,
            Kind::Duration => Meaning::Time(Clock::Hours),
            Kind::Date => {
                let seconds = settled.values.iter().copied().chain(contents.range.map(|[least, _]| least));
                let earliest = DateTime::from_timestamp(seconds.fold(f64::INFINITY, f64::min).floor() as i64, 0);
                let origin = earliest.ok_or_else(|| fault!("column `{name}` has a date outside the calendar"))?;
                Meaning::Time(Clock::Days { origin: origin.naive_utc() })
            }
        };
        let present = plain + senses.count(|sense| !matches!(sense, Sense::Missing | Sense::Dash));
        let notes = Vec::from_iter(senses.unit.map(|unit| format!("`{name}` is read as numbers in {unit}.")));
        let field = Self { name, meaning, convention: settled.convention };
        Ok(Learned { field, present, unit: senses.unit.map(String::from), notes })
    }

    /// Its levels, which are none unless it holds labels.
    pub fn levels(&self) -> &[String] {
        if let Meaning::Labels(levels) = &self.meaning { levels } else { &[] }
    }

    /// The kind of its values, or `None` if it holds labels.
    pub fn kind(&self) -> Option<Kind> {
        match self.meaning {
            Meaning::Numbers => Some(Kind::Number),
            Meaning::Time(Clock::Days { .. }) => Some(Kind::Date),
            Meaning::Time(Clock::Hours) => Some(Kind::Duration),
            Meaning::Labels(_) => None,
        }
    }

    /// The numbers for the spellings of a column that also has so many `plain` values.
    pub fn decode(&self, spellings: &Spellings, plain: usize, notation: &Notation) -> Result<Decoded, Fault> {
        let Some(kind) = self.kind() else { return Ok(self.decode_labels(spellings, notation)) };
        let senses = notation.senses(spellings, plain);
        let settled = notation.settle(&self.name, &senses, kind, self.convention)?;
        Ok(Decoded { values: settled.values, unit: senses.unit.map(String::from), unseen: None })
    }

    fn decode_labels(&self, spellings: &Spellings, notation: &Notation) -> Decoded {
        let mut index = Index::new(self.levels());
        let mut unseen = Vec::new();
        let mut values = Vec::new();
        for (text, occurrence) in &spellings.0 {
            // A level is one even if it is spelled as a missing value, since other formats allow that.
            let mut code = index.exactly(text).filter(|_| !notation.missing.contains(text));
            if code.is_none() && notation.sense(text) != Sense::Missing {
                code = index.like(text);
                unseen.extend(code.is_none().then_some((text, occurrence)));
            }
            values.push(code.map_or(f64::NAN, |code| code as f64));
        }
        let unseen = unseen.first().map(|(text, occurrence)| {
            let others = if unseen.len() > 1 { format!(" (and {} more)", unseen.len() - 1) } else { String::new() };
            let hint = suggestion(text, self.levels().iter().map(String::as_str));
            let place = notation.place(occurrence.first);
            format!(
                "{place}: column `{}` has the level `{}`{others}, which the fit never saw{hint}",
                self.name,
                excerpt(text)
            )
        });
        Decoded { values, unit: None, unseen }
    }
}
