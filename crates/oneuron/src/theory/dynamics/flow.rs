//! Population flows. They stay in the plane of the start and the teacher, so any dimension costs the same.

use std::fmt::Debug;

use ivp::prelude::{FirstOrderSystem, Ivp, Method as Scheme};

use super::plan::Theory;
use super::setup::Position;
use crate::theory::population::{Population, Shell};
use crate::{Error, Result, Runner};

/// A flow counts as at rest once it would move less than this in all of its time.
const REST: f64 = 1e-10;

/// Off the line and the sphere, the gradient is known only to this share of the curvature.
const ROUNDING: f64 = 1e-13;

/// A span of so many of the longest stable steps is left to an implicit scheme.
const STIFF: f64 = 100.0;

/// Within this distance of the teacher, the flow is linear.
const NEAR: f64 = 1e-6;

pub(super) struct Flow<'a> {
    theory: &'a Theory<'a>,
    population: &'a Population,
    space: Space<'a>,
}

enum Space<'a> {
    /// dβ/dt = −r′(β), for w = β·w*.
    Line,
    /// du/dt = f′(tanh u), for overlap tanh u. In u, the approach to ±w* keeps its digits.
    Sphere(Shell<'a>),
    /// dw/dt = −∇R.
    Plane,
}

impl<'a> Flow<'a> {
    pub fn new(theory: &'a Theory<'a>, on_sphere: bool, start: Position) -> Self {
        let population = theory.population;
        let space = match on_sphere {
            true => Space::Sphere(population.sphere()),
            false if start.across == 0.0 => Space::Line,
            false => Space::Plane,
        };
        Self { theory, population, space }
    }

    /// Where the flow from `start` is at each of some rising times.
    pub fn course(&self, start: Position, times: &[f64], runner: &Runner) -> Result<Vec<Position>> {
        let (mut course, end) = (vec![start; times.len()], times.last().copied().unwrap_or(0.0));
        let Some(mut state) = self.state(start) else { return Ok(course) };
        let failed = |cause: &dyn Debug| Error::Invalid(format!("the flow could not be integrated: {cause:?}"));
        let mut now = 0.0;
        // Once the flow rests, stability alone keeps the steps short. So it goes in doubling spans, and stops there.
        while now < end && (now == 0.0 || !self.has_settled(&state, end)) {
            let (system, until) =
                (System { flow: self, runner }, (2.0 * now + self.population.curvature[0].recip()).min(end));
            let is_stiff = (until - now) * self.population.curvature[0] > STIFF;
            let scheme = if is_stiff { Scheme::RADAU } else { Scheme::DOP853 };
            let problem = Ivp::first_order(&system, now, until, &state).method(scheme).rtol(1e-10).atol(1e-12);
            let span = problem.dense_output(true).max_steps(100_000).solve().map_err(|cause| failed(&cause))?;
            runner.check()?;
            if !span.status.is_success() {
                return Err(failed(&span.status));
            }
            let last = span.y.iter().position(|state| self.is_near(self.position(state))).unwrap_or(span.t.len() - 1);
            for (at, &time) in course.iter_mut().zip(times).filter(|(_, time)| now < **time && **time < span.t[last]) {
                *at = self.position(&span.sol(time).map_err(|cause| failed(&cause))?);
            }
            (now, state) = (if last + 1 == span.t.len() { until } else { span.t[last] }, span.y[last].clone());
            let reached = course.iter_mut().zip(times).filter(|(_, time)| **time >= span.t[last]);
            reached.for_each(|(at, time)| *at = self.coasted(self.position(&state), time - now));
        }
        Ok(course)
    }

    fn is_near(&self, at: Position) -> bool {
        at.distance(self.population.is_even()) < NEAR
    }

    fn has_settled(&self, state: &[f64], end: f64) -> bool {
        let ([first, second], at) = (self.velocity(state), self.position(state));
        let speed = first.hypot(second) * if matches!(self.space, Space::Sphere(_)) { at.across } else { 1.0 };
        let is_rounding =
            matches!(self.space, Space::Plane) && speed < ROUNDING * self.population.curvature[0] * at.norm();
        self.is_near(at) || speed * end < REST || is_rounding
    }

    /// Where a flow that is near the teacher is `time` later: each part of the gap shrinks at the rate of its curvature.
    fn coasted(&self, at: Position, time: f64) -> Position {
        if time <= 0.0 || !self.is_near(at) {
            return at;
        }
        let ([across, along], end) = (self.population.curvature.map(|rate| (-rate * time).exp()), at.along.signum());
        let along = if let Space::Sphere(_) = self.space { across * across } else { along };
        Position { along: end + along * (at.along - end), across: across * at.across }
    }

    /// The risk at a position that the flow has reached.
    pub fn risk(&self, at: Position) -> f64 {
        match &self.space {
            Space::Line => self.population.line_values(at.along)[0],
            Space::Sphere(sphere) => sphere.risk(at.angle()),
            Space::Plane => self.population.shell(at.norm()).risk(at.angle()),
        }
    }

    /// The state of the differential equation, or `None` if the start cannot move.
    fn state(&self, start: Position) -> Option<Vec<f64>> {
        match &self.space {
            // Just beside 0, a kink there has its slope of that side.
            Space::Line if start.along == 0.0 => match self.theory.departure().end {
                Some(0.0) => None,
                end => Some(vec![1e-100_f64.copysign(end.unwrap_or(-1.0))]),
            },
            Space::Line => Some(vec![start.along]),
            Space::Sphere(_) => (start.across > 0.0).then(|| vec![(start.along / start.across).asinh()]),
            Space::Plane => Some(vec![start.along, start.across]),
        }
    }

    fn position(&self, state: &[f64]) -> Position {
        match &self.space {
            Space::Line => Position { along: state[0], across: 0.0 },
            Space::Sphere(_) => Position { along: state[0].tanh(), across: state[0].cosh().recip() },
            Space::Plane => Position { along: state[0], across: state[1].abs() },
        }
    }

    fn velocity(&self, state: &[f64]) -> [f64; 2] {
        let at = self.position(state);
        match &self.space {
            Space::Line => [-self.population.line_values(at.along)[1], 0.0],
            Space::Sphere(sphere) => [sphere.at(at.along).alignment.value, 0.0],
            Space::Plane => {
                let [along, across] = self.population.shell(at.norm()).at(at.angle()[0]).gradient(at.angle());
                [-along, -across * state[1].signum()]
            }
        }
    }
}

struct System<'a, 'theory> {
    flow: &'a Flow<'theory>,
    runner: &'a Runner<'a>,
}

impl FirstOrderSystem for System<'_, '_> {
    fn derivative(&self, _time: f64, state: &[f64], change: &mut [f64]) {
        // A cancelled flow stands still, which ends its integration at once.
        let velocity = if self.runner.check().is_ok() { self.flow.velocity(state) } else { [0.0; 2] };
        change.copy_from_slice(&velocity[..state.len()]);
    }
}
