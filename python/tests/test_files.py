"""The command on tables as pandas, R and spreadsheets save them."""

import gzip
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import fit_cli, run_cli

from oneuron import NeuronRegressor

CONCRETE = pd.read_csv(Path(__file__).parents[2] / "data/concrete.csv").rename(columns={"age": "âge"})


def format_csv(**options):
    return CONCRETE.to_csv(**{"index": False, **options})


def format_r_table():
    lines = CONCRETE.rename(index=lambda i: str(i + 1)).to_csv(sep=" ", quoting=2).split("\n")
    return "\n".join([lines[0].removeprefix('"" '), *lines[1:]])


def write_workbook(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        CONCRETE.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["B1"] = "Mixes of 1998"


def write_parquet_directory(path):
    path.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(CONCRETE)), 12)):
        CONCRETE.iloc[rows].to_parquet(path / f"part.{index}.parquet", index=True, compression="zstd")


TEXTS = {
    "semicolons": format_csv(sep=";").encode(),
    "tabs": format_csv(sep="\t").encode(),
    "aligned": CONCRETE.to_string(index=False, float_format=repr).replace("np.float64(", "").replace(")", "").encode(),
    "decimal commas": format_csv(sep=";", decimal=",").encode(),
    "decimal commas and tabs": format_csv(sep="\t", decimal=",").encode(),
    "quoted decimal commas": format_csv(decimal=",").encode(),
    "byte order mark": format_csv().encode("utf-8-sig"),
    "utf-16": format_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "windows": format_csv(sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "quoted": format_csv(quoting=1).encode(),
    "padded": format_csv().replace(",", " ,  ").encode(),
    "title": f"Concrete, 1998\n\n# by I-Cheng Yeh\n{format_csv()}".encode(),
    "blank rows": format_csv().replace("\n", "\n\n,,,,,,,,\n").encode(),
    "no header": format_csv(header=False).encode(),
    "pandas labels": format_csv(index=True).encode(),
    "R labels": format_r_table().encode(),
    "gzip": gzip.compress(format_csv().encode()),
}
WRITERS = {"xlsx": write_workbook, "parquet": CONCRETE.to_parquet, "directory": write_parquet_directory}


@pytest.fixture(scope="module")
def expected():
    return NeuronRegressor("tanh").fit(CONCRETE.drop(columns="y"), CONCRETE.y)


@pytest.mark.parametrize("form", [*TEXTS, *WRITERS, "stdin"])
def test_every_form_gives_the_same_fit(form, expected, tmp_path):
    path = tmp_path / "table.xlsx"
    WRITERS.get(form, lambda path: path.write_bytes(TEXTS.get(form, b"")))(path)
    actual = fit_cli("-", stdin=format_csv()) if form == "stdin" else fit_cli(path)
    assert (actual["rows"], actual["features"][-1]) == (1030, "x7" if form == "no header" else "âge")
    assert_allclose(actual["coef"], expected.coef_, rtol=1e-6)


def test_flags_override_format_detection(tmp_path):
    (tmp_path / "t").write_text("1 2 3\n1990:y\n" + "".join(f"{k},{k}00:{2 * k}\n" for k in range(1, 9)))
    flags = ["-a", "identity", "--skip", "1", "--delimiter", ":", "--header"]
    assert "ambiguous" in run_cli("fit", tmp_path / "t", "--target", "y", *flags).stderr
    actual = fit_cli(tmp_path / "t", *flags, "--decimal", ",")
    assert (actual["features"], actual["status"]) == (["1990"], "exact")
    assert "decimal commas" in actual["read_as"]


def make_mixed_table(row_count=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice(["red", "green", "blue"], row_count), "u": rng.standard_normal(row_count)})
    linear_predictor = table.u + table.kind.map({"blue": 0, "green": 0.5, "red": -1})
    return table.assign(
        y=np.tanh(linear_predictor) + 0.01 * rng.standard_normal(row_count), w=rng.uniform(1, 2, row_count)
    )


def test_labels_weights_and_missing_values(tmp_path):
    table = make_mixed_table()
    with_missing = table.astype(object).assign(id=[f"row{i}" for i in range(600)])
    with_missing.loc[:4, "u"] = ["", "NA", "NaN", "null", "#N/A"]
    with_missing.to_csv(tmp_path / "t.csv", index=False)
    actual = fit_cli(tmp_path / "t.csv", "-a", "tanh", "--exclude", "id", "--weights", "w", "-o", tmp_path / "m.json")
    assert (actual["features"], actual["rows"], actual["rows_left_out"]) == (["u", "kind=green", "kind=red"], 595, 5)
    assert_allclose(actual["coef"], [1, 0.5, -1], atol=0.02)

    inputs = table[["kind", "u"]][5:]
    model = NeuronRegressor("tanh").fit(inputs, table.y[5:], table.w[5:])
    assert_allclose(model.coef_, actual["coef"], rtol=1e-7)
    predictions = np.array(run_cli("predict", tmp_path / "m.json", tmp_path / "t.csv").stdout.split()[1:], dtype=float)
    assert_allclose(predictions, [*[np.nan] * 5, *NeuronRegressor.load(tmp_path / "m.json").predict(inputs)])

    unseen = pd.DataFrame({"u": [0.1], "kind": ["gren"]})
    assert "`gren`" in run_cli("predict", tmp_path / "m.json", "-", stdin=unseen.to_csv(index=False)).stderr
    with pytest.raises(ValueError, match="`gren`, which the fit never saw; did you mean `green`"):
        model.predict(unseen)


@pytest.mark.parametrize(
    ("transform", "flags", "message"),
    [
        (lambda t: t.assign(u=t.u.astype(object).mask(t.index == 500, "n.d.")), [], "line 502, column `u`: `n.d.`"),
        (lambda t: t.assign(id=[f"r{i}" for i in t.index]), [], "`id` has 600 different labels"),
        (lambda t: t, ["--features", "u,knid"], "did you mean `kind`"),
    ],
)
def test_invalid_columns_are_rejected_by_name(transform, flags, message):
    process = run_cli("fit", "-", "--target", "y", *flags, stdin=transform(make_mixed_table()).to_csv(index=False))
    assert process.returncode == 1
    assert message in process.stderr


@pytest.mark.parametrize("link", ["tanh", "spline"])
def test_a_streamed_file_gives_the_fit_of_one_in_memory(link, tmp_path):
    table = make_mixed_table(60_000)
    table.loc[::1000, "u"] = None
    table.to_parquet(tmp_path / "t.parquet", row_group_size=7000)
    in_memory, streamed = (
        fit_cli(tmp_path / "t.parquet", "-a", link, "--weights", "w", "--memory", size) for size in (400, 0)
    )
    assert "streamed" in streamed["read_as"]
    assert streamed["rows_left_out"] == in_memory["rows_left_out"] == 60
    assert_allclose(streamed["coef"], in_memory["coef"], rtol=1e-8)
    errors = [[line["stderr"] for line in result["inference"]["parameters"]] for result in (in_memory, streamed)]
    assert_allclose(*errors, rtol=1e-6)


def test_a_streamed_file_gives_the_same_fit_regardless_of_disk_space(tmp_path):
    make_mixed_table(60_000).to_parquet(tmp_path / "t.parquet", row_group_size=7000)
    line = f"oneuron fit {tmp_path}/t.parquet --target y -a tanh --memory 0 --json"
    setups = [f"TMPDIR={tmp_path}", f"TMPDIR={tmp_path}/none", "ulimit -f 2000;"]
    outputs = {subprocess.check_output(f"{setup} {line}", shell=True) for setup in setups}
    assert len(outputs) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]


def test_a_damaged_parquet_file_gets_an_error_message(tmp_path):
    make_mixed_table().to_parquet(tmp_path / "t.parquet", compression=None)
    original, rng = (tmp_path / "t.parquet").read_bytes(), np.random.default_rng(0)
    for _ in range(100):
        damaged = np.frombuffer(original, np.uint8).copy()
        damaged[rng.integers(-2500, 300, 3)] = rng.integers(256, size=3)
        damaged.tofile(tmp_path / "t.parquet")
        process = run_cli("fit", tmp_path / "t.parquet", "--target", "y", "-a", "identity")
        assert process.returncode in (0, 1, 3)
        assert "panicked" not in process.stderr
