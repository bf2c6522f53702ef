//! Ranks and medians.

use statrs::distribution::{ContinuousCDF, Normal};

/// The indices that sort `values` in ascending order.
///
/// Each index is packed into the low bits of its value, which sorts several times faster than pairs do. So values that
/// differ only in those bits keep their input order.
pub(crate) fn argsort(values: &[f64]) -> Vec<usize> {
    let mask = values.len().next_power_of_two() as u64 - 1;
    let key = |(index, value): (usize, &f64)| {
        let bits = (value + 0.0).to_bits();
        let ordered_bits = if value.is_sign_negative() && *value != 0.0 { !bits } else { bits | 1 << 63 };
        ordered_bits & !mask | index as u64
    };
    let mut keys: Vec<u64> = values.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| (key & mask) as usize).collect()
}

/// The quantiles that `count` ordered normal draws are expected at, by van der Waerden's rule.
pub(crate) fn normal_quantiles(count: usize) -> Vec<f64> {
    let mut quantiles = vec![0.0; count];
    for k in 0..count / 2 {
        quantiles[k] = Normal::standard().inverse_cdf((k + 1) as f64 / (count + 1) as f64);
        quantiles[count - 1 - k] = -quantiles[k];
    }
    quantiles
}

/// Each value replaced by the entry of `scale` at its rank. Equal values share the mean of their entries.
pub(crate) fn map_by_rank(values: &[f64], scale: &[f64]) -> Vec<f64> {
    let mut replaced = vec![0.0; values.len()];
    let mut rank = 0;
    for ties in argsort(values).chunk_by(|&i, &j| values[i] == values[j]) {
        let entries = &scale[rank..rank + ties.len()];
        let tied_mean = if let [only] = entries { *only } else { entries.iter().sum::<f64>() / ties.len() as f64 };
        for &index in ties {
            replaced[index] = tied_mean;
        }
        rank += ties.len();
    }
    replaced
}

/// Spearman's correlation.
pub(crate) fn rank_correlation(a: &[f64], b: &[f64]) -> f64 {
    let ranks: Vec<f64> = (0..a.len()).map(|rank| rank as f64).collect();
    super::vector::correlation(&map_by_rank(a, &ranks), &map_by_rank(b, &ranks))
}

/// The median of some `(value, weight)`, as if each value occurred `weight` times.
pub(crate) fn median(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let pairs: Vec<(f64, f64)> = pairs.into_iter().filter(|pair| pair.1 > 0.0).collect();
    let half = 0.5 * pairs.iter().map(|pair| pair.1).sum::<f64>();
    quantile(pairs, half).unwrap_or(f64::NAN)
}

/// How often each distinct value occurs.
pub(crate) fn count_ties(values: &[f64]) -> Vec<usize> {
    argsort(values).chunk_by(|&i, &j| values[i] == values[j]).map(<[usize]>::len).collect()
}

/// The value at cumulative `weight`, or the midpoint of two values if `weight` falls exactly between them.
pub(crate) fn quantile(mut pairs: Vec<(f64, f64)>, weight: f64) -> Option<f64> {
    let by_value = |a: &(f64, f64), b: &(f64, f64)| a.0.total_cmp(&b.0);
    // Sums of weights are rounded, and must not make the result depend on their unit.
    let tolerance = 1e-12 * weight;
    let mut weight_below = 0.0;
    let mut rest = &mut pairs[..];
    let mut min_above = None;
    while !rest.is_empty() {
        let middle = rest.len() / 2;
        let (lower, &mut (value, pivot_weight), upper) = rest.select_nth_unstable_by(middle, by_value);
        let weight_before_pivot = weight_below + lower.iter().map(|pair| pair.1).sum::<f64>();
        if !lower.is_empty() && weight_before_pivot >= weight - tolerance {
            min_above = Some(value);
            rest = lower;
        } else if weight_before_pivot + pivot_weight < weight - tolerance {
            weight_below = weight_before_pivot + pivot_weight;
            rest = upper;
        } else if weight_before_pivot + pivot_weight > weight + tolerance {
            return Some(value);
        } else {
            let next = upper.iter().map(|pair| pair.0).min_by(f64::total_cmp).or(min_above)?;
            return Some(value.midpoint(next));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::build_proptest_config;

    #[test]
    fn ties_share_a_rank() {
        let values = [3.0, -1e300, 0.0, -0.0, -2.5, 3.0, 1e-300];
        assert_eq!(map_by_rank(&values, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), [5.5, 0.0, 2.5, 2.5, 1.0, 5.5, 4.0]);
        assert!((normal_quantiles(39)[38] - 1.959_963_984_540_054).abs() < 1e-12);
    }

    proptest! {
        #![proptest_config(build_proptest_config(200))]

        #[test]
        fn a_weighted_median_is_that_of_the_repeats(pairs in prop::collection::vec((-9..9, 1..4_usize), 1..40)) {
            let mut repeats: Vec<i32> = pairs.iter().flat_map(|&(value, count)| vec![value; count]).collect();
            repeats.sort();
            let expected = f64::from(repeats[repeats.len() / 2] + repeats[(repeats.len() - 1) / 2]) / 2.0;
            let actual = median(pairs.iter().map(|&(value, count)| (f64::from(value), 0.1 * count as f64)));
            prop_assert_eq!(actual, expected);
        }
    }
}
