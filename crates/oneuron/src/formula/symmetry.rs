//! The changes of `z` that a neuron's scale and offset can undo.

use super::Activation;
use super::free::Free;
use crate::math::vector::{dot, linspace, subtract_mean};

/// The identity σ(stretch·z + shift) = gain·σ(z) + lift.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Relation {
    pub stretch: f64,
    pub shift: f64,
    pub gain: f64,
    pub lift: f64,
}

#[derive(Debug)]
pub(crate) struct Symmetries {
    /// σ(2z), for a power or a logarithm.
    doubling: Option<Relation>,
    /// σ(z + 1), for an exponential or a line.
    unit_shift: Option<Relation>,
    /// The smallest shift that gives ±σ again, up to an additive constant.
    pub period: Option<Relation>,
    /// Reflections that give ±σ again, up to an additive constant.
    pub reflections: Vec<Relation>,
}

impl Symmetries {
    pub(super) fn from_activation(activation: &Activation) -> Self {
        let mut landmarks = activation.shape().collect_landmarks();
        landmarks.truncate(8);
        let relation = |stretch, shift| Relation::find(activation, &landmarks, stretch, shift);
        let is_isometry = |relation: &Relation| relation.gain.abs() == 1.0;
        let (doubling, unit_shift) = (relation(2.0, 0.0), relation(1.0, 1.0).filter(|_| landmarks.is_empty()));
        let mut gaps: Vec<f64> = landmarks.iter().skip(1).map(|z| (z - landmarks[0]).abs()).collect();
        gaps.sort_by(f64::total_cmp);
        let period = gaps.into_iter().filter_map(|gap| relation(1.0, gap)).find(is_isometry);
        let pair_sums = landmarks.iter().take(3).flat_map(|a| landmarks.iter().take(3).map(move |b| a + b));
        let mut reflections: Vec<Relation> = Vec::new();
        for reflection_shift in [0.0].into_iter().chain(pair_sums) {
            if reflections.iter().all(|known| (known.shift - reflection_shift).abs() > 1e-6) {
                reflections.extend(relation(-1.0, reflection_shift).filter(is_isometry));
            }
        }
        Self { doubling, unit_shift, period, reflections }
    }

    /// σ(factor·z) for a positive factor, if σ is a power or a logarithm.
    pub fn dilation(&self, factor: f64) -> Option<Relation> {
        self.doubling.map(|doubling| Relation { stretch: factor, ..doubling.repeat(factor.log2()) })
    }

    /// σ(z + shift), if σ is an exponential or a line.
    pub fn translation(&self, shift: f64) -> Option<Relation> {
        self.unit_shift.map(|unit| unit.repeat(shift))
    }
}

impl Relation {
    /// Regresses σ(stretch·z + shift) on σ(z), at probes near every landmark and far from them.
    fn find(activation: &Activation, landmarks: &[f64], stretch: f64, shift: f64) -> Option<Self> {
        let shape = activation.shape();
        let centres =
            landmarks.iter().copied().chain(shape.break_positions(|_| true).filter(|z| z.abs() < 1e4).take(64));
        let near = centres.flat_map(|at| [-0.317, -0.013, 0.011, 0.293].map(|distance| at + distance));
        let probes: Vec<f64> = linspace(-5.03, 4.71, 24).chain(near).collect();
        let images: Vec<f64> = probes.iter().map(|z| stretch * z + shift).collect();
        let pairs = activation.values(&probes).into_iter().zip(activation.values(&images));
        if pairs.clone().any(|(before, after)| before.is_nan() != after.is_nan()) {
            return None;
        }
        let (before, after): (Vec<f64>, Vec<f64>) = pairs.filter(|(a, b)| a.is_finite() && b.is_finite()).unzip();
        let centred = subtract_mean(&before);
        let snap =
            |value: f64, target: f64, size: f64| if (value - target).abs() < 1e-9 * size { target } else { value };
        let gain = dot(&centred, &after) / dot(&centred, &centred);
        let gain = snap(gain, gain.round(), gain.abs());
        // The smallest pair gives the constant with the least rounding.
        let smallest = (0..before.len()).min_by(|&i, &j| before[i].abs().total_cmp(&before[j].abs()))?;
        let lift = snap(after[smallest] - gain * before[smallest], 0.0, after[smallest].abs());
        let holds = |(a, b): (&f64, &f64)| (gain * a + lift - b).abs() <= 1e-10 * (b.abs() + lift.abs()) + 1e-14;
        let exact = before.len() >= 8 && gain.is_normal() && before.iter().zip(&after).all(holds);
        exact.then_some(Self { stretch, shift, gain, lift })
    }

    /// Whether a neuron can be rewritten by this relation without changing a fixed parameter.
    pub fn is_allowed(&self, free: Free) -> bool {
        (free.intercept || self.shift == 0.0) && (free.scale || self.gain == 1.0) && (free.offset || self.lift == 0.0)
    }

    /// The weight, the intercept, the scale and the offset that give the same function of one column as these.
    pub fn apply_to(&self, [weight, intercept, scale, offset]: [f64; 4]) -> [f64; 4] {
        let scale = scale / self.gain;
        [self.stretch * weight, self.stretch * intercept + self.shift, scale, offset - scale * self.lift]
    }

    /// The relation applied `times` over, which must be whole if the gain is negative.
    pub fn repeat(self, times: f64) -> Self {
        let gain = self.gain.powf(times);
        let lifts = if self.gain == 1.0 { times } else { (gain - 1.0) / (self.gain - 1.0) };
        let lift = if self.lift == 0.0 { 0.0 } else { self.lift * lifts };
        Self { stretch: self.stretch.powf(times), shift: self.shift * times, gain, lift }
    }
}
