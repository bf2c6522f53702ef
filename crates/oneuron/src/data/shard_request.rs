//! The requests that a fit sends to shards. Requests and responses serialize to bytes for transport.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::logs::FindSpan;
use super::projection::{Observe, SummariseIndex};
use super::shards::{COUNT, FETCH, ShardMetadata, build_stale_shards_error};
use super::summary::{FindNotFinite, SummariseColumns, SummariseTargets};
use super::{Data, Reduction};
use crate::{Error, Result, Runner};

/// A request for some sums over the rows of a shard, or for a few of its rows.
#[derive(Serialize, Deserialize)]
pub struct ShardRequest {
    /// The request type: a reduction's `NAME`, `COUNT` or `FETCH`.
    subject: String,
    /// The fraction of the rows to sum over.
    share: f64,
    /// The columns to replace by their logarithms.
    logs: Vec<usize>,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

/// The serialized response of a shard. It is empty for a shard with no rows.
pub type ShardResponse = Vec<u8>;

pub(crate) fn encode_message(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|cause| Error::Shard(format!("cannot write a shard's message: {cause}")))
}

pub(crate) fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(build_decode_error)
}

fn build_decode_error(cause: impl std::fmt::Display) -> Error {
    Error::Shard(format!("cannot read a shard's message; is it from another version? {cause}"))
}

impl ShardRequest {
    pub(super) fn new(subject: &str, body: &impl Serialize, share: f64, logs: &[usize]) -> Result<Self> {
        Ok(Self { subject: subject.into(), share, logs: logs.into(), body: encode_message(body)? })
    }

    /// Serializes the request.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode_message(self)
    }

    /// Deserializes a request.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode_message(bytes)
    }

    pub(crate) fn request_type(&self) -> &str {
        &self.subject
    }

    /// The shard's `data`, with the columns in `logs` replaced by their logarithms.
    pub(crate) fn transform_data<'a>(&'a self, data: &'a Data) -> Result<Data<'a>> {
        let is_in_range = self.logs.iter().all(|&column| column < data.columns());
        is_in_range.then(|| data.with_unchecked_logs(&self.logs)).ok_or_else(build_stale_shards_error)
    }

    /// Decodes the body as an `R`, runs it on `data` and encodes the result.
    pub(crate) fn reduce<R: Reduction + DeserializeOwned>(
        &self,
        data: &Data,
        runner: &Runner,
    ) -> Result<ShardResponse> {
        let source = data.source().thin_rows((self.share * data.rows() as f64).ceil().max(1.0) as usize);
        encode_message(&source.reduce(&decode_message::<R>(&self.body)?, runner)?)
    }

    /// Handles a request that involves no model.
    pub(crate) fn handle_data_request(&self, shard: usize, data: &Data, runner: &Runner) -> Result<ShardResponse> {
        match self.request_type() {
            COUNT => encode_message(&ShardMetadata::from_data(data, decode_message(&self.body)?, runner)?),
            FETCH => {
                let indices_by_shard: Vec<Vec<usize>> = decode_message(&self.body)?;
                let rows = indices_by_shard.get(shard).filter(|rows| rows.iter().all(|&row| row < data.rows()));
                encode_message(
                    &data.local_rows().copy_selected_rows(rows.ok_or_else(build_stale_shards_error)?, runner)?,
                )
            }
            FindNotFinite::NAME => self.reduce::<FindNotFinite>(data, runner),
            FindSpan::NAME => self.reduce::<FindSpan>(data, runner),
            Observe::NAME => self.reduce::<Observe>(data, runner),
            SummariseColumns::NAME => self.reduce::<SummariseColumns>(data, runner),
            SummariseIndex::NAME => self.reduce::<SummariseIndex>(data, runner),
            SummariseTargets::NAME => self.reduce::<SummariseTargets>(data, runner),
            unknown => Err(build_decode_error(unknown)),
        }
    }
}
