"""Fit, analyze and simulate the one-neuron model y ≈ scale·σ(x·w + intercept) + offset."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION as __version__

if TYPE_CHECKING:
    from ._classifier import NeuronClassifier
    from ._fits import Fits
    from ._many import fit_many
    from ._regressor import NeuronRegressor
    from ._results import Report
    from ._theory import Training, analyze, simulate, sweep

__all__ = [
    "Fits",
    "NeuronClassifier",
    "NeuronRegressor",
    "Report",
    "Training",
    "__version__",
    "analyze",
    "fit_many",
    "simulate",
    "sweep",
]

# Imported on first use: scikit-learn takes longer to load than the command takes to run.
_LAZY_IMPORTS = {
    "Fits": "._fits",
    "fit_many": "._many",
    "NeuronClassifier": "._classifier",
    "NeuronRegressor": "._regressor",
    "Report": "._results",
    **dict.fromkeys(["Training", "analyze", "simulate", "sweep"], "._theory"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_IMPORTS:
            raise AttributeError(f"module 'oneuron' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_LAZY_IMPORTS[name], __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
