//! Values that only some fits of a batch have.

use serde::{Deserialize, Serialize};

/// Each value after the index of its fit, in increasing order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sparse<T>(Vec<(usize, T)>);

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Sparse<T> {
    pub fn get(&self, fit: usize) -> Option<&T> {
        self.0.binary_search_by_key(&fit, |entry| entry.0).ok().map(|index| &self.0[index].1)
    }

    pub fn entries(&self) -> &[(usize, T)] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the indices increase, and stay below `fit_count`.
    pub fn is_valid(&self, fit_count: usize) -> bool {
        self.0.is_sorted_by(|a, b| a.0 < b.0) && self.0.last().is_none_or(|entry| entry.0 < fit_count)
    }

    /// Adds `entries` in any order, which must all follow the present ones.
    pub fn extend(&mut self, mut entries: Vec<(usize, T)>) {
        entries.sort_by_key(|entry| entry.0);
        self.0.extend(entries);
    }

    /// Adds the values of `later` fits, whose indices start at `first` here.
    pub fn append(&mut self, first: usize, later: Self) {
        self.0.extend(later.0.into_iter().map(|(fit, value)| (first + fit, value)));
    }
}
