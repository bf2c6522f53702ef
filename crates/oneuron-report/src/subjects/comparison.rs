//! Several analyses side by side.

use oneuron::theory::Analysis;

use super::landscapes;
use crate::Document;
use crate::number::rough;

/// One row for each activation, and their landscapes laid over one another.
pub fn comparison_report(analyses: &[Analysis]) -> Document {
    let rows =
        analyses.iter().map(|Analysis { activation, information_exponent, line, sphere, general, plane, .. }| {
            let zero_start = if line.converges { "converges" } else { "fails" };
            let numbers = [line.rate, sphere.success_probability, sphere.median_time, sphere.q1, general.ball_rate];
            let words = [activation.to_string(), information_exponent.to_string(), zero_start.into()];
            words.into_iter().chain(numbers.map(rough)).chain([plane.bad_minima.len().to_string()]).collect()
        });
    let mut document = Document::new("Which activations can gradient descent learn?");
    let header = ["activation", "exponent", "from zero", "rate C", "chance", "time", "q(1)", "ball rate", "traps"];
    document.table(&header, rows);
    if let Some(Analysis { options, .. }) = analyses.first() {
        document.paragraph(format!(
            "The chance of success, and the median time to overlap {}, are for a random start on the sphere in dimension {}. \
             The traps are those found off the sphere.",
            options.overlap, options.dim
        ));
    }
    document.show([landscapes::activation, landscapes::line, landscapes::sphere].map(|figure| figure(analyses)));
    for Analysis { activation, verdicts, .. } in analyses {
        document.heading(activation.name());
        document.facts([
            ("from zero", verdicts.zero_start.clone()),
            ("on the sphere", verdicts.sphere.clone()),
            ("rows", verdicts.samples.clone()),
        ]);
    }
    document
}
