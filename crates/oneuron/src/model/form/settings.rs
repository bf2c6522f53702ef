//! Users' settings, applied to the parameters of a form.

use super::{Form, Kind, RESERVED_NAMES, Translation, UNBOUNDED};
use crate::formula::grid::has_plateaus;
use crate::model::{Free, Redundancy, Setting, Spec};
use crate::wording::{digits, quoted, suggestion};
use crate::{Error, Result};

impl Form {
    pub(super) fn constrain(&mut self, spec: &Spec) -> Result<()> {
        let is_free = [spec.free.intercept, spec.free.scale, spec.free.offset];
        for ((name, is_free), value) in RESERVED_NAMES.into_iter().zip(is_free).zip([0.0, 1.0, 0.0]) {
            if !is_free && !spec.parameters.contains_key(name) {
                self.find_parameter_indices(name)?
                    .into_iter()
                    .try_for_each(|p| self.apply_setting(p, &Setting::Fixed(value)))?;
            }
        }
        // In a sum, a name without a suffix applies to that parameter of each term that has no setting of its own.
        for (name, setting) in &spec.parameters {
            if *setting == Setting::Free && RESERVED_NAMES.contains(&name.as_str()) {
                continue;
            }
            for p in self.find_parameter_indices(name)? {
                let full_name = &self.parameters[p].name;
                if full_name == name || !spec.parameters.contains_key(full_name) {
                    self.apply_setting(p, setting)?;
                }
            }
        }
        self.intersect_tied_ranges()?;
        self.check_learned_coefficients()?;
        self.check_top_above_bottom()
    }

    /// Whether a setting under this name would apply to some parameter.
    pub fn has_parameter(&self, name: &str) -> bool {
        self.find_parameter_indices(name).is_ok()
    }

    /// The indices of the parameters that `name` matches.
    pub fn find_parameter_indices(&self, name: &str) -> Result<Vec<usize>> {
        let matches = |&p: &usize| self.parameters[p].name == name || self.parameters[p].stem() == name;
        let indices: Vec<usize> = (0..self.parameters.len()).filter(matches).collect();
        if !indices.is_empty() {
            return Ok(indices);
        }
        let names: Vec<&str> = self.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let is_derived = self.list_quantities().iter().any(|quantity| quantity.name == name);
        let problem = match is_derived {
            true => format!("follows from the others, so set one of those: {}", quoted(&names)),
            false => format!("is not among {}{}", quoted(&names), suggestion(name, names.iter().copied())),
        };
        Err(Error::Parameter { name: name.into(), problem })
    }

    fn apply_setting(&mut self, p: usize, setting: &Setting) -> Result<()> {
        let range = match *setting {
            Setting::Fixed(value) => [value; 2],
            Setting::Between(low, high) => [low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)],
            Setting::Free | Setting::Tied(_) => UNBOUNDED,
        };
        let parameter = &mut self.parameters[p];
        // Only a positive parameter has a preset value.
        let domain = if parameter.is_positive { [0.0, f64::INFINITY] } else { parameter.range };
        let [low, high] = [range[0].max(domain[0]), range[1].min(domain[1])];
        let problem = if range.iter().any(|bound| bound.is_nan()) || range[0] == range[1] && range[0].is_infinite() {
            Some("must be given finite numbers".into())
        } else if range[0] > range[1] {
            Some(format!("has a lower bound above its upper one: {setting}"))
        } else if parameter.is_positive && high <= 0.0 {
            Some(format!("must be positive, which {setting} is not"))
        } else if low > high {
            Some(format!(
                "must lie from {} to {}, which {setting} does not",
                digits(domain[0], 6),
                digits(domain[1], 6)
            ))
        } else {
            None
        };
        if let Some(problem) = problem {
            return Err(Error::Parameter { name: parameter.name.clone(), problem });
        }
        parameter.range = [low, high];
        parameter.is_constrained |= parameter.range != domain;
        if let Setting::Tied(other) = setting {
            self.find_parameter_indices(other)?.into_iter().for_each(|other| self.tie_parameters(p, other));
        }
        Ok(())
    }

    fn tie_parameters(&mut self, one: usize, other: usize) {
        let leaders = [one, other].map(|p| self.parameters[p].representative);
        if leaders[0] == leaders[1] {
            return;
        }
        for parameter in self.parameters.iter_mut().filter(|parameter| leaders.contains(&parameter.representative)) {
            parameter.representative = leaders[0].min(leaders[1]);
            parameter.is_constrained = true;
        }
    }

    /// Sets the range of each group of tied parameters to the intersection of their ranges.
    fn intersect_tied_ranges(&mut self) -> Result<()> {
        for p in 0..self.parameters.len() {
            let follower = self.parameters[p].clone();
            let leader = &mut self.parameters[follower.representative];
            leader.range = [leader.range[0].max(follower.range[0]), leader.range[1].min(follower.range[1])];
            leader.is_positive |= follower.is_positive;
            if leader.range[0] > leader.range[1] || leader.is_positive && leader.range[1] <= 0.0 {
                let problem = format!("is tied to `{}`, but no value suits both", leader.name);
                return Err(Error::Parameter { name: follower.name, problem });
            }
        }
        for p in 0..self.parameters.len() {
            let leader = &self.parameters[self.parameters[p].representative];
            (self.parameters[p].range, self.parameters[p].is_positive) = (leader.range, leader.is_positive);
        }
        Ok(())
    }

    fn check_top_above_bottom(&self) -> Result<()> {
        for term in self.layout.terms.iter().filter(|term| term.is_upright()) {
            let Some(top) = self.find_scale(term).map(|p| &self.parameters[p]) else { continue };
            let bottom = self.find_parameter(term, |kind| matches!(kind, Kind::Offset(_)));
            if top.range[1] < bottom.map_or(0.0, |p| self.parameters[p].range[0]) {
                let problem = "cannot be below the bottom; a curve falls by the sign of its slope".into();
                return Err(Error::Parameter { name: top.name.clone(), problem });
            }
        }
        Ok(())
    }

    /// Fixes a parameter, and those that are tied to it.
    pub fn fix_parameter(&mut self, p: usize, value: f64) {
        let leader = self.parameters[p].representative;
        for parameter in self.parameters.iter_mut().filter(|parameter| parameter.representative == leader) {
            parameter.range = [value; 2];
            parameter.is_constrained = true;
        }
    }

    /// Fixes at 0 the coefficient of each constant column among several, which the intercept makes redundant.
    pub fn fix_constant_columns(&mut self, is_constant: impl Fn(usize) -> bool) {
        for p in 0..self.parameters.len() {
            let parameter = &self.parameters[p];
            let term = &self.layout.terms[parameter.term];
            let Kind::Weight(axis, _) = parameter.kind else { continue };
            if self.layout.columns > 1
                && term.curve().is_none()
                && !parameter.is_constrained
                && is_constant(term.axes[axis])
            {
                // `is_constrained` stays false, so that the neuron's symmetries still apply.
                self.parameters[p].range = [0.0; 2];
            }
        }
    }

    /// Whether the settings keep the mean from 0 to `upper_bound`, for any scale of a useful sign.
    pub fn is_mean_bounded_by(&self, upper_bound: f64) -> bool {
        let is_positive = |term: &super::TermForm| {
            let member = term.activation.representative_member();
            member.parameters().is_empty() && member.is_positive_up_to(upper_bound)
        };
        let [min_offset, max_offset] = self.find_offset().map_or([0.0; 2], |p| self.parameters[p].range);
        // The greatest mean where every σ is 1.
        let max_contribution = |parameter: &super::DeclaredParameter| {
            let factor = match parameter.kind {
                Kind::Scale(factor) => factor,
                Kind::Offset(factor) => factor + 1.0,
                _ => 0.0,
            };
            if factor == 0.0 { 0.0 } else { factor * parameter.range[usize::from(factor > 0.0)] }
        };
        let base_scale_sum: f64 = self.layout.terms.iter().map(super::TermForm::base_scale).sum();
        let max_mean = base_scale_sum + self.parameters.iter().map(max_contribution).sum::<f64>();
        min_offset >= 0.0
            && max_offset <= upper_bound
            && max_mean <= upper_bound
            && self.layout.terms.iter().all(is_positive)
    }

    /// The parameters that a symmetry of a plain neuron may change, or `None` if its coefficients are constrained.
    pub fn get_symmetry_freedom(&self, term: &super::TermForm) -> Option<Free> {
        let has_free_coefficients =
            term.parameters.clone().take(term.axes.len()).all(|p| self.is_unconstrained(Some(p)));
        let [intercept, scale, offset] =
            [self.find_shift(term), self.find_scale(term), self.find_offset()].map(|p| self.is_unconstrained(p));
        let is_plain = term.curve().is_none() && term.translation == Translation::Own;
        (is_plain && has_free_coefficients).then_some(Free { intercept, scale, offset })
    }

    /// The same models, with each unconstrained step or peak of one input declared as a named curve is: by its location,
    /// and a symmetric peak by its width too. A descent in those follows the same path for a formula and its named curve.
    pub fn with_locations(&self) -> Option<Self> {
        let mut form = self.clone();
        let mut has_changed = false;
        for term in self.layout.terms.iter().filter(|term| term.axes.len() == 1 && term.shapes().is_empty()) {
            let is_movable = self.get_symmetry_freedom(term).is_some_and(|free| free.intercept);
            let (Some(weight), Some(shift)) = (self.find_coefficient(term, 0), self.find_shift(term)) else { continue };
            if !is_movable || term.is_learned() || !has_plateaus(&term.activation) {
                continue;
            }
            form.parameters[shift].kind = Kind::Location;
            has_changed = true;
            if term.activation.symmetries().reflections.iter().any(|it| it.is_allowed(Free::NONE)) {
                let width = &mut form.parameters[weight];
                (width.kind, width.is_positive, width.range) = (Kind::Width(1.0), true, [0.0, f64::INFINITY]);
            }
        }
        has_changed.then_some(form)
    }

    /// The same models, with each unconstrained location declared as an intercept, and each unconstrained top as a scale.
    /// Unlike a location, an intercept stays finite as a penalty takes the slope to 0.
    pub fn with_intercepts(mut self) -> Self {
        let is_unbounded = |it: &super::DeclaredParameter| !it.is_constrained && it.range == UNBOUNDED;
        let has_free_scales = self.parameters.iter().filter(|it| matches!(it.kind, Kind::Scale(_))).all(is_unbounded);
        for parameter in self.parameters.iter_mut().filter(|parameter| !parameter.is_constrained) {
            match parameter.kind {
                Kind::Location => {
                    (parameter.kind, parameter.is_positive, parameter.range) = (Kind::Intercept, false, UNBOUNDED)
                }
                Kind::Offset(_) if has_free_scales && is_unbounded(parameter) => parameter.kind = Kind::Offset(0.0),
                _ => {}
            }
        }
        self
    }

    /// The same form, in which a parameter that is strictly inside its bounds at these `values` counts as unconstrained.
    pub fn ignore_inactive_bounds(mut self, values: &[f64]) -> Self {
        let followers: Vec<usize> = (0..values.len()).filter(|&p| self.parameters[p].representative != p).collect();
        let tied: Vec<usize> = followers.iter().flat_map(|&p| [p, self.parameters[p].representative]).collect();
        for (p, (parameter, &value)) in self.parameters.iter_mut().zip(values).enumerate() {
            parameter.is_constrained &= tied.contains(&p) || value <= parameter.range[0] || value >= parameter.range[1];
        }
        self
    }

    /// The parameters that a symmetry makes redundant. These natural parameters have their intercepts at 0.
    pub fn list_redundant(&self, natural: &[f64]) -> Result<Vec<usize>> {
        let mut redundant = Vec::new();
        for term in &self.layout.terms {
            let Some(free) = self.get_symmetry_freedom(term) else { continue };
            let magnitude = |&axis: &usize| natural[term.weights().start + axis].abs();
            let largest_axis = (0..term.axes.len()).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)));
            for redundancy in Redundancy::find_all(&term.activation.at(&natural[term.shapes()])?, free) {
                redundant.extend(match redundancy {
                    Redundancy::ScaleByWeights | Redundancy::ScaleByIntercept => self.find_scale(term),
                    // An exponential whose scale would overflow has kept its intercept, and has a scale of ±1.
                    Redundancy::Intercept if natural[term.scale()].abs() == 1.0 => self.find_scale(term),
                    Redundancy::Intercept => self.find_shift(term),
                    Redundancy::Offset => self.find_offset(),
                    Redundancy::Length => largest_axis.and_then(|axis| self.find_coefficient(term, axis)),
                });
            }
        }
        Ok(redundant)
    }
}
