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
from typing import Any, Self

from torch.utils.data import get_worker_info

from ._epochs import EpochCounter


@dataclass
class Start:
    """How one pass begins."""

    epoch: int
    is_counted: bool = False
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
    counters: dict[tuple[int, int], EpochCounter] = field(default_factory=dict)
    # The passes that some workers have yet to begin, by what tells them apart.
    starts: dict[tuple[int, int], Start] = field(default_factory=dict)


def _owner() -> int:
    parent = multiprocessing.parent_process()
    return (parent.pid or 0) if parent and get_worker_info() else os.getpid()


class Ledger:
    def __init__(self, entry: Entry | None = None) -> None:
        with tempfile.TemporaryFile() as file:
            pickle.dump({os.getpid(): entry or Entry()}, file)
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
    def open(self) -> Iterator[Entry]:
        """This process's entry. A rank that was forked or spawned begins with a copy of its parent's."""
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            stored = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
            entries: dict[int, Entry] = pickle.loads(stored)
            yield entries.setdefault(_owner(), next(iter(pickle.loads(stored).values())))
            stored = pickle.dumps(entries)
            os.ftruncate(self._descriptor, os.pwrite(self._descriptor, stored, 0))
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
