//! The trials of one activation, method, dimension and sample size.

use std::ops::ControlFlow;

use serde::Serialize;

use super::gaps::{Gap, suprema};
use super::plan::Plan;
use super::setup::{Method, Start};
use super::sweep::SweepOptions;
use super::trial::{Moment, Trial};
use crate::math::random::create_keyed_rng;
use crate::math::vector::{mean, norm};
use crate::{Activation, Error, Outcome, Result, Runner, Status};

/// The suprema over a ball vary little between samples, so only so many trials seek them.
const BALL_TRIALS: usize = 8;

/// What came of the trials of one activation, method, dimension and sample size.
#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    /// σ.
    pub activation: Activation,
    /// d.
    pub dim: usize,
    /// n/d, as it was asked for.
    pub ratio: f64,
    /// n.
    pub rows: usize,
    /// The number of trials.
    pub trials: usize,
    /// How many ended within the `tolerance` of the teacher.
    pub successes: usize,
    /// How many were still moving when the time ran out.
    pub unfinished: usize,
    /// The share of successes.
    pub success_rate: f64,
    /// The lower end of Wilson's 95% interval for it.
    pub rate_low: f64,
    /// The upper end.
    pub rate_high: f64,
    /// The chance that the population flow succeeds, if the theory gives one.
    pub predicted: Option<f64>,
    /// The mean of |∇R̂ − ∇R| at the start, for Gaussian inputs.
    pub gradient_gap: Option<f64>,
    /// √(d/n), to which that gap should be proportional.
    pub sqrt_d_over_n: f64,
    /// The way of training.
    pub method: Method,
    /// The distance from the teacher within which a trial is a success.
    pub tolerance: f64,
    /// The n/d from which the best efficient method comes so near, for large d, if the theory gives one.
    pub threshold: Option<f64>,
    /// For the method `fit`: how many fits were trusted, though far from the teacher and worse than it.
    pub wrong_yet_trusted: Option<usize>,
    /// If a ball was asked for, the mean of sup |R̂ − R| on it.
    pub risk_gap_sup: Option<f64>,
    /// The same of sup |∇R̂ − ∇R|.
    pub gradient_gap_sup: Option<f64>,
}

/// How one trial ended.
#[derive(Clone, Debug, Serialize)]
pub struct Ending {
    /// The place of its cell in the sweep.
    pub cell: usize,
    /// How the student fared.
    pub outcome: Outcome,
    /// Its last distance from the teacher.
    pub distance: f64,
    /// Its last overlap.
    pub overlap: f64,
    /// For the method `fit`, what the fit said of itself.
    pub status: Option<Status>,
}

impl Ending {
    /// The names of the fields, in their order.
    pub const FIELDS: [&str; 5] = ["cell", "outcome", "distance", "overlap", "status"];
}

struct Measured {
    ending: Ending,
    gap: Option<f64>,
    suprema: Option<[f64; 2]>,
}

impl Cell {
    /// The names of the fields, in their order.
    pub const FIELDS: [&str; 19] = [
        "activation",
        "dim",
        "ratio",
        "rows",
        "trials",
        "successes",
        "unfinished",
        "success_rate",
        "rate_low",
        "rate_high",
        "predicted",
        "gradient_gap",
        "sqrt_d_over_n",
        "method",
        "tolerance",
        "threshold",
        "wrong_yet_trusted",
        "risk_gap_sup",
        "gradient_gap_sup",
    ];

    /// Runs the trials of a plan for so many `rows`. The cell has no `threshold` yet, and the endings no `cell`.
    pub(super) fn of(plan: &Plan, rows: usize, options: &SweepOptions, runner: &Runner) -> Result<(Self, Vec<Ending>)> {
        let trials = options.trials;
        let results = runner.map(0..trials, |number| measure(plan, rows, number, options, &runner.within_task()))?;
        let count = |test: &dyn Fn(&Ending) -> bool| results.iter().filter(|it| test(&it.ending)).count();
        let successes = count(&|ending| ending.outcome == Outcome::Converged);
        let is_wrong = |ending: &Ending| ![Outcome::Converged, Outcome::StatisticalLimit].contains(&ending.outcome);
        let wrong_yet_trusted = count(&|ending| is_wrong(ending) && ending.status.is_some_and(Status::is_trusted));
        let mean_of = |part: &dyn Fn(&Measured) -> Option<f64>| {
            let values: Vec<f64> = results.iter().filter_map(part).collect();
            (!values.is_empty()).then(|| mean(&values))
        };
        let [rate_low, rate_high] = wilson(successes as f64, trials as f64);
        let cell = Self {
            activation: plan.population().activation.clone(),
            dim: plan.dim,
            ratio: rows as f64 / plan.dim as f64,
            rows,
            trials,
            successes,
            unfinished: count(&|ending| ending.outcome == Outcome::Unfinished),
            success_rate: successes as f64 / trials as f64,
            rate_low,
            rate_high,
            predicted: predicted(plan),
            gradient_gap: mean_of(&|it| it.gap),
            sqrt_d_over_n: (plan.dim as f64 / rows as f64).sqrt(),
            method: plan.method,
            tolerance: plan.tolerance(),
            threshold: None,
            wrong_yet_trusted: (plan.method == Method::Fit).then_some(wrong_yet_trusted),
            risk_gap_sup: mean_of(&|it| Some(it.suprema?[0])),
            gradient_gap_sup: mean_of(&|it| Some(it.suprema?[1])),
        };
        Ok((cell, results.into_iter().map(|it| it.ending).collect()))
    }
}

fn measure(plan: &Plan, rows: usize, number: usize, options: &SweepOptions, runner: &Runner) -> Result<Measured> {
    let Plan { training, dim, .. } = *plan;
    let population = plan.population();
    let mut rng = create_keyed_rng([training.seed, dim as u64, rows as u64, number as u64]);
    let start = training.draw_start(dim, &mut rng);
    let trial = Trial::new(plan, start, rng, runner)?;

    let has_theory = training.is_isotropic() && !population.has_jumps() && plan.rows == rows;
    let gap = || {
        let other = ((start.norm() - 1.0).abs() > 1e-12).then(|| population.shell(start.norm()));
        let shell = other.as_ref().unwrap_or_else(|| &plan.theory.landscape().sphere);
        Ok::<_, Error>(norm(&Gap::at(&trial, shell, &trial.weights(start), training.noise)?.gradient))
    };
    let gap = (has_theory && plan.method != Method::Fit).then(gap).transpose()?;
    let of_ball = |radius| {
        suprema(&trial, population, radius, training.noise, &mut create_keyed_rng([training.seed, 0, 0, number as u64]))
    };
    let suprema = options.ball.filter(|_| has_theory && number < BALL_TRIALS).map(of_ball).transpose()?;

    let (last, outcome, status) = if plan.method == Method::Fit {
        trial.fit().map(|(last, outcome, status)| (last, outcome, Some(status)))?
    } else {
        // Without noise, a descent that never raises the loss stays by the teacher once it is there.
        let is_sure =
            training.noise == 0.0 && training.step.is_none() && plan.is_plain_descent() && !options.each_trial;
        let near = if is_sure { plan.tolerance().min(0.01) } else { 0.0 };
        let watch =
            |at: &Moment| Ok(if at.distance < near { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
        trial.run(4096, watch).map(|(last, outcome)| (last, outcome, None))?
    };
    let ending = Ending { cell: 0, outcome, distance: last.distance, overlap: last.position.overlap(), status };
    Ok(Measured { ending, gap, suprema })
}

/// The chance of success, given endless rows and time.
fn predicted(plan: &Plan) -> Option<f64> {
    let Plan { training, theory, .. } = *plan;
    let is_placed = training.overlap.is_some() || training.norm.is_some();
    if !training.is_isotropic() || !training.has_plain_steps() || is_placed || plan.method == Method::Fit {
        return None;
    } else if plan.method.is_on_sphere() {
        return Some(1.0 - theory.landscape().failure_probability(plan.dim)).filter(|chance| !chance.is_nan());
    }
    match (training.start, theory.departure().end == Some(1.0)) {
        (Some(Start::Zero), converges) => Some(f64::from(converges)),
        // The default small start is near enough to zero to follow it.
        (Some(Start::Small), true) if training.eta.is_none() => Some(1.0),
        _ => None,
    }
}

/// Wilson's 95% interval for a proportion.
fn wilson(successes: f64, trials: f64) -> [f64; 2] {
    const Z: f64 = 1.959963984540054;
    let lower =
        |k: f64| (k + 0.5 * Z * Z - Z * (k * (trials - k) / trials + 0.25 * Z * Z).sqrt()).max(0.0) / (trials + Z * Z);
    [lower(successes), 1.0 - lower(trials - successes)]
}
