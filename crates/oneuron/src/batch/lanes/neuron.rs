//! The models that the lanes can fit.

use crate::formula::curves::Kind;
use crate::formula::grid::{is_step, oscillates};
use crate::model::Free;
use crate::model::form::{Form, TermForm, Translation};

/// The curve `scale·σ(weight·t + intercept) + offset`, whose scale is free.
#[derive(Clone, Copy)]
pub(super) struct Neuron<'a> {
    pub term: &'a TermForm,
    pub has_intercept: bool,
    pub is_step_of_raw_input: bool,
    /// The values of the weight and the offset, if they are fixed.
    pub weight: Option<f64>,
    pub offset: Option<f64>,
}

impl<'a> Neuron<'a> {
    /// `None` unless the form is such a curve, with a smooth σ that has no period, no shape and no redundancy.
    pub fn new(form: &'a Form) -> Option<Self> {
        let [term] = &form.layout.terms[..] else { return None };
        let activation = &term.activation;
        let is_tied = form.parameters.iter().enumerate().any(|(p, parameter)| parameter.representative != p);
        if form.layout.columns > 1 || term.is_line() || !activation.parameters().is_empty() || is_tied {
            return None;
        }
        let symmetries = activation.symmetries();
        let is_redundant = symmetries.dilation(2.0).is_some() || symmetries.translation(1.0).is_some();
        let is_fixed = |p: Option<usize>| p.map(|p| form.parameters[p].is_fixed());
        let is_regular = activation.shape().breaks.is_empty() && !oscillates(activation);
        if !is_regular || is_redundant && term.curve().is_none() || is_fixed(form.find_scale(term))? {
            return None;
        }
        let has_intercept = term.translation == Translation::Own;
        let weight = form.find_parameter(term, |kind| matches!(kind, Kind::Weight(..) | Kind::Width(_)));
        let values: Vec<f64> = form.parameters.iter().map(|it| if it.is_fixed() { it.range[0] } else { 1.0 }).collect();
        let natural = form.to_natural(&values, &vec![0.0; form.layout.parameter_count()]);
        let get_fixed_value = |p: Option<usize>, k: usize| is_fixed(p).unwrap_or(true).then_some(natural[k]);
        let weight = get_fixed_value(weight, term.weights().start);
        let is_step_of_raw_input = !activation.is_log() && is_step(activation);
        let neuron = Self {
            term,
            has_intercept,
            is_step_of_raw_input,
            weight,
            offset: get_fixed_value(form.find_offset(), form.layout.offset_index()),
        };
        let has_free_predictor =
            if has_intercept { is_fixed(form.find_shift(term)) == Some(false) } else { weight.is_none() };
        has_free_predictor.then_some(neuron)
    }

    pub fn free(&self) -> Free {
        Free { intercept: self.has_intercept, scale: true, offset: self.offset.is_none() }
    }

    pub fn count_parameters(&self) -> usize {
        self.free().count() + usize::from(self.weight.is_none())
    }
}
