//! One representative of the equivalent fits of a [`Form`]: each neuron in its canonical form, and interchangeable terms sorted.

use crate::Result;
use crate::data::Rows;
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult, Parameterization};
use crate::formula::curves::Kind;
use crate::math::vector::{norm, subtract_mean};
use crate::model::form::{Form, TermForm, Translation};
use crate::model::{Model, Redundancy, canonicalise};
use crate::optimize::Objective as _;

/// The importance of a term is measured on `MEASURED_ROWS` rows.
const MEASURED_ROWS: usize = 1024;

pub(super) struct Arrangement {
    /// The natural parameters, with the intercepts at 0.
    pub natural: Vec<f64>,
    /// The parameters that were fixed, each after the name of its activation.
    pub redundancies: Vec<(String, Redundancy)>,
}

/// Moves `result` to the representative of its fit.
pub(super) fn arrange(evaluator: &DenseEvaluator, result: &mut OptimizationResult, rows: Rows) -> Result<Arrangement> {
    let parameterization @ Parameterization { form, coordinates, .. } = evaluator.parameterization;
    let mut natural =
        form.shift_centre(parameterization.to_natural(&result.evaluation.point), -1.0, &coordinates.centres);
    let original = Arrangement { natural: natural.clone(), redundancies: Vec::new() };
    let terms = form.layout.neurons();
    if terms.len() == 1 && terms[0].curve().is_some() || terms.iter().all(TermForm::is_learned) {
        return Ok(original);
    }
    let redundancies = canonicalise_neurons(parameterization, &mut natural)?;
    sort_interchangeable_terms(evaluator, &result.evaluation.point, &mut natural, rows);
    if natural == original.natural {
        return Ok(Arrangement { natural, redundancies });
    }
    let at = evaluator.evaluate(find_point(evaluator, &result.evaluation.point, &natural))?;
    // Rounding may have moved a row out of an activation's domain.
    if at.value > result.evaluation.value * (1.0 + 1e-6) + 1e6 * result.evaluation.rounding_floor {
        return Ok(original);
    }
    result.evaluation = at;
    Ok(Arrangement { natural, redundancies })
}

/// The feasible point nearest to the `natural` parameters, with the held coordinates as they are in `old_point`.
fn find_point(evaluator: &DenseEvaluator, old_point: &[f64], natural: &[f64]) -> Vec<f64> {
    let parameterization @ Parameterization { form, coordinates, .. } = evaluator.parameterization;
    let mut point = parameterization.to_point(&form.shift_centre(natural.to_vec(), 1.0, &coordinates.centres));
    // Rounding must not take a coordinate off its bound.
    for (entry, bounds) in point.iter_mut().zip(&coordinates.bounds) {
        let is_reached = |end: &f64| (*entry - end).abs() < 1e-13 * entry.abs().max(1.0);
        *entry = bounds.iter().copied().find(is_reached).unwrap_or(*entry);
    }
    evaluator.held.iter().for_each(|&k| point[k] = old_point[k]);
    point
}

/// Gives each plain neuron whose coefficients are free its canonical form.
fn canonicalise_neurons(parameterization: &Parameterization, natural: &mut [f64]) -> Result<Vec<(String, Redundancy)>> {
    let Parameterization { form, standardization, .. } = parameterization;
    let spreads: Vec<f64> =
        standardization.axes[..form.layout.columns].iter().map(|axis| axis.standard_deviation).collect();
    let mut redundancies = Vec::new();
    for term in &form.layout.terms {
        let Some(free) = form.get_symmetry_freedom(term) else { continue };
        let mut model =
            Model { offset: natural[form.layout.offset_index()], ..Model::from_term(form.build_term(term, natural)?) };
        for redundancy in canonicalise(&mut model, free, &spreads) {
            let named = (term.activation.name().into(), redundancy);
            if !redundancies.contains(&named) {
                redundancies.push(named);
            }
        }
        term.weights().zip(&term.axes).for_each(|(k, &column)| natural[k] = model.coef[column]);
        natural[term.intercept()] = model.intercept;
        natural[term.scale()] = model.scale;
        natural[form.layout.offset_index()] = model.offset;
    }
    Ok(redundancies)
}

/// Sorts the terms that have one activation: all of them if the settings allow that, and otherwise those that have none.
fn sort_interchangeable_terms(evaluator: &DenseEvaluator, point: &[f64], natural: &mut Vec<f64>, rows: Rows) {
    let parameterization @ Parameterization { form, coordinates, .. } = evaluator.parameterization;
    let terms = form.layout.neurons();
    if terms.len() == 1 {
        return;
    }
    let at_centre = |natural: &[f64]| form.shift_centre(natural.to_vec(), 1.0, &coordinates.centres);
    let keys = compute_sort_keys(evaluator, &at_centre(natural), rows);
    for (first, term) in terms.iter().enumerate() {
        let interchangeable: Vec<usize> =
            (0..terms.len()).filter(|&k| terms[k].activation == term.activation).collect();
        if interchangeable[0] != first || interchangeable.len() == 1 || term.is_learned() {
            continue;
        }
        let sorted = |indices: &[usize]| {
            let mut sources = indices.to_vec();
            sources.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
            let mut sorted = natural.clone();
            indices.iter().zip(sources).for_each(|(&to, from)| {
                sorted[terms[to].natural_range()].copy_from_slice(&natural[terms[from].natural_range()])
            });
            sorted
        };
        let is_free = |&&k: &&usize| terms[k].parameters.clone().all(|p| form.is_unconstrained(Some(p)));
        let free: Vec<usize> = interchangeable.iter().filter(is_free).copied().collect();
        let all = sorted(&interchangeable);
        let allowed = parameterization.to_natural(&find_point(evaluator, point, &all));
        let is_allowed = at_centre(&all).iter().zip(allowed).all(|(a, b)| (a - b).abs() <= 1e-9 * a.abs());
        *natural = if is_allowed || free.len() == interchangeable.len() { all } else { sorted(&free) };
    }
}

/// The sort key of each term among those of its activation: its location, rate or frequency, or else its importance.
fn compute_sort_keys(evaluator: &DenseEvaluator, natural: &[f64], rows: Rows) -> Vec<f64> {
    let layout = &evaluator.parameterization.form.layout;
    if layout.sole_column().is_none() {
        let (_, jacobian) =
            evaluator.build_pass(natural).compute_outputs_and_jacobian(rows.x.block(0..rows.len().min(MEASURED_ROWS)));
        return layout
            .terms
            .iter()
            .map(|term| -natural[term.scale()].abs() * norm(&subtract_mean(&jacobian[term.scale()])))
            .collect();
    }
    let key = |term: &TermForm| {
        let slope = natural[term.weights().start];
        let member = term.activation.representative_member();
        let is_known = member.parameters().is_empty() && !term.is_learned();
        let has_location =
            evaluator.parameterization.form.find_parameter(term, |kind| kind == Kind::Location).is_some();
        if term.translation == Translation::Scale || is_known && member.is_exponential() {
            if term.activation.is_log() { slope } else { -slope }
        } else if !has_location && is_known && member.period().is_some() {
            slope.abs()
        } else {
            -natural[term.intercept()] / slope
        }
    };
    layout.terms.iter().map(key).collect()
}

/// Moves a free phase to within half a period of 0, and a free location into the period where the data begin. The
/// intercepts are at 0.
pub(super) fn wrap_periods(parameterization: &Parameterization, natural: &mut [f64]) {
    let form: &Form = &parameterization.form;
    for term in form.layout.terms.iter().filter(|term| term.curve().is_some()) {
        let Some((period, p)) = term.activation.representative_member().period().zip(form.find_shift(term)) else {
            continue;
        };
        let Some([min_input, _]) = parameterization
            .standardization
            .get_axis_range(&form.layout, term.axes[0])
            .filter(|_| form.is_unconstrained(Some(p)))
        else {
            continue;
        };
        // Angles run from 0, or from half a period before it.
        let half = 0.5 * period;
        let first = match form.parameters[p].kind {
            Kind::Location => -half * (natural[term.weights().start] * min_input / half + 1e-9).floor() - period,
            _ => -half,
        };
        natural[term.intercept()] = first + (natural[term.intercept()] - first).rem_euclid(period);
    }
}
