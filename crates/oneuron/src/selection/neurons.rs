//! The number of neurons that the data support.

use super::{Ranking, Request};
use crate::evaluator::NEGLIGIBLE_VARIANCE_FRACTION;
use crate::formula::MAX_TERMS;
use crate::model::Neurons;
use crate::{Error, Fit, Result, Spec, Status};

/// More neurons must lower the BIC by `MIN_BIC_DECREASE`, which is strong evidence on Kass and Raftery's scale. A
/// search finds some decrease even in noise, since it optimizes the new neuron's location.
const MIN_BIC_DECREASE: f64 = 6.0;
/// A learned link can overfit a few outliers, so the decrease must also be `MIN_Z_SCORE` standard errors (Vuong's
/// test).
const MIN_Z_SCORE: f64 = 2.0;
/// The search ends after `MAX_STALLED_STEPS` added neurons without improvement. Two peaks may improve the fit where one
/// does not; learned links seldom do.
const MAX_STALLED_STEPS: usize = 2;
const MAX_STALLED_STEPS_WITH_LINKS: usize = 1;

/// Fits 1, 2, … copies of the first term, and keeps the smallest count that no larger one significantly improves on.
pub(super) fn select_neuron_count(spec: &Spec, request: &Request) -> Result<Fit> {
    let is_learned = spec.activation.terms()[0].is_to_learn();
    let max_stalled_steps = if is_learned { MAX_STALLED_STEPS_WITH_LINKS } else { MAX_STALLED_STEPS };
    let row_count = request.data.source().occurrence_count();
    let mut rankings = Vec::new();
    let mut best: Option<(usize, Fit)> = None;
    for neuron_count in 1..=MAX_TERMS {
        if best
            .as_ref()
            .is_some_and(|(best_count, fit)| neuron_count > best_count + max_stalled_steps || is_complete(fit))
        {
            break;
        }
        let fit = match request.fit(&Spec { neurons: Neurons::Given(neuron_count), ..spec.clone() }) {
            // A setting may name a term that fewer neurons lack.
            Err(Error::Parameter { .. }) if best.is_none() && neuron_count < MAX_TERMS => continue,
            Err(error) if error.is_model_data_mismatch() && best.is_some() => break,
            fit => fit?,
        };
        // Beyond this, the BIC rewards interpolation.
        if best.is_some() && 2.0 * fit.degrees_of_freedom < row_count {
            break;
        }
        rankings.push(Ranking { bic: fit.bic, neurons: Some(neuron_count), ..Ranking::new(&fit.model.name()) });
        if best.as_ref().is_none_or(|(_, best)| is_significantly_better(&fit, best, row_count, is_learned)) {
            best = Some((neuron_count, fit));
        }
    }
    let (best_count, fit) = best.expect("the last count either fits or fails");
    rankings.sort_by_key(|ranking| ranking.neurons != Some(best_count));
    Ok(Fit { comparison: rankings, ..fit })
}

/// Whether a fit leaves nothing that more neurons could explain.
fn is_complete(fit: &Fit) -> bool {
    fit.status == Status::Exact || 1.0 - fit.r2 < NEGLIGIBLE_VARIANCE_FRACTION
}

fn is_significantly_better(larger: &Fit, smaller: &Fit, row_count: f64, is_learned: bool) -> bool {
    let get_bic = |fit: &Fit| fit.bic.unwrap_or(f64::NEG_INFINITY);
    let bic_decrease = get_bic(smaller) - get_bic(larger);
    // A decrease of G in χ² has a standard error of 2·√G.
    let chi_square = bic_decrease + row_count.ln() * (smaller.degrees_of_freedom - larger.degrees_of_freedom);
    let error = if is_learned && bic_decrease.is_finite() { 2.0 * chi_square.max(0.0).sqrt() } else { 0.0 };
    bic_decrease > MIN_BIC_DECREASE.max(MIN_Z_SCORE * error)
}
