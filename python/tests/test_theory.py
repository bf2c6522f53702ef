"""Analysis, simulation and sweeps, as Python sees them."""

import json
import os
import pickle
import signal
import subprocess
import threading

import numpy as np
import pandas as pd
import pytest

from oneuron import NeuronRegressor, analyze, simulate, sweep


def test_an_analysis_has_the_fields_of_the_command_as_arrays():
    analysis = analyze("sin(2*z)", dim=np.int64(30))
    printed = json.loads(subprocess.check_output(["oneuron", "analyze", "sin(2*z)", "--dim", "30", "--json"]))
    assert set(analysis) == set(printed)
    assert analysis.hermite.tolist() == printed["hermite"]
    assert analysis["hermite"][1] == pytest.approx(2 * np.exp(-2), abs=1e-14)
    assert analysis.plane.risk.shape == (len(analysis.plane.norm), len(analysis.plane.overlap))
    assert analysis.zero_start_converges is False


def test_results_display_save_and_pickle(tmp_path):
    x = np.linspace(-2, 2, 50)[:, None]
    y = np.tanh(x[:, 0])
    reports = [analyze(["relu", "abs"]), simulate("silu", 5), NeuronRegressor("tanh").fit(x, y).report(x, y)]
    for report in reports:
        assert report._repr_html_().count("<svg") == len(report.figures()) == 3
        assert repr(pickle.loads(pickle.dumps(report))) == repr(report)
        report.save(tmp_path / "sheet.png")
        assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")
    assert reports[0].analyses[1].information_exponent == 2


def test_a_flow_has_its_closed_form():
    simulation = simulate("relu", method="flow", time=10)
    np.testing.assert_allclose(simulation.distance, np.exp(-simulation.time / 2), atol=1e-9)


def test_a_sweep_is_a_table():
    table = pd.DataFrame(dict(sweep(["tanh", "gelu"], np.array([5, 6]), 20, trials=5, seed=3).cells))
    assert table[["activation", "rows"]].values.tolist() == [["tanh", 100], ["tanh", 120], ["gelu", 100], ["gelu", 120]]
    assert (table.success_rate == 1).all()


def test_an_interrupted_sweep_keeps_its_finished_cells():
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.warns(RuntimeWarning, match="interrupted"):
        result = sweep("silu", [2, 2000], 4, trials=400)
    assert result.interrupted
    assert result.cells.dim.tolist() == [2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analyze("1/z"), "pole"),
        (lambda: analyze("silu", dim=1), "dimension"),
        (lambda: simulate("silu", method="adam"), "adam"),
        (lambda: simulate("silu", stpe=0.1), "stpe"),
        (lambda: sweep([]), "empty"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "training",
    [
        {"bias": True, "teacher_bias": 0.5},
        {"batch": 32},
        {"momentum": 0.9},
        {"optimizer": "adam"},
        {"covariance": 0.7},
        {"covariance": np.linspace(0.5, 2, 20), "method": "sgd", "batch": 4},
    ],
)
def test_the_usual_settings_learn_silu(training):
    simulation = simulate("silu", 20, **training)
    assert simulation.distance[-1] < 0.01
