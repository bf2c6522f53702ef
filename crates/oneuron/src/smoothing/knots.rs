//! The knot positions of a link, and the null space of its penalty.

use oneuron_kernels::{Knots, Spline};

use crate::evaluator::{Difference, Roughness};
use crate::math::vector::{all_finite, find_min_max, linspace};
use crate::model::Loss;

/// Values of the linear predictor that differ by less than this fraction of its range are merged.
const RESOLUTION: f64 = 1e-11;

/// How knots are spread between the first row and the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spacing {
    Even,
    /// With about as many distinct rows in each interval, as suits a dilution series or a heavy tail.
    Ranks,
    /// Even among the rows, but a gap between them gets about three intervals however long it is.
    ShortGaps,
}

/// The null space of the roughness penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NullSpace {
    /// Curves that are linear in the linear predictor.
    Line,
    /// Curves with equal increments between knots: linear once the axis is warped to make the knots uniform.
    Warp,
}

/// The distinct values of the linear predictor, in increasing order.
pub(super) struct Landmarks(Vec<f64>);

impl Landmarks {
    /// `None` if `positions` is empty or has a non-finite value.
    pub fn new(mut positions: Vec<f64>) -> Option<Self> {
        positions.sort_unstable_by(f64::total_cmp);
        let min_gap = RESOLUTION * (positions.last()? - positions[0]).max(1.0);
        let is_finite = all_finite(&positions);
        positions.dedup_by(|later, kept| *later - *kept < min_gap);
        is_finite.then_some(Self(positions))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn range(&self) -> f64 {
        self.0[self.len() - 1] - self.0[0]
    }

    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.0.array_windows().map(|[low, high]| high - low)
    }

    /// Whether even knots would put more intervals in some gap than [`Spacing::ShortGaps`] does.
    pub fn has_gaps(&self, intervals: usize) -> bool {
        self.gaps().any(|gap| gap * intervals as f64 > 3.0 * self.range())
    }

    pub fn build_knots(&self, spacing: Spacing, intervals: usize) -> Option<Knots> {
        let first = self.0[0];
        let last = self.0[self.len() - 1];
        let mut positions = match spacing {
            _ if self.len() == 1 => return Knots::new(vec![first - 1.0, last + 1.0]),
            Spacing::Even => linspace(first, last, intervals + 1).collect(),
            Spacing::Ranks => self.compute_rank_knots(intervals),
            Spacing::ShortGaps => self.compute_short_gap_knots(intervals),
        };
        positions[0] = first;
        positions[intervals] = last;
        Knots::new(positions)
    }

    /// Quantiles, smoothed over about a twelfth of the rows to reduce the sampling noise in their spacing.
    fn compute_rank_knots(&self, intervals: usize) -> Vec<f64> {
        let quantile = |rank: f64| {
            let below = (rank as usize).min(self.len() - 2);
            self.0[below] + (rank - below as f64) * (self.0[below + 1] - self.0[below])
        };
        let mut positions: Vec<f64> = linspace(0.0, (self.len() - 1) as f64, intervals + 1).map(quantile).collect();
        for _ in 0..(intervals * intervals / 144).max(1) {
            let mut before = positions[0];
            for k in 1..intervals {
                let smoothed = 0.25 * (before + positions[k + 1]) + 0.5 * positions[k];
                before = std::mem::replace(&mut positions[k], smoothed);
            }
        }
        positions
    }

    /// At a distance t from the nearest row, the knot density is 1/(1 + t²/`bandwidth`²), where `bandwidth` is one
    /// interval.
    fn compute_short_gap_knots(&self, intervals: usize) -> Vec<f64> {
        /// Each iteration shortens the gaps with the `bandwidth` from the previous one.
        const ITERATIONS: usize = 4;
        let shortened = |gap: f64, bandwidth: f64| {
            let ratio = gap / (2.0 * bandwidth);
            // The arctangent's series avoids its cost on the many short gaps.
            2.0 * bandwidth * if ratio < 0.01 { ratio * (1.0 - ratio * ratio / 3.0) } else { ratio.atan() }
        };
        let mut bandwidth = self.range() / intervals as f64;
        for _ in 0..ITERATIONS {
            bandwidth = self.gaps().map(|gap| shortened(gap, bandwidth)).sum::<f64>() / intervals as f64;
        }
        let lengths: Vec<f64> = self.gaps().map(|gap| shortened(gap, bandwidth)).collect();
        let mut positions = Vec::with_capacity(intervals + 1);
        let mut gap = 0;
        let mut cumulative = 0.0;
        for target in linspace(0.0, lengths.iter().sum(), intervals + 1) {
            while gap + 1 < lengths.len() && cumulative + lengths[gap] < target {
                cumulative += lengths[gap];
                gap += 1;
            }
            let offset = target - cumulative;
            let remaining = lengths[gap] - offset;
            let distance = bandwidth * (offset.min(remaining) / bandwidth).tan();
            positions.push(if offset < remaining { self.0[gap] + distance } else { self.0[gap + 1] - distance });
        }
        positions
    }

    /// How far the mean goes beyond its range at the rows, at the knots and between them, as a fraction of that range.
    pub fn compute_overshoot(&self, spline: &Spline, loss: Loss) -> f64 {
        let knots = spline.knots().places();
        let midpoints = knots.array_windows().map(|[low, high]| low.midpoint(*high));
        let probes: Vec<f64> = midpoints.chain(knots.iter().copied()).collect();
        let neighbours = |z: &f64| {
            let above = self.0.partition_point(|landmark| landmark < z).min(self.len() - 1);
            [self.0[above.saturating_sub(1)], self.0[above]]
        };
        let [low, high] =
            find_min_max(probes.iter().flat_map(neighbours).map(|z| spline.jet(z)[0])).map(|it| loss.to_mean(it));
        let [lowest, highest] = find_min_max(probes.iter().map(|&z| spline.jet(z)[0])).map(|it| loss.to_mean(it));
        let excess = (low - lowest).max(highest - high);
        if excess > 0.0 { (excess / (high - low)).min(1e6) } else { 0.0 }
    }
}

impl NullSpace {
    /// Second differences with unit strength, and the logarithm of the Jacobian that makes them, the level and the total
    /// rise into coordinates for the coefficients. With that, the likelihoods of different penalties can be compared.
    ///
    /// Each difference is a change of slope times the local spacing. So a long interval is no freer than a short one.
    pub fn build_differences(self, knots: &Knots) -> (Roughness, f64) {
        let step = |k: usize| match self {
            Self::Line => knots.step(k),
            Self::Warp => 1.0,
        };
        let steps: Vec<f64> = (0..knots.dimension() - 1).map(step).collect();
        let difference = |(first, [before, after]): (usize, &[f64; 2])| {
            let ratio = (after / before).sqrt();
            Difference { first, factors: [ratio, -ratio - ratio.recip(), ratio.recip()] }
        };
        let [first, last] = knots.ends();
        let length = if self == Self::Line { last - first } else { knots.intervals() as f64 };
        let log_jacobian = (length / (steps[0] * steps[steps.len() - 1]).sqrt()).ln();
        (Roughness(steps.array_windows().enumerate().map(difference).collect()), log_jacobian)
    }
}
