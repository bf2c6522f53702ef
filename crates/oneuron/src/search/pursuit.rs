//! Projection pursuit: among few columns, the directions along which the target is most nearly a function of any kind.

use crate::evaluator::Design;
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{add_multiple, add_scaled, dot, normalize_vector, subtract_mean};
use crate::{Error, Result};

/// With more columns, random directions are nearly orthogonal to the true direction.
pub(super) const MAX_COLUMNS: usize = 8;
const MAX_ROWS: usize = 1024;
/// The best `REFINED_COUNT` directions get `ROTATIONS_PER_COLUMN` random rotations per column. The best `RESULT_COUNT`
/// are returned.
const REFINED_COUNT: usize = 6;
const ROTATIONS_PER_COLUMN: usize = 15;
const RESULT_COUNT: usize = 2;
/// The rotations shrink from the spacing of the random directions to this fraction of it.
const FINAL_ROTATION: f64 = 0.05;

/// Some rows, as whitened columns and centred targets.
struct Subsample {
    columns: Vec<Vec<f64>>,
    targets: Vec<f64>,
}

/// A direction, with the sum of squares that it explains.
struct ScoredDirection {
    direction: Vec<f64>,
    explained: f64,
}

/// The best few of about `count` random directions, each refined by small rotations.
pub(super) fn find_directions(design: &Design, targets: &[f64], count: usize, rng: &mut Rng) -> Result<Vec<Vec<f64>>> {
    let d = design.transform.dimension();
    let subsample = Subsample::new(design, targets)?;
    let candidates: Vec<Vec<f64>> = (0..count).map(|_| sample_unit_vector(rng, d)).collect();
    let score_chunk = |chunk: &[Vec<f64>]| {
        Ok::<Vec<_>, Error>(chunk.iter().map(|it| subsample.score_direction(it.clone())).collect())
    };
    let mut scored: Vec<ScoredDirection> =
        design.runner.map(candidates.chunks(128), score_chunk)?.into_iter().flatten().collect();
    scored.sort_by(|a, b| b.explained.total_cmp(&a.explained));
    scored.truncate(REFINED_COUNT);

    let spacing = 2.0 * (count as f64).powf(-1.0 / (d as f64 - 1.0));
    let rotation_count = ROTATIONS_PER_COLUMN * d;
    for best in &mut scored {
        for rotation in 0..rotation_count {
            let size = spacing * FINAL_ROTATION.powf(rotation as f64 / rotation_count as f64);
            let rotated = normalize_vector(&add_scaled(&best.direction, size, &sample_unit_vector(rng, d)))
                .map(|it| subsample.score_direction(it));
            if let Some(better) = rotated.filter(|rotated| rotated.explained > best.explained) {
                *best = better;
            }
        }
    }
    scored.sort_by(|a, b| b.explained.total_cmp(&a.explained));
    Ok(scored.into_iter().take(RESULT_COUNT).map(|scored| scored.direction).collect())
}

/// The columns in use, those first along which the targets are most nearly a function of any kind.
pub(super) fn rank_columns(design: &Design, targets: &[f64]) -> Vec<usize> {
    let rows: Vec<usize> = select_row_indices(targets.len()).filter(|&row| design.rows.weight(row) > 0.0).collect();
    let mut subsample =
        Subsample { columns: Vec::new(), targets: subtract_mean(&Vec::from_iter(rows.iter().map(|&i| targets[i]))) };
    let mut scored = Vec::new();
    for column in (0..design.rows.x.columns()).filter(|&column| design.transform.units[column] > 0.0) {
        subsample.columns = vec![subtract_mean(&Vec::from_iter(rows.iter().map(|&i| design.rows.x.get(i, column))))];
        scored.push((column, subsample.score_direction(vec![1.0]).explained));
    }
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.into_iter().map(|(column, _)| column).collect()
}

/// At most `MAX_ROWS` evenly spaced indices in `0..count`.
fn select_row_indices(count: usize) -> impl Iterator<Item = usize> {
    let sample_size = count.min(MAX_ROWS);
    (0..sample_size).map(move |k| k * count / sample_size)
}

impl Subsample {
    fn new(design: &Design, targets: &[f64]) -> Result<Self> {
        let d = design.transform.dimension();
        let subsample =
            |values: &[f64]| subtract_mean(&Vec::from_iter(select_row_indices(values.len()).map(|row| values[row])));
        let column = |j: usize| {
            let axis: Vec<f64> = (0..d).map(|k| f64::from(k == j)).collect();
            Ok(subsample(&design.compute_linear_predictor(&axis, 0.0)?))
        };
        Ok(Self { columns: (0..d).map(column).collect::<Result<_>>()?, targets: subsample(targets) })
    }

    /// An unbiased estimate of what step functions along `direction` explain, with 3 and with 12 rows per bin.
    fn score_direction(&self, direction: Vec<f64>) -> ScoredDirection {
        /// The total width of the bins, in standard deviations of the index.
        const BINNED_WIDTH: f64 = 5.0;
        let n = self.targets.len();
        let mut index = vec![0.0; n];
        for (column, &weight) in self.columns.iter().zip(&direction) {
            add_multiple(&mut index, weight, column);
        }
        let bins = (n / 3).clamp(8, 256).next_multiple_of(4);
        let bins_per_unit = bins as f64 / (BINNED_WIDTH * (dot(&index, &index) / n as f64).sqrt());
        // The count, the sum and the sum of squares of the targets in each bin.
        let mut sums = vec![[0.0; 3]; bins];
        for (z, y) in index.iter().zip(&self.targets) {
            let bin = &mut sums[((z * bins_per_unit + 0.5 * bins as f64) as usize).min(bins - 1)];
            *bin = [bin[0] + 1.0, bin[1] + y, bin[2] + y * y];
        }
        let explained = |bins: &[[f64; 3]]| {
            let [count, sum, squares] = [0, 1, 2].map(|k| bins.iter().map(|bin| bin[k]).sum::<f64>());
            (sum * sum - squares) / (count - 1.0).max(1.0)
        };
        ScoredDirection { direction, explained: sums.chunks(1).chain(sums.chunks(4)).map(explained).sum() }
    }
}
