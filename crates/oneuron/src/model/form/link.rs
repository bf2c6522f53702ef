//! A learned link as a term of a form. Its shapes are the coefficients of a spline that is 0 at the centre of the data,
//! and its declared parameters are their increments, which users never see.

use oneuron_kernels::Knots;
use serde::{Deserialize, Serialize};

use super::{DeclaredParameter, Form, Kind, TermForm};
use crate::formula::Constraint;
use crate::math::vector::dot;
use crate::{Error, Model, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinkForm {
    pub knots: Knots,
    /// For each increment, the indices of the coefficients that depend on it, with their derivatives.
    #[serde(skip)]
    pub(super) columns: Vec<Vec<(usize, f64)>>,
}

impl LinkForm {
    fn new(knots: Knots, constraint: Constraint) -> Self {
        let count = knots.dimension() - 1;
        let column = |k: usize| {
            let coefficients =
                constraint.accumulate_increments(&knots, &Vec::from_iter((0..count).map(|l| f64::from(l == k))));
            let level = evaluate_at_zero(&knots, &coefficients);
            coefficients.into_iter().map(|entry| entry - level).enumerate().filter(|entry| entry.1 != 0.0).collect()
        };
        Self { columns: (0..count).map(column).collect(), knots }
    }
}

/// The value of a spline at 0.
pub(super) fn evaluate_at_zero(knots: &Knots, coefficients: &[f64]) -> f64 {
    let (first, basis) = knots.basis(knots.locate(0.0));
    dot(&basis, &coefficients[first..first + 4])
}

impl Form {
    /// The same form with the learned links on these knots, given term by term. One that has none is absent.
    pub fn with_knots(mut self, knots: impl IntoIterator<Item = Option<Knots>>) -> Self {
        let mut knots = knots.into_iter();
        let mut first = 0;
        for (term_index, term) in self.layout.terms.iter_mut().enumerate() {
            let constraint = term.activation.constraint();
            term.link = knots.next().flatten().map(|knots| LinkForm::new(knots, constraint));
            term.first = first;
            first = term.natural_range().end;
            for k in 0..term.shapes().len().saturating_sub(1) * usize::from(term.link.is_some()) {
                self.parameters.push(DeclaredParameter {
                    name: String::new(),
                    stem: 0,
                    term: term_index,
                    kind: Kind::Increment(k),
                    is_positive: false,
                    range: constraint.range(k),
                    representative: self.parameters.len(),
                    is_constrained: false,
                    is_shared: false,
                });
            }
        }
        self
    }

    /// The same form with the knots of the learned links in `model`.
    pub fn with_knots_of(self, model: &Model) -> Self {
        self.with_knots(model.terms().iter().map(|term| Some(term.learned_spline()?.knots().clone())))
    }

    /// A learned link absorbs any change in the norm of its coefficients, so no setting may depend on that norm.
    pub(super) fn check_learned_coefficients(&self) -> Result<()> {
        let is_learned = |parameter: &DeclaredParameter| {
            matches!(parameter.kind, Kind::Weight(..)) && self.layout.terms[parameter.term].is_learned()
        };
        for parameter in &self.parameters {
            let leader = &self.parameters[parameter.representative];
            let is_tied_outside = parameter.term != leader.term || parameter.kind == Kind::Offset(0.0);
            let has_nonzero_bound = parameter.range.iter().any(|&bound| bound != 0.0 && bound.is_finite());
            if is_learned(parameter) && has_nonzero_bound
                || (is_learned(parameter) || is_learned(leader)) && is_tied_outside
            {
                let problem = "is a weight of a learned link, of which only the direction counts; it can be fixed at 0, \
                               bounded by 0, or tied to another weight of that link";
                let name = if is_learned(parameter) { &parameter.name } else { &leader.name };
                return Err(Error::Parameter { name: name.clone(), problem: problem.into() });
            }
        }
        Ok(())
    }

    /// Projects the `coefficients` of a learned link onto its ties and bounds.
    pub fn project_coefficients(&self, term: &TermForm, coefficients: &[f64]) -> Vec<f64> {
        let allowed = |it: &DeclaredParameter| {
            coefficients[it.representative - term.parameters.start].clamp(it.range[0], it.range[1])
        };
        self.parameters[term.parameters.clone()].iter().map(allowed).collect()
    }

    /// Fixes the coefficients of an absent term at 0.
    pub fn fix_coefficients_at_zero(&mut self, term: usize) {
        self.layout.terms[term].parameters.clone().for_each(|p| self.fix_parameter(p, 0.0));
    }

    /// Fixes the norm of a learned link's `coefficients`, by fixing the one with the largest influence.
    pub fn fix_coefficient_norm(&mut self, term: usize, coefficients: &[f64], column_deviation: impl Fn(usize) -> f64) {
        let TermForm { axes, parameters, .. } = self.layout.terms[term].clone();
        let influence = |k: usize| (coefficients[k] * column_deviation(axes[k])).abs();
        if let Some(k) = (0..axes.len()).max_by(|&k, &l| influence(k).total_cmp(&influence(l))) {
            self.fix_parameter(parameters.start + k, coefficients[k]);
        }
    }
}
