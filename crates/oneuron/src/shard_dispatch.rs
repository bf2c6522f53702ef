//! The shard side of a fit: dispatches each request to the in-memory implementation.

use crate::data::{Reduction, ShardRequest, ShardResponse};
use crate::diagnostics::ObserveModel;
use crate::evaluator::Pass;
use crate::evaluator::dense::TermsPass;
use crate::nuisance::ResidualsNear;
use crate::smoothing::Regression;
use crate::{Data, Result, Runner};

impl ShardRequest {
    /// Computes the response of the shard with index `shard`, whose rows are `data`.
    pub fn answer(&self, shard: usize, data: &Data, runner: &Runner) -> Result<ShardResponse> {
        let data = &self.transform_data(data)?;
        match self.request_type() {
            Pass::NAME => self.reduce::<Pass>(data, runner),
            TermsPass::NAME => self.reduce::<TermsPass>(data, runner),
            ObserveModel::NAME => self.reduce::<ObserveModel>(data, runner),
            Regression::NAME => self.reduce::<Regression>(data, runner),
            ResidualsNear::<Pass>::NAME => self.reduce::<ResidualsNear<Pass>>(data, runner),
            ResidualsNear::<TermsPass>::NAME => self.reduce::<ResidualsNear<TermsPass>>(data, runner),
            _ => self.handle_data_request(shard, data, runner),
        }
    }
}
