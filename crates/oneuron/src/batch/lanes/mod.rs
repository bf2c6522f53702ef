//! The lanes evaluator: one neuron of one input, for a tile of fits at a time.
//!
//! One matrix product scores every start of every curve. Newton's method then follows the best, with the scale and the
//! offset projected out. A minimum is kept only where a search would find no other.

mod dictionary;
mod neuron;
mod newton;
mod replicates;
mod rows;
mod statistics;

use std::array::from_fn;

use oneuron_kernels::{LANES, Lanes};

use super::chunk::ResultChunk;
use super::job::{BatchMinimum, Job};
use crate::data::Role;
use crate::diagnostics::{FitStatistics, ModelContext, RowStatistics, screen_fit};
use crate::evaluator::TermTraits;
use crate::formula::Relation;
use crate::math::vector::find_min_max;
use crate::model::Dispersion;
use crate::model::form::{Form, Quantity};
use crate::problem::{STEEPNESS_FACTOR, TermStatistics};
use crate::{Result, Runner};
use dictionary::Dictionary;
use neuron::Neuron;
use newton::{FIRST_STAGE_CRITERIA, Minimum, Newton, SECOND_STAGE_CRITERIA, Start};
use rows::{LaneStandardization, Rows, SharedDesign};

pub(super) const MAX_TASK_SIZE: usize = 512;
/// A curve of more rows than this is fitted about as quickly alone.
const MAX_ROWS: usize = 4096;
/// The fraction of the variance that a minimum leaves: less than it explains, so that no other curve can be better, and
/// more than rounding.
const UNEXPLAINED: std::ops::Range<f64> = 1e-10..0.5;
/// With a greater variance of its logarithm, a slope or a scale may diverge.
const MAX_VARIANCE: f64 = 0.8;
/// A step that is narrower than 1/`MIN_WIDTHS` of the inputs' range has both its plateaus among them.
const MIN_WIDTHS: f64 = 4.0;

pub(super) struct LanesEvaluator<'a> {
    job: &'a Job<'a>,
    form: &'a Form,
    neuron: Neuron<'a>,
    traits: TermTraits,
    dispersion: Dispersion,
    target_rounding: f64,
    context: ModelContext<'a>,
    quantities: Vec<Quantity>,
    /// The other parameterizations of the same curve.
    reflections: Vec<Relation>,
    /// The starts for fits that have the same rows, and for any others.
    shared: Option<SharedDesign>,
    binned: Dictionary,
}

/// The state of one task, with buffers that its tiles reuse.
struct Task<'a, 'b> {
    chunk: &'a mut ResultChunk<'b>,
    runner: &'a Runner<'a>,
    newton: Newton,
    scores: dictionary::ScoreBuffers,
    pooled: Vec<Lanes>,
    values: Vec<f64>,
    /// The fits that need more iterations, each with its current point.
    unfinished: Vec<(usize, Start)>,
}

impl<'a> LanesEvaluator<'a> {
    pub fn new(job: &'a Job, form: &'a Form) -> Option<Self> {
        let is_precision = |role: &Role| matches!(role, Role::Weights | Role::Sigma);
        let neuron = Neuron::new(form).filter(|_| job.batch.list_roles().iter().all(is_precision))?;
        let activation = &neuron.term.activation;
        let reflections = activation.symmetries().reflections.iter().copied();
        Some(Self {
            job,
            form,
            neuron,
            traits: TermTraits::new(activation, neuron.free(), Some(0))?,
            dispersion: Dispersion::for_unbounded_loss(job.batch.precision_role() == Some(Role::Sigma)),
            target_rounding: job.batch.rounding()[1],
            context: ModelContext::new(Some(form), &job.template.features, [activation].into_iter()),
            quantities: form.list_quantities(),
            reflections: reflections.filter(|it| it.is_allowed(neuron.free()) && neuron.weight.is_none()).collect(),
            shared: SharedDesign::new(job.batch, neuron),
            binned: Dictionary::from_bins(neuron)?,
        })
    }

    pub fn fit(&self, chunk: &mut ResultChunk, runner: &Runner) -> Result<()> {
        let all_fits = chunk.fits.clone();
        let (newton, scores, pooled, values, unfinished) = Default::default();
        let mut task = Task { chunk, runner, newton, scores, pooled, values, unfinished };
        let mut irregular_fits = Vec::new();
        match &self.shared {
            None => irregular_fits.extend(all_fits),
            Some(shared) => {
                let mut rows = shared.rows.clone();
                for fits in crate::data::split_into_blocks(all_fits, LANES) {
                    let lacks_values = shared.load_targets(self.job.batch, fits.clone(), self.neuron, &mut rows);
                    irregular_fits.extend(fits.clone().zip(lacks_values).filter(|pair| pair.1).map(|pair| pair.0));
                    let starts = shared.dictionary.select_starts(self.neuron, &rows, &mut task.scores);
                    self.run_short_descents(fits, &rows, starts, &mut task)?;
                }
            }
        }
        let mut rows = Rows::default();
        for fits in irregular_fits.chunks(LANES) {
            rows.gather_fits(self.job.batch, fits, self.neuron);
            let starts = self.binned.select_starts(self.neuron, &rows, &mut task.scores);
            self.run_short_descents(fits.iter().copied(), &rows, starts, &mut task)?;
        }
        for unfinished in std::mem::take(&mut task.unfinished).chunks(LANES) {
            let fits: Vec<usize> = unfinished.iter().map(|&(fit, _)| fit).collect();
            rows.gather_fits(self.job.batch, &fits, self.neuron);
            let starts = from_fn(|lane| unfinished[lane.min(fits.len() - 1)].1);
            self.run_long_descents(&fits, &rows, starts, &mut task)?;
        }
        Ok(())
    }

    /// Stores the fits of a tile that soon reach a well-determined minimum, and lists the others as unfinished.
    fn run_short_descents(
        &self,
        fits: impl Iterator<Item = usize>,
        rows: &Rows,
        starts: [Start; LANES],
        task: &mut Task,
    ) -> Result<()> {
        let outcomes = task.newton.minimize(self.neuron, rows, starts, FIRST_STAGE_CRITERIA);
        let row_statistics = statistics::measure_rows(&outcomes, rows, task);
        for (lane, fit) in fits.enumerate().filter(|&(lane, _)| rows.standardizations[lane].has_fit()) {
            let standardization = &rows.standardizations[lane];
            match (&outcomes[lane], row_statistics[lane]) {
                (Err(point), _) => task.unfinished.push((fit, *point)),
                (Ok(_), None) => {}
                (Ok(minimum), Some(row_statistics)) => match self.measure_term(minimum, standardization) {
                    term if is_isolated(&term) && !term.needs_steeper_fit() => {
                        self.store(fit, minimum, standardization, (row_statistics, term), task)?;
                    }
                    _ => task.unfinished.push((fit, [minimum.intercept, minimum.slope])),
                },
            }
        }
        Ok(())
    }

    /// Also measures the loss of a steeper curve, and stores a plain neuron that is nearly a step.
    fn run_long_descents(&self, fits: &[usize], rows: &Rows, starts: [Start; LANES], task: &mut Task) -> Result<()> {
        let outcomes = task.newton.minimize(self.neuron, rows, starts, SECOND_STAGE_CRITERIA);
        let row_statistics = statistics::measure_rows(&outcomes, rows, task);
        let steeper =
            outcomes.map(|outcome| outcome.map_or_else(|point| point, |minimum| minimum.scale_slope(STEEPNESS_FACTOR)));
        let steeper_losses = task.newton.compute_losses(self.neuron, rows, steeper);
        for (lane, &fit) in fits.iter().enumerate() {
            let (Ok(minimum), Some(row_statistics)) = (&outcomes[lane], row_statistics[lane]) else { continue };
            let standardization = &rows.standardizations[lane];
            let mut term = self.measure_term(minimum, standardization);
            if term.needs_steeper_fit() {
                term.steeper_increase =
                    (steeper_losses[lane] - minimum.loss) / self.compute_unit_chi_square(minimum, standardization);
            }
            if is_isolated(&term) || self.is_plain_step(minimum, &term) {
                self.store(fit, minimum, standardization, (row_statistics, term), task)?;
            }
        }
        Ok(())
    }

    /// Whether a plain neuron's whole feature lies among the inputs, so that only its slope can diverge.
    fn is_plain_step(&self, minimum: &Minimum, term: &TermStatistics) -> bool {
        let is_plain = !self.job.resolved.needs_form() && term.location.is_some() && term.scale_variance < MAX_VARIANCE;
        is_plain && is_among_inputs(term) && minimum.slope.abs() > MIN_WIDTHS * self.traits.feature_width
    }

    /// Stores a fit, unless it violates a bound or its diagnosis needs the rows.
    fn store(
        &self,
        fit: usize,
        minimum: &Minimum,
        standardization: &LaneStandardization,
        (rows, term): (RowStatistics, TermStatistics),
        task: &mut Task,
    ) -> Result<()> {
        let summary = self.summarize_fit(minimum, standardization);
        let screening = screen_fit(&self.context, &FitStatistics { summary: &summary, rows, terms: &[term] });
        let natural = self.select_reflection(standardization.to_natural(self.neuron, minimum), &mut task.values);
        let (Some(diagnosis), Some(natural)) = (screening.into_diagnosis(&summary), natural) else { return Ok(()) };
        let rss = summary.chi_square;
        let minimum = BatchMinimum {
            measures: [standardization.row_count as f64, rss, 1.0 - minimum.loss / standardization.variance, rss],
            natural: &natural,
            index_range: find_min_max(standardization.input_range().map(|end| natural[0] * end + natural[1])),
            diagnosis,
        };
        let values = self.quantities.iter().map(|quantity| self.form.evaluate_quantity(quantity, &task.values));
        self.job.store_minimum(fit, minimum, values, task.chunk, task.runner)
    }

    /// The way to write a curve that a fit prefers, among those in which no bound is broken. Writes its `values`.
    fn select_reflection(&self, natural: [f64; 4], values: &mut Vec<f64>) -> Option<[f64; 4]> {
        let rank = |natural: &[f64; 4]| (natural[2] < 0.0, natural[0] < 0.0);
        let reflected = self.reflections.iter().map(|relation| relation.apply_to(natural));
        let preferred =
            reflected.clone().fold(natural, |best, other| if rank(&other) < rank(&best) { other } else { best });
        [preferred, natural].into_iter().chain(reflected).find(|natural| {
            self.form.write_declared(natural, &[0.0; 4], values);
            let mut is_allowed = natural[2] > 0.0 || !self.neuron.term.is_upright();
            for (value, parameter) in values.iter_mut().zip(&self.form.parameters) {
                let [low, high] = parameter.range;
                *value = if low == high { low } else { *value };
                is_allowed &= low == high || low < *value && *value < high;
            }
            is_allowed
        })
    }
}

/// Whether the minimum is well enough determined that no valley leads from it to another.
fn is_isolated(term: &TermStatistics) -> bool {
    term.slope_variance < MAX_VARIANCE && term.scale_variance < MAX_VARIANCE && is_among_inputs(term)
}

fn is_among_inputs(term: &TermStatistics) -> bool {
    term.location.is_none_or(|location| (location.range[0]..=location.range[1]).contains(&location.value))
}
