//! Exact fits for a link with one turning point, such as GELU.
//!
//! Without noise, a row's linear predictor is one of two roots of its target. It must also be linear in the inputs.
//! Douglas-Rachford reflections find the intersection of those two sets, as in phase retrieval. They are relaxed as in
//! Luke's RAAR (2005), or a row with close roots would need many iterations to switch branches.

use std::hint::select_unpredictable;
use std::ops::Range;

use oneuron_kernels::Real;

use super::white::{PassOutput, WhitenedInputs};
use crate::evaluator::IndexEvaluator;
use crate::math::vector::{dot, find_min_max};
use crate::{Activation, Result};

/// Roots are found within `ROOT_RADIUS` of the turning point, by `BISECTION_STEPS` bisections.
const ROOT_RADIUS: f64 = 1024.0;
const BISECTION_STEPS: usize = 60;
/// The assumed error of the targets, relative to their root mean square: in the search, and in the refinement.
const COARSE_TOLERANCE: f64 = 1e-6;
const FINE_TOLERANCE: f64 = 1e-14;
/// The start is the midpoint of a row's roots, moved away from the turning point by this fraction of its distance.
const START_BIAS: f64 = 1e-6;
/// A target is noisy if it is outside the link's range by more than this fraction of the targets' root mean square.
const NOISE_THRESHOLD: f64 = 1e-4;
/// The search stops when the root mean square distance between the sets is below this.
const DISTANCE_TOLERANCE: f64 = 1e-4;
/// RAAR's β: in the search, where 0.9 would trap a fifth of GPT-2's neurons, and in the refinement.
const SEARCH_RELAXATION: f64 = 0.98;
const REFINEMENT_RELAXATION: f64 = 0.8;
/// A row takes a few iterations to switch branches, and GPT-2's neurons need about 60.
const MIN_ITERATIONS: usize = 8;
const MAX_ITERATIONS: usize = 400;
/// The refinement stops when an iteration leaves more than this fraction of the distance.
const STALL_RATIO: f64 = 0.97;

/// The iteration state of one target.
struct RaarState {
    /// For each row, the lower and upper intervals of predictors that give its target. A single interval is repeated.
    roots: Vec<[[f64; 2]; 2]>,
    /// The reflected vector. Its projection onto `roots` converges to the linear predictor.
    iterate: Vec<f64>,
    /// The coefficients and the intercept, and the distance of their linear predictor from that projection.
    point: Vec<f64>,
    distance: f64,
}

/// For each of `targets`, a point that fits it almost exactly, if one is found.
pub(super) fn invert_link(
    whitened: &WhitenedInputs,
    evaluator: &IndexEvaluator,
    targets: &[&[f64]],
) -> Result<Vec<Option<Vec<f64>>>> {
    let link = evaluator.activation;
    let &[turning_point] = &link.shape().turning_points[..] else { return Ok(Vec::new()) };
    let initialize = |values: &&[f64]| {
        let roots = find_roots(link, turning_point, values, COARSE_TOLERANCE)?;
        // Start between the roots, biased to the far one. From the near one, most of GPT-2's neurons fail.
        let midpoints = roots.iter().map(|[lower, upper]| lower[1].midpoint(upper[0]));
        let iterate = midpoints.map(|midpoint| midpoint + START_BIAS * (midpoint - turning_point)).collect();
        let point = evaluator.build_plain_point(&vec![0.0; whitened.width], 0.0);
        Some(RaarState { roots, iterate, point, distance: f64::INFINITY })
    };
    let mut states: Vec<Option<RaarState>> = targets.iter().map(initialize).collect();
    run_raar(whitened, &whitened.single, evaluator, &mut states, SEARCH_RELAXATION, |_, distance| {
        distance < DISTANCE_TOLERANCE
    })?;

    for (state, values) in states.iter_mut().zip(targets) {
        *state = state.take().filter(|it| it.distance < DISTANCE_TOLERANCE).and_then(|coarse| {
            let iterate = coarse
                .roots
                .iter()
                .zip(coarse.iterate)
                .map(|(roots, iterate)| project_onto_roots(roots, iterate))
                .collect();
            Some(RaarState {
                roots: find_roots(link, turning_point, values, FINE_TOLERANCE)?,
                iterate,
                distance: f64::INFINITY,
                ..coarse
            })
        });
    }
    run_raar(whitened, &whitened.double, evaluator, &mut states, REFINEMENT_RELAXATION, |previous, distance| {
        distance >= STALL_RATIO * previous
    })?;
    Ok(states.into_iter().map(|state| Some(state?.point)).collect())
}

/// Iterates each of `states` until `should_stop(previous_distance, distance)`.
fn run_raar<T: Real>(
    whitened: &WhitenedInputs,
    inputs: &[T],
    evaluator: &IndexEvaluator,
    states: &mut [Option<RaarState>],
    relaxation: f64,
    should_stop: impl Fn(f64, f64) -> bool,
) -> Result<()> {
    let d = whitened.width;
    let row_count = evaluator.row_count();
    let mut active: Vec<&mut RaarState> = states.iter_mut().flatten().collect();
    for iteration in 0..MAX_ITERATIONS {
        if active.is_empty() {
            break;
        }
        let points: Vec<Vec<f64>> = active.iter().map(|it| it.point.clone()).collect();
        let mut totals = vec![[0.0; 2]; active.len()];
        let reflect_scores = |k: usize, rows: Range<usize>, scores: &mut [T]| {
            let RaarState { roots, iterate, .. } = &mut *active[k];
            let [squares, sum] = &mut totals[k];
            for ((roots, iterate), score) in roots[rows.clone()].iter().zip(&mut iterate[rows]).zip(scores) {
                if iteration > 0 {
                    let root = project_onto_roots(roots, *iterate);
                    let gap = (*score).into() + points[k][d] - root;
                    *iterate = root + relaxation * (*iterate + gap - root);
                    *squares += gap * gap;
                }
                let reflected = 2.0 * project_onto_roots(roots, *iterate) - *iterate;
                *score = T::narrow(reflected);
                *sum += reflected;
            }
        };
        let sums = whitened.run_pass(inputs, &points, PassOutput::Gradients, evaluator.runner, reflect_scores)?;

        // The columns are whitened, so these means are the linear fit to the reflected predictor.
        let mut results = sums.chunks(d).zip(totals);
        active.retain_mut(|state| {
            let Some((sums, [squares, sum])) = results.next() else { return false };
            let weights: Vec<f64> = sums.iter().map(|&sum| sum.into() / row_count).collect();
            state.point =
                evaluator.build_plain_point(&weights, if evaluator.free.intercept { sum / row_count } else { 0.0 });
            let previous = std::mem::replace(&mut state.distance, (squares / row_count).sqrt());
            iteration < MIN_ITERATIONS || !should_stop(previous, state.distance)
        });
    }
    Ok(())
}

#[inline]
fn project_onto_roots([lower, upper]: &[[f64; 2]; 2], predictor: f64) -> f64 {
    let is_lower = 2.0 * predictor < lower[1] + upper[0];
    let [low, high] = *select_unpredictable(is_lower, lower, upper);
    predictor.max(low).min(high)
}

/// The intervals on each side of `turning_point` where `link` is within the relative `tolerance` of each target. `None`
/// if `targets` are noisy.
fn find_roots(link: &Activation, turning_point: f64, targets: &[f64], tolerance: f64) -> Option<Vec<[[f64; 2]; 2]>> {
    let target_rms = (dot(targets, targets) / targets.len() as f64).sqrt();
    let ends = link.values(&[turning_point - ROOT_RADIUS, turning_point, turning_point + ROOT_RADIUS]);
    let ranges = [find_min_max([ends[0], ends[1]]), find_min_max([ends[1], ends[2]])];
    let range_distances = |y: f64| ranges.map(|[low, high]| (low - y).max(y - high).max(0.0));
    let is_in_range =
        |&y: &f64| y.is_finite() && range_distances(y).iter().any(|&distance| distance <= NOISE_THRESHOLD * target_rms);
    if !targets.iter().all(is_in_range) {
        return None;
    }

    let margin = tolerance * target_rms;
    // The link has the same outward slope sign on both sides of `turning_point`, so one bisection rule serves both.
    let slope_sign = (ends[2] - ends[1]).signum();
    let brackets = [-ROOT_RADIUS, ROOT_RADIUS].map(|radius| {
        [-margin, margin].map(|shift| {
            let mut positions = vec![turning_point + 0.5 * radius; targets.len()];
            let mut step = 0.25 * radius;
            for _ in 0..BISECTION_STEPS {
                let values = link.values(&positions);
                for ((position, value), y) in positions.iter_mut().zip(values).zip(targets) {
                    *position += if slope_sign * (value - y) < shift { step } else { -step };
                }
                step *= 0.5;
            }
            positions
        })
    });
    let select_roots = |(row, &y): (usize, &f64)| {
        let [lower, upper] = brackets.each_ref().map(|[inner, outer]| find_min_max([inner[row], outer[row]]));
        match range_distances(y) {
            [below, above] if below > above + margin => [upper; 2],
            [below, above] if above > below + margin => [lower; 2],
            _ => [lower, upper],
        }
    };
    Some(targets.iter().enumerate().map(select_roots).collect())
}
