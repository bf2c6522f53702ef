//! What a spelling may stand for, and how the spellings of a column settle one another.

use serde::{Deserialize, Serialize};

use super::{Kind, Spellings, excerpt, number, time};
use crate::error::{Fault, fault};

/// In a text file these are missing in any column, and so are the errors of a spreadsheet.
const MISSING: [&str; 9] = ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "<NA>", "?"];
const SPREADSHEET_ERRORS: [&str; 8] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!"];
/// These, in any case, are missing among values. Among labels they may be meant, as `Na` or `None` may.
const DASHES: [&str; 13] = ["na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none", ".", "-", "--", "–", "—"];

/// One of two ways to write values of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Convention(usize);

impl Convention {
    pub const POINT: Self = Self(0);
    pub const COMMA: Self = Self(1);
    pub const DAY_FIRST: Self = Self(0);
    pub const MONTH_FIRST: Self = Self(1);
}

/// The value of a spelling under each convention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Readings(pub [Option<f64>; 2]);

impl Readings {
    pub fn exist(self) -> bool {
        self.0 != [None; 2]
    }

    /// The convention, if only one can read the spelling.
    pub fn evidence(self) -> Option<Convention> {
        match self.0 {
            [Some(_), None] => Some(Convention(0)),
            [None, Some(_)] => Some(Convention(1)),
            _ => None,
        }
    }

    /// The value, if it does not depend on the convention.
    pub fn certain(self) -> Option<f64> {
        match self.0 {
            [Some(one), Some(other)] if one != other => None,
            [one, other] => one.or(other),
        }
    }

    fn under(self, convention: Option<Convention>) -> Option<f64> {
        self.certain().or_else(|| self.0[convention?.0])
    }
}

/// What one spelling is, taken alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sense {
    Value(Kind, Readings),
    Flag(bool),
    Missing,
    /// Missing among values, but a label among labels.
    Dash,
    Word,
}

impl Sense {
    pub fn of(text: &str) -> Self {
        if text.is_empty() || MISSING.contains(&text) || SPREADSHEET_ERRORS.contains(&text) {
            return Self::Missing;
        } else if DASHES.iter().any(|dash| text.eq_ignore_ascii_case(dash)) {
            return Self::Dash;
        } else if let Some(flag) = flag(text) {
            return Self::Flag(flag);
        }
        let readings = |kind| match kind {
            Kind::Number => number::readings(text),
            Kind::Date => time::date(text),
            Kind::Duration => time::duration(text),
        };
        let value = Kind::ALL.into_iter().map(|kind| (kind, readings(kind))).find(|(_, readings)| readings.exist());
        value.map_or(Self::Word, |(kind, readings)| Self::Value(kind, readings))
    }
}

fn flag(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|it| it.1)
}

/// What the caller, and the rest of the table, say about how cells are written.
#[derive(Clone, Default)]
pub(crate) struct Notation {
    /// Whether the table is text or a sheet. Other formats have nulls, so there `NA` is a label like any other.
    pub is_text: bool,
    /// Whether semicolons part the cells, as they do where the comma is the decimal mark.
    pub has_semicolons: bool,
    pub decimal: Option<Convention>,
    pub dates: Option<Convention>,
    /// The caller's own marks for a missing value.
    pub missing: Vec<String>,
}

/// The spellings of a column as values.
pub(super) struct Settled {
    /// That of each spelling, or NaN if it is missing.
    pub values: Vec<f64>,
    /// The convention that the spellings showed.
    pub convention: Option<Convention>,
}

/// The spellings of a column, each with its sense.
pub(super) struct Senses<'a> {
    pub spellings: &'a Spellings,
    pub senses: Vec<Sense>,
    /// The unit that stood beside every number.
    pub unit: Option<&'a str>,
}

impl Notation {
    /// Those of the caller's marks that are numbers.
    pub fn missing_numbers(&self) -> Vec<f64> {
        self.missing.iter().filter_map(|mark| number::readings(mark).under(Some(Convention::POINT))).collect()
    }

    pub(super) fn sense(&self, text: &str) -> Sense {
        let sense = Sense::of(text);
        let is_mark =
            |mark: &String| mark == text || matches!(sense, Sense::Value(..)) && is_same_value(Sense::of(mark), sense);
        match sense {
            _ if self.missing.iter().any(is_mark) => Sense::Missing,
            Sense::Missing if !self.is_text => Sense::Dash,
            sense => sense,
        }
    }

    /// The senses in a column that also has `plain_values` beside its spellings.
    pub(super) fn senses<'a>(&self, spellings: &'a Spellings, plain_values: usize) -> Senses<'a> {
        let senses: Vec<Sense> = spellings.0.keys().map(|text| self.sense(text)).collect();
        let measured = if plain_values == 0 { as_measurements(spellings, &senses) } else { None };
        match measured {
            Some((senses, unit)) => Senses { spellings, senses, unit: Some(unit) },
            None => Senses { spellings, senses, unit: None },
        }
    }

    /// The value of each spelling. Where their own cells leave the convention open, it is the `learned` one.
    pub(super) fn settle(
        &self,
        name: &str,
        column: &Senses,
        kind: Kind,
        learned: Option<Convention>,
    ) -> Result<Settled, Fault> {
        let mut proofs = [None; 2];
        for (code, sense) in column.senses.iter().enumerate() {
            match *sense {
                Sense::Value(found, readings) if found == kind => {
                    if let Some(Convention(which)) = readings.evidence() {
                        proofs[which].get_or_insert(code);
                    }
                }
                Sense::Flag(_) if kind == Kind::Number => {}
                Sense::Missing | Sense::Dash => {}
                _ => return Err(self.complaint(name, column, code, &not_a(kind, column.text(code)))),
            }
        }
        let convention = match proofs {
            [Some(one), Some(other)] => {
                let problem =
                    format!("is not written as `{}` is; {}", excerpt(column.text(one.min(other))), mend(kind));
                return Err(self.complaint(name, column, one.max(other), &problem));
            }
            _ => proofs.iter().position(Option::is_some).map(Convention).or(learned),
        };
        let value = |(code, sense): (usize, &Sense)| match *sense {
            Sense::Value(_, readings) => {
                let value = readings.under(convention.or_else(|| self.presumed(kind, column.text(code))));
                value.ok_or_else(|| self.complaint(name, column, code, ambiguity(kind)))
            }
            Sense::Flag(flag) => Ok(f64::from(flag)),
            _ => Ok(f64::NAN),
        };
        let values = column.senses.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        Ok(Settled { values, convention })
    }

    /// The convention for a spelling that its own column does not settle.
    fn presumed(&self, kind: Kind, text: &str) -> Option<Convention> {
        let usual = if self.has_semicolons { (',', Convention::COMMA) } else { ('.', Convention::POINT) };
        match kind {
            Kind::Number => self.decimal.or(text.contains(usual.0).then_some(usual.1)),
            Kind::Date | Kind::Duration => self.dates,
        }
    }

    /// A line of a text, or a row of any other table, in words.
    pub fn place(&self, number: usize) -> String {
        if self.is_text { format!("line {number}") } else { format!("row {number} (counting from 0)") }
    }

    fn complaint(&self, name: &str, column: &Senses, code: usize, problem: &str) -> Fault {
        let place = self.place(column.spellings.0[code].first);
        fault!("{place}, column `{name}`: `{}` {problem}", excerpt(column.text(code)))
    }
}

impl Senses<'_> {
    fn text(&self, code: usize) -> &str {
        self.spellings.0.get_index(code).map_or("", |(text, _)| text)
    }

    /// The number of cells whose sense passes the test.
    pub fn count(&self, test: impl Fn(Sense) -> bool) -> usize {
        let cells = self.senses.iter().zip(self.spellings.0.values());
        cells.filter(|(sense, _)| test(**sense)).map(|(_, occurrence)| occurrence.count).sum()
    }
}

fn is_same_value(one: Sense, other: Sense) -> bool {
    let (Sense::Value(kind, one), Sense::Value(other_kind, other)) = (one, other) else { return false };
    kind == other_kind && one.0.iter().any(|value| value.is_some() && other.0.contains(value))
}

/// The senses without the unit, if every number but 0 has the same one.
fn as_measurements<'a>(spellings: &'a Spellings, senses: &[Sense]) -> Option<(Vec<Sense>, &'a str)> {
    let mut common = None;
    let measured = |(text, &sense): (&'a String, &Sense)| match sense {
        Sense::Missing | Sense::Dash => Some(sense),
        Sense::Value(Kind::Number, readings) if readings.certain() == Some(0.0) => Some(sense),
        _ => {
            let (readings, unit) = number::with_unit(text)?;
            (*common.get_or_insert(unit) == unit).then_some(Sense::Value(Kind::Number, readings))
        }
    };
    let senses = spellings.0.keys().zip(senses).map(measured).collect::<Option<_>>()?;
    Some((senses, common?))
}

fn not_a(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Number if text.parse::<f64>().is_ok() => "is not a finite number".into(),
        _ => format!(
            "is not a {}; mend it, name it as a mark for missing values, or declare the column categorical",
            kind.noun()
        ),
    }
}

fn ambiguity(kind: Kind) -> &'static str {
    match kind {
        Kind::Number => "is ambiguous, since its mark may part the decimals or the thousands; give `--decimal`",
        _ => "is ambiguous, since the day or the month may come first; give `--dates`, or write the year first",
    }
}

fn mend(kind: Kind) -> &'static str {
    match kind {
        Kind::Number => "use one decimal mark throughout",
        Kind::Date => "put the day and the month in one order throughout",
        Kind::Duration => "write each as h:mm:ss",
    }
}
