//! Starts from message passing: each row's branch of the link and the weights are inferred together.
//!
//! This is expectation propagation. Each row turns its belief about its index into a normal message, given its target;
//! a ridge regression combines the messages; and each row's new belief is that regression without its own message.
//! With one variance for all rows it is VAMP (Schniter, Rangan and Fletcher, 2016), and needs no matrix in its loop.

mod branches;
mod channel;

use branches::{Branches, Normal};
use channel::{Channel, Channels};

use super::spectral::find_extreme_directions;
use super::targets;
use crate::Result;
use crate::evaluator::{Design, IndexEvaluator, Parameters};
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{add_scaled, all_finite, dot, mean, norm, scale_vector, sum};
use crate::optimize::Objective as _;

/// The annealed variance shrinks by `ANNEALING_DECAY` per round, until it is `MIN_ANNEALING` × the prior variance.
const ANNEALING_DECAY: f64 = 0.9;
const MIN_ANNEALING: f64 = 1e-3;
/// Expectation-maximisation may change the guessed square of the weights' length by at most this factor.
const MAX_CORRECTION: f64 = 2.5;
/// The intercept's fraction of the prior variance.
const INTERCEPT_FRACTION: f64 = 0.1;

/// The settings of a run. They are empirical: the first three suit `bench/recover.py`, and the others GPT-2's neurons.
#[derive(Clone, Copy)]
struct Schedule {
    /// Whether each row has a variance of its own. That costs a matrix in each round, and suits clustered real inputs.
    by_row: bool,
    /// The factor on the prior variance of the index.
    prior_inflation: f64,
    /// Whether expectation-maximisation corrects that variance as the run goes.
    learns_prior: bool,
    /// How far the table of the link extends into heavy tails.
    tail_stretch: f64,
    /// The initial variance added to the beliefs, as a fraction of the prior's. It decays each round.
    annealing: f64,
    /// The fraction of each update that is applied.
    damping: f64,
    rounds: usize,
    /// Stop once a round changes the weights by less than this fraction of their norm.
    tolerance: f64,
}

impl Schedule {
    const VAMP: Self = Self {
        by_row: false,
        prior_inflation: 1.0,
        learns_prior: true,
        tail_stretch: 0.0,
        annealing: 0.0,
        damping: 0.6,
        rounds: 150,
        tolerance: 2e-3,
    };
    const ANNEALED: Self = Self { annealing: 1.0, ..Self::VAMP };
    const LESS_DAMPED: Self = Self { damping: 0.8, ..Self::VAMP };
    /// Just above the threshold, a run with the true prior stalls at a partial overlap. One with too narrow a prior
    /// commits its rows to branches, and often converges.
    const OVERCONFIDENT: Self =
        Self { prior_inflation: 0.55, learns_prior: false, rounds: 300, tolerance: 1e-3, ..Self::VAMP };
    const BY_ROW: Self = Self {
        by_row: true,
        learns_prior: false,
        prior_inflation: 30.0,
        tail_stretch: 0.07,
        damping: 1.0,
        rounds: 8,
        ..Self::VAMP
    };
    const BY_ROW_DAMPED: Self =
        Self { prior_inflation: 300.0, damping: 0.5, rounds: 28, tolerance: 1e-4, ..Self::BY_ROW };

    const CYCLE: [Self; 8] = [
        Self::VAMP,
        Self::ANNEALED,
        Self::LESS_DAMPED,
        Self::ANNEALED,
        Self::VAMP,
        Self::ANNEALED,
        Self::BY_ROW,
        Self::BY_ROW_DAMPED,
    ];

    /// The schedule for `run_index`. With `by_row_first`, the cycle begins with its last two entries.
    fn for_run(run_index: usize, by_row_first: bool, rows_per_column: f64) -> Self {
        /// Below this, the runs after the first cycle are taken to be near the threshold.
        const SCARCE_ROWS: f64 = 3.0;
        if run_index >= Self::CYCLE.len() && rows_per_column < SCARCE_ROWS {
            return Self::OVERCONFIDENT;
        }
        let first = if by_row_first { Self::CYCLE.len() - 2 } else { 0 };
        Self::CYCLE[(first + run_index) % Self::CYCLE.len()]
    }
}

/// What all runs share.
pub(super) struct MessagePassing<'a> {
    /// Both use the parameter transform of the principal components.
    evaluator: &'a IndexEvaluator<'a>,
    design: Design<'a>,
    targets: Vec<f64>,
    channels: Channels<'a>,
    /// The fraction of the index's variance that each component is expected to carry.
    variance_fractions: Vec<f64>,
}

/// A row's message about its index, as a precision and that times a mean.
#[derive(Clone, Copy)]
struct Message {
    precision: f64,
    shift: f64,
}

/// The weights followed by the change of the intercept, and the variance of each row's index.
struct Regression {
    weights: Vec<f64>,
    variances: Vec<f64>,
}

/// Where a run ended, and the work that it took, in multiplications.
pub(super) struct Run {
    pub start: Vec<f64>,
    pub work: f64,
}

impl<'a> MessagePassing<'a> {
    /// The sample size: 300 rows per column, clamped by `MIN_ROWS` and `MAX_VALUES`. More rows add little.
    pub fn choose_sample_size(columns: usize) -> usize {
        const MIN_ROWS: usize = 8192;
        const MAX_VALUES: usize = 20_000_000;
        (300 * columns).max(MIN_ROWS).min(MAX_VALUES / columns).max(8 * columns)
    }

    /// `None` if there is no component to work with.
    pub fn new(evaluator: &'a IndexEvaluator, design: Design<'a>) -> Result<Option<Self>> {
        let d = design.transform.dimension();
        if d == 0 {
            return Ok(None);
        }
        // If standardised columns matter alike, a component matters in proportion to its variance.
        let variance = |k| design.transform.whitening.as_ref().map_or(1.0, |it| norm(it.basis.vector(k)).powi(-2));
        let variances: Vec<f64> = (0..d).map(variance).collect();
        let variance_fractions = scale_vector(sum(&variances).recip(), &variances);
        let targets = targets::get_clipped_targets(&design, evaluator.criterion);
        let channels = Channels::new(evaluator, &design, &targets)?;
        Ok(Some(Self { evaluator, design, channels, targets, variance_fractions }))
    }

    /// One run. The first uses the likeliest channel, and later ones vary it and their start.
    pub fn run(&self, run_index: usize, by_row_first: bool, max_noise: f64, rng: &mut Rng) -> Result<Option<Run>> {
        let d = self.variance_fractions.len();
        let schedule = Schedule::for_run(run_index, by_row_first, self.evaluator.row_count() / d as f64);
        let Some(channel) = self.channels.draw(run_index, max_noise, rng) else { return Ok(None) };
        let IndexEvaluator { activation, free, runner, .. } = *self.evaluator;
        let branches = Branches::new(activation, channel, schedule.tail_stretch, &self.targets, runner)?;
        let initial_squared_norm = channel.spread.powi(2);
        let mut squared_norm = schedule.prior_inflation * initial_squared_norm;
        let mut annealing = schedule.annealing * squared_norm;
        let mut weights = self.initialize_weights(run_index, channel, &branches, rng)?;
        let belief = |mean| Normal { mean, variance: squared_norm - dot(&weights, &weights) };
        let mut beliefs: Vec<Normal> =
            self.design.compute_linear_predictor(&weights, channel.mean)?.into_iter().map(belief).collect();
        weights.push(0.0);

        let mut rounds = 0;
        while rounds < schedule.rounds {
            let widened: Vec<Normal> =
                beliefs.iter().map(|it| Normal { variance: it.variance + annealing, ..*it }).collect();
            let posteriors = branches.compute_posteriors(&widened, runner)?;
            let messages = compute_messages(&beliefs, annealing, &posteriors, channel.mean, schedule.by_row);
            let Some(next) = self.regress(&messages, squared_norm, schedule.by_row)? else { break };
            self.update(&mut beliefs, &messages, &next, channel.mean, schedule.damping)?;
            let length = norm(&next.weights[..d]);
            if schedule.learns_prior {
                let expected = (length * length + mean(&next.variances)) / initial_squared_norm;
                squared_norm = squared_norm
                    .midpoint(initial_squared_norm * expected.clamp(MAX_CORRECTION.recip(), MAX_CORRECTION));
            }
            let change = norm(&add_scaled(&next.weights, -1.0, &weights));
            weights = next.weights;
            annealing *= ANNEALING_DECAY;
            rounds += 1;
            if rounds > 2 && annealing <= MIN_ANNEALING * squared_norm && change < schedule.tolerance * length {
                break;
            }
        }

        let intercept = if free.intercept { channel.mean + weights[d] } else { 0.0 };
        let start = Parameters::new(&weights[..d], intercept, channel.scale, channel.offset).pack();
        let costs = self.evaluator.properties();
        let regression = costs.matrix_cost.filter(|_| schedule.by_row).map_or(costs.evaluation_cost, |work| 2.0 * work);
        Ok(Some(Run { start, work: rounds as f64 * (regression + branches.estimate_work()) }))
    }

    /// Zero is a fixed point for an even link, so runs begin beside it: along the spectral estimate, or at random.
    fn initialize_weights(
        &self,
        run_index: usize,
        channel: Channel,
        branches: &Branches,
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        /// If the squared shifts of the beliefs exceed this per column, the iteration leaves zero unaided.
        const MIN_SQUARED_SHIFT: f64 = 0.02;
        /// The norm of a spectral start, as a fraction of the expected norm.
        const SPECTRAL_LENGTH: f64 = 0.3;
        let d = self.variance_fractions.len();
        let prior = Normal { mean: channel.mean, variance: channel.spread.powi(2) };
        if run_index >= 2 && !run_index.is_multiple_of(3) {
            let size = (d as f64 / self.evaluator.row_count()).sqrt().min(1.0) * 0.5;
            return Ok(scale_vector(size * channel.spread, &sample_unit_vector(rng, d)));
        }
        let posteriors = branches.compute_posteriors(&vec![prior; self.targets.len()], self.evaluator.runner)?;
        let squared_shifts: Vec<f64> =
            posteriors.iter().map(|it| (it.mean - prior.mean).powi(2) / prior.variance).collect();
        if sum(&squared_shifts) > MIN_SQUARED_SHIFT * d as f64 {
            return Ok(vec![0.0; d]);
        }
        // The best weights for a spectral estimate (Luo, Alghamdi and Lu, 2019), bounded below.
        let ratios = posteriors.iter().zip(squared_shifts).map(|(it, shift)| it.variance / prior.variance + shift);
        let weights: Vec<f64> = ratios.map(|ratio| (ratio - 1.0) / (ratio + 0.1)).collect();
        let leading = find_extreme_directions(&self.design, &weights, rng)?.pop();
        Ok(leading.map_or(vec![0.0; d], |eigenvector| scale_vector(SPECTRAL_LENGTH * channel.spread, &eigenvector)))
    }

    /// Moves each belief towards the regression's, less the row's own message. Scores are measured from `origin`.
    fn update(
        &self,
        beliefs: &mut [Normal],
        messages: &[Message],
        regression: &Regression,
        origin: f64,
        damping: f64,
    ) -> Result<()> {
        let (weights, intercept) = regression.weights.split_at(self.variance_fractions.len());
        let indices =
            self.design.compute_linear_predictor(weights, intercept[0])?.into_iter().zip(&regression.variances);
        for ((belief, message), (index, variance)) in beliefs.iter_mut().zip(messages).zip(indices) {
            let others = (1.0 - variance * message.precision).max(1e-4);
            belief.mean += damping * (origin + (index - variance * message.shift) / others - belief.mean);
            belief.variance += damping * (variance / others - belief.variance);
        }
        Ok(())
    }

    /// Ridge regression on the messages, for weights with the expected `squared_norm`.
    fn regress(&self, messages: &[Message], squared_norm: f64, by_row: bool) -> Result<Option<Regression>> {
        let n = self.evaluator.row_count();
        let intercept_fraction = if self.evaluator.free.intercept { INTERCEPT_FRACTION } else { 1e-12 };
        let prior = self
            .variance_fractions
            .iter()
            .chain([&intercept_fraction])
            .map(|fraction| (fraction * squared_norm).recip());
        let (precisions, shifts): (Vec<f64>, Vec<f64>) = messages.iter().map(|it| (it.precision, it.shift)).unzip();
        let mut weights = scale_vector(n, &self.design.correlate(&shifts)?);
        weights.push(sum(&shifts));
        let variances = if by_row {
            let mut matrix = self.design.compute_weighted_gram(&precisions)?;
            prior.enumerate().for_each(|(k, precision)| matrix[(k, k)] += precision);
            let Some(factor) = matrix.cholesky() else { return Ok(None) };
            factor.solve(&mut weights);
            self.design.compute_squared_norms(factor.whitening())?
        } else {
            // With one precision for all rows, the principal components stay independent.
            let variances: Vec<f64> = prior.map(|precision| (n * precisions[0] + precision).recip()).collect();
            weights.iter_mut().zip(&variances).for_each(|(weight, variance)| *weight *= variance);
            vec![sum(&variances); messages.len()]
        };
        Ok((all_finite(&weights) && all_finite(&variances)).then_some(Regression { weights, variances }))
    }
}

/// What the targets add to the `beliefs`, about indices measured from `origin`. The posteriors come from beliefs widened by
/// `annealing`.
fn compute_messages(
    beliefs: &[Normal],
    annealing: f64,
    posteriors: &[Normal],
    origin: f64,
    by_row: bool,
) -> Vec<Message> {
    let variance_ratio: Vec<f64> =
        beliefs.iter().zip(posteriors).map(|(old, new)| new.variance / (old.variance + annealing)).collect();
    let pooled = mean(&variance_ratio).max(1e-4);
    let message = |((old, new), variance_ratio): ((&Normal, &Normal), f64)| {
        let variance_ratio = if by_row { variance_ratio } else { pooled }.clamp(1e-7, 0.999);
        let precision = (annealing + variance_ratio * old.variance).recip();
        Message {
            precision: (1.0 - variance_ratio) * precision,
            shift: (new.mean - origin - variance_ratio * (old.mean - origin)) * precision,
        }
    };
    beliefs.iter().zip(posteriors).zip(variance_ratio).map(message).collect()
}
