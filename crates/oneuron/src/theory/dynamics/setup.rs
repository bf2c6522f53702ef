//! How a student is trained: what simulations and sweeps have in common.

use rand::RngExt;
use rand_distr::ChiSquared;
use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use crate::Result;
use crate::error::ensure;
use crate::math::random::{Rng, sample_normal};
use crate::theory::Inputs;
use crate::theory::analysis::default_eta;

/// A way of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    /// Gradient flow on the population risk, for Gaussian inputs.
    Flow,
    /// The same on the unit sphere.
    SphereFlow,
    /// Gradient descent on a sample.
    Gd,
    /// The same on the unit sphere.
    Riemannian,
    /// Stochastic gradient descent, with fresh rows for each step.
    Sgd,
    /// The same on the unit sphere.
    SphereSgd,
    /// oneuron's own fitter on a sample, in a sweep.
    Fit,
}

impl Method {
    /// Whether the weights are held at length 1.
    pub fn is_on_sphere(self) -> bool {
        matches!(self, Self::SphereFlow | Self::Riemannian | Self::SphereSgd)
    }

    /// Whether this is a population flow, which needs no rows.
    pub fn is_flow(self) -> bool {
        matches!(self, Self::Flow | Self::SphereFlow)
    }

    pub(super) fn is_online(self) -> bool {
        matches!(self, Self::Sgd | Self::SphereSgd)
    }
}

/// How a gradient becomes a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Optimizer {
    /// The step times the gradient, with any momentum.
    #[default]
    Plain,
    /// Adam, with its usual constants.
    Adam,
}

/// Where training begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Start {
    /// At w = 0.
    Zero,
    /// At w ~ N(0, η²·I).
    Small,
    /// Uniformly on the unit sphere.
    Sphere,
}

/// The choices that [`simulate`](crate::simulate) and [`sweep`](crate::sweep) share. Each `None` has a default that suits
/// the activation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Training {
    /// The method: `Gd` for a simulation, and `Riemannian` for a sweep.
    pub method: Option<Method>,
    /// The start: `Sphere` for a method on the sphere or if an overlap is given, and otherwise `Zero`.
    pub start: Option<Start>,
    /// The overlap w·w*/|w| of the start, which is otherwise random.
    pub overlap: Option<f64>,
    /// The length of the start, which is otherwise that of its kind.
    pub norm: Option<f64>,
    /// The standard deviation of each weight in a small start: 1/(√2·dim).
    pub eta: Option<f64>,
    /// The distribution of a row.
    pub inputs: Inputs,
    /// The standard deviation of the Gaussian noise on each target.
    pub noise: f64,
    /// A fixed step. Without one, the step follows from the curvature, and is halved if it would raise the loss.
    pub step: Option<f64>,
    /// How long to train. A descent's time is the sum of its steps.
    pub time: Option<f64>,
    /// The seed of the teacher, the start and the rows.
    pub seed: u64,
    /// The distance from the teacher within which a student has found it: 0.01, plus what the noise must cost.
    pub tolerance: Option<f64>,
    /// Whether the student has a bias, which starts at 0 and is trained.
    pub bias: bool,
    /// The teacher's bias. If it is not 0, the student has a bias too.
    pub teacher_bias: f64,
    /// The rows behind each step: one for SGD, and otherwise the whole sample.
    pub batch: Option<usize>,
    /// The share μ of each step that is carried into the next. A step then counts as step/(1 − μ) of time.
    pub momentum: f64,
    /// How a gradient becomes a step.
    pub optimizer: Optimizer,
    /// The covariance of a row, which is otherwise the identity.
    pub covariance: Option<Covariance>,
}

/// A student, as its parts along the teacher and across it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub along: f64,
    pub across: f64,
}

impl Position {
    pub fn polar(norm: f64, overlap: f64) -> Self {
        Self { along: norm * overlap, across: norm * ((1.0 - overlap) * (1.0 + overlap)).sqrt() }
    }

    pub fn norm(self) -> f64 {
        self.along.hypot(self.across)
    }

    /// The cosine and sine of the angle to the teacher. The origin lies on the teacher's line.
    pub fn angle(self) -> [f64; 2] {
        if self.norm() == 0.0 { [1.0, 0.0] } else { [self.along / self.norm(), self.across / self.norm()] }
    }

    /// w·w*/|w|, and 0 at w = 0.
    pub fn overlap(self) -> f64 {
        if self.norm() == 0.0 { 0.0 } else { self.angle()[0] }
    }

    /// The distance to w*, or to the nearer of ±w* if both fit.
    pub fn distance(self, is_even: bool) -> f64 {
        (1.0 - if is_even { self.along.abs() } else { self.along }).hypot(self.across)
    }
}

impl Training {
    /// The same with the method and the start filled in, if all the choices make sense.
    pub(super) fn settled(&self, usual: Method) -> Result<(Self, Method)> {
        let method = self.method.unwrap_or(usual);
        let is_placed = self.overlap.is_some() || self.norm.is_some();
        let implied = if self.eta.is_some() { Start::Small } else { Start::Zero };
        let start = self.start.unwrap_or(if method.is_on_sphere() || is_placed { Start::Sphere } else { implied });
        let has_unit_norm = start == Start::Sphere && self.norm.is_none_or(|norm| norm == 1.0);
        ensure!(has_unit_norm || !method.is_on_sphere(), "`{method}` must start on the unit sphere");
        ensure!(start != Start::Zero || !is_placed, "a start at zero has no overlap or norm to choose");
        ensure!(start == Start::Small || self.eta.is_none(), "η belongs to a small start");
        ensure!(self.overlap.is_none_or(|a| a.abs() <= 1.0), "the overlap must be from −1 to 1");
        for (name, value) in [
            ("norm", self.norm),
            ("η", self.eta),
            ("step", self.step),
            ("time", self.time),
            ("tolerance", self.tolerance),
        ] {
            ensure!(
                value.is_none_or(|value| (1e-100..1e100).contains(&value)),
                "the {name} must be positive and finite"
            );
        }
        ensure!((0.0..1e100).contains(&self.noise), "the noise must be 0 or more, not {}", self.noise);
        ensure!(self.teacher_bias.abs() < 1e100, "the teacher's bias must be finite");
        ensure!((0.0..1.0).contains(&self.momentum), "the momentum must be at least 0 and below 1");
        ensure!(self.momentum == 0.0 || self.optimizer == Optimizer::Plain, "Adam has its own momentum");
        ensure!(self.batch.is_none_or(|batch| (1..=1 << 24).contains(&batch)), "a batch must have from 1 to 2^24 rows");
        let settled = Self {
            method: Some(method),
            start: Some(start),
            bias: self.bias || self.teacher_bias != 0.0,
            ..self.clone()
        };
        let is_the_papers = settled.is_isotropic() && self.has_plain_steps() && self.batch.is_none();
        ensure!(
            !method.is_flow() || is_the_papers,
            "`{method}` is known only for Gaussian inputs, with no bias, batch or momentum"
        );
        Ok((settled, method))
    }

    /// A start in dimension `dim`, drawn without a vector of that length.
    pub(super) fn draw_start(&self, dim: usize, rng: &mut Rng) -> Position {
        let rest = ChiSquared::new(dim as f64 - 1.0).expect("the dimension is at least 2");
        let gaussian = Position { along: sample_normal(rng), across: rng.sample(rest).sqrt() };
        let norm = match self.start {
            Some(Start::Sphere) => 1.0,
            Some(Start::Small) => gaussian.norm() * self.eta.unwrap_or(default_eta(dim)),
            Some(Start::Zero) | None => 0.0,
        };
        Position::polar(self.norm.unwrap_or(norm), self.overlap.unwrap_or(gaussian.angle()[0]))
    }
}
