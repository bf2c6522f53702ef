//! The fused pass: linear predictor, link, loss and gradient in one read of X.

use std::borrow::Cow;
use std::cell::Cell;

use oneuron_kernels::{
    Matrix, Output, Place, PowerSums, Registers, ResidualSums, RowFactors, Spline, Symmetric, aligned, padded,
};
use serde::{Deserialize, Serialize};

use super::jacobian::{Gram, Jacobian};
use crate::data::{Chunk, Cost, Projection, Reduction, Rows};
use crate::math::vector::add_multiple;
use crate::model::Loss;
use crate::{Activation, Result, Runner};

/// The neuron and the options for one pass over the rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pass<'a> {
    pub projection: Projection,
    pub curve: Curve<'a>,
    pub output: Output,
    pub matrix: Option<Products<'a>>,
    /// Whether every row has weight 1, regardless of its given weight.
    pub ignores_weights: bool,
}

/// σ.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Curve<'a> {
    Formula(Cow<'a, Activation>),
    /// The natural link of this loss, of a spline whose coefficients are parameters.
    Spline(Spline, Loss),
}

/// Requests Σ j·jᵀ over the rows j of the Jacobian.
#[derive(Serialize, Deserialize)]
pub(crate) struct Products<'a> {
    /// The padded factors that bring each column to a moderate size.
    pub units: Cow<'a, [f64]>,
    /// Whether each j is multiplied by its residual, for the sandwich covariance instead of the Gauss-Newton matrix.
    pub of_scores: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    pub residual: ResidualSums,
    /// The gradient by the weights of the centred columns.
    pub gradient: Vec<f64>,
    /// The sufficient statistics for the gradient and the Gauss-Newton matrix of a spline's coefficients.
    pub spline: PowerSums,
    pub gram: Option<Gram>,
}

/// Reusable buffers for a pass. They are thread-local, since allocating them costs as much as a small pass.
#[derive(Default)]
struct Workspace {
    by_row: [Vec<f64>; 7],
    by_column: [Vec<f64>; 3],
    knot_positions: Vec<Place>,
    registers: Registers,
}

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

/// σ and its derivatives on a block of rows.
pub(super) struct Jets<'a> {
    pub values: &'a mut [f64],
    /// The derivatives with respect to the linear predictor.
    pub slopes: &'a mut [f64],
    /// For a spline: the derivative by the spline's own value, and where each row lies among the knots.
    pub natural_slopes: &'a mut [f64],
    pub knot_positions: &'a mut Vec<Place>,
}

impl Curve<'_> {
    pub fn spline(&self) -> Option<&Spline> {
        match self {
            Self::Formula(_) => None,
            Self::Spline(spline, _) => Some(spline),
        }
    }

    /// σ at each value of the linear predictor.
    pub fn values(&self, index: &[f64]) -> Vec<f64> {
        match self {
            Self::Formula(activation) => activation.values(index),
            Self::Spline(spline, loss) => index.iter().map(|&z| loss.to_mean(spline.jet(z)[0])).collect(),
        }
    }

    pub(super) fn evaluate(&self, index: &[f64], registers: &mut Registers, jets: &mut Jets) {
        let (spline, loss) = match self {
            Self::Formula(activation) => return activation.evaluate(index, registers, [jets.values, jets.slopes]),
            Self::Spline(spline, loss) => (spline, loss),
        };
        jets.knot_positions.resize(index.len(), Place::default());
        for (i, &z) in index.iter().enumerate() {
            let (position, [natural, slope, _]) = spline.locate(z);
            jets.knot_positions[i] = position;
            jets.values[i] = loss.to_mean(natural);
            jets.natural_slopes[i] = loss.compute_mean_derivative(jets.values[i]);
            jets.slopes[i] = slope * jets.natural_slopes[i];
        }
    }
}

impl Reduction for Pass<'_> {
    const NAME: &'static str = "pass";

    type Sums = Sums;

    fn cost(&self, x: &Matrix) -> Cost {
        let d = x.columns();
        let mut cost = match self.matrix {
            Some(_) => Cost { row_work: d + 16 + d * d / 8, memory: d * d },
            None => Cost::from_matrix(x),
        };
        if let Some(spline) = self.curve.spline() {
            cost.row_work += 48;
            cost.memory += spline.coefficients().len() * if self.matrix.is_some() { d + 12 } else { 12 };
        }
        cost
    }

    fn of_chunk(&self, chunk: Chunk, runner: &Runner) -> Result<Sums> {
        let block_size = if self.matrix.is_some() { Symmetric::GRAM_ROWS } else { chunk.cached_rows() };
        let block_size = padded(block_size.min(chunk.len()));
        let mut workspace = WORKSPACE.take();
        let Workspace { by_row, by_column, knot_positions, registers } = &mut workspace;
        let [index, values, slopes, natural_slopes, by_score, by_output, roots] =
            by_row.each_mut().map(|buffer| aligned(buffer, block_size));
        let [centre, weights, gradient] =
            by_column.each_mut().map(|buffer| aligned(buffer, self.projection.weights.len()));
        centre.copy_from_slice(&self.projection.centre);
        weights.copy_from_slice(&self.projection.weights);
        gradient.fill(0.0);

        let Self { output, .. } = *self;
        let intercept = self.projection.intercept;
        let spline = self.curve.spline();
        let mut jets = Jets { values, slopes, natural_slopes, knot_positions };
        let mut residual = ResidualSums::ZERO;
        let mut power_sums = spline.map_or_default(|spline| PowerSums::zeros(spline.knots()));
        let mut gram = None;
        for rows @ Rows { x, y, .. } in chunk.blocks(block_size) {
            x.scores(centre, weights, intercept, index);
            self.curve.evaluate(&index[..rows.len()], registers, &mut jets);
            let row_weights = rows.weights.filter(|_| !self.ignores_weights);
            let factors = RowFactors { by_score, by_output, roots };
            residual.add(&output.residuals(y, row_weights, intercept, [index, jets.values, jets.slopes], factors));
            x.add_gradient(centre, by_score, gradient);

            if self.matrix.as_ref().is_some_and(|products| products.of_scores) {
                (0..rows.len()).for_each(|i| roots[i] = by_output[i] / rows.count(i).max(1.0).sqrt());
            }
            if spline.is_some() {
                for i in (0..rows.len()).filter(|&i| roots[i] != 0.0) {
                    let slope = output.scale * jets.natural_slopes[i];
                    power_sums.add_row(jets.knot_positions[i], (roots[i] * slope).powi(2), by_output[i] * slope);
                }
            }
            if let Some(Products { units, .. }) = &self.matrix {
                runner.check()?;
                let jacobian = Jacobian { x, centre, units, scale: output.scale, spline, jets: &jets, factors: roots };
                gram.get_or_insert_with(|| Gram::zeros(jacobian.layout())).add_rows(&jacobian);
            }
        }
        let gradient = gradient.to_vec();
        WORKSPACE.set(workspace);
        Ok(Sums { residual, gradient, spline: power_sums, gram })
    }

    fn add(&self, total: &mut Sums, other: Sums) {
        total.residual.add(&other.residual);
        add_multiple(&mut total.gradient, 1.0, &other.gradient);
        total.spline.add(&other.spline);
        if let (Some(total), Some(other)) = (&mut total.gram, &other.gram) {
            total.add(other);
        }
    }
}

impl Pass<'_> {
    /// The matrix that this pass requested, from its `sums`.
    pub fn take_matrix(&self, sums: &mut Sums) -> Symmetric {
        let gram = sums.gram.take().expect("`sums.gram` is set when `Pass::matrix` is");
        gram.into_symmetric(self.curve.spline().map(|spline| sums.spline.normal_equations(spline.knots()).0))
    }

    /// The derivatives of the mean at each row of `x`, with a stride of `padded(layout.size())`.
    pub fn compute_jacobian(&self, x: Matrix, units: &[f64]) -> Vec<f64> {
        let index = self.projection.project_block(x);
        let [values, slopes, natural_slopes] = &mut [(); 3].map(|()| vec![0.0; index.len()]);
        let mut jets = Jets { values, slopes, natural_slopes, knot_positions: &mut Vec::new() };
        self.curve.evaluate(&index, &mut Registers::default(), &mut jets);
        let Output { scale, offset, criterion, .. } = self.output;
        let outputs: Vec<f64> = jets.values.iter().map(|value| scale * value + offset).collect();
        let factors = &criterion.terms(&outputs, &[]).slope;
        let centre = &self.projection.centre;
        Jacobian { x, centre, units, scale, spline: self.curve.spline(), jets: &jets, factors }.to_dense()
    }
}
