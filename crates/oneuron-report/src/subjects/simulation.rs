//! The report of a simulation.

use oneuron::theory::{Optimizer, Simulation, Trajectory};

use crate::Document;
use crate::figure::{Axis, Colour, Figure, Mark, pairs};
use crate::number::number;

/// How one student fared, beside the population flow and the bound.
pub fn simulation_report(simulation: &Simulation) -> Document {
    let Simulation { activation, options, verdict, time, .. } = simulation;
    let training = &options.training;
    let settings = [
        ("method", training.method.map(|method| method.to_string())),
        ("start", training.start.map(|start| start.to_string())),
        (
            "neurons",
            options.teacher_neurons.map(|count| format!("{} in the student, {count} in the teacher", options.neurons)),
        ),
        ("dimension", Some(options.dim.to_string())),
        ("rows", options.rows.map(|rows| format!("{rows}, {}, with noise {}", training.inputs, training.noise))),
        ("step", training.step.map(number)),
        ("batch", training.batch.map(|batch| batch.to_string())),
        ("momentum", (training.momentum > 0.0).then(|| number(training.momentum))),
        ("optimizer", (training.optimizer == Optimizer::Adam).then(|| training.optimizer.to_string())),
        ("tolerance", training.tolerance.map(number)),
        ("bound", simulation.bound.as_ref().map(|bound| bound.name.into())),
    ];
    let columns = simulation.columns();
    let shown = ["time", "risk", "distance", "overlap", "bias", "population_distance", "distance_bound"];
    let (header, series): (Vec<&str>, Vec<&[f64]>) =
        columns.iter().map(|(name, values)| (name.as_str(), *values)).filter(|(name, _)| shown.contains(name)).unzip();
    let rows = spread(time.len(), 11).map(|i| series.iter().map(|values| number(values[i])).collect());

    let mut document = Document::new(format!("Learning {activation}"));
    document.paragraph(verdict).facts(settings.into_iter().filter_map(|(label, value)| Some((label, value?))));
    document.show(figures(simulation)).table(&header, rows);
    document
}

/// At most `most` evenly spread places among `count`, with the first and the last.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let shown = count.min(most);
    (0..shown).map(move |k| k * (count - 1) / (shown - 1).max(1))
}

fn figures(Simulation { options, time, student, population, bound, .. }: &Simulation) -> [Figure; 3] {
    let method = options.training.method.map(|method| method.to_string()).unwrap_or_default();
    let over_time = |values: &[f64]| {
        let all = pairs(time, values);
        spread(all.len(), 1000).map(move |i| all[i])
    };
    let figure = |name: &str, title: &str, axis: Axis, part: fn(&Trajectory) -> &[f64]| {
        let theory = population.iter().flat_map(|flow| over_time(part(flow)));
        let figure =
            Figure::new(name, title, "time", axis).with(Mark::Line, Colour::BLUE, &method, over_time(part(student)));
        figure.with(Mark::Dashes, Colour::RED, "population flow", theory)
    };
    let label = if student.overlaps.is_empty() { "|w − w*|" } else { "distance" };
    let distance = figure("distance", "The distance to the teacher", Axis::log(label), |it| &it.distance);
    let axis = Axis::between("overlap", -1.05, 1.05);
    let mut overlap = figure("overlap", "The overlap with the teacher", axis.clone(), |it| &it.overlap);
    if !student.overlaps.is_empty() {
        overlap = Figure::new("overlap", "The best overlap with each of the teacher's neurons", "time", axis);
        for (k, series) in student.overlaps.iter().enumerate() {
            overlap = overlap.with(Mark::Line, Colour(k % 6), "", over_time(series));
        }
    }
    [
        bound
            .iter()
            .fold(distance, |figure, it| figure.with(Mark::Dashes, Colour::GREY, it.name, over_time(&it.distance))),
        figure("risk", "The risk", Axis::log("risk"), |it| &it.risk),
        overlap,
    ]
}
