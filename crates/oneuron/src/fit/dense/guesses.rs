//! The starts that other fits suggest for the dense evaluator's search.

use crate::data::{Sample, Source};
use crate::evaluator::dense::Parameterization;
use crate::fit::index;
use crate::math::vector::gather_entries;
use crate::model::form::TermForm;
use crate::model::{Free, Likelihood};
use crate::problem::{ChiSquareTolerance, Options, Problem, Stage};
use crate::search::terms::list_family_members;
use crate::{Activation, Error, Model, Result, Spec};

/// Among several inputs, this many members of a family are each fitted as a plain neuron, at an effort of 1.
const PLAIN_FIT_COUNT: f64 = 3.0;

/// Natural parameters, each with its stage: the fit without bounds and, for one neuron, the user's start and the fits
/// of a plain neuron.
pub(super) fn list_guesses(
    problem: &Problem,
    parameterization: &Parameterization,
    sample: &Sample,
) -> Result<Vec<(Vec<f64>, Stage)>> {
    let form = &parameterization.form;
    let recentre = |natural: Vec<f64>| form.shift_centre(natural, 1.0, &parameterization.coordinates.centres);
    let mut guesses =
        Vec::from_iter(problem.relaxed_model.map(|model| (recentre(form.extract_natural(model)), Stage::Relaxed)));
    let mut curved = form.layout.terms.iter().filter(|term| !term.is_line());
    let (Some(term), None) = (curved.next(), curved.next()) else { return Ok(guesses) };
    let needs_direction = term.axes.len() > 1 && problem.relaxed_model.is_none();
    if !needs_direction && problem.options.start.is_none() {
        return Ok(guesses);
    }

    let side = form.layout.terms.last().filter(|term| term.is_side);
    let side_coefficients =
        side.map(|side| regress_side_columns(problem, sample, side)).transpose()?.unwrap_or_default();
    let assemble = |coef: &[f64], [intercept, scale, offset]: [f64; 3], shapes: &[f64]| {
        let mut natural = vec![0.0; form.layout.parameter_count()];
        natural[term.natural_range()].copy_from_slice(&[coef, &[intercept, scale], shapes].concat());
        side.inspect(|side| natural[side.weights()].copy_from_slice(&side_coefficients));
        natural[form.layout.offset_index()] = offset;
        recentre(natural)
    };
    let members = list_family_members(form, term);
    if let Some((start, (_, shapes))) = problem.options.start.as_ref().zip(members.first()) {
        guesses.push((
            assemble(&gather_entries(&start.coef, &term.axes), [start.intercept, 1.0, 0.0], shapes),
            Stage::Given,
        ));
    }
    if !needs_direction {
        return Ok(guesses);
    }

    let partial = side.map(|side| {
        let rows = sample.rows();
        let side_effect =
            |row| side.axes.iter().zip(&side_coefficients).map(|(&j, it)| it * rows.x.get(row, j)).sum::<f64>();
        let targets = (0..rows.len()).map(|row| rows.y.get(row) - side_effect(row)).collect();
        sample.with_columns(&term.axes).replace_targets(targets)
    });
    let source = partial.as_ref().unwrap_or(sample).source();
    let has_default_value = |p: Option<usize>, value: f64| p.is_some_and(|p| form.parameters[p].range == [value; 2]);
    let free = Free {
        intercept: !has_default_value(form.find_shift(term), 0.0),
        scale: !has_default_value(form.find_scale(term), 1.0),
        offset: !has_default_value(form.find_offset(), 0.0),
    };
    for (member, shapes) in members.iter().take((PLAIN_FIT_COUNT * problem.options.effort).max(1.0) as usize) {
        let spec = Spec { free, loss: problem.spec.loss, ..Spec::new(member.clone()) };
        if let Some((model, stage)) = fit_plain_neuron(problem, &spec, source)? {
            guesses.push((assemble(&model.coef, [model.intercept, model.scale, model.offset], shapes), stage));
        }
    }
    Ok(guesses)
}

/// The coefficients of the `side` columns in a linear fit to all the columns. Under a loss with a bounded mean they are
/// 0, since the targets less that effect might leave the range.
fn regress_side_columns(problem: &Problem, sample: &Sample, side: &TermForm) -> Result<Vec<f64>> {
    let free = Free { intercept: true, ..Free::NONE };
    let spec = Spec { free, loss: problem.spec.loss, ..Spec::new(Activation::from_function(None)) };
    let linear = if spec.loss.is_bounded() { None } else { fit_plain_neuron(problem, &spec, sample.source())? };
    Ok(linear.map_or(vec![0.0; side.axes.len()], |(model, _)| gather_entries(&model.coef, &side.axes)))
}

/// The best plain neuron on some rows, and the stage of its start, unless the rows do not suit it.
pub(super) fn fit_plain_neuron(problem: &Problem, spec: &Spec, source: Source) -> Result<Option<(Model, Stage)>> {
    let options = Options { start: None, ..problem.options.clone() };
    let solve = || {
        let likelihood = Likelihood::new(spec, &source, problem.runner)?;
        let plain = Problem { spec, options: &options, source, likelihood, relaxed_model: None, ..*problem };
        let solution = index::find_minimum(&plain, ChiSquareTolerance::NEGLIGIBLE)?;
        Ok::<_, Error>((solution.build_model(&plain)?.0, solution.stage))
    };
    match solve() {
        Err(error) if error.is_model_data_mismatch() => Ok(None),
        solved => solved.map(Some),
    }
}
