//! Projection pursuit regression (Friedman and Stuetzle, 1981), with all the terms refitted together.
//!
//! Each new link is tried along several directions derived from the residuals. Each gets a few iterations, and the best
//! is minimised. Then each link in turn is dropped and searched for again.

use crate::Result;
use crate::data::Sample;
use crate::evaluator::{Design, ParameterTransform};
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{mean, norm, normalize_vector, scale_vector, weighted_mean};
use crate::model::Free;
use crate::nuisance::backfitting::{Backfitting, FittedSum, SumParts, WorkingResiduals};
use crate::search::{pursuit, spectral};
use crate::smoothing::FormSelection;

/// The random directions that pursuit draws, and the columns that are tried alone.
const PURSUIT_DIRECTIONS: usize = 256;
const SINGLE_COLUMN_COUNT: usize = 2;
/// The intervals of a link during the direction search. A more flexible link would stall the direction.
const INTERVAL_COUNT: usize = 8;
/// Each direction gets `TRIAL_STEPS`. The best `SURVIVOR_COUNT` then get `ROUND_COUNT` rounds of `STEPS_PER_ROUND`.
const TRIAL_STEPS: usize = 2;
const SURVIVOR_COUNT: usize = 2;
const ROUND_COUNT: usize = 4;
const STEPS_PER_ROUND: usize = 5;

pub(crate) struct Pursuit<'a> {
    pub backfitting: Backfitting<'a>,
    /// The rows of its sample, with only the columns of the index.
    inputs: &'a Sample<'a>,
    transform: ParameterTransform,
    effort: f64,
}

impl<'a> Pursuit<'a> {
    pub fn new(backfitting: Backfitting<'a>, inputs: &'a Sample<'a>, effort: f64) -> Result<Self> {
        let source = inputs.source();
        let transform = ParameterTransform::standard(&source, Free::ALL, false, backfitting.runner)?
            .whiten_if_beneficial(&source, backfitting.runner)?;
        Ok(Self { backfitting, inputs, transform, effort })
    }

    /// The best sum that comes of adding all the links to a `start`. The `guesses` are weights to try for the first.
    pub fn search(&self, start: &SumParts, mut guesses: Vec<Vec<f64>>, rng: &mut Rng) -> Result<FittedSum> {
        let terms = &self.backfitting.base.form.layout.terms;
        let learned: Vec<usize> = (0..terms.len()).filter(|&term| terms[term].is_learned()).collect();
        // A given term stays fixed until the links are added, or it would absorb their signal.
        let steps = if terms.iter().all(|term| term.is_learned() || term.is_line()) {
            STEPS_PER_ROUND * ROUND_COUNT
        } else {
            0
        };
        let mut best = self.backfitting.minimize(start, self.backfitting.build_criteria(1.0, steps))?;
        for &term in &learned {
            best = self.add_link(&best, term, std::mem::take(&mut guesses), rng)?;
        }
        if learned.len() == 1 || self.transform.rank() == 1 {
            return Ok(best);
        }
        for &term in learned.iter().cycle().take((self.effort * learned.len() as f64) as usize) {
            let mut parts = best.to_parts();
            parts.links[term] = None;
            let rest = self.backfitting.minimize(&parts, self.backfitting.build_criteria(1.0, TRIAL_STEPS))?;
            let other = self.add_link(&rest, term, Vec::new(), rng)?;
            if other.cost < best.cost {
                best = other;
            }
        }
        Ok(best)
    }

    /// The best sum with a link for this absent `term`.
    fn add_link(
        &self,
        sum: &FittedSum,
        term: usize,
        mut directions: Vec<Vec<f64>>,
        rng: &mut Rng,
    ) -> Result<FittedSum> {
        let working = self.backfitting.compute_working_residuals(sum);
        directions.extend(self.propose_directions(&working, rng)?);
        let serial_runner = self.backfitting.runner.within_task();
        let serial = Backfitting { runner: &serial_runner, ..self.backfitting };
        let choice = FormSelection::Rough(INTERVAL_COUNT);
        let mut candidates = self.backfitting.runner.map(directions.iter(), |weights| {
            let mut parts = sum.to_parts();
            serial.fit_term_link(&mut parts, term, &self.constrain_weights(term, weights), &working, choice)?;
            serial.minimize(&parts, serial.build_criteria(1.0, TRIAL_STEPS))
        })?;
        candidates.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        candidates.truncate(SURVIVOR_COUNT);
        let candidates = self.backfitting.runner.map(candidates.into_iter(), |sum| {
            serial.run_rounds(sum, ROUND_COUNT, choice, serial.build_criteria(0.5, STEPS_PER_ROUND))
        })?;
        Ok(candidates.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("there is always a direction"))
    }

    /// The weights, or their negatives, within the settings of a term.
    fn constrain_weights(&self, term: usize, weights: &[f64]) -> Vec<f64> {
        let form = &self.backfitting.base.form;
        let [one, other] =
            [1.0, -1.0].map(|sign| form.project_coefficients(&form.layout.terms[term], &scale_vector(sign, weights)));
        let squared_norm = |weights: &[f64]| self.transform.compute_standardized_squared_norm(weights);
        if squared_norm(&one) >= squared_norm(&other) { one } else { other }
    }

    /// Weights along which the residuals have a trend, curve most, or are most nearly a function of any kind.
    fn propose_directions(&self, working: &WorkingResiduals, rng: &mut Rng) -> Result<Vec<Vec<f64>>> {
        let columns = self.transform.columns.len();
        if self.transform.rank() <= 1 {
            return Ok(vec![self.transform.units[..columns].to_vec()]);
        }
        let design = Design { rows: self.inputs.rows(), transform: &self.transform, runner: self.backfitting.runner };
        let mean_residual = weighted_mean(&working.residuals, &working.weights);
        let mean_weight = mean(&working.weights);
        let weighted = working.residuals.iter().zip(&working.weights);
        let scores: Vec<f64> =
            weighted.map(|(residual, weight)| (residual - mean_residual) * weight / mean_weight).collect();

        let trend = normalize_vector(&design.correlate(&scores)?);
        let mut directions = vec![trend.unwrap_or_else(|| sample_unit_vector(rng, self.transform.dimension()))];
        directions.extend(spectral::find_extreme_directions(&design, &scores, rng)?);
        if self.transform.rank() <= pursuit::MAX_COLUMNS {
            directions.extend(pursuit::find_directions(&design, &scores, PURSUIT_DIRECTIONS, rng)?);
        }
        directions.retain(|direction| norm(direction).is_normal());
        let mut weights: Vec<Vec<f64>> =
            directions.iter().map(|it| self.transform.to_raw_weights(it)[..columns].into()).collect();
        for column in pursuit::rank_columns(&design, &scores).into_iter().take(SINGLE_COLUMN_COUNT) {
            weights.push((0..columns).map(|j| f64::from(j == column) * self.transform.units[j]).collect());
        }
        Ok(weights)
    }
}
