//! Adaptive sampling of a curve for plotting.

use super::vector::find_min_max;

/// The maximum deviation of a curve from its chords, as a fraction of its height: under half a pixel.
const TOLERANCE: f64 = 1e-3;
const MAX_HALVINGS: usize = 8;

/// Refines the ascending `grid` where `f` has high curvature, up to `max_points`. Returns the grid and `f` on it.
pub(crate) fn sample_adaptively(
    f: impl Fn(&[f64]) -> Vec<f64>,
    mut grid: Vec<f64>,
    max_points: usize,
) -> [Vec<f64>; 2] {
    let mut values = f(&grid);
    for _ in 0..MAX_HALVINGS {
        let [low, high] = find_min_max(values.iter().copied().filter(|value| value.is_finite()));
        // Halving a chord divides its deviation by 4.
        let exceeds_tolerance = |i: usize| {
            let fraction = (grid[i] - grid[i - 1]) / (grid[i + 1] - grid[i - 1]);
            (values[i] - values[i - 1] - fraction * (values[i + 1] - values[i - 1])).abs()
                > 4.0 * TOLERANCE * (high - low)
        };
        let needs_refinement =
            |&i: &usize| i > 0 && exceeds_tolerance(i) || i + 2 < grid.len() && exceeds_tolerance(i + 1);
        let midpoints: Vec<f64> =
            (0..grid.len() - 1).filter(needs_refinement).map(|i| grid[i].midpoint(grid[i + 1])).collect();
        if midpoints.is_empty() || grid.len() + midpoints.len() > max_points {
            break;
        }
        let midpoint_values = f(&midpoints);
        let mut points: Vec<(f64, f64)> =
            grid.into_iter().zip(values).chain(midpoints.into_iter().zip(midpoint_values)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        (grid, values) = points.into_iter().unzip();
    }
    [grid, values]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::vector::linspace;

    #[test]
    fn line_is_not_refined_and_peak_is_resolved() {
        let sample_curve = |f: fn(f64) -> f64| {
            sample_adaptively(|z| z.iter().copied().map(f).collect(), linspace(-1.0, 1.0, 21).collect(), 999)
        };
        assert_eq!(sample_curve(|z| 3.0 * z)[0].len(), 21);
        let [grid, values] = sample_curve(|z| 1.0 / (1.0 + (100.0 * (z - 0.033)).powi(2)));
        assert!(grid.len() < 150 && find_min_max(values)[1] > 0.997);
    }
}
