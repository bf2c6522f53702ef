//! The derivatives of the loss with respect to the natural parameters, for either `DerivativeOrder`.
//!
//! For the gradient alone, each term's inputs are collapsed into its linear predictor. The pass then has a few
//! parameters for each term, and reads X with two matrix-vector products, as the single-index pass does.

use std::borrow::Cow;

use oneuron_kernels::{Matrix, ResidualSums, Symmetric};
use serde::{Deserialize, Serialize};

use super::{DerivativeOrder, TermsPass};
use crate::data::{Projection, Source, write_log_doses};
use crate::evaluator::IndexBlock;
use crate::math::vector::pad_with_zeros;
use crate::model::form::TermForm;
use crate::{Result, Runner};

/// The one axis of a term in a collapsed pass.
#[derive(Serialize, Deserialize)]
pub(crate) enum TermInput {
    /// One standardized column, or its logarithm.
    Column { column: usize, is_log: bool, center: f64, unit: f64 },
    /// The linear predictor of several columns, without the intercept.
    Combination(Projection),
}

impl TermInput {
    pub(super) fn write(&self, x: Matrix, axis: &mut [f64]) {
        match *self {
            Self::Combination(ref projection) => projection.write_predictors(x, axis),
            Self::Column { column, is_log, center, unit } => {
                let axis = &mut axis[..x.rows()];
                (0..x.rows()).for_each(|row| axis[row] = x.get(row, column));
                if is_log {
                    let doses = Vec::from(&*axis);
                    write_log_doses(&doses, axis);
                }
                axis.iter_mut().for_each(|value| *value = (*value - center) * unit);
            }
        }
    }

    pub(super) fn new_gradient(&self) -> Vec<f64> {
        match self {
            Self::Column { .. } => Vec::new(),
            Self::Combination(projection) => vec![0.0; projection.weights.len()],
        }
    }
}

/// The derivatives of half the mean deviance by the standardized natural parameters.
pub(super) struct NaturalDerivatives {
    pub sums: ResidualSums,
    pub gradient: Vec<f64>,
    /// The diagonal of the Gauss-Newton matrix. For collapsed coefficients it assumes inputs independent of the slope.
    pub diagonal: Vec<f64>,
    pub blocks: Vec<IndexBlock>,
    /// The Gauss-Newton matrix times the total weight, for `DerivativeOrder::GaussNewton`.
    pub products: Option<Symmetric>,
}

impl TermsPass<'_> {
    pub(super) fn compute_derivatives(
        &self,
        source: &Source,
        order: DerivativeOrder,
        runner: &Runner,
    ) -> Result<NaturalDerivatives> {
        let collapsed = (order == DerivativeOrder::Gradient).then(|| self.collapse());
        let pass = collapsed.as_ref().unwrap_or(self);
        let sums = source.reduce(pass, runner)?;
        let inverse_weight = sums.residual.weight.recip();
        let mean_product = |i: usize, j: usize| inverse_weight * sums.products[(i, j)];

        let mut gradient = Vec::with_capacity(self.natural.len());
        let mut diagonal = Vec::with_capacity(self.natural.len());
        let gradient_row = pass.layout.parameter_count();
        for (k, term) in pass.layout.terms.iter().enumerate() {
            let mut own_parameters = term.natural_range();
            if let Some(TermInput::Combination(_)) = pass.inputs.get(k) {
                let axes = &self.layout.terms[k].axes;
                gradient
                    .extend(axes.iter().map(|&axis| inverse_weight * sums.input_gradients[k][axis] * self.units[axis]));
                diagonal.resize(gradient.len(), mean_product(term.intercept(), term.intercept()));
                own_parameters.start = term.intercept();
            }
            gradient.extend(own_parameters.clone().map(|i| mean_product(gradient_row, i)));
            diagonal.extend(own_parameters.map(|i| mean_product(i, i)));
        }
        let offset = pass.layout.offset_index();
        gradient.push(mean_product(gradient_row, offset));
        diagonal.push(mean_product(offset, offset));

        let blocks = pass.layout.terms.iter().map(|term| pass.extract_block(term, mean_product)).collect();
        let products = collapsed.is_none().then_some(sums.products);
        Ok(NaturalDerivatives { sums: sums.residual, gradient, diagonal, blocks, products })
    }

    /// The same model with one axis for each term.
    fn collapse(&self) -> TermsPass<'_> {
        let mut inputs = Vec::new();
        let mut natural = Vec::new();
        for term in &self.layout.terms {
            if let [axis] = term.axes[..] {
                let column = self.layout.column(axis);
                let is_log = axis != column;
                inputs.push(TermInput::Column { column, is_log, center: self.centre[axis], unit: self.units[axis] });
                natural.extend(&self.natural[term.natural_range()]);
                continue;
            }
            let centre = pad_with_zeros(&self.centre[..self.layout.columns]);
            let mut weights = vec![0.0; centre.len()];
            term.weights().zip(&term.axes).for_each(|(i, &axis)| weights[axis] = self.natural[i] * self.units[axis]);
            inputs.push(TermInput::Combination(Projection { centre, weights, intercept: 0.0 }));
            natural.push(1.0);
            natural.extend(&self.natural[term.intercept()..term.natural_range().end]);
        }
        natural.push(self.natural[self.layout.offset_index()]);
        TermsPass {
            layout: Cow::Owned(self.layout.collapse_inputs()),
            centre: Cow::default(),
            units: Cow::default(),
            present: Cow::Borrowed(&self.present),
            natural,
            inputs,
            ..*self
        }
    }

    /// The derivative by the logarithm of the coefficients' norm is Σ wᵢ·∂/∂wᵢ.
    fn extract_block(&self, term: &TermForm, mean_product: impl Fn(usize, usize) -> f64) -> IndexBlock {
        let length_product = |j: usize| term.weights().map(|i| self.natural[i] * mean_product(i, j)).sum::<f64>();
        let others = [term.intercept(), term.scale(), self.layout.offset_index()];
        let mut block = [[0.0; 4]; 4];
        block[0][0] = term.weights().map(|i| self.natural[i] * length_product(i)).sum();
        for (k, &i) in others.iter().enumerate() {
            block[k + 1][0] = length_product(i);
            (0..=k).for_each(|l| block[k + 1][l + 1] = mean_product(i, others[l]));
        }
        IndexBlock(block)
    }
}
