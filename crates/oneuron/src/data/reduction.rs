//! Reductions over rows, computed identically in memory and in shards.

use std::ops::Range;

use oneuron_kernels::Matrix;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::thinning::Thinning;
use super::{Rows, Source, split_into_chunks};
use crate::{Result, Runner};

/// A computation that runs on each chunk of rows; the partial results are added in row order.
pub(crate) trait Reduction: Serialize + Sync {
    /// The identifier of the reduction in a shard request.
    const NAME: &'static str;

    type Sums: Serialize + DeserializeOwned + Send;

    fn cost(&self, x: &Matrix) -> Cost;

    fn of_chunk(&self, chunk: Chunk, runner: &Runner) -> Result<Self::Sums>;

    fn add(&self, total: &mut Self::Sums, partial: Self::Sums);
}

/// The cost estimate that determines the chunk size.
pub(crate) struct Cost {
    /// The multiplications for one row.
    pub row_work: usize,
    /// The number of values in the accumulator of one chunk.
    pub memory: usize,
}

impl Cost {
    /// The cost of reading each row once or twice.
    pub fn from_matrix(x: &Matrix) -> Self {
        Self { row_work: x.row_length() + 16, memory: x.columns() }
    }
}

/// The rows that one thread sums at a time.
#[derive(Clone)]
pub(crate) struct Chunk<'a> {
    source_rows: Rows<'a>,
    thinning: Option<Thinning>,
    rows: Range<usize>,
}

impl<'a> Chunk<'a> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The row count of a block that stays in the cache while it is read twice.
    pub fn cached_rows(&self) -> usize {
        self.source_rows.x.cached_rows()
    }

    /// Its rows, in blocks of at most `block_size`.
    pub fn blocks(mut self, block_size: usize) -> impl Iterator<Item = Rows<'a>> {
        std::iter::from_fn(move || {
            let run = self.thinning.map_or(self.rows.clone(), |thinning| thinning.get_run_remainder(self.rows.start));
            let count = self.rows.len().min(block_size).min(run.len());
            self.rows.start += count;
            (count > 0).then(|| self.source_rows.block(run.start..run.start + count))
        })
    }
}

impl Source<'_> {
    pub fn reduce<R: Reduction>(&self, reduction: &R, runner: &Runner) -> Result<R::Sums> {
        let parts = match self.remote {
            Some(remote) => {
                remote.send_request(R::NAME, reduction, self.row_count() as f64 / self.totals.rows as f64, runner)?
            }
            None => {
                let Cost { row_work, memory } = reduction.cost(&self.local_rows.x);
                let chunk = |rows| Chunk { source_rows: self.local_rows, thinning: self.thinning, rows };
                runner.map(split_into_chunks(self.row_count(), row_work, memory), |rows| {
                    reduction.of_chunk(chunk(rows), runner)
                })?
            }
        };
        let mut parts = parts.into_iter();
        let mut total = parts.next().ok_or_else(super::shards::build_stale_shards_error)?;
        for part in parts {
            reduction.add(&mut total, part);
        }
        Ok(total)
    }
}
