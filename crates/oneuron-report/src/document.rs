//! A report, apart from how it is shown.

use serde::{Deserialize, Serialize};

use crate::{Figure, Size};

/// A title and a list of parts. It prints as plain text, without its figures.
#[derive(Clone, Serialize, Deserialize)]
pub struct Document {
    pub(crate) title: String,
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Part {
    Heading(String),
    Paragraph(String),
    /// Labels with a value each.
    Facts(Vec<[String; 2]>),
    /// A header, and rows whose first cell is their label.
    Table(Vec<String>, Vec<Vec<String>>),
    Figures(Vec<Figure>),
}

impl Document {
    /// The figures, in their order.
    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.parts.iter().flat_map(|part| if let Part::Figures(figures) = part { &figures[..] } else { &[] })
    }

    /// The same with another title or another size of figure. A lone figure takes the title too, and an empty title removes all.
    pub fn restyled(&self, title: Option<&str>, size: Option<Size>) -> Self {
        let mut document = Self { title: title.unwrap_or(&self.title).into(), ..self.clone() };
        let of_figures = title.filter(|title| title.is_empty() || self.figures().count() == 1);
        for part in &mut document.parts {
            let Part::Figures(figures) = part else { continue };
            for figure in figures {
                figure.size = size.unwrap_or(figure.size);
                figure.title = of_figures.unwrap_or(&figure.title).into();
            }
        }
        document
    }

    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), parts: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Part::Heading(text.into()))
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Part::Paragraph(text.into()))
    }

    pub(crate) fn facts<L: Into<String>>(&mut self, facts: impl IntoIterator<Item = (L, String)>) -> &mut Self {
        self.push(Part::Facts(facts.into_iter().map(|(label, value)| [label.into(), value]).collect()))
    }

    pub(crate) fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> &mut Self {
        self.push(Part::Table(header.iter().map(|&label| label.into()).collect(), rows.into_iter().collect()))
    }

    pub(crate) fn show(&mut self, figures: impl IntoIterator<Item = Figure>) -> &mut Self {
        self.push(Part::Figures(figures.into_iter().collect()))
    }

    fn push(&mut self, part: Part) -> &mut Self {
        self.parts.push(part);
        self
    }
}
