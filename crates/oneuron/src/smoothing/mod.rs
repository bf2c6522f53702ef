//! The learned link along a given direction: a penalised cubic spline (Eilers and Marx, 1996).
//!
//! Restricted maximum likelihood selects the positions and the number of the knots, the null space of the penalty, and
//! the penalty's strength along the linear predictor.

mod knots;
mod link;
mod regression;
mod reml;
mod shape;
#[cfg(test)]
mod tests;

use oneuron_kernels::{Knots, Spline};

pub(crate) use link::{LearnedLink, build_learned_model};
pub(crate) use regression::Regression;
pub(crate) use reml::Scale;

use crate::data::{Observed, Projection, Source};
use crate::evaluator::{Curve, Fitted, IndexEvaluator, Pass, Roughness, Smoothing, SplineBasis};
use crate::formula::Constraint;
use crate::{Error, Result};
use knots::{Landmarks, NullSpace, Spacing};
use regression::{Equations, Origin};
use reml::{PenalisedFit, Reml};

/// The minimum number of observations for a learned link.
pub(crate) const MIN_OBSERVATIONS: usize = 5;
/// The approximate number of rows sampled to position the knots.
const LANDMARK_ROWS: usize = 2048;
const INITIAL_INTERVALS: usize = 20;
const MAX_INTERVALS: usize = 128;
/// A spline with more effective parameters than this for each interval may need more knots.
const MAX_DOF_PER_INTERVAL: f64 = 0.5;
/// The improvement in −2·log likelihood that a curve needs over a line. A true line exceeds it about once in 50.
const CURVE_COST: f64 = 4.0;
/// The improvement that an adaptive penalty needs, for its additional strength parameters.
const ADAPTIVE_COST: f64 = 12.0;
/// Added to `ADAPTIVE_COST` for each free coefficient: a direction can cluster the rows, and an adaptive penalty then
/// fits each cluster separately.
const COST_PER_COEFFICIENT: f64 = 6.0;
/// Between rows, a link may exceed the range of its values at the rows by this fraction of that range, at no cost.
const OVERSHOOT_TOLERANCE: f64 = 0.2;
/// The cost per observation of an overshoot of one full range beyond `OVERSHOOT_TOLERANCE`.
const OVERSHOOT_COST: f64 = 10.0;

/// The choices that define a smoother, apart from the strength of its penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Form {
    spacing: Spacing,
    smoothest: NullSpace,
    intervals: usize,
    is_adaptive: bool,
    is_straight: bool,
}

impl Form {
    const STRAIGHT: Self = Self {
        spacing: Spacing::Even,
        smoothest: NullSpace::Line,
        intervals: 1,
        is_adaptive: false,
        is_straight: true,
    };

    pub fn is_straight(self) -> bool {
        self.is_straight
    }
}

/// How a form is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FormSelection {
    /// Accurate enough to rank directions. The value is the maximum interval count.
    Rough(usize),
    /// Also between a line, a curve, and one whose smoothness varies.
    Thorough(usize),
    Keep(Form),
}

impl FormSelection {
    /// For a direction that may be far from the optimum, where a flexible link would trap it.
    pub const COARSE: Self = Self::Rough(INITIAL_INTERVALS);
    pub const ROUGH: Self = Self::Rough(MAX_INTERVALS);
    pub const THOROUGH: Self = Self::Thorough(MAX_INTERVALS);
}

/// A smoother, as it was chosen.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub form: Form,
    pub basis: SplineBasis,
    /// The effective number of parameters.
    pub degrees: f64,
    /// The geometric mean of the penalty's strength.
    pub strength: f64,
}

impl Link {
    /// Its smoothing with the penalty multiplied by `factor`, excluding the penalties of active constraints.
    pub fn smoothing(&self, factor: f64) -> Smoothing {
        let second_differences = &self.basis.roughness.0[..self.basis.knots.dimension() - 2];
        let roughness = Roughness(second_differences.into()).reweight(|_| factor);
        Smoothing { strength: factor * self.strength, degrees: self.degrees, roughness }
    }
}

/// A smoother with its fit.
struct Candidate {
    link: Link,
    spline: Spline,
    /// −2·log restricted likelihood, with the costs above.
    score: f64,
}

/// The rows along one direction.
pub(crate) struct Smoother<'a> {
    evaluator: &'a IndexEvaluator<'a>,
    projection: Projection,
    origin: Origin,
    scale: Scale,
    observed: Observed,
    landmarks: Landmarks,
}

impl<'a> Smoother<'a> {
    /// A loss other than the squared one is made quadratic at `previous_link`, or else about the `typical_target`.
    ///
    /// The knots are positioned from the rows of `sample`, and span the range of all the rows.
    pub fn new(
        evaluator: &'a IndexEvaluator,
        sample: Source,
        direction: &[f64],
        previous_link: Option<Spline>,
        typical_target: f64,
        scale: Scale,
    ) -> Result<Self> {
        let projection = evaluator.transform.build_projection(direction, 0.0);
        let observed = sample.thin_rows(LANDMARK_ROWS).collect_observations(&projection, evaluator.runner)?;
        let mut positions = observed.index.clone();
        if positions.len() < evaluator.source.positive_weight_row_count() {
            positions.extend(evaluator.source.summarise_predictor(&projection, evaluator.runner)?.extremes());
        }
        let Some(landmarks) = Landmarks::new(positions) else { return Err(build_non_finite_error(evaluator)) };
        let origin = previous_link.map_or(Origin::Typical(typical_target), Origin::Link);
        Ok(Self { evaluator, projection, origin, scale, observed, landmarks })
    }

    /// The chosen smoother, and the coefficients of its fit.
    pub fn fit_link(&self, choice: FormSelection) -> Result<(Link, Vec<f64>)> {
        let best = match choice {
            _ if self.compute_max_intervals() == 0 => self.fit_form(Form::STRAIGHT)?,
            FormSelection::Keep(form) => self.fit_form(form)?,
            FormSelection::Rough(max_intervals) => self.select_form(max_intervals, false)?,
            FormSelection::Thorough(max_intervals) => self.select_form(max_intervals, true)?,
        };
        let Some(Candidate { link, spline, .. }) = best else { return Err(build_non_finite_error(self.evaluator)) };
        Ok((link, spline.coefficients().to_vec()))
    }

    /// One interval per two distinct rows, or one per row up to `SMALL_INTERVAL_COUNT`. It is 0 if the rows cannot
    /// distinguish a curve from a line.
    fn compute_max_intervals(&self) -> usize {
        const SMALL_INTERVAL_COUNT: usize = 16;
        /// A free direction can overfit a flexible link, so each interval then needs this many observations.
        const OBSERVATIONS_PER_INTERVAL: f64 = 3.0;
        let distinct_count = self.landmarks.len();
        if distinct_count < 3 || !can_fit_curve(self.evaluator) {
            return 0;
        }
        let mut max_intervals = (distinct_count - 1).min((distinct_count / 2).max(SMALL_INTERVAL_COUNT));
        if self.evaluator.rank() > 1 {
            max_intervals =
                max_intervals.min((compute_residual_dof(self.evaluator) / OBSERVATIONS_PER_INTERVAL).max(2.0) as usize);
        }
        max_intervals
    }

    /// Doubles the interval count, up to `max_intervals`, while the fit needs more knots.
    fn select_form(&self, max_intervals: usize, is_thorough: bool) -> Result<Option<Candidate>> {
        let max_intervals = max_intervals.min(self.compute_max_intervals());
        let mut intervals = INITIAL_INTERVALS.min(max_intervals);
        let mut best: Option<Candidate> = None;
        let mut line_score = f64::INFINITY;
        let mut coarser_score = f64::INFINITY;
        loop {
            let systems = self.build_systems(&self.list_forms(intervals))?;
            if is_thorough && best.is_none() {
                line_score = systems.first().map_or(line_score, |(_, reml)| reml.compute_line_score());
            }
            let fits = systems.iter().filter_map(|(form, reml)| {
                let solved = self.fit_uniform(reml)?;
                Some((self.build_candidate(*form, reml, &solved)?, reml, solved))
            });
            let Some((uniform, reml, solved)) = fits.min_by(|a, b| a.0.score.total_cmp(&b.0.score)) else { break };

            let is_saturated =
                uniform.link.degrees > MAX_DOF_PER_INTERVAL * intervals as f64 && uniform.score < coarser_score;
            // More knots cannot remove a residual trend that only the constraint causes.
            let has_residual_trend = || reml.build_spline(&solved).is_some_and(|free| self.has_residual_trend(&free));
            let needs_more_knots = intervals < max_intervals && (is_saturated || is_thorough && has_residual_trend());
            coarser_score = uniform.score;
            let form = Form { is_adaptive: true, ..uniform.link.form };
            let adaptive = if is_thorough { reml.fit_adaptive(solved) } else { None };
            let adaptive = adaptive.and_then(|solved| self.build_candidate(form, reml, &solved));
            best = [best, Some(uniform), adaptive].into_iter().flatten().min_by(|a, b| a.score.total_cmp(&b.score));
            if !needs_more_knots {
                break;
            }
            // A last doubling that would stop just short of the limit goes all the way.
            intervals = if 3 * intervals >= max_intervals { max_intervals } else { 2 * intervals };
        }
        match best {
            Some(best) if best.score + CURVE_COST < line_score => Ok(Some(best)),
            _ => self.fit_form(Form::STRAIGHT),
        }
    }

    /// The candidate forms for this number of `intervals`. The first has the line as its limit.
    fn list_forms(&self, intervals: usize) -> Vec<Form> {
        let mut kinds = vec![
            (Spacing::Even, NullSpace::Line),
            (Spacing::Ranks, NullSpace::Line),
            (Spacing::Ranks, NullSpace::Warp),
        ];
        if self.landmarks.has_gaps(intervals) {
            kinds.push((Spacing::ShortGaps, NullSpace::Warp));
        }
        let form =
            |(spacing, smoothest)| Form { spacing, smoothest, intervals, is_adaptive: false, is_straight: false };
        kinds.into_iter().map(form).collect()
    }

    fn fit_form(&self, form: Form) -> Result<Option<Candidate>> {
        let Some((_, reml)) = self.build_systems(&[form])?.pop() else { return Ok(None) };
        let mut solved = if form.is_straight { reml.fit_line() } else { self.fit_uniform(&reml) };
        if form.is_adaptive {
            solved = solved.and_then(|uniform| reml.fit_adaptive(uniform.clone()).or(Some(uniform)));
        }
        Ok(solved.and_then(|solved| self.build_candidate(form, &reml, &solved)))
    }

    /// The equations of each form, from one pass over the rows. Neighbouring forms with one spacing share their sums.
    fn build_systems(&self, forms: &[Form]) -> Result<Vec<(Form, Reml)>> {
        let groups = forms.chunk_by(|a, b| a.spacing == b.spacing);
        let with_knots =
            groups.filter_map(|forms| Some((forms, self.landmarks.build_knots(forms[0].spacing, forms[0].intervals)?)));
        let (groups, knots): (Vec<&[Form]>, Vec<Knots>) = with_knots.unzip();
        let IndexEvaluator { source, transform, criterion, runner, .. } = *self.evaluator;
        let output = transform.build_output(1.0, 0.0, criterion);
        let regression = Regression { projection: self.projection.clone(), origin: self.origin.clone(), output, knots };
        let sums = source.reduce(&regression, runner)?;
        let mut systems = Vec::new();
        for (forms, mut equations) in groups.into_iter().zip(Equations::from_sums(regression.knots, &sums)) {
            if self.landmarks.len() == 1 {
                equations.penalise_slope();
            }
            for &form in forms {
                systems.push((
                    form,
                    Reml::new(equations.clone(), form.smoothest, self.scale, compute_residual_dof(self.evaluator)),
                ));
            }
        }
        Ok(systems)
    }

    /// The fit at the REML strength or, if that overshoots, at the strength that minimises the score plus the overshoot
    /// cost.
    fn fit_uniform(&self, reml: &Reml) -> Option<PenalisedFit> {
        let cost = |solved: &PenalisedFit| {
            reml.build_spline(solved).map_or(f64::INFINITY, |it| self.compute_overshoot_cost(&it))
        };
        reml.fit_uniform(|_| 0.0).filter(|solved| cost(solved) == 0.0).or_else(|| reml.fit_uniform(cost))
    }

    /// The likelihood does not depend on the curve between the rows. This cost outweighs any gain from overshooting
    /// there.
    fn compute_overshoot_cost(&self, spline: &Spline) -> f64 {
        let excess = self.landmarks.compute_overshoot(spline, self.evaluator.loss()) - OVERSHOOT_TOLERANCE;
        OVERSHOOT_COST * self.evaluator.source.observation_count() * excess.max(0.0)
    }

    fn build_candidate(&self, form: Form, reml: &Reml, solved: &PenalisedFit) -> Option<Candidate> {
        let constraint = self.evaluator.activation.constraint();
        let constrained;
        let solved = if constraint == Constraint::Free || form.is_straight {
            solved
        } else {
            constrained = reml.fit_constrained(solved, constraint)?;
            &constrained
        };
        let spline = reml.build_spline(solved)?;
        let mut score = solved.score + self.compute_overshoot_cost(&spline);
        if form.is_adaptive {
            score += ADAPTIVE_COST + COST_PER_COEFFICIENT * self.evaluator.rank().saturating_sub(1) as f64;
        }
        let knots = spline.knots().clone();
        let mut roughness = reml.build_roughness(solved);
        roughness.0.extend(&solved.active_constraints);
        let basis = SplineBasis { knots, roughness };
        let link = Link { form, basis, degrees: reml.compute_effective_dof(solved), strength: solved.mean_strength() };
        score.is_finite().then_some(Candidate { link, spline, score })
    }

    fn has_residual_trend(&self, spline: &Spline) -> bool {
        let IndexEvaluator { transform, criterion, .. } = *self.evaluator;
        let pass = Pass {
            projection: self.projection.clone(),
            curve: Curve::Spline(spline.clone(), self.evaluator.loss()),
            output: transform.build_output(get_link_scale(self.evaluator), 0.0, criterion),
            matrix: None,
            ignores_weights: false,
        };
        Fitted::new(self.observed.clone(), &pass).detect_residual_trend().is_some()
    }
}

/// The number of observations minus the free parameters of the direction.
fn compute_residual_dof(evaluator: &IndexEvaluator) -> f64 {
    evaluator.source.observation_count() - evaluator.rank().saturating_sub(1) as f64
}

/// Whether the residual degrees of freedom suffice to distinguish a curve from a line.
pub(crate) fn can_fit_curve(evaluator: &IndexEvaluator) -> bool {
    compute_residual_dof(evaluator) >= MIN_OBSERVATIONS as f64
}

/// The fixed scale on a learned link. Under a bounded loss, the link gives the mean in the units of the data.
pub(crate) fn get_link_scale(evaluator: &IndexEvaluator) -> f64 {
    if evaluator.criterion.is_bounded() { evaluator.transform.target_unit } else { 1.0 }
}

fn build_non_finite_error(evaluator: &IndexEvaluator) -> Error {
    evaluator.source.check_finite(evaluator.runner).err().unwrap_or(Error::Precision("the link"))
}
