"""Conversion of the `activation` argument: a name, a formula, a function or a table."""

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

Activation = str | Callable[[Any], Any] | tuple[ArrayLike, ArrayLike]

_EXPECTED_FORMS = "an activation is a name, a formula in z such as 'exp(-z^2)', a function, or a pair of arrays (z, σ)"


def is_single(activation: Any) -> bool:
    """Whether `activation` is a single activation rather than a list."""
    return (
        isinstance(activation, str)
        or callable(activation)
        or not isinstance(activation, Iterable)
        or _is_table(activation)
    )


def parse_activation(activation: Any, shape_parameters: tuple[str, ...] = ()) -> _native.Activation:
    """A formula may use any name in `shape_parameters`."""
    if isinstance(activation, str):
        return _parse_formula(activation, shape_parameters)
    if _is_table(activation):
        z, values = (np.asarray(column, dtype=np.float64) for column in activation)
        order = np.argsort(z) if len(z) == len(values) else slice(None)
        return _native.Activation.from_table(z[order].tolist(), values[order].tolist())
    if not callable(activation):
        raise TypeError(f"{_EXPECTED_FORMS}, not {activation!r}")
    return _native.Activation.from_function(_vectorize(activation))


def parse_activations(activation: Any, shape_parameters: tuple[str, ...] = ()) -> list[_native.Activation]:
    activations = (
        [parse_activation(activation, shape_parameters)]
        if is_single(activation)
        else [parse_activation(item, shape_parameters) for item in activation]
    )
    if not activations:
        raise ValueError("the list of activations is empty")
    return activations


@lru_cache(maxsize=128)
def _parse_formula(formula: str, shape_parameters: tuple[str, ...]) -> _native.Activation:
    """Cached, so that the activation's shape is analyzed once."""
    return _native.Activation(formula, shape_parameters)


def _is_table(activation: Any) -> bool:
    is_pair = isinstance(activation, tuple | list | np.ndarray) and len(activation) == 2
    return is_pair and all(np.ndim(column) == 1 and np.asarray(column).dtype.kind in "biuf" for column in activation)


def _vectorize(function: Callable[[Any], Any]) -> Callable[[NDArray[np.float64]], list[float]]:
    """Wrap `function` in the first calling convention that works: NumPy array, PyTorch tensor, or scalar."""
    adapters: list[Callable[[Any], Any]] = [function]
    if torch := sys.modules.get("torch"):
        for dtype in (torch.float64, torch.float32):
            adapters.append(partial(lambda dtype, z: function(torch.tensor(z, dtype=dtype)).detach().numpy(), dtype))
    adapters.append(np.vectorize(function, otypes=[float]))

    def evaluate(adapter: Callable[[Any], Any], z: NDArray[np.float64]) -> list[float]:
        with np.errstate(all="ignore"):
            results = np.asarray(adapter(z), dtype=np.float64).reshape(z.shape)
        return results.ravel().tolist()

    for adapter in adapters[:-1]:
        try:
            evaluate(adapter, np.array([-0.5, 0.25, 1.0]))
        except (TypeError, ValueError, AttributeError, RuntimeError):
            continue
        return partial(evaluate, adapter)
    return partial(evaluate, adapters[-1])
