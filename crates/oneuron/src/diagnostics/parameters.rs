//! Whether the data determine the position, the slope and the scale of each term.

use super::{Finding, FitStatistics, Looseness, ModelContext};
use crate::evaluator::TermTraits;
use crate::formula::curves::Kind;
use crate::model::form::{Form, TermForm};
use crate::problem::{Location, TermStatistics};

/// Among several inputs, the slope is also undetermined if a far steeper one lies within this χ²: the 95% interval.
const INTERVAL_CHI_SQUARE: f64 = 4.0;
/// A curve with a fixed slope is known from its foot alone, if its location is known to this fraction of its width.
const MAX_EXTRAPOLATION_ERROR: f64 = 0.1;

/// Adds the findings on the parameters, and returns the sizes that diverge or that the data do not determine.
pub(super) fn screen_parameters(
    context: &ModelContext,
    statistics: &FitStatistics,
    findings: &mut Vec<Finding>,
) -> Looseness {
    let mut divergence = statistics.summary.record.divergence;
    let mut undetermined = Looseness::default();
    let mut of_indices = Looseness::default();
    let mut open_names = Vec::new();
    let mut is_doubt = false;
    for (k, term) in statistics.terms.iter().enumerate() {
        let has_one_input = term.traits.is_some_and(|traits| traits.column.is_some());
        let has_steeper_rival = !has_one_input && term.steeper_increase < INTERVAL_CHI_SQUARE;
        let sizes =
            Looseness { slope: term.slope_variance > 1.0 || has_steeper_rival, scale: term.scale_variance > 1.0 };
        undetermined = undetermined.union(sizes);
        divergence.slope |= !divergence.scale && term.has_divergent_slope();

        let Some(form) = context.form else {
            of_indices = of_indices.union(sizes);
            continue;
        };
        let names = TermNames { form, term: &form.layout.terms[k] };
        if term.removal_increase < 0.0 {
            findings.push(Finding::UnsupportedTerm { number: k + 1, activation: names.term.activation.name().into() });
            continue;
        }
        if let Some(finding) = report_incomplete(context, term, names) {
            findings.push(finding);
            continue;
        }
        match term.traits.filter(|_| has_one_input) {
            Some(traits) => {
                let has_open_location = term.location.is_some_and(|it| is_open(it, is_log_axis(context, traits)));
                if has_open_location {
                    open_names.extend(names.location());
                }
                if sizes.any() {
                    open_names.extend(names.list_sizes(sizes));
                }
                is_doubt |= has_open_location || sizes.slope && traits.needs_slope;
            }
            None => of_indices = of_indices.union(sizes),
        }
        if term.shape_variance > 1.0 {
            open_names.extend(names.list_shapes());
        }
    }

    if !open_names.is_empty() {
        findings.push(Finding::Open { names: open_names, is_doubt });
    }
    if of_indices.any() {
        findings.push(Finding::Undetermined(of_indices));
    }
    if divergence.any() {
        let names = context.form.and_then(TermNames::of_sole_curve).map_or_default(|it| it.list_sizes(divergence));
        findings.push(Finding::Runaway { sizes: divergence, names });
    }
    undetermined.union(divergence)
}

fn is_log_axis(context: &ModelContext, traits: TermTraits) -> bool {
    traits.is_log || traits.column.is_some_and(|column| context.logs.contains(&column))
}

/// Whether the standard error of a location exceeds a factor of e on a log axis, or else the standard deviation of
/// evenly spaced inputs.
fn is_open(location: Location, is_log_axis: bool) -> bool {
    let [low, high] = location.range;
    location.stderr > if is_log_axis { 1.0 } else { (high - low) / 12_f64.sqrt() }
}

/// The finding, if the middle of a step or a peak lies beyond the data.
fn report_incomplete(context: &ModelContext, term: &TermStatistics, names: TermNames) -> Option<Finding> {
    let (Location { value, stderr, slope, range: [low, high] }, traits) = term.location.zip(term.traits)?;
    let is_known_from_its_foot = term.slope_variance == 0.0 && stderr * slope.abs() < MAX_EXTRAPOLATION_ERROR;
    let is_above = value > high;
    if is_known_from_its_foot || !(is_above || value < low) {
        return None;
    }
    let end = if is_above { high } else { low };
    Some(Finding::Incomplete {
        name: if names.term.curve().is_some() { names.location()? } else { "its middle".into() },
        is_above,
        end: if is_log_axis(context, traits) { end.exp() } else { end },
        column: traits.column.filter(|_| !traits.is_log).map(|column| context.features[column].clone()),
    })
}

/// The names that users know for the parameters of one term.
#[derive(Clone, Copy)]
struct TermNames<'a> {
    form: &'a Form,
    term: &'a TermForm,
}

impl<'a> TermNames<'a> {
    /// Those of the only term that is no line, if that is a named curve.
    fn of_sole_curve(form: &'a Form) -> Option<Self> {
        let mut curved = form.layout.terms.iter().filter(|term| !term.is_line());
        let term = curved.next().filter(|term| term.curve().is_some() && curved.next().is_none())?;
        Some(Self { form, term })
    }

    fn get_name(&self, parameter: Option<usize>) -> Option<String> {
        parameter.map(|p| self.form.parameters[p].name.clone())
    }

    fn location(&self) -> Option<String> {
        self.get_name(self.form.find_shift(self.term))
    }

    fn list_sizes(&self, sizes: Looseness) -> Vec<String> {
        let slope = self.get_name(self.form.find_coefficient(self.term, 0).filter(|_| sizes.slope));
        let scale = self.get_name(self.form.find_scale(self.term).filter(|_| sizes.scale));
        // The scale of a curve with a top and a bottom is their difference.
        let bottom =
            self.form.find_parameter(self.term, |kind| kind == Kind::Offset(-1.0)).filter(|_| self.term.is_upright());
        let scale = scale.map(|top| self.get_name(bottom).map_or(top.clone(), |bottom| format!("{top} - {bottom}")));
        slope.into_iter().chain(scale).collect()
    }

    fn list_shapes(&self) -> impl Iterator<Item = String> {
        let parameters = self.form.parameters[self.term.parameters.clone()].iter();
        let shapes = parameters.filter(|it| matches!(it.kind, Kind::Shape(_) | Kind::Length) && !it.is_fixed());
        shapes.map(|parameter| parameter.name.clone())
    }
}
