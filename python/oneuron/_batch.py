"""The data of a batch of fits, passed to Rust at once, or in chunks if they are not all in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from . import _convert, _dask, _frames, _native
from ._estimator import Neuron
from ._groups import Groups, Labels

# Targets that must be read or converted are processed in chunks of about this size.
_VALUES_PER_CHUNK = 2**23

Progress = Callable[[int, int], None] | None


@dataclass
class Task:
    """A request to fit or, if `fits` is set, to add standard errors to the fits from `first_index` on."""

    batch_options: dict[str, Any]
    fits: _native.Fits | None = None
    first_index: int = 0


@dataclass
class Batch:
    """Inputs, targets and roles before conversion, and an estimator that holds the settings and reads the inputs."""

    settings: Neuron
    x: Any
    y: Any
    roles: dict[str, Any]
    labels: Labels | None = None
    groups: Groups | None = None

    def run(self, task: Task, progress: Progress = None) -> _native.Fits:
        is_borrowed = isinstance(self.y, np.ndarray) and self.y.dtype in _convert.FLOATS
        if (
            is_borrowed
            or self.groups
            or task.batch_options["shared"]
            or np.ndim(self.y) != 2
            or _frames.get_column_types(self.y)
        ):
            return self._run_in_memory(task, progress)
        if _dask.is_dask(self.y):
            return _native.Fits(
                _dask.compute_all(
                    partial(_run_on_targets, replace(self, y=None, roles={}), task), self._iter_target_chunks()
                )
            )
        parts = []
        for first_index, y, roles in self._iter_target_chunks():
            fits = replace(self, y=y, roles=roles)._run_in_memory(replace(task, first_index=first_index), progress)
            parts.append(fits.to_bytes())
            if fits.is_interrupted():
                break
        return _native.Fits(parts)

    def to_native(self) -> _convert.Batch:
        y = _convert.to_float_matrix(self.y, "y")
        roles = [
            (_convert.get_role_name(keyword), _convert.to_float_matrix(values, keyword, len(y)))
            for keyword, values in self.roles.items()
        ]
        targets = _frames.get_column_names(self.y) if _frames.get_column_types(self.y) else None
        groups = None
        if self.groups and self.labels:
            groups = self.groups.encode(self.labels), self.groups.by, self.groups.format_labels()
        return self.settings._convert_inputs(self.x), y, roles, self.settings._get_feature_names(), targets, groups

    def _run_in_memory(self, task: Task, progress: Progress = None) -> _native.Fits:
        settings = self.settings
        if task.fits is not None:
            return task.fits.with_errors(task.first_index, self.to_native(), task.batch_options, settings.n_jobs)
        activations = settings._parse_activations()
        request = settings._build_request(settings._get_feature_names(), None)
        return _native.fit_many(
            self.to_native(), activations, request, task.batch_options, settings._encoding, settings.n_jobs, progress
        )

    def _iter_target_chunks(self) -> Iterator[tuple[int, Any, dict[str, Any]]]:
        """Yield chunks of consecutive targets: the index of the first, their values and their roles."""
        row_count, target_count = self.y.shape
        chunk_size = max(1, _VALUES_PER_CHUNK // max(1, row_count))
        ends = (
            np.cumsum(self.y.chunks[1]).tolist()
            if _dask.is_dask(self.y)
            else [*range(chunk_size, target_count, chunk_size), target_count]
        )
        for start, end in pairwise([0, *ends]):
            chunk_roles = {
                keyword: values[:, start:end]
                for keyword, values in self.roles.items()
                if np.shape(values) == self.y.shape
            }
            yield start, self.y[:, start:end], self.roles | chunk_roles


class DistributedBatch:
    """A grouped `Batch` whose rows are in Dask blocks. Each worker gathers and fits a subset of the groups."""

    def __init__(self, settings: Neuron, x: Any, y: Any, roles: dict[str, Any], groups: Any) -> None:
        self.settings = settings
        self._blocks = _dask.Blocks(x, y, roles | {"groups": groups})
        settings._fit_encoding(x, self._blocks)
        self._groups_by_block = self._blocks.map_with_empty(_find_groups)
        nonempty = [groups for groups in self._groups_by_block if groups]
        self.groups = Groups.from_labels(
            nonempty[0].by if nonempty else [], (label for groups in nonempty for label in groups.labels)
        )

    def run(self, task: Task, progress: Progress = None) -> _native.Fits:
        """Shared parameters couple all the groups, which then form a single part."""
        group_count = len(self.groups.labels)
        groups_per_part = (
            group_count if task.batch_options["shared"] else math.ceil(group_count / len(self._groups_by_block))
        )
        parts = [
            (
                first_index,
                *self._select_blocks(
                    Groups(self.groups.by, self.groups.labels[first_index : first_index + groups_per_part])
                ),
            )
            for first_index in range(0, group_count, groups_per_part or 1)
        ]
        return _native.Fits(_dask.compute_all(partial(_run_on_groups, self.settings, task), parts))

    def to_native(self) -> _convert.Batch:
        (batch,) = _dask.compute_all(partial(_gather_batch, self.settings), [self._select_blocks(self.groups)])
        rows: _convert.Batch = batch.to_native()
        return rows

    def _select_blocks(self, groups: Groups) -> tuple[Any, ...]:
        labels = set(groups.labels)
        block_indices = [
            index
            for index, block_groups in enumerate(self._groups_by_block)
            if block_groups and not labels.isdisjoint(block_groups.labels)
        ]
        return self._blocks.map_delayed(partial(_select_group_rows, groups), block_indices)


def _run_on_targets(batch: Batch, task: Task, first_index: int, y: Any, roles: dict[str, Any]) -> bytes:
    return replace(batch, y=y, roles=roles)._run_in_memory(replace(task, first_index=first_index)).to_bytes()


def _run_on_groups(settings: Neuron, task: Task, first_group: int, *blocks: _dask.Block) -> bytes:
    batch = _gather_batch(settings, *blocks)
    target_count = math.prod(np.shape(batch.y)[1:])
    return batch.run(replace(task, first_index=first_group * target_count)).to_bytes()


def _find_groups(block: _dask.Block) -> Groups:
    return Labels(block.roles["groups"]).to_groups()


def _select_group_rows(groups: Groups, block: _dask.Block) -> _dask.Block:
    return block.select_rows(groups.encode(Labels(block.roles["groups"])) < len(groups.labels))


def _gather_batch(settings: Neuron, *blocks: _dask.Block) -> Batch:
    block = _dask.Block.concatenate(blocks)
    labels = Labels(block.roles.pop("groups"))
    return Batch(settings, block.x, block.y, block.roles, labels, labels.to_groups())
