"""Time streaming, growth with the rows, memory and Dask.

python bench/scale.py [stream growth memory dask] [--folder DIR] [--command PATH]

It needs the extra `bench`, and 5 GB free in the folder. Peak memory is for Linux.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import peak_megabytes, run, seconds
from scipy import special

from oneuron import NeuronRegressor

PLAIN = ["--activation", "silu", "--no-scale", "--no-offset"]


def table(rows: int, seed: int = 0) -> np.ndarray:
    x = np.random.default_rng(seed).standard_normal((rows, 21))
    z = x[:, :20].sum(axis=1) / np.sqrt(20)
    x[:, 20] = z * special.expit(z) + 0.1 * x[:, 20]
    return x


def frame(rows: int, seed: int = 0) -> Any:
    import polars

    return polars.DataFrame(table(rows, seed), schema=[*(f"x{j}" for j in range(20)), "y"])


def stream(folder: Path, command: str) -> None:
    (folder / "parts").mkdir()
    for part in range(25):
        frame(1_000_000, part).write_parquet(folder / f"parts/{part}.parquet", compression="snappy")
    size, began = sum(path.stat().st_size for path in folder.glob("parts/*")), time.perf_counter()
    peak = peak_megabytes(command, "fit", folder / "parts", "--target", "y")
    print(f"{size / 1e9:.1f} GB of Parquet, spline: {time.perf_counter() - began:.0f} s, peak {peak:.0f} MB")


def growth(folder: Path, command: str) -> None:
    for rows in (10**5, 10**6, 10**7):
        frame(rows).write_parquet(folder / "growing.parquet", compression="snappy")
        line = [command, "fit", folder / "growing.parquet", "--target", "y", *PLAIN]
        took = seconds(partial(run, *line))
        print(f"{rows} rows: {took:.3f} s")


def memory(folder: Path, command: str) -> None:
    x = np.random.default_rng(0).standard_normal((1_000_000, 61), dtype=np.float32)
    x[:, 60] = np.abs(x[:, :60].sum(axis=1)) / np.sqrt(60) + 0.1 * x[:, 60]
    np.save(folder / "single.npy", x)
    peak = peak_megabytes(command, "fit", folder / "single.npy", "--target", "y")
    print(f"learned link on {x.nbytes / 1e6:.0f} MB of float32: peak {peak:.0f} MB")


def cluster(folder: Path, command: str) -> None:
    import dask.array
    from dask_glm.estimators import LogisticRegression
    from distributed import Client, wait

    from oneuron import _dask

    moved, shards = [], _dask.shards

    def watched(*arguments: Any) -> tuple[int, Callable[[bytes], list[bytes]]]:
        count, ask = shards(*arguments)

        def asking(question: bytes) -> list[bytes]:
            answers = ask(question)
            moved.append((len(question), sum(map(len, answers)) // count))
            return answers

        return count, asking

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        rng = dask.array.random.default_rng(0)
        x = rng.standard_normal((2_000_000, 50), chunks=(250_000, 50)).persist()
        y = (rng.random(2_000_000, chunks=250_000) < 1 / (1 + np.exp(-x.sum(axis=1) / 7))).astype(float).persist()
        wait([x, y])
        ours = NeuronRegressor("sigmoid", fit_scale=False, fit_offset=False, loss="binomial")
        theirs = LogisticRegression(solver="lbfgs", lamduh=1e-12, regularizer="l2")
        times = [seconds(lambda model=model: model.fit(x, y)) for model in (ours, theirs)]
        gap = np.abs(ours.coef_ - theirs.coef_).max()
        print(f"Dask {times[0]:.2f} s | dask-glm {times[1]:.2f} s: {times[1] / times[0]:.1f}x, gap {gap:.0e}")
        _dask.shards = watched
        ours.fit(x, y)
        print(f"bytes to and from each block, in each pass: {moved}")


def main() -> None:
    parts = {
        "stream": stream,
        "growth": growth,
        "memory": memory,
        "dask": cluster,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", default=os.environ.get("TMPDIR"))
    parser.add_argument("--command", default="target/release/oneuron")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.parts:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            parts[name](Path(folder), args.command)


if __name__ == "__main__":
    main()
