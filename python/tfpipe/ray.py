"""A pipeline as a Ray dataset, with each task reading its own part of the source."""

import os
import pickle
import uuid
from collections import abc
from typing import Any

import numpy as np
import ray
import ray.cloudpickle
import ray.data

from ._dataset import Dataset, whole_number
from ._iterator import Iterator, Plan
from ._script import load
from ._tensors import Ragged, Sparse

__all__ = ["from_dataset", "read"]

TASKS_A_CORE = 4
BLOCK_BYTES = 16 << 20
BLOCK_ROWS = 1 << 16

# In a worker: the dataset that it last ran, so that a script's top level runs once a process and not once a task.
_loaded: dict[str, Dataset] = {}


def read(script: str | os.PathLike[str], /, **params: Any) -> ray.data.Dataset:
    """The dataset that a script's file gives, with a row for each element. The keywords are its `param`s."""
    return from_dataset(load(script, **params))


def from_dataset(
    dataset: Dataset, *, seed: int | None = None, epoch: int = 0, tasks: int | None = None, threads: int = 1
) -> ray.data.Dataset:
    """Like `read`, for a dataset in hand. By default there are four tasks a core, but no more than rows or files."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a dataset, found a {type(dataset).__name__}; pass one to `tfpipe.ray.from_dataset`")
    plan, most = dataset._plan(seed, epoch, 0, 1, "keep", threads), dataset._pipeline.most_parts()
    shipped = ray.put(ray.cloudpickle.dumps(dataset))  # This starts Ray if need be.
    if tasks is None:
        tasks = TASKS_A_CORE * max(1, int(ray.cluster_resources().get("CPU", 1)))
    count = max(1, min(whole_number("tasks", tasks, least=1), most))
    return ray.data.range(count, override_num_blocks=count).map_batches(
        read_parts, batch_size=1, fn_args=(uuid.uuid4().hex, [shipped], plan, count), num_cpus=threads
    )


def read_parts(parts: Any, key: str, shipped: list[Any], plan: Plan, count: int) -> abc.Iterator[dict[str, Any]]:
    """A task. It gives the same rows each time, so Ray may retry it."""
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = pickle.loads(ray.get(shipped[0]))
    for index in parts["id"].tolist():
        held: list[dict[str, Any]] = []
        rows = size = 0
        for columns, length in Iterator(_loaded[key], plan._replace(part=(index, count)), "numpy")._blocks():
            held.append(dict(_named(columns, "", length)))
            rows, size = rows + length, size + sum(map(_byte_size, held[-1].values()))
            if rows >= BLOCK_ROWS or size >= BLOCK_BYTES:
                yield _joined(held)
                held, rows, size = [], 0, 0
        if held:
            yield _joined(held)


def _named(column: Any, name: str, length: int) -> abc.Iterator[tuple[str, Any]]:
    """Flat columns: a nested field is `outer.inner`, an item of a tuple `item_0`, and a lone tensor `item`."""
    if isinstance(column, tuple):
        column = {f"item_{position}": item for position, item in enumerate(column)}
    elif isinstance(column, list) and isinstance(column[0], Sparse):
        name = name or "item"
        column = {part: [np.asarray(getattr(row, part)) for row in column] for part in Sparse.__slots__}
    if isinstance(column, dict):
        for field, inner in column.items():
            yield from _named(inner, f"{name}.{field}" if name else field, length)
    elif isinstance(column, list) and isinstance(column[0], Dataset):
        raise TypeError("a row can't hold a dataset: turn it into a tensor in the script, as with `collect`")
    elif isinstance(column, list):
        yield name or "item", [row.to_list() if isinstance(row, Ragged) else row for row in column]
    else:
        yield name or "item", [None] * length if column is None else column


def _byte_size(column: Any) -> int:
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column.nbytes
    if isinstance(column, np.ndarray | list):
        return sum(map(_byte_size, column))
    return len(column) if isinstance(column, str | bytes) else 8


def _joined(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    def join(pieces: list[Any]) -> Any:
        if all(isinstance(piece, np.ndarray) and piece.shape[1:] == pieces[0].shape[1:] for piece in pieces):
            return np.concatenate(pieces)
        return [row for piece in pieces for row in piece]

    return {name: join([block[name] for block in blocks]) for name in blocks[0]}
