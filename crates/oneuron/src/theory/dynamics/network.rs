//! A student of several neurons, Σ σ(wₖ·x + bₖ), trained on a teacher of several: the soft committee machine.
//!
//! The teacher's weights are orthonormal. Any student neuron may take any teacher's part, so the two are compared by what
//! they predict, and each of the teacher's neurons by the student's that points most nearly its way.

use oneuron_kernels::padded;
use rand::RngExt;

use super::plan::{Plan, Theory};
use super::setup::{Method, Optimizer, Start, Training};
use super::simulate::{Outcome, Simulation, SimulationOptions, Trajectory};
use super::steps::Memory;
use crate::data::{Projection, split_into_blocks};
use crate::error::ensure;
use crate::formula::MAX_TERMS;
use crate::math::random::{Rng, create_rng, sample_unit_vector};
use crate::math::vector::{add_multiple, dot, norm, normalize_vector, scale_vector, sum};
use crate::model::Term;
use crate::theory::Synthetic;
use crate::theory::population::Population;
use crate::theory::synthetic::{Source, check_size};
use crate::{Activation, Matrix, Model, Result, Runner};

/// The default step, as a share of the longest that is stable for one neuron. It is divided among the neurons.
const STEP_SHARE: f64 = 0.7;
/// The neurons first share the teacher's work alike, and take long to specialise. So the default time is so many
/// relaxation times for each, unless that takes more multiplications than the second.
const RELAXATIONS: f64 = 60.0;
const MAX_WORK: f64 = 1e10;
/// The default rows for each weight, and the fresh rows on which the student is examined.
const ROWS_PER_WEIGHT: usize = 20;
const EXAMINED_ROWS: usize = 1024;
/// A student is at rest once the last quarter of the time has taken less than this share off its distance.
const AT_REST: f64 = 1e-3;
/// It has diverged once it is so many times further from the teacher than it began.
const RUNAWAY: f64 = 1e4;

/// The student's point holds each neuron's weights and then its bias.
struct Network<'a, 'theory> {
    plan: &'a Plan<'theory>,
    teacher: Model,
    /// Rows that it never trains on, without noise.
    examined: Synthetic,
}

pub(super) fn simulate(activation: &Activation, options: &SimulationOptions, runner: &Runner) -> Result<Simulation> {
    let SimulationOptions { dim, neurons, points, .. } = *options;
    let teachers = options.teacher_neurons.unwrap_or(neurons);
    let (training, method) = settled(options, teachers)?;
    let population = Population::new(activation, 0)?;
    let theory = Theory::new(&population);
    let plan = plan(&theory, &training, method, options)?;

    let mut rng = create_rng(training.seed, 0);
    let teacher = orthonormal_teacher(activation, dim, teachers, training.teacher_bias, &mut rng);
    let examined = Source { noise: 0.0, ..plan.source() }.draw(teacher.clone(), EXAMINED_ROWS, &mut rng, runner)?;
    let mut start = Vec::new();
    for _ in 0..neurons {
        let length = training.draw_start(dim, &mut rng).norm();
        start.extend(scale_vector(length, &sample_unit_vector(&mut rng, dim)).into_iter().chain([0.0]));
    }
    runner.stage("training");
    let network = Network { plan: &plan, teacher, examined };
    let (time, student, has_diverged) = network.train(start, points, &mut rng, runner)?;

    // Every neuron has its own weights to learn from the noise.
    let limit = plan.statistical_error() * (neurons as f64).sqrt();
    let tolerance = training.tolerance.unwrap_or(plan.tolerance() - plan.statistical_error() + limit);
    let distances = &student.distance;
    let (last, earlier) = (distances[distances.len() - 1], distances[3 * (distances.len() - 1) / 4]);
    let outcome = match last {
        _ if has_diverged => Outcome::Diverged,
        last if last < tolerance => Outcome::Converged,
        last if earlier - last <= AT_REST * last => Outcome::Stuck,
        _ => Outcome::Unfinished,
    };
    let training =
        Training { step: Some(plan.step), time: Some(plan.time), tolerance: Some(tolerance), ..training.clone() };
    let options = SimulationOptions { training, rows: plan.rows_used(), teacher_neurons: Some(teachers), ..*options };
    Ok(Simulation::new(activation, options, outcome, time, student))
}

/// Neurons that start alike stay alike, so the usual start is a small random one.
fn settled(options: &SimulationOptions, teachers: usize) -> Result<(Training, Method)> {
    let SimulationOptions { ref training, dim, neurons, .. } = *options;
    for count in [neurons, teachers] {
        ensure!((1..=MAX_TERMS).contains(&count), "the number of neurons must be from 1 to {MAX_TERMS}, not {count}");
    }
    ensure!(teachers <= dim, "a teacher's neurons are orthogonal, so {teachers} of them need as many dimensions");
    ensure!(training.overlap.is_none(), "a student of several neurons has no one overlap to start from");
    let (mut settled, method) = training.settled(Method::Gd)?;
    ensure!(!method.is_flow(), "`{method}` is known only for one neuron; use `gd` with many rows, or `sgd`");
    if training.start.is_none() && settled.start == Some(Start::Zero) {
        settled.start = Some(Start::Small);
    }
    Ok((settled, method))
}

fn plan<'a>(
    theory: &'a Theory<'a>,
    training: &'a Training,
    method: Method,
    options: &SimulationOptions,
) -> Result<Plan<'a>> {
    let SimulationOptions { dim, neurons, .. } = *options;
    let most = neurons.max(options.teacher_neurons.unwrap_or(neurons));
    let usual_rows = ROWS_PER_WEIGHT.saturating_mul(dim).saturating_mul(most);
    let rows = options.rows.filter(|_| !method.is_online()).unwrap_or(usual_rows);
    check_size(rows.max(EXAMINED_ROWS).max(training.batch.filter(|_| method.is_online()).unwrap_or(0)), dim)?;
    // One row at a time, it is the noise of the steps that limits them.
    let share = if method.is_online() { 0.5 * STEP_SHARE } else { STEP_SHARE } / most as f64;
    let mut plan = Plan::new(theory, training, method, [dim, rows], share)?;
    let step_work =
        (500 + plan.batch() * (neurons * (dim + 16) + if method.is_online() { 20 * dim } else { 0 })) as f64;
    let relaxations = match training.optimizer {
        Optimizer::Plain => plan.time_of(RELAXATIONS * most as f64),
        Optimizer::Adam => plan.time_of(RELAXATIONS) * most as f64,
    };
    let usual = relaxations.min(MAX_WORK / step_work * plan.tick());
    plan.set_time(options.rows, |_| usual)?;
    Ok(plan)
}

fn orthonormal_teacher(activation: &Activation, dim: usize, count: usize, bias: f64, rng: &mut Rng) -> Model {
    let mut terms: Vec<Term> = Vec::new();
    for _ in 0..count {
        let mut coef = sample_unit_vector(rng, dim);
        for earlier in &terms {
            let shared = dot(&coef, &earlier.coef);
            add_multiple(&mut coef, -shared, &earlier.coef);
        }
        let coef = normalize_vector(&coef).unwrap_or(coef);
        terms.push(Term { activation: activation.clone(), coef, intercept: bias, scale: 1.0, index_spread: None });
    }
    Model::plain(activation, vec![0.0; dim]).with_terms(terms)
}

impl Network<'_, '_> {
    /// The times, the student at each, and whether it has diverged.
    fn train(
        &self,
        mut point: Vec<f64>,
        points: usize,
        rng: &mut Rng,
        runner: &Runner,
    ) -> Result<(Vec<f64>, Trajectory, bool)> {
        let plan = self.plan;
        let quiet = runner.within_task();
        let draw = |rows: usize, rng: &mut Rng| plan.source().draw(self.teacher.clone(), rows, rng, &quiet);
        let sample = if plan.method.is_online() { None } else { Some(draw(plan.rows, rng)?) };
        let batch = plan.batch();
        let steps = (plan.time / plan.tick()).round().max(1.0) as usize;
        let mut memory = Memory::new(plan.training, point.len());
        let mut time = vec![0.0];
        let mut student = Trajectory::default();
        self.record(&point, sample.as_ref(), &mut student)?;
        ensure!(student.risk[0].is_finite(), "the risk is not finite at the start");

        for (number, stretch) in split_into_blocks(0..steps, steps.div_ceil(points - 1)).enumerate() {
            for some in split_into_blocks(stretch.clone(), ((1 << 16) / (plan.dim * batch)).max(1)) {
                runner.advance(number, points)?;
                let fresh = if sample.is_none() { Some(draw(some.len() * batch, rng)?) } else { None };
                let rows = fresh.as_ref().or(sample.as_ref()).expect("the rows are fresh or a sample");
                for k in 0..some.len() {
                    // The rows lie in a random order, so any stretch of them is a random batch.
                    let first = if fresh.is_some() { k * batch } else { rng.random_range(0..=plan.rows - batch) };
                    let x = rows.matrix()?.block(first..first + batch);
                    let gradient = self.gradient(&point, x, &rows.y[first..first + batch]);
                    memory.step(&mut point, &gradient, plan.step);
                    self.retract(&mut point);
                }
            }
            if !(0.0..RUNAWAY * (1.0 + student.distance[0])).contains(&self.distance(&point)?) {
                return Ok((time, student, true));
            }
            self.record(&point, sample.as_ref(), &mut student)?;
            time.push(stretch.end as f64 * plan.tick());
        }
        Ok((time, student, false))
    }

    /// Each neuron's weights and bias.
    fn neurons<'p>(&self, point: &'p [f64]) -> impl Iterator<Item = (&'p [f64], f64)> + use<'p> {
        point.chunks(self.plan.dim + 1).filter_map(|neuron| neuron.split_last()).map(|(&bias, weights)| (weights, bias))
    }

    /// The student less the targets, and each neuron's σ′.
    fn residuals(&self, point: &[f64], x: Matrix, y: &[f64]) -> (Vec<f64>, Vec<Vec<f64>>) {
        let mut residuals = scale_vector(-1.0, y);
        let mut slopes = Vec::new();
        for (weights, bias) in self.neurons(point) {
            let [values, of_neuron] = self.teacher.activation.jets(&Projection::new(weights, bias).project_block(x));
            add_multiple(&mut residuals, 1.0, &values);
            slopes.push(of_neuron);
        }
        (residuals, slopes)
    }

    /// That of half the mean squared error, along the sphere if the weights are held there.
    fn gradient(&self, point: &[f64], x: Matrix, y: &[f64]) -> Vec<f64> {
        let dim = self.plan.dim;
        let origin = vec![0.0; padded(dim)];
        let mut gradient = vec![0.0; point.len()];
        for rows in split_into_blocks(0..y.len(), x.cached_rows()) {
            let x = x.block(rows.clone());
            let (residuals, slopes) = self.residuals(point, x, &y[rows]);
            for (of_neuron, mut factors) in gradient.chunks_mut(dim + 1).zip(slopes) {
                factors.iter_mut().zip(&residuals).for_each(|(factor, residual)| *factor *= residual / y.len() as f64);
                of_neuron[dim] += f64::from(self.plan.training.bias) * sum(&factors);
                factors.resize(padded(factors.len()), 0.0);
                let mut by_weights = origin.clone();
                x.add_gradient(&origin, &factors, &mut by_weights);
                add_multiple(of_neuron, 1.0, &by_weights[..dim]);
            }
        }
        if self.plan.method.is_on_sphere() {
            for (of_neuron, (weights, _)) in gradient.chunks_mut(dim + 1).zip(self.neurons(point)) {
                let along = dot(weights, &of_neuron[..dim]);
                add_multiple(of_neuron, -along, weights);
            }
        }
        gradient
    }

    fn retract(&self, point: &mut [f64]) {
        for neuron in point.chunks_mut(self.plan.dim + 1).filter(|_| self.plan.method.is_on_sphere()) {
            let weights = &mut neuron[..self.plan.dim];
            let length = norm(weights);
            weights.iter_mut().for_each(|weight| *weight /= length);
        }
    }

    /// Half the mean squared error on some rows.
    fn risk(&self, point: &[f64], rows: &Synthetic) -> Result<f64> {
        let (residuals, _) = self.residuals(point, rows.matrix()?, &rows.y);
        Ok(0.5 * dot(&residuals, &residuals) / residuals.len() as f64)
    }

    /// How far one neuron would have to be turned from its teacher, to predict as badly on fresh rows.
    fn distance(&self, point: &[f64]) -> Result<f64> {
        Ok((2.0 * self.risk(point, &self.examined)? / self.plan.population().curvature[0]).sqrt())
    }

    fn record(&self, point: &[f64], sample: Option<&Synthetic>, student: &mut Trajectory) -> Result<()> {
        let is_even = self.plan.population().is_even();
        let overlap = |teacher: &Term| {
            let cosines = self
                .neurons(point)
                .map(|(weights, _)| normalize_vector(weights).map_or(0.0, |it| dot(&it, &teacher.coef)));
            cosines.map(|cosine| if is_even { cosine.abs() } else { cosine }).fold(-1.0, f64::max)
        };
        let overlaps: Vec<f64> = self.teacher.terms().iter().map(overlap).collect();
        let lengths: Vec<f64> = self.neurons(point).map(|(weights, _)| norm(weights)).collect();
        student.risk.push(self.risk(point, sample.unwrap_or(&self.examined))?);
        student.distance.push(self.distance(point)?);
        student.overlap.push(overlaps.iter().copied().fold(1.0, f64::min));
        student.norm.push(norm(&lengths) / (lengths.len() as f64).sqrt());
        student.overlaps.resize(overlaps.len(), Vec::new());
        student.overlaps.iter_mut().zip(overlaps).for_each(|(series, overlap)| series.push(overlap));
        Ok(())
    }
}
