"""Losses, weights, penalties and standard errors, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, PoissonRegressor, Ridge

from oneuron import NeuronClassifier, NeuronRegressor

W = np.array([1, -0.5, 0.25])
NEARLY_LINEAR = "z + 1e-7*sin(z/9)"
PLAIN = {"fit_scale": False, "fit_offset": False}
LINKS = {"squared": "tanh", "huber": "tanh", "poisson": "exp(z)", "binomial": "sigmoid"}


def make_problem(loss, seed=0, rows=600):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 3))
    if loss == "poisson":
        return x, rng.poisson(np.exp(1 + 0.5 * x @ W)).astype(float)
    if loss == "binomial":
        return x, (rng.random(rows) < special.expit(0.3 + x @ W)).astype(float)
    return x, np.tanh(x @ W) + 0.1 * (rng.standard_t(2, rows) if loss == "huber" else rng.standard_normal(rows))


def move_intercept_last(values):
    """Statsmodels has the intercept first."""
    return np.roll(values, -1)


@pytest.mark.parametrize("rows", [320, 40_000])
@pytest.mark.parametrize(("loss", "family"), [("poisson", sm.families.Poisson), ("binomial", sm.families.Binomial)])
def test_generalised_linear_models_agree_with_statsmodels(loss, family, rows):
    x, y = make_problem(loss, rows=rows)
    x = 273 + 4 * x
    model = NeuronRegressor(LINKS[loss], loss=loss, **PLAIN).fit(x, y)
    for errors, kind in [("sandwich", "HC0"), ("classical", "nonrobust")]:
        reference, actual = (
            sm.GLM(y, sm.add_constant(x), family()).fit(tol=1e-13, cov_type=kind),
            model.infer(x, y, errors=errors),
        )
        assert_allclose(actual.estimate, move_intercept_last(reference.params), rtol=1e-6)
        assert_allclose(actual.stderr, move_intercept_last(reference.bse), rtol=1e-6)
    assert_allclose(model.deviance_, reference.deviance, rtol=1e-9)
    band = reference.get_prediction(sm.add_constant(x)[:5]).conf_int()
    assert_allclose(np.c_[model.bands(x[:5]).mean_low, model.bands(x[:5]).mean_high], band, rtol=1e-6)


def test_weighted_least_squares_agrees_with_statsmodels():
    x, y = make_problem("squared", rows=40)
    weights = np.random.default_rng(1).uniform(0.2, 3, 40)
    model, reference = NeuronRegressor("identity").fit(x, y, weights), sm.WLS(y, sm.add_constant(x), weights)
    assert_allclose(
        model.infer(x, y, weights, errors="sandwich").stderr, move_intercept_last(reference.fit().HC1_se), rtol=1e-6
    )
    assert_allclose(
        model.infer(x, y, weights, level=0.9).high, move_intercept_last(reference.fit().conf_int(0.1)[:, 1]), rtol=1e-6
    )
    expected = (
        reference.fit().get_prediction(sm.add_constant(x), weights=np.full(40, weights.mean())).conf_int(obs=True)
    )
    assert_allclose(model.bands(x).new_low, expected[:, 0], atol=1e-7)


def test_error_bars_agree_with_curve_fit():
    t, sigma = np.linspace(0, 4, 9), np.array([0.1, 0.2, 0.05] * 3)
    y = 5 * np.exp(-0.8 * t) + 1 + 0.7 * sigma * np.random.default_rng(0).standard_normal(9)

    def decay(t, rate, scale, offset):
        return scale * np.exp(rate * t) + offset

    for role, is_absolute in [({"sigma": sigma}, True), ({"sample_weight": sigma**-2}, False)]:
        expected, covariance = optimize.curve_fit(decay, t, y, [-1, 5, 1], sigma, is_absolute, xtol=1e-14, ftol=1e-14)
        actual = NeuronRegressor("exp(z)").fit(t[:, None], y, **role).infer(t[:, None], y, **role)
        assert_allclose(actual.estimate, expected, rtol=1e-6)
        assert_allclose(actual.stderr, np.sqrt(np.diag(covariance)), rtol=1e-5)


@pytest.mark.parametrize(("errors", "kind"), [("classical", "nonrobust"), ("sandwich", "HC0")])
def test_trials_and_exposures_agree_with_statsmodels(errors, kind):
    rng = np.random.default_rng(0)
    x, sizes = rng.standard_normal((30, 3)), rng.integers(5, 60, 30)
    successes, events = rng.binomial(sizes, special.expit(x @ W)), rng.poisson(sizes * np.exp(0.5 * x @ W - 2))
    design = sm.add_constant(x)
    for link, y, role, reference in [
        ("sigmoid", successes, "trials", sm.GLM(successes / sizes, design, sm.families.Binomial(), var_weights=sizes)),
        ("exp(z)", events, "exposure", sm.GLM(events, design, sm.families.Poisson(), exposure=sizes)),
    ]:
        actual = NeuronRegressor(link, **PLAIN).fit(x, y, **{role: sizes}).infer(x, y, errors=errors, **{role: sizes})
        expected = reference.fit(tol=1e-13, cov_type=kind)
        assert_allclose(actual.estimate, move_intercept_last(expected.params), rtol=1e-6)
        assert_allclose(actual.stderr, move_intercept_last(expected.bse), rtol=1e-6)


def test_huber_agrees_with_statsmodels_and_ignores_outliers():
    x, y = make_problem("huber")
    model = NeuronRegressor("identity", loss="huber").fit(x, y)
    reference = sm.RLM(y, sm.add_constant(x)).fit(tol=1e-13, conv="coefs", maxiter=200)
    assert_allclose([*model.coef_, model.intercept_], move_intercept_last(reference.params), atol=1e-6)
    assert_allclose(model.infer(x, y).stderr, move_intercept_last(reference.bse), rtol=0.01)
    for link, sigma in [("exp(-z^2)", lambda z: np.exp(-z * z)), ("spline", np.abs)]:
        y = sigma(x @ W) + 0.05 * np.random.default_rng(2).standard_normal(600)
        y[::20] = 1e4
        robust = NeuronRegressor(link, loss="huber").fit(x, y)
        assert np.median(abs(robust.predict(x) - sigma(x @ W))) < 0.02
        assert (robust.status_, robust.notes_) == ("converged", [])


@pytest.mark.parametrize("loss", LINKS)
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_count_of_two_equals_a_repeated_row(loss, is_learned):
    x, y = make_problem(loss)
    counts, link = np.random.default_rng(1).integers(0, 3, len(y)), "spline" if is_learned else LINKS[loss]
    options = PLAIN if loss in ("poisson", "binomial") and not is_learned else {}
    repeated = x.repeat(counts, 0), y.repeat(counts)
    counted_model = NeuronRegressor(link, loss=loss, **options).fit(x, y, counts=counts)
    repeated_model = NeuronRegressor(link, loss=loss, **options).fit(*repeated)
    assert_allclose(
        counted_model.predict(x),
        repeated_model.predict(x),
        rtol=1e-3 if is_learned else 1e-6,
        atol=1e-4 if is_learned else 1e-6,
    )
    assert_allclose(counted_model.infer(x, y, counts=counts).stderr, repeated_model.infer(*repeated).stderr, rtol=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "binomial"])
@pytest.mark.parametrize("link", ["spline", "identity", "silu", "tanh", "exp(z)", "sigmoid", "z^2"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*far outside")
def test_bounded_means_stay_in_range_far_from_the_data(loss, link):
    x, y = make_problem(loss)
    model = NeuronRegressor(link, loss=loss).fit(x, y)
    means = model.predict(30 * x)
    assert model.r2_ > 0.15
    assert means.min() > 0
    assert means.max() < (1 if loss == "binomial" else np.inf)


@pytest.mark.parametrize(("rows", "columns"), [(200, 20), (40, 150)])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e3, 1), (0.3, 1), (0.02, 1), (0.1, 0.5), (0.5, 0)])
def test_identity_with_a_penalty_agrees_with_scikit_learn(rows, columns, alpha, l1_ratio):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    x = (x + 0.7 * np.roll(x, 1, 1) + 3) * rng.uniform(0.3, 3, columns)
    y = x[:, :3] @ W + 0.3 * rng.standard_normal(rows)
    reference = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6) if l1_ratio else Ridge(alpha * rows)
    model, reference = NeuronRegressor("identity", alpha=alpha, l1_ratio=l1_ratio).fit(x, y), reference.fit(x, y)
    assert_allclose([*model.coef_, model.scale_, model.offset_], [*reference.coef_, 1, 0], atol=1e-6)
    assert_array_equal(model.coef_ == 0, reference.coef_ == 0)
    assert_allclose(model.predict(x), reference.predict(x), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_labels_of_zero_probability_do_not_stall_the_optimizer(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((40_000, 5))
    is_near = np.abs(x @ [0.5, -0.5, 0.3, 0.1, 0.6]) + 0.1 * rng.standard_normal(len(x)) < 0.7
    x[:, 4] = x[:, 4] > 0
    model = NeuronClassifier("exp(-z^2)", fit_scale=False, fit_offset=False).fit(x, is_near)
    z = x @ model.coef_ + model.intercept_
    gradient, curvature = np.where(is_near, 2 * z, -2 * z / np.expm1(z * z)), np.where(is_near, 2, 2 / (z * z))
    newton_decrement = (gradient @ x) @ np.linalg.solve(x.T * curvature @ x, gradient @ x)
    assert newton_decrement < 1e-9 * model.deviance_
    # Each label of zero probability is a barrier between local minima, so the starts may converge to different ones.
    assert all("many different minima" in note for note in model.notes_)


def make_autocorrelated_problem(rows, columns, correlation):
    """Each column is correlated with the previous one, and the target depends on the first four."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    return x + 3, x[:, :4].sum(axis=1) / 2 + rng.standard_normal(rows)


@pytest.mark.parametrize("link", ["identity", NEARLY_LINEAR])
@pytest.mark.parametrize("alpha", [0.1, 0.0012, 1e-4])
def test_a_lasso_on_correlated_columns_reaches_its_minimum(link, alpha):
    x, y = make_autocorrelated_problem(100_000, 24, 0.9)
    reference = Lasso(alpha, tol=1e-12, precompute=True, max_iter=10**5).fit(x, y)
    assert_allclose(NeuronRegressor(link, alpha=alpha, l1_ratio=1, **PLAIN).fit(x, y).coef_, reference.coef_, atol=1e-5)


@pytest.mark.parametrize(("l1_ratio", "has_intercept"), [(1, True), (0.5, False), (0, True)])
def test_the_linear_path_agrees_with_that_of_any_other_link(l1_ratio, has_intercept):
    (x, y), weights = make_autocorrelated_problem(300, 12, 0.5), np.arange(300) % 4 / 2
    x[:, 5], x[:, 6] = 7.0, 1e3 * x[:, 6]
    settings = {"alpha": "cv", "l1_ratio": l1_ratio, "fit_intercept": has_intercept, **PLAIN}
    linear_model, general_model = (
        NeuronRegressor(link, **settings).fit(x, y, weights) for link in ("identity", NEARLY_LINEAR)
    )
    assert_allclose(
        *([list(point.values()) for point in model.path_] for model in (linear_model, general_model)), rtol=5e-3
    )
    assert_allclose(linear_model.predict(x), general_model.predict(x), atol=0.05)


def test_a_few_rows_that_repeat_can_be_cross_validated():
    x, y = np.repeat([[0.0], [1.0]], 50, axis=0), np.repeat([0.0, 1, 0, 1], [45, 5, 5, 45])
    assert_allclose(
        NeuronClassifier("sigmoid", alpha="cv").fit(x, y).predict_proba([[0], [1]])[:, 1], [0.1, 0.9], atol=0.03
    )


def test_penalised_counts_and_classes_agree_with_scikit_learn():
    x, y = make_problem("poisson")
    actual = NeuronRegressor("exp(z)", loss="poisson", alpha=0.5, **PLAIN).fit(x, y)
    assert_allclose(actual.coef_, PoissonRegressor(alpha=0.5, tol=1e-12).fit(x, y).coef_, atol=1e-6)
    x, y = make_problem("binomial")
    reference = LogisticRegression(C=1 / (0.05 * len(y)), tol=1e-12).fit(x, y)
    assert_allclose(
        NeuronClassifier("sigmoid", alpha=0.05).fit(x, y).predict_proba(x), reference.predict_proba(x), atol=1e-6
    )


def test_a_free_scale_cannot_undo_the_penalty():
    x, y = make_problem("squared")
    free = NeuronRegressor("tanh").fit(x, 50 * y)
    models = [NeuronRegressor("tanh", alpha=alpha).fit(x, 50 * y) for alpha in (0.01, 0.1, 1)]
    assert_allclose([model.scale_ for model in models], free.scale_)
    assert np.all(np.diff([free.r2_, *(model.r2_ for model in models)]) < 0)


@pytest.mark.parametrize(("link", "sigma"), [("tanh", np.tanh), ("spline", np.tanh), ("z^2", np.square)])
def test_a_cross_validated_lasso_finds_a_few_columns_among_many(link, sigma):
    rng = np.random.default_rng(3)
    x, w = rng.standard_normal((1150, 300)), np.r_[0.6, -0.6, 0.5, np.zeros(297)]
    y = 4 * sigma(x @ w) + 0.2 * rng.standard_normal(1150)
    model = NeuronRegressor(link, alpha="cv", l1_ratio=1).fit(x[:150], y[:150])
    assert model.score(x[150:], y[150:]) > 0.95
    assert np.mean(model.coef_ == 0) > 0.7
    assert model.alpha_ == min(model.path_, key=lambda point: point["cv_loss"])["alpha"]


def test_standard_errors_agree_with_curve_fit_in_any_units():
    x, y = make_problem("squared")
    actual = NeuronRegressor("tanh").fit(x, y).infer(x, y)
    _, covariance = optimize.curve_fit(lambda x, *p: p[4] * np.tanh(x @ p[:3] + p[3]) + p[5], x, y, actual.estimate)
    assert_allclose(actual.stderr, np.sqrt(np.diag(covariance)), rtol=1e-4)
    scaled = x * [1e-8, 1, 1e8]
    rescaled = NeuronRegressor("tanh").fit(scaled, y).infer(scaled, y)
    assert_allclose(rescaled.estimate / rescaled.stderr, actual.estimate / actual.stderr, rtol=1e-6)


def test_undetermined_parameters_are_named_and_redundant_ones_left_out():
    x, y = make_problem("squared")
    wide = np.c_[x, x[:, 0] + x[:, 1]]
    assert NeuronRegressor("tanh").fit(wide, y).infer(wide, y).undetermined == ["x0", "x1", "x3"]
    step, y = np.arange(30.0)[:, None], (np.arange(30) >= 12) * (2 + 0.1 * np.random.default_rng(0).standard_normal(30))
    assert NeuronRegressor("sigmoid").fit(step, y).infer(step, y).undetermined == ["x0", "intercept"]
    for link, sigma in [("relu", lambda z: np.maximum(z, 0)), ("square", np.square), ("exp(z)", np.exp)]:
        y = 3 * sigma(0.5 * x @ W + 0.4) + 0.1 * np.random.default_rng(1).standard_normal(600)
        errors = NeuronRegressor(link).fit(x, y).infer(x, y).stderr
        assert len(errors) == 5
        assert np.all((errors > 0) & (errors < 0.1))


@pytest.mark.parametrize("link", ["tanh", "spline"])
@pytest.mark.parametrize("errors", ["classical", "sandwich"])
def test_intervals_have_nominal_coverage(link, errors):
    truth, covered = W / np.linalg.norm(W) if link == "spline" else W, []
    for seed in range(400):
        x, y = make_problem("squared", seed, 700)
        model = NeuronRegressor(link).fit(x[:500], y[:500])
        result, band, mean = model.infer(x[:500], y[:500], errors=errors), model.bands(x[500:]), np.tanh(x[500:] @ W)
        inside = [
            (result.low[:3], truth, result.high[:3]),
            (band.mean_low, mean, band.mean_high),
            (band.new_low, y[500:], band.new_high),
        ]
        covered.append([np.mean((low < value) & (value < high)) for low, value, high in inside])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)


def test_a_comparison_ranks_the_true_activation_first():
    x, y = make_problem("squared")
    model = NeuronRegressor(["relu", "tanh", "square"]).fit(x, y)
    assert model.activation_ == model.comparison_[0]["activation"] == "tanh"
    losses = {line["activation"]: line["cv_loss"] for line in model.comparison_}
    assert losses["tanh"] == pytest.approx(0.01, rel=0.15)
    assert losses["linear"] > 3 * losses["tanh"]


def test_a_classifier_keeps_its_labels_and_warns_on_separated_classes(tmp_path):
    x, y = make_problem("binomial")
    model = NeuronClassifier().fit(x, np.where(y, "yes", "no"))
    model.save(tmp_path / "model.json")
    assert_array_equal(NeuronClassifier.load(tmp_path / "model.json").predict(x), model.predict(x))
    with pytest.warns(ConvergenceWarning, match="separated"):
        NeuronClassifier("sigmoid").fit(x, x @ W > 0)


@pytest.mark.parametrize("loss", LINKS)
@pytest.mark.parametrize("link", ["spline", "silu"])
def test_a_constant_target_gives_a_constant_model_or_an_error(loss, link):
    x, model = make_problem("squared", rows=100)[0], NeuronRegressor(link, loss=loss)
    if loss == "binomial":
        with pytest.raises(ValueError, match="always 1"):
            model.fit(x, np.ones(100))
    else:
        assert_allclose(model.fit(x, np.ones(100)).predict(5 * x), 1, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "rows", "target", "weight", "message"),
    [
        ({}, 9, 1, -1, "`weights` is -1 in row 2"),
        ({"loss": "poisson"}, 9, -1, 1, "-1 in row 2"),
        ({"loss": "binomial"}, 9, 2, 1, "labels from 0 to 1"),
        ({}, 4, 1, 1, "a spline needs at least 5 rows"),
        ({"alpha": -1}, 9, 1, 1, "alpha"),
    ],
)
def test_invalid_input_gets_an_error_message(options, rows, target, weight, message):
    (x, y), weights = make_problem("binomial", rows=rows), np.ones(rows)
    y[2], weights[2] = target, weight
    with pytest.raises(ValueError, match=message):
        NeuronRegressor(**options).fit(x, y, weights)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_row_on_the_edge_of_the_domain_keeps_its_prediction():
    for seed in range(6, 300, 9):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((rng.integers(20, 400), rng.integers(1, 4)))
        y = rng.poisson(np.exp(x[:, 0]))
        model = NeuronRegressor("sqrt(z)", loss="poisson").fit(x, y)
        assert np.sum((model.predict(x) - y) ** 2) == pytest.approx(model.rss_, rel=1e-3)


def test_many_rows_of_zero_weight_may_hold_any_value():
    rng = np.random.default_rng(0)
    x, is_kept = rng.standard_normal((300_000, 20)), rng.random(300_000) < 0.9
    y = np.tanh(x[:, 0] - x[:, 1]) + 0.1 * rng.standard_normal(300_000)
    x[~is_kept] = 1e9
    weighted, dropped = NeuronRegressor("tanh").fit(x, y, is_kept), NeuronRegressor("tanh").fit(x[is_kept], y[is_kept])
    assert_allclose(weighted.coef_, dropped.coef_, atol=1e-6)


def test_dropped_rows_may_be_too_large_to_sum():
    x, y = make_problem("squared")
    is_kept = np.arange(len(y)) % 3 != 1
    expected = NeuronRegressor("tanh").fit(x[is_kept], y[is_kept]).coef_
    x[~is_kept] = 1e308
    assert_allclose(NeuronRegressor("tanh").fit(x, y, is_kept).coef_, expected, atol=1e-9)
