//! How an index becomes a target, guessed from the distribution of the targets alone.
//!
//! Whatever the weights, the index of a row is about normal. So the targets' histogram says much about the length of the
//! weights, the intercept, the scale, the offset and the noise, before any direction is known.

use rand::RngExt;

use crate::Result;
use crate::evaluator::{Design, IndexEvaluator};
use crate::formula::grid::{Grid, get_max_learnable_spread};
use crate::math::normal::normal_density;
use crate::math::random::{Rng, sample_normal};
use crate::math::vector::{dot, linspace, mean, scale_vector, sum};

const BIN_COUNT: usize = 32;
/// The normal index is tabulated at `NODE_COUNT` nodes, within ±`TABLE_HALF_WIDTH` standard deviations.
const NODE_COUNT: usize = 193;
const TABLE_HALF_WIDTH: f64 = 4.5;
/// `SEED_COUNT` coarse guesses are kept, each with noise `SEED_NOISE` × the targets' spread.
const SEED_COUNT: usize = 24;
const SEED_NOISE: f64 = 0.1;
const SWEEPS_PER_COORDINATE: usize = 8;
/// Real indices are not quite normal, so no histogram counts for more rows than this.
const MAX_ROWS: f64 = 600.0;
const MIN_NOISE: f64 = 1e-10;

/// target = scale·σ(z) + offset + N(0, noise²), with z ~ N(mean, spread²).
#[derive(Clone, Copy, Debug)]
pub(super) struct Channel {
    pub spread: f64,
    pub mean: f64,
    pub scale: f64,
    pub offset: f64,
    pub noise: f64,
}

/// A channel in coordinates that the histogram determines almost independently.
#[derive(Clone, Copy)]
struct Guess {
    spread: f64,
    mean: f64,
    /// The signed standard deviation of scale·σ, and the mean target, where they are free.
    signal: f64,
    level: f64,
    noise: f64,
}

/// The channels that could have given the targets.
pub(super) struct Channels<'a> {
    evaluator: &'a IndexEvaluator<'a>,
    edges: Vec<f64>,
    counts: Vec<f64>,
    /// The squared length of the targets' linear fit, and their variance.
    linear: f64,
    variance: f64,
    max_spread: f64,
    /// Standard normal nodes and weights.
    quadrature: [Vec<f64>; 2],
    /// Coarse guesses with their log-likelihoods, the best first.
    seeds: Vec<(Guess, f64)>,
}

/// What a step of Metropolis's method changes.
#[derive(Clone, Copy)]
enum Coordinate {
    Spread,
    Noise,
    Mean,
    Signal,
    Level,
}

impl Guess {
    /// Each coordinate's `step` is scaled by how precisely the histogram determines it.
    fn perturb(mut self, coordinate: Coordinate, step: f64, max_noise: f64) -> Self {
        match coordinate {
            Coordinate::Spread => self.spread *= step.exp(),
            Coordinate::Noise => self.noise = (self.noise * (20.0 * step).exp()).max(MIN_NOISE).min(max_noise),
            Coordinate::Mean => self.mean += step * self.spread,
            Coordinate::Signal => self.signal *= (0.5 * step).exp(),
            Coordinate::Level => self.level += 0.5 * step,
        }
        self
    }
}

impl<'a> Channels<'a> {
    pub fn new(evaluator: &'a IndexEvaluator, design: &Design, targets: &[f64]) -> Result<Self> {
        let IndexEvaluator { activation, free, transform, .. } = *evaluator;
        let level = mean(targets);
        let variance = dot(targets, targets) / evaluator.row_count() - level * level;
        let linear = design.correlate(targets)?;
        let (edges, counts) = build_histogram(targets);
        let nodes: Vec<f64> = linspace(-TABLE_HALF_WIDTH, TABLE_HALF_WIDTH, NODE_COUNT).collect();
        let density: Vec<f64> = nodes.iter().map(|&z| normal_density(z)).collect();
        let mut channels = Self {
            evaluator,
            edges,
            counts,
            linear: dot(&linear, &linear),
            variance,
            max_spread: get_max_learnable_spread(activation),
            quadrature: [nodes, scale_vector(sum(&density).recip(), &density)],
            seeds: Vec::new(),
        };

        let grid = Grid {
            activation,
            free,
            target_spread: transform.target_unit.recip(),
            resolution: 16.0,
            fineness: 1.0,
            slopes: None,
        };
        let signs: &[f64] = if free.scale { &[1.0, -1.0] } else { &[1.0] };
        for line in grid.build_families([-2.0, 2.0]).into_iter().flatten().filter(|line| line.slope > 0.0) {
            for &mean in &line.intercepts {
                for sign in signs {
                    let signal = sign * (1.0 - SEED_NOISE * SEED_NOISE) * variance.sqrt();
                    let guess = Guess { spread: line.slope, mean, signal, level, noise: SEED_NOISE };
                    channels.seeds.extend(channels.evaluate_guess(guess).map(|(_, likelihood)| (guess, likelihood)));
                }
            }
        }
        channels.seeds.sort_by(|a, b| b.1.total_cmp(&a.1));
        channels.seeds.truncate(SEED_COUNT);
        Ok(channels)
    }

    /// A draw from the posterior, by Metropolis's method, with noise at most `max_noise`.
    ///
    /// `run_index` 0 gives about the likeliest channel. The prior alternately favours low and high noise.
    pub fn draw(&self, run_index: usize, max_noise: f64, rng: &mut Rng) -> Option<Channel> {
        let temperature = if run_index == 0 { 0.1 } else { 1.0 };
        let power_of_noise = if run_index.is_multiple_of(2) { -0.3 } else { 1.0 };
        // Gumbel's trick draws a seed. The seeds are coarse, so that is done at a higher temperature.
        let mut perturbed = |likelihood: f64| likelihood - 4.0 * temperature * (-rng.random::<f64>().ln()).ln();
        let seeds = self.seeds.iter().map(|&(guess, likelihood)| (guess, perturbed(likelihood)));
        let (seed, _) = seeds.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let posterior = |guess: Guess| {
            let (channel, likelihood) = self.evaluate_guess(guess)?;
            Some((channel, likelihood + power_of_noise * guess.noise.ln()))
        };

        let free = self.evaluator.free;
        let optional =
            [(free.intercept, Coordinate::Mean), (free.scale, Coordinate::Signal), (free.offset, Coordinate::Level)];
        let mut coordinates = vec![Coordinate::Spread, Coordinate::Noise];
        coordinates.extend(optional.into_iter().filter_map(|(is_free, coordinate)| is_free.then_some(coordinate)));
        let mut guess = Guess { noise: seed.noise.min(max_noise), ..seed };
        let (mut channel, mut log_posterior) = posterior(guess)?;
        for &coordinate in coordinates.iter().cycle().take(SWEEPS_PER_COORDINATE * coordinates.len().pow(2)) {
            // Steps come in all sizes from 2% to 40%.
            let step = sample_normal(rng) * 10_f64.powf(-rng.random_range(0.4..1.8));
            let next = guess.perturb(coordinate, step, max_noise);
            if let Some((proposed, proposed_log_posterior)) = posterior(next)
                && proposed_log_posterior > log_posterior + temperature * rng.random::<f64>().ln()
            {
                guess = next;
                channel = proposed;
                log_posterior = proposed_log_posterior;
            }
        }
        Some(channel)
    }

    /// The channel of a guess, and its log-likelihood.
    fn evaluate_guess(&self, Guess { spread, mean, signal, level, noise }: Guess) -> Option<(Channel, f64)> {
        let IndexEvaluator { activation, free, transform, .. } = self.evaluator;
        let [nodes, weights] = &self.quadrature;
        let mut values = activation.values(&nodes.iter().map(|z| mean + spread * z).collect::<Vec<_>>());
        extend_finite_values(&mut values)?;
        let centre = dot(weights, &values);
        let variance: f64 = weights.iter().zip(&values).map(|(weight, value)| weight * (value - centre).powi(2)).sum();
        let scale = if free.scale { signal / variance.sqrt() } else { transform.target_unit };
        let offset = if free.offset { level - scale * centre } else { 0.0 };
        values.iter_mut().for_each(|value| *value = scale * *value + offset);
        let first_order: f64 = (0..NODE_COUNT).map(|k| weights[k] * nodes[k] * values[k]).sum();
        let likelihood = self.score_histogram(&values, noise) + self.score_linear_fit(first_order);
        let channel = Channel { spread, mean, scale, offset, noise };
        (likelihood.is_finite() && spread <= self.max_spread).then_some((channel, likelihood))
    }

    fn score_histogram(&self, values: &[f64], noise: f64) -> f64 {
        // Each piece of the curve, with its noise, spreads its targets evenly.
        let mut cumulative = vec![0.0; self.edges.len()];
        for ([low, high], weights) in values.array_windows().zip(self.quadrature[1].array_windows::<2>()) {
            let middle = low.midpoint(*high);
            let weight = weights[0].midpoint(weights[1]);
            let density = ((high - low).powi(2) + 12.0 * noise * noise).sqrt().recip();
            cumulative
                .iter_mut()
                .zip(&self.edges)
                .for_each(|(sum, edge)| *sum += weight * ((edge - middle) * density).clamp(-0.5, 0.5));
        }
        cumulative.array_windows().zip(&self.counts).map(|([low, high], count)| count * (high - low + 1e-5).ln()).sum()
    }

    /// The squared length of a linear fit is that of its expectation, plus a scaled χ². Real inputs add errors of 20% and
    /// 10% to those two, and the likelihood has the heavy tails of Student's t.
    fn score_linear_fit(&self, expected_length: f64) -> f64 {
        let signal = expected_length.powi(2);
        let column_variance = self.variance / self.evaluator.row_count();
        let noise_square = self.evaluator.transform.rank() as f64 * column_variance;
        let variance = column_variance * (4.0 * signal + 2.0 * noise_square)
            + (0.2 * signal).powi(2)
            + (0.1 * noise_square).powi(2);
        -2.0 * (1.0 + (self.linear - signal - noise_square).powi(2) / (4.0 * variance)).ln() - 0.5 * variance.ln()
    }
}

/// Continues a table outwards from its middle at a constant, where the activation's domain has ended.
fn extend_finite_values(values: &mut [f64]) -> Option<()> {
    let middle = values.len() / 2;
    for (k, inner) in (middle + 1..values.len()).map(|k| (k, k - 1)).chain((0..middle).rev().map(|k| (k, k + 1))) {
        values[k] = if values[k].is_finite() { values[k] } else { values[inner] };
    }
    values[middle].is_finite().then_some(())
}

/// Edges between distinct targets, with about equal counts between them, and no target outside.
fn build_histogram(targets: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let n = targets.len();
    let mut sorted = targets.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut ends: Vec<usize> =
        (1..=BIN_COUNT).map(|k| sorted.partition_point(|y| *y <= sorted[(k * n).div_ceil(BIN_COUNT) - 1])).collect();
    ends.insert(0, 0);
    ends.dedup();
    let mut edges: Vec<f64> = ends.iter().map(|&k| sorted[k.max(1) - 1].midpoint(sorted[k.min(n - 1)])).collect();
    let last = edges.len() - 1;
    edges[0] -= 0.1 * (edges[1] - edges[0]);
    edges[last] += 0.1 * (edges[last] - edges[last - 1]);
    let row_weight = (MAX_ROWS / n as f64).min(1.0);
    (edges, ends.array_windows().map(|[first, end]| (end - first) as f64 * row_weight).collect())
}
