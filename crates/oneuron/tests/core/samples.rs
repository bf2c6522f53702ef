//! The rows that a link needs: in theory, for SGD, and for the fitter.

use oneuron::diagnostics::Finding;
use oneuron::model::Free;
use oneuron::theory::{Method, Samples, Sweep, Training};
use oneuron::{AnalysisOptions, Runner, SweepOptions};
use serde_json::Value;

use crate::support::{TestRng, assert_close, dot, fit};

fn analyze_samples(formula: &str, noise: f64, overlap: f64) -> Samples {
    let options = AnalysisOptions { noise, overlap, ..AnalysisOptions::default() };
    oneuron::analyze(&formula.parse().unwrap(), &options, &Runner::default()).unwrap().samples
}

fn run_sweep(formula: &str, method: Method, options: SweepOptions) -> Sweep {
    let training = Training { method: Some(method), ..options.training.clone() };
    oneuron::sweep(&[formula.parse().unwrap()], &SweepOptions { training, ..options }, &Runner::default()).unwrap()
}

#[test]
fn thresholds_match_reference_values() {
    let reference: Value = serde_json::from_str(include_str!("../../../../data/thresholds.json")).unwrap();
    for (formula, expected) in reference.as_object().unwrap() {
        let check = |actual: Option<f64>, expected: &Value| {
            let expected = expected.as_f64();
            println!("{formula}: {actual:?}, expected {expected:?}");
            assert_close(actual.as_slice(), expected.as_slice(), 1e-3 * expected.unwrap_or(0.0));
        };
        let exact = analyze_samples(formula, 0.0, 0.9);
        check(exact.generative_exponent.map(|k| k as f64), &expected["generative_exponent"]);
        check(exact.lambda2, &expected["lambda2"]);
        check(exact.weak_recovery_ratio, &expected["weak_recovery_ratio"]);
        check(exact.recovery_ratio, &expected["recovery_ratio"]);
        for overlap in [0.9, 0.99] {
            let noisy = analyze_samples(formula, 0.1, overlap);
            check(noisy.weak_recovery_ratio, &expected["noise_0.1"]["weak_recovery_ratio"]);
            check(noisy.ratio_for_overlap, &expected["noise_0.1"][format!("ratio_for_overlap_{overlap}")]);
        }
    }
}

#[test]
fn approximated_constant_interval_is_uninformative() {
    let ramp = oneuron::Activation::approximating(|z| Ok(z.iter().map(|z| (z - 0.3).max(0.0)).collect())).unwrap();
    // The reciprocal of the probability that z > 0.3.
    assert_close(analyze_samples(ramp.formula(), 0.0, 0.9).recovery_ratio.as_slice(), &[1.0 / 0.3820886], 1e-3);
}

#[test]
fn sgd_needs_rows_in_proportion_to_d_for_exponent_one() {
    let options = SweepOptions { dims: vec![25, 50, 100], half: true, trials: 30, ..SweepOptions::default() };
    let halves = &run_sweep("silu", Method::SphereSgd, options).halves[0];
    assert_close(&[halves.exponent.unwrap().estimate], &[1.0], 0.25);
}

#[test]
fn the_fitter_succeeds_soon_after_the_threshold() {
    let options =
        SweepOptions { dims: vec![30], ratios: vec![1.8], trials: 10, each_trial: true, ..SweepOptions::default() };
    let result = run_sweep("z^2", Method::Fit, options);
    assert_eq!((result.cells[0].successes, result.trials.len()), (10, 10));
    assert_close(result.cells[0].threshold.as_slice(), &[1.1285], 2e-3);
}

#[test]
fn wrong_fit_on_too_few_rows_is_doubtful_and_reports_required_rows() {
    let links: [fn(f64) -> f64; 2] = [f64::abs, |z| (z * z * z - 3.0 * z) / 6_f64.sqrt()];
    let mut reported_count = 0;
    for (formula, link) in ["abs", "hermite(3)"].into_iter().zip(links) {
        for seed in 0..15 {
            let mut rng = TestRng::new(seed);
            let weights: Vec<f64> = (0..40).map(|_| rng.normal() / 40_f64.sqrt()).collect();
            let rows = rng.generate_rows(48, 40);
            let problem = rng.generate_targets(rows, 0.0, |row| link(dot(row, &weights)));
            let fitted = fit(&problem.data(), formula, Free::NONE);
            let is_recovered = (dot(&fitted.model.coef, &weights).abs() / dot(&weights, &weights) - 1.0).abs() < 1e-3;
            assert_eq!(fitted.status.is_trusted(), is_recovered, "{formula}, seed {seed}");
            let needs_more = |finding: &Finding| matches!(finding, Finding::BelowThreshold { needed: Some(49..), .. });
            reported_count += usize::from(fitted.findings.iter().any(needs_more));
        }
    }
    assert!(reported_count >= 5, "{reported_count}");
}

#[test]
fn gaps_on_a_ball_scale_as_inverse_sqrt_of_row_count() {
    let options = SweepOptions {
        dims: vec![10, 20],
        ratios: vec![16.0, 64.0, 256.0],
        trials: 4,
        ball: Some(0.5),
        ..SweepOptions::default()
    };
    let ball = &run_sweep("z", Method::Gd, options).balls[0];
    // For a linear neuron, R = |w − w*|²/2.
    assert_close(&[ball.lipschitz.risk, ball.lipschitz.gradient], &[0.5, 1.0], 1e-4);
    assert_close(&ball.gradient_exponents.map(|exponent| exponent.unwrap().estimate), &[-0.5, 0.5], 0.25);
}
