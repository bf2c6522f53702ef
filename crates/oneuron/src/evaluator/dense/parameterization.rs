//! The map from a solver's coordinates to the natural parameters of a [`Form`], with its Jacobian.

use std::borrow::Cow;

use oneuron_kernels::{Criterion, Symmetric};

use super::links::Links;
use super::{Coordinates, DenseEvaluator, DerivativeOrder, Ridge, Standardization, TermsPass};
use crate::data::Source;
use crate::model::form::Form;
use crate::{Model, Runner};

/// A form with the standardization and the coordinates for one data set.
#[derive(Clone)]
pub(crate) struct Parameterization {
    pub form: Form,
    pub standardization: Standardization,
    pub coordinates: Coordinates,
    pub links: Links,
    /// The factor that standardizes each natural parameter.
    pub factors: Vec<f64>,
    /// Whether each term is in the sum. A learned term with no knots is not.
    default_present: Vec<bool>,
}

impl Parameterization {
    pub fn new(form: Form, standardization: Standardization) -> Self {
        Self {
            coordinates: Coordinates::new(&form, &standardization),
            links: Links::default(),
            factors: standardization.compute_factors(&form.layout),
            default_present: form.layout.terms.iter().map(|term| !term.is_learned() || term.link.is_some()).collect(),
            form,
            standardization,
        }
    }

    /// The same coordinates with another `standardization`, which must have the same centre.
    pub fn with_standardization(&self, standardization: Standardization) -> Self {
        Self { factors: standardization.compute_factors(&self.form.layout), standardization, ..self.clone() }
    }

    pub fn build_evaluator<'a>(
        &'a self,
        source: Source<'a>,
        criterion: Criterion,
        runner: &'a Runner,
    ) -> DenseEvaluator<'a> {
        DenseEvaluator {
            source,
            parameterization: self,
            present: &self.default_present,
            held: &[],
            criterion,
            order: DerivativeOrder::GaussNewton,
            ridge: Ridge::default(),
            penalty: None,
            prior: None,
            runner,
        }
    }

    pub fn to_natural(&self, point: &[f64]) -> Vec<f64> {
        self.coordinates.to_natural(&self.form, point)
    }

    pub fn to_point(&self, natural: &[f64]) -> Vec<f64> {
        self.coordinates.to_point(&self.form, natural)
    }

    /// The point of `model`, which must have this form. A parameter at a bound maps exactly to that bound.
    pub fn model_to_point(&self, model: &Model) -> Vec<f64> {
        let Self { form, coordinates, .. } = self;
        let values = form.extract_values(model);
        let mut point = self.to_point(&form.shift_centre(form.extract_natural(model), 1.0, &coordinates.centres));
        for (k, coordinate) in
            coordinates.all.iter().enumerate().filter(|(_, it)| !coordinates.is_anchored[it.parameter])
        {
            point[k] = coordinates.to_clamped_position(k, values[coordinate.parameter]);
        }
        point
    }

    /// The natural parameters for standardized inputs and targets.
    pub fn standardize(&self, natural: &[f64]) -> Vec<f64> {
        natural.iter().zip(&self.factors).map(|(value, factor)| value * factor).collect()
    }

    /// The pass for these natural parameters, which are in the units of the data.
    pub fn build_pass<'a>(&'a self, natural: &[f64], criterion: Criterion) -> TermsPass<'a> {
        TermsPass {
            layout: Cow::Borrowed(&self.form.layout),
            centre: (&self.standardization.centre).into(),
            units: (&self.standardization.units).into(),
            present: (&self.default_present).into(),
            natural: self.standardize(natural),
            inputs: Vec::new(),
            output: self.standardization.build_output(
                &self.form.layout,
                natural[self.form.layout.offset_index()],
                criterion,
            ),
            of_scores: false,
        }
    }

    /// The sparse Jacobian of the standardized natural parameters, as (natural index, coordinate index, derivative).
    pub fn compute_tangents(&self, values: &[f64], natural: &[f64]) -> Vec<(usize, usize, f64)> {
        let Coordinates { all, index_by_parameter, anchor_distances, .. } = &self.coordinates;
        let mut tangents = Vec::with_capacity(2 * all.len());
        self.form.visit_derivatives(values, anchor_distances, natural, |i, p, slope| {
            if let Some(k) = index_by_parameter[p].filter(|_| slope != 0.0) {
                tangents.push((i, k, slope * all[k].compute_derivative(values[p]) * self.factors[i]));
            }
        });
        tangents
    }

    /// `factor`·Jᵀ·`matrix`·J for the Jacobian J in `tangents`: maps `matrix` from natural parameters to coordinates.
    pub fn apply_chain_rule(&self, matrix: &Symmetric, tangents: &[(usize, usize, f64)], factor: f64) -> Symmetric {
        let mut chained = Symmetric::zeros(self.coordinates.all.len());
        let mut image = vec![0.0; matrix.size()];
        let groups: Vec<_> = tangents.chunk_by(|a, b| a.1 == b.1).collect();
        for group_k in &groups {
            let k = group_k[0].1;
            image.fill(0.0);
            for &(i, _, left) in *group_k {
                matrix.add_row_to(&mut image, i, factor * left);
            }
            for group_l in groups.iter().filter(|group| group[0].1 >= k) {
                chained[(k, group_l[0].1)] += group_l.iter().map(|&(j, _, right)| image[j] * right).sum::<f64>();
            }
        }
        chained
    }
}
