//! How many rows a known link needs, on Gaussian inputs in high dimension.
//!
//! The linear predictor is z ~ N(0, 1), and y = σ(z) + noise. With α = n/d, message passing takes the squared overlap q to
//! α·F/(1 + α·F), where F(q) is the information that y adds to an estimate ω of z (Barbier and others, 2019). So q is
//! reached once α exceeds α(q) = q/((1 − q)·F(q)) there and at every smaller q. No efficient method is known to do better.

mod branches;
mod outcomes;

use oneuron_kernels::hermite_sums;

use crate::Activation;
use crate::math::minimum::minimize_scalar;
use crate::math::vector::sum;
use branches::Z_LIMIT;
use outcomes::{Link, Outcome};

/// The highest generative exponent that is sought.
const MAX_ORDER: usize = 12;
/// A λ² below this is lost in the error of its integral.
const RESOLUTION: f64 = 1e-12;
/// After orders that vanish by cancellation, the first λ² exceeds this. A smaller one has merely crossed `RESOLUTION`.
const MIN_LEADING_TERM: f64 = 1e-6;
/// A link with more branches than this oscillates too fast to be analysed.
const MAX_BRANCHES: usize = 400;
/// The curve is sampled at intervals of `LOG_ODDS_STEP` in log(q/(1 − q)), within ±`MAX_LOG_ODDS`.
const MAX_LOG_ODDS: f64 = 7.0;
const LOG_ODDS_STEP: f64 = 0.5;

/// A link with its noise.
pub(crate) struct Channel {
    outcomes: Vec<Outcome>,
    /// λₖ² = E[(E[hₖ(z) | y])²], from k = 0.
    pub spectrum: Vec<f64>,
    /// The least k ≥ 1 with λₖ ≠ 0, or `None` if that is below resolution.
    pub exponent: Option<usize>,
    /// The limit of α(q) at q = 1.
    limit: f64,
    /// The greatest log-odds of q that the outcomes resolve.
    max_log_odds: f64,
}

fn to_log_odds(overlap: f64) -> f64 {
    (overlap * overlap / ((1.0 - overlap) * (1.0 + overlap))).ln()
}

/// The overlap √q at these log-odds of q.
fn to_overlap(log_odds: f64) -> f64 {
    (1.0 + (-log_odds).exp()).sqrt().recip()
}

impl Channel {
    /// The channel of a link that is defined everywhere. With noise, it is valid for overlaps up to `max_overlap`.
    pub fn new(activation: &Activation, is_even: bool, noise_sd: f64, max_overlap: f64) -> Option<Self> {
        let link = Link::new(activation, is_even);
        if link.branch_count() > MAX_BRANCHES {
            return None;
        }
        let max_log_odds =
            if noise_sd > 0.0 { to_log_odds(max_overlap).clamp(0.0, MAX_LOG_ODDS) } else { MAX_LOG_ODDS };
        let resolution = (-0.5 * max_log_odds).exp();
        // Normal noise makes no order vanish, and the noiseless outcomes preserve a cancellation to more digits.
        let mut outcomes = link.compute_outcomes(0.0, resolution);
        let exact = compute_spectrum(&outcomes);
        let first = (1..=MAX_ORDER).find(|&k| exact[k] > RESOLUTION);
        let exponent = first.filter(|&k| k == 1 + usize::from(is_even) || exact[k] > MIN_LEADING_TERM);
        if noise_sd > 0.0 {
            outcomes = link.compute_outcomes(noise_sd, resolution);
        }
        let zero_unresolved = |(exact, value): (&f64, f64)| if *exact > RESOLUTION { value } else { 0.0 };
        let spectrum = exact.iter().zip(compute_spectrum(&outcomes)).map(zero_unresolved).collect();
        let limit = if noise_sd > 0.0 { f64::INFINITY } else { link.compute_non_flat_probability().recip() };
        Some(Self { outcomes, spectrum, exponent, limit, max_log_odds })
    }

    /// The n/d from which some overlap can be reached (Mondelli and Montanari, 2018).
    pub fn weak_ratio(&self) -> f64 {
        match self.exponent {
            Some(1) => 0.0,
            Some(2) => 0.5 / self.spectrum[2],
            _ => f64::INFINITY,
        }
    }

    /// Increasing overlaps, each with the n/d that reaches it.
    pub fn compute_curve(&self) -> Curve<'_> {
        let count = if self.weak_ratio().is_finite() {
            ((MAX_LOG_ODDS + self.max_log_odds) / LOG_ODDS_STEP) as usize + 1
        } else {
            0
        };
        let grid = (0..count).map(|k| k as f64 * LOG_ODDS_STEP - MAX_LOG_ODDS);
        let mut points: Vec<[f64; 2]> = grid.map(|log_odds| [log_odds, self.compute_ratio(log_odds)]).collect();
        // Refines each local maximum, which lies between the grid points.
        for k in 1..count.saturating_sub(1) {
            if points[k - 1][1] < points[k][1] && points[k][1] > points[k + 1][1] {
                let [log_odds, negated_ratio] = minimize_scalar(
                    |log_odds| -self.compute_ratio(log_odds),
                    points[k - 1..=k + 1].iter().map(|it| it[0]),
                    5,
                );
                points[k] = [log_odds, -negated_ratio];
            }
        }
        let mut max_ratio = self.weak_ratio();
        for [_, ratio] in &mut points {
            max_ratio = max_ratio.max(*ratio);
            *ratio = max_ratio;
        }
        Curve { channel: self, points }
    }

    /// α(q), at these log-odds of q.
    fn compute_ratio(&self, log_odds: f64) -> f64 {
        log_odds.exp() / self.compute_information(log_odds)
    }

    /// F(q) = E[(E[z | y, ω] − ω)²]/(1 − q)², where ω = q·t, and t is z blurred by normal noise of variance (1 − q)/q.
    ///
    /// The integral over t is by the trapezoidal rule, in which each z contributes only to the nodes near it.
    fn compute_information(&self, log_odds: f64) -> f64 {
        /// The spacing of the nodes for a `blur` of 1, and the number on each side of z that its kernel covers.
        const SPACING: f64 = 0.5;
        const KERNEL_RADIUS: usize = 11;
        let q = to_overlap(log_odds).powi(2);
        let blur = (-0.5 * log_odds).exp();
        let step = SPACING * blur;
        let middle = (Z_LIMIT / step) as usize + KERNEL_RADIUS + 1;
        let mut sums = vec![[0.0; 2]; 2 * middle + 2];
        let nodes_near = |z: f64| {
            let nearest = (z / step + middle as f64).round() as usize;
            nearest - KERNEL_RADIUS..=nearest + KERNEL_RADIUS
        };
        let decay = (-SPACING * SPACING).exp();
        let mut total = 0.0;
        for Outcome { nodes, masses } in &self.outcomes {
            if let ([z], [mass]) = (&nodes[..], &masses[..]) {
                total += mass * (1.0 - q) * ((1.0 - q) * z * z + q);
                continue;
            }
            for (&z, &mass) in nodes.iter().zip(masses) {
                let first = (*nodes_near(z).start() as f64 - middle as f64) * step;
                let distance = (first - z) / blur;
                // The normal density at even steps, by the ratios of its neighbours.
                let mut weight = mass * SPACING * crate::math::normal::normal_density(distance);
                let mut factor = (-SPACING * (distance + 0.5 * SPACING)).exp();
                let mut error = z - q * first;
                for [probability, moment] in &mut sums[nodes_near(z)] {
                    *probability += weight;
                    *moment += weight * error;
                    weight *= factor;
                    factor *= decay;
                    error -= q * step;
                }
            }
            for &z in nodes {
                for sum in sums[nodes_near(z)].iter_mut().filter(|[probability, _]| *probability > 0.0) {
                    total += sum[1] * sum[1] / sum[0];
                    *sum = [0.0; 2];
                }
            }
        }
        total / (1.0 - q).powi(2)
    }
}

fn compute_spectrum(outcomes: &[Outcome]) -> Vec<f64> {
    let mut spectrum = vec![0.0; MAX_ORDER + 1];
    for Outcome { nodes, masses } in outcomes {
        let probability = sum(masses);
        let moments = hermite_sums(nodes, masses, MAX_ORDER);
        spectrum.iter_mut().zip(moments).for_each(|(total, moment)| *total += moment * moment / probability);
    }
    spectrum
}

/// The n/d that each overlap needs. It is infinite where no multiple of d is enough.
pub(crate) struct Curve<'a> {
    channel: &'a Channel,
    /// The log-odds of q, and the greatest α up to there.
    points: Vec<[f64; 2]>,
}

impl Curve<'_> {
    /// Each overlap with its ratio.
    pub fn points(&self) -> impl Iterator<Item = [f64; 2]> {
        self.points.iter().map(|&[log_odds, ratio]| [to_overlap(log_odds), ratio])
    }

    /// The n/d that reaches an overlap below 1. It is NaN for one too near 1 to be resolved.
    pub fn ratio_for(&self, overlap: f64) -> f64 {
        let log_odds = to_log_odds(overlap);
        let before =
            self.points.iter().rfind(|point| point[0] <= log_odds).map_or(self.channel.weak_ratio(), |point| point[1]);
        match before {
            f64::INFINITY => before,
            _ if log_odds <= self.channel.max_log_odds + 1e-9 => before.max(self.channel.compute_ratio(log_odds)),
            _ if self.channel.limit.is_finite() => self.perfect_ratio(),
            _ => f64::NAN,
        }
    }

    /// The n/d that recovers the weights exactly.
    pub fn perfect_ratio(&self) -> f64 {
        self.points.last().map_or(f64::INFINITY, |point| point[1]).max(self.channel.limit)
    }
}
