//! What a column means. Every format, and every DataFrame, is read by these rules.
//!
//! A format gives each cell as a plain value or as a spelling. Once the whole column is known, the spellings are
//! settled together, since one cell such as `31/01/2024` or `12,5` shows how to read all the others.

mod field;
mod labels;
pub(crate) mod number;
mod spelling;
pub(crate) mod time;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use field::{Field, Learned, Meaning};
pub(crate) use labels::folded;
pub(crate) use spelling::{Convention, Notation, Readings, Sense};

/// What a value is. A date counts seconds from the start of 1970, and a duration counts seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Number,
    Date,
    Duration,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Number, Self::Date, Self::Duration];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Date => "date",
            Self::Duration => "duration",
        }
    }
}

/// How often a spelling occurs, and the line or row where it first does.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Occurrence {
    pub count: usize,
    pub first: usize,
}

/// The different spellings of a column. The place of each is its code.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spellings(pub IndexMap<String, Occurrence>);

impl Spellings {
    /// Counts a spelling, and gives its code.
    pub fn add(&mut self, text: &str, occurrence: Occurrence) -> usize {
        match self.0.get_full_mut(text) {
            Some((code, _, known)) => {
                known.count += occurrence.count;
                code
            }
            None => self.0.insert_full(text.into(), occurrence).0,
        }
    }

    /// Takes in those of later rows, and gives the new code of each.
    pub fn extend(&mut self, later: &Self) -> Vec<usize> {
        later.0.iter().map(|(text, &occurrence)| self.add(text, occurrence)).collect()
    }
}

/// All that decides the meaning of a column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// The kind of its plain values.
    pub kind: Option<Kind>,
    /// The least and the greatest of them.
    pub range: Option<[f64; 2]>,
    pub spellings: Spellings,
}

impl Contents {
    pub fn add(&mut self, later: &Self) {
        self.kind = self.kind.or(later.kind);
        self.range = self.range.into_iter().chain(later.range).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        self.spellings.extend(&later.spellings);
    }
}

/// A cell without the spaces and the NULs that pad it.
pub(crate) fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\0' | '\u{feff}' | '\u{200b}'))
}

/// The start of a cell, for a message.
pub(crate) fn excerpt(cell: &str) -> String {
    const SHOWN: usize = 40;
    let start: String = cell.chars().take(SHOWN).collect();
    if start.len() < cell.len() { start + "…" } else { start }
}
