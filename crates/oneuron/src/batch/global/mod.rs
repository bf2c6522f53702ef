//! A global fit: some parameters have one value in all the fits of a batch, and the total loss is minimized.
//!
//! Each fit is then measured and diagnosed as a single one, with the others entering as a quadratic in the shared
//! parameters.

mod errors;
mod joint;
mod member;
#[cfg(test)]
mod tests;

use oneuron_kernels::Criterion;

pub(super) use errors::add_errors;

use super::chunk::FitRecord;
use super::{BatchOptions, Fits, Job};
use crate::diagnostics::diagnose_fit;
use crate::error::ensure;
use crate::evaluator::Evaluator;
use crate::evaluator::dense::DenseEvaluator;
use crate::fit::dense::{count_parameters, measure_fit};
use crate::math::order::median;
use crate::math::tails::compute_f_test_log_p_value;
use crate::model::Setting;
use crate::nuisance::{alternate_with_threshold, estimate_threshold};
use crate::optimize::{Objective, OptimizationResult, StoppingCriteria, Termination};
use crate::problem::{ChiSquareTolerance, FitSummary, ParameterCounts, Problem, shrink_divergent_parameters};
use crate::{Error, Fit, Result, Runner, Spec};
use joint::{JointEvaluation, JointObjective};
use member::{Member, SharedForm};

const CRITERIA: StoppingCriteria =
    StoppingCriteria { tolerance: 1e-12, max_iterations: 300, ..StoppingCriteria::THOROUGH };
/// The fits are searched again at the new shared values, at most this many times.
const MAX_SEARCHES: usize = 3;
/// Another minimum of a fit replaces its present one if it lowers the loss by this fraction.
const MIN_GAIN: f64 = 1e-4;
/// The global fit beats a constant for each fit if noise would do as well with a smaller probability than this.
const SIGNIFICANCE_LEVEL: f64 = 2e-4;

pub(super) fn fit_all(job: &Job, runner: &Runner) -> Result<Fits> {
    let shared = SharedForm::new(job)?;
    let separate = fit_separately(job, &job.spec, runner)?;
    let members = shared.list_members(job, &separate, runner)?;
    let mut joint = JointObjective::new(&members, runner);
    let mut starts = Vec::new();
    for values in list_shared_starts(&shared, &separate) {
        let start = joint.evaluate(joint.join_models(&separate, Some(&values))?)?;
        starts.push(joint.evaluate(search_conditionally(job, &shared, &joint, &start, runner)?)?);
    }
    let start = starts.into_iter().min_by(|a, b| a.value.total_cmp(&b.value)).expect("the medians are a start");
    let mut result = minimize(&mut joint, start.point)?;
    for _ in 0..MAX_SEARCHES {
        let start = search_conditionally(job, &shared, &joint, &result.evaluation, runner)?;
        if start == result.evaluation.point {
            break;
        }
        result = minimize(&mut joint, start)?;
    }
    ensure!(result.evaluation.value.is_finite(), "the loss is not finite at any shared values that were tried");

    let batch_options = BatchOptions { errors: None, ..job.batch_options.clone() };
    let without_errors = Job::new(job.batch, job.activations, &job.spec, &batch_options, job.options)?;
    let pooled = PooledStatistics::new(&joint, &result.evaluation)?;
    let fits = without_errors.copy_fits(&separate, 0, runner, |fit, record, chunk, runner| {
        let index = members.binary_search_by_key(&fit, |member| member.fit);
        let outcome = index.map_or(Ok(record), |index| diagnose_member(job, &joint, &result, &pooled, index, runner));
        let stored = outcome.map(|record| chunk.store_record(fit, record, None, job.form.as_ref()));
        chunk.store_if_failed(fit, || job.batch.iter_complete_rows(fit).count(), stored)
    })?;
    let fits = require_finished(fits)?;
    if job.batch_options.errors.is_some() { add_errors(job, &fits, runner) } else { Ok(fits) }
}

/// A global fit has no use for only some of its fits.
fn require_finished(fits: Fits) -> Result<Fits> {
    if fits.is_interrupted() { Err(Error::Interrupted) } else { Ok(fits) }
}

fn fit_separately(job: &Job, spec: &Spec, runner: &Runner) -> Result<Fits> {
    require_finished(spec.fit_many(job.batch, &BatchOptions::default(), job.options, runner)?)
}

/// The medians of the separate estimates, and the estimates of the best trusted fit. The median of a periodic or a
/// bimodal parameter may suit no fit.
fn list_shared_starts(shared: &SharedForm, separate: &Fits) -> Vec<Vec<f64>> {
    let names = || shared.parameters.iter().map(|&p| shared.form.parameters[p].name.as_str());
    let r2 = separate.column("r2").unwrap_or_default();
    let best = (0..r2.len()).filter(|&fit| separate.status[fit].is_trusted()).max_by(|&a, &b| r2[a].total_cmp(&r2[b]));
    let list_estimates = |fit: usize| names().filter_map(|name| Some(separate.column(name)?[fit])).collect();
    [names().map(|name| find_median(separate, name)).collect()].into_iter().chain(best.map(list_estimates)).collect()
}

/// The median estimate of a parameter, over the trusted fits if there are any.
fn find_median(fits: &Fits, name: &str) -> f64 {
    const UNTRUSTED_WEIGHT: f64 = 1e-6;
    let weights = fits.status.iter().map(|status| if status.is_trusted() { 1.0 } else { UNTRUSTED_WEIGHT });
    let estimates = fits.column(name).unwrap_or_default();
    let median = median(estimates.into_iter().zip(weights).filter(|pair| pair.0.is_finite()));
    if median.is_finite() { median } else { 1.0 }
}

/// The point of `at`, in which each member takes the best minimum that a search finds at the same shared values.
fn search_conditionally(
    job: &Job,
    shared: &SharedForm,
    joint: &JointObjective,
    at: &JointEvaluation,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let values = joint.get_shared_values(&at.point);
    let mut spec = job.spec.clone();
    for (&p, &value) in shared.parameters.iter().zip(&values) {
        spec = spec.with(&shared.form.parameters[p].name, Setting::Fixed(value));
    }
    let mut point = at.point.clone();
    let fits = match fit_separately(job, &spec, runner) {
        // Such as a top below the bottom.
        Err(Error::Parameter { .. }) => return Ok(point),
        fits => fits?,
    };
    let mut candidate = joint.join_models(&fits, None)?;
    joint.copy_shared(&at.point, &mut candidate);
    let candidate = joint.evaluate(candidate)?;
    for ((member, present), other) in joint.members.iter().zip(&at.details).zip(&candidate.details) {
        if other.value + other.rounding_floor < (1.0 - MIN_GAIN) * present.value {
            point[member.range.clone()].copy_from_slice(&other.point);
        }
    }
    Ok(point)
}

/// Under Huber's loss all the members have one threshold, which `joint` takes.
fn minimize(joint: &mut JointObjective, start: Vec<f64>) -> Result<OptimizationResult<joint::Details>> {
    let result = joint.minimize(start, CRITERIA)?;
    let Some(threshold) = joint.huber_threshold else { return Ok(result) };
    let with_criterion = |criterion| JointObjective { huber_threshold: get_threshold(criterion), ..joint.clone() };
    let estimate = |criterion, point: &[f64]| {
        let joint = with_criterion(criterion);
        let get_fit = |(index, member): (usize, &Member)| (joint.get_evaluator(index), &point[member.range.clone()]);
        estimate_threshold(&Vec::from_iter(joint.members.iter().enumerate().map(get_fit)), 0.0)
    };
    let descend = |criterion, start| with_criterion(criterion).minimize(start, CRITERIA);
    let mut criterion = Criterion::Huber(threshold);
    let row_count = joint.properties().term_count as usize;
    let result = alternate_with_threshold(&mut criterion, result, CRITERIA.tolerance, row_count, estimate, descend)?;
    joint.huber_threshold = get_threshold(criterion);
    Ok(result)
}

fn get_threshold(criterion: Criterion) -> Option<f64> {
    if let Criterion::Huber(threshold) = criterion { Some(threshold) } else { None }
}

/// What the diagnosis of each member takes from all of them.
struct PooledStatistics {
    quadratics: joint::Quadratics,
    /// The size of each member's model, with its share of the shared parameters.
    counts: Vec<ParameterCounts>,
    chi_square: f64,
    residual_dof: f64,
    is_significant: bool,
}

impl PooledStatistics {
    fn new(joint: &JointObjective, at: &JointEvaluation) -> Result<Self> {
        let member_count = joint.members.len() as f64;
        let mut counts = Vec::new();
        let [mut chi_square, mut occurrence_count, mut residual_squares, mut total_squares] = [0.0; 4];
        for (index, (member, at)) in joint.members.iter().zip(&at.details).enumerate() {
            let evaluator = joint.get_evaluator(index);
            let context = evaluator.context();
            let sums = &at.details.sums;
            chi_square += context.chi_square(sums);
            occurrence_count += context.source.occurrence_count();
            residual_squares += sums.squares / context.target_unit.powi(2);
            total_squares += sums.weight * sums.target_variance() / context.target_unit.powi(2);
            let all = count_parameters(&member.parameterization, &at.point, false)?;
            let effective = all.effective - member.shared.len() as f64 * (1.0 - member_count.recip());
            counts.push(ParameterCounts { effective, rigid: all.rigid.saturating_sub(member.shared.len()), ..all });
        }
        let parameter_count = counts.iter().map(|counts| counts.effective).sum::<f64>().round();
        let residual_dof = occurrence_count - parameter_count;
        let explained = 1.0 - residual_squares / total_squares;
        let is_significant = residual_dof > 0.0
            && explained > 0.0
            && compute_f_test_log_p_value(explained, (parameter_count - member_count).max(1.0), residual_dof)
                < SIGNIFICANCE_LEVEL.ln();
        Ok(Self { quadratics: joint.reduce_to_shared(at), counts, chi_square, residual_dof, is_significant })
    }
}

fn diagnose_member(
    job: &Job,
    joint: &JointObjective,
    joint_result: &OptimizationResult<joint::Details>,
    pooled: &PooledStatistics,
    index: usize,
    runner: &Runner,
) -> Result<FitRecord> {
    let member = &joint.members[index];
    let free = joint.get_evaluator(index);
    let held = DenseEvaluator { held: &member.shared, ..free };
    let prior = pooled.quadratics.build_prior(joint, index, &joint_result.evaluation.point);
    let marginal = DenseEvaluator { prior: Some(&prior), ..free };
    let problem =
        Problem { logs: &job.template.logs, ..Problem::new(&job.resolved, free.source, job.options, runner)? };

    let at = held.evaluate(joint_result.evaluation.details[index].point.clone())?;
    let dispersion = problem.likelihood.dispersion;
    let deviance_unit = free.context().deviance_unit();
    let least_unit =
        free.context().unit_chi_square(&oneuron_kernels::ResidualSums::ZERO, at.rounding_floor, dispersion, 0.0);
    let unit_chi_square =
        least_unit.max(dispersion.unit_chi_square(pooled.chi_square, pooled.residual_dof) * deviance_unit);
    let mut result = OptimizationResult { termination: joint_result.termination, ..at.into() };
    // One member that diverges can use up the iterations of all.
    if result.termination == Termination::MaxIterations
        && pooled.quadratics.predict_decrease(joint, &joint_result.evaluation) < 1e-6 * unit_chi_square / deviance_unit
    {
        result = held.minimize(result.evaluation.point, held.fine_criteria())?;
    }
    let divergence = shrink_divergent_parameters(&held, &mut result, unit_chi_square, ChiSquareTolerance::NEGLIGIBLE)?;

    let mut summary = FitSummary::new(&held, &result.evaluation, pooled.counts[index], dispersion);
    summary.chi_square = pooled.chi_square;
    summary.residual_dof = pooled.residual_dof;
    summary.record.divergence = divergence;
    // The other members are evidence only for a curve that they share entirely.
    summary.record.is_validated =
        pooled.is_significant && !member.has_own_curve() && summary.row_count > summary.rigid_parameter_count;
    if pooled.residual_dof <= 0.0 {
        summary.rigid_parameter_count = summary.row_count;
    }
    let deviance = result.evaluation.value / deviance_unit;
    let mut fit = measure_fit(&problem, &held, &marginal, result, summary, unit_chi_square)?;
    fit.deviance = deviance;
    let diagnosis = diagnose_fit(&problem, &fit)?;
    Ok(Fit { rows: member.row_count, ..Fit::new(&problem, fit, diagnosis) }.into())
}
