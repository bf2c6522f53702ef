"""Time every feature through Rust, the command and Python, at three sizes, beside its fastest peer.

    python bench/features.py [FEATURE ...] [--seed N] [--dim D] [--rows N,N,...]

It builds the command, and needs the package installed with the extra `bench`, and Rscript on the path. It prints a
Markdown table. Rust and Python are timed on data in memory. The command's time includes starting and reading its file,
and its memory is that of the whole process; Python's is what the call adds. The ratio is the peer's time over Python's,
or where Python has no such feature, over that of Rust or else the command.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import race  # noqa: F401  # it sets the environment before NumPy is imported

# isort: split
import numpy as np
import peers
import polars
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from measure import extra_megabytes, peak_megabytes, run, seconds
from peers import Regression, Work, silu
from scipy import sparse, special
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, PoissonRegressor, Ridge

import oneuron
from oneuron import NeuronRegressor

ROOT = Path(__file__).parent.parent
COMMAND, STOPWATCH = ROOT / "target/release/oneuron", ROOT / "target/release/examples/stopwatch"
PLAIN = {"fit_scale": False, "fit_offset": False}


@dataclass
class Case:
    size: str
    rust: dict[str, Any] | None
    command: list[Any] | None
    python: Work | None
    # Work to time, or seconds that were measured elsewhere.
    peers: dict[str, Work | float] = field(default_factory=dict)


class Table:
    """Gaussian inputs with a true index, at the small, middle or large `level`."""

    def __init__(self, level: int, rows: int, dim: int, seed: int, folder: Path) -> None:
        self.level, self.folder, self.seed, self.rng = level, folder, seed, np.random.default_rng(seed)
        self.x, _, teacher, _ = peers.draw(rows, dim, self.rng)
        self.index = self.x @ teacher + 0.2
        self.y = silu(self.index)[0] + 0.1 * self.rng.standard_normal(rows)

    def fitting(self, activation: str, y: np.ndarray, weights: Any = None, **settings: Any) -> tuple[Case, Any]:
        """One fit, as each interface asks for it, and its result."""
        model, path = NeuronRegressor(activation, **settings), self.folder / "table.npz"
        np.savez(path, X=self.x, y=y, **({} if weights is None else {"w": weights}))
        spec = {name: getattr(model, name) for name in ("loss", "alpha", "l1_ratio")}
        command = [COMMAND, "fit", path, "--target", "y", "--activation", activation]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in spec.items()]
        is_free = model.fit_scale is not False
        command += ["--no-scale", "--no-offset"] * (not is_free) + ["--weights", "w"] * (weights is not None)
        spec["activation"] = activation
        spec["free"] = {"intercept": True, "scale": is_free, "offset": is_free}
        job = {"data": str(path), "weights": None if weights is None else "w", "spec": spec}
        python = partial(model.fit, self.x, y, weights)
        return Case("{:,}×{}".format(*self.x.shape), {"fit": job}, command, python), python()


def parameters(model: Any) -> np.ndarray:
    return np.append(model.coef_, [model.intercept_, model.scale_, model.offset_])


def free(table: Table) -> Case:
    case, model = table.fitting("silu", y := 2 * table.y - 0.5)
    case.peers |= Regression(table.x, y).peers(parameters(model))
    return case


def huber(table: Table) -> Case:
    y = silu(table.index)[0] + 0.1 * table.rng.standard_t(2, len(table.y))
    case, model = table.fitting("silu", y, loss="huber", **PLAIN)
    threshold = model.report(table.x, y).huber_threshold
    case.peers |= Regression(table.x, y, threshold=threshold, is_free=False).peers(parameters(model))
    return case


def weights(table: Table) -> Case:
    case, model = table.fitting("silu", table.y, w := table.rng.uniform(0.2, 2, len(table.y)), **PLAIN)
    case.peers |= Regression(table.x, table.y, w, is_free=False).peers(parameters(model))
    return case


def glm(loss: str, table: Table) -> Case:
    """The peers' tolerance is the loosest that reaches oneuron's loss to nine digits."""
    if loss == "poisson":
        link, y, peer = "exp(z)", table.rng.poisson(np.exp(0.5 * table.index)), partial(PoissonRegressor, alpha=0)
    else:
        link, y = "sigmoid", table.rng.random(len(table.y)) < special.expit(table.index)
        peer = partial(LogisticRegression, C=np.inf)
    case, _ = table.fitting(link, y := y.astype(float), loss=loss, **PLAIN)
    models = {f"scikit-learn {solver}": peer(solver=solver, tol=1e-5) for solver in ("lbfgs", "newton-cholesky")}
    models["glum"] = GeneralizedLinearRegressor(family=loss, alpha=0)
    case.peers |= {name: partial(model.fit, table.x, y) for name, model in models.items()}
    return case


def lasso(loss: str, table: Table) -> Case:
    """Five folds and forty strengths. Peers exist only for the linear and the logistic model."""
    index = table.x[:, :4].sum(axis=1) / 2
    if loss == "squared":
        name, peer = "scikit-learn LassoCV", LassoCV(alphas=40, eps=1e-4)
        link, y = "identity", index + table.rng.standard_normal(len(index))
    else:
        name, peer = "glum", GeneralizedLinearRegressorCV(l1_ratio=1, family=loss, n_alphas=40, min_alpha_ratio=1e-4)
        link, y = "sigmoid", (table.rng.random(len(index)) < special.expit(index)).astype(float)
    case, _ = table.fitting(link, y, loss=loss, alpha="cv", l1_ratio=1.0, **PLAIN)
    case.peers[name] = partial(peer.fit, table.x, y)
    return case


def one_strength(l1_ratio: float, is_wide: bool, table: Table) -> Case | None:
    """A linear lasso or ridge. A wide table has a fifth of the rows, and ten columns for each."""
    if is_wide and table.level:
        return None
    if is_wide:
        table = Table(table.level, len(table.y) // 5, 2 * len(table.y), table.seed, table.folder)
    y, alpha = table.x[:, :8].sum(axis=1) + table.rng.standard_normal(len(table.y)), 0.2
    case, _ = table.fitting("identity", y, alpha=alpha, l1_ratio=l1_ratio, **PLAIN)
    peer = Lasso(alpha, tol=1e-6) if l1_ratio else Ridge(alpha * len(y))
    case.peers["scikit-learn"] = partial(peer.fit, table.x, y)
    # With so many weights in use, the command exits with a doubt.
    case.command = None if is_wide else case.command
    return case


def spline(table: Table) -> Case:
    case, _ = table.fitting("spline", table.y)
    case.peers["R ppr"] = peers.ppr_seconds(table.x, table.y, table.folder / "table.bin")
    return case


def errors(table: Table) -> Case:
    """The command's time includes the fit."""
    case, model = table.fitting("silu", table.y)
    peer = partial(Regression(table.x, table.y).standard_errors, parameters(model))
    python, command = partial(model.infer, table.x, table.y), [*case.command, "--errors", "classical"]
    return Case(case.size, {"infer": case.rust["fit"]}, command, python, {"NumPy": peer})


def sparse_rows(table: Table) -> Case:
    """Logistic regression with a ridge, and twenty entries in a row. The command reads no sparse format."""
    rows, width, path = len(table.y), len(table.y) // 10, table.folder / "sparse.npz"
    x = sparse.random_array((rows, width), density=20 / width, format="csr", rng=table.rng)
    y = (table.rng.random(rows) < special.expit(x @ table.rng.standard_normal(width) / 2)).astype(float)
    np.savez(path, data=x.data, indices=x.indices.astype("i4"), indptr=x.indptr.astype("i8"), shape=x.shape, y=y)
    options = {"loss": "binomial", "alpha": 1 / rows}
    job = {
        "data": str(path),
        "spec": options | {"activation": "sigmoid", "free": {"intercept": True, "scale": False, "offset": False}},
    }
    ours, peer = NeuronRegressor("sigmoid", **options, **PLAIN), LogisticRegression(tol=1e-8, max_iter=1000)
    return Case(
        f"{rows:,}×{width:,}", {"sparse": job}, None, partial(ours.fit, x, y), {"scikit-learn": partial(peer.fit, x, y)}
    )


def file(kind: str, table: Table) -> Case | None:
    """From the file to the fit. The peer is already running, and is polars or NumPy and then the fastest optimiser."""
    if kind == "xlsx" and table.level == 2:
        return None
    case, model = table.fitting("silu", table.y, **PLAIN)
    values, path = np.c_[table.x, table.y], table.folder / f"table.{kind}"
    frame = polars.DataFrame(values, schema=[*model.features_, "y"])
    write, read = {
        "csv": (frame.write_csv, polars.read_csv),
        "csv.gz": (lambda path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)), polars.read_csv),
        "parquet": (frame.write_parquet, polars.read_parquet),
        "xlsx": (frame.write_excel, polars.read_excel),
        "npy": (lambda path: np.save(path, values), np.load),
        "npz": (lambda path: None, lambda path: np.load(path)["X"]),
    }[kind]
    write(path)
    fitting = fastest(Regression(table.x, table.y, is_free=False).peers(parameters(model)))
    peer = {
        f"{'NumPy' if 'np' in kind else 'polars'}, {fitting[1]}": seconds(lambda: np.asarray(read(path))) + fitting[0]
    }
    command = [path if isinstance(word, Path) and word != COMMAND else word for word in case.command]
    return Case(case.size, {"read_and_fit": case.rust["fit"] | {"data": str(path)}}, command, None, peer)


def predict(table: Table) -> Case:
    """The small case is one row. The command also writes the CSV."""
    case, model = table.fitting("silu", table.y)
    x, saved, rows = table.x if table.level else table.x[:1], table.folder / "model.json", table.folder / "rows.npy"
    model.save(saved)
    np.save(rows, x)
    w, (b, a, c) = model.coef_, parameters(model)[-3:]
    peer = {"NumPy": lambda: a * (z := x @ w + b) * special.expit(z) + c}
    job = {"predict": [case.rust["fit"], len(x)]}
    return Case("{:,}×{}".format(*x.shape), job, [COMMAND, "predict", saved, rows], partial(model.predict, x), peer)


def report(table: Table) -> Case:
    """The command's time includes the fit."""
    case, model = table.fitting("silu", table.y)
    path, history = table.folder / "fit.html", model.report(table.x, table.y).history

    def peer() -> None:
        peers.figures(z := table.x @ model.coef_ + model.intercept_, table.y, silu(z)[0], history)

    job, command = {"report": case.rust["fit"]}, [*case.command, "--report", path]
    return Case(case.size, job, command, lambda: model.report(table.x, table.y).save(path), {"Matplotlib": peer})


def analyze(table: Table) -> Case | None:
    """The whole analysis, against the 21 Hermite coefficients alone."""
    python, peer = partial(oneuron.analyze, "silu"), {"SciPy quad": peers.spectrum_by_quad}
    return None if table.level else Case("", {"analyze": ["silu", {}]}, [COMMAND, "analyze", "silu"], python, peer)


def simulate(table: Table) -> Case:
    dim, step, steps = [50, 200, 632][table.level], 0.2, 300
    training = {"step": step, "time": step * steps, "seed": table.seed}
    command = [COMMAND, "simulate", "silu", "--dim", dim, *(f"--{name}={value}" for name, value in training.items())]
    job, python = ["silu", {"dim": dim, "training": training}], partial(oneuron.simulate, "silu", dim, **training)
    peer = partial(peers.descent, 20 * dim, dim, step, steps, table.rng)
    return Case(f"{20 * dim:,}×{dim}", {"simulate": job}, command, python, {"NumPy, SciPy": peer})


def sweep(table: Table) -> Case:
    dim, ratios, trials = [10, 50, 158][table.level], [2, 4, 8, 16], 25
    curvature = peers.gaussian_mean(lambda z: silu(z)[1] ** 2)
    job = ["silu", {"dims": [dim], "ratios": ratios, "trials": trials, "training": {"seed": table.seed}}]
    command = [
        COMMAND,
        "sweep",
        "silu",
        "--dims",
        dim,
        "--ratios",
        "2,4,8,16",
        "--trials",
        trials,
        "--seed",
        table.seed,
    ]
    python = partial(oneuron.sweep, "silu", dim, ratios, trials, seed=table.seed, progress=False)
    peer = {"NumPy": lambda: [peers.trial(ratio * dim, dim, curvature, table.rng) for ratio in ratios * trials]}
    return Case(f"100 trials, d = {dim}", {"sweep": job}, command, python, peer)


def start(ours: str | None, theirs: str, table: Table) -> Case | None:
    """A new process that only starts, or only imports."""
    command = [COMMAND, "--version"] if ours is None else None
    python = None if ours is None else partial(run, sys.executable, "-c", ours)
    return (
        None
        if table.level
        else Case("", None, command, python, {f"`{theirs}`": partial(run, sys.executable, "-c", theirs)})
    )


FEATURES: dict[str, Callable[[Table], Case | None]] = {
    "free": free,
    "huber": huber,
    "poisson": partial(glm, "poisson"),
    "binomial": partial(glm, "binomial"),
    "weights": weights,
    "lasso": partial(lasso, "squared"),
    "logistic-lasso": partial(lasso, "binomial"),
    "one-lasso": partial(one_strength, 1.0, False),
    "wide-lasso": partial(one_strength, 1.0, True),
    "wide-ridge": partial(one_strength, 0.0, True),
    "spline": spline,
    "errors": errors,
    "sparse": sparse_rows,
    **{kind: partial(file, kind) for kind in ("csv", "csv.gz", "parquet", "xlsx", "npy", "npz")},
    "predict": predict,
    "report": report,
    "analyze": analyze,
    "simulate": simulate,
    "sweep": sweep,
    "start": partial(start, None, "pass"),
    "import": partial(start, "from oneuron import analyze", "import scipy.integrate"),
    "import-estimator": partial(start, "from oneuron import NeuronRegressor", "import sklearn.linear_model"),
}


def fastest(entrants: dict[str, Work | float]) -> tuple[float, str]:
    def time(entrant: Work | float) -> float:
        try:
            return seconds(entrant) if callable(entrant) else entrant
        except ArithmeticError:
            return np.inf

    return min((time(entrant), name) for name, entrant in entrants.items())


def measured(case: Case) -> list[str]:
    rust = case.rust and float(run(STOPWATCH, json.dumps(case.rust)))
    command = case.command and seconds(partial(run, *case.command))
    python, (theirs, peer) = case.python and seconds(case.python), fastest(case.peers)
    times = ["" if time is None else f"{float(f'{1e3 * time:.2g}'):g}" for time in (rust, command, python, theirs)]
    memory = [case.command and peak_megabytes(*case.command), case.python and extra_megabytes(case.python)]
    return [
        case.size,
        *times,
        peer,
        f"{theirs / (python or rust or command):.1f}",
        *("" if size is None else f"{size:.0f}" for size in memory),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", default=list(FEATURES), help=", ".join(FEATURES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dim", type=int, default=20)
    parser.add_argument("--rows", default="1000,100000,1000000", help="at most three sizes")
    args = parser.parse_args()
    subprocess.run(
        ["cargo", "build", "--quiet", "--release", "--workspace", "--bins", "--examples"], cwd=ROOT, check=True
    )
    warnings.simplefilter("ignore")
    times = " | ".join(f"{who}, ms" for who in ("Rust", "Command", "Python", "Peer"))
    print(f"| Feature | Size | {times} | Fastest peer | Ratio | Command, MB | Python, MB |")
    print("| --- " * 10 + "|")
    for name in args.features:
        for level, rows in enumerate(map(int, args.rows.split(","))):
            with tempfile.TemporaryDirectory() as folder:
                if case := FEATURES[name](Table(level, rows, args.dim, args.seed, Path(folder))):
                    print("|", " | ".join([name, *measured(case)]), "|", flush=True)


if __name__ == "__main__":
    main()
