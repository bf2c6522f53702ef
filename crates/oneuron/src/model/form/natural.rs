//! From the values of the declared parameters to the natural ones, and back.
//!
//! A natural intercept is the linear predictor at a centre, and the declared parameters describe a term about an
//! origin. `centre_offsets` contains centre − origin at the index of each coefficient.

use oneuron_kernels::Spline;

use super::link::evaluate_at_zero;
use super::{Form, Kind, TermForm, Translation};
use crate::Activation;
use crate::math::vector::dot;
use crate::model::{Model, Term};

impl Form {
    pub fn to_natural(&self, values: &[f64], centre_offsets: &[f64]) -> Vec<f64> {
        let mut natural = vec![0.0; self.layout.parameter_count()];
        for term in &self.layout.terms {
            natural[term.weights()].fill(1.0);
            natural[term.scale()] = term.base_scale();
        }
        for (parameter, &value) in self.parameters.iter().zip(values) {
            let term = &self.layout.terms[parameter.term];
            match parameter.kind {
                Kind::Weight(axis, factor) => natural[term.weights().start + axis] = factor * value,
                Kind::Width(factor) => natural[term.weights().start] = factor / value,
                Kind::Location => {}
                Kind::Intercept => natural[term.intercept()] = value,
                Kind::Shape(shape_index) => natural[term.shapes().start + shape_index] = value,
                Kind::Increment(k) => term.increment_derivatives(k).for_each(|(i, slope)| natural[i] += slope * value),
                Kind::Length => natural[term.shapes().start] = value * natural[term.weights().start],
                Kind::Scale(factor) => natural[term.scale()] += factor * value,
                Kind::Offset(factor) => {
                    natural[term.scale()] += factor * value;
                    natural[self.layout.offset_index()] = value;
                }
            }
        }
        for term in &self.layout.terms {
            let location = self.compute_location(term, values);
            natural[term.intercept()] +=
                term.weights().map(|k| natural[k] * (centre_offsets[k] - location)).sum::<f64>();
        }
        natural
    }

    /// Calls `visit(natural_index, declared_index, derivative)` for the entries of the Jacobian. Omitted entries are 0.
    pub fn visit_derivatives(
        &self,
        values: &[f64],
        centre_offsets: &[f64],
        natural: &[f64],
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        for (p, (parameter, &value)) in self.parameters.iter().zip(values).enumerate() {
            let term = &self.layout.terms[parameter.term];
            let first = term.weights().start;
            let mut visit_coefficient = |k: usize, slope: f64| {
                visit(k, p, slope);
                let is_curve = term.axes.len() == 1;
                let location = if is_curve { self.compute_location(term, values) } else { 0.0 };
                visit(term.intercept(), p, slope * (centre_offsets[k] - location));
                if is_curve && let Some(length) = self.find_parameter(term, |kind| kind == Kind::Length) {
                    visit(term.shapes().start, p, slope * values[length]);
                }
            };
            match parameter.kind {
                Kind::Weight(axis, factor) => visit_coefficient(first + axis, factor),
                Kind::Width(_) => visit_coefficient(first, -natural[first] / value),
                Kind::Location => visit(term.intercept(), p, -natural[first] / if is_log(term) { value } else { 1.0 }),
                Kind::Intercept => visit(term.intercept(), p, 1.0),
                Kind::Shape(shape_index) => visit(term.shapes().start + shape_index, p, 1.0),
                Kind::Increment(k) => term.increment_derivatives(k).for_each(|(i, slope)| visit(i, p, slope)),
                Kind::Length => visit(term.shapes().start, p, natural[first]),
                Kind::Scale(factor) => visit(term.scale(), p, factor),
                Kind::Offset(factor) => {
                    visit(term.scale(), p, factor);
                    visit(self.layout.offset_index(), p, 1.0);
                }
            }
        }
    }

    /// A term's location on its axis, or 0 if it has none.
    fn compute_location(&self, term: &TermForm, values: &[f64]) -> f64 {
        let location = self.find_parameter(term, |kind| kind == Kind::Location).map(|p| values[p]);
        location.map_or(0.0, |location| if is_log(term) { location.ln() } else { location })
    }

    /// The declared values for these `natural` parameters. They may violate the settings.
    pub fn to_declared(&self, natural: &[f64], centre_offsets: &[f64]) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.parameters.len());
        self.write_declared(natural, centre_offsets, &mut values);
        values
    }

    /// Like `to_declared`, but writes into `values`.
    pub fn write_declared(&self, natural: &[f64], centre_offsets: &[f64], values: &mut Vec<f64>) {
        let intercept_at_origin = |term: &TermForm| {
            natural[term.intercept()] - dot(&natural[term.weights()], &centre_offsets[term.weights()])
        };
        let line_offset: f64 = self.layout.terms.iter().filter(|term| term.is_line()).map(intercept_at_origin).sum();
        let level = |term: &TermForm| Some(evaluate_at_zero(&term.link.as_ref()?.knots, &natural[term.shapes()]));
        let link_offset: f64 = self.layout.terms.iter().filter_map(level).sum();
        let offset = natural[self.layout.offset_index()] + line_offset + link_offset;
        let offset_contribution = match self.find_offset().map(|p| self.parameters[p].kind) {
            Some(Kind::Offset(factor)) => factor * offset,
            _ => 0.0,
        };
        let value = |parameter: &super::DeclaredParameter| {
            let term = &self.layout.terms[parameter.term];
            let first = term.weights().start;
            match parameter.kind {
                Kind::Weight(axis, factor) => natural[first + axis] / factor,
                Kind::Width(factor) => factor / natural[first],
                Kind::Location => {
                    let shift = if natural[first] == 0.0 { 0.0 } else { natural[term.intercept()] / natural[first] };
                    if is_log(term) { (centre_offsets[first] - shift).exp() } else { centre_offsets[first] - shift }
                }
                Kind::Intercept => intercept_at_origin(term),
                Kind::Shape(shape_index) => natural[term.shapes().start + shape_index],
                Kind::Increment(k) => term.link.as_ref().map_or(0.0, |link| {
                    term.activation.constraint().compute_increment(&link.knots, &natural[term.shapes()], k)
                }),
                Kind::Length => natural[term.shapes().start] / natural[first],
                Kind::Scale(factor) => {
                    let gain =
                        if term.translation == Translation::Scale { intercept_at_origin(term).exp() } else { 1.0 };
                    (gain * natural[term.scale()] - term.base_scale() - offset_contribution) / factor
                }
                Kind::Offset(_) => offset,
            }
        };
        values.clear();
        values.extend(self.parameters.iter().map(value));
    }

    /// The natural parameters of a model of this form, with their intercepts at 0.
    pub fn extract_natural(&self, model: &Model) -> Vec<f64> {
        let mut natural = Vec::with_capacity(self.layout.parameter_count());
        for (form, term) in self.layout.terms.iter().zip(model.terms_with_linear()) {
            natural.extend(form.axes.iter().map(|&axis| term.coef[self.layout.column(axis)]));
            natural.extend([term.intercept, term.scale]);
            natural.extend(term.learned_spline().map_or(term.activation.family().1, Spline::coefficients));
        }
        natural.push(model.offset);
        natural
    }

    /// Moves the centre of the intercepts by `direction`·`shifts`.
    pub fn shift_centre(&self, mut natural: Vec<f64>, direction: f64, shifts: &[f64]) -> Vec<f64> {
        for term in &self.layout.terms {
            natural[term.intercept()] += direction * dot(&natural[term.weights()], &shifts[term.weights()]);
        }
        natural
    }

    /// One term of natural parameters whose intercepts are at 0. A learned link is left out.
    pub fn build_term(&self, form: &TermForm, natural: &[f64]) -> crate::Result<Term> {
        let mut coef = vec![0.0; self.layout.columns];
        for (&axis, k) in form.axes.iter().zip(form.weights()) {
            coef[self.layout.column(axis)] = natural[k];
        }
        let activation = form.activation.at(if form.is_learned() { &[] } else { &natural[form.shapes()] })?;
        Ok(Term {
            activation,
            coef,
            intercept: natural[form.intercept()],
            scale: natural[form.scale()],
            index_spread: None,
        })
    }

    /// The model of the `natural` parameters, without feature names.
    pub fn build_model(&self, natural: &[f64]) -> crate::Result<Model> {
        let mut terms =
            self.layout.terms.iter().map(|form| self.build_term(form, natural)).collect::<crate::Result<Vec<_>>>()?;
        let mut offset = natural[self.layout.offset_index()];
        for (term, _) in terms.iter_mut().zip(&self.layout.terms).filter(|(_, form)| form.is_line()) {
            offset += std::mem::take(&mut term.intercept);
        }
        let has_linear_term = self.layout.neurons().len() < terms.len();
        let linear = terms.pop_if(|_| has_linear_term).map_or_default(|linear_term| linear_term.coef);
        let outer = self.layout.outer.map(|loss| Activation::from_function(loss.natural_link()));
        Ok(Model { linear, offset, outer, ..Model::from_terms(terms) })
    }
}

impl TermForm {
    /// The indices of the natural parameters that depend on `increment`, with their derivatives.
    fn increment_derivatives(&self, increment: usize) -> impl Iterator<Item = (usize, f64)> {
        let column = self.link.iter().flat_map(move |link| &link.columns[increment]);
        column.map(|&(k, slope)| (self.shapes().start + k, slope))
    }
}

fn is_log(term: &TermForm) -> bool {
    term.curve().is_some_and(|curve| curve.is_log)
}
