use ndarray::{Array2, Axis, array};

use crate::batch::tests::{column, curves, doses, response};
use crate::batch::{Batch, BatchOptions, BatchStatus, Fits};
use crate::data::Role;
use crate::model::Loss;
use crate::testing::{Table, TestRng, assert_close, fit, parse_spec};
use crate::{Errors, Options, Runner, Spec, infer};

fn fit_globally(spec: &Spec, batch: &Batch, shared: &[&str], errors: Errors) -> Fits {
    let batch_options = BatchOptions::default().with_shared(shared.iter().copied()).with_errors(errors);
    spec.fit_many(batch, &batch_options, &Options::default(), &Runner::default()).unwrap()
}

/// Lines with one slope are a linear model, whose estimate and error have closed forms.
#[test]
fn a_shared_slope_is_that_of_the_analysis_of_covariance() {
    let x = column((0..9).map(|i| f64::from(i - 4)));
    let y = curves(&x, 5, 0.5, |x, shape| 2.0 * x + 10.0 * shape);
    let fits =
        fit_globally(&parse_spec("line"), &Batch::new(x.view(), y.view()).unwrap(), &["slope"], Errors::Classical);
    let squares = 5.0 * 60.0;
    let slope = (&x * &y).sum() / squares;
    let residuals = &y - &y.mean_axis(Axis(0)).unwrap() - slope * &x;
    let variance = residuals.mapv(|residual| residual * residual).sum() / (45.0 - 6.0);
    for (name, expected) in
        [("slope", slope), ("slope_stderr", (variance / squares).sqrt()), ("offset_stderr", (variance / 9.0).sqrt())]
    {
        assert_close(&fits.column(name).unwrap(), &[expected; 5], 1e-7);
    }
    assert_eq!(fits.status, [BatchStatus::Converged; 5]);
}

#[test]
fn rows_of_no_weight_are_absent_and_counts_are_repeated_rows() {
    let x = column((0..8).map(f64::from));
    let y = curves(&x, 3, 0.5, |x, shape| 2.0 * x + 10.0 * shape);
    let compute_stderr = |rows: Vec<usize>, role: Option<(Role, Array2<f64>)>| {
        let [x, y] = [&x, &y].map(|table| table.select(Axis(0), &rows));
        let batch = role
            .iter()
            .fold(Batch::new(x.view(), y.view()).unwrap(), |batch, it| batch.with(it.0, it.1.view()).unwrap());
        fit_globally(&parse_spec("line"), &batch, &["slope"], Errors::Classical).column("slope_stderr").unwrap()
    };
    let repeat_rows = |count: usize| Vec::from_iter((0..8).cycle().take(8 * count));
    let weights = column((0..32).map(|row| f64::from(row < 8)));
    assert_close(
        &compute_stderr(repeat_rows(4), Some((Role::Weights, weights))),
        &compute_stderr(repeat_rows(1), None),
        1e-9,
    );
    assert_close(
        &compute_stderr(repeat_rows(1), Some((Role::Counts, column([4.0; 8])))),
        &compute_stderr(repeat_rows(4), None),
        1e-9,
    );
}

/// If every parameter is shared, a global fit is one fit of all the rows.
#[test]
fn sharing_everything_gives_the_pooled_fit_under_every_loss_and_kind_of_errors() {
    let mut rng = TestRng::new(1);
    let x = column((0..20).map(|row| 0.5 * f64::from(row)));
    let y = Array2::from_shape_fn((20, 3), |(row, _)| rng.poisson(5.0 + 80.0 * (-0.4 * x[[row, 0]]).exp()));
    let pooled = Table { x: x.iter().flat_map(|&x| [x; 3]).collect(), y: y.iter().copied().collect() };
    let (trials, pooled_trials) = (column([150.0; 20]), [150.0; 60]);
    for loss in [Loss::Squared, Loss::Huber, Loss::Poisson, Loss::Binomial] {
        let spec = parse_spec("decay").with_loss(loss);
        let (mut batch, mut data) = (Batch::new(x.view(), y.view()).unwrap(), pooled.data());
        if loss == Loss::Binomial {
            batch = batch.with(Role::Trials, trials.view()).unwrap();
            data = data.with(Role::Trials, &pooled_trials).unwrap();
        }
        for (errors, tolerance) in
            [(Errors::Classical, 2e-3), (Errors::Sandwich, 2e-3), (Errors::Profile, 5e-3), (Errors::Bootstrap, 0.3)]
        {
            let mut single = fit(&data, &spec);
            infer(&mut single, &data, errors, 0.95, &Runner::default()).unwrap();
            let expected = single.parameter("rate").unwrap();
            let fits = fit_globally(&spec, &batch, &["rate", "amplitude", "offset"], errors);
            let [rate, stderr, high] = ["rate", "rate_stderr", "rate_high"].map(|name| fits.column(name).unwrap()[2]);
            let margin = expected.high.unwrap() - expected.estimate;
            let errors_of = [
                (rate - expected.estimate) / margin,
                stderr / expected.stderr.unwrap() - 1.0,
                (high - rate) / margin - 1.0,
            ];
            assert!(errors_of.iter().all(|error| error.abs() < tolerance), "{loss} with {errors:?}: {errors_of:?}");
        }
    }
}

#[test]
fn shared_plateaus_give_trusted_curves_with_one_interval() {
    let x = doses();
    let y = curves(&x, 6, 2.0, response);
    let fits = fit_globally(
        &parse_spec("hill"),
        &Batch::new(x.view(), y.view()).unwrap(),
        &["top", "bottom"],
        Errors::Profile,
    );
    assert_eq!(fits.status, [BatchStatus::Converged; 6]);
    let [low, high] = ["top_low", "top_high"].map(|name| fits.column(name).unwrap());
    assert!(low == [low[0]; 6] && low[0] < 95.0 && 95.0 < high[0] && high[0] - low[0] < 2.5, "{low:?} {high:?}");
}

#[test]
fn a_shared_ec50_beyond_the_doses_is_doubtful() {
    let x = column([0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0]);
    for count in 5..9 {
        let y = curves(&x, count, 0.1, |dose, shape| (80.0 + 40.0 * shape) / (1.0 + dose / 1000.0));
        let fits =
            fit_globally(&parse_spec("hill"), &Batch::new(x.view(), y.view()).unwrap(), &["ec50"], Errors::Classical);
        assert!(
            fits.status.iter().all(|&status| status == BatchStatus::Doubtful),
            "{:?} {:?}",
            fits.status,
            fits.column("ec50")
        );
    }
}

#[test]
fn a_member_whose_own_slope_diverges_is_doubtful() {
    let x = column([0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0]);
    let y = array![
        [100.0, 99.0, 96.0, 90.0, 76.0, 51.0, 24.0, 10.0, 3.0],
        [101.0, 98.0, 100.0, 99.0, 102.0, 80.0, 0.0, 2.0, 1.0]
    ];
    let fits = fit_globally(
        &parse_spec("hill"),
        &Batch::new(x.view(), y.t()).unwrap(),
        &["top", "bottom", "ec50"],
        Errors::Classical,
    );
    assert_eq!(fits.status[1], BatchStatus::Doubtful, "{:?}", fits.column("hill"));
}

fn fit_groups(name: &str, shared: &str, x: &Array2<f64>, curve: impl Fn(f64, f64) -> f64) -> Fits {
    let mut rng = TestRng::new(2);
    let groups: Vec<usize> = (0..x.nrows()).map(|row| 2 * row / x.nrows()).collect();
    let y = column(x.iter().zip(&groups).map(|(&x, &group)| curve(x, group as f64) + 0.01 * rng.normal()));
    let labels = vec![vec!["a".into()], vec!["b".into()]];
    let batch = Batch::new(x.view(), y.view()).unwrap().with_groups(&groups, vec!["group".into()], labels).unwrap();
    fit_globally(&parse_spec(name), &batch, &[shared], Errors::Classical)
}

#[test]
fn a_shared_amplitude_is_one_value_for_groups_that_start_at_different_inputs() {
    let x = column((0..50).map(|row| 0.4 * f64::from(row % 25) + f64::from(3 * (row / 25))));
    let amplitudes =
        fit_groups("decay", "amplitude", &x, |x, group| 5.0 * (-x / (3.0 + group)).exp()).column("amplitude").unwrap();
    assert_close(&amplitudes, &[amplitudes[0]; 2], 1e-9);
    assert_close(&amplitudes, &[5.0; 2], 0.03);
}

#[test]
fn a_shared_periodic_center_is_not_the_mean_of_two_periods() {
    let x = column((0..50).map(|row| 0.4 * f64::from(row % 25)));
    let fits = fit_groups("von_mises", "center", &x, |x, group| (x + 0.02 * (group - 0.5)).cos().exp());
    assert!(fits.column("center").unwrap()[0].cos() > 0.999, "{:?}", fits.column("center"));
}

#[test]
fn other_members_do_not_validate_noise_and_dead_wells_do_not_shrink_errors() {
    let mut rng = TestRng::new(3);
    let x = column((0..25).map(|row| 0.4 * f64::from(row)));
    let get_target = |(row, fit): (usize, usize)| match fit {
        0..3 => 5.0 * (-0.5 * x[[row, 0]]).exp() + 0.2 * rng.normal(),
        3..13 => 0.2 * rng.normal(),
        _ => 0.0,
    };
    let y = Array2::from_shape_fn((25, 20), get_target);
    let [live, all] = [13, 20].map(|count| {
        fit_globally(
            &parse_spec("decay"),
            &Batch::new(x.view(), y.slice(ndarray::s![.., ..count])).unwrap(),
            &["rate"],
            Errors::Classical,
        )
    });
    assert!(
        all.status[..3].iter().all(|it| it.is_trusted())
            && all.status[3..].iter().filter(|it| it.is_trusted()).count() <= 1
    );
    assert_eq!(all.column("tau_stderr").unwrap()[..13], live.column("tau_stderr").unwrap());
    assert!(all.column("tau").unwrap()[19].is_nan());
}
