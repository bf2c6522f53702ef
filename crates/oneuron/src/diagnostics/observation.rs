//! A fitted model on some of its rows, whichever evaluator found it.

use std::borrow::Cow;

use oneuron_kernels::{Matrix, Output};
use serde::{Deserialize, Serialize};

use crate::data::{Chunk, Cost, Observed, Reduction, clamp_log_zeros, write_log_doses};
use crate::evaluator::Fitted;
use crate::model::find_columns;
use crate::problem::{LocalFit, Problem};
use crate::{Model, Result, Runner};

/// The quantity along which the rows of a fit are ordered.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Axis {
    /// The one input of every neuron. Unlike a linear predictor, it does not depend on how the curve is written.
    Input { column: usize, is_log: bool },
    /// The linear predictor of the first term.
    LinearPredictor,
    /// The output, for a sum whose terms have different directions.
    Output,
}

impl Axis {
    pub fn from_model(problem: &Problem, model: &Model) -> Result<Self> {
        let linear_columns = find_columns(&problem.spec.linear, &model.features)?;
        let mut inputs = (0..model.features.len()).filter(|column| !linear_columns.contains(column));
        Ok(match (inputs.next(), inputs.next()) {
            (Some(column), None) => {
                let is_log = problem.spec.activation.terms().iter().any(|term| term.is_log());
                Self::Input { column, is_log }
            }
            _ if model.further.is_empty() => Self::LinearPredictor,
            _ => Self::Output,
        })
    }
}

/// The rows with positive weight, each with its position on an axis, and the model's outputs there.
#[derive(Serialize, Deserialize)]
pub(crate) struct ObserveModel<'a> {
    pub(super) model: Cow<'a, Model>,
    pub(super) axis: Axis,
}

impl Reduction for ObserveModel<'_> {
    const NAME: &'static str = "observe model";

    type Sums = (Observed, Vec<f64>);

    fn cost(&self, x: &Matrix) -> Cost {
        Cost { row_work: (x.row_length() + 16) * (1 + self.model.further.len()), memory: 0 }
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Self::Sums> {
        let mut total = Self::Sums::default();
        for rows in chunk.blocks(usize::MAX) {
            let [mut positions, mut outputs] = self.model.evaluate_block(rows.x);
            match self.axis {
                Axis::Input { column, is_log } => {
                    positions = (0..rows.len()).map(|row| rows.x.get(row, column)).collect();
                    if is_log {
                        write_log_doses(&positions.clone(), &mut positions);
                    }
                }
                Axis::LinearPredictor => {}
                Axis::Output => positions.clone_from(&outputs),
            }
            rows.retain_positive_weight(&mut outputs);
            self.add(&mut total, (Observed::from_rows(rows, positions), outputs));
        }
        Ok(total)
    }

    fn add(&self, total: &mut Self::Sums, later: Self::Sums) {
        total.0.append(later.0);
        total.1.extend(later.1);
    }
}

/// The fit to about `row_count` rows: always the same ones, and all of them if they are not twice as many.
pub(super) fn observe_fit(problem: &Problem, fit: &LocalFit, row_count: usize) -> Result<Fitted> {
    let LocalFit { target_mean, target_unit, criterion, .. } = *fit;
    let observation = ObserveModel { model: Cow::Borrowed(&fit.model), axis: Axis::from_model(problem, &fit.model)? };
    let (mut rows, mut outputs) = problem.source.thin_rows(row_count).reduce(&observation, problem.runner)?;
    if matches!(observation.axis, Axis::Input { is_log: true, .. }) {
        clamp_log_zeros(&mut rows.index);
    }
    outputs.iter_mut().for_each(|output| *output = (*output - target_mean) * target_unit);
    let output = Output { scale: 1.0, offset: 0.0, target_mean, target_unit, criterion: criterion.scaled(target_unit) };
    Ok(Fitted::from_outputs(rows, outputs, output))
}
