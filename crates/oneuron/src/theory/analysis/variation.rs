//! Where the verdicts on a family of activations change, as one number in its formula varies.

use serde::{Deserialize, Serialize};

use super::general::ball_rate;
use super::landscape::Landscape;
use super::line::{Departure, Line};
use super::plane::Plane;
use super::sphere::CriticalKind;
use super::{AnalysisOptions, population_of};
use crate::error::ensure;
use crate::math::vector::linspace;
use crate::theory::population::Population;
use crate::{Activation, Error, Result, Runner};

/// The values that are tried first. Two changes of one verdict between neighbours are missed.
const GRID: usize = 41;
/// The halvings of each interval in which a verdict changes.
const HALVINGS: usize = 32;

/// A name in a formula, and the values that it takes. It parses from `b=1:4`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Range {
    /// The name.
    pub name: String,
    /// Its least value.
    pub low: f64,
    /// Its greatest value.
    pub high: f64,
}

impl std::str::FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = || {
            let (name, ends) = text.split_once('=')?;
            let (low, high) = ends.split_once(':')?;
            Some(Self { name: name.trim().into(), low: low.trim().parse().ok()?, high: high.trim().parse().ok()? })
        };
        parsed().ok_or_else(|| Error::Invalid(format!("`{text}` must have the form NAME=LOW:HIGH, as `b=1:4` has")))
    }
}

/// The result of [`vary`].
#[derive(Clone, Debug, Serialize)]
pub struct Variation {
    /// The formula, with the name in it.
    pub activation: String,
    /// What was varied.
    pub vary: Range,
    /// Each verdict at the least value.
    pub first: Vec<Verdict>,
    /// Each change of a verdict, in rising order.
    pub changes: Vec<Change>,
    /// The values that were tried first.
    pub values: Vec<f64>,
    /// At each, the rate C of the start at zero.
    pub line_rate: Vec<f64>,
    /// At each, the least f′ on the sphere, where a start fails if that is negative and σ is not even.
    pub sphere_margin: Vec<f64>,
    /// At each, the true rate within distance 1 of w*.
    pub ball_rate: Vec<f64>,
}

/// The answer to one question about one activation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Verdict {
    /// The way of training.
    pub section: Section,
    /// Whether it is sure to succeed.
    pub succeeds: bool,
}

/// A value from which a verdict is another.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// The value.
    pub at: f64,
    /// The verdict just above it.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// A way of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    /// The flow from zero reaches the teacher.
    ZeroStart,
    /// Almost every start on the sphere does.
    Sphere,
    /// The gradient points towards the teacher within distance 1 of it.
    SmallStart,
    /// No trap is found off the sphere.
    OffSphere,
}

impl Section {
    const ALL: [Self; 4] = [Self::ZeroStart, Self::Sphere, Self::SmallStart, Self::OffSphere];

    fn succeeds(self, population: &Population, runner: &Runner) -> Result<bool> {
        let plane = |departure: &Departure| Plane::of(population, &departure.bad_minima, runner);
        Ok(match self {
            Self::ZeroStart if population.has_other_teacher() => {
                let departure = Departure::of(population);
                Line::is_best(population, departure.end, &plane(&departure)?)
            }
            Self::ZeroStart => Departure::of(population).end == Some(1.0),
            Self::Sphere => {
                let points = Landscape::of(population).critical_points;
                points.array_windows().all(|ends: &[_; 2]| ends.iter().any(|end| end.kind == CriticalKind::Optimum))
            }
            Self::SmallStart => population.is_the_papers() && ball_rate(population).or_zero() >= 0.0,
            Self::OffSphere => plane(&Departure::of(population))?.bad_minima.is_empty(),
        })
    }
}

/// Finds each value of a name in `formula` at which a verdict of [`analyze`](crate::analyze) changes.
///
/// ```
/// use oneuron::theory::{Section, vary};
///
/// let variation = vary("sin(k*z)", &"k=1.9:2.1".parse()?, &Default::default(), &Default::default())?;
/// let change = variation.changes.iter().find(|change| change.verdict.section == Section::ZeroStart).unwrap();
/// assert!((change.at - 1.9806235).abs() < 1e-7);
/// # Ok::<(), oneuron::Error>(())
/// ```
pub fn vary(formula: &str, range: &Range, options: &AnalysisOptions, runner: &Runner) -> Result<Variation> {
    options.check()?;
    let Range { name, low, high } = range;
    ensure!(low < high && (high - low).is_finite(), "`{name}` must vary from a lower number to a higher one");
    let alone = runner.within_task();
    let population = |value: f64| {
        let found = Activation::with_number(formula, name, value).and_then(|it| population_of(&it, options));
        found.map_err(|cause| Error::Invalid(format!("at {name} = {value}: {cause}")))
    };
    runner.stage("varying");
    let values: Vec<f64> = linspace(*low, *high, GRID).collect();
    let rows = runner.map(values.iter(), |&value| {
        let population = population(value)?;
        let verdicts = Section::ALL.iter().map(|section| section.succeeds(&population, &alone));
        Ok::<_, Error>((verdicts.collect::<Result<Vec<bool>>>()?, margins(&population)))
    })?;

    runner.stage("closing in on the changes");
    let cells = (1..GRID).flat_map(|i| (0..Section::ALL.len()).map(move |k| (i, k)));
    let changed: Vec<_> = cells.filter(|&(i, k)| rows[i - 1].0[k] != rows[i].0[k]).collect();
    let mut changes = runner.map(changed.into_iter(), |(i, k)| {
        let verdict = Verdict { section: Section::ALL[k], succeeds: rows[i].0[k] };
        let mut ends = [values[i - 1], values[i]];
        for _ in 0..HALVINGS {
            let middle = ends[0].midpoint(ends[1]);
            let has_changed = verdict.section.succeeds(&population(middle)?, &alone)? == verdict.succeeds;
            ends[usize::from(has_changed)] = middle;
        }
        Ok::<_, Error>(Change { at: ends[0].midpoint(ends[1]), verdict })
    })?;
    changes.sort_by(|a, b| a.at.total_cmp(&b.at));
    let first =
        Section::ALL.into_iter().zip(&rows[0].0).map(|(section, &succeeds)| Verdict { section, succeeds }).collect();
    let [line_rate, sphere_margin, ball_rate] = [0, 1, 2].map(|k| rows.iter().map(|row| row.1[k]).collect());
    Ok(Variation {
        activation: formula.into(),
        vary: range.clone(),
        first,
        changes,
        values,
        line_rate,
        sphere_margin,
        ball_rate,
    })
}

/// The numbers whose signs lie behind the verdicts.
fn margins(population: &Population) -> [f64; 3] {
    let sphere = population.sphere();
    let least = linspace(-1.0, 1.0, 51).map(|a| sphere.at(a).alignment.value).fold(f64::INFINITY, f64::min);
    match population.is_the_papers() {
        true => [Departure::of(population).rate.value, least, ball_rate(population).value],
        false => [f64::NAN, least, f64::NAN],
    }
}
