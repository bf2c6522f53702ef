//! The minimum of a function of one variable.

/// `[x, f(x)]` at the minimum over an ascending `grid`, refined between its neighbours by golden-section search.
pub(crate) fn minimize_scalar(
    f: impl Fn(f64) -> f64,
    grid: impl IntoIterator<Item = f64>,
    iterations: usize,
) -> [f64; 2] {
    let evaluate = |x: f64| [x, f(x)];
    let points: Vec<[f64; 2]> = grid.into_iter().map(evaluate).filter(|[_, value]| !value.is_nan()).collect();
    let Some(best_index) = (0..points.len()).min_by(|&i, &j| points[i][1].total_cmp(&points[j][1])) else {
        return [f64::NAN; 2];
    };
    let (mut best, mut bracket) = (
        points[best_index],
        [best_index.saturating_sub(1), (best_index + 1).min(points.len() - 1)].map(|k| points[k][0]),
    );
    for _ in 0..iterations {
        let wider = usize::from(bracket[1] - best[0] > best[0] - bracket[0]);
        let next = evaluate(best[0] + 0.381966 * (bracket[wider] - best[0]));
        if next[1] < best[1] {
            (bracket[1 - wider], best) = (best[0], next);
        } else {
            bracket[wider] = next[0];
        }
    }
    best
}

/// The argmin over an ascending `grid`, refined by parabolic interpolation at each of `spacings`.
///
/// For a smooth `f` this needs fewer evaluations than golden-section search, and the result varies smoothly with `f`.
pub(crate) fn minimize_smooth_scalar(f: impl Fn(f64) -> f64, grid: &[f64], spacings: &[f64]) -> f64 {
    let values = grid.iter().map(|&x| (x, f(x)));
    let mut argmin = values.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(f64::NAN, |point| point.0);
    for &spacing in spacings {
        let [left, middle, right] = [-spacing, 0.0, spacing].map(|shift| f(argmin + shift));
        let curvature = (left - 2.0 * middle + right).max(f64::MIN_POSITIVE);
        let step = 0.5 * (left - right) / curvature;
        if (left + middle + right).is_finite() {
            argmin = (argmin + spacing * step.clamp(-1.5, 1.5)).clamp(grid[0], grid[grid.len() - 1]);
        }
    }
    argmin
}
