//! A subset of the rows, read without copying: short runs at a constant stride.

use std::ops::Range;

use super::Source;
use super::source::Totals;

/// Enough runs to cover sorted rows evenly, and enough rows in each to be worth a call to a kernel.
const MAX_RUNS: usize = 128;
const MIN_RUN_LENGTH: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Thinning {
    run_count: usize,
    /// The rows in a run.
    run_length: usize,
    /// The distance from the start of one run to that of the next.
    period: usize,
}

impl Thinning {
    pub fn row_count(self) -> usize {
        self.run_count * self.run_length
    }

    /// The source row indices from thinned index `row` to the end of its run.
    pub fn get_run_remainder(self, row: usize) -> Range<usize> {
        let start = row / self.run_length * self.period;
        start + row % self.run_length..start + self.run_length
    }
}

impl Source<'_> {
    /// About `count` rows, or all if there are fewer than 2 × `count`. The result supports only reductions.
    pub fn thin_rows(mut self, count: usize) -> Self {
        // A large enough preview saves a pass over the shards.
        if self.remote.is_some() && self.local_rows.len() >= count / 2 {
            self.remote = None;
            self.totals = Totals::new(self.local_rows.len(), self.local_rows.weights, self.local_rows.counts);
        }
        let run_count = (count / MIN_RUN_LENGTH).clamp(1, MAX_RUNS);
        let run_length = count.div_ceil(run_count);
        let period = self.totals.rows / run_count;
        self.thinning = (run_length <= period / 2).then_some(Thinning { run_count, run_length, period });
        self
    }
}

#[cfg(test)]
mod tests {
    use crate::Runner;
    use crate::data::Projection;
    use crate::testing::Table;

    #[test]
    fn thinned_rows_are_evenly_spread_runs() {
        let table = Table::from_curve((0..1300).map(f64::from), |x| x);
        let data = table.data();
        let list_visited_rows = |count| -> Vec<usize> {
            let observed =
                data.source().thin_rows(count).collect_observations(&Projection::new(&[1.0], 0.0), &Runner::default());
            observed.unwrap().index.into_iter().map(|row| row as usize).collect()
        };
        assert!(list_visited_rows(300).into_iter().eq((0..1300).filter(|i| i % 325 < 75)));
        assert!(list_visited_rows(700).into_iter().eq(0..1300));
    }
}
