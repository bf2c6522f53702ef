//! The design matrix: in-memory rows under a [`ParameterTransform`]. Its products take O(row count) memory.

use std::ops::Range;

use oneuron_kernels::{Basis, Symmetric, padded};

use super::ParameterTransform;
use crate::data::{Rows, split_into_blocks, split_into_chunks};
use crate::math::vector::{add_multiple, scale_vector};
use crate::{Error, Result, Runner};

/// Its rows uᵢ are centred, scaled and whitened.
#[derive(Clone, Copy)]
pub(crate) struct Design<'a> {
    pub rows: Rows<'a>,
    pub transform: &'a ParameterTransform,
    pub runner: &'a Runner<'a>,
}

impl Design<'_> {
    /// The standardised targets.
    pub fn standardize_targets(&self) -> Vec<f64> {
        self.rows.y.standardised(self.transform.target_centre, self.transform.target_unit)
    }

    /// `uᵢ·weights + intercept` for each row.
    pub fn compute_linear_predictor(&self, weights: &[f64], intercept: f64) -> Result<Vec<f64>> {
        self.transform.build_projection(weights, intercept).project_rows(self.rows.x, self.runner)
    }

    /// The mean of `factors[i]·uᵢ`.
    pub fn correlate(&self, factors: &[f64]) -> Result<Vec<f64>> {
        let x = self.rows.x;
        let mut factors = scale_vector((x.rows() as f64).recip(), factors);
        factors.resize(padded(x.rows()), 0.0);
        let parts = self.runner.map(split_into_chunks(x.rows(), x.row_length(), x.columns()), |rows| {
            let mut sum = vec![0.0; padded(x.columns())];
            for block in split_into_blocks(rows, x.cached_rows()) {
                x.block(block.clone()).add_gradient(&self.transform.centre, &factors[block.start..], &mut sum);
            }
            Ok::<_, Error>(sum)
        })?;
        let mut total = vec![0.0; padded(x.columns())];
        parts.iter().for_each(|part| add_multiple(&mut total, 1.0, part));
        Ok(self.transform.to_solver_gradient(&total))
    }

    /// Σ weights[i]·vᵢ·vᵢᵀ for vᵢ = (uᵢ, 1).
    pub fn compute_weighted_gram(&self, weights: &[f64]) -> Result<Symmetric> {
        let d = self.rows.x.columns();
        let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
        let parts = self.runner.map(split_into_chunks(self.rows.len(), d * d / 8, d * d), |rows| {
            let mut sum = Symmetric::zeros(d + 1);
            self.for_each_packed_block(rows, &roots, |packed, stride| sum.add_gram(packed, stride))?;
            Ok::<_, Error>(sum)
        })?;
        let mut total = Symmetric::zeros(d + 1);
        parts.iter().for_each(|part| total.add(part));
        Ok(match &self.transform.whitening {
            Some(whitening) => total.in_basis(&whitening.basis),
            None => total,
        })
    }

    /// |Tᵀ·(uᵢ, 1)|² for each row.
    pub fn compute_squared_norms(&self, basis: Basis) -> Result<Vec<f64>> {
        let d = self.rows.x.columns();
        let ones = vec![1.0; self.rows.len()];
        let basis = match &self.transform.whitening {
            Some(whitening) => basis.out_of(&whitening.basis),
            None => basis,
        };
        let parts = self.runner.map(split_into_chunks(self.rows.len(), d * d / 8, 0), |rows| {
            let mut lengths = Vec::new();
            self.for_each_packed_block(rows, &ones, |packed, stride| {
                lengths.extend(basis.squared_lengths(packed, stride))
            })?;
            Ok::<_, Error>(lengths)
        })?;
        Ok(parts.concat())
    }

    /// Calls `visit` with each block of standardised rows and its stride. Each row has a 1 appended, and is multiplied
    /// by its entry of `factors`.
    fn for_each_packed_block(
        &self,
        rows: Range<usize>,
        factors: &[f64],
        mut visit: impl FnMut(&[f64], usize),
    ) -> Result<()> {
        let d = self.rows.x.columns();
        let stride = padded(d + 1);
        let mut packed = Vec::new();
        for rows in split_into_blocks(rows, Symmetric::GRAM_ROWS) {
            let factors = &factors[rows.clone()];
            packed.resize(rows.len() * stride, 0.0);
            self.rows.x.block(rows).pack(&self.transform.centre, &self.transform.units, factors, &mut packed, stride);
            packed.chunks_mut(stride).zip(factors).for_each(|(row, &factor)| row[d] = factor);
            visit(&packed, stride);
            self.runner.check()?;
        }
        Ok(())
    }
}
