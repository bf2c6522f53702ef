//! Many seeded trials, over activations, dimensions and sample sizes.

use serde::{Deserialize, Serialize};

use super::cell::{Cell, Ending};
use super::gaps::Lipschitz;
use super::plan::{Plan, Theory};
use super::scaling::{Exponent, power_law};
use super::setup::{Method, Training};
use super::trial::MAX_STEPS;
use crate::error::ensure;
use crate::recovery::Channel;
use crate::theory::population::Population;
use crate::theory::synthetic::check_size;
use crate::{Activation, Error, Result, Runner};

/// The search for half success doubles or halves the rows at most so often, and then bisects so often.
const MAX_DOUBLINGS: usize = 8;
const BISECTIONS: usize = 3;

/// The choices for [`sweep`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SweepOptions {
    /// How to train. It must be a method that learns from rows.
    pub training: Training,
    /// The dimensions.
    pub dims: Vec<usize>,
    /// The numbers of rows for each dimension, n/d.
    pub ratios: Vec<f64>,
    /// The trials in each cell.
    pub trials: usize,
    /// Several methods to compare, in place of that of the training.
    pub methods: Vec<Method>,
    /// Whether to seek, for each dimension, the rows at which half the trials succeed. The ratios are then not used.
    pub half: bool,
    /// Whether to return every trial.
    pub each_trial: bool,
    /// The radius of a ball around w*, on which to measure the gaps and the constants of the paper's Section 5.
    pub ball: Option<f64>,
}

impl Default for SweepOptions {
    fn default() -> Self {
        let ratios = vec![1.5, 2.0, 4.0, 8.0, 16.0, 32.0];
        Self {
            training: Training::default(),
            dims: vec![10, 20, 50],
            ratios,
            trials: 50,
            methods: Vec::new(),
            half: false,
            each_trial: false,
            ball: None,
        }
    }
}

/// The result of [`sweep`].
#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    /// What was asked, with the method and the start filled in.
    pub options: SweepOptions,
    /// The finished cells: for each activation, for each method, for each dimension, for each ratio.
    pub cells: Vec<Cell>,
    /// Whether the sweep was cut short, so that later cells are missing.
    pub interrupted: bool,
    /// Every trial, if that was asked for.
    pub trials: Vec<Ending>,
    /// For each activation and method, where half the trials succeed, if that was asked for.
    pub halves: Vec<Halves>,
    /// For each activation, the results on the ball, if one was asked for.
    pub balls: Vec<Ball>,
}

/// The rows at which half the trials succeed, against the dimension.
#[derive(Clone, Debug, Serialize)]
pub struct Halves {
    /// σ.
    pub activation: Activation,
    /// The way of training.
    pub method: Method,
    /// The dimensions in which some number of rows gave half.
    pub dims: Vec<usize>,
    /// That number in each.
    pub rows: Vec<f64>,
    /// The p of rows ∝ dᵖ.
    pub exponent: Option<Exponent>,
}

/// Proposition 5.1 and Lemma 5.2, as measured on a ball around w*.
#[derive(Clone, Debug, Serialize)]
pub struct Ball {
    /// σ.
    pub activation: Activation,
    /// The Lipschitz constants, which depend on neither n nor d.
    pub lipschitz: Lipschitz,
    /// The exponents of n and of d in sup |R̂ − R|.
    pub risk_exponents: [Option<Exponent>; 2],
    /// The same in sup |∇R̂ − ∇R|.
    pub gradient_exponents: [Option<Exponent>; 2],
}

/// Trains many students in each cell of a grid. A trial is judged at its end, as by [`simulate`](crate::simulate).
/// Its draws depend only on the seed, d, n and its number.
///
/// If the runner is cancelled, the cells that were finished are still returned.
///
/// ```
/// use oneuron::{Runner, SweepOptions, sweep};
///
/// let options = SweepOptions { dims: vec![10], ratios: vec![20.0], trials: 20, ..SweepOptions::default() };
/// let cells = sweep(&["silu".parse()?], &options, &Runner::default())?.cells;
/// assert_eq!((cells[0].success_rate, cells[0].predicted), (1.0, Some(1.0)));
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn sweep(activations: &[Activation], options: &SweepOptions, runner: &Runner) -> Result<Sweep> {
    let methods = match &options.methods[..] {
        [] => vec![options.training.method.unwrap_or(Method::Riemannian)],
        methods => methods.into(),
    };
    let settled =
        |&method: &Method| Ok(Training { method: Some(method), ..options.training.clone() }.settled(method)?.0);
    let trainings: Vec<Training> = methods.iter().map(settled).collect::<Result<_>>()?;
    methods.iter().try_for_each(|&method| options.check(method))?;
    let populations: Vec<_> = activations.iter().map(|it| Population::new(it, 0)).collect::<Result<_>>()?;
    let cells_for_a_dimension = if options.half { 3 + BISECTIONS } else { options.ratios.len() };
    let mut run = Run {
        sweep: Sweep {
            options: SweepOptions { training: trainings[0].clone(), ..options.clone() },
            cells: Vec::new(),
            interrupted: false,
            trials: Vec::new(),
            halves: Vec::new(),
            balls: Vec::new(),
        },
        expected: activations.len() * methods.len() * options.dims.len() * cells_for_a_dimension,
        runner,
    };
    match populations.iter().try_for_each(|population| run.add(population, &trainings)) {
        Ok(()) => Ok(run.sweep),
        Err(Error::Interrupted) => Ok(Sweep { interrupted: true, ..run.sweep }),
        Err(error) => Err(error),
    }
}

impl SweepOptions {
    fn check(&self, method: Method) -> Result<()> {
        ensure!(!method.is_flow(), "a sweep needs a method that learns from rows, which `{method}` does not");
        ensure!(!self.dims.is_empty() && !self.ratios.is_empty(), "a sweep needs a dimension and a ratio");
        ensure!(self.dims.iter().all(|&dim| dim >= 2), "each dimension must be at least 2");
        ensure!(self.ratios.iter().all(|&ratio| ratio > 0.0 && ratio.is_finite()), "each ratio must be positive");
        ensure!((1..=10_000_000).contains(&self.trials), "the number of trials must be from 1 to 10000000");
        ensure!(!method.is_online() || self.training.time.is_none(), "`{method}` stops after its rows, not at a time");
        if let Some(radius) = self.ball {
            ensure!(radius > 0.0 && radius <= 100.0, "the radius of the ball must be above 0, and at most 100");
            ensure!(
                self.training.is_isotropic() && !self.half,
                "a ball needs standard Gaussian inputs, no bias, and given ratios"
            );
        }
        let ratios = if self.half { &[1.0][..] } else { &self.ratios };
        self.dims.iter().try_for_each(|&dim| ratios.iter().try_for_each(|&ratio| check_size(rows(dim, ratio), dim)))
    }
}

fn rows(dim: usize, ratio: f64) -> usize {
    ((ratio * dim as f64).round() as usize).max(1)
}

/// A sweep under way.
struct Run<'a> {
    sweep: Sweep,
    /// About how many cells there will be.
    expected: usize,
    runner: &'a Runner<'a>,
}

/// What the cells of one activation and method share.
struct Series<'a> {
    theory: &'a Theory<'a>,
    training: &'a Training,
    method: Method,
    /// The n/d that reaches a distance from the teacher.
    threshold: &'a dyn Fn(f64) -> Option<f64>,
}

impl Run<'_> {
    fn add(&mut self, population: &Population, trainings: &[Training]) -> Result<()> {
        /// The theory of noisy rows is followed up to this overlap.
        const HIGHEST: f64 = 0.9995;
        let options = self.sweep.options.clone();
        let Training { noise, .. } = options.training;
        let channel = options
            .training
            .is_isotropic()
            .then(|| Channel::new(&population.activation, population.is_even(), noise, HIGHEST));
        let curve = channel.iter().flatten().next().map(Channel::compute_curve);
        // The best estimate at overlap a is √(1 − a²) from the teacher.
        let threshold = |distance: f64| {
            Some(curve.as_ref()?.ratio_for((1.0 - distance * distance).max(0.0).sqrt())).filter(|it| it.is_finite())
        };
        let theory = Theory::new(population);
        let first = self.sweep.cells.len();
        for training in trainings {
            let series = Series {
                theory: &theory,
                training,
                method: training.method.unwrap_or(Method::Riemannian),
                threshold: &threshold,
            };
            if options.half {
                self.add_halves(&series)?;
                continue;
            }
            for &dim in &options.dims {
                options.ratios.iter().try_for_each(|&ratio| self.add_cell(&series, dim, ratio).map(drop))?;
            }
        }
        if let Some(radius) = options.ball.filter(|_| !population.has_jumps()) {
            let cells = &self.sweep.cells[first..][..options.dims.len() * options.ratios.len()];
            let column = |part: fn(&Cell) -> Option<f64>| {
                cells.iter().map(|cell| part(cell).unwrap_or(f64::NAN)).collect::<Vec<_>>()
            };
            let sizes = [column(|cell| Some(cell.rows as f64)), column(|cell| Some(cell.dim as f64))];
            self.sweep.balls.push(Ball {
                activation: population.activation.clone(),
                lipschitz: Lipschitz::of(population, radius),
                risk_exponents: power_law(sizes.clone(), &column(|cell| cell.risk_gap_sup)),
                gradient_exponents: power_law(sizes, &column(|cell| cell.gradient_gap_sup)),
            });
        }
        Ok(())
    }

    fn plan<'a>(&self, series: &Series<'a>, dim: usize, rows: usize) -> Result<Plan<'a>> {
        let Series { theory, training, method, .. } = *series;
        // An online student needs a sample only for its gaps.
        let sample = if method.is_online() && self.sweep.options.half { 2 } else { rows };
        let mut plan = Plan::new(theory, training, method, [dim, sample], 0.5)?;
        let of_rows = rows.div_ceil(plan.batch().max(1)) as f64 * plan.tick();
        plan.time = if method.is_online() { of_rows } else { training.time.unwrap_or(plan.time_of(300.0)) };
        Ok(plan)
    }

    /// Adds a cell, and gives its rate of success.
    fn add_cell(&mut self, series: &Series, dim: usize, ratio: f64) -> Result<f64> {
        let done = self.sweep.cells.len();
        self.runner.stage(&format!("{}, d = {dim}, n/d = {ratio:.3}", series.theory.population.activation));
        self.runner.advance(done, self.expected.max(done + 1))?;
        let rows = rows(dim, ratio);
        let (cell, endings) =
            Cell::of(&self.plan(series, dim, rows)?, rows, &self.sweep.options, &self.runner.unreported())?;
        if self.sweep.options.each_trial {
            self.sweep.trials.extend(endings.into_iter().map(|ending| Ending { cell: done, ..ending }));
        }
        let rate = cell.success_rate;
        let ratio = if self.sweep.options.half { cell.ratio } else { ratio };
        self.sweep.cells.push(Cell { ratio, threshold: (series.threshold)(cell.tolerance), ..cell });
        Ok(rate)
    }

    fn add_halves(&mut self, series: &Series) -> Result<()> {
        let mut dims = Vec::new();
        let mut rows = Vec::new();
        for dim in self.sweep.options.dims.clone() {
            if let Some(ratio) = self.half_ratio(series, dim)? {
                dims.push(dim);
                rows.push(ratio * dim as f64);
            }
        }
        let [exponent] = power_law([dims.iter().map(|&dim| dim as f64).collect()], &rows);
        let activation = series.theory.population.activation.clone();
        self.sweep.halves.push(Halves { activation, method: series.method, dims, rows, exponent });
        Ok(())
    }

    /// The n/d at which half the trials succeed: it is bracketed by doubling, bisected, and then interpolated.
    fn half_ratio(&mut self, series: &Series, dim: usize) -> Result<Option<f64>> {
        let of_sgd = self.plan(series, dim, dim)?.online().map(|online| 2.0 * online.rows / dim as f64);
        let mut ratio = of_sgd.or((series.threshold)(0.5).map(|ratio| 2.0 * ratio)).unwrap_or(8.0);
        let is_affordable = |ratio: f64| match series.method.is_online() {
            true => ratio * dim as f64 <= MAX_STEPS,
            false => check_size(rows(dim, ratio), dim).is_ok(),
        };
        // The ratio and the rate of a cell with less than half, and of one with half or more.
        let mut ends: [Option<[f64; 2]>; 2] = [None; 2];
        let mut bisections = 0;
        for doublings in 0.. {
            if !is_affordable(ratio) || doublings > MAX_DOUBLINGS + bisections {
                return Ok(None);
            }
            let rate = self.add_cell(series, dim, ratio)?;
            ends[usize::from(rate >= 0.5)] = Some([ratio, rate]);
            ratio = match ends {
                [Some([low, below]), Some([high, above])] if bisections == BISECTIONS => {
                    return Ok(Some(low * (high / low).powf((0.5 - below) / (above - below))));
                }
                [Some([low, _]), Some([high, _])] => {
                    bisections += 1;
                    (low * high).sqrt()
                }
                [Some(_), None] => 2.0 * ratio,
                _ => 0.5 * ratio,
            };
        }
        Ok(None)
    }
}
