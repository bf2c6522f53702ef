//! Simulations against the theory.

use std::sync::atomic::{AtomicBool, Ordering};

use oneuron::fit::Solver;
use oneuron::model::Free;
use oneuron::runner::Monitor;
use oneuron::theory::{Inputs, Method, Simulation, Start, Sweep, Training};
use oneuron::{Options, Outcome, Recipe, Runner, SimulationOptions, SweepOptions};

use crate::support::{assert_close, build_spec, modify_default};

fn build_training(method: Method) -> Training {
    Training { method: Some(method), ..Training::default() }
}

fn simulate(formula: &str, dim: usize, rows: Option<usize>, training: Training) -> Simulation {
    let options = SimulationOptions { training, dim, rows, points: 41, ..Default::default() };
    oneuron::simulate(&formula.parse().unwrap(), &options, &Runner::default()).unwrap()
}

fn run_sweep(formula: &str, options: &SweepOptions, runner: &Runner) -> Sweep {
    oneuron::sweep(&[formula.parse().unwrap()], options, runner).unwrap()
}

#[test]
fn flows_follow_their_closed_forms() {
    let line = simulate("relu", 1 << 30, None, Training { time: Some(60.0), ..build_training(Method::Flow) });
    for (time, distance) in line.time.iter().zip(&line.student.distance) {
        assert!((distance - (-0.5 * time).exp()).abs() < 1e-9_f64.min(1e-3 * distance + 1e-15), "{time}");
    }
    let sphere = simulate("identity", 9, None, Training { overlap: Some(-0.6), ..build_training(Method::SphereFlow) });
    let expected: Vec<f64> = sphere.time.iter().map(|time| (time + (-0.6_f64).atanh()).tanh()).collect();
    assert_close(&sphere.student.overlap, &expected, 1e-9);
}

#[test]
fn the_flow_off_the_sphere_meets_its_reference() {
    let start = Training { norm: Some(1.3), overlap: Some(0.4), time: Some(3.0), ..build_training(Method::Flow) };
    let student = simulate("silu", 100, None, start).student;
    assert_close(
        &[student.risk[0], student.norm[40], student.overlap[40]],
        &[0.29653271486, 0.90111865, 0.8935841],
        1e-8,
    );
}

#[test]
fn half_of_the_starts_end_in_the_local_minimum() {
    let formula = "hermite(2) + hermite(3)";
    let runs = (0..200).map(|seed| {
        simulate(formula, 30, None, Training { seed, time: Some(40.0), ..build_training(Method::SphereFlow) })
    });
    let unconverged: Vec<_> = runs.filter(|run| run.outcome != Outcome::Converged).collect();
    assert!((80..=120).contains(&unconverged.len()), "{}", unconverged.len());
    for run in unconverged {
        let (risk, _, overlap) = run.student.last();
        assert!(run.outcome == Outcome::Stuck && run.student.overlap[0] < 0.0);
        assert_close(&[overlap, risk], &[-2.0 / 3.0, 50.0 / 27.0], 1e-8);
    }
    let options = SweepOptions { dims: vec![6], ratios: vec![400.0], trials: 100, ..SweepOptions::default() };
    let cell = &run_sweep(formula, &options, &Runner::default()).cells[0];
    assert!(cell.predicted == Some(0.5) && cell.rate_low < 0.5 && 0.5 < cell.rate_high, "{cell:?}");
}

#[test]
fn descent_approaches_the_flow_as_the_rows_grow() {
    for method in [Method::Gd, Method::Riemannian] {
        let gaps = [100, 2_500, 62_500].map(|rows| {
            let run = simulate(
                "silu",
                10,
                Some(rows),
                Training { step: Some(0.02), time: Some(6.0), ..build_training(method) },
            );
            let flow = run.population.unwrap().distance;
            run.student.distance.iter().zip(flow).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
        });
        assert!(gaps[0] > 2.0 * gaps[1] && gaps[1] > gaps[2] && gaps[2] < 0.01, "{method}: {gaps:?}");
    }
}

#[test]
fn gradient_gap_scales_as_inverse_sqrt_of_row_count() {
    let training = Training { time: Some(1e-3), ..build_training(Method::Gd) };
    let options = SweepOptions {
        training,
        dims: vec![20],
        ratios: vec![10.0, 100.0, 1000.0],
        trials: 60,
        ..SweepOptions::default()
    };
    for cell in run_sweep("silu", &options, &Runner::default()).cells {
        assert_close(&[cell.gradient_gap.unwrap() / cell.sqrt_d_over_n], &[0.315], 0.025);
    }
}

#[test]
fn the_corrected_bounds_hold_along_trajectories() {
    let build_training_at =
        |method, norm, overlap| Training { norm: Some(norm), overlap: Some(overlap), ..build_training(method) };
    for (formula, training, name) in [
        ("silu", build_training(Method::Flow), "Theorem 4.3"),
        ("sin(1.9*z)", build_training(Method::Flow), "Theorem 4.3"),
        ("relu", Training { time: Some(200.0), ..build_training(Method::Flow) }, "Theorem 4.3"),
        ("mish", build_training_at(Method::Flow, 0.3, 0.2), "Theorem 3.3"),
        ("tanh", build_training_at(Method::Flow, 1.8, 0.95), "Theorem 3.3"),
        ("silu", build_training_at(Method::SphereFlow, 1.0, -0.3), "Proposition 4.9"),
        ("hermite(2) + hermite(3)", build_training_at(Method::SphereFlow, 1.0, 0.05), "Proposition 4.7"),
        ("square", build_training_at(Method::SphereFlow, 1.0, -0.05), "Proposition 4.7"),
    ] {
        let run = simulate(formula, 100, None, training);
        let bound = run.bound.unwrap();
        assert!(bound.name.starts_with(name), "{formula}: {}", bound.name);
        for (distance, bound) in run.student.distance.iter().zip(bound.distance) {
            assert!(*distance <= bound * 1.001 + 1e-15, "{formula}: {distance} > {bound}");
        }
    }
}

#[test]
fn every_method_learns_silu_on_every_kind_of_noisy_input() {
    for inputs in [Inputs::Gaussian, Inputs::Sphere, Inputs::Cube, Inputs::Laplace] {
        for method in [Method::Gd, Method::Riemannian, Method::Sgd, Method::SphereSgd] {
            let start = (!method.is_on_sphere()).then_some(Start::Small);
            let run = simulate("silu", 8, None, Training { inputs, start, noise: 0.05, ..build_training(method) });
            assert_eq!(run.outcome, Outcome::Converged, "{method} on {inputs}: {}", run.verdict);
            assert!(run.student.last().1 > 1e-4, "noise must leave a nonzero distance");
        }
    }
}

#[test]
fn failures_report_their_outcome() {
    assert_eq!(simulate("square", 5, None, build_training(Method::Sgd)).outcome, Outcome::Stuck);
    let short_run = Training { time: Some(2.5), ..build_training(Method::SphereFlow) };
    assert_eq!(simulate("sin(4*z)", 50, None, short_run).outcome, Outcome::Unfinished);
    let large_step = Training { step: Some(50.0), time: Some(1e5), ..build_training(Method::Gd) };
    assert_eq!(simulate("identity", 5, None, large_step).outcome, Outcome::Diverged);
}

#[test]
fn sweep_is_independent_of_thread_count_and_keeps_cells_when_interrupted() {
    struct StopsAtThird(AtomicBool);
    impl Monitor for StopsAtThird {
        fn advance(&self, done: usize, _total: usize) {
            self.0.store(done == 2, Ordering::Relaxed);
        }
        fn is_cancelled(&self) -> bool {
            self.0.load(Ordering::Relaxed)
        }
    }
    let options = SweepOptions { dims: vec![5, 8], ratios: vec![3.0, 9.0], trials: 10, ..SweepOptions::default() };
    let complete = run_sweep("abs", &options, &Runner::default());
    let partial =
        run_sweep("abs", &options, &Runner::default().with_threads(1).with_monitor(&StopsAtThird(false.into())));
    assert!(partial.interrupted && !complete.interrupted);
    assert_eq!(format!("{:?}", partial.cells), format!("{:?}", &complete.cells[..2]));
}

#[test]
fn gradient_descent_solvers_fit_user_data() {
    let (silu, runner) = ("silu".parse().unwrap(), Runner::default());
    let data = oneuron::generate(&silu, &Recipe { rows: 400, dim: 8, ..Recipe::default() }, &runner).unwrap();
    for solver in [Solver::Gd, Solver::Riemannian, Solver::Sgd] {
        let options = modify_default(|it: &mut Options| it.solver = solver);
        let fit = build_spec("silu", Free::NONE).fit(&data.data().unwrap(), &options, &runner).unwrap();
        assert_close(&fit.model.coef, &data.truth.coef, 1e-8);
    }
}

#[test]
fn sweep_evaluates_a_trial_at_its_final_state() {
    let training = Training { noise: 1.0, overlap: Some(0.9), ..Training::default() };
    let options = SweepOptions { training, dims: vec![20], ratios: vec![4.0], ..SweepOptions::default() };
    let cell = &run_sweep("silu", &options, &Runner::default()).cells[0];
    assert!(cell.success_rate < 0.1 && cell.tolerance == 0.5, "{cell:?}");
}

#[test]
fn divergence_and_noise_are_distinguished_from_a_local_minimum() {
    assert_eq!(
        simulate("silu", 100, None, Training { step: Some(1.0), ..build_training(Method::Sgd) }).outcome,
        Outcome::Diverged
    );
    let noisy = Training { noise: 2.0, ..build_training(Method::Gd) };
    assert_eq!(simulate("silu", 20, Some(60), noisy).outcome, Outcome::StatisticalLimit);
}

#[test]
fn long_and_slow_flows_finish() {
    let long = Training { start: Some(Start::Small), time: Some(1e6), ..build_training(Method::Flow) };
    assert_close(&[simulate("sin(2*z)", 100, None, long).student.last().1], &[1.0 - 0.198178], 1e-5);
    assert_eq!(simulate("sin(4*z)", 100, None, build_training(Method::SphereFlow)).outcome, Outcome::Converged);
}

#[test]
fn multi_neuron_student_specialises_only_from_an_asymmetric_start() {
    let run = |neurons: usize, start| {
        let training = Training { start, ..Training::default() };
        let options = SimulationOptions { dim: 8, neurons, teacher_neurons: Some(2), training, ..Default::default() };
        oneuron::simulate(&"erf".parse().unwrap(), &options, &Runner::default()).unwrap()
    };
    let distinct = run(2, None);
    assert_eq!(distinct.outcome, Outcome::Converged);
    assert!(distinct.student.last().2 > 0.9999 && distinct.student.overlaps.len() == 2);
    // Identically initialized neurons stay identical, midway between the teacher's. A single neuron ends there too.
    for symmetric in [run(2, Some(Start::Zero)), run(1, None)] {
        assert_eq!(symmetric.outcome, Outcome::Stuck);
        assert_close(&[symmetric.student.last().2], &[0.5_f64.sqrt()], 0.06);
    }
}
