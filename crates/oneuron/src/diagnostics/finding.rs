//! The findings on a fit, and the status derived from them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Assessment, Redundancy, Status};
use crate::problem::Looseness;
use crate::wording::{digits, printable, quoted};

/// Something unusual in the data or the result. It displays as a note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// A doubt: the target is the same in every row.
    ConstantTarget,
    /// Some columns are the same in every row.
    ConstantColumns {
        /// Their names.
        columns: Arc<[String]>,
    },
    /// Some columns are linear combinations of one another.
    CollinearColumns {
        /// Their names.
        columns: Arc<[String]>,
    },
    /// There are no more rows than columns.
    Wide,
    /// A parameter is redundant, and has been fixed.
    Redundant {
        /// The activation's name.
        activation: String,
        /// Which, and how.
        redundancy: Redundancy,
    },
    /// The activation has a kink.
    Kink {
        /// Its name.
        activation: String,
    },
    /// The rows are too few to learn a curve.
    StraightLink,
    /// The penalty holds every weight at 0.
    NoWeights,
    /// Very different values of these fit about as well.
    Undetermined(Looseness),
    /// Very different values of these parameters fit about as well.
    Open {
        /// Their names.
        names: Vec<String>,
        /// Whether one of them is a location parameter, which makes this a doubt.
        is_doubt: bool,
    },
    /// A bound on a parameter is active.
    AtBound {
        /// Its name.
        name: String,
        /// The bound.
        bound: f64,
        /// Whether that is the upper one.
        is_upper: bool,
    },
    /// A step was fitted along doses that are even on a log scale.
    DilutionSeries {
        /// The name of their column.
        column: String,
    },
    /// The noise is significantly larger than the error bars or the loss imply.
    Overdispersed {
        /// The factor on its variance.
        factor: f64,
    },
    /// The standard errors of a learned link's weights suppose that it is right.
    ErrorsTrustLink,
    /// A doubt: there are no more rows than parameters.
    TooFewRows {
        /// The distinct rows.
        rows: usize,
        /// The parameters that change the predictions.
        parameters: usize,
    },
    /// A doubt: for this link, at the noise that the fit leaves, the rows are too few for any known method.
    BelowThreshold {
        /// The rows.
        rows: usize,
        /// The approximate number of rows required, if it is feasible.
        needed: Option<usize>,
    },
    /// A doubt: a search could have found as good a fit in pure noise.
    Chance {
        /// The rows.
        rows: usize,
        /// The parameters that change the predictions.
        parameters: usize,
    },
    /// A doubt: the classes are perfectly separated, so that no weights are the best.
    Separation,
    /// A doubt: these parameters diverge with no increase in the loss.
    Runaway {
        /// The sizes that diverge.
        #[serde(flatten)]
        sizes: Looseness,
        /// Their names, in a named curve.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        names: Vec<String>,
    },
    /// A doubt: the middle of a step or a peak lies beyond the data.
    Incomplete {
        /// The name of that parameter.
        name: String,
        /// Whether it lies above them.
        is_above: bool,
        /// The nearest value in the data.
        end: f64,
        /// The name of their column, unless they are doses.
        column: Option<String>,
    },
    /// A doubt: a sum fits about as well without one of its terms.
    UnsupportedTerm {
        /// Its number, from 1.
        number: usize,
        /// The name of its activation.
        activation: String,
    },
    /// A doubt: one high-leverage row alone determines the growth rate of the curve.
    LoneRow,
    /// A doubt: the residuals have a trend along the linear predictor.
    CurveLeft {
        /// The fraction of their variance that the trend explains.
        share: f64,
    },
    /// A doubt: the starts reached many local minima of similar loss, and only one start reached this one.
    Disagreement,
    /// The iteration limit was reached.
    Unfinished,
}

impl Finding {
    /// The note, with any control character of a user's text escaped.
    pub fn format_note(&self) -> String {
        printable(&self.to_string())
    }

    /// Whether it makes a fit doubtful.
    pub fn is_doubt(&self) -> bool {
        use Finding::{BelowThreshold, Chance, CurveLeft, Disagreement, LoneRow, Runaway, Separation, TooFewRows};
        matches!(
            self,
            Self::ConstantTarget
                | TooFewRows { .. }
                | BelowThreshold { .. }
                | Chance { .. }
                | Separation
                | Runaway { .. }
                | Self::Open { is_doubt: true, .. }
                | Self::Incomplete { .. }
                | Self::UnsupportedTerm { .. }
                | LoneRow
                | CurveLeft { .. }
                | Disagreement
        )
    }
}

/// The status that follows from a fit's `findings`.
pub(crate) fn derive_status(findings: &[Finding], is_exact: bool) -> Status {
    if findings.contains(&Finding::Unfinished) {
        Status::Stopped
    } else if findings.iter().any(Finding::is_doubt) {
        Status::Doubtful
    } else if is_exact {
        Status::Exact
    } else {
        Status::Converged
    }
}

/// The part of `status` and `findings` that a model stores.
pub(crate) fn build_assessment(status: Status, findings: &[Finding]) -> Assessment {
    let notes = findings.iter().filter(|_| !status.is_trusted()).map(Finding::format_note).collect();
    Assessment { status, notes }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MIN_NORM_NOTE: &str = "many weights fit equally well; these are the smallest.";
        match self {
            Self::ConstantTarget => write!(out, "The target is constant, so the data say nothing about the curve."),
            Self::ConstantColumns { columns } => write!(out, "A constant column gets weight 0: {}.", quoted(columns)),
            Self::CollinearColumns { columns } => {
                write!(out, "The columns {} are collinear, so {MIN_NORM_NOTE}", quoted(columns))
            }
            Self::Wide => write!(out, "With no more rows than columns, {MIN_NORM_NOTE}"),
            Self::Redundant { activation, redundancy } => write!(out, "With `{activation}`, {redundancy}."),
            Self::Kink { activation } => {
                write!(out, "`{activation}` has a kink, so the minimum may be a corner, known to fewer digits.")
            }
            Self::StraightLink => write!(out, "There are too few rows to learn a curve, so the link is straight."),
            Self::NoWeights => {
                write!(out, "The penalty holds every weight at 0, so the model is constant. Try a smaller alpha.")
            }
            Self::Undetermined(looseness) => write!(
                out,
                "The data do not determine {}: very different values fit about as well. More rows, or a simpler \
                 activation, may settle that.",
                describe_parameters(*looseness)
            ),
            Self::Open { names, .. } => write!(
                out,
                "The data do not determine {}: very different values fit about as well. More rows, or fixing a \
                 parameter, may settle that.",
                quoted(names)
            ),
            Self::AtBound { name, bound, is_upper } => write!(
                out,
                "`{name}` is at its {} bound of {}. The other standard errors hold it there.",
                if *is_upper { "upper" } else { "lower" },
                format_number(*bound)
            ),
            Self::DilutionSeries { column } => write!(
                out,
                "`{column}` looks like a dilution series. `hill` fits a sigmoid to its logarithm, takes doses of 0, and \
                 gives the EC50."
            ),
            Self::Incomplete { name, is_above, end, column } => {
                let [side, extreme] = if *is_above { ["above", "highest"] } else { ["below", "lowest"] };
                let values = column.as_ref().map_or("dose".into(), |column| format!("value of `{column}`"));
                write!(
                    out,
                    "The curve is incomplete: {name} is {side} {}, the {extreme} {values}. Measure further out, or \
                     report only that limit.",
                    format_number(*end)
                )
            }
            Self::UnsupportedTerm { number, activation } => write!(
                out,
                "The data do not support term {number} (`{activation}`): the other terms fit about as well without it."
            ),
            Self::Overdispersed { factor } => write!(
                out,
                "The residuals vary {} times as much as the stated errors or the loss allow (overdispersion), so the \
                 standard errors are scaled up.",
                digits(*factor, 3)
            ),
            Self::ErrorsTrustLink => write!(
                out,
                "These standard errors suppose that the learned model describes the data. If that is only roughly \
                 true they can be far too small; `--errors bootstrap` allows for it."
            ),
            Self::TooFewRows { rows, parameters } => write!(
                out,
                "{rows} row(s) cannot test {parameters} parameter(s): almost any target would fit. Add rows or drop columns."
            ),
            Self::BelowThreshold { rows, needed } => write!(
                out,
                "{rows} rows are too few to find the weights of this link reliably, at the noise that the fit leaves. It needs {}.",
                needed.map_or("far more".into(), |needed| format!("about {needed}"))
            ),
            Self::Chance { rows, parameters } => write!(
                out,
                "The fit is no better than chance for {parameters} parameter(s) and {rows} rows. Try another activation, \
                 other columns or more rows."
            ),
            Self::Separation => {
                write!(
                    out,
                    "The classes are perfectly separated, so ever larger weights fit ever better. Add a penalty."
                )
            }
            Self::Runaway { sizes, names } if names.is_empty() => write!(
                out,
                "The fit has no minimum: {} can grow without end at the same loss. This is one of those fits, of \
                 modest size. Try another activation or, if a column spans orders of magnitude, its logarithm.",
                describe_parameters(*sizes)
            ),
            Self::Runaway { sizes, names } => write!(
                out,
                "The fit has no minimum: {} can {} without end at the same loss. This is one of those fits, of modest \
                 size. Measure {}, or fix that parameter.",
                quoted(names),
                if sizes.scale { "grow" } else { "make the curve steeper" },
                if sizes.scale { "further out" } else { "more densely there" }
            ),
            Self::LoneRow => write!(
                out,
                "One row lies far above or below all others, where the curve explodes, so nothing checks its growth. Check \
                 that row, or fit the logarithm of the target."
            ),
            Self::CurveLeft { share } => write!(
                out,
                "The residuals follow a curve along the index, which holds {:.0}% of their variance. Try another \
                 activation.",
                100.0 * share
            ),
            Self::Disagreement => write!(
                out,
                "The starts ended in many different minima, and only one of them in this one, so a better one may exist. \
                 Raise the effort, give a start, or add rows."
            ),
            Self::Unfinished => {
                write!(
                    out,
                    "The iterations ran out before the loss settled. Try another activation, or fix a parameter."
                )
            }
        }
    }
}

/// Formats `value` to 6 digits, with no padding in its exponent.
fn format_number(value: f64) -> String {
    digits(value, 6).replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
}

fn describe_parameters(looseness: Looseness) -> &'static str {
    match (looseness.slope, looseness.scale) {
        (true, true) => "the slope (the size of the weights) and the scale",
        (true, false) => "the slope (the size of the weights)",
        (false, _) => "the scale",
    }
}
