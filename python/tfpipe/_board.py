"""The key-value store that a training job already runs, where its ranks leave each other messages.

No call here waits for another rank, and none is collective.
"""

import datetime
import functools
import itertools
import os
import sys
import weakref
from dataclasses import dataclass
from typing import Any, Protocol

# How long a rank waits for another before it does that one's work too, and for the store before it does without.
PATIENCE_SECONDS = 15.0
STORE_TIMEOUT = datetime.timedelta(seconds=30)

_generations: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_numbers = itertools.count()


class Board(Protocol):
    @property
    def patience(self) -> float: ...

    def post(self, key: str, value: bytes) -> None: ...

    def read(self, keys: list[str]) -> list[bytes | None]: ...


@dataclass(frozen=True)
class TorchBoard:
    """It holds only the store's address, so that a `DataLoader`'s worker can connect for itself."""

    # A host and a port, or a path.
    address: tuple[str, int] | str
    # Tells the store from an earlier one at the same address.
    generation: int
    patience = PATIENCE_SECONDS

    def post(self, key: str, value: bytes) -> None:
        store, _ = _connection(self, os.getpid())
        store.set(key, value)

    def read(self, keys: list[str]) -> list[bytes | None]:
        store, present = _connection(self, os.getpid())
        present.update(_present(store, [key for key in keys if key not in present]))
        found = [key for key in keys if key in present]
        values = dict(zip(found, store.multi_get(found) if found else [], strict=True))
        return [values.get(key) for key in keys]


def _present(store: Any, keys: list[str]) -> list[str]:
    """The store would wait for a key that it lacks, and tells only whether it has all of a list."""
    if not keys or store.check(keys):
        return keys
    half = len(keys) // 2
    return _present(store, keys[:half]) + _present(store, keys[half:]) if half else []


@functools.cache
def _connection(board: TorchBoard, process: int) -> tuple[Any, set[str]]:
    """A client for one process, and the keys that it has seen. The job's own client may be busy with a wait."""
    import torch.distributed

    if isinstance(board.address, tuple):
        return torch.distributed.TCPStore(*board.address, timeout=STORE_TIMEOUT, wait_for_workers=False), set()
    return torch.distributed.FileStore(board.address), set()


class JaxBoard:
    patience = PATIENCE_SECONDS

    def __init__(self, client: Any) -> None:
        self._client = client

    def post(self, key: str, value: bytes) -> None:
        self._client.key_value_set_bytes(key, value, allow_overwrite=True)

    def read(self, keys: list[str]) -> list[bytes | None]:
        return [self._value(key) for key in keys]

    def _value(self, key: str) -> bytes | None:
        try:
            return bytes(self._client.key_value_try_get_bytes(key))
        except RuntimeError as error:
            if "NOT_FOUND" in str(error):
                return None
            raise


def of_torch() -> tuple[TorchBoard, int] | None:
    """That of `torch.distributed`, with its number of processes, if it has begun on a store that has an address."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    store = distributed.distributed_c10d._get_default_store()
    generation = _generations.setdefault(distributed.group.WORLD, next(_numbers))
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    address = (store.host, store.port) if isinstance(store, distributed.TCPStore) else getattr(store, "path", None)
    return (TorchBoard(address, generation), distributed.get_world_size()) if address else None


def of_jax() -> tuple[JaxBoard, int] | None:
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return (JaxBoard(state.client), state.num_processes) if state and state.client else None


def for_ranks(world_size: int, job: tuple[Board, int] | None = None) -> Board | None:
    """The store of this process's job, if that has `world_size` ranks. Several processes may be one rank, as they are
    under tensor parallelism."""
    board, processes = job or of_torch() or of_jax() or (None, 1)
    return board if world_size > 1 and processes % world_size == 0 else None
