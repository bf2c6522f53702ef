//! A ridge on more columns than rows is solved on their principal components.
//!
//! Its weights lie in the span of the rows, and a rotation leaves the penalty as it is. So with X·Xᵀ = U·Λ·Uᵀ, the
//! columns U·√Λ give the same fit. They are uncorrelated, and no more than the rows.

use oneuron_kernels::{Basis, Symmetric, padded};

use super::IndexPenalized;
use crate::data::{Rows, split_into_blocks, split_into_chunks};
use crate::evaluator::{Design, ParameterTransform};
use crate::math::vector::{dot, gather_entries, scale_vector};
use crate::optimize::StoppingCriteria;
use crate::problem::Problem;
use crate::{Error, Model, Result, Runner};

/// Above `MAX_ROWS` rows, the eigendecomposition costs more than most minimizations.
const MAX_ROWS: usize = 1000;
/// An eigenvalue below `MIN_RELATIVE_EIGENVALUE` × the largest is rounding error.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-13;
/// The number of columns that are copied at a time.
const BLOCK_COLUMNS: usize = 512;

pub(super) struct Components {
    /// U·√Λ, row after row.
    scores: Vec<f64>,
    /// U/√Λ. Times Xᵀ, it is the rotation.
    duals: Basis,
}

impl Components {
    /// `None` unless the penalty is a ridge, on dense rows in memory that are fewer than their columns.
    pub fn new(problem: &Problem, transform: &ParameterTransform) -> Result<Option<Self>> {
        let Problem { spec, source, runner, .. } = *problem;
        let n = source.row_count();
        let is_applicable = spec.l1_ratio == 0.0 && n < source.column_count() && n <= MAX_ROWS;
        let Some(all) = source.in_memory().filter(|all| is_applicable && !all.rows().x.is_sparse()) else {
            return Ok(None);
        };
        let Some((values, vectors)) = compute_row_gram(all.rows(), transform, runner)?.eigen() else { return Ok(None) };
        let kept: Vec<usize> = (0..n).filter(|&k| values[k] > MIN_RELATIVE_EIGENVALUE * values[n - 1]).collect();
        let roots: Vec<f64> = gather_entries(&values, &kept).into_iter().map(f64::sqrt).collect();
        let entry = |i: usize, k: usize| vectors.vector(kept[k])[i];
        let mut scores = Vec::with_capacity(n * kept.len());
        for i in 0..n {
            scores.extend((0..kept.len()).map(|k| entry(i, k) * roots[k]));
        }
        let duals = Basis::from_fn(n, kept.len(), |i, k| entry(i, k) / roots[k]);
        Ok((!kept.is_empty()).then_some(Self { scores, duals }))
    }

    /// The local minimum from `initial`, to the accuracy of the components.
    pub fn minimize(
        &self,
        penalized: &IndexPenalized,
        alpha: f64,
        initial: &Model,
        criteria: StoppingCriteria,
    ) -> Result<Model> {
        let all = penalized.problem.source.in_memory().expect("the components are of rows in memory");
        let transform = &penalized.transform;
        let design = Design { rows: all.rows(), transform, runner: penalized.problem.runner };
        let rotated = all.with_inputs(self.scores.clone());
        let reduced = penalized.with_source(rotated.source())?;

        let linear_predictor = design.compute_linear_predictor(&transform.to_solver_weights(&initial.coef), 0.0)?;
        let coef = self.duals.project(&linear_predictor);
        let start = Model {
            coef,
            intercept: transform.to_solver_intercept(&initial.coef, initial.intercept),
            ..initial.clone()
        };
        let penalty = reduced.build_penalty(alpha, &start)?;
        let index_problem = reduced.build_index_problem(&start, Some(&penalty));
        let estimate = index_problem.minimize(reduced.transform.model_to_point(&start), criteria)?;
        let fitted = index_problem.evaluator.build_model(&estimate.at().point);

        // The weights are Xᵀ times one multiplier for each row. The design gives that over n, and with each column times
        // its unit, which `weights` divides out.
        let multipliers = self.duals.combine(&fitted.coef);
        let means = design.correlate(&multipliers)?;
        let coef = scale_vector(all.rows().len() as f64, &transform.to_solver_weights(&means));
        let intercept = fitted.intercept - dot(&coef, &transform.centre);
        Ok(Model { coef, intercept, offset: fitted.offset, ..initial.clone() })
    }
}

/// X·Xᵀ, for the centred columns that are in use.
fn compute_row_gram(rows: Rows, transform: &ParameterTransform, runner: &Runner) -> Result<Symmetric> {
    let n = rows.len();
    let is_used: Vec<f64> = transform.units.iter().map(|&unit| f64::from(unit > 0.0)).collect();
    let ones = vec![1.0; n];
    let parts = runner.map(split_into_chunks(rows.x.columns(), n * n / 8, n * n / 8), |columns| {
        let mut sum = Symmetric::zeros(n);
        let mut packed = vec![0.0; n * padded(BLOCK_COLUMNS.min(columns.len()))];
        for block in split_into_blocks(columns, BLOCK_COLUMNS) {
            let stride = padded(block.len());
            let x = rows.x.some_columns(block.clone()).expect("the rows are dense");
            x.pack(&transform.centre[block.start..], &is_used[block.start..], &ones, &mut packed, stride);
            sum.add_products(&packed[..n * stride], stride, block.len());
        }
        Ok::<_, Error>(sum)
    })?;
    let mut total = Symmetric::zeros(n);
    parts.iter().for_each(|part| total.add(part));
    Ok(total)
}
