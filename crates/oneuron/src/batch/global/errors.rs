//! The errors of a global fit. They assume one dispersion in all the members, and include the uncertainty of the shared
//! parameters.

use super::joint::{JointEvaluation, JointObjective};
use super::member::SharedForm;
use super::{CRITERIA, require_finished};
use crate::batch::chunk::FitRecord;
use crate::batch::job::check_same_rows;
use crate::batch::{BatchOptions, Fits, Job};
use crate::data::Sample;
use crate::evaluator::dense::{DenseEvaluator, Parameterization};
use crate::fit::{REPLICATE_COUNT, resample_rows};
use crate::inference::{Estimates, OtherFits, Profile, ProfilePoint, estimate_errors, reduce_to_shared};
use crate::math::random::create_rng;
use crate::math::vector::safe_norm;
use crate::optimize::{Objective, StoppingCriteria};
use crate::{Error, Errors, Result, Runner};

/// The `fits` of a global fit, with the errors that the `job` asks for.
pub(in crate::batch) fn add_errors(job: &Job, fits: &Fits, runner: &Runner) -> Result<Fits> {
    let BatchOptions { errors, level, .. } = *job.batch_options;
    let errors = errors.unwrap_or_default();
    let members = SharedForm::new(job)?.list_members(job, fits, runner)?;
    let records: Vec<FitRecord> =
        members.iter().filter_map(|member| fits.get_record(job.form.as_ref(), member.fit)).collect();
    for (member, record) in members.iter().zip(&records) {
        job.batch.with_data(member.fit, |data| check_same_rows(record, data, runner))?;
    }
    let joint =
        JointObjective { huber_threshold: records[0].details.huber_threshold, ..JointObjective::new(&members, runner) };
    let mut point = joint.join_models(fits, None)?;
    for (index, value) in joint.get_shared_values(&point).into_iter().enumerate() {
        joint.set_shared_value(&mut point, index, value);
    }
    let at = joint.evaluate(point)?;

    let mut all_estimates = linearize_members(&joint, &at, &records, errors, level)?;
    if errors == Errors::Bootstrap {
        apply_bootstrap(&joint, &at, &mut all_estimates, level)?;
    } else if all_estimates.iter().flatten().any(|estimates| estimates.is_profiled) {
        (0..members[0].shared.len()).try_for_each(|index| profile_shared(&joint, &at, index, &mut all_estimates))?;
    }
    let inferences: Vec<_> =
        all_estimates.into_iter().map(|it| it.map(|it| it.into_inference(errors, level))).collect();
    require_finished(job.copy_fits(fits, 0, runner, |fit, record, chunk, _| {
        let index = members.binary_search_by_key(&fit, |member| member.fit).ok();
        chunk.store_record(fit, record, index.and_then(|index| inferences[index].clone()), job.form.as_ref());
        Ok(())
    })?)
}

/// The estimates of each member that can have errors.
fn linearize_members(
    joint: &JointObjective,
    at: &JointEvaluation,
    records: &[FitRecord],
    errors: Errors,
    level: f64,
) -> Result<Vec<Option<Estimates>>> {
    let runner = joint.runner.unreported();
    let parts = runner.map(records.iter().enumerate(), |(index, record)| {
        reduce_to_shared(joint.get_evaluator(index), &record.model, &joint.members[index].shared)
    })?;
    let others = OtherFits::sum_without_each(parts, &joint.members[0].shared);
    let quadratics = joint.reduce_to_shared(at);
    runner.map(records.iter().zip(&others).enumerate(), |(index, (record, others))| {
        let prior = quadratics.build_prior(joint, index, &at.point);
        let evaluator = DenseEvaluator { prior: Some(&prior), ..joint.get_evaluator(index) };
        match estimate_errors(&record.details.describe(&record.model), evaluator, Some(others), errors, level) {
            Err(Error::NoErrors(_)) => Ok(None),
            estimates => estimates.map(Some),
        }
    })
}

/// Gives every member the interval of the shared parameter with this `index`, from the profile of the total loss.
fn profile_shared(
    joint: &JointObjective,
    at: &JointEvaluation,
    index: usize,
    all_estimates: &mut [Option<Estimates>],
) -> Result<()> {
    let Parameterization { form, coordinates, .. } = &joint.members[0].parameterization;
    let k = joint.members[0].shared[index];
    let coordinate = coordinates.all[k];
    let parameter = &form.parameters[coordinate.parameter];
    let Some(critical_increase) = all_estimates.iter().flatten().find_map(|estimates| estimates.profile_deviance)
    else {
        return Ok(());
    };
    let all_quantities = all_estimates.iter_mut().flatten().flat_map(|estimates| &mut estimates.quantities);
    let quantities: Vec<_> = all_quantities.filter(|quantity| quantity.name == parameter.name).collect();

    let is_log = coordinate.is_log;
    let to_position = |value: f64| if is_log { value.ln() } else { value };
    let estimate = joint.get_shared_values(&at.point)[index];
    let slope = if is_log { 1.0 } else { coordinate.compute_derivative(estimate).abs() };
    let step_scale = slope * coordinate.compute_step_scale(at.point[k]);
    let stderr = quantities.iter().find_map(|quantity| quantity.deviations.as_deref()).map(safe_norm);
    let initial_step = stderr.map_or(0.01 * step_scale, |stderr| {
        (2.0 * stderr * slope / coordinate.compute_derivative(estimate).abs()).min(step_scale)
    });
    let profile = Profile {
        point: &at.point,
        min_value: at.value,
        critical_increase,
        center: to_position(estimate),
        initial_step,
        step_scale,
        is_log,
    };
    let fit_at = |mut start: Vec<f64>, target: f64, _stiffness: f64, criteria: StoppingCriteria| {
        joint.set_shared_value(&mut start, index, if is_log { target.exp() } else { target });
        let mut held = joint.clone();
        joint.list_copies(index).for_each(|k| held.bounds[k] = [start[k]; 2]);
        let at = held.minimize(start, criteria)?.evaluation;
        Ok(ProfilePoint {
            position: to_position(joint.get_shared_values(&at.point)[index]),
            value: at.value,
            point: at.point,
        })
    };
    let interval = profile.find_interval(estimate, parameter.range, fit_at)?;
    quantities.into_iter().for_each(|quantity| quantity.interval = Some(interval));
    Ok(())
}

/// Resamples the rows within each member, and minimizes the total loss again from the fit.
fn apply_bootstrap(
    joint: &JointObjective,
    at: &JointEvaluation,
    all_estimates: &mut [Option<Estimates>],
    level: f64,
) -> Result<()> {
    let points = joint.runner.map(0..REPLICATE_COUNT, |replicate| {
        let mut rng = create_rng(1, replicate as u64);
        let samples: Vec<Sample> = joint.members.iter().map(|member| resample_rows(&member.rows, &mut rng)).collect();
        let sources = samples.iter().map(Sample::source).collect();
        let resampled = JointObjective { sources, runner: &joint.task_runner, ..joint.clone() };
        let refit = resampled.minimize(at.point.clone(), StoppingCriteria { tolerance: 1e-8, ..CRITERIA })?.evaluation;
        Ok::<_, Error>(refit.value.is_finite().then_some(refit.point))
    })?;
    for (member, estimates) in joint.members.iter().zip(all_estimates) {
        let Parameterization { form, coordinates, .. } = &member.parameterization;
        let quantities = form.list_quantities();
        let list_values = |point: &Vec<f64>| {
            let values = coordinates.to_reported_values(form, &point[member.range.clone()]);
            quantities.iter().map(|quantity| form.evaluate_quantity(quantity, &values)).collect()
        };
        let replicates: Vec<Option<Vec<f64>>> = points.iter().map(|point| point.as_ref().map(list_values)).collect();
        estimates.iter_mut().try_for_each(|estimates| estimates.apply_replicates(&replicates, level))?;
    }
    Ok(())
}
