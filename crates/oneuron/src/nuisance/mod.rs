//! A local minimum of a neuron's objective, together with its nuisance parameters: Huber's threshold, and the smoother
//! of a learned link. The model's parameters and the nuisance parameters are updated alternately.

pub(crate) mod backfitting;
mod learning;

mod threshold;

use oneuron_kernels::Criterion;

pub(crate) use learning::Accuracy;

pub(crate) use threshold::{ResidualsNear, alternate_with_threshold, converge_threshold, estimate_threshold};

use crate::Result;
use crate::data::Source;
use crate::evaluator::{Evaluation, Evaluator, IndexEvaluator, OptimizationResult};
use crate::model::{Likelihood, Redundancy};
use crate::optimize::StoppingCriteria;
use crate::smoothing::{Link, Scale};

/// A model on some rows.
#[derive(Clone, Copy)]
pub(crate) struct IndexProblem<'a> {
    /// Its nuisance parameters are only initial values.
    pub evaluator: IndexEvaluator<'a>,
    pub likelihood: Likelihood,
    /// The rows by which the knots of a link are placed.
    pub sample: Source<'a>,
}

#[derive(Clone, Debug)]
pub(crate) struct IndexEstimate {
    pub result: OptimizationResult,
    pub criterion: Criterion,
    pub link: Option<Link>,
}

impl IndexEstimate {
    pub fn at(&self) -> &Evaluation {
        &self.result.evaluation
    }

    /// Appends the history of `later` to this estimate's.
    pub fn followed_by(self, later: Self) -> Self {
        Self { result: self.result.chain(later.result), ..later }
    }
}

impl<'a> IndexProblem<'a> {
    pub fn learns_link(&self) -> bool {
        self.evaluator.activation.is_to_learn()
    }

    /// The evaluator with the nuisance parameters of `estimate`.
    pub fn build_evaluator<'b>(&self, estimate: &'b IndexEstimate) -> IndexEvaluator<'b>
    where
        'a: 'b,
    {
        let basis = estimate.link.as_ref().map(|link| &link.basis);
        IndexEvaluator { criterion: estimate.criterion, basis, ..self.evaluator }
    }

    /// The local minimum from `start`, for a fixed activation and fixed nuisance parameters.
    pub fn minimize(&self, start: Vec<f64>, criteria: StoppingCriteria) -> Result<IndexEstimate> {
        Ok(self.build_estimate(self.evaluator.minimize(start, criteria)?))
    }

    /// Wraps the `result` of a minimization with a fixed activation.
    pub fn build_estimate(&self, result: OptimizationResult) -> IndexEstimate {
        IndexEstimate { result, criterion: self.evaluator.criterion, link: None }
    }

    /// The same problem, with another initial value of Huber's threshold.
    pub fn with_criterion(mut self, criterion: Criterion) -> Self {
        self.evaluator.criterion = criterion;
        self
    }

    /// Alternates from `estimate` until the nuisance parameters are consistent with the minimum.
    pub fn update_nuisance_parameters(
        &self,
        estimate: IndexEstimate,
        criteria: StoppingCriteria,
    ) -> Result<IndexEstimate> {
        if self.learns_link() {
            return self.converge_link(estimate, Accuracy::Final);
        }
        let mut evaluator = self.evaluator.with_criterion(estimate.criterion);
        let result = converge_threshold(&mut evaluator, estimate.result, criteria)?;
        Ok(IndexEstimate { result, criterion: evaluator.criterion, link: None })
    }

    /// The number of parameters that change the predictions, with `coefficient_count` coefficients in use.
    pub fn count_parameters(&self, coefficient_count: usize, link: Option<&Link>) -> f64 {
        let IndexEvaluator { activation, free, .. } = self.evaluator;
        match link {
            _ if coefficient_count == 0 => f64::from(link.is_some() || free.count() > 0),
            Some(link) => (coefficient_count - 1) as f64 + link.degrees,
            None => (coefficient_count + free.count() - Redundancy::find_all(activation, free).count()) as f64,
        }
    }

    /// The bounds on the noise variance under `criterion`.
    pub fn compute_noise_scale(&self, criterion: Criterion) -> Scale {
        Scale::new(self.likelihood.dispersion, criterion, &self.evaluator.source, self.evaluator.loss_unit())
    }

    /// The change in the objective's value that amounts to a χ² of 1.
    pub fn compute_unit_chi_square(&self, estimate: &IndexEstimate) -> f64 {
        let parameter_count = self.count_parameters(self.evaluator.rank(), estimate.link.as_ref());
        let evaluator = self.build_evaluator(estimate);
        let at = estimate.at();
        evaluator.context().unit_chi_square(
            &at.details.sums,
            at.rounding_floor,
            self.likelihood.dispersion,
            parameter_count,
        )
    }
}
