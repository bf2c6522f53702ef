//! A whitened copy of the inputs, and its products with the weights of many targets.

use std::ops::Range;

use oneuron_kernels::{Real, add_transposed_product, multiply, padded};

use crate::batch::Batch;
use crate::data::{split_into_blocks, zeros};
use crate::evaluator::ParameterTransform;
use crate::math::vector::linspace;
use crate::model::Free;
use crate::{Data, Error, Result, Runner};

/// The rows of a block, whose scores for all the targets stay in the cache.
pub(super) const BLOCK_ROWS: usize = 512;

/// Uncorrelated columns with a mean square of 1, stored in blocks of rows, each column-major.
pub(super) struct WhitenedInputs {
    pub transform: ParameterTransform,
    pub width: usize,
    pub double: Vec<f64>,
    pub single: Vec<f32>,
}

/// The output of a pass.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PassOutput {
    Gradients,
    Values,
}

impl WhitenedInputs {
    /// `None` if the inputs cannot be whitened.
    pub fn from_batch(batch: &Batch, free: Free, runner: &Runner) -> Result<Option<Self>> {
        let x = batch.x();
        let dummy_targets: Vec<f64> = linspace(0.0, 1.0, x.rows()).collect();
        let data = Data::new(x, &dummy_targets)?;
        let transform = match ParameterTransform::standard(&data.source(), free, false, runner) {
            Err(Error::NotFinite { .. }) => return Ok(None),
            transform => transform?.whiten(&data.source(), runner)?,
        };
        let width = transform.dimension();
        let Some(whitening) = transform.whitening.as_ref().filter(|_| width > 0) else { return Ok(None) };
        let basis: Vec<f64> = (0..width).flat_map(|k| whitening.basis.vector(k).iter().copied()).collect();

        let mut double = zeros(x.rows() * width)?;
        let mut single = zeros(x.rows() * width)?;
        let parts = double.chunks_mut(BLOCK_ROWS * width).zip(single.chunks_mut(BLOCK_ROWS * width));
        runner.map(split_into_blocks(0..x.rows(), BLOCK_ROWS).zip(parts), |(rows, (double, single))| {
            let stride = padded(rows.len());
            let mut columns = vec![0.0; stride * x.columns()];
            x.block(rows.clone()).copy_columns(&mut columns, stride);
            let mut standardized = Vec::with_capacity(columns.len());
            for ((column, centre), unit) in columns.chunks(stride).zip(&transform.centre).zip(&transform.units) {
                standardized.extend(column[..rows.len()].iter().map(|x| (x - centre) * unit));
            }
            multiply(double, rows.len(), &standardized, &basis);
            single.iter_mut().zip(double).for_each(|(single, double)| *single = *double as f32);
            Ok::<_, Error>(())
        })?;
        Ok(Some(Self { transform, width, double, single }))
    }

    /// Reads `inputs` once. Each of `points` begins with its coefficients. `to_factors(point_index, rows, scores)`
    /// replaces the scores by row factors. Returns Xᵀ·factors for each point if `output_kind` is `Gradients`.
    pub fn run_pass<T: Real>(
        &self,
        inputs: &[T],
        points: &[Vec<f64>],
        output_kind: PassOutput,
        runner: &Runner,
        mut to_factors: impl FnMut(usize, Range<usize>, &mut [T]),
    ) -> Result<Vec<T>> {
        let weights: Vec<T> = points.iter().flat_map(|point| &point[..self.width]).map(|&it| T::narrow(it)).collect();
        let is_at_zero = weights.iter().all(|&weight| weight.into() == 0.0);
        let mut sums = vec![T::default(); weights.len()];
        let mut scores = vec![T::default(); BLOCK_ROWS * points.len()];
        for (rows, block) in
            split_into_blocks(0..inputs.len() / self.width, BLOCK_ROWS).zip(inputs.chunks(BLOCK_ROWS * self.width))
        {
            runner.check()?;
            let scores = &mut scores[..rows.len() * points.len()];
            if is_at_zero {
                scores.fill(T::default());
            } else {
                multiply(scores, rows.len(), block, &weights);
            }
            for (k, scores) in scores.chunks_mut(rows.len()).enumerate() {
                to_factors(k, rows.clone(), scores);
            }
            if output_kind == PassOutput::Gradients {
                add_transposed_product(&mut sums, rows.len(), block, scores);
            }
        }
        Ok(sums)
    }
}
