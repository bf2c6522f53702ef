//! How many rows are needed: by online SGD, and by the best efficient method that is known.

use serde::Serialize;

use super::AnalysisOptions;
use super::landscape::{Landscape, Path};
use crate::math::minimum::minimize_scalar;
use crate::math::vector::linspace;
use crate::recovery::Channel;

/// The curve under noise is drawn up to this overlap, unless a higher one is asked for.
const HIGHEST_DRAWN: f64 = 0.995;

/// The rows that Gaussian inputs need, if the link and the noise are known. A *ratio* is n/d for large d, and is `None`
/// where no multiple of d is enough.
#[derive(Clone, Debug, Serialize)]
pub struct Samples {
    /// The least k ≥ 1 with λₖ ≠ 0, or `None` if λ is below resolution. Efficient methods need about d^(k/2) rows.
    pub generative_exponent: Option<usize>,
    /// λₖ² = E[(E[hₖ(z) | y])²] from k = 0. One below resolution is 0.
    pub generative_spectrum: Vec<f64>,
    /// λ² at the generative exponent.
    pub lambda2: Option<f64>,
    /// The ratio from which some overlap can be reached.
    pub weak_recovery_ratio: Option<f64>,
    /// The ratio from which the weights can be recovered exactly, which noise never allows.
    pub recovery_ratio: Option<f64>,
    /// The ratio that reaches the overlap that was asked for.
    pub ratio_for_overlap: Option<f64>,
    /// Rising overlaps.
    pub recovery_overlaps: Vec<f64>,
    /// The ratio that reaches each.
    pub recovery_ratios: Vec<f64>,
    /// About the rows with which online SGD on the sphere takes the median successful start to that overlap.
    pub sgd_rows: Option<f64>,
    /// The constant step that needs the fewest.
    pub sgd_step: Option<f64>,
}

impl Samples {
    pub(super) fn of(landscape: &Landscape, options: &AnalysisOptions) -> Self {
        let teacher = landscape.population.teacher();
        let channel =
            Channel::new(&teacher.activation, teacher.is_even(), options.noise, options.overlap.max(HIGHEST_DRAWN));
        let curve = channel.as_ref().map(Channel::compute_curve);
        let finite = |ratio: Option<f64>| ratio.filter(|ratio| ratio.is_finite());
        let points = curve.iter().flat_map(|curve| curve.points());
        let (recovery_overlaps, recovery_ratios) = points.map(<(f64, f64)>::from).unzip();
        let online = Online::of(landscape, options.dim, options.noise, options.overlap);
        Self {
            generative_exponent: channel.as_ref().and_then(|channel| channel.exponent),
            generative_spectrum: channel.as_ref().map_or_default(|channel| channel.spectrum.clone()),
            lambda2: channel.as_ref().and_then(|channel| Some(channel.spectrum[channel.exponent?])),
            weak_recovery_ratio: finite(channel.as_ref().map(Channel::weak_ratio)),
            recovery_ratio: finite(curve.as_ref().map(|curve| curve.perfect_ratio())),
            ratio_for_overlap: finite(curve.as_ref().map(|curve| curve.ratio_for(options.overlap))),
            recovery_overlaps,
            recovery_ratios,
            sgd_rows: online.map(|online| online.rows),
            sgd_step: online.map(|online| online.step),
        }
    }
}

/// Online SGD on the sphere, with its best constant step.
#[derive(Clone, Copy)]
pub(crate) struct Online {
    pub rows: f64,
    pub step: f64,
}

impl Online {
    /// With step η, each row moves the overlap by η·f′(a)·(1 − a²) − η²·d·a·V(a)/2 on average, where d·V is the squared
    /// length of a row's gradient (Ben Arous, Gheissari and Jagannath, 2022). The second term is the price of renormalising.
    pub fn of(landscape: &Landscape, dim: usize, noise: f64, overlap: f64) -> Option<Self> {
        let population = landscape.population;
        let Path { rule, speeds, side } = landscape.path(landscape.start_behind(0.5, dim), overlap)?;
        if !population.jumps.is_empty() || rule.nodes.is_empty() {
            return None;
        }
        let variance = population.gradient_variance(noise);
        let price = |u: &f64| 0.5 * dim as f64 * u.sinh() * u.cosh() * variance(side * u.tanh());
        let prices: Vec<f64> = rule.nodes.iter().map(price).collect();
        let limits = speeds.iter().zip(&prices).filter(|(_, price)| **price > 0.0).map(|(speed, price)| speed / price);
        let longest = limits.fold(f64::INFINITY, f64::min);
        let rows = |step: f64| {
            let drifts = speeds.iter().zip(&prices).map(|(speed, price)| step * (speed - step * price));
            rule.weights.iter().zip(drifts).map(|(weight, drift)| weight / drift).sum()
        };
        let [step, rows] = minimize_scalar(rows, linspace(0.1 * longest, 0.9 * longest, 9), 10);
        (rows.is_normal() && rows > 0.0).then_some(Self { rows, step })
    }
}
