//! The best spline that is monotone, convex or concave: least squares with bounds on the increments of its coefficients.
//!
//! With some increments held at 0, the coefficients are level or straight between the others. So they are a sum of steps
//! or of hats, whose equations are still banded.

use oneuron_kernels::{Banded, Knots};

use super::knots::NullSpace;
use crate::evaluator::Difference;
use crate::formula::Constraint;
use crate::math::vector::{add_scaled, find_min_max};

/// All the infeasible increments are exchanged at once, for up to this many iterations without progress.
const MAX_STALLED_ITERATIONS: usize = 3;
/// The iteration limit per increment. Only rounding error can reach it.
const MAX_ITERATIONS: usize = 8;
/// The feasibility tolerance, as a fraction of the coefficients' range.
const TOLERANCE: f64 = 1e-11;

/// To minimise ½·cᵀ·matrix·c − right·c, with the increments of `sign`·c in their ranges.
pub(super) struct ShapeConstrainedProblem<'a> {
    pub constraint: Constraint,
    pub sign: f64,
    pub knots: &'a Knots,
    pub matrix: &'a Banded,
    pub right: &'a [f64],
}

impl ShapeConstrainedProblem<'_> {
    /// The best coefficients and which increments they hold at 0, by block principal pivoting (Júdice and Pires, 1994)
    /// from the `free` ones.
    pub fn solve(&self, free: &[f64]) -> Option<(Vec<f64>, Vec<bool>)> {
        let count = free.len() - 1;
        let [low, high] = find_min_max(free.iter().copied());
        let mut is_active = vec![false; count];
        let mut coefficients = free.to_vec();
        let mut min_infeasible = usize::MAX;
        let mut retries_left = MAX_STALLED_ITERATIONS;
        for _ in 0..MAX_ITERATIONS * count {
            let negative_gradient = self.compute_negative_gradient(&coefficients);
            let is_infeasible = |&k: &usize| {
                let increment = || self.constraint.compute_increment(self.knots, &coefficients, k);
                self.get_required_sign(k) * if is_active[k] { negative_gradient[k] } else { -increment() }
                    > TOLERANCE * (high - low)
            };
            let mut infeasible: Vec<usize> = (0..count).filter(is_infeasible).collect();
            if infeasible.is_empty() {
                break;
            } else if infeasible.len() < min_infeasible {
                min_infeasible = infeasible.len();
                retries_left = MAX_STALLED_ITERATIONS;
            } else if retries_left > 0 {
                retries_left -= 1;
            } else {
                // Murty's rule cannot cycle.
                infeasible.truncate(1);
            }
            infeasible.into_iter().for_each(|k| is_active[k] ^= true);
            coefficients = self.solve_active_set(&is_active)?;
        }
        Some((coefficients, is_active))
    }

    /// The sign that increment `k` must have, or 0 if it may have either.
    fn get_required_sign(&self, k: usize) -> f64 {
        let [low, high] = self.constraint.range(k);
        self.sign * (f64::from(low == 0.0) - f64::from(high == 0.0))
    }

    /// The negative gradient of the objective with respect to the increments.
    fn compute_negative_gradient(&self, coefficients: &[f64]) -> Vec<f64> {
        let residual = add_scaled(self.right, -1.0, &self.matrix.times(coefficients));
        let mut negative_gradient = vec![0.0; coefficients.len() - 1];
        let mut difference_gradient = 0.0;
        let mut slope_gradient = 0.0;
        for k in (0..negative_gradient.len()).rev() {
            difference_gradient += residual[k + 1];
            slope_gradient += difference_gradient * self.knots.relative_step(k);
            negative_gradient[k] =
                if self.constraint.constrains_curvature() { slope_gradient } else { difference_gradient };
        }
        negative_gradient
    }

    /// The best coefficients with these increments at 0.
    fn solve_active_set(&self, is_active: &[bool]) -> Option<Vec<f64>> {
        let parts = if self.constraint.constrains_curvature() {
            build_hat_basis(self.knots, is_active)
        } else {
            build_step_basis(is_active)
        };
        let size = parts[parts.len() - 1].0 + 1;
        let basis_weights = |k: usize| {
            [(parts[k].0, 1.0 - parts[k].1), (parts[k].0 + 1, parts[k].1)].into_iter().filter(|it| it.1 > 0.0)
        };
        let mut matrix = Banded::zeros(size);
        let mut solution = vec![0.0; size];
        for k in 0..parts.len() {
            for (i, left) in basis_weights(k) {
                solution[i] += left * self.right[k];
                for l in k.saturating_sub(3)..parts.len().min(k + 4) {
                    for (j, right) in basis_weights(l).filter(|&(j, _)| j >= i) {
                        matrix.0[i][j - i] += left * right * self.matrix.get(k, l);
                    }
                }
            }
        }
        matrix.factor()?.solve(&mut solution);
        Some((0..parts.len()).map(|k| basis_weights(k).map(|(i, weight)| weight * solution[i]).sum()).collect())
    }

    /// The differences that are 0 when these increments are.
    pub fn build_active_differences(&self, is_active: &[bool]) -> Vec<Difference> {
        let second_differences = NullSpace::Line.build_differences(self.knots).0.0;
        let difference = |k: usize| match k.checked_sub(1) {
            Some(first) if self.constraint.constrains_curvature() => second_differences[first],
            Some(first) => Difference { first, factors: [0.0, -1.0, 1.0] },
            None => Difference { first: 0, factors: [-1.0, 1.0, 0.0] },
        };
        (0..is_active.len()).filter(|&k| is_active[k]).map(difference).collect()
    }
}

/// For each coefficient, the index of its step function, and a weight of 0 for the next one.
fn build_step_basis(is_active: &[bool]) -> Vec<(usize, f64)> {
    let mut parts = vec![(0, 0.0)];
    for (k, &is_active) in is_active.iter().enumerate() {
        parts.push((parts[k].0 + usize::from(!is_active), 0.0));
    }
    parts
}

/// For each coefficient, the index of the last vertex at or before it, and the weight of the next vertex.
fn build_hat_basis(knots: &Knots, is_active: &[bool]) -> Vec<(usize, f64)> {
    let mut parts = Vec::new();
    let mut vertex = 0;
    for segment in is_active.chunk_by(|_, &is_active| is_active) {
        let first = parts.len();
        let length: f64 = (first..first + segment.len()).map(|k| knots.step(k)).sum();
        let mut cumulative = 0.0;
        for k in first..first + segment.len() {
            parts.push((vertex, cumulative / length));
            cumulative += knots.step(k);
        }
        vertex += 1;
    }
    parts.push((vertex, 0.0));
    parts
}

#[cfg(test)]
mod tests {
    use oneuron_kernels::Symmetric;

    use super::*;
    use crate::math::vector::dot;
    use crate::optimize::bounds::compute_bounded_step;
    use crate::testing::{TestRng, assert_close};

    /// The same problem in the level and the increments, by a dense method.
    fn solve_dense(
        ShapeConstrainedProblem { constraint, knots, matrix, right, .. }: &ShapeConstrainedProblem,
    ) -> Vec<f64> {
        let size = right.len();
        let column = |k: usize| match k {
            0 => vec![1.0; size],
            _ => constraint.accumulate_increments(knots, &Vec::from_iter((1..size).map(|l| f64::from(l == k)))),
        };
        let dense = Symmetric::from_fn(size, |i, j| dot(&column(i), &matrix.times(&column(j))));
        let gradient = Vec::from_iter((0..size).map(|k| -dot(&column(k), right)));
        let ranges = (0..size - 1).map(|k| constraint.range(k));
        let bounds = Vec::from_iter([Constraint::Free.range(0)].into_iter().chain(ranges));
        let step = compute_bounded_step(&dense, &gradient, &vec![0.0; size], &bounds).unwrap();
        (0..size).fold(vec![0.0; size], |sum, k| add_scaled(&sum, -step[k], &column(k)))
    }

    #[test]
    fn pivoting_agrees_with_a_dense_active_set_method() {
        for seed in 0..90 {
            let constraint = [Constraint::Monotone, Constraint::Convex, Constraint::Concave][seed as usize % 3];
            let mut rng = TestRng::new(seed);
            let mut positions = Vec::from_iter((0..2 + seed / 3).map(|_| rng.normal()));
            positions.sort_by(f64::total_cmp);
            let knots = Knots::new(positions).unwrap();
            let mut matrix = Banded::zeros(knots.dimension());
            for first in (0..knots.intervals()).cycle().take(8 * knots.dimension()) {
                matrix.add_outer(first, 1.0, [(); 4].map(|()| rng.uniform()));
            }
            let free = Vec::from_iter((0..knots.dimension()).map(|k| (0.3 * k as f64).sin() + 0.2 * rng.normal()));
            let shaped = ShapeConstrainedProblem {
                constraint,
                sign: 1.0,
                knots: &knots,
                matrix: &matrix,
                right: &matrix.times(&free),
            };
            assert_close(&shaped.solve(&free).unwrap().0, &solve_dense(&shaped), 1e-6);
        }
    }
}
