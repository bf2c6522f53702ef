//! The cubic B-splines on some knots, and least squares on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Banded;

/// The coefficients of 1, t, t² and t³.
pub(crate) type Cubic = [f64; 4];

/// Rising knots, with their B-splines: three more than there are intervals. Clones are cheap.
///
/// Three further knots stand beyond each end, at the spacing of the interval there. Beyond the ends themselves, every
/// B-spline follows its tangent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>", into = "Vec<f64>")]
pub struct Knots {
    places: Arc<[f64]>,
    /// What lies before the first knot, each interval, and what lies after the last knot.
    pub(crate) pieces: Arc<[Piece]>,
}

/// A stretch on which each B-spline is one polynomial in t = (z − origin)·density.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Piece {
    origin: f64,
    pub density: f64,
    /// The first of the four B-splines that are not zero here.
    pub first: usize,
    pub basis: [Cubic; 4],
}

/// Where a number lies among the knots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub(crate) piece: usize,
    pub(crate) t: f64,
}

impl Knots {
    /// `None` unless there are two or more, and each is finitely far above the one before.
    pub fn new(places: Vec<f64>) -> Option<Self> {
        let is_interval = |[low, high]: &[f64; 2]| (1e-300..1e300).contains(&(high - low));
        if places.len() < 2 || !places.array_windows().all(is_interval) {
            return None;
        }
        let last = places.len() - 2;
        let mut pieces = Vec::with_capacity(last + 3);
        pieces.push(Piece::between(&places, 0).tangent(0.0, places[0]));
        pieces.extend((0..=last).map(|interval| Piece::between(&places, interval)));
        pieces.push(pieces[last + 1].tangent(1.0, places[last + 1]));
        Some(Self { places: places.into(), pieces: pieces.into() })
    }

    /// The knots themselves.
    pub fn places(&self) -> &[f64] {
        &self.places
    }

    /// The first knot and the last.
    pub fn ends(&self) -> [f64; 2] {
        [self.places[0], self.places[self.intervals()]]
    }

    /// The number of intervals.
    pub fn intervals(&self) -> usize {
        self.places.len() - 1
    }

    /// The number of B-splines.
    pub fn dimension(&self) -> usize {
        self.intervals() + 3
    }

    /// The distance from the place that coefficient `k` stands for to that of the next (Greville's abscissae).
    pub fn step(&self, k: usize) -> f64 {
        (-2..=0).map(|shift| width(&self.places, k as isize + shift)).sum::<f64>() / 3.0
    }

    /// The same over the mean length of an interval.
    pub fn relative_step(&self, k: usize) -> f64 {
        let [first, last] = self.ends();
        self.step(k) * self.intervals() as f64 / (last - first)
    }

    /// Where `z` lies.
    #[inline(always)]
    pub fn locate(&self, z: f64) -> Place {
        let piece = self.places.partition_point(|&knot| knot <= z);
        let Piece { origin, density, .. } = self.pieces[piece];
        Place { piece, t: (z - origin) * density }
    }

    /// The first of the four B-splines that are not zero at a place, and their values.
    #[inline(always)]
    pub fn basis(&self, place: Place) -> (usize, [f64; 4]) {
        let piece = &self.pieces[place.piece];
        (piece.first, piece.basis.map(|cubic| value(cubic, place.t)))
    }
}

impl TryFrom<Vec<f64>> for Knots {
    type Error = &'static str;

    fn try_from(places: Vec<f64>) -> Result<Self, Self::Error> {
        Self::new(places).ok_or("the knots do not rise")
    }
}

impl From<Knots> for Vec<f64> {
    fn from(knots: Knots) -> Self {
        knots.places.to_vec()
    }
}

/// The length of interval `k`. Those beyond the ends repeat the nearest.
fn width(places: &[f64], k: isize) -> f64 {
    let k = k.clamp(0, places.len() as isize - 2) as usize;
    places[k + 1] - places[k]
}

#[inline(always)]
pub(crate) fn value(c: Cubic, t: f64) -> f64 {
    (c[0] + c[1] * t) + (c[2] + c[3] * t) * (t * t)
}

#[inline(always)]
pub(crate) fn slope(c: Cubic, t: f64) -> f64 {
    c[1] + (2.0 * c[2] + 3.0 * c[3] * t) * t
}

impl Piece {
    /// The recurrence of Cox and de Boor, on polynomials in t.
    fn between(places: &[f64], interval: usize) -> Self {
        let density = width(places, interval as isize).recip();
        let relative = |shift: isize| width(places, interval as isize + shift) * density;
        // The knots at or before the interval's start, and at or after its end, the nearest first.
        let before = [0.0, -relative(-1), -relative(-1) - relative(-2)];
        let after = [1.0, 1.0 + relative(1), 1.0 + relative(1) + relative(2)];
        let mut basis = [[1.0, 0.0, 0.0, 0.0], [0.0; 4], [0.0; 4], [0.0; 4]];
        for degree in 1..=3 {
            let mut raised = [[0.0; 4]; 4];
            for k in 0..degree {
                let low = before[degree - 1 - k];
                let high = after[k];
                for power in 0..degree {
                    let share = basis[k][power] / (high - low);
                    raised[k][power] += high * share;
                    raised[k][power + 1] -= share;
                    raised[k + 1][power] -= low * share;
                    raised[k + 1][power + 1] += share;
                }
            }
            basis = raised;
        }
        Self { origin: places[interval], density, first: interval, basis }
    }

    /// The tangents at `t`, which is where z = `origin`.
    fn tangent(self, t: f64, origin: f64) -> Self {
        let basis = self.basis.map(|cubic| [value(cubic, t), slope(cubic, t), 0.0, 0.0]);
        Self { origin, basis, ..self }
    }
}

/// For each piece, Σ weight·tᵏ up to k = 6 and then Σ response·tᵏ up to k = 3: all that least squares needs of the rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PowerSums(Vec<[f64; 11]>);

impl PowerSums {
    /// The sums of no rows.
    pub fn zeros(knots: &Knots) -> Self {
        Self(vec![[0.0; 11]; knots.pieces.len()])
    }

    /// Takes in a row.
    #[inline(always)]
    pub fn add_row(&mut self, Place { piece, t }: Place, weight: f64, response: f64) {
        let square = t * t;
        let cube = square * t;
        let powers = [1.0, t, square, cube, square * square, square * cube, cube * cube];
        let sums = &mut self.0[piece];
        for k in 0..7 {
            sums[k] += weight * powers[k];
        }
        for k in 0..4 {
            sums[7 + k] += response * powers[k];
        }
    }

    /// Takes in the sums of further rows.
    pub fn add(&mut self, other: &Self) {
        for (sum, term) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *sum += term;
        }
    }

    /// Σ weight·b·bᵀ and Σ response·b, where b holds the B-splines at a row.
    pub fn normal_equations(&self, knots: &Knots) -> (Banded, Vec<f64>) {
        let mut gram = Banded::zeros(knots.dimension());
        let mut right = vec![0.0; knots.dimension()];
        let dot = |c: Cubic, sums: &[f64]| (c[0] * sums[0] + c[1] * sums[1]) + (c[2] * sums[2] + c[3] * sums[3]);
        for (Piece { first, basis, .. }, sums) in knots.pieces.iter().zip(&self.0) {
            for k in 0..4 {
                right[first + k] += dot(basis[k], &sums[7..]);
                let weighted = [0, 1, 2, 3].map(|power| dot(basis[k], &sums[power..]));
                for l in k..4 {
                    gram.0[first + k][l - k] += dot(basis[l], &weighted);
                }
            }
        }
        (gram, right)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNEVEN: [f64; 6] = [-1.0, -0.9, 0.3, 0.4, 2.0, 7.0];

    /// B-spline `k` by its definition.
    fn b_spline(knots: &[f64], k: usize, degree: usize, z: f64) -> f64 {
        if degree == 0 {
            return f64::from((knots[k]..knots[k + 1]).contains(&z));
        }
        let rise = |k: usize| (z - knots[k]) / (knots[k + degree] - knots[k]);
        rise(k) * b_spline(knots, k, degree - 1, z) + (1.0 - rise(k + 1)) * b_spline(knots, k + 1, degree - 1, z)
    }

    #[test]
    fn the_basis_meets_its_definition() {
        let knots = Knots::new(UNEVEN.into()).unwrap();
        let extended = [&[-1.3, -1.2, -1.1], &UNEVEN[..], &[12.0, 17.0, 22.0]].concat();
        for z in [-1.0, -0.95, 0.0, 0.3, 0.35, 1.0, 6.0, 7.0] {
            let (first, values) = knots.basis(knots.locate(z));
            assert!((0..4).all(|k| (values[k] - b_spline(&extended, first + k, 3, z)).abs() < 1e-13), "{z}");
        }
        assert!(Knots::new(vec![0.0, 1.0, 1.0]).is_none() && Knots::new(vec![0.0, f64::NAN]).is_none());
    }

    #[test]
    fn power_sums_give_the_plain_normal_equations() {
        let knots = Knots::new(UNEVEN.into()).unwrap();
        let mut sums = PowerSums::zeros(&knots);
        let mut gram = Banded::zeros(knots.dimension());
        let mut right = vec![0.0; knots.dimension()];
        for z in (0..200).map(|i| -1.5 + 0.05 * f64::from(i)) {
            let place = knots.locate(z);
            let (first, basis) = knots.basis(place);
            sums.add_row(place, 2.0 + z.sin(), z.cos());
            gram.add_outer(first, 2.0 + z.sin(), basis);
            (0..4).for_each(|k| right[first + k] += z.cos() * basis[k]);
        }
        let found = sums.normal_equations(&knots);
        let agree = |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-10);
        assert!(agree(found.0.0.as_flattened(), gram.0.as_flattened()) && agree(&found.1, &right));
    }
}
