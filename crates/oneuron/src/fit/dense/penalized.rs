//! A penalty on the coefficients of a sum, or of a neuron with constraints or linear columns.
//!
//! As for a plain neuron, it acts on scale·w, with each scale held at its value in a fit with no penalty. A learned link
//! keeps its shape from that fit, and its scale is its root mean square slope.

use oneuron_kernels::{Criterion, Spline, Tail};

use super::measurement::build_model;
use super::{Solution, compute_unit_chi_square, find_minimum, new_evaluator};
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult, Parameterization, WeightPenalty};
use crate::evaluator::{ElasticNet, Evaluator};
use crate::fit::{report_outside_domain, select_criteria};
use crate::formula::curves::Kind;
use crate::math::vector::weighted_mean;
use crate::model::form::TermForm;
use crate::nuisance::{Accuracy, converge_threshold};
use crate::optimize::Objective as _;
use crate::problem::{ChiSquareTolerance, LocalFit, Problem, SearchRecord, Stage};
use crate::{Activation, Model, Result};

/// A learned link's slope is measured on about this many rows.
const SLOPE_ROWS: usize = 4096;

pub(crate) struct DensePenalized<'a> {
    problem: Problem<'a>,
    pub parameterization: Parameterization,
    /// The point with no penalty if `is_fitted`, and otherwise one with no coefficients.
    start: Vec<f64>,
    pub is_fitted: bool,
    pub criterion: Criterion,
    stage: Stage,
    /// The coordinates that could undo the penalty.
    held: Vec<usize>,
    /// The factor on each term's coefficients inside the penalty.
    scales: Vec<f64>,
}

impl<'a> DensePenalized<'a> {
    pub fn new(problem: &Problem<'a>) -> Result<Self> {
        let Parameterization { form, standardization, .. } = problem.parameterize()?;
        let mut parameterization = Parameterization::new(form.with_intercepts(), standardization);
        let is_fitted = problem.spec.needs_unpenalized_fit();
        let (natural, criterion, stage) = if is_fitted {
            let spec = problem.spec.without_penalty();
            let unpenalized = find_minimum(&problem.with_spec(&spec)?, ChiSquareTolerance::STANDARD_ERROR)?;
            // This form does not hold the norm of a learned link's coefficients.
            let knots = unpenalized
                .parameterization
                .form
                .layout
                .terms
                .iter()
                .map(|term| Some(term.link.as_ref()?.knots.clone()));
            parameterization =
                Parameterization::new(parameterization.form.with_knots(knots), parameterization.standardization);
            parameterization = parameterization.with_smoothings(unpenalized.parameterization.smoothings());
            (
                unpenalized.parameterization.to_natural(&unpenalized.result.evaluation.point),
                unpenalized.criterion,
                unpenalized.stage,
            )
        } else {
            let mut natural = vec![0.0; parameterization.form.layout.parameter_count()];
            parameterization.form.layout.terms.iter().for_each(|term| natural[term.scale()] = 1.0);
            (natural, problem.likelihood.criterion, Stage::Zero)
        };
        let start = parameterization.to_point(&natural);
        let natural = parameterization.to_natural(&start);
        let scales = parameterization
            .form
            .layout
            .terms
            .iter()
            .map(|term| measure_scale(problem, &parameterization, term, &natural));
        let scales = scales.collect::<Result<_>>()?;
        Ok(Self {
            problem: *problem,
            held: list_held_coordinates(&parameterization),
            parameterization,
            start,
            is_fitted,
            criterion,
            stage,
            scales,
        })
    }

    /// The fit at `alpha`, warm-started through `warm_start_alphas`.
    pub fn solve(&self, warm_start_alphas: &[f64], alpha: f64) -> Result<LocalFit> {
        let mut point = self.start.clone();
        for &alpha in warm_start_alphas.iter().filter(|alpha| alpha.is_finite()) {
            point = self.minimize(alpha, point, Accuracy::Rough)?.0.evaluation.point;
        }
        let (mut result, criterion) = self.minimize(alpha, point, Accuracy::Final)?;
        let evaluator = new_evaluator(&self.problem, &self.parameterization, criterion);
        let penalized_value = result.evaluation.value;
        result.evaluation = evaluator.evaluate(result.evaluation.point)?;
        let parameter_count = self.parameterization.count_parameters();
        let unit_chi_square = compute_unit_chi_square(&self.problem, &evaluator, &result.evaluation, parameter_count);
        let penalty_chi_square = (penalized_value - result.evaluation.value) / unit_chi_square;
        let record = SearchRecord { is_penalised: true, ..SearchRecord::default() };
        let solution =
            Solution { parameterization: self.parameterization.clone(), criterion, result, stage: self.stage, record };
        Ok(LocalFit { alpha, penalty_chi_square, ..solution.into_local_fit(&self.problem)? })
    }

    /// The model at each strength, each from the one before. An infinite strength gives a constant.
    pub fn solve_path(&self, alphas: &[f64]) -> Result<Vec<Model>> {
        let Parameterization { form, coordinates, standardization, .. } = &self.parameterization;
        let constant = Model::without_features(&Activation::from_function(None), vec![0.0; form.layout.columns]);
        let mut point = self.start.clone();
        let mut models = Vec::new();
        for &alpha in alphas {
            if alpha.is_infinite() {
                models.push(Model { offset: standardization.target.mean, ..constant.clone() });
                continue;
            }
            let (OptimizationResult { evaluation, .. }, criterion) = self.minimize(alpha, point, Accuracy::Rough)?;
            let natural =
                form.shift_centre(self.parameterization.to_natural(&evaluation.point), -1.0, &coordinates.centres);
            models.push(
                build_model(
                    &self.problem,
                    &new_evaluator(&self.problem, &self.parameterization, criterion),
                    &evaluation,
                    natural,
                )?
                .0,
            );
            point = evaluation.point;
        }
        Ok(models)
    }

    /// About the strength of the lasso that holds every coefficient at 0.
    pub fn estimate_max_lasso(&self) -> Result<f64> {
        // At 0 a link may have no slope. For a linear model, the gradient half-way to the fit is half of that at 0.
        let fraction = if self.is_fitted { 0.5 } else { 0.0 };
        let strengths = self.build_penalty(1.0, 1.0).lasso;
        let shrink = |(&entry, &strength): (&f64, &f64)| if strength > 0.0 { fraction * entry } else { entry };
        let evaluator =
            DenseEvaluator { held: &self.held, ..new_evaluator(&self.problem, &self.parameterization, self.criterion) };
        let mut at = evaluator.evaluate(self.start.iter().zip(&strengths).map(shrink).collect())?;
        if let Some((point, _)) = evaluator.solve_linear_parameters(&at).filter(|_| self.is_fitted) {
            at = evaluator.evaluate(point)?;
        }
        let ratios =
            at.gradient.iter().zip(&strengths).filter(|pair| *pair.1 > 0.0).map(|(slope, it)| slope.abs() / it);
        Ok(ratios.fold(0.0, f64::max) / (1.0 - fraction))
    }

    fn minimize(&self, alpha: f64, start: Vec<f64>, accuracy: Accuracy) -> Result<(OptimizationResult, Criterion)> {
        let penalty = self.build_penalty(alpha, self.problem.spec.l1_ratio);
        let unpenalized = new_evaluator(&self.problem, &self.parameterization, self.criterion);
        let mut evaluator = DenseEvaluator { held: &self.held, penalty: Some(&penalty), ..unpenalized };
        let mut criteria = select_criteria(accuracy, evaluator.fine_criteria());
        criteria.matrix_budget = f64::INFINITY;
        let mut result = evaluator.minimize(start, criteria)?;
        if result.evaluation.value.is_infinite() {
            return Err(report_outside_domain(&self.problem, "try a smaller alpha"));
        }
        // Strengths are ranked under one threshold.
        if accuracy == Accuracy::Final || !self.is_fitted {
            result = converge_threshold(&mut evaluator, result, criteria)?;
        }
        Ok((result, evaluator.criterion))
    }

    /// The loss with the constants that suit the fit at `alpha`.
    pub fn find_criterion(&self, alpha: f64) -> Result<Criterion> {
        Ok(self.minimize(alpha, self.start.clone(), Accuracy::Rough)?.1)
    }

    fn build_penalty(&self, alpha: f64, l1_ratio: f64) -> WeightPenalty {
        let Parameterization { form, factors, .. } = &self.parameterization;
        let strength = alpha * new_evaluator(&self.problem, &self.parameterization, self.criterion).loss_unit();
        // The factor that turns each standardized natural parameter into its penalized quantity.
        let mut units = vec![0.0; form.layout.parameter_count()];
        for (term, scale) in form.layout.terms.iter().zip(&self.scales) {
            term.weights().for_each(|i| units[i] = scale / factors[i]);
        }
        let lasso = units.iter().filter(|_| l1_ratio > 0.0).map(|unit| strength * l1_ratio * unit).collect();
        let ridge = units.iter().map(|unit| strength * (1.0 - l1_ratio) * unit * unit).collect();
        WeightPenalty::new(&self.parameterization, ElasticNet { lasso, ridge })
    }
}

fn list_held_coordinates(parameterization: &Parameterization) -> Vec<usize> {
    let Parameterization { form, coordinates, .. } = parameterization;
    let first = &form.layout.terms[0];
    let has_redundant_offset =
        form.is_unconstrained(form.find_shift(first)) && first.activation.is_plain() && first.activation.is_line();
    let is_held = |&k: &usize| match form.parameters[coordinates.all[k].parameter].kind {
        Kind::Scale(_) | Kind::Increment(_) => true,
        // Beside a constrained top, a bottom is part of the scale.
        Kind::Offset(factor) => factor != 0.0 || has_redundant_offset,
        _ => false,
    };
    (0..coordinates.all.len()).filter(is_held).collect()
}

fn measure_scale(
    problem: &Problem,
    parameterization: &Parameterization,
    term: &TermForm,
    natural: &[f64],
) -> Result<f64> {
    let spline = term
        .link
        .as_ref()
        .and_then(|it| Spline::new(it.knots.clone(), natural[term.shapes()].into(), [Tail::TANGENT; 2]));
    let Some(spline) = spline else { return Ok(natural[term.scale()].abs()) };
    let projection =
        parameterization.standardization.build_projection(&parameterization.form.build_term(term, natural)?.coef);
    let rows = problem.source.thin_rows(SLOPE_ROWS).collect_observations(&projection, problem.runner)?;
    let squares: Vec<f64> = rows.index.iter().map(|&z| spline.jet(z)[1].powi(2)).collect();
    Ok(weighted_mean(&squares, &rows.weights).sqrt())
}
