//! The stopping rule: enough independent attempts must reach the best minimum, and more for each indicator of other
//! local minima.

use super::minimum_diagnostics::{AMPLE_ROWS_PER_PARAMETER, MAX_NON_WAVE_TURNING_POINTS, MinimumDiagnostics};
use super::stages::{INITIAL_PURSUIT_DIRECTIONS, MAX_PURSUIT_DIRECTIONS};
use super::{Search, pursuit};

/// The budget of multiplications at effort 1.
const MAX_WORK: f64 = 5e10;

impl Search<'_> {
    pub(super) fn is_global(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.diagnostics.is_global)
    }

    pub(super) fn is_budget_exhausted(&self) -> bool {
        self.best.is_some() && self.work >= MAX_WORK * self.options.effort
    }

    pub(super) fn rows_per_parameter(&self) -> f64 {
        let link = self.best.as_ref().and_then(|best| best.estimate.link.as_ref());
        self.problem.evaluator.row_count() / self.problem.count_parameters(self.design.transform.rank(), link).max(1.0)
    }

    pub(super) fn has_ample_rows(&self) -> bool {
        self.rows_per_parameter() >= AMPLE_ROWS_PER_PARAMETER
    }

    pub(super) fn can_pursue(&self) -> bool {
        (2..=pursuit::MAX_COLUMNS).contains(&self.design.transform.rank())
    }

    /// It needs the principal components, which cost about 10·d³.
    pub(super) fn can_pass_messages(&self) -> bool {
        let rank = self.design.transform.rank();
        let dense_work = self.problem.evaluator.row_count() * (rank as f64).powi(2);
        let is_affordable = 10.0 * (rank as f64).powi(3) < MAX_WORK * self.options.effort;
        // With no branches to choose among, it is no better than a random start, and far more expensive.
        let is_redundant = self.count_turning_points() == 0 && self.has_ample_rows();
        // It treats sparse rows as dense, which is worth it only once the cheaper starts have failed.
        let is_failure = |it: MinimumDiagnostics| it.is_insignificant || it.has_residual_trend && !it.is_benign;
        let has_failed = self.best.as_ref().is_some_and(|best| is_failure(best.diagnostics));
        let has_matrices =
            self.problem.evaluator.can_build_matrices() || has_failed && dense_work < MAX_WORK * self.options.effort;
        !self.problem.learns_link()
            && rank >= 3
            && self.rows_per_parameter() > 1.0
            && is_affordable
            && has_matrices
            && !is_redundant
    }

    /// Whether the last `REPEAT_COUNT` runs of message passing all found one significant fit on ample rows, as more
    /// would.
    pub(super) fn do_recent_runs_agree(&self) -> bool {
        const REPEAT_COUNT: usize = 4;
        let is_significant =
            self.best.as_ref().is_some_and(|best| !best.diagnostics.is_insignificant && !best.diagnostics.is_flat_wave);
        let latest = (self.attempt + 1).saturating_sub(REPEAT_COUNT)..=self.attempt;
        is_significant && self.has_ample_rows() && self.run_count >= REPEAT_COUNT && self.minima.all_agree(latest)
    }

    pub(super) fn count_turning_points(&self) -> usize {
        if self.problem.learns_link() { 0 } else { self.problem.evaluator.activation.shape().turning_points.len() }
    }

    /// The number of attempts that must reach the best minimum: one, plus more per indicator of local minima.
    fn compute_required_agreement(&self, diagnostics: MinimumDiagnostics) -> f64 {
        /// Where no direction can be missed, the spectral starts and a robust linear one show that there is none.
        const NOISE_ATTEMPTS: f64 = 3.0;
        /// The link is either wrong or misaligned, and only many attempts can distinguish the two.
        const RESIDUAL_TREND_ATTEMPTS: f64 = 4.0;
        /// (Rows per parameter, extra attempts below that). With few rows, a branched link has many local minima.
        const SCARCE_ROW_ATTEMPTS: [(f64, f64); 2] = [(5.0, 2.0), (3.0, 7.0)];

        let rows_per_parameter = self.rows_per_parameter();
        let is_monotone = !self.problem.learns_link() && self.count_turning_points() == 0;
        let indicators = [
            !diagnostics.is_benign,
            !diagnostics.is_benign && self.problem.learns_link(),
            diagnostics.has_outliers,
            diagnostics.is_skewed,
            !self.has_ample_rows(),
        ];
        let mut required = 1.0 + indicators.into_iter().map(f64::from).sum::<f64>();
        if diagnostics.has_residual_trend {
            required += RESIDUAL_TREND_ATTEMPTS;
        }
        if !is_monotone {
            required += SCARCE_ROW_ATTEMPTS
                .iter()
                .filter(|(bound, _)| rows_per_parameter < *bound)
                .map(|(_, extra)| extra)
                .sum::<f64>();
        }
        if diagnostics.is_insignificant || diagnostics.is_flat_wave {
            let should_continue = self.may_miss_direction() || !diagnostics.is_insignificant;
            required = if should_continue { f64::INFINITY } else { required.max(1.0 + NOISE_ATTEMPTS) };
        }
        required * self.options.effort.max(1.0).sqrt()
    }

    pub(super) fn is_finished(&self) -> bool {
        let Some(best) = &self.best else { return false };
        let rank = self.design.transform.rank();
        if self.is_global()
            || self.is_budget_exhausted()
            || rank == 0
            || rank == 1 && self.problem.learns_link() && self.has_searched()
        {
            return true;
        }
        // Starts from the low moments all fail alike on a wave, or on a link with two branches.
        let turning_point_count = self.count_turning_points();
        let is_branched = turning_point_count > 0
            && (!best.diagnostics.is_insignificant || self.may_miss_direction())
            && (best.diagnostics.has_stuck_rows || !self.has_ample_rows() && !best.diagnostics.is_benign);
        let min_runs = if best.diagnostics.has_stuck_rows { 2 } else { 1 };
        let needs_runs = is_branched && self.can_pass_messages() && self.run_count < min_runs;
        let min_directions = if turning_point_count > MAX_NON_WAVE_TURNING_POINTS {
            MAX_PURSUIT_DIRECTIONS
        } else {
            INITIAL_PURSUIT_DIRECTIONS
        };
        // On a skewed index, they also fail alike on a link with a single turning point.
        let has_misleading_moments = turning_point_count > 1
            || turning_point_count == 1 && best.diagnostics.is_skewed && !best.diagnostics.is_benign;
        let needs_pursuit =
            has_misleading_moments && self.can_pursue() && self.pursuit_direction_count < min_directions;
        self.has_searched()
            && self.minima.count_best_attempts() as f64 >= self.compute_required_agreement(best.diagnostics)
            && !needs_runs
            && !needs_pursuit
    }

    /// Whether any start but the caller's has been tried.
    fn has_searched(&self) -> bool {
        self.attempt > usize::from(self.options.start.is_some())
    }

    /// Whether the direction of the best minimum is surely the right one. Rows may be stuck behind a kink.
    pub(super) fn is_direction_certain(&self) -> bool {
        let is_clean = self.best.as_ref().is_some_and(|best| self.compute_required_agreement(best.diagnostics) == 1.0);
        is_clean && !self.problem.evaluator.activation.has_kinks()
    }

    /// Whether the lowest minimum was reached only once, and the second best is close. Then a lower one may exist.
    pub(super) fn is_contested(&self) -> bool {
        let is_exhaustive = self.design.transform.rank() <= 1
            || self.problem.learns_link()
            || self.problem.evaluator.activation.shape().benign;
        // With few residual degrees of freedom, the values of local minima vary widely.
        let min_clear_ratio = 1.0 + 10.0 / (self.rows_per_parameter() - 1.0).max(1e-3);
        let is_close = self.minima.compute_second_best_ratio().is_some_and(|ratio| ratio < min_clear_ratio);
        !self.is_global() && !is_exhaustive && self.minima.count_best_attempts() < 2 && is_close
    }
}
