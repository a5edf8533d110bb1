"""Whose turn it is to use the process's random generators.

`random`, NumPy and PyTorch each have one generator for all threads. If a pipeline's function drew from it while the
trainer ran, both would get other numbers each time. So such a function runs only while the program waits for tfpipe,
and one at a time. The native module calls `lend` and `reclaim` around each wait.
"""

import errno
import os
import threading

from . import _native

# How often a thread that waits for its turn looks whether its pass has been closed.
POLL_SECONDS = 0.1


class _State:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        # The threads that are waiting for tfpipe.
        self.lenders: set[int] = set()
        # The thread whose turn it is comes last. Those before it are functions that wait for a pipeline of their own.
        self.holders: list[int] = []
        # How many lenders have what they waited for, and want to go on.
        self.reclaimers = 0


_state = _State()


def _after_fork() -> None:
    global _state
    _state = _State()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def lend() -> None:
    with _state.changed:
        _state.lenders.add(threading.get_ident())
        _state.changed.notify_all()


def reclaim(waits: bool = True) -> None:
    """End the loan. If it `waits`, it returns once the call that is under way has put the generators back."""
    own = threading.get_ident()
    with _state.changed:
        _state.lenders.discard(own)
        _state.reclaimers += 1
        try:
            _state.changed.wait_for(lambda: not waits or not _state.holders or _state.holders[-1] == own)
        finally:
            _state.reclaimers -= 1
            _state.changed.notify_all()


def is_wanted_back() -> bool:
    return _state.reclaimers > 0


def take() -> None:
    def is_free() -> bool:
        if _state.holders:
            return _state.holders[-1] in _state.lenders
        return bool(_state.lenders) and not _state.reclaimers

    with _state.changed:
        while not _native.is_interrupted():
            if _state.changed.wait_for(is_free, POLL_SECONDS) and not _native.is_interrupted():
                _state.holders.append(threading.get_ident())
                return
    raise InterruptedError(errno.EINTR, "the pass has been closed")


def give_back() -> None:
    with _state.changed:
        _state.holders.remove(threading.get_ident())
        _state.changed.notify_all()
