//! Sums along several curves at once, each with its own rows and parameters, and each in a lane of its own.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{WIDEST, level, load, splat, store};

/// The curves in a tile.
pub const LANES: usize = WIDEST;

/// A number for each curve.
pub type Lanes = [f64; LANES];

/// The rows of some curves. A shorter curve is filled up with rows of no weight.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    /// t, on which the index is linear.
    pub places: &'a [Lanes],
    /// y. Where there is an offset, its weighted mean must be 0.
    pub targets: &'a [Lanes],
    /// The weights, which sum to 1.
    pub weights: &'a [Lanes],
    /// Whether the offset is fitted.
    pub has_offset: bool,
}

/// Weighted sums at the best scale and offset, where r is the residual, and s is σ less its `level`. Each array runs over
/// the powers of t.
#[derive(Default)]
pub struct TileSums {
    /// The mean of σ, or 0 if there is no offset.
    pub level: Lanes,
    /// Σ s².
    pub variance: Lanes,
    /// The best factor on σ.
    pub scale: Lanes,
    /// Σ r².
    pub loss: Lanes,
    /// Σ σ′·tᵏ.
    pub slope: [Lanes; 2],
    /// Σ σ′²·tᵏ.
    pub slope_slope: [Lanes; 3],
    /// Σ s·σ′·tᵏ.
    pub value_slope: [Lanes; 2],
    /// Σ r·σ′·tᵏ.
    pub residual_slope: [Lanes; 2],
    /// Σ r·σ″·tᵏ.
    pub residual_curvature: [Lanes; 3],
}

impl Tile<'_> {
    /// Writes `slope·t + intercept`.
    pub fn write_index(&self, slopes: &Lanes, intercepts: &Lanes, index: &mut [Lanes]) {
        dispatch!(level(), simd => write_index(simd, self.places, slopes, intercepts, index));
    }

    /// The sums, given σ with its two derivatives. Also writes the residuals.
    pub fn sums(&self, jets: [&[Lanes]; 3], residuals: &mut [Lanes]) -> TileSums {
        dispatch!(level(), simd => sums(simd, *self, jets, residuals))
    }
}

#[simd]
fn write_index<S: Simd>(simd: S, places: &[Lanes], slopes: &Lanes, intercepts: &Lanes, index: &mut [Lanes]) {
    for (places, index) in places.iter().zip(index) {
        for lane in (0..LANES).step_by(S::f64s::LEN) {
            store::<S>(
                load(simd, places, lane).mul_add(load(simd, slopes, lane), load(simd, intercepts, lane)),
                index,
                lane,
            );
        }
    }
}

#[simd]
fn sums<S: Simd>(simd: S, tile: Tile, jets: [&[Lanes]; 3], residuals: &mut [Lanes]) -> TileSums {
    let rows = tile.places.len();
    let [places, targets, weights] = [tile.places, tile.targets, tile.weights].map(|part| &part[..rows]);
    let [values, slopes, curvatures] = jets.map(|part| &part[..rows]);
    let residuals = &mut residuals[..rows];
    let zero = splat(simd, 0.0);
    let mut sums = TileSums::default();
    for lane in (0..LANES).step_by(S::f64s::LEN) {
        let [mut mean, mut square, mut product] = [zero; 3];
        for i in 0..rows {
            let value = load(simd, &values[i], lane);
            let weighted = value * load(simd, &weights[i], lane);
            mean += weighted;
            square = weighted.mul_add(value, square);
            product = weighted.mul_add(load(simd, &targets[i], lane), product);
        }
        let level = if tile.has_offset { mean } else { zero };
        let variance = square - level * level;
        let scale = product / variance;

        let mut totals = [zero; 13];
        for i in 0..rows {
            let t = load(simd, &places[i], lane);
            let weight = load(simd, &weights[i], lane);
            let value = load(simd, &values[i], lane) - level;
            let slope = load(simd, &slopes[i], lane);
            let residual = scale.mul_sub(value, load(simd, &targets[i], lane));
            store::<S>(residual, &mut residuals[i], lane);
            let weighted_residual = weight * residual;
            let by_intercept = weight * slope;
            let by_slope = by_intercept * t;
            let bend = weighted_residual * load(simd, &curvatures[i], lane);
            totals[0] = weighted_residual.mul_add(residual, totals[0]);
            totals[1] += by_intercept;
            totals[2] += by_slope;
            totals[3] = by_intercept.mul_add(slope, totals[3]);
            totals[4] = by_slope.mul_add(slope, totals[4]);
            totals[5] = by_slope.mul_add(slope * t, totals[5]);
            totals[6] = by_intercept.mul_add(value, totals[6]);
            totals[7] = by_slope.mul_add(value, totals[7]);
            totals[8] = by_intercept.mul_add(residual, totals[8]);
            totals[9] = by_slope.mul_add(residual, totals[9]);
            totals[10] += bend;
            totals[11] += bend * t;
            totals[12] = (bend * t).mul_add(t, totals[12]);
        }

        store::<S>(level, &mut sums.level, lane);
        store::<S>(variance, &mut sums.variance, lane);
        store::<S>(scale, &mut sums.scale, lane);
        store::<S>(totals[0], &mut sums.loss, lane);
        for k in 0..2 {
            store::<S>(totals[1 + k], &mut sums.slope[k], lane);
            store::<S>(totals[6 + k], &mut sums.value_slope[k], lane);
            store::<S>(totals[8 + k], &mut sums.residual_slope[k], lane);
        }
        for k in 0..3 {
            store::<S>(totals[3 + k], &mut sums.slope_slope[k], lane);
            store::<S>(totals[10 + k], &mut sums.residual_curvature[k], lane);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    #[test]
    fn sums_match_a_plain_loop() {
        let filled = |seed: f64| -> Vec<Lanes> {
            (0..5).map(|i| std::array::from_fn(|lane| (seed * (1 + i + 7 * lane) as f64).sin())).collect()
        };
        let [places, targets, values, slopes, curvatures] = [1.0, 2.3, 3.1, 4.7, 5.9].map(filled);
        let weights = [0.1, 0.2, 0.3, 0.4, 0.0].map(|weight| [weight; LANES]);
        at_every_level(|| {
            let mut residuals = [[0.0; LANES]; 5];
            let tile = Tile { places: &places, targets: &targets, weights: &weights, has_offset: false };
            let sums = tile.sums([&values, &slopes, &curvatures], &mut residuals);
            for lane in 0..LANES {
                let sum = |a: &[Lanes], b: &[Lanes], power: usize| -> f64 {
                    (0..5)
                        .map(|i| weights[i][lane] * a[i][lane] * b[i][lane] * places[i][lane].powi(power as i32))
                        .sum()
                };
                let agrees = |found: &[Lanes], a: &[Lanes], b: &[Lanes]| {
                    found.iter().enumerate().all(|(power, found)| (found[lane] - sum(a, b, power)).abs() < 1e-13)
                };
                assert!(sum(&residuals, &values, 0).abs() < 1e-13 && agrees(&[sums.loss], &residuals, &residuals));
                assert!(
                    agrees(&sums.slope, &slopes, &[[1.0; LANES]; 5]) && agrees(&sums.slope_slope, &slopes, &slopes)
                );
                assert!(
                    agrees(&sums.value_slope, &values, &slopes) && agrees(&sums.residual_slope, &residuals, &slopes)
                );
                assert!(agrees(&sums.residual_curvature, &residuals, &curvatures));
            }
        });
    }
}
