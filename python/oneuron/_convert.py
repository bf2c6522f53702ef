"""Conversion of user arguments to the types that the native module takes."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

# An array, or compressed sparse rows: data, indptr, indices and the column count.
Inputs = NDArray[Any] | tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int32], int]
# The name and the per-row values of each role, such as weights or trials.
Roles = list[tuple[str, NDArray[np.float64]]]
# Inputs, targets and roles; or the shard count and a function that sends a request to every shard.
Rows = tuple[Inputs, NDArray[Any], Roles] | tuple[int, Callable[[bytes], list[bytes]]]
# For a batch: inputs, targets, roles, feature names, target names, and (group indices, group columns, group labels).
Batch = tuple[
    Inputs,
    Inputs,
    Sequence[tuple[str, Inputs]],
    list[str] | None,
    list[str] | None,
    tuple[NDArray[np.uintp], list[str], list[list[str]]] | None,
]

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def to_seed(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    if isinstance(random_state, (int, Integral)):
        if not 0 <= int(random_state) < 2**64:
            raise ValueError(f"random_state must be from 0 to 2**64 - 1, not {random_state}")
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**63))


def is_plain(array: Any, ndim: int) -> bool:
    """Whether this is an array of floats that needs no validation here. The native fit checks for NaN."""
    return type(array) is np.ndarray and array.ndim == ndim and array.dtype in FLOATS and array.size > 0


def unwrap_xarray(value: Any) -> Any:
    """The underlying array of an xarray object; any other `value` unchanged."""
    return value.data if hasattr(type(value), "coords") and hasattr(type(value), "dims") else value


def is_time(values: Any) -> bool:
    """Whether this is an array or a pandas series of dates or durations."""
    return getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M")


def convert_durations(values: Any, name: str) -> Any:
    """Convert the durations in a target or a role to hours."""
    array = np.asarray(values) if hasattr(values, "to_numpy") else values
    if not is_time(array) and not is_time(values):
        return values
    if array.dtype.kind != "m":
        raise ValueError(f"{name} holds dates, which can only be inputs")
    return array / np.timedelta64(1, "h")


def to_borrowable(x: Any) -> Inputs:
    """`x` itself if each row or each column is contiguous, and otherwise a copy. A sparse matrix must be CSR."""
    if not isinstance(x, np.ndarray):
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return (
            to_float_vector(x.data),
            np.ascontiguousarray(x.indptr, np.int64),
            np.ascontiguousarray(x.indices, np.int32),
            x.shape[1],
        )
    return _ensure_unit_stride(x)


def _ensure_unit_stride(x: NDArray[Any]) -> NDArray[Any]:
    flags = x.flags
    if flags.aligned and flags.forc:
        return x
    (row_count, column_count), (row_stride, column_stride), item_size = x.shape, x.strides, x.itemsize
    has_unit_stride = (column_stride == item_size and row_stride >= column_count * item_size) or (
        row_stride == item_size and column_stride >= row_count * item_size
    )
    return x if flags.aligned and has_unit_stride else x.copy()


def to_float_vector(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype not in FLOATS:
        return y.astype(np.float64)
    return y if y.flags.aligned and y.flags.c_contiguous else y.copy()


def drop_none(**keywords: Any) -> dict[str, Any]:
    """The keyword arguments that are not None."""
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def to_float_matrix(data: Any, name: str, row_count: int = 1) -> NDArray[Any]:
    """Targets or roles as columns of floats, with NaN where they are masked. A scalar is broadcast to `row_count`."""
    data = convert_durations(unwrap_xarray(data), name)
    values = np.ma.filled(data.astype(np.float64), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    if values.ndim > 2:
        raise ValueError(f"{name} must have a column for each target, but has the shape {values.shape}")
    if values.dtype not in FLOATS:
        is_pandas = hasattr(data, "iloc")
        values = data.to_numpy(np.float64, na_value=np.nan) if is_pandas else values.astype(np.float64)
    if values.ndim == 0:
        values = np.full(row_count, values)
    if values.ndim == 1:
        values = values[:, None].copy()
    return _ensure_unit_stride(values)


def get_role_name(keyword: str) -> str:
    return "weights" if keyword == "sample_weight" else keyword


def convert_roles(columns: Mapping[str, Any], row_count: int) -> Roles:
    """From the keywords of `fit`. A scalar is broadcast to `row_count`."""
    converted = []
    for keyword, column in columns.items():
        values = np.asarray(convert_durations(column, keyword), dtype=np.float64)
        if values.ndim > 1:
            raise ValueError(f"{keyword} must have one dimension, but has the shape {values.shape}")
        converted.append(
            (get_role_name(keyword), np.full(row_count, values) if values.ndim == 0 else to_float_vector(values))
        )
    return converted


def convert_alpha(alpha: float | str) -> float | str:
    if isinstance(alpha, str) and alpha != "cv":
        raise ValueError(f"alpha must be a number or 'cv', not {alpha!r}")
    return alpha if isinstance(alpha, str) else float(alpha)


def records_to_columns(records: list[dict[str, Any]]) -> dict[str, NDArray[Any]]:
    """An array for each field of `records`, with NaN for None."""
    return {
        name: np.array([np.nan if record[name] is None else record[name] for record in records]) for name in records[0]
    }


def convert_setting(name: str, setting: Any) -> float | str | tuple[float | None, float | None]:
    if isinstance(setting, str):
        return setting
    if isinstance(setting, Real):
        return float(setting)
    if not isinstance(setting, tuple | list | np.ndarray) or len(setting) != 2:
        raise ValueError(f"the parameter `{name}` must be a number, (low, high), 'free' or a name, not {setting!r}")
    low, high = (None if bound is None else float(bound) for bound in setting)
    return low, high


def resolve_column_names(selection: Any, names: Sequence[str] | None, column_count: int) -> tuple[str, ...]:
    """The names of the columns in `selection`, which holds names or indices. True selects all."""
    if selection is None or selection is False:
        return ()
    all_names = names or [f"x{j}" for j in range(column_count)]
    if selection is True:
        return tuple(all_names)
    columns: list[Any] = [selection] if isinstance(selection, str | Integral) else list(selection)
    if out_of_range := [
        column for column in columns if not isinstance(column, str) and not -column_count <= column < column_count
    ]:
        raise ValueError(f"there is no column {out_of_range[0]} among {column_count}")
    return tuple(column if isinstance(column, str) else all_names[column] for column in columns)


def to_float_list(values: Any) -> list[float]:
    return [values] if isinstance(values, float) else np.asarray(values).ravel().tolist()
