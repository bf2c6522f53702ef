//! A sheet of a workbook (xlsx, xls, xlsb or ods), rewritten as CSV so that its table is found as in any text.

use std::io::Cursor;
use std::ops::Range;
use std::path::Path;

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};
use oneuron::wording::{quoted, suggestion};

use super::text::Text;
use crate::Reading;
use crate::column::{number, time};
use crate::error::{Fault, fault};
use crate::header::Sought;
use crate::table::Opened;

/// The most cells in the rectangle around a sheet's content.
const MAX_CELLS: usize = 500_000_000;

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

fn damaged(cause: impl std::fmt::Display) -> Fault {
    fault!("the workbook is damaged, or locked with a password: {cause}")
}

/// The sheet that was asked for, or else the first visible one whose header has the most of the sought names.
pub(crate) fn open(path: &Path, reading: &Reading, sought: &Sought) -> Result<Opened, Fault> {
    let bytes = std::fs::read(path)?;
    let mut workbook = open_workbook_auto_from_rs(Cursor::new(&bytes[..])).map_err(damaged)?;
    let as_text = Reading { delimiter: Some(b','), encoding: Some("utf-8".into()), ..reading.clone() };
    let mut best: Option<(_, Result<Opened, Fault>)> = None;
    for name in candidates(&workbook, reading.sheet.as_deref())? {
        let text = Sheet::read(&mut workbook, &name)?.into_csv()?;
        let table = Text::open(Box::new(Cursor::new(text)), &as_text, sought);
        let table = table.map(|table| Opened { description: format!("sheet `{name}` of a workbook"), ..table });
        let merit =
            table.as_ref().ok().map(|table| (sought.count_among(&table.header.names), table.header.names.len() > 1));
        if best.as_ref().is_none_or(|(best, _)| merit > *best) {
            best = Some((merit, table));
        }
        if merit.is_some_and(|(found, has_columns)| found == sought.count() && has_columns) {
            break;
        }
    }
    best.ok_or_else(|| fault!("the workbook has no visible sheet"))?.1
}

fn candidates(workbook: &Workbook, wanted: Option<&str>) -> Result<Vec<String>, Fault> {
    let Some(name) = wanted else {
        let sheets = workbook.sheets_metadata().iter();
        let visible =
            sheets.filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
        return Ok(visible.map(|sheet| sheet.name.clone()).collect());
    };
    let names = workbook.sheet_names();
    if !names.iter().any(|known| known == name) {
        let hint = suggestion(name, names.iter().map(String::as_str));
        return Err(fault!("there is no sheet `{name}`, only {}{hint}", quoted(&names)));
    }
    Ok(vec![name.into()])
}

/// The cells that are not empty, each with its row, its column and its span in the text.
#[derive(Default)]
struct Sheet {
    cells: Vec<((u32, u32), Range<usize>)>,
    text: String,
}

impl Sheet {
    fn read(workbook: &mut Workbook, name: &str) -> Result<Self, Fault> {
        let mut sheet = Self::default();
        if let Sheets::Xlsx(workbook) = workbook {
            // Cell by cell, since one stray cell far away would make the whole rectangle huge.
            let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged)?;
            while let Some(cell) = reader.next_cell().map_err(damaged)? {
                match cell.get_value() {
                    DataRef::SharedString(text) => sheet.push_text(cell.get_position(), text),
                    value => sheet.push(cell.get_position(), &value.clone().into()),
                }
            }
        } else {
            let range = workbook.worksheet_range(name).map_err(damaged)?;
            let (top, left) = range.start().unwrap_or_default();
            range.used_cells().for_each(|(i, j, value)| sheet.push((top + i as u32, left + j as u32), value));
        }
        Ok(sheet)
    }

    fn push(&mut self, position: (u32, u32), value: &Data) {
        match value {
            Data::Empty => {}
            Data::Float(value) => {
                let mut buffer = ryu::Buffer::new();
                // A whole number may be a label, and must then read as one does in text.
                let digits = buffer.format(*value).trim_suffix(".0");
                let may_be_grouped = digits.len() >= 5 && digits.as_bytes()[digits.len() - 4] == b'.';
                if may_be_grouped && number::readings(digits).certain().is_none() {
                    self.push_text(position, &format!("{digits}0"));
                } else {
                    self.push_text(position, digits);
                }
            }
            Data::DateTime(moment) => self.push_text(position, &moment_text(moment)),
            Data::DurationIso(iso) => self.push_text(position, &iso_duration_text(iso)),
            Data::String(text) => self.push_text(position, text),
            value => self.push_text(position, &value.to_string()),
        }
    }

    fn push_text(&mut self, position: (u32, u32), text: &str) {
        let start = self.text.len();
        self.text += text;
        self.cells.push((position, start..self.text.len()));
    }

    /// The text, in which line numbers are row numbers.
    fn into_csv(mut self) -> Result<Vec<u8>, Fault> {
        self.cells.sort_by_key(|&(position, _)| position);
        let text = self.text.replace(['\r', '\n'], " ");
        let columns = || self.cells.iter().map(|((_, column), _)| *column as usize);
        let left = columns().min().unwrap_or(0);
        let width = columns().max().unwrap_or(0) - left + 1;
        if self.cells.last().is_some_and(|((row, _), _)| (*row as usize).saturating_mul(width) > MAX_CELLS) {
            return Err(fault!("the sheet spans more than {MAX_CELLS} cells"));
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut next_row = 0;
        for cells in self.cells.chunk_by(|a, b| a.0.0 == b.0.0) {
            let row = cells[0].0.0;
            let mut record = vec![""; width];
            for _ in next_row..row {
                writer.write_record(&record).map_err(std::io::Error::from)?;
            }
            cells.iter().for_each(|((_, column), span)| record[*column as usize - left] = &text[span.clone()]);
            writer.write_record(&record).map_err(std::io::Error::from)?;
            next_row = row.saturating_add(1);
        }
        Ok(writer.into_inner().map_err(|failure| failure.into_error())?)
    }
}

/// A number of days that is shown as a date or a time. One below 1 has no date.
fn moment_text(moment: &ExcelDateTime) -> String {
    match moment.as_datetime() {
        Some(date) if moment.is_datetime() && moment.as_f64() >= 1.0 => {
            time::date_text(date.and_utc().timestamp_millis() as f64 / 1e3)
        }
        _ => time::duration_text((moment.as_f64() * 86_400e3).round() / 1e3),
    }
}

/// `PT01H30M00S` as `01:30:00`.
fn iso_duration_text(iso: &str) -> String {
    iso.replacen("PT", "", 1).replace(['H', 'M'], ":").replace('S', "")
}
