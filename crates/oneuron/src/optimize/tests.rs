//! The solvers on the problems of Moré, Garbow and Hillstrom (1981), from their standard starts.

use std::f64::consts::TAU;

use oneuron_kernels::Symmetric;
use proptest::prelude::*;

use super::{Evaluation, Objective, OptimizationResult, Properties, StoppingCriteria, Termination, descend};
use crate::Result;
use crate::math::vector::{add_scaled, all_finite, dot, scale_vector};
use crate::testing::{TestRng, assert_close, build_proptest_config};

/// Half the sum of some squared residuals, with a lasso. The derivatives are central differences.
struct LeastSquares<'a> {
    residuals: &'a dyn Fn(&[f64]) -> Vec<f64>,
    size: usize,
    lasso: Vec<f64>,
    has_matrices: bool,
}

impl<'a> LeastSquares<'a> {
    fn new(residuals: &'a dyn Fn(&[f64]) -> Vec<f64>, size: usize) -> Self {
        Self { residuals, size, lasso: Vec::new(), has_matrices: true }
    }

    fn compute_jacobian_columns(&self, point: &[f64]) -> Vec<Vec<f64>> {
        let column = |j: usize| {
            let step = 1e-5 * point[j].abs().max(1e-2);
            let axis: Vec<f64> = (0..self.size).map(|k| f64::from(k == j)).collect();
            let [below, above] = [-step, step].map(|step| (self.residuals)(&add_scaled(point, step, &axis)));
            scale_vector(0.5 / step, &add_scaled(&above, -1.0, &below))
        };
        (0..self.size).map(column).collect()
    }

    fn minimize_from(&self, start: &[f64], criteria: StoppingCriteria) -> OptimizationResult<()> {
        descend(self, self.evaluate(start.to_vec()).unwrap(), criteria).unwrap()
    }
}

impl Objective for LeastSquares<'_> {
    type Details = ();

    fn properties(&self) -> Properties {
        Properties {
            term_count: 1e6,
            coupled_count: self.size,
            evaluation_cost: 1.0,
            matrix_cost: self.has_matrices.then_some(1.0),
            is_quadratic: false,
            has_kinks: false,
            has_barriers: false,
        }
    }

    fn evaluate(&self, point: Vec<f64>) -> Result<Evaluation<()>> {
        let residuals = (self.residuals)(&point);
        let gradient: Vec<f64> =
            self.compute_jacobian_columns(&point).iter().map(|column| dot(column, &residuals)).collect();
        let penalty: f64 = self.lasso.iter().zip(&point).map(|(strength, entry)| strength * entry.abs()).sum();
        let value = if all_finite(&gradient) { 0.5 * dot(&residuals, &residuals) + penalty } else { f64::INFINITY };
        Ok(Evaluation { point, value, gradient, rounding_floor: 1e-28, details: () })
    }

    fn evaluate_with_curvature(&self, point: Vec<f64>) -> Result<(Evaluation<()>, Symmetric)> {
        let columns = self.compute_jacobian_columns(&point);
        Ok((self.evaluate(point)?, Symmetric::from_fn(self.size, |i, j| dot(&columns[i], &columns[j]))))
    }

    fn precondition(&self, _: &Evaluation<()>, vector: Vec<f64>) -> Vec<f64> {
        vector
    }

    fn typical_curvature(&self, _: &Evaluation<()>) -> f64 {
        1.0
    }

    fn lasso(&self) -> &[f64] {
        &self.lasso
    }
}

const TIGHT_CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-13, max_iterations: 2000, ..StoppingCriteria::THOROUGH };

fn rosenbrock(x: &[f64]) -> Vec<f64> {
    x.as_chunks().0.iter().flat_map(|[a, b]| [10.0 * (b - a * a), 1.0 - a]).collect()
}

fn freudenstein_roth(x: &[f64]) -> Vec<f64> {
    vec![-13.0 + x[0] + ((5.0 - x[1]) * x[1] - 2.0) * x[1], -29.0 + x[0] + ((x[1] + 1.0) * x[1] - 14.0) * x[1]]
}

fn beale(x: &[f64]) -> Vec<f64> {
    (1..).zip([1.5, 2.25, 2.625]).map(|(i, y)| y - x[0] * (1.0 - x[1].powi(i))).collect()
}

fn jennrich_sampson(x: &[f64]) -> Vec<f64> {
    (1..=10).map(f64::from).map(|i| 2.0 + 2.0 * i - (i * x[0]).exp() - (i * x[1]).exp()).collect()
}

fn helical_valley(x: &[f64]) -> Vec<f64> {
    let turns = (x[1] / x[0]).atan() / TAU + if x[0] < 0.0 { 0.5 } else { 0.0 };
    vec![10.0 * (x[2] - 10.0 * turns), 10.0 * (x[0].hypot(x[1]) - 1.0), x[2]]
}

fn box_3d(x: &[f64]) -> Vec<f64> {
    let residual = |t: f64| (-t * x[0]).exp() - (-t * x[1]).exp() - x[2] * ((-t).exp() - (-10.0 * t).exp());
    (1..=10).map(|i| residual(0.1 * f64::from(i))).collect()
}

fn powell_singular(x: &[f64]) -> Vec<f64> {
    let linear = [x[0] + 10.0 * x[1], 5_f64.sqrt() * (x[2] - x[3])];
    vec![linear[0], linear[1], (x[1] - 2.0 * x[2]).powi(2), 10_f64.sqrt() * (x[0] - x[3]).powi(2)]
}

fn brown_dennis(x: &[f64]) -> Vec<f64> {
    let residual = |t: f64| (x[0] + t * x[1] - t.exp()).powi(2) + (x[2] + x[3] * t.sin() - t.cos()).powi(2);
    (1..=20).map(|i| residual(0.2 * f64::from(i))).collect()
}

#[test]
fn standard_problems_converge_to_published_minima() {
    type Residuals = fn(&[f64]) -> Vec<f64>;
    let problems: [(Residuals, &[f64], f64); 8] = [
        (rosenbrock, &[-1.2, 1.0], 0.0),
        (freudenstein_roth, &[0.5, -2.0], 48.9842),
        (beale, &[1.0, 1.0], 0.0),
        (jennrich_sampson, &[0.3, 0.4], 124.362),
        (helical_valley, &[-1.0, 0.0, 0.0], 0.0),
        (box_3d, &[0.0, 10.0, 20.0], 0.0),
        (powell_singular, &[3.0, -1.0, 0.0, 1.0], 0.0),
        (brown_dennis, &[25.0, 5.0, -5.0, -1.0], 85_822.2),
    ];
    for (residuals, start, expected) in problems {
        let result = LeastSquares::new(&residuals, start.len()).minimize_from(start, TIGHT_CRITERIA);
        assert_ne!(result.termination, Termination::MaxIterations, "from {start:?}");
        assert_close(&[2.0 * result.evaluation.value], &[expected], 1e-5 * expected + 1e-18);
        assert!(result.history.is_sorted_by(|earlier, later| earlier >= later));
    }
}

#[test]
fn extended_rosenbrock_converges_with_and_without_matrices() {
    for has_matrices in [true, false] {
        let objective = LeastSquares { has_matrices, ..LeastSquares::new(&rosenbrock, 40) };
        let result = objective.minimize_from(&[-1.2, 1.0].repeat(20), TIGHT_CRITERIA);
        assert_close(&result.evaluation.point, &[1.0; 40], 1e-5);
    }
}

#[test]
fn iteration_limit_returns_max_iterations() {
    let result = LeastSquares::new(&rosenbrock, 2)
        .minimize_from(&[-1.2, 1.0], StoppingCriteria { max_iterations: 3, ..TIGHT_CRITERIA });
    assert_eq!(result.termination, Termination::MaxIterations);
}

#[test]
fn step_outside_domain_is_rejected() {
    let result = LeastSquares::new(&|x| vec![x[0].ln() + 3.0], 1).minimize_from(&[5.0], TIGHT_CRITERIA);
    assert_close(&result.evaluation.point, &[(-3_f64).exp()], 1e-10);
}

proptest! {
    #![proptest_config(build_proptest_config(40))]

    /// The gradient balances the lasso where a coordinate is not 0, and is weaker than the lasso where it is.
    #[test]
    fn lasso_satisfies_optimality_conditions(seed: u64, size in 1_usize..12, has_matrices: bool) {
        let table = TestRng::new(seed).generate_table([30, size], TestRng::normal, |rng, x| x[0] + rng.normal());
        let residuals = |w: &[f64]| table.x.chunks(size).zip(&table.y).map(|(x, y)| dot(x, w) - y).collect();
        let objective = LeastSquares { lasso: vec![4.0; size], has_matrices, ..LeastSquares::new(&residuals, size) };
        let evaluation = objective.minimize_from(&vec![0.0; size], TIGHT_CRITERIA).evaluation;
        for (coefficient, slope) in evaluation.point.iter().zip(&evaluation.gradient) {
            let excess = if *coefficient == 0.0 { slope.abs() - 4.0 } else { (slope + 4_f64.copysign(*coefficient)).abs() };
            prop_assert!(excess < 1e-4, "{coefficient} has the slope {slope}");
        }
    }
}
