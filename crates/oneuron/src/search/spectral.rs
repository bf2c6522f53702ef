//! The directions in which a weighted covariance of the inputs is extreme.

use oneuron_kernels::{Basis, Symmetric};

use crate::Result;
use crate::evaluator::Design;
use crate::math::random::{Rng, sample_unit_vector};
use crate::math::vector::{add_multiple, dot, norm, scale_vector};

const LANCZOS_STEPS: usize = 24;
/// With no more columns than this, the whole matrix costs less than those steps.
const MAX_DENSE_COLUMNS: usize = 64;

/// The eigenvectors of `mean(weights[i]·uᵢ·uᵢᵀ)` with the least and the greatest eigenvalue.
pub(super) fn find_extreme_directions(design: &Design, weights: &[f64], rng: &mut Rng) -> Result<Vec<Vec<f64>>> {
    if design.rows.x.columns() > MAX_DENSE_COLUMNS {
        return run_lanczos(design, weights, rng);
    }
    let d = design.transform.dimension();
    let compute_gram = |sign: f64| {
        design.compute_weighted_gram(&Vec::from_iter(weights.iter().map(|weight| (sign * weight).max(0.0))))
    };
    let positive = compute_gram(1.0)?;
    let negative = compute_gram(-1.0)?;
    let eigen = Symmetric::from_fn(d, |i, j| positive[(i, j)] - negative[(i, j)]).eigen();
    Ok(eigen.map_or_default(|(_, vectors)| [0, d - 1].map(|k| vectors.vector(k).to_vec()).into()))
}

fn run_lanczos(design: &Design, weights: &[f64], rng: &mut Rng) -> Result<Vec<Vec<f64>>> {
    let d = design.transform.dimension();
    let mut basis = vec![sample_unit_vector(rng, d)];
    // The lower triangle of the matrix in that basis.
    let mut projected: Vec<Vec<f64>> = Vec::new();
    while let Some(latest) = basis.get(projected.len()) {
        let mut index = design.compute_linear_predictor(latest, 0.0)?;
        index.iter_mut().zip(weights).for_each(|(z, weight)| *z *= weight);
        let mut image = design.correlate(&index)?;
        let initial_norm = norm(&image);
        let mut projections = Vec::new();
        for vector in &basis {
            let projection = dot(vector, &image);
            add_multiple(&mut image, -projection, vector);
            projections.push(projection);
        }
        projected.push(projections);
        if basis.len() < d.min(LANCZOS_STEPS) && norm(&image) > 1e-8 * initial_norm {
            basis.push(scale_vector(norm(&image).recip(), &image));
        }
    }
    let Some((_, ritz)) = Symmetric::from_fn(basis.len(), |i, j| projected[i][j]).eigen() else {
        return Ok(Vec::new());
    };
    let span = Basis::from_fn(d, basis.len(), |j, k| basis[k][j]);
    Ok([0, basis.len() - 1].map(|k| span.combine(ritz.vector(k))).into())
}
