//! A document as text, as HTML, and as pictures.

mod chart;
mod dashes;
mod html;
mod text;

use std::path::Path;

use oneuron::{Error, Result};

use crate::{Document, Figure};

/// A kind of file that a report can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One page with the text and the figures, which needs no network.
    Html,
    /// The figures on one sheet.
    Svg,
    /// The same as pixels.
    Png,
    /// The same for print, with its fonts inside.
    Pdf,
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Ok(Self::Html),
            Some("svg") => Ok(Self::Svg),
            Some("png") => Ok(Self::Png),
            Some("pdf") => Ok(Self::Pdf),
            _ => Err(Error::Invalid(format!(
                "a report's name must end in .html, .svg, .png or .pdf, unlike {}",
                path.display()
            ))),
        }
    }
}

impl Document {
    /// The content of a file.
    pub fn render(&self, format: Format) -> Result<Vec<u8>> {
        let sheet = || chart::sheet(&self.title, &self.figures().collect::<Vec<_>>());
        match format {
            Format::Html => Ok(self.html().into_bytes()),
            Format::Svg => Ok(chart::svg(&sheet()).into_bytes()),
            Format::Png => chart::png(sheet()),
            Format::Pdf => chart::pdf(&sheet()),
        }
    }
}

impl Figure {
    /// The figure as an SVG file.
    pub fn svg(&self) -> String {
        chart::svg(&chart::single(self))
    }

    /// The figure as a PNG file.
    pub fn png(&self) -> Result<Vec<u8>> {
        chart::png(chart::single(self))
    }

    /// The figure as a PDF file.
    pub fn pdf(&self) -> Result<Vec<u8>> {
        chart::pdf(&chart::single(self))
    }
}
