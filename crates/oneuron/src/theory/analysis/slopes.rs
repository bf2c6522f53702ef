//! The least and greatest values of σ′, and whether σ″ is bounded.

use crate::Activation;
use crate::formula::{BreakKind, DERIVATIVE_ERROR_GROWTH, GRID};

/// σ′ along each half-line from 0, sampled at every place where it can be extreme.
pub(super) struct Slopes {
    activation: Activation,
    pub left: Ray,
    pub right: Ray,
}

pub(super) struct Ray {
    /// Rising distances from 0, each with the range `[least, greatest]` of σ′ up to it.
    samples: Vec<(f64, [f64; 2])>,
    /// The range of σ′ on the whole ray. An unbounded end is infinite.
    pub range: [f64; 2],
    has_bounded_curvature: bool,
}

impl Slopes {
    pub fn of(activation: &Activation) -> Self {
        Self { activation: activation.clone(), left: Ray::of(activation, -1.0), right: Ray::of(activation, 1.0) }
    }

    /// The range of σ′ on the whole line.
    pub fn range(&self) -> [f64; 2] {
        [self.left.range[0].min(self.right.range[0]), self.left.range[1].max(self.right.range[1])]
    }

    /// inf σ′ on (0, end).
    pub fn least_up_to(&self, end: f64) -> f64 {
        let samples = &self.right.samples;
        let inside = samples.partition_point(|sample| sample.0 < end).max(1);
        samples[inside - 1].1[0].min(self.activation.jet(end * (1.0 - 1e-12))[1])
    }

    /// Whether σ′ and σ″ exist and are bounded.
    pub fn are_smooth_and_bounded(&self) -> bool {
        let curvature_jumps = |at: f64| {
            let [near, far] =
                [1e-3, 1e-2].map(|h| (self.activation.jet(at + h)[2] - self.activation.jet(at - h)[2]).abs());
            near > 0.5 * far + 1e-6
        };
        let is_smooth = |at: &crate::formula::Break| at.kind == BreakKind::Smooth && !curvature_jumps(at.at);
        let is_bounded = |ray: &Ray| ray.has_bounded_curvature && ray.range.iter().all(|end| end.is_finite());
        self.activation.shape().breaks.iter().all(is_smooth) && is_bounded(&self.left) && is_bounded(&self.right)
    }
}

impl Ray {
    fn of(activation: &Activation, sign: f64) -> Self {
        let shape = activation.shape();
        let beside = shape.kinks().into_iter().flat_map(|at| [-1e-13, 1e-13].map(|gap| at + gap * at.abs().max(1e-3)));
        let mut places: Vec<f64> = GRID.iter().copied().filter(|z| z.abs() > 1e-4).chain(beside).collect();
        places.extend(shape.inflections.iter().copied().chain(activation.centres()).chain([0.0]));
        places.retain(|z| z * sign >= 0.0 && !shape.kinks().contains(z));
        places.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        let [_, mut slopes, curvatures] = activation.jets(&places);
        // A slope that only touches 0 must not cross it by a rounding.
        let near = places.iter().zip(&slopes).filter(|(z, slope)| (0.1..4.0).contains(&z.abs()) && slope.is_finite());
        let size = near.fold(0.0, |size, (_, slope)| slope.abs().max(size));
        let rounding =
            (16.0 * f64::EPSILON * size).max((DERIVATIVE_ERROR_GROWTH * activation.error()).min(1e-4 * size));
        slopes.iter_mut().filter(|slope| slope.abs() < rounding).for_each(|slope| *slope = 0.0);
        let mut range = [f64::INFINITY, f64::NEG_INFINITY];
        let widen = |(z, &slope): (&f64, &f64)| {
            range = [range[0].min(slope), range[1].max(slope)];
            (z.abs(), range)
        };
        let samples = places.iter().zip(&slopes).map(widen).collect();
        // What is still growing far out, or close beside a break, is taken to grow without bound.
        let is_tame = |z: f64| z.abs() < 1e4 && shape.break_positions(|_| true).all(|at| (z - at).abs() > 1e-9);
        let grows = |values: &[f64], sign: f64| {
            let largest = |wanted: &dyn Fn(f64) -> bool| {
                places
                    .iter()
                    .zip(values)
                    .filter(|(z, _)| wanted(**z))
                    .fold(0.0, |top, (_, value)| (sign * value).max(top))
            };
            largest(&|_| true) > (1.5 * largest(&is_tame)).min(f64::MAX)
        };
        let range = [(0, -1.0), (1, 1.0)]
            .map(|(end, sign)| if grows(&slopes, sign) { sign * f64::INFINITY } else { range[end] });
        Self { samples, range, has_bounded_curvature: !grows(&curvatures, 1.0) && !grows(&curvatures, -1.0) }
    }

    /// σ′ just beside 0.
    pub fn first(&self) -> f64 {
        self.samples[0].1[0]
    }

    /// How far from 0 it stays true that `sign·σ′ ≥ level`.
    pub fn extent_above(&self, sign: f64, level: f64) -> f64 {
        let count = self.samples.partition_point(|(_, [least, greatest])| (sign * least).min(sign * greatest) >= level);
        count.checked_sub(1).map_or(0.0, |last| self.samples[last].0)
    }
}
