"""A column is encoded identically in every format, and in every kind of frame."""

import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from support import fit_cli, run_cli

from oneuron import NeuronRegressor

LINEAR = ["-a", "identity"]


def make_random_table(seed):
    """Columns of each kind in a random order, and the matrix that encodes them."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(25, 120))
    minutes = rng.integers(0, 10**6, row_count) * int(rng.choice([1, 1440])) % (3000 * 1440)
    seconds = rng.integers(0, 200_000, row_count)
    kinds = rng.permutation(np.resize(["Zürich", "a, b", "red;big"], row_count))
    columns = {
        "size": np.round(rng.lognormal(0, 3, row_count), int(rng.integers(1, 6))),
        "count": rng.integers(-50, 5000, row_count),
        "ok": rng.permutation(np.arange(row_count) % 2 == 0),
        "day": pd.Timestamp("2019-03-01") + pd.to_timedelta(minutes, "min"),
        "wait": pd.to_timedelta(seconds, "s"),
        "kind": kinds,
    }
    numbers = {name: columns[name] for name in ("size", "count", "ok")}
    numbers |= {"day": (minutes - minutes.min()) / 1440, "wait": seconds / 3600}
    numbers |= {f"kind={level}": kinds == level for level in ("a, b", "red;big")}
    matrix = pd.DataFrame(numbers).astype(float)
    y = (matrix / matrix.std()) @ rng.uniform(1, 2, 7) + 0.1 * rng.standard_normal(row_count)
    return pd.DataFrame(columns).assign(y=y)[rng.permutation([*columns, "y"])], matrix


def write_workbook(table, path):
    book = openpyxl.Workbook()
    for row in [list(table), *table.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    book.save(path)


def write_partitioned(table, path):
    table.to_parquet(path, partition_cols=["kind", "ok"], index=False)


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "german": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american": lambda table, path: table.to_csv(path, sep="\t", index=False, date_format="%m/%d/%Y %I:%M %p"),
    "xlsx": write_workbook,
    "parquet": lambda table, path: table.to_parquet(path, compression="brotli", row_group_size=20),
    "spark": lambda table, path: table.to_parquet(path, use_deprecated_int96_timestamps=True),
    "polars": lambda table, path: pl.from_pandas(table).write_parquet(path),
    "partitioned": write_partitioned,
    "feather": lambda table, path: table.astype({"kind": "category"}).to_feather(path),
}
FRAMES = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda table: table.astype(object),
    "text": lambda table: pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=str),
    "zoned": lambda table: table.assign(day=table.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("seed", range(4))
def test_one_table_gives_one_fit_and_one_prediction_in_every_form(seed, tmp_path):
    table, matrix = make_random_table(seed)
    design = matrix.assign(one=1.0)
    weights = pd.Series(np.linalg.lstsq(design, table.y, rcond=None)[0], design.columns)
    predictions = np.sort(design @ weights)
    for form, write in WRITERS.items():
        write(table, tmp_path / form)
        actual = fit_cli(tmp_path / form, *LINEAR, "-o", tmp_path / f"{form}.json")
        assert_allclose(
            actual["scale"] * np.array(actual["coef"]), weights[actual["features"]], rtol=1e-6, err_msg=form
        )
        assert len(actual["features"]) == 7
    for form, convert in FRAMES.items():
        inputs = convert(table.drop(columns="y"))
        model = NeuronRegressor("identity").fit(inputs, table.y)
        assert_allclose(model.scale_ * model.coef_, weights[model.features_], rtol=1e-6, err_msg=form)
        loaded = NeuronRegressor.load(tmp_path / "german.json")
        assert_allclose(np.sort(loaded.predict(inputs)), predictions, rtol=1e-6, err_msg=form)
    model.save(tmp_path / "python.json")
    for form in WRITERS:
        process = run_cli("predict", tmp_path / "python.json", tmp_path / form)
        assert_allclose(
            np.sort(np.array(process.stdout.split()[1:], dtype=float)), predictions, rtol=1e-6, err_msg=form
        )


def make_linear_table(row_count=12):
    a = np.arange(row_count) / 4
    return pd.DataFrame({"a": a, "y": 2 * a + 1})


def test_parquet_types_keep_their_values(tmp_path):
    a = make_linear_table().a
    kinds = {
        "decimal": pa.array([Decimal(value) for value in a], pa.decimal256(76, 38)),
        "short decimal": pa.array([Decimal(value) for value in a], pa.decimal128(9, 2)),
        "half": pa.array(a.to_numpy(np.float16)),
    }
    for kind, column in kinds.items():
        nested = pa.array([{"p": 1, "q": [2]}] * 12)
        pq.write_table(pa.table({"nested": nested, "a": column, "y": make_linear_table().y}), tmp_path / "t")
        assert_allclose(fit_cli(tmp_path / "t", *LINEAR, "--exclude", "nested")["coef"], [2], err_msg=kind)
    assert "`nested` holds Struct" in run_cli("fit", tmp_path / "t", "--target", "y").stderr


def test_parquet_has_an_index_that_is_no_input_and_a_label_na(tmp_path):
    table = make_linear_table().assign(country=["NA", "ZA", "ZA"] * 4, sample=np.arange(12) ** 2).set_index("sample")
    table.to_parquet(tmp_path / "t")
    actual = fit_cli(tmp_path / "t", *LINEAR, "-o", tmp_path / "m.json")
    assert (actual["features"], actual["rows"]) == (["a", "country=ZA"], 12)
    assert "`sample` labels the rows" in actual["notes"][0]
    assert "NaN" not in run_cli("predict", tmp_path / "m.json", "-", stdin="a,country\n1,NA\n").stdout


def test_a_directory_is_read_completely_and_in_natural_order(tmp_path):
    directory, table = tmp_path / "directory", make_linear_table(8)
    directory.mkdir()
    pd.DataFrame().to_parquet(directory / "a.parquet")
    for k, name in enumerate(["april.parquet", "b.parq", "may.9.parquet", "may.10"]):
        table[2 * k : 2 * k + 2][["a", "y"] if k % 2 else ["y", "a"]].to_parquet(directory / name, index=False)
    (directory / "README").write_text("A line")
    actual = fit_cli(directory, *LINEAR, "-o", tmp_path / "m.json")
    assert "`README`" in actual["notes"][0]
    assert_allclose(
        pd.read_csv(io.StringIO(run_cli("predict", tmp_path / "m.json", directory).stdout)).prediction, table.y
    )
    assert "is an input" in run_cli("predict", tmp_path / "m.json", directory, "-o", directory / "may.10").stderr
    (directory / "_delta_log").mkdir()
    assert "Delta Lake" in run_cli("fit", directory, "--target", "y").stderr


def test_a_streamed_table_learns_its_columns_from_all_its_rows(tmp_path):
    table = pd.concat([make_random_table(seed)[0] for seed in range(5)], ignore_index=True).assign(empty=np.nan)
    table.loc[300, ["kind", "y"]] = "lost", np.nan
    table.to_parquet(tmp_path / "t", row_group_size=50)
    in_memory, streamed = (fit_cli(tmp_path / "t", *LINEAR, "--memory", size) for size in (100, 0))
    assert "streamed" in streamed["read_as"]
    for field in ("features", "clocks", "notes", "rows_left_out"):
        assert streamed[field] == in_memory[field]
    assert_allclose(streamed["coef"], in_memory["coef"], rtol=1e-8)


def test_the_sheet_is_the_first_visible_one_with_the_target(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        make_linear_table().assign(y=lambda table: -table.y).to_excel(book, sheet_name="old", index=False)
        pd.DataFrame({"Report": ["by us", "2024"], "pages": [1, 2]}).to_excel(book, sheet_name="cover", index=False)
        make_linear_table().to_excel(book, sheet_name="data", index=False)
        book.sheets["old"].sheet_state = "hidden"
        book.book.active = 1
    actual = fit_cli(tmp_path / "t.xlsx", *LINEAR)
    assert (actual["read_as"], actual["scale"] * actual["coef"][0]) == ("sheet `data` of a workbook", pytest.approx(2))


@pytest.mark.parametrize("write", ["to_csv", "to_excel", "to_parquet"])
def test_predict_keeps_every_row_and_copies_columns_as_text(write, tmp_path):
    fit_cli("-", *LINEAR, "-o", tmp_path / "m.json", stdin=make_linear_table().to_csv(index=False))
    ids = ["007", None, "=HYPERLINK(1)", "-3.5", "@a", "1234567890123456789"]
    table = pd.DataFrame({"id": ids, "a": [1, None, 2, 3, None, 4]})
    if write == "to_excel":
        table.loc[2, "id"] = "+HYPERLINK(1)"
    getattr(table, write)(tmp_path / "t.xlsx", index=False)
    process = run_cli("predict", tmp_path / "m.json", tmp_path / "t.xlsx", "--keep", "id")
    actual = pd.read_csv(io.StringIO(process.stdout), dtype={"id": str}).fillna({"id": ""})
    assert actual.id.tolist() == ["007", "", f"'{table.id[2]}", "-3.5", "'@a", ids[-1]]
    assert_allclose(actual.prediction, [3, np.nan, 5, 7, np.nan, 9])
    assert "2 row(s) have a missing value" in process.stderr
