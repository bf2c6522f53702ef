"""Activations given as functions and as tables."""

import numpy as np
import pytest
from scipy.special import expit

from oneuron import NeuronRegressor, analyze

GRID = np.linspace(-8, 8, 200)


@pytest.mark.parametrize(
    ("activation", "formula"),
    [
        (lambda z: z * expit(z), "silu"),
        (lambda z: max(z - 0.3, 0), "relu(z - 0.3)"),
        (lambda z: np.tanh(z).astype(np.float32), "tanh"),
        (np.sign, "sign"),
        ((GRID, np.tanh(GRID)), "tanh"),
    ],
)
def test_the_reported_error_bounds_the_true_error(activation, formula):
    actual, expected = analyze(activation), analyze(formula)
    assert np.abs(actual.hermite - expected.hermite).max() <= 2 * actual.hermite_error < 1e-4
    assert [point.at for point in actual.shape.breaks] == pytest.approx([point.at for point in expected.shape.breaks])


def test_a_function_is_fitted_saved_and_loaded(tmp_path):
    X = np.random.default_rng(0).lognormal(size=(200, 3))
    y = 2 * np.abs(X @ [1, -2, 0.5] + 1) ** 1.5 + 3
    model = NeuronRegressor(lambda z: np.abs(z) ** 1.5).fit(X, y)
    assert model.predict(X) == pytest.approx(y, rel=1e-5)
    model.save(tmp_path / "model.json")
    assert np.array_equal(NeuronRegressor.load(tmp_path / "model.json").predict(X), model.predict(X))


def test_a_learned_link_carries_its_uncertainty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    model = NeuronRegressor().fit(X, X[:, 0] ** 2 + 0.1 * rng.normal(size=2000))
    assert analyze(model.link_).information_exponent == 2


def test_names_are_case_insensitive():
    assert analyze("LeakyReLU").hermite == pytest.approx(analyze(lambda z: np.maximum(z, 0.01 * z)).hermite, abs=1e-11)
