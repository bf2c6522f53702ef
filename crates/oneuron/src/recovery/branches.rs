//! The intervals on which a link is monotone, and its inverse on each.

use crate::Activation;

/// Beyond this, the normal density is below 1e-14.
pub(super) const Z_LIMIT: f64 = 8.0;

pub(super) struct Branch {
    pub ends: [f64; 2],
    /// σ just inside each end.
    pub values: [f64; 2],
    pub is_flat: bool,
}

/// The branches of `link` from `start` to `Z_LIMIT`.
pub(super) fn find_branches(link: &Activation, start: f64) -> Vec<Branch> {
    let shape = link.shape();
    let mut cuts: Vec<f64> = shape.break_positions(|_| true).chain(shape.turning_points.iter().copied()).collect();
    cuts.retain(|&z| start + 1e-9 < z && z < Z_LIMIT - 1e-9);
    cuts.extend([start, Z_LIMIT]);
    cuts.sort_by(f64::total_cmp);
    cuts.dedup_by(|a, b| *a - *b < 1e-9);
    let branch = |&[low, high]: &[f64; 2]| {
        // An approximation locates its kinks inexactly, so flatness is tested at a margin from the ends.
        let margin = 1e-6 * (high - low);
        let inner = link.values(&[low.midpoint(high), low + margin, high - margin]);
        let is_flat = inner.iter().all(|value| (value - inner[0]).abs() <= link.error());
        let values = if is_flat { [inner[0]; 2] } else { [low + 1e-13, high - 1e-13].map(|z| link.jet(z)[0]) };
        Branch { ends: [low, high], values, is_flat }
    };
    cuts.array_windows().map(branch).collect()
}

impl Branch {
    /// The least and the greatest of its values.
    pub fn range(&self) -> [f64; 2] {
        [self.values[0].min(self.values[1]), self.values[0].max(self.values[1])]
    }

    pub fn contains_value(&self, value: f64) -> bool {
        let [minimum, maximum] = self.range();
        !self.is_flat && minimum < value && value < maximum
    }

    /// The preimage of each of `values`, by bisection, or the nearer end for a value outside the range.
    pub fn invert(&self, link: &Activation, values: &[f64]) -> Vec<f64> {
        let is_increasing = self.values[1] > self.values[0];
        let mut roots = vec![self.ends[0].midpoint(self.ends[1]); values.len()];
        let mut step = 0.25 * (self.ends[1] - self.ends[0]);
        for _ in 0..f64::MANTISSA_DIGITS {
            let actual = link.values(&roots);
            for ((root, actual), &target) in roots.iter_mut().zip(actual).zip(values) {
                *root += if (actual < target) == is_increasing { step } else { -step };
            }
            step *= 0.5;
        }
        roots
    }
}
