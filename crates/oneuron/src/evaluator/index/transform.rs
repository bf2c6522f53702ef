//! The coordinates that solvers work in: inputs centred, scaled and whitened, and the target standardised.
//!
//! The transform is applied to the weights, never to a copy of X. It makes a fit independent of units, and it excludes
//! the directions that the data do not determine, so that the solution has minimum norm over standardised columns.

use std::borrow::Cow;

use oneuron_kernels::{Criterion, Output, Symmetric, padded};

use super::whitening::{Whitening, passes_whiteness_test};
use super::{Curve, Parameters, Pass, Products};
use crate::data::{Column, Projection, Source};
use crate::math::vector::{dot, gather_entries, pad_with_zeros, scale_vector, subtract_mean};
use crate::model::Free;
use crate::{Activation, Model, Result, Runner};

/// In a sample, a column whose `support` is below this number of rows does not determine its weight.
const MIN_SUPPORT: f64 = 8.0;
/// For d > `LARGE_COLUMN_COUNT` and fewer than d²/32 rows, the correlation matrix costs more than the fit.
const LARGE_COLUMN_COUNT: usize = 768;
/// With at least this many rows per column, spurious correlations are too weak to justify whitening.
const AMPLE_ROWS_PER_COLUMN: usize = 32;
/// The whiteness pretest uses max(column count + `PRETEST_EXTRA_ROWS`, `MIN_PRETEST_ROWS`) rows.
const PRETEST_EXTRA_ROWS: usize = 256;
const MIN_PRETEST_ROWS: usize = 384;

#[derive(Clone)]
pub(crate) struct ParameterTransform {
    pub columns: Vec<Column>,
    pub target: Column,
    /// Subtracted from each row. Padded.
    pub centre: Vec<f64>,
    /// The factor on each centred column, or 0 for a column that is left out. Padded.
    pub units: Vec<f64>,
    pub whitening: Option<Whitening>,
    pub target_centre: f64,
    pub target_unit: f64,
    /// Whether it was computed from a sample of the rows.
    is_from_sample: bool,
}

impl ParameterTransform {
    /// The standardizing transform of `source`, which is a sample if `is_sample`. It has one weight per column.
    pub fn standard(source: &Source, free: Free, is_sample: bool, runner: &Runner) -> Result<Self> {
        let d = source.column_count();
        let [input_rounding, target_rounding] = source.rounding;
        let mut columns = source.summarise_columns(runner)?;
        let target = columns.remove(d);
        let target_is_constant = target.is_constant(target_rounding);
        let mut centre = vec![0.0; padded(d)];
        let mut units = vec![0.0; padded(d)];
        for (j, column) in columns.iter().enumerate() {
            let is_redundant = target_is_constant && (free.intercept || free.offset);
            let is_usable = if column.is_constant(input_rounding) {
                // A constant column can replace a fixed intercept.
                !free.intercept && column.root_mean_square() > 1e-300
            } else {
                !is_sample || column.support >= MIN_SUPPORT
            };
            if free.intercept {
                centre[j] = column.mean;
            }
            if is_usable && !is_redundant {
                units[j] = if free.intercept { column.standard_deviation } else { column.root_mean_square() }.recip();
            }
        }
        let target_size = if target_is_constant { target.root_mean_square() } else { target.standard_deviation };
        let target_unit = if target_size > 1e-300 { target_size.recip() } else { 1.0 };
        let target_centre = if free.offset { target.mean } else { 0.0 };
        Ok(Self {
            columns,
            target,
            centre,
            units,
            whitening: None,
            target_centre,
            target_unit,
            is_from_sample: is_sample,
        })
    }

    /// Adds whitening of the columns of `source`, if the benefit justifies the cost.
    pub fn whiten_if_beneficial(mut self, source: &Source, runner: &Runner) -> Result<Self> {
        let n = source.row_count();
        let d = source.column_count();
        if d > LARGE_COLUMN_COUNT && d * d > AMPLE_ROWS_PER_COLUMN * n || !source.is_dense_enough() {
            return Ok(self);
        }
        // With many rows per column, a small sample can show that the columns are already white.
        let sample = source.thin_rows((d + PRETEST_EXTRA_ROWS).max(MIN_PRETEST_ROWS));
        let has_ample_rows = self.is_from_sample || n >= AMPLE_ROWS_PER_COLUMN * d;
        let should_pretest =
            has_ample_rows && 4 * sample.row_count() <= n && sample.row_count() > d + PRETEST_EXTRA_ROWS / 2;
        if should_pretest && passes_whiteness_test(&self.compute_correlation(&sample, runner)?, sample.row_count()) {
            return Ok(self);
        }
        // Whitening by a sample's spurious correlations would introduce them into the full data.
        let correlation = self.compute_correlation(source, runner)?;
        if !(self.is_from_sample && passes_whiteness_test(&correlation, n)) {
            self.whitening = Whitening::new(correlation, &self.compute_rounding_errors(source));
        }
        Ok(self)
    }

    /// Adds whitening regardless of its cost and benefit.
    pub fn whiten(mut self, source: &Source, runner: &Runner) -> Result<Self> {
        self.whitening =
            Whitening::new(self.compute_correlation(source, runner)?, &self.compute_rounding_errors(source));
        Ok(self)
    }

    /// The identity transform, for `d` columns that are already white.
    pub fn identity(d: usize) -> Self {
        let white = Column { mean: 0.0, standard_deviation: 1.0, support: f64::INFINITY };
        Self {
            columns: vec![white; d],
            target: white,
            centre: vec![0.0; padded(d)],
            units: (0..padded(d)).map(|j| f64::from(j < d)).collect(),
            whitening: None,
            target_centre: 0.0,
            target_unit: 1.0,
            is_from_sample: false,
        }
    }

    /// The transform restricted to `columns`, with no whitening.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let centre = pad_with_zeros(&gather_entries(&self.centre, columns));
        let units = pad_with_zeros(&gather_entries(&self.units, columns));
        Self { columns: gather_entries(&self.columns, columns), centre, units, whitening: None, ..*self }
    }

    /// The same, but with the weights in the units of the data.
    pub fn unscaled(self) -> Self {
        Self { units: self.units.iter().map(|&unit| f64::from(unit > 0.0)).collect(), whitening: None, ..self }
    }

    /// The same, but with the principal components of the columns as the basis.
    pub fn to_principal_components(&self, source: &Source, runner: &Runner) -> Result<Self> {
        let whitening = match &self.whitening {
            Some(existing) if existing.is_principal => Some(existing.clone()),
            _ => Whitening::from_eigenvectors(
                self.compute_correlation(source, runner)?,
                &self.compute_rounding_errors(source),
            ),
        };
        Ok(Self { whitening, ..self.clone() })
    }

    /// Estimates the transform of all rows from this complete transform of a sample of `row_count` rows.
    ///
    /// If the columns are white, the sample's errors in their means and spreads would double the excess loss that each
    /// pass leaves. So means are shrunk toward 0 and spreads toward one another, by James and Stein's rule.
    pub fn shrink_moments(mut self, row_count: usize) -> Self {
        if self.whitening.is_some() {
            return self;
        }
        let d = self.columns.len();
        let compute_shrinkage = |values: &[f64], variance: f64| {
            (d.saturating_sub(3) as f64 * variance / dot(values, values).max(f64::MIN_POSITIVE)).min(1.0)
        };
        let means: Vec<f64> = self.centre.iter().zip(&self.units).map(|(mean, unit)| mean * unit).collect();
        self.centre = scale_vector(1.0 - compute_shrinkage(&means, 1.0 / row_count as f64), &self.centre);
        let logarithms = subtract_mean(&self.units[..d].iter().map(|unit| unit.ln()).collect::<Vec<_>>());
        let shrinkage = compute_shrinkage(&logarithms, 0.5 / row_count as f64);
        for (unit, logarithm) in self.units.iter_mut().zip(logarithms) {
            *unit *= (-shrinkage * logarithm).exp();
        }
        self
    }

    /// The rounding error of an entry in each standardised column.
    fn compute_rounding_errors(&self, source: &Source) -> Vec<f64> {
        self.columns
            .iter()
            .zip(&self.units)
            .map(|(column, unit)| source.rounding[0] * column.root_mean_square() * unit)
            .collect()
    }

    /// The mean products of the standardised columns: the curvature of a linear fit.
    fn compute_correlation(&self, source: &Source, runner: &Runner) -> Result<Symmetric> {
        let pass = Pass {
            projection: Projection {
                centre: self.centre.clone(),
                weights: vec![0.0; self.centre.len()],
                intercept: 0.0,
            },
            curve: Curve::Formula(Cow::Owned(Activation::from_function(None))),
            output: self.build_output(1.0, 0.0, Criterion::Squared),
            matrix: Some(Products { units: (&self.units).into(), of_scores: false }),
            ignores_weights: true,
        };
        let mut sums = source.reduce(&pass, runner)?;
        let products = pass.take_matrix(&mut sums);
        let inverse_row_count = sums.residual.weight.recip();
        Ok(Symmetric::from_fn(source.column_count(), |i, j| products[(i, j)] * inverse_row_count))
    }

    pub fn spreads(&self) -> Vec<f64> {
        self.columns.iter().map(|column| column.standard_deviation).collect()
    }

    /// The number of weights in the solver's coordinates.
    pub fn dimension(&self) -> usize {
        self.whitening.as_ref().map_or(self.columns.len(), |whitening| whitening.basis.count())
    }

    /// The number of independent columns, as far as it is known.
    pub fn rank(&self) -> usize {
        self.dimension().min(self.units.iter().filter(|&&unit| unit > 0.0).count())
    }

    /// The columns that are linear combinations of one another, as far as they are known.
    pub fn collinear_columns(&self) -> &[usize] {
        self.whitening.as_ref().map_or(&[], |whitening| &whitening.collinear)
    }

    /// Whether this sample's transform is valid for all rows: it has full rank, and the target is not rare.
    pub fn is_complete(&self) -> bool {
        self.rank() == self.columns.len() && !self.is_target_rare()
    }

    pub fn is_target_rare(&self) -> bool {
        self.target.support < MIN_SUPPORT
    }

    /// The map from σ to a residual.
    pub fn build_output(&self, scale: f64, offset: f64, criterion: Criterion) -> Output {
        let target_mean = if criterion.is_bounded() { 0.0 } else { self.target.mean };
        let target_unit = self.target_unit;
        let offset = offset + (self.target_centre - target_mean) * target_unit;
        Output { scale, offset, target_mean, target_unit, criterion: criterion.scaled(target_unit) }
    }

    /// The linear predictor for a solver's `weights` and `intercept`.
    pub fn build_projection(&self, weights: &[f64], intercept: f64) -> Projection {
        Projection { centre: self.centre.clone(), weights: self.to_raw_weights(weights), intercept }
    }

    /// The padded weights of the columns as they are stored.
    pub fn to_raw_weights(&self, weights: &[f64]) -> Vec<f64> {
        let mut raw = Vec::with_capacity(self.units.len());
        match &self.whitening {
            Some(whitening) => raw.extend(whitening.basis.combine(weights)),
            None => raw.extend(weights),
        }
        raw.resize(self.units.len(), 0.0);
        raw.iter_mut().zip(&self.units).for_each(|(weight, unit)| *weight *= unit);
        raw
    }

    /// The squared norm of the `raw` weights over the standardised columns.
    pub fn compute_standardized_squared_norm(&self, raw: &[f64]) -> f64 {
        raw.iter().zip(&self.units).filter(|pair| *pair.1 > 0.0).map(|(weight, unit)| (weight / unit).powi(2)).sum()
    }

    /// The gradient by a solver's weights, from the gradient by the raw ones.
    pub fn to_solver_gradient(&self, raw: &[f64]) -> Vec<f64> {
        let units = &self.units[..self.columns.len()];
        let standard: Vec<f64> = raw.iter().zip(units).map(|(entry, unit)| entry * unit).collect();
        match &self.whitening {
            Some(whitening) => whitening.basis.project(&standard),
            None => standard,
        }
    }

    /// The neuron in the units of the data, with no names.
    pub fn build_model(&self, parameters: Parameters, activation: &Activation) -> Model {
        let mut coef = self.to_raw_weights(parameters.weights);
        coef.truncate(self.columns.len());
        Model {
            intercept: parameters.intercept - dot(&coef, &self.centre),
            scale: parameters.scale / self.target_unit,
            offset: parameters.offset / self.target_unit + self.target_centre,
            ..Model::without_features(activation, coef)
        }
    }

    /// The point that predicts as `model` does.
    pub fn model_to_point(&self, model: &Model) -> Vec<f64> {
        let intercept = self.to_solver_intercept(&model.coef, model.intercept);
        let scale = model.scale * self.target_unit;
        let offset = (model.offset - self.target_centre) * self.target_unit;
        Parameters::new(&self.to_solver_weights(&model.coef), intercept, scale, offset).pack()
    }

    /// A solver's weights for `coef`, which is in the units of the data.
    pub fn to_solver_weights(&self, coef: &[f64]) -> Vec<f64> {
        let standardised = |(weight, &unit): (&f64, &f64)| if unit > 0.0 { weight / unit } else { 0.0 };
        let standard: Vec<f64> = coef.iter().zip(&self.units).map(standardised).collect();
        match &self.whitening {
            Some(whitening) => whitening.to_coordinates(&standard),
            None => standard,
        }
    }

    /// A solver's intercept for `coef` and `intercept`, which are in the units of the data.
    pub fn to_solver_intercept(&self, coef: &[f64], intercept: f64) -> f64 {
        intercept + dot(coef, &self.centre)
    }
}
