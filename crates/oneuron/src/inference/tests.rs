//! Tests standard errors against closed forms, and intervals against their nominal coverage.

use super::Errors;
use crate::diagnostics::Finding;
use crate::infer;
use crate::math::vector::{dot, linspace, scale_vector, sum};
use crate::model::{Free, Loss};
use crate::testing::{Table, TestRng, assert_close, fit, parse_spec};
use crate::{Data, Fit, Runner, Spec};

fn fit_and_infer(data: &Data, spec: &Spec, errors: Errors) -> Fit {
    let mut result = fit(data, spec);
    infer(&mut result, data, errors, 0.95, &Runner::default()).unwrap();
    result
}

fn get_standard_errors(fit: &Fit) -> Vec<f64> {
    fit.inference.as_ref().unwrap().parameters.iter().map(|parameter| parameter.stderr.unwrap()).collect()
}

fn build_poisson_spec() -> Spec {
    Spec { loss: Loss::Poisson, free: Free { intercept: true, ..Free::NONE }, ..parse_spec("exp(z)") }
}

/// For a line through the origin, the variance of the slope is φ/Σwx².
#[test]
fn sigma_fixes_the_dispersion_and_weights_estimate_it() {
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(linspace(1.0, 8.0, 8), |x| 3.0 * x + 0.05 * rng.normal());
    let sigma = [0.1, 0.05, 0.1, 0.05].repeat(2);
    let weights = [100.0, 400.0].repeat(4);
    let information = dot(&weights, &table.x.iter().map(|x| x * x).collect::<Vec<_>>());
    let line = Spec { free: Free::NONE, ..parse_spec("identity") };

    let absolute = fit_and_infer(&table.data().with_sigma(&sigma).unwrap(), &line, Errors::Classical);
    assert_close(&get_standard_errors(&absolute), &[information.recip().sqrt()], 1e-12);
    let relative = fit_and_infer(&table.data().with_weights(&weights).unwrap(), &line, Errors::Classical);
    assert_close(&get_standard_errors(&relative), &[(relative.rss / 7.0 / information).sqrt()], 1e-12);
}

#[test]
fn log_rate_stderr_is_the_inverse_square_root_of_the_count() {
    let table = Table { x: vec![0.0, 0.0, 1.0, 1.0], y: vec![3.0, 9.0, 20.0, 10.0] };
    let data = table.data().with_exposure(&[1.0, 5.0, 2.0, 1.0]).unwrap();
    let result = fit_and_infer(&data, &build_poisson_spec(), Errors::Classical);
    assert_close(&get_standard_errors(&result), &[1.0 / 12.0 + 1.0 / 30.0, 1.0 / 12.0].map(f64::sqrt), 1e-8);
}

#[test]
fn bands_do_not_depend_on_the_unit_of_the_weights() {
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(linspace(-2.0, 2.0, 30), |x| x.tanh() + 0.1 * rng.normal());
    let [unscaled, rescaled] = [1.0, 1e8].map(|unit| {
        let weights = scale_vector(unit, &[1.0, 2.0, 5.0].repeat(10));
        let result =
            fit_and_infer(&table.data().with_weights(&weights).unwrap(), &parse_spec("tanh"), Errors::Classical);
        result.model.bands(table.matrix(), 0.9, &Runner::default()).unwrap()[3].values()
    });
    assert_close(&unscaled, &rescaled, 1e-7);
}

#[test]
fn intervals_cover_when_counts_are_overdispersed() {
    let covers = |&seed: &u64| {
        let negative_binomial = |rng: &mut TestRng, x: &[f64]| {
            let mean = -rng.uniform().ln() * (2.0 + 0.7 * x[0]).exp();
            rng.poisson(mean)
        };
        let table = TestRng::new(seed).generate_table([200, 1], TestRng::normal, negative_binomial);
        let result = fit_and_infer(&table.data(), &build_poisson_spec(), Errors::Classical);
        assert!(result.findings.iter().any(|finding| matches!(finding, Finding::Overdispersed { .. })));
        let slope = &result.inference.unwrap().parameters[0];
        (slope.low.unwrap()..slope.high.unwrap()).contains(&0.7)
    };
    assert!((0..200).filter(covers).count() >= 176);
}

#[test]
fn the_bootstrap_agrees_with_the_sandwich_where_both_hold() {
    let heteroscedastic = |rng: &mut TestRng, x: &[f64]| sum(x).tanh() + 0.1 * x[0].abs() * rng.normal();
    let table = TestRng::new(0).generate_table([400, 2], TestRng::normal, heteroscedastic);
    let [sandwich, bootstrap] = [Errors::Sandwich, Errors::Bootstrap]
        .map(|errors| get_standard_errors(&fit_and_infer(&table.data(), &parse_spec("tanh"), errors)));
    let ratios: Vec<f64> = sandwich.iter().zip(bootstrap).map(|(sandwich, bootstrap)| bootstrap / sandwich).collect();
    assert_close(&ratios, &[1.0; 5], 0.2);
}
