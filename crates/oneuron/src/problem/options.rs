//! How to fit.

use serde::Deserialize;

use crate::error::{Conflict, ensure};
use crate::math::vector::all_finite;
use crate::{Result, Spec};

/// The method of a fit. With enough effort, none of these changes which model is the best.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The optimiser.
    pub solver: Solver,
    /// The seed of every random choice.
    pub seed: u64,
    /// How hard to search when the evidence calls for it, from 0 (stop at the first minimum) to 1000. It is 1 by default.
    pub effort: f64,
    /// A start to try before any other.
    pub start: Option<Guess>,
}

/// A start in the units of the data. The scale and the offset follow from it.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Guess {
    /// The weight of each column.
    pub coef: Vec<f64>,
    /// The constant inside σ.
    pub intercept: f64,
}

impl Guess {
    /// The start with these weights and this intercept.
    pub fn new(coef: Vec<f64>, intercept: f64) -> Self {
        Self { coef, intercept }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { solver: Solver::Auto, seed: 0, effort: 1.0, start: None }
    }
}

impl Options {
    /// Sets the optimizer.
    pub fn with_solver(self, solver: Solver) -> Self {
        Self { solver, ..self }
    }

    /// Sets the seed of every random choice.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the effort of the search.
    pub fn with_effort(self, effort: f64) -> Self {
        Self { effort, ..self }
    }

    /// Sets a start to try before any other.
    pub fn with_start(self, start: Guess) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Whether a fit with these options cannot work on shards.
    pub fn needs_rows_in_memory(&self) -> bool {
        self.solver != Solver::Auto
    }

    /// Fails unless the options are valid for `spec` and `column_count`.
    pub(crate) fn check(&self, spec: &Spec, column_count: usize) -> Result<()> {
        ensure!((0.0..=1000.0).contains(&self.effort), "the effort must be from 0 to 1000, not {}", self.effort);
        if self.solver != Solver::Auto && (spec.activation.is_to_learn() || spec.is_penalised()) {
            return Err(Conflict::Solver(self.solver.into()).into());
        }
        if self.solver != Solver::Auto && spec.needs_form() {
            return Err(Conflict::SolverAndModel(self.solver.into()).into());
        }
        let Some(Guess { coef, intercept }) = &self.start else { return Ok(()) };
        let is_one_neuron = spec.activation.terms().len() == 1 && spec.activation.curve().is_none();
        ensure!(is_one_neuron, "a named curve or a sum takes no start; bound its parameters instead");
        ensure!(
            coef.len() == column_count,
            "the start has {} weights, but the data have {column_count} columns",
            coef.len()
        );
        ensure!(all_finite(coef) && intercept.is_finite(), "the start must be finite");
        ensure!(
            spec.free.intercept || *intercept == 0.0,
            "the start has an intercept, but the intercept is fixed at 0"
        );
        Ok(())
    }
}

/// A method of fitting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Solver {
    /// Search for the best minimum, and converge on it with quasi-Newton and Gauss-Newton steps.
    #[default]
    Auto,
    /// The paper's gradient descent from zero, on whitened columns. It stops at the first minimum that it meets.
    Gd,
    /// Gradient descent from a random start, with the weights held at length 1 in the units of the data.
    Riemannian,
    /// As `Gd`, but one row at a time, in shuffled passes.
    Sgd,
}
