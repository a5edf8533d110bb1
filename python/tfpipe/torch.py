"""A tfpipe dataset for PyTorch's `DataLoader`."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from . import _dataset
from ._iterator import Iterator, read_state

__all__ = ["Dataset"]


class Dataset(IterableDataset):  # type: ignore[misc]
    """Gives torch tensors. If the script batches, pass `batch_size=None` to the `DataLoader`.

    The ranks are those of `torch.distributed` unless they are given. A rank's elements are dealt in turn to its
    workers, so the loader gives the same elements in the same order for any `num_workers`.
    """

    def __init__(
        self,
        dataset: _dataset.Dataset,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: _dataset.Remainder = "drop",
        threads: int | None = None,
    ) -> None:
        if not isinstance(dataset, _dataset.Dataset):
            raise TypeError(f"expected a tfpipe.Dataset, found a {type(dataset).__name__}")
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank = torch.distributed.get_rank() if rank is None else rank
            world_size = torch.distributed.get_world_size() if world_size is None else world_size
        self._dataset = dataset
        self._plan = dataset._plan(seed, 0, rank or 0, 1 if world_size is None else world_size, remainder, threads)
        # Shared, so that they pass between this process and persistent workers.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._is_read_by_workers = torch.zeros((), dtype=torch.bool).share_memory_()
        self._current: Iterator | None = None
        self._resume: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_current": None}

    def __len__(self) -> int:
        size, (rank, ranks, remainder) = len(self._dataset), self._plan.turns[0]
        return (size + {"drop": 0, "keep": ranks - 1 - rank, "pad": ranks - 1}[remainder]) // ranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the loops to come. Without it, every loop has the same order."""
        if _dataset.whole_number("epoch", epoch, most=2**63 - 1) != int(self._epoch):
            self._epoch.fill_(epoch)
            self._is_read_by_workers.fill_(False)
            self._current = self._resume = None

    def _start(self) -> Iterator:
        plan, worker = self._plan._replace(epoch=int(self._epoch)), get_worker_info()
        if worker:
            threads = plan.threads or max(1, (os.cpu_count() or 1) // worker.num_workers)
            plan = plan._replace(turns=[*plan.turns, (worker.id, worker.num_workers, "keep")], threads=threads)
        iterator = Iterator(self._dataset, plan, "torch")
        if self._resume is not None and self._resume["epoch"] == plan.epoch:
            iterator.load_state_dict(self._resume)
        return iterator

    def __iter__(self) -> Iterator:
        self._is_read_by_workers.fill_(get_worker_info() is not None)
        self._current, self._resume = self._start(), None
        return self._current

    def state_dict(self) -> dict[str, Any]:
        """The state of this process's loop. torchdata's `StatefulDataLoader` gathers those of workers."""
        if self._is_read_by_workers and get_worker_info() is None:
            raise RuntimeError(
                "the state of this dataset is in the DataLoader's workers: use num_workers=0, since tfpipe has threads "
                "of its own, or take the state of torchdata's StatefulDataLoader"
            )
        return (self._current or self._start()).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a state, in its epoch."""
        seed, epoch, _ = read_state(state)
        self._epoch.fill_(epoch)
        self._current, self._resume = None, state
        if not self._plan.is_seed_chosen:
            self._plan = self._plan._replace(seed=seed)
