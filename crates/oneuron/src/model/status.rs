//! The status of a fit, which its model keeps.

use serde::{Deserialize, Serialize};

/// How far to trust a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The residuals are rounding errors, and there are more rows than parameters.
    Exact,
    /// The loss is at a minimum, and no test suggests a problem.
    Converged,
    /// The fit may not be the best one, or may be fitting noise. A note gives the reason.
    Doubtful,
    /// The iteration limit was reached before convergence.
    Stopped,
}

impl Status {
    /// Whether the fit is `Exact` or `Converged`.
    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Exact | Self::Converged)
    }
}

/// The status of the fit that produced a model, with the reasons for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assessment {
    /// The status.
    pub status: Status,
    /// The notes on the fit, unless it is trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Assessment {
    /// The warning to repeat with each prediction, unless the fit is trusted.
    pub fn format_warning(&self) -> Option<String> {
        let notes = crate::wording::printable(&self.notes.join(" "));
        (!self.status.is_trusted()).then(|| format!("The fit is {}. {notes}", self.status))
    }
}
