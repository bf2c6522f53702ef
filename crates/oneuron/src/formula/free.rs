//! The choice of parameters beside the weights.

use serde::{Deserialize, Serialize};

/// Which parameters are fitted. A fixed intercept or offset is 0, and a fixed scale is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Free {
    /// The constant inside σ.
    pub intercept: bool,
    /// The factor on σ.
    pub scale: bool,
    /// The constant outside σ.
    pub offset: bool,
}

impl Free {
    /// `y ≈ scale·σ(x·w + intercept) + offset`, which is the default.
    pub const ALL: Self = Self { intercept: true, scale: true, offset: true };
    /// `y ≈ σ(x·w)`, as in the paper.
    pub const NONE: Self = Self { intercept: false, scale: false, offset: false };

    /// How many are fitted.
    pub(crate) fn count(self) -> usize {
        usize::from(self.intercept) + usize::from(self.scale) + usize::from(self.offset)
    }
}

impl Default for Free {
    fn default() -> Self {
        Self::ALL
    }
}
