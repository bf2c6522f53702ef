//! A loss for a given data set: its constants and its dispersion.

use oneuron_kernels::Criterion;

use super::form::Form;
use super::{Guard, Loss, Spec};
use crate::data::{Role, Source, TargetSummary};
use crate::math::order::median;
use crate::math::tails::compute_chi_square_p_value;
use crate::{Error, Result, Runner};

/// Huber's threshold in standard deviations, which keeps 95% of the efficiency of least squares on normal noise.
pub(crate) const HUBER_DEVIATIONS: f64 = 1.345;
/// The median of |N(0, 1)|.
const NORMAL_MAD: f64 = 0.674_489_750_196_081_7;
/// Before any fit, the noise is estimated as `INITIAL_NOISE_RATIO` times the robust standard deviation of
/// `NOISE_SAMPLE_ROWS` targets.
const INITIAL_NOISE_RATIO: f64 = 0.3;
const NOISE_SAMPLE_ROWS: usize = 2048;
/// The guard's floor, relative to the mean target, for a mean that could leave its range.
const RELATIVE_FLOOR: f64 = 1e-4;
/// The floor of a mean that cannot leave its range, except by underflow.
const UNDERFLOW_FLOOR: f64 = 1e-140;
/// The significance level of the overdispersion test.
const DISPERSION_LEVEL: f64 = 0.005;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Likelihood {
    /// The loss with its constants, in the units of the data. Huber's threshold is only an initial estimate.
    pub criterion: Criterion,
    pub dispersion: Dispersion,
    /// The median target or, under a bounded loss, the mean. It is 0 under the squared loss, which needs neither.
    pub typical_target: f64,
}

/// The factor φ in the variance φ·V(mean)/weight of a target, where V is 1, the mean, or mean·(1 − mean).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dispersion {
    /// It must be estimated from the residuals.
    Unknown,
    /// A lower bound from error bars, counts or trials. Real data are often overdispersed.
    AtLeast(f64),
    /// Exact, as for binary labels.
    Known(f64),
}

impl Likelihood {
    /// Ordinary least squares with unknown dispersion.
    pub const LEAST_SQUARES: Self =
        Self { criterion: Criterion::Squared, dispersion: Dispersion::Unknown, typical_target: 0.0 };

    /// Fails at the first target outside the domain of the loss.
    pub fn new(spec: &Spec, source: &Source, runner: &Runner) -> Result<Self> {
        if spec.loss.is_bounded() {
            return Self::from_bounded_loss(spec, source, runner);
        }
        let dispersion = Dispersion::for_unbounded_loss(source.has_role(Role::Sigma));
        if spec.loss == Loss::Squared {
            return Ok(Self { dispersion, ..Self::LEAST_SQUARES });
        }
        let targets = source.sample_targets(NOISE_SAMPLE_ROWS);
        let median_target = median(targets.iter().copied());
        let deviation = median(targets.iter().map(|&(y, weight)| ((y - median_target).abs(), weight)));
        let threshold =
            if deviation > 0.0 { INITIAL_NOISE_RATIO * compute_huber_threshold(deviation) } else { f64::MAX.sqrt() };
        let typical_target = if median_target.is_finite() { median_target } else { 0.0 };
        Ok(Self { criterion: Criterion::Huber(threshold), dispersion, typical_target })
    }

    fn from_bounded_loss(spec: &Spec, source: &Source, runner: &Runner) -> Result<Self> {
        let Spec { ref activation, free, loss, .. } = *spec;
        let below_one = loss == Loss::Binomial;
        let upper_bound = if below_one { 1.0 } else { f64::INFINITY };
        let TargetSummary { out_of_range, weighted_sum, has_fractions } =
            source.summarise_targets(upper_bound, runner)?;
        if let Some((row, value)) = out_of_range.fault {
            return Err(Error::Target { loss: loss.into(), requirement: loss.describe_target_domain(), row, value });
        }
        let mean = weighted_sum / source.total_weight();
        if !mean.is_finite() {
            source.check_finite(runner)?;
        }
        // A sum of weights is rounded, so a mean of 1 may be slightly below 1.
        if mean <= 0.0 || mean >= upper_bound - 1e-14 {
            return Err(Error::OneClass { loss: loss.into(), value: mean.round() });
        }
        let can_leave_range = match spec.needs_form() {
            true => !Form::new(spec, &source.column_names())?.is_mean_bounded_by(upper_bound),
            false => free.offset || below_one && free.scale || !activation.is_positive_up_to(upper_bound),
        };
        let needs_margin = can_leave_range && !spec.is_on_natural_scale();
        let floor = if needs_margin { RELATIVE_FLOOR * mean.min(upper_bound - mean) } else { UNDERFLOW_FLOOR };
        // Relative weights have no unit, so a row of average weight is taken to be a plain count or label.
        let mean_weight = source.total_weight() / source.occurrence_count();
        let dispersion = if source.has_role(Role::Trials) || source.has_role(Role::Exposure) {
            Dispersion::AtLeast(1.0)
        } else if has_fractions {
            Dispersion::Unknown
        } else if below_one {
            Dispersion::Known(mean_weight)
        } else {
            Dispersion::AtLeast(mean_weight)
        };
        Ok(Self { criterion: Guard { floor, below_one }.criterion(), dispersion, typical_target: mean })
    }
}

impl Dispersion {
    /// The dispersion under the squared or Huber loss, which only error bars specify.
    pub fn for_unbounded_loss(has_error_bars: bool) -> Self {
        if has_error_bars { Self::AtLeast(1.0) } else { Self::Unknown }
    }

    /// The lower and upper bound of the dispersion.
    pub fn bounds(self) -> [f64; 2] {
        match self {
            Self::Unknown => [0.0, f64::INFINITY],
            Self::AtLeast(min) => [min, f64::INFINITY],
            Self::Known(value) => [value; 2],
        }
    }

    /// The dispersion of a loss that is multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Unknown => self,
            Self::AtLeast(value) => Self::AtLeast(factor * value),
            Self::Known(value) => Self::Known(factor * value),
        }
    }

    /// The rise in the deviance that amounts to a χ² of 1, given Pearson's `chi_square` and its degrees of freedom.
    pub fn unit_chi_square(self, chi_square: f64, residual_dof: f64) -> f64 {
        let [min, max] = self.bounds();
        (chi_square / residual_dof.max(1.0)).max(min).min(max)
    }

    /// The ratio of Pearson's χ² to its expected value, if it is significant at `DISPERSION_LEVEL`.
    pub fn test_overdispersion(self, chi_square: f64, residual_dof: f64) -> Option<f64> {
        let Self::AtLeast(stated) = self else { return None };
        let is_significant =
            residual_dof > 0.5 && compute_chi_square_p_value(chi_square / stated, residual_dof) < DISPERSION_LEVEL;
        is_significant.then(|| chi_square / stated / residual_dof)
    }
}

/// Huber's threshold for residuals with this median absolute value.
pub(crate) fn compute_huber_threshold(median_absolute_residual: f64) -> f64 {
    HUBER_DEVIATIONS / NORMAL_MAD * median_absolute_residual
}
