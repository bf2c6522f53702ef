//! The minimum of a quadratic in a box, by the primal active-set method.

use oneuron_kernels::Symmetric;

/// The step s that minimises ½·sᵀ·H·s − gradient·s while `point − s` stays within the `bounds`. `None` unless H is
/// positive definite.
pub(crate) fn compute_bounded_step(
    matrix: &Symmetric,
    gradient: &[f64],
    point: &[f64],
    bounds: &[[f64; 2]],
) -> Option<Vec<f64>> {
    let size = gradient.len();
    let mut unconstrained_step = gradient.to_vec();
    matrix.cholesky()?.solve(&mut unconstrained_step);
    if (0..size).all(|k| (bounds[k][0]..=bounds[k][1]).contains(&(point[k] - unconstrained_step[k]))) {
        return Some(unconstrained_step);
    }

    let step_range = |k: usize| [point[k] - bounds[k][1], point[k] - bounds[k][0]];
    let mut step = vec![0.0; size];
    // The gradient after the step. A bound is active while `residual` points out of the box.
    let mut residual = gradient.to_vec();
    let is_blocked = |k: usize, step: f64, residual: f64| {
        step <= step_range(k)[0] && residual <= 0.0 || step >= step_range(k)[1] && residual >= 0.0
    };
    let mut is_active: Vec<bool> = (0..size).map(|k| is_blocked(k, 0.0, residual[k])).collect();
    // Each iteration activates or releases one bound. Only rounding errors can cause cycling.
    for _ in 0..4 * size + 1 {
        let entry = |i: usize, j: usize| if is_active[i] || is_active[j] { f64::from(i == j) } else { matrix[(i, j)] };
        let mut change: Vec<f64> = (0..size).map(|k| if is_active[k] { 0.0 } else { residual[k] }).collect();
        Symmetric::from_fn(size, entry).cholesky()?.solve(&mut change);

        let step_limit = |k: usize| step_range(k)[usize::from(change[k] > 0.0)];
        let breakpoints = (0..size).filter(|&k| change[k] != 0.0).map(|k| ((step_limit(k) - step[k]) / change[k], k));
        let blocking = breakpoints.filter(|breakpoint| breakpoint.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
        let fraction = blocking.map_or(1.0, |(fraction, _)| fraction.max(0.0));
        (0..size).for_each(|k| step[k] += fraction * change[k]);
        if let Some((_, k)) = blocking {
            step[k] = step_limit(k);
            is_active[k] = true;
        } else if !is_active.contains(&true) {
            break;
        }
        for i in 0..size {
            residual[i] = gradient[i] - (0..size).map(|j| matrix[(i, j)] * step[j]).sum::<f64>();
        }
        if blocking.is_none() {
            let Some(k) = (0..size).find(|&k| is_active[k] && !is_blocked(k, step[k], residual[k])) else { break };
            is_active[k] = false;
        }
    }
    Some(step)
}

/// `point − step`, exactly on each of the `bounds` that it reaches.
pub(crate) fn apply_step(point: &[f64], step: &[f64], bounds: &[[f64; 2]]) -> Vec<f64> {
    let coordinate = |k: usize| match bounds.get(k) {
        Some(&[low, _]) if step[k] >= point[k] - low => low,
        Some(&[_, high]) if step[k] <= point[k] - high => high,
        _ => point[k] - step[k],
    };
    (0..point.len()).map(coordinate).collect()
}

/// The decrease of the quadratic model along `step`.
pub(crate) fn predict_decrease(matrix: &Symmetric, gradient: &[f64], step: &[f64]) -> f64 {
    let matrix_product = |i: usize| (0..step.len()).map(|j| matrix[(i, j)] * step[j]).sum::<f64>();
    (0..step.len()).map(|i| step[i] * (gradient[i] - 0.5 * matrix_product(i))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::{create_rng, sample_normal};

    #[test]
    fn step_satisfies_kkt_conditions() {
        for seed in 0..200 {
            let mut rng = create_rng(seed, 0);
            let size = 1 + seed as usize % 7;
            let mut sample_normal = |count: usize| Vec::from_iter((0..count).map(|_| sample_normal(&mut rng)));
            let mut matrix = Symmetric::zeros(size);
            matrix.add_gram(&sample_normal(size * (size + 1)), size);
            let gradient = sample_normal(size);
            let bounds: Vec<[f64; 2]> = sample_normal(size).iter().map(|it| [it.min(0.0), it.abs()]).collect();
            let point = vec![0.0; size];
            let step = compute_bounded_step(&matrix, &gradient, &point, &bounds).unwrap();
            for (i, coordinate) in apply_step(&point, &step, &bounds).into_iter().enumerate() {
                let residual = gradient[i] - (0..size).map(|j| matrix[(i, j)] * step[j]).sum::<f64>();
                assert!((bounds[i][0]..=bounds[i][1]).contains(&coordinate));
                assert!(residual < 1e-9 || coordinate == bounds[i][0], "seed {seed}");
                assert!(residual > -1e-9 || coordinate == bounds[i][1], "seed {seed}");
            }
        }
    }
}
