//! Checks the derivatives for every kind of term, setting and loss.

use oneuron_kernels::Knots;

use super::{Parameterization, Standardization};
use crate::evaluator::{Difference, Evaluator, Predictor, Roughness, Smoothing};
use crate::formula::Constraint;
use crate::math::vector::{add_scaled, linspace};
use crate::model::form::Form;
use crate::model::{CURVES, Likelihood, Loss};
use crate::optimize::Objective;
use crate::testing::{Table, TestRng, assert_close, parse_spec_with_settings};
use crate::{Runner, Spec};

/// The finite-difference step. It is small enough for the high curvature where a mean is clamped above 0.
const STEP: f64 = 2e-7;

/// Checks the gradient against finite differences of the value, and the matrix against those of the outputs.
fn check_derivatives(spec: &Spec, column_count: usize) {
    let mut rng = TestRng::new(3);
    let table: Table =
        rng.generate_table([37, column_count], |rng| 0.5 + 2.0 * rng.uniform(), |rng, _| rng.bernoulli(0.5));
    let weights = Vec::from_iter((0..37).map(|row| f64::from(row % 4)));
    let data = table.data().with_weights(&weights).unwrap();
    let source = data.source();
    let runner = Runner::default();

    let knots = Knots::new(vec![-3.0, -0.7, 0.2, 0.5, 3.0]).unwrap();
    let form = Form::new(spec, &source.column_names()).unwrap();
    let links = Vec::from_iter(form.layout.terms.iter().map(|term| term.is_learned().then(|| knots.clone())));
    let roughness = Roughness((0..5).map(|first| Difference { first, factors: [0.1, -0.3, 0.2] }).collect());
    let smoothings = std::iter::repeat(Smoothing { strength: 1.0, degrees: 4.0, roughness });
    let standardization = Standardization::new(&form.layout, &source, &runner).unwrap();
    let parameterization = Parameterization::new(form.with_knots(links), standardization).with_smoothings(smoothings);
    let evaluator =
        parameterization.build_evaluator(source, Likelihood::new(spec, &source, &runner).unwrap().criterion, &runner);

    let pick_interior_value = |(k, &[low, high]): (usize, &[f64; 2])| {
        let default_value = 0.4 - 0.3 * (k as f64 / 3.0).fract() - 0.01 * k as f64;
        if high - low < 3.0 { low + default_value * (high - low) } else { default_value.clamp(low + 0.1, high - 0.1) }
    };
    let point: Vec<f64> = parameterization.coordinates.bounds.iter().enumerate().map(pick_interior_value).collect();
    let at = evaluator.evaluate(point.clone()).unwrap();
    assert!(at.value.is_finite(), "{}", spec.activation);
    for k in 0..point.len() {
        let direction = Vec::from_iter((0..point.len()).map(|l| f64::from(l == k)));
        let [before, after] = [-STEP, STEP].map(|step| add_scaled(&point, step, &direction));
        let value = |point: &Vec<f64>| evaluator.evaluate(point.clone()).unwrap().value;
        let slope = (value(&after) - value(&before)) / (2.0 * STEP);
        assert!(
            (at.gradient[k] - slope).abs() < 1e-6 * (1.0 + slope.abs() + at.value),
            "{} {} {k}: got {}, expected {slope}",
            spec.activation,
            spec.loss,
            at.gradient[k]
        );

        if spec.loss == Loss::Squared && !spec.learns_links() {
            let [before, after] =
                [before, after].map(|point| evaluator.predictor(&point).compute_outputs(table.matrix()));
            let squares = (0..before.len()).map(|i| weights[i] * (after[i] - before[i]).powi(2));
            let curvature = squares.sum::<f64>() / (2.0 * STEP).powi(2) / weights.iter().sum::<f64>();
            assert_close(&[at.curvature()[(k, k)]], &[curvature], 1e-6 * (1.0 + curvature));
        }
    }
}

const LOSSES: [Loss; 4] = [Loss::Squared, Loss::Huber, Loss::Poisson, Loss::Binomial];

#[test]
fn named_curve_derivatives_match_finite_differences() {
    for (curve, loss) in CURVES.iter().flat_map(|curve| LOSSES.map(|loss| (curve, loss))) {
        // These must have their top above their bottom.
        let settings: &[&str] =
            if curve.has_non_negative_scale && curve.name != "psychometric" { &["bottom=-0.1"] } else { &[] };
        check_derivatives(&Spec { loss, ..parse_spec_with_settings(curve.name, settings) }, 1);
    }
}

#[test]
fn constrained_sum_derivatives_match_finite_differences() {
    for loss in LOSSES {
        let build_spec =
            |formula: &str, settings: &[&str]| Spec { loss, ..parse_spec_with_settings(formula, settings) };
        check_derivatives(
            &build_spec("voigt; voigt; line; decay", &["sigma_2=sigma_1", "center_1=0:3", "rate_4=0.3"]),
            1,
        );
        check_derivatives(&build_spec("swish(b); sigmoid(z)^nu; identity", &["b=0.1:10", "nu=free", "x0_2=x1_1"]), 3);
        check_derivatives(&Spec { linear: vec!["x1".into()], ..build_spec("hill", &["bottom=-0.1"]) }, 2);
    }
}

#[test]
fn learned_link_derivatives_match_finite_differences() {
    for loss in LOSSES {
        for constraint in [Constraint::Free, Constraint::Monotone, Constraint::Convex, Constraint::Concave] {
            let formula = format!("{}; spline", constraint.name());
            check_derivatives(&Spec { loss, linear: vec!["x2".into()], ..parse_spec_with_settings(&formula, &[]) }, 3);
        }
        check_derivatives(&Spec { loss, ..parse_spec_with_settings("gaussian; spline", &[]) }, 1);
    }
}

#[test]
fn coordinates_round_trip_through_natural_parameters() {
    let table = Table::from_curve(linspace(1e3, 2e3, 20), f64::sqrt);
    let data = table.data();
    for curve in &CURVES {
        let form = Form::new(&parse_spec_with_settings(curve.name, &[]), &data.source().column_names()).unwrap();
        let standardization = Standardization::new(&form.layout, &data.source(), &Runner::default()).unwrap();
        let parameterization = Parameterization::new(form, standardization);
        let point = Vec::from_iter(
            (0..parameterization.coordinates.all.len())
                .map(|k| parameterization.coordinates.bounds[k][1].min(0.9) / 2.0),
        );
        assert_close(&parameterization.to_point(&parameterization.to_natural(&point)), &point, 1e-9);
    }
}
