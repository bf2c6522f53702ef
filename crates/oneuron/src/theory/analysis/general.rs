//! A small start, with general inputs (Section 3). Where ⟨∇R, w − w*⟩ ≥ λ·|w − w*|², the distance falls as exp(−λ·t).

use std::f64::consts::{FRAC_PI_2, FRAC_PI_8, PI, SQRT_2, TAU};

use serde::{Deserialize, Serialize};

use super::slopes::Slopes;
use super::{AnalysisOptions, Condition, default_eta};
use crate::Result;
use crate::error::ensure;
use crate::math::minimum::minimize_scalar;
use crate::math::vector::{geomspace, linspace};
use crate::theory::population::{Estimate, Population, chance_in_ball};
use crate::wording::digits;

/// Assumption 1: E[x·xᵀ] ⪯ τ·I, and each two-dimensional marginal has density ≥ β on the disc of radius α.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputBounds {
    /// α.
    pub alpha: f64,
    /// β.
    pub beta: f64,
    /// τ.
    pub tau: f64,
}

impl InputBounds {
    /// Fails unless some distribution has these bounds.
    pub(super) fn check(self) -> Result<()> {
        let Self { alpha, beta, tau } = self;
        ensure!(
            [alpha, beta, tau].iter().all(|bound| bound.is_normal() && *bound > 0.0),
            "α, β and τ must be positive"
        );
        let mass = PI * alpha * alpha * beta;
        ensure!(
            mass <= 1.0 + 1e-12,
            "no inputs have these bounds: the disc would hold π·α²·β = {}, which is over 1",
            digits(mass, 4)
        );
        let moment = 0.25 * mass * alpha * alpha;
        ensure!(
            moment <= tau * (1.0 + 1e-12),
            "no inputs have these bounds: the disc alone gives τ ≥ {}",
            digits(moment, 4)
        );
        Ok(())
    }
}

/// What can be guaranteed from the bounds of Assumption 1 alone.
///
/// A λ is `None` unless σ is non-decreasing from 0 on, with σ′(0+) > 0 and ζ² finite.
#[derive(Clone, Debug, Serialize)]
pub struct General {
    /// The α of the printed λ: as given, or the best for Gaussian inputs.
    pub alpha: Option<f64>,
    /// γ = inf σ′ on (0, α).
    pub gamma: Option<f64>,
    /// ζ² = max(0, −inf σ′(z₁)·σ′(z₂)) over z₁ ≥ 0 ≥ z₂, if that is finite.
    pub zeta2: Option<f64>,
    /// λ(π/2) of Proposition 3.1, as printed.
    pub lambda_half_pi: Option<f64>,
    /// λ(π/2) as it must be to hold for |w| ≤ 2: with γ on (0, 2α), and ζ² over all pairs.
    pub lambda_repaired: Option<f64>,
    /// The repaired λ with the exact constant of the wedge.
    pub lambda_wedge: Option<f64>,
    /// For Gaussian inputs, the true inf ⟨∇R, w − w*⟩/|w − w*|² over |w − w*| < 1.
    pub ball_rate: f64,
    /// The standard deviation of each weight at the start.
    pub eta: f64,
    /// The chance that the start lies in that ball, as Theorem 3.3 needs.
    pub start_probability: f64,
}

impl General {
    pub(super) fn of(
        population: &Population,
        slopes: &Slopes,
        options: &AnalysisOptions,
        conditions: &mut Vec<Condition>,
    ) -> Self {
        let eta = options.eta.unwrap_or(default_eta(options.dim));
        let start_probability = chance_in_ball(eta, options.dim);
        if !population.is_the_papers() {
            let [alpha, gamma, zeta2, lambda_half_pi, lambda_repaired, lambda_wedge] = [None; 6];
            let ball_rate = f64::NAN;
            return Self {
                alpha,
                gamma,
                zeta2,
                lambda_half_pi,
                lambda_repaired,
                lambda_wedge,
                ball_rate,
                eta,
                start_probability,
            };
        }
        let (zeta2, every_pair) =
            (opposition(slopes.right.range, slopes.left.range), opposition(slopes.range(), slopes.range()));
        let (printed_wedge, exact_wedge) = (FRAC_PI_8.sin().powi(3) / (8.0 * SQRT_2), (FRAC_PI_2 - 1.0) / 8.0);
        let variants = [(1.0, zeta2, printed_wedge), (2.0, every_pair, printed_wedge), (2.0, every_pair, exact_wedge)];
        let [printed, repaired, wedge] =
            variants.map(|(norm, zeta2, wedge)| lambda(slopes, options.inputs, norm, zeta2?, wedge));
        let ball_rate = ball_rate(population);
        conditions.extend([
            Condition::positive("Proposition 3.1", "λ > 0, as printed", printed.map(|(_, lambda)| lambda)),
            Condition::positive("Theorem 3.3", "λ > 0, as repaired", repaired.map(|(_, lambda)| lambda)),
            Condition::positive("True constant", "⟨∇R, w − w*⟩ > 0 on the ball", Some(ball_rate)),
            Condition::property("Assumption 3", "σ′ and σ″ exist, bounded", slopes.are_smooth_and_bounded()),
        ]);
        let [lambda_half_pi, lambda_repaired, lambda_wedge] = [printed, repaired, wedge].map(|it| Some(it?.1.value));
        let alpha = printed.map(|(alpha, _)| alpha);
        let gamma = alpha.map(|alpha| slopes.least_up_to(alpha));
        let ball_rate = ball_rate.or_zero();
        Self { alpha, gamma, zeta2, lambda_half_pi, lambda_repaired, lambda_wedge, ball_rate, eta, start_probability }
    }
}

/// max(0, −inf a·b) for a and b in two ranges, if it is finite. `max` passes over the NaN of 0·∞.
fn opposition(a: [f64; 2], b: [f64; 2]) -> Option<f64> {
    Some([a[0] * b[1], a[1] * b[0]].into_iter().fold(0.0, |most, product| (-product).max(most) + 0.0))
        .filter(|it| it.is_finite())
}

/// α, and λ = (γ² + ζ²)·β·α⁴·wedge − τ·ζ² with γ = inf σ′ on (0, norm·α).
fn lambda(slopes: &Slopes, inputs: Option<InputBounds>, norm: f64, zeta2: f64, wedge: f64) -> Option<(f64, Estimate)> {
    let terms = |InputBounds { alpha, beta, tau }| {
        let gain = (slopes.least_up_to(norm * alpha).powi(2) + zeta2) * beta * alpha.powi(4) * wedge;
        Estimate::rounded(gain) - Estimate::rounded(tau * zeta2)
    };
    let gaussian = |alpha: f64| InputBounds { alpha, beta: (-0.5 * alpha * alpha).exp() / TAU, tau: 1.0 };
    // β·α⁴ peaks at α = 2, and γ can only fall.
    let best = || gaussian(minimize_scalar(|alpha| -terms(gaussian(alpha)).value, geomspace(0.002, 2.0, 200), 50)[0]);
    let rises = slopes.right.range[0] >= 0.0
        && slopes.right.first() > 1e-12 * slopes.least_up_to(1.0).max(slopes.right.range[1].min(1.0));
    rises.then(|| inputs.unwrap_or_else(best)).map(|inputs| (inputs.alpha, terms(inputs)))
}

/// The least of G/|w − w*|² with G = D·(s − a) + (1 − a²)·B, over the ball, where a > s/2.
pub(crate) fn ball_rate(population: &Population) -> Estimate {
    let least_at = |s: f64| {
        let shell = population.shell(s);
        let ratio = |a: f64| {
            let square = (s - a).powi(2) + 1.0 - a * a;
            if square < 1e-6 || a < 1.0 && !shell.has_series_at(a, 1e-7 * square) {
                return f64::INFINITY;
            }
            let at = shell.roughly_at(a);
            (at.radial * (s - a) + (1.0 - a * a) * at.alignment.value) / square
        };
        minimize_scalar(ratio, linspace(0.5 * s, 1.0, 25), 20)[1]
    };
    let [_, least] = minimize_scalar(least_at, [1e-9].into_iter().chain(linspace(0.1, 2.0, 20)), 12);
    Estimate {
        value: least.min(population.curvature[0]).min(population.curvature[1]),
        error: 1e-7 * population.curvature[0] + population.activation.error() * population.curvature[0].sqrt(),
    }
}
