//! What the diagnosis needs to know about a model and its inputs, which all the fits of a batch can share.

use std::sync::Arc;

use super::Finding;
use crate::Activation;

use crate::model::form::Form;
use crate::problem::{InputSummary, LocalFit, Problem};

pub(crate) struct ModelContext<'a> {
    /// It gives the names of the parameters.
    pub form: Option<&'a Form>,
    /// The names of the input columns, and the indices of those that hold logarithms.
    pub features: &'a [String],
    pub logs: &'a [usize],
    /// The findings that need no residuals: on the inputs, the bounds and the redundant parameters.
    pub findings: Vec<Finding>,
    /// The name of an activation that has a kink.
    pub kinked: Option<String>,
}

impl<'a> ModelContext<'a> {
    /// The context of a model with these `activations`, and no findings yet.
    pub fn new<'b>(
        form: Option<&'a Form>,
        features: &'a [String],
        mut activations: impl Iterator<Item = &'b Activation>,
    ) -> Self {
        let kinked = activations.find(|activation| activation.has_kinks()).map(|it| it.name().into());
        Self { form, features, logs: &[], findings: Vec::new(), kinked }
    }

    pub(super) fn of_fit(problem: &Problem<'a>, fit: &'a LocalFit) -> Self {
        let model = &fit.model;
        let activations = std::iter::once(&model.activation).chain(model.further.iter().map(|term| &term.activation));
        let mut context = Self { logs: problem.logs, ..Self::new(fit.form.as_ref(), &model.features, activations) };
        let to_finding = |(activation, redundancy): &(String, _)| Finding::Redundant {
            activation: activation.clone(),
            redundancy: *redundancy,
        };
        context.findings.extend(fit.redundancies.iter().map(to_finding));
        context.add_input_findings(&fit.inputs, problem.source.row_count(), fit.summary.record.is_penalised);
        if fit.summary.record.is_penalised && fit.summary.weight_count == 0 {
            context.findings.push(Finding::NoWeights);
        }
        context.add_bound_findings(fit);
        context
    }

    pub fn add_input_findings(&mut self, inputs: &InputSummary, row_count: usize, is_penalised: bool) {
        let list_names = |columns: &[usize]| Arc::from_iter(columns.iter().map(|&j| self.features[j].clone()));
        if !inputs.constant_columns.is_empty() {
            self.findings.push(Finding::ConstantColumns { columns: list_names(&inputs.constant_columns) });
        }
        // A penalty makes the coefficients unique.
        if !is_penalised && row_count <= self.features.len() {
            self.findings.push(Finding::Wide);
        } else if !is_penalised && !inputs.collinear_columns.is_empty() {
            self.findings.push(Finding::CollinearColumns { columns: list_names(&inputs.collinear_columns) });
        }
        self.findings.extend(inputs.forces_straight_link.then_some(Finding::StraightLink));
    }

    fn add_bound_findings(&mut self, fit: &LocalFit) {
        let Some(form) = self.form else { return };
        let is_bounded = |range: [f64; 2]| range[0] < range[1] && range.iter().any(|end| end.is_finite());
        if !form.parameters.iter().any(|parameter| is_bounded(parameter.range)) {
            return;
        }
        for (p, (parameter, value)) in form.parameters.iter().zip(form.extract_values(&fit.model)).enumerate() {
            // A penalty pulls coefficients to 0 on purpose.
            let is_expected = fit.summary.record.is_penalised && value == 0.0;
            let is_reported = parameter.is_named() && parameter.representative == p && !is_expected;
            if is_reported && is_bounded(parameter.range) && parameter.range.contains(&value) {
                let is_upper = value == parameter.range[1];
                self.findings.push(Finding::AtBound { name: parameter.name.clone(), bound: value, is_upper });
            }
        }
    }
}
