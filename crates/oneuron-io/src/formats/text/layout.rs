//! Where the table lies in a text: it is the longest run of like rows, with its names just above it.

use std::collections::BTreeMap;

use csv::ByteRecord;

use super::pattern::{Class, Run, Shape};
use super::records::{Dialect, text_of};
use crate::error::Fault;
use crate::header::{Header, Sought};

/// A record in the head of a text.
struct Line {
    offset: usize,
    shape: Shape,
    is_comment: bool,
}

/// The head of a text, split with one delimiter.
struct Head<'a> {
    text: &'a [u8],
    dialect: Dialect,
    lines: Vec<Line>,
}

pub(super) struct Layout {
    pub dialect: Dialect,
    pub header: Header,
    /// The record of the header, which may come again among the rows.
    pub header_record: Option<ByteRecord>,
    /// The usual class of each column.
    pub pattern: Shape,
    /// Where the rows begin in the text.
    pub body: usize,
    /// Where the lines between the header and the rows begin, if there are any.
    pub annotations: Option<usize>,
    /// The number of sought names in the header.
    pub names_found: usize,
    /// The number of values in the longest run.
    pub values: usize,
    /// Whether the text seems to be only the table.
    pub is_bare: bool,
}

/// A line that may be the header, with the names that it would give.
struct Candidate {
    line: usize,
    names: Vec<String>,
    found: usize,
}

impl Layout {
    /// Finds the table in the `text`, or gives `None` if that has nothing in it. The caller may say if it `has_header`.
    pub fn find(
        text: &[u8],
        dialect: Dialect,
        has_header: Option<bool>,
        sought: &Sought,
    ) -> Result<Option<Self>, Fault> {
        let head = Head::new(text, dialect)?;
        let Some(run) = head.longest_run(sought)? else { return Ok(None) };
        let mut pattern = run.pattern();
        let top = head.lines.iter().position(|line| line.shape.filled() > 0).unwrap_or(0);
        let candidate = match has_header {
            Some(true) => Some(head.candidate(top, &pattern, sought)?),
            Some(false) => None,
            None => head.header(&run, &pattern, sought)?,
        };
        let mut layout = Self {
            dialect,
            header: Header::numbered(pattern.0.len()),
            header_record: None,
            pattern: Shape(Vec::new()),
            body: 0,
            annotations: None,
            names_found: 0,
            values: run.values(),
            is_bare: run.first <= top + 1 && head.lines[run.first].shape.0.len() <= pattern.0.len() + 1,
        };
        let mut first_row = top;
        if let Some(Candidate { line, names, found }) = candidate {
            pattern.0.resize(names.len(), Class::Empty);
            let between = head.between(line, &pattern);
            first_row = between.last().unwrap_or(&line) + 1;
            layout.header = Header::named(names);
            layout.header.row_labels.retain(|&j| pattern.0[j] != Class::Empty);
            layout.header.units =
                between.first().map(|&line| head.units(line, &pattern)).transpose()?.unwrap_or_default();
            layout.annotations = between.first().map(|&line| head.lines[line].offset);
            layout.header_record = Some(head.record(line)?);
            layout.names_found = found;
        } else if has_header.is_none() {
            first_row = (0..run.first).find(|&k| head.may_be_first_row(k, &pattern)).unwrap_or(run.first);
        }
        layout.body = head.lines.get(first_row).map_or(text.len(), |line| line.offset);
        layout.pattern = pattern;
        Ok(Some(layout))
    }
}

impl<'a> Head<'a> {
    fn new(text: &'a [u8], dialect: Dialect) -> Result<Self, Fault> {
        let mut lines = Vec::new();
        dialect.records(text, |record| {
            let shape = Shape::of(record.cells);
            lines.push(Line { offset: record.offset, is_comment: is_comment(record.cells, &shape), shape });
            Ok(true)
        })?;
        Ok(Self { text, dialect, lines })
    }

    fn record(&self, line: usize) -> Result<ByteRecord, Fault> {
        let end = self.lines.get(line + 1).map_or(self.text.len(), |next| next.offset);
        let mut cells = ByteRecord::new();
        self.dialect.records(&self.text[self.lines[line].offset..end], |record| {
            cells.clone_from(record.cells);
            Ok(false)
        })?;
        Ok(cells)
    }

    /// Blank lines do not end a run, and comments neither end one nor make one, unless all the lines begin with `#`.
    fn runs(&self) -> Vec<Run> {
        let filled = || self.lines.iter().enumerate().filter(|(_, line)| line.shape.filled() > 0);
        let has_other_values = filled().any(|(_, line)| !line.is_comment && line.shape.count(Class::Value) > 0);
        let mut runs: Vec<Run> = Vec::new();
        for (k, line) in filled().filter(|(_, line)| !line.is_comment || !has_other_values) {
            if !runs.last_mut().is_some_and(|run| run.try_add(&line.shape)) {
                runs.push(Run::new(k, &line.shape));
            }
        }
        runs
    }

    /// The longest run. If one stands under the sought names, it is the longest of that width from there on.
    fn longest_run(&self, sought: &Sought) -> Result<Option<Run>, Fault> {
        /// The lines in which the names of a run are sought, since units and blank lines may come between.
        const ABOVE: usize = 4;
        let mut runs = self.runs();
        let mut named = None;
        let mut best = (0, Vec::new(), (0, 0));
        for (k, run) in runs.iter().enumerate().filter(|(_, run)| run.values() > 0 && runs.len() > 2) {
            let pattern = run.pattern();
            let above = run.first.saturating_sub(ABOVE)..run.first;
            for line in above.filter(|&line| self.lines[line].shape.count(Class::Value) == 0) {
                let Candidate { names, found, .. } = self.candidate(line, &pattern, sought)?;
                let is_better =
                    found > best.0 || found == best.0 && found > 0 && best.1 != names && run.size() > best.2;
                if is_better && names.len() == pattern.0.len() {
                    named = Some(k);
                    best = (found, names, run.size());
                }
            }
        }
        if let Some(k) = named {
            let width = |run: &Run| self.lines[run.first].shape.0.len();
            let named_width = width(&runs[k]);
            runs = runs.into_iter().skip(k).filter(|run| width(run) == named_width).collect();
        }
        Ok(runs.into_iter().rev().max_by_key(Run::size))
    }

    /// The line above the run that has the most of the sought names, or else the nearest that looks like a header.
    fn header(&self, run: &Run, pattern: &Shape, sought: &Sought) -> Result<Option<Candidate>, Fault> {
        let has_values = pattern.count(Class::Value) > 0;
        // A table of labels alone has its header within the run.
        let is_full = |k: &usize| self.lines[*k].shape.filled() == pattern.filled();
        let last =
            if has_values { run.first } else { (run.first..self.lines.len()).find(is_full).unwrap_or(run.first) };
        let mut candidates = Vec::new();
        for k in 0..=last {
            // For a caller who asks for `y`, a first line of `0,1` is the start of a curve.
            let may_be_numbered = k == last && (pattern.0.len() > 2 || !sought.contains("y"));
            let is_numbered = may_be_numbered && self.numbers_the_columns(k)?;
            if self.lines[k].shape.count(Class::Word) > 0 || k == last {
                let candidate = self.candidate(k, pattern, sought)?;
                if is_numbered || k == last && !has_values || self.is_plausible(&candidate, pattern) {
                    candidates.push(candidate);
                }
            }
        }
        let has_only_words = |it: &Candidate| self.lines[it.line].shape.count(Class::Value) == 0;
        let best = (0..candidates.len()).max_by_key(|&k| (candidates[k].found, has_only_words(&candidates[k])));
        let Some(mut best) = best else { return Ok(None) };
        if best > 0 && candidates[best].is_units_of(&candidates[best - 1]) {
            best -= 1;
        }
        // Files that were joined repeat their header.
        let first = candidates.iter().position(|it| it.names == candidates[best].names).unwrap_or(best);
        Ok(Some(candidates.swap_remove(first)))
    }

    fn candidate(&self, line: usize, pattern: &Shape, sought: &Sought) -> Result<Candidate, Fault> {
        let width = pattern.0.len();
        let mut names: Vec<String> = self.record(line)?.iter().map(|cell| text_of(cell).into()).collect();
        while names.len() > width && names.pop_if(|name| name.is_empty()).is_some() {}
        if names.len() > width && self.dialect.delimiter == b' ' {
            // A unit in brackets belongs to the name before it.
            names.dedup_by(|unit, name| is_bracketed(unit).then(|| *name = format!("{name} {unit}")).is_some());
        }
        // As in NumPy's `# x y`, and in NIST's `Data: y x`.
        if names.len() == width + 1 && (names[0] == "#" || names[0].ends_with(':')) {
            names.remove(0);
        } else if let Some(first) = names.first_mut().filter(|first| first.len() > 1 && first.starts_with('#')) {
            *first = first[1..].trim_start().into();
        }
        // An equation may have the name of a column in it.
        let found = if names.iter().any(|name| name == "=") { 0 } else { sought.count_among(&names) };
        // R's write.table gives its row names no header at all.
        let is_quoted = self.lines.get(line + 1).is_some_and(|next| self.text[next.offset] == b'"');
        if names.len() + 1 == width && (is_quoted || found > 0 && pattern.0[0] == Class::Word) {
            names.insert(0, String::new());
        }
        Ok(Candidate { line, names, found })
    }

    fn is_plausible(&self, candidate: &Candidate, pattern: &Shape) -> bool {
        let Candidate { line, names, found } = candidate;
        let Line { shape, is_comment, .. } = &self.lines[*line];
        let is_row = pattern.is_matched_by(shape);
        let fits = names.len() == pattern.0.len() || names.len() > pattern.0.len() && self.dialect.delimiter != b' ';
        let between = self.between(*line, pattern);
        if *found > 0 {
            // A header of another width is a fault to report, and no title.
            let is_faulty = between.is_empty() && !is_comment && names.len() < 2 * pattern.0.len();
            return fits || is_faulty;
        }
        let is_setting = names[0].ends_with(':') && shape.count(Class::Value) > 0;
        let is_remark = *is_comment && pattern.0.len() == 1;
        // Row labels need no name.
        let unnamed =
            names.iter().zip(&pattern.0).skip(1).filter(|(name, class)| name.is_empty() && **class != Class::Empty);
        let is_full = 2 * unnamed.count() < pattern.filled();
        let is_near = between.iter().all(|&k| self.lines[k].shape.fits(pattern.0.len()));
        // The last columns may have names and no values.
        let below = self.lines.get(line + 1).map_or(0, |next| next.shape.0.len());
        !is_row
            && shape.count(Class::Word) > 0
            && (names.len() == pattern.0.len() || fits && names.len() == below)
            && is_full
            && is_near
            && !is_setting
            && !is_remark
    }

    /// Whether a line is the header that pandas gives to columns without names: 0, 1, 2 and so on.
    fn numbers_the_columns(&self, line: usize) -> Result<bool, Fault> {
        let record = self.record(line)?;
        let names = || record.iter().skip(usize::from(record.get(0) == Some(b"")));
        Ok(names().count() > 1 && names().enumerate().all(|(k, name)| name == k.to_string().as_bytes()))
    }

    /// The lines between a header and the first row, apart from blank ones and comments.
    fn between(&self, header: usize, pattern: &Shape) -> Vec<usize> {
        let filled = (header + 1..self.lines.len()).filter(|&k| self.lines[k].shape.filled() > 0);
        let is_row = |k: usize| {
            let Line { shape, is_comment, .. } = &self.lines[k];
            pattern.admits(shape) && (!is_comment || shape.fits(pattern.0.len()))
        };
        filled.take_while(|&k| !is_row(k)).filter(|&k| !self.lines[k].is_comment).collect()
    }

    fn may_be_first_row(&self, line: usize, pattern: &Shape) -> bool {
        let Line { shape, is_comment, .. } = &self.lines[line];
        let fits = shape.fits(pattern.0.len());
        let is_all_missing = fits && shape.count(Class::Mark) == shape.filled() && shape.filled() > 0;
        is_all_missing || pattern.is_matched_by(shape) && (fits || !is_comment)
    }

    /// The unit of each column of values, if the line has a cell for each column.
    fn units(&self, line: usize, pattern: &Shape) -> Result<BTreeMap<usize, String>, Fault> {
        let shape = &self.lines[line].shape;
        let mut units = BTreeMap::new();
        if shape.fits(pattern.0.len()) {
            for (j, cell) in self.record(line)?.iter().enumerate().filter(|&(j, _)| shape.0[j] == Class::Word) {
                let text = text_of(cell);
                let unit = if is_bracketed(&text) { text[1..text.len() - 1].trim() } else { &text };
                // A line of dashes is no unit.
                if unit.contains(|letter| !"-=_".contains(letter)) {
                    units.insert(j, unit.into());
                }
            }
        }
        Ok(units)
    }
}

impl Candidate {
    /// Whether this line gives the units of the one just above it: it has no more sought names, and is bracketed or shorter.
    fn is_units_of(&self, above: &Self) -> bool {
        let letters = |it: &Self| it.names.iter().map(String::len).sum::<usize>();
        let is_short = self.found == 0 && letters(self) < letters(above);
        let is_bracketed = self.names.iter().all(|name| name.is_empty() || is_bracketed(name));
        let shares_a_name = self.found > 0 && self.names.iter().zip(&above.names).any(|(unit, name)| unit == name);
        above.line + 1 == self.line && above.found == self.found && (is_bracketed || is_short || shares_a_name)
    }
}

fn is_bracketed(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['[', '(']) && text.ends_with([']', ')'])
}

/// Whether a record starts as a comment does. It is a row all the same if it is like the rows.
pub(super) fn is_comment(cells: &ByteRecord, shape: &Shape) -> bool {
    shape.0.first() == Some(&Class::Word) && cells[0].trim_ascii_start().starts_with(b"#")
}
