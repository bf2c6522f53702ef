//! Steps that are taken without a look at the loss: on fresh rows or minibatches, with momentum, or by Adam.

use rand::RngExt;
use rand_distr::ChiSquared;

use super::plan::Plan;
use super::setup::{Optimizer, Position, Training};
use crate::math::random::{Rng, sample_normal};

/// Adam's constants, as in Kingma and Ba's paper.
const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];
const ADAM_FLOOR: f64 = 1e-8;

/// What an optimizer remembers of past gradients.
pub(super) struct Memory {
    optimizer: Optimizer,
    momentum: f64,
    /// For each parameter, the running mean of its gradient, and that of the square.
    moments: Vec<[f64; 2]>,
    steps: i32,
}

impl Memory {
    pub fn new(training: &Training, size: usize) -> Self {
        Self { optimizer: training.optimizer, momentum: training.momentum, moments: vec![[0.0; 2]; size], steps: 0 }
    }

    /// Moves the point by one step of this length.
    pub fn step(&mut self, point: &mut [f64], gradient: &[f64], step: f64) {
        self.steps = self.steps.saturating_add(1);
        let [first_share, second_share] = ADAM_DECAYS.map(|decay| 1.0 - decay.powi(self.steps));
        for ((parameter, &slope), [first, second]) in point.iter_mut().zip(gradient).zip(&mut self.moments) {
            if self.optimizer == Optimizer::Adam {
                *first += (1.0 - ADAM_DECAYS[0]) * (slope - *first);
                *second += (1.0 - ADAM_DECAYS[1]) * (slope * slope - *second);
                *parameter -= step * (*first / first_share) / ((*second / second_share).sqrt() + ADAM_FLOOR);
            } else {
                *first = self.momentum * *first + slope;
                *parameter -= step * *first;
            }
        }
    }
}

/// Where `count` steps of online SGD on Gaussian rows lead, at a cost that does not grow with the dimension.
///
/// Only two coordinates of a row meet the student or the teacher. The others add a χ² to the student's squared length
/// across the teacher. So this has exactly the distribution of the steps on whole rows.
pub(super) fn in_the_plane(plan: &Plan, mut at: Position, count: usize, rng: &mut Rng) -> Position {
    let activation = &plan.population().activation;
    let rest = ChiSquared::new(plan.dim as f64 - 2.0).expect("the dimension is at least 3");
    let mut registers = Default::default();
    let [mut values, mut slopes] = [[0.0; 2]; 2];
    for _ in 0..count {
        let [mut along, mut across] = [sample_normal(rng), sample_normal(rng)];
        let index = at.along * along + at.across * across;
        activation.evaluate(&[index, along], &mut registers, [&mut values, &mut slopes]);
        let pull = plan.step * (values[1] + plan.training.noise * sample_normal(rng) - values[0]) * slopes[0];
        if plan.method.is_on_sphere() {
            along -= index * at.along;
            across -= index * at.across;
        }
        at.along += pull * along;
        at.across = ((at.across + pull * across).powi(2) + pull * pull * rng.sample(rest)).sqrt();
        if plan.method.is_on_sphere() {
            let norm = (at.along * at.along + at.across * at.across).sqrt();
            at = Position { along: at.along / norm, across: at.across / norm };
        }
    }
    at
}
