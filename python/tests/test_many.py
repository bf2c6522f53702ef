"""Many fits at once, from Python and from the command."""

import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning
from support import run_cli

from oneuron import NeuronRegressor, fit_many

DOSES = np.repeat([0, *np.geomspace(1e-9, 1e-5, 9)], 2)


def hill(dose, ec50, slope, top, bottom):
    return bottom + (top - bottom) / (1 + (dose / ec50) ** slope)


@pytest.fixture
def plate():
    rng = np.random.default_rng(0)
    ec50 = 10 ** rng.uniform(-7.6, -6.4, 12)
    return ec50, hill(DOSES[:, None], ec50, 1.2, 100, 5) + 2 * rng.standard_normal((20, 12))


@pytest.fixture
def screen(plate):
    """`plate` as a long table, with 5% of the rows dropped and the rest shuffled."""
    names = [f"c{k:02}" for k in range(12)]
    wide = pd.DataFrame(plate[1], columns=names).assign(dose=DOSES)
    return wide.melt("dose", var_name="compound", value_name="signal").sample(frac=0.95, random_state=0)


def test_each_target_gets_the_estimates_and_errors_of_scipy(plate):
    ec50, y = plate
    y[3, 5] = np.nan
    fits = fit_many(DOSES, y, "hill")
    assert fits.rows.tolist() == [20] * 5 + [19] + [20] * 6
    assert set(fits.status) == {"converged"}
    for k in range(12):
        is_observed = ~np.isnan(y[:, k])
        expected_parameters, covariance = optimize.curve_fit(
            hill, 1e7 * DOSES[is_observed], y[is_observed, k], [1e7 * ec50[k], 1.2, 100, 5]
        )
        assert 1e7 * fits.ec50[k] == pytest.approx(expected_parameters[0], rel=1e-4)
        assert fits.stderr["top"][k] == pytest.approx(covariance[2, 2] ** 0.5, rel=1e-3)
        assert fits.low["ec50"][k] < fits["ec50"][k] < fits.high["ec50"][k]
        assert fits.predict(DOSES)[:, k] == pytest.approx(hill(1e7 * DOSES, *expected_parameters), abs=1e-2)


def test_errors_are_rejected_once_the_rows_have_changed(plate):
    fits = fit_many(DOSES, plate[1], "hill")
    plate[1][:] *= 2
    with pytest.raises(ValueError, match="changed"):
        _ = fits.stderr


def test_groups_are_sorted_and_a_failure_affects_only_its_group(screen):
    screen.loc[screen.compound == "c03", "signal"] = np.nan
    fits = fit_many(screen[["dose"]], screen.signal, "hill", groups=screen.compound)
    table = fits.to_pandas().set_index("compound")
    assert fits.group.tolist() == sorted(set(screen.compound))
    assert table.status["c03"] == "failed"
    assert "no rows" in table.note["c03"]
    rows = screen[screen.compound == "c07"]
    single_fit = NeuronRegressor("hill").fit(rows[["dose"]], rows.signal)
    assert table.ec50["c07"] == pytest.approx(single_fit.parameters_["ec50"], rel=1e-4)
    new = pd.DataFrame({"dose": [1e-7] * 3})
    predictions = pickle.loads(pickle.dumps(fits)).predict(new, ["c07", "c03", "unknown"])
    assert predictions == pytest.approx([single_fit.predict(new)[0], np.nan, np.nan], rel=1e-4, nan_ok=True)
    assert len(fits.report().figures()) == 11


def test_shared_parameters_are_those_of_one_large_fit(plate):
    ec50, y = plate
    fits = fit_many(DOSES, y, "hill", shared=["top", "bottom"], errors=True)

    def predict_all(_, top, bottom, *per_fit):
        return hill(1e7 * DOSES[:, None], np.array(per_fit[:12]), np.array(per_fit[12:]), top, bottom).ravel()

    expected_parameters, covariance = optimize.curve_fit(
        predict_all, y.ravel(), y.ravel(), [100, 5, *1e7 * ec50, *[1.2] * 12]
    )
    errors = np.sqrt(np.diag(covariance))
    assert fits.top == pytest.approx(expected_parameters[0], rel=1e-6)
    assert 1e7 * fits.ec50 == pytest.approx(expected_parameters[2:14], rel=1e-4)
    assert fits.stderr["bottom"] == pytest.approx(errors[1], rel=1e-2)
    assert 1e7 * fits.stderr["ec50"] == pytest.approx(errors[2:14], rel=1e-2)


def test_targets_may_be_memory_mapped_or_chunked(plate, tmp_path):
    y = (100 * plate[1] + 1000).astype(np.uint16)
    np.save(tmp_path / "y.npy", y)
    expected = fit_many(DOSES, y.astype(float), "hill").ec50
    for stored in np.load(tmp_path / "y.npy", mmap_mode="r"), da.from_array(y, chunks=(7, 5)), y.tolist():
        assert fit_many(DOSES, stored, "hill").ec50.tolist() == expected.tolist()


@pytest.mark.parametrize("shared", [(), "top"])
def test_a_dask_frame_is_fitted_group_by_group(screen, shared):
    frames = screen, dd.from_pandas(screen, npartitions=5, sort=False)
    in_memory, distributed = (
        fit_many(frame[["dose", "compound"]], frame.signal, "hill", "compound", shared=shared) for frame in frames
    )
    pd.testing.assert_frame_equal(in_memory.to_pandas(), distributed.to_pandas())


def test_sums_and_learned_links_are_fitted_in_a_batch_too():
    x = np.linspace(0, 10, 120)
    y = np.exp(-((x[:, None] - [2, 3]) ** 2)) + 2 * np.exp(-((x[:, None] - [6, 8]) ** 2))
    peaks = fit_many(x, y, "gaussian", n_neurons=2)
    assert peaks.coef.shape == (2, 2, 1)
    assert np.sort(-peaks.intercept / peaks.coef[..., 0]) == pytest.approx(np.array([[2, 6], [3, 8]]))
    assert fit_many(x, y, "spline").predict(x) == pytest.approx(y, abs=0.02)


def test_the_regressor_takes_several_targets(plate):
    x, y = DOSES[:, None], plate[1]
    model = NeuronRegressor("hill").fit(x, y)
    assert model.coef_.shape == (12, 1)
    assert model.score(x, y) == pytest.approx(model.r2_.mean())
    ec50, predictions = model.parameters_["ec50"], model.predict(x)
    assert model.fit(x, y[:, 4]).parameters_["ec50"] == pytest.approx(ec50[4], rel=1e-4)
    assert model.predict(x) == pytest.approx(predictions[:, 4], rel=1e-4)
    y[:, 2] = np.nan
    with pytest.warns(ConvergenceWarning, match="Target 2"):
        model.fit(x, y)


def test_the_command_fits_groups_and_predicts_by_them(screen, tmp_path):
    data, table, model, page = (tmp_path / name for name in ("screen.csv", "fits.csv", "fits.json", "fits.html"))
    screen.to_csv(data, index=False)
    outputs = ["--table", table, "--output", model, "--report", page]
    process = run_cli("fit", data, "--target", "signal", "--by", "compound", "-a", "hill", *outputs)
    assert process.returncode == 0, process.stderr
    fits = fit_many(screen[["dose", "compound"]], screen.signal, "hill", "compound")
    written = pd.read_csv(table).sort_values("compound", ignore_index=True)
    pd.testing.assert_frame_equal(written, fits.to_pandas().assign(note=np.nan), check_dtype=False)
    assert page.read_text().count("<svg") == 12
    fits.save(tmp_path / "saved.json")
    for saved in model, tmp_path / "saved.json":
        predictions = np.array(run_cli("predict", saved, data).stdout.split()[1:], float)
        assert predictions == pytest.approx(fits.predict(screen[["dose", "compound"]]))


def test_numeric_group_labels_are_sorted_numerically():
    table = "well,x,y\n" + "".join(f"{well},{x},{well * x}\n" for x in range(4) for well in (10, 9, 100))
    columns = json.loads(
        run_cli("fit", "-", "--target", "y", "--by", "well", "-a", "line", "--json", stdin=table).stdout
    )
    assert columns["well"] == ["9", "10", "100"]
    assert columns["slope"] == pytest.approx([9, 10, 100])


def test_the_command_fits_the_rest_of_the_columns(plate, tmp_path):
    wide = pd.DataFrame({"dose": DOSES, "A1": plate[1][:, 0], "A2": plate[1][:, 1], "empty": np.nan})
    wide.loc[4, "A2"] = np.nan
    wide.to_csv(tmp_path / "plate.csv", index=False)
    process = run_cli("fit", tmp_path / "plate.csv", "--targets", "rest", "-a", "hill", "--json")
    columns = json.loads(process.stdout)
    assert (columns["target"], columns["rows"]) == (["A1", "A2", "empty"], [20, 19, 0])
    assert columns["ec50"][:2] == pytest.approx(fit_many(DOSES, wide[["A1", "A2"]], "hill").ec50)
    assert (columns["status"][2], process.returncode) == ("failed", 3)
