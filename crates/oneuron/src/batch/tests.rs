use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::{Array1, Array2, Axis};

use super::job::{BatchEvaluator, Job};
use super::{Batch, BatchOptions, BatchStatus, Fits, PredictionTally, fit_best_many};
use crate::data::Role;
use crate::diagnostics::Finding;
use crate::model::{Free, Loss, Setting};
use crate::runner::Monitor;
use crate::testing::{TestRng, parse_spec, parse_spec_with_settings};
use crate::{Errors, Options, Runner, Spec};

pub(super) fn fit_many(spec: &Spec, batch: &Batch) -> Fits {
    spec.fit_many(batch, &BatchOptions::default(), &Options::default(), &Runner::default()).unwrap()
}

/// A column for each curve, whose shape follows from a number between 0 and 1.
pub(super) fn curves(x: &Array2<f64>, count: usize, noise: f64, curve: impl Fn(f64, f64) -> f64) -> Array2<f64> {
    let mut rng = TestRng::new(count as u64);
    let shapes: Vec<f64> = (0..count).map(|_| rng.uniform()).collect();
    Array2::from_shape_fn((x.nrows(), count), |(i, k)| curve(x[[i, 0]], shapes[k]) + noise * rng.normal())
}

pub(super) fn column(values: impl IntoIterator<Item = f64>) -> Array2<f64> {
    Array1::from_iter(values).insert_axis(Axis(1))
}

fn peak(x: f64, shape: f64) -> f64 {
    3.0 + (shape - 0.5).signum() * 20.0 * (-0.5 * ((x - 6.0 - 12.0 * shape) / (1.2 + shape)).powi(2)).exp()
}

pub(super) fn response(dose: f64, shape: f64) -> f64 {
    5.0 + 90.0 / (1.0 + (dose / 10_f64.powf(-7.5 + shape)).powf(0.8 + shape))
}

pub(super) fn doses() -> Array2<f64> {
    column((0..30).map(|i| if i < 3 { 0.0 } else { 1e-9 * 3_f64.powi(i / 3 - 1) }))
}

/// The name of the batch evaluator that is chosen, and the number of fits that it stores with no fallback.
fn run_evaluator(spec: &Spec, batch: &Batch) -> (&'static str, usize) {
    let (batch_options, options, runner) = Default::default();
    let job = Job::new(batch, std::slice::from_ref(&spec.activation), spec, &batch_options, &options).unwrap();
    let Some(evaluator) = job.select_evaluator(&runner).unwrap() else { return ("none", 0) };
    let fits = Fits::collect(&job, 64, &runner, |chunk, runner| evaluator.fit(chunk, runner)).unwrap();
    let name = if matches!(evaluator, BatchEvaluator::Lanes(_)) { "lanes" } else { "layer" };
    (name, fits.status.iter().filter(|status| status.is_fitted()).count())
}

#[track_caller]
fn assert_each_is_as_alone(spec: &Spec, batch: &Batch) {
    let fits = fit_many(spec, batch);
    let runner = Runner::default();
    for (number, (row, model)) in fits.rows().zip(fits.models.get(0..batch.len()).unwrap()).enumerate() {
        let alone = batch.with_data(number, |data| spec.fit(data, &Options::default(), &runner)).unwrap();
        assert_eq!(fits.status[number], alone.status.into(), "{} {number}", spec.activation);
        assert_eq!(fits.notes.get(&number).map_or("", String::as_str), alone.notes.join(" "));
        assert!((row[1] / alone.rss - 1.0).abs() < 1e-7 && (row[2] - alone.r2).abs() < 1e-7, "{row:?} {}", alone.rss);
        for parameter in alone.parameters().iter().filter(|_| alone.status.is_trusted()) {
            let found = fits.column(&parameter.name).unwrap()[number];
            assert!((found - parameter.estimate).abs() < 1e-3 * found.abs().max(0.1), "{found} for {parameter:?}");
        }
        let [ours, theirs] = [model.unwrap(), alone.model].map(|model| model.predict(batch.x(), &runner).unwrap());
        assert!(ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-3 * alone.rss.sqrt()));
    }
}

#[test]
fn curves_in_lanes_are_what_they_would_be_alone() {
    let even = column((0..25).map(f64::from));
    let decay: fn(f64, f64) -> f64 = |x, shape| 2.0 + 50.0 * (-x * (0.1 + shape)).exp();
    let cases = [
        (parse_spec("gaussian"), even.clone(), peak as fn(f64, f64) -> f64),
        (parse_spec("gaussian").with("offset", Setting::Fixed(3.0)), even.clone(), peak),
        (parse_spec("exp(-z^2)"), even.clone(), peak),
        (parse_spec("decay"), even.clone(), decay),
        (parse_spec("michaelis_menten"), even.clone(), |x, shape| 60.0 * x / (1.0 + 5.0 * shape + x)),
        (parse_spec("hill"), doses(), response),
        (parse_spec("hill").with("bottom", Setting::Fixed(5.0)), doses(), response),
        (parse_spec("gaussian; line"), even, peak),
    ];
    for (spec, x, curve) in cases {
        let mut y = curves(&x, 21, 1.0, curve);
        (0..21).step_by(4).for_each(|k| y[[k, k]] = f64::NAN);
        let batch = Batch::new(x.view(), y.view()).unwrap();
        assert_each_is_as_alone(&spec, &batch);
        let sigma = column((0..x.nrows()).map(|i| 1.0 + 0.2 * (i % 3) as f64));
        assert_each_is_as_alone(&spec, &batch.with(Role::Sigma, sigma.view()).unwrap());
    }
}

/// With doses far apart, some curves rise between two of them, and have no finite slope.
#[test]
fn steps_in_lanes_are_as_doubtful_as_alone() {
    let x = column((0..14).map(|i| f64::from(i / 2)));
    let y = curves(&x, 120, 4.0, |x, shape| 80.0 / (1.0 + (3.5 * (x - 2.0 - 2.0 * shape)).exp()));
    let batch = Batch::new(x.view(), y.view()).unwrap();
    let spec = parse_spec("sigmoid");
    let fits = fit_many(&spec, &batch);
    assert!(fits.status.iter().filter(|&&standing| standing == BatchStatus::Doubtful).count() > 5);
    for (number, row) in fits.rows().enumerate() {
        let alone = batch.with_data(number, |data| spec.fit(data, &Options::default(), &Runner::default())).unwrap();
        assert_eq!(fits.status[number], alone.status.into(), "{number}");
        assert!((row[1] / alone.rss - 1.0).abs() < 1e-6, "{number}");
    }
}

#[test]
fn a_layer_is_what_its_targets_would_be_alone() {
    let mut rng = TestRng::new(1);
    let x = Array2::from_shape_fn((700, 6), |(_, j)| rng.normal() * 10_f64.powi(j as i32) + j as f64);
    let weights = Array2::from_shape_fn((6, 10), |(j, _)| 0.4 * rng.normal() / 10_f64.powi(j as i32));
    let y = x.dot(&weights).mapv(|z| z / (1.0 + (-z).exp()) + 0.05 * rng.normal());
    let spec = Spec { free: Free { intercept: true, scale: false, offset: false }, ..parse_spec("silu") };
    let batch = Batch::new(x.view(), y.view()).unwrap();
    assert_each_is_as_alone(&spec, &batch);
    assert!(matches!(run_evaluator(&spec, &batch), ("layer", 7..)));
}

#[test]
fn a_wide_layer_needs_no_single_fits() {
    let mut rng = TestRng::new(7);
    let x = Array2::from_shape_fn((4000, 250), |_| rng.normal());
    let weights = Array2::from_shape_fn((250, 8), |_| rng.normal() / 250_f64.sqrt());
    let spec = parse_spec("silu").with_free(Free { intercept: true, scale: false, offset: false });
    for noise in [0.1, 0.5] {
        let y = x.dot(&weights).mapv(|z| z / (1.0 + (-z).exp()) + noise * rng.normal());
        assert!(matches!(run_evaluator(&spec, &Batch::new(x.view(), y.view()).unwrap()), ("layer", 7..)), "{noise}");
    }
}

/// Rows in tight clusters, mostly on the far side of GELU's minimum, as in a language model.
#[test]
fn a_layer_on_clustered_inputs_is_recovered_exactly() {
    let mut rng = TestRng::new(2);
    let centres = Array2::from_shape_fn((60, 40), |_| rng.normal());
    let mut x = Array2::from_shape_fn((480, 40), |(i, j)| centres[[i % 60, j]] + 0.3 * rng.normal());
    x.rows_mut().into_iter().for_each(|mut row| row -= row.sum() / 40.0);
    let weights = Array2::from_shape_fn((40, 16), |_| 0.15 * rng.normal());
    let gelu: crate::Activation = "gelu".parse().unwrap();
    let y = x.dot(&weights).mapv(|z| gelu.values(&[z - 1.5])[0]);
    let spec = Spec { free: Free { intercept: true, scale: false, offset: false }, ..parse_spec("gelu") };
    let fits = fit_many(&spec, &Batch::new(x.view(), y.view()).unwrap());
    assert!(fits.status.iter().all(|standing| standing.is_trusted()));
    assert!(fits.column("intercept").unwrap().iter().all(|intercept| (intercept + 1.5).abs() < 1e-7));
}

#[test]
fn neither_neighbours_nor_threads_change_a_curve() {
    let x = doses();
    let y = curves(&x, 300, 3.0, response);
    let spec = parse_spec("hill");
    let all = fit_many(&spec, &Batch::new(x.view(), y.view()).unwrap());
    let some = Batch::new(x.view(), y.slice(ndarray::s![.., 37..])).unwrap();
    let one_thread = Runner::default().with_threads(1);
    let some = spec.fit_many(&some, &BatchOptions::default(), &Options::default(), &one_thread).unwrap();
    assert_eq!(all.column("ec50").unwrap()[37..], some.column("ec50").unwrap());
}

#[test]
fn a_bad_group_is_a_status_in_its_row() {
    let x = column((0..40).map(|i| f64::from(i / 2)));
    let y = column((0..40).map(|i| if i % 2 == 0 { f64::NAN } else { (-0.25 * f64::from(i / 2)).exp() }));
    let of_row: Vec<usize> = (0..40).map(|i| i % 2).collect();
    let labels = ["empty", "good", "absent"].map(|label| vec![label.into()]).into();
    let batch = Batch::new(x.view(), y.view()).unwrap().with_groups(&of_row, vec!["well".into()], labels).unwrap();
    let fits = fit_many(&parse_spec("decay"), &batch);
    assert_eq!(fits.status, [BatchStatus::Failed, BatchStatus::Exact, BatchStatus::Failed]);
    assert!(fits.notes[&0].contains("no rows") && (fits.column("tau").unwrap()[1] - 4.0).abs() < 1e-8);
    let predictions = fits.models.predict(x.view(), Some(&of_row), &Runner::default()).unwrap();
    assert!(predictions[0].is_nan() && (predictions[9] - (-1_f64).exp()).abs() < 1e-8);
}

#[test]
fn cancelled_work_keeps_what_is_finished() {
    struct Impatient(AtomicBool);

    impl Monitor for Impatient {
        fn advance(&self, done: usize, _total: usize) {
            self.0.fetch_or(done >= 3, Ordering::Relaxed);
        }

        fn is_cancelled(&self) -> bool {
            self.0.load(Ordering::Relaxed)
        }
    }

    let x = doses();
    let y = curves(&x, 1000, 3.0, response);
    let batch = Batch::new(x.view(), y.view()).unwrap();
    let monitor = Impatient(AtomicBool::new(false));
    let runner = Runner::default().with_threads(1).with_monitor(&monitor);
    let fits = parse_spec("hill").fit_many(&batch, &BatchOptions::default(), &Options::default(), &runner).unwrap();
    assert!(fits.status[0].is_trusted() && fits.status[999] == BatchStatus::Skipped);
    let [kept, all] = [fits, fit_many(&parse_spec("hill"), &batch)].map(|fits| fits.column("ec50").unwrap());
    assert!(kept[0] == all[0] && kept[999].is_nan());
}

/// Every route to one problem, under every loss and row role: named, as a formula, with an inactive bound, with the rows
/// reversed, and in a batch.
#[test]
fn every_route_gives_one_fit_under_every_loss_and_role() {
    let cases = [
        (Loss::Squared, None),
        (Loss::Squared, Some(Role::Weights)),
        (Loss::Squared, Some(Role::Sigma)),
        (Loss::Squared, Some(Role::Counts)),
        (Loss::Huber, None),
        (Loss::Huber, Some(Role::Sigma)),
        (Loss::Poisson, None),
        (Loss::Poisson, Some(Role::Exposure)),
        (Loss::Poisson, Some(Role::Counts)),
        (Loss::Binomial, Some(Role::Trials)),
    ];
    let x = column((0..25).map(f64::from));
    let mut rng = TestRng::new(5);
    for (loss, role) in cases {
        let sizes = column((0..25).map(|row| f64::from(if role == Some(Role::Trials) { 200 } else { 1 + row % 3 })));
        // The last peaks are weak.
        let mut y = Array2::from_shape_fn((25, 8), |(row, fit)| {
            let height = 90.0 / (1 + fit * fit) as f64;
            let mean = 20.0 + height * (-0.5 * ((row as f64 - 8.0 - fit as f64) / 2.5).powi(2)).exp();
            rng.poisson(if role == Some(Role::Exposure) { mean * sizes[[row, 0]] } else { mean })
        });
        y.mapv_inplace(|count| count.min(if loss == Loss::Binomial { 200.0 } else { f64::MAX }));
        let fit_route = |spec: Spec, step: isize| {
            let [x, y, sizes] = [&x, &y, &sizes].map(|table| table.slice(ndarray::s![..;step, ..]).to_owned());
            let batch = Batch::new(x.view(), y.view()).unwrap();
            let batch = role.iter().fold(batch, |batch, &role| batch.with(role, sizes.view()).unwrap());
            let spec = spec.with_loss(loss);
            let fit_alone = |fit| batch.with_data(fit, |data| Ok(crate::testing::fit(data, &spec))).unwrap();
            (Vec::from_iter((0..8).map(fit_alone)), fit_many(&spec, &batch), run_evaluator(&spec, &batch))
        };
        let (reference, ..) = fit_route(parse_spec("gaussian"), 1);
        let routes = [
            (parse_spec("gaussian"), 1),
            (parse_spec("gaussian"), -1),
            (parse_spec("exp(-z^2/2)"), 1),
            (parse_spec_with_settings("gaussian", &["offset=-1e9:1e9"]), 1),
        ];
        for (spec, step) in routes {
            let context = format!("{} under {loss} with {role:?}", spec.activation);
            let (alone, batched, evaluator) = fit_route(spec, step);
            let has_lanes = loss == Loss::Squared && role != Some(Role::Counts);
            assert!(
                if has_lanes { matches!(evaluator, ("lanes", 2..)) } else { evaluator.0 == "none" },
                "{context}: {evaluator:?}"
            );
            for (fit, (expected, deviance)) in reference.iter().zip(batched.column("deviance").unwrap()).enumerate() {
                assert_eq!(
                    (alone[fit].status, batched.status[fit]),
                    (expected.status, expected.status.into()),
                    "{context}"
                );
                assert_eq!(batched.notes.get(&fit).map_or("", String::as_str), alone[fit].notes.join(" "), "{context}");
                // A fit to noise may end anywhere along a flat valley.
                let tolerance = if expected.status.is_trusted() { 1e-4 } else { 1e-2 };
                let errors = [deviance, alone[fit].deviance].map(|actual| (actual / expected.deviance - 1.0).abs());
                assert!(errors.iter().all(|&error| error < tolerance), "{context}, fit {fit}: {errors:?}");
            }
        }
    }
}

#[test]
fn error_bars_that_hide_a_peak_make_it_doubtful_in_the_lanes_too() {
    let x = column((0..25).map(f64::from));
    let y = curves(&x, 8, 1.0, |x, _| 20.0 * (-0.5 * ((x - 12.0) / 2.0).powi(2)).exp());
    let sigma = column([30.0; 25]);
    let batch = Batch::new(x.view(), y.view()).unwrap().with(Role::Sigma, sigma.view()).unwrap();
    assert_each_is_as_alone(&parse_spec("gaussian"), &batch);
    assert!(fit_many(&parse_spec("gaussian"), &batch).status.iter().all(|&status| status == BatchStatus::Doubtful));
}

#[test]
fn a_trusted_fit_keeps_its_note_and_a_constant_target_is_doubtful() {
    let doses = column([1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0]);
    let y = curves(&doses, 2, 0.01, |dose, _| 1.0 / (1.0 + (dose / 11.0).powi(7)));
    let bounded = parse_spec_with_settings("hill", &["hill=-2:-0.5", "top=1", "bottom=0"]);
    let fits = fit_many(&bounded, &Batch::new(doses.view(), y.view()).unwrap());
    assert!(matches!(fits.findings(1), [Finding::AtBound { bound: -2.0, .. }, ..]), "{:?}", fits.notes);

    let y = Array2::from_shape_fn((8, 3), |(row, fit)| [(-doses[[row, 0]] / 20.0).exp(), 0.0, 7.5][fit]);
    let fits = fit_many(&parse_spec("decay"), &Batch::new(doses.view(), y.view()).unwrap());
    assert_eq!(fits.status, [BatchStatus::Exact, BatchStatus::Doubtful, BatchStatus::Doubtful]);
    assert!(
        fits.findings(1) == [Finding::ConstantTarget]
            && fits.column("tau").unwrap()[1..].iter().all(|tau| tau.is_nan())
    );
}

#[test]
fn a_layer_in_the_dip_of_its_activation_has_the_loss_of_each_fit_alone() {
    let mut rng = TestRng::new(4);
    for (name, column_count) in ["gelu", "silu"].into_iter().cycle().zip((2..9).cycle()).take(28) {
        let spec = parse_spec(name).with_free(Free { intercept: true, scale: false, offset: false });
        let x = Array2::from_shape_fn((300, column_count), |_| rng.normal());
        let weights = Array2::from_shape_fn((column_count, 8), |_| 0.4 * rng.normal() / (column_count as f64).sqrt());
        let intercept = -0.8 - 2.2 * rng.uniform();
        let y = x.dot(&weights).mapv(|z| spec.activation.values(&[z + intercept])[0] + 0.003 * rng.normal());
        let batch = Batch::new(x.view(), y.view()).unwrap();
        for (fit, rss) in fit_many(&spec, &batch).column("rss").unwrap().into_iter().enumerate() {
            let alone = batch.with_data(fit, |data| Ok(crate::testing::fit(data, &spec))).unwrap();
            assert!(rss < 1.001 * alone.rss, "{name} with intercept {intercept}: {rss} for {}", alone.rss);
        }
    }
}

#[test]
fn later_errors_belong_to_the_fits_that_were_made() {
    let x = doses();
    let mut y = curves(&x, 20, 2.0, response);
    y.column_mut(3).assign(&x.column(0).mapv(|dose| response(dose, 0.5)));
    let (batch_options, runner) = (BatchOptions::default().with_errors(Errors::Classical), Runner::default());
    let batch = Batch::new(x.view(), y.view()).unwrap();
    let fits = fit_many(&parse_spec("hill"), &batch);
    let later = fits.with_errors(0, &batch, &batch_options, &runner).unwrap();
    let at_once = parse_spec("hill").fit_many(&batch, &batch_options, &Options::default(), &runner).unwrap();
    assert_eq!((&later.status, later.models.neurons().unwrap()), (&fits.status, fits.models.neurons().unwrap()));
    assert_eq!(later.column("ec50_stderr"), at_once.column("ec50_stderr"));

    y[[7, 11]] += 0.5;
    let error = fits.with_errors(0, &Batch::new(x.view(), y.view()).unwrap(), &batch_options, &runner).unwrap_err();
    assert!(error.to_string().contains("changed"));
}

#[test]
fn predictions_repeat_the_notes_and_the_doubt() {
    let x = column((0..11).map(f64::from));
    let y = ndarray::concatenate![Axis(1), curves(&x, 1, 0.01, |x, _| (0.3 * x).exp()), curves(&x, 1, 1.0, |_, _| 0.0)];
    let models = fit_many(&parse_spec("decay"), &Batch::new(x.view(), y.view()).unwrap()).models;
    let mut tally = PredictionTally::default();
    models
        .predictions(
            crate::Matrix::new(&[5.0_f64, 100.0][..], 2, 1, crate::Order::RowMajor).unwrap(),
            None,
            &mut tally,
            &Runner::default(),
        )
        .unwrap();
    assert!(models.notes_on(&tally).concat().contains("far outside"));
    assert!(
        models.format_warning(&tally).unwrap().starts_with("1 of the fits in use are not trusted. The first is `1`.")
    );
}

#[test]
fn each_fit_of_a_comparison_has_its_own_winner() {
    let x = column((0..60).map(|row| f64::from(row) / 5.0 - 6.0));
    let shapes: [fn(f64, f64) -> f64; 2] = [|x, _| (-0.5 * x * x).exp(), |x, _| 1.0 / (1.0 + x * x)];
    let [gaussian, lorentzian] = shapes.map(|shape| curves(&x, 1, 0.005, shape));
    let y = ndarray::concatenate![Axis(1), lorentzian, gaussian];
    let activations = ["gaussian", "lorentzian"].map(|name| name.parse().unwrap());
    let (spec, batch_options, options, runner) = Default::default();
    let fits =
        fit_best_many(&Batch::new(x.view(), y.view()).unwrap(), &activations, &spec, &batch_options, &options, &runner)
            .unwrap();
    assert_eq!([0, 1].map(|fit| fits.winner(fit).unwrap()), ["lorentzian", "gaussian"]);
    assert!((fits.column("sigma").unwrap()[1] - 1.0).abs() < 0.01);
}

#[test]
fn no_number_in_the_data_causes_a_panic() {
    let extremes = [1.7e308, -1.7e308, 1e300, 1e160, 1e-160, 1e-300, 5e-324, f64::INFINITY];
    let mut rng = TestRng::new(6);
    let names =
        crate::model::CURVES.iter().map(|curve| curve.name).chain(["tanh", "exp(z)", "spline", "gaussian; line"]);
    for (name, extreme) in names.flat_map(|name| extremes.map(|extreme| (name, extreme))) {
        let x = column((1..=12).map(f64::from));
        let mut y = curves(&x, 3, 0.5, peak);
        y.column_mut(0).mapv_inplace(|y| y * extreme);
        y[[(12.0 * rng.uniform()) as usize, 1]] = extreme;
        let batch_options = BatchOptions::default().with_errors(Errors::Classical);
        let mut one_extreme_input = x.clone();
        one_extreme_input[[11, 0]] = extreme;
        for (index, x) in [x.clone(), x * extreme, one_extreme_input].iter().enumerate() {
            let batch = Batch::new(x.view(), y.view()).unwrap();
            let fits =
                parse_spec(name).fit_many(&batch, &batch_options, &Options::default(), &Runner::default()).unwrap();
            assert!(!fits.is_interrupted() && (index > 0 || fits.status[2].is_fitted()), "{name} with {extreme}");
            for (status, row) in fits.status.iter().zip(fits.rows()) {
                assert!(
                    !status.is_trusted() || row[1..4].iter().all(|it| it.is_finite()),
                    "{name} with {extreme}: {row:?}"
                );
            }
        }
    }
}
