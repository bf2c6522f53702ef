//! Plain gradient steps, as in the paper. Fits and simulations both take these.

use super::{Evaluation, Objective};
use crate::Result;
use crate::math::vector::add_scaled;

/// If a step still raises the value after this number of halvings, the cause is a kink or rounding error.
const MAX_HALVINGS: usize = 24;

/// The update point ← point − step_size·gradient.
#[derive(Clone, Copy)]
pub(crate) struct Stepper {
    pub step_size: f64,
    /// Whether `step_size` is permanently halved whenever a step would raise the value.
    pub use_backtracking: bool,
}

impl Stepper {
    /// One step, or `None` if no step lowers the value.
    pub fn take_step<O: Objective>(
        &mut self,
        objective: &O,
        current: &Evaluation<O::Details>,
    ) -> Result<Option<Evaluation<O::Details>>> {
        self.backtrack(current, |stepper| objective.evaluate(stepper.apply_step(current)))
    }

    /// Stochastic gradient descent: one step on each of these `terms` in turn.
    pub fn run_sgd_epoch<O: Objective>(&self, terms: impl IntoIterator<Item = O>, start: Vec<f64>) -> Result<Vec<f64>> {
        terms.into_iter().try_fold(start, |point, term| Ok(self.apply_step(&term.evaluate(point)?)))
    }

    /// The first `attempt` that lowers the value, or `None` if none does.
    pub fn backtrack<D>(
        &mut self,
        current: &Evaluation<D>,
        mut attempt: impl FnMut(&Self) -> Result<Evaluation<D>>,
    ) -> Result<Option<Evaluation<D>>> {
        for _ in 0..MAX_HALVINGS {
            let next = attempt(self)?;
            if next.value < current.value || !self.use_backtracking {
                return Ok(Some(next));
            }
            self.step_size /= 2.0;
        }
        Ok(None)
    }

    fn apply_step<D>(&self, current: &Evaluation<D>) -> Vec<f64> {
        add_scaled(&current.point, -self.step_size, &current.gradient)
    }
}
