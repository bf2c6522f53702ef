//! A fit in pictures: the data with the curve, the residuals, and how the search went.

use std::fmt::Display;

use oneuron::data::Role;
use oneuron::inference::Band;
use oneuron::model::{Clock, Loss};
use oneuron::{Data, Error, Fit, Matrix, Model, Order, Result, Runner};

use super::annotated_fit_summary;
use crate::Document;
use crate::figure::{Axis, Colour, Figure, Layer, Mark, extent};

/// A figure shows about this many rows, and error bars on no more than the second.
const SHOWN_ROWS: usize = 3000;
const MAX_BARS: usize = 400;
/// Counts and labels are also shown as the means of at most so many bins, if each has some rows.
const BINS: usize = 20;
const ROWS_PER_BIN: usize = 3;
/// The even places at which a curve is drawn, beside those that its shape calls for.
const PLACES: usize = 400;
/// The terms of a sum in many columns that get a figure of their own.
const MAX_COMPONENTS: usize = 12;
/// On a log or logit scale, a longer residual than this would leave no room for the curve.
const LONGEST_WORKING_RESIDUAL: f64 = 10.0;

/// The summary with its notes, and figures of `data` against the fitted curve, of the residuals and of the iterations.
pub fn fit_report(fit: &Fit, data: &Data, target: &str, runner: &Runner) -> Result<Document> {
    let model = &fit.model;
    // Without its trials or its exposure, a count is not on the scale of the curve.
    if let Some(role) =
        [Role::Trials, Role::Exposure].into_iter().find(|it| model.roles.contains(it) != data.roles().contains(it))
    {
        return Err(Error::Invalid(format!("a report must be given `{role}` if and only if the fit was")));
    }
    let scene = Scene::new(fit, data, target, runner)?;
    let has_components = model.coef.len() > 1 && (!model.further.is_empty() || model.outer.is_some());
    let view = match model.coef.len() {
        1 => scene.along_column()?,
        _ if !has_components => scene.along_index()?,
        _ => scene.along_prediction(),
    };
    let mut figures = vec![scene.main_figure(&view), scene.residual_figure(&view)];
    if has_components {
        for term in 0..=model.further.len().min(MAX_COMPONENTS - 1) {
            figures.push(scene.component_figure(term)?);
        }
    }
    figures.push(history(&fit.history));
    let path = || fit.path.iter().filter_map(|point| Some([point.alpha, point.cv_loss?]));
    let chosen = Figure::new("path", "The choice of alpha", Axis::log("alpha"), Axis::log("cross-validated loss"))
        .with(Mark::Line, Colour::BLUE, "", path())
        .with(Mark::Dots, Colour::RED, "chosen", path().filter(|point| point[0] == fit.alpha));
    let mut document = annotated_fit_summary(fit, target);
    document.show(figures.into_iter().chain((!fit.path.is_empty()).then_some(chosen)));
    Ok(document)
}

/// The rows at hand, with their fit.
struct Scene<'a> {
    fit: &'a Fit,
    data: &'a Data<'a>,
    target: &'a str,
    runner: &'a Runner<'a>,
    targets: Vec<f64>,
    means: Vec<f64>,
    shown: Vec<usize>,
}

/// The data and the curve, along some horizontal axis.
struct View {
    across: Axis,
    /// The place of each row, and its target less what the columns that are added linearly give it.
    places: Vec<f64>,
    heights: Vec<f64>,
    curve: Vec<[f64; 2]>,
    bands: Vec<Band>,
    /// The terms of a sum, each standing on the baseline, with their labels.
    components: Vec<(String, Vec<[f64; 2]>)>,
}

impl<'a> Scene<'a> {
    fn new(fit: &'a Fit, data: &'a Data, target: &'a str, runner: &'a Runner) -> Result<Self> {
        let means = fit.model.predict(data.inputs(), runner)?;
        let targets = data.targets().to_vec();
        let shown = shown_rows(means.len(), |row| targets[row] - means[row]);
        Ok(Self { fit, data, target, runner, targets, means, shown })
    }

    fn level(&self) -> f64 {
        self.fit.inference.as_ref().map_or(0.95, |inference| inference.level)
    }

    /// A row's precision, trials or exposure.
    fn precision(&self, row: usize) -> f64 {
        let of_row = |values: Option<&[f64]>| values.map_or(1.0, |values| values[row]);
        of_row(self.data.weights()) / of_row(self.data.counts())
    }

    fn along_column(&self) -> Result<View> {
        let model = &self.fit.model;
        let places: Vec<f64> = (0..self.means.len()).map(|row| self.data.inputs().get(row, 0)).collect();
        let has_zero = places.contains(&0.0);
        let (ends, is_log) = span(model, &places);
        let grid = places_to_draw(model, ends, is_log);
        let grid: Vec<f64> = (is_log && has_zero).then_some(0.0).into_iter().chain(grid).collect();
        let x = Matrix::new(&grid, grid.len(), 1, Order::ColumnMajor).expect("it is one column");
        let with_places =
            |values: Vec<f64>| Vec::from_iter(grid.iter().zip(values).map(|(&place, value)| [place, value]));

        let mut baseline = vec![model.offset; grid.len()];
        let mut parts = Vec::new();
        for part in
            (0..).map_while(|term| model.component(term)).filter(|_| !model.further.is_empty() && model.outer.is_none())
        {
            let values = part.predict(x, self.runner)?;
            if matches!(part.activation.formula(), "z" | "identity") {
                baseline.iter_mut().zip(&values).for_each(|(level, value)| *level += value);
                parts.push(None);
            } else {
                parts.push(Some(values));
            }
        }
        let on_baseline = |(k, values): (usize, Option<Vec<f64>>)| {
            Some((
                format!("term {}", k + 1),
                with_places(values?.iter().zip(&baseline).map(|(value, level)| value + level).collect()),
            ))
        };
        Ok(View {
            across: Axis { is_log, shows_zero: is_log && has_zero, ..axis(model, &model.features[0]) },
            curve: with_places(model.predict(x, self.runner)?),
            bands: if model.uncertainty.is_some() { model.bands(x, self.level(), self.runner)? } else { Vec::new() },
            components: parts.into_iter().enumerate().filter_map(on_baseline).collect(),
            heights: self.targets.clone(),
            places,
        })
    }

    fn along_index(&self) -> Result<View> {
        let model = &self.fit.model;
        let mut index = model.index(self.data.inputs(), self.runner)?;
        // A dose of 0 has no finite index, and is drawn at the edge.
        let [low, high] = extent(index.iter().copied().filter(|z| z.abs() < 1e50));
        index.iter_mut().for_each(|z| *z = z.max(low - 0.1 * (high - low)).min(high + 0.1 * (high - low)));
        let grid = model.activation.places_to_draw(extent(index.iter().copied()));
        let mut heights = self.targets.clone();
        let mut bands = None;
        match model.component(1) {
            Some(side) => {
                heights.iter_mut().zip(side.predict(self.data.inputs(), self.runner)?).for_each(|(y, part)| *y -= part)
            }
            None => bands = model.bands_along_index(&grid, self.level(), self.runner)?,
        }
        let curve = grid.iter().zip(model.curve(&grid)).map(|(&z, mean)| [z, mean]).collect();
        let across = "index x·w + intercept".into();
        Ok(View { across, places: index, heights, curve, bands: bands.unwrap_or_default(), components: Vec::new() })
    }

    fn along_prediction(&self) -> View {
        View {
            across: "prediction".into(),
            places: self.means.clone(),
            heights: self.targets.clone(),
            curve: extent(self.means.iter().copied()).map(|end| [end; 2]).into(),
            bands: Vec::new(),
            components: Vec::new(),
        }
    }

    fn main_figure(&self, view: &View) -> Figure {
        let Self { fit, data, ref shown, .. } = *self;
        let mut up = axis(&fit.model, self.target);
        if fit.model.further.is_empty() && !fit.model.linear.is_empty() && fit.model.outer.is_none() {
            up.label += ", less the linear terms";
        }
        if data.roles().contains(&Role::Trials) || data.roles().contains(&Role::Exposure) {
            up.label += if fit.loss == Loss::Binomial { " per trial" } else { " per unit of exposure" };
        }
        let mut figure = Figure::new("fit", "The data and the fitted curve", view.across.clone(), up);
        if data.roles().contains(&Role::Sigma) && shown.len() <= MAX_BARS {
            let bar = |&row: &usize| {
                let sigma = self.precision(row).sqrt().recip();
                [view.places[row], view.heights[row] - sigma, view.heights[row] + sigma]
            };
            figure = figure.layer(Layer::Bars { colour: Colour::BLUE, spans: shown.iter().map(bar).collect() });
        }
        let some = if shown.len() < data.rows() { format!("{} of the rows", shown.len()) } else { "rows".into() };
        let mark = if shown.len() <= 30 { Mark::Dots } else { Mark::Cloud };
        figure = figure.with(mark, Colour::BLUE, &some, shown.iter().map(|&row| [view.places[row], view.heights[row]]));

        let bins = self.bins(view);
        let spans = bins.iter().map(|&[place, mean, error]| [place, mean - error, mean + error]).collect();
        figure = figure.layer(Layer::Bars { colour: Colour::BLACK, spans });
        figure = figure.with(Mark::Dots, Colour::BLACK, "mean ± std. error", bins.iter().map(|bin| [bin[0], bin[1]]));
        for (k, (label, points)) in view.components.iter().enumerate() {
            let label = if view.components.len() <= 4 { label } else { "" };
            figure = figure.with(Mark::Dashes, Colour(2 + k % 4), label, points.iter().copied());
        }

        // The way to a dose of 0 is not to scale, so it is dashed.
        let first = usize::from(view.across.shows_zero);
        let spans = view
            .bands
            .iter()
            .zip(&view.curve)
            .skip(first)
            .map(|(band, point)| [point[0], band.mean_low, band.mean_high]);
        let label = if fit.status.is_trusted() { "fit".into() } else { format!("fit ({})", fit.status) };
        figure
            .layer(Layer::Band { colour: Colour::RED, spans: spans.collect() })
            .with(Mark::Dashes, Colour::RED, "", view.curve[..2 * first].iter().copied())
            .with(Mark::Line, Colour::RED, &label, view.curve[first..].iter().copied())
    }

    /// For counts and labels: the place, the mean and its standard error in each of some bins of about equal size.
    fn bins(&self, view: &View) -> Vec<[f64; 3]> {
        let weight = |row: usize| self.data.weights().map_or(1.0, |weights| weights[row]);
        let mut rows: Vec<usize> = (0..view.places.len()).filter(|&row| weight(row) > 0.0).collect();
        if !matches!(self.fit.loss, Loss::Poisson | Loss::Binomial) {
            return Vec::new();
        }
        rows.sort_by(|&a, &b| view.places[a].total_cmp(&view.places[b]));
        let mut bins: Vec<&[usize]> = rows.chunk_by(|&a, &b| view.places[a] == view.places[b]).collect();
        if bins.len() > BINS {
            bins = rows.chunks(rows.len().div_ceil(BINS).max(2 * ROWS_PER_BIN)).collect();
        }
        let summary = |bin: &&[usize]| {
            let total = |value: &dyn Fn(usize) -> f64| bin.iter().map(|&row| weight(row) * value(row)).sum::<f64>();
            let size = total(&|_| 1.0);
            let mean = total(&|row| view.heights[row]) / size;
            let squares = total(&|row| weight(row) * (view.heights[row] - mean).powi(2));
            let count = bin.len() as f64;
            [total(&|row| view.places[row]) / size, mean, (squares * count / (count - 1.0).max(1.0)).sqrt() / size]
        };
        if rows.len() >= ROWS_PER_BIN * bins.len() { bins.iter().map(summary).collect() } else { Vec::new() }
    }

    /// How the noise grows with the mean.
    fn variance(&self, mean: f64) -> f64 {
        match self.fit.loss {
            Loss::Poisson => mean,
            Loss::Binomial => mean * (1.0 - mean),
            _ => 1.0,
        }
    }

    /// Each residual is on the scale of its own noise, where the rows or the loss say that those differ.
    fn residual_figure(&self, view: &View) -> Figure {
        let residual = |row: usize| {
            (self.targets[row] - self.means[row]) * (self.precision(row) / self.variance(self.means[row])).sqrt()
        };
        let label = if matches!(self.fit.loss, Loss::Poisson | Loss::Binomial) {
            "Pearson residual".into()
        } else if self.data.roles().contains(&Role::Sigma) {
            "residual / error bar".into()
        } else if self.data.roles().contains(&Role::Weights) {
            "weighted residual".into()
        } else {
            with_unit("residual", self.fit.model.units.get(self.target))
        };
        Figure::new("residuals", "The residuals", view.across.clone(), label.as_str())
            .with(Mark::Cloud, Colour::BLUE, "", self.shown.iter().map(|&row| [view.places[row], residual(row)]))
            .with(Mark::Dashes, Colour::RED, "", extent(view.places.iter().copied()).map(|end| [end, 0.0]))
    }

    /// One term of a sum along its own index, with the residuals added to it.
    fn component_figure(&self, term: usize) -> Result<Figure> {
        let part = self.fit.model.component(term).expect("the model has that term");
        let index = part.index(self.data.inputs(), self.runner)?;
        let values = part.curve(&index);
        let grid = part.activation.places_to_draw(extent(index.iter().copied()));
        // Where the terms add up to a logarithm or a logit, the residuals are put on that scale.
        let slope = |row: usize| if self.fit.model.outer.is_some() { self.variance(self.means[row]) } else { 1.0 };
        let residual = |row: usize| (self.targets[row] - self.means[row]) / slope(row);
        let is_shown =
            |&&row: &&usize| self.fit.model.outer.is_none() || residual(row).abs() < LONGEST_WORKING_RESIDUAL;
        let partial = |&row: &usize| [index[row], values[row] + residual(row)];
        let number = term + 1;
        let title = format!("Term {number}: {}", part.activation);
        Ok(Figure::new(format!("term-{number}"), title, format!("index {number}").as_str(), "term + residual")
            .with(Mark::Cloud, Colour::BLUE, "", self.shown.iter().filter(is_shown).map(partial))
            .with(Mark::Line, Colour::RED, "", grid.iter().zip(part.curve(&grid)).map(|(&z, value)| [z, value])))
    }
}

/// The ends of the axis for some `places` along a model's one column, and whether it is a log axis.
pub(super) fn span(model: &Model, places: &[f64]) -> ([f64; 2], bool) {
    let [least, most] = extent(places.iter().copied().filter(|&x| x > 0.0));
    // Doses that span little are as clear on an even axis.
    let is_log = model.has_log_axis() && most >= 20.0 * least;
    (if is_log { [least, most] } else { extent(places.iter().copied()) }, is_log)
}

/// Rising values of a model's one column between two `ends`: even ones, and those that each term's shape calls for.
pub(super) fn places_to_draw(model: &Model, ends: [f64; 2], is_log: bool) -> Vec<f64> {
    let [low, high] = if is_log { ends.map(f64::ln) } else { ends };
    let even = (0..=PLACES).map(|k| low + (high - low) * k as f64 / PLACES as f64);
    let mut places: Vec<f64> = even.map(|place| if is_log { place.exp() } else { place }).collect();
    for term in model.terms() {
        let is_logged = term.activation.is_log() || !model.logs.is_empty();
        let index = ends.map(|x| term.coef[0] * if is_logged { x.ln() } else { x } + term.intercept);
        if index[0] != index[1] && index.iter().all(|z| z.is_finite()) {
            let inputs =
                term.activation.places_to_draw(extent(index)).into_iter().map(|z| (z - term.intercept) / term.coef[0]);
            places.extend(inputs.map(|t| if is_logged { t.exp() } else { t }.clamp(ends[0], ends[1])));
        }
    }
    places.sort_by(f64::total_cmp);
    places.dedup();
    places
}

/// The axis of a column, with its unit.
pub(super) fn axis(model: &Model, column: &str) -> Axis {
    let clock = model.clocks.get(column).copied();
    let label = match clock {
        Some(Clock::Days { .. }) => column.into(),
        Some(Clock::Hours) => with_unit(column, Some(Clock::Hours)),
        None => with_unit(column, model.units.get(column)),
    };
    Axis { label, clock, ..Axis::default() }
}

fn with_unit(name: &str, unit: Option<impl Display>) -> String {
    unit.map_or(name.into(), |unit| format!("{name} ({unit})"))
}

/// A sample that follows no period of the rows, and the row with the largest residual in each hundredth of them.
pub(super) fn shown_rows(count: usize, residual: impl Fn(usize) -> f64) -> Vec<usize> {
    if count <= SHOWN_ROWS {
        return (0..count).collect();
    }
    let golden = (5_f64.sqrt() - 1.0) / 2.0;
    let sample = (0..SHOWN_ROWS - 100).map(|k| ((k as f64 * golden).fract() * count as f64) as usize);
    let parts = (0..100).map(|k| k * count / 100..(k + 1) * count / 100);
    let worst = parts.filter_map(|part| part.max_by(|&i, &j| residual(i).abs().total_cmp(&residual(j).abs())));
    sample.chain(worst).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn history(losses: &[f64]) -> Figure {
    let points = || (1..).zip(losses).map(|(k, &loss)| [f64::from(k), loss]).step_by(losses.len().div_ceil(500).max(1));
    Figure::new("history", "Convergence", "iteration", Axis::log("mean deviance"))
        .with(Mark::Line, Colour::BLUE, "", points())
        .with(Mark::Cloud, Colour::BLUE, "", points())
}
