"""Dask arrays and DataFrames. Each block handles shard requests on its worker; the numerics are in Rust."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _convert, _native

Prepare = Callable[[Any], Any]

# Without a cluster, the blocks stay in memory if they take at most this fraction of the available memory.
_MAX_MEMORY_FRACTION = 0.25
# The Dask tasks whose row order is nondeterministic.
_SHUFFLE_TASKS = ("diskshuffle", "shuffle-transfer", "hash-join-transfer")


@dataclass(eq=False)
class Block:
    """A block of rows: inputs, targets and role columns."""

    x: Any
    y: Any
    roles: dict[str, Any]

    def select_rows(self, mask: NDArray[np.bool_]) -> Self:
        roles = {keyword: values if np.isscalar(values) else values[mask] for keyword, values in self.roles.items()}
        return type(self)(self.x[mask], self.y[mask], roles)

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        roles = {keyword: _concatenate([block.roles[keyword] for block in blocks]) for keyword in blocks[0].roles}
        return cls(_concatenate([block.x for block in blocks]), _concatenate([block.y for block in blocks]), roles)


class Blocks:
    """X, y and the roles as delayed blocks. They come from one graph, so a shuffle runs once and keeps them aligned."""

    def __init__(self, x: Any, y: Any, roles: dict[str, Any]) -> None:
        import dask

        constants = {keyword: value for keyword, value in roles.items() if np.isscalar(value)}
        columns = {
            name: _align_chunks(column, x, name) for name, column in {"y": y, **roles}.items() if name not in constants
        }
        collections = [x, *columns.values()]
        keywords = {"names": list(columns), "constants": constants}
        if all(map(_is_frame, collections)):
            _check_block_counts(columns, [collection.npartitions for collection in collections])
            options = {"meta": (None, object), "align_dataframes": False, "enforce_metadata": False}
            packed = x.map_partitions(_pack_block, *columns.values(), **keywords, **options)
            blocks = [dask.delayed(_unpack_block)(partition) for partition in packed.to_delayed()]
        else:
            _check_shuffles(collections)
            splits = [_split_rows(collection) for collection in collections]
            _check_block_counts(columns, [len(split) for split in splits])
            blocks = [dask.delayed(_build_block)(*parts, **keywords) for parts in zip(*splits, strict=True)]
        self._blocks = _persist_blocks(blocks)
        self._is_persisted = not any(persisted is block for persisted, block in zip(self._blocks, blocks, strict=True))

    def map(self, function: Callable[[Block], Any]) -> list[Any]:
        """The result of `function` on each block that has rows."""
        return [result for result in self.map_with_empty(function) if result is not None]

    def map_with_empty(self, function: Callable[[Block], Any]) -> list[Any]:
        """Like `map`, with None for an empty block."""
        return compute_all(_apply_if_nonempty, ((function, block) for block in self._blocks))

    def map_delayed(self, function: Callable[[Block], Block], indices: list[int]) -> tuple[Any, ...]:
        """The result of `function` on the blocks at `indices`, delayed."""
        import dask

        return tuple(dask.delayed(function)(self._blocks[index]) for index in indices)

    def to_shards(self, convert_inputs: Prepare, convert_targets: Prepare) -> _convert.Rows:
        """Convert the blocks to shards, and release the blocks."""
        import dask

        def prepare(block: Block) -> Block:
            return Block(convert_inputs(block.x), convert_targets(block.y), block.roles)

        shards = [dask.delayed(_apply_if_nonempty)(prepare, block) for block in self._blocks]
        if self._is_persisted:
            shards = list(dask.persist(*shards))
        self._blocks = []

        def broadcast(request: bytes) -> list[bytes]:
            return compute_all(_handle_request, ((request, index, block) for index, block in enumerate(shards)))

        return len(shards), broadcast


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "to_delayed")


def compute_all(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Call `function` on the workers with each argument tuple in `calls`. Delayed arguments are computed first."""
    import dask

    return list(dask.compute(*(dask.delayed(function)(*arguments) for arguments in calls)))


def map_rows(x: Any, function: Callable[[Any], NDArray[Any]], dtype: Any, column_count: int | None = None) -> Any:
    """A lazy array of `function` on each block of rows."""
    import dask
    import dask.array

    trailing_shape = () if column_count is None else (column_count,)
    blocks = _split_rows(x)
    lengths = [np.nan] * len(blocks) if _is_frame(x) else x.chunks[0]
    results = [dask.delayed(_map_block)(function, block, dtype, trailing_shape) for block in blocks]
    parts = [
        dask.array.from_delayed(result, (length, *trailing_shape), dtype)
        for result, length in zip(results, lengths, strict=True)
    ]
    return dask.array.concatenate(parts)


def _map_block(
    function: Callable[[Any], NDArray[Any]], block: Any, dtype: Any, trailing_shape: tuple[int, ...]
) -> NDArray[Any]:
    return function(block) if block.shape[0] else np.empty((0, *trailing_shape), dtype)


def _concatenate(parts: list[Any]) -> Any:
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    return parts[0] if np.isscalar(parts[0]) else np.concatenate(parts)


def _is_frame(value: Any) -> bool:
    return hasattr(value, "map_partitions")


def _has_cluster() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")


def _split_rows(value: Any) -> list[Any]:
    """The blocks of whole rows, as delayed objects."""
    if _is_frame(value):
        # Graph optimization may merge the partitions of a frame.
        return list(value.to_delayed(optimize_graph=False))
    whole_rows = value.rechunk({1: -1}) if value.ndim == 2 and value.numblocks[1] > 1 else value
    return list(np.ravel(whole_rows.to_delayed(optimize_graph=False)))


def _align_chunks(column: Any, x: Any, name: str) -> Any:
    """`column`, rechunked to the row chunks of `x`."""
    import dask.array

    if not _is_frame(x) and not _is_frame(column) and not np.isnan(x.shape[0]):
        column = dask.array.asarray(column)
        if column.shape[0] != x.shape[0]:
            raise ValueError(f"X has {x.shape[0]} rows, but {name} has {column.shape[0]} values")
        return column.rechunk({0: x.chunks[0]})
    if not is_dask(column):
        raise ValueError(f"{name} must be a Dask array or series, split as X is")
    return column


def _check_block_counts(columns: dict[str, Any], block_counts: list[int]) -> None:
    if len(set(block_counts)) > 1:
        raise ValueError(f"X and {' and '.join(columns)} must be split into the same blocks of rows")


def _check_shuffles(collections: list[Any]) -> None:
    """Each array derived from a shuffled frame runs its own shuffle, so their row orders may differ."""
    from dask.utils import key_split

    shuffles = {
        frozenset(key for key in collection.__dask_graph__() if key_split(key) in _SHUFFLE_TASKS)
        for collection in collections
    }
    if len(shuffles) > 1:
        raise ValueError(
            "X and y are shuffled apart, so their rows would not match; "
            "give them as a Dask DataFrame and a Series, or persist the frame before taking arrays from it"
        )


def _build_block(x: Any, *columns: Any, names: list[str], constants: dict[str, Any]) -> Block:
    for name, column in zip(names, columns, strict=True):
        if column.shape[0] != x.shape[0]:
            raise ValueError(f"a block of X has {x.shape[0]} rows, but that of {name} has {column.shape[0]}")
        have_indices = hasattr(x, "iloc") and hasattr(column, "iloc") and x.index.dtype == column.index.dtype
        if (
            have_indices
            and not x.index.equals(column.index)
            and x.index.sort_values().equals(column.index.sort_values())
        ):
            raise ValueError(f"X and {name} have their rows in different orders; take both from one frame")
    return Block(x, columns[0], dict(zip(names[1:], columns[1:], strict=True)) | constants)


def _pack_block(*parts: Any, names: list[str], constants: dict[str, Any]) -> Any:
    """A block as the one entry of a series, since a partition must be a pandas object."""
    import pandas as pd

    return pd.Series([_build_block(*parts, names=names, constants=constants)], dtype=object)


def _unpack_block(partition: Any) -> Block:
    block: Block = partition.item()
    return block


def _persist_blocks(blocks: list[Any]) -> list[Any]:
    """Compute `blocks` once and cache them: on a cluster's workers, which recompute lost ones, or in this process."""
    import dask
    import psutil

    if _has_cluster():
        return list(dask.persist(*blocks))
    max_bytes = _MAX_MEMORY_FRACTION * psutil.virtual_memory().available / len(blocks)
    computed = dask.compute(*(dask.delayed(_load_if_within_limit)(block, max_bytes) for block in blocks))
    return [
        lazy if block is None else dask.delayed(block, traverse=False)
        for block, lazy in zip(computed, blocks, strict=True)
    ]


def _load_if_within_limit(block: Block, max_bytes: float) -> Block | None:
    from dask.sizeof import sizeof

    return block if sizeof([block.x, block.y, *block.roles.values()]) <= max_bytes else None


def _apply_if_nonempty(function: Callable[[Block], Any], block: Block) -> Any:
    return function(block) if len(block.y) else None


def _handle_request(request: bytes, index: int, block: Block | None) -> bytes:
    if block is None:
        return b""
    # A block that has moved between workers may have lost its alignment.
    x, y, roles = block.x, block.y, block.roles
    x = (x[0].copy(), x[1].copy(), x[2].copy(), x[3]) if isinstance(x, tuple) else _convert.to_borrowable(x)
    return _native.handle_shard_request(
        request, index, (x, _convert.to_float_vector(y), _convert.convert_roles(roles, len(y)))
    )
