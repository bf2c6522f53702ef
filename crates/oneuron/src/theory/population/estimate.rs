//! A computed number with its error, and what can be concluded from the two.

use std::ops::{Mul, Neg, Sub};

use serde::Serialize;

/// A value that is within `error` of the truth, as far as two quadrature rules and the rounding can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub value: f64,
    pub error: f64,
}

/// Whether a condition is met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Truth {
    /// It is, by more than the error of its value.
    Holds,
    /// It is not.
    Fails,
    /// Its value is too near the boundary to tell.
    Undecided,
}

impl Estimate {
    /// A value whose only error is that of a few roundings.
    pub fn rounded(value: f64) -> Self {
        Self { value, error: 16.0 * f64::EPSILON * value.abs() }
    }

    pub fn is_positive(self) -> Truth {
        match self {
            _ if self.value > self.error => Truth::Holds,
            _ if self.value <= -self.error => Truth::Fails,
            _ => Truth::Undecided,
        }
    }

    pub fn squared(self) -> Self {
        Self { value: self.value * self.value, error: self.error * (2.0 * self.value.abs() + self.error) }
    }

    /// The value, or 0 if it cannot be told from 0.
    pub fn or_zero(self) -> f64 {
        if self.value.abs() <= self.error { 0.0 } else { self.value }
    }
}

impl Neg for Estimate {
    type Output = Self;

    fn neg(self) -> Self {
        Self { value: 0.0 - self.value, ..self }
    }
}

impl Sub for Estimate {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { value: self.value - other.value, error: self.error + other.error }
    }
}

impl Mul<f64> for Estimate {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { value: self.value * factor, error: self.error * factor.abs() }
    }
}
