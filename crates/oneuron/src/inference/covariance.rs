//! The covariance of the parameters: the inverse information, or the sandwich estimator.

use oneuron_kernels::{Basis, Criterion, ResidualSums, Symmetric};

use super::{Errors, FittedModel};
use crate::data::{Role, Source};
use crate::error::NoErrors;
use crate::math::vector::{dot, norm, normalize_vector};
use crate::model::{Dispersion, Likelihood, Loss, Uncertainty};
use crate::{Result, Runner, Spec};

/// An eigenvalue of the scaled information below this fraction of the largest is rounding error.
const EIGENVALUE_FLOOR: f64 = 1e-13;
/// A function is undetermined if more than this fraction of its gradient lies in the null space.
const MAX_NULL_FRACTION: f64 = 1e-5;
/// Parameters with a greater correlation than this are confounded.
const CONFOUNDED_CORRELATION: f64 = 0.99;

pub(super) struct Covariance {
    /// R, with R·Rᵀ the covariance.
    root: Basis,
    /// The directions that the data do not determine, orthonormal once the parameters are divided by `scales`.
    null_space: Basis,
    scales: Vec<f64>,
    prediction_noise: PredictionNoise,
    /// The degrees of freedom of Student's t, or `None` if the dispersion is known.
    pub dof: Option<f64>,
    /// The increase in the deviance that equals a χ² of 1. `None` for sandwich errors.
    pub dispersion: Option<f64>,
}

/// The noise of a new row of average weight. See [`Uncertainty`].
struct PredictionNoise {
    noise: f64,
    size: Option<f64>,
    dispersion: Option<f64>,
}

/// A model linearized at its fit, in well-scaled parameters and in the units of the target.
pub(super) trait Linearisation {
    /// The residual sums under `criterion`, with the Gram matrix of the Jacobian or, if `of_scores`, of the scores.
    fn sums(&self, criterion: Criterion, of_scores: bool) -> Result<(ResidualSums, Symmetric)>;

    /// The gradients of the equality constraints.
    fn constraints(&self) -> Vec<Vec<f64>>;

    /// The observations of other fits that the sums include, and the parameters that only those fits have.
    fn count_other_fits(&self) -> [f64; 2] {
        [0.0; 2]
    }

    /// An entry of the precision of a prior on the parameters.
    fn prior(&self, _i: usize, _j: usize) -> f64 {
        0.0
    }
}

impl Covariance {
    pub fn new(
        fit: &FittedModel,
        source: &Source,
        model: &impl Linearisation,
        errors: Errors,
        runner: &Runner,
    ) -> Result<Self> {
        let criterion = fit.criterion;
        // Huber's information is that of least squares, times the fraction of rows within the threshold.
        let is_huber = fit.loss() == Loss::Huber;
        let (residuals, information) = model.sums(if is_huber { Criterion::Squared } else { criterion }, false)?;
        let residuals = if is_huber { model.sums(criterion, false)?.0 } else { residuals };
        let inlier_fraction = if is_huber { (residuals.inliers / residuals.weight).max(0.01) } else { 1.0 };

        let size = information.size();
        let curvature = Symmetric::from_fn(size, |i, j| information[(i, j)] + model.prior(i, j));
        let compute_scale =
            |k: usize| Some(curvature[(k, k)].sqrt().recip()).filter(|size| size.is_normal()).unwrap_or(1.0);
        let scales: Vec<f64> = (0..size).map(compute_scale).collect();
        let floor = EIGENVALUE_FLOOR.max(100.0 * source.rounding[0].powi(2));
        let (whitening, null_space) =
            invert_constrained(&curvature, &scales, &model.constraints(), floor).ok_or(NoErrors::NotFinite)?;

        let whitened_information = information.in_basis(&whitening);
        let [other_occurrences, other_parameters] = model.count_other_fits();
        let occurrences = source.occurrence_count() + other_occurrences;
        let residual_dof = occurrences
            - other_parameters
            - (0..whitened_information.size()).map(|k| whitened_information[(k, k)]).sum::<f64>();
        let chi_square = residuals.clipped_pearson(criterion);
        let assumed = Likelihood::new(&Spec { loss: fit.loss(), ..Spec::default() }, source, runner)?.dispersion;
        let is_overdispersed = assumed.test_overdispersion(chi_square, residual_dof).is_some();
        let is_estimated = assumed == Dispersion::Unknown || is_overdispersed;
        let is_sandwich = matches!(errors, Errors::Sandwich | Errors::Bootstrap);
        if residual_dof <= 0.5 && (is_estimated || is_sandwich) {
            return Err(NoErrors::TooFewRows.into());
        }
        let dispersion =
            if is_estimated { chi_square / residual_dof / inlier_fraction.powi(2) } else { assumed.bounds()[0] };

        // The variance of overdispersed counts is seldom proportional to their mean, so they need a sandwich.
        let is_widened = is_overdispersed && fit.loss().is_bounded() && !is_sandwich;
        let is_corrected = is_widened || !fit.loss().is_bounded();
        let root = if (is_sandwich || is_widened) && whitening.count() > 0 {
            let scores = model.sums(criterion, true)?.1;
            let correction = if is_corrected { occurrences / residual_dof / inlier_fraction.powi(2) } else { 1.0 };
            let middle = Symmetric::from_fn(size, |i, j| correction * scores[(i, j)] + dispersion * model.prior(i, j));
            compute_sandwich_root(&whitening, &middle, if is_widened { dispersion } else { 0.0 })
                .ok_or(NoErrors::NotFinite)?
        } else {
            Basis::from_fn(size, whitening.count(), |i, k| whitening.vector(k)[i] * dispersion.sqrt())
        };

        let mean_weight = source.total_weight() / source.occurrence_count();
        let row_size = if source.has_role(Role::Trials) || source.has_role(Role::Exposure) { mean_weight } else { 1.0 };
        let prediction_noise = PredictionNoise {
            noise: if is_estimated { residuals.squares / residual_dof } else { dispersion } / mean_weight,
            size: (assumed != Dispersion::Unknown && fit.loss().is_bounded()).then_some(row_size),
            dispersion: fit.loss().is_bounded().then_some(dispersion * row_size / mean_weight),
        };
        let dof = (is_estimated || is_sandwich && is_corrected).then_some(residual_dof);
        let dispersion = (!is_sandwich && !is_widened).then_some(dispersion * inlier_fraction);
        Ok(Self { root, null_space, scales, prediction_noise, dof, dispersion })
    }

    /// The inputs of bands. `natural` maps a change of these parameters to the parameters that bands use.
    pub fn to_uncertainty(
        &self,
        loss: Loss,
        [centre, units]: [Vec<f64>; 2],
        natural: impl Fn(&[f64]) -> Vec<f64>,
    ) -> Uncertainty {
        let PredictionNoise { noise, size, dispersion } = self.prediction_noise;
        let root = (0..self.root.count()).map(|k| natural(self.root.vector(k))).collect();
        Uncertainty { loss, centre, units, root, noise, size, dispersion, degrees: self.dof }
    }

    /// The independent error components of a function with this `gradient`, or `None` if it varies in the null space.
    pub fn compute_deviations(&self, gradient: &[f64]) -> Option<Vec<f64>> {
        let scaled: Vec<f64> = gradient.iter().zip(&self.scales).map(|(entry, size)| entry * size).collect();
        (norm(&self.null_space.project(&scaled)) <= MAX_NULL_FRACTION * norm(&scaled))
            .then(|| self.root.project(gradient))
    }

    /// The most likely parameter change, given an error of one standard deviation in a function with these
    /// `deviations`.
    pub fn compute_profile_direction(&self, deviations: &[f64]) -> Option<Vec<f64>> {
        Some(self.root.combine(&normalize_vector(deviations)?))
    }

    /// Whether the correlation of parameters `k` and `l` exceeds `CONFOUNDED_CORRELATION` in magnitude.
    pub fn are_confounded(&self, k: usize, l: usize) -> bool {
        let [a, b] =
            [k, l].map(|i| (0..self.root.count()).map(|column| self.root.vector(column)[i]).collect::<Vec<_>>());
        k == l || dot(&a, &b).abs() > CONFOUNDED_CORRELATION * norm(&a) * norm(&b)
    }
}

/// R, with R·Rᵀ = W·`middle`·Wᵀ for W = `whitening`. Eigenvalues of the middle are clamped to `min_eigenvalue`.
fn compute_sandwich_root(whitening: &Basis, middle: &Symmetric, min_eigenvalue: f64) -> Option<Basis> {
    let (values, vectors) = middle.in_basis(whitening).eigen()?;
    let root =
        Basis::from_fn(values.len(), values.len(), |i, k| vectors.vector(k)[i] * values[k].max(min_eigenvalue).sqrt());
    Some(root.out_of(whitening))
}

/// Within the feasible subspace of `constraints`: a basis in which `curvature` is the identity, and its null space.
fn invert_constrained(
    curvature: &Symmetric,
    scales: &[f64],
    constraints: &[Vec<f64>],
    floor: f64,
) -> Option<(Basis, Basis)> {
    let size = scales.len();
    let mut scaled = Symmetric::from_fn(size, |i, j| curvature[(i, j)] * scales[i] * scales[j]);
    let rescale = |gradient: &Vec<f64>| gradient.iter().zip(scales).map(|(entry, size)| entry * size).collect();
    let normals: Vec<Vec<f64>> = constraints.iter().map(rescale).collect();
    let feasible = (!normals.is_empty()).then(|| find_orthogonal_complement(&normals, size));
    if let Some(feasible) = &feasible {
        if feasible.count() == 0 {
            return Some((feasible.clone(), feasible.clone()));
        }
        scaled = scaled.in_basis(feasible);
    }
    let to_full_space = |vectors: Basis| feasible.as_ref().map(|feasible| vectors.out_of(feasible)).unwrap_or(vectors);
    let unscale = |whitening: Basis| Basis::from_fn(size, whitening.count(), |i, k| scales[i] * whitening.vector(k)[i]);
    if let Some(whitening) = scaled.whitening_above(floor * size as f64) {
        return Some((unscale(to_full_space(whitening)), Basis::from_fn(size, 0, |_, _| 0.0)));
    }
    let (values, vectors) = scaled.eigen()?;
    let vectors = to_full_space(vectors);
    let nullity = values.partition_point(|&value| value <= floor * values[values.len() - 1]);
    let whitening = Basis::from_fn(size, values.len() - nullity, |i, k| {
        vectors.vector(nullity + k)[i] / values[nullity + k].sqrt()
    });
    Some((unscale(whitening), Basis::from_fn(size, nullity, |i, k| vectors.vector(k)[i])))
}

/// An orthonormal basis of the directions orthogonal to all `normals`. A Householder reflection maps one basis vector
/// onto each normal in turn, and that vector is dropped.
fn find_orthogonal_complement(normals: &[Vec<f64>], size: usize) -> Basis {
    let mut basis = Basis::from_fn(size, size, |i, k| f64::from(i == k));
    for normal in normals {
        let Some(mut reflector) = normalize_vector(&basis.project(normal)) else { continue };
        let last = reflector.len() - 1;
        reflector[last] += reflector[last].signum();
        let image = basis.combine(&reflector);
        let weight = reflector[last].abs().recip();
        basis = Basis::from_fn(size, last, |i, k| basis.vector(k)[i] - weight * image[i] * reflector[k]);
    }
    basis
}
