//! The minima that the search has reached, and how often.

use std::ops::RangeInclusive;

use crate::math::vector::{add_scaled, dot};

const MAX_MINIMA: usize = 4;
/// Two minima are equal if ‖difference of predictions‖² is at most this fraction of the smaller ‖residuals‖².
const SAME_MINIMUM_TOLERANCE: f64 = 0.2;

struct Minimum {
    value: f64,
    residuals: Vec<f64>,
    /// The independent attempts that ended here.
    attempts: Vec<usize>,
}

/// A few distinct minima: the best, and then the lowest of the others.
#[derive(Default)]
pub(super) struct LocalMinima(Vec<Minimum>);

impl LocalMinima {
    pub fn record(&mut self, attempt: usize, value: f64, residuals: Vec<f64>, is_best: bool) {
        let is_same = |existing: &Minimum| {
            let difference = add_scaled(&existing.residuals, -1.0, &residuals);
            dot(&difference, &difference)
                <= SAME_MINIMUM_TOLERANCE
                    * dot(&existing.residuals, &existing.residuals).min(dot(&residuals, &residuals))
        };
        let existing = self.0.iter().position(is_same);
        let index = existing.unwrap_or(self.0.len());
        if existing.is_none() {
            self.0.push(Minimum { value, residuals, attempts: Vec::new() });
        } else if is_best {
            self.0[index].value = value;
            self.0[index].residuals = residuals;
        }
        self.0[index].attempts.push(attempt);
        self.0[index].attempts.dedup();
        if is_best {
            self.0.swap(0, index);
        }
        self.0[1..].sort_by(|a, b| a.value.total_cmp(&b.value));
        self.0.truncate(MAX_MINIMA);
    }

    /// How many independent attempts have reached the best minimum.
    pub fn count_best_attempts(&self) -> usize {
        self.0.first().map_or(0, |best| best.attempts.len())
    }

    /// Whether all these attempts ended in one minimum.
    pub fn all_agree(&self, attempts: RangeInclusive<usize>) -> bool {
        self.0.iter().any(|minimum| attempts.clone().all(|attempt| minimum.attempts.contains(&attempt)))
    }

    /// The ratio of the second-best minimum's value to the best value.
    pub fn compute_second_best_ratio(&self) -> Option<f64> {
        self.0.first_chunk().map(|[best, next]| next.value / best.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_attempt_once_for_the_best_minimum() {
        let mut minima = LocalMinima::default();
        minima.record(1, 4.0, vec![2.0, 0.0], true);
        minima.record(1, 4.1, vec![2.0, 0.1], false);
        minima.record(2, 1.0, vec![0.0, 1.0], true);
        assert_eq!((minima.count_best_attempts(), minima.compute_second_best_ratio()), (1, Some(4.0)));
        minima.record(3, 1.1, vec![0.1, 1.0], false);
        assert_eq!(minima.count_best_attempts(), 2);
        assert!(minima.all_agree(2..=3) && !minima.all_agree(1..=3));
    }
}
