//! Converts a learned link to a model: in the units of the data, with its signs and its tails set.

use oneuron_kernels::{Function, Knots, Spline, Tail};

use super::Link;
use crate::data::PredictorSummary;
use crate::evaluator::{Evaluation, IndexEvaluator, Smoothing};
use crate::formula::Constraint;
use crate::math::vector::{find_min_max, safe_norm, scale_vector};
use crate::model::{Loss, find_leading_column};
use crate::{Activation, Error, Model, Result};

/// A link counts as monotone if its ends differ by this fraction of its range.
const MONOTONE_FRACTION: f64 = 2.0 / 3.0;
/// Outside the data, a link flattens within `FADE_FRACTION` of their range, and changes by at most `MAX_TAIL_CHANGE` of
/// its own range.
const FADE_FRACTION: f64 = 0.1;
const MAX_TAIL_CHANGE: f64 = 0.4;
/// A linear link is first extrapolated for max(`MIN_RANGES`, `RANGES_PER_T` × its slope's t statistic) data ranges.
const MIN_RANGES: f64 = 3.0;
const RANGES_PER_T: f64 = 0.1;
/// Under Poisson's loss it stops once the mean has grown by this factor.
const MAX_GROWTH: f64 = 5.0;

const PRECISION_ERROR: Error = Error::Precision("the link");

/// A link and its direction, in the units of the data, as the optimiser returns them.
pub(crate) struct LearnedLink {
    pub coef: Vec<f64>,
    pub intercept: f64,
    pub knots: Knots,
    pub coefficients: Vec<f64>,
    pub constraint: Constraint,
    pub smoothing: Smoothing,
    /// That of `x·coef + intercept`, on all the rows.
    pub index: PredictorSummary,
    /// The t statistic of its slope, if it is straight.
    pub straight_t: Option<f64>,
    /// The loss whose natural link turns it into a mean.
    pub loss: Loss,
}

/// The neuron with weights of length 1, and no names. `evaluator` has the basis of `link`.
pub(crate) fn build_learned_model(
    evaluator: &IndexEvaluator,
    link: &Link,
    evaluation: &Evaluation,
    has_intercept: bool,
) -> Result<(Model, Smoothing)> {
    let IndexEvaluator { source, transform, criterion, runner, .. } = *evaluator;
    let Model { coef, intercept, guard, .. } = evaluator.build_model(&evaluation.point);
    let parameters = evaluator.unpack(&evaluation.point);
    let (centre, unit) =
        if criterion.is_bounded() { (0.0, 1.0) } else { (transform.target_centre, transform.target_unit) };
    let signal = evaluation.details.sums.target_variance() / evaluation.details.sums.mean_square() - 1.0;
    let learned = LearnedLink {
        coef,
        intercept,
        knots: link.basis.knots.clone(),
        coefficients: parameters.coefficients.iter().map(|entry| entry / unit + centre).collect(),
        constraint: evaluator.activation.constraint(),
        smoothing: link.smoothing(source.total_weight() / evaluator.loss_unit() * unit * unit),
        index: source.summarise_predictor(&transform.build_projection(parameters.weights, 0.0), runner)?,
        straight_t: link.form.is_straight().then(|| (source.observation_count() * signal.max(0.0)).sqrt()),
        loss: evaluator.loss(),
    };
    let origin = if has_intercept { learned.index.mean() } else { intercept };
    let sign = learned.choose_canonical_sign(&transform.spreads())?;
    let (model, smoothing) = learned.into_model(origin, sign, evaluator.loss().natural_link())?;
    Ok((Model { guard, ..model }, smoothing))
}

impl LearnedLink {
    /// The sign on the weights that makes a monotone link rise, or else the leading weight positive.
    pub fn choose_canonical_sign(&self, spreads: &[f64]) -> Result<f64> {
        let leading = self.coef[find_leading_column(&self.coef, spreads)];
        Ok(compute_trend(&self.with_tails([Tail::TANGENT; 2])?, self.loss).unwrap_or(leading))
    }

    /// The neuron whose weights have length 1 and this `sign`, and whose linear predictor is 0 where it is now at the `origin`. Its
    /// activation is the spline, within any `outer` function.
    pub fn into_model(self, origin: f64, sign: f64, outer: Option<(&str, Function)>) -> Result<(Model, Smoothing)> {
        let range = find_min_max(self.index.extremes());
        let tangent_spline = self.with_tails([Tail::TANGENT; 2])?;
        let ranges = self.straight_t.map(|t| (RANGES_PER_T * t).clamp(MIN_RANGES, 1e12));
        // Flattening the tails would violate the curvature constraint.
        let spline = match self.constraint.constrains_curvature() {
            true => tangent_spline,
            false => self.with_tails([0, 1].map(|side| build_tail(&tangent_spline, side, range, ranges, self.loss)))?,
        };

        let length = Some(safe_norm(&self.coef)).filter(|&length| length > 0.0).unwrap_or(1.0);
        let scale = length.recip().copysign(sign + 0.0);
        let shift = -scale * origin;
        let spline = spline.moved(scale, shift).ok_or(PRECISION_ERROR)?;
        let activation = Activation::from_spline(&spline, outer, self.constraint);
        let coef = scale_vector(scale, &self.coef).into_iter().map(|weight| weight + 0.0).collect();
        let spread = self.index.standard_deviation();
        let model = Model {
            intercept: scale * self.intercept + shift + 0.0,
            index_spread: Some(scale.abs() * if spread > 0.0 { spread } else { 1.0 }),
            index_range: Some(find_min_max(range.map(|z| scale * z + shift))),
            ..Model::without_features(&activation, coef)
        };
        let mut smoothing = self.smoothing;
        if scale < 0.0 {
            smoothing.roughness = smoothing.roughness.reversed(self.coefficients.len());
        }
        Ok((model, smoothing))
    }

    fn with_tails(&self, tails: [Tail; 2]) -> Result<Spline> {
        Spline::new(self.knots.clone(), self.constraint.enforce(&self.knots, &self.coefficients), tails)
            .ok_or(PRECISION_ERROR)
    }
}

/// The least and the greatest value at a knot.
fn compute_value_range(spline: &Spline) -> [f64; 2] {
    find_min_max(spline.knots().places().iter().map(|&z| spline.jet(z)[0]))
}

/// The change of the mean from end to end, if the link is monotone.
fn compute_trend(spline: &Spline, loss: Loss) -> Option<f64> {
    let [first, last] = spline.knots().ends().map(|z| loss.to_mean(spline.jet(z)[0]));
    let [low, high] = compute_value_range(spline).map(|value| loss.to_mean(value));
    ((last - first).abs() > MONOTONE_FRACTION * (high - low)).then_some(last - first)
}

/// The tail on one `side`, 0 or 1. It follows the tangent over every row, since the last step may have moved some past
/// the knots.
fn build_tail(spline: &Spline, side: usize, range: [f64; 2], straight_ranges: Option<f64>, loss: Loss) -> Tail {
    let outward = [-1.0, 1.0][side];
    let ends = spline.knots().ends();
    let span = ends[1] - ends[0];
    let slope = outward * spline.jet(ends[side])[1];
    let [low, high] = compute_value_range(spline);
    let mut max_change = MAX_TAIL_CHANGE * (high - low);
    let mut straight = straight_ranges.unwrap_or(0.0) * span;
    // A count grows exponentially with the link, so its growth is limited rather than the distance.
    if loss == Loss::Poisson && slope > 0.0 {
        max_change = max_change.min(MAX_TAIL_CHANGE);
        straight = straight.min(MAX_GROWTH.ln() / slope);
    }
    let to_last_row = (outward * (range[side] - ends[side])).max(0.0);
    let fade = (FADE_FRACTION * span).min(max_change / slope.abs()).max(1e-9 * span);
    Tail { straight: to_last_row + straight, fade }
}
