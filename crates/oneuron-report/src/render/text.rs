//! A document as plain text.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use oneuron::wording::printable;
use textwrap::core::display_width;

use crate::document::{Document, Part};

const WIDTH: usize = 100;

impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", printable(&self.title))?;
        self.parts.iter().try_for_each(|part| match part {
            Part::Heading(text) => writeln!(out, "\n{}", printable(text)),
            Part::Paragraph(text) => {
                writeln!(out, "\n{}", textwrap::indent(&textwrap::fill(&printable(text), WIDTH - 1), " "))
            }
            Part::Figures(_) => Ok(()),
            Part::Facts(facts) => write_facts(out, facts),
            Part::Table(header, rows) => write_table(out, header, rows),
        })
    }
}

fn write_facts(out: &mut fmt::Formatter, facts: &[[String; 2]]) -> fmt::Result {
    let width = facts.iter().map(|[label, _]| display_width(&printable(label))).max().unwrap_or(0);
    writeln!(out)?;
    facts.iter().try_for_each(|[label, value]| {
        let label = printable(label);
        let lead = format!(" {label}{}  ", " ".repeat(width - display_width(&label)));
        let indent = " ".repeat(width + 3);
        let options = textwrap::Options::new(WIDTH).initial_indent(&lead).subsequent_indent(&indent);
        writeln!(out, "{}", textwrap::fill(&printable(value), options))
    })
}

fn write_table(out: &mut fmt::Formatter, header: &[String], rows: &[Vec<String>]) -> fmt::Result {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| printable(cell)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    writeln!(out, "\n{}", table.trim_fmt())
}
