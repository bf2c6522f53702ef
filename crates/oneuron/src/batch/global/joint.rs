//! The total loss of a global fit. Its Gauss-Newton matrix is block-arrow shaped, so a step eliminates the coordinates
//! of each member by a Schur complement, and costs time in proportion to the number of members.
//!
//! The joint point holds the whole point of each member. Every step keeps their shared coordinates equal.

use oneuron_kernels::{Criterion, Symmetric};

use super::get_threshold;
use super::member::Member;
use crate::batch::Fits;
use crate::data::Source;
use crate::evaluator::Evaluator;
use crate::evaluator::dense::{self, DenseEvaluator, QuadraticPrior};
use crate::math::vector::{add_multiple, dot, scale_vector};
use crate::optimize::bounds::{compute_bounded_step, predict_decrease};
use crate::optimize::{
    Evaluation, Objective, OptimizationResult, Properties, SchurComplement, StepProposal, StoppingCriteria,
    compute_damping, descend,
};
use crate::{Result, Runner};

/// The evaluation of each member.
pub(super) type Details = Vec<dense::Evaluation>;
pub(super) type JointEvaluation = Evaluation<Details>;

/// The total deviance of the `members`.
#[derive(Clone)]
pub(super) struct JointObjective<'a> {
    pub members: &'a [Member<'a>],
    /// The rows of each, which a bootstrap replaces.
    pub sources: Vec<Source<'a>>,
    pub huber_threshold: Option<f64>,
    pub bounds: Vec<[f64; 2]>,
    /// It stands in for the joint matrix, which is never built.
    pub empty_matrix: Symmetric,
    pub runner: &'a Runner<'a>,
    pub task_runner: Runner<'a>,
}

/// A quadratic approximation of a deviance in the shared coordinates, with the other coordinates optimal.
#[derive(Clone)]
struct Quadratic {
    value: f64,
    gradient: Vec<f64>,
    curvature: Symmetric,
}

/// That of each member, and their sum.
pub(super) struct Quadratics {
    of_members: Vec<Quadratic>,
    total: Quadratic,
}

impl<'a> JointObjective<'a> {
    pub fn new(members: &'a [Member<'a>], runner: &'a Runner<'a>) -> Self {
        Self {
            members,
            sources: members.iter().map(|member| member.rows.source()).collect(),
            huber_threshold: get_threshold(members[0].criterion),
            bounds: members.iter().flat_map(|member| member.parameterization.coordinates.bounds.clone()).collect(),
            empty_matrix: Symmetric::zeros(0),
            runner,
            task_runner: runner.within_task(),
        }
    }

    pub fn get_evaluator(&self, index: usize) -> DenseEvaluator<'_> {
        let member = &self.members[index];
        let criterion = self.huber_threshold.map_or(member.criterion, Criterion::Huber);
        member.parameterization.build_evaluator(self.sources[index], criterion, &self.task_runner)
    }

    pub fn minimize(&self, start: Vec<f64>, criteria: StoppingCriteria) -> Result<OptimizationResult<Details>> {
        descend(self, self.evaluate(start)?, criteria)
    }

    /// The point of the members' models in `fits`. Any `shared_values` replace their own.
    pub fn join_models(&self, fits: &Fits, shared_values: Option<&[f64]>) -> Result<Vec<f64>> {
        let mut point = Vec::with_capacity(self.bounds.len());
        for (member, model) in self.members.iter().zip(fits.models.get(self.members.iter().map(|member| member.fit))?) {
            point
                .extend(model.map_or(vec![f64::NAN; member.range.len()], |model| {
                    member.parameterization.model_to_point(&model)
                }));
        }
        for (index, &value) in shared_values.into_iter().flatten().enumerate() {
            self.set_shared_value(&mut point, index, value);
        }
        Ok(point)
    }

    pub fn get_shared_values(&self, point: &[f64]) -> Vec<f64> {
        let Member { parameterization, shared, range, .. } = &self.members[0];
        let values = parameterization.coordinates.to_values(&parameterization.form, &point[range.clone()]);
        shared.iter().map(|&k| values[parameterization.coordinates.all[k].parameter]).collect()
    }

    /// Sets the shared parameter with this `index` to `value`, or to the nearest bound.
    pub fn set_shared_value(&self, point: &mut [f64], index: usize, value: f64) {
        let first = &self.members[0];
        let entry = first.parameterization.coordinates.to_clamped_position(first.shared[index], value);
        self.list_copies(index).for_each(|k| point[k] = entry);
    }

    pub fn copy_shared(&self, from: &[f64], to: &mut [f64]) {
        (0..self.members[0].shared.len()).flat_map(|index| self.list_copies(index)).for_each(|k| to[k] = from[k]);
    }

    /// The entries of the joint point that hold the shared parameter with this `index`.
    pub fn list_copies(&self, index: usize) -> impl Iterator<Item = usize> {
        self.members.iter().map(move |member| member.range.start + member.shared[index])
    }

    pub fn reduce_to_shared(&self, at: &JointEvaluation) -> Quadratics {
        let reduce = |(index, at): (usize, &dense::Evaluation)| self.reduce_member(index, at, at.curvature());
        let size = self.members[0].shared.len();
        // A member whose matrix is not finite gives no information.
        Quadratics::new(
            at.details.iter().enumerate().map(|it| reduce(it).unwrap_or_else(|| Quadratic::zero(size))).collect(),
        )
    }

    /// The factor that turns a member's value into its deviance.
    fn get_factor(&self, index: usize) -> f64 {
        self.get_evaluator(index).context().deviance_unit().recip()
    }

    /// Coordinates that press against a bound stay there.
    fn reduce_member(&self, index: usize, at: &dense::Evaluation, matrix: &Symmetric) -> Option<Quadratic> {
        let member = &self.members[index];
        let bounds = &member.parameterization.coordinates.bounds;
        let is_held = |k: usize| at.point[k] == bounds[k][usize::from(at.gradient[k] < 0.0)];
        let schur = SchurComplement::new(matrix, &member.shared, is_held)?;
        let mut quadratic = Quadratic::zero(member.shared.len());
        let unscaled =
            Quadratic { value: at.value, gradient: schur.reduce_gradient(&at.gradient), curvature: schur.matrix };
        quadratic.add_multiple(self.get_factor(index), &unscaled);
        Some(quadratic)
    }

    fn solve_shared(&self, total: &Quadratic, point: &[f64]) -> Option<Vec<f64>> {
        let shared = &self.members[0].shared;
        let entries: Vec<f64> = shared.iter().map(|&k| point[k]).collect();
        let bounds: Vec<[f64; 2]> = shared.iter().map(|&k| self.bounds[k]).collect();
        compute_bounded_step(&total.curvature, &total.gradient, &entries, &bounds)
    }

    /// The whole step of a member whose shared coordinates take `shared_step`, for its damped `matrix`.
    fn solve_member(
        &self,
        index: usize,
        at: &dense::Evaluation,
        matrix: &Symmetric,
        shared_step: &[f64],
    ) -> Option<Vec<f64>> {
        let Member { shared, parameterization, .. } = &self.members[index];
        let own: Vec<usize> = (0..at.point.len()).filter(|k| !shared.contains(k)).collect();
        let coupling = |k: usize| shared.iter().zip(shared_step).map(|(&l, entry)| matrix[(k, l)] * entry).sum::<f64>();
        let own_step = compute_bounded_step(
            &Symmetric::from_fn(own.len(), |i, j| matrix[(own[i], own[j])]),
            &Vec::from_iter(own.iter().map(|&k| at.gradient[k] - coupling(k))),
            &Vec::from_iter(own.iter().map(|&k| at.point[k])),
            &Vec::from_iter(own.iter().map(|&k| parameterization.coordinates.bounds[k])),
        )?;
        let mut step = vec![0.0; at.point.len()];
        own.iter().zip(&own_step).chain(shared.iter().zip(shared_step)).for_each(|(&k, &entry)| step[k] = entry);
        Some(step)
    }

    fn compute_step(&self, at: &JointEvaluation, damping: f64) -> Option<StepProposal> {
        let damp = |(index, at): (usize, &dense::Evaluation)| {
            let mut matrix = at.curvature().clone();
            let diagonal = compute_damping(&self.get_evaluator(index), at, &matrix, damping);
            diagonal.into_iter().enumerate().for_each(|(k, entry)| matrix[(k, k)] += entry);
            matrix
        };
        let matrices: Vec<Symmetric> = at.details.iter().enumerate().map(damp).collect();
        let parts = || at.details.iter().zip(&matrices).enumerate();
        let quadratics =
            parts().map(|(index, (at, matrix))| self.reduce_member(index, at, matrix)).collect::<Option<_>>()?;
        let shared_step = self.solve_shared(&Quadratics::new(quadratics).total, &at.point)?;
        let mut proposal = StepProposal { step: Vec::with_capacity(at.point.len()), predicted_decrease: 0.0 };
        for (index, (at, matrix)) in parts() {
            let step = self.solve_member(index, at, matrix, &shared_step)?;
            proposal.predicted_decrease +=
                self.get_factor(index) * predict_decrease(at.curvature(), &at.gradient, &step);
            proposal.step.extend(step);
        }
        // A member may meet a bound that the shared step did not allow for.
        (proposal.predicted_decrease.is_finite() && proposal.predicted_decrease >= -f64::EPSILON * at.value)
            .then_some(proposal)
    }
}

impl Objective for JointObjective<'_> {
    type Details = Details;

    fn properties(&self) -> Properties {
        Properties {
            term_count: self.sources.iter().map(|source| source.row_count() as f64).sum(),
            coupled_count: self.members[0].shared.len(),
            evaluation_cost: 1.0,
            matrix_cost: Some(1.0),
            is_quadratic: false,
            has_kinks: false,
            has_barriers: false,
        }
    }

    fn evaluate(&self, point: Vec<f64>) -> Result<JointEvaluation> {
        let evaluate =
            |(index, member): (usize, &Member)| self.get_evaluator(index).evaluate(point[member.range.clone()].into());
        let details = self.runner.unreported().map(self.members.iter().enumerate(), evaluate)?;
        let factors: Vec<f64> = (0..details.len()).map(|index| self.get_factor(index)).collect();
        Ok(Evaluation {
            value: details.iter().zip(&factors).map(|(at, factor)| factor * at.value).sum(),
            rounding_floor: details.iter().zip(&factors).map(|(at, factor)| factor * at.rounding_floor).sum(),
            gradient: details
                .iter()
                .zip(&factors)
                .flat_map(|(at, &factor)| scale_vector(factor, &at.gradient))
                .collect(),
            point,
            details,
        })
    }

    fn known_curvature<'b>(&'b self, _at: &'b JointEvaluation) -> Option<&'b Symmetric> {
        Some(&self.empty_matrix)
    }

    fn propose_step(&self, at: &JointEvaluation, _curvature: &Symmetric, damping: f64) -> Result<Option<StepProposal>> {
        Ok(self.compute_step(at, damping))
    }

    /// Each member projects its own linear coordinates.
    fn project(&self, at: &JointEvaluation) -> Option<(Vec<f64>, f64)> {
        let mut point = Vec::with_capacity(at.point.len());
        let mut total = 0.0;
        for (index, (member, at)) in self.members.iter().zip(&at.details).enumerate() {
            let mut held = at.clone();
            member.shared.iter().for_each(|&k| held.hold(k));
            let (entries, value) = self.get_evaluator(index).project(&held).unwrap_or((held.point, held.value));
            point.extend(entries);
            total += self.get_factor(index) * value;
        }
        (total < at.value).then_some((point, total))
    }

    fn bounds(&self) -> &[[f64; 2]] {
        &self.bounds
    }
}

impl Quadratic {
    fn zero(size: usize) -> Self {
        Self { value: 0.0, gradient: vec![0.0; size], curvature: Symmetric::zeros(size) }
    }

    fn add_multiple(&mut self, factor: f64, other: &Self) {
        self.value += factor * other.value;
        add_multiple(&mut self.gradient, factor, &other.gradient);
        self.curvature.add_multiple(factor, &other.curvature);
    }
}

impl Quadratics {
    fn new(of_members: Vec<Quadratic>) -> Self {
        let mut total = Quadratic::zero(of_members[0].gradient.len());
        of_members.iter().for_each(|quadratic| total.add_multiple(1.0, quadratic));
        Self { of_members, total }
    }

    /// The decrease of the total deviance that a Newton step in the shared coordinates predicts.
    pub fn predict_decrease(&self, joint: &JointObjective, at: &JointEvaluation) -> f64 {
        joint.solve_shared(&self.total, &at.point).map_or(f64::INFINITY, |step| 0.5 * dot(&step, &self.total.gradient))
    }

    /// All the members but the one with this `index`, in the units of its evaluator.
    pub fn build_prior(&self, joint: &JointObjective, index: usize, point: &[f64]) -> QuadraticPrior {
        let member = &joint.members[index];
        let unit = joint.get_factor(index).recip();
        let mut others = Quadratic::zero(member.shared.len());
        others.add_multiple(unit, &self.total);
        others.add_multiple(-unit, &self.of_members[index]);
        let Quadratic { value, gradient, curvature } = others;
        let center = member.shared.iter().map(|&k| point[member.range.start + k]).collect();
        QuadraticPrior { coordinates: member.shared.clone(), center, value, gradient, curvature }
    }
}
