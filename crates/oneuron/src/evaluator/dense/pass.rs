//! One read of X for any number of terms: their sum, the loss, and the products of the derivatives.

use std::borrow::Cow;
use std::cell::Cell;

use oneuron_kernels::{Matrix, Output, Registers, ResidualSums, RowFactors, Spline, Symmetric, Tail, aligned, padded};
use serde::{Deserialize, Serialize};

use super::collapsing::TermInput;
use crate::data::{Chunk, Cost, Reduction, Rows, split_into_blocks, write_log_doses};
use crate::evaluator::Predictor;
use crate::math::vector::add_multiple;
use crate::model::form::{TermForm, TermLayout};
use crate::{Result, Runner};

/// The terms and the parameter values for one pass over the rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct TermsPass<'a> {
    pub layout: Cow<'a, TermLayout>,
    pub centre: Cow<'a, [f64]>,
    pub units: Cow<'a, [f64]>,
    /// Whether each term is in the sum.
    pub present: Cow<'a, [bool]>,
    /// For the centred and scaled axes and target. The offset is in the output.
    pub natural: Vec<f64>,
    /// The one axis of each term, if the layout is a collapsed one. Otherwise the axes are the columns.
    pub inputs: Vec<TermInput>,
    pub output: Output,
    /// Whether each row of the Jacobian is multiplied by its residual, for the sandwich covariance.
    pub of_scores: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TermSums {
    /// Its extent is that of the first term's linear predictor.
    pub residual: ResidualSums,
    /// The Gauss-Newton matrix of the natural parameters, with their gradient as one more row.
    pub products: Symmetric,
    /// For each of the pass's `inputs` that combines columns, the gradient by its coefficients.
    pub input_gradients: Vec<Vec<f64>>,
}

/// Reusable buffers for a block of rows. Each per-row vector has length `stride`.
#[derive(Default)]
struct Workspace {
    axes: Vec<f64>,
    jacobian: Vec<f64>,
    by_row: [Vec<f64>; 7],
    registers: Registers,
}

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

/// The model's intermediate values on a block of rows.
struct Block<'a> {
    rows: usize,
    stride: usize,
    axes: &'a mut [f64],
    /// A column for each natural parameter, and one for the residuals.
    jacobian: &'a mut [f64],
    /// The first term's linear predictor, and the sum of the terms.
    index: &'a mut [f64],
    sum: &'a mut [f64],
    /// Under an outer link, the sum is replaced by the mean, and these are the derivatives of the output by the sum.
    gains: &'a mut [f64],
    scratch: [&'a mut [f64]; 4],
}

impl TermsPass<'_> {
    /// Evaluates the terms on `x` and passes the block to `callback`. The weights' Jacobian columns are not yet filled.
    fn with_block<T>(&self, x: Matrix, callback: impl FnOnce(&mut Block) -> T) -> T {
        let rows = x.rows();
        let stride = padded(rows);
        let mut workspace = WORKSPACE.take();
        let Workspace { axes, jacobian, by_row, registers } = &mut workspace;
        let [index, sum, gains, scratch @ ..] = by_row.each_mut().map(|buffer| aligned(buffer, stride));
        let axes = aligned(axes, self.layout.axis_count() * stride);
        let jacobian = aligned(jacobian, (self.layout.parameter_count() + 1) * stride);
        self.write_axes(x, axes, stride);
        sum.fill(0.0);
        let mut block = Block { rows, stride, axes, jacobian, index, sum, gains, scratch };
        for (term, &is_present) in self.layout.terms.iter().zip(&*self.present).rev() {
            if is_present {
                self.add_term(term, &mut block, registers);
            }
        }
        if let Some(loss) = self.layout.outer {
            for (sum, gain) in block.sum[..rows].iter_mut().zip(&mut *block.gains) {
                *sum = loss.to_mean(*sum + self.natural[self.layout.offset_index()]);
                *gain = self.output.scale * loss.compute_mean_derivative(*sum);
            }
        }
        let result = callback(&mut block);
        WORKSPACE.set(workspace);
        result
    }

    fn write_axes(&self, x: Matrix, axes: &mut [f64], stride: usize) {
        if !self.inputs.is_empty() {
            return self.inputs.iter().zip(axes.chunks_mut(stride)).for_each(|(input, axis)| input.write(x, axis));
        }
        x.copy_columns(axes, stride);
        if let Some(column) = self.layout.log_of {
            let (columns, logs) = axes.split_at_mut(x.columns() * stride);
            write_log_doses(&columns[column * stride..][..x.rows()], logs);
        }
        for ((axis, centre), unit) in axes.chunks_mut(stride).zip(&*self.centre).zip(&*self.units) {
            axis[..x.rows()].iter_mut().for_each(|value| *value = (*value - centre) * unit);
        }
    }

    /// Adds a term to the sum, and writes σ, σ′ and the derivatives by the shapes to its columns.
    fn add_term(&self, term: &TermForm, block: &mut Block, registers: &mut Registers) {
        let Block { rows, stride, .. } = *block;
        let index = &mut block.index[..rows];
        index.fill(self.natural[term.intercept()]);
        for (k, &axis) in term.weights().zip(&term.axes) {
            add_multiple(index, self.natural[k], &block.axes[axis * stride..]);
        }
        let shapes = &self.natural[term.shapes()];
        let (slopes, rest) = block.jacobian[term.intercept() * stride..].split_at_mut(stride);
        let (values, by_shapes) = rest.split_at_mut(stride);
        if let Some(link) = &term.link {
            let spline = Spline::new(link.knots.clone(), shapes.into(), [Tail::TANGENT; 2]);
            let spline = spline.expect("the term has a shape for each B-spline");
            by_shapes[..shapes.len() * stride].fill(0.0);
            for (i, &z) in index.iter().enumerate() {
                let (position, [value, slope, _]) = spline.locate(z);
                values[i] = value;
                slopes[i] = slope;
                let (first, basis) = link.knots.basis(position);
                (first..).zip(basis).for_each(|(k, value)| by_shapes[k * stride + i] = value);
            }
        } else {
            term.activation.evaluate_family(index, shapes, None, registers, [values, slopes]);
            for (shape_index, by_shape) in by_shapes.chunks_mut(stride).take(shapes.len()).enumerate() {
                term.activation.evaluate_family(
                    index,
                    shapes,
                    Some(shape_index),
                    registers,
                    [block.scratch[0], by_shape],
                );
            }
        }
        add_multiple(block.sum, self.natural[term.scale()], &values[..rows]);
    }

    /// Finishes the Jacobian, with each row times its factor.
    fn write_jacobian(&self, jacobian: &mut [f64], axes: &[f64], stride: usize, factors: &[f64]) {
        for (term, &is_present) in self.layout.terms.iter().zip(&*self.present) {
            let columns = &mut jacobian[term.natural_range().start * stride..term.natural_range().end * stride];
            if !is_present {
                columns.fill(0.0);
                continue;
            }
            let (by_weights, others) = columns.split_at_mut(term.axes.len() * stride);
            for (k, column) in (term.intercept()..).zip(others.chunks_mut(stride)) {
                let scale = if k == term.scale() { 1.0 } else { self.natural[term.scale()] };
                // A row of weight 0 contributes 0, even if its terms are not finite.
                for (entry, &factor) in column.iter_mut().zip(factors) {
                    *entry = if factor == 0.0 { 0.0 } else { *entry * scale * factor };
                }
            }
            for (column, &axis) in by_weights.chunks_mut(stride).zip(&term.axes) {
                for ((entry, slope), input) in
                    column[..factors.len()].iter_mut().zip(&*others).zip(&axes[axis * stride..])
                {
                    *entry = slope * input;
                }
            }
        }
        jacobian[self.layout.offset_index() * stride..][..factors.len()].copy_from_slice(factors);
    }

    /// The output at each row of `x`, and its derivative by each natural parameter.
    pub fn compute_outputs_and_jacobian(&self, x: Matrix) -> (Vec<f64>, Vec<Vec<f64>>) {
        self.with_block(x, |block| {
            let mut factors = vec![1.0; block.rows];
            self.apply_gains(&mut factors, block.gains);
            self.write_jacobian(block.jacobian, block.axes, block.stride, &factors);
            let columns = block.jacobian.chunks(block.stride).take(self.layout.parameter_count());
            (self.compute_block_outputs(block), columns.map(|column| column[..block.rows].to_vec()).collect())
        })
    }

    /// The projection of each centred row of `x` on `direction`, which has an entry for each axis of `term`.
    pub fn project_rows(&self, x: Matrix, term: &TermForm, direction: &[f64]) -> Vec<f64> {
        let stride = padded(x.rows());
        let mut axes = vec![0.0; self.layout.axis_count() * stride];
        self.write_axes(x, &mut axes, stride);
        let mut projections = vec![0.0; x.rows()];
        for (&axis, weight) in term.axes.iter().zip(direction) {
            add_multiple(&mut projections, weight / self.units[axis], &axes[axis * stride..]);
        }
        projections
    }

    fn add_input_gradients(&self, x: Matrix, block: &mut Block, gradients: &mut [Vec<f64>]) {
        let Block { rows, stride, .. } = *block;
        let residuals = &block.jacobian[self.layout.parameter_count() * stride..][..rows];
        for ((input, term), gradient) in self.inputs.iter().zip(&self.layout.terms).zip(gradients) {
            let TermInput::Combination(projection) = input else { continue };
            let slopes = &block.jacobian[term.intercept() * stride..];
            let factors = &mut *block.scratch[0];
            factors.fill(0.0);
            (0..rows).for_each(|i| factors[i] = slopes[i] * residuals[i]);
            x.add_gradient(&projection.centre, factors, gradient);
        }
    }

    fn compute_block_outputs(&self, block: &Block) -> Vec<f64> {
        block.sum[..block.rows].iter().map(|sum| self.output.scale * sum + self.output.offset).collect()
    }

    fn apply_gains(&self, factors: &mut [f64], gains: &[f64]) {
        if self.layout.outer.is_some() {
            factors.iter_mut().zip(gains).filter(|pair| *pair.0 != 0.0).for_each(|(factor, gain)| *factor *= gain);
        }
    }

    /// The residual sums of a block. Writes each row's derivative by the output, and its factor in the Gram sums, to
    /// the last two `scratch` buffers.
    fn sum_residuals(&self, rows: Rows, block: &mut Block) -> ResidualSums {
        let [zero_slopes, by_score, by_output, roots] = &mut block.scratch;
        zero_slopes.fill(0.0);
        let factors = RowFactors { by_score, by_output, roots };
        self.output.residuals(rows.y, rows.weights, 0.0, [&*block.index, &*block.sum, &**zero_slopes], factors)
    }

    /// The working residual and working weight of each row, as in iteratively reweighted least squares.
    pub fn compute_working_residuals(&self, all_rows: Rows) -> [Vec<f64>; 2] {
        /// The largest working residual on a log or logit scale, however improbable the target is.
        const MAX_WORKING_RESIDUAL: f64 = 1e3;
        /// The minimum working weight relative to the row's weight, so that saturated rows still determine a link.
        const MIN_RELATIVE_WEIGHT: f64 = 1e-10;
        let max_residual = if self.layout.outer.is_some() { MAX_WORKING_RESIDUAL } else { f64::INFINITY };
        let mut residuals = Vec::with_capacity(all_rows.len());
        let mut weights = Vec::with_capacity(all_rows.len());
        for rows in split_into_blocks(0..all_rows.len(), Symmetric::GRAM_ROWS).map(|rows| all_rows.block(rows)) {
            self.with_block(rows.x, |block| {
                self.sum_residuals(rows, block);
                let [.., slopes, roots] = &mut block.scratch;
                self.apply_gains(slopes, block.gains);
                self.apply_gains(roots, block.gains);
                for (row, (slope, root)) in slopes.iter().zip(&roots[..rows.len()]).enumerate() {
                    let weight =
                        (root * root).max(slope.abs() / max_residual).max(MIN_RELATIVE_WEIGHT * rows.weight(row));
                    residuals.push(if weight > 0.0 { -slope / weight } else { 0.0 });
                    weights.push(weight);
                }
            });
        }
        [residuals, weights]
    }
}

impl Reduction for TermsPass<'_> {
    const NAME: &'static str = "terms";

    type Sums = TermSums;

    fn cost(&self, x: &Matrix) -> Cost {
        let size = self.layout.parameter_count();
        Cost { row_work: x.columns() + 16 * size + size * size / 8, memory: size * size }
    }

    fn of_chunk(&self, chunk: Chunk, runner: &Runner) -> Result<TermSums> {
        let size = self.layout.parameter_count();
        let input_gradients = self.inputs.iter().map(TermInput::new_gradient).collect();
        let mut sums = TermSums { residual: ResidualSums::ZERO, products: Symmetric::zeros(size + 1), input_gradients };
        let block_size = if self.inputs.is_empty() { Symmetric::GRAM_ROWS } else { chunk.cached_rows() };
        for rows in chunk.blocks(block_size) {
            runner.check()?;
            self.with_block(rows.x, |block| {
                let Block { rows: row_count, stride, .. } = *block;
                sums.residual.add(&self.sum_residuals(rows, block));
                let [.., by_output, roots] = &mut block.scratch;
                for ((residual, slope), &root) in
                    block.jacobian[size * stride..].iter_mut().zip(&**by_output).zip(&**roots)
                {
                    *residual = if root == 0.0 { 0.0 } else { slope / root };
                }
                if self.of_scores {
                    (0..row_count).for_each(|i| roots[i] = by_output[i] / rows.count(i).max(1.0).sqrt());
                }
                self.apply_gains(roots, block.gains);
                self.write_jacobian(block.jacobian, block.axes, stride, &roots[..row_count]);
                sums.products.add_products(block.jacobian, stride, row_count);
                self.add_input_gradients(rows.x, block, &mut sums.input_gradients);
            });
        }
        Ok(sums)
    }

    fn add(&self, total: &mut TermSums, other: TermSums) {
        total.residual.add(&other.residual);
        total.products.add(&other.products);
        for (total, other) in total.input_gradients.iter_mut().zip(&other.input_gradients) {
            add_multiple(total, 1.0, other);
        }
    }
}

impl Predictor for TermsPass<'_> {
    const RESIDUALS_NAME: &'static str = "dense residuals";

    fn output(&self) -> Output {
        self.output
    }

    fn compute_outputs(&self, x: Matrix) -> Vec<f64> {
        self.with_block(x, |block| self.compute_block_outputs(block))
    }
}
