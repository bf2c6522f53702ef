//! The rows of a fit. Only this module knows their storage; other modules request reductions or samples.

mod arrays;
mod chunks;
mod compaction;
mod logs;
mod projection;
mod reduction;
mod role;
mod sample;
mod shard_request;
mod shards;
mod source;
mod summary;
mod thinning;

use std::borrow::Cow;

pub use arrays::{Inputs, Targets};
pub use oneuron_kernels::{Matrix, Order, Values};
pub use role::Role;
pub use shard_request::{ShardRequest, ShardResponse};
pub use shards::{Sharded, Shards};

pub(crate) use chunks::{split_into_blocks, split_into_chunks};
pub(crate) use logs::{ColumnRange, LOG_OF_ZERO, clamp_log_zeros, is_log_of_zero, write_log_doses};
pub(crate) use projection::{Observed, PredictorSummary, Projection};
pub(crate) use reduction::{Chunk, Cost, Reduction};
pub(crate) use sample::Sample;
pub(crate) use shard_request::{decode_message, encode_message};
pub(crate) use source::{Rows, Source};
pub(crate) use summary::{Column, TargetSummary};

use shards::RemoteShards;
use source::Totals;

use crate::Result;
use crate::error::ensure;

/// Inputs and targets. They are borrowed without copying, and validated only when a fit reads them.
///
/// ```
/// use ndarray::{array, s};
/// use oneuron::{Data, Options, Runner, fit};
///
/// // The dose, how many responded, and out of how many.
/// let table = array![[1.0, 2.0, 40.0], [2.0, 9.0, 40.0], [3.0, 21.0, 40.0], [4.0, 33.0, 40.0], [5.0, 39.0, 40.0]];
/// let trials = table.column(2).to_vec();
/// let data = Data::new(table.slice(s![.., ..1]), table.column(1))?.with_trials(&trials)?;
/// let fitted = fit(&data, &"spline".parse()?, &Options::default(), &Runner::default())?;
/// assert!(fitted.status.is_trusted());
/// # Ok::<(), oneuron::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Data<'a> {
    x: Inputs<'a>,
    /// The targets that the model's mean is compared with; a count is divided by its trials or its exposure.
    y: Targets<'a>,
    /// The factor on each row's loss.
    weights: Option<Cow<'a, [f64]>>,
    counts: Option<Cow<'a, [f64]>>,
    roles: Vec<Role>,
    names: Option<&'a [String]>,
    /// The relative rounding error of the original inputs and targets, preserved by copies.
    rounding: [f64; 2],
    totals: Totals,
    /// The shards, if the data are sharded. The arrays above then hold only a preview.
    remote: Option<RemoteShards<'a>>,
}

impl<'a> Data<'a> {
    /// Pairs each row of `x` with a target. Each may be a view of an `ndarray`.
    pub fn new(x: impl Into<Inputs<'a>>, y: impl Into<Targets<'a>>) -> Result<Self> {
        let x: Inputs = x.into();
        let y: Targets = y.into();
        let rows = x.matrix().rows();
        ensure!(rows == y.values().len(), "X has {rows} rows, but y has {} values", y.values().len());
        ensure!(rows > 0, "the data have no rows");
        ensure!(x.matrix().columns() > 0, "the data have no column to predict from");
        let rounding = [x.matrix().epsilon(), y.values().epsilon()];
        let totals = Totals::new(rows, None, None);
        Ok(Self { x, y, weights: None, counts: None, roles: Vec::new(), names: None, rounding, totals, remote: None })
    }

    /// Pairs each value of one input `x` with a target.
    pub fn from_xy(x: &'a [f64], y: &'a [f64]) -> Result<Self> {
        Self::new(Matrix::new(x, x.len(), 1, Order::ColumnMajor).expect("a slice is one column"), y)
    }

    /// Names the columns, which are otherwise `x0`, `x1` and so on.
    pub fn with_names(self, names: &'a [String]) -> Result<Self> {
        ensure!(names.len() == self.columns(), "X has {} columns, but {} names", self.columns(), names.len());
        Ok(Self { names: Some(names), ..self })
    }

    /// Attaches one of `values` to each row, with this `role`. `Role::Counts` combines with any one other role.
    pub fn with(mut self, role: Role, values: &'a [f64]) -> Result<Self> {
        ensure!(self.remote.is_none(), "data in shards get `{role}` from the shards");
        ensure!(values.len() == self.rows(), "X has {} rows, but `{role}` has {} values", self.rows(), values.len());
        role.check_compatibility(&self.roles)?;
        role.validate_values(values, self.y.values())?;
        if let Some(means) = role.compute_means(values, self.y.values()) {
            self.y = Targets::owned(means);
        }
        let factors = role.compute_weights(values);
        self.weights = Some(match &self.weights {
            Some(weights) => weights.iter().zip(factors.iter()).map(|(weight, factor)| weight * factor).collect(),
            None => factors,
        });
        if role == Role::Counts {
            self.counts = Some(values.into());
        }
        self.roles.push(role);
        self.roles.sort();
        Ok(self.recompute_totals())
    }

    /// Sets the relative precision of each row. The scale of `weights` is irrelevant, and each row is one observation.
    pub fn with_weights(self, weights: &'a [f64]) -> Result<Self> {
        self.with(Role::Weights, weights)
    }

    /// Sets the number of occurrences of each row, which is equivalent to repeating it.
    pub fn with_counts(self, counts: &'a [f64]) -> Result<Self> {
        self.with(Role::Counts, counts)
    }

    /// Gives the error bar of each target, as one standard deviation.
    pub fn with_sigma(self, sigma: &'a [f64]) -> Result<Self> {
        self.with(Role::Sigma, sigma)
    }

    /// Declares each target to be a success count out of `trials`. This implies the binomial loss.
    pub fn with_trials(self, trials: &'a [f64]) -> Result<Self> {
        self.with(Role::Trials, trials)
    }

    /// Declares each target to be a count over `exposure`; the model is its rate. This implies the Poisson loss.
    pub fn with_exposure(self, exposure: &'a [f64]) -> Result<Self> {
        self.with(Role::Exposure, exposure)
    }

    /// The inputs, or their preview rows if the data are sharded.
    pub fn inputs(&self) -> Matrix<'_> {
        self.x.matrix()
    }

    /// The targets of those rows, each divided by its trials or its exposure if it has one.
    pub fn targets(&self) -> Values<'_> {
        self.y.values()
    }

    /// The loss factor of each of those rows, if they differ: its count, times its precision, trials or exposure.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// How many times each of those rows occurred, if that was given.
    pub fn counts(&self) -> Option<&[f64]> {
        self.counts.as_deref()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.totals.rows
    }

    /// The number of input columns.
    pub fn columns(&self) -> usize {
        self.x.matrix().columns()
    }

    /// The roles of the per-row values that accompany the inputs and targets.
    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    /// Sets the relative `rounding` of the original inputs and targets, for data that are copies.
    pub(crate) fn with_rounding(self, rounding: [f64; 2]) -> Self {
        Self { rounding, ..self }
    }

    fn local_rows(&self) -> Rows<'_> {
        Rows {
            x: self.x.matrix(),
            y: self.y.values(),
            weights: self.weights.as_deref(),
            counts: self.counts.as_deref(),
        }
    }

    fn recompute_totals(mut self) -> Self {
        self.totals = Totals::new(self.y.values().len(), self.weights.as_deref(), self.counts.as_deref());
        self
    }
}

/// The default name of the column with index `column`.
pub fn default_name(column: usize) -> String {
    format!("x{column}")
}

/// Allocates `count` zeros. Returns [`Error::Memory`](crate::Error::Memory) where `vec!` would abort.
pub fn zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| crate::Error::Memory(count))
}
