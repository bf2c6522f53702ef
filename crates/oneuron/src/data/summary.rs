//! The mean and standard deviation of each column, and validation of the values.

use oneuron_kernels::{Matrix, Moments, padded};
use serde::{Deserialize, Serialize};

use super::{Chunk, Cost, Reduction, Source};
use crate::math::vector::all_finite;
use crate::{Error, Result, Runner};

/// Summary statistics of one column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    pub mean: f64,
    /// The standard deviation.
    pub standard_deviation: f64,
    /// Σ|x − x₀| / max|x − x₀|: for a column that is mostly x₀, about the number of rows where it is not.
    pub support: f64,
}

impl Column {
    /// The root mean square.
    pub fn root_mean_square(&self) -> f64 {
        self.mean.hypot(self.standard_deviation)
    }

    /// Whether the column varies by no more than its relative `rounding`.
    pub fn is_constant(&self, rounding: f64) -> bool {
        self.standard_deviation <= (rounding * self.mean.abs()).max(1e-300)
    }
}

/// The moments of `(value − origin)·unit` in each input column, and last in the target. The vectors are padded.
#[derive(Serialize, Deserialize)]
pub(super) struct SummariseColumns {
    origin: Vec<f64>,
    units: Vec<f64>,
}

impl Reduction for SummariseColumns {
    const NAME: &str = "columns";

    type Sums = Moments;

    fn cost(&self, x: &Matrix) -> Cost {
        Cost::from_matrix(x)
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Moments> {
        let mut moments = Moments::zeros(self.origin.len());
        let mut target = 0;
        for rows in chunk.clone().blocks(usize::MAX) {
            rows.x.add_moments(&self.origin, &self.units, &mut moments);
            target = rows.x.columns();
        }
        // The target uses the first padding slot, which holds unspecified values.
        moments.clear(target);
        for rows in chunk.blocks(usize::MAX) {
            moments.add_values(target, rows.y, self.origin[target], self.units[target]);
        }
        Ok(moments)
    }

    fn add(&self, total: &mut Moments, partial: Moments) {
        total.add(&partial);
    }
}

/// The index and details of the first invalid row among `rows` rows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FirstInvalidRow<T> {
    rows: usize,
    pub fault: Option<(usize, T)>,
}

impl<T> FirstInvalidRow<T> {
    fn add(&mut self, partial: Self) {
        if self.fault.is_none() {
            self.fault = partial.fault.map(|(row, fault)| (self.rows + row, fault));
        }
        self.rows += partial.rows;
    }
}

/// Finds the column and the value of the first entry that is not finite. The target is the last column.
#[derive(Serialize, Deserialize)]
pub(super) struct FindNotFinite;

impl Reduction for FindNotFinite {
    const NAME: &str = "not finite";

    type Sums = FirstInvalidRow<(usize, f64)>;

    fn cost(&self, x: &Matrix) -> Cost {
        Cost::from_matrix(x)
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Self::Sums> {
        let mut first = FirstInvalidRow::default();
        for rows in chunk.blocks(usize::MAX) {
            let check_target = |row| Some((rows.x.columns(), rows.y.get(row))).filter(|cell| !cell.1.is_finite());
            let check_row = |row| Some((row, rows.x.first_not_finite(row).or(check_target(row))?));
            first.add(FirstInvalidRow { rows: rows.len(), fault: (0..rows.len()).find_map(check_row) });
        }
        Ok(first)
    }

    fn add(&self, total: &mut Self::Sums, partial: Self::Sums) {
        total.add(partial);
    }
}

/// The target statistics that a loss with a bounded mean needs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TargetSummary {
    /// The first target below 0 or above the upper bound.
    pub out_of_range: FirstInvalidRow<f64>,
    pub weighted_sum: f64,
    /// Whether some target is not a whole number.
    pub has_fractions: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SummariseTargets {
    ceiling: f64,
}

impl Reduction for SummariseTargets {
    const NAME: &str = "targets";

    type Sums = TargetSummary;

    fn cost(&self, _: &Matrix) -> Cost {
        Cost { row_work: 4, memory: 0 }
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<TargetSummary> {
        let mut summary = TargetSummary::default();
        for rows in chunk.blocks(4096) {
            let targets = rows.y.to_vec();
            let fault = targets.iter().copied().enumerate().find(|&(_, y)| y < 0.0 || y > self.ceiling);
            summary.out_of_range.add(FirstInvalidRow { rows: rows.len(), fault });
            for (row, y) in targets.into_iter().enumerate() {
                summary.weighted_sum += rows.weight(row) * y;
                summary.has_fractions |= y != y as i64 as f64 && rows.weight(row) > 0.0;
            }
        }
        Ok(summary)
    }

    fn add(&self, total: &mut TargetSummary, partial: TargetSummary) {
        total.out_of_range.add(partial.out_of_range);
        total.weighted_sum += partial.weighted_sum;
        total.has_fractions |= partial.has_fractions;
    }
}

impl Source<'_> {
    /// Summarises each input column, followed by the target.
    pub fn summarise_columns(&self, runner: &Runner) -> Result<Vec<Column>> {
        let n = self.row_count() as f64;
        let d = self.column_count();
        // Measuring from the first row keeps a large mean from cancelling the variance.
        let mut origin: Vec<f64> = (0..d).map(|j| self.local_rows.x.get(0, j)).collect();
        origin.push(self.local_rows.y.get(0));
        origin.resize(padded(d + 1), 0.0);
        let mut sums = SummariseColumns { units: vec![1.0; origin.len()], origin };
        let mut moments = self.reduce(&sums, runner)?;
        if !all_finite(&moments.magnitudes[..=d]) {
            self.check_finite(runner)?;
            return Err(Error::Precision("the sums of the columns"));
        }
        let squares_may_overflow = |&magnitude: &f64| magnitude != 0.0 && !(1e-100..1e100).contains(&magnitude);
        if moments.largest[..=d].iter().any(squares_may_overflow) {
            sums.units = moments.largest.iter().map(|magnitude| magnitude.max(1e-300).recip()).collect();
            moments = self.reduce(&sums, runner)?;
        }
        let column = |j: usize| {
            let mean = moments.sum[j] / n;
            let variance = (moments.squares[j] / n - mean * mean).max(0.0);
            let support = moments.magnitudes[j] / moments.largest[j].max(f64::MIN_POSITIVE);
            Column {
                mean: sums.origin[j] + mean / sums.units[j],
                standard_deviation: variance.sqrt() / sums.units[j],
                // The first row, which is the origin, may itself hold a minority value.
                support: support.min(n - support),
            }
        };
        Ok((0..=d).map(column).collect())
    }

    pub fn summarise_targets(&self, upper_bound: f64, runner: &Runner) -> Result<TargetSummary> {
        self.reduce(&SummariseTargets { ceiling: upper_bound }, runner)
    }

    /// Fails at the first non-finite value. This is slow, so it runs only after a sum was non-finite.
    pub fn check_finite(&self, runner: &Runner) -> Result<()> {
        let all = Self { thinning: None, ..*self };
        let Some((row, (column, value))) = all.reduce(&FindNotFinite, runner)?.fault else { return Ok(()) };
        let column = if column < self.column_count() {
            format!("column `{}`", self.column_name(column))
        } else {
            "the target".into()
        };
        Err(Error::NotFinite { row, column, value })
    }
}
