//! What the head of a text shows: its encoding, its delimiter, and how each column writes its values.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16LE, WINDOWS_1252};

use super::layout::Layout;
use super::pattern::Shape;
use super::records::{Dialect, Pieces, text_of, too_long};
use super::rows::Plain;
use crate::Reading;
use crate::column::{Convention, Kind, Notation, Sense, number};
use crate::error::{Fault, fault};
use crate::header::Sought;

/// The delimiters, each of which wins a tie with those after it, since a comma may be a decimal one.
const DELIMITERS: [u8; 5] = *b"\t;,| ";
/// The bytes in which a bare table is sought, and those in which a table among other things is.
pub(super) const SHORT_HEAD: usize = 1 << 14;
const LONG_HEAD: usize = 1 << 20;
/// The head grows until it has so many lines, or at least three in so many bytes.
const MIN_LINES: usize = 16;
const WIDE_HEAD: usize = 1 << 23;
const WIDEST_HEAD: usize = 1 << 28;
/// A file with NULs is no text if it has less than one value in so many bytes.
const BYTES_PER_VALUE: usize = 256;

pub(super) fn encoding(head: &[u8]) -> &'static Encoding {
    if matches!(head, [1..=255, 0, 1..=255, 0, ..]) {
        return UTF_16LE;
    } else if str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none()) {
        return UTF_8;
    }
    // Lone letters such as µ tell a detector too little. A word in another script is a run of them.
    if !head.windows(3).any(|bytes| bytes.iter().all(|byte| !byte.is_ascii())) {
        return WINDOWS_1252;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, false);
    detector.guess(None, Utf8Detection::Deny)
}

/// The layout under the delimiter that shows the most sought names, and then the most values.
pub(super) fn layout(pieces: &mut Pieces, reading: &Reading, sought: &Sought) -> Result<Layout, Fault> {
    let mut best = best_layout(pieces, SHORT_HEAD, reading, sought)?;
    if !pieces.has_ended && best.as_ref().is_none_or(|layout| !layout.is_bare) {
        best = best_layout(pieces, LONG_HEAD, reading, sought)?;
    }
    let is_binary =
        |layout: &Layout| layout.names_found == 0 && layout.values * BYTES_PER_VALUE < pieces.held.len().max(1);
    if pieces.held.contains(&0) && best.as_ref().is_none_or(is_binary) {
        return Err(fault!("this is no table: oneuron reads delimited text, workbooks, Parquet, Arrow, NPY and NPZ"));
    }
    best.ok_or_else(|| fault!("the table has no rows"))
}

fn best_layout(
    pieces: &mut Pieces,
    length: usize,
    reading: &Reading,
    sought: &Sought,
) -> Result<Option<Layout>, Fault> {
    pieces.hold(length)?;
    while !pieces.has_ended {
        let lines = Dialect::new(b',', &pieces.held).line_breaks(&pieces.held);
        match pieces.held.len() {
            _ if lines >= MIN_LINES => break,
            WIDE_HEAD.. if lines >= 3 => break,
            WIDEST_HEAD.. => return Err(too_long()),
            held => pieces.hold(held + held.min(WIDE_HEAD))?,
        }
    }
    let occurs = |mark: &u8| *mark == b',' || memchr::memchr(*mark, &pieces.held).is_some();
    let delimiters =
        reading.delimiter.map_or_else(|| DELIMITERS.into_iter().filter(occurs).collect(), |given| vec![given]);
    let merit = |layout: &Layout| {
        // Spaces also stand within dates and labels, so they must give twice the values.
        let weight = if layout.dialect.delimiter == b' ' { 1 } else { 2 };
        let has_columns = layout.pattern.0.len() > 1 && weight == 2;
        (layout.names_found, weight * layout.values, has_columns)
    };
    let mut best: Option<Layout> = None;
    for delimiter in delimiters {
        let dialect = Dialect::new(delimiter, &pieces.held);
        let layout = Layout::find(pieces.whole(dialect)?, dialect, reading.header, sought)?;
        if layout.as_ref().map(merit) > best.as_ref().map(merit) {
            best = layout;
        }
    }
    Ok(best)
}

/// What the first rows show of one column.
#[derive(Clone, Default)]
struct Sample {
    /// The kind of its first value.
    kind: Option<Kind>,
    /// The decimal mark, once a number has shown it.
    mark: Option<Convention>,
    has_commas: bool,
    has_units: bool,
    /// The values less the words.
    balance: i32,
}

impl Sample {
    fn add(&mut self, cell: &[u8]) {
        let is_settled = self.kind.is_some() && (self.mark.is_some() || !cell.contains(&b'.'));
        if is_settled && number::plain(cell).is_some() {
            self.balance += 1;
            return;
        }
        let text = text_of(cell);
        match Sense::of(&text) {
            Sense::Value(kind, readings) => {
                self.balance += 1;
                if [*self.kind.get_or_insert(kind), kind] == [Kind::Number; 2] {
                    self.mark = self.mark.or(readings.evidence());
                    self.has_commas |= cell.contains(&b',');
                }
            }
            Sense::Word => {
                self.balance -= 1;
                self.has_units |= number::with_unit(&text).is_some();
            }
            _ => {}
        }
    }

    /// The kind of its values, if it is a column of bare values.
    fn plain_kind(&self) -> Option<Kind> {
        self.kind.filter(|_| self.balance >= 0 && !self.has_units)
    }
}

/// The plain values of each column, from the first `rows`. They also tell the `notation` the decimal mark of the file.
pub(super) fn plain_values(rows: &[u8], layout: &Layout, notation: &mut Notation) -> Result<Vec<Plain>, Fault> {
    /// More rows would seldom show more, and the end of the reading settles what these leave open.
    const MAX_ROWS: usize = 200;
    let mut samples = vec![Sample::default(); layout.pattern.0.len()];
    let mut count = 0;
    layout.dialect.records(rows, |record| {
        if record.cells.len() >= samples.len() && layout.pattern.admits(&Shape::of(record.cells)) {
            samples.iter_mut().zip(record.cells).for_each(|(sample, cell)| sample.add(cell));
            count += 1;
        }
        Ok(count < MAX_ROWS)
    })?;
    let numeric = || samples.iter().filter(|sample| sample.plain_kind() == Some(Kind::Number));
    let is_shown = |mark: Convention| numeric().any(|sample| sample.mark == Some(mark));
    let of_file = match (is_shown(Convention::POINT), is_shown(Convention::COMMA)) {
        (true, false) => Some(Convention::POINT),
        (false, true) => Some(Convention::COMMA),
        (false, false) if notation.has_semicolons && numeric().any(|sample| sample.has_commas) => {
            Some(Convention::COMMA)
        }
        _ => None,
    };
    notation.decimal = notation.decimal.or(of_file);
    let plain = |sample: &Sample| match (sample.plain_kind(), sample.mark.or(notation.decimal)) {
        (Some(Kind::Number), Some(Convention::COMMA)) => Plain::WithComma,
        (Some(Kind::Number), None) if notation.has_semicolons => Plain::Whole,
        (Some(Kind::Number), _) => Plain::WithPoint,
        (Some(Kind::Date), _) => Plain::IsoDate,
        _ => Plain::Nothing,
    };
    Ok(samples.iter().map(plain).collect())
}
