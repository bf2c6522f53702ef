//! The canonical representative among models with identical predictions.

use serde::{Deserialize, Serialize};

use super::Free;
use crate::formula::{BreakKind, Relation};
use crate::math::vector::{all_finite, find_min_max, safe_norm, scale_vector};
use crate::{Activation, Model};

/// The leading column has at least this fraction of the largest influence, so that rounding cannot break near ties.
const MIN_LEADING_RATIO: f64 = 0.3;

/// A parameter that a symmetry of the activation makes redundant, and how it is then fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Redundancy {
    /// For a power, such as `relu`.
    #[strum(to_string = "the size of the weights does the work of the scale, so the scale is ±1")]
    ScaleByWeights,
    /// For a logarithm.
    #[strum(to_string = "the size of the weights is redundant, so they have length 1")]
    Length,
    /// For a line.
    #[strum(to_string = "the intercept does the work of the offset, so the offset is 0")]
    Offset,
    /// For an exponential.
    #[strum(to_string = "the scale does the work of the intercept, so the intercept is 0")]
    Intercept,
    /// For an exponential whose scale would otherwise overflow.
    #[strum(to_string = "the intercept does the work of the scale, so the scale is ±1")]
    ScaleByIntercept,
}

impl Redundancy {
    /// The redundancies among the `free` parameters, from dilation and from translation of the linear predictor.
    pub(crate) fn find_all(activation: &Activation, free: Free) -> impl Iterator<Item = Self> + use<> {
        let symmetries = activation.symmetries();
        let dilation = symmetries.dilation(2.0).filter(|relation| relation.is_allowed(free));
        let translation = symmetries.translation(1.0).filter(|relation| relation.is_allowed(free));
        let by_dilation = dilation.map(|it| if it.gain == 1.0 { Self::Length } else { Self::ScaleByWeights });
        let by_translation = translation.map(|it| if it.gain == 1.0 { Self::Offset } else { Self::Intercept });
        by_dilation.into_iter().chain(by_translation)
    }

    /// The parameters that are still fitted, once this one is fixed.
    pub(crate) fn restrict_free(self, free: Free) -> Free {
        match self {
            Self::ScaleByWeights | Self::ScaleByIntercept => Free { scale: false, ..free },
            Self::Length => free,
            Self::Offset => Free { offset: false, ..free },
            Self::Intercept => Free { intercept: false, ..free },
        }
    }

    /// The model in the form that fixes this parameter, or `None` if that overflows.
    fn apply_to_model(self, model: &Model) -> Option<Model> {
        let symmetries = model.activation.symmetries();
        let relation = match self {
            Self::ScaleByWeights => {
                let power = symmetries.dilation(2.0)?.gain.log2();
                symmetries.dilation(model.scale.abs().powf(power.recip()))
            }
            Self::Length => symmetries.dilation(safe_norm(&model.coef).recip()),
            Self::Offset => symmetries.translation(model.offset / (model.scale * symmetries.translation(1.0)?.lift)),
            Self::Intercept => symmetries.translation(-model.intercept),
            Self::ScaleByIntercept => {
                symmetries.translation(model.scale.abs().ln() / symmetries.translation(1.0)?.gain.ln())
            }
        };
        let mut equivalent = apply_relation(model, relation?)?;
        // Remove the rounding error from the fixed parameter.
        match self {
            Self::ScaleByWeights | Self::ScaleByIntercept => equivalent.scale = equivalent.scale.signum(),
            Self::Offset => equivalent.offset = 0.0,
            Self::Length | Self::Intercept => {}
        }
        Some(equivalent)
    }

    /// Another way to fix the same symmetry.
    fn alternative(self) -> Option<Self> {
        match self {
            Self::ScaleByWeights => Some(Self::Length),
            Self::Intercept => Some(Self::ScaleByIntercept),
            _ => None,
        }
    }
}

/// Rewrites `model` in its canonical form, and returns how each redundant parameter was fixed.
///
/// `column_deviations` are the columns' standard deviations, by which coefficients are compared.
pub(crate) fn canonicalise(model: &mut Model, free: Free, column_deviations: &[f64]) -> Vec<Redundancy> {
    let is_constant = model.scale == 0.0 || model.coef.iter().all(|&weight| weight == 0.0);
    if !is_constant {
        choose_signs(model, free, column_deviations);
    }
    let mut fixed = Vec::new();
    for redundancy in Redundancy::find_all(&model.activation, free) {
        let mut candidates = std::iter::once(redundancy).chain(redundancy.alternative());
        if let Some((candidate, equivalent)) =
            candidates.find_map(|candidate| Some((candidate, candidate.apply_to_model(model)?)))
        {
            *model = equivalent;
            fixed.push(candidate);
        }
    }
    if is_constant { Vec::new() } else { fixed }
}

/// The equivalent model whose linear predictor `z` is replaced by `stretch·z + shift`. `None` if that overflows.
fn apply_relation(model: &Model, relation: Relation) -> Option<Model> {
    let [_, intercept, scale, offset] = relation.apply_to([0.0, model.intercept, model.scale, model.offset]);
    let coef = scale_vector(relation.stretch, &model.coef);
    let is_moderate = |factor: f64| (1e-100..1e100).contains(&factor.abs());
    let is_representable =
        is_moderate(relation.gain) && is_moderate(relation.stretch) && all_finite(&coef) && scale.is_normal();
    is_representable.then(|| Model {
        coef,
        intercept,
        scale,
        offset,
        index_range: model.index_range.map(|ends| find_min_max(ends.map(|z| relation.stretch * z + relation.shift))),
        ..model.clone()
    })
}

/// Among reflections and whole periods, prefers a positive scale, then a positive leading weight, then a small intercept.
fn choose_signs(model: &mut Model, free: Free, column_deviations: &[f64]) {
    let activation = model.activation.clone();
    let symmetries = activation.symmetries();
    let reflections = symmetries.reflections.iter().filter(|relation| relation.is_allowed(free));
    let mut equivalents: Vec<Model> = reflections.filter_map(|&relation| apply_relation(model, relation)).collect();
    if equivalents.is_empty() && symmetries.period.is_none() {
        return;
    }
    equivalents.insert(0, model.clone());
    if let Some(period) = symmetries.period {
        let shifted = |equivalent: &Model| {
            let nearest = (-equivalent.intercept / period.shift).round();
            let shifts = [-1.0, 0.0, 1.0].map(|extra| period.repeat(nearest + extra));
            shifts
                .into_iter()
                .filter(|relation| relation.is_allowed(free))
                .filter_map(|relation| apply_relation(equivalent, relation))
                .collect::<Vec<_>>()
        };
        equivalents = equivalents.iter().flat_map(shifted).chain([model.clone()]).collect();
    }
    let leading = find_leading_column(&model.coef, column_deviations);
    let rank = |equivalent: &Model| {
        (equivalent.scale < 0.0, equivalent.coef[leading] < 0.0, equivalent.intercept.abs().to_bits())
    };
    if let Some(best) = equivalents.into_iter().min_by_key(rank) {
        *model = best;
    }
}

impl Model {
    /// At a minimum, a row may lie on the boundary of the activation's domain, and rounding may then move it outside.
    /// Shifts the intercept by 2·`MARGIN_ULPS` rounding errors, if that moves the nearest row into the interior.
    pub(crate) fn shift_into_domain(&mut self) {
        const MARGIN_ULPS: f64 = 1024.0;
        let is_edge = |kind| matches!(kind, BreakKind::Edge | BreakKind::Pole);
        let Some([low, high]) = self.index_range else { return };
        if self.activation.shape().break_positions(is_edge).next().is_none() {
            return;
        }
        let margin = MARGIN_ULPS * f64::EPSILON * self.intercept.abs().max(-low).max(high);
        let is_in_domain = |shift: &f64| all_finite(&self.curve(&[low + shift - margin, high + shift + margin]));
        self.intercept += [0.0, 2.0 * margin, -2.0 * margin].into_iter().find(is_in_domain).unwrap_or(0.0);
    }
}

/// The index of the first column with at least `MIN_LEADING_RATIO` of the largest |coefficient·deviation|.
pub(crate) fn find_leading_column(coef: &[f64], column_deviations: &[f64]) -> usize {
    let influence = |j: usize| (coef[j] * column_deviations[j]).abs();
    let largest = (0..column_deviations.len()).map(influence).fold(0.0, f64::max);
    (0..column_deviations.len()).find(|&j| influence(j) >= MIN_LEADING_RATIO * largest).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::build_proptest_config;

    proptest! {
        #![proptest_config(build_proptest_config(200))]

        #[test]
        fn canonicalization_preserves_predictions_and_is_idempotent(
            formula in prop::sample::select(vec!["relu", "z^2", "exp(z)", "identity", "tanh", "sin(z)", "exp(-z^2)"]),
            [weight, intercept, scale, offset] in prop::array::uniform4(-9.0..9.0_f64),
        ) {
            let original = Model { intercept, scale, offset, ..Model::plain(&formula.parse().unwrap(), vec![weight]) };
            let mut canonical = original.clone();
            canonicalise(&mut canonical, Free::ALL, &[1.0]);
            let mut repeated = canonical.clone();
            canonicalise(&mut repeated, Free::ALL, &[1.0]);
            for x in [-0.7, 0.1, 0.4] {
                let [expected, actual] = [&original, &canonical].map(|it| it.curve(&[it.coef[0] * x + it.intercept])[0]);
                prop_assert!((actual - expected).abs() <= 1e-9 * (1.0 + expected.abs()));
            }
            prop_assert!((repeated.coef[0] - canonical.coef[0]).abs() + (repeated.intercept - canonical.intercept).abs() < 1e-9);
        }
    }
}
