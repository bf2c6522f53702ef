//! Efron's bootstrap: refits to rows that are drawn again, with replacement.

use rand::RngExt;
use rand_distr::Binomial;

use super::find_minimum;
use crate::data::{Column, Sample, Source};
use crate::inference::FittedModel;
use crate::math::random::{Rng, create_rng};
use crate::math::vector::{dot, normalize_vector, scale_vector};
use crate::model::Term;
use crate::model::form::Form;
use crate::problem::{Guess, Options, Problem};
use crate::{Model, Result, Runner};

/// This many refits give a standard error to 5%.
pub(crate) const REPLICATE_COUNT: usize = 200;

/// The reported quantities in each refit that succeeds. Each searches anew, and one neuron has the fit as a start.
///
/// Of rows in shards, only a sample is resampled. Its refits are shrunk toward the fit, by the root of its fraction.
pub(super) fn refit_replicates(fit: &FittedModel, source: Source, runner: &Runner) -> Result<Vec<Option<Vec<f64>>>> {
    let model = fit.model;
    let spec = model.to_spec();
    let takes_start = model.further.is_empty() && model.activation.curve().is_none();
    let options =
        Options { start: takes_start.then(|| Guess::new(model.coef.clone(), model.intercept)), ..Options::default() };
    let single_threaded = runner.within_task();
    let problem = Problem::new(&spec, source, &options, &single_threaded)?;
    let all = source.load_max_rows(&mut create_rng(0, 0), runner)?;
    let shrinkage = (all.source().occurrence_count() / source.occurrence_count()).sqrt();
    let columns = source.summarise_columns(runner)?;
    let form = model.build_form()?;
    let periods = form.as_ref().map_or_default(|form| form.compute_periods(model));
    let estimates = fit.list_estimates();

    runner.map(0..REPLICATE_COUNT, |replicate| {
        let drawn = resample_rows(&all, &mut create_rng(1, replicate as u64));
        let copy = drawn.source().without_zero_weight_rows(&single_threaded)?;
        let mut buffer = Vec::new();
        let source = copy.as_ref().unwrap_or(&drawn).source().with_column_major_copy(&mut buffer);
        let refit = match find_minimum(&Problem { source, ..problem }) {
            Err(error) if error.is_model_data_mismatch() => return Ok(None),
            refit => align_terms(refit?.model, model, form.as_ref(), &columns),
        };
        let values: Vec<f64> = match refit.build_form()? {
            Some(form) => form.list_estimates(&refit).into_iter().map(|(_, value)| value).collect(),
            None => refit.list_plain_parameters(fit.free_parameters()).into_iter().map(|(.., value)| value).collect(),
        };
        let shrink = |(k, ((_, estimate), value)): (usize, (&(String, f64), f64))| {
            let change = value - estimate;
            let whole_periods =
                periods.get(k).copied().flatten().map_or(0.0, |period| period * (change / period).round());
            estimate + shrinkage * (change - whole_periods)
        };
        Ok(Some(estimates.iter().zip(values).enumerate().map(shrink).collect()))
    })
}

/// Reorders the terms of `refit` to match `model`. With several columns, terms of one activation may be permuted, and a
/// learned link may be mirrored together with its coefficients. Only the coefficients of such a link are corrected.
fn align_terms(refit: Model, model: &Model, form: Option<&Form>, columns: &[Column]) -> Model {
    let standardised = |term: &Term| {
        Vec::from_iter(term.coef.iter().zip(columns).map(|(weight, column)| weight * column.standard_deviation))
    };
    let cosine = |one: &Term, other: &Term| {
        normalize_vector(&standardised(one))
            .zip(normalize_vector(&standardised(other)))
            .map_or(0.0, |(one, other)| dot(&one, &other))
    };
    let is_movable = |k: usize| {
        form.is_some_and(|form| {
            let term = &form.layout.terms[k];
            term.axes.len() > 1 && term.parameters.clone().all(|p| form.is_unconstrained(Some(p)))
        })
    };
    let mut terms = refit.terms();
    for (k, reference) in model.terms().iter().enumerate() {
        let is_interchangeable =
            |&l: &usize| is_movable(k) && is_movable(l) && terms[l].activation.name() == reference.activation.name();
        let similarity = |l: usize| cosine(&terms[l], reference).abs();
        let nearest =
            (k..terms.len()).filter(is_interchangeable).max_by(|&a, &b| similarity(a).total_cmp(&similarity(b)));
        terms.swap(k, nearest.unwrap_or(k));
        if reference.learned_spline().is_some() && cosine(&terms[k], reference) < 0.0 {
            terms[k].coef = scale_vector(-1.0, &terms[k].coef);
        }
    }
    refit.with_terms(terms)
}

/// Draws as many rows as there are occurrences. Their counts are multinomial, drawn as one binomial after another.
pub(crate) fn resample_rows<'a>(sample: &'a Sample, rng: &mut Rng) -> Sample<'a> {
    let rows = sample.rows();
    let occurrences = sample.source().occurrence_count();
    let mut draws_left = occurrences as u64;
    let mut occurrences_left = occurrences;
    let mut counts = vec![0.0; rows.len()];
    for row in rows.list_positive_weight_rows() {
        let probability = (rows.count(row) / occurrences_left).min(1.0);
        let drawn = Binomial::new(draws_left, probability).map_or(0, |binomial| rng.sample(binomial));
        counts[row] = drawn as f64;
        draws_left -= drawn;
        occurrences_left -= rows.count(row);
    }
    sample.with_counts(counts)
}
