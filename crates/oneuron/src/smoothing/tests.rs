//! Tests of the learned link, on data that are hard to smooth.

use proptest::prelude::*;

use crate::error::Conflict;
use crate::math::vector::{find_min_max, linspace};
use crate::model::Loss;
use crate::testing::{Table, TestRng, assert_close, build_proptest_config, fit, parse_spec};
use crate::{Fit, Options, Runner, Status};

fn predict_at(fit: &Fit, x: impl IntoIterator<Item = f64>) -> Vec<f64> {
    Table::from_curve(x, |_| 0.0).predict_targets(fit)
}

fn get_effective_dof(fit: &Fit) -> f64 {
    fit.smoothing.as_ref().unwrap().degrees
}

#[test]
fn fits_a_line_over_the_full_range_of_skewed_inputs() {
    for seed in 0..10 {
        let table =
            TestRng::new(seed).generate_table([1000, 1], TestRng::lognormal, |rng, x| 2.0 * x[0] + 0.5 * rng.normal());
        let line: Vec<f64> = table.x.iter().map(|x| 2.0 * x).collect();
        assert_close(&table.predict_targets(&table.fit("spline")), &line, 1.5);
    }
}

#[test]
fn a_linear_link_extrapolates_linearly() {
    let result = Table::from_curve((1..=100).map(f64::from), |x| 2.0 * x).fit("spline");
    assert_close(&predict_at(&result, [-100.0, 200.0]), &[-200.0, 400.0], 1e-4);
    assert_close(&[get_effective_dof(&result)], &[2.0], 1e-3);
}

#[test]
fn interpolates_a_dilution_series() {
    let viability = |dose: f64| 100.0 / (1.0 + dose / 3e-8);
    let doses: Vec<f64> = (0..10).map(|k| 1e-5 / 3_f64.powi(k)).chain([0.0]).collect();
    let between = || (0..9).map(|k| 6e-6 / 3_f64.powi(k));
    for seed in 0..20 {
        let mut rng = TestRng::new(seed);
        let result = Table::from_curve(doses.repeat(3), |dose| viability(dose) + 5.0 * rng.normal()).fit("spline");
        assert_close(&predict_at(&result, between()), &between().map(viability).collect::<Vec<_>>(), 10.0);
    }
}

#[test]
fn fits_a_narrow_peak_and_smooths_its_baseline() {
    let peak = |x: f64| 900.0 * (-((x - 656.3) / 0.8).powi(2)).exp();
    let mut rng = TestRng::new(0);
    let result = Table::from_curve(linspace(640.0, 680.0, 200), |x| peak(x) + 5.0 * rng.normal()).fit("spline");
    assert!(Table::from_curve(linspace(654.0, 659.0, 100), peak).compute_rmse(&result) < 6.0);
    assert!(Table::from_curve(linspace(662.0, 680.0, 100), peak).compute_rmse(&result) < 1.5);
}

#[test]
fn a_peak_on_few_distinct_inputs_is_not_smoothed_to_a_line() {
    let mean = |level: f64| 0.1 + 2.7 * (-(1.2 * (level - 2.6)).powi(2)).exp();
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(linspace(0.0, 7.0, 8).cycle().take(1200), |level| rng.poisson(mean(level)));
    let result = fit(&table.data(), &crate::Spec { loss: Loss::Poisson, ..parse_spec("spline") });
    assert!(Table::from_curve(linspace(0.0, 7.0, 8), mean).compute_rmse(&result) < 0.15);
}

#[test]
fn a_monotone_link_is_increasing() {
    for seed in 0..10 {
        let falling = |rng: &mut TestRng, x: &[f64]| -(x[0] - 0.5 * x[1]).tanh() + 0.1 * rng.normal();
        let result = TestRng::new(seed).generate_table([200, 2], TestRng::normal, falling).fit("spline");
        assert!(result.model.coef[0] < 0.0 && result.model.curve(&[-1.0, 1.0]).is_sorted());
    }
}

#[test]
fn extrapolated_counts_are_bounded() {
    let table = TestRng::new(0).generate_table([300, 1], TestRng::normal, |rng, x| rng.poisson((2.0 + x[0]).exp()));
    let result = fit(&table.data(), &crate::Spec { loss: Loss::Poisson, ..parse_spec("spline") });
    assert!(predict_at(&result, [30.0])[0] < 10.0 * find_min_max(table.y)[1]);
}

#[test]
fn fits_sparse_counts_on_heavy_tailed_inputs() {
    let cauchy = |rng: &mut TestRng| rng.normal() / rng.normal();
    let is_constant = |&seed: &u64| {
        let counts = |rng: &mut TestRng, x: &[f64]| rng.poisson(0.01 + 8.0 * (-x[0] * x[0]).exp());
        let table = TestRng::new(seed).generate_table([100, 8], cauchy, counts);
        fit(&table.data(), &crate::Spec { loss: Loss::Poisson, ..parse_spec("spline") }).r2 <= 0.0
    };
    // The search misses the direction in about 1 table of 150.
    assert!((0..40).filter(is_constant).count() <= 1);
}

#[test]
fn a_link_may_interpolate_noiseless_data() {
    let result = Table::from_curve(linspace(50.0, 125.0, 16), |x| 0.0056 * (6181.0 / (x + 345.0)).exp()).fit("spline");
    assert!(result.status.is_trusted() && result.r2 > 0.999_999, "{:?}", result.notes);
}

#[test]
fn a_learned_link_has_no_scale_or_offset_to_fix() {
    let mut spec = parse_spec("spline");
    spec.free.offset = false;
    let table = Table::from_curve(linspace(0.0, 1.0, 9), f64::exp);
    assert_eq!(
        spec.fit(&table.data(), &Options::default(), &Runner::default()),
        Err(Conflict::FixedLearnedLink.into())
    );
}

#[test]
fn a_convex_link_on_many_knots_is_no_worse_than_a_line() {
    let table =
        TestRng::new(0).generate_table([20_000, 2], TestRng::normal, |rng, x| (2.0 * x[0]).sin() + 0.1 * rng.normal());
    assert!(table.fit("convex").rss < table.fit("identity").rss);
}

proptest! {
    #![proptest_config(build_proptest_config(60))]

    /// For any data, and at any distance outside their range.
    #[test]
    fn a_link_keeps_its_shape_everywhere(
        seed: u64,
        name in proptest::sample::select(vec!["monotone", "convex", "concave", "monotone; convex", "concave; concave"]),
        columns in 1_usize..4,
        frequency in 0.0..3.0_f64,
    ) {
        let wave = |rng: &mut TestRng, x: &[f64]| (frequency * x[0].ln()).sin() + 0.2 * rng.normal();
        for term in TestRng::new(seed).generate_table([80, columns], TestRng::lognormal, wave).fit(name).model.terms() {
            let spread = term.index_spread.unwrap();
            let points: Vec<f64> = linspace(-8.0, 8.0, 4001).map(|t| spread * t.sinh()).collect();
            let [_, slopes, curvatures] = term.activation.jets(&points);
            let min_derivative = match term.activation.name() {
                "monotone" => find_min_max(slopes)[0] * spread,
                "convex" => find_min_max(curvatures)[0] * spread * spread,
                _ => -find_min_max(curvatures)[1] * spread * spread,
            };
            prop_assert!(min_derivative > -1e-8, "{min_derivative}");
        }
    }

    /// However the rows are spread, the link is no worse than a line on them and stays near their range between them.
    #[test]
    fn overshoot_between_rows_is_bounded(seed: u64, n in 8_usize..120, skew in 0.0..4.0_f64, noise in 0.01..0.5_f64) {
        let input = |rng: &mut TestRng| (skew * rng.normal()).exp() + 1e-3 * rng.normal();
        let table = TestRng::new(seed).generate_table([n, 1], input, |rng, x| x[0].atan() + noise * rng.normal());
        let result = table.fit("spline");
        prop_assert_ne!(result.status, Status::Stopped);
        prop_assert!(result.rss <= 1.001 * table.fit("identity").rss);

        let [first, last] = find_min_max(table.x.iter().copied());
        let [low, high] = find_min_max(table.y.iter().copied());
        let [lowest, highest] = find_min_max(predict_at(&result, linspace(first, last, 1000)));
        prop_assert!((low - lowest).max(highest - high) < 0.5 * (high - low));
    }

    #[test]
    fn a_link_does_not_depend_on_units(seed: u64, power in -20..20) {
        let curve = |rng: &mut TestRng, x: &[f64]| (x[0] - x[1]).sin() + 0.1 * rng.normal();
        let table = TestRng::new(seed).generate_table([150, 2], TestRng::normal, curve);
        let factor = 3_f64.powi(power);
        let x = table.x.iter().map(|x| factor * (x + 5.0)).collect();
        let other = Table { x, y: table.y.iter().map(|y| y / factor).collect() };
        let restored: Vec<f64> = other.predict_targets(&other.fit("spline")).iter().map(|y| y * factor).collect();
        assert_close(&restored, &table.predict_targets(&table.fit("spline")), 1e-3);
    }
}
