//! Splines as formulas: a name, and a list of numbers.

use oneuron_kernels::{Knots, Spline, Tail};

use crate::math::vector::linspace;

pub(super) const UNIFORM_KNOTS_ERROR: &str =
    "`spline` stands alone to be learned; in a formula it needs two rising ends and at least four coefficients";
pub(super) const EXPLICIT_KNOTS_ERROR: &str =
    "`bspline` needs two lengths for each tail, then rising knots, then two more coefficients than knots";

/// `spline(low, high, c₀, c₁, …)`, which levels off within a tenth of its span.
pub(super) fn parse_uniform_knots(numbers: &[f64]) -> Option<Spline> {
    let (&[low, high], coefficients) = numbers.split_first_chunk()?;
    let knots = Knots::new(linspace(low, high, coefficients.len().checked_sub(2)?).collect())?;
    let tail = Tail { straight: 0.0, fade: 0.1 * (high - low) };
    Spline::new(knots, coefficients.to_vec(), [tail; 2])
}

/// `bspline(straight below, fade below, straight above, fade above, knots…, coefficients…)`.
pub(super) fn parse_explicit_knots(numbers: &[f64]) -> Option<Spline> {
    let (lengths, rest) = numbers.split_first_chunk::<4>()?;
    let (knots, coefficients) = rest.split_at(rest.len().checked_sub(2)? / 2);
    let tails = [0, 2].map(|first| Tail { straight: lengths[first], fade: lengths[first + 1] });
    Spline::new(Knots::new(knots.to_vec())?, coefficients.to_vec(), tails)
}

/// The formula that [`parse_explicit_knots`] reads back, bit for bit.
pub(super) fn format_spline(spline: &Spline) -> String {
    let lengths = spline.tails().map(|tail| [tail.straight, tail.fade]);
    let numbers = lengths.as_flattened().iter().chain(spline.knots().places()).chain(spline.coefficients());
    let numbers: Vec<String> = numbers.map(|number| format!("{number:?}")).collect();
    format!("bspline({})", numbers.join(", "))
}
