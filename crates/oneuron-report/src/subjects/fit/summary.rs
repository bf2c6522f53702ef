//! A fit in words and tables.

use oneuron::diagnostics::Finding;
use oneuron::inference::Parameter;
use oneuron::model::{Loss, NamedCurve};
use oneuron::selection::Ranking;
use oneuron::wording::digits;
use oneuron::{Errors, Fit, Model};

use crate::Document;
use crate::number::{number, optional, rough};

/// A summary lists at most this many parameters.
const SHOWN_PARAMETERS: usize = 5000;

/// The fitted formula, the parameters by name, and how good the fit is. The notes are left to the caller.
pub fn fit_summary(fit: &Fit, target: &str) -> Document {
    let model = &fit.model;
    let mut document = Document::new(format!("{target} ≈ {}", formula(model)));
    parameters(fit, &mut document);
    let is_squared = fit.loss == Loss::Squared;
    let criteria = fit.aic.zip(fit.bic).filter(|_| fit.alpha == 0.0);
    let logs: Vec<&str> = model.logs.iter().map(|&column| model.features[column].as_str()).collect();
    let degrees: Vec<String> = fit.smoothing.iter().chain(&fit.links).map(|it| format!("{:.1}", it.degrees)).collect();
    let facts = [
        ("index", centred_index(model)),
        ("logarithm of", (!logs.is_empty()).then(|| logs.join(", "))),
        ("units", units(model)),
        ("rows", Some(fit.rows.to_string())),
        ("R²", Some(number(fit.r2))),
        ("RMS error", is_squared.then(|| number(fit.rms_error))),
        ("χ²", fit.chi_square.map(number)),
        ("reduced χ²", fit.reduced_chi_square.map(number)),
        ("loss", (!is_squared).then(|| format!("{}, with deviance {}", fit.loss, number(fit.deviance)))),
        ("AIC, BIC", criteria.map(|(aic, bic)| format!("{aic:.2}, {bic:.2}"))),
        ("link", (!degrees.is_empty()).then(|| format!("learned, with {} effective parameters", degrees.join(", ")))),
        (
            "alpha",
            (fit.alpha > 0.0)
                .then(|| number(fit.alpha) + if fit.path.is_empty() { "" } else { ", by cross-validation" }),
        ),
        ("status", Some(fit.status.to_string())),
        ("search", Some(format!("{} start, {} iterations", fit.stage.to_string().replace('_', "-"), fit.iterations))),
    ];
    document.facts(facts.into_iter().filter_map(|(label, value)| Some((label, value?))));
    if !fit.comparison.is_empty() {
        comparison(&fit.comparison, &mut document);
    }
    document
}

/// The same with the notes.
pub fn annotated_fit_summary(fit: &Fit, target: &str) -> Document {
    let mut document = fit_summary(fit, target);
    for note in &fit.notes {
        document.paragraph(format!("Note: {note}"));
    }
    document
}

fn parameters(fit: &Fit, document: &mut Document) {
    let mut parameters = fit.parameters();
    let rest = parameters.len().saturating_sub(SHOWN_PARAMETERS);
    parameters.truncate(SHOWN_PARAMETERS);
    match &fit.inference {
        Some(inference) => {
            let error = match inference.errors {
                Errors::Sandwich | Errors::Bootstrap => format!("{} error", inference.errors),
                _ => "std. error".into(),
            };
            let kind = if inference.is_profiled { "profile interval" } else { "interval" };
            let header = ["", "estimate", &error, &format!("{}% {kind}", digits(100.0 * inference.level, 6))];
            document.table(&header, parameters.iter().map(|parameter| with_errors(fit, parameter)));
        }
        None => {
            document.table(&["", "estimate"], parameters.iter().map(|it| vec![it.name.clone(), number(it.estimate)]));
        }
    }
    if rest > 0 {
        document.paragraph(format!("The model has {rest} more parameters."));
    }
}

fn with_errors(fit: &Fit, parameter: &Parameter) -> Vec<String> {
    let is_at_bound =
        fit.findings.iter().any(|it| matches!(it, Finding::AtBound { name, .. } if *name == parameter.name));
    let is_fixed = parameter.stderr == Some(0.0) && parameter.low == parameter.high && fit.rss > 0.0;
    let error = match parameter.stderr {
        _ if is_fixed => "fixed".into(),
        Some(error) => rough(error),
        None if is_at_bound => "at its bound".into(),
        None => "not determined".into(),
    };
    // Enough digits to tell the two ends apart.
    let interval = |(low, high): (f64, f64)| {
        let count = (2.0 + (low.abs().max(high.abs()) / (high - low)).log10()).clamp(4.0, 12.0);
        let count = if count.is_nan() { 4 } else { count as usize };
        format!("{} to {}", digits(low, count), digits(high, count))
    };
    let interval = parameter.low.zip(parameter.high).filter(|_| !is_fixed).map_or_default(interval);
    vec![parameter.name.clone(), number(parameter.estimate), error, interval]
}

fn comparison(rankings: &[Ranking], document: &mut Document) {
    type Cell = fn(&Ranking) -> Option<String>;
    let has_numbers = rankings[0].neurons.is_some();
    let columns: [(&str, Cell); 4] = [
        ("AICc", |it| it.aicc.map(|value| format!("{value:.2}"))),
        ("BIC", |it| it.bic.map(|value| format!("{value:.2}"))),
        ("cross-validated loss", |it| it.cv_loss.map(number)),
        ("std. error", |it| it.cv_error.map(rough)),
    ];
    let columns: Vec<_> =
        columns.into_iter().filter(|(_, cell)| rankings.iter().any(|it| cell(it).is_some())).collect();
    let first = if has_numbers { "neurons" } else { "activation" };
    let header: Vec<&str> = [first].into_iter().chain(columns.iter().map(|column| column.0)).collect();
    let row = |ranking: &Ranking| {
        let name = ranking.neurons.map_or(ranking.activation.clone(), |count| count.to_string());
        [name].into_iter().chain(columns.iter().map(|(_, cell)| cell(ranking).unwrap_or(optional(None)))).collect()
    };
    document.table(&header, rankings.iter().map(row));
}

/// What the numbers of each column count, where that is known.
fn units(model: &Model) -> Option<String> {
    let clocks = model.clocks.iter().map(|(column, clock)| format!("{column} in {clock}"));
    let others = model.units.iter().map(|(column, unit)| format!("{column} in {unit}"));
    let all: Vec<String> = clocks.chain(others).collect();
    (!all.is_empty()).then(|| all.join("; "))
}

fn added(value: f64) -> String {
    match value {
        0.0 => String::new(),
        _ => format!(" {} {}", if value < 0.0 { '−' } else { '+' }, number(value.abs())),
    }
}

/// With one column, the index as (x − centre)/width: a peak or a step is known by those.
fn centred_index(model: &Model) -> Option<String> {
    let &[weight] = &model.coef[..] else { return None };
    if model.activation.curve().is_some() || !model.further.is_empty() || !model.logs.is_empty() {
        return None;
    }
    let centre = -model.intercept / weight;
    let width = weight.recip();
    if !centre.is_normal() || !width.is_normal() || model.index_spread.is_some() {
        return None;
    }
    let column = &model.features[0];
    let clock = model.clocks.get(column);
    let shift = clock.and_then(|clock| clock.date(centre)).map_or(added(-centre), |date| format!(" − {date}"));
    let unit = clock.map_or_default(|clock| format!(" {}", clock.unit()));
    Some(format!("({column}{shift}) / {}{unit}", number(width)))
}

fn formula(model: &Model) -> String {
    let side = if model.linear.is_empty() { "" } else { " + linear terms" };
    if !model.further.is_empty() || model.outer.is_some() {
        let terms = model.terms();
        let names = terms.chunk_by(|a, b| a.activation.name() == b.activation.name()).map(|like| match like.len() {
            1 => like[0].activation.name().to_string(),
            count => format!("{count} × {}", like[0].activation.name()),
        });
        let sum = format!("offset + {}{side}", Vec::from_iter(names).join(" + "));
        return model.outer.as_ref().map_or(sum.clone(), |outer| format!("{outer}({sum})"));
    }
    if let Some(NamedCurve { equation, .. }) = model.activation.curve() {
        let column =
            (0..model.coef.len()).find(|&j| model.linear.get(j).is_none_or(|&weight| weight == 0.0)).unwrap_or(0);
        let x = &model.features[column];
        let x = if model.logs.contains(&column) { format!("ln({x})") } else { x.clone() };
        return format!("{equation}{side}{}", if x == "x" { String::new() } else { format!(",  x = {x}") });
    }
    let scale = if model.scale == 1.0 { String::new() } else { format!("{} · ", number(model.scale)) };
    let intercept = added(model.intercept);
    let offset = added(model.offset);
    let sigma = model.activation.name();
    match sigma.chars().all(|letter| letter.is_alphanumeric() || letter == '_') && sigma != "z" {
        true => format!("{scale}{sigma}(x·w{intercept}){offset}{side}"),
        false => format!("{scale}σ(x·w{intercept}){offset}{side},  σ(z) = {sigma}"),
    }
}
