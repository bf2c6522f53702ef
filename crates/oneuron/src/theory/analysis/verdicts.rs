//! The numbers of an analysis, put into words.

use serde::Serialize;

use super::{Analysis, CriticalKind, PlaneMinimum};
use crate::theory::population::Population;
use crate::wording::digits;

/// Times are judged in units of 1/E[σ′²], which is about the longest stable step of gradient descent.
const SLOW: f64 = 100.0;
const VERY_SLOW: f64 = 10_000.0;

/// The outcome of each way of training.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdicts {
    /// Gradient flow from w = 0.
    pub zero_start: String,
    /// Gradient flow on the sphere, from a uniform start.
    pub sphere: String,
    /// Gradient flow from a small Gaussian start.
    pub small_start: String,
    /// Gradient flow from anywhere.
    pub off_sphere: String,
    /// The rows that are needed.
    pub samples: String,
}

fn short(value: f64) -> String {
    if (1e3..1e7).contains(&value) { format!("{value:.0}") } else { digits(value, 3) }
}

/// How a time compares with the longest stable step, if it is long.
fn slowness(population: &Population, time: f64) -> Option<&'static str> {
    match time * population.curvature[0] {
        ..SLOW => None,
        ..VERY_SLOW => Some("slow"),
        _ => Some("very slow"),
    }
}

impl Verdicts {
    pub(super) fn of(population: &Population, analysis: &Analysis) -> Self {
        let [zero_start, sphere, small_start, off_sphere, samples] =
            [zero_start, on_sphere, small_start, off_sphere, samples].map(|verdict| verdict(population, analysis));
        Self { zero_start, sphere, small_start, off_sphere, samples }
    }
}

fn zero_start(population: &Population, Analysis { line, exponent_is_resolved, .. }: &Analysis) -> String {
    match line.end.zip(line.end_risk) {
        _ if !population.jumps.is_empty() => {
            "Not defined. At a jump, the gradient on a sample is not that of the risk.".into()
        }
        Some((end, risk)) if line.converges && population.has_other_teacher() => {
            format!("Converges to the best fit, at {}·w*, with risk {}.", short(end), short(risk))
        }
        _ if line.converges && line.rate > 0.0 => {
            let lead = slowness(population, line.rate.recip())
                .map_or("Converges".into(), |how| format!("Converges, but may be {how}"));
            format!("{lead}. The distance to the teacher stays below exp(−{}·t).", short(line.rate))
        }
        _ if line.converges => "Converges, but crosses ground so flat that no rate can be given.".into(),
        Some((0.0, _)) if !exponent_is_resolved && !population.is_even() => {
            "Fails. The gradient at 0 is below resolution, so the flow does not move by any amount that can be seen."
                .into()
        }
        Some((0.0, _)) if line.speed == 0.0 => "Fails. The gradient at 0 vanishes, so the flow never moves.".into(),
        Some((0.0, _)) => "Fails. The kink at 0 holds the flow there.".into(),
        Some((end, risk)) => format!("Fails. The flow stops at {}·w*, with risk {}.", short(end), short(risk)),
        None => "Fails. The flow runs off along the line, and finds no minimum.".into(),
    }
}

fn on_sphere(population: &Population, Analysis { sphere, options, .. }: &Analysis) -> String {
    if !sphere.is_resolved {
        return "Hard: where most starts lie, the gradient is below resolution, so no time can be given.".into();
    }
    let failure = sphere.failure_probability;
    let chance = match failure {
        0.0 => "every start converges".into(),
        ..1e-3 => format!("all but {} of starts converge", short(failure)),
        _ => format!("{}% of starts converge", short(100.0 * (1.0 - failure))),
    };
    let lead = match (failure < 0.01, slowness(population, sphere.median_time.max(0.0))) {
        (true, None) => "Converges".into(),
        (false, None) => "Depends on the start".into(),
        (true, Some(how)) => format!("Hard: it is {how}"),
        (false, Some(how)) => format!("Hard: it is {how}, and depends on the start"),
    };
    let optimum = sphere.critical_points.iter().rfind(|point| point.kind == CriticalKind::Optimum);
    let best = optimum.filter(|_| population.has_other_teacher());
    let goal = best.map_or_default(|best| {
        format!(" to the best fit, at overlap {} with risk {}", short(best.overlap), short(best.risk))
    });
    let [median, late] = [sphere.median_time, sphere.time_90].map(short);
    let timing = match sphere.median_time.is_nan() {
        true => String::new(),
        false => format!(" Half of those reach overlap {} by t = {median}, and 90% by t = {late}.", options.overlap),
    };
    let traps: Vec<String> = sphere.bad_minima.iter().map(|&a| short(a)).collect();
    let rest = match traps.is_empty() {
        _ if failure == 0.0 => String::new(),
        true => " The others stall on flat ground.".into(),
        false => format!(" There is a trap at overlap {}.", traps.join(" and ")),
    };
    let blind = if population.jumps.is_empty() {
        ""
    } else {
        " That is the population flow; no gradient on a sample sees a jump."
    };
    format!("{lead}. In dimension {}, {chance}{goal}.{timing}{rest}{blind}", options.dim)
}

fn small_start(population: &Population, Analysis { general, .. }: &Analysis) -> String {
    if !population.is_the_papers() {
        return "No guarantee: the paper's results need a continuous activation that is its own teacher.".into();
    }
    let chance = short(100.0 * general.start_probability);
    let gaussian = match general.ball_rate {
        rate if rate > 0.0 => format!("At least {chance}% of starts converge on Gaussian inputs, at rate {} or more.", short(rate)),
        _ if population.is_monotone() => {
            "The gradient always points towards the teacher, as σ is monotone, but it fades so far that there is no rate.".into()
        }
        0.0 => "No guarantee: on Gaussian inputs, the pull towards the teacher fades to nothing in places.".into(),
        _ => "No guarantee: even on Gaussian inputs, the gradient near the teacher need not point towards it.".into(),
    };
    match general.lambda_repaired.filter(|&lambda| lambda > 0.0) {
        Some(lambda) => format!("{gaussian} Theorem 3.3 covers general inputs, with rate {}.", short(lambda)),
        None => format!("{gaussian} Theorem 3.3, on general inputs, does not apply."),
    }
}

fn off_sphere(population: &Population, Analysis { plane, .. }: &Analysis) -> String {
    let place = |it: &PlaneMinimum| {
        format!("at norm {} and overlap {}, with risk {}.", short(it.norm), short(it.overlap), short(it.risk))
    };
    let traps = match &plane.bad_minima[..] {
        _ if population.has_jumps() => return "Traps are not sought where an activation jumps.".into(),
        [] => "No trap was found with norm up to 2.5.".into(),
        [only] => format!("A trap lies {}", place(only)),
        all @ [lowest, ..] => format!("{} traps were found. The lowest lies {}", all.len(), place(lowest)),
    };
    let best = plane.best.filter(|_| population.has_other_teacher());
    best.map_or(traps.clone(), |best| format!("The best fit lies {} {traps}", place(&best)))
}

fn samples(_: &Population, Analysis { samples, options, .. }: &Analysis) -> String {
    let overlap = options.overlap;
    let best = match (samples.generative_exponent, samples.recovery_ratio, samples.ratio_for_overlap) {
        (None, ..) => {
            "What a row says about the direction is below resolution, so no feasible number of rows is enough".into()
        }
        (Some(exponent @ 3..), ..) => {
            format!("No multiple of d is enough: efficient methods need about d^{} rows", exponent as f64 / 2.0)
        }
        (_, Some(ratio), _) => format!("The weights can be recovered exactly from {}·d rows on", short(ratio)),
        (_, None, Some(ratio)) => {
            format!("Overlap {overlap} can be reached from {}·d rows on, though never 1", short(ratio))
        }
        (_, None, None) => "No multiple of d recovers the weights exactly".into(),
    };
    let weak = samples.weak_recovery_ratio.filter(|&ratio| ratio > 0.0);
    let weak = weak.map_or_default(|ratio| format!(", and nothing below {}·d", short(ratio)));
    let online = samples.sgd_rows.zip(samples.sgd_step).map_or_default(|(rows, step)| {
        let rows = short(digits(rows, 2).parse().unwrap_or(rows));
        format!(
            "; at d = {}, online SGD needs about {rows} rows for overlap {overlap}, with step {}",
            options.dim,
            digits(step, 2)
        )
    });
    format!("{best}{weak}{online}.")
}
