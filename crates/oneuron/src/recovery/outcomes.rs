//! The posterior of the linear predictor z given the target y, as a quadrature rule over the pairs (y, z).
//!
//! Each *outcome* represents a set of targets, and lists the values of z that could produce them, each with its
//! probability.

use std::f64::consts::PI;

use super::branches::{Branch, Z_LIMIT, find_branches};
use crate::Activation;
use crate::math::normal::normal_density;
use crate::math::quadrature::{QuadratureOrder, Rule};
use crate::math::vector::{find_min_max, linspace};

/// Probability masses up to this are dropped.
const MIN_MASS: f64 = 1e-19;
/// No panel is wider than this, which resolves the normal density.
const MAX_PANEL_WIDTH: f64 = 0.5;
/// The noise is integrated with panel edges at these multiples of its standard deviation.
const NOISE_LEVELS: [f64; 5] = [-6.0, -2.5, 0.0, 2.5, 6.0];

#[derive(Default)]
pub(super) struct Outcome {
    pub nodes: Vec<f64>,
    pub masses: Vec<f64>,
}

impl Outcome {
    fn push(&mut self, node: f64, mass: f64) {
        if mass > MIN_MASS {
            self.nodes.push(node);
            self.masses.push(mass);
        }
    }

    /// Adds the mirror image of each node.
    fn mirror(&mut self) {
        self.nodes.extend(Vec::from_iter(self.nodes.iter().map(|node| -node)));
        self.masses.extend_from_within(..);
    }
}

/// A link, cut into branches. One that is even is computed for z > 0 alone, which keeps its symmetry exact.
pub(super) struct Link<'a> {
    activation: &'a Activation,
    is_even: bool,
    branches: Vec<Branch>,
    /// More edges for panels, around narrow features.
    features: Vec<f64>,
}

impl<'a> Link<'a> {
    pub fn new(activation: &'a Activation, is_even: bool) -> Self {
        let branches = find_branches(activation, if is_even { 0.0 } else { -Z_LIMIT });
        Self { activation, is_even, branches, features: activation.centres().collect() }
    }

    pub fn branch_count(&self) -> usize {
        self.branches.len()
    }

    /// The probability that σ′ ≠ 0.
    pub fn compute_non_flat_probability(&self) -> f64 {
        let mass = |it: &Branch| {
            Rule::from_edges(linspace(it.ends[0], it.ends[1], 9), QuadratureOrder::Coarse).integrate(normal_density)
        };
        let total = |flat: bool| self.branches.iter().filter(|it| it.is_flat == flat).map(mass).sum::<f64>();
        1.0 - total(true) / (total(false) + total(true))
    }

    /// The outcomes under normal noise of standard deviation `noise_sd`. Values of z are resolved down to `resolution`.
    pub fn compute_outcomes(&self, noise_sd: f64, resolution: f64) -> Vec<Outcome> {
        let width = MAX_PANEL_WIDTH.min(4.0 * resolution);
        let mut outcomes = if noise_sd > 0.0 { self.compute_noisy(noise_sd, width) } else { self.compute_noiseless() };
        if noise_sd == 0.0 {
            outcomes.extend(self.compute_plateaus(width));
        }
        outcomes.retain(|outcome| !outcome.nodes.is_empty());
        if self.is_even {
            outcomes.iter_mut().for_each(Outcome::mirror);
        }
        outcomes
    }

    /// The values at which the branches end, in order.
    fn find_critical_values(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self.branches.iter().flat_map(|branch| branch.values).collect();
        values.sort_by(f64::total_cmp);
        values.dedup_by(|a, b| *a - *b <= 1e-12 * a.abs());
        values
    }

    /// The edges of panels from `low` to `high`, none wider than `width`.
    fn generate_panel_edges(&self, [low, high]: [f64; 2], width: f64) -> impl Iterator<Item = f64> {
        let features = self.features.iter().copied().filter(move |&z| low < z && z < high);
        linspace(low, high, ((high - low) / width).ceil().max(1.0) as usize + 1).chain(features)
    }

    /// One outcome for each level at which σ is flat.
    fn compute_plateaus(&self, width: f64) -> Vec<Outcome> {
        let mut levels: Vec<(f64, Outcome)> = Vec::new();
        for branch in self.branches.iter().filter(|branch| branch.is_flat) {
            let value = branch.values[0];
            let is_same =
                |(level, _): &(f64, Outcome)| (level - value).abs() <= 1e-12 * value.abs() + self.activation.error();
            let k = levels.iter().position(is_same).unwrap_or(levels.len());
            if k == levels.len() {
                levels.push((value, Outcome::default()));
            }
            let Rule { nodes, weights } =
                Rule::from_edges(self.generate_panel_edges(branch.ends, width), QuadratureOrder::Rough);
            nodes.into_iter().zip(weights).for_each(|(z, weight)| levels[k].1.push(z, weight * normal_density(z)));
        }
        levels.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Without noise, a true z shares its probability among the roots of σ(z) = y, in proportion to φ(z)/|σ′(z)|.
    fn compute_noiseless(&self) -> Vec<Outcome> {
        let non_flat = || self.branches.iter().enumerate().filter(|(_, branch)| !branch.is_flat);
        let critical = self.find_critical_values();
        let mut samples = Vec::new();
        for (own, branch) in non_flat() {
            let rule = self.build_branch_rule(branch, &critical);
            samples.extend(rule.nodes.into_iter().zip(rule.weights).map(|(z, weight)| (own, z, weight)));
        }
        let [targets, slopes] = self.activation.jets(&Vec::from_iter(samples.iter().map(|sample| sample.1)));
        // Each root with its odds against the true z.
        let mut roots: Vec<Vec<[f64; 2]>> = samples.iter().map(|sample| vec![[sample.1, 1.0]]).collect();
        for (other, branch) in non_flat() {
            let selected: Vec<usize> =
                (0..samples.len()).filter(|&i| samples[i].0 != other && branch.contains_value(targets[i])).collect();
            let preimages = branch.invert(self.activation, &Vec::from_iter(selected.iter().map(|&i| targets[i])));
            let [_, other_slopes] = self.activation.jets(&preimages);
            for ((i, z), slope) in selected.into_iter().zip(preimages).zip(other_slopes) {
                let odds = normal_density(z) / normal_density(samples[i].1) * (slopes[i] / slope).abs();
                roots[i].extend(odds.is_finite().then_some([z, odds]));
            }
        }
        let outcome = |(roots, (_, z, weight)): (Vec<[f64; 2]>, (usize, f64, f64))| {
            let unit = weight * normal_density(z) / roots.iter().map(|[_, odds]| odds).sum::<f64>();
            let mut outcome = Outcome::default();
            roots.into_iter().for_each(|[z, odds]| outcome.push(z, unit * odds));
            outcome
        };
        roots.into_iter().zip(samples).map(outcome).collect()
    }

    /// A rule on a branch. Where another branch ends, the odds have a square root, which z = cos θ makes smooth.
    fn build_branch_rule(&self, branch: &Branch, critical: &[f64]) -> Rule {
        let contained: Vec<f64> = critical.iter().copied().filter(|&value| branch.contains_value(value)).collect();
        let mut cuts: Vec<f64> = branch.invert(self.activation, &contained).into_iter().chain(branch.ends).collect();
        cuts.sort_by(f64::total_cmp);
        cuts.dedup_by(|a, b| *a - *b < 1e-6);
        let mut rule = Rule { nodes: Vec::new(), weights: Vec::new() };
        for &[low, high] in cuts.array_windows() {
            let half = 0.5 * (high - low);
            let features = self.features.iter().filter(|&&z| low < z && z < high);
            let angles = linspace(0.0, PI, (PI * half / MAX_PANEL_WIDTH).ceil() as usize + 3);
            let Rule { nodes, weights } = Rule::from_edges(
                angles.chain(features.map(|z| (1.0 - (z - low) / half).acos())),
                QuadratureOrder::Rough,
            );
            rule.nodes.extend(nodes.iter().map(|angle| low + half * (1.0 - angle.cos())));
            rule.weights.extend(nodes.iter().zip(weights).map(|(angle, weight)| weight * half * angle.sin()));
        }
        rule
    }

    /// With noise, each target is integrated over the intervals on which a branch is within the `NOISE_LEVELS` of it.
    fn compute_noisy(&self, noise_sd: f64, width: f64) -> Vec<Outcome> {
        let targets = self.build_target_rule(noise_sd);
        let mut outcomes: Vec<Outcome> = targets.nodes.iter().map(|_| Outcome::default()).collect();
        let max_deviation = noise_sd * NOISE_LEVELS[NOISE_LEVELS.len() - 1];
        for branch in &self.branches {
            let [minimum, maximum] = branch.range();
            let is_near = |&i: &usize| (minimum - max_deviation..maximum + max_deviation).contains(&targets.nodes[i]);
            let selected: Vec<usize> = (0..outcomes.len()).filter(is_near).collect();
            let levels = selected.iter().flat_map(|&i| NOISE_LEVELS.map(|level| targets.nodes[i] + level * noise_sd));
            let preimages = branch.invert(self.activation, &Vec::from_iter(levels));
            for (i, cuts) in selected.into_iter().zip(preimages.chunks(NOISE_LEVELS.len())) {
                let ends = if branch.is_flat { branch.ends } else { find_min_max(cuts.iter().copied()) };
                let Rule { nodes, weights } = Rule::from_edges(
                    self.generate_panel_edges(ends, width).chain(cuts.iter().copied()),
                    QuadratureOrder::Rough,
                );
                for ((&z, weight), value) in nodes.iter().zip(weights).zip(self.activation.values(&nodes)) {
                    let likelihood = normal_density((targets.nodes[i] - value) / noise_sd) / noise_sd;
                    outcomes[i].push(z, targets.weights[i] * weight * normal_density(z) * likelihood);
                }
            }
        }
        outcomes
    }

    /// A rule over y. Its density changes on the scale of the noise only near a critical value.
    fn build_target_rule(&self, noise_sd: f64) -> Rule {
        let critical = self.find_critical_values();
        let [minimum, maximum] = [critical[0] - 6.0 * noise_sd, critical[critical.len() - 1] + 6.0 * noise_sd];
        let span = [self.branches[0].ends[0], Z_LIMIT];
        let mut edges = self.activation.values(&Vec::from_iter(self.generate_panel_edges(span, MAX_PANEL_WIDTH)));
        let distances = std::iter::successors(Some(6.0 * noise_sd), |distance| Some(3.0 * distance));
        let distances =
            [0.0, 2.0 * noise_sd, 4.0 * noise_sd].into_iter().chain(distances.take_while(|&it| it < maximum - minimum));
        for distance in distances {
            edges.extend(critical.iter().flat_map(|value| [value - distance, value + distance]));
        }
        edges.retain(|edge| (minimum..=maximum).contains(edge));
        edges.sort_by(f64::total_cmp);
        edges.dedup_by(|a, b| *a - *b < 1.5 * noise_sd);
        Rule::from_edges(edges.into_iter().chain([maximum]), QuadratureOrder::Rough)
    }
}
