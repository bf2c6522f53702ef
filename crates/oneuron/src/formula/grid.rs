//! The search grid in one dimension: candidate slopes and intercepts for `z = slope·t + intercept`.

use super::free::Free;
use super::{Activation, BreakKind};
use crate::math::vector::{geomspace, linspace};

/// An activation with more than `MAX_LANDMARKS` landmarks counts as oscillating, and the first `OSCILLATION_LANDMARKS`
/// represent it.
const MAX_LANDMARKS: usize = 12;
const OSCILLATION_LANDMARKS: usize = 5;
/// Adjacent slopes differ by `SLOPE_RATIO` if the intercept is free, and by `FIXED_INTERCEPT_SLOPE_RATIO` if not.
const SLOPE_RATIO: f64 = 1.7;
const FIXED_INTERCEPT_SLOPE_RATIO: f64 = 1.3;

/// One slope, with the intercepts to try it with.
pub(crate) struct Line {
    pub slope: f64,
    pub intercepts: Vec<f64>,
}

/// Lines in order of increasing |slope|, so that neighbours give similar curves.
pub(crate) type Family = Vec<Line>;

/// The specification of a grid.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a> {
    pub activation: &'a Activation,
    pub free: Free,
    /// The standard deviation of the targets.
    pub target_spread: f64,
    /// The maximum number of features that the data can resolve.
    pub resolution: f64,
    /// Divides the default step, which is half a feature width.
    pub fineness: f64,
    /// Bounds on the slope. If they are given, each sign that they allow is tried.
    pub slopes: Option<[f64; 2]>,
}

/// The interval of `z` that contains an activation's features, and the width of the smallest one.
#[derive(Clone, Copy)]
pub(super) struct Features {
    extent: [f64; 2],
    width: f64,
    oscillates: bool,
    has_plateaus: bool,
}

impl Grid<'_> {
    /// The families of lines for data with `t` in `range`.
    pub fn build_families(&self, range: [f64; 2]) -> Vec<Family> {
        let [min_slope, max_slope] = self.slopes.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let mut families = if max_slope > 0.0 {
            self.build_positive_slopes(range, [min_slope.max(0.0), max_slope])
        } else {
            Vec::new()
        };
        // A reflection that the free parameters can undo makes negative slopes redundant.
        let is_mirrored = || self.activation.symmetries().reflections.iter().any(|it| it.is_allowed(self.free));
        if min_slope < 0.0 && (self.slopes.is_some() || !is_mirrored()) {
            let mut negative = self.build_positive_slopes([-range[1], -range[0]], [-max_slope.min(0.0), -min_slope]);
            negative.iter_mut().flatten().for_each(|line| line.slope = -line.slope);
            families.extend(negative);
        }
        families
    }

    fn build_positive_slopes(&self, [low, high]: [f64; 2], slopes: [f64; 2]) -> Vec<Family> {
        let native = Features::from_activation(self.activation);
        let rescaled = if self.free.scale { None } else { native.rescale_to(self.activation, self.target_spread) };
        let all = std::iter::once(native).chain(rescaled);
        if !self.free.intercept {
            return all.map(|features| self.build_fixed_intercept(features, high.max(-low), slopes)).collect();
        }
        let mut families: Vec<Family> =
            all.map(|features| self.build_free_intercept(features, [low, high], slopes)).collect();
        let singularities =
            self.activation.shape().break_positions(|kind| matches!(kind, BreakKind::Pole | BreakKind::Edge));
        for singularity in singularities.filter(|at| (native.extent[0]..=native.extent[1]).contains(at)) {
            families.extend([1.0, -1.0].map(|side| build_near_singularity(singularity, side, [low, high], slopes)));
        }
        families
    }

    /// Intercepts that translate the data across the features, or through one period.
    fn build_free_intercept(&self, features: Features, [low, high]: [f64; 2], slopes: [f64; 2]) -> Family {
        /// Without a period, both the slopes and the intercepts of an oscillation multiply with the resolution.
        const MAX_WITHOUT_PERIOD: f64 = 128.0;
        let Features { extent, width, oscillates, .. } = features;
        let period = self.activation.period();
        let step = 0.5 * width / self.fineness;
        let line = |span: f64| {
            let slope = span / (high - low);
            let [first, last] = match period {
                Some(period) => [0.0, period - step],
                None => [extent[0] - 2.0 * width - slope * high, extent[1] + 2.0 * width - slope * low],
            };
            let steps = ((last - first) / step).round().min(4.0 * self.resolution * self.fineness);
            Line { slope, intercepts: linspace(first, last, steps as usize + 1).collect() }
        };
        let resolution =
            if oscillates && period.is_none() { self.resolution.min(MAX_WITHOUT_PERIOD) } else { self.resolution };
        let ratio = SLOPE_RATIO.powf(self.fineness.recip());
        let allowed = slopes.map(|slope| slope * (high - low));
        features.generate_spans(1.0 / self.fineness, ratio, resolution, allowed).map(line).collect()
    }

    /// Scales data with |t| ≤ `max_abs_t` about `z = 0`, starting from a slope at which σ is nearly linear.
    fn build_fixed_intercept(&self, features: Features, max_abs_t: f64, slopes: [f64; 2]) -> Family {
        let max_feature_distance = features.extent[1].max(-features.extent[0]) / features.width;
        let halved = Features { width: 0.5 * features.width, ..features };
        let ratio = FIXED_INTERCEPT_SLOPE_RATIO.powf(self.fineness.recip());
        let spans = halved.generate_spans(
            0.05,
            ratio,
            2.0 * self.resolution.max(4.0 * max_feature_distance),
            slopes.map(|it| it * max_abs_t),
        );
        spans.map(|span| Line { slope: span / max_abs_t, intercepts: vec![0.0] }).collect()
    }
}

impl Features {
    fn from_activation(activation: &Activation) -> Self {
        *activation.0.features.get_or_init(|| Self::measure(activation))
    }

    fn measure(activation: &Activation) -> Self {
        let mut landmarks = activation.shape().collect_landmarks();
        let oscillates = landmarks.len() > MAX_LANDMARKS;
        if oscillates {
            landmarks.truncate(OSCILLATION_LANDMARKS);
        }
        landmarks.sort_by(f64::total_cmp);
        let mut gaps: Vec<f64> = landmarks.array_windows().map(|[a, b]| b - a).collect();
        gaps.sort_by(f64::total_cmp);
        let extent = [landmarks.first(), landmarks.last()].map(|end| end.copied().unwrap_or(0.0));
        let median_gap = gaps.get(gaps.len().saturating_sub(1) / 2);
        let width = median_gap.copied().unwrap_or(1.0);

        let [far_left, left, inside, right, far_right] =
            activation.values(&[-1e9, -1e8, extent[0], 1e8, 1e9]).try_into().expect("each input has a value");
        let height = (inside - left).abs() + (inside - right).abs();
        let is_flat_far_away = (far_left - left).abs() + (far_right - right).abs() < 1e-6 * height;
        let is_defined_everywhere = activation.shape().domain == [[f64::NEG_INFINITY, f64::INFINITY]];
        Self { extent, width, oscillates, has_plateaus: is_flat_far_away && is_defined_everywhere && !oscillates }
    }

    /// With the scale fixed, the linear predictor must span whatever makes σ vary by the target's `spread`. `None` if that is within
    /// a factor of 5 of the features' own width.
    fn rescale_to(self, activation: &Activation, spread: f64) -> Option<Self> {
        let centre = self.extent[0].midpoint(self.extent[1]);
        let varies_enough = |width: &f64| {
            let values = activation.values(&[centre - width, centre + 0.1 * width, centre + width]);
            values.array_windows().any(|[a, b]| (a - b).abs() >= spread)
        };
        let width = (-60..60).map(|power| self.width * 2_f64.powi(power)).find(varies_enough)?;
        let is_new = !(0.2..5.0).contains(&(width / self.width));
        is_new.then_some(Self { extent: [centre; 2], width, oscillates: false, ..self })
    }

    /// The spans of `z` to map the data onto: the default ones, limited to `allowed`. An oscillation must stay in phase
    /// from one span to the next.
    fn generate_spans(
        self,
        min_span: f64,
        ratio: f64,
        resolution: f64,
        allowed: [f64; 2],
    ) -> impl Iterator<Item = f64> {
        /// A bounded frequency range is searched in full, in at most `MAX_STEPS` steps.
        const MAX_STEPS: usize = 1 << 14;
        let max_step = if self.oscillates { self.width } else { f64::INFINITY };
        let default_span = resolution * self.width * if self.oscillates { 2.0 } else { 1.0 };
        let first = (min_span * self.width).max(allowed[0]).min(allowed[1]);
        let is_bracketed = self.oscillates && allowed[0] > 0.0 && allowed[1].is_finite();
        let last = if is_bracketed { allowed[1] } else { (allowed[0] + default_span).min(allowed[1]) };
        let next = move |span: &f64| Some((span * ratio).min(span + max_step));
        let inner = std::iter::successors(Some(first), next).take_while(move |&span| span <= last && span < allowed[1]);
        inner.take(MAX_STEPS).chain((last == allowed[1]).then_some(last))
    }
}

/// Keeps the data on one side of a pole or an edge. There only ratios matter: of the data's span to their distance.
fn build_near_singularity(
    singularity: f64,
    side: f64,
    [low, high]: [f64; 2],
    [min_slope, max_slope]: [f64; 2],
) -> Family {
    let line = |span: f64| {
        let slope = span / (high - low);
        let nearest = slope * if side > 0.0 { low } else { high };
        let intercepts = geomspace(1e-3, 30.0, 12).map(|ratio| singularity + side * ratio * span - nearest);
        Line { slope, intercepts: intercepts.collect() }
    };
    let mut spans: Vec<f64> = geomspace(1e-3, 100.0, 14)
        .map(|span| span.max(min_slope * (high - low)).min(max_slope * (high - low)))
        .collect();
    spans.dedup();
    spans.into_iter().map(line).collect()
}

/// Beyond this standard deviation of the linear predictor, no known method finds an oscillation among many columns.
pub(crate) fn get_max_learnable_spread(activation: &Activation) -> f64 {
    /// In feature widths. It slightly exceeds that of `sin(3*z)`, which already needs 40 rows for each column.
    const MAX_SPREAD: f64 = 2.3;
    let features = Features::from_activation(activation);
    if features.oscillates && activation.symmetries().period.is_some() {
        MAX_SPREAD * features.width
    } else {
        f64::INFINITY
    }
}

/// The size of an activation's features.
pub(crate) fn get_feature_width(activation: &Activation) -> f64 {
    Features::from_activation(activation).width
}

/// Whether an activation has more than `MAX_LANDMARKS` landmarks.
pub(crate) fn oscillates(activation: &Activation) -> bool {
    Features::from_activation(activation).oscillates
}

/// The midpoint of the interval that contains an activation's features.
pub(crate) fn get_feature_centre(activation: &Activation) -> f64 {
    let [low, high] = Features::from_activation(activation).extent;
    low.midpoint(high)
}

/// Whether σ is defined everywhere and tends to a constant on both sides, as a step or a peak does.
pub(crate) fn has_plateaus(activation: &Activation) -> bool {
    Features::from_activation(activation).has_plateaus
}

/// Whether σ rises or falls monotonically from one plateau to another.
pub(crate) fn is_step(activation: &Activation) -> bool {
    has_plateaus(activation) && activation.shape().turning_points.is_empty()
}
