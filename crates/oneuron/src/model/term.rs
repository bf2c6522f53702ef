//! One neuron of a sum.

use oneuron_kernels::Spline;
use serde::{Deserialize, Serialize};

use super::Model;
use crate::Activation;

/// `scale·σ(x·coef + intercept)`. A curve of doses takes the logarithm of its column first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Term {
    /// σ.
    #[serde(flatten, with = "named")]
    pub activation: Activation,
    /// The weight of each input column.
    pub coef: Vec<f64>,
    /// The constant inside σ.
    pub intercept: f64,
    /// The factor on σ.
    pub scale: f64,
    /// The standard deviation of the linear predictor on the training rows of a learned link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index_spread: Option<f64>,
}

impl Term {
    /// The spline, if a fit learned it. One that was typed as a formula is an activation like any other.
    pub(crate) fn learned_spline(&self) -> Option<&Spline> {
        self.activation.spline().filter(|_| self.index_spread.is_some())
    }

    /// The activation that the fit requested: its family, or a link to learn.
    pub(super) fn to_requested_activation(&self) -> Activation {
        match self.learned_spline() {
            Some(_) => Activation::to_learn(self.activation.constraint()),
            None => self.activation.family().0.clone(),
        }
    }
}

impl Model {
    /// Its neurons. The first is the one that the model's own fields describe.
    pub fn terms(&self) -> Vec<Term> {
        let Self { ref activation, ref coef, intercept, scale, index_spread, .. } = *self;
        let first = Term { activation: activation.clone(), coef: coef.clone(), intercept, scale, index_spread };
        std::iter::once(first).chain(self.further.iter().cloned()).collect()
    }

    /// The neurons, followed by a term for the columns that are added linearly.
    pub(crate) fn terms_with_linear(&self) -> Vec<Term> {
        let mut terms = self.terms();
        if !self.linear.is_empty() {
            let activation = Activation::from_function(None);
            terms.push(Term { activation, coef: self.linear.clone(), intercept: 0.0, scale: 1.0, index_spread: None });
        }
        terms
    }

    /// The model of one term, without feature names.
    pub(crate) fn from_term(Term { activation, coef, intercept, scale, index_spread }: Term) -> Self {
        Self { intercept, scale, index_spread, ..Self::without_features(&activation, coef) }
    }

    /// The sum of one or more `terms`, without feature names.
    pub(crate) fn from_terms(mut terms: Vec<Term>) -> Self {
        let further = terms.split_off(1);
        Self { further, ..Self::from_term(terms.remove(0)) }
    }

    /// The same model with other terms, of which there are one or more.
    pub(crate) fn with_terms(self, terms: Vec<Term>) -> Self {
        let Self { activation, coef, intercept, scale, index_spread, further, .. } = Self::from_terms(terms);
        Self { activation, coef, intercept, scale, index_spread, further, ..self }
    }

    /// The names of its activations, with semicolons between.
    pub fn name(&self) -> String {
        let further = self.further.iter().map(|term| term.activation.name());
        Vec::from_iter(std::iter::once(self.activation.name()).chain(further)).join("; ")
    }
}

/// An activation in a model file: its name, its formula if that is another, and the values of its shape parameters.
pub(super) mod named {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::formula::Constraint;
    use crate::model::NamedCurve;
    use crate::{Activation, Result};

    #[derive(Serialize, Deserialize)]
    struct Named {
        activation: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        link: Option<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        shape: BTreeMap<String, f64>,
    }

    pub fn serialize<S: Serializer>(activation: &Activation, serializer: S) -> Result<S::Ok, S::Error> {
        let link = (activation.name() != activation.formula()).then(|| activation.formula().into());
        let (family, values) = activation.family();
        let shape = family.parameters().iter().cloned().zip(values.iter().copied()).collect();
        Named { activation: activation.name().into(), link, shape }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Activation, D::Error> {
        parse_activation(Named::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }

    fn parse_activation(Named { activation, link, shape }: Named) -> Result<Activation> {
        if let Some((constraint, link)) = Constraint::from_name(&activation).zip(link.as_ref()) {
            return Activation::from_learned_formula(link, constraint);
        }
        if shape.is_empty() && NamedCurve::find(&activation).is_none() {
            return link.unwrap_or(activation).parse();
        }
        let family = Activation::with_parameters(&activation, &Vec::from_iter(shape.keys().map(String::as_str)))?;
        family.at(&Vec::from_iter(family.parameters().iter().filter_map(|name| shape.get(name).copied())))
    }
}
