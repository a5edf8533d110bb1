"""A tfpipe dataset for PyTorch's `DataLoader`."""

import os
from collections import abc
from itertools import islice
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from . import _dataset
from ._iterator import Iterator, read_state

__all__ = ["Dataset"]

MOST_WORKERS = 1024


class Dataset(IterableDataset):  # type: ignore[misc]
    """Gives torch tensors. If the script batches, pass `batch_size=None` to the `DataLoader`.

    The ranks are those of `torch.distributed` unless they are given. A rank's elements are dealt in turn to its
    workers, so such a loader gives the same batches in the same order for any `num_workers`.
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
        self._epoch = torch.zeros((), dtype=torch.int64)
        self._is_read_by_workers = torch.zeros((), dtype=torch.bool)
        self._has_resumed = torch.zeros(MOST_WORKERS, dtype=torch.bool)
        self._share()
        self._current: Iterator | None = None
        self._resume: abc.Mapping[str, Any] | None = None
        self._is_resume_for_all = False  # Whether it was loaded outside the workers, and so is the whole rank's.

    def _share(self) -> None:
        """Let these pass between this process and its workers."""
        for tensor in (self._epoch, self._is_read_by_workers, self._has_resumed):
            tensor.share_memory_()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_current": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._share()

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
        if worker and not (self._is_resume_for_all and self._is_resuming()):
            threads = plan.threads or max(1, (os.cpu_count() or 1) // worker.num_workers)
            plan = plan._replace(turns=[*plan.turns, (worker.id, worker.num_workers, "keep")], threads=threads)
        iterator = Iterator(self._dataset, plan, "torch")
        if self._resume and self._is_resuming():
            iterator.load_state_dict(self._resume)
        return iterator

    def _own_flags(self) -> Any:
        worker = get_worker_info()
        return self._has_resumed[worker.id :: worker.num_workers] if worker else self._has_resumed

    def _is_resuming(self) -> bool:
        return self._resume is not None and self._resume["epoch"] == int(self._epoch) and not self._own_flags()[0]

    def __iter__(self) -> abc.Iterator[Any]:
        worker, is_shared = get_worker_info(), self._is_resume_for_all and self._is_resuming()
        self._is_read_by_workers.fill_(worker is not None)
        self._current = self._start()
        self._own_flags().fill_(True)
        return islice(self._current, worker.id, None, worker.num_workers) if worker and is_shared else self._current

    def state_dict(self) -> dict[str, Any]:
        """The state of this process's loop. torchdata's `StatefulDataLoader` gathers those of workers."""
        if self._is_read_by_workers and get_worker_info() is None:
            raise RuntimeError(
                "the state of this dataset is in the DataLoader's workers: use num_workers=0, since tfpipe has threads "
                "of its own, or take the state of torchdata's StatefulDataLoader"
            )
        return (self._current or self._start()).state_dict()

    def load_state_dict(self, state: abc.Mapping[str, Any]) -> None:
        """Make the next loop go on from a state, in its epoch."""
        seed, epoch, _ = read_state(state)
        self._epoch.fill_(epoch)
        self._own_flags().fill_(False)
        self._current, self._resume, self._is_resume_for_all = None, state, get_worker_info() is None
        if not self._plan.is_seed_chosen:
            self._plan = self._plan._replace(seed=seed)
