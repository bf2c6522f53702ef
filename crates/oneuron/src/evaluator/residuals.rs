//! Per-row fitted means and residuals of a neuron.

use oneuron_kernels::{Criterion, Output};
use rand::seq::SliceRandom;

use super::{IndexEvaluator, Pass};
use crate::Result;
use crate::data::Observed;
use crate::math::order::argsort;
use crate::math::random::create_rng;
use crate::math::serial::detect_trend;

/// Under Huber's loss, residuals are clipped at `MAX_RESIDUAL_IN_THRESHOLDS` times the threshold.
const MAX_RESIDUAL_IN_THRESHOLDS: f64 = 2.0;
/// Under a bounded loss, the minimum noise standard deviation of a row, relative to that of the targets.
const MIN_RELATIVE_NOISE: f64 = 0.03;

/// Rows with their fitted means. Targets and means are standardised.
pub(crate) struct Fitted {
    pub rows: Observed,
    pub means: Vec<f64>,
    /// The residual of one occurrence of each row, scaled by the loss and the weights to a common variance.
    pub residuals: Vec<f64>,
}

impl IndexEvaluator<'_> {
    /// The fit at `point` on a deterministic sample of about `count` rows, or on all if there are under 2 × `count`.
    pub fn compute_fitted_rows(&self, point: &[f64], count: usize) -> Result<Fitted> {
        let pass = self.build_pass(point);
        let rows = self.source.thin_rows(count).collect_observations(&pass.projection, self.runner)?;
        Ok(Fitted::new(rows, &pass))
    }
}

impl Fitted {
    /// The fit of `pass` to `rows`, which were observed along its linear predictor.
    pub fn new(rows: Observed, pass: &Pass) -> Self {
        let mut outputs = pass.curve.values(&rows.index);
        outputs.iter_mut().for_each(|value| *value = pass.output.scale * *value + pass.output.offset);
        Self::from_outputs(rows, outputs, pass.output)
    }

    /// The fit of a model with these `outputs`, which are on the scale of the standardised targets.
    pub fn from_outputs(mut rows: Observed, outputs: Vec<f64>, output: Output) -> Self {
        let Output { target_mean, target_unit, criterion, .. } = output;
        rows.targets.iter_mut().for_each(|y| *y = (*y - target_mean) * target_unit);
        let mut means = outputs;
        let mut precisions = Vec::new();
        if criterion.is_bounded() {
            let terms = criterion.terms(&means, &rows.targets);
            means = terms.mean;
            precisions = terms.weight;
        }
        let mut residuals: Vec<f64> = rows.targets.iter().zip(&means).map(|(y, mean)| y - mean).collect();
        if let Criterion::Huber(threshold) = criterion {
            let limit = MAX_RESIDUAL_IN_THRESHOLDS * threshold;
            residuals.iter_mut().for_each(|residual| *residual = residual.min(limit).max(-limit));
        }
        for (residual, precision) in residuals.iter_mut().zip(precisions) {
            *residual *= precision.sqrt().min(MIN_RELATIVE_NOISE.recip());
        }
        if rows.weights != rows.counts {
            for ((residual, weight), count) in residuals.iter_mut().zip(&rows.weights).zip(&rows.counts) {
                *residual *= (weight / count).sqrt();
            }
        }
        Self { rows, means, residuals }
    }

    /// The fraction of the residual variance in a trend along the linear predictor, if it is large and significant.
    pub fn detect_residual_trend(&self) -> Option<f64> {
        let Observed { index, targets, counts, .. } = &self.rows;
        let mut sequence = Vec::with_capacity(index.len());
        let mut rng = None;
        for ties in argsort(index).chunk_by_mut(|&i, &j| index[i] == index[j]) {
            if let [row] = *ties {
                sequence.push(counts[row] * self.residuals[row]);
                continue;
            }
            // Duplicate rows are not independent, and the row order of a file must not appear as a trend.
            ties.sort_by(|&i, &j| targets[i].total_cmp(&targets[j]));
            let first = sequence.len();
            let duplicates = ties.chunk_by(|&i, &j| targets[i] == targets[j]);
            sequence.extend(duplicates.map(|rows| rows.iter().map(|&i| counts[i] * self.residuals[i]).sum::<f64>()));
            sequence[first..].shuffle(rng.get_or_insert_with(|| create_rng(0, 0)));
        }
        detect_trend(&sequence)
    }
}
