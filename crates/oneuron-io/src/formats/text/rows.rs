//! The rows in one piece of a text.

use csv::ByteRecord;
use oneuron::Order;

use super::BlankRows;
use super::layout::is_comment;
use super::pattern::{Class, Likeness, Shape};
use super::records::{Dialect, Record, text_of};
use crate::cells::{Cells, Wanted};
use crate::column::{Kind, excerpt, number, time};
use crate::error::{Fault, fault};

/// The first words of a last row that sums up the others.
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "sum", "mean", "average", "summe", "gesamt"];

/// Which cells of a column are plain values. All the others are kept as spellings.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Plain {
    WithPoint,
    WithComma,
    /// Numbers with neither mark, while it is not known which is the decimal one.
    Whole,
    IsoDate,
    Nothing,
}

impl Plain {
    fn value(self, cell: &[u8]) -> Option<f64> {
        let cell = cell.trim_ascii();
        match self {
            Self::WithPoint => number::plain(cell),
            Self::WithComma => number::plain_with_comma(cell),
            Self::Whole => number::plain(cell).filter(|_| !cell.contains(&b'.')),
            Self::IsoDate => time::iso_date(str::from_utf8(cell).ok()?),
            Self::Nothing => None,
        }
    }
}

/// All that is needed to read any piece of the rows.
pub(super) struct Parser<'a> {
    pub dialect: Dialect,
    pub pattern: &'a Shape,
    pub header: Option<&'a ByteRecord>,
    /// Each wanted column, with its plain values.
    pub columns: Vec<(Wanted, Plain)>,
    pub blank_rows: BlankRows,
}

pub(super) struct Piece {
    pub cells: Cells,
    /// The first line that is no row. No row may follow it.
    pub end: Option<End>,
    /// The number of comments and repeated headers.
    pub passed_over: usize,
    /// Each row that starts as a row of totals does, with its line and its word.
    pub totals: Vec<(usize, usize, &'static str)>,
}

pub(super) struct End {
    pub line: usize,
    pub excerpt: String,
    /// Whether another table has begun, so that the rest of the text does not matter.
    pub is_final: bool,
}

impl End {
    pub fn interruption(&self) -> Fault {
        let Self { line, excerpt, .. } = self;
        fault!("line {line}, `{excerpt}`, is no row, but has rows above and below it; remove it, or give `--skip`")
    }
}

/// What a record is.
enum Role {
    Row,
    Blank,
    PassedOver,
    /// The names of another table.
    Header,
    Other,
}

impl Parser<'_> {
    fn width(&self) -> usize {
        self.pattern.0.len()
    }

    pub fn piece(&self, text: &[u8], first_line: usize) -> Result<Piece, Fault> {
        let cells = Cells::new(Vec::with_capacity(text.len() / 16), self.columns.len(), Order::RowMajor);
        let mut piece = Piece { cells, end: None, passed_over: 0, totals: Vec::new() };
        let rest = self.plain_rows(text, first_line, &mut piece.cells);
        let first_line = first_line + piece.cells.rows();
        let mut follows_a_gap = false;
        let mut values = Vec::new();
        self.dialect.records(rest, |Record { cells, line, is_open, .. }| {
            let line = first_line + line;
            if is_open {
                return Err(fault!("line {line} opens a quote that is never closed"));
            }
            values.clear();
            values.extend(self.columns.iter().map(|(wanted, plain)| plain.value(cells.get(wanted.place)?)));
            // A row with all its numbers needs no closer look.
            let mut needed =
                self.columns.iter().zip(&values).filter(|((_, plain), _)| *plain != Plain::Nothing).peekable();
            let is_sound = needed.peek().is_some() && needed.all(|(_, value)| value.is_some());
            let is_row = is_sound && cells.len() == self.width() && piece.end.is_none() && !self.is_header(cells);
            let role = if is_row { Role::Row } else { self.role(cells, follows_a_gap, piece.end.is_some()) };
            follows_a_gap = matches!(role, Role::Blank | Role::Other);
            match (role, &mut piece.end) {
                (Role::Row, Some(end)) => return Err(end.interruption()),
                (Role::Row, None) => self.push(cells, &values, line, &mut piece)?,
                (Role::Blank, None) if self.is_blank_row(cells) => {
                    piece.cells.values.extend(values.iter().map(|_| f64::NAN))
                }
                (Role::Blank, _) => {}
                (Role::PassedOver, _) => piece.passed_over += 1,
                (role @ (Role::Header | Role::Other), end) => {
                    let is_final = matches!(role, Role::Header);
                    end.get_or_insert_with(|| End { line, excerpt: first_words(cells), is_final }).is_final = is_final;
                    return Ok(!is_final);
                }
            }
            Ok(true)
        })?;
        for (k, _) in self.columns.iter().enumerate().filter(|(_, (_, plain))| *plain == Plain::IsoDate) {
            piece.cells.columns.entry(k).or_default().kind = Some(Kind::Date);
        }
        Ok(piece)
    }

    fn is_header(&self, cells: &ByteRecord) -> bool {
        // One that only numbers the columns could as well be a row.
        let has_a_name = || cells.iter().any(|cell| Class::of(cell) == Class::Word);
        self.header.is_some_and(|header| header.as_slice() == cells.as_slice() && self.width() > 1 && has_a_name())
    }

    fn is_blank_row(&self, cells: &ByteRecord) -> bool {
        self.blank_rows == BlankRows::Kept && cells.len().max(1) >= self.width()
    }

    fn role(&self, cells: &ByteRecord, follows_a_gap: bool, has_ended: bool) -> Role {
        let shape = Shape::of(cells);
        if shape.filled() == 0 {
            return Role::Blank;
        }
        let fits = shape.fits(self.width());
        let is_like = self.pattern.admits(&shape);
        if self.is_header(cells) && !has_ended || is_comment(cells, &shape) && !(fits && is_like) {
            return Role::PassedOver;
        }
        let is_full = shape.filled() >= self.pattern.filled();
        let has_only_words = shape.count(Class::Word) == shape.filled() && shape.filled() > 1;
        if follows_a_gap && !is_like && is_full && has_only_words {
            return Role::Header;
        }
        let Likeness { values, words, .. } = self.pattern.compare(&shape);
        let is_row = match self.has_misplaced_word(&shape) {
            _ if has_ended => fits && words == 0 && 2 * values > self.pattern.count(Class::Value),
            // A remark below the table may hold a number.
            true if follows_a_gap && values <= 1 => false,
            true => is_like || fits && is_full,
            false => is_like || fits,
        };
        if is_row { Role::Row } else { Role::Other }
    }

    /// Whether a record has a word where a value is wanted, or where the table has nothing.
    fn has_misplaced_word(&self, shape: &Shape) -> bool {
        let has_word = |place: usize| shape.0.get(place) == Some(&Class::Word);
        let of_values =
            self.columns.iter().filter(|(wanted, _)| !wanted.as_text && self.pattern.0[wanted.place] == Class::Value);
        let margin = self.pattern.0.iter().take_while(|&&class| class == Class::Empty).count();
        of_values.map(|(wanted, _)| wanted.place).chain(0..margin).any(has_word)
    }

    fn push(&self, record: &ByteRecord, values: &[Option<f64>], line: usize, piece: &mut Piece) -> Result<(), Fault> {
        let width = self.width();
        if record.len() != width && !Shape::of(record).fits(width) {
            return Err(fault!("line {line} has {} cell(s), but the table has {width}", record.len()));
        }
        let row = piece.cells.rows();
        for (k, ((wanted, _), value)) in self.columns.iter().zip(values).enumerate() {
            piece.cells.values.push(value.unwrap_or(f64::NAN));
            if value.is_none() && !record[wanted.place].is_empty() {
                piece.cells.columns.entry(k).or_default().spell(row, &text_of(&record[wanted.place]), line);
            }
        }
        if let Some(word) = self.totals_word(record) {
            piece.totals.push((row, line, word));
        }
        Ok(())
    }

    /// The word that starts a row of totals, unless it stands in a column that is known to hold labels.
    fn totals_word(&self, record: &ByteRecord) -> Option<&'static str> {
        let (place, cell) = record.iter().map(<[u8]>::trim_ascii).enumerate().find(|(_, cell)| !cell.is_empty())?;
        let word = TOTALS.into_iter().find(|word| cell.trim_suffix(b":").eq_ignore_ascii_case(word.as_bytes()))?;
        (!self.columns.iter().any(|(wanted, _)| wanted.place == place && wanted.as_text)).then_some(word)
    }

    /// Reads lines for as long as they hold only finite numbers and bare labels, each of which shows where its cell ends.
    /// Gives the rest.
    fn plain_rows<'t>(&self, text: &'t [u8], first_line: usize, cells: &mut Cells) -> &'t [u8] {
        let width = self.width();
        let mut is_label = vec![false; width];
        self.columns.iter().for_each(|(wanted, _)| is_label[wanted.place] |= wanted.as_text);
        let numbers = || self.columns.iter().filter(|(wanted, _)| !wanted.as_text);
        let is_plain = |(wanted, plain): &(Wanted, Plain)| *plain == Plain::WithPoint && !is_label[wanted.place];
        if numbers().count() == 0 || !numbers().all(is_plain) {
            return text;
        }
        let ends_label = |byte: &u8| *byte == self.dialect.delimiter || *byte == b'"' || byte.is_ascii_control();
        let mut values = vec![f64::NAN; width];
        let mut labels: Vec<&[u8]> = vec![&[]; width];
        let as_text = self.columns.iter().enumerate().filter(|(_, (wanted, _))| wanted.as_text);
        let mut of_labels: Vec<Labels> =
            as_text.map(|(column, (wanted, _))| Labels { column, place: wanted.place, runs: Vec::new() }).collect();
        let mut rest = text;
        'rows: for row in 0.. {
            let mut line = rest;
            for j in 0..width {
                let length = if is_label[j] {
                    labels[j] = &line[..line.iter().position(ends_label).unwrap_or(line.len())];
                    labels[j].len()
                } else {
                    let (value, length) = fast_float2::parse_partial::<f64, _>(line).unwrap_or_default();
                    values[j] = value;
                    if value.is_finite() { length } else { 0 }
                };
                line = match &line[length..] {
                    _ if length == 0 => break 'rows,
                    [mark, after @ ..] if j + 1 < width && *mark == self.dialect.delimiter => after,
                    [b'\n', after @ ..] | [b'\r', b'\n', after @ ..] | after @ [] if j + 1 == width => after,
                    _ => break 'rows,
                };
            }
            let is_name = |place: usize| self.header.is_some_and(|header| header.get(place) == Some(labels[place]));
            if of_labels.iter().any(|column| is_name(column.place)) {
                break;
            }
            cells.values.extend(self.columns.iter().map(|(wanted, _)| values[wanted.place]));
            for column in &mut of_labels {
                column.push(row, labels[column.place]);
            }
            rest = line;
        }
        for column in of_labels {
            column.spell(cells, first_line);
        }
        rest
    }
}

/// The bare labels of one column. They are decoded once for each run of equal ones.
struct Labels<'t> {
    /// Its number among the wanted columns, and its place in a line.
    column: usize,
    place: usize,
    /// The first row of each run, with its label.
    runs: Vec<(usize, &'t [u8])>,
}

impl<'t> Labels<'t> {
    fn push(&mut self, row: usize, label: &'t [u8]) {
        if self.runs.last().is_none_or(|&(_, last)| last != label) {
            self.runs.push((row, label));
        }
    }

    fn spell(self, cells: &mut Cells, first_line: usize) {
        let ends = self.runs.iter().skip(1).map(|&(row, _)| row).chain([cells.rows()]);
        for (&(row, label), end) in self.runs.iter().zip(ends) {
            cells.columns.entry(self.column).or_default().spell_run(row..end, &text_of(label), first_line + row);
        }
    }
}

fn first_words(cells: &ByteRecord) -> String {
    let texts: Vec<_> = cells.iter().map(text_of).filter(|text| !text.is_empty()).take(8).collect();
    excerpt(&texts.join(" "))
}
