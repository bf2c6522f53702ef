//! Rows stored externally: in a file too large for memory, or on other machines.
//!
//! The fit is unchanged: each reduction over rows is sent to the shards instead of running in memory.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sample::CopiedRows;
use super::shard_request::{ShardRequest, ShardResponse, decode_message};
use super::source::Totals;
use super::{Data, Matrix, Order, Role};
use crate::error::ensure;
use crate::{Error, Result, Runner};

/// The row count of the preview (for initial estimates, checks and plots), and its maximum values per shard.
const PREVIEW_ROWS: usize = 2048;
const PREVIEW_VALUES: usize = 1 << 16;

/// The two request types that are not reductions.
pub(super) const COUNT: &str = "count";
pub(super) const FETCH: &str = "fetch";

/// Parts of a table, each of which fits in memory.
pub trait Shards: Sync {
    /// The number of parts.
    fn count(&self) -> usize;

    /// The result of [`ShardRequest::answer`] on each shard in order, or [`ShardResponse::default`] for an empty one.
    fn ask(&self, request: &ShardRequest, runner: &Runner) -> Result<Vec<ShardResponse>>;
}

/// The metadata of sharded rows, collected before any fit.
#[derive(Serialize, Deserialize)]
pub(super) struct ShardMetadata {
    totals: Totals,
    roles: Vec<Role>,
    rounding: [f64; 2],
    preview: CopiedRows,
}

/// A table in shards, once its rows have been counted.
pub struct Sharded<S> {
    shards: S,
    metadata: ShardMetadata,
    /// The index of the first row of each shard, followed by the total row count.
    row_offsets: Vec<usize>,
}

/// The borrowed form of [`Sharded`] that [`Data`] holds.
#[derive(Clone, Copy)]
pub(super) struct RemoteShards<'a> {
    shards: &'a dyn Shards,
    row_offsets: &'a [usize],
    /// The columns whose logarithms the shards are to take.
    log_columns: &'a [usize],
}

impl ShardMetadata {
    pub fn from_data(data: &Data, preview_rows: usize, runner: &Runner) -> Result<Self> {
        let count = preview_rows.min(data.rows()).min(PREVIEW_VALUES / data.columns() + 1);
        let indices: Vec<usize> = (0..count).map(|k| k * data.rows() / count).collect();
        let preview = data.local_rows().copy_selected_rows(&indices, runner)?;
        Ok(Self { totals: data.totals, roles: data.roles.clone(), rounding: data.rounding, preview })
    }

    fn add(mut self, partial: Self) -> Self {
        self.totals.add(partial.totals);
        self.rounding = [0, 1].map(|k| self.rounding[k].max(partial.rounding[k]));
        self.preview.append(partial.preview);
        self
    }
}

impl<S: Shards> Sharded<S> {
    /// Counts the rows, in one pass.
    pub fn new(shards: S, runner: &Runner) -> Result<Self> {
        runner.stage("counting rows");
        let request = ShardRequest::new(COUNT, &PREVIEW_ROWS.div_ceil(shards.count().max(1)), 1.0, &[])?;
        let parts: Vec<Option<ShardMetadata>> =
            shards.ask(&request, runner)?.iter().map(decode_response).collect::<Result<_>>()?;
        let mut row_offsets = vec![0];
        for part in &parts {
            row_offsets.push(row_offsets[row_offsets.len() - 1] + part.as_ref().map_or(0, |part| part.totals.rows));
        }
        let metadata = parts.into_iter().flatten().reduce(ShardMetadata::add);
        let metadata = metadata.ok_or_else(|| Error::Invalid("the data have no rows".into()))?;
        let CopiedRows { x, y, .. } = &metadata.preview;
        ensure!(x.len().is_multiple_of(y.len()), "the shards differ in their number of columns");
        Ok(Self { shards, metadata, row_offsets })
    }

    /// The data, ready to fit.
    pub fn data(&self) -> Data<'_> {
        let ShardMetadata { totals, ref roles, rounding, ref preview } = self.metadata;
        let rows = preview.y.len();
        let x = Matrix::new(&preview.x, rows, preview.x.len() / rows, Order::RowMajor).expect("each target has a row");
        Data {
            x: x.into(),
            y: (&preview.y).into(),
            weights: preview.weights.as_deref().map(Into::into),
            counts: preview.counts.as_deref().map(Into::into),
            roles: roles.clone(),
            names: None,
            rounding,
            totals,
            remote: Some(RemoteShards { shards: &self.shards, row_offsets: &self.row_offsets, log_columns: &[] }),
        }
    }
}

impl<'a> RemoteShards<'a> {
    pub fn with_logs(self, log_columns: &'a [usize]) -> Self {
        Self { log_columns, ..self }
    }

    /// The responses of the non-empty shards, each computed on this `fraction` of its rows.
    pub fn send_request<T: DeserializeOwned>(
        &self,
        subject: &str,
        body: &impl Serialize,
        fraction: f64,
        runner: &Runner,
    ) -> Result<Vec<T>> {
        let responses = self.shards.ask(&ShardRequest::new(subject, body, fraction, self.log_columns)?, runner)?;
        if responses.len() + 1 != self.row_offsets.len() {
            return Err(build_stale_shards_error());
        }
        responses.iter().filter_map(|response| decode_response(response).transpose()).collect()
    }

    /// Fetches the rows with the ascending indices `rows`.
    pub fn fetch_rows(&self, rows: &[usize], runner: &Runner) -> Result<CopiedRows> {
        let select_local_indices = |&[first, end]: &[usize; 2]| -> Vec<usize> {
            let selected = &rows[rows.partition_point(|&row| row < first)..rows.partition_point(|&row| row < end)];
            selected.iter().map(|row| row - first).collect()
        };
        let selected: Vec<Vec<usize>> = self.row_offsets.array_windows().map(select_local_indices).collect();
        let mut copy = CopiedRows::default();
        for part in self.send_request(FETCH, &selected, 1.0, runner)? {
            copy.append(part);
        }
        if copy.y.len() == rows.len() { Ok(copy) } else { Err(build_stale_shards_error()) }
    }
}

fn decode_response<T: DeserializeOwned>(response: &ShardResponse) -> Result<Option<T>> {
    (!response.is_empty()).then(|| decode_message(response)).transpose()
}

pub(super) fn build_stale_shards_error() -> Error {
    Error::Shard("the shards have changed since they were counted".into())
}

impl std::fmt::Debug for RemoteShards<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} shards", self.shards.count())
    }
}
