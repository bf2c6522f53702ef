//! On random formulas, the sections of an analysis agree with one another, with `simulate`, and with direct quadrature.

use std::f64::consts::TAU;

use oneuron::theory::{Analysis, Method, Start, Training};
use oneuron::{Activation, AnalysisOptions, Runner, SimulationOptions};

use crate::support::{TestRng, assert_close};

/// A swish of random sharpness, plus a sinusoid and an even term of random magnitudes.
fn generate_formula(rng: &mut TestRng) -> String {
    let mut sample_log_uniform = |low: f64, high: f64| rng.uniform(low.ln(), high.ln()).exp();
    let [sharpness, shift, frequency] =
        [sample_log_uniform(0.5, 60.0), sample_log_uniform(0.5, 2.0).ln(), sample_log_uniform(1.0, 7.0)];
    let [swish, sine, even] =
        [sample_log_uniform(1e-3, 1.0), sample_log_uniform(1e-2, 1.0), sample_log_uniform(1e-6, 1.0)];
    format!(
        "{swish:.3e}*swish({sharpness:.3}, z + {shift:.3}) + {sine:.3e}*sin({frequency:.3}*z) + {even:.3e}*hermite(2)"
    )
}

/// E[f(z, σ(β·z), σ(z))], by the trapezoidal rule, which is exact to rounding for a smooth σ.
fn compute_expectation(activation: &Activation, beta: f64, f: impl Fn(f64, f64, f64) -> f64) -> f64 {
    const STEP: f64 = 1e-3;
    let z: Vec<f64> = (-10_000..=10_000).map(|k| f64::from(k) * STEP).collect();
    let students = activation.values(&z.iter().map(|z| beta * z).collect::<Vec<_>>());
    let teachers = activation.values(&z);
    (0..z.len()).map(|i| f(z[i], students[i], teachers[i]) * (-0.5 * z[i] * z[i]).exp() * STEP / TAU.sqrt()).sum()
}

fn compute_risk(activation: &Activation, beta: f64) -> f64 {
    compute_expectation(activation, beta, |_, student, teacher| 0.5 * (student - teacher).powi(2))
}

fn check_against_sums(analysis: &Analysis) {
    let activation = &analysis.activation;
    let first = compute_expectation(activation, 1.0, |z, _, value| z * value);
    assert_close(&[analysis.hermite[1]], &[first], analysis.hermite_error + 1e-13);
    assert_close(&[analysis.norm2], &[compute_expectation(activation, 1.0, |_, _, value| value * value)], 1e-12);
    for (&beta, &actual) in analysis.line.beta.iter().zip(&analysis.line.risk).step_by(25) {
        assert_close(&[actual], &[compute_risk(activation, beta)], 1e-11);
    }
    assert_close(&analysis.sphere.risk[..1], &[compute_risk(activation, -1.0)], 1e-10);
    for minimum in analysis.plane.bad_minima.iter().filter(|minimum| minimum.overlap.abs() == 1.0) {
        let [before, at, after] =
            [-1e-4, 0.0, 1e-4].map(|gap| compute_risk(activation, minimum.norm * minimum.overlap + gap));
        assert!(at < before && at < after);
        assert_close(&[minimum.risk], &[at], 1e-11);
    }
}

/// The overlap and the norm at which a flow ends.
fn simulate_final_state(activation: &Activation, training: Training) -> [f64; 2] {
    let options = SimulationOptions { training, points: 2, ..SimulationOptions::default() };
    let student = oneuron::simulate(activation, &options, &Runner::default()).unwrap().student;
    [student.overlap[1], student.norm[1]]
}

fn check_against_flows(analysis: &Analysis) {
    let long_run = Training { method: Some(Method::Flow), time: Some(1e8), ..Training::default() };
    let [overlap, norm] =
        simulate_final_state(&analysis.activation, Training { start: Some(Start::Zero), ..long_run.clone() });
    assert_close(&[overlap * norm], analysis.line.end.as_slice(), 1e-4);
    assert_eq!(analysis.line.converges, analysis.line.end == Some(1.0));

    for minimum in analysis.plane.bad_minima.iter().take(2) {
        let near_minimum = Training {
            start: Some(Start::Sphere),
            overlap: Some(0.9999 * minimum.overlap),
            norm: Some(minimum.norm),
            ..long_run.clone()
        };
        assert_close(&simulate_final_state(&analysis.activation, near_minimum), &[minimum.overlap, minimum.norm], 1e-3);
    }
    assert_eq!(analysis.sphere.bad_minima.is_empty(), analysis.sphere.failure_probability == 0.0);
    for &minimum in &analysis.sphere.bad_minima {
        let near_minimum =
            Training { method: Some(Method::SphereFlow), overlap: Some(0.9999 * minimum), ..long_run.clone() };
        assert_close(&simulate_final_state(&analysis.activation, near_minimum), &[minimum, 1.0], 1e-3);
    }
}

#[test]
fn random_formulas_have_coherent_analyses() {
    let mut rng = TestRng::new(0);
    for _ in 0..12 {
        let formula = generate_formula(&mut rng);
        println!("{formula}");
        let analysis =
            oneuron::analyze(&formula.parse().unwrap(), &AnalysisOptions::default(), &Runner::default()).unwrap();
        check_against_sums(&analysis);
        check_against_flows(&analysis);
    }
}
