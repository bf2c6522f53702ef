//! Any function, or a table of one, as a piecewise Chebyshev series with a measured error.
//!
//! As in Chebfun, an interval is bisected until a series resolves it, which converges on each kink and each jump. Then
//! adjacent pieces are merged wherever one series resolves both.

use std::f64::consts::PI;

use oneuron_kernels::Piecewise;

use super::Activation;
use super::table::Interpolant;
use crate::error::ensure;
use crate::math::vector::linspace;
use crate::{Error, Result};

const DEGREE: usize = 32;
/// The number of trailing coefficients that must be negligible.
const TAIL_LENGTH: usize = 6;
const MAX_PIECES: usize = 2000;
/// A function is approximated for |z| up to this, where the normal density underflows.
const MAX_ABS_Z: f64 = 40.0;
/// The initial breakpoints are dense for |z| up to this, to detect narrow features. The error is measured there too.
const CORE_RADIUS: f64 = 8.0;
/// The target error, in multiples of the machine epsilon of the function's values.
const F64_EPSILONS: f64 = 512.0;
const F32_EPSILONS: f64 = 4.0;

pub(super) const PREFIX: &str = "piecewise(";
pub(super) const SYNTAX_ERROR: &str =
    "`piecewise` needs its first edge, and then for each piece a count, so many coefficients and its end";

#[derive(Clone)]
struct Piece {
    ends: [f64; 2],
    series: Vec<f64>,
}

struct Approximator<F> {
    function: F,
    /// The tolerance on a piece is max(`relative_tolerance` × max |value|, `absolute_tolerance`).
    relative_tolerance: f64,
    absolute_tolerance: f64,
}

impl Activation {
    /// An approximation of a vectorized `function`. [`Self::error`] gives its measured error.
    ///
    /// ```
    /// let ramp = oneuron::Activation::approximating(|z| Ok(z.iter().map(|z| z.clamp(0.3, 2.0)).collect()))?;
    /// assert!(ramp.error() < 1e-11 && (ramp.shape().kinks()[0] - 0.3).abs() < 1e-9);
    /// # Ok::<(), oneuron::Error>(())
    /// ```
    pub fn approximating(function: impl FnMut(&[f64]) -> Result<Vec<f64>>) -> Result<Self> {
        let mut approximator = Approximator { function, relative_tolerance: 0.0, absolute_tolerance: 0.0 };
        let values = approximator.evaluate(&Vec::from_iter(linspace(-3.01, 2.99, 97)))?;
        let is_single = values.iter().all(|&value| f64::from(value as f32) == value);
        let has_digits = values.iter().any(|value| value.fract() != 0.0 && (1024.0 * value).fract() != 0.0);
        approximator.relative_tolerance = match is_single && has_digits {
            true => F32_EPSILONS * f64::from(f32::EPSILON),
            false => F64_EPSILONS * f64::EPSILON,
        };
        approximator.absolute_tolerance = approximator.relative_tolerance * max_abs(&values);
        let cuts = [-MAX_ABS_Z, -2.0 * CORE_RADIUS]
            .into_iter()
            .chain(linspace(-CORE_RADIUS, CORE_RADIUS, 65))
            .chain([2.0 * CORE_RADIUS, MAX_ABS_Z]);
        approximator.build_activation(&Vec::from_iter(cuts), 0.0)
    }

    /// A smooth curve through the `values` at increasing `z`, with any kinks that they show. It extrapolates linearly.
    pub fn tabulated(z: &[f64], values: &[f64]) -> Result<Self> {
        let table = Interpolant::new(z, values)?;
        let function = |z: &[f64]| Ok(z.iter().map(|&z| table.evaluate(z)).collect());
        let relative_tolerance = F64_EPSILONS * f64::EPSILON;
        let absolute_tolerance = table.error.max(relative_tolerance * max_abs(values));
        Approximator { function, relative_tolerance, absolute_tolerance }
            .build_activation(&table.collect_breakpoints(), table.error)
    }
}

impl<F: FnMut(&[f64]) -> Result<Vec<f64>>> Approximator<F> {
    fn evaluate(&mut self, z: &[f64]) -> Result<Vec<f64>> {
        let values = (self.function)(z)?;
        ensure!(values.len() == z.len(), "the activation gave {} values for {} inputs", values.len(), z.len());
        match values.iter().position(|value| !value.is_finite()) {
            Some(k) => {
                Err(Error::Invalid(format!("the activation is not finite at z = {:.6}; write it as a formula", z[k])))
            }
            None => Ok(values),
        }
    }

    fn compute_tolerance(&self, values: &[f64]) -> f64 {
        self.absolute_tolerance.max(self.relative_tolerance * max_abs(values))
    }

    /// The series on an interval, if one resolves the function there.
    fn resolve(&mut self, ends @ [low, high]: [f64; 2]) -> Result<Option<Piece>> {
        // The ends move inward by a rounding error, since the function may jump there.
        let margin = f64::EPSILON * low.abs().max(high.abs()).max(1e-100);
        let cosine = |j: usize| (PI * (j % (2 * DEGREE)) as f64 / DEGREE as f64).cos();
        let node = |j| (low + 0.5 * (high - low) * (1.0 + cosine(j))).max(low + margin).min(high - margin);
        let values = self.evaluate(&Vec::from_iter((0..=DEGREE).map(node)))?;
        let halved = |j: usize| if j.is_multiple_of(DEGREE) { 0.5 } else { 1.0 };
        let coefficient = |k: usize| {
            let sum: f64 = (0..=DEGREE).map(|j| halved(j) * (values[j] - values[0]) * cosine(j * k)).sum();
            halved(k) * sum * 2.0 / DEGREE as f64 + if k == 0 { values[0] } else { 0.0 }
        };
        let mut series: Vec<f64> = (0..=DEGREE).map(coefficient).collect();
        let negligible = 0.25 * self.compute_tolerance(&values);
        let length = series.iter().rposition(|term| term.abs() > negligible).map_or(1, |last| last + 1);
        series.truncate(length);
        Ok((length + TAIL_LENGTH <= DEGREE + 1).then_some(Piece { ends, series }))
    }

    /// Pieces that cover the range of `cuts`, except for a tiny interval at each jump.
    fn split(&mut self, cuts: &[f64]) -> Result<Vec<Piece>> {
        let mut pending: Vec<[f64; 2]> = cuts.array_windows().rev().copied().collect();
        let mut pieces = Vec::new();
        while let Some(ends @ [low, high]) = pending.pop() {
            match self.resolve(ends)? {
                Some(piece) => pieces.push(piece),
                None if high - low < 1e-14 * low.abs().max(1.0) => {}
                None => pending.extend([[low.midpoint(high), high], [low, low.midpoint(high)]]),
            }
            ensure!(
                pieces.len() <= 10 * MAX_PIECES,
                "the activation is too rough or noisy near z = {low:.3} to be approximated"
            );
        }
        Ok(pieces)
    }

    /// One series for two neighbours, if it agrees with each of them everywhere.
    fn try_merge(&mut self, first: &Piece, second: &Piece) -> Result<Option<Piece>> {
        let Some(merged) = self.resolve([first.ends[0], second.ends[1]])? else { return Ok(None) };
        let agrees = |part: &Piece| {
            let points = || linspace(part.ends[0], part.ends[1], 17);
            let values: Vec<f64> = points().map(part.to_function()).collect();
            let errors: Vec<f64> = points().map(merged.to_function()).zip(&values).map(|(a, b)| a - b).collect();
            max_abs(&errors) <= 4.0 * self.compute_tolerance(&values)
        };
        Ok((agrees(first) && agrees(second)).then_some(merged))
    }

    /// The approximation of a function that is itself known to within `input_error`.
    fn build_activation(&mut self, cuts: &[f64], input_error: f64) -> Result<Activation> {
        let mut pieces: Vec<Piece> = Vec::new();
        for mut piece in self.split(cuts)? {
            while let Some(last) = pieces.last()
                && let Some(merged) = self.try_merge(last, &piece)?
            {
                pieces.pop();
                piece = merged;
            }
            pieces.push(piece);
        }
        // A tiny piece around a kink is resolved only because it is short. Its neighbours meet there instead.
        let min_width = (1e3 * self.relative_tolerance).min(1e-4);
        pieces.retain(|piece| {
            piece.ends[1] - piece.ends[0] > min_width * (cuts[cuts.len() - 1] - cuts[0]) / (2.0 * MAX_ABS_Z)
        });
        ensure!((1..=MAX_PIECES).contains(&pieces.len()), "the activation is too rough or noisy to be approximated");
        for k in 1..pieces.len() {
            let edge = pieces[k - 1].ends[1].midpoint(pieces[k].ends[0]);
            pieces[k - 1].move_end(1, edge);
            pieces[k].move_end(0, edge);
        }

        let numbers =
            pieces.iter().map(|it| format!("{}, {}, {:?}", it.series.len(), format_list(&it.series), it.ends[1]));
        let formula = format!("{PREFIX}{:?}, {})", pieces[0].ends[0], Vec::from_iter(numbers).join(", "));
        let [low, high] = [cuts[0], cuts[cuts.len() - 1]];
        let [low, high] = if input_error > 0.0 { [low, high] } else { [low.max(-CORE_RADIUS), high.min(CORE_RADIUS)] };
        let probes: Vec<f64> = (0..4001).map(|k| low + (high - low) * (f64::from(k) + 0.381966) / 4001.0).collect();
        let values = self.evaluate(&probes)?;
        let approximation = formula.parse::<Activation>()?.values(&probes);
        let errors: Vec<f64> =
            approximation.iter().zip(&values).map(|(approximation, value)| approximation - value).collect();
        Activation::with_error_bound(input_error + (2.0 * max_abs(&errors)).max(self.absolute_tolerance), &formula)
    }
}

impl Piece {
    fn to_function(&self) -> impl Fn(f64) -> f64 + use<> {
        let function = Piecewise::new(self.ends.into(), vec![self.series.clone()]);
        move |z| function.as_ref().map_or(f64::NAN, |function| function.jet(z)[0])
    }

    /// Moves the end on `side` slightly, to `end`. The linear part is unchanged to first order.
    fn move_end(&mut self, side: usize, end: f64) {
        let before = self.ends;
        self.ends[side] = end;
        if let [level, slope, ..] = &mut self.series[..] {
            let width = before[1] - before[0];
            *level += *slope * (end - before[side]) / width;
            *slope *= (self.ends[1] - self.ends[0]) / width;
        }
    }
}

fn max_abs(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |maximum, value| value.abs().max(maximum))
}

fn format_list(numbers: &[f64]) -> String {
    Vec::from_iter(numbers.iter().map(|number| format!("{number:?}"))).join(", ")
}

/// The function of `dilation·z + shift` that stands between the brackets of `piecewise(…)`.
pub(super) fn parse_piecewise(list: &str, dilation: f64, shift: f64) -> Option<Piecewise> {
    let mut numbers = list.split(',').map(|number| number.trim().parse::<f64>().ok());
    let mut edges = vec![(numbers.next()?? - shift) / dilation];
    let mut series = Vec::new();
    while let Some(count) = numbers.next() {
        let count = count.filter(|count| (1.0..=(DEGREE + 1) as f64).contains(count))?;
        series.push(numbers.by_ref().take(count as usize).collect::<Option<_>>()?);
        edges.push((numbers.next()?? - shift) / dilation);
    }
    (series.len() <= MAX_PIECES).then(|| Piecewise::new(edges, series))?
}
