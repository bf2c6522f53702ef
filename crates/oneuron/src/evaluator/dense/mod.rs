//! The dense evaluator: half the mean deviance of any [`Form`](crate::model::form::Form), as a function of its free
//! parameters.

mod collapsing;
mod coordinates;
mod curvature;
mod interface;
mod links;
mod parameterization;
mod pass;
mod penalties;
mod solving;
mod standardization;
#[cfg(test)]
mod tests;

use oneuron_kernels::{Criterion, ResidualSums, Symmetric};

pub(crate) use coordinates::Coordinates;
pub(crate) use parameterization::Parameterization;
pub(crate) use pass::TermsPass;
pub(crate) use penalties::{QuadraticPrior, Ridge, WeightPenalty};
pub(crate) use standardization::Standardization;

use super::IndexBlock;
use crate::data::Source;
use crate::math::vector::{add_multiple, all_finite};
use crate::{Result, Runner, optimize};

pub(crate) type Evaluation = optimize::Evaluation<Details>;
pub(crate) type OptimizationResult = optimize::OptimizationResult<Details>;

#[derive(Clone, Copy)]
pub(crate) struct DenseEvaluator<'a> {
    pub source: Source<'a>,
    pub parameterization: &'a Parameterization,
    /// Whether each term is in the sum. The coordinates of the others keep their values.
    pub present: &'a [bool],
    /// The indices of further coordinates that are held constant.
    pub held: &'a [usize],
    /// The loss, in the units of the data.
    pub criterion: Criterion,
    pub order: DerivativeOrder,
    pub ridge: Ridge,
    pub penalty: Option<&'a WeightPenalty>,
    pub prior: Option<&'a QuadraticPrior>,
    pub runner: &'a Runner<'a>,
}

/// The derivatives that each evaluation computes, for n rows and p parameters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DerivativeOrder {
    /// The gradient, in O(n·p).
    Gradient,
    /// The Gauss-Newton matrix too, in O(n·p²).
    GaussNewton,
}

/// The results of an evaluation other than the value and the gradient. The targets are standardized.
#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub sums: ResidualSums,
    /// The penalties' part of the value.
    pub penalty: f64,
    pub curvature: Curvature,
    /// The block of each term.
    blocks: Vec<IndexBlock>,
    /// The mean squared change of the output for a relative error of 1 in each input, and in each term.
    sensitivities: [f64; 2],
}

/// The part of the Gauss-Newton matrix that the [`DerivativeOrder`] requires.
#[derive(Clone, Debug)]
pub(crate) enum Curvature {
    Diagonal(Vec<f64>),
    Matrix(Symmetric),
}

impl Evaluation {
    /// Half the mean deviance.
    pub fn loss(&self) -> f64 {
        (self.value - self.details.penalty).max(0.0)
    }
}

impl<'a> DenseEvaluator<'a> {
    pub fn build_pass(&self, natural: &[f64]) -> TermsPass<'a> {
        TermsPass { present: self.present.into(), ..self.parameterization.build_pass(natural, self.criterion) }
    }

    /// The ratio of this evaluator's loss to the loss in the units of the data.
    pub fn loss_unit(&self) -> f64 {
        super::compute_loss_unit(self.criterion, self.parameterization.standardization.target_unit)
    }

    /// Whether coordinate `k` is held, or is at a bound in `point`.
    pub fn is_held_or_at_bound(&self, k: usize, point: &[f64]) -> bool {
        self.held.contains(&k) || self.parameterization.coordinates.is_at_bound(k, point)
    }

    fn evaluate_to_order(&self, point: Vec<f64>, order: DerivativeOrder) -> Result<Evaluation> {
        let Parameterization { form, coordinates, standardization, .. } = self.parameterization;
        let values = coordinates.to_values(form, &point);
        let natural = form.to_natural(&values, &coordinates.anchor_distances);
        let tangents = self.parameterization.compute_tangents(&values, &natural);
        let pass = self.build_pass(&natural);
        let derivatives = pass.compute_derivatives(&self.source, order, self.runner)?;

        let mut gradient = vec![0.0; point.len()];
        tangents.iter().for_each(|&(i, k, slope)| gradient[k] += derivatives.gradient[i] * slope);
        let curvature = match &derivatives.products {
            Some(products) => Curvature::Matrix(self.parameterization.apply_chain_rule(
                products,
                &tangents,
                derivatives.sums.weight.recip(),
            )),
            None => {
                let mut diagonal = vec![0.0; point.len()];
                tangents.iter().for_each(|&(i, k, slope)| diagonal[k] += derivatives.diagonal[i] * slope * slope);
                Curvature::Diagonal(diagonal)
            }
        };
        let sums = derivatives.sums;
        let sensitivities = self.compute_sensitivities(&pass, &derivatives.diagonal);
        let target_size = standardization.target.root_mean_square() * standardization.target_unit;
        let rounding_floor = 0.5 * f64::EPSILON.powi(2) * (sensitivities[0] + sensitivities[1] + target_size.powi(2));
        let details = Details { sums, penalty: 0.0, curvature, blocks: derivatives.blocks, sensitivities };
        let mut at = Evaluation { value: 0.5 * sums.deviance / sums.weight, point, gradient, rounding_floor, details };

        self.add_penalties(&mut at, &natural, &tangents);
        self.held.iter().for_each(|&k| at.hold(k));
        let mut terms = form.layout.terms.iter().zip(self.present);
        let is_inverted =
            terms.any(|(term, &is_present)| is_present && term.is_upright() && natural[term.scale()] < 0.0);
        let has_finite_curvature = (0..at.point.len()).all(|k| at.details.curvature.diagonal(k).is_finite());
        if is_inverted || !has_finite_curvature || !all_finite(&at.gradient) || !all_finite(&[rounding_floor, at.value])
        {
            at.value = f64::INFINITY;
        }
        Ok(at)
    }

    /// See [`Details::sensitivities`]. The `diagonal` is that of the natural parameters' Gauss-Newton matrix.
    fn compute_sensitivities(&self, pass: &TermsPass, diagonal: &[f64]) -> [f64; 2] {
        let Standardization { axes, units, .. } = &self.parameterization.standardization;
        let mut sensitivities = [0.0; 2];
        for term in &self.parameterization.form.layout.terms {
            let square_input =
                |(k, &axis): (usize, &usize)| (pass.natural[k] * units[axis] * axes[axis].root_mean_square()).powi(2);
            let input_squares: f64 = term.weights().zip(&term.axes).map(square_input).sum();
            let scale_square = pass.natural[term.scale()].powi(2);
            let changes = [diagonal[term.intercept()] * input_squares, diagonal[term.scale()] * scale_square];
            add_multiple(&mut sensitivities, 1.0, &changes);
        }
        sensitivities
    }
}
