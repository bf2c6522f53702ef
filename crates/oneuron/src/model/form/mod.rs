//! The user-facing parameterization: named parameters, each free, bounded, fixed or tied, and their terms.
//!
//! The mean is `offset + Σ scale·σ(t·weights + intercept; shapes)`, with a sum over the terms. Those are its *natural*
//! parameters. They lie in one vector, term after term in that order, with the offset last.

mod link;
mod natural;
mod reported;
mod settings;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Loss, NamedCurve, Spec};
use crate::error::ensure;
use crate::formula::curves::{Domain, Kind};
use crate::wording::quoted;
use crate::{Activation, Error, Result};

pub(crate) use reported::Quantity;

use link::LinkForm;

/// With more natural parameters than this, their matrix is too large.
const MAX_PARAMETERS: usize = 5000;
pub(crate) const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

#[derive(Clone, Debug)]
pub(crate) struct Form {
    pub layout: TermLayout,
    pub parameters: Vec<DeclaredParameter>,
}

/// The terms and their inputs. The *axes* are the columns, optionally followed by the logarithm of one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TermLayout {
    pub terms: Vec<TermForm>,
    pub columns: usize,
    /// The column whose logarithm is an axis.
    pub log_of: Option<usize>,
    /// The loss whose natural link turns the sum into the mean, if that is not the sum itself.
    pub outer: Option<Loss>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TermForm {
    pub activation: Activation,
    pub axes: Vec<usize>,
    /// The index of its first natural parameter.
    first: usize,
    /// The indices of its declared parameters.
    pub parameters: Range<usize>,
    pub translation: Translation,
    /// Whether this term contains the columns that are added linearly.
    pub is_side: bool,
    /// The spline space of its learned link, once the knots are chosen.
    pub link: Option<LinkForm>,
}

/// The parameter that absorbs the intercept, in a term that has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Translation {
    /// It has an intercept or a location.
    Own,
    /// In an exponential.
    Scale,
    /// In a line, whose weights then enter linearly.
    Offset,
    /// In a learned link, which also absorbs the scale.
    Link,
}

/// A parameter that users know by its name.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredParameter {
    pub name: String,
    /// The length in bytes of `name` without the term suffix.
    stem: usize,
    pub term: usize,
    pub kind: Kind,
    pub is_positive: bool,
    /// The lower and upper bound, which are equal if it is fixed.
    pub range: [f64; 2],
    /// The lowest index among the parameters tied to it, including its own.
    pub representative: usize,
    /// Whether it is fixed, tied, or bounded more tightly than its domain.
    pub is_constrained: bool,
    /// Whether it has one value in all the fits of a batch. Then it also counts as constrained.
    pub is_shared: bool,
}

impl DeclaredParameter {
    pub fn stem(&self) -> &str {
        &self.name[..self.stem]
    }

    /// Whether users see it.
    pub fn is_named(&self) -> bool {
        !matches!(self.kind, Kind::Increment(_))
    }

    pub fn is_fixed(&self) -> bool {
        self.range[0] == self.range[1]
    }
}

impl TermForm {
    pub fn weights(&self) -> Range<usize> {
        self.first..self.intercept()
    }

    pub fn intercept(&self) -> usize {
        self.first + self.axes.len()
    }

    pub fn scale(&self) -> usize {
        self.intercept() + 1
    }

    pub fn shapes(&self) -> Range<usize> {
        let count = self.link.as_ref().map_or(self.activation.parameters().len(), |link| link.knots.dimension());
        self.scale() + 1..self.scale() + 1 + count
    }

    /// The indices of all its natural parameters.
    pub fn natural_range(&self) -> Range<usize> {
        self.first..self.shapes().end
    }

    pub fn curve(&self) -> Option<&'static NamedCurve> {
        self.activation.curve()
    }

    pub fn is_line(&self) -> bool {
        self.translation == Translation::Offset
    }

    pub fn is_learned(&self) -> bool {
        self.translation == Translation::Link
    }

    /// The scale when every parameter is 0.
    pub fn base_scale(&self) -> f64 {
        self.curve().map_or(f64::from(self.is_line() || self.is_learned()), |curve| curve.base_scale)
    }

    pub fn is_upright(&self) -> bool {
        self.curve().is_some_and(|curve| curve.has_non_negative_scale)
    }
}

impl TermLayout {
    /// The index of the offset.
    pub fn offset_index(&self) -> usize {
        self.terms.last().map_or(0, |term| term.natural_range().end)
    }

    /// The number of natural parameters.
    pub fn parameter_count(&self) -> usize {
        self.offset_index() + 1
    }

    pub fn axis_count(&self) -> usize {
        self.columns + usize::from(self.log_of.is_some())
    }

    /// The column that an axis is read from.
    pub fn column(&self, axis: usize) -> usize {
        if axis < self.columns { axis } else { self.log_of.unwrap_or(0) }
    }

    /// The column of the index, if it has only one.
    pub fn sole_column(&self) -> Option<usize> {
        match self.terms[0].axes[..] {
            [axis] => Some(self.column(axis)),
            _ => None,
        }
    }

    /// The same terms, each with one axis of its own.
    pub fn collapse_inputs(&self) -> Self {
        let mut collapsed = Self { terms: Vec::new(), columns: self.terms.len(), log_of: None, outer: self.outer };
        for (axis, term) in self.terms.iter().enumerate() {
            collapsed.terms.push(TermForm { axes: vec![axis], first: collapsed.offset_index(), ..term.clone() });
        }
        collapsed
    }

    pub fn learns_links(&self) -> bool {
        self.terms.iter().any(TermForm::is_learned)
    }

    /// The terms, excluding that of the columns that are added linearly.
    pub fn neurons(&self) -> &[TermForm] {
        &self.terms[..self.terms.partition_point(|term| !term.is_side)]
    }
}

impl Form {
    /// The form of `spec` for the columns in `names`.
    pub fn new(spec: &Spec, names: &[String]) -> Result<Self> {
        let linear_columns = super::spec::find_columns(&spec.linear, names)?;
        let mut form = Self::unconstrained(spec.activation.terms(), &linear_columns, names)?;
        form.layout.outer = spec.is_on_natural_scale().then_some(spec.loss);
        form.constrain(spec)?;
        Ok(form)
    }

    /// The sum of `activations`, with `linear_columns` excluded from the linear predictor and added linearly.
    pub fn unconstrained(activations: &[Activation], linear_columns: &[usize], names: &[String]) -> Result<Self> {
        let inputs: Vec<usize> = (0..names.len()).filter(|column| !linear_columns.contains(column)).collect();
        ensure!(!inputs.is_empty(), "every column is added linearly, so none is left for the index");
        let parameter_count = activations.len() * (inputs.len() + 2) + linear_columns.len();
        ensure!(
            parameter_count <= MAX_PARAMETERS,
            "this model has {parameter_count} parameters, and the limit is {MAX_PARAMETERS}"
        );
        let layout = TermLayout { terms: Vec::new(), columns: names.len(), log_of: None, outer: None };
        let mut form = Self { layout, parameters: Vec::new() };
        let is_sum = activations.len() > 1;
        for (number, activation) in (1..).zip(activations) {
            let suffix = if is_sum { format!("_{number}") } else { String::new() };
            match activation.curve() {
                Some(curve) if inputs.len() > 1 => {
                    let columns = quoted(&Vec::from_iter(inputs.iter().map(|&column| names[column].clone())));
                    return Err(Error::Invalid(format!(
                        "`{}` is a curve of one column, but the inputs are {columns}; choose one with `--features`, \
                         fit groups with `--by`, or add the others with `--linear`",
                        curve.name
                    )));
                }
                Some(curve) => form.add_curve(activation, curve, &inputs, &suffix)?,
                None => form.add_neuron(activation, &inputs, names, &suffix)?,
            }
        }
        if is_sum || activations[0].curve().is_none() {
            form.declare_parameter("offset", "", Kind::Offset(0.0), Domain::Any);
        }
        if !linear_columns.is_empty() {
            let first = form.parameters.len();
            form.declare_coefficients(linear_columns, names, "");
            form.add_term(&Activation::from_function(None), linear_columns.into(), first, Translation::Offset);
            form.layout.terms.last_mut().expect("a term was just added").is_side = true;
        }
        Ok(form)
    }

    fn add_curve(&mut self, activation: &Activation, curve: &NamedCurve, inputs: &[usize], suffix: &str) -> Result<()> {
        let first = self.parameters.len();
        // A sum has one offset, which belongs to no term.
        for &(name, kind, domain) in curve.parameters {
            match kind {
                _ if suffix.is_empty() => self.declare_parameter(name, suffix, kind, domain),
                Kind::Offset(_) => {}
                // With no bottom of its own, a curve's top is its height.
                Kind::Scale(factor) if curve.has_non_negative_scale && factor > 0.0 => {
                    self.declare_parameter(name, suffix, kind, Domain::Within(0.0, f64::INFINITY))
                }
                _ => self.declare_parameter(name, suffix, kind, domain),
            }
        }
        let has_kind = |predicate: fn(&Kind) -> bool| curve.parameters.iter().any(|parameter| predicate(&parameter.1));
        let translation = if has_kind(|kind| matches!(kind, Kind::Location | Kind::Intercept)) {
            Translation::Own
        } else if has_kind(|kind| matches!(kind, Kind::Scale(_))) {
            Translation::Scale
        } else {
            Translation::Offset
        };
        if curve.is_log {
            self.layout.log_of = Some(inputs[0]);
        }
        let axis = if curve.is_log { self.layout.columns } else { inputs[0] };
        self.add_term(activation, vec![axis], first, translation);
        Ok(())
    }

    fn add_neuron(&mut self, activation: &Activation, inputs: &[usize], names: &[String], suffix: &str) -> Result<()> {
        let first = self.parameters.len();
        self.declare_coefficients(inputs, names, suffix);
        if !suffix.is_empty() && activation.is_identity() {
            self.add_term(activation, inputs.into(), first, Translation::Offset);
            return Ok(());
        }
        if activation.is_to_learn() {
            self.add_term(activation, inputs.into(), first, Translation::Link);
            return Ok(());
        }
        self.declare_parameter("intercept", suffix, Kind::Intercept, Domain::Any);
        self.declare_parameter("scale", suffix, Kind::Scale(1.0), Domain::Any);
        for (number, name) in activation.parameters().iter().enumerate() {
            let is_taken = names.contains(name) || RESERVED_NAMES.contains(&name.as_str());
            ensure!(!is_taken, "`{name}` is already a parameter's name; rename the shape parameter");
            self.declare_parameter(name, suffix, Kind::Shape(number), Domain::Any);
        }
        self.add_term(activation, inputs.into(), first, Translation::Own);
        Ok(())
    }

    fn declare_coefficients(&mut self, columns: &[usize], names: &[String], suffix: &str) {
        for (axis, &column) in columns.iter().enumerate() {
            self.declare_parameter(
                &format_coefficient_name(&names[column]),
                suffix,
                Kind::Weight(axis, 1.0),
                Domain::Any,
            );
        }
    }

    /// Adds a parameter of the next term.
    fn declare_parameter(&mut self, stem: &str, suffix: &str, kind: Kind, domain: Domain) {
        let range = match domain {
            Domain::Any => UNBOUNDED,
            Domain::Positive => [0.0, f64::INFINITY],
            Domain::Within(low, high) => [low, high],
            Domain::Preset(value) => [value; 2],
        };
        let term = self.layout.terms.len();
        let is_shared = kind == Kind::Offset(0.0);
        self.parameters.push(DeclaredParameter {
            name: [stem, suffix].concat(),
            stem: stem.len(),
            term: if is_shared { 0 } else { term },
            kind,
            is_positive: matches!(domain, Domain::Positive | Domain::Preset(_)),
            range,
            representative: self.parameters.len(),
            is_constrained: false,
            is_shared: false,
        });
    }

    /// Adds a term, whose parameters are those from the `first` on.
    fn add_term(&mut self, activation: &Activation, axes: Vec<usize>, first: usize, translation: Translation) {
        self.layout.terms.push(TermForm {
            activation: activation.clone(),
            axes,
            first: self.layout.offset_index(),
            parameters: first..self.parameters.len(),
            translation,
            is_side: false,
            link: None,
        });
    }

    /// The index of the first parameter of `term` whose kind satisfies `predicate`.
    pub fn find_parameter(&self, term: &TermForm, predicate: impl Fn(Kind) -> bool) -> Option<usize> {
        term.parameters.clone().find(|&p| predicate(self.parameters[p].kind))
    }

    pub fn find_scale(&self, term: &TermForm) -> Option<usize> {
        self.find_parameter(term, |kind| matches!(kind, Kind::Scale(_)))
    }

    /// The index of the parameter that gives a term's coefficient on its input number `axis`.
    pub fn find_coefficient(&self, term: &TermForm, axis: usize) -> Option<usize> {
        match term.curve() {
            Some(_) => self.find_parameter(term, |kind| matches!(kind, Kind::Weight(..) | Kind::Width(_))),
            None => Some(term.parameters.start + axis),
        }
    }

    /// The index of a term's location or intercept.
    pub fn find_shift(&self, term: &TermForm) -> Option<usize> {
        self.find_parameter(term, |kind| matches!(kind, Kind::Location | Kind::Intercept))
    }

    /// The index of the parameter that gives the offset, if there is one.
    pub fn find_offset(&self) -> Option<usize> {
        self.parameters.iter().rposition(|parameter| matches!(parameter.kind, Kind::Offset(_)))
    }

    /// Whether `parameter` exists and has no user constraint.
    pub fn is_unconstrained(&self, parameter: Option<usize>) -> bool {
        parameter.is_some_and(|p| !self.parameters[p].is_constrained)
    }

    /// Whether the mean is linear in a parameter.
    pub fn is_linear(&self, parameter: &DeclaredParameter) -> bool {
        matches!(parameter.kind, Kind::Scale(_) | Kind::Offset(_) | Kind::Increment(_))
            || self.layout.terms[parameter.term].is_line()
    }
}

/// The names of a plain neuron's parameters beside its weights.
pub(crate) const RESERVED_NAMES: [&str; 3] = ["intercept", "scale", "offset"];

/// The name of a column's weight.
pub(crate) fn format_coefficient_name(column: &str) -> String {
    if RESERVED_NAMES.contains(&column) { format!("{column} (column)") } else { column.into() }
}
