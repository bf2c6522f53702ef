//! Delimited text, read as a stream and parsed on all threads.

mod guess;
mod layout;
mod pattern;
mod records;
mod rows;

use std::io::{BufRead, BufReader, Cursor, Read};

use csv::ByteRecord;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use oneuron::{Order, Runner};

use crate::Reading;
use crate::cells::{Cells, Wanted};
use crate::column::{Convention, Notation};
use crate::error::{Fault, fault};
use crate::header::Sought;
use crate::table::{Opened, Source};
use layout::Layout;
use pattern::Shape;
pub(super) use records::decoded;
use records::{Dialect, Pieces};
use rows::{End, Parser, Piece, Plain};

/// The bytes that one thread parses at a time.
const PIECE: usize = 1 << 19;
/// The pieces that are parsed before any is passed on.
const BATCH: usize = 48;

pub(crate) type Stream = Box<dyn Read + Send>;

/// What becomes of a row in which every cell is empty.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BlankRows {
    Skipped,
    Kept,
}

/// A text, from its first row on.
pub(crate) struct Text {
    pieces: Pieces,
    dialect: Dialect,
    pattern: Shape,
    header: Option<ByteRecord>,
    plain: Vec<Plain>,
    first_line: usize,
}

impl Text {
    pub fn open(file: Stream, reading: &Reading, sought: &Sought) -> Result<Opened, Fault> {
        let (stream, encoding) = in_utf8(file, reading)?;
        let mut pieces = Pieces::new(stream);
        let layout = guess::layout(&mut pieces, reading, sought)?;
        let dialect = layout.dialect;
        let mut notation = Notation { is_text: true, has_semicolons: dialect.delimiter == b';', ..reading.notation() };
        let plain = guess::plain_values(&pieces.whole(dialect)?[layout.body..], &layout, &mut notation)?;
        let Layout { header, header_record, pattern, body, annotations, .. } = layout;
        let line_at = |offset: usize| reading.skip + 1 + dialect.line_breaks(&pieces.held[..offset]);
        let first_line = line_at(body);
        let notes = Vec::from_iter(
            annotations.map(|at| format!("Line {} is taken for the units, and not for a row.", line_at(at))),
        );
        pieces.held.drain(..body);

        let delimiter = match dialect.delimiter {
            b',' => "commas".into(),
            b';' => "semicolons".into(),
            b'\t' => "tabs".into(),
            b' ' => "spaces".into(),
            other => format!("`{}`", char::from(other)),
        };
        let decimal = if notation.decimal == Some(Convention::COMMA) { ", with decimal commas" } else { "" };
        let names = if header.is_named { "a header" } else { "no header" };
        let encoding = encoding.name();
        let description =
            format!("{encoding} text separated by {delimiter}{decimal}; {names}, and rows from line {first_line}");
        let text = Self { pieces, dialect, pattern, header: header_record, plain, first_line };
        Ok(Opened { notation, notes, ..Opened::new(header, Source::Text(Box::new(text)), reading, description) })
    }

    /// Parses the wanted columns on all threads, and adds `notes` on the lines that are no rows.
    pub fn read(
        self,
        wanted: &[Wanted],
        blank_rows: BlankRows,
        notes: &mut Vec<String>,
        runner: &Runner,
    ) -> Result<Cells, Fault> {
        let Self { mut pieces, dialect, pattern, header, plain, first_line: mut line } = self;
        let columns =
            wanted.iter().map(|&it| (it, if it.as_text { Plain::Nothing } else { plain[it.place] })).collect();
        let parser = Parser { dialect, pattern: &pattern, header: header.as_ref(), columns, blank_rows };
        let cells = Cells::new(Vec::new(), wanted.len(), Order::RowMajor);
        let mut all = Piece { cells, end: None, passed_over: 0, totals: Vec::new() };
        let mut is_done = false;
        while !is_done && !all.is_final() {
            // Whichever thread is free reads the next piece, while the others parse.
            let texts = (0..BATCH).map(|_| {
                let text = pieces.next(dialect, PIECE)?;
                is_done |= text.is_empty();
                let first_line = line;
                line += dialect.line_breaks(&text);
                Ok((text, first_line))
            });
            let parse = |read: Result<(Vec<u8>, usize), Fault>| {
                let (text, first_line) = read?;
                // A fault counts only if the table has not ended before it.
                Ok::<_, Fault>((!text.is_empty()).then(|| parser.piece(&text, first_line)))
            };
            for piece in runner.map(texts, parse)?.into_iter().flatten() {
                if !all.is_final() {
                    all.append(piece?)?;
                }
            }
        }
        Ok(all.finish(notes))
    }
}

impl Piece {
    fn is_final(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.is_final)
    }

    fn append(&mut self, later: Self) -> Result<(), Fault> {
        self.passed_over += later.passed_over;
        match &mut self.end {
            Some(end) if later.cells.values.iter().any(|value| !value.is_nan()) => Err(end.interruption()),
            Some(end) => {
                end.is_final = later.is_final();
                Ok(())
            }
            None => {
                let rows = self.cells.rows();
                self.totals.extend(later.totals.into_iter().map(|(row, line, word)| (rows + row, line, word)));
                self.end = later.end;
                self.cells.append(later.cells)
            }
        }
    }

    /// The cells without any last rows of totals. A word such as `mean` that starts several rows is a label.
    fn finish(mut self, notes: &mut Vec<String>) -> Cells {
        while let Some((row, line, word)) = self.totals.pop()
            && row > 0
            && row + 1 == self.cells.rows()
            && self.totals.iter().all(|(.., other)| *other != word)
        {
            self.cells.pop();
            notes
                .push(format!("Line {line} starts with `{word}`, so it is taken to sum up the rows, and is left out."));
        }
        if self.passed_over > 0 {
            notes.push(format!(
                "{} comment(s) or repeated header(s) among the rows were passed over.",
                self.passed_over
            ));
        }
        if let Some(End { line, excerpt, .. }) = self.end {
            notes.push(format!("The table ends before line {line}, `{excerpt}`. The rest is passed over."));
        }
        self.cells
    }
}

/// The text as UTF-8, without the lines that are to be skipped, and the encoding that it had.
fn in_utf8(mut file: Stream, reading: &Reading) -> Result<(Stream, &'static Encoding), Fault> {
    let mut head = Vec::new();
    (&mut file).take(guess::SHORT_HEAD as u64).read_to_end(&mut head)?;
    let named =
        |name: &String| Encoding::for_label(name.as_bytes()).ok_or_else(|| fault!("there is no encoding `{name}`"));
    let given = reading.encoding.as_ref().map(named).transpose()?;
    let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
    let encoding = marked.or(given).unwrap_or_else(|| guess::encoding(&head));
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding((encoding != UTF_8).then_some(encoding)).bom_override(true).utf8_passthru(true).strip_bom(true);
    let mut stream = BufReader::new(decoder.build(Cursor::new(head).chain(file)));
    for _ in 0..reading.skip {
        if stream.skip_until(b'\n')? == 0 {
            break;
        }
    }
    Ok((Box::new(stream), encoding))
}
