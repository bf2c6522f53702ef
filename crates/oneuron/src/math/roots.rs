//! Roots of a function that is evaluated many points at a time.

/// A point where a function changes sign.
#[derive(Clone, Copy)]
pub(crate) struct Root {
    pub position: f64,
    pub is_increasing: bool,
}

/// The sign changes of `f` along an ascending `grid`, to rounding. Values within `tolerance` of 0 have no sign.
pub(crate) fn find_roots_on_grid(f: impl Fn(&[f64]) -> Vec<f64>, grid: &[f64], tolerance: f64) -> Vec<Root> {
    let (mut brackets, mut last) = (Vec::new(), None);
    for (&z, value) in grid.iter().zip(f(grid)) {
        if value.is_nan() {
            last = None;
        } else if value.abs() > tolerance {
            match last.replace((z, value > 0.0)) {
                Some((before, true)) if value < 0.0 => brackets.push([z, before]),
                Some((before, false)) if value > 0.0 => brackets.push([before, z]),
                _ => {}
            }
        }
    }
    let roots = bisect(f, brackets.clone());
    roots
        .into_iter()
        .zip(brackets)
        .map(|(x, [negative, positive])| Root { position: x, is_increasing: negative < positive })
        .collect()
}

/// One root for each bracket `[negative end, positive end]`.
pub(crate) fn bisect(f: impl Fn(&[f64]) -> Vec<f64>, mut brackets: Vec<[f64; 2]>) -> Vec<f64> {
    // Splitting at 0 when possible finds that common root exactly.
    let middle = |&[a, b]: &[f64; 2]| if a * b < 0.0 { 0.0 } else { a.midpoint(b) };
    let mut middles: Vec<f64> = brackets.iter().map(middle).collect();
    for _ in 0..64 {
        if brackets.iter().zip(&middles).all(|(bracket, middle)| bracket.contains(middle)) {
            break;
        }
        for ((bracket, &z), value) in brackets.iter_mut().zip(&middles).zip(f(&middles)) {
            match value {
                0.0 => *bracket = [z, z],
                _ => bracket[usize::from(value > 0.0)] = z,
            }
        }
        middles = brackets.iter().map(middle).collect();
    }
    middles
}

/// The root of `f` between `bracket_ends`, by the Illinois method. `None` unless `f` changes sign there.
pub(crate) fn find_root(f: impl Fn(f64) -> f64, bracket_ends: [f64; 2]) -> Option<f64> {
    let [mut old, mut new] = bracket_ends.map(|x| [x, f(x)]);
    if old[1] == 0.0 || old[1].signum() != -new[1].signum() && new[1] != 0.0 {
        return (old[1] == 0.0).then_some(old[0]);
    }
    for _ in 0..100 {
        if new[1] == 0.0 || (new[0] - old[0]).abs() <= 1e-13 * new[0].abs() {
            break;
        }
        let x = (old[0] * new[1] - new[0] * old[1]) / (new[1] - old[1]);
        let next = [x, Some(f(x)).filter(|value| !value.is_nan())?];
        // Halving the value at a retained endpoint prevents stagnation.
        old = if next[1].signum() == new[1].signum() { [old[0], 0.5 * old[1]] } else { new };
        new = next;
    }
    Some(new[0])
}
