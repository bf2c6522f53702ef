//! The report on a family of activations.

use oneuron::theory::{Section, Variation, Verdict};
use oneuron::wording::digits;

use crate::Document;
use crate::figure::{Colour, Figure, Layer, Mark, pairs};

fn words(verdict: Verdict) -> [&'static str; 2] {
    let (section, good, bad) = match verdict.section {
        Section::ZeroStart => ("from zero", "converges", "fails"),
        Section::Sphere => ("on the sphere", "every start converges", "some starts fail"),
        Section::SmallStart => ("small start", "the gradient points to the teacher", "no guarantee"),
        Section::OffSphere => ("off the sphere", "no trap", "a trap"),
    };
    [section, if verdict.succeeds { good } else { bad }]
}

/// Where each verdict changes.
pub fn variation_report(variation: &Variation) -> Document {
    let Variation { activation, vary, first, changes, values, .. } = variation;
    let name = &vary.name;
    let mut document = Document::new(format!("Learning {activation}, for {name} from {} to {}", vary.low, vary.high));
    let line = |&verdict: &Verdict| {
        let [section, at_first] = words(verdict);
        let own = changes.iter().filter(|change| change.verdict.section == verdict.section);
        let later: String =
            own.map(|it| format!("; from {name} = {}, {}", digits(it.at, 8), words(it.verdict)[1])).collect();
        (section, format!("{at_first}{}", if later.is_empty() { " throughout" } else { &later }))
    };
    let curves = [
        (Section::ZeroStart, "rate C from zero", &variation.line_rate),
        (Section::Sphere, "least f′ on the sphere", &variation.sphere_margin),
        (Section::SmallStart, "rate near the teacher", &variation.ball_rate),
    ];
    let mut figure = Figure::new("variation", "Each succeeds while it is positive", name.as_str(), "margin");
    figure = figure.with(Mark::Line, Colour::GREY, "", [[vary.low, 0.0], [vary.high, 0.0]]);
    for (k, (section, label, margins)) in curves.into_iter().enumerate() {
        figure = figure.with(Mark::Line, Colour(k), label, pairs(values, margins));
        for change in changes.iter().filter(|change| change.verdict.section == section) {
            figure = figure.layer(Layer::Divide { at: change.at, colour: Colour(k), label: String::new() });
        }
    }
    document.facts(first.iter().map(line)).show([figure]);
    document
}
