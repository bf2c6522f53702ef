//! Named curves and settings, as a fit shows them.

use std::f64::consts::TAU;

use proptest::prelude::*;

use super::Form;
use crate::diagnostics::Finding;
use crate::math::normal::normal_density;
use crate::math::vector::{geomspace, linspace};
use crate::testing::{Table, TestRng, assert_close, build_proptest_config, fit, parse_spec_with_settings};
use crate::{Error, Fit, Status};

fn get_estimates<const N: usize>(fit: &Fit, names: [&str; N]) -> [f64; N] {
    names.map(|name| fit.parameter(name).unwrap_or_else(|| panic!("there is no `{name}`")).estimate)
}

fn evaluate_peak(x: f64, [center, sigma, height]: [f64; 3]) -> f64 {
    height * normal_density((x - center) / sigma) * TAU.sqrt()
}

#[test]
fn named_curves_recover_their_parameters() {
    type Case = (&'static str, fn(f64) -> f64, &'static [(&'static str, f64)]);
    let cases: [Case; 12] = [
        (
            "gaussian",
            |x| 1.0 + evaluate_peak(x, [4.0, 0.5, -3.0]),
            &[("center", 4.0), ("fwhm", 1.177_410_022_5), ("area", -3.759_942_411_9)],
        ),
        (
            "lorentzian",
            |x| 2.0 / (1.0 + (x - 6.0).powi(2) / 4.0),
            &[("gamma", 2.0), ("fwhm", 4.0), ("area", 2.0 * TAU)],
        ),
        (
            "pseudo_voigt",
            |x| 0.3 / (1.0 + (x - 5.0).powi(2)) + 0.7 * (-(x - 5.0).powi(2)).exp2(),
            &[("fwhm", 2.0), ("fraction", 0.3)],
        ),
        (
            "hill",
            |x| 5.0 + 90.0 / (1.0 + (x / 2.0).powi(2)),
            &[("ec50", 2.0), ("hill", -2.0), ("top", 95.0), ("bottom", 5.0)],
        ),
        ("hill5", |x| (1.0 + 2.0 / x).powf(-0.5), &[("asymmetry", 0.5), ("ec50", 2.0 / 3.0), ("c", 2.0)]),
        ("michaelis_menten", |x| 7.0 * x / (3.0 + x), &[("vmax", 7.0), ("km", 3.0)]),
        ("decay", |x| 1.0 + 4.0 * (-x / 2.0).exp2(), &[("amplitude", 4.0), ("half_life", 2.0), ("offset", 1.0)]),
        ("logistic", |x| 3.0 / (1.0 + (2.0 * (x - 4.0)).exp()), &[("rate", -2.0), ("midpoint", 4.0), ("top", 3.0)]),
        ("gompertz", |x| 3.0 * (-(4.0 - x).exp()).exp(), &[("rate", 1.0), ("midpoint", 4.0)]),
        ("power", |x| 2.0 * x.powf(1.5) - 1.0, &[("amplitude", 2.0), ("exponent", 1.5), ("offset", -1.0)]),
        (
            "sine",
            |x| -2.0 * (TAU * x / 3.0 + 1.0).sin(),
            &[("amplitude", 2.0), ("period", 3.0), ("phase", 1.0 - TAU / 2.0)],
        ),
        (
            "von_mises",
            |x| 4.0 * (2.0 * ((x - 1.0).cos() - 1.0)).exp(),
            &[("center", 1.0), ("kappa", 2.0), ("period", TAU)],
        ),
    ];
    for (name, equation, expected) in cases {
        let actual = Table::from_curve(linspace(0.0, 10.0, 41), equation).fit(name);
        assert_eq!(actual.status, Status::Exact, "{name}");
        for &(parameter, value) in expected {
            assert!((get_estimates(&actual, [parameter])[0] - value).abs() < 1e-8, "{parameter} of {name}");
        }
    }
}

#[test]
fn active_bound_is_reported_and_matches_fixed_parameter() {
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(geomspace(1e-9, 1e-5, 12), |x| 110.0 / (1.0 + x / 1e-7) - 10.0 + rng.normal());
    let [bounded, fixed] =
        ["bottom=0:", "bottom=0"].map(|setting| fit(&table.data(), &parse_spec_with_settings("hill", &[setting])));
    assert!(bounded.findings.contains(&Finding::AtBound { name: "bottom".into(), bound: 0.0, is_upper: false }));
    assert_close(&[bounded.rss / fixed.rss], &[1.0], 1e-10);
}

#[test]
fn bounds_select_peak() {
    let table = Table::from_curve(linspace(0.0, 100.0, 201), |x| {
        evaluate_peak(x, [20.0, 2.0, 9.0]) + evaluate_peak(x, [70.0, 2.0, 1.0])
    });
    let actual = fit(&table.data(), &parse_spec_with_settings("gaussian", &["center=50:", "offset=0", "sigma=:10"]));
    assert_close(&get_estimates(&actual, ["center", "sigma", "height"]), &[70.0, 2.0, 1.0], 1e-6);
}

#[test]
fn tied_peaks_share_width_and_are_sorted() {
    let mut rng = TestRng::new(1);
    let spectrum =
        |x| [[60.0, 3.0, 2.0], [30.0, 3.0, 1.0], [37.0, 3.0, 0.5]].map(|it| evaluate_peak(x, it)).iter().sum::<f64>();
    let table = Table::from_curve(linspace(0.0, 100.0, 300), |x| spectrum(x) + 0.01 * rng.normal());
    let actual = fit(&table.data(), &parse_spec_with_settings("gaussian; gaussian; gaussian", &["sigma=sigma_1"]));
    assert_close(
        &get_estimates(&actual, ["center_1", "center_2", "center_3", "sigma_1"]),
        &[30.0, 37.0, 60.0, 3.0],
        0.1,
    );
    assert_eq!(get_estimates(&actual, ["sigma_2", "sigma_3"]), get_estimates(&actual, ["sigma_1"; 2]));
    assert_eq!(actual.degrees_of_freedom, 300.0 - 8.0);
}

#[test]
fn ec50_outside_dose_range_is_reported() {
    let mut rng = TestRng::new(0);
    let table = Table::from_curve(geomspace(1e-9, 1e-5, 9), |x| 100.0 / (1.0 + x / 4e-5) + 0.3 * rng.normal());
    let actual = fit(&table.data(), &parse_spec_with_settings("hill", &["bottom=0"]));
    assert_eq!(actual.status, Status::Doubtful);
    assert!(actual.notes[0].contains("ec50 is above 1e-5, the highest dose"), "{:?}", actual.notes);
}

#[test]
fn invalid_setting_error_names_parameter() {
    let names = ["a".into(), "b".into()];
    for (formula, setting, expected_name) in [
        ("hill", "ec5=1", "ec5"),
        ("hill", "ec50=-1", "ec50"),
        ("hill", "top=2:1", "top"),
        ("gaussian", "fwhm=1", "fwhm"),
        ("psychometric", "guess=2", "guess"),
        ("spline; spline", "a_1=2", "a_1"),
        ("spline; spline", "a_2=a_1", "a_2"),
    ] {
        let count = if formula.starts_with("spline") { 2 } else { 1 };
        let error = Form::new(&parse_spec_with_settings(formula, &[setting]), &names[..count]).unwrap_err();
        assert!(matches!(&error, Error::Parameter { name, .. } if name == expected_name), "{error}");
    }
}

#[test]
fn large_sigmoid_power_keeps_precision() {
    let member = parse_spec_with_settings("sigmoid(z)^nu", &["nu=free"]).activation.at(&[1e20]).unwrap();
    assert_close(&[member.jet(1e20_f64.ln())[0]], &[(-1_f64).exp()], 1e-12);
}

proptest! {
    #![proptest_config(build_proptest_config(40))]

    #[test]
    fn peak_fit_is_invariant_to_units(seed: u64, power in -12..12, origin in -1e4..1e4) {
        let unit = 10_f64.powi(power);
        let mut rng = TestRng::new(seed);
        let table = Table::from_curve(linspace(0.0, 50.0, 60), |x| evaluate_peak(x, [31.0, 2.0, 1.0]) + 0.05 * rng.normal());
        let x = table.x.iter().map(|x| unit * (x + origin)).collect();
        let other = Table { x, y: table.y.iter().map(|y| y / unit).collect() };
        let [center, sigma, height] = get_estimates(&other.fit("gaussian"), ["center", "sigma", "height"]);
        let expected = get_estimates(&table.fit("gaussian"), ["center", "sigma", "height"]);
        assert_close(&[center / unit - origin, sigma / unit, height * unit], &expected, 1e-6);
    }
}
