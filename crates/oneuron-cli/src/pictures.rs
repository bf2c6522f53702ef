//! How a command shows its result: as text or JSON, and in files of figures.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use oneuron_io::{create_folder, write_atomically};
use oneuron_report::{Document, Format, Size};

use crate::failure::Result;
use crate::output::protect;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Pictures {
    /// Write the report as one .html page, or its figures as one .svg, .png or .pdf sheet
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(|path| Format::of(&path).map(|_| path)))]
    pub report: Option<PathBuf>,
    /// Write each figure into this folder, as SVG, PNG and PDF
    #[arg(long, value_name = "FOLDER")]
    pub figures: Option<PathBuf>,
    /// The size of each figure, in pixels or points [default: 600x420]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// The title of the report. An empty one also removes those of the figures
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Showing {
    #[command(flatten)]
    pub pictures: Pictures,
    /// Print one JSON object, and nothing else
    #[arg(long)]
    pub json: bool,
}

impl Pictures {
    pub fn are_wanted(&self) -> bool {
        self.report.is_some() || self.figures.is_some()
    }

    /// Refuses a report or an `output` that would replace one of the `inputs`, or the other, or a figure.
    pub fn protect(&self, inputs: &[&Path], output: Option<&Path>) -> Result<()> {
        let is_picture =
            |path: &&Path| path.extension().is_some_and(|end| ["svg", "png", "pdf"].iter().any(|known| end == *known));
        let as_figure = |(folder, path): (&PathBuf, &Path)| Some(folder.join(path.file_name()?));
        let figure = self.figures.as_ref().zip(output.filter(is_picture)).and_then(as_figure);
        protect(inputs, &[output, self.report.as_deref(), figure.as_deref()])
    }

    pub fn save(&self, document: &Document) -> Result<()> {
        if !self.are_wanted() {
            return Ok(());
        }
        let document = document.restyled(self.title.as_deref(), self.size);
        let save = |path: &Path, content: &[u8]| write_atomically(path, |file| file.write_all(content));
        if let Some(path) = &self.report {
            save(path, &document.render(Format::of(path)?)?)?;
        }
        if let Some(folder) = &self.figures {
            create_folder(folder)?;
            for figure in document.figures() {
                save(&folder.join(&figure.name).with_extension("svg"), figure.svg().as_bytes())?;
                save(&folder.join(&figure.name).with_extension("png"), &figure.png()?)?;
                save(&folder.join(&figure.name).with_extension("pdf"), &figure.pdf()?)?;
            }
        }
        Ok(())
    }
}
