"""The results of many fits, as arrays with an entry for each."""

import warnings
from copy import copy
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _convert, _dask, _frames, _groups, _native
from ._batch import Batch, DistributedBatch, Task
from ._estimator import Neuron
from ._progress import progress_bar
from ._results import Reading, Report, emit_warnings

if TYPE_CHECKING:
    import pandas as pd

Column = NDArray[np.float64]


class Fits:
    """What `fit_many` returns. Each array has an entry for each fit, and those of one group are adjacent.

    `rows`, `rss`, `r2`, `deviance` and each parameter are attributes, and keys too: `fits.ec50` or `fits["ec50"]`.
    """

    def __init__(
        self,
        settings: Neuron,
        x: Any,
        y: Any,
        groups: Any,
        roles: dict[str, Any],
        batch_options: dict[str, Any],
        progress: bool,
    ) -> None:
        self._settings = copy(settings)
        self._groups_are_column_names = isinstance(groups, str | list) and _frames.get_column_types(x) is not None
        x, y = _convert.unwrap_xarray(x), _convert.unwrap_xarray(y)
        y = y if hasattr(y, "shape") else np.asarray(y)
        self._batch: Batch | DistributedBatch | None = _build_batch(self._settings, x, y, groups, roles)
        self._groups = self._batch.groups
        self._has_one_target = len(y.shape) == 1
        self._target_names = np.array(_frames.get_column_names(y), object) if _frames.get_column_types(y) else None
        self._batch_options = batch_options
        with progress_bar(progress) as update_progress:
            self._fits = self._batch.run(Task(batch_options), update_progress)
        if self._fits.is_interrupted():
            warnings.warn(
                "The work was interrupted. Fits that had not started are skipped.", RuntimeWarning, stacklevel=3
            )

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """``"exact"``, ``"converged"``, ``"doubtful"``, ``"stopped"``, ``"failed"`` or ``"skipped"``."""
        status: NDArray[np.str_] = np.array(_native.Fits.STATUS_NAMES)[self._fits.get_status_codes()]
        return status

    @cached_property
    def notes(self) -> dict[int, str]:
        """The notes on each fit that has some, under its index. They say why one is doubtful, stopped or failed."""
        return self._fits.notes()

    @cached_property
    def model(self) -> NDArray[np.str_]:
        """If several activations were compared, the best model of each fit."""
        if (best_models := self._fits.best_models()) is None:
            raise AttributeError("the fits have no column 'model', since nothing was compared")
        return np.array(best_models)

    @cached_property
    def group(self) -> NDArray[Any]:
        """The label of each fit's group, in a row if it has several. Without groups, it is `target`."""
        columns = list(self._build_label_columns().values())[: len(self._groups.by) if self._groups else 1]
        return columns[0] if len(columns) == 1 else np.column_stack([column.astype(object) for column in columns])

    @cached_property
    def target(self) -> NDArray[Any]:
        """The name of each fit's column of y, or its index."""
        indices = np.arange(len(self)) % self._count_targets()
        return indices if self._target_names is None else self._target_names[indices]

    @property
    def parameters(self) -> dict[str, Column]:
        """The estimates of each parameter by its name, and of what follows from a named curve."""
        return {name: self[name] for name in self._fits.names()}

    @cached_property
    def stderr(self) -> dict[str, Column]:
        """Their standard errors. If `errors` were not asked for, they are now computed for the same fits."""
        return self._get_error_columns("stderr")

    @cached_property
    def low(self) -> dict[str, Column]:
        """The lower bounds of their intervals."""
        return self._get_error_columns("low")

    @cached_property
    def high(self) -> dict[str, Column]:
        """The upper bounds of their intervals."""
        return self._get_error_columns("high")

    @property
    def coef(self) -> Column:
        """A row of weights for each fit. In a sum, each fit has a row for each term."""
        return self._neuron_parameters[0][..., :-2]

    @property
    def intercept(self) -> Column:
        """The constant term of the linear predictor."""
        return self._neuron_parameters[0][..., -2]

    @property
    def scale(self) -> Column:
        """The factor on σ."""
        return self._neuron_parameters[0][..., -1]

    @property
    def offset(self) -> Column:
        """The constant added to the output."""
        return self._neuron_parameters[1]

    def predict(self, X: Any, groups: Any = None) -> Column:
        """A row for each row of X, with a column for each target if y had columns.

        If the fits had groups, each row needs the label of its own. A row of no known group, or of a fit that failed,
        gives NaN.
        """
        if groups is None and self._groups and self._groups_are_column_names:
            groups = self._groups.by if len(self._groups.by) > 1 else self._groups.by[0]
        X, groups = _groups.split_groups(_convert.unwrap_xarray(X), groups)
        means, notes, warning = self._models.predict(
            self._settings._convert_inputs(_as_table(X)), self._encode_groups(groups), self._settings.n_jobs
        )
        emit_warnings(notes, warning, stacklevel=2)
        return self._to_columns(means)

    def inverse(self, y: Any, groups: Any = None, level: float = 0.95) -> Reading:
        """For curves of one column: the input at which each has its value of y, or NaN if it never does.

        y has a column for each target if the fitted y had columns, and `groups` has the label of each row. There are
        intervals if the fits were made with `errors`.
        """
        targets = np.atleast_1d(np.asarray(y, dtype=np.float64))
        table = targets[:, None] if self._has_one_target and targets.ndim == 1 else np.atleast_2d(targets)
        groups = [groups] * len(table) if np.isscalar(groups) else groups
        values, notes, warning = self._models.predict_inverse(
            _convert.to_borrowable(table), self._encode_groups(groups), level, self._settings.n_jobs
        )
        emit_warnings(notes, warning, stacklevel=2)
        return Reading(*map(self._to_columns, values.reshape(-1, 3).T))

    def to_pandas(self) -> "pd.DataFrame":
        """The table that the command writes."""
        import pandas as pd

        numeric_columns = {name: self[name] for name in self._fits.header()}
        notes = pd.Series(self.notes, dtype=object).reindex(range(len(self)))
        best_models = [("model", self.model)] if hasattr(self, "model") else []
        columns = [
            *self._build_label_columns().items(),
            *best_models,
            ("status", self.status),
            *numeric_columns.items(),
            ("note", notes),
        ]
        return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)

    def report(self) -> Report:
        """The summary, with a figure for each of the first fits. The doubtful ones come first."""
        return Report({}, self._fits.build_report(self._require_batch().to_native(), self._settings.n_jobs))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one model file for all the fits, which `oneuron predict` reads."""
        self._models.save(path)

    def __len__(self) -> int:
        return len(self._fits.get_status_codes())

    def __getitem__(self, name: str) -> Column:
        header = self._fits.header()
        if name not in header:
            raise KeyError(f"the fits have no column {name!r}, but {', '.join(header)}")
        return self._fits.column(header.index(name))

    def __getattr__(self, name: str) -> Column:
        if name.startswith("_") or name not in self._fits.header():
            raise AttributeError(f"the fits have no column {name!r}")
        self.__dict__[name] = column = self[name]
        return column

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fits.header()]

    def __repr__(self) -> str:
        return self._fits.build_summary().to_text()

    def __getstate__(self) -> dict[str, Any]:
        """The training data are not pickled."""
        return {name: value for name, value in self.__dict__.items() if name != "_models"} | {"_batch": None}

    @cached_property
    def _models(self) -> _native.Models:
        models = self._fits.models()
        self._settings._native_model = models.template()
        return models

    @cached_property
    def _neuron_parameters(self) -> tuple[Column, Column]:
        """The weights, the intercept and the scale of each term, and the offsets."""
        term_count, values = self._models.neurons()
        values.flags.writeable = False
        rows = values.reshape(len(self), -1)
        return rows[:, :-1] if term_count == 1 else rows[:, :-1].reshape(len(rows), term_count, -1), rows[:, -1]

    @cached_property
    def _fits_with_errors(self) -> _native.Fits:
        if self._batch_options["errors"]:
            return self._fits
        fits = self._require_batch().run(Task(self._batch_options | {"errors": "classical"}, self._fits))
        if fits.is_interrupted() and not self._fits.is_interrupted():
            raise KeyboardInterrupt
        return fits

    def _get_error_columns(self, suffix: str) -> dict[str, Column]:
        header = self._fits_with_errors.header()
        return {
            name: self._fits_with_errors.column(header.index(f"{name}_{suffix}"))
            for name in self._fits_with_errors.names()
        }

    def _encode_groups(self, groups: Any) -> NDArray[np.uintp] | None:
        if (groups is None) != (self._groups is None):
            raise ValueError("give `groups` if and only if the fits had them")
        return self._groups.encode(_groups.Labels(groups)) if self._groups else None

    def _to_columns(self, values: Column) -> Column:
        return values if self._has_one_target else values.reshape(self._count_targets(), -1).T

    def _require_batch(self) -> Batch | DistributedBatch:
        if self._batch is None:
            raise ValueError("these fits were pickled without their rows")
        return self._batch

    def _count_targets(self) -> int:
        return len(self) // (len(self._groups.labels) if self._groups else 1)

    def _build_label_columns(self) -> dict[str, NDArray[Any]]:
        """The columns that identify a fit."""
        groups = self._groups.to_columns() if self._groups else {}
        labels = {name: np.repeat(column, self._count_targets()) for name, column in groups.items()}
        return labels if self._groups and self._count_targets() == 1 else labels | {"target": self.target}


def _build_batch(settings: Neuron, x: Any, y: Any, groups: Any, roles: dict[str, Any]) -> Batch | DistributedBatch:
    x, groups = _groups.split_groups(x, groups)
    if groups is not None and _dask.is_dask(x):
        return DistributedBatch(settings, x if x.ndim == 2 else _as_table(x), y, roles, groups)
    x = _as_table(x.compute() if _dask.is_dask(x) else x)
    settings._fit_encoding(x, None)
    if groups is None:
        return Batch(settings, x, y, roles)
    labels = _groups.Labels(groups)
    return Batch(settings, x, y, roles, labels, labels.to_groups())


def _as_table(x: Any) -> Any:
    """Convert a vector to a one-column table."""
    if np.ndim(x) != 1:
        return x
    return x.to_frame() if hasattr(x, "to_frame") else (x if hasattr(x, "shape") else np.asarray(x))[:, None]
