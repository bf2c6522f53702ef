//! Inactive bounds. If the best fit without the bounds satisfies them, it is the best fit with them too. So they are
//! dropped first, and a bound that does not bind changes neither the result nor its cost.

use crate::Result;
use crate::formula::curves::Kind;
use crate::formula::grid::oscillates;
use crate::model::form::{DeclaredParameter, Form};
use crate::model::{Setting, Spec};
use crate::problem::{LocalFit, Problem};

/// The result of `solve` on the problem without its bounds if that satisfies them, and otherwise on the problem itself.
pub(super) fn solve_within_bounds(
    problem: &Problem,
    mut solve: impl FnMut(&Problem) -> Result<LocalFit>,
) -> Result<LocalFit> {
    if !problem.spec.parameters.values().any(|setting| matches!(setting, Setting::Between(..))) {
        return solve(problem);
    }
    let form = Form::new(problem.spec, &problem.source.column_names())?;
    let relaxed_spec = drop_bounds(problem.spec, &form);
    if relaxed_spec.parameters == problem.spec.parameters {
        return solve(problem);
    }
    let mut relaxed = match solve(&problem.with_spec(&relaxed_spec)?) {
        Err(error) if error.is_model_data_mismatch() => return solve(problem),
        relaxed => relaxed?,
    };
    // A single learned link holds its own offset, so its model does not have the layout of the form.
    let is_same_layout = relaxed_spec.needs_form() || !problem.learns_link();
    if !is_same_layout {
        return solve(problem);
    }
    if form.with_knots_of(&relaxed.model).is_satisfied_by(&relaxed.model) {
        relaxed.model.settings = Some(problem.spec.settings());
        return Ok(relaxed);
    }
    solve(&Problem { relaxed_model: Some(&relaxed.model), ..*problem })
}

/// The same model with no bounds, except those that restrict the search range: on a shape, or on a frequency.
fn drop_bounds(spec: &Spec, form: &Form) -> Spec {
    let guides_search = |parameter: &DeclaredParameter| {
        let term = &form.layout.terms[parameter.term];
        match parameter.kind {
            Kind::Shape(_) | Kind::Length => true,
            Kind::Weight(..) | Kind::Width(_) if term.axes.len() == 1 && !term.is_learned() => {
                let member = term.activation.representative_member();
                !member.parameters().is_empty() || oscillates(member)
            }
            _ => false,
        }
    };
    let mut relaxed = spec.clone();
    relaxed.parameters.retain(|name, setting| {
        let is_relaxable = || {
            let parameters = form.find_parameter_indices(name).unwrap_or_default();
            // Without its own setting, a numbered parameter would take that of its stem.
            let overrides_stem = |p: &DeclaredParameter| p.stem() != name && spec.parameters.contains_key(p.stem());
            !parameters.iter().map(|&p| &form.parameters[p]).any(|it| guides_search(it) || overrides_stem(it))
        };
        !(matches!(setting, Setting::Between(..)) && is_relaxable())
    });
    relaxed
}
