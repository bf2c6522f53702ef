//! Refining with a penalty on the weights.
//!
//! A free scale could undo the penalty: shrink the weights, and grow the scale. So it is held at the value that it has
//! with no penalty, and the penalty acts on scale·w, which has the units of a linear model's weights. A learned link is
//! held likewise, with its root mean square slope as the scale, and then learned again.

use oneuron_kernels::Criterion;

use super::components::Components;
use super::{Solution, working_set};
use crate::data::Source;
use crate::fit::select_criteria;
use crate::problem::{Guess, Problem, SearchRecord, Stage};

use crate::evaluator::{ElasticNet, Evaluator, IndexEvaluator, ParameterTransform, Weights};
use crate::math::vector::{normalize_vector, weighted_mean};
use crate::model::{Free, Redundancy};
use crate::nuisance::{Accuracy, IndexEstimate, IndexProblem};
use crate::optimize::{Objective as _, Termination, descend};
use crate::smoothing::FormSelection;
use crate::{Error, Model, Result};

/// A learned link and its penalized coefficients are updated alternately for `ROUND_COUNT` rounds.
const ROUND_COUNT: usize = 4;
/// A learned link's slope is measured on about `SLOPE_ROWS` rows.
const SLOPE_ROWS: usize = 4096;

pub(crate) struct IndexPenalized<'a> {
    pub problem: Problem<'a>,
    pub transform: ParameterTransform,
    /// The model whose scale is held.
    pub unpenalized: Model,
    /// Whether that is a fit. Otherwise it has no weights, and descent from there is sound.
    pub is_fitted: bool,
    pub criterion: Criterion,
    stage: Stage,
    components: Option<Components>,
}

impl<'a> IndexPenalized<'a> {
    pub fn new(problem: &Problem<'a>) -> Result<Self> {
        let Problem { spec, options, source, likelihood, .. } = *problem;
        let transform = problem.build_standard_transform(&source, false)?;
        let unpenalized = Model::without_features(&spec.activation, vec![0.0; source.column_count()]);
        let components = Components::new(problem, &transform)?;
        let criterion = likelihood.criterion;
        let mut penalized = Self {
            problem: *problem,
            transform,
            unpenalized,
            is_fitted: false,
            criterion,
            stage: Stage::Zero,
            components,
        };
        if spec.needs_unpenalized_fit() {
            let (model, solution) = penalized.find_screened_minimum()?;
            penalized.unpenalized = model;
            penalized.is_fitted = true;
            penalized.criterion = solution.estimate.criterion;
            penalized.stage = solution.stage;
        } else if let Some(Guess { coef, intercept }) = options.start.clone() {
            penalized.unpenalized = Model { coef, intercept, ..penalized.unpenalized };
            penalized.stage = Stage::Given;
        } else if spec.free.offset {
            penalized.unpenalized.offset = penalized.transform.target_centre - spec.activation.jet(0.0)[0];
        }
        Ok(penalized)
    }

    /// The same loss and penalty, for other inputs to the same rows.
    pub(super) fn with_source<'b>(&'b self, source: Source<'b>) -> Result<IndexPenalized<'b>> {
        let problem = Problem { source, ..self.problem };
        let transform = problem.build_standard_transform(&source, false)?;
        let unpenalized = Model::without_features(&problem.spec.activation, vec![0.0; source.column_count()]);
        Ok(IndexPenalized { problem, transform, unpenalized, is_fitted: false, components: None, ..*self })
    }

    /// The problem of the weights, with the scale or the link of `model` held.
    pub fn build_index_problem<'b>(&'b self, model: &'b Model, penalty: Option<&'b ElasticNet>) -> IndexProblem<'b> {
        let spec = self.problem.spec;
        let mut free = Free { scale: false, ..spec.free };
        if self.problem.learns_link() {
            free = Free { intercept: true, scale: false, offset: !spec.loss.is_bounded() };
        } else if Redundancy::find_all(&spec.activation, free).any(|redundancy| redundancy == Redundancy::Offset) {
            // The intercept and the offset would diverge in opposite directions.
            free.offset = false;
        }
        let mut index_problem =
            self.problem.build_index_problem(self.problem.source, &self.transform).with_criterion(self.criterion);
        index_problem.evaluator = IndexEvaluator {
            activation: &model.activation,
            weights: Weights::Free,
            free,
            penalty,
            ..index_problem.evaluator
        };
        index_problem
    }

    /// The factor on the weights inside the penalty.
    pub fn measure_scale(&self, model: &Model) -> Result<f64> {
        let Some(spline) = model.learned_spline() else { return Ok(model.scale.abs()) };
        let rows =
            self.problem.source.thin_rows(SLOPE_ROWS).collect_observations(&model.projection(), self.problem.runner)?;
        let squares: Vec<f64> = rows.index.iter().map(|&z| spline.jet(z)[1].powi(2)).collect();
        Ok(weighted_mean(&squares, &rows.weights).sqrt())
    }

    /// An infinite `alpha` holds every weight at 0.
    pub fn build_penalty(&self, alpha: f64, model: &Model) -> Result<ElasticNet> {
        let d = self.problem.source.column_count();
        if alpha.is_infinite() {
            return Ok(ElasticNet { lasso: vec![1e100; d], ridge: vec![0.0; d] });
        }
        let strength = alpha * self.build_index_problem(model, None).evaluator.loss_unit();
        let l1_ratio = self.problem.spec.l1_ratio;
        let scale = self.measure_scale(model)?;
        let units = self.transform.units[..d].iter().map(|unit| unit * scale);
        let lasso =
            if l1_ratio > 0.0 { units.clone().map(|unit| strength * l1_ratio * unit).collect() } else { Vec::new() };
        Ok(ElasticNet { lasso, ridge: units.map(|unit| strength * (1.0 - l1_ratio) * unit * unit).collect() })
    }

    /// The same model with no weights, at the centre of the data, and at their mean if its offset is free.
    pub fn without_weights(&self, model: &Model) -> Model {
        let intercept = self.transform.to_solver_intercept(&model.coef, model.intercept);
        let mut constant = Model { coef: vec![0.0; model.coef.len()], intercept, ..model.clone() };
        if self.build_index_problem(model, None).evaluator.free.offset {
            constant.offset = self.transform.target.mean - model.scale * model.activation.jet(intercept)[0];
        }
        constant
    }

    /// The solution at one strength.
    pub fn find_minimum(&self, alpha: f64) -> Result<Solution> {
        let mut initial = self.unpenalized.clone();
        if self.problem.learns_link() {
            for _ in 1..ROUND_COUNT {
                initial = self.solve(alpha, &initial, Accuracy::Rough)?.build_model(&self.problem)?.0;
            }
        }
        self.solve(alpha, &initial, Accuracy::Final)
    }

    /// The local minimum at `alpha`, starting from `initial`.
    pub fn solve(&self, alpha: f64, initial: &Model, accuracy: Accuracy) -> Result<Solution> {
        let penalty = self.build_penalty(alpha, initial)?;
        let index_problem = self.build_index_problem(initial, Some(&penalty));
        let criteria = select_criteria(accuracy, index_problem.evaluator.fine_criteria());
        let start = match &self.components {
            _ if alpha.is_infinite() => self.transform.model_to_point(&self.without_weights(initial)),
            Some(components) => self.transform.model_to_point(&components.minimize(self, alpha, initial, criteria)?),
            None => self.transform.model_to_point(initial),
        };
        let start = working_set::minimize_on_working_sets(
            &index_problem.evaluator,
            index_problem.evaluator.evaluate(start)?,
            criteria,
        )?;
        let mut estimate = index_problem.build_estimate(descend(&index_problem.evaluator, start, criteria)?);
        // A model that is saturated on every row has no slope to follow, and may be worse than no weights at all.
        let sums = estimate.at().details.sums;
        if alpha.is_finite() && sums.mean_square() > sums.target_variance() {
            let other =
                index_problem.minimize(self.transform.model_to_point(&self.without_weights(initial)), criteria)?;
            if other.at().value < estimate.at().value {
                estimate = other;
            }
        }
        if estimate.at().value.is_infinite() {
            return Err(Error::OutsideDomain {
                activation: initial.activation.name().into(),
                advice: "try a smaller alpha",
            });
        }
        // Strengths are ranked under one threshold.
        if accuracy == Accuracy::Final || !self.is_fitted {
            estimate = index_problem.update_nuisance_parameters(estimate, criteria)?;
        }
        let record = SearchRecord { is_penalised: true, ..SearchRecord::default() };
        let solution = Solution {
            record,
            alpha,
            penalty: Some(penalty),
            ..Solution::new(self.transform.clone(), estimate, self.stage)
        };
        if self.problem.learns_link() { self.relearn_link(solution, accuracy) } else { Ok(solution) }
    }

    /// Learns the link along the weights of a solution.
    fn relearn_link(&self, solution: Solution, accuracy: Accuracy) -> Result<Solution> {
        let weights = &solution.estimate.at().point[..self.transform.dimension()];
        // Shrunken weights cost fewer parameters than there are of them, and never more than half the observations.
        let nonzero_count = weights.iter().filter(|&&weight| weight != 0.0).count();
        let fixed = Weights::Fixed(nonzero_count.min(self.problem.source.observation_count() as usize / 2));
        let mut index_problem = self
            .problem
            .build_index_problem(self.problem.source, &self.transform)
            .with_criterion(solution.estimate.criterion);
        index_problem.evaluator.weights = fixed;
        let choice = if accuracy == Accuracy::Rough { FormSelection::ROUGH } else { FormSelection::THOROUGH };
        let direction = normalize_vector(weights).unwrap_or_else(|| weights.to_vec());
        let mut estimate: IndexEstimate =
            index_problem.converge_link(index_problem.fit_link_along(&direction, choice)?, accuracy)?;
        if solution.estimate.result.termination == Termination::MaxIterations {
            estimate.result.termination = Termination::MaxIterations;
        }
        Ok(Solution {
            estimate: solution.estimate.followed_by(estimate),
            penalty: None,
            weights: Some(fixed),
            ..solution
        })
    }
}
