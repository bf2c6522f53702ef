//! Weighted least squares on B-splines: one step of iteratively reweighted least squares, for several sets of knots.

use oneuron_kernels::{Banded, Criterion, Knots, Matrix, Output, PowerSums, Spline};
use serde::{Deserialize, Serialize};

use crate::data::{Chunk, Cost, Projection, Reduction};
use crate::math::vector::{add_scaled, dot};
use crate::model::Loss;
use crate::{Result, Runner};

/// The bound on |natural parameter|, at which a probability still differs from 1.
const MAX_NATURAL_PARAMETER: f64 = 30.0;
/// The bound on a row's working residual, however improbable its target is.
const MAX_STEP: f64 = 1e3;
/// A Poisson fit begins at each count plus this fraction of the mean, as generalised linear models usually do.
const COUNT_PRIOR: f64 = 0.2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Regression {
    pub(super) projection: Projection,
    pub(super) origin: Origin,
    pub(super) output: Output,
    pub(super) knots: Vec<Knots>,
}

/// Where the loss is made quadratic.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Origin {
    /// About this target, in the units of the data.
    Typical(f64),
    Link(Spline),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums {
    by_knots: Vec<PowerSums>,
    /// The weighted squares of the working targets.
    squares: f64,
    /// The rows' own weights.
    weight: f64,
}

impl Regression {
    /// The working target of a row, and the working weight that multiplies the row's weight.
    #[inline]
    fn compute_working_response(&self, z: f64, y: f64) -> (f64, f64) {
        let Output { target_mean, target_unit, criterion, .. } = self.output;
        let standardised = |y: f64| (y - target_mean) * target_unit;
        let loss = Loss::from_criterion(criterion);
        let natural = match &self.origin {
            _ if criterion == Criterion::Squared => return (standardised(y), 1.0),
            Origin::Link(spline) => spline.jet(z)[0],
            Origin::Typical(typical) if loss == Loss::Huber => standardised(*typical),
            Origin::Typical(typical) if loss == Loss::Poisson => (y + COUNT_PRIOR * typical).ln(),
            Origin::Typical(typical) => loss.to_natural(*typical),
        };
        if let Criterion::Huber(threshold) = criterion {
            return (standardised(y), (threshold / (standardised(y) - natural).abs()).min(1.0));
        }
        let natural = natural.clamp(
            -MAX_NATURAL_PARAMETER,
            if loss == Loss::Binomial { MAX_NATURAL_PARAMETER } else { 10.0 * MAX_NATURAL_PARAMETER },
        );
        let mean = loss.to_mean(natural);
        let slope = loss.compute_mean_derivative(mean).max((y - mean).abs() / MAX_STEP);
        (natural + (y - mean) / slope, slope * target_unit)
    }
}

impl Reduction for Regression {
    const NAME: &str = "regression";

    type Sums = Sums;

    fn cost(&self, x: &Matrix) -> Cost {
        let memory = self.knots.iter().map(|knots| 12 * knots.dimension()).sum();
        Cost { row_work: x.row_length() + 32 * self.knots.len(), memory }
    }

    fn of_chunk(&self, chunk: Chunk, _: &Runner) -> Result<Sums> {
        let mut sums = Sums { by_knots: self.knots.iter().map(PowerSums::zeros).collect(), squares: 0.0, weight: 0.0 };
        // The linear predictor, the weight, and the weight times the working target.
        let mut terms: Vec<[f64; 3]> = Vec::new();
        for rows in chunk.blocks(1024) {
            terms.clear();
            let linear_predictor = self.projection.project_block(rows.x);
            for (row, (z, y)) in linear_predictor.into_iter().zip(rows.y.to_vec()).enumerate() {
                if rows.weight(row) > 0.0 {
                    let (target, factor) = self.compute_working_response(z, y);
                    let weight = factor * rows.weight(row);
                    terms.push([z, weight, weight * target]);
                    sums.squares += weight * target * target;
                    sums.weight += rows.weight(row);
                }
            }
            for (knots, sums) in self.knots.iter().zip(&mut sums.by_knots) {
                terms.iter().for_each(|&[z, weight, response]| sums.add_row(knots.locate(z), weight, response));
            }
        }
        Ok(sums)
    }

    fn add(&self, total: &mut Sums, later: Sums) {
        total.by_knots.iter_mut().zip(&later.by_knots).for_each(|(total, later)| total.add(later));
        total.squares += later.squares;
        total.weight += later.weight;
    }
}

/// The mean squared working residual, as the quadratic `squares − 2·cᵀ·right + cᵀ·gram·c` in the coefficients.
#[derive(Clone)]
pub(super) struct Equations {
    pub knots: Knots,
    pub gram: Banded,
    pub right: Vec<f64>,
    pub squares: f64,
}

impl Equations {
    pub fn from_sums(knots: Vec<Knots>, sums: &Sums) -> impl Iterator<Item = Self> {
        knots.into_iter().zip(&sums.by_knots).map(|(knots, power_sums)| {
            let (mut gram, mut right) = power_sums.normal_equations(&knots);
            gram.0.as_flattened_mut().iter_mut().chain(&mut right).for_each(|entry| *entry /= sums.weight);
            Self { knots, gram, right, squares: sums.squares / sums.weight }
        })
    }

    /// The sign of a spline's trend, if that trend from knot to knot holds over half its variance on the rows.
    pub fn find_dominant_trend(&self, coefficients: &[f64]) -> Option<f64> {
        let ones = vec![1.0; coefficients.len()];
        let ramp: Vec<f64> = (0..coefficients.len()).map(|k| k as f64).collect();
        let product = |a: &[f64], b: &[f64]| dot(a, &self.gram.times(b));
        let centred = |a: &[f64]| add_scaled(a, -product(a, &ones) / product(&ones, &ones), &ones);
        let [curve, ramp] = [centred(coefficients), centred(&ramp)];
        let covariance = product(&curve, &ramp);
        (2.0 * covariance.powi(2) > product(&curve, &curve) * product(&ramp, &ramp)).then_some(covariance.signum())
    }

    /// Penalises the slope of a link with one interval, for rows that all have the same linear predictor.
    pub fn penalise_slope(&mut self) {
        self.gram.add_outer(0, self.gram.0[1][0], [-1.0, 0.0, 0.0, 1.0]);
    }
}
