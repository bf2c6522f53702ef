//! Early termination on ample rows that show no signal.

use super::minimum_diagnostics::MinimumDiagnostics;
use super::{DIAGNOSTIC_ROW_COUNT, Search, Stage, targets};
use crate::Result;
use crate::evaluator::Evaluation;
use crate::math::vector::skewness_and_kurtosis;
use crate::nuisance::IndexEstimate;
use crate::optimize::{Objective as _, StoppingCriteria, descend, descend_briefly};

/// Values are non-normal if their skewness or excess kurtosis exceeds this many standard errors.
const NON_NORMAL_Z_SCORE: f64 = 2.5;

impl Search<'_> {
    /// Descends from `start`, and returns the estimate with the stopping criteria that were used.
    ///
    /// On noise, a descent overfits a few tail rows for hundreds of iterations. So a start that `is_within_noise` gets
    /// a few iterations, and is abandoned if it is still insignificant.
    pub(super) fn descend(
        &self,
        start: Vec<f64>,
        criteria: StoppingCriteria,
    ) -> Result<(IndexEstimate, StoppingCriteria)> {
        let evaluator = &self.problem.evaluator;
        let at = evaluator.evaluate(start)?;
        let incumbent = self.best.as_ref().map_or(f64::INFINITY, |best| best.estimate.at().value);
        // Zero explains nothing, whatever the data.
        if self.stage == Stage::Zero || !self.is_within_noise(&at) {
            return Ok((
                self.problem.build_estimate(descend(evaluator, at, StoppingCriteria { incumbent, ..criteria })?),
                criteria,
            ));
        }
        // With several turning points, a descent from such a start can need many iterations.
        if self.count_turning_points() > 1 {
            return Ok((self.problem.minimize(at.point, StoppingCriteria::COARSE)?, StoppingCriteria::COARSE));
        }
        let brief = self.problem.build_estimate(descend_briefly(evaluator, at)?);
        if self.is_within_noise(brief.at()) && self.is_insignificant(&brief)? {
            return Ok((brief, StoppingCriteria::BRIEF));
        }
        let continued = self
            .problem
            .minimize(brief.at().point.clone(), StoppingCriteria { incumbent, ..StoppingCriteria::COARSE })?;
        Ok((brief.followed_by(continued), StoppingCriteria::COARSE))
    }

    /// Whether a descent on noise could keep improving by fitting the link to a few of many rows.
    pub(super) fn can_overfit_tails(&self) -> bool {
        self.design.transform.rank() >= 2 && self.has_ample_rows() && !self.problem.learns_link()
    }

    /// Whether a point among ample rows explains no more of them than a search finds in noise.
    fn is_within_noise(&self, at: &Evaluation) -> bool {
        /// The χ² threshold: a term per parameter, and a constant.
        const NOISE_CHI_SQUARE: [f64; 2] = [3.0, 10.0];
        let rank = self.design.transform.rank();
        let sums = &at.details.sums;
        let explained = self.problem.evaluator.row_count() * (1.0 - sums.mean_square() / sums.target_variance());
        let noise_threshold = NOISE_CHI_SQUARE[0] * self.problem.count_parameters(rank, None) + NOISE_CHI_SQUARE[1];
        self.can_overfit_tails() && at.value.is_finite() && explained < noise_threshold
    }

    fn is_insignificant(&self, estimate: &IndexEstimate) -> Result<bool> {
        let fitted = self.problem.evaluator.compute_fitted_rows(&estimate.at().point, DIAGNOSTIC_ROW_COUNT)?;
        Ok(MinimumDiagnostics::new(self.problem, estimate, &fitted).is_insignificant)
    }

    fn get_target_shape(&self) -> [f64; 2] {
        *self.target_shape.get_or_init(|| {
            let targets = targets::get_clipped_targets(&self.design, self.problem.evaluator.criterion);
            let [skewness, kurtosis] = skewness_and_kurtosis(&targets);
            let row_count = targets.len() as f64;
            [skewness * (row_count / 6.0).sqrt(), kurtosis * (row_count / 24.0).sqrt()]
        })
    }

    /// Whether the targets may be those of a sine, whose values concentrate at its two extremes.
    pub(super) fn may_be_wave(&self) -> bool {
        self.options.effort > 1.0 || !self.has_ample_rows() || self.get_target_shape()[1] < -NON_NORMAL_Z_SCORE
    }

    /// Whether the linear and the spectral starts may miss the direction.
    ///
    /// With ample rows, that needs a link with several turning points. Such a direction is seldom found unless the
    /// noise is low, and then the targets are non-normal.
    pub(super) fn may_miss_direction(&self) -> bool {
        match self.count_turning_points() {
            _ if self.problem.learns_link() => true,
            0 => false,
            _ if !self.has_ample_rows() => true,
            1 => false,
            _ => {
                self.options.effort > 1.0
                    || self.get_target_shape().iter().any(|z_score| z_score.abs() > NON_NORMAL_Z_SCORE)
            }
        }
    }
}
