//! Seeded random numbers.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::math::vector::normalize_vector;

pub(crate) type Rng = rand::rngs::ChaCha8Rng;

/// One of the independent streams of a seed. Each task has its own, so the threads' order does not matter.
pub(crate) fn create_rng(seed: u64, stream: u64) -> Rng {
    let mut rng = Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}

/// The stream of the task identified by `key`.
pub(crate) fn create_keyed_rng(key: [u64; 4]) -> Rng {
    Rng::from_seed(std::array::from_fn(|byte| key[byte / 8].to_le_bytes()[byte % 8]))
}

pub(crate) fn sample_normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// A uniform point on the unit sphere.
pub(crate) fn sample_unit_vector(rng: &mut Rng, dimension: usize) -> Vec<f64> {
    let gaussian: Vec<f64> = (0..dimension).map(|_| sample_normal(rng)).collect();
    normalize_vector(&gaussian).unwrap_or(gaussian)
}
