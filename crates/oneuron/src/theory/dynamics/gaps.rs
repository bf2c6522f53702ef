//! How far the risk on a sample is from that of the population (Section 5), at one point and over a ball around w*.

use serde::Serialize;

use super::setup::Position;
use super::trial::Trial;
use crate::Result;
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{add_multiple, add_scaled, linspace, norm, normalize_vector, scale_vector};
use crate::theory::population::{Population, Shell};

/// The random starts of each search for a supremum, and the steps from each.
const STARTS: usize = 4;
const STEPS: usize = 16;
/// The step of a finite difference.
const NUDGE: f64 = 1e-4;

/// R̂ − R and ∇R̂ − ∇R at some weights. The noise's own share of the risk is left out.
pub(super) struct Gap {
    pub risk: f64,
    pub gradient: Vec<f64>,
}

impl Gap {
    /// The `shell` must have the norm of the weights.
    pub fn at(trial: &Trial, shell: &Shell, weights: &[f64], noise: f64) -> Result<Self> {
        let position = trial.position(weights);
        let moments = shell.roughly_at(position.angle()[0]);
        let [along, across] = moments.gradient(position.angle());
        let sample = trial.evaluate(weights, 0.0)?;
        let mut gradient = add_scaled(&sample.gradient[..weights.len()], -along, trial.teacher());
        if let Some(aside) = normalize_vector(&add_scaled(weights, -position.along, trial.teacher())) {
            add_multiple(&mut gradient, -across, &aside);
        }
        Ok(Self { risk: sample.value - moments.risk - 0.5 * noise * noise, gradient })
    }
}

/// The greatest |R̂ − R| and |∇R̂ − ∇R| that projected ascent finds within `radius` of w*. They are lower bounds on the suprema.
pub(super) fn suprema(
    trial: &Trial,
    population: &Population,
    radius: f64,
    noise: f64,
    rng: &mut Rng,
) -> Result<[f64; 2]> {
    let gap = |offset: &[f64]| {
        let weights = add_scaled(trial.teacher(), 1.0, offset);
        Gap::at(trial, &population.shell(norm(&weights)), &weights, noise)
    };
    let of_risk =
        |offset: &[f64]| gap(offset).map(|gap| (gap.risk.abs(), scale_vector(gap.risk.signum(), &gap.gradient)));
    // The gradient of |g| is the gap's Hessian times g/|g|.
    let of_gradient = |offset: &[f64]| {
        let here = gap(offset)?.gradient;
        let beside =
            gap(&add_scaled(offset, NUDGE, &normalize_vector(&here).unwrap_or_else(|| here.clone())))?.gradient;
        Ok((norm(&here), add_scaled(&beside, -1.0, &here)))
    };
    let mut starts: Vec<Vec<f64>> =
        (0..STARTS).map(|_| scale_vector(radius, &sample_unit_vector(rng, trial.teacher().len()))).collect();
    starts.extend([-0.99, 0.99].map(|side| scale_vector(side * radius, trial.teacher())));
    let mut greatest = [0.0_f64; 2];
    for start in starts {
        greatest[0] = greatest[0].max(ascend(of_risk, start.clone(), radius)?);
        greatest[1] = greatest[1].max(ascend(of_gradient, start, radius)?);
    }
    Ok(greatest)
}

/// The top that ascent reaches within `radius` of 0, on a function that gives its value and an uphill direction.
fn ascend(f: impl Fn(&[f64]) -> Result<(f64, Vec<f64>)>, mut place: Vec<f64>, radius: f64) -> Result<f64> {
    let (mut height, mut uphill) = f(&place)?;
    let mut step = 4.0 * radius;
    for _ in 0..STEPS {
        let Some(direction) = normalize_vector(&uphill) else { break };
        let free = add_scaled(&place, step, &direction);
        let next = scale_vector((radius / norm(&free)).min(1.0), &free);
        match f(&next)? {
            (higher, onward) if higher > height => (place, height, uphill) = (next, higher, onward),
            _ => step *= 0.25,
        }
    }
    Ok(height)
}

/// Lemma 5.2's constants on a ball around w*, as the greatest values on a grid.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Lipschitz {
    /// That of R: the greatest |∇R|.
    pub risk: f64,
    /// That of ∇R: the greatest norm of the Hessian.
    pub gradient: f64,
}

impl Lipschitz {
    pub(super) fn of(population: &Population, radius: f64) -> Self {
        let gradient = |along: f64, across: f64| {
            let at = Position { along, across };
            population.shell(at.norm()).at(at.angle()[0]).gradient(at.angle())
        };
        let mut constants = Self { risk: 0.0, gradient: 0.0 };
        for (distance, angle) in linspace(0.02, 1.0, 6)
            .flat_map(|share| linspace(0.0, std::f64::consts::PI, 13).map(move |it| (share * radius, it)))
        {
            let along = 1.0 + distance * angle.cos();
            let across = (distance * angle.sin()).max(10.0 * NUDGE);
            let here = gradient(along, across);
            let change = |beside: [f64; 2]| [0, 1].map(|k| (beside[k] - here[k]) / NUDGE);
            let [first, mixed] = change(gradient(along + NUDGE, across));
            let [_, second] = change(gradient(along, across + NUDGE));
            // The Hessian has two eigenvalues in the plane, and one for every direction across it.
            let in_plane = first.midpoint(second).abs() + (0.5 * (first - second)).hypot(mixed);
            constants.risk = constants.risk.max(here[0].hypot(here[1]));
            constants.gradient = constants.gradient.max(in_plane).max((here[1] / across).abs());
        }
        constants
    }
}
