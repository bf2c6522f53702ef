"""Analysis and simulation of learning one neuron. The teacher has the student's activation, and weights of length 1."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _activations, _convert, _native
from ._activations import Activation
from ._progress import progress_bar
from ._results import Report

Method = Literal["flow", "sphere_flow", "gd", "riemannian", "sgd", "sphere_sgd", "fit"]


class Training(TypedDict, total=False):
    """How a student is trained. Whatever is left out has a default that suits the activation."""

    method: Method | Sequence[Method]
    """A population flow, descent on a sample, or SGD on fresh rows; each free or on the sphere.

    A sweep also takes "fit", which is oneuron's own fitter, and a list of methods to compare.
    """
    start: Literal["zero", "small", "sphere"]
    overlap: float
    """The start's overlap with the teacher, which is otherwise random."""
    norm: float
    """The start's length."""
    eta: float
    """The standard deviation of each weight in a small start."""
    inputs: Literal["gaussian", "sphere", "cube", "laplace"]
    noise: float
    """The standard deviation of the noise on each target."""
    step: float
    time: float
    """How long to train, as the sum of the steps."""
    seed: int
    tolerance: float
    """The distance from the teacher that counts as success."""
    bias: bool
    """Whether the student has a bias, which starts at 0 and is trained."""
    teacher_bias: float
    batch: int
    """The number of rows in each step."""
    momentum: float
    optimizer: Literal["plain", "adam"]
    covariance: float | ArrayLike
    """That of the inputs: a number ρ, for ρ^|i − j|; the variances; or the matrix."""


def analyze(
    activation: Activation | Iterable[Activation],
    dim: int | None = None,
    *,
    order: int | None = None,
    teacher_norm: float | None = None,
    overlap: float | None = None,
    delta: float | None = None,
    eta: float | None = None,
    inputs: tuple[float, float, float] | None = None,
    noise: float | None = None,
    teacher: Activation | None = None,
    vary: Mapping[str, tuple[float, float]] | None = None,
    n_jobs: int | None = None,
) -> Report:
    """Whether gradient descent can learn an activation: from which starts, how fast, and where it gets stuck.

    Parameters
    ----------
    activation : str, callable, pair of arrays, or a list of those
        A name, a formula in z, the `link_` of a fitted estimator, a function, or a table (z, σ).
        A list gives a comparison, whose `analyses` holds the result for each.
    dim : int, default 100
        The dimension, for the chances and times of random starts.
    order : int, default 20
        The last Hermite coefficient to give.
    teacher_norm : float, default 1
        The length of the teacher's weights.
    overlap : float, default 0.9
        The overlap whose time of arrival, and whose rows, are given.
    delta : float, default 0.5
        The δ of q(δ).
    eta : float, default 1/(√2·dim)
        The standard deviation of each weight in a small start.
    inputs : (α, β, τ), optional
        The constants of the paper's Assumption 1, for inputs that are not Gaussian.
    noise : float, default 0
        The standard deviation of the noise on each target, for the rows that are needed.
    teacher : optional
        The teacher's activation, if it is not the student's.
    vary : {name: (low, high)}, optional
        A name in the formula. The result then has the `changes` of each verdict as it goes from low to high.

    Examples
    --------
    >>> analysis = analyze("hermite(2) + hermite(3)")
    >>> analysis.success_probability, analysis.sphere_bad_minima.round(4)
    (0.5, array([-0.6667]))
    """
    bounds = None if inputs is None else dict(zip(("alpha", "beta", "tau"), inputs, strict=True))
    options = _drop_none(
        dim=dim, order=order, teacher_norm=teacher_norm, overlap=overlap, delta=delta, eta=eta, inputs=bounds
    )
    options |= _drop_none(
        noise=noise, teacher=None if teacher is None else _activations.parse_activation(teacher).formula()
    )
    if vary is not None:
        if len(vary) != 1 or not isinstance(activation, str):
            raise ValueError("vary takes one name, which stands in one formula")
        ((name, (low, high)),) = vary.items()
        return Report(*_native.vary_parameter(activation, {"name": name, "low": low, "high": high}, options, n_jobs))
    results, comparison = _native.analyze(_activations.parse_activations(activation), options, n_jobs)
    analyses = [Report(*analysis) for analysis in results]
    return analyses[0] if _activations.is_single(activation) else Report({"analyses": analyses}, comparison)


def simulate(
    activation: Activation,
    dim: int | None = None,
    rows: int | None = None,
    *,
    points: int | None = None,
    n_neurons: int | None = None,
    teacher_neurons: int | None = None,
    n_jobs: int | None = None,
    **training: Unpack[Training],
) -> Report:
    """Train one student, by default with gradient descent from zero, and record it beside the theory.

    Parameters
    ----------
    dim : int, default 100
    rows : int, default 20·dim
        The size of the sample. For SGD it is the rows in all its steps, which otherwise follow from the time.
    points : int, default 201
        The maximum number of times at which the student is recorded.
    n_neurons, teacher_neurons : int, default 1 and as many
        The neurons of the student and of the teacher, whose outputs are added.
    **training
        See `Training`.

    Examples
    --------
    >>> run = simulate("silu", dim=20)
    >>> run.outcome, all(run.population.distance <= run.bound.distance)
    ('converged', True)
    """
    options = _drop_none(dim=dim, rows=rows, points=points, training=_convert_training(training))
    options |= _drop_none(neurons=n_neurons, teacher_neurons=teacher_neurons)
    return Report(*_native.simulate(_activations.parse_activation(activation), options, n_jobs))


def sweep(
    activation: Activation | Iterable[Activation],
    dims: int | Iterable[int] | None = None,
    ratios: float | Iterable[float] | None = None,
    trials: int | None = None,
    *,
    half: bool = False,
    each_trial: bool = False,
    ball: float | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
    **training: Unpack[Training],
) -> Report:
    """Measure how often training succeeds, by default with descent on the sphere.

    The result's `cells` holds one array for each measure, ready for `pandas.DataFrame(dict(result.cells))`.
    After Ctrl-C, the finished cells are returned with a warning, and `interrupted` is true.

    Parameters
    ----------
    dims : list of int, default (10, 20, 50)
    ratios : list of float, default (1.5, 2, 4, 8, 16, 32)
        The numbers of rows for each dimension, n/d.
    trials : int, default 50
        The trials in each cell.
    half : bool
        Whether to seek, in place of the ratios, the rows at which half the trials succeed. They are in `halves`.
    each_trial : bool
        Whether to return every trial, as the arrays of `trials`.
    ball : float, optional
        The radius of a ball around the teacher, on which to measure the largest gaps between sample and population.
    progress : bool
        Whether long work shows a bar, in a terminal or a notebook.
    **training
        See `Training`.

    Examples
    --------
    >>> sweep("silu", dims=10, ratios=20, trials=20).cells.success_rate
    array([1.])
    """
    options = _drop_none(
        dims=_to_list(dims), ratios=_to_list(ratios), trials=trials, ball=ball, training=_convert_training(training)
    )
    method = options["training"].pop("method", [])
    options |= {
        "methods": [method] if isinstance(method, str) else list(method),
        "half": half,
        "each_trial": each_trial,
    }
    with progress_bar(progress) as update_progress:
        fields, document = _native.sweep(_activations.parse_activations(activation), options, n_jobs, update_progress)
    cells = fields["cells"]
    if not cells:
        raise KeyboardInterrupt
    if fields["interrupted"]:
        warnings.warn(f"The sweep was interrupted after {len(cells)} cells.", RuntimeWarning, stacklevel=2)
    tables = {name: _convert.records_to_columns(fields[name]) for name in ("cells", "trials") if fields[name]}
    return Report(fields | tables, document)


def _convert_training(training: Training) -> dict[str, Any]:
    options = _drop_none(**training)
    if "covariance" in options:
        covariance = np.asarray(options["covariance"], dtype=np.float64)
        options["covariance"] = (np.diag(covariance) if covariance.ndim == 1 else covariance).tolist()
    return options


def _to_list(values: float | Iterable[float] | None) -> list[float] | None:
    return None if values is None else list(values) if isinstance(values, Iterable) else [values]


def _drop_none(**options: Any) -> dict[str, Any]:
    """The options that are not None; Rust supplies the defaults of the rest."""
    return {name: value for name, value in options.items() if value is not None}
