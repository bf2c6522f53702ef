//! The roles of per-row values: weights, counts, sigma, trials and exposure.

use std::borrow::Cow;

use oneuron_kernels::Values;
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result};

/// The upper bound on a weight; products of larger weights could overflow.
const MAX_WEIGHT: f64 = 1e100;

/// The meaning of a per-row value other than the inputs and the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The row's precision, relative to that of the others.
    Weights,
    /// How many times the row occurred.
    Counts,
    /// The error bar of the target.
    Sigma,
    /// The number of trials, of which the target counts the successes.
    Trials,
    /// The time, area or population over which the target was counted.
    Exposure,
}

impl Role {
    /// The constraint on this role's values, for error messages.
    pub(crate) fn requirement(self) -> &'static str {
        match self {
            Self::Weights | Self::Exposure => "finite and not negative",
            Self::Counts | Self::Trials => "a whole number that is not negative",
            Self::Sigma => "finite and above 0",
        }
    }

    fn is_valid_value(self, value: f64) -> bool {
        match self {
            Self::Weights | Self::Exposure => (0.0..MAX_WEIGHT).contains(&value),
            Self::Counts | Self::Trials => value == value as u64 as f64,
            Self::Sigma => value > 0.0 && (MAX_WEIGHT.recip()..MAX_WEIGHT).contains(&(value * value)),
        }
    }

    /// Fails if this role conflicts with one of `others`. `Counts` combines with any one other role.
    pub(crate) fn check_compatibility(self, others: &[Self]) -> Result<()> {
        let conflicting = others.iter().find(|&&other| (other == Self::Counts) == (self == Self::Counts));
        conflicting.map_or(Ok(()), |&other| Err(crate::error::Conflict::Roles(other.into(), self.into()).into()))
    }

    /// The factor on the loss of a row with this value, if it is allowed.
    pub(crate) fn compute_weight(self, value: f64) -> Option<f64> {
        self.is_valid_value(value).then(|| if self == Self::Sigma { (value * value).recip() } else { value })
    }

    /// Fails at the first of `values` that is invalid or inconsistent with its target.
    pub(super) fn validate_values(self, values: &[f64], targets: Values) -> Result<()> {
        if let Some(row) = values.iter().position(|&value| !self.is_valid_value(value)) {
            return Err(Error::RowValue {
                role: self.into(),
                requirement: self.requirement(),
                row,
                value: values[row],
            });
        }
        if !matches!(self, Self::Trials | Self::Exposure) {
            return Ok(());
        }
        for (row, &value) in values.iter().enumerate() {
            let target = targets.get(row);
            let is_impossible = target < 0.0 || target > value && (self == Self::Trials || value == 0.0);
            ensure!(
                !is_impossible,
                "the target is {target} in row {row} (counting from 0), which cannot be a count where `{self}` is {value}"
            );
        }
        Ok(())
    }

    /// The factor on each row's loss.
    pub(super) fn compute_weights(self, values: &[f64]) -> Cow<'_, [f64]> {
        match self {
            Self::Sigma => values.iter().filter_map(|&sigma| self.compute_weight(sigma)).collect(),
            _ => values.into(),
        }
    }

    /// `targets` divided by `values` (proportions or rates), for `Trials` and `Exposure`.
    pub(super) fn compute_means(self, values: &[f64], targets: Values) -> Option<Vec<f64>> {
        let mean = |(row, &value): (usize, &f64)| targets.get(row) / if value > 0.0 { value } else { 1.0 };
        matches!(self, Self::Trials | Self::Exposure).then(|| values.iter().enumerate().map(mean).collect())
    }
}
