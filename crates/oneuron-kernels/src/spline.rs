//! A cubic spline, and how it goes on beyond its knots.

use serde::{Deserialize, Serialize};

use crate::knots::{Cubic, slope, value};
use crate::{Knots, Place};

/// A sum of cubic B-splines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts", into = "Parts")]
pub struct Spline {
    knots: Knots,
    coefficients: Vec<f64>,
    tails: [Tail; 2],
    /// The sum on each piece.
    cubics: Vec<Cubic>,
}

type Parts = (Knots, Vec<f64>, [Tail; 2]);

/// Beyond an end, a spline follows its tangent for a distance, and then levels off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tail {
    /// How far it follows the tangent.
    pub straight: f64,
    /// A further distance u counts as u/√(1 + u²/fade²).
    pub fade: f64,
}

impl Tail {
    /// The tail that never levels off.
    pub const TANGENT: Self = Self { straight: f64::MAX, fade: 1.0 };

    /// What a `distance` beyond the end counts as, with its two derivatives.
    fn jet(self, distance: f64) -> [f64; 3] {
        if distance <= self.straight {
            return [distance, 1.0, 0.0];
        }
        let run = ((distance - self.straight) / self.fade).min(1e50);
        let share = (1.0 + run * run).sqrt().recip();
        [self.straight + self.fade * run * share, share.powi(3), -3.0 * run * share.powi(5) / self.fade]
    }
}

impl Spline {
    /// `None` unless there is a coefficient for each B-spline, and the tails' lengths are positive.
    pub fn new(knots: Knots, coefficients: Vec<f64>, tails: [Tail; 2]) -> Option<Self> {
        let is_sound = |tail: &Tail| tail.straight >= 0.0 && tail.fade > 0.0;
        if coefficients.len() != knots.dimension() || !tails.iter().all(is_sound) {
            return None;
        }
        let cubics = knots.pieces.iter().map(|piece| {
            // The B-splines sum to 1, so a shared level need not cost the higher powers any digits.
            let level = coefficients[piece.first + 1];
            let term = |k: usize, power: usize| (coefficients[piece.first + k] - level) * piece.basis[k][power];
            let mut cubic = [0, 1, 2, 3].map(|power| term(0, power) + term(2, power) + term(3, power));
            cubic[0] += level;
            cubic
        });
        Some(Self { cubics: cubics.collect(), knots, coefficients, tails })
    }

    /// The knots.
    pub fn knots(&self) -> &Knots {
        &self.knots
    }

    /// The factor on each B-spline.
    pub fn coefficients(&self) -> &[f64] {
        &self.coefficients
    }

    /// The tail below the first knot, and that above the last.
    pub fn tails(&self) -> [Tail; 2] {
        self.tails
    }

    /// The same curve as a function of `stretch·z + shift`, or `None` if rounding then merges two knots.
    pub fn moved(&self, stretch: f64, shift: f64) -> Option<Self> {
        let mut places: Vec<f64> = self.knots.places().iter().map(|z| stretch * z + shift).collect();
        let mut coefficients = self.coefficients.clone();
        let stretched = |length: f64| (length * stretch.abs()).min(f64::MAX);
        let mut tails = self.tails.map(|tail| Tail { straight: stretched(tail.straight), fade: stretched(tail.fade) });
        if stretch < 0.0 {
            places.reverse();
            coefficients.reverse();
            tails.reverse();
        }
        Self::new(Knots::new(places)?, coefficients, tails)
    }

    /// The value and two derivatives.
    #[inline(always)]
    pub fn jet(&self, z: f64) -> [f64; 3] {
        self.locate(z).1
    }

    /// The place whose B-splines give the value at `z`, and the value with two derivatives.
    #[inline(always)]
    pub fn locate(&self, z: f64) -> (Place, [f64; 3]) {
        let place @ Place { piece, t } = self.knots.locate(z);
        if piece == 0 || piece + 1 == self.cubics.len() {
            return self.in_tail(piece, z);
        }
        let cubic = self.cubics[piece];
        let density = self.knots.pieces[piece].density;
        let bend = 2.0 * cubic[2] + 6.0 * cubic[3] * t;
        (place, [value(cubic, t), slope(cubic, t) * density, bend * density * density])
    }

    #[cold]
    fn in_tail(&self, piece: usize, z: f64) -> (Place, [f64; 3]) {
        if z.is_nan() {
            return (Place { piece, t: z }, [z; 3]);
        }
        let side = usize::from(piece > 0);
        let outward = [-1.0, 1.0][side];
        let [distance, pace, bend] = self.tails[side].jet(outward * (z - self.knots.ends()[side]));
        let density = self.knots.pieces[piece].density;
        let [level, rise, ..] = self.cubics[piece];
        let t = outward * distance * density;
        (Place { piece, t }, [level + rise * t, rise * density * pace, outward * rise * density * bend])
    }
}

impl TryFrom<Parts> for Spline {
    type Error = &'static str;

    fn try_from((knots, coefficients, tails): Parts) -> Result<Self, Self::Error> {
        Self::new(knots, coefficients, tails).ok_or("the coefficients or the tails do not suit the knots")
    }
}

impl From<Spline> for Parts {
    fn from(spline: Spline) -> Self {
        (spline.knots, spline.coefficients, spline.tails)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// z³ from −1 to 2. Its B-spline coefficients at knots h apart are z³ − h²·z.
    fn cube() -> Spline {
        let knots = Knots::new((-2..=4).map(|k| 0.5 * f64::from(k)).collect()).unwrap();
        let coefficients = (-3..=5).map(|k| 0.5 * f64::from(k)).map(|z| z * z * z - 0.25 * z).collect();
        Spline::new(knots, coefficients, [Tail { straight: 0.0, fade: 0.3 }, Tail { straight: 0.5, fade: 0.2 }])
            .unwrap()
    }

    #[test]
    fn a_cubic_is_reproduced_inside_and_levels_off_smoothly_outside() {
        let cube = cube();
        for z in [-1.0, -0.3, 0.5, 1.99_f64] {
            let wanted = [z.powi(3), 3.0 * z * z, 6.0 * z];
            assert!(cube.jet(z).iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-13), "{z}");
        }
        for (z, k) in [(-1.4, 0), (-1.4, 1), (2.0, 0), (2.5, 0), (2.7, 0), (2.7, 1)] {
            assert!(((cube.jet(z + 1e-7)[k] - cube.jet(z - 1e-7)[k]) / 2e-7 - cube.jet(z)[k + 1]).abs() < 1e-5);
        }
        assert!((cube.jet(2.4)[0] - (8.0 + 12.0 * 0.4)).abs() < 1e-12);
        assert!((cube.jet(1e300)[0] - (8.0 + 12.0 * 0.7)).abs() < 1e-12);
    }

    #[test]
    fn a_moved_spline_is_the_same_curve() {
        let mirrored = cube().moved(-3.0, 1.0).unwrap();
        for z in [-9.0, -0.3, 1.2, 2.3, 5.0] {
            assert!((mirrored.jet(1.0 - 3.0 * z)[0] - cube().jet(z)[0]).abs() < 1e-12);
        }
    }
}
