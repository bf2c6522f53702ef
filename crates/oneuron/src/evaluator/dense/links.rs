//! The penalty on the learned links of a sum.

use oneuron_kernels::{Banded, Symmetric};

use super::Parameterization;
use crate::evaluator::Smoothing;

/// The smoothing of each term that is a learned link and is present in the sum.
#[derive(Clone, Default)]
pub(crate) struct Links {
    pub smoothings: Vec<Option<Smoothing>>,
    /// The matrix of all their penalties in the coordinates, relative to half the deviance in the units of the data.
    pub curvature: Option<Symmetric>,
}

impl Parameterization {
    /// Assigns `smoothings`, in order, to the terms that have knots.
    pub fn with_smoothings(mut self, smoothings: impl IntoIterator<Item = Smoothing>) -> Self {
        let layout = &self.form.layout;
        if !layout.learns_links() {
            return self;
        }
        let mut remaining = smoothings.into_iter();
        let smoothings =
            Vec::from_iter(layout.terms.iter().map(|term| term.link.as_ref().and_then(|_| remaining.next())));
        let mut matrix = Symmetric::zeros(layout.parameter_count());
        for (term, smoothing) in layout.terms.iter().zip(&smoothings) {
            let Some(smoothing) = smoothing else { continue };
            let first = term.shapes().start;
            let mut bands = Banded::zeros(term.shapes().len());
            smoothing.roughness.add_curvature(&mut bands);
            for (k, l) in (0..bands.size()).flat_map(|k| (k.saturating_sub(2)..=k).map(move |l| (k, l))) {
                matrix[(first + k, first + l)] = bands.get(k, l) / self.factors[first].powi(2);
            }
        }
        // The coefficients are linear in the coordinates, so their tangents are the same at every point.
        let values = self.coordinates.to_values(&self.form, &vec![0.0; self.coordinates.all.len()]);
        let mut tangents =
            self.compute_tangents(&values, &self.form.to_natural(&values, &self.coordinates.anchor_distances));
        tangents.retain(|&(i, ..)| matrix[(i, i)] != 0.0);
        self.links = Links { curvature: Some(self.apply_chain_rule(&matrix, &tangents, 1.0)), smoothings };
        self
    }

    /// The smoothings of the terms that have knots, in order.
    pub fn smoothings(&self) -> impl Iterator<Item = Smoothing> {
        self.links.smoothings.iter().flatten().cloned()
    }

    /// The penalty at `natural`, in the units of the data, and its gradient for the standardized natural parameters.
    pub(super) fn compute_roughness(&self, natural: &[f64]) -> (f64, Vec<f64>) {
        let mut value = 0.0;
        let mut gradient = vec![0.0; natural.len()];
        for (term, smoothing) in self.form.layout.terms.iter().zip(&self.links.smoothings) {
            let Some(Smoothing { roughness, .. }) = smoothing else { continue };
            value += roughness.value(&natural[term.shapes()]);
            roughness.add_gradient(&natural[term.shapes()], &mut gradient[term.shapes()]);
        }
        gradient.iter_mut().zip(&self.factors).for_each(|(entry, factor)| *entry /= factor);
        (value, gradient)
    }

    /// The parameter count of `term`. A link contributes its effective degrees of freedom, minus 1 for its level.
    pub fn count_term_parameters(&self, term: usize) -> f64 {
        let is_own = |&p: &usize| {
            self.coordinates.index_by_parameter[p].is_some() && self.form.parameters[p].representative == p
        };
        let declared_count = self.form.layout.terms[term].parameters.clone().filter(is_own).count() as f64;
        let smoothing = self.links.smoothings.get(term).and_then(Option::as_ref);
        declared_count + smoothing.map_or(0.0, |smoothing| smoothing.degrees - 1.0)
    }

    /// The number of parameters that change the predictions.
    pub fn count_parameters(&self) -> f64 {
        let named_count =
            self.coordinates.all.iter().filter(|it| self.form.parameters[it.parameter].is_named()).count();
        named_count as f64
            + self.links.smoothings.iter().flatten().map(|smoothing| smoothing.degrees - 1.0).sum::<f64>()
    }
}
