//! The error types.

use std::ops::Range;

use crate::wording::quoted;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with its cause and its location.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An activation could not be read.
    #[error(transparent)]
    Formula(#[from] FormulaError),
    /// The data hold a NaN or an infinity.
    #[error("{column} is {} in row {row} (counting from 0), but every value must be finite", format_non_finite(*.value))]
    NotFinite {
        /// The row, counting from 0.
        row: usize,
        /// A description of the column.
        column: String,
        /// The invalid value.
        value: f64,
    },
    /// A row's weight, count, error bar, trials or exposure is not allowed.
    #[error("`{role}` is {value} in row {row} (counting from 0), but must be {requirement}")]
    RowValue {
        /// The name of the row role.
        role: &'static str,
        /// The values that the role accepts.
        requirement: &'static str,
        /// The row, counting from 0.
        row: usize,
        /// The invalid value.
        value: f64,
    },
    /// A target is one that the loss cannot take.
    #[error("the target is {value} in row {row} (counting from 0), but the {loss} loss needs {requirement}")]
    Target {
        /// The name of the loss.
        loss: &'static str,
        /// The targets that the loss accepts.
        requirement: &'static str,
        /// The row, counting from 0.
        row: usize,
        /// The invalid value.
        value: f64,
    },
    /// Every target lies at one end of the range of the mean.
    #[error("the target is always {value} (one class), so the {loss} loss has no finite fit")]
    OneClass {
        /// The name of the loss.
        loss: &'static str,
        /// That end.
        value: f64,
    },
    /// There are too few rows for an operation.
    #[error("{purpose} needs at least {needed} rows, but the data have {found} sample(s)")]
    TooFewRows {
        /// A description of the operation.
        purpose: &'static str,
        /// The minimum number of rows.
        needed: usize,
        /// The number of rows with positive weight.
        found: usize,
    },
    /// No parameters were found that keep every row in the activation's domain.
    #[error("found no weights that make `{activation}` finite on every row; {advice}")]
    OutsideDomain {
        /// The activation's name.
        activation: String,
        /// The suggested remedy.
        advice: &'static str,
    },
    /// The numbers are too large, or too close together, for the arithmetic.
    #[error("{0} cannot be computed in double precision; centre or rescale the data")]
    Precision(&'static str),
    /// The allocation of this number of values failed.
    #[error("there is not enough memory for {0} numbers")]
    Memory(usize),
    /// Two choices cannot be made together.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// A fit can have no standard errors.
    #[error(transparent)]
    NoErrors(#[from] NoErrors),
    /// A link that is to be learned was used where values are needed.
    #[error("a learned link such as `spline` has no shape until it is fitted; give the fitted model instead")]
    NotYetLearned,
    /// A named curve was used where a function of z is needed.
    #[error("`{name}` is a curve to fit, and no function of z; its link is `{link}`")]
    NamedCurve {
        /// Its name.
        name: &'static str,
        /// The formula of its link.
        link: &'static str,
    },
    /// A parameter was given a setting that it cannot have.
    #[error("the parameter `{name}` {problem}")]
    Parameter {
        /// Its name.
        name: String,
        /// What is wrong, as the rest of the sentence.
        problem: String,
    },
    /// An input has no logarithm.
    #[error("`{column}` holds {value}, which has no logarithm; {advice}")]
    NoLogarithm {
        /// The column's name.
        column: String,
        /// The invalid value.
        value: f64,
        /// The suggested remedy.
        advice: &'static str,
    },
    /// A shard request failed, or its response could not be decoded.
    #[error("{0}")]
    Shard(String),
    /// An argument has the wrong size or lies outside its range; the message says which.
    #[error("{0}")]
    Invalid(String),
    /// The [`Monitor`](crate::runner::Monitor) asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the error is specific to this pair of data and model, so that other rows or another model might fit.
    pub(crate) fn is_model_data_mismatch(&self) -> bool {
        matches!(
            self,
            Self::OneClass { .. } | Self::TooFewRows { .. } | Self::OutsideDomain { .. } | Self::Precision(_)
        )
    }
}

/// Choices that cannot be made together.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// Two columns each say how precise a row is.
    #[error("`{0}` and `{1}` each say how precise a row is; give only one")]
    Roles(&'static str, &'static str),
    /// A column implies another loss.
    #[error("`{0}` cannot be used with the {1} loss")]
    RoleAndLoss(&'static str, &'static str),
    /// A learned link was asked to do without a scale or an offset.
    #[error("a learned link has its own scale and offset, so they cannot be fixed; name an activation")]
    FixedLearnedLink,
    /// One of the paper's solvers was given a model other than the single neuron that it is defined for.
    #[error("the solver `{0}` trains one plain neuron, with no named curve, sum, shape parameter or constraint")]
    SolverAndModel(&'static str),
    /// One of the paper's solvers was given a learned link or a penalty.
    #[error("the solver `{0}` needs a given activation and no penalty")]
    Solver(&'static str),
    /// One of the paper's solvers was given sharded data.
    #[error("the solver `{0}` needs the rows in memory")]
    Shards(&'static str),
}

/// Why a fit can have no standard errors.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum NoErrors {
    /// It has a penalty.
    #[error("a penalty biases the weights, so a penalised fit has no standard errors")]
    Penalised,
    /// The data have another size than those that were fitted.
    #[error("standard errors need the {rows} rows and {columns} columns that were fitted")]
    OtherRows {
        /// The rows that were fitted.
        rows: usize,
        /// Their columns.
        columns: usize,
    },
    /// The row roles differ from those of the fit.
    #[error("the model was fitted with {}, but is now given {}", format_roles(fitted), format_roles(given))]
    OtherRoles {
        /// The roles that the fit was given.
        fitted: Vec<&'static str>,
        /// The roles that are given now.
        given: Vec<&'static str>,
    },
    /// The covariance would be too large.
    #[error("standard errors are limited to {0} columns")]
    TooManyColumns(usize),
    /// A profile was asked of a learned link.
    #[error("a learned link has no profile intervals; ask for bootstrap errors")]
    LearnedProfile,
    /// There are no residual degrees of freedom to estimate the noise.
    #[error("standard errors need more rows than parameters")]
    TooFewRows,
    /// A derivative overflows.
    #[error("the model's derivatives are not finite, so it has no standard errors")]
    NotFinite,
    /// They have not been computed yet.
    #[error("bands need standard errors, and the model has none; fit with `--errors`, or call `infer`")]
    NotInferred,
}

fn format_roles(roles: &[&str]) -> String {
    if roles.is_empty() { "plain rows".into() } else { quoted(roles) }
}

fn format_non_finite(value: f64) -> &'static str {
    if value.is_nan() { "NaN" } else { "infinite" }
}

/// Returns [`Error::Invalid`] with the formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Invalid(format!($($message)+))),
        }
    };
}
pub(crate) use ensure;

/// An error in an activation's formula.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problem} (at character {} of `{formula}`)", self.character_position())]
pub struct FormulaError {
    /// The formula as typed.
    pub formula: String,
    /// The byte range of the error.
    pub span: Range<usize>,
    /// What is wrong with them.
    pub problem: String,
}

impl FormulaError {
    fn character_position(&self) -> usize {
        1 + self.formula.char_indices().take_while(|&(byte_offset, _)| byte_offset < self.span.start).count()
    }
}
