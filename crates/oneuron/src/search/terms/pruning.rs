//! A sum in many columns. A network with twice the required neurons has few bad minima, so it is fitted from small
//! random weights under a ridge. Then the least useful neuron is dropped repeatedly. Runs repeat until two agree.

use oneuron_kernels::Symmetric;

use super::{Search, SearchResult, Stage, keep_if_best};
use crate::evaluator::Evaluator;
use crate::evaluator::dense::{DenseEvaluator, OptimizationResult, Parameterization, Ridge};
use crate::math::random::{Rng, sample_normal};
use crate::math::vector::{add_multiple, dot};
use crate::model::form::Form;
use crate::optimize::StoppingCriteria;
use crate::{Activation, Result};

/// The neurons in addition to twice the required count.
const EXTRA_NEURONS: usize = 2;
/// The standard deviations of a starting neuron's index and of its standardised scale.
const INITIAL_SPREAD: f64 = 0.6;
const INITIAL_SCALE: f64 = 0.1;
/// Each ridge, with the steps that are taken under it. The last stays while neurons are dropped.
const RIDGES: [(f64, usize); 3] = [(1e-3, 15), (3e-4, 10), (1e-4, 10)];
const REFIT_ITERATIONS: usize = 3;
/// Runs agree if their values differ by less than this fraction. Kinks cause many minima that close.
const AGREEMENT_TOLERANCE: f64 = 3e-3;
/// The maximum number of runs, at effort 1.
const MAX_RUNS: f64 = 10.0;

/// A neuron with a plain activation: its weights, its intercept at the centre and its scale, in the units of the data.
#[derive(Clone)]
struct Neuron {
    activation: Activation,
    natural: Vec<f64>,
}

/// Some neurons, a line through the columns of the index if they need one, the columns that are added linearly, and an offset.
struct Network {
    neurons: Vec<Neuron>,
    line: Option<Vec<f64>>,
    side: Vec<f64>,
    offset: f64,
}

impl Search<'_> {
    pub(super) fn prune_sums(&self, best: &mut Option<SearchResult>, rng: &mut Rng) -> Result<()> {
        let mut values = Vec::new();
        let mut is_agreed = false;
        for run in 0..(MAX_RUNS * self.effort).max(1.0) as usize {
            // Later runs vary the spread, in case the small initial weights caused the failure.
            let network =
                self.prune_network(self.generate_random_network(INITIAL_SPREAD * [1.0, 1.0, 2.0, 0.5][run % 4], rng))?;
            let start = self.with_best_output(
                self.with_all_terms(self.evaluator.parameterization.to_point(&self.to_natural_parameters(network))),
            )?;
            let result = self
                .evaluator
                .minimize(start.point, StoppingCriteria { matrix_budget: f64::INFINITY, ..StoppingCriteria::COARSE })?;
            values.push(result.evaluation.value);
            keep_if_best(
                best,
                SearchResult { result, stage: Stage::Pruning, criteria: StoppingCriteria::COARSE, is_contested: false },
            );
            let best_value = best.as_ref().map_or(0.0, |best| best.result.evaluation.value);
            is_agreed = self.is_finished(best)
                || values.iter().filter(|&&value| value <= (1.0 + AGREEMENT_TOLERANCE) * best_value).count() > 1;
            if is_agreed {
                break;
            }
        }
        best.iter_mut().for_each(|best| best.is_contested = !is_agreed);
        Ok(())
    }

    /// The index of each curved term, with the first member of its family.
    fn iter_target_activations(&self) -> impl Iterator<Item = (usize, &Activation)> {
        let terms = self.evaluator.parameterization.form.layout.terms.iter().zip(&self.members).enumerate();
        terms.filter(|(_, (term, _))| !term.is_line()).filter_map(|(k, (_, members))| Some((k, &members.first()?.0)))
    }

    fn generate_random_network(&self, spread: f64, rng: &mut Rng) -> Network {
        let Parameterization { form, standardization, .. } = self.evaluator.parameterization;
        let axes = &form.layout.terms[0].axes;
        let activations: Vec<&Activation> = self.iter_target_activations().map(|pair| pair.1).collect();
        let mut neuron = |activation: &&Activation| {
            let weight_spread = spread / (axes.len() as f64).sqrt();
            let mut natural: Vec<f64> =
                axes.iter().map(|&axis| weight_spread * sample_normal(rng) * standardization.units[axis]).collect();
            // Some activations are defined on only a part of the line.
            let domain_point = activation
                .shape()
                .domain
                .last()
                .map_or(0.0, |&[low, high]| 0_f64.min(high - 8.0 * spread).max(low + 8.0 * spread));
            natural.push(domain_point + 0.5 * spread * sample_normal(rng));
            natural.push(INITIAL_SCALE * sample_normal(rng) / standardization.target_unit);
            Neuron { activation: (*activation).clone(), natural }
        };
        let neurons = activations.iter().cycle().take(2 * activations.len() + EXTRA_NEURONS).map(&mut neuron).collect();
        let has_line = form.layout.neurons().iter().any(|term| term.is_line());
        let needs_line =
            has_line || activations.iter().any(|activation| compute_reflection_slope(activation).is_some());
        let side = vec![0.0; form.layout.columns - axes.len()];
        Network { neurons, line: needs_line.then(|| vec![0.0; axes.len()]), side, offset: standardization.target.mean }
    }

    fn prune_network(&self, mut network: Network) -> Result<Network> {
        let mut last = None;
        for (ridge, iterations) in RIDGES {
            last = Some(self.train(&mut network, ridge, iterations)?);
        }
        let count_required =
            |activation: &Activation| self.iter_target_activations().filter(|pair| pair.1 == activation).count();
        while let Some((parameterization, result)) = last.take() {
            let count =
                |activation: &Activation| network.neurons.iter().filter(|it| it.activation == *activation).count();
            let is_surplus =
                |&k: &usize| count(&network.neurons[k].activation) > count_required(&network.neurons[k].activation);
            let costs = compute_removal_costs(&parameterization, &result);
            if let Some(k) =
                (0..network.neurons.len()).filter(is_surplus).min_by(|&a, &b| costs[a].total_cmp(&costs[b]))
            {
                network.neurons.remove(k);
                last = Some(self.train(&mut network, RIDGES[RIDGES.len() - 1].0, REFIT_ITERATIONS)?);
            }
        }
        if network.line.is_some() {
            self.train(&mut network, 0.0, RIDGES[0].1)?;
        }
        Ok(network)
    }

    /// Runs at most `iterations` under `ridge`, ignoring parameter constraints.
    fn train(
        &self,
        network: &mut Network,
        ridge: f64,
        max_iterations: usize,
    ) -> Result<(Parameterization, OptimizationResult)> {
        let DenseEvaluator { source, parameterization: original, criterion, runner, .. } = self.evaluator;
        let mut activations: Vec<Activation> = network.neurons.iter().map(|it| it.activation.clone()).collect();
        activations.extend(network.line.as_ref().map(|_| Activation::from_function(None)));
        let side = original.form.layout.terms.last().filter(|term| term.is_side).map_or(&[][..], |term| &term.axes);
        let parameterization = Parameterization::new(
            Form::unconstrained(&activations, side, &source.column_names())?,
            original.standardization.clone(),
        );

        let lines = network.line.iter_mut().chain(Some(&mut network.side).filter(|side| !side.is_empty()));
        let mut parts: Vec<&mut Vec<f64>> = network.neurons.iter_mut().map(|it| &mut it.natural).chain(lines).collect();
        let mut natural = vec![0.0; parameterization.form.layout.parameter_count()];
        for (term, part) in parameterization.form.layout.terms.iter().zip(&parts) {
            natural[term.weights().start..][..part.len()].copy_from_slice(part);
        }
        natural[parameterization.form.layout.offset_index()] = network.offset;
        let evaluator = DenseEvaluator {
            ridge: Ridge { on_scales: ridge, on_others: ridge },
            ..parameterization.build_evaluator(source, criterion, runner)
        };
        let criteria =
            StoppingCriteria { max_iterations, matrix_budget: f64::INFINITY, ..StoppingCriteria::with_tolerance(1e-4) };
        let result = evaluator.minimize(parameterization.to_point(&natural), criteria)?;

        let natural = parameterization.to_natural(&result.evaluation.point);
        for (term, part) in parameterization.form.layout.terms.iter().zip(&mut parts) {
            let length = part.len();
            part.copy_from_slice(&natural[term.weights().start..][..length]);
        }
        network.offset = natural[parameterization.form.layout.offset_index()];
        Ok((parameterization, result))
    }

    /// The natural parameters of the requested model, from a `network` with exactly its neurons.
    fn to_natural_parameters(&self, mut network: Network) -> Vec<f64> {
        let Parameterization { form, standardization, .. } = self.evaluator.parameterization;
        let terms = &form.layout.terms;
        let linear_term = terms.iter().find(|term| term.is_line() && !term.is_side);
        let mut natural = vec![0.0; form.layout.parameter_count()];
        match (linear_term, &network.line) {
            (Some(term), Some(line)) => natural[term.weights()].copy_from_slice(line),
            _ => network.absorb_line(&Vec::from_iter(terms[0].axes.iter().map(|&axis| standardization.units[axis]))),
        }
        for (k, activation) in self.iter_target_activations() {
            if let Some(position) = network.neurons.iter().position(|it| it.activation == *activation) {
                let neuron = network.neurons.remove(position);
                natural[terms[k].natural_range()]
                    .copy_from_slice(&[&neuron.natural[..], &self.members[k][0].1].concat());
            }
        }
        if let Some(side) = terms.last().filter(|term| term.is_side) {
            natural[side.weights()].copy_from_slice(&network.side);
        }
        natural[form.layout.offset_index()] = network.offset;
        natural
    }
}

impl Network {
    /// A self-gated neuron and its mirror image differ by a line. This mirrors those that bring the line nearest to 0.
    fn absorb_line(&mut self, units: &[f64]) {
        let Some(line) = self.line.take() else { return };
        let standardised =
            |factor: f64, weights: &[f64]| Vec::from_iter(weights.iter().zip(units).map(|(w, unit)| factor * w / unit));
        let change = |it: &Neuron| {
            standardised(
                compute_reflection_slope(&it.activation).unwrap_or(0.0) * it.natural[units.len() + 1],
                &it.natural,
            )
        };
        let changes: Vec<Vec<f64>> = self.neurons.iter().map(change).collect();
        let mut remainder = standardised(1.0, &line);

        // Least squares give fractions near 0 and 1, and single flips correct the errors of rounding them.
        let entry = |i: usize, j: usize| {
            dot(&changes[i], &changes[j]) * (1.0 + 1e-6 * f64::from(i == j)) + 1e-300 * f64::from(i == j)
        };
        let mut fractions: Vec<f64> = changes.iter().map(|change| -dot(change, &remainder)).collect();
        Symmetric::from_fn(changes.len(), entry).cholesky().inspect(|factor| factor.solve(&mut fractions));
        let mut is_mirrored: Vec<bool> = fractions.iter().map(|&fraction| fraction > 0.5).collect();
        changes
            .iter()
            .zip(&is_mirrored)
            .for_each(|(change, &is_on)| add_multiple(&mut remainder, f64::from(is_on), change));
        for k in (0..changes.len()).cycle().take(3 * changes.len()) {
            let sign = if is_mirrored[k] { -1.0 } else { 1.0 };
            if 2.0 * sign * dot(&remainder, &changes[k]) + dot(&changes[k], &changes[k]) < 0.0 {
                add_multiple(&mut remainder, sign, &changes[k]);
                is_mirrored[k] ^= true;
            }
        }
        for (neuron, _) in self.neurons.iter_mut().zip(is_mirrored).filter(|pair| pair.1) {
            neuron.natural[..=units.len()].iter_mut().for_each(|entry| *entry = -*entry);
        }
    }
}

/// The c in σ(z) − σ(−z) = c·z, if there is one and it is not 0.
fn compute_reflection_slope(activation: &Activation) -> Option<f64> {
    let slopes = [0.3, 1.1, 2.9].map(|z| (activation.jet(z)[0] - activation.jet(-z)[0]) / z);
    let is_constant = slopes.iter().all(|slope| (slope / slopes[0] - 1.0).abs() < 1e-9);
    is_constant.then_some(slopes[0])
}

/// For each term, the increase in the value if its scale were 0 and the other scales were refitted.
fn compute_removal_costs(parameterization: &Parameterization, result: &OptimizationResult) -> Vec<f64> {
    let Parameterization { form, coordinates, .. } = parameterization;
    let at = &result.evaluation;
    let inverse = at.invert_curvature(|k| !coordinates.all[k].is_linear);
    let cost = |k: usize| 0.5 * at.point[k].powi(2) / inverse.compute_diagonal(k);
    form.layout
        .terms
        .iter()
        .map(|term| form.find_scale(term).and_then(|p| coordinates.index_by_parameter[p]).map_or(0.0, cost))
        .collect()
}
