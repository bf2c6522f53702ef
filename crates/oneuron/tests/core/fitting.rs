//! The default fit: accuracy, invariance, degenerate data and errors.

use std::sync::atomic::{AtomicUsize, Ordering};

use oneuron::model::Free;
use oneuron::runner::Monitor;
use oneuron::{Data, Error, Matrix, Options, Order, Recipe, Runner, Status, generate};

use crate::support::{Problem, TestRng, assert_close, dot, fit, has_note, silu};

const W: [f64; 3] = [1.0, -0.5, 0.25];
const INTERCEPT: Free = Free { intercept: true, ..Free::NONE };

fn generate_three_column_problem(seed: u64, n: usize, sigma: impl Fn(f64) -> f64) -> Problem {
    let mut rng = TestRng::new(seed);
    let rows = rng.generate_rows(n, 3);
    rng.generate_targets(rows, 0.05, |x| sigma(dot(x, &W)))
}

#[test]
fn noiseless_weights_are_recovered() {
    for name in ["silu", "gelu", "mish", "relu", "tanh"] {
        for (seed, dim) in (0..9).zip([3, 20, 60].into_iter().cycle()) {
            let recipe = Recipe { rows: 20 * dim, dim, seed, ..Recipe::default() };
            let synthetic = generate(&name.parse().unwrap(), &recipe, &Runner::default()).unwrap();
            for free in [Free::NONE, INTERCEPT, Free::ALL] {
                let actual = fit(&synthetic.data().unwrap(), name, free);
                assert_eq!(actual.status, Status::Exact, "{name}, seed {seed}, {free:?}");
                // With a free scale, tanh has two signs.
                let weights: Vec<f64> = actual.model.coef.iter().map(|w| w * actual.model.scale.signum()).collect();
                assert_close(&weights, &synthetic.truth.coef, 1e-9);
            }
        }
    }
}

/// The gradient of the squared error, summed directly, vanishes at a fit. So do the pass's own sums, then.
#[test]
fn fit_is_stationary_by_direct_summation() {
    for n in [301, 60_007] {
        let problem = generate_three_column_problem(1, n, |z| 2.0 * silu(z + 0.3) - 1.0);
        let actual = problem.fit("silu");
        let (model, mut gradient, mut rss) = (&actual.model, [0.0; 6], 0.0);
        for (x, y) in problem.x.chunks(3).zip(&problem.y) {
            let z = dot(x, &model.coef) + model.intercept;
            let (residual, slope) =
                (model.scale * silu(z) + model.offset - y, (silu(z + 1e-5) - silu(z - 1e-5)) / 2e-5);
            let derivatives = [slope * x[0], slope * x[1], slope * x[2], slope, silu(z), 1.0];
            (0..6).for_each(|k| gradient[k] += residual * derivatives[k] / n as f64);
            rss += residual * residual;
        }
        assert_close(&gradient, &[0.0; 6], 1e-7);
        assert_close(&[actual.rss / rss], &[1.0], 1e-10);
    }
}

#[test]
fn single_precision_and_column_order_give_the_same_fit() {
    for n in [500, 50_000] {
        let problem = generate_three_column_problem(2, n, silu);
        let expected = problem.fit("silu").model.coef;
        let single = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        let by_column: Vec<f64> = (0..3 * n).map(|k| problem.x[k % n * 3 + k / n]).collect();
        for (x, order) in [(&problem.x, Order::RowMajor), (&by_column, Order::ColumnMajor)] {
            let (x32, y32) = (single(x), single(&problem.y));
            let double = Data::new(Matrix::new(x, n, 3, order).unwrap(), &problem.y).unwrap();
            let rounded = Data::new(Matrix::new(&x32, n, 3, order).unwrap(), &y32).unwrap();
            assert_close(&fit(&double, "silu", Free::ALL).model.coef, &expected, 1e-8);
            assert_close(&fit(&rounded, "silu", Free::ALL).model.coef, &expected, 1e-6);
        }
    }
}

#[test]
fn fit_is_invariant_to_units_and_centres() {
    for n in [400, 40_000] {
        let baseline = generate_three_column_problem(3, n, silu);
        let expected = baseline.predict_targets(&baseline.fit("silu"));
        let (units, centres) = ([1e-150, 1e9, 1.0], [0.0, -3e9, 1e5]);
        let x = baseline.x.iter().enumerate().map(|(k, x)| x * units[k % 3] + centres[k % 3]).collect();
        let transformed = Problem { x, y: baseline.y.iter().map(|y| 1e-12 * (y + 5000.0)).collect() };
        let actual = transformed.predict_targets(&transformed.fit("silu"));
        assert_close(&actual.iter().map(|y| 1e12 * y - 5000.0).collect::<Vec<_>>(), &expected, 1e-6);
    }
}

#[test]
fn fit_is_bitwise_independent_of_thread_count() {
    for (name, rows, dim) in [("gelu", 60_000, 20), ("cos(2*z)", 3000, 30)] {
        let (activation, recipe) = (name.parse().unwrap(), Recipe { rows, dim, noise: 0.1, ..Recipe::default() });
        let [one, many] = [Runner::default().with_threads(1), Runner::default()].map(|runner| {
            let synthetic = generate(&activation, &recipe, &runner).unwrap();
            oneuron::fit(&synthetic.data().unwrap(), &activation, &Options::default(), &runner).unwrap()
        });
        assert_eq!(one, many);
    }
}

#[test]
fn collinear_and_constant_columns_are_reported() {
    for n in [500, 50_000] {
        let baseline = generate_three_column_problem(4, n, f64::tanh);
        let x = baseline.x.chunks(3).flat_map(|x| [x[0], x[1], x[2], x[0] + x[1], 7.0]).collect();
        let wider = Problem { x, y: baseline.y.clone() };
        let actual = wider.fit("tanh");
        assert_close(&wider.predict_targets(&actual), &baseline.predict_targets(&baseline.fit("tanh")), 1e-6);
        assert!(actual.model.coef.iter().all(|w| w.abs() < 1.5) && actual.model.coef[4] == 0.0);
        assert!(has_note(&actual, "`x0`, `x1`, `x3` are collinear") && has_note(&actual, "weight 0: `x4`"));
        assert_eq!(actual.status, Status::Converged);
    }
}

#[test]
fn redundant_parameter_has_a_canonical_value() {
    let relu = generate_three_column_problem(5, 500, |z| -3.0 * (z + 0.5).max(0.0)).fit("relu");
    assert_close(&[&relu.model.coef[..], &[relu.model.intercept]].concat(), &[3.0, -1.5, 0.75, 1.5], 0.03);
    let square = generate_three_column_problem(6, 500, |z| 4.0 * (z + 0.5).powi(2)).fit("square");
    assert_close(&[&square.model.coef[..], &[square.model.intercept]].concat(), &[2.0, -1.0, 0.5, 1.0], 0.01);
    let exp = generate_three_column_problem(7, 500, |z| 3.0 * (z + 0.5).exp()).fit("exp(z)");
    assert_close(&[&exp.model.coef[..], &[exp.model.scale]].concat(), &[1.0, -0.5, 0.25, 3.0 * 0.5_f64.exp()], 0.01);
    assert_eq!([relu.model.scale, square.model.scale, exp.model.intercept], [-1.0, 1.0, 0.0]);
    assert!([relu, square, exp].iter().all(|fit| fit.status == Status::Converged && has_note(fit, "does the work")));
}

#[test]
fn fit_escapes_a_stationary_start() {
    for (name, sigma) in [("z^2", (|z| z * z) as fn(f64) -> f64), ("abs", f64::abs)] {
        let weights = fit(&generate_three_column_problem(8, 300, sigma).data(), name, Free::NONE).model.coef;
        assert_close(&weights, &W, 0.02);
    }
}

#[test]
fn a_constant_target_gives_a_constant_model() {
    let problem = Problem { x: TestRng::new(9).generate_rows(100, 2).concat(), y: vec![1.0; 100] };
    for (name, free) in [("silu", Free::ALL), ("exp(-z^2)", Free::ALL), ("log(z)", Free::ALL), ("relu", INTERCEPT)] {
        let actual = fit(&problem.data(), name, free);
        assert_close(&problem.predict_targets(&actual), &problem.y, 1e-12);
        assert!(actual.model.coef == [0.0; 2] && has_note(&actual, "constant"), "{actual:?}");
    }
}

#[test]
fn fewer_rows_than_columns_are_doubtful() {
    let mut rng = TestRng::new(10);
    for (n, d) in [(1, 1), (10, 30), (40, 2000)] {
        let rows = rng.generate_rows(n, d);
        let problem = rng.generate_targets(rows, 0.0, |x| silu(x[0]));
        let actual = problem.fit("silu");
        assert_close(&problem.predict_targets(&actual), &problem.y, 1e-8);
        assert!(actual.status == Status::Doubtful && has_note(&actual, "cannot test"), "{:?}", actual.notes);
    }
}

#[test]
fn a_value_that_is_not_finite_is_located() {
    for (n, non_finite) in [(50, f64::NAN), (80_000, f64::NAN), (80_000, f64::NEG_INFINITY)] {
        for name in ["silu", "tanh", "relu"] {
            let get_fit_error = |problem: Problem| {
                oneuron::fit(&problem.data(), &name.parse().unwrap(), &Options::default(), &Runner::default())
                    .unwrap_err()
            };
            let (mut in_x, mut in_y) =
                (generate_three_column_problem(11, n, silu), generate_three_column_problem(11, n, silu));
            (in_x.x[3 * 41 + 2], in_y.y[17]) = (non_finite, non_finite);
            assert!(matches!(get_fit_error(in_x), Error::NotFinite { row: 41, column, .. } if column == "column `x2`"));
            assert!(matches!(get_fit_error(in_y), Error::NotFinite { row: 17, .. }));
        }
    }
}

#[test]
fn a_monitor_can_stop_a_fit() {
    struct CancelsAfterPolls(AtomicUsize);
    impl Monitor for CancelsAfterPolls {
        fn is_cancelled(&self) -> bool {
            self.0.fetch_add(1, Ordering::Relaxed) > 5
        }
    }
    let (problem, monitor) = (generate_three_column_problem(12, 1000, silu), CancelsAfterPolls(AtomicUsize::new(0)));
    let runner = Runner::default().with_monitor(&monitor);
    let result = oneuron::fit(&problem.data(), &"silu".parse().unwrap(), &Options::default(), &runner);
    assert_eq!(result, Err(Error::Interrupted));
}

/// Large data pass through a sample and a pilot, which sorted rows, correlations and skew could each mislead.
#[test]
fn large_fit_is_stationary_for_sorted_skewed_and_correlated_rows() {
    let (n, d) = (110_000, 20);
    let transforms: [fn(&mut [f64]); 3] = [
        |_| {},
        |x| x.iter_mut().for_each(|x| *x = (0.7 * *x).exp() - 1.0),
        |x| (1..x.len()).for_each(|j| x[j] = 0.3 * x[j] + 0.95 * x[j - 1]),
    ];
    for (seed, transform) in (20..).zip(transforms) {
        let (mut rng, compute_predictor) = (TestRng::new(seed), |x: &[f64]| dot(x, &W));
        let mut rows = rng.generate_rows(n, d);
        rows.iter_mut().for_each(|row| transform(row));
        rows.sort_by(|a, b| compute_predictor(a).total_cmp(&compute_predictor(b)));
        let problem = rng.generate_targets(rows, 0.1, |x| compute_predictor(x).tanh());
        let (actual, mut gradient) = (fit(&problem.data(), "tanh", Free::NONE), vec![0.0; d]);
        for (x, y) in problem.x.chunks(d).zip(&problem.y) {
            let value = dot(x, &actual.model.coef).tanh();
            (0..d).for_each(|j| gradient[j] += (value - y) * (1.0 - value * value) * x[j] / n as f64);
        }
        assert_close(&gradient, &vec![0.0; d], 2e-7);
        assert_close(&actual.model.coef[..3], &W, 0.02);
    }
}

/// Correlations are estimated from a row sample, and one linear dependency among many columns is a weak signal.
#[test]
fn one_collinear_column_among_many_is_reported() {
    let mut rng = TestRng::new(30);
    let mut rows = rng.generate_rows(9000, 120);
    rows.iter_mut().for_each(|row| row[7] = row[8..].iter().sum::<f64>());
    let actual = fit(&rng.generate_targets(rows, 0.1, |x| dot(x, &W).tanh()).data(), "tanh", Free::NONE);
    assert!(has_note(&actual, "`x7`, `x8`") && has_note(&actual, "collinear"), "{:?}", actual.notes);
    assert_close(&actual.model.coef[..8], &[1.0, -0.5, 0.25, 0.0, 0.0, 0.0, 0.0, 0.0], 0.02);
}
