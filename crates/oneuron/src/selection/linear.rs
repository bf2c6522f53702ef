//! The regularization path of linear least squares. The loss is quadratic, so one pass over each fold determines it.

use oneuron_kernels::Basis;

use super::folds::{Losses, for_each_fold};
use super::proximal::Iterate;
use crate::evaluator::IndexEvaluator;
use crate::fit::index::IndexPenalized;
use crate::math::vector::{add_scaled, dot};
use crate::optimize::Objective as _;
use crate::{Model, Result};

/// A matrix of `MAX_COLUMNS` columns takes 32 MB. Each fold stores one, and each thread uses a few more.
const MAX_COLUMNS: usize = 2000;

/// The loss of a subset of the rows, expanded around the start of the path.
struct Quadratic {
    weight: f64,
    value: f64,
    gradient: Vec<f64>,
    curvature: Basis,
}

impl Quadratic {
    /// The loss of the union of `parts`.
    fn pool(parts: &[&Self]) -> Self {
        let weight: f64 = parts.iter().map(|part| part.weight).sum();
        let fractions: Vec<f64> = parts.iter().map(|part| part.weight / weight).collect();
        let weighted_parts = || parts.iter().zip(&fractions);
        let size = parts[0].gradient.len();
        Self {
            weight,
            value: weighted_parts().map(|(part, fraction)| fraction * part.value).sum(),
            gradient: (0..size)
                .map(|j| weighted_parts().map(|(part, fraction)| fraction * part.gradient[j]).sum())
                .collect(),
            curvature: Basis::from_fn(size, size, |i, j| {
                weighted_parts().map(|(part, fraction)| fraction * part.curvature.vector(j)[i]).sum()
            }),
        }
    }

    fn evaluate_step(&self, step: &[f64]) -> f64 {
        (self.value + dot(step, &add_scaled(&self.gradient, 0.5, &self.curvature.combine(step)))).max(0.0)
    }
}

/// The folds of a linear model.
pub(super) struct LinearFolds<'a> {
    penalized: &'a IndexPenalized<'a>,
    evaluator: IndexEvaluator<'a>,
    start: Vec<f64>,
    folds: Vec<Quadratic>,
}

impl<'a> LinearFolds<'a> {
    /// `None` unless the model is linear, and its matrices are small enough.
    pub fn new(penalized: &'a IndexPenalized) -> Result<Option<Self>> {
        let evaluator = penalized.build_index_problem(&penalized.unpenalized, None).evaluator;
        let can_use_matrices = evaluator.can_build_matrices() && evaluator.source.column_count() <= MAX_COLUMNS;
        if !(can_use_matrices && evaluator.properties().is_quadratic) {
            return Ok(None);
        }
        let start = penalized.transform.model_to_point(&penalized.without_weights(&penalized.unpenalized));
        let folds = for_each_fold(&penalized.problem, |fold| {
            let held_out = fold.build_held_out_sample();
            let copy = held_out.source().without_zero_weight_rows(fold.runner)?;
            let rows = copy.as_ref().unwrap_or(&held_out);
            let fold_evaluator = IndexEvaluator { source: rows.source(), runner: fold.runner, ..evaluator };
            let (at, curvature) = fold_evaluator.evaluate_with_curvature(start.clone())?;
            let weight = rows.source().total_weight();
            Ok(Quadratic { weight, value: at.value, gradient: at.gradient, curvature: curvature.columns() })
        })?;
        Ok(Some(Self { penalized, evaluator, start, folds }))
    }

    pub fn compute_held_out_losses(&self, alphas: &[f64]) -> Result<Losses> {
        let unit = 0.5 * self.evaluator.loss_unit() * self.folds.iter().map(|fold| fold.weight).sum::<f64>();
        let by_fold = self.penalized.problem.runner.map(self.folds.iter().enumerate(), |(k, fold)| {
            let loss =
                |point: &Vec<f64>| fold.weight * fold.evaluate_step(&add_scaled(point, -1.0, &self.start)) / unit;
            self.solve_path(Some(k), alphas).map(|points| points.iter().map(loss).collect())
        });
        Ok(Losses(by_fold?))
    }

    /// The solution on all the folds at the last of `alphas`.
    pub fn fit_model(&self, alphas: &[f64]) -> Result<Model> {
        Ok(self.evaluator.build_model(self.solve_path(None, alphas)?.last().unwrap_or(&self.start)))
    }

    /// The solution at each of `alphas`, on every fold except `excluded_fold`.
    fn solve_path(&self, excluded_fold: Option<usize>, alphas: &[f64]) -> Result<Vec<Vec<f64>>> {
        let training_folds: Vec<_> =
            (0..self.folds.len()).filter(|&k| Some(k) != excluded_fold).map(|k| &self.folds[k]).collect();
        let Quadratic { value, gradient, curvature, .. } = Quadratic::pool(&training_folds);
        let mut iterate = Iterate { point: self.start.clone(), gradient };
        let mut points = Vec::new();
        for &alpha in alphas {
            self.evaluator.check()?;
            let penalty = self.penalized.build_penalty(alpha, &self.penalized.unpenalized)?;
            iterate = iterate.minimize(&curvature, &penalty, value, &self.evaluator)?;
            points.push(iterate.point.clone());
        }
        Ok(points)
    }
}
