//! One student, trained on rows drawn from a random teacher.

use std::ops::ControlFlow;

use rand::RngExt;

use super::plan::Plan;
use super::setup::Position;
use super::steps::{Memory, in_the_plane};
use crate::data::{Source as Rows, split_into_blocks, zeros};
use crate::evaluator::{Evaluation, IndexEvaluator, ParameterTransform, Parameters, Weights};
use crate::math::random::{Rng, create_rng, sample_unit_vector};
use crate::math::vector::{add_multiple, add_scaled, dot, norm, normalize_vector, scale_vector};
use crate::model::Free;
use crate::optimize::{Objective as _, Stepper};
use crate::{Data, Matrix, Model, Options, Order, Outcome, Result, Runner, Spec, Status};

/// A descent that needs more steps than this is given up.
pub(super) const MAX_STEPS: f64 = 1e8;
/// Online rows are drawn so many numbers at a time.
const ONLINE_VALUES: usize = 1 << 16;
/// A student has diverged once it is so many times further from the teacher than it began, or if it ends so.
const RUNAWAY: f64 = 1e4;
const ASTRAY: f64 = 10.0;

/// The student at one time.
pub(super) struct Moment {
    pub time: f64,
    pub position: Position,
    pub bias: f64,
    /// The distance of the weights and the bias from the teacher's, or from their negatives if those fit as well.
    pub distance: f64,
    /// The loss on the sample, if it has been computed anyway.
    loss: Option<f64>,
    point: Vec<f64>,
}

pub(super) struct Trial<'a, 'theory> {
    plan: &'a Plan<'theory>,
    runner: &'a Runner<'a>,
    chart: ParameterTransform,
    truth: Model,
    /// A direction across the teacher, towards the start.
    aside: Vec<f64>,
    /// The sample in single precision: a descent reads it many times, and reads it faster so.
    inputs: Vec<f32>,
    targets: Vec<f64>,
    start: Position,
    /// The seed of the rows that an online method draws.
    seed: u64,
}

impl<'a, 'theory> Trial<'a, 'theory> {
    pub fn new(plan: &'a Plan<'theory>, start: Position, mut rng: Rng, runner: &'a Runner) -> Result<Self> {
        let teacher = sample_unit_vector(&mut rng, plan.dim);
        let mut aside = sample_unit_vector(&mut rng, plan.dim);
        let shared = dot(&aside, &teacher);
        add_multiple(&mut aside, -shared, &teacher);
        let truth =
            Model { intercept: plan.training.teacher_bias, ..Model::plain(&plan.population().activation, teacher) };
        let sample = plan.source().draw(truth, plan.rows, &mut rng, runner)?;
        let mut inputs = zeros(sample.x.len())?;
        match order(plan) {
            Order::RowMajor => inputs.iter_mut().zip(&sample.x).for_each(|(single, &x)| *single = x as f32),
            Order::ColumnMajor => {
                let by_columns = (0..plan.dim).flat_map(|j| sample.x[j..].iter().step_by(plan.dim));
                inputs.iter_mut().zip(by_columns).for_each(|(single, &x)| *single = x as f32);
            }
        }
        Ok(Self {
            plan,
            runner,
            chart: ParameterTransform::identity(plan.dim),
            aside: normalize_vector(&aside).unwrap_or(aside),
            inputs,
            targets: sample.y,
            truth: sample.truth,
            start,
            seed: rng.random(),
        })
    }

    pub fn teacher(&self) -> &[f64] {
        &self.truth.coef
    }

    /// The weights at a position in the plane of the start and the teacher.
    pub fn weights(&self, at: Position) -> Vec<f64> {
        add_scaled(&scale_vector(at.along, self.teacher()), at.across, &self.aside)
    }

    pub fn position(&self, weights: &[f64]) -> Position {
        let along = dot(weights, self.teacher());
        Position { along, across: norm(&add_scaled(weights, -along, self.teacher())) }
    }

    fn free(&self) -> Free {
        Free { intercept: self.plan.training.bias, ..Free::NONE }
    }

    fn objective<'b>(&'b self, rows: Rows<'b>) -> IndexEvaluator<'b> {
        let weights = if self.plan.method.is_on_sphere() { Weights::OnSphere(1.0) } else { Weights::Free };
        IndexEvaluator {
            weights,
            free: self.free(),
            ..IndexEvaluator::plain(rows, &self.chart, &self.truth.activation, self.runner)
        }
    }

    fn sample(&self) -> Result<Data<'_>> {
        let x = Matrix::new(&self.inputs, self.plan.rows, self.plan.dim, order(self.plan));
        Data::new(x.expect("the sample has the plan's shape"), &self.targets)
    }

    fn moment(&self, time: f64, point: Vec<f64>, loss: Option<f64>) -> Moment {
        let position = self.position(&point[..self.plan.dim]);
        let bias = point[self.plan.dim];
        let from = |sign: f64| (sign - position.along).hypot(position.across).hypot(bias - sign * self.truth.intercept);
        let distance = if self.plan.population().is_even() { from(1.0).min(from(-1.0)) } else { from(1.0) };
        Moment { time, position, bias, distance, loss, point }
    }

    /// Half the mean squared error on the sample at any weights and bias, with its gradient.
    pub fn evaluate(&self, weights: &[f64], bias: f64) -> Result<Evaluation> {
        let sample = self.sample()?;
        IndexEvaluator { weights: Weights::Free, ..self.objective(sample.source()) }.evaluate(point_of(weights, bias))
    }

    /// That error at a moment.
    pub fn loss(&self, at: &Moment) -> Result<f64> {
        at.loss.map_or_else(|| Ok(self.evaluate(&at.point[..self.plan.dim], at.bias)?.value), Ok)
    }

    /// Where oneuron's own fitter ends, how it fares, and what it says of itself.
    pub fn fit(&self) -> Result<(Moment, Outcome, Status)> {
        let spec = Spec { free: self.free(), ..Spec::new(self.truth.activation.clone()) };
        let fit = spec.fit(&self.sample()?, &Options { seed: self.seed, ..Options::default() }, self.runner)?;
        let last = self.moment(0.0, point_of(&fit.model.coef, fit.model.intercept), None);
        let outcome = self.judged(&last, Outcome::Stuck)?;
        Ok((last, outcome, fit.status))
    }

    /// Trains until the time is up, or `watch` breaks off. Gives the last moment, and how the student has fared by then.
    ///
    /// `watch` sees every step of a plain descent, and every `stride` steps of any other.
    pub fn run(
        &self,
        stride: usize,
        mut watch: impl FnMut(&Moment) -> Result<ControlFlow<()>>,
    ) -> Result<(Moment, Outcome)> {
        let Plan { training, step, time, .. } = *self.plan;
        let sample = self.sample()?;
        let objective = self.objective(sample.source());
        let mut at = objective.evaluate(point_of(&self.weights(self.start), 0.0))?;
        let mut now = self.moment(0.0, at.point.clone(), Some(at.value));
        let mut stepper = Stepper { step_size: self.plan.tick(), use_backtracking: training.step.is_none() };
        let mut memory = Memory::new(training, at.point.len());
        let mut rng = create_rng(self.seed, 0);
        let mut steps = 0.0;
        let ending = loop {
            if now.loss.is_some_and(f64::is_infinite)
                || !(0.0..RUNAWAY * (1.0 + self.start.norm())).contains(&now.distance)
            {
                break Outcome::Diverged;
            }
            let is_late = now.time + 0.5 * stepper.step_size > time || steps > (100.0 * time / step).min(MAX_STEPS);
            if watch(&now)?.is_break() || is_late {
                break Outcome::Unfinished;
            }
            if self.plan.is_plain_descent() {
                let next = if self.is_at_rest(&at) { None } else { stepper.take_step(&objective, &at)? };
                let Some(next) = next else { break Outcome::Stuck };
                now = self.moment(now.time + stepper.step_size, next.point.clone(), Some(next.value));
                at = next;
            } else {
                let count = stride.min(((time - now.time) / stepper.step_size).round() as usize).max(1);
                let later = now.time + count as f64 * stepper.step_size;
                now = self.moment(later, self.advance(now, count, &mut memory, &mut rng)?, None);
            }
            steps += 1.0;
        };
        let outcome = self.judged(&now, ending)?;
        Ok((now, outcome))
    }

    /// How a student has fared, if its training had this `ending`.
    fn judged(&self, last: &Moment, ending: Outcome) -> Result<Outcome> {
        let plan = self.plan;
        let has_moved = last.position.norm() > 0.0 || last.bias != 0.0;
        if ending == Outcome::Diverged
            || ending == Outcome::Unfinished && last.distance > ASTRAY * (1.0 + self.start.norm())
        {
            return Ok(Outcome::Diverged);
        } else if last.distance < plan.tolerance() {
            return Ok(Outcome::Converged);
        } else if !has_moved {
            return Ok(Outcome::Stuck);
        }
        let is_limited = if plan.method.is_online() {
            last.distance < plan.statistical_error().min(1.0)
        } else {
            // Without noise, the teacher's own loss is only rounding.
            let teachers = self.evaluate(self.teacher(), self.truth.intercept)?.value;
            self.loss(last)? <= teachers + 1e-12 * plan.population().curvature[0]
        };
        if is_limited {
            return Ok(Outcome::StatisticalLimit);
        }
        let rests = || {
            Ok::<_, crate::Error>(
                self.is_at_rest(&self.objective(self.sample()?.source()).evaluate(last.point.clone())?),
            )
        };
        Ok(if ending == Outcome::Unfinished && !plan.method.is_online() && rests()? { Outcome::Stuck } else { ending })
    }

    /// Whether a full Newton step could gain no more than a 1e-10th of the loss, or only rounding.
    fn is_at_rest(&self, at: &Evaluation) -> bool {
        dot(&at.gradient, &at.gradient) <= 1e-10 * self.plan.population().curvature[0] * at.value
            || at.value <= 1e4 * at.rounding_floor
    }

    /// The point after `count` more steps, each on one batch.
    fn advance(&self, from: Moment, count: usize, memory: &mut Memory, rng: &mut Rng) -> Result<Vec<f64>> {
        let plan = self.plan;
        self.runner.check()?;
        if plan.stays_in_a_plane() {
            return Ok(point_of(&self.weights(in_the_plane(plan, from.position, count, rng)), 0.0));
        }
        let batch = plan.batch();
        let mut point = from.point;
        let mut step_on = |data: &Data, first: usize| {
            let objective = self.objective(data.source().block(first..first + batch));
            let mut at = objective.evaluate(std::mem::take(&mut point))?;
            memory.step(&mut at.point, &at.gradient, plan.step);
            point = objective.retract(at.point);
            Ok::<_, crate::Error>(())
        };
        if plan.method.is_online() {
            for steps in split_into_blocks(0..count, (ONLINE_VALUES / (plan.dim * batch)).max(1)) {
                let fresh =
                    plan.source().draw(self.truth.clone(), steps.len() * batch, rng, &self.runner.within_task())?;
                let data = fresh.data()?;
                (0..steps.len()).try_for_each(|k| step_on(&data, k * batch))?;
            }
        } else {
            // The rows lie in a random order, so any stretch of them is a random batch.
            let sample = self.sample()?;
            (0..count).try_for_each(|_| step_on(&sample, rng.random_range(0..=plan.rows - batch)))?;
        }
        Ok(point)
    }
}

fn point_of(weights: &[f64], bias: f64) -> Vec<f64> {
    Parameters::new(weights, bias, 1.0, 0.0).pack()
}

/// The quicker way for the sample to lie.
fn order(plan: &Plan) -> Order {
    if plan.dim <= 32 && plan.batch() >= 64 { Order::ColumnMajor } else { Order::RowMajor }
}
