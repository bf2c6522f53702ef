//! The loss of a block of rows, from their scores alone.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::Criterion;
use crate::lanes::{Element, Values, keep_first, level, load, load_or_zero, splat, store, typed};

/// Turns an activation's value into a residual: `r = scale·σ + offset − (y − target_mean)·target_unit`.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Output {
    /// The factor on σ.
    pub scale: f64,
    /// The constant added to it.
    pub offset: f64,
    /// A value near the targets' mean, subtracted from each.
    pub target_mean: f64,
    /// The factor on each centred target.
    pub target_unit: f64,
    /// The loss, for targets in those units.
    pub criterion: Criterion,
}

/// Sums over rows of the residual `r` and of `u = (s·t, s, σ, 1)`, where `s = scale·σ′` and `t = z − intercept`.
///
/// `u` is the derivative of `r` by the logarithm of the weights' norm, the intercept, the scale and the offset.
/// The sums carry the rows' weights. `pearson`, `gradient` and `gram` also carry the weights that the loss gives them.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct ResidualSums {
    /// Σ 1.
    pub weight: f64,
    /// The deviance.
    pub deviance: f64,
    /// Σ r².
    pub squares: f64,
    /// Σ v, where `v = (y − target_mean)·target_unit`.
    pub targets: f64,
    /// Σ v².
    pub target_squares: f64,
    /// Pearson's χ²: Σ r², with the loss's weights.
    pub pearson: f64,
    /// Σ 1 over the rows to which the loss gives the weight 1. Under Huber's, those are within the threshold.
    pub inliers: f64,
    /// Σ r² with no weights, over the rows that have some.
    pub plain_squares: f64,
    /// Σ r·u.
    pub gradient: [f64; 4],
    /// The lower triangle of Σ u·uᵀ.
    pub gram: [[f64; 4]; 4],
    /// The least and the greatest z of a row that has some weight.
    pub extent: [f64; 2],
}

impl ResidualSums {
    /// The sums of no rows.
    pub const ZERO: Self = Self {
        weight: 0.0,
        deviance: 0.0,
        squares: 0.0,
        targets: 0.0,
        target_squares: 0.0,
        pearson: 0.0,
        inliers: 0.0,
        plain_squares: 0.0,
        gradient: [0.0; 4],
        gram: [[0.0; 4]; 4],
        extent: [f64::INFINITY, f64::NEG_INFINITY],
    };

    /// The mean squared residual, whatever the loss.
    pub fn mean_square(&self) -> f64 {
        self.squares / self.weight
    }

    /// The variance of v.
    pub fn target_variance(&self) -> f64 {
        self.target_squares / self.weight - (self.targets / self.weight).powi(2)
    }

    /// Pearson's χ², with each residual cut off at Huber's threshold if `criterion` has one.
    pub fn clipped_pearson(&self, criterion: Criterion) -> f64 {
        // Beyond a threshold t, Pearson's term is t·|r| and the deviance is 2·t·|r| − t².
        if matches!(criterion, Criterion::Huber(_)) { 2.0 * self.pearson - self.deviance } else { self.pearson }
    }

    /// Adds the sums of further rows.
    pub fn add(&mut self, other: &Self) {
        self.weight += other.weight;
        self.deviance += other.deviance;
        self.squares += other.squares;
        self.targets += other.targets;
        self.target_squares += other.target_squares;
        self.pearson += other.pearson;
        self.inliers += other.inliers;
        self.plain_squares += other.plain_squares;
        for k in 0..4 {
            self.gradient[k] += other.gradient[k];
            (0..=k).for_each(|l| self.gram[k][l] += other.gram[k][l]);
        }
        self.extent = [self.extent[0].min(other.extent[0]), self.extent[1].max(other.extent[1])];
    }
}

/// Room for what the loss makes of each row. All are 0 for a row of no weight.
pub struct RowFactors<'a> {
    /// The derivative of the loss by z.
    pub by_score: &'a mut [f64],
    /// The derivative of the loss by the output.
    pub by_output: &'a mut [f64],
    /// The factor that `u` has in the Gram sums.
    pub roots: &'a mut [f64],
}

impl Output {
    /// The sums over the rows of `targets`, given `[z, σ(z), σ′(z)]`. Also fills in `factors`.
    pub fn residuals(
        &self,
        targets: Values,
        weights: Option<&[f64]>,
        intercept: f64,
        jets: [&[f64]; 3],
        factors: RowFactors,
    ) -> ResidualSums {
        typed!(targets, y => match weights.is_none() && self.criterion == Criterion::Squared {
            true => dispatch!(level(), simd => residuals::<_, _, true>(simd, *self, y, weights, intercept, jets, factors)),
            false => dispatch!(level(), simd => residuals::<_, _, false>(simd, *self, y, weights, intercept, jets, factors)),
        })
    }
}

/// `PLAIN` is least squares with no weights.
#[simd]
fn residuals<S: Simd, T: Element, const PLAIN: bool>(
    simd: S,
    output: Output,
    y: &[T],
    weights: Option<&[f64]>,
    intercept: f64,
    [scores, values, slopes]: [&[f64]; 3],
    factors: RowFactors,
) -> ResidualSums {
    let zero = splat(simd, 0.0);
    let one = splat(simd, 1.0);
    let mut totals = [zero; 8];
    let mut gradient = [zero; 4];
    let mut least = splat(simd, f64::INFINITY);
    let mut greatest = -least;
    for i in (0..y.len()).step_by(S::f64s::LEN) {
        let z = load(simd, scores, i);
        let value = load(simd, values, i);
        let slope = load(simd, slopes, i) * output.scale;
        let target = (load_or_zero(simd, y, i) - output.target_mean) * output.target_unit;
        let criterion = if PLAIN { Criterion::Squared } else { output.criterion };
        let terms = criterion.at(simd, value.mul_add(output.scale, output.offset), target);
        let weight = match weights {
            Some(weights) if !PLAIN => load_or_zero(simd, weights, i),
            _ => one,
        };
        let mut root = one;
        let mut r = terms.mean - target;
        let mut u = [slope * (z - intercept), slope, value, one];
        let mut summands = [one, terms.deviance, r * r, target, target * target, r * r, one, r * r];
        if !PLAIN {
            summands[5] *= terms.weight;
            summands[6] = terms.weight.simd_eq(1.0).select(one, zero);
            for k in 0..7 {
                summands[k] *= weight;
            }
            root = (weight * terms.weight).sqrt();
            r *= root;
            root *= terms.slope;
            for k in 0..4 {
                u[k] *= root;
            }
        }
        // A row that is past the end, or has no weight, counts for nothing even if its terms are not finite.
        if !PLAIN || i + S::f64s::LEN > y.len() {
            let counts = keep_first(simd, y.len() - i, weight).simd_gt(0.0);
            r = counts.select(r, zero);
            root = counts.select(root, zero);
            for k in 0..4 {
                u[k] = counts.select(u[k], zero);
            }
            for summand in &mut summands {
                *summand = counts.select(*summand, zero);
            }
            least = counts.select(least.min(z), least);
            greatest = counts.select(greatest.max(z), greatest);
        } else {
            least = least.min(z);
            greatest = greatest.max(z);
        }
        store::<S>(r * u[1], factors.by_score, i);
        store::<S>(r * root, factors.by_output, i);
        store::<S>(root, factors.roots, i);
        for k in 0..if PLAIN { 5 } else { 8 } {
            totals[k] += summands[k];
        }
        for k in 0..4 {
            gradient[k] = r.mul_add(u[k], gradient[k]);
        }
    }

    let mut sums = ResidualSums::ZERO;
    sums.weight = totals[0].reduce_sum();
    sums.deviance = totals[1].reduce_sum();
    sums.squares = totals[2].reduce_sum();
    sums.targets = totals[3].reduce_sum();
    sums.target_squares = totals[4].reduce_sum();
    sums.pearson = if PLAIN { sums.squares } else { totals[5].reduce_sum() };
    sums.inliers = if PLAIN { sums.weight } else { totals[6].reduce_sum() };
    sums.plain_squares = if PLAIN { sums.squares } else { totals[7].reduce_sum() };
    sums.extent = [least.reduce_min(), greatest.reduce_max()];
    for k in 0..4 {
        sums.gradient[k] = gradient[k].reduce_sum();
    }
    let roots = &factors.roots[..y.len().next_multiple_of(S::f64s::LEN)];
    sums.gram = gram(simd, output.scale, intercept, [scores, values, slopes], roots);
    sums
}

/// The lower triangle of Σ u·uᵀ. It has its own loop, since AVX2 has too few registers for all the sums at once.
#[inline(always)]
fn gram<S: Simd>(
    simd: S,
    scale: f64,
    intercept: f64,
    [scores, values, slopes]: [&[f64]; 3],
    roots: &[f64],
) -> [[f64; 4]; 4] {
    let zero = splat(simd, 0.0);
    let mut sums = [[zero; 4]; 4];
    for i in (0..roots.len()).step_by(S::f64s::LEN) {
        let root = load(simd, roots, i);
        let slope = load(simd, slopes, i) * scale * root;
        let mut u = [slope * (load(simd, scores, i) - intercept), slope, load(simd, values, i) * root, root];
        for k in 0..3 {
            u[k] = root.simd_eq(0.0).select(zero, u[k]);
        }
        for k in 0..4 {
            for l in 0..=k {
                sums[k][l] = u[k].mul_add(u[l], sums[k][l]);
            }
        }
    }
    let mut gram = [[0.0; 4]; 4];
    for k in 0..4 {
        for l in 0..=k {
            gram[k][l] = sums[k][l].reduce_sum();
        }
    }
    gram
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::testing::at_every_level;

    #[test]
    fn sums_match_a_plain_loop() {
        let output =
            Output { scale: -1.5, offset: 0.25, target_mean: 2.0, target_unit: 0.5, criterion: Criterion::Squared };
        let wave = |phase: f64| (0..16).map(|i| if i < 13 { (phase * f64::from(i)).sin() } else { f64::NAN }).collect();
        let [z, value, slope, y]: [Vec<f64>; 4] = [1.0, 2.0, 3.0, 4.0].map(wave);
        let r = |i: usize| -1.5 * value[i] + 0.25 - (y[i] - 2.0) * 0.5;
        let u = |i: usize| [-1.5 * slope[i] * (z[i] - 0.3), -1.5 * slope[i], value[i], 1.0];
        let uneven: Vec<f64> = (0..13).map(|i| f64::from(i % 3)).collect();
        for weights in [None, Some(&uneven[..])] {
            let weight = |i: usize| weights.map_or(1.0, |weights| weights[i]);
            let agrees = |sum: f64, term: &dyn Fn(usize) -> f64| {
                (sum - (0..13).map(|i| weight(i) * term(i)).sum::<f64>()).abs() < 1e-12
            };
            at_every_level(|| {
                let [mut factors, mut by_output, mut roots] = [[0.0; 16]; 3];
                let room = RowFactors { by_score: &mut factors, by_output: &mut by_output, roots: &mut roots };
                let sums = output.residuals(y[..13].into(), weights, 0.3, [&z, &value, &slope], room);
                let counted = || (0..13).filter(|&i| weight(i) > 0.0);
                assert!((sums.plain_squares - counted().map(|i| r(i) * r(i)).sum::<f64>()).abs() < 1e-12);
                assert_eq!(sums.extent[1], counted().map(|i| z[i]).fold(f64::MIN, f64::max));
                assert!((0..13).all(|i| (by_output[i] - weight(i) * r(i)).abs() < 1e-14));
                assert!(agrees(sums.pearson, &|i| r(i) * r(i)) && agrees(sums.inliers, &|_| 1.0));
                assert!(agrees(sums.squares, &|i| r(i) * r(i)));
                assert!(agrees(sums.targets, &|i| (y[i] - 2.0) * 0.5));
                assert!(agrees(sums.target_squares, &|i| (y[i] - 2.0).powi(2) * 0.25));
                assert!((0..13).all(|i| (factors[i] - weight(i) * r(i) * u(i)[1]).abs() < 1e-14));
                for k in 0..4 {
                    assert!(agrees(sums.gradient[k], &|i| r(i) * u(i)[k]));
                    assert!((0..=k).all(|l| agrees(sums.gram[k][l], &|i| u(i)[k] * u(i)[l])));
                }
            });
        }
    }
}
