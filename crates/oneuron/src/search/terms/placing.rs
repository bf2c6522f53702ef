//! Starts for a term that is not yet in the sum, from a scan of its dictionary.

use oneuron_kernels::Criterion;

use super::dictionary::{Dictionary, Entry, SearchBounds};
use super::profile::Profile;
use super::regression::{LinearConstraints, Regression};
use super::{PartialSum, Search};
use crate::evaluator::dense::DenseEvaluator;
use crate::formula::curves::Kind;
use crate::math::vector::{dot, find_min_max};
use crate::model::form::{TermForm, UNBOUNDED};
use crate::{Activation, Result};

/// A point, and its mean squared residual on the groups of a profile.
pub(super) struct Start {
    pub point: Vec<f64>,
    pub loss: f64,
}

impl Search<'_> {
    /// The rows along a `direction` among the axes of a term.
    pub(super) fn build_profile(&self, term: usize, direction: &[f64], groups: usize) -> Profile {
        let parameterization = self.evaluator.parameterization;
        let pass =
            parameterization.build_pass(&vec![0.0; parameterization.form.layout.parameter_count()], Criterion::Squared);
        Profile::new(
            &pass.project_rows(self.rows.x, &parameterization.form.layout.terms[term], direction),
            self.rows,
            groups,
        )
    }

    /// At most `count` starts that add this `term` to a partial sum, along the direction of a profile. The best is first.
    pub(super) fn scan_term_starts(
        &self,
        partial: &PartialSum,
        term: usize,
        direction: &[f64],
        profile: &Profile,
        count: usize,
    ) -> Result<Vec<Start>> {
        let parameterization = self.evaluator.parameterization;
        let form = &parameterization.form.layout.terms[term];
        let natural = parameterization.to_natural(&partial.point);
        let ranges = self.compute_ranges(partial);
        let has_free_offset = self.has_free_offset(form);
        let regression = self.build_regression(partial, form, &natural, &ranges, profile);

        let mut entries: Vec<(Entry, &[f64])> = Vec::new();
        for (member, shapes) in &self.members[term] {
            let bounds = self.compute_bounds(form, member, direction, &ranges, profile);
            let target_spread = parameterization.standardization.target_unit.recip();
            let dictionary = Dictionary { member, family: &form.activation, shapes, bounds, profile, target_spread };
            entries.extend(
                dictionary.scan(&regression, self.evaluator.runner)?.into_iter().map(|entry| (entry, &shapes[..])),
            );
        }
        entries.sort_by(|a, b| a.0.line.loss.total_cmp(&b.0.line.loss));

        let start = |&(Entry { slope, intercept, line }, shapes): &(Entry, &[f64])| {
            let mut natural = natural.clone();
            form.weights().zip(direction).for_each(|(k, weight)| natural[k] = slope * weight);
            natural[form.intercept()] = intercept;
            natural[form.scale()] = line.scale / parameterization.standardization.target_unit;
            natural[form.shapes()].copy_from_slice(shapes);
            if !has_free_offset {
                natural[parameterization.form.layout.offset_index()] =
                    line.offset / parameterization.standardization.target_unit;
            } else if !partial.present.contains(&true) {
                let index: Vec<f64> = profile.positions.iter().map(|position| slope * position + intercept).collect();
                let mut values = vec![0.0; index.len()];
                form.activation.write_values(&index, shapes, &mut values);
                let mean_residual = dot(&profile.bins.weights, &profile.bins.compute_means(&self.targets))
                    - line.scale * dot(&profile.bins.weights, &values);
                natural[parameterization.form.layout.offset_index()] = parameterization.standardization.target.mean
                    + mean_residual / parameterization.standardization.target_unit;
            }
            Start { point: self.overwrite_terms(partial, &[term], &natural), loss: line.loss }
        };
        Ok(entries.iter().take(count).map(start).collect())
    }

    /// Whether the offset is unbounded, regardless of the scale of `term`.
    fn has_free_offset(&self, term: &TermForm) -> bool {
        let form = &self.evaluator.parameterization.form;
        let is_unbounded =
            |p: Option<usize>| form.is_unconstrained(p) && p.is_some_and(|p| form.parameters[p].range == UNBOUNDED);
        let is_independent = form.find_offset().is_some_and(|p| form.parameters[p].kind == Kind::Offset(0.0));
        is_unbounded(form.find_offset()) && (is_independent || is_unbounded(form.find_scale(term)))
    }

    /// The range of each declared parameter. One that is tied to a term in the sum keeps its value.
    fn compute_ranges(&self, partial: &PartialSum) -> Vec<[f64; 2]> {
        let parameterization = self.evaluator.parameterization;
        let values = parameterization.coordinates.to_values(&parameterization.form, &partial.point);
        let range = |(p, value): (usize, f64)| {
            if self.is_tied_to_present_term(partial, &[], p) {
                [value; 2]
            } else {
                parameterization.form.parameters[p].range
            }
        };
        values.into_iter().enumerate().map(range).collect()
    }

    /// The regression on the residuals of `partial`, with the span of its terms' free linear parameters projected out.
    fn build_regression(
        &self,
        partial: &PartialSum,
        term: &TermForm,
        natural: &[f64],
        ranges: &[[f64; 2]],
        profile: &Profile,
    ) -> Regression {
        let parameterization = self.evaluator.parameterization;
        let form = &parameterization.form;
        let unit = parameterization.standardization.target_unit;
        let has_free_offset = self.has_free_offset(term);
        let mut target = profile.bins.compute_means(&self.targets);
        if !has_free_offset {
            target.iter_mut().for_each(|y| *y += parameterization.standardization.target.mean * unit);
        }
        let mut others = Vec::new();
        if partial.present.contains(&true) {
            let evaluator =
                DenseEvaluator { present: &partial.present, criterion: Criterion::Squared, ..self.evaluator };
            let pass = evaluator.build_pass(natural);
            let (outputs, jacobian) = pass.compute_outputs_and_jacobian(self.rows.x);
            target
                .iter_mut()
                .zip(profile.bins.compute_means(&outputs))
                .for_each(|(y, output)| *y -= output - pass.output.offset);
            for (other, _) in form.layout.terms.iter().zip(&partial.present).filter(|pair| *pair.1) {
                let is_free = |p: usize| !form.parameters[p].is_fixed();
                let columns = match other.is_line() {
                    true => other
                        .weights()
                        .zip(other.parameters.clone())
                        .filter(|&(_, p)| is_free(p))
                        .map(|pair| pair.0)
                        .collect(),
                    false => Vec::from_iter(form.find_scale(other).filter(|&p| is_free(p)).map(|_| other.scale())),
                };
                others.extend(columns.into_iter().map(|k| profile.bins.compute_means(&jacobian[k])));
            }
        }

        let factor = |p: Option<usize>| match p.map(|p| form.parameters[p].kind) {
            Some(Kind::Scale(factor) | Kind::Offset(factor)) => factor,
            _ => 0.0,
        };
        let range = |p: Option<usize>| p.map_or([0.0; 2], |p| ranges[p].map(|end| end * unit));
        // Half a period changes the sign of a sine.
        let is_sine = term.curve().is_some() && term.activation.representative_member().is_sinusoid();
        let has_any_sign =
            is_sine && form.is_unconstrained(form.find_scale(term)) && form.is_unconstrained(form.find_shift(term));
        let freedom = LinearConstraints {
            base: term.base_scale() * unit,
            by_scale: factor(form.find_scale(term)),
            by_offset: factor(form.find_offset()),
            s: if has_any_sign { UNBOUNDED } else { range(form.find_scale(term)) },
            o: if has_free_offset { [0.0; 2] } else { range(form.find_offset()) },
            is_nonnegative: term.is_upright(),
        };
        Regression::new(profile, target, others, has_free_offset, freedom)
    }

    fn compute_bounds(
        &self,
        term: &TermForm,
        member: &Activation,
        direction: &[f64],
        ranges: &[[f64; 2]],
        profile: &Profile,
    ) -> SearchBounds {
        let parameterization = self.evaluator.parameterization;
        let form = &parameterization.form;
        let mut slopes = match form.find_parameter(term, |kind| matches!(kind, Kind::Weight(..) | Kind::Width(_))) {
            _ if direction.len() > 1 => UNBOUNDED,
            None => [1.0; 2],
            Some(p) => match form.parameters[p].kind {
                Kind::Weight(_, factor) => find_min_max(ranges[p].map(|end| factor * end)),
                Kind::Width(factor) => find_min_max(ranges[p].map(|end| factor / end)),
                _ => UNBOUNDED,
            },
        };
        // A reflection that the free parameters can undo makes falling slopes redundant.
        let scale = form.find_scale(term);
        let shift = form.find_shift(term);
        let free = form.get_symmetry_freedom(term);
        if free.is_some_and(|free| member.symmetries().reflections.iter().any(|it| it.is_allowed(free))) {
            slopes[0] = 0.0;
        }

        let lever = dot(&parameterization.coordinates.anchor_distances[term.weights()], direction);
        let (shifts, levers) = match shift {
            // For an exponential all intercepts are equivalent, and this one keeps it finite.
            _ if form.is_unconstrained(shift) && form.is_unconstrained(scale) && member.is_exponential() => {
                ([0.0; 2], [-profile.range[0]; 2])
            }
            Some(p) if form.parameters[p].kind == Kind::Location => {
                let to_position = |end: f64| if term.activation.is_log() { end.ln() } else { end };
                ([0.0; 2], ranges[p].map(|end| lever - to_position(end)))
            }
            Some(p) => (ranges[p], [lever; 2]),
            None => ([0.0; 2], [lever; 2]),
        };
        SearchBounds { slopes, shifts, levers, has_free_scale: scale.is_some_and(|p| ranges[p][0] < ranges[p][1]) }
    }
}
