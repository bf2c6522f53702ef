//! The analysis against 40-digit reference values and closed forms.

use std::f64::consts::PI;

use oneuron::theory::{Analysis, CriticalKind, InputBounds, Section, Truth, vary};
use oneuron::{AnalysisOptions, Runner};
use serde_json::Value;

use crate::support::assert_close;

fn analyze_with(formula: &str, options: AnalysisOptions) -> oneuron::Result<Analysis> {
    oneuron::analyze(&formula.parse()?, &options, &Runner::default())
}

fn analyze(formula: &str) -> Analysis {
    analyze_with(formula, AnalysisOptions::default()).unwrap()
}

fn get_truth(analysis: &Analysis, name: &str) -> Truth {
    analysis.conditions.iter().find(|condition| condition.name == name).unwrap().truth
}

fn flatten_numbers(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .map_or_else(|| value.as_f64().into_iter().collect(), |list| list.iter().flat_map(flatten_numbers).collect())
}

#[test]
fn analysis_matches_reference_values_from_the_formula_alone() {
    let reference: Value = serde_json::from_str(include_str!("../../../../data/theory.json")).unwrap();
    let entries: Vec<_> = reference.as_object().unwrap().iter().filter(|(name, _)| *name != "_about").collect();
    assert_eq!(entries.len(), 17);
    for (formula, expected) in entries {
        let actual = serde_json::to_value(analyze(formula)).unwrap();
        let check = |actual_key: &str, expected_key: &str, tolerance| {
            println!("{formula}: {expected_key}");
            assert_close(&flatten_numbers(&actual[actual_key]), &flatten_numbers(&expected[expected_key]), tolerance);
        };
        ["hermite", "norm2", "information_exponent"].iter().for_each(|key| check(key, key, 1e-12));
        check("q1", "q1", 1e-10);
        check("q_delta", "q_half", 1e-10);
        check("success_probability", "success_probability_d100", 1e-10);
        for key in ["line_rate", "line_bad_minima", "sphere_bad_minima", "zeta2", "lambda_half_pi"] {
            check(key, key, 1e-8);
        }
        for (grid_key, curve) in [("beta", "line_risk"), ("overlap", "sphere_f")] {
            for (coordinate, value) in expected[curve].as_object().unwrap() {
                let matches_coordinate = |at: &f64| (at - coordinate.parse::<f64>().unwrap()).abs() < 1e-12;
                let i = flatten_numbers(&actual[grid_key]).iter().position(matches_coordinate).unwrap();
                assert_close(&flatten_numbers(&actual[curve][i]), &flatten_numbers(value), 1e-10);
            }
        }
    }
}

#[test]
fn zero_start_fails_just_past_the_bifurcation() {
    for (frequency, converges) in [(1.97, true), (1.9806, true), (1.9807, false), (1.99, false)] {
        assert_eq!(analyze(&format!("sin({frequency}*z)")).line.converges, converges, "{frequency}");
    }
}

#[test]
fn zero_start_converges_to_the_predicted_limit() {
    for never_moves in ["square", "abs", "hermite(2) + hermite(3)", "min(1, max(z - 1, 0))"] {
        assert_eq!(analyze(never_moves).line.end, Some(0.0), "{never_moves}");
    }
    let backwards = analyze("z - z^3/2").line;
    assert_close(&[backwards.end.unwrap(), backwards.end_risk.unwrap()], &[-0.2235, 0.810], 5e-4);
    assert_close(&[analyze("sigmoid").line.monotone_rate.unwrap()], &[0.0106], 5e-5);
    assert_close(&[analyze("silu").line.gated_rate.unwrap()], &[0.0436], 5e-5);
}

#[test]
fn an_off_centre_kink_has_its_closed_form_spectrum() {
    for kink in [-1.7, 0.37, 2.9_f64] {
        let (density, tail) = ((-0.5 * kink * kink).exp() / (2.0 * PI).sqrt(), 0.5 * libm::erfc(kink / 2_f64.sqrt()));
        // σ″ is a point mass at the kink, so σ̂ₖ = φ(κ)·Heₖ₋₂(κ)/√k! from k = 2.
        let (mut expected, mut he, mut factorial) = (vec![density - kink * tail, tail], [0.0, 1.0], 1.0);
        for k in (2..=20).map(f64::from) {
            factorial *= k;
            expected.push(density * he[1] / factorial.sqrt());
            he = [he[1], kink * he[1] - (k - 2.0) * he[0]];
        }
        assert_close(&analyze(&format!("relu(z - ({kink}))")).hermite, &expected, 1e-13);
    }
}

#[test]
fn a_narrow_bump_is_not_missed() {
    for (sharpness, centre) in [(50.0, 1.0), (1e4, 0.613), (1e7, -2.2_f64)] {
        let mean = |a: f64| (-a * centre * centre / (1.0 + 2.0 * a)).exp() / (1.0 + 2.0 * a).sqrt();
        let first = mean(sharpness) * centre * 2.0 * sharpness / (1.0 + 2.0 * sharpness);
        let actual = analyze(&format!("exp(-{sharpness}*(z - ({centre}))^2)"));
        assert_close(
            &[actual.hermite[0], actual.hermite[1], actual.norm2],
            &[mean(sharpness), first, mean(2.0 * sharpness)],
            1e-13,
        );
    }
}

#[test]
fn high_information_exponents_stall_or_are_slow() {
    let (third, fourth) = (analyze("z^3 - 3*z"), analyze("z^4 - 6*z^2"));
    assert_eq!((third.information_exponent, third.sphere.success_probability), (3, 0.5));
    assert!(third.sphere.bad_minima.is_empty());
    assert!(third.sphere.critical_points.iter().any(|it| it.kind == CriticalKind::Stall && it.overlap == 0.0));
    assert_eq!((fourth.information_exponent, fourth.sphere.success_probability), (4, 1.0));
    // For f = 6a³, the time is ∫ da/(18a²·(1 − a²)).
    let time = |a: f64| (a.atanh() - a.recip()) / 18.0;
    assert_close(&[third.sphere.time_to_overlap], &[time(0.9) - time(0.1)], 1e-9);
}

#[test]
fn certain_but_slow_convergence_is_reported_as_hard() {
    let (fast, slow) = (analyze("sin(z)"), analyze("sin(4*z)"));
    assert_close(&[fast.sphere.time_from_equator.unwrap()], &[3.37], 0.005);
    assert_close(&[slow.sphere.time_from_equator.unwrap()], &[55079.0], 0.5);
    assert!(fast.verdicts.sphere.starts_with("Converges") && slow.verdicts.sphere.starts_with("Hard"));
}

#[test]
fn the_corrections_to_the_paper_are_reported() {
    for formula in ["silu", "gelu"] {
        assert_eq!(get_truth(&analyze(formula), "Proposition 3.1"), Truth::Fails);
    }
    let relu = analyze("relu");
    assert_eq!((relu.sphere.q1, get_truth(&relu, "Assumption 3")), (0.0, Truth::Fails));
    assert_ne!(get_truth(&relu, "Equation 12"), Truth::Holds);
    assert_close(&[analyze("tanh").general.lambda_repaired.unwrap()], &[8.02e-6], 5e-9);
    let rates = ["relu", "gelu", "mish", "tanh"].map(|formula| analyze(formula).general.ball_rate);
    assert_close(&rates, &[0.25, 0.25, 0.33825, 0.02709], 1e-5);
    let small = analyze_with("silu", AnalysisOptions { eta: Some(0.005), ..Default::default() }).unwrap();
    assert_close(&[small.general.start_probability], &[0.402], 5e-4);
    let swish = analyze_with("swish(4)", AnalysisOptions { dim: 2, ..Default::default() }).unwrap();
    assert_close(&[swish.sphere.failure_probability], &[0.993658_f64.acos() / PI], 1e-5);
}

#[test]
fn given_input_bounds_enter_the_printed_formula() {
    let inputs = Some(InputBounds { alpha: 1.5, beta: 0.08, tau: 2.0 });
    let general = analyze_with("leaky_relu(0.2)", AnalysisOptions { inputs, ..Default::default() }).unwrap().general;
    let expected = 0.08 * 1.5_f64.powi(4) * (PI / 8.0).sin().powi(3) / (8.0 * 2_f64.sqrt());
    assert_close(&[general.lambda_half_pi.unwrap()], &[expected], 1e-14);
}

#[test]
fn a_teacher_norm_dilates_the_activation_at_any_order() {
    let actual =
        analyze_with("sin(z)", AnalysisOptions { teacher_norm: 6.0, order: 120, ..Default::default() }).unwrap();
    let compute_magnitude = |k: f64| (k * 6_f64.ln() - 18.0 - 0.5 * libm::lgamma(k + 1.0)).exp();
    let expected: Vec<f64> = (0..=120).map(|k| [0.0, 1.0, 0.0, -1.0][k % 4] * compute_magnitude(k as f64)).collect();
    assert_close(&actual.hermite, &expected, 1e-12);
}

#[test]
fn unsupported_activations_are_rejected_with_the_reason() {
    for (formula, reason) in
        [("1/(z - 0.3)", "pole"), ("exp(z^2)", "finite"), ("sqrt(z)", "ends"), ("max(z, z + 1) - z", "no variation")]
    {
        let message = analyze_with(formula, AnalysisOptions::default()).unwrap_err().to_string();
        assert!(message.contains(reason), "{formula}: {message}");
    }
}

#[test]
fn local_minima_off_the_sphere_are_roots_of_the_gradient() {
    let norms = [("sin(2*z)", 0.198178), ("z+0.3*sin(10*z)", 0.1239), ("z+sin(3*z)", 0.3919), ("sin(1.985*z)", 0.2187)];
    for (formula, norm) in norms {
        let minimum_norms: Vec<f64> = analyze(formula).plane.bad_minima.iter().map(|minimum| minimum.norm).collect();
        assert_close(&minimum_norms, &[norm], 6e-5);
    }
}

#[test]
fn high_curvature_preserves_the_sign_of_q() {
    for (formula, q) in [("swish(100)", -0.000856128), ("swish(200)", -0.000429), ("gelu(50*z)/50", -0.001124)] {
        assert_close(&[analyze(formula).sphere.q1], &[q], 5e-7);
    }
}

#[test]
fn the_typical_time_is_the_median_over_starts() {
    let sphere = analyze("z*cos(1.001*z)").sphere;
    assert_close(&[sphere.median_time], &[1510.0], 1.0);
    assert!(sphere.time_90 > 1.5 * sphere.median_time);
}

#[test]
fn exponent_below_resolution_is_flagged() {
    for (formula, exponent) in [("sin(9*z)", 1), ("cos(10*z)", 2)] {
        let analysis = analyze(formula);
        assert_eq!((analysis.information_exponent, analysis.exponent_is_resolved), (exponent, false));
    }
}

#[test]
fn tiny_odd_part_halves_the_success_probability() {
    assert_close(&[analyze("hermite(2) + 1e-6*z").sphere.success_probability], &[0.5], 1e-6);
}

#[test]
fn a_slope_that_touches_zero_has_its_constant() {
    assert_close(&[analyze("z + sin(z)^2").general.lambda_half_pi.unwrap()], &[0.00139773], 1e-8);
}

#[test]
fn monotone_activation_always_descends_towards_the_teacher() {
    for formula in ["relu(z)^2", "z^3"] {
        assert!(analyze(formula).verdicts.small_start.contains("always points towards the teacher"));
    }
}

#[test]
fn infeasible_input_bounds_are_rejected() {
    let inputs = Some(InputBounds { alpha: 10.0, beta: 1.0, tau: 1.0 });
    let error = analyze_with("silu", AnalysisOptions { inputs, ..AnalysisOptions::default() }).unwrap_err();
    assert!(error.to_string().contains("no inputs have these bounds"));
}

#[test]
fn a_jump_has_the_arcsine_law() {
    let sphere = analyze("sign").sphere;
    let expected: Vec<f64> = sphere.overlap.iter().map(|a| 1.0 - 2.0 / PI * a.asin()).collect();
    assert_close(&sphere.risk, &expected, 1e-9);
}

#[test]
fn a_linear_student_learns_the_first_coefficient_of_another_teacher() {
    let teacher = Some("relu".parse().unwrap());
    let best =
        analyze_with("z", AnalysisOptions { teacher, ..AnalysisOptions::default() }).unwrap().plane.best.unwrap();
    assert_close(&[best.norm, best.overlap, best.risk], &[0.5, 1.0, 0.125], 1e-9);
}

#[test]
fn vary_finds_where_swish_gains_a_local_minimum() {
    let range = "b=3:4".parse().unwrap();
    let changes = vary("swish(b)", &range, &AnalysisOptions::default(), &Runner::default()).unwrap().changes;
    assert_eq!((changes.len(), changes[0].verdict.section), (1, Section::Sphere));
    assert_close(&[changes[0].at], &[3.41264], 1e-5);
}
