"""Tables with non-numeric columns. They are passed to Rust, which infers the encoding of each column."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _convert, _native

# NumPy's `dtype.kind` and the values; or text, with None for a missing value.
Column = tuple[str, NDArray[np.float64]] | list[str | None]

# The names of types in pandas, polars and Arrow.
_NUMERIC = re.compile(r"u?int\d|float|double|halffloat|bool|sparse", re.IGNORECASE)
_CATEGORICAL = re.compile(r"categor|enum|dictionary", re.IGNORECASE)
# The `str` of None, and of the missing values of NumPy, pandas and Decimal.
_MISSING = {"None", "nan", "NaN", "NaT", "<NA>"}


def get_column_types(table: Any) -> list[tuple[Any, str]] | None:
    """The key and the type of each column of a frame, or None for anything else."""
    if hasattr(table, "column_names"):
        return [(field.name, str(field.type)) for field in table.schema]
    if hasattr(table, "columns") and len(table.shape) == 2:
        return list(zip(table.columns, map(str, table.dtypes), strict=True))
    return None


def needs_encoding(table: Any) -> bool:
    """Whether it has labels, dates or anything else that scikit-learn would refuse or misread."""
    if (columns := get_column_types(table)) is not None:
        return not all(_NUMERIC.match(kind) for _, kind in columns)
    return _convert.is_time(table)


def get_column_names(table: Any) -> list[str]:
    """The name of each column. Those of an array are x0, x1 and so on."""
    if (columns := get_column_types(table)) is not None:
        return [str(key) for key, _ in columns]
    if np.ndim(table) != 2:
        raise ValueError(f"X must have two dimensions, but has {np.ndim(table)}")
    return [f"x{j}" for j in range(np.shape(table)[1])]


def get_categorical_mask(table: Any) -> list[bool]:
    """Whether the type of each column is a categorical one."""
    columns = get_column_types(table)
    return (
        [bool(_CATEGORICAL.match(kind)) for _, kind in columns] if columns else [False] * len(get_column_names(table))
    )


def survey_columns(table: Any) -> dict[str, Any]:
    """The column statistics of `table`, from which the encoding is inferred."""
    categorical_mask = get_categorical_mask(table)
    return _native.survey_columns(
        _convert_columns(table, range(len(categorical_mask)), categorical_mask), categorical_mask
    )


def encode(table: Any, encoding: _native.Encoding) -> _convert.Inputs:
    """The inputs of a model. Its columns are found by name, or by position if either side has no names."""
    required_names, actual_names = encoding.columns(), get_column_names(table)
    index_by_name = {name: j for j, name in enumerate(actual_names)}
    if not index_by_name.keys() >= set(required_names) and len(actual_names) == len(required_names):
        if set(required_names) == {f"x{j}" for j in range(len(required_names))}:
            index_by_name = {f"x{j}": j for j in range(len(required_names))}
        elif get_column_types(table) is None and not any(encoding.categorical_mask()):
            index_by_name = {name: j for j, name in enumerate(required_names)}
    for name in required_names:
        if name not in index_by_name:
            raise ValueError(f"X must be a DataFrame with the column {name!r}")
    return encoding.encode(
        _convert_columns(table, [index_by_name[name] for name in required_names], encoding.categorical_mask())
    )


def _convert_columns(table: Any, indices: Sequence[int], categorical_mask: Sequence[bool]) -> list[Column]:
    if (columns := get_column_types(table)) is None:
        array = np.asarray(table, dtype=None if hasattr(table, "dtype") else object)
        return [
            _convert_column(array[:, j], is_categorical)
            for j, is_categorical in zip(indices, categorical_mask, strict=True)
        ]
    if len({key for key, _ in columns}) < len(columns):
        raise ValueError("two columns of X have the same name")
    return [
        _convert_column(table[columns[j][0]], is_categorical)
        for j, is_categorical in zip(indices, categorical_mask, strict=True)
    ]


def _convert_column(series: Any, is_categorical: bool) -> Column:
    # With its time zone, a pandas column would become slow objects.
    if getattr(getattr(series, "dtype", None), "tz", None) is not None:
        series = series.dt.tz_convert(None)
    values = np.asarray(series)
    kind = values.dtype.kind
    if kind in "mM":
        elapsed = values - np.datetime64(0, "s") if kind == "M" else values
        return kind, elapsed / np.timedelta64(1, "s")
    if kind in "biuf" and not is_categorical:
        return kind, np.require(values, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
    return [value if isinstance(value, str) else format_value(value) for value in values]


def format_value(value: Any) -> str | None:
    """`value` as a string, or None if it is a missing value."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    return None if text in _MISSING else text
