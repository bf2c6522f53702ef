//! Backfitting of a sum with learned links. Each round selects every link's smoother on its partial residuals, and then
//! minimizes over all the terms jointly.

use oneuron_kernels::{Criterion, Knots};

use super::learning::PENALTY_PER_DOF;
use crate::data::{Rows, Sample, Source};
use crate::evaluator::Evaluator;
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult, Parameterization};
use crate::evaluator::{IndexEvaluator, ParameterTransform, Smoothing, Weights};
use crate::math::vector::{dot, scale_vector, subtract_mean, sum, weighted_mean};
use crate::model::Dispersion;
use crate::model::form::TermForm;
use crate::optimize::StoppingCriteria;
use crate::smoothing::{FormSelection, Scale, Smoother};
use crate::{Data, Result, Runner};

/// A round that lowers χ² by less than `MIN_ROUND_DECREASE` is the last.
const MIN_ROUND_DECREASE: f64 = 2.0;

/// A form whose links have no knots yet, on some rows.
#[derive(Clone, Copy)]
pub(crate) struct Backfitting<'a> {
    pub base: &'a Parameterization,
    /// The rows on which the loss is minimized.
    pub source: Source<'a>,
    /// The rows by which smoothers are chosen.
    pub sample: &'a Sample<'a>,
    pub dispersion: Dispersion,
    pub runner: &'a Runner<'a>,
}

/// A sum in a form that is easy to change. A learned term that has no link is absent.
#[derive(Clone)]
pub(crate) struct SumParts {
    /// The natural parameters of each term.
    pub terms: Vec<Vec<f64>>,
    pub links: Vec<Option<(Knots, Smoothing)>>,
    pub offset: f64,
    pub criterion: Criterion,
}

/// A sum after a minimization.
#[derive(Clone)]
pub(crate) struct FittedSum {
    pub parameterization: Parameterization,
    pub criterion: Criterion,
    pub result: OptimizationResult,
    /// −2·log likelihood, plus a penalty for each parameter.
    pub cost: f64,
}

/// The quadratic approximation of the loss at a sum: each row's working residual and weight, in the units of a pass.
pub(crate) struct WorkingResiduals {
    pub residuals: Vec<f64>,
    pub weights: Vec<f64>,
    /// The bounds on the noise variance that the smoothers assume.
    scale: Scale,
    /// The effective number of parameters of the sum.
    parameter_count: f64,
}

impl FittedSum {
    pub fn to_parts(&self) -> SumParts {
        let layout = &self.parameterization.form.layout;
        let natural = self.parameterization.to_natural(&self.result.evaluation.point);
        let link = |(term, smoothing): (&TermForm, &Option<Smoothing>)| {
            Some((term.link.as_ref()?.knots.clone(), smoothing.clone()?))
        };
        SumParts {
            terms: layout.terms.iter().map(|term| natural[term.natural_range()].to_vec()).collect(),
            links: layout.terms.iter().zip(&self.parameterization.links.smoothings).map(link).collect(),
            offset: natural[layout.offset_index()],
            criterion: self.criterion,
        }
    }
}

impl Backfitting<'_> {
    pub fn build_evaluator<'b>(&'b self, sum: &'b FittedSum) -> DenseEvaluator<'b> {
        sum.parameterization.build_evaluator(self.source, sum.criterion, self.runner)
    }

    fn assemble(&self, parts: &SumParts) -> (Parameterization, Vec<f64>) {
        let Parameterization { form, standardization, .. } = self.base;
        let mut form = form.clone().with_knots(parts.links.iter().map(|link| Some(link.as_ref()?.0.clone())));
        let mut natural = Vec::new();
        for (k, (term, part)) in self.base.form.layout.terms.iter().zip(&parts.terms).enumerate() {
            let is_absent = term.is_learned() && parts.links[k].is_none();
            natural.extend(if is_absent { &part[..term.natural_range().len()] } else { part });
            if is_absent {
                form.fix_coefficients_at_zero(k);
            } else if term.is_learned() {
                form.fix_coefficient_norm(k, part, |axis| standardization.axes[axis].standard_deviation);
            }
        }
        natural.push(parts.offset);
        let smoothings = parts.links.iter().flatten().map(|(_, smoothing)| smoothing.clone());
        let parameterization = Parameterization::new(form, standardization.clone()).with_smoothings(smoothings);
        let point = parameterization.to_point(&natural);
        (parameterization, point)
    }

    /// Minimizes over all the terms jointly, with fixed smoothers.
    pub fn minimize(&self, parts: &SumParts, criteria: StoppingCriteria) -> Result<FittedSum> {
        let (parameterization, point) = self.assemble(parts);
        let evaluator = parameterization.build_evaluator(self.source, parts.criterion, self.runner);
        let result = evaluator.minimize(point, criteria)?;
        let observation_count = self.source.observation_count();
        let scale = Scale::new(self.dispersion, parts.criterion, &self.source, evaluator.loss_unit());
        let parameter_count = parameterization.count_parameters();
        let complexity_penalty =
            PENALTY_PER_DOF * parameter_count * observation_count / (observation_count - parameter_count).max(1.0);
        let neg2_log_likelihood = scale.compute_neg2_log_likelihood(2.0 * result.evaluation.loss(), observation_count);
        let cost =
            if result.evaluation.value.is_finite() { neg2_log_likelihood + complexity_penalty } else { f64::INFINITY };
        Ok(FittedSum { parameterization, criterion: parts.criterion, result, cost })
    }

    /// Criteria that stop within about `chi_square` of the minimum, or after `iterations` iterations.
    pub fn build_criteria(&self, chi_square: f64, max_iterations: usize) -> StoppingCriteria {
        StoppingCriteria {
            tolerance: chi_square / self.source.observation_count(),
            max_iterations,
            ..StoppingCriteria::THOROUGH
        }
    }

    /// Runs at most `max_rounds` rounds, and returns the sum with the lowest cost.
    pub fn run_rounds(
        &self,
        mut best: FittedSum,
        max_rounds: usize,
        choice: FormSelection,
        criteria: StoppingCriteria,
    ) -> Result<FittedSum> {
        for _ in 0..max_rounds {
            let next = self.minimize(&self.reselect_smoothers(&best, choice)?, criteria)?;
            let decrease = best.cost - next.cost;
            if decrease > 0.0 {
                best = FittedSum { result: best.result.chain(next.result), ..next };
            }
            if decrease.is_nan() || decrease < MIN_ROUND_DECREASE {
                break;
            }
        }
        Ok(best)
    }

    /// Chooses the smoother of each link in turn.
    pub fn reselect_smoothers(&self, sum: &FittedSum, choice: FormSelection) -> Result<SumParts> {
        let mut parts = sum.to_parts();
        let mut working = self.compute_working_residuals(sum);
        for (k, term) in
            sum.parameterization.form.layout.terms.iter().enumerate().filter(|(_, term)| term.link.is_some())
        {
            let weights = parts.terms[k][..term.axes.len()].to_vec();
            working.parameter_count =
                sum.parameterization.count_parameters() - sum.parameterization.count_term_parameters(k);
            self.add_link(&parts, k, 1.0, &mut working.residuals);
            self.fit_term_link(&mut parts, k, &weights, &working, choice)?;
            self.add_link(&parts, k, -1.0, &mut working.residuals);
        }
        Ok(parts)
    }

    pub fn compute_working_residuals(&self, sum: &FittedSum) -> WorkingResiduals {
        let source = self.sample.source();
        let evaluator = self.build_evaluator(sum);
        let [residuals, weights] = evaluator
            .build_pass(&sum.parameterization.to_natural(&sum.result.evaluation.point))
            .compute_working_residuals(self.sample.rows());
        let Scale { min_variance, max_variance } =
            Scale::new(self.dispersion, sum.criterion, &source, evaluator.loss_unit());
        // A smoother takes its means with the working weights.
        let ratio = source.total_weight() / self::sum(&weights);
        let scale = Scale { min_variance: min_variance * ratio, max_variance: max_variance * ratio };
        WorkingResiduals { residuals, weights, scale, parameter_count: sum.parameterization.count_parameters() }
    }

    /// The linear predictor of each sample row. It is 0 for a row of zero weight, whose values are arbitrary.
    fn compute_linear_predictor(&self, term: usize, weights: &[f64]) -> Vec<f64> {
        let Parameterization { form, standardization, .. } = self.base;
        let rows: Rows = self.sample.rows();
        let mut coef = vec![0.0; form.layout.columns];
        form.layout.terms[term].axes.iter().zip(weights).for_each(|(&column, &weight)| coef[column] = weight);
        let mut linear_predictor = standardization.build_projection(&coef).project_block(rows.x);
        (0..rows.len()).filter(|&row| rows.weight(row) == 0.0).for_each(|row| linear_predictor[row] = 0.0);
        linear_predictor
    }

    /// Adds a learned term, times a `sign`, to the residuals of the sample.
    fn add_link(&self, parts: &SumParts, term: usize, sign: f64, residuals: &mut [f64]) {
        let Parameterization { form, standardization, .. } = self.base;
        let Some((knots, _)) = &parts.links[term] else { return };
        let (weights, rest) = parts.terms[term].split_at(form.layout.terms[term].axes.len());
        let factor = sign * standardization.unit_of_sum(&form.layout);
        for (residual, z) in residuals.iter_mut().zip(self.compute_linear_predictor(term, weights)) {
            let (first, basis) = knots.basis(knots.locate(z));
            *residual += factor * dot(&basis, &rest[2 + first..][..4]);
        }
    }

    /// The variance of a learned term on the sample.
    pub fn compute_variance(&self, parts: &SumParts, term: usize) -> f64 {
        let mut values = vec![0.0; self.sample.rows().len()];
        self.add_link(parts, term, 1.0, &mut values);
        self.sample.rows().retain_positive_weight(&mut values);
        let deviations = subtract_mean(&values);
        dot(&deviations, &deviations) / values.len() as f64
    }

    /// Fits the link of `term` to the `working` residuals, along the direction `weights`.
    pub fn fit_term_link(
        &self,
        parts: &mut SumParts,
        term: usize,
        weights: &[f64],
        working: &WorkingResiduals,
        choice: FormSelection,
    ) -> Result<()> {
        let Parameterization { form, standardization, .. } = self.base;
        let activation = &form.layout.terms[term].activation;
        let rows = self.sample.rows();
        let linear_predictor = self.compute_linear_predictor(term, weights);
        let squares: Vec<f64> = linear_predictor.iter().map(|z| z * z).collect();
        let normalization = Some(weighted_mean(&squares, &working.weights).sqrt().recip()).filter(|it| it.is_normal());
        let normalization = normalization.unwrap_or(1.0);
        let linear_predictor = scale_vector(normalization, &linear_predictor);
        let precisions = Vec::from_iter((0..rows.len()).map(|row| working.weights[row] / rows.count(row).max(1.0)));
        let mut data = Data::from_xy(&linear_predictor, &working.residuals)?.with_weights(&precisions)?;
        if let Some(counts) = rows.counts {
            data = data.with_counts(counts)?;
        }

        let transform = ParameterTransform::identity(1);
        // The other parameters count as coefficients, up to half the observations.
        let used_count = (working.parameter_count as usize + weights.len() - 1).clamp(1, 1 + data.rows() / 2);
        let evaluator = IndexEvaluator {
            weights: Weights::Fixed(used_count),
            ..IndexEvaluator::plain(data.source(), &transform, activation, self.runner)
        };
        let fit_link =
            |sign: f64| Smoother::new(&evaluator, data.source(), &[sign], None, 0.0, working.scale)?.fit_link(choice);
        let mut sign = 1.0;
        let (mut link, mut coefficients) = fit_link(sign)?;
        if activation.constraint().must_be_mirrored(&coefficients) {
            sign = -1.0;
            (link, coefficients) = fit_link(sign)?;
        }

        let unit = standardization.unit_of_sum(&form.layout);
        let loss_unit = crate::evaluator::compute_loss_unit(parts.criterion, standardization.target_unit);
        let smoothing = link.smoothing(sum(&working.weights) * unit * unit / loss_unit);
        parts.terms[term] =
            [scale_vector(sign * normalization, weights), vec![0.0, 1.0], scale_vector(unit.recip(), &coefficients)]
                .concat();
        parts.links[term] = Some((link.basis.knots, smoothing));
        Ok(())
    }
}
