//! The stages of starting points. `docs/architecture.md` tells what is lost without each.

use oneuron_kernels::Criterion;

use super::passing::MessagePassing;
use super::{Best, Search, Stage, pursuit, rivals, scan, search, spectral, targets};
use crate::evaluator::{Design, IndexEvaluator, Parameters, Weights};
use crate::math::random::sample_unit_vector;
use crate::math::vector::{add_scaled, normalize_vector};
use crate::model::Free;
use crate::nuisance::{Accuracy, IndexProblem};
use crate::optimize::{Objective as _, StoppingCriteria};
use crate::smoothing::FormSelection;
use crate::{Options, Result};

type Stages = &'static [(Stage, fn(&mut Search) -> Result<()>)];

pub(super) const FOR_GIVEN_LINK: Stages = &[
    (Stage::Given, |search| search.try_given()),
    (Stage::Zero, |search| search.try_zero()),
    (Stage::MessagePassing, |search| search.try_message_passing_early()),
    (Stage::Linear, |search| search.try_linear()),
    (Stage::Zero, |search| search.try_nested()),
    (Stage::Spectral, |search| search.try_spectral()),
    (Stage::Linear, |search| search.try_robust_linear()),
    (Stage::Pursuit, |search| search.try_pursuit()),
    (Stage::MessagePassing, |search| search.try_message_passing(search.scale_by_effort(MAX_RUNS))),
    (Stage::Random, |search| search.try_random()),
];

pub(super) const FOR_LEARNED_LINK: Stages = &[
    (Stage::Given, |search| search.try_given()),
    (Stage::Linear, |search| search.try_linear()),
    (Stage::Spectral, |search| search.try_spectral()),
    (Stage::Linear, |search| search.try_robust_linear()),
    (Stage::Pursuit, |search| search.try_pursuit()),
    (Stage::Wave, |search| search.try_wave()),
    (Stage::Random, |search| search.try_random()),
];

/// The limits at effort 1 on message passing runs, pursuit directions and random starts.
const MAX_RUNS: usize = 24;
pub(super) const MAX_PURSUIT_DIRECTIONS: usize = 2048;
const MAX_RANDOM_STARTS: usize = 12;
/// The size of the first batch of pursuit directions. Each later batch is eight times larger.
pub(super) const INITIAL_PURSUIT_DIRECTIONS: usize = 256;
/// Above this rank, a descent from a poor start costs more than a run of message passing.
const HIGH_RANK: usize = 100;

/// The resolution of a scan along a direction: the number of `groups` that the rows are pooled into, and the number of
/// best grid points used as `starts`.
#[derive(Clone, Copy)]
struct ScanResolution {
    groups: usize,
    starts: usize,
}

const COARSE: ScanResolution = ScanResolution { groups: 32, starts: 3 };
const FINE: ScanResolution = ScanResolution { groups: 256, starts: 3 };
/// With one column, the scan is the whole search.
const FINEST: ScanResolution = ScanResolution { groups: 1024, starts: 8 };

impl Search<'_> {
    fn rank(&self) -> usize {
        self.design.transform.rank()
    }

    fn scale_by_effort(&self, count: usize) -> usize {
        (count as f64 * self.options.effort).ceil() as usize
    }

    fn try_given(&mut self) -> Result<()> {
        let Some(start) = &self.options.start else { return Ok(()) };
        let evaluator = self.problem.evaluator;
        let weights = evaluator.transform.to_solver_weights(&start.coef);
        if self.problem.learns_link() {
            return normalize_vector(&weights).map_or(Ok(()), |direction| self.try_direction(&direction, COARSE));
        }
        let point = evaluator
            .build_plain_point(&weights, evaluator.transform.to_solver_intercept(&start.coef, start.intercept));
        let (start, _) = evaluator.solve_linear_parameters(&evaluator.evaluate(point)?);
        self.try_starts([start])
    }

    /// The paper shows that descent from zero is sound for a benign activation with no scale or offset.
    fn try_zero(&mut self) -> Result<()> {
        let evaluator @ IndexEvaluator { activation, transform, free, .. } = self.problem.evaluator;
        let zero = vec![0.0; transform.dimension()];
        if self.rank() == 0 {
            // With no usable column, only an intercept in the domain is needed. Ties go to the earlier, simpler one.
            let intercepts: &[f64] = if free.intercept { &[0.0, 1.0, -1.0, 0.5, 2.0, 10.0, -10.0] } else { &[0.0] };
            let scale = if free.scale { 0.0 } else { transform.target_unit };
            return self
                .try_starts(intercepts.iter().map(|&intercept| Parameters::new(&zero, intercept, scale, 0.0).pack()));
        }
        if activation.shape().benign && !free.scale && !free.offset {
            self.try_starts([evaluator.build_plain_point(&zero, 0.0)])?;
        }
        Ok(())
    }

    /// Under a bounded loss, the generalised linear model within this one is convex, so its minimum is a safe start.
    fn try_nested(&mut self) -> Result<()> {
        let evaluator @ IndexEvaluator { activation, transform, free, criterion, .. } = self.problem.evaluator;
        let is_nested = criterion.is_bounded() && activation.shape().benign && (free.scale || free.offset);
        if !is_nested || self.rank() == 0 {
            return Ok(());
        }
        let mut nested = *self.problem;
        nested.evaluator.free = Free { scale: false, offset: false, ..free };
        let zero = vec![0.0; transform.dimension()];
        let no_offset = -transform.target_centre * transform.target_unit;
        let start = Parameters::new(&zero, 0.0, evaluator.transform.target_unit, no_offset).pack();
        self.try_starts([nested.minimize(start, StoppingCriteria::COARSE)?.result.evaluation.point])
    }

    fn try_linear(&mut self) -> Result<()> {
        let dimension = self.design.transform.dimension();
        if self.rank() == 0 {
            return if self.problem.learns_link() { self.try_direction(&vec![0.0; dimension], COARSE) } else { Ok(()) };
        }
        let targets = targets::weighted(&self.design, self.problem.evaluator.criterion);
        let linear = normalize_vector(&self.design.correlate(&targets)?)
            .unwrap_or_else(|| sample_unit_vector(self.rng, dimension));
        self.try_direction(&linear, COARSE)?;
        if self.rank() == 1 && !self.problem.learns_link() && !self.is_finished() {
            self.try_direction(&linear, FINEST)?;
        }
        Ok(())
    }

    /// A linear fit that is robust to outlying targets and high-leverage rows.
    fn try_robust_linear(&mut self) -> Result<()> {
        if self.rank() < 2 {
            return Ok(());
        }
        let ranks = targets::compute_ranks(&self.design);
        let linear = if self.problem.evaluator.can_build_matrices() && self.rank() <= HIGH_RANK {
            targets::fit_bounded_influence(&self.design, &ranks)?
        } else {
            normalize_vector(&self.design.correlate(&ranks)?)
        };
        linear.map_or(Ok(()), |linear| self.try_direction(&linear, COARSE))
    }

    /// Basin hopping: the best direction, rotated at random by about 45°.
    fn try_random(&mut self) -> Result<()> {
        if self.rank() < 2 {
            return Ok(());
        }
        for _ in 0..self.scale_by_effort(MAX_RANDOM_STARTS) {
            if self.is_finished() || self.best.as_ref().is_some_and(|best| best.diagnostics.is_insignificant) {
                break;
            }
            let random = sample_unit_vector(self.rng, self.design.transform.dimension());
            let best = self.best.as_ref().and_then(|best| normalize_vector(&best.estimate.at().point[..random.len()]));
            let rotated = best.and_then(|best| normalize_vector(&add_scaled(&best, 1.0, &random)));
            self.try_direction(&rotated.unwrap_or(random), COARSE)?;
        }
        Ok(())
    }

    /// The directions in which the mean curves most.
    fn try_spectral(&mut self) -> Result<()> {
        if self.rank() < 2 {
            return Ok(());
        }
        let weights = targets::compute_ranks(&self.design);
        for direction in spectral::find_extreme_directions(&self.design, &weights, self.rng)? {
            if !self.problem.learns_link() || !self.is_finished() {
                self.try_direction(&direction, ScanResolution { starts: 2, ..COARSE })?;
            }
        }
        Ok(())
    }

    fn try_pursuit(&mut self) -> Result<()> {
        let max_directions = self.scale_by_effort(if self.problem.learns_link() {
            INITIAL_PURSUIT_DIRECTIONS
        } else {
            MAX_PURSUIT_DIRECTIONS
        });
        while self.can_pursue() && !self.is_finished() && self.pursuit_direction_count < max_directions.max(1) {
            self.pursuit_direction_count = (8 * self.pursuit_direction_count).max(INITIAL_PURSUIT_DIRECTIONS);
            let groups = if self.pursuit_direction_count == INITIAL_PURSUIT_DIRECTIONS {
                2 * COARSE.groups
            } else {
                FINE.groups
            };
            let targets = targets::get_clipped_targets(&self.design, self.problem.evaluator.criterion);
            for direction in pursuit::find_directions(&self.design, &targets, self.pursuit_direction_count, self.rng)? {
                self.try_direction(&direction, ScanResolution { groups, starts: 2 })?;
            }
        }
        Ok(())
    }

    fn try_message_passing_early(&mut self) -> Result<()> {
        const EARLY_RUNS: usize = 4;
        if self.best.is_some() && self.rank() > HIGH_RANK { self.try_message_passing(EARLY_RUNS) } else { Ok(()) }
    }

    /// Runs message passing until the run count reaches `total_runs`.
    fn try_message_passing(&mut self, total_runs: usize) -> Result<()> {
        if self.run_count >= total_runs || !self.can_pass_messages() {
            return Ok(());
        }
        let IndexEvaluator { source, transform, activation, runner, .. } = self.problem.evaluator;
        let sample_size = MessagePassing::choose_sample_size(source.column_count());
        let is_sampled = 2 * sample_size < source.row_count();
        let sample = if is_sampled { Some(source.draw_sample(sample_size, self.rng, runner)?) } else { None };
        let source = sample.as_ref().map_or(source, |sample| sample.source());
        let rows = sample.as_ref().map_or(self.design.rows, |sample| sample.rows());
        let components = transform.to_principal_components(&source, runner)?;
        let evaluator = IndexEvaluator { source, transform: &components, ..self.problem.evaluator };
        let Some(passing) = MessagePassing::new(&evaluator, Design { rows, transform: &components, runner })? else {
            return Ok(());
        };

        let has_outliers = self.best.as_ref().is_some_and(|best| best.diagnostics.has_outliers);
        let by_row_first = self.rank() > HIGH_RANK && has_outliers;
        while self.run_count < total_runs && !self.is_finished() {
            // The true noise is no greater than that which the best fit so far leaves.
            let residual_dof_fraction = 1.0 - self.rows_per_parameter().recip();
            let mean_square =
                self.best.as_ref().map_or(residual_dof_fraction, |best| best.estimate.at().details.sums.mean_square());
            let run =
                passing.run(self.run_count, by_row_first, (mean_square / residual_dof_fraction).sqrt(), self.rng)?;
            self.run_count += 1;
            if let Some(run) = run {
                self.work += run.work;
                self.try_starts([
                    transform.model_to_point(&components.build_model(evaluator.unpack(&run.start), activation))
                ])?;
                if self.do_recent_runs_agree() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A fast oscillation shows in no low moment, but message passing can find it for a sine.
    fn try_wave(&mut self) -> Result<()> {
        /// The rows that a sine needs grow so fast with its frequency that fewer per column cannot suffice.
        const MIN_ROWS_PER_COLUMN: f64 = 4.0;
        /// The sine is a fallback, so it gets this fraction of the effort.
        const EFFORT_FRACTION: f64 = 0.5;
        /// All pure-noise data reach this stage, which would take many seconds to fail on more entries.
        const MAX_ENTRIES: f64 = 1e6;
        let is_insignificant = self.best.as_ref().is_none_or(|best| best.diagnostics.is_insignificant);
        let entries = self.problem.evaluator.row_count() * self.rank() as f64;
        let is_affordable = entries <= MAX_ENTRIES * self.options.effort;
        let is_feasible = self.rank() >= 2 && self.rows_per_parameter() >= MIN_ROWS_PER_COLUMN;
        if !(is_insignificant && is_affordable && is_feasible && self.may_be_wave()) {
            return Ok(());
        }
        let sine = "sin(z)".parse()?;
        let evaluator = IndexEvaluator {
            activation: &sine,
            weights: Weights::Free,
            free: Free::ALL,
            criterion: Criterion::Squared,
            ..self.problem.evaluator
        };
        let problem = IndexProblem { evaluator, likelihood: crate::model::Likelihood::LEAST_SQUARES, ..*self.problem };
        let options = Options { start: None, effort: EFFORT_FRACTION * self.options.effort, ..self.options.clone() };
        let result = search(&problem, self.design, &options, StoppingCriteria::COARSE, self.rng)?;
        let weights = evaluator.unpack(&result.estimate.at().point).weights;
        normalize_vector(weights).map_or(Ok(()), |direction| self.try_direction(&direction, COARSE))
    }

    /// A few rows may be outliers because the link should curve among them, in a tail that the first scan pooled.
    ///
    /// Starts along the best direction are not independent evidence for it, so they are not counted as attempts.
    pub(super) fn rescan(&mut self) -> Result<()> {
        /// A minimum below this fraction of the previous value is a distinct minimum.
        const SAME_VALUE_RATIO: f64 = 0.99;
        let has_tails = |best: &&Best| best.diagnostics.has_outliers || best.diagnostics.is_skewed;
        let can_scan = self.rank() >= 2 && !self.problem.learns_link();
        let Some(best) = self.best.as_ref().filter(has_tails).filter(|_| can_scan) else { return Ok(()) };
        let at = best.estimate.at();
        let Some(direction) = normalize_vector(self.problem.evaluator.unpack(&at.point).weights) else { return Ok(()) };
        let value = at.value;
        self.stage = best.stage;
        let saved_minima = std::mem::take(&mut self.minima);
        self.try_direction(&direction, FINE)?;
        if self.best.as_ref().is_some_and(|best| best.estimate.at().value > SAME_VALUE_RATIO * value) {
            self.minima = saved_minima;
        }
        Ok(())
    }

    /// Makes a new attempt from each of these points.
    fn try_starts(&mut self, starts: impl IntoIterator<Item = Vec<f64>>) -> Result<()> {
        self.attempt += 1;
        self.descend_from_starts(starts).map(drop)
    }

    /// Makes a new attempt along a `direction` of length 1.
    fn try_direction(&mut self, direction: &[f64], resolution: ScanResolution) -> Result<()> {
        if self.is_global() || self.is_budget_exhausted() {
            return Ok(());
        }
        self.attempt += 1;
        let problem = self.problem;
        if problem.learns_link() {
            let estimate =
                problem.converge_link(problem.fit_link_along(direction, FormSelection::COARSE)?, Accuracy::Rough)?;
            return self.record(estimate, StoppingCriteria::COARSE);
        }
        let profile = scan::Profile::new(&problem.evaluator, &self.design, direction, resolution.groups)?;
        let mut starts = profile.scan()?;
        starts.truncate(self.scale_by_effort(resolution.starts).max(resolution.starts));
        let others = starts.split_off(starts.len().min(1));
        if self.descend_from_starts(starts)?.is_break() {
            return Ok(());
        }
        let others = match &self.best {
            Some(best) if self.is_direction_certain() => {
                rivals::filter_promising_starts(problem, best.estimate.at(), others)?
            }
            _ => others,
        };
        self.descend_from_starts(others).map(drop)
    }
}
