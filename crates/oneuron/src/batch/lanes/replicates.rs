//! Rows at one position reduce to their mean, plus a pure error that no curve can explain.

use std::array::from_fn;

use oneuron_kernels::{LANES, Lanes};

/// The distinct positions of rows that all the lanes share.
#[derive(Clone)]
pub(super) struct Replicates {
    /// For each row, the index of its position.
    position_indices: Vec<usize>,
    /// Each row's fraction of the weight at its position.
    weight_fractions: Vec<f64>,
    pub positions: Vec<Lanes>,
    pub weights: Vec<Lanes>,
    pub means: Vec<Lanes>,
    /// The weighted squares of the targets about their means.
    pub pure_error: Lanes,
}

impl Replicates {
    /// `positions` must be sorted. `None` if they are all distinct.
    pub fn from_positions(positions: &[Lanes], weights: &[Lanes]) -> Option<Self> {
        let mut distinct = positions.to_vec();
        distinct.dedup();
        let position_indices: Vec<usize> =
            positions.iter().map(|position| distinct.partition_point(|it| it[0] < position[0])).collect();
        let mut totals = vec![0.0; distinct.len()];
        position_indices.iter().zip(weights).for_each(|(&index, weight)| totals[index] += weight[0]);
        (distinct.len() < positions.len()).then(|| Self {
            weight_fractions: position_indices
                .iter()
                .zip(weights)
                .map(|(&index, weight)| weight[0] / totals[index])
                .collect(),
            position_indices,
            weights: totals.iter().map(|&total| [total; LANES]).collect(),
            means: vec![[0.0; LANES]; distinct.len()],
            positions: distinct,
            pure_error: [0.0; LANES],
        })
    }

    /// Computes `means` and `pure_error` from the `targets` of the rows.
    pub fn pool_targets(&mut self, targets: &[Lanes], weights: &[Lanes]) {
        self.means.fill([0.0; LANES]);
        for ((&index, fraction), targets) in self.position_indices.iter().zip(&self.weight_fractions).zip(targets) {
            self.means[index] = from_fn(|lane| self.means[index][lane] + fraction * targets[lane]);
        }
        let mut squares = [0.0; LANES];
        for ((&index, weights), targets) in self.position_indices.iter().zip(weights).zip(targets) {
            let means = self.means[index];
            squares = from_fn(|lane| squares[lane] + weights[lane] * (targets[lane] - means[lane]).powi(2));
        }
        self.pure_error = squares;
    }

    /// Turns the `residuals` of the means into those of the rows.
    pub fn expand_residuals(&self, targets: &[Lanes], residuals: &mut Vec<Lanes>) {
        residuals.resize(targets.len(), [0.0; LANES]);
        for (row, &index) in self.position_indices.iter().enumerate().rev() {
            residuals[row] = from_fn(|lane| residuals[index][lane] + self.means[index][lane] - targets[row][lane]);
        }
    }
}
