//! The implementation of [`Evaluator`] for the single-index evaluator.

use oneuron_kernels::{Criterion, Matrix, Output, ResidualSums};

use super::{Details, Evaluation, IndexEvaluator, OptimizationResult, Parameters, Pass, Weights};
use crate::Result;
use crate::evaluator::index_block::SCALE;
use crate::evaluator::{Context, Evaluator, Predictor, TermChange, TermState, TermTraits};
use crate::math::vector::{norm, scale_vector};
use crate::model::Redundancy;
use crate::optimize::StoppingCriteria;

impl<'a> Evaluator for IndexEvaluator<'a> {
    type Predictor = Pass<'a>;

    fn context(&self) -> Context<'_> {
        let Self { source, transform, criterion, runner, .. } = *self;
        Context { source, criterion, target: transform.target, target_unit: transform.target_unit, runner }
    }

    fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    fn predictor(&self, point: &[f64]) -> Pass<'a> {
        self.build_pass(point)
    }

    fn residual_sums(details: &Details) -> (&ResidualSums, f64) {
        (&details.sums, details.penalty)
    }

    fn rounding_sensitivities(&self, at: &Evaluation) -> [f64; 2] {
        let transform = self.transform;
        let parameters = self.unpack(&at.point);
        let block = at.details.block;
        let weights = transform.to_raw_weights(parameters.weights);
        let input_terms =
            weights.iter().zip(&transform.columns).map(|(weight, column)| (weight * column.root_mean_square()).powi(2));
        let target_size = transform.target.root_mean_square() * transform.target_unit;
        let output_terms = target_size.powi(2) + parameters.scale.powi(2) * block.mean_square_value();
        [block.mean_square_slope() * input_terms.sum::<f64>(), output_terms]
    }

    fn describe_terms(&self, _point: &[f64]) -> Result<Vec<Option<TermTraits>>> {
        let has_slope = !self.activation.is_to_learn() && self.transform.rank() > 0 && self.weights == Weights::Free;
        let column = (self.transform.columns.len() == 1).then_some(0);
        Ok(vec![has_slope.then(|| TermTraits::new(self.activation, self.free, column)).flatten()])
    }

    fn term_state(&self, at: &Evaluation, _term: usize) -> TermState {
        let Parameters { weights, intercept, scale, .. } = self.unpack(&at.point);
        let free = Redundancy::find_all(self.activation, self.free)
            .fold(self.free, |free, redundancy| redundancy.restrict_free(free));
        let is_free = Self { free, ..*self }.get_block_free_mask();
        TermState { block: at.details.block, is_free, length: norm(weights), intercept, scale }
    }

    fn change_term(&self, point: &[f64], _term: usize, change: TermChange) -> Vec<f64> {
        let old = self.unpack(point);
        let intercept = if self.free.intercept { old.intercept + change.shift } else { old.intercept };
        let offset = if self.free.offset { old.offset + change.offset_shift } else { old.offset };
        Parameters {
            weights: &scale_vector(change.stretch, old.weights),
            intercept,
            scale: change.scale,
            offset,
            ..old
        }
        .pack()
    }

    fn minimize_holding(
        &self,
        start: Vec<f64>,
        _term: usize,
        unknown: usize,
        criteria: StoppingCriteria,
    ) -> Result<OptimizationResult> {
        let mut constrained = *self;
        if unknown == SCALE {
            constrained.free.scale = false;
        } else {
            constrained.weights = Weights::OnSphere(norm(self.unpack(&start).weights));
        }
        constrained.minimize(start, criteria)
    }
}

impl Predictor for Pass<'_> {
    const RESIDUALS_NAME: &'static str = "index residuals";

    fn output(&self) -> Output {
        self.output
    }

    fn compute_outputs(&self, x: Matrix) -> Vec<f64> {
        let values = self.curve.values(&self.projection.project_block(x));
        values.into_iter().map(|value| self.output.scale * value + self.output.offset).collect()
    }
}
