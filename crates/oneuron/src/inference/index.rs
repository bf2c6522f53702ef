//! The well-scaled parameters in which a model is linearized, and their map to the reported parameters.
//!
//! They are the weights of the centred and scaled columns, the intercept at the centre, the scale, the offset, and the
//! coefficients of a learned link.

use std::borrow::Cow;

use oneuron_kernels::{Banded, Criterion, Output, ResidualSums, Symmetric};

use super::covariance::{Covariance, Linearisation};
use super::estimates::{Estimates, QuantityEstimate};
use super::{Errors, FittedModel, compute_critical_value};
use crate::data::Source;
use crate::evaluator::{Curve, Layout, Pass, Products};
use crate::math::vector::pad_with_zeros;
use crate::model::{Free, Loss, Redundancy};
use crate::{Model, Result, Runner};

pub(super) struct LinearizedNeuron<'a> {
    fit: &'a FittedModel<'a>,
    source: Source<'a>,
    runner: &'a Runner<'a>,
    layout: Layout,
    centre: Vec<f64>,
    units: Vec<f64>,
    /// The parameters that are neither fixed nor redundant.
    fitted: Free,
    /// The matrix of a learned link's penalty, which is the precision of a prior on its coefficients.
    roughness: Banded,
}

/// The errors of a plain neuron's parameters.
pub(super) fn compute_estimates(
    fit: &FittedModel,
    source: Source,
    errors: Errors,
    level: f64,
    runner: &Runner,
) -> Result<Estimates> {
    let linearized = LinearizedNeuron::new(fit, source, runner)?;
    let covariance = Covariance::new(fit, &source, &linearized, errors, runner)?;
    let critical = compute_critical_value(level, covariance.dof)?;
    let layout = linearized.layout;
    let estimate_parameter = |(k, name, estimate): (usize, String, f64)| {
        let is_undetermined = if k <= layout.intercept() {
            fit.undetermined.slope
        } else {
            fit.undetermined.scale && covariance.are_confounded(k, layout.scale())
        };
        let deviations = match linearized.is_fitted(k) {
            true => covariance.compute_deviations(&linearized.compute_gradient(k)).filter(|_| !is_undetermined),
            false => Some(Vec::new()),
        };
        QuantityEstimate::with_linear_interval(name, estimate, deviations, critical, false)
    };
    let quantities = fit.model.list_plain_parameters(linearized.fitted).into_iter().map(estimate_parameter).collect();
    let uncertainty = covariance.to_uncertainty(fit.loss(), [linearized.centre, linearized.units], <[f64]>::to_vec);
    Ok(Estimates { quantities, uncertainty, is_profiled: false, profile_deviance: None })
}

impl<'a> LinearizedNeuron<'a> {
    fn new(fit: &'a FittedModel<'a>, source: Source<'a>, runner: &'a Runner) -> Result<Self> {
        let columns = &source.summarise_columns(runner)?[..source.column_count()];
        let centre = columns.iter().map(|column| column.mean).collect();
        let units = columns
            .iter()
            .map(|it| if it.is_constant(source.rounding[0]) { 1.0 } else { it.standard_deviation.recip() })
            .collect();
        let layout = build_layout(fit.model);
        let mut roughness = Banded::zeros(layout.coefficients);
        if let Some(smoothing) = fit.smoothings.first() {
            smoothing.roughness.add_curvature(&mut roughness);
        }
        Ok(Self { fit, source, runner, layout, centre, units, fitted: fit.free_parameters(), roughness })
    }

    fn is_fitted(&self, k: usize) -> bool {
        let fixed = [
            (self.layout.intercept(), self.fitted.intercept),
            (self.layout.scale(), self.fitted.scale),
            (self.layout.offset(), self.fitted.offset),
        ];
        !fixed.contains(&(k, false))
    }

    /// The gradient of reported parameter `k`.
    fn compute_gradient(&self, k: usize) -> Vec<f64> {
        let mut gradient = vec![0.0; self.layout.size()];
        gradient[k] = self.units.get(k).copied().unwrap_or(1.0);
        if k == self.layout.intercept() {
            (0..self.layout.weights).for_each(|j| gradient[j] = -self.centre[j] * self.units[j]);
        }
        gradient
    }
}

impl Linearisation for LinearizedNeuron<'_> {
    fn sums(&self, criterion: Criterion, of_scores: bool) -> Result<(ResidualSums, Symmetric)> {
        let mut pass = build_pass(self.fit.model, &self.centre, criterion);
        pass.matrix = Some(Products { units: pad_with_zeros(&self.units).into(), of_scores });
        let mut sums = self.source.reduce(&pass, self.runner)?;
        Ok((sums.residual, pass.take_matrix(&mut sums)))
    }

    fn prior(&self, i: usize, j: usize) -> f64 {
        let first = self.layout.coefficients().start;
        if i.min(j) >= first { self.roughness.get(i - first, j - first) } else { 0.0 }
    }

    fn constraints(&self) -> Vec<Vec<f64>> {
        let model = self.fit.model;
        let fixed = (self.layout.intercept()..=self.layout.offset()).filter(|&k| !self.is_fitted(k));
        let mut constraints: Vec<Vec<f64>> = fixed.map(|k| self.compute_gradient(k)).collect();
        if self.layout.coefficients > 0 {
            // A learned link is anchored at the centre, whatever the intercept.
            constraints[0][..self.layout.weights].fill(0.0);
        }
        if !self.fit.smoothings.is_empty() || self.fit.redundancies.contains(&Redundancy::Length) {
            let mut length_gradient: Vec<f64> =
                model.coef.iter().zip(&self.units).map(|(weight, unit)| weight * unit).collect();
            length_gradient.resize(self.layout.size(), 0.0);
            constraints.push(length_gradient);
        }
        constraints
    }
}

pub(super) fn build_layout(model: &Model) -> Layout {
    Layout {
        weights: model.coef.len(),
        coefficients: model.learned_spline().map_or(0, |spline| spline.coefficients().len()),
    }
}

/// A pass that evaluates `model` in the units of the data, with its columns measured from `centre`.
pub(super) fn build_pass<'a>(model: &'a Model, centre: &[f64], criterion: Criterion) -> Pass<'a> {
    let curve = match model.learned_spline() {
        Some(spline) => Curve::Spline(spline.clone(), Loss::from_criterion(criterion)),
        None => Curve::Formula(Cow::Borrowed(&model.activation)),
    };
    let output = Output { scale: model.scale, offset: model.offset, target_mean: 0.0, target_unit: 1.0, criterion };
    Pass { projection: model.projection().with_centre(centre), curve, output, matrix: None, ignores_weights: false }
}
