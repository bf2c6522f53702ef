//! Many targets on the same wide inputs, as in a layer of a network.
//!
//! The inputs are whitened once. Then each target is minimized from zero, which the paper shows to converge for a
//! benign σ with no scale or offset. A step for all targets is two matrix products, in single precision while that
//! suffices. Real inputs can cause local minima, so the link is inverted for the remaining targets.

mod inversion;
mod white;

use std::ops::Range;

use oneuron_kernels::{Criterion, Output, PowerSums, Real, Registers, ResidualSums, RowFactors, padded};

use super::chunk::ResultChunk;
use super::job::{BatchMinimum, Job};
use crate::data::{Observed, zeros};
use crate::diagnostics::{Diagnosis, FitStatistics, ModelContext, RowStatistics, screen_fit};
use crate::evaluator::{Details, Evaluation, Fitted, IndexEvaluator, ParameterTransform, Sums};
use crate::evaluator::{Evaluator, Exactness};
use crate::model::Dispersion;
use crate::problem::{FitSummary, InputSummary, ParameterCounts, TermStatistics};

use crate::model::form::Form;
use crate::optimize::{StepwiseLbfgs, Termination};
use crate::search::{has_heavy_tails, is_skewed, lies_in_dip};
use crate::{Data, Result, Runner};
use white::{BLOCK_ROWS, PassOutput, WhitenedInputs};

pub(super) const TASK_SIZE: usize = 64;
/// With fewer targets, copying the inputs costs more than it saves.
const MIN_TARGETS: usize = 8;
/// `MIN_ROWS_PER_COLUMN` suffices to accept an exact fit, and `SINGLE_START_ROWS_PER_COLUMN` to accept a single start.
const MIN_ROWS_PER_COLUMN: usize = 3;
const SINGLE_START_ROWS_PER_COLUMN: usize = 8;
const MAX_PASSES: usize = 60;
/// A step that reduces the loss by less than this fraction is the last, and leaves at most a tenth of that.
const TOLERANCE: f64 = 2e-9;
/// Single precision reaches `TOLERANCE` unless the unexplained fraction of the variance is below this.
const MIN_F32_UNEXPLAINED: f64 = 1e-4;
/// The diagnosis reads about this many rows.
const TESTED_ROWS: usize = 1024;
/// A minimum that leaves more than this fraction of the variance may not be the best one.
const MAX_UNEXPLAINED: f64 = 0.5;

pub(super) struct LayerEvaluator<'a> {
    job: &'a Job<'a>,
    form: &'a Form,
    context: ModelContext<'a>,
    whitened: WhitenedInputs,
    /// The parameter transform for the whitened inputs.
    identity_transform: ParameterTransform,
}

/// The optimization state of one target.
struct TargetState<'a> {
    fit: usize,
    values: &'a [f64],
    optimizer: StepwiseLbfgs<Details>,
    /// The distance between the tested rows, and their linear predictors from the last pass.
    row_step: usize,
    tested_predictors: Vec<f64>,
}

enum Outcome {
    Diagnosed(Diagnosis),
    /// The diagnosis needs more rows, or a test that only a single fit runs.
    TestPending,
    NeedsSearch,
}

impl TargetState<'_> {
    fn list_tested_rows(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<> {
        (rows.start.next_multiple_of(self.row_step)..rows.end).step_by(self.row_step)
    }
}

impl<'a> LayerEvaluator<'a> {
    pub fn new(job: &'a Job, form: &'a Form, runner: &Runner) -> Result<Option<Self>> {
        let Job { batch, resolved: spec, .. } = job;
        let x = batch.x();
        let is_benign = !spec.needs_form() && !spec.free.scale && !spec.free.offset && spec.activation.shape().benign;
        let is_shared = batch.shares_rows() && batch.list_roles().is_empty() && batch.len() >= MIN_TARGETS;
        if !(is_benign && is_shared && !x.is_sparse() && x.rows() >= MIN_ROWS_PER_COLUMN * x.columns()) {
            return Ok(None);
        }
        let Some(whitened) =
            WhitenedInputs::from_batch(batch, spec.free, runner)?.filter(|whitened| whitened.width > 1)
        else {
            return Ok(None);
        };
        let mut context = ModelContext::new(None, &job.template.features, [&spec.activation].into_iter());
        context.add_input_findings(&InputSummary::new(&whitened.transform), x.rows(), false);
        Ok(Some(Self {
            job,
            form,
            context,
            identity_transform: ParameterTransform::identity(whitened.width),
            whitened,
        }))
    }

    pub fn fit(&self, chunk: &mut ResultChunk, runner: &Runner) -> Result<()> {
        let batch = self.job.batch;
        let rows = batch.x().rows();
        let mut columns = zeros(chunk.fits.len() * padded(rows))?;
        batch.copy_targets(chunk.fits.clone(), &mut columns, padded(rows));
        // Only the dimensions of these data matter, since `evaluate_targets` makes the passes.
        let x = batch.x().some_columns(0..self.whitened.width).expect("the inputs are dense");
        let data = Data::new(x, &columns[..rows])?.with_rounding(batch.rounding());
        let plain =
            IndexEvaluator::plain(data.source(), &self.identity_transform, &self.job.resolved.activation, runner);
        let evaluator = IndexEvaluator { free: self.job.resolved.free, ..plain };
        let start = evaluator.build_plain_point(&vec![0.0; self.whitened.width], 0.0);
        let mut targets: Vec<TargetState> = Vec::new();
        for (fit, column) in chunk.fits.clone().zip(columns.chunks(padded(rows))) {
            targets.push(TargetState {
                fit,
                values: &column[..rows],
                optimizer: StepwiseLbfgs::new(start.clone()),
                row_step: (rows / TESTED_ROWS).max(1),
                tested_predictors: Vec::new(),
            });
        }

        self.minimize_targets(&evaluator, &self.whitened.single, &mut targets)?;
        for target in targets.iter_mut().filter(|target| target.optimizer.termination == Some(Termination::Converged)) {
            if target
                .optimizer
                .evaluation
                .as_ref()
                .is_some_and(|at| compute_unexplained_fraction(at) < MIN_F32_UNEXPLAINED)
            {
                target.optimizer.resume();
            }
        }
        self.minimize_targets(&evaluator, &self.whitened.double, &mut targets)?;
        let converged =
            targets.iter_mut().filter(|target| target.optimizer.termination == Some(Termination::Converged));
        self.store_minima(&evaluator, converged.collect(), chunk)?;

        targets.retain(|target| chunk.is_pending(target.fit));
        let columns: Vec<&[f64]> = targets.iter().map(|target| target.values).collect();
        let points = inversion::invert_link(&self.whitened, &evaluator, &columns)?;
        let mut inverted = Vec::new();
        for (target, point) in targets.iter_mut().zip(points) {
            let Some(point) = point else { continue };
            target.optimizer = StepwiseLbfgs::new(point);
            inverted.push(target);
        }
        self.store_minima(&evaluator, inverted, chunk)
    }

    /// Stores those `targets` whose current points need no search and no further test.
    fn store_minima(
        &self,
        evaluator: &IndexEvaluator,
        mut targets: Vec<&mut TargetState>,
        chunk: &mut ResultChunk,
    ) -> Result<()> {
        while !targets.is_empty() {
            targets.iter_mut().for_each(|target| target.tested_predictors.clear());
            let evaluations =
                self.evaluate_targets(evaluator, &self.whitened.double, &mut targets, PassOutput::Values)?;
            let mut undecided = Vec::new();
            for (target, at) in targets.into_iter().zip(evaluations) {
                match self.screen_target(evaluator, target, &at)? {
                    Outcome::Diagnosed(diagnosis) => self.store_fit(evaluator, target.fit, diagnosis, &at, chunk)?,
                    Outcome::TestPending if target.row_step > 1 => {
                        target.row_step = 1;
                        undecided.push(target);
                    }
                    Outcome::TestPending | Outcome::NeedsSearch => {}
                }
            }
            targets = undecided;
        }
        Ok(())
    }

    fn minimize_targets<T: Real>(
        &self,
        evaluator: &IndexEvaluator,
        inputs: &[T],
        targets: &mut [TargetState],
    ) -> Result<()> {
        for _ in 0..MAX_PASSES {
            let mut active: Vec<&mut TargetState> =
                targets.iter_mut().filter(|it| it.optimizer.termination.is_none()).collect();
            let evaluations = self.evaluate_targets(evaluator, inputs, &mut active, PassOutput::Gradients)?;
            active
                .iter_mut()
                .zip(evaluations)
                .for_each(|(target, at)| target.optimizer.advance(evaluator, at, TOLERANCE));
        }
        targets
            .iter_mut()
            .for_each(|target| _ = target.optimizer.termination.get_or_insert(Termination::MaxIterations));
        Ok(())
    }

    /// Evaluates each target at its point, in one read of the `inputs`.
    fn evaluate_targets<T: Real>(
        &self,
        evaluator: &IndexEvaluator,
        inputs: &[T],
        targets: &mut [&mut TargetState],
        output_kind: PassOutput,
    ) -> Result<Vec<Evaluation>> {
        if targets.is_empty() {
            return Ok(Vec::new());
        }
        let d = self.whitened.width;
        let points: Vec<Vec<f64>> = targets.iter().map(|target| target.optimizer.point.clone()).collect();
        let mut sums = vec![ResidualSums::ZERO; targets.len()];
        let [mut predictors, mut values, mut slopes, mut by_score, mut by_output, mut roots] = [[0.0; BLOCK_ROWS]; 6];
        let mut registers = Registers::default();
        let to_factors = |k: usize, rows: Range<usize>, scores: &mut [T]| {
            let intercept = points[k][d];
            predictors.iter_mut().zip(&*scores).for_each(|(z, &score)| *z = score.into() + intercept);
            evaluator.activation.evaluate(&predictors[..rows.len()], &mut registers, [&mut values, &mut slopes]);
            let factors = RowFactors { by_score: &mut by_score, by_output: &mut by_output, roots: &mut roots };
            let y = targets[k].values[rows.clone()].into();
            sums[k].add(&OUTPUT.residuals(y, None, intercept, [&predictors, &values, &slopes], factors));
            scores.iter_mut().zip(&by_score).for_each(|(score, &factor)| *score = T::narrow(factor));
            if output_kind == PassOutput::Values {
                let tested_rows = targets[k].list_tested_rows(rows.clone());
                targets[k].tested_predictors.extend(tested_rows.map(|row| predictors[row - rows.start]));
            }
        };
        let gradients = self.whitened.run_pass(inputs, &points, output_kind, evaluator.runner, to_factors)?;
        let evaluation = |((target, gradient), residual): ((&&mut TargetState, &[T]), ResidualSums)| {
            let point = target.optimizer.point.clone();
            let gradient = gradient.iter().map(|&entry| entry.into()).collect();
            let sums = Sums { residual, gradient, spline: PowerSums::default(), gram: None };
            let at = evaluator.build_evaluation(point, &evaluator.build_pass(&target.optimizer.point), &sums);
            Evaluation { rounding_floor: at.rounding_floor * (T::EPSILON / f64::EPSILON).powi(2), ..at }
        };
        Ok(targets.iter().zip(gradients.chunks(d)).zip(sums).map(evaluation).collect())
    }

    fn screen_target(&self, evaluator: &IndexEvaluator, target: &TargetState, at: &Evaluation) -> Result<Outcome> {
        let rank = self.whitened.width;
        let rigid = rank + evaluator.free.count();
        let counts = ParameterCounts { effective: rigid as f64, rigid, weights: rank, rank };
        let summary = FitSummary::new(evaluator, at, counts, Dispersion::Unknown);
        let targets: Vec<f64> = target.list_tested_rows(0..summary.row_count).map(|row| target.values[row]).collect();
        let ones = vec![1.0; targets.len()];
        let observed =
            Observed { index: target.tested_predictors.clone(), targets, weights: ones.clone(), counts: ones };
        let fitted = Fitted::from_outputs(observed, evaluator.activation.values(&target.tested_predictors), OUTPUT);
        let rows = RowStatistics::new(&fitted, &summary);
        let unit_chi_square = evaluator.context().unit_chi_square(
            &at.details.sums,
            at.rounding_floor,
            summary.dispersion,
            counts.effective,
        );
        let terms = TermStatistics::measure_variances(evaluator, at, &[], unit_chi_square)?;

        let has_converged = target.optimizer.termination == Some(Termination::Converged)
            && summary.row_count >= SINGLE_START_ROWS_PER_COLUMN * rank;
        let suggests_local_minimum = || {
            rows.trend_share.is_some()
                || is_skewed(&target.tested_predictors)
                || has_heavy_tails(&fitted.residuals)
                || lies_in_dip(evaluator.activation, at)
        };
        let is_global = summary.exactness != Exactness::Noisy || has_converged && !suggests_local_minimum();
        if !(is_global && compute_unexplained_fraction(at) < MAX_UNEXPLAINED)
            || terms.iter().any(TermStatistics::needs_steeper_fit)
        {
            return Ok(Outcome::NeedsSearch);
        }
        let screen = |rows| screen_fit(&self.context, &FitStatistics { summary: &summary, rows, terms: &terms });
        if let Some(diagnosis) = screen(rows).into_diagnosis(&summary) {
            return Ok(Outcome::Diagnosed(diagnosis));
        }
        // Beside many columns, the tested rows are too few to show significance.
        let all_rows = RowStatistics::from_targets(target.values, &vec![1.0; summary.row_count], &summary);
        let mut screening = screen(RowStatistics { residual_squares: at.details.sums.squares, ..all_rows });
        if target.row_step == 1 {
            screening.try_rank_test(&fitted, &summary);
        }
        Ok(screening.into_diagnosis(&summary).map_or(Outcome::TestPending, Outcome::Diagnosed))
    }

    fn store_fit(
        &self,
        evaluator: &IndexEvaluator,
        fit: usize,
        diagnosis: Diagnosis,
        at: &Evaluation,
        chunk: &mut ResultChunk,
    ) -> Result<()> {
        let model = self.whitened.transform.build_model(evaluator.unpack(&at.point), evaluator.activation);
        let natural = [model.coef, vec![model.intercept, 1.0, 0.0]].concat();
        let rss = at.details.sums.squares;
        let measures = [evaluator.row_count(), rss, 1.0 - compute_unexplained_fraction(at), rss];
        let minimum = BatchMinimum { measures, natural: &natural, index_range: at.details.sums.extent, diagnosis };
        let values = self.form.to_declared(&natural, &vec![0.0; natural.len()]);
        self.job.store_minimum(fit, minimum, values.into_iter(), chunk, evaluator.runner)
    }
}

/// Plain least squares on the targets as they are.
const OUTPUT: Output =
    Output { scale: 1.0, offset: 0.0, target_mean: 0.0, target_unit: 1.0, criterion: Criterion::Squared };

fn compute_unexplained_fraction(at: &Evaluation) -> f64 {
    at.details.sums.mean_square() / at.details.sums.target_variance()
}
