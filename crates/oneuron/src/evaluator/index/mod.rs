//! The single-index evaluator: half the mean deviance of one neuron, with its penalties, in O(n·d) for each pass.

mod design;
mod interface;
mod jacobian;
mod layout;
mod pass;
mod solving;
#[cfg(test)]
mod tests;
mod transform;
mod whitening;

use std::borrow::Cow;

use oneuron_kernels::{Banded, BandedFactor, Criterion, Knots, ResidualSums, Spline, Symmetric, Tail};

pub(crate) use design::Design;
pub(crate) use layout::{Layout, Parameters};
pub(crate) use pass::{Curve, Pass, Products, Sums};
pub(crate) use transform::ParameterTransform;

use super::{ElasticNet, IndexBlock, Roughness, compute_loss_unit};
use crate::data::Source;
use crate::math::vector::{add_multiple, all_finite, dot, norm};
use crate::model::{Free, Guard, Loss};
use crate::{Activation, Model, Runner};

pub(crate) type Evaluation = crate::optimize::Evaluation<Details>;
pub(crate) type OptimizationResult = crate::optimize::OptimizationResult<Details>;

#[derive(Clone, Copy)]
pub(crate) struct IndexEvaluator<'a> {
    pub source: Source<'a>,
    pub transform: &'a ParameterTransform,
    pub activation: &'a Activation,
    /// The spline basis that replaces the activation if the link is learned.
    pub basis: Option<&'a SplineBasis>,
    pub weights: Weights,
    pub free: Free,
    /// The loss, in the units of the data.
    pub criterion: Criterion,
    pub penalty: Option<&'a ElasticNet>,
    pub runner: &'a Runner<'a>,
}

/// The constraint on the weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weights {
    Free,
    /// Their norm is fixed at this radius.
    OnSphere(f64),
    /// They are fixed by a penalized fit that used this number of parameters.
    Fixed(usize),
}

/// The basis of a learned link, which models the standardised target or, under a bounded loss, its natural parameter.
#[derive(Clone, Debug)]
pub(crate) struct SplineBasis {
    pub knots: Knots,
    pub roughness: Roughness,
}

/// The results of a pass other than the value and the gradient. The targets are standardised.
#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub sums: ResidualSums,
    pub block: IndexBlock,
    /// The penalties' part in the value.
    pub penalty: f64,
    /// The factored Gauss-Newton matrix of a spline's coefficients, with the roughness.
    spline_factor: Option<BandedFactor>,
}

impl Evaluation {
    /// Half the mean deviance.
    pub fn loss(&self) -> f64 {
        (self.value - self.details.penalty).max(0.0)
    }
}

impl<'a> IndexEvaluator<'a> {
    /// Least squares for σ(x·w), as in the paper.
    pub fn plain(
        source: Source<'a>,
        transform: &'a ParameterTransform,
        activation: &'a Activation,
        runner: &'a Runner,
    ) -> Self {
        let criterion = Criterion::Squared;
        Self {
            source,
            transform,
            activation,
            basis: None,
            weights: Weights::Free,
            free: Free::NONE,
            criterion,
            penalty: None,
            runner,
        }
    }

    /// The evaluator restricted to `row`, for stochastic gradient descent.
    pub fn select_row(&self, row: usize) -> Self {
        Self { source: self.source.block(row..row + 1), ..*self }
    }

    pub fn layout(&self) -> Layout {
        Layout {
            weights: self.transform.dimension(),
            coefficients: self.basis.map_or(0, |basis| basis.knots.dimension()),
        }
    }

    pub fn unpack<'b>(&self, point: &'b [f64]) -> Parameters<'b> {
        self.layout().unpack(point)
    }

    pub fn row_count(&self) -> f64 {
        self.source.row_count() as f64
    }

    /// The number of parameters that the weights contribute.
    pub fn rank(&self) -> usize {
        if let Weights::Fixed(parameter_count) = self.weights { parameter_count } else { self.transform.rank() }
    }

    pub fn loss(&self) -> Loss {
        Loss::from_criterion(self.criterion)
    }

    /// The ratio of this evaluator's loss to the loss in the units of the data.
    pub fn loss_unit(&self) -> f64 {
        compute_loss_unit(self.criterion, self.transform.target_unit)
    }

    /// The point with these weights and intercept, and the scale and offset that a model has when they are fixed.
    pub fn build_plain_point(&self, weights: &[f64], intercept: f64) -> Vec<f64> {
        Parameters::new(weights, intercept, self.transform.target_unit, 0.0).pack()
    }

    /// Projects the weights of `point` onto their sphere, if they are constrained to one.
    pub fn retract(&self, mut point: Vec<f64>) -> Vec<f64> {
        if let Weights::OnSphere(radius) = self.weights {
            let weights = &mut point[..self.transform.dimension()];
            let factor = radius / norm(weights);
            if factor.is_normal() {
                weights.iter_mut().for_each(|weight| *weight *= factor);
            }
        }
        point
    }

    /// The neuron at a point, in the units of the data, with no names. A learned link is left out.
    pub fn build_model(&self, point: &[f64]) -> Model {
        Model {
            guard: Guard::from_criterion(self.criterion),
            ..self.transform.build_model(self.unpack(point), self.activation)
        }
    }

    /// The pass that evaluates the neuron at `point`.
    pub fn build_pass(&self, point: &[f64]) -> Pass<'a> {
        let parameters = self.unpack(point);
        let curve = match self.basis {
            None => Curve::Formula(Cow::Borrowed(self.activation)),
            Some(SplineBasis { knots, .. }) => {
                let spline = Spline::new(knots.clone(), parameters.coefficients.to_vec(), [Tail::TANGENT; 2]);
                Curve::Spline(spline.expect("the layout has a coefficient for each B-spline"), self.loss())
            }
        };
        Pass {
            projection: self.transform.build_projection(parameters.weights, parameters.intercept),
            curve,
            output: self.transform.build_output(parameters.scale, parameters.offset, self.criterion),
            matrix: None,
            ignores_weights: false,
        }
    }

    /// The evaluation at `point`, from the `sums` of its `pass`.
    pub fn build_evaluation(&self, point: Vec<f64>, pass: &Pass, sums: &Sums) -> Evaluation {
        let layout = self.layout();
        let parameters = layout.unpack(&point);
        let inverse_weight = sums.residual.weight.recip();
        let block = IndexBlock(sums.residual.gram.map(|row| row.map(|entry| entry * inverse_weight)));

        let mut gradient = self.transform.to_solver_gradient(&sums.gradient);
        let [_, by_intercept, by_scale, by_offset] = sums.residual.gradient;
        for (is_free, entry) in
            [(self.free.intercept, by_intercept), (self.free.scale, by_scale), (self.free.offset, by_offset)]
        {
            gradient.push(if is_free { entry } else { 0.0 });
        }
        let spline_equations = self.basis.map(|basis| sums.spline.normal_equations(&basis.knots));
        gradient.extend(spline_equations.iter().flat_map(|equations| &equations.1));
        gradient.iter_mut().for_each(|entry| *entry *= inverse_weight);

        let mut penalty = 0.0;
        let mut spline_factor = None;
        if let Some(elastic_net) = self.penalty {
            penalty += elastic_net.value(parameters.weights);
            elastic_net.add_gradient(parameters.weights, &mut gradient);
        }
        if let Some((SplineBasis { roughness, .. }, (gram, _))) = self.basis.zip(spline_equations) {
            penalty += roughness.value(parameters.coefficients);
            roughness.add_gradient(parameters.coefficients, &mut gradient[layout.coefficients()]);
            spline_factor = factor_spline_block(gram, inverse_weight, roughness);
        }
        self.constrain(parameters.weights, &mut gradient);

        // The squared magnitudes of the terms of an output. Each contributes its own rounding error.
        let index_terms =
            self.transform.compute_standardized_squared_norm(&pass.projection.weights) + parameters.intercept.powi(2);
        let terms =
            block.mean_square_slope() * index_terms + block.mean_square_value() * parameters.scale.powi(2) + 1.0;
        let value = 0.5 * sums.residual.deviance * inverse_weight + penalty;
        let is_finite = all_finite(&gradient) && all_finite(&[terms, value]) && all_finite(block.0.as_flattened());
        Evaluation {
            value: if is_finite { value } else { f64::INFINITY },
            point,
            gradient,
            rounding_floor: 0.5 * f64::EPSILON.powi(2) * terms,
            details: Details { sums: sums.residual, block, penalty, spline_factor },
        }
    }

    /// Projects `vector`, a gradient or a step, onto the directions that the constraint on `weights` allows.
    fn constrain(&self, weights: &[f64], vector: &mut [f64]) {
        match self.weights {
            Weights::Free => {}
            Weights::OnSphere(radius) => add_multiple(vector, -dot(weights, vector) / (radius * radius), weights),
            Weights::Fixed(_) => vector[..weights.len()].fill(0.0),
        }
    }

    /// The Gauss-Newton matrix in a solver's coordinates, with the rows of the identity for the fixed parameters.
    fn build_curvature(&self, at: &Evaluation, mut sums: Symmetric) -> Symmetric {
        let layout = self.layout();
        if let Some(whitening) = &self.transform.whitening {
            sums = sums.in_basis(&whitening.basis);
        }
        let mut is_free = vec![true; layout.size()];
        is_free[..layout.weights].fill(!matches!(self.weights, Weights::Fixed(_)));
        is_free[layout.intercept()] = self.free.intercept;
        is_free[layout.scale()] = self.free.scale;
        is_free[layout.offset()] = self.free.offset;
        let inverse_weight = at.details.sums.weight.recip();
        let entry = |i: usize, j: usize| {
            if is_free[i] && is_free[j] { sums[(i, j)] * inverse_weight } else { f64::from(i == j) }
        };
        let mut matrix = Symmetric::from_fn(layout.size(), entry);

        for (j, ridge) in self.penalty.iter().flat_map(|elastic_net| elastic_net.ridge.iter().enumerate()) {
            matrix[(j, j)] += ridge;
        }
        if let Some(basis) = self.basis {
            let first = layout.coefficients().start;
            let mut bands = Banded::zeros(layout.coefficients);
            basis.roughness.add_curvature(&mut bands);
            for (k, l) in (0..bands.size()).flat_map(|k| (k.saturating_sub(2)..=k).map(move |l| (k, l))) {
                matrix[(first + k, first + l)] += bands.get(k, l);
            }
        }
        if let Weights::OnSphere(radius) = self.weights {
            let mut normal: Vec<f64> = at.point[..layout.weights].iter().map(|weight| weight / radius).collect();
            normal.resize(layout.size(), 0.0);
            matrix = project_to_tangent_plane(&matrix, &normal, at.details.block.mean_square_slope());
        }
        matrix
    }
}

/// Factors `inverse_weight·gram` plus the roughness. The jitter covers rounding if the rows do not determine a line.
fn factor_spline_block(mut gram: Banded, inverse_weight: f64, roughness: &Roughness) -> Option<BandedFactor> {
    gram.0.as_flattened_mut().iter_mut().for_each(|entry| *entry *= inverse_weight);
    roughness.add_curvature(&mut gram);
    gram.0.iter_mut().for_each(|row| row[0] *= 1.0 + 1e-14);
    gram.factor()
}

/// P·H·P + `normal_curvature`·n·nᵀ, where H is `matrix` and P projects onto the plane with the unit normal `n`.
fn project_to_tangent_plane(matrix: &Symmetric, n: &[f64], normal_curvature: f64) -> Symmetric {
    let image: Vec<f64> = (0..n.len()).map(|i| (0..n.len()).map(|j| matrix[(i, j)] * n[j]).sum()).collect();
    let normal_factor = dot(n, &image) + normal_curvature;
    Symmetric::from_fn(n.len(), |i, j| matrix[(i, j)] - n[i] * image[j] - image[i] * n[j] + normal_factor * n[i] * n[j])
}
