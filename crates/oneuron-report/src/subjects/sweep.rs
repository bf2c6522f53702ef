//! The report of a sweep.

use oneuron::theory::{Ball, Cell, Exponent, Halves, Method, Sweep};

use crate::Document;
use crate::figure::{Axis, Colour, Figure, Layer, Mark};
use crate::number::rough;

/// For each activation, the success rates beside their prediction, and the gaps between sample and population.
pub fn sweep_report(sweep: &Sweep) -> Document {
    let Sweep { options, cells, interrupted, .. } = sweep;
    let training = &options.training;
    let how =
        training.method.zip(training.start).filter(|(method, _)| options.methods.len() < 2 && *method != Method::Fit);
    let how = how.map_or_default(|(method, start)| format!("{method}, {start} start, "));
    let mut document = Document::new(format!("Success rates: {how}{} trials a cell", options.trials));
    if *interrupted {
        document.paragraph(format!("The sweep was interrupted; these are its {} finished cells.", cells.len()));
    }
    document.paragraph(
        "A trial succeeds if it ends within the tolerance of the teacher. An unfinished one was still moving when its time \
         ran out. The prediction is that of the population flow. The gap is the distance between the gradients of the sample \
         and of the population, at the start.",
    );
    for (number, cells) in (1..).zip(cells.chunk_by(|a, b| a.activation == b.activation)) {
        let activation = &cells[0].activation;
        let by_method: Vec<&[Cell]> = cells.chunk_by(|a, b| a.method == b.method).collect();
        let mut figures = Vec::new();
        for &cells in &by_method {
            let method = cells[0].method;
            document.heading(if by_method.len() > 1 {
                format!("{activation}, by {method}")
            } else {
                activation.name().into()
            });
            table(cells, &mut document);
            let by_dim: Vec<&[Cell]> = cells.chunk_by(|a, b| a.dim == b.dim).collect();
            let own = [
                (!options.half).then(|| heat_map(&by_dim)),
                Some(rates(&by_dim)),
                cells[0].gradient_gap.map(|_| gaps(&by_dim)),
            ];
            let of_method = |it: Figure| {
                let (name, title) = (format!("{}-{method}", it.name), format!("{}, {method}", it.title));
                if by_method.len() > 1 { it.named(&name, &title) } else { it }
            };
            figures.extend(own.into_iter().flatten().map(of_method));
        }
        if by_method.len() > 1 {
            figures.insert(0, methods(&by_method));
        }
        let halves: Vec<&Halves> = sweep.halves.iter().filter(|it| it.activation == *activation).collect();
        halves.iter().for_each(|halves| half_facts(halves, &mut document));
        figures.extend((!halves.is_empty()).then(|| half_figure(&halves)));
        if let Some((ball, radius)) = sweep.balls.iter().find(|it| it.activation == *activation).zip(options.ball) {
            ball_facts(ball, radius, by_method[0], &mut document);
            figures.extend(ball_figures(by_method[0]));
        }
        let titled = |it: Figure| {
            let (name, title) = (format!("{}-{number}", it.name), format!("{}: {activation}", it.title));
            it.named(&name, &title)
        };
        document.show(figures.into_iter().map(titled));
    }
    document
}

fn known(value: Option<f64>) -> String {
    value.map_or("unknown".into(), rough)
}

fn table(cells: &[Cell], document: &mut Document) {
    type Column = (&'static str, fn(&Cell) -> String);
    let shared: [Column; 6] = [
        ("d", |cell| cell.dim.to_string()),
        ("n/d", |cell| oneuron::wording::digits(cell.ratio, 5)),
        ("n", |cell| cell.rows.to_string()),
        ("success", |cell| format!("{:.2}", cell.success_rate)),
        ("95% interval", |cell| format!("{:.2} to {:.2}", cell.rate_low, cell.rate_high)),
        ("tolerance", |cell| rough(cell.tolerance)),
    ];
    let of_fits: [Column; 2] = [
        ("threshold", |cell| known(cell.threshold)),
        ("wrong yet trusted", |cell| cell.wrong_yet_trusted.map_or_default(|count| count.to_string())),
    ];
    let of_descents: [Column; 4] = [
        ("predicted", |cell| known(cell.predicted)),
        ("unfinished", |cell| cell.unfinished.to_string()),
        ("gap", |cell| known(cell.gradient_gap)),
        ("gap/√(d/n)", |cell| known(cell.gradient_gap.map(|gap| gap / cell.sqrt_d_over_n))),
    ];
    let own = match cells[0] {
        Cell { method: Method::Fit, .. } => &of_fits[..],
        Cell { gradient_gap: None, .. } => &of_descents[..2],
        _ => &of_descents[..],
    };
    let columns = || shared.iter().chain(own);
    let header: Vec<&str> = columns().map(|column| column.0).collect();
    document.table(&header, cells.iter().map(|cell| columns().map(|column| column.1(cell)).collect()));
}

fn heat_map(by_dim: &[&[Cell]]) -> Figure {
    let whole = || by_dim.iter().filter(|cells| cells.len() == by_dim[0].len());
    Figure::new("success", "Success rate", "n/d", "d").layer(Layer::Shares {
        columns: by_dim[0].iter().map(|cell| cell.ratio.to_string()).collect(),
        rows: whole().map(|cells| cells[0].dim.to_string()).collect(),
        shares: whole().map(|cells| cells.iter().map(|cell| cell.success_rate).collect()).collect(),
    })
}

/// The rate of success against n/d for each of some labelled groups of cells, with the threshold.
fn success_curves<'a>(name: &str, title: &str, groups: impl IntoIterator<Item = (String, &'a [Cell])>) -> Figure {
    let mut figure = Figure::new(name, title, Axis::log("n/d"), Axis::between("success rate", -0.04, 1.04));
    let mut threshold = None;
    let mut is_labelled = false;
    for (k, (label, cells)) in groups.into_iter().enumerate() {
        let mut cells: Vec<&Cell> = cells.iter().collect();
        cells.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let spans = cells.iter().map(|cell| [cell.ratio, cell.rate_low, cell.rate_high]).collect();
        let measured = || cells.iter().map(|cell| [cell.ratio, cell.success_rate]);
        let predicted = cells.iter().filter_map(|cell| Some([cell.ratio, cell.predicted?]));
        figure = figure.layer(Layer::Band { colour: Colour(k), spans });
        figure = figure.with(Mark::Line, Colour(k), "", measured()).with(Mark::Dots, Colour(k), &label, measured());
        figure = figure.with(Mark::Dashes, Colour::GREY, if is_labelled { "" } else { "population flow" }, predicted);
        is_labelled |= cells[0].predicted.is_some();
        threshold = cells[0].threshold.or(threshold);
    }
    threshold
        .into_iter()
        .fold(figure, |figure, at| figure.layer(Layer::Divide { at, colour: Colour::BLACK, label: "threshold".into() }))
}

fn rates(by_dim: &[&[Cell]]) -> Figure {
    success_curves("rates", "Against theory", by_dim.iter().map(|&cells| (format!("d = {}", cells[0].dim), cells)))
}

/// Every method in the highest dimension.
fn methods(by_method: &[&[Cell]]) -> Figure {
    let dim = by_method[0].iter().map(|cell| cell.dim).max().unwrap_or(0);
    let groups =
        by_method.iter().flat_map(|cells| cells.chunk_by(|a, b| a.dim == b.dim)).filter(|cells| cells[0].dim == dim);
    success_curves(
        "methods",
        &format!("The methods at d = {dim}"),
        groups.map(|cells| (cells[0].method.to_string(), cells)),
    )
}

fn gaps(by_dim: &[&[Cell]]) -> Figure {
    let figure = Figure::new("gap", "Gradient gap", Axis::log("√(d/n)"), Axis::log("sample against population"));
    against_the_root(figure, by_dim, |cell| cell.gradient_gap)
}

/// Adds a gap against √(d/n) in each dimension, with the line of proportion.
fn against_the_root(figure: Figure, by_dim: &[&[Cell]], gap: fn(&Cell) -> Option<f64>) -> Figure {
    let point = |cell: &Cell| Some([cell.sqrt_d_over_n, gap(cell)?]);
    let mut all: Vec<[f64; 2]> = by_dim.iter().copied().flatten().filter_map(point).collect();
    all.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let factor = all.iter().map(|[x, gap]| gap / x).sum::<f64>() / all.len() as f64;
    let law = all.iter().map(|&[x, _]| [x, factor * x]);
    let figure = figure.with(Mark::Dashes, Colour::GREY, &format!("{}·√(d/n)", rough(factor)), law);
    by_dim.iter().enumerate().fold(figure, |figure, (k, cells)| {
        figure.with(Mark::Dots, Colour(k), &format!("d = {}", cells[0].dim), cells.iter().filter_map(point))
    })
}

fn exponent(exponent: Option<Exponent>) -> String {
    let interval =
        exponent.and_then(|it| it.interval).map_or_default(|[low, high]| format!(" (95%: {low:.2} to {high:.2})"));
    exponent.map_or("unknown".into(), |it| format!("{:.2}{interval}", it.estimate))
}

fn half_facts(halves: &Halves, document: &mut Document) {
    document.heading(format!("The rows at which half the trials of {} succeed", halves.method));
    if halves.dims.is_empty() {
        document.paragraph("No number of rows that was tried gave half.");
        return;
    }
    let row = |(&dim, &rows): (&usize, &f64)| vec![dim.to_string(), format!("{rows:.0}"), rough(rows / dim as f64)];
    document.table(&["d", "n", "n/d"], halves.dims.iter().zip(&halves.rows).map(row));
    document.facts([("exponent of d", exponent(halves.exponent))]);
}

fn half_figure(all: &[&Halves]) -> Figure {
    let figure = Figure::new("half", "Rows for half success", Axis::log("d"), Axis::log("n"));
    all.iter().enumerate().fold(figure, |figure, (k, halves)| {
        let points = || halves.dims.iter().zip(&halves.rows).map(|(&dim, &rows)| [dim as f64, rows]);
        let power = halves.exponent.map_or(f64::NAN, |it| it.estimate);
        let level = points().map(|[dim, rows]| rows.ln() - power * dim.ln()).sum::<f64>() / halves.dims.len() as f64;
        let law = points().map(|[dim, _]| [dim, level.exp() * dim.powf(power)]);
        let label = format!("{}, exponent {power:.2}", halves.method);
        figure.with(Mark::Dashes, Colour(k), "", law).with(Mark::Dots, Colour(k), &label, points())
    })
}

fn ball_facts(ball: &Ball, radius: f64, cells: &[Cell], document: &mut Document) {
    let row =
        |it: &Cell| vec![it.dim.to_string(), it.rows.to_string(), known(it.risk_gap_sup), known(it.gradient_gap_sup)];
    document.heading(format!("Within {radius} of the teacher"));
    document.table(&["d", "n", "largest gap in risk", "largest gap in gradient"], cells.iter().map(row));
    document.facts([
        ("risk: exponent of n", exponent(ball.risk_exponents[0])),
        ("risk: exponent of d", exponent(ball.risk_exponents[1])),
        ("gradient: exponent of n", exponent(ball.gradient_exponents[0])),
        ("gradient: exponent of d", exponent(ball.gradient_exponents[1])),
        ("Lipschitz constant of R", rough(ball.lipschitz.risk)),
        ("Lipschitz constant of ∇R", rough(ball.lipschitz.gradient)),
    ]);
}

fn ball_figures(cells: &[Cell]) -> [Figure; 2] {
    let by_dim: Vec<&[Cell]> = cells.chunk_by(|a, b| a.dim == b.dim).collect();
    let figure = |name, title| Figure::new(name, title, Axis::log("√(d/n)"), Axis::log("supremum on the ball"));
    [
        against_the_root(figure("ball-risk", "Gap in risk"), &by_dim, |cell| cell.risk_gap_sup),
        against_the_root(figure("ball-gradient", "Gap in gradient"), &by_dim, |cell| cell.gradient_gap_sup),
    ]
}
