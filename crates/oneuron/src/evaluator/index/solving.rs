//! The single-index evaluator as a solver's objective.

use oneuron_kernels::{Criterion, Symmetric};

use super::{Details, Evaluation, IndexEvaluator, Products, Weights};
use crate::Result;
use crate::evaluator::index_block::{INTERCEPT, OFFSET, SCALE};
use crate::math::vector::{add_scaled, dot};
use crate::optimize::{self, Properties};

/// A d×d matrix is built only if d ≤ clamp(2 × row count, `SMALL_MATRIX_SIZE`, `MAX_MATRIX_SIZE`).
const MAX_MATRIX_SIZE: usize = 4096;
const SMALL_MATRIX_SIZE: usize = 128;
/// The cost of the link and the loss of one row, in multiplications.
const LINK_WORK: usize = 60;
/// The speed of a multiplication in a matrix product, relative to one in a pass.
const MATRIX_SPEEDUP: f64 = 8.0;

impl IndexEvaluator<'_> {
    pub fn can_build_matrices(&self) -> bool {
        let max_columns = (2 * self.source.row_count()).clamp(SMALL_MATRIX_SIZE, MAX_MATRIX_SIZE);
        self.source.column_count() <= max_columns && self.source.is_dense_enough()
    }

    /// Whether this is a generalised linear model with the canonical link, so that every local minimum is global.
    pub fn is_convex(&self) -> bool {
        if !self.criterion.is_bounded() {
            return self.basis.is_none() && self.activation.is_line();
        }
        let is_canonical_at = |z: f64| (self.activation.jet(z)[0] / self.loss().to_mean(z) - 1.0).abs() < 1e-12;
        let is_plain = self.basis.is_none() && !self.free.scale && !self.free.offset;
        is_plain && [-30.0, -3.1, -0.4, 0.7, 2.9, 30.0].into_iter().all(is_canonical_at)
    }

    /// Which of the length, the intercept, the scale and the offset are free.
    pub fn get_block_free_mask(&self) -> [bool; 4] {
        [self.weights == Weights::Free, self.free.intercept, self.free.scale, self.free.offset]
    }

    /// The point after a Gauss-Newton step in the parameters that enter linearly, and the value predicted there.
    pub fn solve_linear_parameters(&self, at: &Evaluation) -> (Vec<f64>, f64) {
        if at.value.is_infinite() {
            return (at.point.clone(), at.value);
        }
        let layout = self.layout();
        let gradient = layout.unpack(&at.gradient);
        let is_free = [false, false, self.free.scale, self.free.offset];
        let solution = at.details.block.solve(is_free, [0.0, 0.0, gradient.scale, gradient.offset]);
        let mut step = vec![0.0; layout.size()];
        step[layout.scale()] = solution[SCALE].unwrap_or(0.0);
        step[layout.offset()] = solution[OFFSET].unwrap_or(0.0);
        if let Some(factor) = &at.details.spline_factor {
            step[layout.coefficients()].copy_from_slice(gradient.coefficients);
            factor.solve(&mut step[layout.coefficients()]);
        }
        (add_scaled(&at.point, -1.0, &step), at.value - 0.5 * dot(&step, &at.gradient))
    }

    /// Divides each weight's entry by the square root of the factor by which its ridge raises its curvature.
    fn scale_for_ridge(&self, at: &Evaluation, vector: &mut [f64]) {
        let curvature = at.details.block.mean_square_slope().max(1e-300);
        for (entry, ridge) in vector.iter_mut().zip(self.penalty.iter().flat_map(|elastic_net| &elastic_net.ridge)) {
            *entry /= (1.0 + ridge / curvature).sqrt();
        }
    }
}

impl optimize::Objective for IndexEvaluator<'_> {
    type Details = Details;

    fn properties(&self) -> Properties {
        let is_learned = self.basis.is_some();
        let evaluation_cost = self.row_count() * (2 * self.source.row_length() + LINK_WORK) as f64;
        let matrix_work =
            evaluation_cost + self.row_count() * self.source.column_count().pow(2) as f64 / MATRIX_SPEEDUP;
        // With fixed weights, the preconditioner is the Gauss-Newton matrix itself.
        let needs_matrices = !matches!(self.weights, Weights::Fixed(_));
        Properties {
            term_count: self.row_count(),
            coupled_count: self.transform.dimension(),
            evaluation_cost,
            matrix_cost: (needs_matrices && self.can_build_matrices()).then_some(matrix_work),
            is_quadratic: self.criterion == Criterion::Squared && !self.free.scale && self.activation.is_line(),
            has_kinks: self.activation.has_kinks(),
            // The loss diverges as the predicted probability of a target approaches 0.
            has_barriers: self.criterion.is_bounded() && self.penalty.is_none() && !is_learned,
        }
    }

    fn evaluate(&self, point: Vec<f64>) -> Result<Evaluation> {
        let point = self.retract(point);
        let pass = self.build_pass(&point);
        let sums = self.source.reduce(&pass, self.runner)?;
        Ok(self.build_evaluation(point, &pass, &sums))
    }

    fn evaluate_with_curvature(&self, point: Vec<f64>) -> Result<(Evaluation, Symmetric)> {
        let point = self.retract(point);
        let mut pass = self.build_pass(&point);
        pass.matrix = Some(Products { units: (&self.transform.units).into(), of_scores: false });
        let mut sums = self.source.reduce(&pass, self.runner)?;
        let at = self.build_evaluation(point, &pass, &sums);
        let curvature = self.build_curvature(&at, pass.take_matrix(&mut sums));
        Ok((at, curvature))
    }

    /// The inverse of the Gauss-Newton matrix that white Gaussian inputs would give.
    fn precondition(&self, at: &Evaluation, mut vector: Vec<f64>) -> Vec<f64> {
        let layout = self.layout();
        let weights = &at.point[..layout.weights];
        self.scale_for_ridge(at, &mut vector);
        // For d > n, an unpenalised gradient lies in the span of the n rows, where the curvature is d/n times larger.
        let aspect_ratio =
            if self.penalty.is_none() { (layout.weights as f64 / self.row_count()).max(1.0) } else { 1.0 };
        let entries = &mut vector[..=layout.offset()];
        at.details.block.precondition(self.get_block_free_mask(), weights, aspect_ratio, entries);
        if let Some(factor) = &at.details.spline_factor {
            factor.solve(&mut vector[layout.coefficients()]);
        }
        self.constrain(weights, &mut vector);
        self.scale_for_ridge(at, &mut vector);
        vector
    }

    fn typical_curvature(&self, at: &Evaluation) -> f64 {
        at.details.block.mean_square_slope()
    }

    /// Damps the linear predictor. Linear parameters are solved by projection instead, unless the mean is bounded.
    fn damping(&self, at: &Evaluation, curvature: &Symmetric) -> Vec<f64> {
        let layout = self.layout();
        let mut damping = vec![self.typical_curvature(at); layout.size()];
        for k in layout.scale()..layout.size() {
            damping[k] = if self.criterion.is_bounded() { curvature[(k, k)] } else { 0.0 };
        }
        // The roughness is exactly quadratic, and can be so large that proportional damping would freeze the link.
        if self.criterion.is_bounded() && layout.coefficients > 0 {
            let mean = self.transform.target.mean;
            let typical =
                self.loss().compute_mean_derivative(mean) * self.transform.target_unit / layout.coefficients as f64;
            damping[layout.coefficients()].fill(typical);
        }
        damping
    }

    fn redundant(&self, at: &Evaluation) -> Vec<usize> {
        let layout = self.layout();
        let solution = at.details.block.solve(self.get_block_free_mask(), [0.0; 4]);
        let indices = [(INTERCEPT, layout.intercept()), (SCALE, layout.scale()), (OFFSET, layout.offset())];
        indices.into_iter().filter(|&(unknown, _)| solution[unknown].is_none()).map(|(_, index)| index).collect()
    }

    /// With a bounded mean, the linear parameters have no closed-form solution.
    fn project(&self, at: &Evaluation) -> Option<(Vec<f64>, f64)> {
        let has_linear_part = self.free.scale || self.free.offset || self.basis.is_some();
        (has_linear_part && !self.criterion.is_bounded()).then(|| self.solve_linear_parameters(at))
    }

    fn lasso(&self) -> &[f64] {
        self.penalty.map_or(&[], |elastic_net| &elastic_net.lasso)
    }

    fn check(&self) -> Result<()> {
        self.runner.check()
    }
}
