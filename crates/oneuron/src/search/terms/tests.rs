//! Sums and shapes, found with no starts.

use proptest::prelude::*;

use crate::diagnostics::Finding;
use crate::math::vector::{dot, geomspace, linspace};
use crate::model::{Loss, Neurons};
use crate::testing::{Table, TestRng, assert_close, build_proptest_config, fit, parse_spec, parse_spec_with_settings};
use crate::{Errors, Options, Runner, Spec, Status, infer};

fn build_repeated_spec(activation: &str, count: usize) -> Spec {
    Spec { neurons: Neurons::Given(count), ..parse_spec(activation) }
}

fn build_auto_spec(activation: &str) -> Spec {
    Spec { neurons: Neurons::Auto, ..parse_spec(activation) }
}

fn evaluate_two_index_model(x: &[f64]) -> f64 {
    (x[0] + x[1]).tanh() + 0.5 * (x[1] - x[2]).powi(2)
}

#[test]
fn shapes_are_found_among_many_columns() {
    type Family = (&'static str, fn(f64) -> f64, &'static str, f64);
    let families: [Family; 3] = [
        ("swish(b)", |z| z / (1.0 + (-3.0 * z).exp()), "b=0.1:10", 3.0),
        ("z + a*sin(z)^2", |z| z + 1.5 * z.sin().powi(2), "a=free", 1.5),
        ("sigmoid(z)^nu", |z| (1.0 + (-z).exp()).powf(-0.3), "nu=free", 0.3),
    ];
    for (formula, link, setting, expected) in families {
        let table = TestRng::new(2)
            .generate_table([400, 5], TestRng::normal, |_, x| link(dot(x, &[1.0, -0.5, 0.7, 0.2, 0.0]) + 0.3));
        let result = fit(&table.data(), &parse_spec_with_settings(formula, &[setting, "scale=1", "offset=0"]));
        assert_eq!(result.status, Status::Exact, "{formula}");
        assert_close(result.model.activation.family().1, &[expected], 1e-8);
    }
}

#[test]
fn two_decays_are_resolved() {
    let result =
        Table::from_curve(geomspace(0.01, 20.0, 50), |x| 2.0 * (-3.0 * x).exp() - (-0.4 * x).exp()).fit("decay; decay");
    let estimates =
        ["rate_1", "amplitude_1", "rate_2", "amplitude_2"].map(|name| result.parameter(name).unwrap().estimate);
    assert_close(&estimates, &[0.4, -1.0, 3.0, 2.0], 1e-8);
}

#[test]
fn a_redundant_term_is_reported_and_auto_omits_it() {
    let mut rng = TestRng::new(4);
    let table = Table::from_curve(linspace(0.0, 60.0, 200), |x| x.sin() + 0.6 * (2.3 * x).cos() + 0.2 * rng.normal());
    let chosen = fit(&table.data(), &build_auto_spec("sine"));
    assert_eq!((chosen.comparison[0].neurons, chosen.status), (Some(2), Status::Converged));
    let surplus = fit(&table.data(), &build_repeated_spec("sine", 3));
    assert!(surplus.findings.iter().any(|finding| matches!(finding, Finding::UnsupportedTerm { .. })));
}

#[test]
fn a_term_that_explains_nothing_does_not_fail() {
    let table = Table::from_curve([0.0, 1.0].repeat(10), |x| 3.0 * x);
    assert!(table.compute_rmse(&table.fit("hill; line; gompertz")) < 1e-9);
}

#[test]
fn a_small_network_is_recovered() {
    let network = |_: &mut TestRng, x: &[f64]| {
        (x[0] + x[1]).tanh() - 2.0 * (x[2] - x[3] + 0.5).tanh() + 0.5 * (2.0 * x[4]).tanh()
    };
    let result = fit(
        &TestRng::new(0).generate_table([500, 6], TestRng::normal, network).data(),
        &build_repeated_spec("tanh", 3),
    );
    assert_eq!(result.status, Status::Exact);
    assert_close(&Vec::from_iter(result.model.terms().iter().map(|term| term.scale.abs())), &[2.0, 1.0, 0.5], 1e-8);
}

#[test]
fn two_links_are_learned_with_their_directions_and_errors() {
    let skewed = |rng: &mut TestRng| (0.5 * rng.normal()).exp() * 2.0 - 2.2;
    let table =
        TestRng::new(0).generate_table([1500, 4], skewed, |rng, x| evaluate_two_index_model(x) + 0.1 * rng.normal());
    let mut result = fit(&table.data(), &build_auto_spec("spline"));
    assert_eq!((result.model.further.len(), result.status), (1, Status::Converged));

    infer(&mut result, &table.data(), Errors::Classical, 0.95, &Runner::default()).unwrap();
    let half = 0.5_f64.sqrt();
    for (parameter, expected) in result.parameters().iter().zip([0.0, half, half, 0.0, half, half, 0.0, 0.0]) {
        let error = parameter.stderr.unwrap();
        assert!((parameter.estimate.abs() - expected).abs() < 4.0 * error && error < 0.02, "{parameter:?}");
    }
    let bands = result.model.bands(table.matrix(), 0.95, &Runner::default()).unwrap();
    let covered = bands
        .iter()
        .zip(table.x.chunks(4))
        .filter(|(band, x)| (band.mean_low..band.mean_high).contains(&evaluate_two_index_model(x)));
    assert!((1250..1500).contains(&covered.count()));
}

#[test]
fn learned_links_of_counts_and_labels_add_up_on_their_natural_scale() {
    for loss in [Loss::Poisson, Loss::Binomial] {
        let mean = |x: &[f64]| loss.to_mean((2.0 * x[0]).sin() + 0.5 * x[1]);
        let target = |rng: &mut TestRng, x: &[f64]| {
            if loss == Loss::Poisson { rng.poisson(mean(x)) } else { rng.bernoulli(mean(x)) }
        };
        let table = TestRng::new(1).generate_table([4000, 2], TestRng::normal, target);
        let result = fit(&table.data(), &Spec { loss, linear: vec!["x1".into()], ..parse_spec("spline") });
        assert_close(&result.model.linear, &[0.0, 0.5], 0.1);
        let truth = Table { y: table.x.chunks(2).map(mean).collect(), ..table };
        assert!(truth.compute_rmse(&result) < if loss == Loss::Poisson { 0.15 } else { 0.04 });
    }
}

#[test]
fn a_peak_is_found_on_a_learned_background() {
    let mut rng = TestRng::new(0);
    let spectrum = |x: f64| 3.0 * (x / 30.0).sin() + 2.0 * (-0.5 * (x - 62.0).powi(2)).exp();
    let result =
        Table::from_curve(linspace(0.0, 100.0, 400), |x| spectrum(x) + 0.1 * rng.normal()).fit("gaussian; spline");
    assert_close(
        &["center_1", "sigma_1", "height_1"].map(|name| result.parameter(name).unwrap().estimate),
        &[62.0, 1.0, 2.0],
        0.15,
    );
}

#[test]
fn the_weights_of_a_learned_link_keep_their_settings() {
    let table = TestRng::new(0)
        .generate_table([600, 3], TestRng::normal, |rng, x| evaluate_two_index_model(x) + 0.1 * rng.normal());
    let result = fit(
        &table.data(),
        &parse_spec_with_settings("monotone; convex", &["x2_1=0", "x1_1=x0_1", "x0_2=0", "x1_2=:0"]),
    );
    let half = 0.5_f64.sqrt();
    assert_close(&result.model.coef, &[half, half, 0.0], 1e-12);
    assert_close(&result.model.further[0].coef, &[0.0, -half, half], 0.02);
}

proptest! {
    #![proptest_config(build_proptest_config(6))]

    #[test]
    fn thread_count_does_not_change_a_sum(seed: u64, activation in proptest::sample::select(vec!["spline", "tanh"])) {
        let table = TestRng::new(seed).generate_table([300, 3], TestRng::normal, |rng, x| evaluate_two_index_model(x) + 0.1 * rng.normal());
        let [one, three] = [1, 3].map(|threads| {
            build_repeated_spec(activation, 2).fit(&table.data(), &Options::default(), &Runner::default().with_threads(threads))
        });
        prop_assert_eq!(one, three);
    }
}
