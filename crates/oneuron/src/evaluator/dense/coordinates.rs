//! The solver's coordinates: one for each parameter that is neither fixed nor tied to an earlier one.
//!
//! Each is its parameter in a natural unit, or its logarithm, which preserves box constraints. An intercept or an
//! amplitude at x = 0 can be strongly correlated with a slope, so where the settings allow, it is *anchored*: defined
//! at a point within the range of the data.

use super::Standardization;
use crate::formula::curves::Kind;
use crate::model::form::{DeclaredParameter, Form, TermForm, Translation};

/// The approximate range of a linear predictor, in standard deviations.
const RANGE_IN_STD_DEVS: f64 = 5.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Coordinate {
    pub parameter: usize,
    origin: f64,
    unit: f64,
    pub is_log: bool,
    /// Whether the mean is linear in it.
    pub is_linear: bool,
}

#[derive(Clone)]
pub(crate) struct Coordinates {
    pub all: Vec<Coordinate>,
    pub bounds: Vec<[f64; 2]>,
    /// The coordinate index of each declared parameter, or `None` if it is fixed.
    pub index_by_parameter: Vec<Option<usize>>,
    /// Whether each declared parameter is anchored, so that its internal value differs from the reported one.
    pub is_anchored: Vec<bool>,
    pub anchor_distances: Vec<f64>,
    /// The anchor distances for the reported values, which are defined at x = 0.
    pub centres: Vec<f64>,
}

impl Coordinate {
    fn new(p: usize, form: &Form, standardization: &Standardization) -> Self {
        let parameter = &form.parameters[p];
        let term = &form.layout.terms[parameter.term];
        let spread = |axis: usize| standardization.units[term.axes[axis]].recip();
        let target_spread = standardization.unit_of_sum(&form.layout).recip();
        let (origin, unit) = match parameter.kind {
            _ if parameter.is_positive => (0.0, 1.0),
            Kind::Weight(axis, factor) if term.is_line() => (0.0, target_spread / (factor * spread(axis))),
            Kind::Weight(axis, _) if let Some(link) = &term.link => {
                let [first, last] = link.knots.ends();
                (0.0, (last - first) / (RANGE_IN_STD_DEVS * spread(axis)))
            }
            Kind::Weight(axis, factor) => (0.0, (factor.abs() * spread(axis)).recip()),
            Kind::Location => (standardization.centre[term.axes[0]], spread(0)),
            Kind::Width(_) | Kind::Length => (0.0, spread(0)),
            Kind::Intercept | Kind::Shape(_) => (0.0, 1.0),
            Kind::Scale(_) | Kind::Offset(_) | Kind::Increment(_) => (0.0, target_spread),
        };
        let is_linear = |other: &DeclaredParameter| other.representative != p || form.is_linear(other);
        let is_linear =
            if parameter.is_constrained { form.parameters.iter().all(is_linear) } else { is_linear(parameter) };
        Self { parameter: p, origin, unit, is_log: parameter.is_positive, is_linear }
    }

    pub fn to_value(self, position: f64) -> f64 {
        if self.is_log { position.exp() } else { self.origin + self.unit * position }
    }

    pub fn to_position(self, value: f64) -> f64 {
        if self.is_log { value.abs().ln() } else { (value - self.origin) / self.unit }
    }

    /// The derivative of the parameter value with respect to the coordinate.
    pub fn compute_derivative(&self, value: f64) -> f64 {
        if self.is_log { value } else { self.unit }
    }

    /// The size of a large step from `position`.
    pub fn compute_step_scale(&self, position: f64) -> f64 {
        if self.is_log { 1.0 } else { position.abs().max(1.0) }
    }
}

impl Coordinates {
    pub fn new(form: &Form, standardization: &Standardization) -> Self {
        let mut all = Vec::new();
        let mut bounds = Vec::new();
        let mut index_by_parameter: Vec<Option<usize>> = Vec::new();
        for (p, parameter) in form.parameters.iter().enumerate() {
            if parameter.is_fixed() || parameter.representative != p {
                index_by_parameter.push(index_by_parameter.get(parameter.representative).copied().flatten());
                continue;
            }
            let coordinate = Coordinate::new(p, form, standardization);
            index_by_parameter.push(Some(all.len()));
            bounds.push(parameter.range.map(|end| coordinate.to_position(end)));
            all.push(coordinate);
        }

        let centres = standardization.compute_weight_centres(&form.layout);
        let mut anchor_distances = centres.clone();
        let mut is_anchored = vec![false; form.parameters.len()];
        for term in &form.layout.terms {
            if term.is_learned() {
                anchor_distances[term.weights()].fill(0.0);
            }
            let Some(p) = find_anchor(form, term) else { continue };
            is_anchored[p] = true;
            anchor_distances[term.weights()].fill(0.0);
            // A decay is finite at the lowest input for any rate.
            if term.translation == Translation::Scale
                && let Some([lowest, _]) = standardization.get_axis_range(&form.layout, term.axes[0])
            {
                anchor_distances[term.weights().start] = standardization.centre[term.axes[0]] - lowest;
            }
        }
        Self { all, bounds, index_by_parameter, is_anchored, anchor_distances, centres }
    }

    /// The anchored values of the declared parameters.
    pub fn to_values(&self, form: &Form, point: &[f64]) -> Vec<f64> {
        let value = |(parameter, coordinate): (&DeclaredParameter, &Option<usize>)| match *coordinate {
            Some(k) if point[k] >= self.bounds[k][1] => parameter.range[1],
            Some(k) if point[k] > self.bounds[k][0] => self.all[k].to_value(point[k]),
            _ => parameter.range[0],
        };
        form.parameters.iter().zip(&self.index_by_parameter).map(value).collect()
    }

    /// The natural parameters in the units of the data, with their intercepts at the standardization's centre.
    pub fn to_natural(&self, form: &Form, point: &[f64]) -> Vec<f64> {
        form.to_natural(&self.to_values(form, point), &self.anchor_distances)
    }

    /// The reported values of the declared parameters.
    pub fn to_reported_values(&self, form: &Form, point: &[f64]) -> Vec<f64> {
        let mut values = self.to_values(form, point);
        if self.is_anchored.contains(&true) {
            let at_zero = form.to_declared(&form.to_natural(&values, &self.anchor_distances), &self.centres);
            (0..values.len()).filter(|&p| self.is_anchored[p]).for_each(|p| values[p] = at_zero[p]);
        }
        values
    }

    /// The point within the bounds that is nearest to these natural parameters.
    pub fn to_point(&self, form: &Form, natural: &[f64]) -> Vec<f64> {
        let values = form.to_declared(natural, &self.anchor_distances);
        (0..self.all.len()).map(|k| self.to_clamped_position(k, values[self.all[k].parameter])).collect()
    }

    /// The position of `value` on coordinate `k`, clamped to its bounds.
    pub fn to_clamped_position(&self, k: usize, value: f64) -> f64 {
        let position = self.all[k].to_position(value);
        let [low, high] = self.bounds[k];
        if position.is_finite() { position } else { 0.0 }.clamp(low, high)
    }

    pub fn is_at_bound(&self, k: usize, point: &[f64]) -> bool {
        self.bounds[k].contains(&point[k])
    }
}

/// The index of the parameter that absorbs a shift of the origin of `term`, if it is unconstrained.
fn find_anchor(form: &Form, term: &TermForm) -> Option<usize> {
    match term.translation {
        Translation::Own => {
            form.find_parameter(term, |kind| kind == Kind::Intercept).filter(|&p| form.is_unconstrained(Some(p)))
        }
        Translation::Offset => form
            .find_offset()
            .filter(|&p| form.is_unconstrained(Some(p)) && form.parameters[p].kind == Kind::Offset(0.0)),
        Translation::Link => None,
        // Anchoring multiplies the scale by a positive factor, which preserves only bounds of 0 or infinity.
        Translation::Scale => form.find_scale(term).filter(|&p| {
            let is_tied = form
                .parameters
                .iter()
                .filter(|other| other.representative == form.parameters[p].representative)
                .count()
                > 1;
            !is_tied
                && !form.parameters[p].is_shared
                && form.parameters[p].range.iter().all(|&end| end == 0.0 || end.is_infinite())
        }),
    }
}
