//! Figures drawn by kuva, which no other file knows.

use std::sync::Arc;

use kuva::backend::{pdf::PdfBackend, png::PngBackend, svg::SvgBackend};
use kuva::prelude::{
    BandPlot, ColorMap, ContourPlot, Heatmap, Layout, LegendPosition, LinePlot, LineStyle, Plot, QuiverPlot,
    ScatterPlot, TickFormat,
};
use kuva::render::render::{Scene, render_multiple};
use oneuron::model::Clock;
use oneuron::wording::{digits, printable};
use oneuron::{Error, Result};

use crate::figure::{Axis, Colour, Figure, Layer, Mark, extent};

/// Okabe and Ito's colours, which the colour-blind can tell apart.
const PALETTE: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"];

pub(super) fn single(figure: &Figure) -> Scene {
    let (plots, layout) = panel(figure);
    render_multiple(plots, layout.with_width(figure.size.0[0]).with_height(figure.size.0[1]))
}

pub(super) fn sheet(title: &str, figures: &[&Figure]) -> Scene {
    if let [only] = figures {
        return single(only);
    }
    let [width, height] = figures.first().map_or_default(|figure| figure.size).0;
    let columns = figures.len().clamp(1, if figures.len().is_multiple_of(3) { 3 } else { 2 });
    let (plots, layouts) = figures.iter().map(|figure| panel(figure)).unzip();
    let sheet = kuva::prelude::Figure::new(figures.len().div_ceil(columns).max(1), columns);
    let sheet = if title.is_empty() { sheet } else { sheet.with_title(text(title, 90)) };
    sheet.with_plots(plots).with_layouts(layouts).with_cell_size(width, height).render()
}

pub(super) fn svg(scene: &Scene) -> String {
    // Without a view box, a narrower picture is cropped and not shrunk.
    SvgBackend.render_scene(scene).replacen(
        "<svg ",
        &format!("<svg viewBox=\"0 0 {} {}\" ", scene.width, scene.height),
        1,
    )
}

pub(super) fn png(mut scene: Scene) -> Result<Vec<u8>> {
    super::dashes::cut(&mut scene);
    PngBackend::new().render_scene(&scene).map_err(cannot_draw)
}

pub(super) fn pdf(scene: &Scene) -> Result<Vec<u8>> {
    PdfBackend::new().render_scene(scene).map_err(cannot_draw)
}

fn cannot_draw(cause: String) -> Error {
    Error::Invalid(format!("cannot draw the picture: {cause}"))
}

/// Text of at most `length` letters, in which kuva reads no mathematics.
fn text(text: &str, length: usize) -> String {
    let shown: String = printable(text).chars().take(length).collect();
    shown.replace('$', "\\$") + if text.chars().count() > length { "…" } else { "" }
}

fn paint(colour: Colour) -> &'static str {
    PALETTE[colour.0 % PALETTE.len()]
}

/// An axis as kuva sees it. Its own logarithms stop at 1e-10, and its ticks need numbers of ordinary size.
#[derive(Clone, Copy)]
struct Scale {
    is_log: bool,
    /// The value at place 1: the base of the logarithm, or else a power of ten.
    unit: f64,
    ends: [f64; 2],
    /// What turns its values into dates.
    calendar: Option<Clock>,
    /// The place of 0 on a log axis, and the step of the ticks, one of which stands there.
    zero: Option<[f64; 2]>,
}

impl Scale {
    fn new(axis: &Axis, values: Vec<f64>) -> Self {
        let values = axis.range.map_or(values, Vec::from);
        let [low, high] = extent(values.into_iter().filter(|&value| value > 0.0 || !axis.is_log));
        let size = low.abs().max(high.abs());
        let [low, high] = match high - low {
            ..0.0 => [0.0, 1.0],
            width if width <= 1e-12 * size => {
                [-0.05, 0.05].map(|side| low + side * if size > 0.0 { size } else { 1.0 })
            }
            _ => [low, high],
        };
        let (is_log, unit) = match high / low {
            _ if axis.shows_zero && low > 0.0 => (true, 10.0),
            50.0.. if axis.is_log && low > 0.0 => (true, 10.0),
            4.0.. if axis.is_log && low > 0.0 => (true, 2.0),
            _ => (false, 10_f64.powf((high - low).log10().floor())),
        };
        let calendar = axis.clock.filter(|clock| matches!(clock, Clock::Days { .. }));
        // Dates are marked in whole days, hours, minutes or seconds.
        let whole = [1.0, 1.0 / 24.0, 1.0 / 1440.0, 1.0 / 86_400.0].into_iter().find(|unit| high - low > 2.0 * unit);
        let unit = calendar.and(whole).unwrap_or(unit);
        let scale = Self { is_log, unit, ends: [0.0; 2], calendar, zero: None };
        let [low, high] = [low, high].map(|end| scale.place(end));
        let step = ((high - low + 2.0) / 8.0).ceil();
        let zero = (is_log && axis.shows_zero).then(|| [step * ((low - 0.6) / step).floor(), step]);
        let low = zero.map_or(low, |[place, _]| place);
        let margin = if axis.range.is_some() { 0.0 } else { 0.04 * (high - low) };
        Self { ends: [low - margin, high + margin], zero, ..scale }
    }

    fn place(&self, value: f64) -> f64 {
        match self.zero {
            Some([place, _]) if value == 0.0 => place,
            _ if self.is_log => value.log(self.unit),
            _ => value / self.unit,
        }
    }

    fn ticks(self) -> (f64, TickFormat) {
        let width = self.ends[1] - self.ends[0];
        let is_whole = self.is_log || self.calendar.is_some();
        let powers = i32::from(is_whole) - 1..6;
        let mut steps = powers.flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10_f64.powi(power)));
        // A date takes the room of two numbers.
        let most_ticks = if self.calendar.is_some() { 4.5 } else { 8.0 };
        let step = self.zero.map(|[_, step]| step).or(steps.find(|step| width <= most_ticks * step)).unwrap_or(width);
        let label = move |place: f64| {
            if self.zero.is_some_and(|[zero, _]| place < zero + 0.5) {
                return "0".into();
            }
            if self.is_log {
                return digits(self.unit.powf(place), 3);
            }
            let value = (place / step).round() * step * self.unit;
            let date = self.calendar.and_then(|calendar| calendar.date(value));
            date.unwrap_or_else(|| digits(value, if self.unit < 1e7 { 10 } else { 6 }))
        };
        (step, TickFormat::Custom(Arc::new(label)))
    }
}

fn coordinates(layer: &Layer, axis: usize) -> Vec<f64> {
    match layer {
        Layer::Series { points, .. } => points.iter().map(|point| point[axis]).collect(),
        Layer::Divide { at, .. } => Vec::from_iter((axis == 0).then_some(*at)),
        Layer::Band { spans, .. } | Layer::Bars { spans, .. } => {
            spans.iter().flat_map(|span| &span[axis..=2 * axis]).copied().collect()
        }
        Layer::Contours { x, y, .. } => [x, y][axis].clone(),
        Layer::Arrows(_) | Layer::Shares { .. } => Vec::new(),
    }
}

fn panel(figure: &Figure) -> (Vec<Plot>, Layout) {
    let scale = |k| Scale::new(&figure.axes[k], figure.layers.iter().flat_map(|layer| coordinates(layer, k)).collect());
    let [x, y] = [0, 1].map(scale);
    let plots: Vec<Plot> = figure.layers.iter().flat_map(|layer| plots(layer, x, y)).collect();
    let mut layout = Layout::auto_from_plots(&plots).with_title_size(15);
    layout.title = Some(text(&figure.title, 60)).filter(|title| !title.is_empty());
    layout = layout.with_x_label(text(&figure.axes[0].label, 60)).with_y_label(text(&figure.axes[1].label, 40));
    layout.show_colorbar = false;
    if let Some(Layer::Shares { columns, rows, .. }) = figure.layers.first() {
        return (
            plots,
            layout.with_x_categories(columns.clone()).with_y_categories(rows.clone()).with_show_grid(false),
        );
    }
    let ((x_step, x_format), (y_step, y_format)) = (x.ticks(), y.ticks());
    (layout.x_range, layout.y_range) = (x.ends.into(), y.ends.into());
    layout = layout.with_x_axis_min(x.ends[0]).with_x_axis_max(x.ends[1]).with_x_tick_step(x_step);
    layout = layout.with_y_axis_min(y.ends[0]).with_y_axis_max(y.ends[1]).with_y_tick_step(y_step);
    let legend = legend_position(figure, x, y);
    (plots, layout.with_x_tick_format(x_format).with_y_tick_format(y_format).with_legend_position(legend))
}

/// A place inside the axes where the legend hides nothing, or else the margin.
fn legend_position(figure: &Figure, x: Scale, y: Scale) -> LegendPosition {
    /// In pixels: the margins around the axes, and the legend's frame, a letter and a line.
    const MARGINS: [f64; 2] = [110.0, 110.0];
    const FRAME: [f64; 2] = [62.0, 26.0];
    const LETTER: [f64; 2] = [7.0, 18.0];
    let share = |scale: Scale, value: f64| (scale.place(value) - scale.ends[0]) / (scale.ends[1] - scale.ends[0]);
    let mut labels = Vec::new();
    // Each stroke of the data, in shares of the axes. A dot is a stroke of no length.
    let mut strokes: Vec<[[f64; 2]; 2]> = Vec::new();
    for layer in &figure.layers {
        match layer {
            Layer::Series { mark, label, points, .. } => {
                let placed: Vec<[f64; 2]> =
                    points.iter().map(|point| [share(x, point[0]), share(y, point[1])]).collect();
                match mark {
                    Mark::Line | Mark::Dashes => strokes.extend(placed.array_windows().copied()),
                    Mark::Stems => strokes.extend(placed.iter().map(|&top| [[top[0], 0.0], top])),
                    Mark::Cloud | Mark::Dots => strokes.extend(placed.iter().map(|&dot| [dot; 2])),
                }
                labels.extend((!points.is_empty()).then_some(label));
            }
            Layer::Divide { at, label, .. } => {
                strokes.push([[share(x, *at), 0.0], [share(x, *at), 1.0]]);
                labels.push(label);
            }
            Layer::Band { spans, .. } | Layer::Bars { spans, .. } => {
                strokes
                    .extend(spans.iter().map(|&[at, low, high]| [low, high].map(|end| [share(x, at), share(y, end)])));
            }
            Layer::Contours { .. } | Layer::Arrows(_) | Layer::Shares { .. } => return LegendPosition::OutsideRightTop,
        }
    }
    labels.retain(|label| !label.is_empty());
    let counts = [labels.iter().map(|label| label.chars().count()).max().unwrap_or(0), labels.len()];
    let [width, height] = [0, 1].map(|k| (FRAME[k] + LETTER[k] * counts[k] as f64) / (figure.size.0[k] - MARGINS[k]));
    let is_clear = |[across, up]: [f64; 2]| {
        let [left, bottom] = [across * (1.0 - width), up * (1.0 - height)];
        let is_inside = |[a, b]: [f64; 2]| (left..left + width).contains(&a) && (bottom..bottom + height).contains(&b);
        let along = |&[from, to]: &[[f64; 2]; 2]| {
            (0..=16).map(move |k| [0, 1].map(|j| from[j] + (to[j] - from[j]) * f64::from(k) / 16.0))
        };
        !strokes.iter().flat_map(along).any(is_inside)
    };
    let places = [
        ([1.0, 1.0], LegendPosition::InsideTopRight),
        ([0.0, 1.0], LegendPosition::InsideTopLeft),
        ([1.0, 0.0], LegendPosition::InsideBottomRight),
        ([0.0, 0.0], LegendPosition::InsideBottomLeft),
        ([0.5, 1.0], LegendPosition::InsideTopCenter),
        ([0.5, 0.0], LegendPosition::InsideBottomCenter),
    ];
    places
        .into_iter()
        .find(|&(place, _)| is_clear(place))
        .map_or(LegendPosition::OutsideRightTop, |(_, position)| position)
}

fn plots(layer: &Layer, x: Scale, y: Scale) -> Vec<Plot> {
    match layer {
        Layer::Series { mark, colour, label, points } => {
            let placed: Vec<_> = points.iter().map(|point| (x.place(point[0]), y.place(point[1]))).collect();
            series(*mark, paint(*colour), label, &placed, y.ends[0])
        }
        Layer::Divide { at, colour, label } => {
            series(Mark::Dashes, paint(*colour), label, &y.ends.map(|end| (x.place(*at), end)), y.ends[0])
        }
        Layer::Band { colour, spans } => {
            let placed = spans.iter().map(|&[at, low, high]| [x.place(at), y.place(low), y.place(high)]);
            let placed: Vec<_> = placed.filter(|span| span.iter().all(|end| end.is_finite())).collect();
            let [at, low, high] = [0, 1, 2].map(|k| placed.iter().map(|span| span[k]).collect::<Vec<_>>());
            let band = BandPlot::new(at, low, high).with_color(paint(*colour)).with_opacity(0.25);
            (placed.len() > 1).then(|| band.into()).into_iter().collect()
        }
        Layer::Bars { colour, spans } => {
            let ends = spans.iter().map(|&[at, low, high]| [low, high].map(|end| (x.place(at), y.place(end))));
            let finite = ends.filter(|ends| ends.iter().all(|(x, y)| (x + y).is_finite()));
            finite
                .map(|ends| LinePlot::new().with_data(ends).with_color(paint(*colour)).with_stroke_width(1.2).into())
                .collect()
        }
        Layer::Contours { x: across, y: up, heights } => {
            // Levels at even quantiles spread the lines over steep and flat ground alike.
            let mut sorted: Vec<f64> = heights.concat();
            sorted.sort_by(f64::total_cmp);
            let levels: Vec<f64> = (0..14).map(|k| sorted[(4 * k + 1) * sorted.len() / 56]).collect();
            let [across, up] =
                [(across, x), (up, y)].map(|(values, scale)| values.iter().map(|&it| scale.place(it)).collect());
            vec![
                ContourPlot::new()
                    .with_grid(heights.clone(), across, up)
                    .with_levels(&levels)
                    .with_line_color("#9ecae1")
                    .into(),
            ]
        }
        Layer::Arrows(arrows) => {
            let placed = arrows.iter().map(|it| (x.place(it[0]), y.place(it[1]), x.place(it[2]), y.place(it[3])));
            vec![
                QuiverPlot::new()
                    .with_arrows(placed)
                    .with_scale(1.0)
                    .with_color("#555555")
                    .with_clip_to_plot_area()
                    .into(),
            ]
        }
        Layer::Shares { shares, .. } => {
            // Kuva stretches the data over its colours; undo that, so that a colour always means one share.
            let [low, high] = extent(shares.concat());
            let colour = move |stretched: f64| {
                let channel = |none: f64, all: f64| (none + (all - none) * (low + stretched * (high - low))) as u8;
                format!("#{:02x}{:02x}{:02x}", channel(253.0, 66.0), channel(224.0, 170.0), channel(200.0, 230.0))
            };
            vec![
                Heatmap::new()
                    .with_data(shares.clone())
                    .with_color_map(ColorMap::Custom(Arc::new(colour)))
                    .with_values()
                    .into(),
            ]
        }
    }
}

/// The plots of one series, which has a gap wherever a point is not finite.
fn series(mark: Mark, colour: &str, label: &str, points: &[(f64, f64)], bottom: f64) -> Vec<Plot> {
    let mut legend = Some(text(label, 36)).filter(|label| !label.is_empty());
    let runs = points.split(|(x, y)| !x.is_finite() || !y.is_finite()).filter(|run| !run.is_empty());
    let line = |run: &[(f64, f64)]| LinePlot::new().with_data(run.to_vec()).with_color(colour).with_stroke_width(2.0);
    if let Mark::Line | Mark::Dashes = mark {
        let styled =
            runs.map(|run| if mark == Mark::Dashes { line(run).with_line_style(LineStyle::Dashed) } else { line(run) });
        return styled.map(|plot| Plot::Line(LinePlot { legend_label: legend.take(), ..plot })).collect();
    }
    let finite: Vec<(f64, f64)> = runs.flatten().copied().collect();
    let stalks = finite.iter().filter(|_| mark == Mark::Stems).map(|&(x, y)| line(&[(x, bottom), (x, y)]).into());
    let dots = ScatterPlot::new().with_data(finite.clone()).with_color(colour);
    let dots = match mark {
        Mark::Cloud => dots.with_size(if finite.len() > 300 { 1.8 } else { 3.0 }).with_marker_opacity(0.5),
        _ => dots.with_size(if mark == Mark::Stems { 3.5 } else { 5.0 }),
    };
    stalks.chain((!finite.is_empty()).then(|| ScatterPlot { legend_label: legend, ..dots }.into())).collect()
}
