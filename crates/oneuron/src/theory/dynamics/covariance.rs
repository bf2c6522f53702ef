//! Inputs whose columns are correlated.

use oneuron_kernels::{Basis, Symmetric};
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result};

/// A dense matrix of more columns would take minutes to factor and to apply.
const MAX_COLUMNS: usize = 4000;

/// The covariance of the inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Covariance {
    /// Columns i and j have the correlation ρ^|i − j|, for this ρ.
    Correlation(f64),
    /// The whole matrix, row after row.
    Matrix(Vec<Vec<f64>>),
}

/// What gives white rows a covariance.
pub(super) struct Mixing {
    /// R, with R·Rᵀ the covariance.
    pub root: Basis,
    /// Its least and its greatest eigenvalue.
    pub variances: [f64; 2],
}

impl Covariance {
    pub(super) fn mixing(&self, dim: usize) -> Result<Mixing> {
        ensure!(dim <= MAX_COLUMNS, "inputs with a covariance may have at most {MAX_COLUMNS} columns");
        let matrix = match self {
            &Self::Correlation(rho) => {
                ensure!(rho.abs() < 1.0, "the correlation must lie between −1 and 1, not {rho}");
                Symmetric::from_fn(dim, |i, j| rho.powi(i.abs_diff(j) as i32))
            }
            Self::Matrix(rows) => {
                ensure!(
                    rows.len() == dim && rows.iter().all(|row| row.len() == dim),
                    "the covariance must be {dim}×{dim}"
                );
                let is_mirrored =
                    |i: usize, j: usize| (rows[i][j] - rows[j][i]).abs() <= 1e-6 * (rows[i][i] * rows[j][j]).sqrt();
                ensure!(
                    (0..dim).all(|i| (0..=i).all(|j| is_mirrored(i, j))),
                    "the covariance must be finite and symmetric"
                );
                Symmetric::from_fn(dim, |i, j| rows[i][j])
            }
        };
        let eigen = matrix.eigen().filter(|(values, _)| values[0] > 1e-12 * values[dim - 1]);
        let (values, vectors) =
            eigen.ok_or_else(|| Error::Invalid("the covariance must be positive definite".into()))?;
        let root = Basis::from_fn(dim, dim, |j, k| vectors.vector(k)[j] * values[k].sqrt());
        Ok(Mixing { root, variances: [values[0], values[dim - 1]] })
    }
}
