//! A sum along one column: terms are added one by one, and then replaced until that gains nothing.
//!
//! A new term is the best of its dictionary for the residuals of the others (matching pursuit), or half of an existing
//! one. Successive halving selects among the candidates. The usual failure is a pair of huge terms that cancel, so the
//! selection runs under a ridge on the scales, which shrinks with the loss.

use super::profile::Profile;
use super::{PartialSum, SAME_VALUE_TOLERANCE, Search, SearchResult, Stage, keep_if_best};
use crate::evaluator::Evaluator;
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult, Parameterization, Ridge};
use crate::formula::grid::oscillates;
use crate::model::form::TermForm;
use crate::optimize::{StoppingCriteria, Termination, descend};
use crate::{Result, Runner};

/// The group counts of a scan. A wave averages out in any group that spans a period, so it gets more.
const GROUP_COUNT: usize = 128;
const WAVE_GROUP_COUNT: usize = 1024;
/// The number of candidates from each dictionary, and the extra number per shape parameter of a formula.
const ENTRY_COUNT: usize = 3;
const ENTRIES_PER_SHAPE: usize = 5;
/// The iterations and the maximum survivor count of each round of successive halving.
const HALVING_ROUNDS: [(usize, usize); 2] = [(3, 4), (10, 1)];
/// The criteria for the best candidate. They are loose, since the next term will change it anyway.
const WINNER_CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-3, max_iterations: 30, ..StoppingCriteria::THOROUGH };
/// The ridge, as a fraction of the loss before the term is added.
const RIDGE_FRACTION: f64 = 0.003;
/// The iterations that refit the remaining terms after some are dropped.
const REFIT_ITERATIONS: usize = 4;
/// Two terms are dropped together if they have a greater correlation than this.
const MIN_PAIR_CORRELATION: f64 = 0.35;
/// The maximum number of replacements per term, at effort 1.
const MAX_REPLACEMENTS: f64 = 8.0;

#[derive(Clone)]
struct Candidate {
    present: Vec<bool>,
    result: OptimizationResult,
}

impl Candidate {
    fn to_partial(&self) -> PartialSum {
        PartialSum { present: self.present.clone(), point: self.result.evaluation.point.clone() }
    }

    fn value(&self) -> f64 {
        self.result.evaluation.value
    }
}

fn limit_iterations(max_iterations: usize) -> StoppingCriteria {
    StoppingCriteria { max_iterations, matrix_budget: f64::INFINITY, ..StoppingCriteria::COARSE }
}

impl Search<'_> {
    pub(super) fn search_greedily(&self, best: &mut Option<SearchResult>) -> Result<()> {
        let terms = &self.evaluator.parameterization.form.layout.terms;
        let profile = |term: usize| {
            let is_wave = self.members[term].first().is_some_and(|(member, _)| oscillates(member));
            let groups = if is_wave { WAVE_GROUP_COUNT } else { GROUP_COUNT } as f64 * self.effort.max(1.0);
            (!terms[term].is_line()).then(|| self.build_profile(term, &[1.0], groups as usize))
        };
        let profiles: Vec<Option<Profile>> = (0..terms.len()).map(profile).collect();
        let Some(mut sum) = self.improve_sum(self.build_linear_sum(), &profiles)? else { return Ok(()) };

        // A wide peak minus a narrow one can mimic two peaks. Terms constrained to one sign cannot.
        if let Some(parameterization) = self.constrain_scale_signs(&sum.0) {
            let search = Search {
                evaluator: DenseEvaluator { parameterization: &parameterization, ..self.evaluator },
                ..self.clone()
            };
            if let Some((other, is_finished)) = search.improve_sum(self.build_linear_sum(), &profiles)? {
                let unconstrained = self
                    .build_optimizer(0.0, self.evaluator.runner)
                    .run(other.to_partial(), StoppingCriteria::COARSE)?;
                if unconstrained.value() < sum.0.value() {
                    sum = (unconstrained, is_finished);
                }
            }
        }
        let (Candidate { result, .. }, is_finished) = sum;
        keep_if_best(
            best,
            SearchResult {
                result,
                stage: Stage::Greedy,
                criteria: StoppingCriteria::COARSE,
                is_contested: !is_finished,
            },
        );
        Ok(())
    }

    /// Completes a sum, and replaces its terms while that helps. Also says whether every replacement was tried.
    fn improve_sum(&self, start: PartialSum, profiles: &[Option<Profile>]) -> Result<Option<(Candidate, bool)>> {
        // The targets have variance 1, so a constant has a loss of ½.
        let Some(mut sum) = self.complete_sum(start, 0.5, profiles)? else { return Ok(None) };
        let mut replacements = self.list_replacements(&sum);
        for _ in 0..(MAX_REPLACEMENTS * self.effort * profiles.len() as f64) as usize {
            let Some(dropped) = replacements.pop() else { break };
            if let Some(other) =
                self.replace_terms(&sum, &dropped, profiles)?.filter(|other| other.value() < sum.value())
            {
                if other.value() < (1.0 - SAME_VALUE_TOLERANCE) * sum.value() {
                    replacements = self.list_replacements(&other);
                }
                sum = other;
            }
        }
        Ok(Some((sum, replacements.is_empty() || self.effort == 0.0)))
    }

    /// If `sum` has peaks of both signs: the same parameterization, with their scales constrained to the majority sign.
    fn constrain_scale_signs(&self, sum: &Candidate) -> Option<Parameterization> {
        let Parameterization { form, coordinates, .. } = self.evaluator.parameterization;
        let is_peak =
            |k: usize| self.members[k].first().is_some_and(|(member, _)| member.shape().turning_points.len() == 1);
        let scales =
            (0..form.layout.terms.len()).filter(|&k| is_peak(k)).filter_map(|k| form.find_scale(&form.layout.terms[k]));
        let scales: Vec<usize> = scales.filter(|&p| form.is_unconstrained(Some(p))).collect();
        let is_negative =
            |&&p: &&usize| coordinates.index_by_parameter[p].is_some_and(|k| sum.result.evaluation.point[k] < 0.0);
        let negatives = scales.iter().filter(is_negative).count();
        if negatives == 0 || negatives == scales.len() || self.effort == 0.0 || self.is_exact(&sum.result) {
            return None;
        }
        let mut signed = form.clone();
        let range = if 2 * negatives > scales.len() { [f64::NEG_INFINITY, 0.0] } else { [0.0, f64::INFINITY] };
        scales.into_iter().for_each(|p| signed.parameters[p].range = range);
        Some(Parameterization::new(signed, self.evaluator.parameterization.standardization.clone()))
    }

    /// The terms to drop and add anew, the likeliest last.
    ///
    /// No replacement can compensate for a term whose removal cost exceeds the remaining loss. But two correlated terms
    /// may have split the signal wrongly, and two different ones may be swapped.
    fn list_replacements(&self, sum: &Candidate) -> Vec<Vec<usize>> {
        if self.is_exact(&sum.result) {
            return Vec::new();
        }
        let parameterization = self.evaluator.parameterization;
        let terms = &parameterization.form.layout.terms;
        let at = &sum.result.evaluation;
        let inverse = at.invert_curvature(|k| parameterization.coordinates.is_at_bound(k, &at.point));
        let scale = |term: usize| {
            parameterization
                .form
                .find_scale(&terms[term])
                .and_then(|p| parameterization.coordinates.index_by_parameter[p])
        };
        let removal_cost =
            |term: usize| scale(term).map_or(0.0, |k| 0.5 * at.point[k].powi(2) / inverse.compute_diagonal(k));
        let is_weak = |term: usize| removal_cost(term) < at.value;
        let correlation = |one: usize, other: usize| {
            let curvature = at.curvature();
            scale(one)
                .zip(scale(other))
                .map_or(0.0, |(k, l)| curvature[(k, l)].abs() / (curvature[(k, k)] * curvature[(l, l)]).sqrt())
        };

        let mut curved: Vec<usize> = (0..terms.len()).filter(|&term| !terms[term].is_line()).collect();
        curved.sort_by(|&a, &b| removal_cost(b).total_cmp(&removal_cost(a)));
        let mut replacements = Vec::new();
        for (k, &one) in curved.iter().enumerate() {
            let is_partner =
                |&&other: &&usize| !self.are_equivalent(one, other) || correlation(one, other) > MIN_PAIR_CORRELATION;
            replacements.extend(curved[..k].iter().filter(is_partner).map(|&other| vec![other, one]));
        }
        replacements.extend(curved.into_iter().filter(|&term| is_weak(term)).map(|term| vec![term]));
        replacements
    }

    /// The best sum that comes of dropping some terms and adding them anew.
    fn replace_terms(
        &self,
        sum: &Candidate,
        dropped: &[usize],
        profiles: &[Option<Profile>],
    ) -> Result<Option<Candidate>> {
        let mut partial = sum.to_partial();
        dropped.iter().for_each(|&term| partial.present[term] = false);
        let rest = self
            .build_optimizer(sum.value(), self.evaluator.runner)
            .run(self.prepare_start(partial)?, limit_iterations(REFIT_ITERATIONS))?;
        match *dropped {
            [one, other] if !self.are_equivalent(one, other) => {
                let mut candidates = Vec::new();
                for first in [one, other] {
                    if let Some(intermediate) =
                        self.add_best_term(&rest.to_partial(), sum.value(), &[first], profiles)?
                    {
                        candidates.extend(self.complete_sum(intermediate.to_partial(), sum.value(), profiles)?);
                    }
                }
                Ok(candidates.into_iter().min_by(|a, b| a.value().total_cmp(&b.value())))
            }
            _ => self.complete_sum(rest.to_partial(), sum.value(), profiles),
        }
    }

    /// Adds all absent terms, each time the one that lowers the loss most, and removes the ridge. `loss` is the minimum
    /// so far.
    fn complete_sum(
        &self,
        mut partial: PartialSum,
        mut loss: f64,
        profiles: &[Option<Profile>],
    ) -> Result<Option<Candidate>> {
        while partial.present.contains(&false) {
            let mut absent: Vec<usize> = Vec::new();
            for term in (0..partial.present.len()).filter(|&term| !partial.present[term]) {
                if absent.iter().all(|&existing| !self.are_equivalent(existing, term)) {
                    absent.push(term);
                }
            }
            // A term that the user has bounded goes first, or an unbounded one would fit its feature.
            if absent.iter().any(|&term| self.has_nonlinear_bounds(term)) {
                absent.retain(|&term| self.has_nonlinear_bounds(term));
            }
            let Some(sum) = self.add_best_term(&partial, loss, &absent, profiles)? else { return Ok(None) };
            loss = loss.min(sum.result.evaluation.loss());
            partial = sum.to_partial();
        }
        self.build_optimizer(0.0, self.evaluator.runner)
            .run(partial, limit_iterations(StoppingCriteria::COARSE.max_iterations))
            .map(Some)
    }

    /// The best sum with one more of these `terms`.
    fn add_best_term(
        &self,
        partial: &PartialSum,
        loss: f64,
        terms: &[usize],
        profiles: &[Option<Profile>],
    ) -> Result<Option<Candidate>> {
        let mut starts = Vec::new();
        for &term in terms {
            let form = &self.evaluator.parameterization.form.layout.terms[term];
            let profile = profiles[term].as_ref().expect("a curved term has a profile");
            let count = ENTRY_COUNT + if form.curve().is_some() { 0 } else { ENTRIES_PER_SHAPE * form.shapes().len() };
            let scanned =
                self.scan_term_starts(partial, term, &[1.0], profile, count)?.into_iter().map(|start| start.point);
            let mut present = partial.present.clone();
            present[term] = true;
            let points = scanned.chain(self.generate_split_starts(partial, term, profile));
            starts.extend(points.map(|point| PartialSum { present: present.clone(), point }));
        }
        self.run_successive_halving(starts, loss)
    }

    /// Successive halving: all `starts` take a few iterations, the best few take more, and the best is minimised.
    fn run_successive_halving(&self, starts: Vec<PartialSum>, loss: f64) -> Result<Option<Candidate>> {
        let runner = self.evaluator.runner;
        let serial_runner = runner.within_task();
        let optimizer = self.build_optimizer(loss, &serial_runner);
        let mut candidates = runner.map(starts.into_iter(), |start| {
            optimizer.run(self.prepare_start(start)?, limit_iterations(HALVING_ROUNDS[0].0))
        })?;
        for (round, (iterations, survivor_count)) in HALVING_ROUNDS.into_iter().enumerate() {
            if round > 0 {
                candidates = runner.map(candidates.into_iter(), |candidate| {
                    optimizer.resume(candidate, limit_iterations(iterations))
                })?;
            }
            candidates.retain(|candidate| candidate.value().is_finite());
            candidates.sort_by(|a, b| a.value().total_cmp(&b.value()));
            candidates.truncate(survivor_count);
        }
        candidates.pop().map(|winner| self.build_optimizer(loss, runner).resume(winner, WINNER_CRITERIA)).transpose()
    }

    /// The optimizer with the ridge for this `loss`.
    fn build_optimizer<'b>(&'b self, loss: f64, runner: &'b Runner) -> RidgeOptimizer<'b> {
        RidgeOptimizer(DenseEvaluator {
            runner,
            ridge: Ridge { on_scales: RIDGE_FRACTION * loss, on_others: 0.0 },
            ..self.evaluator
        })
    }

    /// Whether two terms have the same activation and the same settings.
    fn are_equivalent(&self, one: usize, other: usize) -> bool {
        let form = &self.evaluator.parameterization.form;
        let [one, other] = [one, other].map(|term| &form.layout.terms[term]);
        let settings =
            |term: &TermForm| form.parameters[term.parameters.clone()].iter().map(|it| (it.range, it.is_constrained));
        one.activation == other.activation && settings(one).eq(settings(other))
    }

    /// Whether the user has bounded or fixed a parameter of this term that does not enter linearly.
    fn has_nonlinear_bounds(&self, term: usize) -> bool {
        let form = &self.evaluator.parameterization.form;
        let parameters = &form.parameters[form.layout.terms[term].parameters.clone()];
        parameters.iter().any(|it| it.is_constrained && it.range[1].is_finite() && !form.is_linear(it))
    }
}

/// Minimises candidates under a ridge.
struct RidgeOptimizer<'a>(DenseEvaluator<'a>);

impl RidgeOptimizer<'_> {
    fn run(&self, PartialSum { present, point }: PartialSum, criteria: StoppingCriteria) -> Result<Candidate> {
        let result = DenseEvaluator { present: &present, ..self.0 }.minimize(point, criteria)?;
        Ok(Candidate { present, result })
    }

    fn resume(&self, candidate: Candidate, criteria: StoppingCriteria) -> Result<Candidate> {
        if candidate.result.termination == Termination::Converged {
            return Ok(candidate);
        }
        let Candidate { present, result } = candidate;
        let continued = descend(&DenseEvaluator { present: &present, ..self.0 }, result.evaluation.clone(), criteria)?;
        Ok(Candidate { present, result: result.chain(continued) })
    }
}
