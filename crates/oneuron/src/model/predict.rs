//! The predictions of a model.

use std::sync::atomic::{AtomicUsize, Ordering};

use oneuron_kernels::{Matrix, Order, padded};

use crate::data::{Inputs, Projection, is_log_of_zero, split_into_blocks, split_into_chunks, write_log_doses};
use crate::error::ensure;
use crate::math::vector::{add_multiple, sum};
use crate::{Activation, Error, Model, Result, Runner};

/// A row counts as extrapolated if its linear predictor is outside the training range by this fraction of that range.
const EXTRAPOLATION_MARGIN: f64 = 0.5;

/// Predictions, and how many of them are extrapolated.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Predictions {
    /// The prediction for each row. It is NaN where the index lies outside the activation's domain.
    pub values: Vec<f64>,
    /// The number of rows whose index lies far outside [`Model::index_range`].
    pub far: usize,
}

impl Predictions {
    pub(crate) fn count_not_finite(&self) -> usize {
        self.values.iter().filter(|value| !value.is_finite()).count()
    }
}

pub(crate) fn format_prediction_notes(model_name: &str, not_finite_count: usize, far_count: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if not_finite_count > 0 {
        notes.push(format!("`{model_name}` has no finite value at the index of {not_finite_count} row(s)."));
    }
    if far_count > 0 {
        notes.push(format!(
            "{far_count} row(s) lie far outside the range that was fitted, so their predictions are extrapolated."
        ));
    }
    notes
}

impl Model {
    /// The prediction for each row of `x`. It is NaN where the index lies outside the activation's domain.
    pub fn predict<'a>(&self, x: impl Into<Inputs<'a>>, runner: &Runner) -> Result<Vec<f64>> {
        Ok(self.predictions(x, runner)?.values)
    }

    /// The same, with a count of the rows that lie far outside those that were fitted.
    pub fn predictions<'a>(&self, x: impl Into<Inputs<'a>>, runner: &Runner) -> Result<Predictions> {
        let [low, high] = self.index_range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let margin = EXTRAPOLATION_MARGIN * (high - low);
        let is_far = |&&z: &&f64| (z < low - margin || z > high + margin) && !is_log_of_zero(z);
        let far = AtomicUsize::new(0);
        let values = self.map_linear_predictor(x.into().matrix(), runner, |x, linear_predictor| {
            far.fetch_add(linear_predictor.iter().filter(is_far).count(), Ordering::Relaxed);
            let means = self.compute_means(x, linear_predictor);
            linear_predictor.copy_from_slice(&means);
        })?;
        Ok(Predictions { values, far: far.into_inner() })
    }

    /// Notes on the non-finite and the extrapolated predictions.
    pub fn notes_on(&self, predictions: &Predictions) -> Vec<String> {
        format_prediction_notes(&self.name(), predictions.count_not_finite(), predictions.far)
    }

    /// The warning to repeat with each prediction, if the fit was doubtful or stopped.
    pub fn format_warning(&self) -> Option<String> {
        self.assessment.as_ref()?.format_warning()
    }

    /// The index `x·coef + intercept` of each row of `x`. Of a sum, it is that of the first term.
    pub fn index<'a>(&self, x: impl Into<Inputs<'a>>, runner: &Runner) -> Result<Vec<f64>> {
        self.map_linear_predictor(x.into().matrix(), runner, |_, _| {})
    }

    /// The prediction at each value of the index. Of a sum, it is the first term with the offset.
    pub fn curve(&self, linear_predictor: &[f64]) -> Vec<f64> {
        self.apply_link_and_guard(self.evaluate_first_term(linear_predictor))
    }

    /// The same model with only one of its terms. The one after the last neuron holds the columns that are added linearly.
    pub fn component(&self, term: usize) -> Option<Self> {
        let component_model = Self::from_term(self.terms_with_linear().into_iter().nth(term)?);
        Some(Self { features: self.features.clone(), logs: self.logs.clone(), ..component_model })
    }

    /// The predictions for a few rows, whose logarithms have been taken.
    pub(crate) fn predict_block(&self, x: Matrix) -> Vec<f64> {
        let mut linear_predictor = vec![0.0; x.rows()];
        write_linear_predictor(&self.activation, &self.coef, self.intercept, x, &mut linear_predictor);
        self.compute_means(x, &linear_predictor)
    }

    /// The linear predictor of the first term and the outputs before the guard, for a few rows whose logarithms have
    /// been taken.
    pub(crate) fn evaluate_block(&self, x: Matrix) -> [Vec<f64>; 2] {
        let mut linear_predictor = vec![0.0; x.rows()];
        match self.activation.is_log() {
            true => write_linear_predictor(&self.activation, &self.coef, self.intercept, x, &mut linear_predictor),
            false => linear_predictor = self.projection().project_block(x),
        }
        let outputs = self.sum_terms(x, &linear_predictor);
        [linear_predictor, self.apply_outer_link(outputs)]
    }

    /// The predictions, given the linear predictor of the first term.
    fn compute_means(&self, x: Matrix, linear_predictor: &[f64]) -> Vec<f64> {
        self.apply_link_and_guard(self.sum_terms(x, linear_predictor))
    }

    fn sum_terms(&self, x: Matrix, linear_predictor: &[f64]) -> Vec<f64> {
        let mut outputs = self.evaluate_first_term(linear_predictor);
        if !self.further.is_empty() || !self.linear.is_empty() {
            let mut linear_predictor = vec![0.0; x.rows()];
            for term in &self.terms_with_linear()[1..] {
                write_linear_predictor(&term.activation, &term.coef, term.intercept, x, &mut linear_predictor);
                add_multiple(&mut outputs, term.scale, &term.activation.values(&linear_predictor));
            }
        }
        outputs
    }

    fn evaluate_first_term(&self, linear_predictor: &[f64]) -> Vec<f64> {
        let mut outputs = self.activation.values(linear_predictor);
        outputs.iter_mut().for_each(|value| *value = self.scale * *value + self.offset);
        outputs
    }

    fn apply_outer_link(&self, outputs: Vec<f64>) -> Vec<f64> {
        match &self.outer {
            Some(outer) => outer.values(&outputs),
            None => outputs,
        }
    }

    fn apply_link_and_guard(&self, outputs: Vec<f64>) -> Vec<f64> {
        let outputs = self.apply_outer_link(outputs);
        match self.guard {
            Some(guard) => guard.criterion().terms(&outputs, &[]).mean,
            None => outputs,
        }
    }

    /// Computes the first term's linear predictor block by block. `postprocess` may overwrite each block.
    fn map_linear_predictor(
        &self,
        x: Matrix,
        runner: &Runner,
        postprocess: impl Fn(Matrix, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        const BLOCK_ROWS: usize = 4096;
        self.check()?;
        let feature_count = self.coef.len();
        ensure!(
            x.columns() == feature_count,
            "X has {} columns, but the model has {feature_count} features",
            x.columns()
        );
        let mut result = vec![0.0; x.rows()];
        let chunk_rows =
            split_into_chunks(x.rows(), x.row_length() + 16, feature_count).next().map_or(1, |rows| rows.len());
        runner.map(
            split_into_blocks(0..x.rows(), chunk_rows).zip(result.chunks_mut(chunk_rows)),
            |(rows, result)| {
                for (rows, linear_predictor) in split_into_blocks(rows, BLOCK_ROWS).zip(result.chunks_mut(BLOCK_ROWS)) {
                    let inputs = Inputs::with_logs(x.block(rows.clone()), &self.logs);
                    write_linear_predictor(
                        &self.activation,
                        &self.coef,
                        self.intercept,
                        inputs.matrix(),
                        linear_predictor,
                    );
                    let needs_finite_check = !sum(linear_predictor).is_finite() || self.activation.is_log();
                    for row in rows.filter(|_| needs_finite_check) {
                        if let Some((j, value)) = x.first_not_finite(row) {
                            return Err(Error::NotFinite {
                                row,
                                column: format!("column `{}`", self.features[j]),
                                value,
                            });
                        }
                    }
                    postprocess(inputs.matrix(), linear_predictor);
                }
                Ok::<_, Error>(())
            },
        )?;
        Ok(result)
    }
}

/// Always sums along rows, so that the result is bit-identical for every memory layout.
fn write_linear_predictor(
    activation: &Activation,
    coef: &[f64],
    intercept: f64,
    x: Matrix,
    linear_predictor: &mut [f64],
) {
    if activation.is_log() {
        let column = coef.iter().position(|&weight| weight != 0.0).unwrap_or(0);
        let doses: Vec<f64> = (0..x.rows()).map(|row| x.get(row, column)).collect();
        write_log_doses(&doses, linear_predictor);
        linear_predictor.iter_mut().for_each(|z| *z = coef[column] * *z + intercept);
        return;
    }
    let stride = padded(x.columns());
    let block_rows = x.cached_rows();
    let Projection { centre: zeros, weights, intercept } = Projection::new(coef, intercept);
    let ones = vec![1.0; stride.max(block_rows)];
    let mut block_scores = vec![0.0; block_rows];
    let mut packed = Vec::new();
    for rows in split_into_blocks(0..x.rows(), block_rows) {
        let mut block = x.block(rows.clone());
        if block.order() == Order::ColumnMajor {
            packed.resize(rows.len() * stride, 0.0);
            block.pack(&zeros, &ones, &ones, &mut packed, stride);
            let copy = Matrix::strided((&packed).into(), rows.len(), x.columns(), Order::RowMajor, stride);
            block = copy.expect("the copy has the block's shape");
        }
        block.scores(&zeros, &weights, intercept, &mut block_scores);
        linear_predictor[rows.clone()].copy_from_slice(&block_scores[..rows.len()]);
    }
}
