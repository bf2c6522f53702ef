//! Block elimination in a symmetric positive definite matrix.

use oneuron_kernels::Symmetric;

use crate::math::vector::dot;

/// For a matrix with blocks A (kept), C (eliminated) and B between them, the complement is A − B·C⁻¹·Bᵀ.
pub(crate) struct SchurComplement {
    pub matrix: Symmetric,
    /// For each kept coordinate, the direction along which it moves by 1 while the eliminated ones stay optimal.
    pub directions: Vec<Vec<f64>>,
}

impl SchurComplement {
    /// Eliminates every coordinate that is neither `kept` nor fixed. `None` if C is not positive definite.
    pub fn new(matrix: &Symmetric, kept: &[usize], is_fixed: impl Fn(usize) -> bool) -> Option<Self> {
        /// The relative rounding error of the diagonal.
        const RELATIVE_ROUNDING: f64 = 1e-12;
        let is_eliminated = |k: &usize| !kept.contains(k) && !is_fixed(*k) && matrix[(*k, *k)] > 0.0;
        let eliminated: Vec<usize> = (0..matrix.size()).filter(is_eliminated).collect();
        let entry =
            |i: usize, j: usize| matrix[(eliminated[i], eliminated[j])] * (1.0 + RELATIVE_ROUNDING * f64::from(i == j));
        let factor = Symmetric::from_fn(eliminated.len(), entry).cholesky()?;

        let find_direction = |&k: &usize| {
            let mut response: Vec<f64> = eliminated.iter().map(|&l| -matrix[(k, l)]).collect();
            factor.solve(&mut response);
            let mut direction = vec![0.0; matrix.size()];
            direction[k] = 1.0;
            eliminated.iter().zip(response).for_each(|(&l, entry)| direction[l] = entry);
            direction
        };
        let directions: Vec<Vec<f64>> = kept.iter().map(find_direction).collect();
        let complement = |i: usize, j: usize| (0..matrix.size()).map(|l| matrix[(kept[i], l)] * directions[j][l]).sum();
        Some(Self { matrix: Symmetric::from_fn(kept.len(), complement), directions })
    }

    /// The gradient with respect to the kept coordinates, after a Newton step in the eliminated ones.
    pub fn reduce_gradient(&self, gradient: &[f64]) -> Vec<f64> {
        self.directions.iter().map(|direction| dot(direction, gradient)).collect()
    }

    /// The covariance of such reduced gradients, given the `covariance` of the full gradients.
    pub fn reduce_covariance(&self, covariance: &Symmetric) -> Symmetric {
        let columns = covariance.columns();
        let products: Vec<Vec<f64>> = self.directions.iter().map(|direction| columns.combine(direction)).collect();
        Symmetric::from_fn(products.len(), |i, j| dot(&self.directions[i], &products[j]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reduced_system_matches_full_solution() {
        let entries = [[4.0, 1.0, 2.0], [1.0, 3.0, 0.5], [2.0, 0.5, 5.0]];
        let matrix = Symmetric::from_fn(3, |i, j| entries[i][j]);
        let gradient = [1.0, -2.0, 0.5];
        let mut expected = gradient;
        matrix.cholesky().unwrap().solve(&mut expected);

        let schur = SchurComplement::new(&matrix, &[1], |_| false).unwrap();
        let actual = schur.reduce_gradient(&gradient)[0] / schur.matrix[(0, 0)];
        assert!((actual - expected[1]).abs() < 1e-10);
    }
}
