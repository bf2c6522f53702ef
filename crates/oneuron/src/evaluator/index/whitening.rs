//! A basis of the weights that decorrelates the columns, without the directions that the data do not determine.

use oneuron_kernels::{Basis, Symmetric};

/// The rounding error of a correlation matrix, relative to its largest eigenvalue.
const RELATIVE_ROUNDING: f64 = 1e-14;

#[derive(Clone)]
pub(crate) struct Whitening {
    /// T, with Tᵀ·C·T = I.
    pub basis: Basis,
    /// The columns that are linear combinations of one another.
    pub collinear: Vec<usize>,
    /// Whether the basis consists of eigenvectors.
    pub is_principal: bool,
    correlation: Symmetric,
}

impl Whitening {
    /// Whitens columns with correlation C, each of whose entries is uncertain by its `rounding`.
    pub fn new(correlation: Symmetric, rounding: &[f64]) -> Option<Self> {
        let arithmetic_error = RELATIVE_ROUNDING * correlation.size() as f64;
        match correlation
            .whitening_above(rounding.iter().fold(arithmetic_error, |floor, error| floor.max(error * error)))
        {
            Some(basis) => Some(Self { basis, collinear: Vec::new(), is_principal: false, correlation }),
            None => Self::from_eigenvectors(correlation, rounding),
        }
    }

    /// Whitens by the eigenvectors of C, leaving out those whose eigenvalues are below the rounding error.
    pub fn from_eigenvectors(correlation: Symmetric, rounding: &[f64]) -> Option<Self> {
        let d = correlation.size();
        let (values, vectors) = correlation.eigen()?;
        let floor = |k: usize| {
            let noise: f64 = vectors.vector(k).iter().zip(rounding).map(|(v, error)| (v * error).powi(2)).sum();
            noise.max(RELATIVE_ROUNDING * values[d - 1])
        };
        let (kept, dropped): (Vec<usize>, Vec<usize>) = (0..d).partition(|&k| values[k] > floor(k));
        let basis = Basis::from_fn(d, kept.len(), |j, k| vectors.vector(kept[k])[j] / values[kept[k]].sqrt());
        let dropped_fraction = |j: usize| dropped.iter().map(|&k| vectors.vector(k)[j].powi(2)).sum::<f64>();
        let collinear = (0..d).filter(|&j| correlation[(j, j)] > 0.0 && dropped_fraction(j) > 1e-8).collect();
        Some(Self { basis, collinear, is_principal: true, correlation })
    }

    /// Tᵀ·C·weights: the coefficients in the basis that give the same scores.
    pub fn to_coordinates(&self, weights: &[f64]) -> Vec<f64> {
        let row = |i: usize| weights.iter().enumerate().map(|(j, weight)| self.correlation[(i, j)] * weight).sum();
        self.basis.project(&(0..weights.len()).map(row).collect::<Vec<_>>())
    }
}

/// Whether a correlation matrix from `row_count` rows is the identity, to within sampling error.
///
/// For independent columns, n·Σc² over the pairs is χ² with one degree of freedom per pair, and the k columns before
/// a column explain k/n of its variance. The first test detects many weak correlations, the second a few strong ones.
pub(super) fn passes_whiteness_test(correlation: &Symmetric, row_count: usize) -> bool {
    /// In standard deviations of χ². Unnecessary whitening costs only time.
    const MARGIN: f64 = 7.0;
    let d = correlation.size();
    let n = row_count as f64;
    let pair_count = (d * (d - 1) / 2) as f64;
    let squares: f64 = (0..d).flat_map(|j| (j + 1..d).map(move |i| correlation[(i, j)].powi(2))).sum();
    let is_independent = |(k, pivot): (usize, f64)| pivot > 0.5 * (1.0 - k as f64 / n);
    n * squares <= pair_count + MARGIN * (2.0 * pair_count).sqrt()
        && correlation.cholesky().is_some_and(|factor| factor.pivots().enumerate().all(is_independent))
}
