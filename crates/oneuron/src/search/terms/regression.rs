//! The best scale and offset of one more term, with the other terms projected out.

use super::profile::Profile;
use crate::math::vector::{add_multiple, scale_vector};
use crate::model::form::UNBOUNDED;

/// The mean is `(base + by_scale·s + by_offset·o)·σ + o`, with s and o in their ranges. All is standardised.
#[derive(Clone, Copy)]
pub(super) struct LinearConstraints {
    pub base: f64,
    pub by_scale: f64,
    pub by_offset: f64,
    pub s: [f64; 2],
    pub o: [f64; 2],
    /// Whether the factor on σ must not be negative.
    pub is_nonnegative: bool,
}

/// A target and a constant, each without its part in the span of some other vectors.
pub(super) struct Regression {
    /// The weights times the target, the constant, and each of an orthonormal basis of that span.
    pub vectors: Vec<Vec<f64>>,
    /// The mean products: of the target with itself, of the two, and of the constant with itself.
    pub target_square: f64,
    cross_product: f64,
    constant_square: f64,
    freedom: LinearConstraints,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    /// The mean squared residual.
    pub loss: f64,
    pub scale: f64,
    pub offset: f64,
}

impl Regression {
    /// With `has_free_offset`, the constant is projected out like the `others`.
    pub fn new(
        profile: &Profile,
        mut target: Vec<f64>,
        others: Vec<Vec<f64>>,
        has_free_offset: bool,
        freedom: LinearConstraints,
    ) -> Self {
        /// A vector with less than this fraction of its squared norm outside the basis is not added to it.
        const MIN_ORTHOGONAL_FRACTION: f64 = 1e-16;
        let mut constant = vec![1.0; target.len()];
        let mut basis = Vec::from_iter(has_free_offset.then(|| constant.clone()));
        let project_out = |vector: &mut Vec<f64>, basis: &[Vec<f64>]| {
            for basis_vector in basis {
                let projection = profile.compute_inner_product(vector, basis_vector);
                add_multiple(vector, -projection, basis_vector);
            }
        };
        for mut other in others {
            let initial_square = profile.compute_inner_product(&other, &other);
            project_out(&mut other, &basis);
            let residual_square = profile.compute_inner_product(&other, &other);
            basis.extend(
                (residual_square > MIN_ORTHOGONAL_FRACTION * initial_square)
                    .then(|| scale_vector(residual_square.sqrt().recip(), &other)),
            );
        }
        project_out(&mut target, &basis);
        if has_free_offset {
            constant.fill(0.0);
        } else {
            project_out(&mut constant, &basis);
        }
        let weighted = |vector: &Vec<f64>| {
            vector.iter().zip(&profile.bins.weights).map(|(value, weight)| value * weight).collect()
        };
        Self {
            target_square: profile.compute_inner_product(&target, &target),
            cross_product: profile.compute_inner_product(&target, &constant),
            constant_square: profile.compute_inner_product(&constant, &constant),
            vectors: [&target, &constant].into_iter().chain(&basis).map(weighted).collect(),
            freedom,
        }
    }

    /// Whether the scale may have any size and sign, and the offset takes no part.
    pub fn has_any_scale(&self) -> bool {
        self.freedom.s == UNBOUNDED && self.freedom.o[0] == self.freedom.o[1]
    }

    /// The line of a term that explains nothing.
    pub fn get_zero_scale_line(&self) -> Line {
        Line { loss: self.target_square, scale: 0.0, offset: 0_f64.clamp(self.freedom.o[0], self.freedom.o[1]) }
    }

    /// The best line for a curve `first + u`, given the mean of u² and then the sum of u along each of the vectors.
    #[inline]
    pub fn fit_line(&self, first: f64, sum: impl Fn(usize) -> f64) -> Option<Line> {
        let explained: f64 = (3..=self.vectors.len()).map(|k| sum(k).powi(2)).sum();
        let with_constant = sum(2) + first * self.constant_square;
        let with_target = sum(1) + first * self.cross_product;
        let square = sum(0) - explained + first * (sum(2) + with_constant);
        let LinearConstraints { base, by_scale, by_offset, s: scales, o: offsets, is_nonnegative } = self.freedom;
        // Far in a tail, or near a similar term, the remainder of a curve is rounding error.
        if scales[0] < scales[1] && square <= 1e-10 * sum(0) + 1e-14 * first * first + 1e-32 {
            return None;
        }

        let line = |s: f64, o: f64| {
            let scale = base + by_scale * s + by_offset * o;
            let scale_loss = scale * (scale * square + 2.0 * (o * with_constant - with_target));
            let loss = self.target_square + scale_loss + o * (o * self.constant_square - 2.0 * self.cross_product);
            (loss.is_finite() && !(is_nonnegative && scale < 0.0)).then_some(Line { loss, scale, offset: o })
        };
        let best_s = |o: f64| {
            let scale = (with_target - o * with_constant) / square;
            ((scale - base - by_offset * o) / by_scale).max(scales[0]).min(scales[1])
        };
        if offsets[0] == offsets[1] {
            return line(best_s(offsets[0]), offsets[0]);
        }
        // In a two-dimensional box, either s is at a bound, or o is its unconstrained optimum, clamped.
        let clamp_offset = |o: f64| o.max(offsets[0]).min(offsets[1]);
        let best_o = |s: f64| {
            let numerator = by_offset * with_target + self.cross_product
                - (base + by_scale * s) * (by_offset * square + with_constant);
            clamp_offset(numerator / (by_offset * (by_offset * square + 2.0 * with_constant) + self.constant_square))
        };
        let unconstrained_offset = (square * self.cross_product - with_constant * with_target)
            / (square * self.constant_square - with_constant.powi(2));
        let at_bounds = scales.into_iter().filter(|s| s.is_finite()).map(|s| line(s, best_o(s)));
        at_bounds
            .chain([line(best_s(clamp_offset(unconstrained_offset)), clamp_offset(unconstrained_offset))])
            .flatten()
            .min_by(|a, b| a.loss.total_cmp(&b.loss))
    }
}
