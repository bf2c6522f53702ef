//! Profile intervals: the values of a quantity at which the constrained minimum is not significantly worse.
//!
//! A stiff quadratic penalty holds the quantity near a target while all parameters are fitted. The result is the
//! constrained minimum for the value that the quantity reaches, so derived quantities can be profiled too.

use oneuron_kernels::Symmetric;

use super::Errors;
use super::covariance::Covariance;
use super::dense::LinearizedFit;
use super::estimates::QuantityEstimate;
use crate::Result;
use crate::evaluator::dense::{DenseEvaluator, Details, Evaluation, Parameterization};
use crate::math::vector::{add_multiple, add_scaled, all_finite, dot, norm};
use crate::model::form::{Quantity, UNBOUNDED};
use crate::optimize::{Objective, Properties, StoppingCriteria, descend};

/// A linear interval is inaccurate if √χ² at a limit, over its nominal value, is outside this range. At 95%, the tail
/// beyond that limit then holds more than 7% or less than 0.3%, instead of 2.5%.
const LINEAR_RATIO_RANGE: [f64; 2] = [0.75, 1.4];
/// A smaller relative change stays within `LINEAR_RATIO_RANGE`, with a safety factor of two.
const MAX_SMALL_CHANGE: f64 = 0.2;
/// Automatic profiles need at most `MAX_PARAMETERS` parameters and `MAX_WORK` multiplications per pass.
const MAX_PARAMETERS: usize = 32;
const MAX_WORK: f64 = 2e7;
/// The penalty's curvature, relative to that of a quadratic loss whose interval ends at the trial distance.
const STIFFNESS: f64 = 30.0;
/// The target overshoots by at most this fraction, to compensate for a loss that is steeper than quadratic.
const MAX_OVERSHOOT: f64 = 0.2;
/// The trial distance grows by at most `MAX_GROWTH` per iteration, for at most `MAX_ITERATIONS`.
const MAX_GROWTH: f64 = 3.0;
const MAX_ITERATIONS: usize = 30;
/// A limit is unbounded beyond `MAX_DISTANCE` × `step_scale`, or beyond `MAX_LOG_DISTANCE` on a log scale.
const MAX_DISTANCE: f64 = 1e3;
const MAX_LOG_DISTANCE: f64 = 14.0;
/// The relative tolerance on √χ² at a limit.
const TOLERANCE: f64 = 1e-3;

pub(super) struct Profiler<'a> {
    local: &'a LinearizedFit<'a>,
    covariance: &'a Covariance,
    minimum: Evaluation,
    /// The increase in the objective at the limits of an interval.
    critical_increase: f64,
    /// The half-width of a linear interval, in standard errors.
    critical_value: f64,
}

impl<'a> Profiler<'a> {
    /// `None` unless `errors` requests profiles, or linear intervals are inaccurate and profiles are cheap.
    pub fn new(
        local: &'a LinearizedFit,
        covariance: &'a Covariance,
        errors: Errors,
        critical_value: f64,
    ) -> Result<Option<Self>> {
        let objective = &local.objective;
        let is_cheap = local.point.len() <= MAX_PARAMETERS
            && objective.properties().evaluation_cost <= MAX_WORK
            && !objective.parameterization.form.layout.learns_links();
        let Some(dispersion) = covariance.dispersion.filter(|_| errors == Errors::Profile || is_cheap) else {
            return Ok(None);
        };
        let ends = list_linear_limits(local, covariance, critical_value).filter(|_| errors != Errors::Profile);
        if ends.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let minimum = objective.evaluate(local.point.clone())?;
        let critical_increase = 0.5 * critical_value * critical_value * dispersion * objective.loss_unit()
            / objective.source.total_weight();
        // The profile of an exact fit is below the rounding error.
        if critical_increase.is_nan() || critical_increase < 1e6 * minimum.rounding_floor || minimum.value.is_infinite()
        {
            return Ok(None);
        }
        let profiler = Self { local, covariance, minimum, critical_increase, critical_value };
        let Some(ends) = ends else { return Ok(Some(profiler)) };
        for (k, end) in ends {
            if !(LINEAR_RATIO_RANGE[0]..LINEAR_RATIO_RANGE[1]).contains(&profiler.predict_ratio(end, k)?) {
                return Ok(Some(profiler));
            }
        }
        Ok(None)
    }

    /// √χ² over its nominal value, after a Newton step from `end` in all coordinates except `k`.
    fn predict_ratio(&self, end: Vec<f64>, k: usize) -> Result<f64> {
        let at = self.local.objective.evaluate(self.clamp_to_bounds(end))?;
        let curvature = at.curvature();
        let mut step = at.gradient.clone();
        step[k] = 0.0;
        let reduced_curvature =
            Symmetric::from_fn(step.len(), |i, j| if i == k || j == k { f64::from(i == j) } else { curvature[(i, j)] });
        let Some(factor) = reduced_curvature.cholesky() else { return Ok(f64::NAN) };
        factor.solve(&mut step);
        Ok(((at.value - 0.5 * dot(&step, &at.gradient) - self.minimum.value) / self.critical_increase).sqrt())
    }

    fn clamp_to_bounds(&self, point: Vec<f64>) -> Vec<f64> {
        point
            .iter()
            .zip(self.local.objective.bounds())
            .map(|(position, &[low, high])| position.clamp(low, high))
            .collect()
    }

    /// A limit that the data do not determine is infinite, or 0 for a positive quantity.
    pub fn compute_interval(&self, quantity: &Quantity, linear: &QuantityEstimate) -> Result<Option<[f64; 2]>> {
        let is_log = self.local.is_positive(quantity, linear.estimate);
        let unpenalized =
            QuadraticPenaltyObjective { local: self.local, quantity, is_log, target: 0.0, stiffness: 0.0 };
        let (centre, gradient) = unpenalized.evaluate_position(&self.minimum.point);
        if linear.estimate.is_nan() || !centre.is_finite() || !all_finite(&gradient) || norm(&gradient) == 0.0 {
            return Ok(linear.interval);
        }
        // Without a standard error, the initial step is 1% of the coordinates' scale.
        let sizes = self
            .local
            .objective
            .parameterization
            .coordinates
            .all
            .iter()
            .zip(&self.minimum.point)
            .map(|(it, &position)| it.compute_step_scale(position));
        let step_scale: f64 = gradient.iter().zip(sizes).map(|(slope, step_scale)| slope.abs() * step_scale).sum();
        let error = self
            .covariance
            .compute_deviations(&gradient)
            .map(|deviations| norm(&deviations))
            .filter(|&error| error > 0.0);
        let initial_step = error.map_or(0.01 * step_scale, |error| (self.critical_value * error).min(step_scale));
        let range = quantity
            .declared_index()
            .map_or(UNBOUNDED, |p| self.local.objective.parameterization.form.parameters[p].range);
        let (point, min_value) = (&self.minimum.point[..], self.minimum.value);
        let profile = Profile {
            point,
            min_value,
            critical_increase: self.critical_increase,
            center: centre,
            initial_step,
            step_scale,
            is_log,
        };
        let fit_near = |start: Vec<f64>, target: f64, stiffness: f64, criteria: StoppingCriteria| {
            let penalized = QuadraticPenaltyObjective { target, stiffness, ..unpenalized };
            let at = descend(&penalized, penalized.evaluate(start)?, criteria)?.evaluation;
            let position = penalized.evaluate_position(&at.point).0;
            Ok(ProfilePoint {
                value: at.value - 0.5 * stiffness * (position - target).powi(2),
                position,
                point: at.point,
            })
        };
        profile.find_interval(linear.estimate, range, fit_near).map(Some)
    }
}

/// The profile of one quantity, whose position is its value or, if it `is_log`, its logarithm.
pub(crate) struct Profile<'a> {
    /// The minimum, and the objective's value there.
    pub point: &'a [f64],
    pub min_value: f64,
    /// The increase in that value at the limits of the interval.
    pub critical_increase: f64,
    /// The position at the minimum, the initial step from there, and the scale of a large step.
    pub center: f64,
    pub initial_step: f64,
    pub step_scale: f64,
    pub is_log: bool,
}

/// The constrained minimum with the quantity at `position`.
pub(crate) struct ProfilePoint {
    pub point: Vec<f64>,
    pub position: f64,
    pub value: f64,
}

/// Minimizes with a quadratic penalty on the position. Takes the start, target, stiffness and stopping criteria.
pub(crate) trait ProfileFit: Fn(Vec<f64>, f64, f64, StoppingCriteria) -> Result<ProfilePoint> {}

impl<F: Fn(Vec<f64>, f64, f64, StoppingCriteria) -> Result<ProfilePoint>> ProfileFit for F {}

impl Profile<'_> {
    /// The interval about `estimate`. A limit that the data do not determine is taken from `range`.
    pub fn find_interval(&self, estimate: f64, range: [f64; 2], fit_near: impl ProfileFit) -> Result<[f64; 2]> {
        let limit = if self.is_log { MAX_LOG_DISTANCE } else { MAX_DISTANCE * self.step_scale };
        let mut ends = if self.is_log { range.map(|end| end.max(0.0)) } else { range };
        for (end, side) in ends.iter_mut().zip([-1.0, 1.0]) {
            let max_distance = side * (if self.is_log { end.ln() } else { *end } - self.center);
            *end = match self.find_limit_distance(side, max_distance.min(limit), &fit_near)? {
                Some(distance) if self.is_log => estimate * (side * distance).exp(),
                Some(distance) => estimate + side * distance,
                None => *end,
            };
        }
        Ok(ends)
    }

    /// The distance from `center` to the interval's limit on one `side`, or `None` if it reaches `limit`.
    ///
    /// The square root of the increase is nearly linear in the distance, which suits the secant method (Venables and
    /// Ripley).
    fn find_limit_distance(&self, side: f64, limit: f64, fit_near: &impl ProfileFit) -> Result<Option<f64>> {
        // The bracket: pairs of a distance and √(increase / `critical_increase`).
        let mut inside = [0.0, 0.0];
        let mut outside: Option<[f64; 2]> = None;
        let mut start = self.point.to_vec();
        let mut trial_distance = self.initial_step;
        // The position falls short of the target by this fraction, if the loss is quadratic and the limit is there.
        let mut overshoot = STIFFNESS.recip();
        let criteria = StoppingCriteria {
            max_iterations: 40,
            ..StoppingCriteria::with_tolerance(
                TOLERANCE * self.critical_increase / (self.min_value + self.critical_increase),
            )
        };
        for _ in 0..MAX_ITERATIONS {
            if inside[0] >= (1.0 - TOLERANCE) * limit {
                return Ok(None);
            }
            trial_distance = trial_distance.min(limit);
            let target = self.center + side * trial_distance * (1.0 + overshoot);
            let stiffness = 2.0 * STIFFNESS * self.critical_increase / trial_distance.powi(2);
            let at = fit_near(start.clone(), target, stiffness, criteria)?;
            let actual_distance = side * (at.position - self.center);
            let ratio = ((at.value - self.min_value).max(0.0) / self.critical_increase).sqrt();
            if (ratio - 1.0).abs() < TOLERANCE {
                return Ok(Some(actual_distance));
            }
            if (0.5..2.0).contains(&ratio) {
                overshoot = ((1.0 + overshoot - actual_distance / trial_distance) / ratio).clamp(0.0, MAX_OVERSHOOT);
            }
            let previous = inside;
            if ratio > 1.0 {
                outside = Some([actual_distance, ratio]);
            } else if actual_distance > inside[0] * (1.0 + TOLERANCE) + TOLERANCE * trial_distance {
                inside = [actual_distance, ratio];
                start = at.point;
            } else {
                // A bound on another parameter, or a discontinuity in the loss, prevents progress.
                return Ok(Some(inside[0].max(actual_distance)));
            }
            let secant = |[a, b]: [[f64; 2]; 2]| a[0] + (1.0 - a[1]) * (b[0] - a[0]) / (b[1] - a[1]);
            trial_distance = match outside {
                Some(outside) if outside[0] - inside[0] < TOLERANCE * inside[0] => return Ok(Some(inside[0])),
                Some(outside) => {
                    let margin = 0.05 * (outside[0] - inside[0]) * f64::from(outside[1] > 2.0);
                    secant([inside, outside]).max(inside[0] + margin)
                }
                None if inside[1] > previous[1] => secant([previous, inside]).min(MAX_GROWTH * inside[0]),
                None => MAX_GROWTH * inside[0],
            };
        }
        Ok(outside.map(|outside| inside[0].midpoint(outside[0])))
    }
}

/// The limits of the coordinates' linear intervals where the model may be strongly nonlinear, as (coordinate, point).
/// `None` if an interval does not exist or crosses a bound.
fn list_linear_limits(
    local: &LinearizedFit,
    covariance: &Covariance,
    critical_value: f64,
) -> Option<Vec<(usize, Vec<f64>)>> {
    let parameterization = local.objective.parameterization;
    let point = &local.point;
    let natural = parameterization.to_natural(point);
    let mut ends = Vec::new();
    for (k, (coordinate, &[low, high])) in
        parameterization.coordinates.all.iter().zip(&parameterization.coordinates.bounds).enumerate()
    {
        let axis: Vec<f64> = (0..point.len()).map(|l| f64::from(l == k)).collect();
        let direction = covariance.compute_profile_direction(&covariance.compute_deviations(&axis)?)?;
        let limits = [-critical_value, critical_value].map(|side| add_scaled(point, side, &direction));
        if limits.iter().any(|end| !(low..=high).contains(&end[k])) {
            return None;
        }
        if !coordinate.is_linear
            && !is_small_change(parameterization, &natural, &parameterization.to_natural(&limits[1]))
        {
            ends.extend(limits.map(|end| (k, end)));
        }
    }
    Some(ends)
}

/// Whether each term's slope, location, shape and scale change by less than `MAX_SMALL_CHANGE` from `before` to
/// `after`.
fn is_small_change(parameterization: &Parameterization, before: &[f64], after: &[f64]) -> bool {
    parameterization.form.layout.terms.iter().filter(|term| !term.is_line()).all(|term| {
        let ratio = |k: usize| after[k] / before[k];
        let stretch = ratio(term.weights().start);
        let shift = after[term.intercept()] - stretch * before[term.intercept()];
        let mut changes = (term.scale()..term.shapes().end).map(|k| ratio(k) - 1.0).chain([stretch - 1.0, shift]);
        term.axes.len() == 1 && changes.all(|change| change.abs() < MAX_SMALL_CHANGE)
    })
}

/// The objective with `stiffness·(quantity − target)²/2` added, perhaps on a log scale.
#[derive(Clone, Copy)]
struct QuadraticPenaltyObjective<'a> {
    local: &'a LinearizedFit<'a>,
    quantity: &'a Quantity,
    is_log: bool,
    target: f64,
    stiffness: f64,
}

impl QuadraticPenaltyObjective<'_> {
    fn inner(&self) -> &DenseEvaluator<'_> {
        &self.local.objective
    }

    fn evaluate_position(&self, point: &[f64]) -> (f64, Vec<f64>) {
        let value = self.local.compute_value(self.quantity, point);
        let mut gradient = self.local.compute_gradients(std::slice::from_ref(self.quantity), point).remove(0);
        if self.is_log {
            gradient.iter_mut().for_each(|slope| *slope /= value);
        }
        (if self.is_log { value.ln() } else { value }, gradient)
    }
}

impl Objective for QuadraticPenaltyObjective<'_> {
    type Details = Details;

    fn properties(&self) -> Properties {
        self.inner().properties()
    }

    fn evaluate(&self, point: Vec<f64>) -> Result<Evaluation> {
        let (position, gradient) = self.evaluate_position(&point);
        let mut at = self.inner().evaluate(point)?;
        let violation = position - self.target;
        at.value += 0.5 * self.stiffness * violation * violation;
        add_multiple(&mut at.gradient, self.stiffness * violation, &gradient);
        for i in 0..gradient.len() {
            (0..=i).for_each(|j| at.details.curvature.add(i, j, self.stiffness * gradient[i] * gradient[j]));
        }
        if at.value.is_nan() || !all_finite(&at.gradient) {
            at.value = f64::INFINITY;
        }
        Ok(at)
    }

    fn known_curvature<'b>(&'b self, at: &'b Evaluation) -> Option<&'b Symmetric> {
        Some(at.curvature())
    }

    fn damping(&self, at: &Evaluation, curvature: &Symmetric) -> Vec<f64> {
        self.inner().damping(at, curvature)
    }

    fn project(&self, at: &Evaluation) -> Option<(Vec<f64>, f64)> {
        self.inner().project(at)
    }

    fn bounds(&self) -> &[[f64; 2]] {
        &self.local.objective.parameterization.coordinates.bounds
    }
}
