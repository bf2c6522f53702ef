//! Parameters that diverge.
//!
//! A sigmoid that is used only in its tail can trade its scale for its intercept without end, and a step between two
//! rows can grow ever steeper. Such a fit is no minimum. The parameter is shrunk along its profile likelihood for as
//! long as the loss barely rises.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::evaluator::index_block::{INTERCEPT, LENGTH, SCALE};
use crate::evaluator::{Evaluator, TermChange, TermTraits};
use crate::optimize::{Evaluation, OptimizationResult, StoppingCriteria, Termination};

/// Fits that differ by less χ² than this are equally good: a seventh of a standard error.
pub(crate) const NEGLIGIBLE_CHI_SQUARE: f64 = 0.02;
/// A size is tested for divergence only if its logarithm has a greater variance than this.
pub(crate) const MAX_DETERMINED_VARIANCE: f64 = 0.2;
/// A slope is compared with one that is `STEEPNESS_FACTOR` times as steep.
pub(crate) const STEEPNESS_FACTOR: f64 = 4.0;
/// A size is shrunk by powers of `SHRINK_FACTOR`, in at most `MAX_STEPS` steps.
const SHRINK_FACTOR: f64 = 3.0;
const MAX_STEPS: usize = 64;
/// Shrinking may find a lower minimum, which is then tested too, up to `MAX_RESTARTS` times.
const MAX_RESTARTS: usize = 3;
/// The smallest scale that is tried, in standard deviations of the targets.
const MIN_SCALE: f64 = 2.0;
/// The smallest standard deviation of the linear predictor that is tried, in widths of the activation's features.
const MIN_RELATIVE_LENGTH: f64 = 0.5;

/// The rise in χ² that shrinking each size may cause.
#[derive(Clone, Copy)]
pub(crate) struct ChiSquareTolerance {
    scale: f64,
    slope: f64,
}

impl ChiSquareTolerance {
    /// The loss nears its limit exponentially in the slope. So a step is shrunk only while the loss keeps six digits,
    /// and the point where the optimizer stopped does not affect the result.
    pub const NEGLIGIBLE: Self = Self { scale: NEGLIGIBLE_CHI_SQUARE, slope: 1e-6 };
    pub const STANDARD_ERROR: Self = Self { scale: 1.0, slope: 1.0 };
}

/// A subset of a neuron's two sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Looseness {
    /// The norm of the coefficients.
    pub slope: bool,
    /// The factor on σ.
    pub scale: bool,
}

impl Looseness {
    /// Whether it holds either size.
    pub fn any(self) -> bool {
        self.slope || self.scale
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { slope: self.slope || other.slope, scale: self.scale || other.scale }
    }
}

/// Whether a slope could be shrunk, given its `relative_length` in widths of the activation's features.
pub(super) fn is_steep(relative_length: f64) -> bool {
    relative_length >= SHRINK_FACTOR * MIN_RELATIVE_LENGTH
}

/// Shrinks a divergent scale or slope while χ² rises by at most `tolerance`, and returns the sizes that diverged.
///
/// `unit_chi_square` is the rise in the evaluator's value that amounts to a χ² of 1.
pub(crate) fn shrink_divergent_parameters<E: Evaluator>(
    evaluator: &E,
    result: &mut OptimizationResult<E::Details>,
    unit_chi_square: f64,
    tolerance: ChiSquareTolerance,
) -> Result<Looseness> {
    let traits = evaluator.describe_terms(&result.evaluation.point)?;
    let shrinkers =
        traits.into_iter().enumerate().filter_map(|(term, it)| Some(Shrinker { evaluator, term, traits: it? }));
    let shrinkers: Vec<Shrinker<E>> = shrinkers.collect();
    let gradients: Vec<(usize, [f64; 4])> =
        shrinkers.iter().flat_map(|it| [(it.term, [1.0, 0.0, 0.0, 0.0]), (it.term, [0.0, 0.0, 1.0, 0.0])]).collect();
    let mut divergence = Looseness::default();
    for _ in 0..MAX_RESTARTS {
        let initial_value = result.evaluation.value;
        let [scale_limit, slope_limit] =
            [tolerance.scale, tolerance.slope].map(|it| initial_value + it * unit_chi_square);
        let variances = evaluator.compute_variances(&result.evaluation, &gradients);
        divergence = Looseness::default();
        for (shrinker, &[slope_variance, scale_variance]) in shrinkers.iter().zip(variances.as_chunks().0) {
            let is_uncertain = |variance: f64| 2.0 * unit_chi_square * variance > MAX_DETERMINED_VARIANCE;
            let squared_scale = evaluator.term_state(&result.evaluation, shrinker.term).scale.powi(2);
            let has_uncertain_scale = shrinker.traits.has_scale && is_uncertain(scale_variance / squared_scale);
            let has_uncertain_slope = shrinker.traits.needs_slope && is_uncertain(slope_variance);
            if has_uncertain_scale && shrinker.shrink(result, scale_limit, Shrinker::reduce_scale)? {
                divergence.scale = true;
            } else if has_uncertain_slope && shrinker.shrink(result, slope_limit, Shrinker::reduce_slope)? {
                divergence.slope = true;
            }
        }
        if result.evaluation.value >= initial_value - tolerance.scale * unit_chi_square {
            break;
        }
        let unconstrained = evaluator.minimize(result.evaluation.point.clone(), evaluator.fine_criteria())?;
        *result = result.clone().chain(unconstrained);
    }
    Ok(divergence)
}

struct Shrinker<'a, E> {
    evaluator: &'a E,
    term: usize,
    traits: TermTraits,
}

/// The best fit with one size divided by a factor, or `None` if that size would be an ordinary one.
type Reduction<'a, E, D> = fn(&Shrinker<'a, E>, &Evaluation<D>, f64) -> Result<Option<Evaluation<D>>>;

impl<'a, E: Evaluator> Shrinker<'a, E> {
    /// Applies `reduce` while the value stays below `max_value`, and returns whether the size had diverged. It had not
    /// if no step succeeds, or if the steps reach an ordinary size.
    ///
    /// The size may be hundreds of orders of magnitude too large, so the exponent doubles until a step fails.
    fn shrink(
        &self,
        result: &mut OptimizationResult<E::Details>,
        max_value: f64,
        reduce: Reduction<'a, E, E::Details>,
    ) -> Result<bool> {
        let mut has_moved = false;
        let mut growth = 2;
        let mut exponent = 1;
        for _ in 0..MAX_STEPS {
            match reduce(self, &result.evaluation, SHRINK_FACTOR.powi(exponent))? {
                Some(reduced) if reduced.value <= max_value => {
                    result.evaluation = reduced;
                    result.termination = Termination::Converged;
                    has_moved = true;
                    exponent *= growth;
                }
                _ if exponent > 1 => {
                    growth = 1;
                    exponent /= 2;
                }
                Some(_) => break,
                None => return Ok(false),
            }
        }
        Ok(has_moved)
    }

    fn reduce_scale(&self, at: &Evaluation<E::Details>, factor: f64) -> Result<Option<Evaluation<E::Details>>> {
        let state = self.evaluator.term_state(at, self.term);
        let scale = state.scale / factor;
        if scale.abs() < MIN_SCALE {
            return Ok(None);
        }
        // The tangent of the profile, in the logarithms of the scale and the length. It is exact in an exponential tail.
        let mut is_free = state.is_free;
        is_free[SCALE] = false;
        let lost_output = state.block.column(SCALE).map(|entry| entry * state.scale * factor.ln());
        let tangent = state.block.solve(is_free, lost_output).map(|step| step.unwrap_or(0.0));

        let mean_output = state.scale * state.block.mean_value();
        let evaluate_change = |stretch: f64, shift: f64| {
            let change = TermChange { stretch, shift, scale, offset_shift: 0.0 };
            let changed = self.evaluate_change(at, change)?;
            let offset_shift = mean_output - scale * self.evaluator.term_state(&changed, self.term).block.mean_value();
            if offset_shift.is_finite() {
                self.evaluate_change(at, TermChange { offset_shift, ..change })
            } else {
                Ok(changed)
            }
        };
        let along_tangent = evaluate_change(tangent[LENGTH].exp(), tangent[INTERCEPT])?;
        let unshifted = evaluate_change(1.0, 0.0)?;
        let start = if along_tangent.value < unshifted.value { along_tangent } else { unshifted };
        let mut reduced = self.minimize_holding(start.point, SCALE)?;
        reject_if_blocked(self.evaluator.term_state(&reduced, self.term).scale / state.scale, &mut reduced);
        Ok(Some(reduced))
    }

    fn reduce_slope(&self, at: &Evaluation<E::Details>, factor: f64) -> Result<Option<Evaluation<E::Details>>> {
        let state = self.evaluator.term_state(at, self.term);
        if state.length / factor < MIN_RELATIVE_LENGTH * self.traits.feature_width {
            return Ok(None);
        }
        let start = self.evaluator.change_term(&at.point, self.term, state.steepen(factor.recip()));
        let mut reduced = self.minimize_holding(start, LENGTH)?;
        reject_if_blocked(self.evaluator.term_state(&reduced, self.term).length / state.length, &mut reduced);
        Ok(Some(reduced))
    }

    fn evaluate_change(&self, at: &Evaluation<E::Details>, change: TermChange) -> Result<Evaluation<E::Details>> {
        self.evaluator.evaluate(self.evaluator.change_term(&at.point, self.term, change))
    }

    fn minimize_holding(&self, start: Vec<f64>, unknown: usize) -> Result<Evaluation<E::Details>> {
        /// The accuracy of a point on the profile, as a χ².
        const ACCURACY: f64 = 1e-4;
        let criteria = StoppingCriteria::with_tolerance(ACCURACY / self.evaluator.context().source.observation_count());
        Ok(self.evaluator.minimize_holding(start, self.term, unknown, criteria)?.evaluation)
    }
}

/// Makes a step fail if a bound or a tie kept the size from falling. `ratio` is the new size over the old one.
fn reject_if_blocked<D>(ratio: f64, reduced: &mut Evaluation<D>) {
    if ratio.abs() > SHRINK_FACTOR.sqrt().recip() {
        reduced.value = f64::INFINITY;
    }
}
