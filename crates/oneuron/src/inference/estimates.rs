//! The reported quantities with their errors, before they take their public form.

use super::{Errors, Inference, Parameter};
use crate::Result;
use crate::error::NoErrors;
use crate::math::order::quantile;
use crate::math::vector::{all_finite, dot, safe_norm, scale_vector, subtract_mean};
use crate::model::Uncertainty;

/// The covariance of more quantities than this is not listed.
const MAX_COVARIANCE_SIZE: usize = 1000;

pub(crate) struct Estimates {
    pub quantities: Vec<QuantityEstimate>,
    pub uncertainty: Uncertainty,
    pub is_profiled: bool,
    /// The increase in the deviance at the limit of a profile interval. `None` for sandwich errors.
    pub profile_deviance: Option<f64>,
}

pub(crate) struct QuantityEstimate {
    pub name: String,
    pub estimate: f64,
    /// The independent components of its error, which are the same components for every quantity.
    pub deviations: Option<Vec<f64>>,
    pub interval: Option<[f64; 2]>,
}

impl QuantityEstimate {
    /// With an interval of `critical_value` standard errors to either side or, if it `is_log`, one on a log scale with
    /// the same slope at the estimate.
    pub(super) fn with_linear_interval(
        name: String,
        estimate: f64,
        deviations: Option<Vec<f64>>,
        critical_value: f64,
        is_log: bool,
    ) -> Self {
        let margin = deviations.as_deref().map(|components| critical_value * safe_norm(components));
        let shift = |change: f64| if is_log { estimate * (change / estimate).exp() } else { estimate + change };
        Self { name, estimate, deviations, interval: margin.map(|margin| [-margin, margin].map(shift)) }
    }

    fn into_parameter(self) -> Parameter {
        let [low, high] = [0, 1].map(|end| self.interval.map(|ends| ends[end]));
        let stderr = self.deviations.as_deref().map(safe_norm);
        Parameter { name: self.name, estimate: self.estimate, stderr, low, high }
    }
}

impl Estimates {
    /// Keeps the quantities that are `reported`.
    pub(super) fn retain(&mut self, reported: &[(String, f64)]) {
        self.quantities.retain(|quantity| reported.iter().any(|(name, _)| *name == quantity.name));
    }

    /// Replaces the errors and the intervals by those of the bootstrap `replicates`. Each holds every quantity, or is
    /// `None` if its refit failed.
    pub fn apply_replicates(&mut self, replicates: &[Option<Vec<f64>>], level: f64) -> Result<()> {
        let refits: Vec<&Vec<f64>> = replicates.iter().flatten().collect();
        if 2 * refits.len() < replicates.len() {
            return Err(NoErrors::TooFewRows.into());
        }
        let count = refits.len() as f64;
        let tail = 0.5 * (1.0 - level);
        for (k, quantity) in self.quantities.iter_mut().enumerate().filter(|(_, it)| it.deviations.is_some()) {
            let values: Vec<f64> = refits.iter().map(|refit| refit[k]).collect();
            let percentile = |probability: f64| {
                let rank = (probability * count).clamp(0.5, count - 0.5);
                quantile(values.iter().map(|&value| (value, 1.0)).collect(), rank).unwrap_or(f64::NAN)
            };
            quantity.interval = Some([percentile(tail), percentile(1.0 - tail)]);
            let changes: Vec<f64> = values.iter().map(|value| value - quantity.estimate).collect();
            quantity.deviations =
                Some(scale_vector((count - 1.0).sqrt().recip(), &subtract_mean(&changes))).filter(|it| all_finite(it));
        }
        Ok(())
    }

    pub fn into_inference(self, errors: Errors, level: f64) -> (Inference, Uncertainty) {
        let Self { quantities, uncertainty, is_profiled, .. } = self;
        let entry = |a: &QuantityEstimate, b: &QuantityEstimate| {
            Some(dot(a.deviations.as_ref()?, b.deviations.as_ref()?) + 0.0)
        };
        let listed = if quantities.len() <= MAX_COVARIANCE_SIZE { &quantities[..] } else { &[] };
        let covariance = listed.iter().map(|a| listed.iter().map(|b| entry(a, b)).collect()).collect();
        let parameters = quantities.into_iter().map(QuantityEstimate::into_parameter).collect();
        (Inference { errors, level, is_profiled, parameters, covariance }, uncertainty)
    }
}
