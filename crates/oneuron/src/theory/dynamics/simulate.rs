//! One run of training, beside what the theory says about it.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::bound::Bound;
use super::flow::Flow;
use super::network;
use super::plan::{Plan, Theory};
use super::setup::{Method, Optimizer, Position, Training};
use super::trial::{MAX_STEPS, Moment, Trial};
use crate::error::ensure;
use crate::math::random::create_rng;
use crate::math::vector::linspace;
use crate::theory::population::Population;
use crate::theory::synthetic::check_size;
use crate::wording::digits;
use crate::{Activation, Error, Result, Runner};

/// The choices for [`simulate`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimulationOptions {
    /// How to train.
    pub training: Training,
    /// The dimension.
    pub dim: usize,
    /// The size of the sample: 20·dim. For an online method, the rows in all its steps, which otherwise follows from the time.
    pub rows: Option<usize>,
    /// The most times at which the student is recorded.
    pub points: usize,
    /// The student's neurons, whose outputs are added.
    pub neurons: usize,
    /// The teacher's, if they are not as many.
    pub teacher_neurons: Option<usize>,
}

impl Default for SimulationOptions {
    fn default() -> Self {
        Self { training: Training::default(), dim: 100, rows: None, points: 201, neurons: 1, teacher_neurons: None }
    }
}

/// How training ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Within the tolerance of the teacher.
    Converged,
    /// Further away, but only as far as the noise or the lack of rows forces. That is no trap.
    StatisticalLimit,
    /// At rest elsewhere.
    Stuck,
    /// Still moving when the time ran out.
    Unfinished,
    /// Thrown far away by too long a step.
    Diverged,
}

/// A student at each recorded time.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trajectory {
    /// Half the mean squared error: of the population for a flow, of the sample for a descent, and of rows that it never
    /// trains on for an online method.
    pub risk: Vec<f64>,
    /// |w − w*|, or the distance to the nearer of ±w* if σ is even. With several neurons, it is how far one neuron
    /// would have to be turned from its teacher to predict as badly.
    pub distance: Vec<f64>,
    /// w·w*/|w|, and 0 at w = 0. With several neurons, it is the least of the `overlaps`.
    pub overlap: Vec<f64>,
    /// With several neurons: for each of the teacher's, the greatest overlap of any of the student's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overlaps: Vec<Vec<f64>>,
    /// |w|, or its root mean square over the neurons.
    pub norm: Vec<f64>,
    /// The bias, if the student has one. It then counts in the distance.
    pub bias: Option<Vec<f64>>,
}

/// The result of [`simulate`].
#[derive(Clone, Debug, Serialize)]
pub struct Simulation {
    /// σ.
    pub activation: Activation,
    /// What was asked, with the defaults filled in.
    pub options: SimulationOptions,
    /// How it ended.
    pub outcome: Outcome,
    /// The same in plain words.
    pub verdict: String,
    /// The recorded times.
    pub time: Vec<f64>,
    /// The student at each.
    #[serde(flatten)]
    pub student: Trajectory,
    /// For a student that learns from rows, the flow from the same start on Gaussian inputs without noise.
    /// There is none for a bias, a covariance or Adam.
    pub population: Option<Trajectory>,
    /// The guarantee for that flow, if one applies.
    pub bound: Option<Bound>,
}

/// Trains one student on a teacher with the same activation and weights of length 1.
///
/// ```
/// use oneuron::{Outcome, Runner, SimulationOptions, simulate};
///
/// let run = simulate(&"silu".parse()?, &SimulationOptions::default(), &Runner::default())?;
/// assert_eq!(run.outcome, Outcome::Converged);
/// assert_eq!(run.bound.unwrap().name, "Theorem 4.3");
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn simulate(activation: &Activation, options: &SimulationOptions, runner: &Runner) -> Result<Simulation> {
    options.check()?;
    if options.neurons != 1 || options.teacher_neurons.is_some_and(|count| count != 1) {
        return network::simulate(activation, options, runner);
    }
    let (training, method) = options.training.settled(Method::Gd)?;
    let population = Population::new(activation, 0)?;
    let theory = Theory::new(&population);
    let mut rng = create_rng(training.seed, 0);
    let start = training.draw_start(options.dim, &mut rng);
    let plan = options.plan(&theory, &training, method, start)?;
    let follow = |time: &[f64]| {
        runner.stage("following the flow");
        let flow = Flow::new(&theory, method.is_on_sphere(), start);
        let course = flow.course(start, time, runner)?;
        let risks = runner.map(course.iter(), |&at| Ok::<_, Error>(flow.risk(at)))?;
        Ok::<_, Error>(Trajectory::of(
            &course,
            course.iter().map(|at| at.distance(population.is_even())).collect(),
            risks,
        ))
    };
    let has_a_flow = !training.bias && training.covariance.is_none() && training.optimizer == Optimizer::Plain;
    let (time, student, beside, outcome) = if method.is_flow() {
        let time: Vec<f64> = linspace(0.0, plan.time, options.points).collect();
        let student = follow(&time)?;
        let outcome = match student.last() {
            (_, distance, _) if distance < plan.tolerance() => Outcome::Converged,
            _ if student.has_come_to_rest() => Outcome::Stuck,
            _ => Outcome::Unfinished,
        };
        (time, student, None, outcome)
    } else {
        let quiet = runner.unreported();
        let trial = || train(&plan, &Trial::new(&plan, start, rng, &quiet)?, options.points, runner);
        // What the flow from zero needs takes as long as a small training, so it is worked out meanwhile.
        let needs_departure = has_a_flow && start.norm() == 0.0;
        let (trained, _) = runner.join_tasks(trial, || needs_departure.then(|| theory.departure()));
        let (time, student, outcome) = trained?;
        let beside = has_a_flow.then(|| follow(&time)).transpose()?;
        (time, student, beside, outcome)
    };
    let training = Training {
        step: (!method.is_flow()).then_some(plan.step),
        time: Some(plan.time),
        tolerance: Some(plan.tolerance()),
        ..training.clone()
    };
    let options = SimulationOptions { training, rows: plan.rows_used(), ..*options };
    let bound = has_a_flow.then(|| Bound::of(&theory, method.is_on_sphere(), start, &time)).flatten();
    Ok(Simulation { bound, population: beside, ..Simulation::new(activation, options, outcome, time, student) })
}

impl SimulationOptions {
    fn check(&self) -> Result<()> {
        let Self { dim, points, .. } = *self;
        ensure!((2..=1 << 40).contains(&dim), "the dimension must be from 2 to 2^40, not {dim}");
        ensure!((2..=1_000_000).contains(&points), "the number of points must be from 2 to 1000000, not {points}");
        ensure!(self.training.method != Some(Method::Fit), "the method `fit` has no trajectory; use it in a sweep");
        ensure!(self.rows != Some(0), "the number of rows must be at least 1");
        Ok(())
    }

    fn plan<'a>(
        &self,
        theory: &'a Theory<'a>,
        training: &'a Training,
        method: Method,
        start: Position,
    ) -> Result<Plan<'a>> {
        /// A default time takes at most so many multiplications: a few seconds.
        const MAX_WORK: f64 = 1e10;
        /// What a step costs beside its rows, and what an entry costs if it is drawn afresh.
        const STEP_WORK: f64 = 500.0;
        const DRAWING_WORK: f64 = 20.0;
        let dim = self.dim;
        let rows = if method.is_online() { (4_000_000 / dim).clamp(16, 4096) } else { self.rows.unwrap_or(20 * dim) };
        if !method.is_flow() {
            check_size(rows.max(training.batch.filter(|_| method.is_online()).unwrap_or(0)), dim)?;
        }
        // Short steps keep a descent close to the flow.
        let mut plan = Plan::new(theory, training, method, [dim, rows], 0.1)?;
        let usual = |plan: &Plan| {
            let entries = if plan.stays_in_a_plane() { 0.0 } else { (plan.batch() * dim) as f64 };
            let work = STEP_WORK + entries * if method.is_online() { DRAWING_WORK } else { 1.0 };
            let affordable = if method.is_flow() { f64::INFINITY } else { MAX_WORK / work * plan.tick() };
            // Half the usual time is for the approach, unless the theory asks for more.
            let needed = 1.5 * plan.approach_time(start) + plan.time_of(10.0);
            plan.time_of(20.0).max(if needed > plan.time_of(25.0) { needed.min(affordable) } else { 0.0 })
        };
        plan.set_time(self.rows, usual)?;
        Ok(plan)
    }
}

impl Plan<'_> {
    /// Sets the time: that which was asked for, that which an online method takes for these `rows`, or the `usual` one.
    pub fn set_time(&mut self, rows: Option<usize>, usual: impl FnOnce(&Self) -> f64) -> Result<()> {
        let Self { method, training, .. } = *self;
        let by_rows = rows.filter(|_| method.is_online()).map(|rows| rows.div_ceil(self.batch()) as f64 * self.tick());
        ensure!(by_rows.is_none() || training.time.is_none(), "give `{method}` a time or a number of rows, not both");
        self.time = by_rows.or(training.time).unwrap_or_else(|| usual(self));
        let steps = if method.is_flow() { 0.0 } else { self.time / self.tick() };
        ensure!(steps <= MAX_STEPS, "that takes {steps:.1e} steps, and the limit is {MAX_STEPS:e}; use a flow instead");
        Ok(())
    }

    pub fn rows_used(&self) -> Option<usize> {
        let fresh = || (self.time / self.tick()).round() as usize * self.batch();
        (!self.method.is_flow()).then(|| if self.method.is_online() { fresh() } else { self.rows })
    }
}

/// Records the first step at or after each of `points` even times, and the last step.
fn train(plan: &Plan, trial: &Trial, points: usize, runner: &Runner) -> Result<(Vec<f64>, Trajectory, Outcome)> {
    runner.stage("training");
    let [mut time, mut risk, mut distance, mut bias] = [const { Vec::new() }; 4];
    let mut course = Vec::new();
    let interval = plan.time / (points - 1) as f64;
    let mut record = |at: &Moment, is_last: bool| {
        let mark = |time: f64| (time / interval + 1e-9) as usize;
        if time.last().is_none_or(|&last| is_last && last < at.time || mark(last) < mark(at.time).min(points - 1)) {
            time.push(at.time);
            course.push(at.position);
            distance.push(at.distance);
            bias.push(at.bias);
            risk.push(trial.loss(at)?);
        }
        runner.advance(mark(at.time), points).map(ControlFlow::Continue)
    };
    let (last, outcome) = trial.run((interval / plan.tick()).ceil() as usize, |at| record(at, false))?;
    if outcome != Outcome::Diverged {
        let _ = record(&last, true)?;
    }
    ensure!(!time.is_empty(), "the risk is not finite at the start");
    Ok((
        time,
        Trajectory { bias: plan.training.bias.then_some(bias), ..Trajectory::of(&course, distance, risk) },
        outcome,
    ))
}

impl Trajectory {
    fn of(course: &[Position], distance: Vec<f64>, risk: Vec<f64>) -> Self {
        let [overlap, norm] =
            [Position::overlap, Position::norm].map(|part| course.iter().copied().map(part).collect());
        Self { risk, distance, overlap, norm, ..Self::default() }
    }

    /// The last risk, distance and overlap.
    pub fn last(&self) -> (f64, f64, f64) {
        let last = |values: &[f64]| values.last().copied().unwrap_or(f64::NAN);
        (last(&self.risk), last(&self.distance), last(&self.overlap))
    }

    fn never_left_zero(&self) -> bool {
        self.norm.iter().all(|&norm| norm == 0.0)
    }

    /// Whether the last quarter of the time added under a thousandth to the way travelled.
    fn has_come_to_rest(&self) -> bool {
        let gap = |i: usize, j: usize| (self.distance[i] - self.distance[j]).hypot(self.norm[i] - self.norm[j]);
        let last = self.norm.len() - 1;
        gap(last * 3 / 4, last) <= 1e-3 * gap(0, last)
    }
}

fn verdict(outcome: Outcome, time: &[f64], student: &Trajectory) -> String {
    let (risk, distance, overlap) = student.last();
    let [time, risk, distance, overlap] = [time[time.len() - 1], risk, distance, overlap].map(|value| digits(value, 4));
    match outcome {
        Outcome::Converged => format!("Converged. At t = {time}, the distance to the teacher is {distance}."),
        Outcome::StatisticalLimit => format!(
            "At the statistical limit, with overlap {overlap} and distance {distance}. That is no trap: the rows are too few, or too noisy, to come closer."
        ),
        Outcome::Stuck if student.never_left_zero() => {
            "Stuck. The gradient cannot move the weights from 0; try another start.".into()
        }
        Outcome::Stuck => format!("Stuck at overlap {overlap} and distance {distance}, with risk {risk}."),
        Outcome::Unfinished => {
            format!(
                "Unfinished. At t = {time}, the overlap is {overlap} and the distance {distance}; try a longer time."
            )
        }
        Outcome::Diverged => format!("Diverged after t = {time}; try a shorter step."),
    }
}

impl Simulation {
    /// One with no theory beside it.
    pub(super) fn new(
        activation: &Activation,
        options: SimulationOptions,
        outcome: Outcome,
        time: Vec<f64>,
        student: Trajectory,
    ) -> Self {
        let verdict = verdict(outcome, &time, &student);
        Self { activation: activation.clone(), options, outcome, verdict, time, student, population: None, bound: None }
    }

    /// Every recorded series under its name, for a table.
    pub fn columns(&self) -> Vec<(String, &[f64])> {
        let mut columns = vec![("time".into(), &self.time[..])];
        for (prefix, of) in [("", Some(&self.student)), ("population_", self.population.as_ref())] {
            let Some(Trajectory { risk, distance, overlap, overlaps, norm, bias }) = of else { continue };
            let named = [("risk", risk), ("distance", distance), ("overlap", overlap), ("norm", norm)];
            columns.extend(named.map(|(name, values)| (format!("{prefix}{name}"), &values[..])));
            columns.extend((1..).zip(overlaps).map(|(k, values)| (format!("overlap_{k}"), &values[..])));
            columns.extend(bias.iter().map(|bias| ("bias".into(), &bias[..])));
        }
        columns.extend(self.bound.iter().map(|bound| ("distance_bound".into(), &bound.distance[..])));
        columns
    }
}
