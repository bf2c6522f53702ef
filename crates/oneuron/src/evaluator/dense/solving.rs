//! The dense evaluator as a solver's objective.

use oneuron_kernels::Symmetric;

use super::coordinates::Coordinate;
use super::{Coordinates, DenseEvaluator, DerivativeOrder, Details, Evaluation, Parameterization};
use crate::Result;
use crate::evaluator::Evaluator;
use crate::model::form::TermForm;
use crate::optimize::bounds::{apply_step, compute_bounded_step, predict_decrease};
use crate::optimize::{Objective, Properties};

impl DenseEvaluator<'_> {
    /// The point with the least-squares solution for the linear coordinates, and the value predicted there.
    pub fn solve_linear_parameters(&self, at: &Evaluation) -> Option<(Vec<f64>, f64)> {
        /// Keeps the matrix positive definite where two terms are nearly identical.
        const RELATIVE_JITTER: f64 = 1e-13;
        let Coordinates { all, bounds, .. } = &self.parameterization.coordinates;
        let curvature = at.details.curvature.as_matrix()?;
        // The lasso is not quadratic, so its coordinates are left to the solver.
        let is_linear = |k: usize| all[k].is_linear && self.lasso().get(k).is_none_or(|&strength| strength == 0.0);
        let linear: Vec<usize> = (0..all.len()).filter(|&k| is_linear(k) && curvature[(k, k)] > 0.0).collect();
        if linear.is_empty() || at.value.is_infinite() {
            return None;
        }
        let entry =
            |i: usize, j: usize| curvature[(linear[i], linear[j])] * (1.0 + RELATIVE_JITTER * f64::from(i == j));
        let matrix = Symmetric::from_fn(linear.len(), entry);
        let select_linear = |vector: &[f64]| Vec::from_iter(linear.iter().map(|&k| vector[k]));
        let gradient = select_linear(&at.gradient);
        let linear_bounds = Vec::from_iter(linear.iter().map(|&k| bounds[k]));
        let change = compute_bounded_step(&matrix, &gradient, &select_linear(&at.point), &linear_bounds)?;
        let mut step = vec![0.0; all.len()];
        linear.iter().zip(&change).for_each(|(&k, &change)| step[k] = change);
        Some((apply_step(&at.point, &step, bounds), at.value - predict_decrease(&matrix, &gradient, &change)))
    }

    /// The coordinates of a term's coefficients, its intercept, its scale and the offset. A fixed one has none.
    pub(super) fn list_coordinates(&self, term: &TermForm) -> Vec<Option<usize>> {
        let Parameterization { form, coordinates, .. } = self.parameterization;
        let weights = (0..term.axes.len()).map(|axis| form.find_coefficient(term, axis));
        let parameters = weights.chain([form.find_shift(term), form.find_scale(term), form.find_offset()]);
        parameters.map(|p| coordinates.index_by_parameter[p?].filter(|k| !self.held.contains(k))).collect()
    }
}

impl Objective for DenseEvaluator<'_> {
    type Details = Details;

    fn properties(&self) -> Properties {
        let layout = &self.parameterization.form.layout;
        let size = layout.parameter_count();
        let matrix_work = (self.source.row_count() * size * (16 + size / 8)) as f64;
        let gradient_work = (self.source.row_count() * (2 * size + 64 * layout.terms.len())) as f64;
        let has_kinks = |term: &TermForm| term.activation.parameters().is_empty() && term.activation.has_kinks();
        Properties {
            term_count: self.source.row_count() as f64,
            coupled_count: self.parameterization.coordinates.all.len(),
            evaluation_cost: if self.order == DerivativeOrder::Gradient { gradient_work } else { matrix_work },
            matrix_cost: Some(matrix_work),
            is_quadratic: false,
            has_kinks: self.order == DerivativeOrder::Gradient && layout.terms.iter().any(has_kinks),
            has_barriers: false,
        }
    }

    fn evaluate(&self, point: Vec<f64>) -> Result<Evaluation> {
        self.evaluate_to_order(point, self.order)
    }

    fn evaluate_with_curvature(&self, point: Vec<f64>) -> Result<(Evaluation, Symmetric)> {
        let at = self.evaluate_to_order(point, DerivativeOrder::GaussNewton)?;
        let curvature = at.curvature().clone();
        Ok((at, curvature))
    }

    fn known_curvature<'b>(&'b self, at: &'b Evaluation) -> Option<&'b Symmetric> {
        at.details.curvature.as_matrix()
    }

    /// Jacobi's preconditioner, with that of a single index for the coordinates of a curved first term.
    fn precondition(&self, at: &Evaluation, vector: Vec<f64>) -> Vec<f64> {
        let divide = |(k, entry): (usize, &f64)| entry / at.details.curvature.diagonal(k).max(1e-300);
        let mut result: Vec<f64> = vector.iter().enumerate().map(divide).collect();
        let term = &self.parameterization.form.layout.terms[0];
        let is_tied = term.parameters.clone().any(|p| self.parameterization.form.parameters[p].representative != p);
        if term.axes.len() == 1 || term.is_line() || is_tied || self.penalty.is_some() {
            return result;
        }
        // The coordinates of a plain neuron are its standardized natural parameters.
        let coordinates = self.list_coordinates(term);
        let gather = |values: &[f64]| Vec::from_iter(coordinates.iter().map(|k| k.map_or(0.0, |k| values[k])));
        let mut entries = gather(&vector);
        let weights = &gather(&at.point)[..term.axes.len()];
        let state = self.term_state(at, 0);
        state.block.precondition(state.is_free, weights, 1.0, &mut entries);
        for (k, entry) in coordinates.into_iter().zip(entries) {
            k.inspect(|&k| result[k] = entry);
        }
        result
    }

    fn lasso(&self) -> &[f64] {
        self.penalty.map_or(&[], |penalty| &penalty.lasso)
    }

    /// Marquardt's scaling, plus a term that bounds steps where the loss is flat: a large step costs the whole loss.
    fn damping(&self, at: &Evaluation, curvature: &Symmetric) -> Vec<f64> {
        let compute_damping = |(k, coordinate): (usize, &Coordinate)| {
            let is_projected = coordinate.is_linear && !self.criterion.is_bounded();
            // A link's roughness can be so large that damping proportional to it would freeze the link.
            let diagonal = if is_projected || !self.parameterization.form.parameters[coordinate.parameter].is_named() {
                0.0
            } else {
                curvature[(k, k)]
            };
            diagonal + 2.0 * at.value / coordinate.compute_step_scale(at.point[k]).powi(2)
        };
        self.parameterization.coordinates.all.iter().enumerate().map(compute_damping).collect()
    }

    fn project(&self, at: &Evaluation) -> Option<(Vec<f64>, f64)> {
        self.solve_linear_parameters(at).filter(|_| !self.criterion.is_bounded())
    }

    fn bounds(&self) -> &[[f64; 2]] {
        &self.parameterization.coordinates.bounds
    }

    fn check(&self) -> Result<()> {
        self.runner.check()
    }
}
