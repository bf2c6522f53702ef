//! Activations with shape parameters, and the named curves.

use std::sync::{Arc, LazyLock};

use oneuron_kernels::Registers;

use super::curves::{CURVES, NamedCurve};
use super::{Activation, Definition, MAX_TERMS, REGISTERS, compile};
use crate::error::ensure;
use crate::{Error, Result};

/// The link of each named curve. They are cached, so that their shapes are computed once.
static LINKS: LazyLock<Vec<Activation>> = LazyLock::new(|| {
    let link = |curve: &'static NamedCurve| {
        let definition = Definition::compile(curve.link, curve.shape_names(), 1.0).expect("the table is valid");
        Activation(Arc::new(Definition { curve: Some(curve), ..definition }))
    };
    CURVES.iter().map(link).collect()
});

impl Activation {
    /// Parses a formula in which any of the `declared` names may stand as a shape parameter, which a fit then finds.
    ///
    /// ```
    /// let swish = oneuron::Activation::with_parameters("swish(b)", &["b", "offset"])?;
    /// assert_eq!(swish.parameters(), ["b"]);
    /// assert_eq!(swish.at(&[2.0])?.jet(0.7), "z*sigmoid(2*z)".parse::<oneuron::Activation>()?.jet(0.7));
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn with_parameters(formula: &str, declared: &[&str]) -> Result<Self> {
        let formula = formula.trim();
        if formula.contains(';') {
            let terms = formula.split(';').take(MAX_TERMS + 1).map(|term| Self::with_parameters(term, declared));
            return Self::checked_sum(terms.collect::<Result<_>>()?);
        }
        let parameters = if Self::from_curve_name(formula).is_some() {
            Vec::new()
        } else {
            compile::find_parameters(formula, declared)
        };
        if parameters.is_empty() {
            return formula.parse();
        }
        Ok(Self(Arc::new(Definition::compile(formula, parameters, 1.0)?)))
    }

    /// The names of its shape parameters. While it has any, it has no values.
    pub fn parameters(&self) -> &[String] {
        &self.0.parameters
    }

    /// The member of this family whose shape parameters have these `values`.
    pub fn at(&self, values: &[f64]) -> Result<Self> {
        let count = self.parameters().len();
        ensure!(values.len() == count, "`{self}` has {count} shape parameter(s), not {}", values.len());
        if count == 0 {
            return Ok(self.clone());
        }
        let named = self.parameters().iter().zip(values);
        let formula = named.fold(self.formula().into(), |text: String, (name, &value)| substitute(&text, name, value));
        let definition = Definition::compile(&formula, Vec::new(), 1.0)?;
        let family = Some((self.clone(), values.to_vec()));
        Ok(Self(Arc::new(Definition { curve: self.curve(), family, ..definition })))
    }

    /// The activation of a `formula` in which `name` stands for a number.
    pub fn with_number(formula: &str, name: &str, value: f64) -> Result<Self> {
        let expanded = substitute(formula, name, value);
        ensure!(expanded != formula && name != "z", "`{formula}` has no number named `{name}`");
        expanded.parse()
    }

    /// The family that this is a member of, and the values of its shape parameters. A plain activation is its own.
    pub fn family(&self) -> (&Self, &[f64]) {
        self.0.family.as_ref().map_or((self, &[]), |(family, values)| (family, values))
    }

    /// The named curve that this is the link of.
    pub fn curve(&self) -> Option<&'static NamedCurve> {
        self.0.curve
    }

    /// Whether it is a curve of doses, whose linear predictor is linear in their logarithm.
    pub fn is_log(&self) -> bool {
        self.curve().is_some_and(|curve| curve.is_log)
    }

    /// Whether it is a given function of z, and nothing more.
    pub fn is_plain(&self) -> bool {
        self.curve().is_none() && self.0.terms.is_empty() && self.parameters().is_empty() && !self.is_to_learn()
    }

    pub(super) fn from_curve_name(name: &str) -> Option<Self> {
        let curve = NamedCurve::find(name)?;
        LINKS.iter().find(|link| link.name() == curve.name).cloned()
    }

    /// Distinct members to start a search from, at the initial values of a named curve's shape parameter.
    pub(crate) fn initial_members(&self) -> &[Self] {
        let shapes = self.curve().map_or(&[][..], |curve| curve.initial_shapes);
        self.0.usual_members.get_or_init(|| shapes.iter().filter_map(|&value| self.at(&[value]).ok()).collect())
    }

    /// A member with this one's kind of shape, whose features are known already if it is a named curve's.
    pub(crate) fn representative_member(&self) -> &Self {
        self.family().0.initial_members().first().unwrap_or(self)
    }

    /// σ and its derivative at these values of the `shape` parameters. The derivative is `by` one of them, or else by z.
    pub(crate) fn evaluate_family<const N: usize>(
        &self,
        z: &[f64],
        shape: &[f64],
        by: Option<usize>,
        registers: &mut Registers,
        jets: [&mut [f64]; N],
    ) {
        if shape.is_empty() {
            self.evaluate(z, registers, jets);
        } else {
            self.0.tape.evaluate_with(z, shape, by, registers, jets);
        }
    }

    /// Writes σ at each `z`, for these values of the `shape` parameters.
    pub(crate) fn write_values(&self, z: &[f64], shape: &[f64], values: &mut [f64]) {
        REGISTERS.with_borrow_mut(|registers| self.0.tape.evaluate_with(z, shape, None, registers, [values]));
    }

    /// Fails unless this is a function of z alone, as the theory needs.
    pub(crate) fn check_plain(&self) -> Result<()> {
        match self.curve() {
            Some(curve) => Err(Error::NamedCurve { name: curve.name, link: curve.link }),
            None => self.check_known(),
        }
    }
}

fn substitute(formula: &str, name: &str, value: f64) -> String {
    let is_name_char = |character: char| character.is_alphanumeric() || character == '_' || character == '.';
    let characters: Vec<char> = formula.chars().collect();
    let words = characters.chunk_by(|&a, &b| is_name_char(a) == is_name_char(b)).map(String::from_iter);
    words.map(|word| if word == name { format!("({value:?})") } else { word }).collect()
}
