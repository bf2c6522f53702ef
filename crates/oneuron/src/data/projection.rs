//! The linear predictor of each row, and reductions over it.

use oneuron_kernels::{Matrix, padded};
use serde::{Deserialize, Serialize};

use super::{Chunk, Cost, Reduction, Rows, Source, split_into_blocks, split_into_chunks};
use crate::math::vector::{dot, pad_with_zeros, scale_vector};
use crate::{Error, Result, Runner};

/// The number of lowest values, and of highest values, that a summary of the linear predictor keeps.
const EXTREME_COUNT: usize = 32;

/// The linear predictor `(x − centre)·coefficients + intercept` of a stored row. The vectors are padded.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Projection {
    pub centre: Vec<f64>,
    pub weights: Vec<f64>,
    pub intercept: f64,
}

impl Projection {
    /// `x·coef + intercept`.
    pub fn new(coef: &[f64], intercept: f64) -> Self {
        let weights = pad_with_zeros(coef);
        Self { centre: vec![0.0; weights.len()], weights, intercept }
    }

    /// The same linear predictor, with the columns measured from `centre`.
    pub fn with_centre(mut self, centre: &[f64]) -> Self {
        self.intercept += dot(&self.weights, centre) - dot(&self.weights, &self.centre);
        self.centre[..centre.len()].copy_from_slice(centre);
        self
    }

    /// Writes the linear predictor of each row of `x` to `predictors`. The padding gets unspecified values.
    pub fn write_predictors(&self, x: Matrix, predictors: &mut [f64]) {
        for rows in split_into_blocks(0..x.rows(), x.cached_rows()) {
            x.block(rows.clone()).scores(&self.centre, &self.weights, self.intercept, &mut predictors[rows.start..]);
        }
    }

    /// The linear predictor of each row of a small block `x`, on the calling thread.
    pub fn project_block(&self, x: Matrix) -> Vec<f64> {
        let mut predictors = vec![0.0; padded(x.rows())];
        self.write_predictors(x, &mut predictors);
        predictors.truncate(x.rows());
        predictors
    }

    /// The linear predictor of each row of `x`, computed in parallel.
    pub fn project_rows(&self, x: Matrix, runner: &Runner) -> Result<Vec<f64>> {
        let mut predictors = vec![0.0; padded(x.rows())];
        let block_size =
            split_into_chunks(x.rows(), x.row_length(), x.columns()).next().map_or(1, |rows| padded(rows.len()));
        runner.map(
            split_into_blocks(0..x.rows(), block_size).zip(predictors.chunks_mut(block_size)),
            |(rows, output)| {
                self.write_predictors(x.block(rows), output);
                Ok::<_, Error>(())
            },
        )?;
        predictors.truncate(x.rows());
        Ok(predictors)
    }
}

/// The rows with positive weight, with their inputs replaced by the linear predictor.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Observed {
    pub index: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub counts: Vec<f64>,
}

impl Observed {
    /// Selects the `rows` with positive weight, given the linear predictor of each row.
    pub fn from_rows(rows: Rows, index: Vec<f64>) -> Self {
        let mut observed = Self {
            index,
            targets: rows.y.to_vec(),
            weights: rows.weights.map_or_else(|| vec![1.0; rows.len()], Vec::from),
            counts: rows.counts.map_or_else(|| vec![1.0; rows.len()], Vec::from),
        };
        for column in [&mut observed.index, &mut observed.targets, &mut observed.weights, &mut observed.counts] {
            rows.retain_positive_weight(column);
        }
        observed
    }

    pub fn append(&mut self, partial: Self) {
        if self.index.is_empty() {
            *self = partial;
            return;
        }
        self.index.extend(partial.index);
        self.targets.extend(partial.targets);
        self.weights.extend(partial.weights);
        self.counts.extend(partial.counts);
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Observe(Projection);

impl Reduction for Observe {
    const NAME: &str = "observe";

    type Sums = Observed;

    fn cost(&self, x: &Matrix) -> Cost {
        Cost::from_matrix(x)
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Observed> {
        let mut observed = Observed::default();
        for rows in chunk.blocks(usize::MAX) {
            observed.append(Observed::from_rows(rows, self.0.project_block(rows.x)));
        }
        Ok(observed)
    }

    fn add(&self, total: &mut Observed, partial: Observed) {
        total.append(partial);
    }
}

/// Summary statistics of the linear predictor z over the rows with positive weight.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PredictorSummary {
    /// Σ count, Σ count·z and Σ count·z².
    moments: [f64; 3],
    /// The `EXTREME_COUNT` smallest distinct values of z, and those of −z.
    least: [Vec<f64>; 2],
}

impl PredictorSummary {
    pub fn mean(&self) -> f64 {
        self.moments[1] / self.moments[0]
    }

    /// The standard deviation.
    pub fn standard_deviation(&self) -> f64 {
        (self.moments[2] / self.moments[0] - self.mean().powi(2)).max(0.0).sqrt()
    }

    /// The `EXTREME_COUNT` lowest values, then the `EXTREME_COUNT` highest.
    pub fn extremes(&self) -> Vec<f64> {
        [self.least[0].clone(), scale_vector(-1.0, &self.least[1])].concat()
    }
}

/// Inserts `value` into the ascending `smallest`, which keeps at most `EXTREME_COUNT` distinct values.
fn insert_if_smallest(smallest: &mut Vec<f64>, value: f64) {
    if smallest.get(EXTREME_COUNT - 1).is_some_and(|&last| value >= last) {
        return;
    }
    if let Err(position) = smallest.binary_search_by(|entry| entry.total_cmp(&value)) {
        smallest.insert(position, value);
        smallest.truncate(EXTREME_COUNT);
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SummariseIndex(Projection);

impl Reduction for SummariseIndex {
    const NAME: &str = "index";

    type Sums = PredictorSummary;

    fn cost(&self, x: &Matrix) -> Cost {
        Cost { memory: x.columns() + 64 * EXTREME_COUNT, ..Cost::from_matrix(x) }
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<PredictorSummary> {
        let mut summary = PredictorSummary::default();
        for rows in chunk.blocks(4096) {
            for (row, z) in
                self.0.project_block(rows.x).into_iter().enumerate().filter(|pair| rows.weight(pair.0) > 0.0)
            {
                let count = rows.count(row);
                summary.moments[0] += count;
                summary.moments[1] += count * z;
                summary.moments[2] += count * z * z;
                insert_if_smallest(&mut summary.least[0], z);
                insert_if_smallest(&mut summary.least[1], -z);
            }
        }
        Ok(summary)
    }

    fn add(&self, total: &mut PredictorSummary, partial: PredictorSummary) {
        for (sum, term) in total.moments.iter_mut().zip(partial.moments) {
            *sum += term;
        }
        for (smallest, values) in total.least.iter_mut().zip(partial.least) {
            values.into_iter().for_each(|value| insert_if_smallest(smallest, value));
        }
    }
}

impl Source<'_> {
    /// This takes memory in proportion to the rows, so they are usually thinned first.
    pub fn collect_observations(&self, projection: &Projection, runner: &Runner) -> Result<Observed> {
        self.reduce(&Observe(projection.clone()), runner)
    }

    pub fn summarise_predictor(&self, projection: &Projection, runner: &Runner) -> Result<PredictorSummary> {
        self.reduce(&SummariseIndex(projection.clone()), runner)
    }
}
