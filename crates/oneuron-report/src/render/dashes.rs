//! Dashed curves as separate strokes, since kuva's pixels know dashes only on straight lines.

use kuva::render::render::{Primitive, Scene};

/// The length of a dash, and that of a dash with its gap.
const DASH: f64 = 8.0;
const PERIOD: f64 = 13.0;

pub(super) fn cut(scene: &mut Scene) {
    let strokes = |element: Primitive| match element {
        Primitive::PolyLine { points, stroke, stroke_width, stroke_dasharray: Some(_) } => {
            let solid =
                |points| Primitive::PolyLine { points, stroke: stroke.clone(), stroke_width, stroke_dasharray: None };
            dashes(&points).into_iter().map(solid).collect()
        }
        other => vec![other],
    };
    scene.elements = std::mem::take(&mut scene.elements).into_iter().flat_map(strokes).collect();
}

fn dashes(points: &[(f64, f64)]) -> Vec<Vec<(f64, f64)>> {
    /// A segment that is longer lies far outside the picture.
    const LONGEST: f64 = 1e5;
    let mut dashes: Vec<Vec<(f64, f64)>> = Vec::new();
    let mut travelled = 0.0;
    for &[from, to] in points.array_windows() {
        let length = (to.0 - from.0).hypot(to.1 - from.1);
        if !(f64::MIN_POSITIVE..LONGEST).contains(&length) {
            continue;
        }
        let at = |distance: f64| {
            let share = ((distance - travelled) / length).clamp(0.0, 1.0);
            (from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1))
        };
        for number in (travelled / PERIOD) as usize..=((travelled + length) / PERIOD) as usize {
            let start = number as f64 * PERIOD;
            if start + DASH > travelled {
                dashes.resize(dashes.len().max(number + 1), Vec::new());
                dashes[number].extend([at(start), at(start + DASH)]);
            }
        }
        travelled += length;
    }
    dashes.iter_mut().for_each(Vec::dedup);
    dashes.retain(|dash| dash.len() > 1);
    dashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dashes_go_round_corners() {
        let found = dashes(&[(0.0, 0.0), (16.0, 0.0), (16.0, 8.0)]);
        assert_eq!(found, [vec![(0.0, 0.0), (8.0, 0.0)], vec![(13.0, 0.0), (16.0, 0.0), (16.0, 5.0)]]);
    }
}
