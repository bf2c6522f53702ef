//! Starts that split an existing term into two halves.

use super::profile::Profile;
use super::{PartialSum, Search};
use crate::formula::grid::{get_feature_centre, get_feature_width, oscillates};
use crate::model::form::Translation;

impl Search<'_> {
    /// Starts that split a term of the same activation with the `new` one: side by side, or nested.
    pub(super) fn generate_split_starts(&self, partial: &PartialSum, new: usize, profile: &Profile) -> Vec<Vec<f64>> {
        /// The halves of a peak are narrower by `NARROWING_FACTOR`, and `SEPARATION` feature widths to either side.
        const NARROWING_FACTOR: f64 = 1.3;
        const SEPARATION: f64 = 0.8;
        /// Which of the two is the wider may decide the minimum, so each is tried as that, by this factor.
        const ASYMMETRY_FACTOR: f64 = 1.25;
        /// The widths, or the rates, of two terms at one position differ from the original's by this factor.
        const WIDTH_RATIO: f64 = 1.6;
        let parameterization = self.evaluator.parameterization;
        let terms = &parameterization.form.layout.terms;
        let natural = parameterization.to_natural(&partial.point);
        let Some((member, _)) = self.members[new].first() else { return Vec::new() };
        let mut points = Vec::new();
        for old in
            (0..terms.len()).filter(|&old| partial.present[old] && terms[old].activation == terms[new].activation)
        {
            let original = &natural[terms[old].natural_range()];
            let [slope, intercept] = [original[0], original[1]];
            // The index, stretched by `factor` about the position where it equals `pivot`.
            let stretch = |factor: f64, pivot: f64| [factor * slope, pivot + factor * (intercept - pivot)];
            let sides = [-1.0, 1.0];
            let pairs = if oscillates(member) {
                vec![sides.map(|side| [slope + side * get_feature_width(member) / profile.length(), intercept])]
            } else if terms[new].translation == Translation::Scale || member.is_exponential() {
                vec![sides.map(|side| stretch(WIDTH_RATIO.powf(side), intercept + slope * profile.range[0]))]
            } else {
                let centre = get_feature_centre(member);
                let shift_sideways = |factor: f64, side: f64| {
                    let [slope, intercept] = stretch(factor, centre);
                    [slope, intercept + side * SEPARATION * get_feature_width(member) * factor / NARROWING_FACTOR]
                };
                let split_unevenly = |order: f64| {
                    sides.map(|side| shift_sideways(NARROWING_FACTOR * ASYMMETRY_FACTOR.powf(order * side), side))
                };
                vec![split_unevenly(1.0), split_unevenly(-1.0)]
            };
            for pair in pairs {
                let mut split = natural.clone();
                for (term, [slope, intercept]) in [&terms[old], &terms[new]].into_iter().zip(pair) {
                    split[term.natural_range()].copy_from_slice(original);
                    split[term.weights().start] = slope;
                    split[term.intercept()] = intercept;
                    split[term.scale()] *= 0.5;
                }
                points.push(self.overwrite_terms(partial, &[old, new], &split));
            }
        }
        points
    }
}
