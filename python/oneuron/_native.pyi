from os import PathLike
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

DEFAULT_ACTIVATION: str
VERSION: str

@final
class Activation:
    def __new__(cls, formula: str) -> Activation: ...

def run_command(arguments: list[str]) -> int: ...
def fit(
    x: NDArray[Any],
    y: NDArray[Any],
    names: list[str] | None,
    activation: Activation,
    options: dict[str, Any],
    n_jobs: int | None,
) -> dict[str, Any]: ...
def predict(model: dict[str, Any], x: NDArray[Any], n_jobs: int | None) -> tuple[NDArray[np.float64], str | None]: ...
def fit_summary(fit: dict[str, Any]) -> str: ...
def save_model(path: str | PathLike[str], model: dict[str, Any]) -> None: ...
def load_model(path: str | PathLike[str]) -> tuple[dict[str, Any], bool]: ...
