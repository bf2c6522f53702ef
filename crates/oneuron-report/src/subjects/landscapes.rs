//! The figures of an analysis. Those that take several analyses lay them over one another.

use oneuron::theory::{Analysis, CriticalKind};

use crate::figure::{Axis, Colour, Figure, Layer, Mark, Points, extent, pairs};

fn curves(figure: Figure, analyses: &[Analysis], curve: impl Fn(&Analysis) -> Points) -> Figure {
    analyses.iter().enumerate().fold(figure, |figure, (k, analysis)| {
        // Red and green are kept for the minima.
        let colour = Colour([0, 4, 3, 5, 6, 7][k % 6]);
        // Curves that nearly coincide still show through one another.
        let mark = if k % 6 < 3 { Mark::Line } else { Mark::Dashes };
        figure.with(mark, colour, if analyses.len() > 1 { analysis.activation.name() } else { "" }, curve(analysis))
    })
}

fn with_minima(figure: Figure, optima: Points, traps: Points) -> Figure {
    figure.with(Mark::Dots, Colour::GREEN, "optimum", optima).with(Mark::Dots, Colour::RED, "trap", traps)
}

pub(super) fn activation(analyses: &[Analysis]) -> Figure {
    curves(Figure::new("activation", "The activation", "z", "σ(z)"), analyses, |it| pairs(&it.z, &it.sigma))
}

pub(super) fn spectrum(analysis: &Analysis) -> Figure {
    let of_sign = |sign: f64| {
        let orders = analysis.hermite.iter().take(201).enumerate();
        orders.filter(move |(_, value)| sign * **value > 0.0).map(|(k, value)| [k as f64, value.abs()])
    };
    let orders = Axis::between("order k", -0.5, analysis.hermite.len().min(201) as f64 - 0.5);
    let sizes = extent(of_sign(1.0).chain(of_sign(-1.0)).map(|[_, size]| size));
    let range = (sizes[0] <= sizes[1]).then(|| [(0.2 * sizes[0]).min(0.002 * sizes[1]), 2.0 * sizes[1]]);
    Figure::new("spectrum", "Its Hermite spectrum", orders, Axis { range, ..Axis::log("size of the coefficient") })
        .with(Mark::Stems, Colour::BLUE, "positive", of_sign(1.0))
        .with(Mark::Stems, Colour::RED, "negative", of_sign(-1.0))
}

/// The overlap that the best efficient method reaches, against the rows for each dimension.
pub(super) fn recovery(analyses: &[Analysis]) -> Figure {
    let curve = |Analysis { samples, .. }: &Analysis| {
        let start = samples.weak_recovery_ratio.map(|ratio| [ratio, 0.0]);
        let exact = samples.recovery_ratio.into_iter().flat_map(|ratio| [[ratio, 1.0], [1.25 * ratio, 1.0]]);
        let last =
            samples.recovery_ratio.or(samples.ratio_for_overlap.map(|ratio| 4.0 * ratio)).unwrap_or(f64::INFINITY);
        let rise =
            pairs(&samples.recovery_ratios, &samples.recovery_overlaps).into_iter().filter(|point| point[0] <= last);
        start.map(|_| [0.0; 2]).into_iter().chain(start).chain(rise).chain(exact).collect()
    };
    curves(
        Figure::new("recovery", "What the rows allow", "n/d", Axis::between("overlap", -0.04, 1.04)),
        analyses,
        curve,
    )
}

pub(super) fn line(analyses: &[Analysis]) -> Figure {
    let traps = analyses.iter().flat_map(|Analysis { line, .. }| {
        let beside = line
            .end
            .zip(line.end_risk)
            .filter(|&(end, _)| !line.converges && (-0.5..0.0).contains(&end))
            .map(<[f64; 2]>::from);
        pairs(&line.bad_minima, &line.bad_minima_risk).into_iter().chain(beside)
    });
    let figure = Figure::new("line", "The risk on the line from zero", "β, for w = β·w*", "r(β)");
    let optima =
        analyses.iter().filter_map(|Analysis { plane, .. }| plane.best.filter(|best| best.overlap.abs() == 1.0));
    let optima =
        optima.map(|best| [best.norm * best.overlap, best.risk]).filter(|point| (-0.5..1.5).contains(&point[0]));
    with_minima(curves(figure, analyses, |it| pairs(&it.line.beta, &it.line.risk)), optima.collect(), traps.collect())
}

pub(super) fn sphere(analyses: &[Analysis]) -> Figure {
    let risk = |Analysis { sphere, .. }: &Analysis| pairs(&sphere.overlap, &sphere.risk);
    let critical = |kind: CriticalKind| -> Points {
        let all = analyses.iter().flat_map(|analysis| &analysis.sphere.critical_points);
        all.filter(|point| point.kind == kind).map(|point| [point.overlap, point.risk]).collect()
    };
    let figure = curves(Figure::new("sphere", "The risk on the sphere", "overlap a", "risk"), analyses, risk);
    let figure = figure.with(Mark::Dots, Colour::GREY, "stall", critical(CriticalKind::Stall));
    with_minima(figure, critical(CriticalKind::Optimum), critical(CriticalKind::Trap))
}

/// Contours of the risk, and the direction of the flow.
pub(super) fn plane(Analysis { plane, sphere, .. }: &Analysis) -> Figure {
    let [columns, rows] = [plane.overlap.len(), plane.norm.len()];
    let (widest, spaced) = (plane.norm[rows - 1], |count: usize| (2..count - 1).step_by(count.div_ceil(15)));
    let arrows = spaced(rows).flat_map(|j| spaced(columns).map(move |i| (i, j))).filter_map(|(i, j)| {
        let (sideways, upwards) = (plane.overlap_speed[j][i] / plane.norm[j], plane.norm_speed[j][i]);
        let time = 0.04 / (sideways / 2.0).hypot(upwards / widest);
        time.is_normal().then(|| [plane.overlap[i], plane.norm[j], time * sideways, time * upwards])
    });
    let optima = sphere.critical_points.iter().filter(|point| point.kind == CriticalKind::Optimum);
    let figure = Figure::new("plane", "The flow off the sphere", "overlap a", Axis::between("norm |w|", 0.0, widest))
        .layer(Layer::Contours { x: plane.overlap.clone(), y: plane.norm.clone(), heights: plane.risk.clone() })
        .layer(Layer::Arrows(arrows.collect()));
    let traps = plane.bad_minima.iter().map(|trap| [trap.overlap, trap.norm]);
    let norm = plane.best.map_or(1.0, |best| best.norm);
    with_minima(figure, optima.map(|point| [point.overlap, norm]).collect(), traps.collect())
}
