//! The paper's hypotheses, each with whether it is met.

use serde::Serialize;

use crate::theory::Truth;
use crate::theory::population::Estimate;

/// A hypothesis of one of the paper's results.
#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    /// The result that needs it.
    pub name: &'static str,
    /// What it asks.
    pub statement: &'static str,
    /// Whether it is met.
    pub truth: Truth,
    /// The number that must be positive, if there is one.
    pub value: Option<f64>,
    /// The error of that number.
    pub error: Option<f64>,
}

impl Condition {
    /// That `estimate` exists and is positive.
    pub(super) fn positive(name: &'static str, statement: &'static str, estimate: Option<Estimate>) -> Self {
        let truth = estimate.map_or(Truth::Fails, Estimate::is_positive);
        Self { name, statement, truth, value: estimate.map(Estimate::or_zero), error: estimate.map(|it| it.error) }
    }

    /// A property of the formula's shape, which has no single number.
    pub(super) fn property(name: &'static str, statement: &'static str, is_met: bool) -> Self {
        Self { name, statement, truth: if is_met { Truth::Holds } else { Truth::Fails }, value: None, error: None }
    }
}
