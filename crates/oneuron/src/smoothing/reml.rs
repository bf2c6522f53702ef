//! The strength of the penalty, by restricted maximum likelihood (Wood, *Generalized Additive Models*, chapter 6).

use oneuron_kernels::{Banded, BandedFactor, Criterion, Spline, Tail};

use super::knots::NullSpace;
use super::regression::Equations;
use super::shape::ShapeConstrainedProblem;
use crate::data::Source;
use crate::evaluator::{Difference, Roughness};
use crate::formula::Constraint;
use crate::math::minimum::minimize_smooth_scalar;
use crate::math::vector::dot;
use crate::model::{Dispersion, HUBER_DEVIATIONS};

/// The logarithms of the strengths that are tried, relative to the rows' weight on one coefficient. They run from a
/// spline that interpolates to one that is straight.
const LOG_STRENGTHS: [f64; 11] = [-16.0, -12.0, -8.5, -5.5, -2.5, 0.5, 3.5, 6.5, 10.0, 14.0, 18.0];
const REFINEMENTS: [f64; 2] = [1.2, 0.3];
/// This relative strength holds a spline of one interval straight to seven digits.
const LINEAR_STRENGTH: f64 = 1e7;
/// The relative strength that keeps an active constraint at 0 over a long interval while the direction is optimised.
const ACTIVE_STRENGTH: f64 = 1e9;
/// An adaptive strength is a sum of at most `MAX_HATS` hat functions, fitted by `UPDATE_COUNT` updates.
const MAX_HATS: usize = 9;
const UPDATE_COUNT: usize = 12;

/// Bounds on the variance of the noise, in units in which the mean deviance is its sum over the observations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub min_variance: f64,
    pub max_variance: f64,
}

impl Scale {
    /// The bounds for the rows of `source`, under a loss that is multiplied by `loss_unit`.
    pub fn new(dispersion: Dispersion, criterion: Criterion, source: &Source, loss_unit: f64) -> Self {
        let [lower, upper] = match criterion {
            // Outliers inflate the deviance, but not the threshold.
            Criterion::Huber(threshold) => [(threshold / HUBER_DEVIATIONS).powi(2) / source.observation_count(); 2],
            _ => dispersion.bounds().map(|dispersion| dispersion / source.total_weight()),
        };
        Self { min_variance: lower * loss_unit, max_variance: upper * loss_unit }
    }

    /// The maximum-likelihood variance within the bounds, given the mean `deviance` and its `degrees` of freedom.
    pub fn estimate_variance(self, deviance: f64, degrees: f64) -> f64 {
        (deviance / degrees).max(self.min_variance).min(self.max_variance).max(f64::MIN_POSITIVE)
    }

    /// −2·log likelihood at that variance.
    pub fn compute_neg2_log_likelihood(self, deviance: f64, degrees: f64) -> f64 {
        let variance = self.estimate_variance(deviance, degrees);
        deviance / variance + degrees * variance.ln()
    }
}

/// The equations of one spline, with the differences that are penalised.
pub(super) struct Reml {
    equations: Equations,
    differences: Roughness,
    log_jacobian: f64,
    scale: Scale,
    /// The residual degrees of freedom of a line.
    degrees: f64,
    /// The mean of the diagonal of the Gram matrix.
    unit: f64,
}

/// The fit with some strength on each difference.
#[derive(Clone)]
pub(super) struct PenalisedFit {
    pub coefficients: Vec<f64>,
    /// −2·log restricted likelihood.
    pub score: f64,
    /// The differences that active constraints fix at 0, each with its large penalty.
    pub active_constraints: Vec<Difference>,
    strengths: Vec<f64>,
    factor: BandedFactor,
    variance: f64,
}

impl PenalisedFit {
    pub fn mean_strength(&self) -> f64 {
        (log_product(&self.strengths) / self.strengths.len() as f64).exp()
    }
}

impl Reml {
    pub fn new(equations: Equations, smoothest: NullSpace, scale: Scale, observations: f64) -> Self {
        let (differences, log_jacobian) = smoothest.build_differences(&equations.knots);
        let unit = equations.gram.0.iter().map(|row| row[0]).sum::<f64>() / equations.gram.size() as f64;
        Self { equations, differences, log_jacobian, scale, degrees: (observations - 2.0).max(1.0), unit }
    }

    pub fn build_spline(&self, solved: &PenalisedFit) -> Option<Spline> {
        Spline::new(self.equations.knots.clone(), solved.coefficients.clone(), [Tail::TANGENT; 2])
    }

    /// The fit at the uniform strength that minimises the score plus `cost`.
    pub fn fit_uniform(&self, cost: impl Fn(&PenalisedFit) -> f64) -> Option<PenalisedFit> {
        let score = |logarithm: f64| {
            self.solve_uniform(logarithm.exp()).map_or(f64::INFINITY, |solved| solved.score + cost(&solved))
        };
        self.solve_uniform(minimize_smooth_scalar(score, &LOG_STRENGTHS, &REFINEMENTS).exp())
    }

    pub fn fit_line(&self) -> Option<PenalisedFit> {
        self.solve_uniform(LINEAR_STRENGTH)
    }

    pub fn compute_line_score(&self) -> f64 {
        self.solve_uniform(LOG_STRENGTHS[LOG_STRENGTHS.len() - 1].exp()).map_or(f64::INFINITY, |solved| solved.score)
    }

    /// Lets the strength vary along the linear predictor, by the updates of Fellner and Schall (Wood and Fasiolo, 2017).
    pub fn fit_adaptive(&self, mut solved: PenalisedFit) -> Option<PenalisedFit> {
        let count = self.differences.0.len();
        let hat_count = MAX_HATS.min(count / 2);
        if hat_count < 2 {
            return None;
        }
        // Difference `k` lies between two hats: the index of the first, and the weight of the second.
        let locate = |k: usize| {
            let position = (k * (hat_count - 1)) as f64 / (count - 1) as f64;
            let first = (position as usize).min(hat_count - 2);
            (first, position - first as f64)
        };
        let [min_strength, max_strength] =
            [LOG_STRENGTHS[0], LOG_STRENGTHS[LOG_STRENGTHS.len() - 1]].map(|logarithm| self.unit * logarithm.exp());
        let mut heights = vec![solved.strengths[0]; hat_count];
        for _ in 0..UPDATE_COUNT {
            let inverse = solved.factor.inverse_bands();
            // For each hat: the expected squared differences under the current strengths, and the actual ones.
            let mut sums = vec![[0.0; 2]; hat_count];
            for (k, difference) in self.differences.differences(&solved.coefficients).enumerate() {
                let unexplained = inverse.quadratic_form(k, &self.differences.0[k].factors);
                let expected = solved.variance * (solved.strengths[k].recip() - unexplained).max(0.0);
                let (first, weight) = locate(k);
                for (sums, weight) in sums[first..].iter_mut().zip([1.0 - weight, weight]) {
                    sums[0] += weight * expected;
                    sums[1] += weight * difference * difference;
                }
            }
            for (height, [expected, actual]) in heights.iter_mut().zip(sums) {
                let ratio = if expected > 0.0 { expected / actual } else { 1.0 };
                *height = (*height * ratio).clamp(min_strength, max_strength);
            }
            let strength =
                |(first, weight): (usize, f64)| (1.0 - weight) * heights[first] + weight * heights[first + 1];
            solved = self.solve((0..count).map(locate).map(strength).collect())?;
        }
        Some(solved)
    }

    /// The best fit with the strengths of a `free` one that meets a constraint.
    pub fn fit_constrained(&self, free: &PenalisedFit, constraint: Constraint) -> Option<PenalisedFit> {
        let Equations { knots, right, .. } = &self.equations;
        // A monotone link may rise or fall. A curve that is mostly a trend is fitted best by one with that trend.
        let signs = match constraint {
            Constraint::Monotone => {
                self.equations.find_dominant_trend(&free.coefficients).map_or(vec![1.0, -1.0], |it| vec![it])
            }
            _ => vec![1.0],
        };
        let misfit = |coefficients: &[f64]| {
            self.scale.compute_neg2_log_likelihood(self.compute_deviance(coefficients, &free.strengths), self.degrees)
        };
        let matrix = self.build_matrix(&free.strengths);
        let fit = |sign: f64| {
            let shaped = ShapeConstrainedProblem { constraint, sign, knots, matrix: &matrix, right };
            let (coefficients, is_active) = shaped.solve(&free.coefficients)?;
            if !is_active.contains(&true) {
                return Some(free.clone());
            }
            let held = Roughness(shaped.build_active_differences(&is_active)).reweight(|_| ACTIVE_STRENGTH * self.unit);
            let mut penalised = matrix.clone();
            held.add_curvature(&mut penalised);
            let score = free.score + misfit(&coefficients) - misfit(&free.coefficients);
            Some(PenalisedFit {
                coefficients,
                score,
                active_constraints: held.0,
                factor: penalised.factor()?,
                ..free.clone()
            })
        };
        signs.into_iter().filter_map(fit).min_by(|a, b| a.score.total_cmp(&b.score))
    }

    /// The penalty of a fit, excluding that of the active constraints.
    pub fn build_roughness(&self, solved: &PenalisedFit) -> Roughness {
        self.differences.reweight(|k| solved.strengths[k])
    }

    /// Its effective number of parameters.
    pub fn compute_effective_dof(&self, solved: &PenalisedFit) -> f64 {
        solved.factor.inverse_bands().trace_of_product(&self.equations.gram)
    }

    fn solve_uniform(&self, relative_strength: f64) -> Option<PenalisedFit> {
        self.solve(vec![self.unit * relative_strength; self.differences.0.len()])
    }

    fn solve(&self, strengths: Vec<f64>) -> Option<PenalisedFit> {
        let factor = self.build_matrix(&strengths).factor()?;
        let mut coefficients = self.equations.right.clone();
        factor.solve(&mut coefficients);
        let deviance = self.compute_deviance(&coefficients, &strengths);
        let complexity = factor.log_determinant() - log_product(&strengths) - 2.0 * self.log_jacobian;
        let score = self.scale.compute_neg2_log_likelihood(deviance, self.degrees) + complexity;
        let variance = self.scale.estimate_variance(deviance, self.degrees);
        score.is_finite().then_some(PenalisedFit {
            coefficients,
            score,
            active_constraints: Vec::new(),
            strengths,
            factor,
            variance,
        })
    }

    fn build_matrix(&self, strengths: &[f64]) -> Banded {
        let mut matrix = self.equations.gram.clone();
        for (difference, &strength) in self.differences.0.iter().zip(strengths) {
            matrix.add_outer(difference.first, strength, difference.factors);
        }
        matrix
    }

    /// The penalised deviance. In this form, the rounding of the coefficients counts only to second order.
    fn compute_deviance(&self, coefficients: &[f64], strengths: &[f64]) -> f64 {
        let Equations { gram, right, squares, .. } = &self.equations;
        let differences = self.differences.differences(coefficients);
        let penalty: f64 =
            differences.zip(strengths).map(|(difference, strength)| strength * difference * difference).sum();
        let deviance = squares - 2.0 * dot(coefficients, right) + gram.quadratic_form(0, coefficients) + penalty;
        deviance.max(1e-13 * squares)
    }
}

/// Σ log of some moderate factors, multiplied a few at a time to save logarithms.
fn log_product(factors: &[f64]) -> f64 {
    factors.chunks(8).map(|chunk| chunk.iter().product::<f64>().ln()).sum()
}
