//! The report of one analysis: the verdicts, and then the numbers behind each.

use std::slice::from_ref;

use oneuron::theory::Analysis;
use oneuron::wording::digits;

use super::landscapes;
use crate::Document;
use crate::number::{listed, number, optional, rough};

/// Whether gradient descent can learn one activation.
pub fn analysis_report(analysis: &Analysis) -> Document {
    let Analysis { activation, options, verdicts, .. } = analysis;
    let norm = if options.teacher_norm == 1.0 { String::new() } else { format!(" at |w*| = {}", options.teacher_norm) };
    let subject =
        options.teacher.as_ref().map_or(activation.to_string(), |teacher| format!("{teacher} with {activation}"));
    let mut document = Document::new(format!("Can gradient descent learn {subject}{norm}?"));
    document.facts([
        ("from zero", verdicts.zero_start.clone()),
        ("on the sphere", verdicts.sphere.clone()),
        ("small start", verdicts.small_start.clone()),
        ("off the sphere", verdicts.off_sphere.clone()),
        ("rows", verdicts.samples.clone()),
    ]);
    for section in [spectrum, zero_start, sphere, samples, general_inputs, off_sphere, conditions] {
        section(analysis, &mut document);
    }
    document
}

fn spectrum(analysis: &Analysis, document: &mut Document) {
    let coefficients = analysis.hermite.chunks(6).enumerate().map(|(row, values)| {
        let orders = format!("k = {} to {}", 6 * row, 6 * row + values.len() - 1);
        (orders, values.iter().map(|&value| format!("{:>12}", number(value))).collect::<Vec<_>>().join(" "))
    });
    let caveat =
        if analysis.exponent_is_resolved { "" } else { ", if nothing cancels; that coefficient is below resolution" };
    document.heading("Hermite spectrum").facts([
        ("information exponent", format!("{}{caveat}", analysis.information_exponent)),
        ("E[σ²]", number(analysis.norm2)),
        ("kinks", listed(&analysis.shape.kinks())),
        ("error of a coefficient", rough(analysis.hermite_error)),
    ]);
    document.facts(coefficients).show([landscapes::activation(from_ref(analysis)), landscapes::spectrum(analysis)]);
}

fn zero_start(analysis: &Analysis, document: &mut Document) {
    let line = &analysis.line;
    document.heading("From zero, along w = β·w*").facts([
        ("first speed of β", number(line.speed)),
        ("β at the end", optional(line.end)),
        ("rate C", number(line.rate)),
        ("bad minima", listed(&line.bad_minima)),
    ]);
    document.show([landscapes::line(from_ref(analysis))]);
}

fn sphere(analysis: &Analysis, document: &mut Document) {
    let Analysis { sphere, options, .. } = analysis;
    document.heading(format!("On the sphere, in dimension {}", options.dim)).facts([
        ("chance of success".into(), number(sphere.success_probability)),
        ("chance of failure".into(), number(sphere.failure_probability)),
        (format!("median time to {}", options.overlap), number(sphere.median_time)),
        ("time for 90% of the starts".into(), number(sphere.time_90)),
        (format!("time to {} from 1/√d", options.overlap), number(sphere.time_to_overlap)),
        (format!("time to {} from 0", options.overlap), optional(sphere.time_from_equator)),
        ("q(1)".into(), number(sphere.q1)),
        (format!("q({})", options.delta), number(sphere.q_delta)),
    ]);
    let points = sphere.critical_points.iter().map(|it| vec![it.kind.to_string(), number(it.overlap), number(it.risk)]);
    document.table(&["critical point", "overlap", "risk"], points).show([landscapes::sphere(from_ref(analysis))]);
}

fn samples(analysis: &Analysis, document: &mut Document) {
    let Analysis { samples, options, .. } = analysis;
    let ratio = |ratio: Option<f64>| ratio.map_or("no multiple of d".into(), |ratio| digits(ratio, 4));
    let exponent = samples.generative_exponent.map_or("below resolution".into(), |exponent| exponent.to_string());
    document.heading(format!("The rows that are needed, with noise {}", options.noise)).facts([
        ("generative exponent".into(), exponent),
        ("λ² there".into(), samples.lambda2.map_or("below resolution".into(), |square| digits(square, 4))),
        ("n/d for some overlap".into(), ratio(samples.weak_recovery_ratio)),
        (format!("n/d for overlap {}", options.overlap), ratio(samples.ratio_for_overlap)),
        ("n/d for exact recovery".into(), ratio(samples.recovery_ratio)),
        (format!("rows for online SGD at d = {}", options.dim), samples.sgd_rows.map_or("unknown".into(), rough)),
        ("its step".into(), samples.sgd_step.map_or("unknown".into(), rough)),
    ]);
    document.show((!samples.recovery_ratios.is_empty()).then(|| landscapes::recovery(from_ref(analysis))));
}

fn general_inputs(Analysis { general, .. }: &Analysis, document: &mut Document) {
    if general.ball_rate.is_nan() {
        return;
    }
    document.heading("From a small start, with general inputs").facts([
        ("α", optional(general.alpha)),
        ("γ", optional(general.gamma)),
        ("ζ²", general.zeta2.map_or("infinite".into(), number)),
        ("λ as printed", optional(general.lambda_half_pi)),
        ("λ as repaired", optional(general.lambda_repaired)),
        ("λ with the exact wedge", optional(general.lambda_wedge)),
        ("true constant on the ball", number(general.ball_rate)),
        ("chance to start in it", format!("{} at η = {}", number(general.start_probability), number(general.eta))),
    ]);
}

fn off_sphere(analysis: &Analysis, document: &mut Document) {
    let traps = analysis.plane.bad_minima.iter().map(|it| [it.norm, it.overlap, it.risk].map(number).into());
    document.heading("Off the sphere");
    match analysis.plane.bad_minima.is_empty() {
        true => document.paragraph(&analysis.verdicts.off_sphere),
        false => document.table(&["trap at norm", "overlap", "risk"], traps),
    };
    document.show([landscapes::plane(analysis)]);
}

fn conditions(analysis: &Analysis, document: &mut Document) {
    let rows = analysis.conditions.iter().map(|it| {
        let (value, error) = (it.value.map(number).unwrap_or_default(), it.error.map(rough).unwrap_or_default());
        vec![format!("{}: {}", it.name, it.statement), it.truth.to_string(), value, error]
    });
    if !analysis.conditions.is_empty() {
        document.heading("The paper's conditions").table(&["condition", "", "value", "error"], rows);
    }
}
