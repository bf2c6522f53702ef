//! The logarithms of inputs.

use std::sync::LazyLock;

use oneuron_kernels::{Function, Matrix};
use serde::{Deserialize, Serialize};

use super::shards::RemoteShards;
use super::{Chunk, Cost, Data, Inputs, Reduction, Source};
use crate::math::vector::find_min_max;
use crate::{Activation, Error, Result, Runner};

/// The sentinel for the logarithm of a dose of 0. Unlike −∞, its product with 0 is finite.
pub(crate) const LOG_OF_ZERO: f64 = -1e100;

/// Writes the logarithm of each dose.
pub(crate) fn write_log_doses(doses: &[f64], logs: &mut [f64]) {
    static LOG: LazyLock<Activation> = LazyLock::new(|| Activation::from_function(Some(("log", Function::Log))));
    LOG.write_values(doses, &[], logs);
    logs.iter_mut().filter(|log| **log == f64::NEG_INFINITY).for_each(|log| *log = LOG_OF_ZERO);
}

/// Whether `value`, a log input or a linear predictor, derives from `LOG_OF_ZERO`.
pub(crate) fn is_log_of_zero(value: f64) -> bool {
    value.abs() > LOG_OF_ZERO.abs().sqrt()
}

/// Clamps the sentinel `values` to half the range of the other values beyond their minimum or maximum.
pub(crate) fn clamp_log_zeros(values: &mut [f64]) {
    let [low, high] = find_min_max(values.iter().copied().filter(|&value| !is_log_of_zero(value)));
    let gap = if high > low { 0.5 * (high - low) } else { 1.0 };
    if low <= high {
        values.iter_mut().for_each(|value| *value = value.clamp(low - gap, high + gap));
    }
}

impl<'a> Inputs<'a> {
    /// `x`, with these `columns` replaced by their logarithms.
    pub(crate) fn with_logs(x: Matrix<'a>, columns: &[usize]) -> Self {
        if columns.is_empty() {
            return x.into();
        }
        if !x.is_sparse() {
            let mut values = vec![0.0; x.rows() * x.columns()];
            x.gather(&Vec::from_iter(0..x.rows()), &mut values);
            for row in values.chunks_mut(x.columns()) {
                columns.iter().for_each(|&j| row[j] = row[j].ln());
            }
            return Self::owned(values, x.rows(), x.columns());
        }
        let transform_row = |row: usize| {
            let mut entries = x.entries(row);
            entries.retain(|entry| !columns.contains(&entry.0));
            entries.extend(columns.iter().map(|&j| (j, x.get(row, j).ln())));
            entries.sort_by_key(|entry| entry.0);
            entries
        };
        Self::sparse((0..x.rows()).map(transform_row), x.columns())
    }
}

impl Data<'_> {
    /// The same rows, with these `columns` replaced by their logarithms. Shards transform on each request.
    pub(crate) fn with_logs<'b>(&'b self, columns: &'b [usize], runner: &Runner) -> Result<Data<'b>> {
        for &column in columns {
            let minimum = self.source().compute_column_range(column, runner)?.least;
            if minimum <= 0.0 {
                let advice =
                    if minimum == 0.0 { "`hill` and `power` take zeros as they are" } else { "shift it first" };
                return Err(Error::NoLogarithm { column: self.source().column_name(column), value: minimum, advice });
            }
        }
        Ok(self.with_unchecked_logs(columns))
    }

    pub(super) fn with_unchecked_logs<'b>(&'b self, columns: &'b [usize]) -> Data<'b> {
        Data {
            x: Inputs::with_logs(self.x.matrix(), columns),
            y: self.y.values().into(),
            weights: self.weights.as_deref().map(Into::into),
            counts: self.counts.as_deref().map(Into::into),
            roles: self.roles.clone(),
            remote: self.remote.map(|remote| RemoteShards::with_logs(remote, columns)),
            ..*self
        }
    }
}

/// The range of a column over the rows with positive weight.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ColumnRange {
    pub least: f64,
    pub least_positive: f64,
    pub greatest: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FindSpan(usize);

impl Reduction for FindSpan {
    const NAME: &str = "span";

    type Sums = ColumnRange;

    fn cost(&self, _: &Matrix) -> Cost {
        Cost { row_work: 16, memory: 0 }
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<ColumnRange> {
        let mut span = ColumnRange { least: f64::INFINITY, least_positive: f64::INFINITY, greatest: f64::NEG_INFINITY };
        for rows in chunk.blocks(usize::MAX) {
            for x in (0..rows.len()).filter(|&row| rows.weight(row) > 0.0).map(|row| rows.x.get(row, self.0)) {
                self.add(
                    &mut span,
                    ColumnRange { least: x, least_positive: if x > 0.0 { x } else { f64::INFINITY }, greatest: x },
                );
            }
        }
        Ok(span)
    }

    fn add(&self, total: &mut ColumnRange, partial: ColumnRange) {
        total.least = total.least.min(partial.least);
        total.least_positive = total.least_positive.min(partial.least_positive);
        total.greatest = total.greatest.max(partial.greatest);
    }
}

impl Source<'_> {
    pub fn compute_column_range(&self, column: usize, runner: &Runner) -> Result<ColumnRange> {
        self.reduce(&FindSpan(column), runner)
    }
}
