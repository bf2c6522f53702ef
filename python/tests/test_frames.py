"""Frames and arrays of other things than floats, and an estimator's state."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from sklearn.base import clone

from oneuron import NeuronClassifier, NeuronRegressor

MONTHS = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=7, freq="MS")})
VISITS = [95.0, 122, 148, 205, 247, 310]


@pytest.mark.parametrize("unit", ["s", "us", "ns", "text", "array"])
def test_a_date_means_the_same_in_any_unit(unit):
    days = (MONTHS.date - MONTHS.date[0]).dt.days.to_numpy()
    (a, rate, c), _ = curve_fit(lambda t, a, k, c: a * np.exp(k * t) + c, days[:6], VISITS, [100, 0.005, 0], xtol=1e-14)
    forms = {"text": MONTHS.astype(str), "array": MONTHS.to_numpy("datetime64[D]")}
    dates = forms[unit] if unit in forms else MONTHS.astype(f"datetime64[{unit}]")
    model = pickle.loads(pickle.dumps(NeuronRegressor("exp(z)").fit(dates[:6], VISITS)))
    assert_allclose(model.coef_, [rate], rtol=1e-5)
    for future_dates in (dates[6:], MONTHS[6:].astype("datetime64[ms]")):
        assert_allclose(model.predict(future_dates), [a * np.exp(rate * days[6]) + c], rtol=1e-6)
    assert "days since 2023-01-01" in model.summary()
    assert ">2023-02-20<" in model.report(dates[:6], VISITS).figures()["fit"]


def test_dates_and_numbers_are_not_interchangeable():
    model = NeuronRegressor("identity").fit(MONTHS[:6], VISITS)
    with pytest.raises(ValueError, match="`date` has a missing value"):
        model.predict(pd.DataFrame({"date": pd.to_datetime([None, "2023-07-01"])}))
    with pytest.raises(ValueError, match="holds numbers, but the model needs dates"):
        model.predict(np.array([[181.0]]))
    with pytest.raises(ValueError, match="holds dates, but the model needs numbers"):
        NeuronRegressor("identity").fit(pd.DataFrame({"date": range(6)}), VISITS).predict(MONTHS)
    with pytest.raises(ValueError, match="y holds dates"):
        NeuronRegressor("identity").fit(np.arange(7.0)[:, None], MONTHS.date)


def test_a_duration_as_target_or_exposure_is_in_hours():
    x, waits = np.arange(6.0)[:, None], pd.Series(pd.to_timedelta(np.arange(1, 7) * 30, "min"))
    assert_allclose(NeuronRegressor("identity").fit(x, waits).predict([[7.0]]), [4])
    counts = [2, 5, 9, 18, 33, 61]
    timed, plain = (
        NeuronRegressor("exp(z)").fit(x, counts, exposure=exposure) for exposure in (waits, np.arange(1, 7) / 2)
    )
    assert_allclose(timed.predict(x), plain.predict(x))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: pa.table({"a": x[:, 0], "b": x[:, 1]}),
        xarray.DataArray,
        lambda x: xarray.DataArray(x).chunk({"dim_0": 7}),
        lambda x: pd.DataFrame(x).map(Decimal),
    ],
)
def test_other_containers_are_accepted(convert):
    x = np.random.default_rng(0).standard_normal((20, 2))
    y = x @ [1, -2] + 3
    assert_allclose(NeuronRegressor("identity").fit(convert(x), xarray.DataArray(y)).predict(convert(x)), y)


def test_thousands_of_labels_give_the_means_of_their_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.integers(0, 2000, 20_000)}).astype("category")
    y = pd.Series(np.sin(table.site.astype(int)) + 0.1 * rng.standard_normal(20_000))
    model = NeuronRegressor("identity").fit(table, y)
    assert_allclose(model.predict(table), y.groupby(table.site).transform("mean"), atol=1e-4)


def test_a_failed_fit_changes_nothing():
    x = pd.DataFrame({"a": np.arange(8.0)})
    model = NeuronRegressor("identity").fit(x, 2 * x.a)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(pd.DataFrame({"b": [1, np.nan, 3.0], "c": [1.0, 2, 4]}), [1, 2, 3])
    assert_allclose(model.predict(x), 2 * x.a, atol=1e-12)
    assert model.feature_names_in_.tolist() == ["a"]


def test_infer_rejects_an_unknown_label():
    x = np.random.default_rng(0).standard_normal((200, 1))
    y = np.where(x[:, 0] + np.random.default_rng(1).standard_normal(200) > 0, "yes", "no")
    with pytest.raises(ValueError, match="y has the label '(YES|NO)'"):
        NeuronClassifier("sigmoid").fit(x, y).infer(x, np.char.upper(y))


def test_a_loaded_model_has_the_settings_of_its_fit(tmp_path):
    x = np.linspace(0, 2, 60)[:, None]
    y = np.random.default_rng(0).poisson(np.exp(1 + x[:, 0]))
    model = NeuronRegressor("exp(z)", loss="poisson", fit_scale=False, fit_offset=False, alpha=0.01, l1_ratio=0.5)
    model.fit(x, y).save(tmp_path / "m.json")
    reloaded = clone(NeuronRegressor.load(tmp_path / "m.json"))
    assert reloaded.get_params() == model.get_params()
    assert_allclose(reloaded.fit(x, y).coef_, model.coef_)


def test_escapes_in_names_and_labels_are_shown_as_text():
    table = pd.DataFrame({"\x1b[2Ja": ["\x1b]0;b\x07", "c"] * 5, "\x9b1md": 1.0})
    model = NeuronRegressor("identity").fit(table, [1.0, 2.0] * 5)
    with pytest.raises(ValueError, match="never saw") as error:
        model.predict(table.replace("c", "\x1b[31m"))
    for text in (model.summary(), " ".join(model.notes_), str(error.value)):
        assert "\\u{" in text
        assert text.replace("\n", "").isprintable()
