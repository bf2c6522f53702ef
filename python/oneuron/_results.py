"""Results that print well, show their figures in a notebook, and hold numpy arrays."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native


class Reading(NamedTuple):
    """Inverse predictions, and the bounds of their intervals."""

    estimate: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


class Record(Mapping[str, Any]):
    """The fields of the command's JSON, as keys and as attributes. Lists of numbers are arrays."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = {name: _convert_field(value) for name, value in fields.items()}

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return repr(self._fields)


class Report(Record):
    """A result with its report, which is text at a prompt, and has figures in a notebook."""

    def __init__(self, fields: Mapping[str, Any], document: _native.Document) -> None:
        super().__init__(fields)
        self._document = document

    def save(
        self, path: str | PathLike[str], *, title: str | None = None, size: tuple[float, float] | None = None
    ) -> None:
        """Write the report as one .html page, or its figures as one .svg, .png or .pdf sheet.

        `size` is the width and the height of each figure, in pixels or points. An empty `title` removes all titles.
        """
        self._document.save(path, title, size)

    def figures(self) -> dict[str, str]:
        """The SVG of each figure, by name."""
        return dict(self._document.render_figures())

    def __repr__(self) -> str:
        return self._document.to_text()

    def _repr_html_(self) -> str:
        return self._document.to_html()


class Inference(Report):
    """Standard errors and intervals. Their report is built on first access."""

    def __init__(self, fields: dict[str, Any], fit: _native.Fit) -> None:
        self._fields = fields | {"name": np.array(fields["name"])}
        self._fit = fit

    @cached_property
    def _document(self) -> _native.Document:  # type: ignore[override]
        return self._fit.build_summary_with_notes()


def _convert_field(value: Any) -> Any:
    if isinstance(value, dict):
        return Record(value)
    if not isinstance(value, list | tuple):
        return value
    is_numeric = not value or isinstance(value[0], int | float | list | tuple)
    return np.array(value) if is_numeric else [_convert_field(item) for item in value]


def emit_warnings(notes: list[str], warning: str | None, stacklevel: int) -> None:
    """Emit the `notes` on some predictions, and the `warning` on an untrusted fit. `stacklevel` is the caller's."""
    for note in notes:
        warnings.warn(note, RuntimeWarning, stacklevel=stacklevel + 1)
    if warning:
        # The theory uses this module too, and need not wait for scikit-learn to load.
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(warning, ConvergenceWarning, stacklevel=stacklevel + 1)
