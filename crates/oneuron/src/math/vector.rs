//! Arithmetic on plain slices.

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Separate partial sums let the compiler use vectors.
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|k| sums[k] += a[k] * b[k]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub(crate) fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

pub(crate) fn sum(a: &[f64]) -> f64 {
    let (chunks, rest) = a.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for terms in chunks {
        (0..8).for_each(|k| sums[k] += terms[k]);
    }
    sums.iter().chain(rest).sum()
}

pub(crate) fn mean(a: &[f64]) -> f64 {
    sum(a) / a.len() as f64
}

/// `a` minus its mean.
pub(crate) fn subtract_mean(a: &[f64]) -> Vec<f64> {
    let centre = mean(a);
    a.iter().map(|a| a - centre).collect()
}

/// `sum += factor·term`.
pub(crate) fn add_multiple(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

/// `start + factor·step`.
pub(crate) fn add_scaled(start: &[f64], factor: f64, step: &[f64]) -> Vec<f64> {
    start.iter().zip(step).map(|(start, step)| start + factor * step).collect()
}

pub(crate) fn scale_vector(factor: f64, a: &[f64]) -> Vec<f64> {
    a.iter().map(|a| factor * a).collect()
}

/// The entries of `a` at `indices`.
pub(crate) fn gather_entries<T: Copy>(a: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| a[index]).collect()
}

/// `a` with zeros after it, up to the length that the kernels take.
pub(crate) fn pad_with_zeros(a: &[f64]) -> Vec<f64> {
    let mut padded = a.to_vec();
    padded.resize(oneuron_kernels::padded(a.len()), 0.0);
    padded
}

/// `a` scaled to norm 1, or `None` if its norm is zero, subnormal or not finite.
pub(crate) fn normalize_vector(a: &[f64]) -> Option<Vec<f64>> {
    norm(a).is_normal().then(|| scale_vector(norm(a).recip(), a))
}

pub(crate) fn all_finite(a: &[f64]) -> bool {
    a.iter().all(|a| a.is_finite())
}

/// `count` evenly spaced numbers from `first` to `last`.
pub(crate) fn linspace(first: f64, last: f64, count: usize) -> impl DoubleEndedIterator<Item = f64> + Clone {
    let steps = count.saturating_sub(1).max(1) as f64;
    (0..count).map(move |k| (first * (steps - k as f64) + last * k as f64) / steps)
}

/// `count` numbers in constant ratio from `first` to `last`.
pub(crate) fn geomspace(first: f64, last: f64, count: usize) -> impl DoubleEndedIterator<Item = f64> + Clone {
    linspace(first.ln(), last.ln(), count).map(f64::exp)
}

/// The minimum and the maximum of `values`.
pub(crate) fn find_min_max(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    values.into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

/// The mean of `values`, each counted by its weight.
pub(crate) fn weighted_mean(values: &[f64], weights: &[f64]) -> f64 {
    dot(values, weights) / sum(weights)
}

/// Pearson's correlation, or 0 if either does not vary.
pub(crate) fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let a = subtract_mean(a);
    let b = subtract_mean(b);
    let correlation = dot(&a, &b) / (norm(&a) * norm(&b));
    if correlation.is_finite() { correlation } else { 0.0 }
}

/// The skewness and the excess kurtosis. Both are 0 for a normal distribution.
pub(crate) fn skewness_and_kurtosis(values: &[f64]) -> [f64; 2] {
    let deviations = subtract_mean(values);
    let squares: Vec<f64> = deviations.iter().map(|deviation| deviation * deviation).collect();
    let count = values.len() as f64;
    let variance = mean(&squares);
    [dot(&squares, &deviations) / count / variance.powf(1.5), dot(&squares, &squares) / count / variance.powi(2) - 3.0]
}

/// The norm of a vector whose squares might overflow or underflow.
pub(crate) fn safe_norm(a: &[f64]) -> f64 {
    let largest = a.iter().fold(0.0, |largest, entry| entry.abs().max(largest));
    if largest > 0.0 { largest * norm(&scale_vector(largest.recip(), a)) } else { 0.0 }
}
