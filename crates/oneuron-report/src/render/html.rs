//! A document as HTML, with its figures inside it and no scripts.

use oneuron::wording::printable;

use crate::document::{Document, Part};

impl Document {
    /// A whole page.
    pub fn html(&self) -> String {
        let head = r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">"#;
        let (title, body) = (element("title", &self.title), self.html_fragment());
        format!("<!doctype html>\n<html lang=\"en\">\n<head>{head}{title}</head>\n<body>\n{body}</body>\n</html>\n")
    }

    /// A part of a page, such as a notebook shows.
    pub fn html_fragment(&self) -> String {
        let (style, title) = (include_str!("style.css"), element("h1", &self.title));
        let parts: String = self.parts.iter().map(|it| part(it) + "\n").collect();
        format!("<article class=\"oneuron\">\n<style>\n{style}</style>\n{title}\n{parts}</article>\n")
    }
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", html_escape::encode_text(&printable(text)))
}

fn part(part: &Part) -> String {
    let row =
        |tag, cells: &[String]| format!("<tr>{}</tr>", cells.iter().map(|it| element(tag, it)).collect::<String>());
    match part {
        Part::Heading(text) => element("h2", text),
        Part::Paragraph(text) => element("p", text),
        Part::Facts(facts) => {
            let items = facts.iter().map(|[label, value]| element("dt", label) + &element("dd", value));
            format!("<dl>{}</dl>", items.collect::<String>())
        }
        Part::Table(header, rows) => {
            format!("<table>{}{}</table>", row("th", header), rows.iter().map(|it| row("td", it)).collect::<String>())
        }
        Part::Figures(figures) => figures.iter().map(|figure| format!("<figure>{}</figure>", figure.svg())).collect(),
    }
}
