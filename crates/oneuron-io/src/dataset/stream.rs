//! Rows that are read in parts for each pass.

use oneuron::Runner;
use oneuron::data::{ShardRequest, ShardResponse, Shards};

use super::block::Block;
use super::choice::Choice;
use super::spool::Spool;
use crate::array::Array;
use crate::error::Fault;
use crate::formats::{Columnar, read_parts};

/// Each thread that streams holds a part of the file.
const MAX_STREAMS: usize = 8;

pub(super) struct Stream {
    file: Box<dyn Columnar>,
    choice: Choice,
    spool: Option<Spool>,
}

impl Stream {
    pub fn new(file: Box<dyn Columnar>, choice: Choice) -> Self {
        let spool = Spool::new(file.heights().len());
        Self { file, choice, spool }
    }

    fn answer(&self, question: &ShardRequest, part: usize, runner: &Runner) -> Result<ShardResponse, Fault> {
        let rows = self.complete_rows(part, runner)?;
        if rows.rows == 0 {
            return Ok(ShardResponse::new());
        }
        let block = Block::new(rows, &self.choice, runner)?;
        Ok(question.answer(part, &block.data()?, runner)?)
    }

    fn complete_rows(&self, part: usize, runner: &Runner) -> Result<Array, Fault> {
        if let Some(spool) = &self.spool
            && let Some(rows) = spool.get(part)?
        {
            return Ok(rows);
        }
        let mut cells = read_parts(&*self.file, part..part + 1, &self.choice.wanted, runner)?;
        let gaps = self.choice.decode(&mut cells, runner)?;
        let rows = cells.into_array(&gaps);
        if let Some(spool) = self.spool.as_ref().filter(|_| rows.rows > 0) {
            spool.keep(part, &rows);
        }
        Ok(rows)
    }
}

impl Shards for Stream {
    fn count(&self) -> usize {
        self.file.heights().len()
    }

    fn ask(&self, question: &ShardRequest, runner: &Runner) -> oneuron::Result<Vec<ShardResponse>> {
        let answer = |part: usize| self.answer(question, part, &runner.within_task());
        runner.with_at_most(MAX_STREAMS).map(0..self.count(), answer).map_err(|fault| match fault {
            Fault::Core(error) => error,
            fault => oneuron::Error::Shard(fault.to_string()),
        })
    }
}
