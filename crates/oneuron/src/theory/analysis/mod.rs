//! Whether gradient descent can learn an activation: the results of the paper, corrected, as numbers.
//!
//! Inputs are standard Gaussian unless stated, and the teacher has norm 1. `docs/paper.md` maps the paper to this.

mod condition;
mod general;
mod landscape;
mod line;
mod plane;
mod samples;
mod slopes;
mod sphere;
mod traps;
mod variation;
mod verdicts;

use serde::{Deserialize, Serialize};

pub use condition::Condition;
pub use general::{General, InputBounds};
pub use line::Line;
pub use plane::{Plane, PlaneMinimum};
pub use samples::Samples;
pub use sphere::{Critical, CriticalKind, Sphere};
pub use variation::{Change, Range, Section, Variation, Verdict, vary};
pub use verdicts::Verdicts;

pub(crate) use general::ball_rate;
pub(crate) use landscape::Landscape;
pub(crate) use line::Departure;
pub(crate) use samples::Online;
pub(crate) use sphere::q;

use crate::error::ensure;
use crate::formula::Shape;
use crate::theory::population::Population;
use crate::{Activation, Result, Runner};
use slopes::Slopes;

const HIGHEST_ORDER: usize = 10_000;

/// The choices for [`analyze`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AnalysisOptions {
    /// The dimension, for the chances and times of random starts.
    pub dim: usize,
    /// The last Hermite coefficient to report.
    pub order: usize,
    /// |w*|. The analysis is then that of z ↦ σ(|w*|·z), with weights in units of |w*|.
    pub teacher_norm: f64,
    /// The overlap whose time of arrival, and whose rows, are reported.
    pub overlap: f64,
    /// The δ of q(δ).
    pub delta: f64,
    /// The standard deviation of each weight in a small Gaussian start. The default is 1/(√2·dim).
    pub eta: Option<f64>,
    /// The constants of Assumption 1, for inputs that are not Gaussian.
    pub inputs: Option<InputBounds>,
    /// The standard deviation of the Gaussian noise on each target, for the rows that are needed.
    pub noise: f64,
    /// The teacher's activation, if it is not the student's.
    pub teacher: Option<Activation>,
}

impl Default for AnalysisOptions {
    fn default() -> Self {
        Self {
            dim: 100,
            order: 20,
            teacher_norm: 1.0,
            overlap: 0.9,
            delta: 0.5,
            eta: None,
            inputs: None,
            noise: 0.0,
            teacher: None,
        }
    }
}

/// All that the theory says about one activation.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    /// σ.
    pub activation: Activation,
    /// What was asked.
    pub options: AnalysisOptions,
    /// The outcome of each way of training, in plain words.
    pub verdicts: Verdicts,
    /// σ̂ₖ = E[σ·hₖ] from k = 0, for the orthonormal Hermite polynomials. A value within its error is 0.
    pub hermite: Vec<f64>,
    /// The largest error of a coefficient.
    pub hermite_error: f64,
    /// The mean of σ².
    pub norm2: f64,
    /// The least k ≥ 1 with σ̂ₖ ≠ 0 and, for another teacher τ, with τ̂ₖ ≠ 0 too.
    pub information_exponent: usize,
    /// Whether the first coefficients stand clear of their error. If not, the exponent is the least that parity allows.
    pub exponent_is_resolved: bool,
    /// The rows that are needed.
    #[serde(flatten)]
    pub samples: Samples,
    /// The start at zero.
    #[serde(flatten)]
    pub line: Line,
    /// A random start on the sphere.
    #[serde(flatten)]
    pub sphere: Sphere,
    /// A small start, with general inputs.
    #[serde(flatten)]
    pub general: General,
    /// The landscape off the sphere.
    pub plane: Plane,
    /// The paper's conditions.
    pub conditions: Vec<Condition>,
    /// The kinks and turning points.
    pub shape: Shape,
    /// Places from −4 to 4.
    pub z: Vec<f64>,
    /// σ at each of them.
    pub sigma: Vec<f64>,
}

/// Works out whether gradient flow learns `activation`, from which starts, how fast, and where it gets stuck.
///
/// ```
/// use oneuron::{AnalysisOptions, Runner, analyze};
///
/// let analysis = analyze(&"hermite(2) + hermite(3)".parse()?, &AnalysisOptions::default(), &Runner::default())?;
/// assert_eq!((analysis.information_exponent, analysis.sphere.success_probability), (2, 0.5));
/// assert!((analysis.sphere.bad_minima[0] + 2.0 / 3.0).abs() < 1e-10);
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn analyze(activation: &Activation, options: &AnalysisOptions, runner: &Runner) -> Result<Analysis> {
    options.check()?;
    runner.stage("analyzing");
    let population = population_of(activation, options)?;
    let slopes = Slopes::of(&population.activation);
    let [mut conditions, mut of_sphere] = [Vec::new(), Vec::new()];
    let mut of_general = Vec::new();
    let off_the_sphere = || {
        let departure = Departure::of(&population);
        let plane = Plane::of(&population, &departure.bad_minima, &runner.within_task());
        (Line::of(&population, departure, &slopes, &mut conditions), plane)
    };
    let on_the_sphere = || {
        let landscape = Landscape::of(&population);
        let general = General::of(&population, &slopes, options, &mut of_general);
        (Sphere::of(&landscape, options, &mut of_sphere), Samples::of(&landscape, options), general)
    };
    let ((mut line, plane), (sphere, samples, general)) = runner.join_tasks(off_the_sphere, on_the_sphere);
    let plane = plane?;
    if population.has_other_teacher() {
        line.converges = Line::is_best(&population, line.end, &plane);
    }
    let z = population.activation.places_to_draw([-4.0, 4.0]);
    let mut analysis = Analysis {
        activation: activation.clone(),
        options: options.clone(),
        verdicts: Verdicts::default(),
        hermite: population.hermite[..=options.order].to_vec(),
        hermite_error: population.hermite_error,
        norm2: population.norm2,
        information_exponent: population.information_exponent(),
        exponent_is_resolved: population.has_resolved_exponent(),
        shape: population.activation.shape().clone(),
        sigma: population.activation.values(&z),
        samples,
        line,
        sphere,
        general,
        plane,
        conditions: [conditions, of_sphere, of_general].concat(),
        z,
    };
    analysis.verdicts = Verdicts::of(&population, &analysis);
    Ok(analysis)
}

fn population_of(activation: &Activation, options: &AnalysisOptions) -> Result<Population> {
    let population = |it: &Activation| Population::new(&it.dilate(options.teacher_norm)?, options.order);
    match options.teacher.as_ref().filter(|&teacher| teacher != activation) {
        Some(teacher) => population(activation)?.with_teacher(population(teacher)?),
        None => population(activation),
    }
}

impl AnalysisOptions {
    fn check(&self) -> Result<()> {
        let Self { dim, order, teacher_norm, overlap, delta, .. } = *self;
        ensure!((2..=1 << 40).contains(&dim), "the dimension must be from 2 to 2^40, not {dim}");
        ensure!(order <= HIGHEST_ORDER, "the Hermite order may be at most {HIGHEST_ORDER}, not {order}");
        ensure!(
            teacher_norm.is_normal() && teacher_norm > 0.0,
            "the teacher's norm must be positive, not {teacher_norm}"
        );
        ensure!(overlap > 0.0 && overlap < 1.0, "the overlap to reach must lie between 0 and 1, not {overlap}");
        ensure!((0.0..=1.0).contains(&delta), "δ must be from 0 to 1, not {delta}");
        ensure!(self.eta.is_none_or(|eta| eta.is_normal() && eta > 0.0), "η must be positive");
        ensure!((0.0..1e100).contains(&self.noise), "the noise must be 0 or more, not {}", self.noise);
        self.inputs.map_or(Ok(()), InputBounds::check)
    }
}

/// The size of each weight in a small start, for which Theorem 3.3 has content.
pub(crate) fn default_eta(dim: usize) -> f64 {
    (2_f64.sqrt() * dim as f64).recip()
}
