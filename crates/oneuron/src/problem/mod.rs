//! A validated request with its rows, and the numbers that any evaluator gives for a minimum of it.

mod divergence;
mod local_fit;
mod options;
mod stage;
mod statistics;

use std::cell::Cell;

pub use divergence::Looseness;
pub use options::{Guess, Options, Solver};
pub use stage::Stage;

pub(crate) use divergence::{ChiSquareTolerance, NEGLIGIBLE_CHI_SQUARE, STEEPNESS_FACTOR, shrink_divergent_parameters};
pub(crate) use local_fit::{InputSummary, LocalFit, ParameterCounts};
pub(crate) use statistics::{FitSummary, Location, SearchRecord, TermStatistics};

use crate::data::Source;
use crate::error::ensure;
use crate::evaluator::dense::{Parameterization, Standardization};
use crate::evaluator::{IndexEvaluator, ParameterTransform, Weights};
use crate::math::random::{Rng, create_rng};
use crate::model::form::Form;
use crate::model::{Free, Likelihood};
use crate::nuisance::IndexProblem;
use crate::smoothing::MIN_OBSERVATIONS;
use crate::{Error, Model, Result, Runner, Spec};

/// No sample has fewer rows than this, and each has `SAMPLE_GROWTH` times those of the one before.
const MIN_SAMPLE_ROWS: usize = 1024;
pub(crate) const SAMPLE_GROWTH: usize = 8;
/// A sum or a curve is searched on max(`ROWS_PER_PARAMETER` × parameter count, `MIN_CURVE_SAMPLE_ROWS`) rows, so that a
/// narrow peak has some of them.
const ROWS_PER_PARAMETER: usize = 50;
const MIN_CURVE_SAMPLE_ROWS: usize = 8192;

thread_local! {
    /// A buffer for a small table in column-major order. Allocating it would cost as much as two passes.
    static COLUMNS: Cell<Vec<f64>> = Cell::default();
}

#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub spec: &'a Spec,
    pub options: &'a Options,
    pub source: Source<'a>,
    /// The columns of `source` that hold the logarithms of the user's inputs.
    pub logs: &'a [usize],
    pub likelihood: Likelihood,
    /// The best model without the bounds, which is a start for the search within them.
    pub relaxed_model: Option<&'a Model>,
    pub runner: &'a Runner<'a>,
}

/// The independent random streams of a seed.
#[derive(Clone, Copy)]
pub(crate) enum RngStream {
    Search,
    Folds,
    Fetching,
}

/// The evaluators of one fit. The choice affects its speed, and never its diagnosis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EvaluatorKind {
    SingleIndex,
    Dense,
}

impl<'a> Problem<'a> {
    pub fn new(spec: &'a Spec, source: Source<'a>, options: &'a Options, runner: &'a Runner) -> Result<Self> {
        spec.check()?;
        options.check(spec, source.column_count())?;
        ensure!(source.total_weight() > 0.0, "every weight is zero");
        let observation_count = source.observation_count() as usize;
        if spec.learns_links() && observation_count < MIN_OBSERVATIONS {
            return Err(Error::TooFewRows { purpose: "a spline", needed: MIN_OBSERVATIONS, found: observation_count });
        }
        let likelihood = Likelihood::new(spec, &source, runner)?;
        Ok(Self { spec, options, source, logs: &[], likelihood, relaxed_model: None, runner })
    }

    /// The problem of another model for the same rows.
    pub fn with_spec<'b>(&self, spec: &'b Spec) -> Result<Problem<'b>>
    where
        'a: 'b,
    {
        Ok(Problem {
            spec,
            likelihood: Likelihood::new(spec, &self.source, self.runner)?,
            relaxed_model: None,
            ..*self
        })
    }

    /// Calls `callback` on this problem, with the rows compacted and laid out for speed.
    pub fn with_compacted_rows<T>(&self, callback: impl FnOnce(&Problem) -> Result<T>) -> Result<T> {
        let compacted = self.source.compact_rows(self.runner)?;
        let mut buffer = COLUMNS.take();
        let source = compacted.as_ref().map_or(self.source, |rows| rows.source()).with_column_major_copy(&mut buffer);
        let result = callback(&Problem { source, ..*self });
        COLUMNS.set(buffer);
        result
    }

    /// A plain neuron has the single-index evaluator, unless it is a curve of one input whose position and slope must
    /// be searched for. That search is the one of named curves.
    pub fn select_evaluator(&self) -> Result<EvaluatorKind> {
        let Self { spec, options, source, runner, .. } = *self;
        if spec.needs_form() {
            return Ok(EvaluatorKind::Dense);
        }
        let needs_search = options.solver == Solver::Auto && !self.learns_link() && !spec.is_generalized_linear();
        if !needs_search || source.column_count() > 1 {
            return Ok(EvaluatorKind::SingleIndex);
        }
        let mut columns = source.summarise_columns(runner)?.into_iter().zip(source.rounding);
        let has_constant_column = columns.any(|(column, rounding)| column.is_constant(rounding));
        Ok(if has_constant_column { EvaluatorKind::SingleIndex } else { EvaluatorKind::Dense })
    }

    pub fn learns_link(&self) -> bool {
        self.spec.activation.is_to_learn()
    }

    pub fn create_rng(&self, purpose: RngStream) -> Rng {
        create_rng(self.options.seed, purpose as u64)
    }

    /// The increasing sizes of the samples to search on. Each is tried only if the one before was not representative.
    ///
    /// The minimum on m rows is off by about d/m of the loss. So the search uses a small sample, and all the rows are
    /// read only for the last digits.
    pub fn list_sample_sizes(&self, evaluator: EvaluatorKind) -> impl Iterator<Item = usize> + use<> {
        let n = self.source.row_count();
        let d = self.source.column_count();
        let terms = self.spec.activation.terms();
        let is_benign = self.spec.activation.is_plain() && self.spec.activation.shape().benign;
        let has_one_index = terms.len() == 1 && d > 1 + self.spec.linear.len() && !self.learns_link();
        // These sizes are the smallest that lose nothing in the benchmarks.
        let [min, preferred, max] = match evaluator {
            EvaluatorKind::Dense if !has_one_index => {
                let min = if self.spec.learns_links() { 2 * MIN_SAMPLE_ROWS } else { MIN_CURVE_SAMPLE_ROWS };
                [(ROWS_PER_PARAMETER * (terms.len() * (d + 2) + 1)).max(min), 0, n / 2]
            }
            _ if is_benign => [16 * d, (32 * d).min(n / 8), n / 4],
            _ => [32 * d, (100 * d).max(2 * MIN_SAMPLE_ROWS).min(n / 8), n / 8],
        };
        // The sample places the knots of a learned link, so it must not depend on where the rows are stored.
        let preferred = if self.spec.learns_links() { preferred } else { preferred.max(self.source.min_sample_rows()) };
        let max = max.min(self.source.max_sample_rows());
        let first = preferred.min(max).max(min).max(MIN_SAMPLE_ROWS);
        std::iter::successors(Some(first), |count| Some(SAMPLE_GROWTH * count)).take_while(move |&count| count <= max)
    }

    /// The transform of some rows in which each solver coordinate belongs to one column.
    pub fn build_standard_transform(&self, source: &Source, is_sample: bool) -> Result<ParameterTransform> {
        let learned = Free { offset: !self.spec.loss.is_bounded(), ..Free::ALL };
        let free = if self.learns_link() { learned } else { self.spec.free };
        let transform = ParameterTransform::standard(source, free, is_sample, self.runner);
        // A sample does not know the indices of its rows.
        if let Err(Error::NotFinite { .. }) = transform {
            self.source.check_finite(self.runner)?;
        }
        transform
    }

    pub fn build_transform(&self, source: &Source, is_sample: bool) -> Result<ParameterTransform> {
        self.build_standard_transform(source, is_sample)?.whiten_if_beneficial(source, self.runner)
    }

    /// The single-index problem on some rows. A learned link absorbs the intercept, the scale, the offset and the norm
    /// of the coefficients.
    pub fn build_index_problem<'b>(&self, source: Source<'b>, transform: &'b ParameterTransform) -> IndexProblem<'b>
    where
        'a: 'b,
    {
        let mut evaluator = IndexEvaluator::plain(source, transform, &self.spec.activation, self.runner);
        evaluator.criterion = self.likelihood.criterion;
        if self.learns_link() {
            evaluator.weights = Weights::OnSphere(1.0);
        } else {
            evaluator.free = self.spec.free;
        }
        IndexProblem { evaluator, likelihood: self.likelihood, sample: source }
    }

    /// The coordinates of the dense evaluator.
    pub fn parameterize(&self) -> Result<Parameterization> {
        let mut form = Form::new(self.spec, &self.source.column_names())?;
        let standardization = Standardization::new(&form.layout, &self.source, self.runner)?;
        if self.spec.free.intercept {
            form.fix_constant_columns(|column| standardization.axes[column].is_constant(self.source.rounding[0]));
        }
        Ok(Parameterization::new(form, standardization))
    }
}
