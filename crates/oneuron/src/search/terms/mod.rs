//! The search for the best minimum of a [`Form`](crate::model::form::Form), within its bounds.
//!
//! No curve has a rule for its starting values. One term is scanned over a grid, a sum along one column is grown from
//! such scans, and a sum in many columns is pruned from a larger one.

mod dictionary;
mod greedy;
mod links;
mod members;
mod placing;
mod profile;
mod pruning;
mod regression;
mod single;
mod splitting;
#[cfg(test)]
mod tests;

use oneuron_kernels::Criterion;

pub(crate) use links::Pursuit;
pub(crate) use members::list_family_members;

use super::{Stage, targets};
use crate::data::Rows;
use crate::evaluator::Evaluator;
use crate::evaluator::Exactness;
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult};
use crate::formula::curves::Kind;
use crate::math::random::Rng;
use crate::optimize::{Objective as _, StoppingCriteria};
use crate::{Activation, Error, Result};

/// The best minimum that the search has reached.
pub(crate) struct SearchResult {
    pub result: OptimizationResult,
    pub stage: Stage,
    /// The stopping criteria of its descent.
    pub criteria: StoppingCriteria,
    /// Whether it was reached only once, among many minima of similar value.
    pub is_contested: bool,
}

#[derive(Clone)]
struct Search<'a> {
    evaluator: DenseEvaluator<'a>,
    rows: Rows<'a>,
    /// Standardised, and clipped under Huber's loss.
    targets: Vec<f64>,
    /// The members of each term's family, with the values of their shapes.
    members: Vec<Vec<(Activation, Vec<f64>)>>,
    effort: f64,
}

/// A sum that may lack some of its terms.
#[derive(Clone)]
struct PartialSum {
    present: Vec<bool>,
    point: Vec<f64>,
}

/// Searches on the `rows` of the objective. The `guesses` are natural parameters to try first, each with its stage. The
/// likeliest start is followed to the `criteria`, and the rest only roughly.
pub(crate) fn search(
    evaluator: DenseEvaluator,
    rows: Rows,
    guesses: &[(Vec<f64>, Stage)],
    effort: f64,
    criteria: StoppingCriteria,
    rng: &mut Rng,
) -> Result<SearchResult> {
    let parameterization = evaluator.parameterization;
    let layout = &parameterization.form.layout;
    let targets =
        rows.y.standardised(parameterization.standardization.target.mean, parameterization.standardization.target_unit);
    let targets = targets::clip_outliers(targets, rows.weights, evaluator.criterion);
    let members = layout.terms.iter().map(|term| list_family_members(&parameterization.form, term)).collect();
    let search = Search { evaluator, rows, targets, members, effort };

    let mut best = None;
    for (natural, stage) in guesses {
        search.try_start(
            &mut best,
            search.with_best_output(search.with_all_terms(parameterization.to_point(natural)))?.point,
            *stage,
            criteria,
        )?;
    }
    let curved: Vec<usize> = (0..layout.terms.len()).filter(|&term| !layout.terms[term].is_line()).collect();
    match curved[..] {
        _ if search.is_finished(&best) => {}
        [] => search.try_start(
            &mut best,
            search.with_best_output(search.build_linear_sum())?.point,
            Stage::Linear,
            criteria,
        )?,
        [only] => search.search_single_term(only, &mut best, criteria, rng)?,
        _ if layout.sole_column().is_some() => search.search_greedily(&mut best)?,
        _ => search.prune_sums(&mut best, rng)?,
    }
    best.ok_or_else(|| Error::OutsideDomain {
        activation: Vec::from_iter(layout.neurons().iter().map(|term| term.activation.name())).join("; "),
        advice: "loosen the bounds, or try another activation",
    })
}

impl Search<'_> {
    fn with_all_terms(&self, point: Vec<f64>) -> PartialSum {
        PartialSum { present: self.evaluator.present.into(), point }
    }

    /// The sum of only the terms that are lines, before any fit.
    fn build_linear_sum(&self) -> PartialSum {
        let parameterization = self.evaluator.parameterization;
        let point = parameterization.coordinates.bounds.iter().map(|&[low, high]| 0_f64.clamp(low, high)).collect();
        PartialSum { present: parameterization.form.layout.terms.iter().map(|term| term.is_line()).collect(), point }
    }

    /// Whether the search can stop at `best`: the effort is 0, or the fit is exact.
    fn is_finished(&self, best: &Option<SearchResult>) -> bool {
        best.as_ref().is_some_and(|best| self.effort == 0.0 || self.is_exact(&best.result))
    }

    fn is_exact(&self, result: &OptimizationResult) -> bool {
        Exactness::new(&self.evaluator, &result.evaluation) != Exactness::Noisy
    }

    /// Descends from a start, and keeps the result if it is the best so far.
    fn try_start(
        &self,
        best: &mut Option<SearchResult>,
        start: Vec<f64>,
        stage: Stage,
        first_criteria: StoppingCriteria,
    ) -> Result<()> {
        let criteria = if best.is_none() { first_criteria } else { StoppingCriteria::COARSE };
        keep_if_best(
            best,
            SearchResult { result: self.evaluator.minimize(start, criteria)?, stage, criteria, is_contested: false },
        );
        Ok(())
    }

    /// The same sum, with its linear parameters solved by least squares.
    fn with_best_output(&self, partial: PartialSum) -> Result<PartialSum> {
        let evaluator = DenseEvaluator { present: &partial.present, criterion: Criterion::Squared, ..self.evaluator };
        let at = evaluator.evaluate(partial.point)?;
        let point = evaluator.solve_linear_parameters(&at).map_or(at.point, |(point, _)| point);
        Ok(PartialSum { point, ..partial })
    }

    /// Applies `with_best_output` if the solver would not solve for the linear parameters itself.
    fn prepare_start(&self, partial: PartialSum) -> Result<PartialSum> {
        let is_single_term = partial.present.iter().filter(|&&is_present| is_present).count() == 1;
        if self.evaluator.criterion.is_bounded() && !is_single_term {
            self.with_best_output(partial)
        } else {
            Ok(partial)
        }
    }

    /// Whether a parameter is tied to one of a term in the sum, other than these `terms`.
    fn is_tied_to_present_term(&self, partial: &PartialSum, terms: &[usize], p: usize) -> bool {
        let parameters = &self.evaluator.parameterization.form.parameters;
        let is_tied = |q: usize| {
            let term = parameters[q].term;
            q != p
                && parameters[q].representative == parameters[p].representative
                && partial.present[term]
                && !terms.contains(&term)
        };
        parameters[p].is_constrained && (0..parameters.len()).any(is_tied)
    }

    /// The point of a partial sum, with some `terms` and the offset as near to these natural parameters as they can be.
    fn overwrite_terms(&self, partial: &PartialSum, terms: &[usize], natural: &[f64]) -> Vec<f64> {
        let parameterization = self.evaluator.parameterization;
        let values = parameterization.form.to_declared(natural, &parameterization.coordinates.anchor_distances);
        let mut point = partial.point.clone();
        for (p, parameter) in parameterization.form.parameters.iter().enumerate() {
            let is_new = terms.contains(&parameter.term) || matches!(parameter.kind, Kind::Offset(_));
            if let Some(k) = parameterization.coordinates.index_by_parameter[p]
                .filter(|_| is_new && !self.is_tied_to_present_term(partial, terms, p))
            {
                point[k] = parameterization.coordinates.to_clamped_position(k, values[p]);
            }
        }
        point
    }
}

/// Minima whose values differ by less than this fraction are considered equal.
const SAME_VALUE_TOLERANCE: f64 = 1e-4;

fn keep_if_best(best: &mut Option<SearchResult>, candidate: SearchResult) {
    let threshold = best
        .as_ref()
        .map_or(f64::INFINITY, |best| (1.0 - StoppingCriteria::COARSE.tolerance) * best.result.evaluation.value);
    if candidate.result.evaluation.value < threshold {
        *best = Some(candidate);
    }
}
