//! The reported quantities: the declared parameters and those derived from them.

use super::{DeclaredParameter, Form, Kind};
use crate::formula::curves::Derived;
use crate::math::vector::safe_norm;
use crate::model::Model;

/// A value is at a bound if their difference is at most this number of rounding errors.
const BOUND_TOLERANCE_ULPS: f64 = 64.0;

#[derive(Clone, Debug)]
pub(crate) struct Quantity {
    pub name: String,
    pub term: usize,
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Declared(usize),
    /// This coefficient of a learned link, divided by the norm of its coefficients.
    Direction(usize),
    Derived(&'static Derived),
}

impl Quantity {
    /// Whether it is a derived quantity that is positive for a valid curve.
    pub fn must_be_positive(&self) -> bool {
        matches!(self.source, Source::Derived(derived) if derived.name != "area")
    }

    /// Its index among the declared parameters, if it is one.
    pub fn declared_index(&self) -> Option<usize> {
        if let Source::Declared(p) = self.source { Some(p) } else { None }
    }
}

impl Form {
    /// The declared parameters, and then the derived ones.
    pub fn list_quantities(&self) -> Vec<Quantity> {
        let declared = |(p, parameter): (usize, &DeclaredParameter)| {
            let is_direction =
                matches!(parameter.kind, Kind::Weight(..)) && self.layout.terms[parameter.term].is_learned();
            let source = if is_direction { Source::Direction(p) } else { Source::Declared(p) };
            parameter.is_named().then(|| Quantity { name: parameter.name.clone(), term: parameter.term, source })
        };
        let mut quantities: Vec<Quantity> = self.parameters.iter().enumerate().filter_map(declared).collect();
        for (k, term) in self.layout.terms.iter().enumerate() {
            let first = &self.parameters[term.parameters.start];
            for derived in term.curve().map_or(&[][..], |curve| curve.derived) {
                let name = [derived.name, &first.name[first.stem..]].concat();
                quantities.push(Quantity { name, term: k, source: Source::Derived(derived) });
            }
        }
        quantities
    }

    /// Its value, given those of the declared parameters.
    pub fn evaluate_quantity(&self, quantity: &Quantity, values: &[f64]) -> f64 {
        let term_values = &values[self.layout.terms[quantity.term].parameters.clone()];
        match quantity.source {
            Source::Declared(p) => values[p],
            Source::Direction(p) => values[p] / safe_norm(term_values).max(f64::MIN_POSITIVE),
            Source::Derived(derived) => (derived.value)(term_values),
        }
    }

    /// The values of the declared parameters in a model of this form. Those at a bound are exactly there.
    pub fn extract_values(&self, model: &Model) -> Vec<f64> {
        let natural = self.extract_natural(model);
        let mut values = self.to_declared(&natural, &vec![0.0; natural.len()]);
        for (p, parameter) in self.parameters.iter().enumerate() {
            let term = &self.layout.terms[parameter.term];
            // The magnitude of the intermediate values, which scales the rounding error.
            let magnitude = match parameter.kind {
                Kind::Scale(_) => natural[term.scale()].abs() + term.base_scale(),
                Kind::Location if parameter.is_positive => values[p] * values[p].ln().abs(),
                _ => 0.0,
            };
            let tolerance = BOUND_TOLERANCE_ULPS * f64::EPSILON * (values[p].abs() + magnitude);
            let is_active =
                |bound: &f64| bound.is_finite() && (values[p] - bound).abs() <= tolerance && tolerance.is_finite();
            let active_bound = parameter.range.into_iter().find(is_active);
            values[p] =
                active_bound.unwrap_or(values[parameter.representative]).clamp(parameter.range[0], parameter.range[1]);
        }
        values
    }

    /// Whether each named parameter of a `model` with this layout is within its bounds. Fixed values are not checked.
    pub fn is_satisfied_by(&self, model: &Model) -> bool {
        let natural = self.extract_natural(model);
        let values = self.to_declared(&natural, &vec![0.0; natural.len()]);
        self.parameters.iter().zip(values).all(|(parameter, value)| {
            !parameter.is_constrained
                || parameter.is_fixed()
                || (parameter.range[0]..=parameter.range[1]).contains(&value)
        })
    }

    /// For each declared parameter of such a model that is an angle, the change that leaves the curve as it is.
    pub fn compute_periods(&self, model: &Model) -> Vec<Option<f64>> {
        let natural = self.extract_natural(model);
        let period = |parameter: &DeclaredParameter| {
            let term = &self.layout.terms[parameter.term];
            let period = term.curve().and_then(|_| term.activation.representative_member().period())?;
            match parameter.kind {
                Kind::Intercept => Some(period),
                Kind::Location => Some(period / natural[term.weights().start]),
                _ => None,
            }
        };
        self.parameters.iter().map(period).collect()
    }

    /// Each quantity of a model of this form, with its name.
    pub fn list_estimates(&self, model: &Model) -> Vec<(String, f64)> {
        let values = self.extract_values(model);
        let scales: Vec<f64> = model.terms_with_linear().iter().map(|term| term.scale).collect();
        let estimate = |quantity: Quantity| {
            // The position and the width of a curve with zero scale are undefined.
            let is_flat = scales[quantity.term] == 0.0 && self.layout.terms[quantity.term].curve().is_some();
            let is_known = quantity
                .declared_index()
                .map(|p| &self.parameters[p])
                .is_some_and(|it| it.is_fixed() || self.is_linear(it));
            let value = if is_flat && !is_known { f64::NAN } else { self.evaluate_quantity(&quantity, &values) };
            (quantity.name, value)
        };
        self.list_quantities().into_iter().map(estimate).collect()
    }
}
