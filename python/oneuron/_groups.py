"""The labels that assign rows to groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _frames

# A value in each of the grouping columns.
Label = tuple[Any, ...]


@dataclass
class Groups:
    """The names of the grouping columns, and the groups' labels in ascending order."""

    by: list[str]
    labels: list[Label]

    @classmethod
    def from_labels(cls, by: list[str], labels: Iterable[Label]) -> Self:
        """Labels that contain a missing value are dropped."""
        complete_labels = {label for label in labels if None not in map(_frames.format_value, label)}
        return cls(by, sorted(complete_labels, key=lambda label: [(isinstance(value, str), value) for value in label]))

    def encode(self, rows: "Labels") -> NDArray[np.uintp]:
        """The index of each row's group, or the group count for a row that has none."""
        index_by_label = {label: index for index, label in enumerate(self.labels)}
        distinct_indices = np.array(
            [index_by_label.get(label, len(index_by_label)) for label in rows.distinct], np.uintp
        )
        indices: NDArray[np.uintp] = distinct_indices[rows.codes]
        return indices

    def format_labels(self) -> list[list[str]]:
        return [[str(value) for value in label] for label in self.labels]

    def to_columns(self) -> dict[str, NDArray[Any]]:
        return {name: _to_array([label[k] for label in self.labels]) for k, name in enumerate(self.by)}


class Labels:
    """The label of each row, as an index into `distinct`. It may span several columns."""

    def __init__(self, groups: Any) -> None:
        self.by = (
            _frames.get_column_names(groups)
            if np.ndim(groups) == 2
            else [str(getattr(groups, "name", None) or "group")]
        )
        values = np.asarray(groups)
        if values.ndim == 1 and values.dtype.kind in "biufmM":
            distinct, self.codes = np.unique(values, return_inverse=True)
            self.distinct: list[Label] = [(value,) for value in distinct]
            return
        if values.ndim not in (1, 2):
            raise ValueError("groups must have a label for each row, or name columns of X")
        code_by_label: dict[Label, int] = {}
        rows = zip(*values.reshape(len(values), -1).T.tolist(), strict=True)
        self.codes = np.array([code_by_label.setdefault(label, len(code_by_label)) for label in rows], np.intp)
        self.distinct = list(code_by_label)

    def to_groups(self) -> Groups:
        return Groups.from_labels(self.by, self.distinct)


def split_groups(x: Any, groups: Any) -> tuple[Any, Any]:
    """`x` and the group labels. If `groups` names columns of `x`, they are removed from it."""
    keys = [key for key, _ in _frames.get_column_types(x) or []]
    names = [groups] if isinstance(groups, str) else groups
    if not isinstance(names, list) or not all(name in keys for name in names):
        if isinstance(groups, str):
            raise ValueError(f"X must be a DataFrame with the column {groups!r}")
        return x, groups
    return x[[key for key in keys if key not in names]], x[groups]


def _to_array(values: list[Any]) -> NDArray[Any]:
    return np.array(values, object if any(isinstance(value, str) for value in values) else None)
