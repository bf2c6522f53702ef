//! The errors of a [`Form`]'s parameters and derived quantities, by the delta method.

use oneuron_kernels::{Criterion, ResidualSums, Symmetric};

use super::covariance::{Covariance, Linearisation};
use super::estimates::{Estimates, QuantityEstimate};
use super::profile::Profiler;
use super::{Errors, FittedModel, compute_critical_value};
use crate::data::Source;
use crate::evaluator::dense::{DenseEvaluator, Parameterization, Standardization, TermsPass};
use crate::formula::curves::Kind;
use crate::math::vector::{add_scaled, all_finite, norm};
use crate::model::form::{Form, Quantity};
use crate::optimize::SchurComplement;
use crate::{Model, Result, Runner};

/// The step of a central difference, in coordinates. It leaves about ten digits.
const DIFFERENCE_STEP: f64 = 1e-5;

/// A fit, in its coordinates.
pub(super) struct LinearizedFit<'a> {
    pub objective: DenseEvaluator<'a>,
    pub point: Vec<f64>,
    /// The same coordinates, for passes in the units of the target.
    unscaled: Parameterization,
    natural: Vec<f64>,
    tangents: Vec<(usize, usize, f64)>,
    others: Option<&'a OtherFits>,
}

/// The information that some fits of a global fit have on the shared parameters, with their own eliminated.
#[derive(Clone)]
pub(crate) struct OtherFits {
    /// The coordinates that the matrices are in.
    pub coordinates: Vec<usize>,
    pub information: Symmetric,
    /// The covariance of the scores.
    pub scores: Symmetric,
    pub residuals: ResidualSums,
    pub occurrence_count: f64,
    pub parameter_count: f64,
}

impl OtherFits {
    /// For each of the `parts`, the sum of all the others. Prefix and suffix sums avoid a subtraction.
    pub fn sum_without_each(parts: Vec<Option<Self>>, coordinates: &[usize]) -> Vec<Self> {
        let matrix = Symmetric::zeros(coordinates.len());
        let zero = Self {
            coordinates: coordinates.into(),
            information: matrix.clone(),
            scores: matrix,
            residuals: ResidualSums::ZERO,
            occurrence_count: 0.0,
            parameter_count: 0.0,
        };
        let mut sums = Vec::with_capacity(parts.len());
        let [mut prefix, mut suffix] = [zero.clone(), zero];
        for part in &parts {
            sums.push(prefix.clone());
            part.iter().for_each(|part| prefix.add(part));
        }
        for (sum, part) in sums.iter_mut().zip(&parts).rev() {
            sum.add(&suffix);
            part.iter().for_each(|part| suffix.add(part));
        }
        sums
    }

    fn add(&mut self, other: &Self) {
        self.information.add(&other.information);
        self.scores.add(&other.scores);
        self.residuals.add(&other.residuals);
        self.occurrence_count += other.occurrence_count;
        self.parameter_count += other.parameter_count;
    }
}

/// The contribution of one fit, for its `shared` coordinates. `None` if its information is not finite.
pub(crate) fn reduce_to_shared(
    objective: DenseEvaluator,
    model: &Model,
    shared: &[usize],
) -> Result<Option<OtherFits>> {
    let local = LinearizedFit::new(objective, model, None);
    let (residuals, scores) = local.sums(objective.criterion, true)?;
    // Huber's information is that of least squares, as in `Covariance::new`.
    let is_huber = matches!(objective.criterion, Criterion::Huber(_));
    let information = local.sums(if is_huber { Criterion::Squared } else { objective.criterion }, false)?.1;
    let is_immobile = |k: usize| objective.is_held_or_at_bound(k, &local.point);
    let own_count = (0..local.point.len()).filter(|k| !shared.contains(k) && !is_immobile(*k)).count();
    Ok(SchurComplement::new(&information, shared, is_immobile).map(|schur| OtherFits {
        coordinates: shared.into(),
        scores: schur.reduce_covariance(&scores),
        information: schur.matrix,
        residuals,
        occurrence_count: objective.source.occurrence_count(),
        parameter_count: own_count as f64,
    }))
}

pub(super) fn compute_estimates(
    fit: &FittedModel,
    mut form: Form,
    source: Source,
    errors: Errors,
    level: f64,
    runner: &Runner,
) -> Result<Estimates> {
    let values = form.extract_values(fit.model);
    let natural = form.extract_natural(fit.model);
    for p in form.clone().ignore_inactive_bounds(&values).list_redundant(&natural)? {
        form.fix_parameter(p, values[p]);
    }
    let standardization = Standardization::new(&form.layout, &source, runner)?;
    for (k, term) in form.layout.terms.clone().iter().enumerate().filter(|(_, term)| term.is_learned()) {
        form.fix_coefficient_norm(k, &natural[term.weights()], |axis| standardization.axes[axis].standard_deviation);
    }
    let parameterization = Parameterization::new(form, standardization).with_smoothings(fit.smoothings.iter().cloned());
    estimate_errors(fit, parameterization.build_evaluator(source, fit.criterion, runner), None, errors, level)
}

/// The errors of a `fit` with this evaluator, and perhaps of one among `others` that share some of its parameters.
pub(crate) fn estimate_errors(
    fit: &FittedModel,
    objective: DenseEvaluator,
    others: Option<&OtherFits>,
    errors: Errors,
    level: f64,
) -> Result<Estimates> {
    let DenseEvaluator { source, parameterization, runner, .. } = objective;
    let local = LinearizedFit::new(objective, fit.model, others);
    let covariance = Covariance::new(fit, &source, &local, errors, runner)?;
    let critical = compute_critical_value(level, covariance.dof)?;

    let quantities = parameterization.form.list_quantities();
    let values = parameterization.form.list_estimates(fit.model);
    let estimate_quantity = |((quantity, gradient), &(_, estimate)): ((&Quantity, Vec<f64>), &(String, f64))| {
        let is_at_bound =
            local.find_coordinate(quantity).is_some_and(|k| parameterization.coordinates.is_at_bound(k, &local.point));
        let deviations =
            covariance.compute_deviations(&gradient).filter(|it| all_finite(it) && !is_at_bound && !estimate.is_nan());

        let mut estimated = QuantityEstimate::with_linear_interval(
            quantity.name.clone(),
            estimate,
            deviations,
            critical,
            local.is_positive(quantity, estimate) || local.is_extrapolated_scale(quantity, &covariance, critical),
        );
        if let Some((ends, [low, high])) = estimated
            .interval
            .as_mut()
            .zip(quantity.declared_index().map(|p| parameterization.form.parameters[p].range))
        {
            *ends = ends.map(|end| end.clamp(low, high));
        }
        estimated
    };
    let mut estimates: Vec<QuantityEstimate> = quantities
        .iter()
        .zip(local.compute_gradients(&quantities, &local.point))
        .zip(&values)
        .map(estimate_quantity)
        .collect();

    let mut is_profiled = false;
    if let Some(profiler) = Profiler::new(&local, &covariance, errors, critical)? {
        is_profiled = true;
        let intervals = runner.map(quantities.iter().zip(&estimates), |(quantity, estimated)| {
            profiler.compute_interval(quantity, estimated)
        })?;
        estimates.iter_mut().zip(intervals).for_each(|(estimated, interval)| estimated.interval = interval);
    }
    if let [term] = parameterization.form.layout.neurons() {
        // An undetermined magnitude has no standard error, though its profile may have one finite limit.
        let is_undetermined = |p: usize| match parameterization.form.parameters[p].kind {
            _ if !term.parameters.contains(&p) || parameterization.form.parameters[p].is_fixed() => false,
            Kind::Weight(..) | Kind::Width(_) | Kind::Intercept => fit.undetermined.slope,
            Kind::Scale(_) => fit.undetermined.scale && !term.is_upright(),
            _ => false,
        };
        for (_, estimated) in
            quantities.iter().zip(&mut estimates).filter(|it| it.0.declared_index().is_some_and(is_undetermined))
        {
            estimated.deviations = None;
            estimated.interval.take_if(|_| !is_profiled);
        }
    }
    let to_natural = |change: &[f64]| {
        let mut natural = vec![0.0; local.natural.len()];
        local.tangents.iter().for_each(|&(i, k, slope)| natural[i] += slope * change[k]);
        natural
    };
    let uncertainty = covariance.to_uncertainty(
        fit.loss(),
        [parameterization.standardization.centre.clone(), parameterization.standardization.units.clone()],
        to_natural,
    );
    let profile_deviance = covariance.dispersion.map(|dispersion| critical * critical * dispersion);
    Ok(Estimates { quantities: estimates, uncertainty, is_profiled, profile_deviance })
}

impl<'a> LinearizedFit<'a> {
    fn new(objective: DenseEvaluator<'a>, model: &Model, others: Option<&'a OtherFits>) -> Self {
        let parameterization = objective.parameterization;
        let Parameterization { form, coordinates, standardization, .. } = parameterization;
        let point = parameterization.model_to_point(model);
        let unscaled = parameterization.with_standardization(Standardization::from_inputs(
            standardization.centre.clone(),
            standardization.units.clone(),
        ));
        let natural = parameterization.to_natural(&point);
        let tangents = unscaled.compute_tangents(&coordinates.to_values(form, &point), &natural);
        Self { objective, point, unscaled, natural, tangents, others }
    }

    /// The coordinate that is this quantity itself, if there is one.
    pub fn find_coordinate(&self, quantity: &Quantity) -> Option<usize> {
        self.objective.parameterization.coordinates.index_by_parameter[quantity.declared_index()?]
    }

    /// Whether the interval of `quantity` is on a log scale. Derived quantities are magnitudes, doses or times.
    pub fn is_positive(&self, quantity: &Quantity, estimate: f64) -> bool {
        let is_size = quantity
            .declared_index()
            .map_or(quantity.must_be_positive(), |p| self.objective.parameterization.form.parameters[p].is_positive);
        is_size && estimate > 0.0
    }

    /// Whether `quantity` is a scale with a significant sign within the data, which an exponential extrapolates to the
    /// origin. Its error is then multiplicative too.
    fn is_extrapolated_scale(&self, quantity: &Quantity, covariance: &Covariance, critical: f64) -> bool {
        let Parameterization { form, coordinates, .. } = self.objective.parameterization;
        let is_anchored_scale =
            |&p: &usize| coordinates.is_anchored[p] && matches!(form.parameters[p].kind, Kind::Scale(_));
        let Some(k) = quantity.declared_index().filter(is_anchored_scale).and(self.find_coordinate(quantity)) else {
            return false;
        };
        let axis: Vec<f64> = (0..self.point.len()).map(|l| f64::from(l == k)).collect();
        covariance.compute_deviations(&axis).is_some_and(|it| 2.0 * critical * norm(&it) < self.point[k].abs())
    }

    pub fn compute_value(&self, quantity: &Quantity, point: &[f64]) -> f64 {
        let Parameterization { form, coordinates, .. } = self.objective.parameterization;
        form.evaluate_quantity(quantity, &coordinates.to_reported_values(form, point))
    }

    /// The gradient of each quantity at a point.
    pub fn compute_gradients(&self, quantities: &[Quantity], point: &[f64]) -> Vec<Vec<f64>> {
        let Parameterization { form, coordinates, .. } = self.objective.parameterization;
        let values = coordinates.to_values(form, point);
        let mut gradients = vec![vec![0.0; point.len()]; quantities.len()];
        let mut indirect = Vec::new();
        for (quantity, gradient) in quantities.iter().zip(&mut gradients) {
            match quantity.declared_index().filter(|&p| !coordinates.is_anchored[p]) {
                Some(p) => coordinates.index_by_parameter[p]
                    .into_iter()
                    .for_each(|k| gradient[k] = coordinates.all[k].compute_derivative(values[p])),
                None => indirect.push((quantity, gradient)),
            }
        }
        let mut direction = vec![0.0; point.len()];
        for k in (0..point.len()).filter(|_| !indirect.is_empty()).collect::<Vec<_>>() {
            // At a bound, the difference is one-sided.
            let step = DIFFERENCE_STEP * coordinates.all[k].compute_step_scale(point[k]);
            let [low, high] = coordinates.bounds[k];
            let steps = [(low - point[k]).max(-step), (high - point[k]).min(step)];
            direction[k] = 1.0;
            let [before, after] =
                steps.map(|step| coordinates.to_reported_values(form, &add_scaled(point, step, &direction)));
            direction[k] = 0.0;
            for (quantity, gradient) in &mut indirect {
                gradient[k] = (form.evaluate_quantity(quantity, &after) - form.evaluate_quantity(quantity, &before))
                    / (steps[1] - steps[0]);
            }
        }
        gradients
    }
}

impl Linearisation for LinearizedFit<'_> {
    fn sums(&self, criterion: Criterion, of_scores: bool) -> Result<(ResidualSums, Symmetric)> {
        let pass = TermsPass { of_scores, ..self.unscaled.build_pass(&self.natural, criterion) };
        let sums = self.objective.source.reduce(&pass, self.objective.runner)?;
        let mut residuals = sums.residual;
        let mut matrix = self.unscaled.apply_chain_rule(&sums.products, &self.tangents, 1.0);
        if let Some(others) = self.others {
            residuals.add(&others.residuals);
            let added = if of_scores { &others.scores } else { &others.information };
            for (i, &k) in others.coordinates.iter().enumerate() {
                (0..=i).for_each(|j| matrix[(k, others.coordinates[j])] += added[(i, j)]);
            }
        }
        Ok((residuals, matrix))
    }

    fn count_other_fits(&self) -> [f64; 2] {
        self.others.map_or([0.0; 2], |others| [others.occurrence_count, others.parameter_count])
    }

    fn prior(&self, i: usize, j: usize) -> f64 {
        self.objective.parameterization.links.curvature.as_ref().map_or(0.0, |curvature| curvature[(i, j)])
    }

    fn constraints(&self) -> Vec<Vec<f64>> {
        let size = self.point.len();
        let Parameterization { form, coordinates, .. } = self.objective.parameterization;
        // An active monotonicity constraint does not reduce the uncertainty of a link.
        let is_named = |&k: &usize| form.parameters[coordinates.all[k].parameter].is_named();
        let active_bounds = (0..size).filter(is_named).filter(|&k| coordinates.is_at_bound(k, &self.point));
        active_bounds.map(|k| (0..size).map(|l| f64::from(l == k)).collect()).collect()
    }
}
