//! The dense algebra of parameter-sized matrices.

use std::ops::{Index, IndexMut};

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

use crate::small::{self, SMALL};

/// A symmetric matrix. `(i, j)` and `(j, i)` index the same entry.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(from = "Vec<f64>", into = "Vec<f64>")]
pub struct Symmetric(Lower);

/// A square matrix, column after column, of which only the lower triangle is used.
#[derive(Clone, Debug)]
struct Lower {
    size: usize,
    entries: Vec<f64>,
}

impl Lower {
    fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.entries, self.size, self.size)
    }

    fn add_product(&mut self, left: MatRef<f64>, right: MatRef<f64>) {
        let sum = MatMut::from_column_major_slice_mut(&mut self.entries, self.size, self.size);
        let whole = BlockStructure::Rectangular;
        triangular::matmul(sum, BlockStructure::TriangularLower, Accum::Add, left, whole, right, whole, 1.0, Par::Seq);
    }
}

/// The lower triangle, row after row.
impl From<Symmetric> for Vec<f64> {
    fn from(matrix: Symmetric) -> Self {
        (0..matrix.size()).flat_map(|i| (0..=i).map(move |j| (i, j))).map(|at| matrix[at]).collect()
    }
}

impl From<Vec<f64>> for Symmetric {
    fn from(triangle: Vec<f64>) -> Self {
        Self::from_fn(((8 * triangle.len() + 1).isqrt() - 1) / 2, |i, j| triangle[i * (i + 1) / 2 + j])
    }
}

impl Symmetric {
    /// The height of a block at which [`Self::add_gram`] reaches full speed.
    pub const GRAM_ROWS: usize = 256;

    /// The zero matrix.
    pub fn zeros(size: usize) -> Self {
        Self(Lower { size, entries: vec![0.0; size * size] })
    }

    /// The matrix with `entry(i, j)` at each `i ≥ j`.
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(size);
        for (j, column) in matrix.0.entries.chunks_mut(size.max(1)).enumerate() {
            (j..size).for_each(|i| column[i] = entry(i, j));
        }
        matrix
    }

    /// The number of rows, and of columns.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Adds Σ vᵢ·vᵢᵀ, where vᵢ starts at `rows[i·stride]`.
    pub fn add_gram(&mut self, rows: &[f64], stride: usize) {
        let rows = MatRef::from_row_major_slice(rows, rows.len() / stride, stride).subcols(0, self.size());
        self.0.add_product(rows.transpose(), rows);
    }

    /// Adds the products of some vectors of this `length`, of which the `j`-th starts at `columns[j·stride]`. The
    /// stride is padded.
    pub fn add_products(&mut self, columns: &[f64], stride: usize, length: usize) {
        if self.size() <= SMALL {
            return small::add_products(&mut self.0.entries, self.0.size, columns, stride, length);
        }
        let columns = MatRef::from_column_major_slice(columns, stride, self.size()).subrows(0, length);
        self.0.add_product(columns.transpose(), columns);
    }

    /// Its columns, whole.
    pub fn columns(&self) -> Basis {
        Basis::from_fn(self.size(), self.size(), |i, j| self[(i, j)])
    }

    /// Adds row `i`, times a `factor`, to a vector.
    pub fn add_row_to(&self, vector: &mut [f64], i: usize, factor: f64) {
        let Lower { size, ref entries } = self.0;
        let (before, rest) = vector.split_at_mut(i);
        before.iter_mut().zip(entries.chunks_exact(size)).for_each(|(sum, column)| *sum += factor * column[i]);
        rest.iter_mut().zip(&entries[i * size + i..]).for_each(|(sum, entry)| *sum += factor * entry);
    }

    /// Adds another matrix.
    pub fn add(&mut self, other: &Self) {
        self.add_multiple(1.0, other);
    }

    /// Adds another matrix, times a `factor`.
    pub fn add_multiple(&mut self, factor: f64, other: &Self) {
        self.0.entries.iter_mut().zip(&other.0.entries).for_each(|(sum, term)| *sum += factor * term);
    }

    /// The Cholesky factor, or `None` unless the matrix is positive definite.
    pub fn cholesky(&self) -> Option<Cholesky> {
        let size = self.size();
        if size <= SMALL {
            return small::factor(self.0.entries.clone(), size).map(|entries| Cholesky(Lower { size, entries }));
        }
        let factor = self.0.view().llt(Side::Lower).ok()?;
        Some(Cholesky(Self::from_fn(size, |i, j| factor.L()[(i, j)]).0))
    }

    /// A basis in which the matrix is the identity, if every eigenvalue is surely well above `floor`.
    pub fn whitening_above(&self, floor: f64) -> Option<Basis> {
        // The squared entries of L⁻ᵀ sum to the trace of the inverse, which bounds the least eigenvalue.
        Some(self.cholesky()?.whitening()).filter(|basis| basis.0.squared_norm_l2() * floor < 1e-2)
    }

    /// The eigenvalues in rising order, and their vectors; `None` if an entry is not finite.
    pub fn eigen(&self) -> Option<(Vec<f64>, Basis)> {
        let eigen = self.0.view().is_all_finite().then(|| self.0.view().self_adjoint_eigen(Side::Lower))?.ok()?;
        Some((eigen.S().column_vector().iter().copied().collect(), Basis(eigen.U().to_owned())))
    }

    /// Tᵀ·self·T, where T is `basis` on the leading coordinates and the identity on the rest.
    pub fn in_basis(&self, basis: &Basis) -> Self {
        let change = basis.widened(self.size() - basis.0.nrows());
        let mut changed = Self::zeros(change.ncols());
        changed.0.add_product(change.transpose(), (self.columns().0 * &change).as_ref());
        changed
    }
}

impl Index<(usize, usize)> for Symmetric {
    type Output = f64;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.0.entries[i.min(j) * self.0.size + i.max(j)]
    }
}

impl IndexMut<(usize, usize)> for Symmetric {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.0.entries[i.min(j) * self.0.size + i.max(j)]
    }
}

/// The factor L of a positive definite matrix A = L·Lᵀ.
#[derive(Clone, Debug)]
pub struct Cholesky(Lower);

impl Cholesky {
    /// Replaces `vector` by A⁻¹·vector.
    pub fn solve(&self, vector: &mut [f64]) {
        let length = vector.len();
        if length <= SMALL {
            return small::solve(&self.0.entries, vector);
        }
        let mut vector = MatMut::from_column_major_slice_mut(vector, length, 1);
        solve_lower_triangular_in_place(self.0.view(), vector.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.0.view().transpose(), vector, Par::Seq);
    }

    /// The squares of L's diagonal: for a covariance, what is left of each variance by the variables before.
    pub fn pivots(&self) -> impl Iterator<Item = f64> {
        self.0.entries.iter().step_by(self.0.size + 1).map(|entry| entry * entry)
    }

    /// L⁻ᵀ, in which A becomes the identity.
    pub fn whitening(&self) -> Basis {
        let mut inverse = Mat::zeros(self.0.size, self.0.size);
        invert_upper_triangular(inverse.as_mut(), self.0.view().transpose(), Par::Seq);
        Basis(inverse)
    }
}

/// Some vectors of equal length: the columns of a matrix T.
#[derive(Clone, Debug)]
pub struct Basis(Mat<f64>);

impl Basis {
    /// `count` vectors, with `entry(i, k)` in place `i` of vector `k`.
    pub fn from_fn(length: usize, count: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self(Mat::from_fn(length, count, entry))
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        self.0.ncols()
    }

    /// One of the vectors.
    #[inline]
    pub fn vector(&self, index: usize) -> &[f64] {
        self.0.col_as_slice(index)
    }

    /// T·coefficients.
    pub fn combine(&self, coefficients: &[f64]) -> Vec<f64> {
        product(self.0.as_ref(), coefficients)
    }

    /// These vectors with their leading entries taken as coefficients of `basis`, and the rest as they are.
    pub fn out_of(&self, basis: &Self) -> Self {
        Self(basis.widened(self.0.nrows() - basis.count()) * &self.0)
    }

    /// |Tᵀ·vᵢ|², where vᵢ starts at `rows[i·stride]`.
    pub fn squared_lengths(&self, rows: &[f64], stride: usize) -> Vec<f64> {
        let rows = MatRef::from_row_major_slice(rows, rows.len() / stride, stride).subcols(0, self.0.nrows());
        let images = self.0.transpose() * rows.transpose();
        (0..images.ncols()).map(|i| images.col_as_slice(i).iter().map(|entry| entry * entry).sum()).collect()
    }

    /// T, followed on the diagonal by an identity of this size.
    fn widened(&self, rest: usize) -> Mat<f64> {
        let (old, new) = self.0.shape();
        let mut wide = Mat::zeros(old + rest, new + rest);
        wide.submatrix_mut(0, 0, old, new).copy_from(&self.0);
        (0..rest).for_each(|k| wide[(old + k, new + k)] = 1.0);
        wide
    }

    /// Tᵀ·vector.
    pub fn project(&self, vector: &[f64]) -> Vec<f64> {
        product(self.0.transpose(), vector)
    }
}

fn product(matrix: MatRef<f64>, vector: &[f64]) -> Vec<f64> {
    let mut result = vec![0.0; matrix.nrows()];
    let view = MatMut::from_column_major_slice_mut(&mut result, matrix.nrows(), 1);
    matmul(view, Accum::Replace, matrix, MatRef::from_column_major_slice(vector, vector.len(), 1), 1.0, Par::Seq);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Gram matrix of (1, 2), (3, 4) and (5, 6), stored with a gap.
    fn gram() -> Symmetric {
        let mut gram = Symmetric::zeros(2);
        gram.add_gram(&[1.0, 2.0, f64::NAN, 3.0, 4.0, f64::NAN, 5.0, 6.0, f64::NAN], 3);
        gram
    }

    #[test]
    fn gram_and_solve_match_arithmetic() {
        let gram = gram();
        assert_eq!([gram[(0, 0)], gram[(0, 1)], gram[(1, 1)]], [35.0, 44.0, 56.0]);
        let mut vector = [35.0 - 88.0, 44.0 - 112.0];
        gram.cholesky().unwrap().solve(&mut vector);
        assert!((vector[0] - 1.0).abs() < 1e-12 && (vector[1] + 2.0).abs() < 1e-12);
    }

    #[test]
    fn small_and_large_matrices_follow_the_same_arithmetic() {
        for (size, length) in [(1, 1), (3, 13), (SMALL, 40), (SMALL + 1, 43)] {
            let stride = crate::padded(length);
            let entry = |k: usize| if k % stride < length { ((k * k) as f64).sin() } else { f64::NAN };
            let columns: Vec<f64> = (1..=size * stride).map(|k| entry(k - 1) + 0.1).collect();
            crate::lanes::testing::at_every_level(|| {
                let mut gram = Symmetric::zeros(size);
                gram.add_products(&columns, stride, length);
                let mut image = vec![0.0; size];
                for (i, j) in (0..size).flat_map(|i| (0..size).map(move |j| (i, j))) {
                    let plain: f64 = (0..length).map(|k| columns[i * stride + k] * columns[j * stride + k]).sum();
                    assert!((gram[(i, j)] - plain).abs() < 1e-12);
                    image[i] += plain * j as f64;
                }
                gram.cholesky().unwrap().solve(&mut image);
                assert!(image.iter().enumerate().all(|(j, entry)| (entry - j as f64).abs() < 1e-9));
            });
        }
        assert!(Symmetric::from_fn(2, |i, j| if i == j { 1.0 } else { 2.0 }).cholesky().is_none());
    }

    #[test]
    fn whitening_and_eigenvectors_diagonalise() {
        let white = gram().in_basis(&gram().cholesky().unwrap().whitening());
        assert!((white[(0, 0)] - 1.0).abs() + white[(1, 0)].abs() + (white[(1, 1)] - 1.0).abs() < 1e-12);
        let (values, vectors) = gram().eigen().unwrap();
        assert!((values[0] * values[1] - 24.0).abs() < 1e-10 && gram().in_basis(&vectors)[(1, 0)].abs() < 1e-12);
    }
}
