"""What a process and its `DataLoader` workers must agree on: the epoch of each pass, and where it resumes.

The workers are copies that come and go, so this is kept in a nameless file that they inherit, under a lock.
"""

import contextlib
import fcntl
import multiprocessing
import multiprocessing.context
import multiprocessing.reduction
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from torch.utils.data import get_worker_info

from ._dataset import Dataset
from ._epochs import EpochCounter
from ._groups import Key


@dataclass
class Start:
    """How one pass begins."""

    epoch: int
    # Whose epochs it is among.
    key: Key = (0, 1, False)
    # Whether other processes count on being in the same epoch; and whether the dataset's own counter follows the pass.
    is_shared: bool = False
    is_counted: bool = False
    # Whether it resumes a pass that had ended.
    has_ended: bool = False
    is_refused: bool = False
    # The whole rank's, if it resumes.
    state: Mapping[str, Any] | None = None
    # The workers that have begun it.
    workers: set[int] = field(default_factory=set)


@dataclass
class Entry:
    """One process's record, which its workers share."""

    named_epoch: int | None = None
    # Whether no pass has begun since it was named.
    is_name_new: bool = False
    seed: int | None = None
    pending_state: Mapping[str, Any] | None = None
    is_read_by_workers: bool = False
    counters: dict[Key, EpochCounter] = field(default_factory=dict)
    # The passes that some workers have yet to begin, by what tells them apart.
    starts: dict[tuple[int, int], Start] = field(default_factory=dict)


Kept = TypeVar("Kept")


def _owner() -> int:
    parent = multiprocessing.parent_process()
    return (parent.pid or 0) if parent and get_worker_info() else os.getpid()


class Ledger(Generic[Kept]):
    def __init__(self, entry: Kept) -> None:
        with tempfile.TemporaryFile() as file:
            pickle.dump({os.getpid(): entry}, file)
            self._adopt(os.dup(file.fileno()))

    def _adopt(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def _inherited(cls, duplicate: Any) -> Self:
        ledger = cls.__new__(cls)
        ledger._adopt(duplicate.detach())
        return ledger

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that is being spawned shares the file. Any other copy gets its own."""
        if multiprocessing.context.get_spawning_popen():
            return Ledger._inherited, (multiprocessing.reduction.DupFd(self._descriptor),)
        with self.open() as entry:
            return Ledger, (entry,)

    @contextlib.contextmanager
    def open(self) -> Iterator[Kept]:
        """This process's entry. A rank that was forked or spawned begins with a copy of its parent's."""
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            stored = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
            entries: dict[int, Kept] = pickle.loads(stored)
            yield entries.setdefault(_owner(), next(iter(pickle.loads(stored).values())))
            stored = pickle.dumps(entries)
            os.ftruncate(self._descriptor, os.pwrite(self._descriptor, stored, 0))
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


# A counter for each seed and rank.
Counters = dict[tuple[int | None, Key], EpochCounter]

_histories: weakref.WeakKeyDictionary[Dataset, Ledger[Counters]] = weakref.WeakKeyDictionary()


@dataclass
class History:
    """Where the last pass of any wrapper has left a dataset, under one seed.

    A new wrapper begins there, so one that is made for each epoch doesn't replay the first. From then on it counts for
    itself, so wrappers that exist side by side don't disturb each other.
    """

    ledger: Ledger[Counters]
    seed: int | None

    @classmethod
    def of(cls, dataset: Dataset, seed: int | None) -> Self:
        if dataset not in _histories:
            _histories[dataset] = Ledger({})
        return cls(_histories[dataset], seed)

    def counters(self) -> dict[Key, EpochCounter]:
        """A copy of each rank's."""
        with self.ledger.open() as counters:
            return {key: counter for (seed, key), counter in counters.items() if seed == self.seed}

    def note(self, key: Key, counter: EpochCounter) -> None:
        with self.ledger.open() as counters:
            counters[self.seed, key] = counter

    @contextlib.contextmanager
    def open(self, key: Key) -> Iterator[EpochCounter]:
        """The counter that was last noted for this rank, to change."""
        with self.ledger.open() as counters:
            yield counters[self.seed, key]
