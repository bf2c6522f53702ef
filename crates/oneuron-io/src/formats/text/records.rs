//! Text into records, and records into cells.

use std::borrow::Cow;
use std::io::Read;

use csv::{ByteRecord, ReaderBuilder};

use super::Stream;
use crate::column::trimmed;
use crate::error::{Fault, fault};

/// The most bytes in a record.
const LONGEST_RECORD: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
    line_break: u8,
}

/// A record, and where it starts.
pub(super) struct Record<'a> {
    /// None for an empty line.
    pub cells: &'a ByteRecord,
    pub offset: usize,
    /// The line breaks before it.
    pub line: usize,
    /// Whether it has a quote that is never closed, and so has swallowed the lines after it.
    pub is_open: bool,
}

impl Dialect {
    pub fn new(delimiter: u8, head: &[u8]) -> Self {
        Self { delimiter, line_break: if head.contains(&b'\n') || !head.contains(&b'\r') { b'\n' } else { b'\r' } }
    }

    pub fn line_breaks(self, text: &[u8]) -> usize {
        memchr::memchr_iter(self.line_break, text).count()
    }

    /// Gives each record to `visit`, for as long as that returns true.
    pub fn records(self, text: &[u8], mut visit: impl FnMut(Record) -> Result<bool, Fault>) -> Result<(), Fault> {
        // A reader takes as long to build as hundreds of numbers take to parse.
        if text.is_empty() {
            return Ok(());
        }
        let is_aligned = self.delimiter == b' ';
        let text = self.regular(text);
        let mut reader =
            ReaderBuilder::new().delimiter(self.delimiter).has_headers(false).flexible(true).from_reader(&*text);
        let mut cells = ByteRecord::new();
        let mut filled = ByteRecord::new();
        let mut offset = 0;
        let mut line = 0;
        while offset < text.len() {
            // The reader passes over empty lines in silence.
            if let Some(length) =
                [&b"\r\n"[..], b"\n", b"\r"].iter().find(|it| text[offset..].starts_with(it)).map(|it| it.len())
            {
                cells.clear();
                if !visit(Record { cells: &cells, offset, line, is_open: false })? {
                    break;
                }
                line += self.line_breaks(&text[offset..offset + length]);
                offset += length;
                continue;
            }
            if !reader.read_byte_record(&mut cells).map_err(|cause| fault!("{cause}"))? {
                break;
            }
            if is_aligned {
                filled.clear();
                cells.iter().filter(|cell| !cell.is_empty()).for_each(|cell| filled.push_field(cell));
            }
            let mut end = reader.position().byte() as usize;
            let is_open = end == text.len()
                && !text.trim_ascii_end().ends_with(b"\"")
                && cells.iter().next_back().is_some_and(|last| last.contains(&self.line_break));
            if !visit(Record { cells: if is_aligned { &filled } else { &cells }, offset, line, is_open })? {
                break;
            }
            // It also stops between the two bytes of a Windows line break.
            end += usize::from(text[..end].ends_with(b"\r") && text.get(end) == Some(&b'\n'));
            line += self.line_breaks(&text[offset..end]);
            offset = end;
        }
        Ok(())
    }

    /// The text as the reader needs it, with every byte count kept.
    fn regular(self, original: &[u8]) -> Cow<'_, [u8]> {
        let mut text = Cow::from(original);
        if self.delimiter == b' ' {
            memchr::memchr_iter(b'\t', original).for_each(|at| text.to_mut()[at] = b' ');
            return text;
        }
        // A quote opens a cell only at its very start, so a space before it moves inside.
        for at in memchr::memmem::find_iter(original, &[self.delimiter, b' ', b'"']) {
            if original.get(at + 3) != Some(&b'"') {
                text.to_mut().swap(at + 1, at + 2);
            }
        }
        text
    }

    /// The length of the whole records at the start of a text, which may be cut anywhere.
    fn whole_records(self, text: &[u8]) -> Result<usize, Fault> {
        let Some(last_break) = memchr::memrchr(self.line_break, text) else { return Ok(0) };
        let lines = &text[..=last_break];
        let Some(last_quote) = memchr::memrchr(b'"', lines) else { return Ok(lines.len()) };
        // A lone quote within a cell closes it, or is a mark for inches. Either way, no quote is open after it.
        let before = last_quote.checked_sub(1).map(|at| lines[at]);
        if before.is_some_and(|byte| ![b'"', b'\n', b'\r', b'\t', b' ', self.delimiter].contains(&byte)) {
            return Ok(lines.len());
        }
        let mut last_start = 0;
        self.records(lines, |record| {
            last_start = record.offset;
            Ok(true)
        })?;
        Ok(last_start)
    }
}

/// A stream that is taken in pieces of whole records.
pub(super) struct Pieces {
    stream: Stream,
    /// What has been read and not yet taken.
    pub held: Vec<u8>,
    pub has_ended: bool,
}

impl Pieces {
    pub fn new(stream: Stream) -> Self {
        Self { stream, held: Vec::new(), has_ended: false }
    }

    /// Reads until so many bytes are held, or the stream ends.
    pub fn hold(&mut self, length: usize) -> Result<(), Fault> {
        let lacking = length.saturating_sub(self.held.len());
        if !self.has_ended {
            self.held.reserve(lacking);
            self.has_ended = (&mut self.stream).take(lacking as u64).read_to_end(&mut self.held)? < lacking;
        }
        Ok(())
    }

    /// The whole records among those that are held. Empty lines at the end of the stream are no records.
    pub fn whole(&self, dialect: Dialect) -> Result<&[u8], Fault> {
        let length = match self.has_ended {
            true => self.held.iter().rposition(|byte| !b"\r\n\x1a\0".contains(byte)).map_or(0, |last| last + 1),
            false => dialect.whole_records(&self.held)?,
        };
        Ok(&self.held[..length])
    }

    /// About `length` bytes of whole records, or none at the end of the stream.
    pub fn next(&mut self, dialect: Dialect, mut length: usize) -> Result<Vec<u8>, Fault> {
        loop {
            self.hold(length)?;
            let whole = self.whole(dialect)?.len();
            if whole > 0 || self.has_ended {
                let rest = self.held.split_off(whole);
                return Ok(std::mem::replace(&mut self.held, rest));
            } else if self.held.len() > LONGEST_RECORD {
                return Err(too_long());
            }
            length = 2 * self.held.len();
        }
    }
}

pub(super) fn too_long() -> Fault {
    fault!("a line is longer than {} MB, or a quote is never closed", LONGEST_RECORD >> 20)
}

/// Bytes as text. Those that are not UTF-8 are Windows-1252, of which the start of the file gave no sign.
pub(crate) fn decoded(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}

/// The text of a cell, without its padding.
pub(super) fn text_of(cell: &[u8]) -> Cow<'_, str> {
    match decoded(if cell == b" \"\"" { &[] } else { cell }) {
        Cow::Borrowed(text) => trimmed(text).into(),
        Cow::Owned(text) => trimmed(&text).to_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_never_cut_inside_a_cell() {
        let text = "1,5\" pipe\n2,\"two\nlines\"\n3,\"\"\n4,\"say \"\"a\n\"\"\"\r\n\n5,\"\n\"\n6,end\n".as_bytes();
        let dialect = Dialect::new(b',', text);
        let mut starts = vec![text.len()];
        let visit = |record: Record| {
            starts.push(record.offset);
            Ok(true)
        };
        dialect.records(text, visit).unwrap();
        assert_eq!(starts.len(), 8);
        for cut in 0..=text.len() {
            assert!(starts.contains(&dialect.whole_records(&text[..cut]).unwrap()), "{cut}");
        }
    }
}
