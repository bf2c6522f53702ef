//! The local minima of the risk off the sphere. Each is a root of the gradient, and not just a low cell of a grid.

use super::plane::{Plane, PlaneMinimum};
use crate::math::roots::{find_root, find_roots_on_grid};
use crate::math::vector::{geomspace, linspace};
use crate::theory::population::{Population, Shell};

/// Minima crowd towards 0 as an activation oscillates faster, and towards w* as its features narrow.
fn distances(farthest: f64) -> Vec<f64> {
    let near = || geomspace(1e-4, 0.015, 6);
    let steps = linspace(0.02, farthest, (farthest / 0.02) as usize);
    let mut all: Vec<f64> =
        steps.chain(near()).chain(near().flat_map(|gap| [1.0 - gap, 1.0 + gap])).chain([1e-30]).collect();
    all.sort_by(f64::total_cmp);
    all
}

/// Every minimum that is found, the best fit included. Those `known` on the line through w* are examined too.
pub(super) fn minima(population: &Population, plane: &Plane, known: &[f64]) -> Vec<PlaneMinimum> {
    let mut minima = on_the_line(population, plane.norm[plane.norm.len() - 1], known);
    minima.extend(off_the_line(population, plane));
    minima.extend(at_zero(population));
    minima
}

/// A minimum of r(β) is one of the risk if that also curves upwards across the line, where its curvature is B/β.
fn on_the_line(population: &Population, farthest: f64, known: &[f64]) -> Vec<PlaneMinimum> {
    let slack = 1e-13 * population.curvature[0];
    let distances = distances(farthest);
    let mut places = known.to_vec();
    for side in [1.0, -1.0] {
        let outward = |distance: f64| side * population.line_values(side * distance)[1];
        let values =
            distances.iter().map(|&distance| (distance, outward(distance))).filter(|(_, value)| value.abs() > slack);
        let values: Vec<(f64, f64)> = values.collect();
        let rises = values.array_windows().filter(|[before, after]| before.1 < 0.0 && after.1 > 0.0);
        let found: Vec<f64> =
            rises.filter_map(|[before, after]| Some(side * find_root(outward, [before.0, after.0])?)).collect();
        places.extend(
            found.into_iter().filter(|beta| known.iter().all(|other| (beta - other).abs() > 1e-6 * beta.abs())),
        );
    }
    let is_stable = |&beta: &f64| {
        let [alignment] = population.expect(beta, |_, [_, slope], [_, other]| [slope * other]);
        alignment.or_zero() * beta > 0.0
    };
    let minimum =
        |beta: f64| PlaneMinimum { norm: beta.abs(), overlap: beta.signum(), risk: population.line_values(beta)[0] };
    places.into_iter().filter(is_stable).map(minimum).collect()
}

/// At each norm, the risk has valleys where B falls through 0. A minimum is where D rises through 0 along one.
fn off_the_line(population: &Population, plane: &Plane) -> Vec<PlaneMinimum> {
    /// A valley may move this far in overlap between neighbouring norms.
    const NEAR: f64 = 0.35;
    let has_valleys = |speeds: &Vec<f64>| speeds.iter().skip_while(|&&speed| speed <= 0.0).any(|&speed| speed < 0.0);
    let is_worth_a_look =
        |i: usize| plane.overlap_speed[i.saturating_sub(1)..=(i + 1).min(plane.norm.len() - 1)].iter().any(has_valleys);
    let nearest = |s: f64, to: f64| {
        let all = valleys(&population.shell(s), &plane.overlap).into_iter();
        all.filter(|valley| (valley.overlap - to).abs() < NEAR)
            .min_by(|a, b| (a.overlap - to).abs().total_cmp(&(b.overlap - to).abs()))
    };
    let mut minima = Vec::new();
    for i in (0..plane.norm.len() - 1).filter(|&i| is_worth_a_look(i)) {
        let ends = [plane.norm[i].max(1e-3), plane.norm[i + 1]];
        for start in
            valleys(&population.shell(ends[0]), &plane.overlap).into_iter().filter(|valley| valley.radial < 0.0)
        {
            let Some(norm) = find_root(|s| nearest(s, start.overlap).map_or(f64::NAN, |valley| valley.radial), ends)
            else {
                continue;
            };
            let Some(Valley { overlap, .. }) = nearest(norm, start.overlap) else { continue };
            // A jump from one valley to another also changes the sign of D.
            let at = population.shell(norm).at(overlap);
            let is_new =
                minima.iter().all(|old: &PlaneMinimum| (old.norm - norm).abs() + (old.overlap - overlap).abs() > 1e-6);
            if is_new && at.radial.hypot(at.alignment.value) < 1e-6 * population.curvature[0] {
                minima.push(PlaneMinimum { norm, overlap, risk: at.risk });
            }
        }
    }
    minima
}

struct Valley {
    overlap: f64,
    /// D there, or 0 if it is lost in rounding.
    radial: f64,
}

fn valleys(shell: &Shell, overlaps: &[f64]) -> Vec<Valley> {
    let alignment = |a: &f64| shell.roughly_at(*a).alignment.or_zero();
    let falls = find_roots_on_grid(|a| a.iter().map(alignment).collect(), overlaps, 0.0)
        .into_iter()
        .filter(|root| !root.is_increasing);
    let valley = |overlap: f64| {
        let radial = shell.roughly_at(overlap).radial;
        Valley { overlap, radial: if radial.abs() > 1e-12 * shell.size { radial } else { 0.0 } }
    };
    falls.filter(|root| shell.has_series_at(root.position, 1e-8)).map(|root| valley(root.position)).collect()
}

/// w = 0 is a minimum if the risk rises from it in every direction.
fn at_zero(population: &Population) -> Option<PlaneMinimum> {
    let rises = |norm: f64| {
        let shell = population.shell(norm);
        linspace(-1.0, 1.0, 21).all(|a| shell.roughly_at(a).radial > 1e-13 * shell.size)
    };
    (rises(1e-3) && rises(1e-9)).then(|| PlaneMinimum { norm: 0.0, overlap: 0.0, risk: population.line_values(0.0)[0] })
}
