//! Plain numbers about a minimum, which every evaluator can fill in without allocating.

use super::divergence::{Looseness, MAX_DETERMINED_VARIANCE, NEGLIGIBLE_CHI_SQUARE, STEEPNESS_FACTOR, is_steep};
use crate::data::Source;
use crate::evaluator::{Evaluator, Exactness, TermTraits};
use crate::model::{Dispersion, Term};
use crate::optimize::{Evaluation, Termination};
use crate::{Result, Runner};

/// Among several inputs the loss is far from quadratic in a steep slope, so a steeper one is tried unless the
/// logarithm of the slope has a smaller variance than this.
const MAX_QUADRATIC_VARIANCE: f64 = 0.01;

/// What the search and the selection learned about a minimum.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SearchRecord {
    /// The sizes that had diverged, and were shrunk.
    pub divergence: Looseness,
    /// Whether the search reached it only once, among many minima of similar loss.
    pub is_contested: bool,
    /// Whether its minimization was abandoned, as no better than chance.
    pub is_abandoned: bool,
    /// Whether it outperforms a constant on held-out rows.
    pub is_validated: bool,
    /// Whether it minimizes a penalized loss.
    pub is_penalised: bool,
}

/// The fit as a whole.
#[derive(Clone, Copy)]
pub(crate) struct FitSummary {
    /// The rows with positive weight.
    pub row_count: usize,
    /// The same, each as many times as it occurred.
    pub occurrence_count: f64,
    pub has_trials: bool,
    pub has_constant_target: bool,
    /// The effective number of parameters.
    pub parameter_count: f64,
    /// The number of rows that the model can always interpolate.
    pub rigid_parameter_count: usize,
    /// The coefficients of a linear predictor that are in use, and the independent inputs that it has.
    pub weight_count: usize,
    pub rank: usize,
    /// Pearson's χ² in the units of the data, with its degrees of freedom.
    pub chi_square: f64,
    pub residual_dof: f64,
    pub dispersion: Dispersion,
    pub exactness: Exactness,
    pub termination: Termination,
    pub record: SearchRecord,
}

/// One neuron of the fit. A variance is 0, and a rise in χ² infinite, where it does not apply or was not needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TermStatistics {
    pub traits: Option<TermTraits>,
    /// The variances of the logarithms of the slope and of the scale.
    pub slope_variance: f64,
    pub scale_variance: f64,
    /// The greatest variance of a shape parameter, over its squared size.
    pub shape_variance: f64,
    /// The standard deviation of the linear predictor.
    pub length: f64,
    pub location: Option<Location>,
    /// The rise in χ² with a slope that is `STEEPNESS_FACTOR` times as steep.
    pub steeper_increase: f64,
    /// The rise in χ² without this term, minus the penalty for its parameters by the Bayesian information criterion.
    pub removal_increase: f64,
}

/// The middle of a step or a peak on its axis, which is the input or its logarithm.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub value: f64,
    pub stderr: f64,
    /// The coefficient of the axis in the linear predictor.
    pub slope: f64,
    /// The minimum and the maximum of the axis in the data.
    pub range: [f64; 2],
}

impl TermStatistics {
    pub const UNMEASURED: Self = Self {
        traits: None,
        slope_variance: 0.0,
        scale_variance: 0.0,
        shape_variance: 0.0,
        length: 0.0,
        location: None,
        steeper_increase: f64::INFINITY,
        removal_increase: f64::INFINITY,
    };

    /// The variances of each term at `at`. The `terms` are those of the same model in the units of the data.
    pub fn measure_variances<E: Evaluator>(
        evaluator: &E,
        at: &Evaluation<E::Details>,
        terms: &[Term],
        unit_chi_square: f64,
    ) -> Result<Vec<Self>> {
        let all_traits = evaluator.describe_terms(&at.point)?;
        let mut statistics = vec![Self::UNMEASURED; all_traits.len()];
        let measured =
            all_traits.into_iter().enumerate().filter_map(|(k, it)| Some((k, it?, evaluator.term_state(at, k))));
        let measured: Vec<_> = measured.collect();
        let mut gradients = Vec::new();
        for (k, traits, state) in &measured {
            // The third is the gradient of the linear predictor at the location.
            let center_distance = traits.center.map_or(0.0, |center| center - state.intercept);
            gradients.extend(
                [[1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [center_distance, 1.0, 0.0, 0.0]].map(|it| (*k, it)),
            );
        }
        let variances = evaluator.compute_variances(at, &gradients);
        let context = evaluator.context();
        for (&(k, traits, state), variances) in measured.iter().zip(variances.as_chunks::<3>().0) {
            let [slope_variance, scale_variance, center_variance] = variances.map(|it| 2.0 * unit_chi_square * it);
            statistics[k] = Self {
                traits: Some(traits),
                slope_variance,
                scale_variance: if traits.has_scale { scale_variance / state.scale.powi(2) } else { 0.0 },
                length: state.length,
                location: Location::new(terms.get(k), traits, center_variance, &context.source, context.runner)?,
                ..Self::UNMEASURED
            };
        }
        Ok(statistics)
    }

    /// Whether the diagnosis reads `steeper_increase`.
    pub fn needs_steeper_fit(&self) -> bool {
        let Some(traits) = self.traits.filter(|traits| traits.needs_slope) else { return false };
        self.slope_variance > if traits.column.is_some() { MAX_DETERMINED_VARIANCE } else { MAX_QUADRATIC_VARIANCE }
    }

    /// Sets `steeper_increase`, for the term with index `term`.
    pub(super) fn try_steeper_fit<E: Evaluator>(
        &mut self,
        evaluator: &E,
        at: &Evaluation<E::Details>,
        term: usize,
        unit_chi_square: f64,
    ) -> Result<()> {
        let change = evaluator.term_state(at, term).steepen(STEEPNESS_FACTOR);
        let steeper = evaluator.evaluate(evaluator.change_term(&at.point, term, change))?;
        let value = evaluator.project(&steeper).map_or(steeper.value, |(_, value)| value);
        self.steeper_increase = (value - at.value) / unit_chi_square;
        Ok(())
    }

    /// Whether a far steeper curve fits as well.
    pub fn has_divergent_slope(&self) -> bool {
        let is_steep = self.traits.is_some_and(|traits| is_steep(self.length / traits.feature_width));
        is_steep && self.slope_variance > MAX_DETERMINED_VARIANCE && self.steeper_increase <= NEGLIGIBLE_CHI_SQUARE
    }
}

impl Location {
    /// `center_variance` is the variance of the linear predictor at the location.
    fn new(
        term: Option<&Term>,
        traits: TermTraits,
        center_variance: f64,
        source: &Source,
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let (Some(term), Some(center), Some(column)) = (term, traits.center, traits.column) else { return Ok(None) };
        let span = source.compute_column_range(column, runner)?;
        let range =
            if traits.is_log { [span.least_positive.ln(), span.greatest.ln()] } else { [span.least, span.greatest] };
        let slope = term.coef[column];
        let value = (center - term.intercept) / slope;
        Ok(Some(Self { value, stderr: center_variance.sqrt() / slope.abs(), slope, range }))
    }
}
