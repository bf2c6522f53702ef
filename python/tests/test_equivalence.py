"""Equivalent requests give the same fit through every interface."""

import csv
import io

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from support import run_cli

from oneuron import NeuronClassifier, NeuronRegressor, fit_many

SCREEN = ["data/screen.csv", "--target", "signal", "--features", "dose", "--by", "compound"]


def test_gradient_descent_under_huber_loss_resists_outliers():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 3))
    y = np.tanh(x @ [0.8, -0.5, 0.3]) + 0.002 * rng.standard_normal(2000) + (rng.uniform(size=2000) < 0.15) * 0.2
    gd_model, auto_model = (NeuronRegressor("tanh", loss="huber", solver=solver).fit(x, y) for solver in ("gd", "auto"))
    assert abs(gd_model.offset_) < 0.002
    assert gd_model.offset_ == pytest.approx(auto_model.offset_, abs=1e-4)


def test_a_nonnegative_lasso_matches_scikit_learn():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((200, 6))
    x /= x.std(axis=0)
    y = x @ [2, -1, 0.5, 0, 0.02, 1] + 3 + 0.3 * rng.standard_normal(200)
    bounds = {f"x{j}": (0, None) for j in range(6)}
    actual = NeuronRegressor(
        "identity", fit_scale=False, fit_offset=False, alpha=0.1, l1_ratio=1, parameters=bounds
    ).fit(x, y)
    expected = Lasso(0.1, positive=True, tol=1e-12).fit(x, y)
    np.testing.assert_allclose([*actual.coef_, actual.intercept_], [*expected.coef_, expected.intercept_], atol=1e-5)


@pytest.mark.parametrize("options", [{"linear": 3}, {"n_neurons": 2}, {"parameters": {"offset": (0.5, None)}}])
@pytest.mark.parametrize("alpha", [0.02, "cv"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_lasso_works_with_sums_bounds_and_linear_columns(options, alpha):
    rng = np.random.default_rng(2)
    x = rng.standard_normal((400, 6))
    y = np.tanh(x[:, 0] - x[:, 1]) + 0.45 + 0.05 * rng.standard_normal(400)
    model = NeuronRegressor("tanh", alpha=alpha, l1_ratio=1, **options).fit(x, y)
    assert model.r2_ > 0.9
    assert np.abs(np.atleast_2d(model.coef_ * np.c_[np.atleast_1d(model.scale_)]))[:, 4:].max() < 0.02


def test_a_batch_compares_models_and_inverts_its_curves(tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.json"
    run_cli("fit", *SCREEN, "-a", "hill,line", "--errors", "classical", "--table", table, "-o", model)
    first = next(csv.DictReader(table.open()))
    assert first["model"] == "hill"
    targets_path = tmp_path / "readings.csv"
    targets_path.write_text(f"compound,signal\nA,{(float(first['top']) + float(first['bottom'])) / 2}\n")
    (row,) = csv.DictReader(io.StringIO(run_cli("predict", model, targets_path, "--inverse").stdout))
    assert float(row["dose"]) == pytest.approx(float(first["ec50"]), rel=1e-6)
    assert float(row["low"]) < float(row["dose"]) < float(row["high"])


def test_the_inverse_of_many_fits_undoes_their_predictions():
    time = np.linspace(0, 10, 30)
    fits = fit_many(time, np.exp(-time[:, None] / [2.0, 3.0]), "decay")
    np.testing.assert_allclose(fits.inverse(fits.predict([1.0, 4.0])).estimate, [[1, 1], [4, 4]], rtol=1e-6)
    with pytest.warns(RuntimeWarning, match="far outside"):
        fits.predict([100.0])


def test_a_saved_model_keeps_its_doubtful_status(tmp_path):
    rng = np.random.default_rng(3)
    x = np.linspace(0, 1, 30)[:, None]
    with pytest.warns(ConvergenceWarning):
        NeuronRegressor("gaussian").fit(x, rng.standard_normal(30)).save(tmp_path / "model.json")
    loaded = NeuronRegressor.load(tmp_path / "model.json")
    assert loaded.status_ == "doubtful"
    with pytest.warns(ConvergenceWarning, match="The fit is doubtful"):
        loaded.predict(x)
    np.savetxt(tmp_path / "x.csv", x, header="x0", comments="")
    assert "The fit is doubtful" in run_cli("predict", tmp_path / "model.json", tmp_path / "x.csv").stderr


@pytest.mark.parametrize("activation", ["exp(-z^2)", "sigmoid"])
def test_the_classifier_is_the_regressor_under_the_binomial_loss(activation):
    rng = np.random.default_rng(4)
    x = rng.standard_normal((3000, 2))
    z = x @ [1.0, 0.5]
    y = rng.uniform(size=3000) < (1 / (1 + np.exp(-z)) if activation == "sigmoid" else 0.1 + 0.7 * np.exp(-z * z))
    classifier = NeuronClassifier(activation).fit(x, y)
    regressor = NeuronRegressor(activation, loss="binomial").fit(x, y.astype(float))
    assert (classifier.scale_, classifier.deviance_) == (regressor.scale_, regressor.deviance_)
    assert (classifier.scale_ == 1) == (activation == "sigmoid")


def test_the_inverse_of_several_targets_keeps_each_one_apart(tmp_path):
    x = np.linspace(0, 10, 21)
    noise = 0.001 * np.random.default_rng(5).standard_normal((21, 3))
    y = np.c_[2 * x, 3 * x, np.exp(-((x - 5) ** 2))] + noise
    np.savetxt(tmp_path / "curves.csv", np.c_[x, y], delimiter=",", header="t,A,B,C", comments="")
    run_cli("fit", tmp_path / "curves.csv", "--targets", "rest", "-a", "line,gaussian", "-o", tmp_path / "model.json")
    done = run_cli("predict", tmp_path / "model.json", "-", "--inverse", stdin="A,B,C\n4,,0.5\n")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert (float(row["A_t"]), row["B_t"], row["C_t"]) == (pytest.approx(2, abs=0.01), "NaN", "NaN")
    assert "have no inverse" in done.stderr
    assert "never reached" not in done.stderr
