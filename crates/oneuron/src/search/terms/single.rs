//! One term, optionally with linear terms: the best grid points of a scan, on finer groups while the fit is poor.

use super::profile::Profile;
use super::{PartialSum, Search, SearchResult, Stage};
use crate::Result;
use crate::evaluator::dense::DerivativeOrder;
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::dot;
use crate::optimize::StoppingCriteria;

/// The group count of each round. The cost of the later ones is quadratic in it.
const GROUP_COUNTS: [usize; 5] = [16, 64, 256, 1024, 8192];
/// The rounds run for any fit that explains less than half the variance. Later ones run only below `CLEAR_CHI_SQUARE`.
const CHEAP_ROUNDS: usize = 3;
/// The χ² gain above which a fit is clearly significant.
const CLEAR_CHI_SQUARE: f64 = 100.0;
/// The fraction of the variance by which a grid point may exceed the nearby minimum: for monotone σ, and otherwise.
const GRID_ERRORS: [f64; 2] = [0.05, 0.25];
/// The maximum number of starts from one scan, and the extra number per shape parameter of a formula.
const MAX_STARTS: usize = 4;
const STARTS_PER_SHAPE: usize = 8;
/// The random directions that are scanned among several columns.
const RANDOM_DIRECTIONS: f64 = 4.0;

impl Search<'_> {
    pub(super) fn search_single_term(
        &self,
        term: usize,
        best: &mut Option<SearchResult>,
        criteria: StoppingCriteria,
        rng: &mut Rng,
    ) -> Result<()> {
        let parameterization = self.evaluator.parameterization;
        let form = &parameterization.form.layout.terms[term];
        if form.axes.len() > 1 {
            let is_wide = self.evaluator.order == DerivativeOrder::Gradient;
            let is_unconstrained = form.parameters.clone().all(|p| parameterization.form.is_unconstrained(Some(p)));
            if is_wide
                && is_unconstrained
                && best.as_ref().is_some_and(|best| best.is_clearly_significant(self.rows.len()))
            {
                return Ok(());
            }
            // Among many columns, a random direction is nearly orthogonal to any that fits.
            let random_count =
                if is_wide && best.is_some() { 0 } else { (RANDOM_DIRECTIONS * self.effort).ceil() as usize };
            // The guesses gave a direction, but a bound may require another position along it, or another direction.
            let known = best
                .iter()
                .map(|best| parameterization.to_natural(&best.result.evaluation.point)[form.weights()].to_vec());
            let mut directions: Vec<Vec<f64>> = known.collect();
            for _ in 0..random_count {
                let random = sample_unit_vector(rng, form.axes.len());
                directions.push(
                    random
                        .iter()
                        .zip(&form.axes)
                        .map(|(weight, &axis)| weight * parameterization.standardization.units[axis])
                        .collect(),
                );
            }
            for (k, direction) in directions.iter().enumerate() {
                if !self.is_finished(best) {
                    let (stage, max_starts) = if k == 0 { (Stage::Scan, MAX_STARTS) } else { (Stage::Random, 1) };
                    self.descend_from_scan(
                        term,
                        direction,
                        &self.build_profile(term, direction, GROUP_COUNTS[1]),
                        (stage, max_starts, criteria),
                        best,
                    )?;
                }
            }
            return Ok(());
        }
        let shape_count = if form.curve().is_some() { 0 } else { form.shapes().len() };
        let max_starts = ((MAX_STARTS + STARTS_PER_SHAPE * shape_count) as f64 * self.effort).max(1.0) as usize;
        for (round, groups) in GROUP_COUNTS.into_iter().enumerate() {
            let profile = self.build_profile(term, &[1.0], groups);
            self.descend_from_scan(term, &[1.0], &profile, (Stage::Scan, max_starts, criteria), best)?;
            let unexplained = best.as_ref().map_or(1.0, |best| best.unexplained_fraction());
            let is_clear = round + 1 >= CHEAP_ROUNDS
                && best.as_ref().is_some_and(|best| best.is_clearly_significant(self.rows.len()));
            // No other curve can explain more than one that leaves less than it explains.
            if profile.is_complete || unexplained < 0.5 || is_clear || self.is_finished(best) {
                break;
            }
        }
        Ok(())
    }

    /// Descends from the starts of one scan that could improve on `best`.
    fn descend_from_scan(
        &self,
        term: usize,
        direction: &[f64],
        profile: &Profile,
        (stage, max_starts, criteria): (Stage, usize, StoppingCriteria),
        best: &mut Option<SearchResult>,
    ) -> Result<()> {
        let starts = self.scan_term_starts(&self.build_linear_sum(), term, direction, profile, max_starts)?;
        let targets = profile.bins.compute_means(&self.targets);
        let variance = profile.compute_inner_product(&targets, &targets) - dot(&profile.bins.weights, &targets).powi(2);
        let has_turning_points = self.members[term].iter().any(|(member, _)| !member.shape().turning_points.is_empty());
        let threshold = starts
            .first()
            .map_or(0.0, |first| first.loss + GRID_ERRORS[usize::from(has_turning_points)] * variance * self.effort);
        for start in starts {
            if best.is_some() && start.loss > threshold || self.is_finished(best) {
                break;
            }
            let PartialSum { point, .. } = self.prepare_start(self.with_all_terms(start.point))?;
            self.try_start(best, point, stage, criteria)?;
        }
        Ok(())
    }
}

impl SearchResult {
    /// The unexplained fraction of the targets' variance.
    fn unexplained_fraction(&self) -> f64 {
        let sums = &self.result.evaluation.details.sums;
        sums.mean_square() / sums.target_variance()
    }

    /// Whether the χ² gain on `row_count` rows exceeds `CLEAR_CHI_SQUARE`.
    pub fn is_clearly_significant(&self, row_count: usize) -> bool {
        -(row_count as f64) * self.unexplained_fraction().ln() > CLEAR_CHI_SQUARE
    }
}
