//! The centre and the unit of each axis and of the target, in which natural parameters are of order 1.

use oneuron_kernels::{Criterion, Output};

use crate::data::{Column, ColumnRange, Projection, Source};
use crate::model::form::{TermLayout, Translation};
use crate::{Error, Result, Runner};

#[derive(Clone)]
pub(crate) struct Standardization {
    pub axes: Vec<Column>,
    pub centre: Vec<f64>,
    /// The factor on each centred axis.
    pub units: Vec<f64>,
    pub target: Column,
    pub target_unit: f64,
    /// The range of the linear predictor's column, if it has only one.
    pub span: Option<ColumnRange>,
}

impl Standardization {
    pub fn new(layout: &TermLayout, source: &Source, runner: &Runner) -> Result<Self> {
        let mut axes = source.summarise_columns(runner)?;
        let target = axes.remove(source.column_count());
        let span = layout.sole_column().map(|column| source.compute_column_range(column, runner)).transpose()?;
        if let Some((column, span)) = layout.log_of.zip(span) {
            if span.least < 0.0 || span.greatest == 0.0 {
                let advice = "this curve takes doses that are positive or 0, and not their logarithms";
                return Err(Error::NoLogarithm { column: source.column_name(column), value: span.least, advice });
            }
            // Doses are assumed to be roughly uniform on a log scale.
            let [low, high] = [span.least_positive, span.greatest].map(f64::ln);
            axes.push(Column {
                mean: low.midpoint(high),
                standard_deviation: (high - low) / 12_f64.sqrt(),
                ..axes[column]
            });
        }
        let compute_unit = |column: &Column, rounding: f64| {
            let size = if column.is_constant(rounding) { column.root_mean_square() } else { column.standard_deviation };
            if size > 1e-300 { size.recip() } else { 1.0 }
        };
        Ok(Self {
            centre: axes.iter().map(|axis| axis.mean).collect(),
            units: axes.iter().map(|axis| compute_unit(axis, source.rounding[0])).collect(),
            target_unit: compute_unit(&target, source.rounding[1]),
            axes,
            target,
            span,
        })
    }

    /// The standardization with this `centre` and these `units` for the inputs, and the identity for the target.
    pub fn from_inputs(centre: Vec<f64>, units: Vec<f64>) -> Self {
        let target = Column { mean: 0.0, standard_deviation: 1.0, support: f64::INFINITY };
        Self { axes: vec![target; centre.len()], centre, units, target, target_unit: 1.0, span: None }
    }

    /// The linear predictor with coefficients `coef`, which is 0 at the centre.
    pub fn build_projection(&self, coef: &[f64]) -> Projection {
        Projection { intercept: 0.0, ..Projection::new(coef, 0.0).with_centre(&self.centre[..coef.len()]) }
    }

    /// The minimum and the maximum finite value on `axis`, if its column is the only input.
    pub fn get_axis_range(&self, layout: &TermLayout, axis: usize) -> Option<[f64; 2]> {
        let ColumnRange { least, least_positive, greatest } =
            self.span.filter(|_| layout.sole_column() == Some(layout.column(axis)))?;
        Some(if axis < layout.columns { [least, greatest] } else { [least_positive.ln(), greatest.ln()] })
    }

    /// The centre of each weight's axis, at that weight's index among the natural parameters.
    pub fn compute_weight_centres(&self, layout: &TermLayout) -> Vec<f64> {
        let mut centres = vec![0.0; layout.parameter_count()];
        for term in &layout.terms {
            term.weights().zip(&term.axes).for_each(|(k, &axis)| centres[k] = self.centre[axis]);
        }
        centres
    }

    /// The factor on the sum of the terms. A logarithm or a logit needs none.
    pub fn unit_of_sum(&self, layout: &TermLayout) -> f64 {
        if layout.outer.is_some() { 1.0 } else { self.target_unit }
    }

    /// The factor on each natural parameter.
    pub fn compute_factors(&self, layout: &TermLayout) -> Vec<f64> {
        let unit = self.unit_of_sum(layout);
        let mut factors = vec![1.0; layout.parameter_count()];
        for term in &layout.terms {
            term.weights().zip(&term.axes).for_each(|(k, &axis)| factors[k] = self.units[axis].recip());
            // The parameters that have the units of the sum.
            let scaled_indices = match term.translation {
                Translation::Offset => term.weights().start..term.scale(),
                Translation::Link => term.shapes(),
                Translation::Own | Translation::Scale => term.scale()..term.scale() + 1,
            };
            scaled_indices.for_each(|k| factors[k] *= unit);
        }
        factors[layout.offset_index()] = unit;
        factors
    }

    /// The map from the sum of the terms to a residual, given `offset` in the units of the data. Under an outer link,
    /// it maps the mean instead.
    pub fn build_output(&self, layout: &TermLayout, offset: f64, criterion: Criterion) -> Output {
        let target_mean = if criterion.is_bounded() { 0.0 } else { self.target.mean };
        let target_unit = self.target_unit;
        let [scale, offset] =
            if layout.outer.is_some() { [target_unit, 0.0] } else { [1.0, (offset - target_mean) * target_unit] };
        Output { scale, offset, target_mean, target_unit, criterion: criterion.scaled(target_unit) }
    }
}
