//! The terms that the dense evaluator adds to the loss.

use oneuron_kernels::Symmetric;

use super::{Curvature, DenseEvaluator, Evaluation, Parameterization};
use crate::evaluator::ElasticNet;
use crate::formula::curves::Kind;
use crate::math::vector::dot;

/// The factors on half the squared coordinates, which penalize large terms that cancel during a search.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Ridge {
    pub on_scales: f64,
    /// On all other coordinates except the offset.
    pub on_others: f64,
}

/// The user's penalty on the coefficients of all terms.
pub(crate) struct WeightPenalty {
    /// The differentiable part, on the standardized natural parameters.
    smooth: ElasticNet,
    /// The lasso on each coordinate that is a coefficient and can reach 0. It is empty if there is none.
    pub lasso: Vec<f64>,
}

impl WeightPenalty {
    /// Moves the lasso from the natural parameters of `elastic_net` to the coordinates that are proportional to them.
    pub fn new(parameterization: &Parameterization, mut elastic_net: ElasticNet) -> Self {
        let Parameterization { form, coordinates, .. } = parameterization;
        if elastic_net.lasso.is_empty() {
            return Self { smooth: elastic_net, lasso: Vec::new() };
        }
        let mut lasso = vec![0.0; coordinates.all.len()];
        for (p, parameter) in form.parameters.iter().enumerate() {
            let (Kind::Weight(axis, factor), Some(k)) = (parameter.kind, coordinates.index_by_parameter[p]) else {
                continue;
            };
            if !coordinates.all[k].is_log {
                let i = form.layout.terms[parameter.term].weights().start + axis;
                let slope = factor * coordinates.all[k].compute_derivative(0.0) * parameterization.factors[i];
                lasso[k] += std::mem::take(&mut elastic_net.lasso[i]) * slope.abs();
            }
        }
        Self { smooth: elastic_net, lasso }
    }
}

/// value + gradient·δ + ½·δᵀ·curvature·δ, where δ is the distance of some coordinates from a center. It approximates
/// the loss of the other fits that share those parameters.
pub(crate) struct QuadraticPrior {
    pub coordinates: Vec<usize>,
    pub center: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub curvature: Symmetric,
}

impl DenseEvaluator<'_> {
    /// The `natural` parameters are those of `at` in the units of the data, and the `tangents` are their derivatives.
    pub(super) fn add_penalties(&self, at: &mut Evaluation, natural: &[f64], tangents: &[(usize, usize, f64)]) {
        let mut total = self.add_roughness(at, natural, tangents) + self.add_ridge(at);
        if let Some(penalty) = self.penalty {
            total += add_weight_penalty(penalty, at, &self.parameterization.standardize(natural), tangents);
        }
        if let Some(prior) = self.prior {
            total += add_prior(prior, at);
        }
        at.value += total;
        at.details.penalty = total;
    }

    /// Adds the derivatives of the learned links' roughness, and returns its value. The functions below do the same.
    fn add_roughness(&self, at: &mut Evaluation, natural: &[f64], tangents: &[(usize, usize, f64)]) -> f64 {
        let Some(roughness_curvature) = &self.parameterization.links.curvature else { return 0.0 };
        let factor = self.loss_unit() / at.details.sums.weight;
        let (roughness, slopes) = self.parameterization.compute_roughness(natural);
        tangents.iter().for_each(|&(i, k, slope)| at.gradient[k] += factor * slopes[i] * slope);
        if let Curvature::Matrix(matrix) = &mut at.details.curvature {
            matrix.add_multiple(factor, roughness_curvature);
        }
        factor * roughness
    }

    fn add_ridge(&self, at: &mut Evaluation) -> f64 {
        if self.ridge == Ridge::default() {
            return 0.0;
        }
        let mut value = 0.0;
        for (k, coordinate) in self.parameterization.coordinates.all.iter().enumerate() {
            let strength = match self.parameterization.form.parameters[coordinate.parameter].kind {
                Kind::Offset(_) => 0.0,
                Kind::Scale(_) => self.ridge.on_scales,
                _ => self.ridge.on_others,
            };
            value += 0.5 * strength * at.point[k] * at.point[k];
            at.gradient[k] += strength * at.point[k];
            at.details.curvature.add(k, k, strength);
        }
        value
    }
}

fn add_weight_penalty(
    penalty: &WeightPenalty,
    at: &mut Evaluation,
    natural: &[f64],
    tangents: &[(usize, usize, f64)],
) -> f64 {
    let ElasticNet { lasso, ridge } = &penalty.smooth;
    for &(i, k, slope) in tangents {
        let lasso_gradient = lasso.get(i).map_or(0.0, |strength| strength.copysign(natural[i]));
        at.gradient[k] += (lasso_gradient + ridge[i] * natural[i]) * slope;
        at.details.curvature.add(k, k, ridge[i] * slope * slope);
    }
    let lasso_value: f64 = penalty.lasso.iter().zip(&at.point).map(|(strength, entry)| strength * entry.abs()).sum();
    penalty.smooth.value(natural) + lasso_value
}

fn add_prior(prior: &QuadraticPrior, at: &mut Evaluation) -> f64 {
    let distances = prior.coordinates.iter().zip(&prior.center).map(|(&k, center)| at.point[k] - center);
    let distances: Vec<f64> = distances.collect();
    let image = prior.curvature.columns().combine(&distances);
    for (i, &k) in prior.coordinates.iter().enumerate() {
        at.gradient[k] += prior.gradient[i] + image[i];
        (0..=i).for_each(|j| at.details.curvature.add(k, prior.coordinates[j], prior.curvature[(i, j)]));
    }
    prior.value + dot(&prior.gradient, &distances) + 0.5 * dot(&image, &distances)
}
