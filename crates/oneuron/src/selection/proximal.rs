//! A path by proximal Newton steps (Lee, Sun and Saunders, 2014).
//!
//! The loss has nearly the same curvature at neighbouring strengths, so one Gauss-Newton matrix serves for many, and
//! most take a single pass over the rows.

use oneuron_kernels::{Basis, Criterion};

use crate::evaluator::{ElasticNet, Evaluation, IndexEvaluator};
use crate::fit::index::IndexPenalized;
use crate::math::vector::{add_scaled, dot};
use crate::optimize::{Lasso, Objective as _};
use crate::{Model, Result};

/// Above `MAX_COLUMNS` columns, the matrices cost more than the passes that they save.
const MAX_COLUMNS: usize = 200;
/// A step whose predicted relative decrease is below `TOLERANCE` is the last, and is taken without a pass.
const TOLERANCE: f64 = 1e-7;
/// The matrix is recomputed when |gain ratio − 1| exceeds `MAX_GAIN_RATIO_ERROR`. The method fails if the gain ratio is
/// below `MIN_GAIN_RATIO`, or if one strength takes more than `MAX_STEPS` steps.
const MAX_GAIN_RATIO_ERROR: f64 = 0.1;
const MIN_GAIN_RATIO: f64 = 0.25;
const MAX_STEPS: usize = 12;
/// A relative decrease of the loss below `ROUNDING_TOLERANCE` is rounding error.
const ROUNDING_TOLERANCE: f64 = 1e-14;

/// A point of a quadratic, and its gradient there.
pub(super) struct Iterate {
    pub point: Vec<f64>,
    pub gradient: Vec<f64>,
}

impl Iterate {
    /// Minimizes the quadratic plus `penalty`, to within `ROUNDING_TOLERANCE` × `value`.
    pub fn minimize(
        self,
        curvature: &Basis,
        penalty: &ElasticNet,
        value: f64,
        evaluator: &IndexEvaluator,
    ) -> Result<Self> {
        let Self { point, mut gradient } = self;
        penalty.add_gradient(&point, &mut gradient);
        let mut added = penalty.ridge.clone();
        added.resize(point.len(), 0.0);
        let mut problem =
            Lasso { curvature, damping: &added, l1_strengths: &penalty.lasso, bounds: &[], point, gradient };
        problem.solve(ROUNDING_TOLERANCE * value, || evaluator.check())?;
        let gradient = (0..added.len()).map(|j| problem.gradient[j] - added[j] * problem.point[j]).collect();
        Ok(Self { point: problem.point, gradient })
    }
}

/// The loss without its penalty, near the latest solution.
pub(super) struct ProximalNewton<'a> {
    evaluator: IndexEvaluator<'a>,
    at: Evaluation,
    curvature: Basis,
}

impl<'a> ProximalNewton<'a> {
    /// `None` unless the loss stays the same along the path, and its matrix is small.
    pub fn new(penalized: &'a IndexPenalized, model: &Model) -> Result<Option<Self>> {
        let evaluator = penalized.build_index_problem(&penalized.unpenalized, None).evaluator;
        let is_loss_fixed = !penalized.problem.learns_link() && !matches!(evaluator.criterion, Criterion::Huber(_));
        if !(is_loss_fixed && evaluator.can_build_matrices() && evaluator.source.column_count() <= MAX_COLUMNS) {
            return Ok(None);
        }
        let (at, curvature) = evaluator.evaluate_with_curvature(penalized.transform.model_to_point(model))?;
        Ok(at.value.is_finite().then(|| Self { evaluator, at, curvature: curvature.columns() }))
    }

    /// The solution under the next `penalty`, or `None` if the quadratic approximates the loss poorly.
    pub fn solve(&mut self, penalty: &ElasticNet) -> Result<Option<Model>> {
        for _ in 0..MAX_STEPS {
            let Evaluation { point, gradient, value, .. } = &self.at;
            let current = Iterate { point: point.clone(), gradient: gradient.clone() };
            let next = current.minimize(&self.curvature, penalty, *value, &self.evaluator)?;
            let penalty_decrease = penalty.value(point) - penalty.value(&next.point);
            let step = add_scaled(&next.point, -1.0, point);
            let predicted = penalty_decrease - 0.5 * dot(&step, &add_scaled(gradient, 1.0, &next.gradient));
            if predicted <= TOLERANCE * value {
                return Ok(Some(self.evaluator.build_model(&next.point)));
            }

            let mut at = self.evaluator.evaluate(next.point)?;
            let gain_ratio = (penalty_decrease + value - at.value) / predicted;
            if gain_ratio.is_nan() || gain_ratio < MIN_GAIN_RATIO {
                break;
            }
            if (gain_ratio - 1.0).abs() > MAX_GAIN_RATIO_ERROR {
                let curvature;
                (at, curvature) = self.evaluator.evaluate_with_curvature(at.point)?;
                self.curvature = curvature.columns();
            }
            self.at = at;
        }
        Ok(None)
    }
}
