//! Classifies a fit by the size of its residuals.

use super::{Context, Evaluator};
use crate::math::vector::dot;
use crate::model::Loss;
use crate::optimize::Evaluation;

/// An unexplained variance fraction below this is unmeasurable, though above double-precision rounding. It is the
/// residual of data that were once stored in single precision.
pub(crate) const NEGLIGIBLE_VARIANCE_FRACTION: f64 = 1e-12;
/// Classes are separated if the unexplained variance fraction is below this.
const MAX_SEPARATED_VARIANCE_FRACTION: f64 = 1e-4;
/// The largest loss attributed to rounding. Large parameters that cancel would otherwise inflate that estimate.
const MAX_ROUNDING_LOSS: f64 = 1e-7;
/// The rounding error assumed in the computation of the targets, in ULPs.
const ERROR_ULPS: f64 = 64.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exactness {
    Noisy,
    /// No other minimum can have a significantly lower loss.
    Negligible,
    /// The residual is at rounding level.
    Exact,
    /// Every label is predicted with certainty.
    Separated,
}

impl Exactness {
    pub fn new<E: Evaluator>(evaluator: &E, at: &Evaluation<E::Details>) -> Self {
        let Context { source, criterion, target_unit, .. } = evaluator.context();
        let (sums, penalty) = E::residual_sums(&at.details);
        // The loss at the true parameters due to rounding in the data and in their computation.
        let squared_errors = source.rounding.map(|rounding| (2.0 * rounding + ERROR_ULPS * f64::EPSILON).powi(2));
        let rounding_loss =
            0.5 * dot(&squared_errors, &evaluator.rounding_sensitivities(at)) + ERROR_ULPS * at.rounding_floor;

        let unexplained = sums.mean_square() / sums.target_variance();
        // Targets from 0 to 1 are all labels if each equals its square.
        let are_labels = sums.target_squares >= (1.0 - 1e-12) * sums.targets * target_unit;
        if Loss::from_criterion(criterion) == Loss::Binomial
            && are_labels
            && unexplained < MAX_SEPARATED_VARIANCE_FRACTION
        {
            Self::Separated
        } else if at.value - penalty <= rounding_loss.min(MAX_ROUNDING_LOSS) {
            Self::Exact
        } else if unexplained.abs() < NEGLIGIBLE_VARIANCE_FRACTION {
            Self::Negligible
        } else {
            Self::Noisy
        }
    }
}
