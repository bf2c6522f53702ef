"""Named curves, settings and sums, against certified values and reference implementations."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.base import clone

from oneuron import NeuronClassifier, NeuronRegressor

DATA = Path(__file__).parents[2] / "data"


def load_table(name):
    values = np.loadtxt(DATA / name, delimiter=",", skiprows=1)
    return values[:, :-1], values[:, -1]


def hill(x, ec50, slope, top, bottom):
    return bottom + (top - bottom) * special.expit(slope * (np.log(np.maximum(x, 1e-300)) - np.log(ec50)))


def make_dose_response(noise=3.0, seed=0):
    dose = np.repeat(np.r_[0, np.geomspace(1e-9, 1e-5, 8)], 3)
    return dose[:, None], hill(dose, 1e-7, -1.2, 100, 5) + np.random.default_rng(seed).normal(0, noise, len(dose))


# NIST's parameters as functions of the weight, the intercept and the scale, with their values and standard deviations.
CERTIFIED = {
    "eckerle4": (
        lambda w, b, a: [a / abs(w), 1 / abs(w), -b / w],
        [1.5543827178, 4.0888321754, 451.54121844],
        [1.5408051163e-2, 4.6803020753e-2, 4.6800518816e-2],
    ),
    "mgh10": (
        lambda w, b, a: [a, 1 / w, b / w],
        [5.6096364710e-3, 6181.3463463, 345.22363462],
        [1.5687892471e-4, 23.309021107, 0.78486103508],
    ),
    "misra1a": (lambda w, a: [a, w], [238.94212918, 5.5015643181e-4], [2.7070075241, 7.2668688436e-6]),
    "misra1c": (lambda w, a: [a, w], [636.42725809, 2.0813627256e-4], [4.6638326572, 1.7728423155e-6]),
    "chwirut2": (
        lambda w, b, a: [w, b * np.exp(b) / a, w * np.exp(b) / a],
        [0.16657666537, 5.1653291286e-3, 1.2150007096e-2],
        [3.8303286810e-2, 6.6621605126e-4, 1.5304234767e-3],
    ),
    "danwood": (lambda w, a: [a, w], [0.76886226176, 3.8604055871], [1.8281973860e-2, 5.1726610913e-2]),
}


@pytest.mark.parametrize("case", json.loads((DATA / "nist/nist.json").read_text()), ids=lambda case: case["file"])
def test_one_neuron_matches_the_certified_parameters_and_deviations(case):
    to_nist_parameters, values, deviations = CERTIFIED[case["file"][5:-4]]
    x, y = load_table(f"nist/{case['file']}")
    actual = NeuronRegressor(case["activation"], fit_intercept=case["bias"], fit_offset=False).fit(x, y).infer(x, y)
    steps = np.diag(1e-6 * actual.estimate)
    changes = [
        np.subtract(to_nist_parameters(*actual.estimate + step), to_nist_parameters(*actual.estimate - step))
        for step in steps
    ]
    jacobian = np.transpose(changes) / (2 * np.diag(steps))
    assert_allclose(to_nist_parameters(*actual.estimate), values, rtol=1e-6)
    assert_allclose(np.sqrt(np.diag(jacobian @ actual.covariance @ jacobian.T)), deviations, rtol=1e-6)


@pytest.mark.parametrize("case", json.loads((DATA / "nist/sums.json").read_text()), ids=lambda case: case["file"])
def test_sums_reach_the_certified_sums_of_squares(case):
    model = NeuronRegressor(case["activation"], parameters=case["parameters"]).fit(*load_table(f"nist/{case['file']}"))
    assert model.rss_ == pytest.approx(case["rss"], rel=1e-8)


def test_a_tuning_curve_and_a_peak_on_a_slope_have_their_known_values():
    tuning = NeuronRegressor("von_mises", loss="poisson", parameters={"period": 360}).fit(*load_table("tuning.csv"))
    actual = [tuning.parameters_["center"], tuning.parameters_["kappa"], tuning.deviance_]
    assert_allclose(actual, [349.686, 2.064138, 132.0913], rtol=3e-6)
    peak = NeuronRegressor("gaussian; line").fit(*load_table("peak_on_slope.csv")).parameters_
    actual = [peak[name] for name in ("center_1", "sigma_1", "height_1", "slope_2")]
    assert_allclose(actual, [454.726, 8.15775, 496.851, -4.9301], rtol=1e-5)


def test_a_dose_response_with_controls_has_the_errors_of_curve_fit():
    x, y = make_dose_response()
    actual = NeuronRegressor("hill").fit(x, y).infer(x, y)
    options = {"method": "trf", "x_scale": "jac", "jac": "3-point", "diff_step": 1e-5, "xtol": 1e-14, "ftol": 1e-14}
    expected, covariance = optimize.curve_fit(hill, x[:, 0], y, [1e-7, -1, 100, 5], **options)
    assert list(actual.name) == ["ec50", "hill", "top", "bottom", "ec10", "ec90"]
    assert_allclose(actual.estimate[:4], expected, rtol=1e-6)
    assert_allclose(actual.covariance[:4, :4], covariance, rtol=1e-3)
    assert actual.low[0] * actual.high[0] == pytest.approx(actual.estimate[0] ** 2, rel=1e-9, abs=0)


def test_a_voigt_peak_matches_scipy():
    x = np.linspace(-20, 30, 101)
    actual = NeuronRegressor("voigt").fit(x[:, None], 7 * special.voigt_profile(x - 3, 1.5, 0.8)).parameters_
    assert_allclose([actual[name] for name in ("center", "sigma", "gamma", "area")], [3, 1.5, 0.8, 7], rtol=1e-7)


def test_a_profile_interval_ends_where_the_f_test_does():
    x, y = make_dose_response(noise=10)
    model = NeuronRegressor("hill").fit(x, y)
    actual = model.infer(x, y, errors="profile")
    rss_threshold = model.rss_ * (1 + stats.f.ppf(0.95, 1, 23) / 23)
    for bound in (actual.low[1], actual.high[1]):
        assert NeuronRegressor("hill", parameters={"hill": bound}).fit(x, y).rss_ == pytest.approx(
            rss_threshold, rel=1e-3
        )


def test_a_bootstrap_agrees_with_the_linear_errors_on_many_rows():
    x, y = (np.concatenate(part) for part in zip(*(make_dose_response(seed=seed) for seed in range(10)), strict=True))
    model = NeuronRegressor("hill").fit(x, y)
    assert_allclose(model.infer(x, y, errors="bootstrap").stderr, model.infer(x, y).stderr, rtol=0.25)


def test_the_usual_links_give_the_ordinary_glm_in_each_estimator():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    labels, counts = 1.0 * (rng.random(300) < special.expit(x[:, 0])), rng.poisson(np.exp(x[:, 1]))
    for model, y, family in [
        (NeuronRegressor("sigmoid", loss="binomial"), labels, sm.families.Binomial()),
        (NeuronClassifier("sigmoid"), labels, sm.families.Binomial()),
        (NeuronRegressor("normal_cdf", loss="binomial"), labels, sm.families.Binomial(sm.families.links.Probit())),
        (NeuronRegressor("exp(z)", loss="poisson"), counts, sm.families.Poisson()),
    ]:
        expected = sm.GLM(y, np.c_[x, np.ones(300)], family).fit(tol=1e-12).params
        assert_allclose(list(model.fit(x, y).parameters_.values()), expected, atol=1e-6)
    assert (
        "scale" in NeuronRegressor("sigmoid", loss="binomial", parameters={"scale": "free"}).fit(x, labels).parameters_
    )


def test_a_log_transform_is_stored_and_a_raw_dose_suggests_hill():
    x, y = (part[3:] for part in make_dose_response())
    logged = NeuronRegressor("sigmoid", log=0).fit(x, y)
    assert_allclose(logged.predict(x), NeuronRegressor("hill").fit(x, y).predict(x), rtol=1e-6)
    assert_allclose(logged.inverse(logged.predict(x)).estimate, x[:, 0], rtol=1e-6)
    with pytest.warns(match="`hill`"):
        NeuronRegressor("sigmoid").fit(x, y)


def test_ten_rows_distinguish_two_peak_shapes():
    x = np.linspace(-4, 4, 10)[:, None]
    y = 1 / (1 + x[:, 0] ** 2) + np.random.default_rng(0).normal(0, 0.003, 10)
    assert NeuronRegressor(["gaussian", "lorentzian"]).fit(x, y).activation_ == "lorentzian"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "hill5", "linear": ["batch", "day"], "parameters": {"bottom": (0, None)}},
        {"activation": "swish(b); tanh", "log": "dose", "parameters": {"b": (0.1, 10)}},
        {"activation": "spline", "n_neurons": 2, "loss": "poisson", "log": "dose"},
        {"activation": "monotone", "linear": "batch", "loss": "huber", "log": "dose"},
        {"activation": "concave"},
    ],
    ids=str,
)
def test_every_kind_of_model_round_trips_through_its_file(options, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"dose": rng.lognormal(0, 2, 300), "day": rng.normal(size=300), "batch": rng.choice(["a", "b"], 300)}
    )
    y = rng.poisson(20 * x.dose / (1 + x.dose) + 3 * (x.batch == "a") + x.day**2)
    model = NeuronRegressor(**options).fit(x, y)
    model.infer(x, y)
    model.save(tmp_path / "model.json")
    for copy in (NeuronRegressor.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(x), model.predict(x))
        assert_array_equal(copy.bands(x).mean_low, model.bands(x).mean_low)
        assert copy.parameters_ == model.parameters_
        assert_allclose(clone(copy).fit(x, y).predict(x), model.predict(x), rtol=1e-6)


def test_several_links_predict_concrete_better_than_rs_ppr():
    x, y = load_table("concrete.csv")
    is_test = np.arange(len(y)) % 5 == 0
    model = NeuronRegressor("spline", n_neurons=3).fit(x[~is_test], y[~is_test])
    assert model.coef_.shape == (3, 8)
    assert model.score(x[is_test], y[is_test]) > 0.8326
