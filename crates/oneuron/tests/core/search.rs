//! The global search: certified fits, curves on which local methods fail, many columns, and an accurate status.

use oneuron::fit::{Guess, Stage};
use oneuron::model::Free;
use oneuron::{Fit, Options, Runner, Status};
use serde_json::Value;

use crate::support::{Problem, TestRng, assert_close, dot, fit, has_note, modify_default};

fn generate_curve(rng: &mut TestRng, n: usize, [low, high]: [f64; 2], noise: f64, f: impl Fn(f64) -> f64) -> Problem {
    let rows = (0..n).map(|_| vec![rng.uniform(low, high)]).collect();
    rng.generate_targets(rows, noise, |x| f(x[0]))
}

/// Gaussian rows, labelled by `scale·σ(x·w + intercept) + offset` for a unit w. Also gives the noiseless targets.
fn generate_neuron(
    seed: u64,
    formula: &str,
    [n, d]: [usize; 2],
    noise: f64,
    [b, a, c]: [f64; 3],
) -> (Problem, Vec<f64>) {
    let (mut rng, sigma) = (TestRng::new(seed), formula.parse::<oneuron::Activation>().unwrap());
    let (w, rows) = (rng.generate_rows(1, d).concat(), rng.generate_rows(n, d));
    let f = |x: &[f64]| a * sigma.jet(dot(x, &w) / dot(&w, &w).sqrt() + b)[0] + c;
    let noiseless = rows.iter().map(|row| f(row)).collect();
    (rng.generate_targets(rows, noise, f), noiseless)
}

fn fit_with(problem: &Problem, formula: &str, options: Options) -> Fit {
    oneuron::fit(&problem.data(), &formula.parse().unwrap(), &options, &Runner::default()).unwrap()
}

#[track_caller]
fn assert_at_least_as_good_as_the_truth(fit: &Fit, problem: &Problem, noiseless: &[f64]) {
    let truth: f64 = problem.y.iter().zip(noiseless).map(|(y, noiseless)| (y - noiseless).powi(2)).sum();
    assert!(
        fit.rss <= truth + 1e-16 && fit.status.is_trusted(),
        "{}: {} > {truth}, {}",
        fit.model.activation,
        fit.rss,
        fit.status
    );
}

#[test]
fn nist_problems_reach_their_certified_sums_of_squares() {
    let read =
        |name: &str| std::fs::read_to_string(format!("{}/../../data/nist/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let sets: Vec<Value> = serde_json::from_str(&read("nist.json")).unwrap();
    assert_eq!(sets.len(), 6);
    for set in sets {
        let table = read(set["file"].as_str().unwrap());
        let cells = table.lines().skip(1).map(|line| line.split_once(',').unwrap());
        let (x, y) = cells.map(|(x, y)| (x.parse::<f64>().unwrap(), y.parse::<f64>().unwrap())).unzip();
        let free = Free { intercept: set["bias"] == true, scale: set["scale"] == true, offset: set["offset"] == true };
        let fit = fit(&Problem { x, y }.data(), set["activation"].as_str().unwrap(), free);
        assert_close(&[fit.rss / set["rss"].as_f64().unwrap()], &[1.0], 1e-8);
        assert_eq!(fit.status, Status::Converged, "{}", set["file"]);
    }
}

#[test]
fn a_frequency_a_narrow_peak_and_a_decay_on_a_baseline_are_found() {
    for seed in 0..5 {
        let mut rng = TestRng::new(seed);
        let wave =
            generate_curve(&mut rng, 400, [0.0, 60.0], 0.1, |x| 2.0 * (2.7 * x + 0.4).sin() + 1.0).fit("sin(z)").model;
        assert_close(&[wave.coef[0], wave.scale, wave.offset], &[2.7, 2.0, 1.0], 0.03);
        let bump = |x: f64| 900.0 * (-((x - 656.3) / 0.8).powi(2)).exp() + 50.0;
        let peak = generate_curve(&mut rng, 200, [640.0, 680.0], 5.0, bump).fit("exp(-z^2)").model;
        assert_close(&[-peak.intercept / peak.coef[0], peak.coef[0].recip()], &[656.3, 0.8], 0.03);
        let rows = (0..80).map(|i| vec![f64::from(i) / 15.8]).collect();
        let decay = rng.generate_targets(rows, 0.05, |x| 5000.0 - 4.0 * (-6.0 * x[0]).exp()).fit("exp(z)").model;
        assert_close(&[decay.coef[0], decay.offset], &[-6.0, 5000.0], 0.4);
    }
}

#[test]
fn fit_is_invariant_to_units_of_x_and_y() {
    let mut rng = TestRng::new(1);
    let bump = generate_curve(&mut rng, 150, [0.0, 1.0], 0.05, |x| 3.0 * (-((x - 0.6) / 0.15).powi(2)).exp());
    let expected = bump.predict_targets(&bump.fit("exp(-z^2)"));
    for unit in [1e-9, 1e-3, 1e3, 1e9] {
        let other = Problem { x: bump.x.iter().map(|x| x * unit).collect(), ..bump.clone() };
        assert_close(&other.predict_targets(&other.fit("exp(-z^2)")), &expected, 1e-7);
    }
    let decay = generate_curve(&mut rng, 60, [0.0, 4.0], 0.02, |x| 3.0 * (-1.5 * x).exp() + 1.0);
    let tiny = Problem { y: decay.y.iter().map(|y| y * 1e-12).collect(), ..decay.clone() };
    assert_close(&tiny.fit("exp(z)").model.coef, &decay.fit("exp(z)").model.coef, 1e-7);
}

#[test]
fn slope_of_a_step_is_finite_and_reported_as_undetermined() {
    for seed in 0..20 {
        let mut rng = TestRng::new(seed);
        let y = (0..30).map(|x| if x < 12 { 0.0 } else { 2.0 + 0.1 * rng.normal() }).collect();
        let fit = Problem { x: (0..30).map(f64::from).collect(), y }.fit("sigmoid");
        assert!(fit.model.coef[0].abs() < 200.0 && fit.r2 > 0.98 && has_note(&fit, "slope"), "{fit:?}");
    }
}

#[test]
fn small_sample_and_periodic_problems_are_solved_exactly() {
    let plain = ["z^2", "abs(z)", "hermite(3)", "exp(-z^2)"].map(|formula| (formula, 80));
    for (formula, n) in plain.into_iter().chain([("sin(2*z)", 160), ("cos(2*z)", 160), ("sin(3*z)", 4000)]) {
        let (problem, noiseless) = generate_neuron(2, formula, [n, 40], 0.0, [0.0, 1.0, 0.0]);
        let fit = fit(&problem.data(), formula, Free::NONE);
        assert_eq!(fit.status, Status::Exact, "{formula}");
        assert_close(&problem.predict_targets(&fit), &noiseless, 1e-9);
    }
}

#[test]
fn search_needs_only_the_link_formula() {
    for (seed, formula) in (0..).zip(["hermite(3)", "sin(2*z)", "1/(1 + z^2)", "abs(z - 0.5)", "z + 2*sin(2*z)"]) {
        let (problem, noiseless) = generate_neuron(seed, formula, [180, 30], 0.2, [0.3, -7.0, 40.0]);
        assert_at_least_as_good_as_the_truth(&problem.fit(formula), &problem, &noiseless);
    }
}

#[test]
fn high_frequency_sinusoid_is_found_with_few_columns() {
    let mut rng = TestRng::new(4);
    let rows = (0..600).map(|_| vec![rng.uniform(0.0, 30.0), rng.uniform(0.0, 30.0)]).collect();
    let fit = rng.generate_targets(rows, 0.1, |x| (2.7 * x[0] - 1.3 * x[1]).sin()).fit("sin(z)");
    assert_close(&fit.model.coef, &[2.7, -1.3], 0.01);
}

#[test]
fn sorted_rows_and_a_rare_column_make_no_difference() {
    for (formula, effect, first_is_set) in [("z^2", -3.0, true), ("silu", 2.0, false), ("cos(z)", 2.5, false)] {
        let (mut rng, sigma) = (TestRng::new(5), formula.parse::<oneuron::Activation>().unwrap());
        let (w, mut rows) = ([0.6, -0.5, 0.4, effect], rng.generate_rows(100_000, 4));
        rows.sort_by(|a, b| dot(&a[..3], &w).total_cmp(&dot(&b[..3], &w)));
        let is_set = |i: usize| i % 25_000 == 12_345 || i == 0 && first_is_set;
        rows.iter_mut().enumerate().for_each(|(i, row)| row[3] = f64::from(is_set(i)));
        let fit = rng.generate_targets(rows, 0.01, |x| sigma.jet(dot(x, &w))[0]).fit(formula);
        assert_close(&fit.model.coef, &w, 0.03);
        assert_eq!(fit.status, Status::Converged);
    }
}

#[test]
fn noise_and_a_wrong_link_are_doubtful_but_a_weak_signal_is_not() {
    for (seed, formula) in (0..).zip(["silu", "tanh", "z^2", "exp(-z^2)", "sin(z)"]) {
        for shape in [[300, 1], [300, 3], [200, 12]] {
            let fit = generate_neuron(seed, "z", shape, 1.0, [0.0; 3]).0.fit(formula);
            assert!(fit.status == Status::Doubtful && has_note(&fit, "chance"), "{formula}, {shape:?}");
        }
    }
    let wrong = generate_neuron(0, "z + sin(3*z)", [500, 2], 0.05, [0.0, 1.0, 0.0]).0.fit("tanh");
    assert!(wrong.status == Status::Doubtful && has_note(&wrong, "follow a curve"));
    let weak = generate_neuron(0, "tanh", [2000, 5], 3.0, [0.0, 1.0, 0.0]).0.fit("tanh");
    assert!(weak.r2 < 0.1 && weak.status == Status::Converged);
}

#[test]
fn given_start_is_tried_first_and_effort_controls_further_search() {
    let wave = generate_curve(&mut TestRng::new(0), 400, [0.0, 60.0], 0.1, |x| (2.7 * x).sin());
    let fit_from_start = |weight, effort| {
        let mut options = Options::default();
        options.start = Some(Guess::new(vec![weight], 0.0));
        options.effort = effort;
        fit_with(&wave, "sin(z)", options)
    };
    let (good, kept, improved) = (fit_from_start(2.69, 1.0), fit_from_start(1.0, 0.0), fit_from_start(1.0, 1.0));
    assert_eq!([good.stage, kept.stage, improved.stage], [Stage::Given, Stage::Given, Stage::Scan]);
    assert_close(&[good.model.coef[0], improved.model.coef[0]], &[2.7, 2.7], 0.01);
    assert!(kept.status == Status::Doubtful && kept.r2 < 0.1);
}

#[test]
fn search_is_independent_of_thread_count() {
    let (problem, _) = generate_neuron(3, "sin(2*z)", [1500, 60], 0.1, [0.0, 1.0, 0.0]);
    let (formula, options) = ("sin(2*z)".parse().unwrap(), modify_default(|it: &mut Options| it.effort = 9.0));
    let fit_with_threads =
        |threads| oneuron::fit(&problem.data(), &formula, &options, &Runner::default().with_threads(threads)).unwrap();
    assert_eq!(fit_with_threads(1), fit_with_threads(2));
}

#[test]
fn curvature_or_kink_in_the_extreme_rows_is_found() {
    for seed in 0..30 {
        for (formula, intercept) in [("elu(0.4*z)", -1.5), ("relu", -1.8)] {
            let (problem, noiseless) = generate_neuron(seed, formula, [1000, 10], 0.005, [intercept, -3.0, 1.0]);
            assert_at_least_as_good_as_the_truth(&problem.fit(formula), &problem, &noiseless);
        }
    }
}

#[test]
fn reflected_link_is_distinguished_from_the_original() {
    for seed in 0..24 {
        let (formula, intercept) = (["silu", "gelu", "softplus", "mish"][seed as usize % 4], seed as f64 / 6.0 - 2.0);
        let (problem, noiseless) =
            generate_neuron(seed, formula, [600, 8], 0.02, [intercept, if seed % 3 == 0 { -2.0 } else { 2.0 }, 1.0]);
        assert_at_least_as_good_as_the_truth(&problem.fit(formula), &problem, &noiseless);
    }
}
