//! The implementation of [`Evaluator`] for the dense evaluator.

use oneuron_kernels::{Criterion, ResidualSums};

use super::{DenseEvaluator, Details, Evaluation, OptimizationResult, Parameterization, TermsPass};
use crate::Result;
use crate::evaluator::index_block::{INTERCEPT, LENGTH, SCALE};
use crate::evaluator::{Context, Evaluator, TermChange, TermState, TermTraits};
use crate::formula::curves::Kind;
use crate::math::vector::{dot, norm};
use crate::model::Free;
use crate::model::form::TermForm;
use crate::optimize::StoppingCriteria;

impl<'a> Evaluator for DenseEvaluator<'a> {
    type Predictor = TermsPass<'a>;

    fn context(&self) -> Context<'_> {
        let Self { source, parameterization, criterion, runner, .. } = *self;
        Context {
            source,
            criterion,
            target: parameterization.standardization.target,
            target_unit: parameterization.standardization.target_unit,
            runner,
        }
    }

    fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    fn predictor(&self, point: &[f64]) -> TermsPass<'a> {
        self.build_pass(&self.parameterization.to_natural(point))
    }

    fn residual_sums(details: &Details) -> (&ResidualSums, f64) {
        (&details.sums, details.penalty)
    }

    fn rounding_sensitivities(&self, at: &Evaluation) -> [f64; 2] {
        let standardization = &self.parameterization.standardization;
        let [input_sensitivity, term_sensitivity] = at.details.sensitivities;
        [
            input_sensitivity,
            term_sensitivity + (standardization.target.root_mean_square() * standardization.target_unit).powi(2),
        ]
    }

    fn describe_terms(&self, point: &[f64]) -> Result<Vec<Option<TermTraits>>> {
        let form = &self.parameterization.form;
        let is_free = |p: Option<usize>| p.is_some_and(|p| !form.parameters[p].is_fixed());
        let describe = |term: &TermForm| {
            if term.is_line() || term.is_learned() {
                return Ok(None);
            }
            let activation = match term.curve().is_some() || term.shapes().is_empty() {
                true => term.activation.clone(),
                false => term.activation.at(&self.parameterization.to_natural(point)[term.shapes()])?,
            };
            let [intercept, scale, offset] =
                [form.find_shift(term), form.find_scale(term), form.find_offset()].map(is_free);
            let column = (term.axes.len() == 1).then(|| form.layout.column(term.axes[0]));
            Ok(TermTraits::new(&activation, Free { intercept, scale, offset }, column))
        };
        form.layout.neurons().iter().map(describe).collect()
    }

    fn term_state(&self, at: &Evaluation, term: usize) -> TermState {
        let form = &self.parameterization.form.layout.terms[term];
        let natural = self.parameterization.standardize(&self.parameterization.to_natural(&at.point));
        let coordinates = self.list_coordinates(form);
        let is_free = |k: &Option<usize>| k.is_some_and(|k| !self.is_held_or_at_bound(k, &at.point));
        let (weights, others) = coordinates.split_at(form.axes.len());
        TermState {
            block: at.details.blocks[term],
            is_free: [weights.iter().any(is_free), is_free(&others[0]), is_free(&others[1]), is_free(&others[2])],
            length: norm(&natural[form.weights()]),
            intercept: natural[form.intercept()],
            scale: natural[form.scale()],
        }
    }

    fn compute_variances(&self, at: &Evaluation, gradients: &[(usize, [f64; 4])]) -> Vec<f64> {
        if at.details.curvature.as_matrix().is_none() {
            return gradients
                .iter()
                .map(|&(term, by_block)| self.term_state(at, term).compute_variance(by_block))
                .collect();
        }
        let Parameterization { form, coordinates, .. } = self.parameterization;
        let values = coordinates.to_values(form, &at.point);
        let natural = form.to_natural(&values, &coordinates.anchor_distances);
        let tangents = self.parameterization.compute_tangents(&values, &natural);
        let natural = self.parameterization.standardize(&natural);
        let inverse = at.invert_curvature(|k| self.is_held_or_at_bound(k, &at.point));
        let compute_variance = |&(term, by_block): &(usize, [f64; 4])| {
            let term = &form.layout.terms[term];
            let weights = &natural[term.weights()];
            let by_natural = |i: usize| match i {
                // The derivative of ln|w| is w/|w|².
                _ if term.weights().contains(&i) && by_block[LENGTH] != 0.0 => {
                    by_block[LENGTH] * natural[i] / dot(weights, weights)
                }
                _ if i == term.intercept() => by_block[INTERCEPT],
                _ if i == term.scale() => by_block[SCALE],
                _ => 0.0,
            };
            let mut gradient = vec![0.0; at.point.len()];
            tangents.iter().for_each(|&(i, k, slope)| gradient[k] += by_natural(i) * slope);
            inverse.compute_variance(&gradient)
        };
        gradients.iter().map(compute_variance).collect()
    }

    fn change_term(&self, point: &[f64], term: usize, change: TermChange) -> Vec<f64> {
        let Parameterization { form, factors, .. } = self.parameterization;
        let term = &form.layout.terms[term];
        let mut natural = self.parameterization.to_natural(point);
        natural[term.weights()].iter_mut().for_each(|weight| *weight *= change.stretch);
        natural[term.intercept()] += change.shift;
        natural[term.scale()] = change.scale / factors[term.scale()];
        natural[form.layout.offset_index()] += change.offset_shift / factors[form.layout.offset_index()];
        let mut changed = self.parameterization.to_point(&natural);
        self.held.iter().for_each(|&k| changed[k] = point[k]);
        changed
    }

    fn minimize_holding(
        &self,
        start: Vec<f64>,
        term: usize,
        unknown: usize,
        criteria: StoppingCriteria,
    ) -> Result<OptimizationResult> {
        let Parameterization { form, coordinates, standardization, .. } = self.parameterization;
        let term = &form.layout.terms[term];
        let candidates = self.list_coordinates(term);
        let (weights, others) = candidates.split_at(term.axes.len());
        let has_two_plateaus = form.find_offset().is_some_and(|p| form.parameters[p].kind != Kind::Offset(0.0));
        // The scale of such a curve is the distance between its plateaus, of which the one far from the data diverges.
        let distance_from_targets =
            |&k: &usize| (coordinates.all[k].to_value(start[k]) - standardization.target.mean).abs();
        let coordinate = match unknown {
            SCALE if has_two_plateaus => find_largest(&others[1..], distance_from_targets),
            SCALE => others[1],
            _ => find_largest(weights, |&k| start[k].abs()),
        };
        let held: Vec<usize> = self.held.iter().copied().chain(coordinate).collect();
        let mut result = DenseEvaluator { held: &held, ..*self }.minimize(start, criteria)?;
        result.evaluation = crate::optimize::Objective::evaluate(self, result.evaluation.point)?;
        Ok(result)
    }
}

fn find_largest(coordinates: &[Option<usize>], size: impl Fn(&usize) -> f64) -> Option<usize> {
    coordinates.iter().copied().flatten().max_by(|a, b| size(a).total_cmp(&size(b)))
}
