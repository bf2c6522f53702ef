//! The kinds of starting points.

use serde::{Deserialize, Serialize};

/// A source of starting points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The start that the caller gave.
    Given,
    /// The best fit without the bounds, moved inside them.
    Relaxed,
    /// All weights zero, as in the paper.
    Zero,
    /// The direction of a linear fit. A given activation is scanned along it, in location and width.
    Linear,
    /// The same along the directions in which the target curves most.
    Spectral,
    /// The same along the best of many directions, among few columns.
    Pursuit,
    /// Message passing, which infers each row's branch of the activation together with the weights.
    MessagePassing,
    /// A sine fitted to the data, from which a learned link starts when all else is no better than chance.
    Wave,
    /// A random start.
    Random,
    /// A scan of a curve along its one column, in location and width.
    Scan,
    /// Terms that were added, split and replaced one by one.
    Greedy,
    /// Twice as many small random neurons as were asked for, of which the least useful were dropped.
    Pruning,
}
