//! All that is fixed before a trial draws anything, with defaults that follow from the theory.

use std::sync::OnceLock;

use super::covariance::Mixing;
use super::setup::{Method, Optimizer, Position, Start, Training};
use crate::Result;
use crate::error::ensure;
use crate::theory::Inputs;
use crate::theory::analysis::{Departure, Landscape, Online};
use crate::theory::population::Population;
use crate::theory::synthetic::Source;

/// Without noise, a student this near has found the teacher.
const NEAR: f64 = 0.01;
/// However much noise there is, one further away than this has not.
const FAR: f64 = 0.5;
/// From this overlap on, a student is taken to close in at the rate of the curvature.
const CLOSE_OVERLAP: f64 = 0.9;
/// Adam moves each weight by about its step. By default, the whole vector moves by this much.
const ADAM_STRIDE: f64 = 0.01;

/// What the theory says about an activation. Each part is worked out when it is first needed.
pub(super) struct Theory<'a> {
    pub population: &'a Population,
    departure: OnceLock<Departure>,
    landscape: OnceLock<Landscape<'a>>,
}

impl<'a> Theory<'a> {
    pub fn new(population: &'a Population) -> Self {
        Self { population, departure: OnceLock::new(), landscape: OnceLock::new() }
    }

    pub fn departure(&self) -> &Departure {
        self.departure.get_or_init(|| Departure::of(self.population))
    }

    pub fn landscape(&self) -> &Landscape<'a> {
        self.landscape.get_or_init(|| Landscape::of(self.population))
    }
}

pub(super) struct Plan<'a> {
    pub theory: &'a Theory<'a>,
    pub training: &'a Training,
    pub method: Method,
    pub dim: usize,
    /// The size of the sample, or of the sample on which an online student is examined.
    pub rows: usize,
    pub step: f64,
    pub time: f64,
    pub mixing: Option<Mixing>,
}

impl<'a> Plan<'a> {
    /// One whose default step is this `share` of the longest stable one. Its time is yet to be set.
    pub fn new(
        theory: &'a Theory<'a>,
        training: &'a Training,
        method: Method,
        [dim, rows]: [usize; 2],
        share: f64,
    ) -> Result<Self> {
        let activation = &theory.population.activation;
        ensure!(
            !theory.population.has_jumps() || method == Method::Fit,
            "`{activation}` jumps, where no gradient can see it; `analyze` gives its population flow"
        );
        let mixing = training.covariance.as_ref().map(|covariance| covariance.mixing(dim)).transpose()?;
        let mut plan = Self { theory, training, method, dim, rows, step: 0.0, time: 0.0, mixing };
        plan.step = match (training.step, training.optimizer) {
            (Some(step), _) => step,
            (None, Optimizer::Adam) => ADAM_STRIDE / (dim as f64).sqrt(),
            (None, Optimizer::Plain) => {
                let best = plan.online().map_or(f64::INFINITY, |online| online.step * plan.batch() as f64);
                (share * plan.stable_step()).min(best) * (1.0 - training.momentum)
            }
        };
        Ok(plan)
    }

    pub fn population(&self) -> &'a Population {
        self.theory.population
    }

    /// The rows behind one step.
    pub fn batch(&self) -> usize {
        if self.method.is_online() {
            self.training.batch.unwrap_or(1)
        } else {
            self.training.batch.unwrap_or(self.rows).min(self.rows)
        }
    }

    /// The time that one step takes. Momentum μ carries each gradient 1/(1 − μ) times as far.
    pub fn tick(&self) -> f64 {
        self.step / (1.0 - self.training.momentum)
    }

    /// Whether each step is plain descent on the whole sample, so that it can be checked against the loss.
    pub fn is_plain_descent(&self) -> bool {
        !self.method.is_online() && self.batch() == self.rows && self.training.has_plain_steps()
    }

    /// Whether all that matters of the student is its place in the plane of the start and the teacher.
    pub fn stays_in_a_plane(&self) -> bool {
        self.method.is_online()
            && self.batch() == 1
            && self.dim > 2
            && self.training.has_plain_steps()
            && self.training.is_isotropic()
    }

    /// What the theory predicts for online SGD from the sphere.
    pub fn online(&self) -> Option<Online> {
        let applies = self.method.is_online() && self.training.start == Some(Start::Sphere);
        applies.then(|| Online::of(self.theory.landscape(), self.dim, self.training.noise, CLOSE_OVERLAP))?
    }

    /// The least and the greatest variance of the inputs in any direction.
    fn variances(&self) -> [f64; 2] {
        self.mixing.as_ref().map_or([1.0; 2], |mixing| mixing.variances)
    }

    /// About the longest step that is stable near the teacher.
    fn stable_step(&self) -> f64 {
        let [across, along] = self.population().curvature;
        let steepest = if self.method.is_on_sphere() { across } else { across.max(along) };
        // The sample's covariance reaches to the Marchenko-Pastur edge.
        let edge =
            if self.method.is_online() { 0.0 } else { (1.0 + (self.dim as f64 / self.rows as f64).sqrt()).powi(2) };
        let mut inverse = steepest * edge;
        if self.method.is_online() || self.batch() < self.rows {
            let [fourth] = self.population().expect(1.0, |_, _, [_, slope]| [slope.powi(4)]);
            inverse += (fourth.value * (self.dim + 2) as f64 / (across * self.batch() as f64)).max(steepest);
        }
        (inverse * self.variances()[1]).recip()
    }

    /// The time in which the distance to a nearby teacher shrinks by the factor e.
    pub fn relaxation_time(&self) -> f64 {
        let [across, along] = self.population().curvature;
        let gentlest = if self.method.is_on_sphere() { across } else { across.min(along).max(0.05 * across) };
        (gentlest * self.variances()[0]).recip()
    }

    /// So many relaxation times or, for Adam, which knows no curvature, the steps that go as far.
    pub fn time_of(&self, relaxations: f64) -> f64 {
        match self.training.optimizer {
            Optimizer::Plain => relaxations * self.relaxation_time(),
            Optimizer::Adam => {
                relaxations.min(40.0) * self.tick() / ADAM_STRIDE * (1.0 + self.dim as f64 / self.batch() as f64).sqrt()
            }
        }
    }

    /// How long the theory expects the way from `start` to take, before the student closes in. 0 if it cannot say.
    pub fn approach_time(&self, start: Position) -> f64 {
        let time = if self.training.start == Some(Start::Sphere) {
            let overlap = if self.population().is_even() { start.angle()[0].abs() } else { start.angle()[0] };
            let of_flow = self.theory.landscape().travel_time(overlap, CLOSE_OVERLAP);
            self.online().map_or(of_flow, |online| of_flow.max(3.0 * online.rows * online.step))
        } else {
            -NEAR.ln() / self.theory.departure().rate.or_zero()
        };
        if time.is_normal() && time > 0.0 { time } else { 0.0 }
    }

    pub fn source(&self) -> Source<'_> {
        let mixing = self.mixing.as_ref().map(|mixing| &mixing.root);
        Source { inputs: self.training.inputs, noise: self.training.noise, is_single: true, mixing }
    }

    /// Twice the distance from the teacher that the noise must cost.
    pub fn statistical_error(&self) -> f64 {
        let dim = self.dim as f64;
        let of_sample = self.relaxation_time() * dim / (self.rows as f64 - dim).max(1.0);
        let of_steps = 0.5 * self.tick() * dim / self.batch() as f64;
        let variance = match self.method {
            Method::Flow | Method::SphereFlow => 0.0,
            Method::Sgd | Method::SphereSgd => of_steps,
            _ => of_sample + if self.batch() < self.rows { of_steps } else { 0.0 },
        };
        2.0 * self.training.noise * variance.sqrt()
    }

    /// The distance within which a student has found the teacher.
    pub fn tolerance(&self) -> f64 {
        // Adam's steps do not shrink with the gradient, so it hovers about one stride away.
        let hovering =
            if self.training.optimizer == Optimizer::Adam { 5.0 * self.step * (self.dim as f64).sqrt() } else { 0.0 };
        self.training.tolerance.unwrap_or((NEAR + hovering + self.statistical_error()).min(FAR))
    }
}

impl Training {
    pub(super) fn has_plain_steps(&self) -> bool {
        self.momentum == 0.0 && self.optimizer == Optimizer::Plain
    }

    /// Whether this is the paper's setting: standard Gaussian inputs, and no bias.
    pub(super) fn is_isotropic(&self) -> bool {
        self.inputs == Inputs::Gaussian && self.covariance.is_none() && !self.bias
    }
}
