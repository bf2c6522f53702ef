//! A test for a trend in a sequence that should be independent noise.
//!
//! The sum of the products of neighbours, over the root of the sum of their squares, is a self-normalised martingale.
//! So it is about standard normal for any independent zero-mean noise, even skewed or heteroscedastic. On signs it is
//! the runs test of Wald and Wolfowitz. Pooling neighbours reveals weak, slow trends.

use std::array::from_fn;

use oneuron_kernels::{LANES, Lanes};

use super::order::median;
use super::vector::dot;

/// The critical value for p = 1e-4. Over all the statistics together, the false positive rate is about 1e-3.
const CRITICAL_VALUE: f64 = 3.7;
/// Skewed noise of varying scale can form runs of signs, so the serial statistic must also exceed this.
const MIN_SERIAL_STATISTIC: f64 = 2.0;
/// The minimum fraction of the variance that a trend must explain to be reported.
const MIN_VARIANCE_FRACTION: f64 = 0.1;
/// Groups of `POOL_SIZE` neighbours are summed repeatedly, while at least `MIN_LENGTH` values remain.
const POOL_SIZE: usize = 4;
const MIN_LENGTH: usize = 16;
/// The noise scale is estimated in up to `SEGMENT_COUNT` segments of at least `MIN_SEGMENT_LENGTH` values.
const SEGMENT_COUNT: usize = 16;
const MIN_SEGMENT_LENGTH: usize = 10;

/// The fraction of the variance of `sequence` that a smooth trend explains, if it is both large and significant.
pub(crate) fn detect_trend(sequence: &[f64]) -> Option<f64> {
    let squares = dot(sequence, sequence);
    let mut pooled = sequence.to_vec();
    let mut width = 1;
    while pooled.len() >= MIN_LENGTH {
        let (products, statistic) = compute_serial_products(&pooled);
        let fraction = products / width as f64 / squares;
        if fraction > MIN_VARIANCE_FRACTION
            && statistic > MIN_SERIAL_STATISTIC
            && statistic.max(compute_runs_statistic(&pooled)) > CRITICAL_VALUE
        {
            return Some(fraction);
        }
        pooled = pooled.chunks(POOL_SIZE).map(|neighbours| neighbours.iter().sum()).collect();
        width *= POOL_SIZE;
    }
    None
}

/// For the sequence in each lane, whether [`detect_trend`] could return `Some`. This check is much faster.
pub(crate) fn screen_for_trend(sequences: &[Lanes], pooled: &mut Vec<Lanes>) -> [bool; LANES] {
    let add_lanes = |sums: Lanes, terms: Lanes| from_fn(|lane| sums[lane] + terms[lane]);
    let squares = sequences.iter().map(|values| values.map(|value| value * value)).fold([0.0; LANES], add_lanes);
    let mut is_candidate = [false; LANES];
    let mut width = 1.0;
    sequences.clone_into(pooled);
    while pooled.len() >= MIN_LENGTH {
        let [mut sums, mut sums_of_squares] = [[0.0; LANES]; 2];
        for [a, b] in pooled.array_windows() {
            let products: Lanes = from_fn(|lane| a[lane] * b[lane]);
            sums = add_lanes(sums, products);
            sums_of_squares = add_lanes(sums_of_squares, products.map(|product| product * product));
        }
        for (lane, is_candidate) in is_candidate.iter_mut().enumerate() {
            let is_likely = sums[lane].powi(2) > MIN_SERIAL_STATISTIC * MIN_SERIAL_STATISTIC * sums_of_squares[lane];
            *is_candidate |= is_likely && sums[lane] > MIN_VARIANCE_FRACTION * width * squares[lane];
        }
        let length = pooled.len();
        for (k, neighbours) in
            (0..length).step_by(POOL_SIZE).map(|first| first..length.min(first + POOL_SIZE)).enumerate()
        {
            pooled[k] = pooled[neighbours].iter().copied().fold([0.0; LANES], add_lanes);
        }
        pooled.truncate(length.div_ceil(POOL_SIZE));
        width *= POOL_SIZE as f64;
    }
    is_candidate
}

/// The sum of the products of neighbours, and the same in standard deviations.
fn compute_serial_products(sequence: &[f64]) -> (f64, f64) {
    let products: Vec<f64> = sequence.array_windows().map(|[a, b]| a * b).collect();
    let sum: f64 = products.iter().sum();
    (sum, sum / dot(&products, &products).sqrt())
}

/// The median of skewed noise depends on its scale, so each segment is first divided by its median magnitude.
fn compute_runs_statistic(sequence: &[f64]) -> f64 {
    let mut standardized = Vec::with_capacity(sequence.len());
    for segment in sequence.chunks(sequence.len().div_ceil(SEGMENT_COUNT).max(MIN_SEGMENT_LENGTH)) {
        let scale = median(segment.iter().map(|value| (value.abs(), 1.0))).max(f64::MIN_POSITIVE);
        standardized.extend(segment.iter().map(|value| value / scale));
    }
    let middle = median(standardized.iter().map(|&value| (value, 1.0)));
    let signs: Vec<f64> =
        standardized.iter().map(|&value| f64::from(value > middle) - f64::from(value < middle)).collect();
    compute_serial_products(&signs).1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::{create_rng, sample_normal};

    #[test]
    fn skewed_heteroscedastic_noise_rarely_gives_false_positives() {
        let mut rng = create_rng(0, 0);
        let mut failures = 0;
        for length in [20, 60, 300, 2000].into_iter().cycle().take(4000) {
            let scale = |k: usize| (4.0 * k as f64 / length as f64).exp();
            let noise: Vec<f64> = (0..length).map(|k| scale(k) * (sample_normal(&mut rng).powi(2) - 1.0)).collect();
            failures += usize::from(detect_trend(&noise).is_some());
        }
        assert!(failures <= 12, "{failures}");
    }

    #[test]
    fn sinusoid_is_detected_with_its_variance_fraction() {
        let mut rng = create_rng(1, 0);
        let sequence: Vec<f64> = (0..4000).map(|k| (f64::from(k) / 90.0).sin() + sample_normal(&mut rng)).collect();
        assert!((detect_trend(&sequence).unwrap() - 1.0 / 3.0).abs() < 0.05);
    }
}
