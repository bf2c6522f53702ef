//! Each status, and the error rates of the tests behind them.

use super::{Finding, Status, diagnose_fit};
use crate::math::vector::{geomspace, linspace};
use crate::model::{Alpha, Free, Loss};
use crate::optimize::Termination;
use crate::problem::Problem;
use crate::testing::{Table, TestRng, assert_close, fit, parse_spec, parse_spec_with_settings};
use crate::{Fit, Options, Runner, Spec};

fn finds(fit: &Fit, kind: fn(&Finding) -> bool) -> bool {
    fit.status == Status::Doubtful && fit.findings.iter().any(kind)
}

fn noisy_tanh(seed: u64, noise: f64) -> Table {
    TestRng::new(seed).generate_table([200, 3], TestRng::normal, |rng, x| (x[0] - x[1]).tanh() + noise * rng.normal())
}

#[test]
fn a_fit_to_the_last_digit_is_exact_and_a_noisy_one_converged() {
    assert_eq!(noisy_tanh(0, 0.0).fit("tanh").status, Status::Exact);
    assert_eq!(noisy_tanh(0, 0.1).fit("tanh").status, Status::Converged);
}

#[test]
fn a_descent_that_is_cut_short_is_stopped() {
    let table = noisy_tanh(0, 0.1);
    let data = table.data();
    let (spec, options, runner) = (parse_spec("tanh"), Options::default(), Runner::default());
    let problem = Problem::new(&spec, data.source(), &options, &runner).unwrap();
    let mut minimum = crate::fit::solve(&problem).unwrap();
    for (termination, status) in
        [(Termination::MaxIterations, Status::Stopped), (Termination::Stalled, Status::Converged)]
    {
        minimum.summary.termination = termination;
        assert_eq!(diagnose_fit(&problem, &minimum).unwrap().status, status);
    }
}

#[test]
fn noise_of_any_shape_is_seldom_trusted() {
    let shapes: [fn(&mut TestRng) -> f64; 4] = [
        TestRng::normal,
        |rng| rng.lognormal().powi(2),
        |rng| rng.normal() / rng.normal(),
        |rng| rng.bernoulli(0.3) * rng.lognormal() + 1e-3 * rng.normal(),
    ];
    for activation in ["spline", "tanh", "exp(z)"] {
        for size in [[5, 1], [12, 1], [40, 3], [150, 12]] {
            let is_trusted = |&seed: &u64| {
                let input = [TestRng::normal, TestRng::lognormal][seed as usize / 4 % 2];
                let table = TestRng::new(seed).generate_table(size, input, |rng, _| shapes[seed as usize % 4](rng));
                table.fit(activation).status.is_trusted()
            };
            // At a rate of 5%, more than 7 of 60 have a chance of 1%.
            let trusted = (0..60).filter(is_trusted).count();
            assert!(trusted <= 7, "{trusted} of 60 with {activation} at {size:?}");
        }
    }
}

/// Among many rows, a ramp can pick out a few dozen that happen to be high in one corner.
#[test]
fn a_ramp_in_a_tail_of_noise_is_chance() {
    for seed in 0..6 {
        let table = TestRng::new(seed).generate_table([8000, 20], TestRng::normal, |rng, _| rng.normal());
        let found = table.fit("silu");
        assert!(finds(&found, |it| matches!(it, Finding::Chance { .. })), "{seed}: {:?}", found.notes);
    }
}

#[test]
fn a_step_through_one_middle_dose_has_no_minimum() {
    let x = [0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0, 4.0, 4.0, 5.0, 5.0, 6.0, 6.0];
    let y = [104.0, 108.0, 109.0, 105.0, 107.0, 111.0, 72.0, 68.0, 34.0, 38.0, 41.0, 37.0, 36.0, 42.0];
    let found = Table { x: x.into(), y: y.into() }.fit("sigmoid");
    assert!(finds(&found, |it| matches!(it, Finding::Runaway { .. })), "{:?}", found.notes);
    // The squares about the two plateaus, and about the middle dose's own mean.
    assert_close(&[found.rss], &[100.0 / 3.0 + 46.0 + 8.0], 1e-4);
}

#[test]
fn a_peak_through_one_stray_count_is_chance() {
    let found = Table::from_curve(linspace(0.0, 7.0, 8), |x| f64::from(x == 3.0)).fit("exp(-z^2)");
    assert!(finds(&found, |it| matches!(it, Finding::Chance { .. })), "{:?}", found.notes);
}

#[test]
fn a_good_fit_of_six_rows_is_seldom_doubted() {
    let saturation = Spec { free: Free { scale: true, ..Free::NONE }, ..parse_spec("z/(1+z)") };
    let is_doubted = |&seed: &u64| {
        let mut rng = TestRng::new(seed);
        let table = Table::from_curve(geomspace(0.2, 10.0, 6), |x| x / (1.0 + x) + 0.04 * rng.normal());
        !fit(&table.data(), &saturation).status.is_trusted()
    };
    assert!((0..100).filter(is_doubted).count() <= 10);
}

#[test]
fn a_slight_penalty_does_not_hide_chance() {
    for (seed, activation) in (0..).zip(["identity", "tanh", "silu", "spline"]) {
        let table = TestRng::new(seed).generate_table([60, 10], TestRng::normal, |rng, _| rng.normal());
        let found = fit(&table.data(), &Spec { alpha: Alpha::Given(1e-9), ..parse_spec(activation) });
        assert!(finds(&found, |it| matches!(it, Finding::Chance { .. })), "{activation}");
    }
}

#[test]
fn a_curve_that_is_left_in_a_few_dozen_residuals_is_found() {
    let mut rng = TestRng::new(0);
    let cases = |day: f64| 1e4 / (1.0 + (0.25 * (32.0 - day)).exp()) + 30.0 * rng.normal();
    let table = Table::from_curve(linspace(0.0, 36.0, 37), cases);
    assert!(finds(&table.fit("exp(z)"), |it| matches!(it, Finding::CurveLeft { .. })));
    assert_eq!(table.fit("sigmoid").status, Status::Converged);
}

#[test]
fn a_scale_that_runs_off_is_doubted_and_drawn_back() {
    let mut rng = TestRng::new(0);
    // This falls faster at first than any exponential, which is the sigmoid's limit.
    let table = Table::from_curve(geomspace(0.05, 20.0, 10), |dose| 1.0 / (1.0 + dose) + 0.05 * rng.normal());
    let found = table.fit("sigmoid");
    assert!(finds(&found, |it| matches!(it, Finding::Runaway { .. })), "{:?}", found.notes);
    assert!(found.model.scale.abs() < 1e4 && found.notes.concat().contains("logarithm"));
    assert_close(&[found.rss / table.fit("exp(z)").rss], &[1.0], 0.005);
}

#[test]
fn a_scale_that_is_merely_redundant_has_not_run_off() {
    let vee = |rng: &mut TestRng, x: &[f64]| 7.0 * (x[0] + x[1] - 0.2).abs() + 0.2 * rng.normal();
    for seed in 0..10 {
        assert_eq!(
            TestRng::new(seed).generate_table([100, 6], TestRng::normal, vee).fit("abs(z-0.5)").status,
            Status::Converged
        );
    }
}

#[test]
fn growth_that_one_row_decides_is_doubted() {
    let mut rng = TestRng::new(0);
    for (last, status) in [(3.1, Status::Converged), (7.0, Status::Doubtful)] {
        let found = Table::from_curve(linspace(0.0, 3.0, 30).chain([last]), |x| x.exp() + rng.normal()).fit("exp(z)");
        assert_eq!((found.status, found.findings.contains(&Finding::LoneRow)), (status, last == 7.0));
    }
}

#[test]
fn separated_classes_are_doubted() {
    let table = Table::from_curve(linspace(-1.0, 1.0, 40), |x| f64::from(x > 0.2));
    let free = Free { intercept: true, ..Free::NONE };
    let found = fit(&table.data(), &Spec { loss: Loss::Binomial, free, ..parse_spec("sigmoid") });
    assert!(finds(&found, |it| *it == Finding::Separation));
}

#[test]
fn as_many_parameters_as_rows_are_doubted() {
    let found = Table::from_curve([0.0, 1.0, 2.0, 4.0], f64::tanh).fit("tanh");
    assert!(finds(&found, |it| *it == Finding::TooFewRows { rows: 4, parameters: 4 }));
}

#[test]
fn a_named_curve_has_the_doubt_of_its_formula() {
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(linspace(0.0, 3.0, 30).chain([7.0]), |x| x.exp() + rng.normal());
    assert!(finds(&table.fit("decay"), |it| *it == Finding::LoneRow));
}

#[test]
fn a_negligible_penalty_keeps_the_doubt_of_no_penalty() {
    let alpha = Alpha::Given(1e-12);
    let separated = Table::from_curve(linspace(-1.0, 1.0, 40), |x| f64::from(x > 0.2));
    let actual = fit(&separated.data(), &Spec { loss: Loss::Binomial, alpha, ..parse_spec("sigmoid") });
    assert!(finds(&actual, |it| *it == Finding::Separation), "{:?}", actual.notes);

    let mut rng = TestRng::new(0);
    let tail = Table::from_curve(geomspace(0.05, 20.0, 10), |dose| 1.0 / (1.0 + dose) + 0.05 * rng.normal());
    let actual = fit(&tail.data(), &Spec { alpha, ..parse_spec("sigmoid") });
    assert!(finds(&actual, |it| matches!(it, Finding::Runaway { .. })), "{:?}", actual.notes);
}

#[test]
fn the_order_of_the_terms_does_not_change_the_status() {
    let mut rng = TestRng::new(0);
    let table =
        Table::from_curve(linspace(0.0, 99.0, 100), |x| 100.0 * (-(x - 50.0).powi(2) / 4.5).exp() + rng.normal());
    assert_eq!(["line; gaussian", "gaussian; line"].map(|sum| table.fit(sum).status), [Status::Converged; 2]);
}

#[test]
fn an_inactive_bound_changes_nothing() {
    for (seed, size) in (0..20).zip([[8, 2], [10, 3]].into_iter().cycle()) {
        let table = TestRng::new(seed)
            .generate_table(size, TestRng::normal, |rng, x| (x[0] - x[1]).tanh() + 0.005 * rng.normal());
        let (free, bounded) =
            (table.fit("tanh"), fit(&table.data(), &parse_spec_with_settings("tanh", &["offset=-1e9:1e9"])));
        assert_eq!((bounded.status, bounded.rss, bounded.notes), (free.status, free.rss, free.notes));
    }
}
