//! Symmetric matrices with three diagonals on each side of the main one, as cubic B-splines give.

/// The diagonals from the main one outward.
const BANDS: usize = 4;

/// A symmetric banded matrix. Entry `[k][l]` of its rows stands in row `k` and column `k + l`.
#[derive(Clone, Debug, PartialEq)]
pub struct Banded(pub Vec<[f64; BANDS]>);

/// The factors of a positive definite banded matrix A = L·D·Lᵀ.
///
/// Entry `[k][0]` is 1/Dₖ, and entry `[k][l]` is that of L in row `k + l` and column `k`.
#[derive(Clone, Debug)]
pub struct BandedFactor(Vec<[f64; BANDS]>);

impl Banded {
    /// The zero matrix.
    pub fn zeros(size: usize) -> Self {
        Self(vec![[0.0; BANDS]; size])
    }

    /// The number of rows, and of columns.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// One entry.
    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.0[i.min(j)].get(i.abs_diff(j)).copied().unwrap_or(0.0)
    }

    /// Adds `factor`·v·vᵀ, for the vector v that holds `entries` from place `first` on.
    #[inline]
    pub fn add_outer<const N: usize>(&mut self, first: usize, factor: f64, entries: [f64; N]) {
        let rows = &mut self.0[first..first + N];
        for k in 0..N {
            for l in k..N {
                rows[k][l - k] += factor * entries[k] * entries[l];
            }
        }
    }

    /// A·vector.
    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let near = |i: usize| i.saturating_sub(BANDS - 1)..self.size().min(i + BANDS);
        (0..self.size()).map(|i| near(i).map(|j| self.get(i, j) * vector[j]).sum()).collect()
    }

    /// vᵀ·A·v, for the vector v that holds `entries` from place `first` on.
    #[inline]
    pub fn quadratic_form(&self, first: usize, entries: &[f64]) -> f64 {
        let mut later = [0.0; BANDS - 1];
        let mut sum = 0.0;
        for (row, &entry) in self.0[first..].iter().zip(entries).rev() {
            sum += entry * (row[0] * entry + 2.0 * (row[1] * later[0] + row[2] * later[1] + row[3] * later[2]));
            later = [entry, later[0], later[1]];
        }
        sum
    }

    /// The trace of the product with another matrix.
    pub fn trace_of_product(&self, other: &Self) -> f64 {
        let row =
            |(a, b): (&[f64; BANDS], &[f64; BANDS])| a[0] * b[0] + 2.0 * (a[1] * b[1] + a[2] * b[2] + a[3] * b[3]);
        self.0.iter().zip(&other.0).map(row).sum()
    }

    /// The factors, or `None` unless the matrix is positive definite.
    pub fn factor(self) -> Option<BandedFactor> {
        let mut rows = self.0;
        // What the columns so far take from the next three rows.
        let mut taken = [[0.0; BANDS - 1]; BANDS - 1];
        for row in &mut rows {
            let left = [row[0] - taken[0][0], row[1] - taken[0][1], row[2] - taken[0][2], row[3]];
            if !(left[0] > 0.0 && left[0].is_finite()) {
                return None;
            }
            let inverse = left[0].recip();
            *row = [inverse, left[1] * inverse, left[2] * inverse, left[3] * inverse];
            taken = [
                [taken[1][0] + row[1] * left[1], taken[1][1] + row[1] * left[2], row[1] * left[3]],
                [taken[2][0] + row[2] * left[2], row[2] * left[3], 0.0],
                [row[3] * left[3], 0.0, 0.0],
            ];
        }
        Some(BandedFactor(rows))
    }
}

impl BandedFactor {
    /// Replaces `vector` by A⁻¹·vector.
    pub fn solve(&self, vector: &mut [f64]) {
        let mut taken = [0.0; BANDS - 1];
        for (entry, column) in vector.iter_mut().zip(&self.0) {
            let solved = *entry - taken[0];
            taken = [taken[1] + column[1] * solved, taken[2] + column[2] * solved, column[3] * solved];
            *entry = solved * column[0];
        }
        let mut later = [0.0; BANDS - 1];
        for (entry, column) in vector.iter_mut().zip(&self.0).rev() {
            *entry -= column[3] * later[2] + column[2] * later[1];
            *entry -= column[1] * later[0];
            later = [*entry, later[0], later[1]];
        }
    }

    /// log det A. Pivots are multiplied four at a time, which saves logarithms and cannot overflow for moderate A.
    pub fn log_determinant(&self) -> f64 {
        let of_some = |columns: &[[f64; BANDS]]| columns.iter().map(|column| column[0]).product::<f64>().ln();
        -self.0.chunks(4).map(of_some).sum::<f64>()
    }

    /// The entries of A⁻¹ that lie within the band, by Takahashi's recurrence.
    pub fn inverse_bands(&self) -> Banded {
        let mut inverse = Banded::zeros(self.0.len());
        // The inverse among the three rows and columns that follow.
        let mut later = [[0.0; BANDS - 1]; BANDS - 1];
        for (row, column) in inverse.0.iter_mut().zip(&self.0).rev() {
            let beside = later.map(|later| -(column[1] * later[0] + column[2] * later[1] + column[3] * later[2]));
            let diagonal = column[0] - (column[1] * beside[0] + column[2] * beside[1] + column[3] * beside[2]);
            *row = [diagonal, beside[0], beside[1], beside[2]];
            later = [
                [diagonal, beside[0], beside[1]],
                [beside[0], later[0][0], later[0][1]],
                [beside[1], later[1][0], later[1][1]],
            ];
        }
        inverse
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::Symmetric;

    #[test]
    fn banded_algebra_matches_dense_algebra() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for size in 4..20 {
            let mut matrix = Banded::zeros(size);
            for first in (0..size - 3).cycle().take(8 * size) {
                matrix.add_outer(first, 2.0, [(); 4].map(|()| rng.random_range(-1.0..1.0)));
            }
            let dense = Symmetric::from_fn(size, |i, j| matrix.get(i, j)).cholesky().unwrap();
            let factor = matrix.clone().factor().unwrap();
            let inverse = factor.inverse_bands();
            assert!((factor.log_determinant() - dense.pivots().map(f64::ln).sum::<f64>()).abs() < 1e-10);
            assert!((inverse.trace_of_product(&matrix) - size as f64).abs() < 1e-10);
            for j in 0..size {
                let mut wanted: Vec<f64> = (0..size).map(|i| f64::from(i == j)).collect();
                let mut found = wanted.clone();
                dense.solve(&mut wanted);
                factor.solve(&mut found);
                assert!((matrix.quadratic_form(0, &wanted) - wanted[j]).abs() < 1e-10);
                assert!((0..size).all(|i| (found[i] - wanted[i]).abs() < 1e-10));
                assert!((j..size.min(j + 4)).all(|i| (inverse.get(i, j) - wanted[i]).abs() < 1e-10));
            }
        }
        assert!(Banded::zeros(5).factor().is_none());
    }
}
