//! A minimum that the single-index evaluator found on all the rows.

use crate::evaluator::{ElasticNet, ParameterTransform, Smoothing, Weights};
use crate::model::canonicalise;
use crate::model::form::Form;
use crate::nuisance::{IndexEstimate, IndexProblem};
use crate::problem::{FitSummary, InputSummary, LocalFit, ParameterCounts, Problem, SearchRecord, Stage};
use crate::smoothing::{build_learned_model, can_fit_curve};
use crate::{Model, Result};

pub(crate) struct Solution {
    pub transform: ParameterTransform,
    pub estimate: IndexEstimate,
    pub stage: Stage,
    pub record: SearchRecord,
    pub alpha: f64,
    /// The penalty in the estimate's value, if it has one.
    pub penalty: Option<ElasticNet>,
    /// The constraint on the coefficients, if it differs from the problem's.
    pub weights: Option<Weights>,
}

impl Solution {
    /// One with no penalty, of which nothing else is known.
    pub fn new(transform: ParameterTransform, estimate: IndexEstimate, stage: Stage) -> Self {
        Self { transform, estimate, stage, record: SearchRecord::default(), alpha: 0.0, penalty: None, weights: None }
    }

    pub fn build_index_problem<'a>(&'a self, problem: &Problem<'a>) -> IndexProblem<'a> {
        let mut index_problem = problem.build_index_problem(problem.source, &self.transform);
        index_problem.evaluator.penalty = self.penalty.as_ref();
        index_problem.evaluator.weights = self.weights.unwrap_or(index_problem.evaluator.weights);
        index_problem
    }

    /// The neuron in the units of the data, with no names, and how smooth its link is if that was learned.
    pub fn build_model(&self, problem: &Problem) -> Result<(Model, Option<Smoothing>)> {
        let evaluator = self.build_index_problem(problem).build_evaluator(&self.estimate);
        let at = self.estimate.at();
        if let Some(link) = &self.estimate.link {
            let (model, smoothing) = build_learned_model(&evaluator, link, at, problem.spec.free.intercept)?;
            return Ok((model, Some(smoothing)));
        }
        let model = Model { index_range: Some(at.details.sums.extent), ..evaluator.build_model(&at.point) };
        Ok((model, None))
    }

    pub fn to_local_fit(&self, problem: &Problem) -> Result<LocalFit> {
        let Problem { spec, source, likelihood, .. } = *problem;
        let (mut model, smoothing) = self.build_model(problem)?;
        let mut redundancies = Vec::new();
        if !problem.learns_link() {
            redundancies = canonicalise(&mut model, spec.free, &self.transform.spreads());
            if spec.free.intercept {
                model.shift_into_domain();
            }
        }

        let index_problem = self.build_index_problem(problem);
        let evaluator = index_problem.build_evaluator(&self.estimate);
        let at = self.estimate.at();
        let rank = self.transform.rank();
        let nonzero_count = evaluator.unpack(&at.point).weights.iter().filter(|&&weight| weight != 0.0).count();
        let weights = if self.record.is_penalised { nonzero_count } else { rank };
        let effective = index_problem.count_parameters(weights, self.estimate.link.as_ref());
        // A smoother may pass through every row, if that is likeliest. Only a line must leave residual degrees of freedom.
        let max_rigid = if problem.learns_link() { weights + 1 } else { usize::MAX };
        let counts = ParameterCounts { effective, rigid: max_rigid.min(effective.round() as usize), weights, rank };
        let summary =
            FitSummary { record: self.record, ..FitSummary::new(&evaluator, at, counts, likelihood.dispersion) };
        let unit_chi_square = index_problem.compute_unit_chi_square(&self.estimate);

        let has_named_curve_parameters = source.column_count() == 1 && !problem.learns_link();
        let forces_straight_link = problem.learns_link() && weights > 0 && !can_fit_curve(&evaluator);
        Ok(LocalFit {
            form: has_named_curve_parameters.then(|| Form::new(spec, &source.column_names())).transpose()?,
            inputs: InputSummary { forces_straight_link, ..InputSummary::new(&self.transform) },
            alpha: self.alpha,
            stage: self.stage,
            redundancies: redundancies.into_iter().map(|it| (spec.activation.name().into(), it)).collect(),
            smoothings: Vec::from_iter(smoothing),
            ..LocalFit::new(problem, &evaluator, &self.estimate.result, model, summary, unit_chi_square)?
        })
    }
}
