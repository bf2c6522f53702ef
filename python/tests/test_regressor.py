import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oneuron import NeuronClassifier, NeuronRegressor

W = np.array([1, -0.5, 0.25])


def silu(z):
    return z * special.expit(z)


def make_problem(sigma=silu, row_count=500):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, 3))
    return x, sigma(x @ W) + 0.05 * rng.standard_normal(row_count)


def run_cli(*arguments):
    script = Path(sys.executable).with_name("oneuron")
    return subprocess.run([script, *arguments], check=True, capture_output=True, text=True).stdout


def get_expected_failures(estimator):
    if estimator.activation != "spline":
        return {}
    reason = "a weight is a precision, and a link's smoothness depends on the number of observations; use `counts`"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*far outside")
@parametrize_with_checks(
    [NeuronRegressor(), NeuronRegressor("tanh"), NeuronClassifier(), NeuronClassifier("sigmoid")],
    expected_failed_checks=get_expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_agrees_with_scipy_started_at_the_truth():
    x, y = make_problem()
    model = NeuronRegressor("silu").fit(x, y)
    reference = optimize.least_squares(
        lambda p: p[4] * silu(x @ p[:3] + p[3]) + p[5] - y, [*W, 0, 1, 0], xtol=1e-15, ftol=1e-15, gtol=1e-15
    )
    assert_allclose([*model.coef_, model.intercept_, model.scale_, model.offset_], reference.x, atol=1e-6)
    assert_allclose([model.rss_, model.r2_], [2 * reference.cost, model.score(x, y)], rtol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_grid_search_in_a_pipeline_picks_the_true_activation():
    pipeline = make_pipeline(StandardScaler(), NeuronRegressor())
    search = GridSearchCV(pipeline, {"neuronregressor__activation": ["silu", "tanh"]}).fit(*make_problem(np.tanh))
    assert search.best_params_ == {"neuronregressor__activation": "tanh"}


def test_single_precision_also_as_a_data_frame():
    x, y = make_problem()
    expected = NeuronRegressor("silu").fit(x, y).coef_
    frame = pd.DataFrame(x.astype(np.float32), columns=["a", "b", "c"])
    for inputs in (x.astype(np.float32), frame):
        model = NeuronRegressor("silu").fit(inputs, y.astype(np.float32))
        assert_allclose(model.coef_, expected, atol=1e-6)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert "\n b " in model.summary()


def test_every_memory_layout_gives_the_same_fit():
    x, y = make_problem()
    expected, table = NeuronRegressor().fit(x, y).predict(x), np.c_[x, y]
    strided, unaligned = np.repeat(x, 2, axis=1)[:, ::2], np.frombuffer(b"-" + x.tobytes(), offset=1).reshape(x.shape)
    tall = np.asfortranarray(np.r_[x, x])[: len(x)]
    for inputs in (table[:, :3], tall, strided, unaligned, x[::-1].copy()[::-1], x.astype(">f8"), x.tolist()):
        assert_allclose(NeuronRegressor().fit(inputs, table[:, 3]).predict(inputs), expected, atol=1e-7)


def test_arrays_are_borrowed():
    table = np.random.default_rng(1).standard_normal((20_000, 41))
    y = silu(table[:, 0])
    for x in (table, table[:, :-1], np.asfortranarray(table), table.astype(np.float32), pd.DataFrame(table)):
        tracemalloc.start()
        NeuronRegressor().fit(x, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < table.nbytes / 10


def test_a_saved_model_predicts_the_same_everywhere(tmp_path):
    x, y = make_problem(lambda z: z * np.exp(-z * z))
    frame, path, table = pd.DataFrame(x, columns=["a", "b", "c"]), tmp_path / "model.json", tmp_path / "table.csv"
    model = NeuronRegressor("z*exp(-z^2)").fit(frame, y)
    model.save(path)
    frame.assign(y=y)[["c", "y", "a", "b"]].to_csv(table)
    expected = model.predict(frame)
    assert model.r2_ > 0.9
    assert_array_equal([float(line) for line in run_cli("predict", path, table).split()[1:]], expected)
    assert_array_equal(NeuronRegressor.load(path).predict(frame), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), expected)

    fit = json.loads(run_cli("fit", table, "--target", "y", "--activation", "z*exp(-z^2)", "-o", path, "--json"))
    assert_array_equal(NeuronRegressor.load(path).coef_, fit["coef"])


def test_a_doubtful_fit_warns():
    rng = np.random.default_rng(2)
    with pytest.warns(ConvergenceWarning, match="no better than chance"):
        model = NeuronRegressor("tanh").fit(rng.standard_normal((300, 5)), rng.standard_normal(300))
    assert model.status_ == "doubtful"


def test_errors_name_the_invalid_input(tmp_path):
    x, y = make_problem()
    with pytest.raises(ValueError, match="500 rows, but y has 499"):
        NeuronRegressor().fit(x, y[1:])
    with pytest.raises(ValueError, match="did you mean `gelu`"):
        NeuronRegressor("geul").fit(x, y)
    with pytest.raises(FileNotFoundError, match="missing.json"):
        NeuronRegressor.load(tmp_path / "missing.json")
    x[7, 1] = np.nan
    with pytest.raises(ValueError, match="`b` is NaN in row 7"):
        NeuronRegressor().fit(pd.DataFrame(x, columns=["a", "b", "c"]), y)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_after_a_fork():
    x, y = make_problem(row_count=200_000)
    expected = NeuronRegressor().fit(x, y).coef_
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(not np.array_equal(NeuronRegressor().fit(x, y).coef_, expected)))
    assert os.waitpid(child, 0)[1] == 0


def test_another_thread_runs_during_a_fit_and_can_interrupt_it():
    rng = np.random.default_rng(3)
    x, y = rng.standard_normal((6000, 1500)), rng.standard_normal(6000)
    model = NeuronRegressor("sin(3*z)")
    threading.Thread(target=lambda: (time.sleep(0.2), signal.raise_signal(signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y)
    assert not hasattr(model, "coef_")
