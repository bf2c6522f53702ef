//! Several activations, ranked by how well they predict rows that they have not seen.

use super::folds::{Losses, MIN_CV_ROWS, for_each_fold};
use super::{Ranking, Request, fit_problem};
use crate::data::Role;
use crate::error::ensure;
use crate::math::order::argsort;
use crate::model::form::Form;
use crate::model::{Free, Loss, Neurons, Parameters, Setting, find_columns};
use crate::problem::Problem;
use crate::{Activation, Data, Error, Fit, Options, Result, Runner, Spec};

/// Below `MIN_ROWS_FOR_CV_RANKING` rows, a fold's fit differs too much from the full fit, and its loss is too noisy.
const MIN_ROWS_FOR_CV_RANKING: f64 = 40.0;

/// Ranks `activations`, each substituted into `spec`, and fits the best to all rows. A single one is just fitted.
///
/// The order is that of five-fold cross-validation or, below 40 rows, of the corrected Akaike criterion. A setting
/// applies to each model that has a parameter of its name.
pub fn fit_best(
    data: &Data,
    activations: &[Activation],
    spec: &Spec,
    options: &Options,
    runner: &Runner,
) -> Result<Fit> {
    ensure!(!activations.is_empty(), "there is no activation to fit");
    if let [only] = activations {
        return Spec { activation: only.clone(), ..spec.clone() }.fit(data, options, runner);
    }
    let logs = find_columns(&spec.log, &data.source().column_names())?;
    let data = &data.with_logs(&logs, runner)?;
    let request = Request { data, logs: &logs, options, runner };
    let specs = resolve_candidates(&request, activations, spec)?;
    let mut rankings: Vec<Ranking> = specs.iter().map(|spec| Ranking::new(spec.activation.name())).collect();
    rankings[activations.len()].activation = "linear".into();
    let without_start = Options { start: None, ..options.clone() };
    let get_options = |k: usize| if k < activations.len() { options } else { &without_start };
    let build_problem = |(k, spec)| Request { options: get_options(k), ..request }.build_problem(spec);
    let problems = specs.iter().enumerate().map(build_problem).collect::<Result<Vec<_>>>()?;

    let row_count = data.source().occurrence_count();
    if row_count >= MIN_CV_ROWS as f64 {
        cross_validate(&problems, &mut rankings)?;
    }
    // Huber's loss has no likelihood that could compare two thresholds.
    let ranks_by_aicc =
        row_count < MIN_ROWS_FOR_CV_RANKING && (spec.loss != Loss::Huber || row_count < MIN_CV_ROWS as f64);
    let mut scores: Vec<f64> = rankings.iter().map(|it| it.cv_loss.unwrap_or(f64::INFINITY)).collect();
    for ((problem, ranking), score) in problems.iter().zip(&mut rankings).zip(&mut scores).filter(|_| ranks_by_aicc) {
        *score = match problem.with_compacted_rows(fit_problem) {
            Err(error) if error.is_model_data_mismatch() => f64::INFINITY,
            fit => compute_aicc(&fit?, row_count),
        };
        ranking.aicc = Some(*score).filter(|score| score.is_finite());
    }
    let order = argsort(&scores);
    let best_index = order.iter().find(|&&k| k < activations.len()).expect("there is an activation");
    let fit = problems[*best_index].with_compacted_rows(fit_problem)?;
    Ok(Fit { comparison: order.iter().map(|&k| rankings[k].clone()).collect(), rows: data.rows(), ..fit })
}

/// The `Spec` of each activation, with the settings of `spec` that apply to it. Fails if a setting applies to none.
pub(crate) fn list_candidates(
    activations: &[Activation],
    spec: &Spec,
    names: &[String],
    roles: &[Role],
) -> Result<Vec<Spec>> {
    let mut specs = Vec::new();
    for activation in activations {
        let mut candidate = Spec { activation: activation.clone(), ..spec.clone() };
        if !spec.parameters.is_empty() {
            let unconstrained =
                Spec { parameters: Parameters::new(), free: Free::ALL, ..candidate.clone() }.resolve(roles)?;
            let form = Form::new(&unconstrained, names)?;
            candidate
                .parameters
                .retain(|name, _| form.has_parameter(name) && !(activation.is_to_learn() && name == "offset"));
        }
        specs.push(candidate);
    }
    for (name, setting) in &spec.parameters {
        let is_used =
            *setting == Setting::Free || specs.iter().any(|candidate| candidate.parameters.contains_key(name));
        if !is_used {
            return Err(Error::Parameter { name: name.clone(), problem: "is in none of these models".into() });
        }
    }
    Ok(specs)
}

/// The candidates with their neuron counts resolved, followed by the baseline.
fn resolve_candidates(request: &Request, activations: &[Activation], spec: &Spec) -> Result<Vec<Spec>> {
    let data = request.data;
    let mut specs = list_candidates(activations, spec, &data.source().column_names(), data.roles())?;
    for candidate in &mut specs {
        if candidate.neurons == Neurons::Auto {
            candidate.neurons = Neurons::Given(request.fit(candidate)?.comparison[0].neurons.unwrap_or(1));
        }
        *candidate = candidate.resolve(data.roles())?;
    }
    let Spec { loss, alpha, l1_ratio, .. } = specs[0];
    let free = Free { scale: false, offset: false, ..spec.free };
    specs.push(Spec { free, loss, alpha, l1_ratio, ..Spec::new(Activation::from_function(loss.natural_link())) });
    Ok(specs)
}

/// Sets the held-out loss of each of `problems` in `rankings`. The last is the baseline.
fn cross_validate(problems: &[Problem], rankings: &mut [Ranking]) -> Result<()> {
    let losses = Losses(problems[problems.len() - 1].with_compacted_rows(|baseline| {
        // All are scored by one criterion, which for Huber's loss has the baseline's threshold.
        let criterion = fit_problem(baseline).map(|fit| fit.details().describe(&fit.model).criterion)?;
        for_each_fold(baseline, |fold| {
            let loss = |problem: &Problem| match fold.with_training_rows(problem, fit_problem) {
                Err(error) if error.is_model_data_mismatch() => Ok(f64::INFINITY),
                fit => Ok(fold.compute_losses(&[fit?.model], criterion)?[0]),
            };
            problems.iter().map(loss).collect()
        })
    })?);
    for (k, ranking) in rankings.iter_mut().enumerate() {
        ranking.cv_loss = Some(losses.mean(k)).filter(|loss| loss.is_finite());
        ranking.cv_error = Some(losses.standard_error(k)).filter(|error| error.is_finite());
    }
    Ok(())
}

/// Hurvich and Tsai's AICc. It is −∞ for an exact fit, and +∞ with at most one residual degree of freedom.
fn compute_aicc(fit: &Fit, row_count: f64) -> f64 {
    let parameter_count = row_count - fit.degrees_of_freedom;
    let denominator = fit.degrees_of_freedom - 1.0;
    if denominator <= 0.0 {
        return f64::INFINITY;
    }
    fit.aic.unwrap_or(f64::NEG_INFINITY) + 2.0 * parameter_count * (parameter_count + 1.0) / denominator
}
