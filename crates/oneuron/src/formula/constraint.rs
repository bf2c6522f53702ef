//! Shape constraints on a learned link, as bounds on the differences of its B-spline coefficients.

use oneuron_kernels::Knots;
use strum::IntoEnumIterator;

/// The shape constraint on a learned link. Each has the name of its activation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Constraint {
    #[default]
    #[strum(serialize = "spline")]
    Free,
    /// Increasing. A decreasing link is the same model with its coefficients w negated.
    Monotone,
    Convex,
    Concave,
}

impl Constraint {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::iter().find(|constraint| constraint.name().eq_ignore_ascii_case(name))
    }

    /// Whether it constrains the second derivative.
    pub fn constrains_curvature(self) -> bool {
        matches!(self, Self::Convex | Self::Concave)
    }

    /// Increment `k` of `coefficients`. n coefficients have n − 1 increments, which determine them up to a constant.
    ///
    /// It is the difference from the first coefficient if the link is free, the difference from the previous one if it
    /// is monotone, and otherwise the change in the slope of the control polygon.
    pub fn compute_increment(self, knots: &Knots, coefficients: &[f64], k: usize) -> f64 {
        let slope = |k: usize| (coefficients[k + 1] - coefficients[k]) / knots.relative_step(k);
        match self {
            Self::Free => coefficients[k + 1] - coefficients[0],
            Self::Monotone => coefficients[k + 1] - coefficients[k],
            Self::Convex | Self::Concave => slope(k) - k.checked_sub(1).map_or(0.0, slope),
        }
    }

    /// The coefficients that have these increments, and begin at 0.
    pub fn accumulate_increments(self, knots: &Knots, increments: &[f64]) -> Vec<f64> {
        let mut coefficients = vec![0.0];
        let mut slope = 0.0;
        for (k, increment) in increments.iter().enumerate() {
            slope += increment;
            coefficients.push(match self {
                Self::Free => *increment,
                Self::Monotone => coefficients[k] + increment,
                Self::Convex | Self::Concave => coefficients[k] + slope * knots.relative_step(k),
            });
        }
        coefficients
    }

    /// The values that increment `k` may have.
    pub fn range(self, k: usize) -> [f64; 2] {
        match (self, k) {
            (Self::Free, _) | (Self::Convex | Self::Concave, 0) => [f64::NEG_INFINITY, f64::INFINITY],
            (Self::Monotone | Self::Convex, _) => [0.0, f64::INFINITY],
            (Self::Concave, _) => [f64::NEG_INFINITY, 0.0],
        }
    }

    /// Whether a link with these `coefficients` decreases, though it is constrained to increase.
    pub fn must_be_mirrored(self, coefficients: &[f64]) -> bool {
        self == Self::Monotone && coefficients.last() < coefficients.first()
    }

    /// The `coefficients` with each increment clamped to its range. A monotone link keeps its direction.
    pub fn enforce(self, knots: &Knots, coefficients: &[f64]) -> Vec<f64> {
        if self == Self::Free {
            return coefficients.into();
        }
        let last = coefficients.len() - 1;
        let sign = if self.must_be_mirrored(coefficients) { -1.0 } else { 1.0 };
        let clamp_increment = |k: usize| {
            let [low, high] = self.range(k);
            sign * (sign * self.compute_increment(knots, coefficients, k)).clamp(low, high)
        };
        let offsets = self.accumulate_increments(knots, &Vec::from_iter((0..last).map(clamp_increment)));
        offsets.into_iter().map(|offset| coefficients[0] + offset).collect()
    }
}

#[cfg(test)]
mod tests {
    use oneuron_kernels::{Spline, Tail};

    use super::*;
    use crate::math::vector::linspace;
    use crate::testing::{TestRng, assert_close};

    #[test]
    fn increments_in_range_give_a_spline_of_that_shape_on_any_knots() {
        for (seed, constraint) in (0..40).zip(Constraint::iter().cycle()) {
            let mut rng = TestRng::new(seed);
            let mut positions = Vec::from_iter((0..7).map(|_| rng.lognormal()));
            positions.sort_by(f64::total_cmp);
            let knots = Knots::new(positions).unwrap();
            let random = Vec::from_iter((0..9).map(|k| f64::from(k) + 2.0 * rng.normal()));
            let coefficients = constraint.enforce(&knots, &random);
            assert_close(&constraint.enforce(&knots, &coefficients), &coefficients, 1e-9);

            let spline = Spline::new(knots, coefficients, [Tail::TANGENT; 2]).unwrap();
            let has_shape = |[_, slope, curvature]: [f64; 3]| match constraint {
                Constraint::Free => true,
                Constraint::Monotone => slope > -1e-9,
                Constraint::Convex => curvature > -1e-7,
                Constraint::Concave => curvature < 1e-7,
            };
            assert!(linspace(-1.0, 12.0, 2000).all(|z| has_shape(spline.jet(z))), "seed {seed}");
        }
    }
}
