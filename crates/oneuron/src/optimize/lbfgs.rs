//! Preconditioned L-BFGS (Nocedal and Wright, *Numerical Optimization*, algorithm 7.4).
//!
//! An L1 penalty is smooth within one orthant, so the same method applies (Andrew and Gao's OWL-QN, 2007): it follows
//! the minimum-norm subgradient, fixes the zero coordinates where that vanishes, and clamps a coordinate at zero
//! instead of changing its sign. Bounds are treated in the same way, as in projected quasi-Newton methods.

use std::collections::VecDeque;

use oneuron_kernels::Cholesky;

use super::{Evaluation, MAX_UNCHECKED_STEP_SQUARED, Objective, OptimizationResult, StoppingCriteria, Termination};
use crate::Result;
use crate::math::vector::{add_multiple, add_scaled, dot, scale_vector};

/// The maximum number of stored secants.
const MAX_SECANTS: usize = 10;
/// Limits the total number of values in the stored secants, but at least three secants are kept.
const MAX_STORED_VALUES: usize = 1 << 23;
/// Armijo's condition requires this fraction of the first-order decrease.
const ARMIJO_CONSTANT: f64 = 1e-4;
const MAX_BACKTRACKS: usize = 12;
/// Secants are discarded when a full step changes the preconditioner's curvature by more than this fraction.
const MAX_CURVATURE_CHANGE: f64 = 0.05;

/// The initial inverse Hessian approximation, which the secants update.
pub(super) enum Preconditioner {
    /// [`Objective::precondition`].
    Objective,
    /// A factored Gauss-Newton matrix.
    Matrix(Cholesky),
}

impl Preconditioner {
    pub fn gauss_newton<O: Objective>(objective: &O, point: &[f64]) -> Result<Option<Self>> {
        let (current, mut matrix) = objective.evaluate_with_curvature(point.to_vec())?;
        for (k, damping) in objective.damping(&current, &matrix).into_iter().enumerate() {
            matrix[(k, k)] += 1e-12 * damping;
        }
        // A very large diagonal entry fixes a redundant coordinate.
        for k in objective.redundant(&current) {
            matrix[(k, k)] += 1e100;
        }
        Ok(matrix.cholesky().map(Self::Matrix))
    }

    fn apply<O: Objective>(&self, objective: &O, current: &Evaluation<O::Details>, mut vector: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Objective => objective.precondition(current, vector),
            Self::Matrix(factor) => {
                factor.solve(&mut vector);
                vector
            }
        }
    }
}

/// Stop unless the predicted decrease shrinks by the factor `decrease_ratio` every `window` iterations.
#[derive(Clone, Copy)]
pub(super) struct StallCriterion {
    pub window: usize,
    pub decrease_ratio: f64,
}

impl StallCriterion {
    pub const DISABLED: Self = Self { window: usize::MAX, decrease_ratio: 1.0 };
    pub const LONG: Self = Self { window: 40, decrease_ratio: 0.1 };

    /// A `window` that costs about as much as one Gauss-Newton matrix.
    pub fn for_dimension(dimension: usize) -> Self {
        Self { window: 8 + dimension / 100, decrease_ratio: 0.01 }
    }

    fn is_stalled(self, predictions: &[f64]) -> bool {
        let earlier = predictions.iter().rev().nth(self.window);
        earlier.zip(predictions.last()).is_some_and(|(earlier, latest)| *latest > self.decrease_ratio * earlier)
    }
}

/// A past step, the change of gradient that it caused, and their inner product.
struct Secant {
    step: Vec<f64>,
    gradient_change: Vec<f64>,
    curvature: f64,
}

/// A quasi-Newton step, to be subtracted from the point.
struct Direction {
    step: Vec<f64>,
    /// The minimum-norm subgradient.
    gradient: Vec<f64>,
    /// Their inner product: twice the predicted decrease.
    slope: f64,
}

pub(super) fn minimize<O: Objective>(
    objective: &O,
    result: &mut OptimizationResult<O::Details>,
    preconditioner: &Preconditioner,
    stall_criterion: StallCriterion,
    criteria: StoppingCriteria,
) -> Result<()> {
    let properties = objective.properties();
    let has_active_set = !objective.lasso().is_empty() || !objective.bounds().is_empty();
    let mut secants = VecDeque::new();
    let mut predictions = Vec::new();
    while result.can_continue() && predictions.len() < criteria.max_iterations {
        let current = &result.evaluation;
        let direction = Direction::new(objective, current, &secants, preconditioner);
        let predicted = 0.5 * direction.slope;
        let is_short = dot(&direction.step, &direction.step) < MAX_UNCHECKED_STEP_SQUARED;
        let is_last = is_short
            && predictions.last().is_some_and(|&previous| is_last_step(criteria, current, previous, predicted));
        predictions.push(predicted);
        if is_last || predicted.abs() <= criteria.compute_decrease_threshold(current, properties.term_count) {
            // The last step is taken without an evaluation, unless it is long, as on a flat objective.
            if is_short {
                result.evaluation.point = direction.compute_trial_point(objective, current, 1.0);
                result.evaluation.value = (result.evaluation.value - predicted).max(0.0);
            }
            result.termination = Termination::Converged;
            break;
        }
        let is_within_kink_noise = predicted.abs() <= estimate_kink_noise(current, properties.term_count);
        if stall_criterion.is_stalled(&predictions) {
            if is_within_kink_noise && properties.has_kinks {
                result.termination = Termination::Converged;
            }
            break;
        }
        let Some((next, length)) = direction.backtrack(objective, current)? else {
            // The secants may have come from another orthant.
            if has_active_set && !secants.is_empty() {
                secants.clear();
                continue;
            }
            if is_within_kink_noise && (properties.has_kinks || has_active_set) {
                result.termination = Termination::Converged;
            }
            break;
        };
        if length == 1.0 && matches!(preconditioner, Preconditioner::Objective) && is_stale(objective, current, &next) {
            secants.clear();
        } else {
            store_secant(&mut secants, current, &next);
        }
        result.record_step(next);
    }
    Ok(())
}

/// L-BFGS by reverse communication: the caller evaluates the objective, so it can batch many runs.
pub(crate) struct StepwiseLbfgs<D> {
    /// The best evaluation so far.
    pub evaluation: Option<Evaluation<D>>,
    /// The point to evaluate next or, after convergence, the minimum.
    pub point: Vec<f64>,
    pub termination: Option<Termination>,
    secants: VecDeque<Secant>,
    backtrack_count: usize,
}

impl<D: Clone> StepwiseLbfgs<D> {
    pub fn new(point: Vec<f64>) -> Self {
        Self { evaluation: None, point, termination: None, secants: VecDeque::new(), backtrack_count: 0 }
    }

    /// Restarts from the converged point, for more precise evaluations.
    pub fn resume(&mut self) {
        self.evaluation = None;
        self.termination = None;
    }

    /// Consumes the evaluation at `self.point`. Converges once the predicted decrease is below `tolerance`·value.
    pub fn advance<O: Objective<Details = D>>(&mut self, objective: &O, next: Evaluation<D>, tolerance: f64) {
        /// Near a minimum, rounding dominates the value while the gradient is still accurate. So a relative increase up
        /// to this size causes no backtracking (Hager and Zhang).
        const MAX_RELATIVE_INCREASE: f64 = 1e-6;
        let rounding = StoppingCriteria::with_tolerance(MAX_RELATIVE_INCREASE)
            .compute_decrease_threshold(&next, objective.properties().term_count);
        match &self.evaluation {
            Some(current) if next.value.is_infinite() || next.value > current.value + rounding => {
                self.point
                    .iter_mut()
                    .zip(&current.point)
                    .for_each(|(entry, previous)| *entry = entry.midpoint(*previous));
                self.backtrack_count += 1;
                self.termination = (self.backtrack_count > MAX_BACKTRACKS).then_some(Termination::MaxIterations);
                return;
            }
            Some(current) if is_stale(objective, current, &next) => self.secants.clear(),
            Some(current) => store_secant(&mut self.secants, current, &next),
            None => {}
        }
        let direction = Direction::new(objective, &next, &self.secants, &Preconditioner::Objective);
        self.point = direction.compute_trial_point(objective, &next, 1.0);
        if !(direction.slope >= 0.0 && next.value.is_finite()) {
            self.termination = Some(Termination::MaxIterations);
        } else if 0.5 * direction.slope <= tolerance * next.value + next.rounding_floor {
            self.termination = Some(Termination::Converged);
        }
        self.evaluation = Some(next);
    }
}

/// Whether a step changed the preconditioner's curvature by more than `MAX_CURVATURE_CHANGE`.
fn is_stale<O: Objective>(objective: &O, from: &Evaluation<O::Details>, to: &Evaluation<O::Details>) -> bool {
    (objective.typical_curvature(to) / objective.typical_curvature(from) - 1.0).abs() > MAX_CURVATURE_CHANGE
}

/// Whether the next predicted decrease will be far below the tolerance, at the current rate of convergence.
///
/// A tight tolerance implies cheap evaluations, and then the step is verified instead.
fn is_last_step<D>(criteria: StoppingCriteria, current: &Evaluation<D>, previous: f64, predicted: f64) -> bool {
    const TIGHT_TOLERANCE: f64 = 5e-11;
    const SAFETY_FACTOR: f64 = 0.05;
    let next = predicted * predicted / previous;
    criteria.tolerance > TIGHT_TOLERANCE
        && predicted > 0.0
        && (0.0..=SAFETY_FACTOR * criteria.tolerance * current.value).contains(&next)
}

/// One of n terms that crosses a kink changes the predicted decrease by about value·d/n², so that need not vanish at a
/// minimum. This allows for ten such terms, up to 1e-7·value.
fn estimate_kink_noise<D>(current: &Evaluation<D>, term_count: f64) -> f64 {
    (100.0 * current.point.len() as f64 / term_count.powi(2)).min(1e-7) * current.value
}

impl Direction {
    fn new<O: Objective>(
        objective: &O,
        current: &Evaluation<O::Details>,
        secants: &VecDeque<Secant>,
        preconditioner: &Preconditioner,
    ) -> Self {
        let lasso = objective.lasso();
        let bounds = objective.bounds();
        let gradient = compute_min_norm_subgradient(current, lasso, bounds);
        let precondition = |vector| preconditioner.apply(objective, current, vector);
        let is_at_breakpoint = |j: usize| {
            j < lasso.len() && current.point[j] == 0.0
                || bounds.get(j).is_some_and(|range| range.contains(&current.point[j]))
        };
        let step = if lasso.is_empty() && bounds.is_empty() {
            apply_two_loop_recursion(secants, &gradient, precondition)
        } else {
            let mask_fixed = |mut vector: Vec<f64>| {
                for j in (0..gradient.len()).filter(|&j| gradient[j] == 0.0 && is_at_breakpoint(j)) {
                    vector[j] = 0.0;
                }
                vector
            };
            let restricted = secants.iter().filter_map(|secant| secant.restrict_to_subspace(mask_fixed)).collect();
            apply_two_loop_recursion(&restricted, &gradient, |vector| mask_fixed(precondition(mask_fixed(vector))))
        };
        Self { slope: dot(&step, &gradient), step, gradient }
    }

    /// The point at step `length`, projected onto the orthant of descent and the bounds.
    fn compute_trial_point<O: Objective>(
        &self,
        objective: &O,
        current: &Evaluation<O::Details>,
        length: f64,
    ) -> Vec<f64> {
        let mut point = add_scaled(&current.point, -length, &self.step);
        for (j, &strength) in objective.lasso().iter().enumerate() {
            let orthant_sign = if current.point[j] == 0.0 { -self.gradient[j] } else { current.point[j] };
            if strength > 0.0 && point[j] * orthant_sign <= 0.0 {
                point[j] = 0.0;
            }
        }
        for (entry, &[low, high]) in point.iter_mut().zip(objective.bounds()) {
            *entry = entry.clamp(low, high);
        }
        point
    }

    /// Backtracks from the full step, and returns the first evaluation that meets Armijo's condition with its step
    /// length.
    fn backtrack<O: Objective>(
        &self,
        objective: &O,
        current: &Evaluation<O::Details>,
    ) -> Result<Option<(Evaluation<O::Details>, f64)>> {
        if self.slope.is_nan() || self.slope <= 0.0 {
            return Ok(None);
        }
        let mut length = 1.0;
        for _ in 0..MAX_BACKTRACKS {
            let mut next = objective.evaluate(self.compute_trial_point(objective, current, length))?;
            let armijo_bound = current.value - ARMIJO_CONSTANT * length * self.slope;
            // A straight step leaves a curved valley, and variable projection corrects for that. The extra evaluation
            // is made if the projection contributes most of the decrease.
            if let Some((point, value)) = objective.project(&next)
                && value <= armijo_bound
                && next.value - value > 0.5 * (current.value - value)
            {
                next = objective.evaluate(point)?;
            }
            if next.value <= armijo_bound {
                return Ok(Some((next, length)));
            }
            // The minimum of the interpolating quadratic, with the usual safeguards.
            let linear_decrease = length * self.slope;
            length *= (0.5 * linear_decrease / (next.value - current.value + linear_decrease)).clamp(0.1, 0.5);
        }
        Ok(None)
    }
}

fn compute_min_norm_subgradient<D>(current: &Evaluation<D>, lasso: &[f64], bounds: &[[f64; 2]]) -> Vec<f64> {
    let mut gradient = current.gradient.clone();
    for ((entry, &coordinate), &strength) in gradient.iter_mut().zip(&current.point).zip(lasso) {
        if coordinate == 0.0 {
            *entry -= entry.clamp(-strength, strength);
        } else {
            *entry += strength.copysign(coordinate);
        }
    }
    for ((entry, &coordinate), &[low, high]) in gradient.iter_mut().zip(&current.point).zip(bounds) {
        if coordinate <= low && *entry > 0.0 || coordinate >= high && *entry < 0.0 {
            *entry = 0.0;
        }
    }
    gradient
}

/// Multiplies `gradient` by the L-BFGS inverse Hessian approximation.
fn apply_two_loop_recursion(
    secants: &VecDeque<Secant>,
    gradient: &[f64],
    precondition: impl Fn(Vec<f64>) -> Vec<f64>,
) -> Vec<f64> {
    let mut vector = gradient.to_vec();
    let mut alphas = [0.0; MAX_SECANTS];
    for (secant, alpha) in secants.iter().zip(&mut alphas) {
        *alpha = dot(&secant.step, &vector) / secant.curvature;
        add_multiple(&mut vector, -*alpha, &secant.gradient_change);
    }
    let scaling = secants
        .front()
        .map_or(1.0, |last| last.curvature / dot(&last.gradient_change, &precondition(last.gradient_change.clone())));
    // A preconditioner that is accurate to a factor of 2 is more reliable than the scaling from one secant.
    let scaling = if (0.5..2.0).contains(&scaling) { 1.0 } else { scaling.clamp(0.01, 2.0) };
    let mut step = scale_vector(scaling, &precondition(vector));
    for (secant, alpha) in secants.iter().zip(alphas).rev() {
        let correction = alpha - dot(&secant.gradient_change, &step) / secant.curvature;
        add_multiple(&mut step, correction, &secant.step);
    }
    step
}

impl Secant {
    /// The secant restricted to a subspace, or `None` if that retains at most 10% of its curvature.
    fn restrict_to_subspace(&self, restrict: impl Fn(Vec<f64>) -> Vec<f64>) -> Option<Self> {
        let step = restrict(self.step.clone());
        let gradient_change = restrict(self.gradient_change.clone());
        let curvature = dot(&step, &gradient_change);
        (curvature > 0.1 * self.curvature).then_some(Self { step, gradient_change, curvature })
    }
}

fn store_secant<D>(secants: &mut VecDeque<Secant>, from: &Evaluation<D>, to: &Evaluation<D>) {
    let step = add_scaled(&to.point, -1.0, &from.point);
    let gradient_change = add_scaled(&to.gradient, -1.0, &from.gradient);
    let curvature = dot(&step, &gradient_change);
    if curvature > 0.0 {
        let capacity = (MAX_STORED_VALUES / (2 * step.len())).clamp(3, MAX_SECANTS);
        secants.truncate(capacity - 1);
        secants.push_front(Secant { step, gradient_change, curvature });
    }
}
