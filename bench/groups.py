"""Many fits beyond the race of many.py: ragged groups from a file, weak peaks, and memory.

    python groups.py [ragged] [weak] [memory] [--seed N]

`ragged` times the command, from a CSV file to a table of fits, against pandas' `groupby` with SciPy's `curve_fit`.
`weak` counts the peaks, four times the noise and of either sign, that reach the best loss of a fine search.
`memory` measures what a fit of two million curves takes beyond its inputs and its results.
"""

import argparse
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize

from oneuron import fit_many


def peak(x, center, sigma, height, offset):
    return offset + height * np.exp(-0.5 * ((x - center) / sigma) ** 2)


def peaks(rng, count):
    return [rng.uniform(*ends, count) for ends in [(6, 18), (1.2, 3), (60, 140), (5, 15)]]


def rss_from(start, x, y):
    try:
        best, _ = optimize.curve_fit(peak, x, y, start)
    except RuntimeError:
        return np.inf
    return np.sum((peak(x, *best) - y) ** 2)


def with_pandas(path, output):
    def fit(rows):
        x, y = rows.x.to_numpy(), rows.y.to_numpy()
        return rss_from([x[y.argmax()], 2, np.ptp(y), y.min()], x, y)

    pd.read_csv(path).groupby("spot").apply(fit).rename("rss").to_csv(output)


def with_command(path, output):
    line = ["oneuron", "fit", path, "--target", "y", "--by", "spot", "-a", "gaussian", "--table", output]
    subprocess.run(line, capture_output=True, check=False)


def ragged(rng, count=20_000):
    spot = np.repeat(np.arange(count), rng.integers(15, 60, count))
    x = rng.uniform(0, 24, len(spot))
    y = peak(x, *(it[spot] for it in peaks(rng, count))) + 4 * rng.standard_normal(len(x))
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "spots.csv"), Path(folder, "fits.csv")
        pd.DataFrame({"spot": spot, "x": x, "y": y}).to_csv(path, index=False, float_format="%.6g")
        times, losses = [], []
        for work, repeats in (with_pandas, 1), (with_command, 3):
            times.append(np.inf)
            for _ in range(repeats):
                began = time.perf_counter()
                work(path, output)
                times[-1] = min(times[-1], time.perf_counter() - began)
            losses.append(pd.read_csv(output).sort_values("spot").rss.to_numpy())
    theirs, ours = np.mean(losses <= np.fmin(*losses) * (1 + 1e-6), axis=1)
    print(f"ragged  pandas {times[0]:.2f} s, {theirs:.2%} best | oneuron {times[1]:.3f} s, {ours:.2%} best", end="")
    print(f", {times[0] / times[1]:.0f}x")


def weak(rng, count=2000):
    x = np.arange(25.0)
    center, sigma, _, offset = peaks(rng, count)
    y = peak(x[:, None], center, sigma, rng.choice([-4, 4], count), offset) + rng.standard_normal((25, count))
    began = time.perf_counter()
    fits = fit_many(x, y, "gaussian")
    seconds = time.perf_counter() - began

    grid = np.stack(np.meshgrid(np.linspace(0, 24, 193), np.geomspace(0.5, 20, 40))).reshape(2, -1)
    shapes = peak(x[:, None], *grid, 1, 0)
    centred = shapes - shapes.mean(axis=0)
    squares = np.sum(centred**2, axis=0)
    best = []
    for curve in y.T:
        k = np.argmax((curve @ centred) ** 2 / squares)
        height = curve @ centred[:, k] / squares[k]
        best.append(rss_from([*grid[:, k], height, curve.mean() - height * shapes[:, k].mean()], x, curve))
    is_solved = fits.rss <= np.array(best) * (1 + 1e-6)
    unflagged = np.sum(~is_solved & (fits.status == "converged"))
    print(f"weak    {is_solved.mean():.2%} solved, {unflagged} unflagged, {count / seconds:,.0f} fits/s")


def memory(rng, count=2_000_000):
    x, y = np.arange(25.0), np.empty((count, 25))
    for part in np.split(y, 200):
        part[:] = peak(x[:, None], *peaks(rng, len(part))).T + 4 * rng.standard_normal(part.shape)
    fit_many(x, y[:10].T, "gaussian")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    fits = fit_many(x, y.T, "gaussian")
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    # Each fit keeps four measures, its parameters, and five numbers that predict.
    results = 8 * count * (4 + len(fits.parameters) + 5)
    print(f"memory  {growth / 1e6:.0f} MB more at the peak, of which the results are {results / 1e6:.0f} MB")


def main():
    parts = {part.__name__: part for part in (memory, ragged, weak)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
