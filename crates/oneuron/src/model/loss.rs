//! The losses that a fit can minimise. The kernels compute their terms.

use oneuron_kernels::{Criterion, Function};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Role;
use crate::error::Conflict;

/// What a fit minimises. Under each, the model's output is the mean of the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// Least squares.
    #[default]
    Squared,
    /// Least squares for small residuals, and their size beyond 1.345 robust standard deviations.
    Huber,
    /// The Poisson deviance, for counts and rates.
    Poisson,
    /// The binomial deviance, for labels and shares from 0 to 1.
    Binomial,
}

/// Keeps a mean in range: below the floor, an output m becomes floor²/(2·floor − m).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    /// The output below which the guard applies.
    pub floor: f64,
    /// Whether the mirrored transform also keeps the mean below 1.
    pub below_one: bool,
}

impl Guard {
    pub(crate) fn from_criterion(criterion: Criterion) -> Option<Self> {
        match criterion {
            Criterion::Squared | Criterion::Huber(_) => None,
            Criterion::Poisson(floor) => Some(Self { floor, below_one: false }),
            Criterion::Binomial { floor, .. } => Some(Self { floor, below_one: true }),
        }
    }

    pub(crate) fn criterion(self) -> Criterion {
        if self.below_one {
            Criterion::Binomial { floor: self.floor, total: 1.0 }
        } else {
            Criterion::Poisson(self.floor)
        }
    }
}

impl Loss {
    /// The loss that a criterion computes.
    pub(crate) fn from_criterion(criterion: Criterion) -> Self {
        match criterion {
            Criterion::Squared => Self::Squared,
            Criterion::Huber(_) => Self::Huber,
            Criterion::Poisson(_) => Self::Poisson,
            Criterion::Binomial { .. } => Self::Binomial,
        }
    }

    /// The loss for rows with these `roles`. Trials and exposure each imply their own in place of the default.
    pub fn with_roles(self, roles: &[Role]) -> Result<Self> {
        roles.iter().try_fold(self, |loss, &role| match (role, loss) {
            (Role::Trials, Self::Squared | Self::Binomial) => Ok(Self::Binomial),
            (Role::Exposure, Self::Squared | Self::Poisson) => Ok(Self::Poisson),
            (Role::Sigma, Self::Squared | Self::Huber) | (Role::Weights | Role::Counts, _) => Ok(loss),
            _ => Err(Conflict::RoleAndLoss(role.into(), loss.into()).into()),
        })
    }

    /// Whether the mean has a bound, which also fixes how the noise grows with it.
    pub(crate) fn is_bounded(self) -> bool {
        self.natural_link().is_some()
    }

    /// The valid targets, for error messages.
    pub(crate) fn describe_target_domain(self) -> &'static str {
        match self {
            Self::Squared | Self::Huber => "finite numbers",
            Self::Poisson => "counts that are not negative",
            Self::Binomial => "labels from 0 to 1",
        }
    }

    /// The function that turns any number into a mean in range, with its name.
    pub(crate) fn natural_link(self) -> Option<(&'static str, Function)> {
        match self {
            Self::Squared | Self::Huber => None,
            Self::Poisson => Some(("exp", Function::Exp)),
            Self::Binomial => Some(("sigmoid", Function::Sigmoid)),
        }
    }

    /// The derivative of the natural link, from its value.
    pub(crate) fn compute_mean_derivative(self, mean: f64) -> f64 {
        match self {
            Self::Squared | Self::Huber => 1.0,
            Self::Poisson => mean,
            Self::Binomial => mean * (1.0 - mean),
        }
    }

    /// Maps a value on the natural scale to the mean.
    pub(crate) fn to_mean(self, natural: f64) -> f64 {
        match self {
            Self::Squared | Self::Huber => natural,
            Self::Poisson => natural.exp(),
            Self::Binomial => (1.0 + (-natural).exp()).recip(),
        }
    }

    /// The inverse of `to_mean`.
    pub(crate) fn to_natural(self, mean: f64) -> f64 {
        match self {
            Self::Squared | Self::Huber => mean,
            Self::Poisson => mean.ln(),
            Self::Binomial => (mean / (1.0 - mean)).ln(),
        }
    }

    /// The mean, moved by `change` to first order but on the natural scale, where it cannot leave its range.
    pub(crate) fn shift_mean(self, mean: f64, change: f64) -> f64 {
        let shift = change / self.compute_mean_derivative(mean);
        match self {
            Self::Squared | Self::Huber => mean + shift,
            Self::Poisson => mean * shift.exp(),
            Self::Binomial => (1.0 + (1.0 - mean) / mean * (-shift).exp()).recip(),
        }
    }
}
