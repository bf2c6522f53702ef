//! Names and formulas: values, derivatives, shapes and parse errors.

use std::f64::consts::{PI, SQRT_2};

use oneuron::formula::BreakKind;
use oneuron::{Activation, Error};

use crate::support::{TestRng, assert_close, silu};

fn parse_activation(formula: &str) -> Activation {
    formula.parse().unwrap()
}

type Reference = (&'static str, fn(f64) -> f64);

const REFERENCES: [Reference; 25] = [
    ("identity", |z| z),
    ("relu", |z| z.max(0.0)),
    ("leaky_relu(0.2)", |z| z.max(0.2 * z)),
    ("elu", |z| if z > 0.0 { z } else { z.exp_m1() }),
    ("softplus", |z| z.exp().ln_1p()),
    ("sigmoid", |z| 1.0 / (1.0 + (-z).exp())),
    ("tanh", f64::tanh),
    ("silu", silu),
    ("swish(4)", |z| silu(4.0 * z) / 4.0),
    ("gelu", |z| 0.5 * z * libm::erfc(-z / SQRT_2)),
    ("gelu_tanh", |z| 0.5 * z * (1.0 + ((2.0 / PI).sqrt() * (z + 0.044715 * z.powi(3))).tanh())),
    ("mish", |z| z * z.exp().ln_1p().tanh()),
    ("hardswish", |z| z * (z + 3.0).clamp(0.0, 6.0) / 6.0),
    ("abs", f64::abs),
    ("square", |z| z * z),
    ("silu(2*z) - 0.1*z", |z| silu(2.0 * z) - 0.1 * z),
    ("exp(-z^2)", |z| (-z * z).exp()),
    ("-2**2*z + 2^-z", |z| -4.0 * z + (-z).exp2()),
    ("2^3^2/z/4", |z| 128.0 / z),
    ("hermite(2)+hermite(3)", |z| (z * z - 1.0) / SQRT_2 + (z.powi(3) - 3.0 * z) / 6_f64.sqrt()),
    ("min(1, max(z - 1, 0))", |z| (z - 1.0).clamp(0.0, 1.0)),
    ("sqrt(1 + z^2)*cos(pi*z)", |z| z.hypot(1.0) * (PI * z).cos()),
    ("erf(z) - log(2 + sin(z))", |z| libm::erf(z) - (2.0 + z.sin()).ln()),
    ("abs(z)^1.5", |z| z.abs().powf(1.5)),
    ("exp(z)/(1 + exp(z))", |z| z.exp() / (1.0 + z.exp())),
];

#[test]
fn activations_match_references_and_finite_differences() {
    let mut rng = TestRng::new(1);
    for (formula, reference) in REFERENCES {
        let activation = parse_activation(formula);
        for z in (0..200).map(|_| rng.uniform(-6.0, 6.0)).filter(|z| z.abs() > 0.05) {
            let [below, at, above] = [z - 1e-6, z, z + 1e-6].map(|z| activation.jet(z));
            assert!((at[0] - reference(z)).abs() < 1e-13 * (1.0 + at[0].abs()), "{formula} at {z}");
            for k in 0..2 {
                let difference = (above[k] - below[k]) / 2e-6;
                assert!((at[k + 1] - difference).abs() < 1e-6 * (1.0 + difference.abs()), "{formula} at {z}");
            }
        }
    }
}

#[test]
fn extreme_arguments_stay_finite_and_accurate() {
    for (name, _) in &REFERENCES[..15] {
        assert!(
            [-1e100, -800.0, 800.0, 1e100].iter().flat_map(|&z| parse_activation(name).jet(z)).all(f64::is_finite),
            "{name}"
        );
    }
    for formula in ["softplus", "log(1 + exp(z))", "silu", "z/(1 + exp(-z))", "gelu", "mish"] {
        assert_eq!(
            [parse_activation(formula).jet(800.0), parse_activation(formula).jet(-800.0)],
            [[800.0, 1.0, 0.0], [0.0; 3]],
            "{formula}"
        );
    }
    assert_close(&[parse_activation("silu").jet(-600.0)[0] / (-600.0 * (-600_f64).exp())], &[1.0], 1e-14);
    assert_close(&[parse_activation("softplus").jet(-600.0)[0] / (-600_f64).exp()], &[1.0], 1e-14);
}

#[test]
fn shapes_come_from_the_formula() {
    assert_eq!(parse_activation("hardswish").shape().kinks(), [-3.0, 3.0]);
    assert_eq!(parse_activation("elu").shape().kinks(), [0.0; 0]);
    assert_close(&parse_activation("abs(z^2 - 2)").shape().kinks(), &[-SQRT_2, SQRT_2], 1e-14);
    assert_close(&parse_activation("silu").shape().turning_points, &[-1.278464542761074], 1e-12);
    assert_eq!(parse_activation("sqrt(z - 2)").shape().domain, [[2.0, f64::INFINITY]]);
    assert_eq!(parse_activation("exp(-z)/z").shape().breaks[0].kind, BreakKind::Pole);
    assert_close(&parse_activation("sin(z)/z").jet(0.0), &[1.0, 0.0, -1.0 / 3.0], 1e-5);
    let is_benign = |formula| parse_activation(formula).shape().benign;
    assert!(
        ["silu", "gelu", "relu", "tanh"].into_iter().all(is_benign)
            && !["z^2", "abs", "sin(z)"].into_iter().any(is_benign)
    );
}

#[test]
fn parse_error_reports_its_span() {
    let cases = [
        ("2*slu(z)", 2..5, "did you mean `silu`"),
        ("exp(-x^2)", 5..6, "the variable is `z`"),
        ("sin(z", 5..5, "`)`"),
        ("2z", 1..2, "an operator"),
        ("z + * 2", 4..5, "found `*`"),
        ("hermite(1.5)", 0..7, "whole degree"),
        ("3 + pi", 0..6, "does not depend"),
    ];
    for (formula, span, fragment) in cases {
        let Err(Error::Formula(error)) = formula.parse::<Activation>() else { panic!("{formula} was accepted") };
        assert!(error.span == span && error.problem.contains(fragment), "{error:?}");
    }
    for nested in ["(".repeat(900) + "z" + &")".repeat(900), "-".repeat(1900) + "z", "z+".repeat(5000) + "z"] {
        assert!(nested.parse::<Activation>().unwrap_err().to_string().contains("at most"));
    }
}

#[test]
fn random_text_parses_or_reports_a_valid_span() {
    let tokens =
        ["z", "z", "(", ")", "+", "-", "*", "/", "^", ",", "2", "0", "1e308", "exp(", "max(", "log(", "é", " "];
    let (mut rng, mut accepted) = (TestRng::new(2), 0);
    for length in (0..20_000).map(|k| 1 + k % 9) {
        let text: String = (0..length).map(|_| tokens[rng.uniform(0.0, 18.0) as usize]).collect();
        match text.parse::<Activation>() {
            Ok(activation) => accepted += activation.shape().domain.len().min(1),
            Err(Error::Formula(error)) => assert!(error.formula.get(error.span.clone()).is_some(), "{error:?}"),
            Err(other) => panic!("{text}: {other}"),
        }
    }
    assert!(accepted > 100);
}
