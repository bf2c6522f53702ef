//! Several activations, as the terms of one model.

use std::sync::Arc;

use oneuron_kernels::{Op, Tape};

use super::{Activation, Definition};
use crate::Result;
use crate::error::ensure;

/// A search among more terms than this would not end in useful time.
pub(crate) const MAX_TERMS: usize = 64;

impl Activation {
    /// The terms of a sum. Anything else is its own only term.
    ///
    /// ```
    /// let spectrum: oneuron::Activation = "gaussian; gaussian; line".parse()?;
    /// assert_eq!(spectrum.terms()[2].name(), "line");
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn terms(&self) -> &[Self] {
        if self.0.terms.is_empty() { std::slice::from_ref(self) } else { &self.0.terms }
    }

    /// The sum of one or more activations.
    pub(crate) fn sum(activations: Vec<Self>) -> Self {
        if let [only] = &activations[..] {
            return only.clone();
        }
        let terms: Vec<Self> = activations.iter().flat_map(Self::terms).cloned().collect();
        let formula = Vec::from_iter(terms.iter().map(Self::name)).join("; ");
        let no_values = Tape::new(vec![Op::Constant(f64::NAN)]);
        Self(Arc::new(Definition { terms, ..Definition::new(&formula, no_values) }))
    }

    pub(super) fn checked_sum(activations: Vec<Self>) -> Result<Self> {
        let count = activations.len();
        ensure!((1..=MAX_TERMS).contains(&count), "a sum must have from 1 to {MAX_TERMS} terms, not {count}");
        Ok(Self::sum(activations))
    }

    /// The same sum, with its first term repeated `count` times.
    pub(crate) fn with_first_repeated(&self, count: usize) -> Self {
        let (first, rest) = self.terms().split_at(1);
        Self::sum(first.iter().cycle().take(count).chain(rest).cloned().collect())
    }
}
