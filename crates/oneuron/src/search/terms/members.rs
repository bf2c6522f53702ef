//! The values of a term's shape parameters from which a search starts.

use crate::Activation;
use crate::formula::curves::Kind;
use crate::math::vector::{geomspace, linspace};
use crate::model::form::{Form, TermForm};

/// For an unbounded parameter. None is an integer, since an integer power has a different domain from its neighbours.
const GUESSES: [f64; 7] = [0.9, 2.1, -1.1, 0.45, 4.3, -0.35, 0.15];
/// The members that are tried for each shape parameter of a formula.
const MEMBERS_PER_SHAPE: usize = 7;

/// Members of a term's family, the likeliest first. Each comes with values of the shapes that the settings allow.
pub(crate) fn list_family_members(form: &Form, term: &TermForm) -> Vec<(Activation, Vec<f64>)> {
    let family = &term.activation;
    let range = |shape_index: usize| {
        form.find_parameter(term, |kind| kind == Kind::Shape(shape_index)).map(|p| form.parameters[p].range)
    };
    if family.parameters().is_empty() {
        return vec![(family.clone(), Vec::new())];
    }
    let mut members: Vec<(Activation, Vec<f64>)> = Vec::new();
    if term.curve().is_some() {
        let clamp = |value: f64| range(0).map_or(value, |[low, high]| value.clamp(low, high));
        members.extend(family.initial_members().iter().map(|it| (it.clone(), vec![clamp(it.family().1[0])])));
        members.dedup_by(|a, b| a.1 == b.1);
        return members;
    }
    let choices: Vec<Vec<f64>> = (0..family.parameters().len()).filter_map(range).map(generate_guesses).collect();
    for k in 0..MEMBERS_PER_SHAPE * choices.len() {
        // The rows of a Latin square, so that each pair of parameters meets in many ways.
        let value = |(shape_index, values): (usize, &Vec<f64>)| {
            values[(k + shape_index * (k / MEMBERS_PER_SHAPE) * (k + 1)) % values.len()]
        };
        let shapes: Vec<f64> = choices.iter().enumerate().map(value).collect();
        if members.iter().all(|existing| existing.1 != shapes) {
            members.extend(family.at(&shapes).map(|member| (member, shapes)));
        }
    }
    members
}

fn generate_guesses([low, high]: [f64; 2]) -> Vec<f64> {
    let guesses_beyond = |end: f64, sign: f64| {
        GUESSES.iter().filter(|&&guess| guess > 0.0).map(|guess| end + sign * guess * end.abs().max(1.0)).collect()
    };
    match (low.is_finite(), high.is_finite()) {
        (false, false) => GUESSES.into(),
        (true, false) => guesses_beyond(low, 1.0),
        (false, true) => guesses_beyond(high, -1.0),
        (true, true) => {
            // The midpoints of equal intervals, from the centre outwards.
            let count = 2 * MEMBERS_PER_SHAPE + 1;
            let is_wide = low > 0.0 && high > 10.0 * low;
            let grid: Vec<f64> =
                if is_wide { geomspace(low, high, count).collect() } else { linspace(low, high, count).collect() };
            [7, 11, 3, 9, 5, 13, 1].map(|k| grid[k].clamp(low, high)).into()
        }
    }
}
