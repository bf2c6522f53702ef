//! The link, inverted: for each row, the indices that could have given its target.
//!
//! As a function of the index, the likelihood of a row has a peak on each monotone piece that attains the target, and a
//! plateau where the link is flat. It is a small Gaussian mixture, so that a normal belief updates in closed form.

use std::ops::Range;
use std::sync::LazyLock;

use super::channel::Channel;
use crate::math::vector::linspace;
use crate::{Activation, Error, Result, Runner};

/// The link is tabulated this many standard deviations of the index either way.
const TABLE_HALF_WIDTH: f64 = 6.0;
const NODE_COUNT: usize = 384;
/// The number of nodes whose likelihood is merged into one mixture component.
const NODES_PER_CELL: usize = 12;
const BLOCK_ROWS: usize = 512;

static EXP: LazyLock<Activation> = LazyLock::new(|| "exp(z)".parse().expect("the formula is valid"));

#[derive(Clone, Copy)]
pub(super) struct Normal {
    pub mean: f64,
    pub variance: f64,
}

#[derive(Clone, Copy)]
struct Component {
    mass: f64,
    at: Normal,
}

/// The moments of a mixture about an origin.
#[derive(Default)]
struct Moments {
    mass: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline]
    fn add(&mut self, mass: f64, mean: f64, variance: f64) {
        self.mass += mass;
        self.sum += mass * mean;
        self.squares += mass * (mean * mean + variance);
    }

    fn to_normal(&self, origin: f64) -> Normal {
        let mean = self.sum / self.mass;
        Normal { mean: origin + mean, variance: (self.squares / self.mass - mean * mean).max(0.0) }
    }
}

/// The mixture components of a block of rows, and each row's range among them.
#[derive(Default)]
struct Block {
    components: Vec<Component>,
    rows: Vec<Range<usize>>,
}

pub(super) struct Branches(Vec<Block>);

/// A few neighbouring indices, each with its target, the inverse of that target's error, and its step width.
struct Cell {
    nodes: Vec<[f64; 4]>,
    /// The targets that it can give.
    target_range: Range<f64>,
}

impl Branches {
    /// A `tail_stretch` above 0 stretches the ends of the table, for indices with heavy tails.
    pub fn new(
        activation: &Activation,
        channel: Channel,
        tail_stretch: f64,
        targets: &[f64],
        runner: &Runner,
    ) -> Result<Self> {
        let z: Vec<f64> = linspace(-TABLE_HALF_WIDTH, TABLE_HALF_WIDTH, NODE_COUNT)
            .map(|t| channel.mean + channel.spread * (t + tail_stretch * t.powi(3)))
            .collect();
        let values: Vec<f64> =
            activation.values(&z).iter().map(|value| channel.scale * value + channel.offset).collect();
        // The step of the table counts as noise, so that a target between two nodes still finds them.
        let node = |k: usize| {
            [
                z[k],
                values[k],
                channel.noise.hypot(0.6 * compute_max_difference(&values, k)).recip(),
                compute_max_difference(&z, k),
            ]
        };
        let cell = |first| {
            Cell::new(
                (first..first + NODES_PER_CELL).map(node).filter(|node| (node[1] / node[2]).is_finite()).collect(),
            )
        };
        let cells: Vec<Cell> = (0..NODE_COUNT).step_by(NODES_PER_CELL).map(cell).collect();
        runner.map(targets.chunks(BLOCK_ROWS), |targets| Ok::<_, Error>(Block::new(&cells, targets))).map(Self)
    }

    /// The mean and variance of each index, given its target and a belief about it.
    pub fn compute_posteriors(&self, beliefs: &[Normal], runner: &Runner) -> Result<Vec<Normal>> {
        let blocks = self.0.iter().zip(beliefs.chunks(BLOCK_ROWS));
        Ok(runner.map(blocks, |(block, beliefs)| Ok::<_, Error>(block.compute_posteriors(beliefs)))?.concat())
    }

    /// The approximate number of multiplications to compute the posteriors once.
    pub fn estimate_work(&self) -> f64 {
        30.0 * self.0.iter().map(|block| block.components.len()).sum::<usize>() as f64
    }
}

/// The larger change from entry `k` to a neighbour.
fn compute_max_difference(values: &[f64], k: usize) -> f64 {
    let neighbours = [values[k.saturating_sub(1)], values[(k + 1).min(values.len() - 1)]];
    neighbours.into_iter().fold(0.0, |maximum, other| (other - values[k]).abs().max(maximum))
}

impl Cell {
    fn new(nodes: Vec<[f64; 4]>) -> Self {
        let ends = |side: f64| nodes.iter().map(move |[_, value, inverse_error, _]| value + side * 4.0 / inverse_error);
        Self {
            target_range: ends(-1.0).fold(f64::INFINITY, f64::min)..ends(1.0).fold(f64::NEG_INFINITY, f64::max),
            nodes,
        }
    }
}

impl Block {
    fn new(cells: &[Cell], targets: &[f64]) -> Self {
        let cells_containing = |y: f64| cells.iter().filter(move |cell| cell.target_range.contains(&y));
        let mut exponents = Vec::new();
        for (y, cell) in targets.iter().flat_map(|&y| cells_containing(y).map(move |cell| (y, cell))) {
            exponents.extend(
                cell.nodes
                    .iter()
                    .map(|[_, value, inverse_error, _]| (-0.5 * ((y - value) * inverse_error).powi(2)).max(-200.0)),
            );
        }
        let mut likelihoods = EXP.values(&exponents).into_iter();
        let mut block = Self::default();
        for &y in targets {
            let first = block.components.len();
            for Cell { nodes, .. } in cells_containing(y) {
                let origin = nodes[0][0];
                let mut moments = Moments::default();
                for ([z, _, inverse_error, step], likelihood) in nodes.iter().zip(&mut likelihoods) {
                    moments.add(likelihood * inverse_error * step, z - origin, 0.0);
                }
                block.components.push(Component { mass: moments.mass, at: moments.to_normal(origin) });
            }
            block.rows.push(first..block.components.len());
        }
        block
    }

    fn compute_posteriors(&self, beliefs: &[Normal]) -> Vec<Normal> {
        let mut exponents = vec![0.0; self.components.len()];
        let mut precisions = vec![0.0; self.components.len()];
        for (row, belief) in self.rows.iter().zip(beliefs) {
            let mut max_exponent = f64::NEG_INFINITY;
            for k in row.clone() {
                precisions[k] = (belief.variance + self.components[k].at.variance).recip();
                exponents[k] = -0.5 * (self.components[k].at.mean - belief.mean).powi(2) * precisions[k];
                max_exponent = max_exponent.max(exponents[k]);
            }
            exponents[row.clone()].iter_mut().for_each(|exponent| *exponent = (*exponent - max_exponent).max(-200.0));
        }
        let likelihoods = EXP.values(&exponents);
        let posterior = |(row, belief): (&Range<usize>, &Normal)| {
            let mut moments = Moments::default();
            for k in row.clone() {
                let Component { mass, at } = self.components[k];
                // Kalman's gain.
                let gain = belief.variance * precisions[k];
                let weight = mass * likelihoods[k] * precisions[k].sqrt();
                moments.add(weight, gain * (at.mean - belief.mean), gain * at.variance);
            }
            // A target outside the link's range carries no information.
            if moments.mass > 0.0 { moments.to_normal(belief.mean) } else { *belief }
        };
        self.rows.iter().zip(beliefs).map(posterior).collect()
    }
}
