//! A minimum of a problem, in a form that no longer depends on the evaluator that found it.

use oneuron_kernels::{Criterion, ResidualSums};

use super::{FitSummary, Problem, SearchRecord, Stage, TermStatistics};
use crate::data::Role;
use crate::evaluator::{Context, Evaluator, Exactness, ParameterTransform, Smoothing};
use crate::model::form::Form;
use crate::model::{Dispersion, Redundancy};
use crate::optimize::{Evaluation, OptimizationResult, Termination};
use crate::{Error, Model, Result};

pub(crate) struct LocalFit {
    /// In the units of the data, and in its canonical form.
    pub model: Model,
    /// The declared parameters, unless the model is a plain neuron of several inputs or a learned link.
    pub form: Option<Form>,
    pub summary: FitSummary,
    pub terms: Vec<TermStatistics>,
    pub inputs: InputSummary,
    /// The loss, in the units of the data.
    pub criterion: Criterion,
    /// The sums over the residuals, for targets that are standardized by `target_mean` and `target_unit`.
    pub sums: ResidualSums,
    pub target_mean: f64,
    pub target_unit: f64,
    pub deviance: f64,
    /// The mean deviance at each iteration.
    pub history: Vec<f64>,
    /// The penalty's part of the objective, as a χ².
    pub penalty_chi_square: f64,
    pub alpha: f64,
    pub stage: Stage,
    /// The parameters that were fixed because a symmetry makes them redundant, each after its activation's name.
    pub redundancies: Vec<(String, Redundancy)>,
    /// The smoothness of each learned link.
    pub smoothings: Vec<Smoothing>,
}

/// What is unusual in the input columns.
#[derive(Clone, Default)]
pub(crate) struct InputSummary {
    pub constant_columns: Vec<usize>,
    pub collinear_columns: Vec<usize>,
    /// Whether the rows are too few to learn a curved link.
    pub forces_straight_link: bool,
}

impl InputSummary {
    pub fn new(transform: &ParameterTransform) -> Self {
        let constant_columns = (0..transform.columns.len()).filter(|&j| transform.units[j] == 0.0).collect();
        Self { constant_columns, collinear_columns: transform.collinear_columns().into(), forces_straight_link: false }
    }
}

/// The size of a fitted model. See the fields of [`FitSummary`].
#[derive(Clone, Copy)]
pub(crate) struct ParameterCounts {
    pub effective: f64,
    pub rigid: usize,
    pub weights: usize,
    pub rank: usize,
}

impl FitSummary {
    pub fn new<E: Evaluator>(
        evaluator: &E,
        at: &Evaluation<E::Details>,
        counts: ParameterCounts,
        dispersion: Dispersion,
    ) -> Self {
        let context @ Context { source, target, .. } = evaluator.context();
        Self {
            row_count: source.positive_weight_row_count(),
            occurrence_count: source.occurrence_count(),
            has_trials: source.has_role(Role::Trials),
            has_constant_target: target.is_constant(source.rounding[1]),
            parameter_count: counts.effective,
            rigid_parameter_count: counts.rigid,
            weight_count: counts.weights,
            rank: counts.rank,
            chi_square: context.chi_square(E::residual_sums(&at.details).0),
            residual_dof: source.occurrence_count() - counts.effective,
            dispersion,
            exactness: Exactness::new(evaluator, at),
            termination: Termination::Converged,
            record: SearchRecord::default(),
        }
    }
}

impl LocalFit {
    /// Measures a `result` of `evaluator`, whose `model` has no names yet. The caller fills in what only it knows.
    pub fn new<E: Evaluator>(
        problem: &Problem,
        evaluator: &E,
        result: &OptimizationResult<E::Details>,
        mut model: Model,
        summary: FitSummary,
        unit_chi_square: f64,
    ) -> Result<Self> {
        let Problem { spec, source, .. } = *problem;
        let context @ Context { criterion, target, target_unit, .. } = evaluator.context();
        if !context.deviance_unit().is_normal() {
            return Err(Error::Precision("the sum of the squared residuals"));
        }
        model.features = source.column_names();
        model.roles = source.roles.to_vec();
        model.settings = Some(spec.settings());
        model.check()?;

        let at = &result.evaluation;
        let mut terms = Vec::new();
        if !summary.record.is_penalised && !summary.has_constant_target {
            terms = TermStatistics::measure_variances(evaluator, at, &model.terms(), unit_chi_square)?;
        }
        for (k, term) in terms.iter_mut().enumerate() {
            if term.needs_steeper_fit() && !summary.record.is_abandoned {
                term.try_steeper_fit(evaluator, at, k, unit_chi_square)?;
            }
        }
        if spec.is_generalized_linear() {
            // A regression is fitted for its coefficients, and the inputs need not reach a probability of one half.
            terms.iter_mut().for_each(|term| term.location = None);
        }

        let (&sums, penalty) = E::residual_sums(&at.details);
        let mean_deviance_unit = context.deviance_unit() * source.total_weight();
        Ok(Self {
            model,
            form: None,
            summary: FitSummary { termination: result.termination, ..summary },
            terms,
            inputs: InputSummary::default(),
            criterion,
            sums,
            target_mean: if criterion.is_bounded() { 0.0 } else { target.mean },
            target_unit,
            deviance: (at.value - penalty).max(0.0) / context.deviance_unit(),
            history: result.history.iter().map(|value| value / mean_deviance_unit).collect(),
            penalty_chi_square: penalty / unit_chi_square,
            alpha: 0.0,
            stage: Stage::Given,
            redundancies: Vec::new(),
            smoothings: Vec::new(),
        })
    }
}
