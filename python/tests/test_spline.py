"""The learned link."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oneuron import NeuronRegressor, analyze


def make_problem(sigma, row_count, column_count, noise, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.standard_normal((row_count, column_count)), rng.standard_normal(column_count)
    w /= np.linalg.norm(w)
    return x, sigma(x @ w) + noise * rng.standard_normal(row_count), w


@pytest.mark.parametrize("sigma", [np.tanh, np.abs, lambda z: z**3 - 3 * z, lambda z: np.exp(-2 * z * z), np.cos])
@pytest.mark.parametrize("rows", [1500, 30_000])
def test_direction_and_link_are_recovered(sigma, rows):
    x, y, w = make_problem(sigma, rows, 12, 0.05)
    model = NeuronRegressor().fit(x, y)
    assert (model.status_, model.activation_) == ("converged", "spline")
    assert np.linalg.norm(model.coef_) == pytest.approx(1)
    assert abs(model.coef_ @ w) > 0.999
    assert np.std(model.predict(x) - sigma(x @ w)) < 0.02


def test_subsets_of_an_oscillating_problem_agree():
    x, y, w = make_problem(lambda z: np.cos(2 * z), 2000, 20, 0.07)
    subsets = [np.random.default_rng(seed).permutation(2000)[:1900] for seed in range(20)]
    directions = np.array([NeuronRegressor().fit(x[rows], y[rows]).coef_ for rows in subsets])
    assert_allclose(directions, np.tile(w * np.sign(directions[0] @ w), (20, 1)), atol=0.01)


def test_few_rows_give_the_same_direction_for_every_seed():
    rng, w = np.random.default_rng(0), np.array([1, 1, -1]) / np.sqrt(3)
    x = rng.standard_normal((150, 3))
    y = np.sin(3 * x @ w) + 0.1 * rng.standard_normal(150)
    directions = [NeuronRegressor(random_state=seed).fit(x, y).coef_ for seed in range(10)]
    assert_allclose(directions, [directions[0]] * 10, atol=1e-4)
    assert_allclose(directions[0], w, atol=0.03)


def test_predictions_stay_bounded_far_from_the_data():
    x, y, _ = make_problem(lambda z: z**3, 500, 3, 0.1)
    with pytest.warns(RuntimeWarning, match="500 row.* far outside"):
        extrapolated = NeuronRegressor().fit(x, y).predict(1e6 * x)
    assert np.ptp(extrapolated) < 2 * np.ptp(y)


def test_concrete_is_predicted_as_well_as_by_projection_pursuit():
    table = np.loadtxt(Path(__file__).parents[2] / "data/concrete.csv", delimiter=",", skiprows=1)
    x, y, fold = table[:, :-1], table[:, -1], np.arange(len(table)) % 5
    errors = [y[fold == k] - NeuronRegressor().fit(x[fold != k], y[fold != k]).predict(x[fold == k]) for k in range(5)]
    assert 1 - np.mean(np.concatenate(errors) ** 2) / np.var(y) > 0.6584  # R's ppr


def test_a_learned_link_is_saved_and_can_be_analyzed(tmp_path):
    x, y, _ = make_problem(lambda z: z * z, 5000, 4, 0.01)
    model = NeuronRegressor().fit(7 * x, y)
    model.save(tmp_path / "model.json")
    assert_array_equal(NeuronRegressor.load(tmp_path / "model.json").predict(x), model.predict(x))
    printed = json.loads(subprocess.check_output(["oneuron", "analyze", tmp_path / "model.json", "--json"]))
    assert printed["hermite"] == analyze(model.link_).hermite.tolist()
    assert_allclose(printed["hermite"][:4], [1, 0, np.sqrt(2), 0], atol=0.08)
    with pytest.raises(ValueError, match="until it is fitted"):
        analyze("spline")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("sigma", [lambda z: 10 / (1 + z * z), np.square])
def test_labels_do_not_each_get_a_copy_of_the_link(sigma, seed):
    rng, w = np.random.default_rng(seed), np.array([1, 0.5, 0.5, 0])
    x = np.c_[rng.standard_normal((800, 2)), rng.integers(3, size=(800, 1)) == [1, 2]]
    model = NeuronRegressor().fit(x, sigma(x @ w) + 0.5 * rng.standard_normal(800))
    assert_allclose(model.coef_, w / np.linalg.norm(w), atol=0.06)


@pytest.mark.parametrize("seed", range(12))
def test_a_flexible_link_does_not_converge_to_a_wrong_direction(seed):
    rng = np.random.default_rng(seed)
    x, w = np.exp(0.6 * rng.standard_normal((1000, 3))), rng.standard_normal(3)
    z = 1.5 * (x @ w - np.mean(x @ w)) / np.std(x @ w)
    y = z**3 - 3 * z
    model = NeuronRegressor().fit(x, y + 0.15 * y.std() * rng.standard_normal(1000))
    assert np.std(model.predict(x) - y) < 0.05 * y.std()
