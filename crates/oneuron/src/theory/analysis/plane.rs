//! The landscape off the sphere, which the paper leaves open: the risk by norm and overlap.

use serde::Serialize;

use super::traps;
use crate::math::vector::linspace;
use crate::theory::population::Population;
use crate::{Error, Result, Runner};

const MAX_MINIMA: usize = 12;

/// The risk and the flow on a grid. Tables have a row for each norm and a column for each overlap.
///
/// With a kink, values at overlaps just short of ±1 have only about three digits.
#[derive(Clone, Debug, Serialize)]
pub struct Plane {
    /// Norms s = |w|, from 0 to 2.5.
    pub norm: Vec<f64>,
    /// Overlaps a = w·w*/s, from −1 to 1.
    pub overlap: Vec<f64>,
    /// The risk.
    pub risk: Vec<Vec<f64>>,
    /// ds/dt.
    pub norm_speed: Vec<Vec<f64>>,
    /// s·da/dt.
    pub overlap_speed: Vec<Vec<f64>>,
    /// The minima above the best that were found, the lowest first, and at most 12. None are sought if σ jumps.
    pub bad_minima: Vec<PlaneMinimum>,
    /// The lowest minimum, which is w* unless the teacher is another.
    pub best: Option<PlaneMinimum>,
}

/// A local minimum of the risk.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PlaneMinimum {
    /// |w|.
    pub norm: f64,
    /// w·w*/|w|.
    pub overlap: f64,
    /// The risk there.
    pub risk: f64,
}

impl Plane {
    /// Some minima on the line through w* may be `known` already.
    pub(super) fn of(population: &Population, known: &[f64], runner: &Runner) -> Result<Self> {
        let (norm, overlap): (Vec<f64>, Vec<f64>) =
            (linspace(0.0, 2.5, 41).collect(), linspace(-1.0, 1.0, 41).collect());
        let rows = runner.map(norm.iter(), |&s| {
            let shell = population.shell(s);
            Ok::<Vec<_>, Error>(overlap.iter().map(|&a| (a, shell.roughly_at(a))).collect())
        })?;
        let table = |entry: fn(f64, crate::theory::population::Moments) -> f64| {
            rows.iter().map(|row| row.iter().map(|&(a, at)| entry(a, at)).collect()).collect()
        };
        let (risk, norm_speed) = (table(|_, at| at.risk), table(|_, at| -at.radial));
        let overlap_speed = table(|a, at| (1.0 - a * a) * at.alignment.value);
        let mut plane = Self { norm, overlap, risk, norm_speed, overlap_speed, bad_minima: Vec::new(), best: None };
        if population.has_jumps() {
            return Ok(plane);
        }
        let mut minima = traps::minima(population, &plane, known);
        minima.sort_by(|a, b| a.risk.total_cmp(&b.risk));
        let teacher = PlaneMinimum { norm: 1.0, overlap: 1.0, risk: 0.0 };
        plane.best = if population.has_other_teacher() { minima.first().copied() } else { Some(teacher) };
        let lowest = plane.best.map_or(0.0, |best| best.risk);
        minima.retain(|minimum| minimum.risk > lowest + population.risk_error());
        minima.truncate(MAX_MINIMA);
        plane.bad_minima = minima;
        Ok(plane)
    }
}
