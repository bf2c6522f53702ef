//! Which spellings are one label.

use std::collections::HashMap;

use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use super::{Kind, Sense};

/// The same for spellings that look alike, or that have one value, as `3` and `3.0` or `true` and `1` do.
fn canonical(label: &str) -> String {
    /// Larger whole numbers are identifiers, whose last digits double precision would lose.
    const EXACT: f64 = 1e15;
    match Sense::of(label) {
        Sense::Flag(flag) => u8::from(flag).to_string(),
        Sense::Value(kind, readings)
            if let Some(value) = readings.0[0].filter(|value| value.abs() < EXACT)
                && !label.contains([',', '(', '/'])
                && !label.ends_with('-') =>
        {
            if kind == Kind::Number {
                (value + 0.0).to_string()
            } else {
                format!("{} {value}", kind.noun())
            }
        }
        _ => label.nfkc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" "),
    }
}

/// The same for spellings that differ also in case, or by a last full stop.
pub(crate) fn folded(label: &str) -> String {
    canonical(label).trim_suffix('.').to_lowercase()
}

/// A level, and the other spellings that count as it.
pub(super) struct Level {
    pub name: String,
    pub aliases: Vec<String>,
}

/// The levels among some spellings with their counts, in order. Each is named by its commonest spelling.
pub(super) fn levels(mut spellings: Vec<(&str, usize)>) -> Vec<Level> {
    spellings.sort_by_key(|&(text, count)| (std::cmp::Reverse(count), text));
    let grouped = |key: fn(&str) -> String| {
        let mut groups = IndexMap::<String, Vec<&str>>::new();
        spellings.iter().for_each(|&(text, _)| groups.entry(key(text)).or_default().push(text));
        groups.into_values().collect::<Vec<_>>()
    };
    let mut groups = grouped(folded);
    if case_matters(&groups) {
        groups = grouped(canonical);
    }
    let level = |group: Vec<&str>| Level {
        name: if group[0].is_ascii() { group[0].into() } else { group[0].nfc().collect() },
        aliases: group[1..].iter().map(|&alias| alias.into()).collect(),
    };
    let mut levels: Vec<Level> = groups.into_iter().map(level).collect();
    levels.sort_by(|a, b| a.name.cmp(&b.name));
    levels
}

/// Whether case alone tells the labels apart, as in `AA`, `Aa` and `aa`, or is placed with care, as in `mM` and `MM`.
fn case_matters(groups: &[Vec<&str>]) -> bool {
    let has_inner_capital = |text: &&str| {
        text.chars().zip(text.chars().skip(1)).any(|(letter, next)| letter.is_lowercase() && next.is_uppercase())
    };
    let is_telling = |group: &Vec<&str>| group.len() > 1 && group.iter().any(has_inner_capital);
    let is_short = |text: &&str| text.chars().count() <= 4;
    groups.len() == 1 || groups.iter().any(|group| is_telling(group) && group.iter().all(is_short))
}

/// Finds the level of a spelling: as it is, or else the only level that it is like.
pub(super) struct Index<'a> {
    exact: HashMap<&'a str, usize>,
    levels: &'a [String],
    /// By the canonical key and by the folded one. `None` stands for several levels.
    alike: Option<[HashMap<String, Option<usize>>; 2]>,
}

const KEYS: [fn(&str) -> String; 2] = [canonical, folded];

impl<'a> Index<'a> {
    pub fn new(levels: &'a [String]) -> Self {
        let exact = levels.iter().enumerate().map(|(code, level)| (super::trimmed(level), code)).collect();
        Self { exact, levels, alike: None }
    }

    pub fn exactly(&self, text: &str) -> Option<usize> {
        self.exact.get(text).copied()
    }

    pub fn like(&mut self, text: &str) -> Option<usize> {
        let by_key = |key: fn(&str) -> String| {
            let mut codes = HashMap::new();
            for (code, level) in self.levels.iter().enumerate() {
                codes.entry(key(level)).and_modify(|known| *known = None).or_insert(Some(code));
            }
            codes
        };
        let alike = self.alike.get_or_insert_with(|| KEYS.map(by_key));
        KEYS.iter().zip(alike).find_map(|(key, codes)| *codes.get(&key(text))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(spellings: &[&str]) -> Vec<String> {
        levels(spellings.iter().map(|&text| (text, 1)).collect()).into_iter().map(|level| level.name).collect()
    }

    #[test]
    fn spellings_of_one_label_are_one_level() {
        assert_eq!(names(&["north", "North", "NORTH.", "Ｎｏｒｔｈ", "south"]), ["NORTH.", "south"]);
        assert_eq!(names(&["Zu\u{308}rich", "Zürich", "Bern"]), ["Bern", "Zürich"]);
        assert_eq!(names(&["3", "3.0", "03", "4"]), ["03", "4"]);
        assert_eq!(names(&["2024-01-31", "2024-01-31T00:00:00", "2024-02-01"]), ["2024-01-31", "2024-02-01"]);
    }

    #[test]
    fn labels_that_differ_on_purpose_stay_apart() {
        let cases: [&[&str]; 4] =
            [&["AA", "Aa", "aa"], &["MM", "mM", "nM"], &["12345678901234567", "12345678901234568"], &["-1", "1-"]];
        for spellings in cases {
            assert_eq!(names(spellings), spellings);
        }
    }

    #[test]
    fn a_spelling_finds_the_only_level_that_it_is_like() {
        let levels = ["False", "North", "True", "north", "south"].map(String::from);
        let mut index = Index::new(&levels);
        assert_eq!(index.exactly("north"), Some(3));
        assert_eq!(["NORTH", "SOUTH", "1", "false"].map(|text| index.like(text)), [None, Some(4), Some(2), Some(0)]);
    }
}
