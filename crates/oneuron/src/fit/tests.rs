//! Tests of row roles (weights, counts, trials, exposure, sigma), penalties and losses.

use proptest::prelude::*;
use proptest::sample::select;

use crate::math::order::median;
use crate::math::vector::{add_scaled, linspace, scale_vector, sum};
use crate::model::{Alpha, Free, Loss};
use crate::testing::{Table, TestRng, assert_close, build_proptest_config, fit, parse_spec};
use crate::{Options, Runner, Spec, Status};

const INTERCEPT: Free = Free { intercept: true, ..Free::NONE };

fn generate_noisy_tanh(rng: &mut TestRng) -> Table {
    rng.generate_table([120, 2], TestRng::normal, |rng, x| (x[0] + x[1]).tanh() + 0.2 * rng.normal())
}

proptest! {
    #![proptest_config(build_proptest_config(24))]

    #[test]
    fn fit_is_invariant_to_weight_scale(
        seed: u64,
        activation in select(vec!["tanh", "spline"]),
        loss in select(vec![Loss::Squared, Loss::Huber]),
    ) {
        let mut rng = TestRng::new(seed);
        let table = generate_noisy_tanh(&mut rng);
        let integer_weights: Vec<f64> = table.y.iter().map(|_| (500.0 + 2500.0 * rng.uniform()).round()).collect();
        let [one, other] = [1.0, 1.234e-7].map(|unit| {
            let weights = scale_vector(unit, &integer_weights);
            table.predict_targets(&fit(&table.data().with_weights(&weights).unwrap(), &Spec { loss, ..parse_spec(activation) }))
        });
        assert_close(&one, &other, 1e-5);
    }

    #[test]
    fn counts_equal_repeated_rows(seed: u64, activation in select(vec!["tanh", "spline"])) {
        let mut rng = TestRng::new(seed);
        let table = generate_noisy_tanh(&mut rng);
        let counts: Vec<f64> = table.y.iter().map(|_| (3.0 * rng.uniform()).floor()).collect();
        let rows = || counts.iter().enumerate().flat_map(|(i, &count)| std::iter::repeat_n(i, count as usize));
        let x = rows().flat_map(|i| [table.x[2 * i], table.x[2 * i + 1]]).collect();
        let repeated = Table { x, y: rows().map(|i| table.y[i]).collect() };
        let counted = fit(&table.data().with_counts(&counts).unwrap(), &parse_spec(activation));
        assert_close(&repeated.predict_targets(&counted), &repeated.predict_targets(&repeated.fit(activation)), 1e-3);
    }

    #[test]
    fn cv_penalty_recovers_strong_signal_from_few_rows(
        seed: u64,
        activation in select(vec!["softplus", "silu"]),
        l1_ratio in select(vec![0.0, 1.0]),
    ) {
        let softplus = |rng: &mut TestRng, x: &[f64]| (sum(x) / 3.0).exp().ln_1p() + 0.16 * rng.normal();
        let table = TestRng::new(seed).generate_table([60, 10], TestRng::normal, softplus);
        let fitted = fit(&table.data(), &Spec { alpha: Alpha::Cv, l1_ratio, ..parse_spec(activation) });
        prop_assert!(fitted.r2 > 0.7 && fitted.status == Status::Converged, "{} {:?}", fitted.r2, fitted.notes);
    }

    #[test]
    fn cv_penalty_is_never_worse_than_constant_model(
        seed: u64,
        activation in select(vec!["exp(-z^2)", "sigmoid", "spline"]),
    ) {
        let table = TestRng::new(seed).generate_table([60, 12], |rng| rng.bernoulli(0.3), |rng, _| rng.bernoulli(0.4));
        let fitted = fit(&table.data(), &Spec { alpha: Alpha::Cv, loss: Loss::Binomial, ..parse_spec(activation) });
        prop_assert!(fitted.r2 > -1e-6, "{}", fitted.r2);
    }

    #[test]
    fn a_model_is_no_worse_than_one_nested_in_it(seed: u64) {
        let pareto = |rng: &mut TestRng| rng.uniform().powf(-0.4);
        let counts = |rng: &mut TestRng, x: &[f64]| rng.poisson((1.0 + 0.3 * (x[0] - x[1]).min(20.0)).exp() + 1e-9);
        let table = TestRng::new(seed).generate_table([800, 5], pareto, counts);
        let [full, nested] = [Free::ALL, INTERCEPT]
            .map(|free| fit(&table.data(), &Spec { loss: Loss::Poisson, free, ..parse_spec("exp(z)") }).deviance);
        prop_assert!(full <= nested + 1e-6);
    }
}

#[test]
fn binomial_trials_equal_bernoulli_rows() {
    const TRIALS: usize = 80;
    let mut rng = TestRng::new(0);
    let labels = Table::from_curve(linspace(0.0, 3.0, 12).flat_map(|level| [level; TRIALS]), |level| {
        rng.bernoulli(1.0 - 0.5 * (-0.3 * level.powi(3)).exp())
    });
    let totals = Table { x: linspace(0.0, 3.0, 12).collect(), y: labels.y.chunks(TRIALS).map(sum).collect() };
    for activation in ["spline", "sigmoid"] {
        let expected = fit(&labels.data(), &Spec { loss: Loss::Binomial, ..parse_spec(activation) });
        let actual = fit(&totals.data().with_trials(&[TRIALS as f64; 12]).unwrap(), &parse_spec(activation));
        assert_close(&totals.predict_targets(&actual), &totals.predict_targets(&expected), 2e-3);
    }
}

#[test]
fn rates_are_counts_over_exposures() {
    let table = Table { x: vec![0.0, 0.0, 1.0, 1.0], y: vec![3.0, 9.0, 20.0, 10.0] };
    let data = table.data().with_exposure(&[1.0, 5.0, 2.0, 1.0]).unwrap();
    let fitted = fit(&data, &Spec { free: INTERCEPT, ..parse_spec("exp(z)") });
    assert_close(&table.predict_targets(&fitted), &[2.0, 2.0, 10.0, 10.0], 1e-9);
}

#[test]
fn rms_error_uses_target_units_and_chi_square_uses_sigma() {
    let mut rng = TestRng::new(0);
    let table = generate_noisy_tanh(&mut rng);
    let sigma: Vec<f64> = table.y.iter().map(|_| 0.1 + 0.2 * rng.uniform()).collect();
    let fitted = fit(&table.data().with_sigma(&sigma).unwrap(), &parse_spec("tanh"));
    let means = table.predict_targets(&fitted);
    let chi_square: f64 = (0..120).map(|i| ((means[i] - table.y[i]) / sigma[i]).powi(2)).sum();
    let actual = [fitted.rms_error, fitted.chi_square.unwrap(), fitted.reduced_chi_square.unwrap()];
    assert_close(&actual, &[table.compute_rmse(&fitted), chi_square, chi_square / 115.0], 1e-6);
}

#[test]
fn a_lasso_path_reaches_a_column_in_small_units() {
    let mut rng = TestRng::new(0);
    let mut table = rng.generate_table([400, 2], TestRng::normal, |rng, x| x[0] + x[1] + 0.1 * rng.normal());
    table.x.iter_mut().step_by(2).for_each(|income| *income = 5e4 + 2e4 * *income);
    assert!(fit(&table.data(), &Spec { alpha: Alpha::Cv, l1_ratio: 1.0, ..parse_spec("identity") }).r2 > 0.99);
}

#[test]
fn huber_threshold_uses_all_residuals() {
    let heavy_tailed = |rng: &mut TestRng, x: &[f64]| (x[0] - x[1]).tanh() + 0.1 * rng.normal() * rng.lognormal();
    let table = TestRng::new(0).generate_table([40_000, 2], TestRng::normal, heavy_tailed);
    for seed in 0..2 {
        let huber = Spec { loss: Loss::Huber, ..parse_spec("tanh") };
        let fitted = huber.fit(&table.data(), &Options { seed, ..Options::default() }, &Runner::default()).unwrap();
        let means = table.predict_targets(&fitted);
        let median_residual = median(means.iter().zip(&table.y).map(|(mean, y)| ((mean - y).abs(), 1.0)));
        assert_close(&[fitted.huber_threshold.unwrap() / median_residual], &[1.345 / 0.674_49], 2e-3);
    }
}

/// At the minimum, the gradient of the loss equals the lasso on each weight in use, and is within it on the others.
#[test]
fn wide_lasso_satisfies_kkt_conditions() {
    let [n, d] = [50, 400];
    let table = TestRng::new(3).generate_table([n, d], TestRng::lognormal, |rng, x| x[7] - 2.0 * x[300] + rng.normal());
    for alpha in [1.0, 0.1, 0.02] {
        let lasso = Spec { alpha: Alpha::Given(alpha), l1_ratio: 1.0, free: INTERCEPT, ..parse_spec("identity") };
        let fitted = fit(&table.data(), &lasso);
        let residuals = add_scaled(&table.y, -1.0, &table.predict_targets(&fitted));
        for (j, &weight) in fitted.model.coef.iter().enumerate() {
            let slope = (0..n).map(|i| table.x[i * d + j] * residuals[i]).sum::<f64>() / n as f64;
            let excess = if weight == 0.0 { slope.abs() - alpha } else { (slope - alpha.copysign(weight)).abs() };
            assert!(excess < 1e-5, "alpha {alpha}: weight {j} is off by {excess}");
        }
    }
}

#[test]
fn rows_beyond_minimum_of_benign_link_are_not_mirrored() {
    for (seed, activation) in (0..8).zip(["gelu", "silu"].into_iter().cycle()) {
        let spec = Spec { free: INTERCEPT, ..parse_spec(activation) };
        let neuron = |x: &[f64]| spec.activation.jet(0.4 * x[0] - 0.3 * x[1] + 0.3 * x[2] - 2.2)[0];
        let table =
            TestRng::new(seed).generate_table([200, 3], TestRng::normal, |rng, x| neuron(x) + 1e-4 * rng.normal());
        assert_close(&fit(&table.data(), &spec).model.coef, &[0.4, -0.3, 0.3], 1e-2);
    }
}

/// At the minimum, the gradient of the loss is alpha times each weight.
#[test]
fn wide_ridge_satisfies_stationarity_condition() {
    let [n, d] = [20, 1100];
    let mut table =
        TestRng::new(4).generate_table([n, d], TestRng::lognormal, |rng, x| x[7] - 2.0 * x[300] + rng.normal());
    for row in table.x.chunks_mut(d) {
        (1..d).for_each(|j| row[j] = (row[0] + row[j]) * [0.01, 1.0, 30.0, 0.0][j % 4]);
    }
    for (alpha, free) in [(1e-3, INTERCEPT), (10.0, INTERCEPT), (0.1, Free::NONE)] {
        let fitted = fit(&table.data(), &Spec { alpha: Alpha::Given(alpha), free, ..parse_spec("identity") });
        let residuals = add_scaled(&table.y, -1.0, &table.predict_targets(&fitted));
        let slope = |j: usize| (0..n).map(|i| table.x[i * d + j] * residuals[i]).sum::<f64>() / n as f64 / alpha;
        assert_close(&fitted.model.coef, &Vec::from_iter((0..d).map(slope)), 1e-6);
    }
}

#[test]
fn a_penalized_named_curve_is_its_penalized_formula() {
    let mut rng = TestRng::new(1);
    let table = Table::from_curve((0..20).map(|row| 0.5 * f64::from(row)), |x| {
        3.0 / (1.0 + (14.0 - 2.0 * x).exp()) + 0.1 * rng.normal()
    });
    let fit_penalized = |name: &str| fit(&table.data(), &parse_spec(name).with_penalty(Alpha::Given(0.1), 0.0));
    let [named, formula] = ["logistic", "sigmoid"].map(|name| table.predict_targets(&fit_penalized(name)));
    assert_close(&named, &formula, 1e-4);
}

#[test]
fn a_penalized_curve_whose_scale_diverges_is_no_worse_than_a_constant() {
    let table = Table { x: (1..9).map(f64::from).collect(), y: vec![0.0, 0.1, -0.1, 0.0, 0.1, 0.0, -0.1, 3.0] };
    for name in ["hill", "logistic", "gaussian", "decay"] {
        let actual = fit(&table.data(), &parse_spec(name).with_penalty(Alpha::Given(1e-6), 0.0));
        assert!(actual.r2 > -1e-6, "{name}: {}", actual.r2);
    }
}
