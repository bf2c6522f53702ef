//! The minimum of a quadratic with a lasso.
//!
//! Coordinate descent finds the nonzero entries and their signs. It converges slowly on correlated columns, so Newton's
//! method then solves for those entries (Lee, Battle, Raina and Ng's feature-sign search, 2006).

use oneuron_kernels::{Basis, Symmetric};

use crate::Result;
use crate::math::vector::add_multiple;

const MAX_ROUNDS: usize = 100;

/// gᵀ·Δ + ½·Δᵀ·(H + diag(damping))·Δ + Σ l1_strengthsⱼ·|pointⱼ + Δⱼ|.
pub(crate) struct Lasso<'a> {
    /// The columns of H.
    pub curvature: &'a Basis,
    pub damping: &'a [f64],
    /// Entries beyond its length are unpenalized.
    pub l1_strengths: &'a [f64],
    /// Entries beyond its end are unbounded.
    pub bounds: &'a [[f64; 2]],
    pub point: Vec<f64>,
    /// g.
    pub gradient: Vec<f64>,
}

impl Lasso<'_> {
    /// Moves `point` and `gradient` to the minimum, or until a sweep lowers the value by at most `tolerance`.
    ///
    /// `check_cancelled` aborts the solve by returning an error.
    pub fn solve(&mut self, tolerance: f64, check_cancelled: impl Fn() -> Result<()>) -> Result<()> {
        let mut solved_state = None;
        for _ in 0..MAX_ROUNDS {
            // This number of sweeps costs about as much as one factorization.
            for _ in 0..2 + self.find_active_set().len() / 32 {
                if self.sweep_coordinates() <= tolerance
                    || solved_state.take() == Some((self.compute_signs(), self.find_active_set()))
                {
                    return Ok(());
                }
            }
            // Each truncated step removes one entry from the active set. A sweep in between would add it again.
            for _ in 0..MAX_ROUNDS {
                check_cancelled()?;
                let length = self.take_newton_step();
                solved_state = (length == Some(1.0)).then(|| (self.compute_signs(), self.find_active_set()));
                if length.is_none_or(|length| length == 1.0) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn get_strength(&self, j: usize) -> f64 {
        self.l1_strengths.get(j).copied().unwrap_or(0.0)
    }

    fn get_bounds(&self, j: usize) -> [f64; 2] {
        self.bounds.get(j).copied().unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
    }

    /// The slope of the lasso in each entry.
    fn compute_signs(&self) -> Vec<f64> {
        let slope = |(j, &entry): (usize, &f64)| if entry == 0.0 { 0.0 } else { self.get_strength(j).copysign(entry) };
        self.point.iter().enumerate().map(slope).collect()
    }

    fn find_active_set(&self) -> Vec<usize> {
        let is_smooth = |&j: &usize| self.point[j] != 0.0 || self.get_strength(j) == 0.0;
        let is_interior = |&j: &usize| !self.get_bounds(j).contains(&self.point[j]);
        (0..self.point.len()).filter(is_smooth).filter(is_interior).collect()
    }

    fn set_coordinate(&mut self, j: usize, value: f64) {
        let change = value - std::mem::replace(&mut self.point[j], value);
        if change != 0.0 {
            add_multiple(&mut self.gradient, change, self.curvature.vector(j));
            self.gradient[j] += change * self.damping[j];
        }
    }

    /// Minimizes over each entry in turn, and returns the approximate decrease.
    fn sweep_coordinates(&mut self) -> f64 {
        let mut decrease = 0.0;
        for j in 0..self.point.len() {
            let curvature = self.curvature.vector(j)[j] + self.damping[j];
            let previous = self.point[j];
            // Soft thresholding, of the downhill slope that this entry would have at zero.
            let slope = curvature * previous - self.gradient[j];
            let excess = slope.abs() - self.get_strength(j);
            let minimum = if excess > 0.0 && curvature > 0.0 { excess.copysign(slope) / curvature } else { 0.0 };
            let [low, high] = self.get_bounds(j);
            self.set_coordinate(j, minimum.clamp(low, high));
            decrease += 0.5 * curvature * (self.point[j] - previous).powi(2);
        }
        decrease
    }

    /// Steps toward the minimum for the current signs, until an entry reaches zero or a bound. Returns the fraction of
    /// the full step.
    fn take_newton_step(&mut self) -> Option<f64> {
        let active = self.find_active_set();
        let signs = self.compute_signs();
        // The last factor covers rounding, for columns that are collinear.
        let diagonal = |j: usize| (self.curvature.vector(j)[j] + self.damping[j] + 1e-300) * (1.0 + 1e-13);
        let entry = |i: usize, j: usize| if i == j { diagonal(j) } else { self.curvature.vector(j)[i] };
        let factor = Symmetric::from_fn(active.len(), |k, l| entry(active[k], active[l])).cholesky()?;
        let mut step: Vec<f64> = active.iter().map(|&j| self.gradient[j] + signs[j]).collect();
        factor.solve(&mut step);
        let find_limit = |(&j, &step): (&usize, &f64)| {
            let [low, high] = self.get_bounds(j);
            let bound = if step > 0.0 { low } else { high };
            if step * signs[j] > 0.0 { 0_f64.clamp(low, high) } else { bound }
        };
        let limits: Vec<f64> = active.iter().zip(&step).map(find_limit).collect();
        let max_length = |k: usize| ((self.point[active[k]] - limits[k]) / step[k]).abs();
        let max_lengths: Vec<f64> = (0..active.len()).map(max_length).collect();
        let length = max_lengths.iter().copied().fold(1.0, f64::min);
        for (k, j) in active.into_iter().enumerate() {
            self.set_coordinate(j, if max_lengths[k] == length { limits[k] } else { self.point[j] - length * step[k] });
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::{create_rng, sample_unit_vector};
    use crate::math::vector::{add_scaled, dot, scale_vector};

    #[test]
    fn solution_satisfies_optimality_conditions() {
        let mut rng = create_rng(0, 0);
        for (d, rows, spread) in [(1, 3, 1.0), (12, 40, 1.0), (12, 40, 1e-3), (40, 20, 0.3), (70, 200, 0.05)] {
            let common_factor = sample_unit_vector(&mut rng, rows);
            let columns: Vec<_> =
                (0..d).map(|_| add_scaled(&common_factor, spread, &sample_unit_vector(&mut rng, rows))).collect();
            let (curvature, y) =
                (Basis::from_fn(d, d, |i, j| dot(&columns[i], &columns[j])), sample_unit_vector(&mut rng, rows));
            let gradient_at_zero: Vec<f64> = columns.iter().map(|column| -dot(column, &y)).collect();
            for strength in scale_vector(spread, &[1.0, 0.1, 1e-3]) {
                let (damping, l1_strengths) = (&vec![0.0; d], &vec![strength; d - 1]);
                let mut problem = Lasso {
                    curvature: &curvature,
                    damping,
                    l1_strengths,
                    bounds: &[],
                    point: vec![0.0; d],
                    gradient: gradient_at_zero.clone(),
                };
                problem.solve(0.0, || Ok(())).unwrap();
                let gradient = add_scaled(&gradient_at_zero, 1.0, &curvature.combine(&problem.point));
                for (j, (derivative, entry)) in gradient.into_iter().zip(problem.point).enumerate() {
                    let penalty = if j + 1 < d { strength } else { 0.0 };
                    let excess = if entry == 0.0 {
                        derivative.abs() - penalty
                    } else {
                        (derivative + penalty.copysign(entry)).abs()
                    };
                    assert!(excess < 1e-9, "{d} columns, strength {strength}: entry {j} is off by {excess}");
                }
            }
        }
    }
}
