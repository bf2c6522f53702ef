//! The losses, as functions of a model's output and a target.

use elem_simd_math::f64x::u10::log1p;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::lanes::{level, load_or_zero, padded, splat, store};

/// A loss with its constants.
///
/// Where the mean has a bound, the output is bent away from it: below `floor`, the mean is floor²/(2·floor − output),
/// which has the same value and slope at the floor, and stays positive.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Criterion {
    /// e².
    Squared,
    /// e² up to this threshold, and linear beyond.
    Huber(f64),
    /// Poisson deviance, with this floor.
    Poisson(f64),
    /// Binomial deviance of targets from 0 to `total`.
    Binomial {
        /// The floor, which is mirrored below the total.
        floor: f64,
        /// What stands for 1.
        total: f64,
    },
}

/// What a loss makes of a row. Half the deviance has the derivative `weight·(mean − target)` by the mean.
pub struct Terms<T> {
    /// The output, kept in range.
    pub mean: T,
    /// The derivative of the mean by the output.
    pub slope: T,
    /// The weight in iteratively reweighted least squares.
    pub weight: T,
    /// Twice the loss above that of a perfect fit.
    pub deviance: T,
}

impl Criterion {
    /// The same loss for targets that are multiplied by `unit`.
    pub fn scaled(self, unit: f64) -> Self {
        match self {
            Self::Squared => self,
            Self::Huber(threshold) => Self::Huber(threshold * unit),
            Self::Poisson(floor) => Self::Poisson(floor * unit),
            Self::Binomial { floor, total } => Self::Binomial { floor: floor * unit, total: total * unit },
        }
    }

    /// Whether the mean has a bound. Then the loss grows as the unit of the targets, and otherwise as its square.
    pub fn is_bounded(self) -> bool {
        matches!(self, Self::Poisson(_) | Self::Binomial { .. })
    }

    /// The terms of each row. Missing targets count as 0.
    pub fn terms(self, outputs: &[f64], targets: &[f64]) -> Terms<Vec<f64>> {
        let mut parts = [(); 4].map(|()| vec![0.0; padded(outputs.len())]);
        dispatch!(level(), simd => fill(simd, self, outputs, targets, &mut parts));
        parts.iter_mut().for_each(|part| part.truncate(outputs.len()));
        let [mean, slope, weight, deviance] = parts;
        Terms { mean, slope, weight, deviance }
    }

    #[inline(always)]
    pub(crate) fn at<S: Simd>(self, simd: S, output: S::f64s, target: S::f64s) -> Terms<S::f64s> {
        let one = splat(simd, 1.0);
        match self {
            Self::Squared => {
                Terms { mean: output, slope: one, weight: one, deviance: (output - target) * (output - target) }
            }
            Self::Huber(threshold) => {
                let size = (output - target).abs();
                let weight = size.simd_gt(threshold).select(splat(simd, threshold) / size, one);
                Terms { mean: output, slope: one, weight, deviance: weight * size * (-weight + 2.0) * size }
            }
            Self::Poisson(floor) => {
                let [mean, slope] = lifted(simd, output, floor);
                let (weight, excess) = (one / mean, target - mean);
                Terms { mean, slope, weight, deviance: (times_log(simd, target, excess * weight) - excess) * 2.0 }
            }
            Self::Binomial { floor, total } => {
                let [raised, slope] = lifted(simd, output, floor);
                let [rest, other_slope] = lifted(simd, -raised + total, floor.max(1e-15 * total));
                let rest = rest.simd_lt(2e-16 * total).select(splat(simd, 2e-16 * total), rest);
                let mean = raised.simd_gt(0.5 * total).select(-rest + total, raised);
                let (inverse, excess) = (one / (mean * rest), target - mean);
                let (own, other) = (excess * rest * inverse, -excess * mean * inverse);
                // Plain labels need only one logarithm.
                let sum = match (target.simd_eq(0.0) | target.simd_eq(total)).all_true() {
                    true => times_log(simd, splat(simd, total), target.simd_eq(0.0).select(other, own)),
                    false => times_log(simd, target, own) + times_log(simd, -target + total, other),
                };
                Terms { mean, slope: slope * other_slope, weight: inverse * total, deviance: sum * 2.0 }
            }
        }
    }
}

/// The value kept above 0, and its slope.
#[inline(always)]
fn lifted<S: Simd>(simd: S, value: S::f64s, floor: f64) -> [S::f64s; 2] {
    let (is_low, ratio) = (value.simd_lt(floor), splat(simd, floor) / (-value + 2.0 * floor));
    [is_low.select(ratio * floor, value), is_low.select(ratio * ratio, splat(simd, 1.0))]
}

/// factor·log(1 + excess), where the excess is −1 only if the factor is 0 or lost in rounding.
#[inline(always)]
fn times_log<S: Simd>(simd: S, factor: S::f64s, excess: S::f64s) -> S::f64s {
    factor * log1p(simd, excess.simd_lt(f64::EPSILON - 1.0).select(splat(simd, f64::EPSILON - 1.0), excess))
}

#[simd]
fn fill<S: Simd>(simd: S, criterion: Criterion, outputs: &[f64], targets: &[f64], parts: &mut [Vec<f64>; 4]) {
    for i in (0..outputs.len()).step_by(S::f64s::LEN) {
        let terms = criterion.at(simd, load_or_zero(simd, outputs, i), load_or_zero(simd, targets, i));
        for (part, value) in parts.iter_mut().zip([terms.mean, terms.slope, terms.weight, terms.deviance]) {
            store::<S>(value, part, i);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    const ALL: [Criterion; 4] = [
        Criterion::Squared,
        Criterion::Huber(0.2),
        Criterion::Poisson(0.01),
        Criterion::Binomial { floor: 0.01, total: 1.0 },
    ];

    #[test]
    fn deviances_have_their_textbook_values() {
        let (mean, y) = (0.3_f64, 0.8_f64);
        let poisson = y * (y / mean).ln() - y + mean;
        let binomial = y * (y / mean).ln() + (1.0 - y) * ((1.0 - y) / (1.0 - mean)).ln();
        at_every_level(|| {
            for (criterion, wanted) in ALL.into_iter().zip([0.25, 0.16, 2.0 * poisson, 2.0 * binomial]) {
                assert!((criterion.terms(&[mean], &[y]).deviance[0] - wanted).abs() < 1e-14, "{criterion:?}");
            }
        });
    }

    #[test]
    fn slopes_match_finite_differences_and_means_stay_in_range() {
        at_every_level(|| {
            for (criterion, target) in ALL.into_iter().flat_map(|it| [0.0, 0.4, 1.0].map(|target| (it, target))) {
                for output in [-3.0, 0.005, 0.3, 0.995, 4.0] {
                    let at = criterion.terms(&[output, output - 1e-7, output + 1e-7], &[target; 3]);
                    let (slope, difference) =
                        (at.slope[0] * at.weight[0] * (at.mean[0] - target), (at.deviance[2] - at.deviance[1]) / 4e-7);
                    assert!(
                        (slope - difference).abs() < 1e-5 * (1.0 + slope.abs()),
                        "{criterion:?} at {output}, {target}"
                    );
                }
            }
            assert!(ALL[3].terms(&[-1e100, 1e100], &[]).mean.iter().all(|&mean| 0.0 < mean && mean < 1.0));
        });
    }
}
