//! Intervals for the mean at a row, and for a new observation there.

use oneuron_kernels::{Basis, Criterion, Matrix, Order, Symmetric, padded};
use serde::Serialize;

use super::{compute_critical_value, index};
use crate::data::{Inputs, split_into_blocks};
use crate::error::{NoErrors, ensure};
use crate::evaluator::dense::{Parameterization, Standardization};
use crate::math::vector::{add_scaled, all_finite, dot, pad_with_zeros};
use crate::model::{Guard, Loss, Uncertainty};
use crate::{Error, Model, Result, Runner};

/// The prediction at one row, with its intervals.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Band {
    /// The prediction.
    pub prediction: f64,
    /// The lower end of the interval for the true mean.
    pub mean_low: f64,
    /// Its upper end.
    pub mean_high: f64,
    /// The lower end of the interval for a new row of average weight.
    pub new_low: f64,
    /// Its upper end.
    pub new_high: f64,
}

impl Band {
    /// The names of the fields, in their order.
    pub const FIELDS: [&str; 5] = ["prediction", "mean_low", "mean_high", "new_low", "new_high"];

    /// The fields, in their order.
    pub fn values(self) -> [f64; 5] {
        [self.prediction, self.mean_low, self.mean_high, self.new_low, self.new_high]
    }
}

impl Model {
    /// The prediction for each row of `x`, with intervals of coverage probability `level`.
    pub fn bands<'a>(&self, x: impl Into<Inputs<'a>>, level: f64, runner: &Runner) -> Result<Vec<Band>> {
        let inputs: Inputs = x.into();
        let x = inputs.matrix();
        let uncertainty = self.uncertainty.as_ref().ok_or(NoErrors::NotInferred)?;
        let predictions = self.predict(x, runner)?;
        let critical = compute_critical_value(level, uncertainty.degrees)?;
        let form = self.build_form()?;
        let (axes, size) = match &form {
            Some(form) => (form.layout.axis_count(), form.layout.parameter_count()),
            None => (x.columns(), index::build_layout(self).size()),
        };
        let has_valid_shape = uncertainty.centre.len() == axes && uncertainty.units.len() == axes;
        ensure!(
            has_valid_shape && uncertainty.root.iter().all(|it| it.len() == size),
            "the model's standard errors do not match its parameters"
        );

        let root = Basis::from_fn(size, uncertainty.root.len(), |i, k| uncertainty.root[k][i]);
        let criterion = self.guard.map_or(Criterion::Squared, Guard::criterion);
        let parameterization = form.map(|form| {
            Parameterization::new(
                form,
                Standardization::from_inputs(uncertainty.centre.clone(), uncertainty.units.clone()),
            )
        });
        let jacobian = |x: Matrix| match &parameterization {
            Some(parameterization) => self.compute_terms_jacobian(parameterization, criterion, x),
            None => index::build_pass(self, &uncertainty.centre, criterion)
                .compute_jacobian(x, &pad_with_zeros(&uncertainty.units)),
        };
        let variances = runner.map(split_into_blocks(0..x.rows(), Symmetric::GRAM_ROWS), |rows| {
            let inputs = Inputs::with_logs(x.block(rows), &self.logs);
            Ok::<_, Error>(root.squared_lengths(&jacobian(inputs.matrix()), padded(size)))
        })?;
        let band = |(mean, variance)| uncertainty.build_band(mean, variance, critical, level);
        Ok(predictions.into_iter().zip(variances.concat()).map(band).collect())
    }

    /// The derivatives of the mean at each row of `x` by the natural parameters, in padded rows.
    fn compute_terms_jacobian(&self, parameterization: &Parameterization, criterion: Criterion, x: Matrix) -> Vec<f64> {
        let natural = parameterization.form.shift_centre(
            parameterization.form.extract_natural(self),
            1.0,
            &parameterization.coordinates.centres,
        );
        let (outputs, columns) = parameterization.build_pass(&natural, criterion).compute_outputs_and_jacobian(x);
        let stride = padded(columns.len());
        let mut rows = vec![0.0; x.rows() * stride];
        for (i, (row, slope)) in rows.chunks_mut(stride).zip(criterion.terms(&outputs, &[]).slope).enumerate() {
            row.iter_mut().zip(&columns).for_each(|(entry, column)| *entry = slope * column[i]);
        }
        rows
    }

    /// The bands at the linear predictors in `index`, on the line through the centre of the data along which the
    /// columns vary in proportion to their weights and variances.
    pub fn bands_along_index(&self, index: &[f64], level: f64, runner: &Runner) -> Result<Option<Vec<Band>>> {
        let Some(Uncertainty { centre, units, .. }) = self.uncertainty.as_ref().filter(|_| !self.activation.is_log())
        else {
            return Ok(None);
        };
        let direction: Vec<f64> = self.coef.iter().zip(units).map(|(weight, unit)| weight / unit / unit).collect();
        let central_predictor = self.intercept + dot(&self.coef, centre);
        let predictor_rate = dot(&self.coef, &direction).max(f64::MIN_POSITIVE);
        let rows: Vec<f64> = index
            .iter()
            .flat_map(|z| add_scaled(centre, (z - central_predictor) / predictor_rate, &direction))
            .collect();
        let x = Matrix::new(&rows, index.len(), centre.len(), Order::RowMajor).filter(|_| all_finite(&rows));
        // These rows are logarithms already.
        x.map(|x| Self { logs: Vec::new(), ..self.clone() }.bands(x, level, runner)).transpose()
    }
}

impl Uncertainty {
    fn build_band(&self, mean: f64, variance: f64, critical: f64, level: f64) -> Band {
        let tail = 0.5 * (1.0 - level);
        let [mean_low, mean_high] =
            [-critical, critical].map(|side| self.loss.shift_mean(mean, side * variance.sqrt()));
        let [new_low, new_high] = [-critical, critical].map(|side| self.compute_quantile(mean, variance, side, tail));
        Band { prediction: mean, mean_low, mean_high, new_low, new_high }
    }

    /// One limit of the prediction interval, with probability `tail` beyond it, at `side` standard deviations from
    /// `mean`. `variance` is the variance of `mean`.
    fn compute_quantile(&self, mean: f64, variance: f64, side: f64, tail: f64) -> f64 {
        if !self.loss.is_bounded() {
            return mean + side * (variance + self.noise).sqrt();
        }
        let size = self.size.unwrap_or(1.0);
        let dispersion = self.dispersion.unwrap_or(1.0);
        let is_integer = self.size.is_some() || self.dispersion.is_none();
        let is_binomial = self.loss == Loss::Binomial;
        if is_integer && is_binomial && size == 1.0 {
            return f64::from(mean > if side < 0.0 { 1.0 - tail } else { tail });
        }
        if is_integer && side < 0.0 && (-mean * size / dispersion).exp() > tail {
            return 0.0;
        }
        // The Cornish-Fisher quantile of a count.
        let std_dev = (dispersion * size * self.loss.compute_mean_derivative(mean) + size * size * variance).sqrt();
        let skew = dispersion * if is_binomial { 1.0 - 2.0 * mean } else { 1.0 };
        let count = size * mean + side * std_dev + skew * (side * side - 1.0) / 6.0;
        let target = if is_integer { count.round() } else { count }.max(0.0) / size;
        if is_binomial { target.min(1.0) } else { target }
    }
}
