"""Calls a user's function or data set in this process, with the generators seeded for each element."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _turns
from ._rows import rows_of
from ._seeding import Generators, current

# Seeing whether a call draws takes longer than seeding it, so only the first calls are watched.
WATCHED_CALLS = 64


class Job(NamedTuple):
    """A call for each row of `columns`."""

    columns: Any
    # Whether a row is a tuple of arguments, and not the only one.
    is_unpacked: bool
    # A native 64-bit number for each row.
    packed_seeds: bytes
    named: Mapping[str, Any] = {}

    @property
    def seeds(self) -> Sequence[int]:
        return memoryview(self.packed_seeds).cast("Q")

    def arguments(self) -> Iterator[tuple[Any, ...]]:
        rows = rows_of(self.columns, len(self.seeds))
        return rows if self.is_unpacked else zip(rows, strict=False)


class Turn:
    """The use of the generators by one thread, which puts them back as it found them."""

    def __init__(self, held: Sequence[object]) -> None:
        self._held = held
        self._taken: tuple[Generators, list[Any]] | None = None

    def generators(self) -> Generators:
        """Wait for them, if this thread doesn't have them or must first let the program go on."""
        if _turns.is_wanted_back():
            self.end()
        if self._taken is None:
            _turns.take()
            try:
                generators = Generators(self._held)
                self._taken = generators, generators.states()
            except BaseException:
                _turns.give_back()
                raise
        return self._taken[0]

    def end(self) -> None:
        if self._taken:
            generators, states = self._taken
            self._taken = None
            try:
                generators.restore(states)
            finally:
                _turns.give_back()


class Caller:
    def __init__(self, target: Any, is_source: bool, may_draw: bool, held: Sequence[object]) -> None:
        self.target = target
        self.may_draw = may_draw
        self.held = held
        self.has_drawn = False
        self._is_source = is_source
        self._fetches_many = is_source and _has_own_getitems(target)
        self._watched = 0
        self._process = os.getpid()
        # A data set is written for a process of its own, and may share one open file between its items.
        self._source_lock = threading.Lock() if is_source and not may_draw else None

    def renew(self, held: Sequence[object]) -> None:
        self.held = held
        if self._source_lock and self._process != os.getpid():
            self._process = os.getpid()
            self._source_lock = threading.Lock()

    def outcomes(self, job: Job) -> Iterator[Any]:
        """The result of each call, or the exception that it raised."""
        turn = Turn(self.held)
        if self._source_lock:
            self._source_lock.acquire()
        try:
            yield from (self._fetch_many(job, turn) or self._call_each(job, turn))
        finally:
            current.seed = None
            turn.end()
            if self._source_lock:
                self._source_lock.release()

    def _call_each(self, job: Job, turn: Turn) -> Iterator[Any]:
        call = self._fetch if self._is_source else self.target
        named = job.named
        for seed, arguments in zip(job.seeds, job.arguments(), strict=False):
            current.seed = seed
            before = None
            if self.may_draw:
                generators = turn.generators()
                generators.seed(seed)
                if not self.has_drawn and self._watched < WATCHED_CALLS:
                    before = self._begin_watch(generators)
            try:
                outcome = call(*arguments, **named)
            except Exception as error:
                outcome = error
            if before:
                self.has_drawn |= _has_drawn_since(before, generators)
            yield outcome

    def _begin_watch(self, generators: Generators) -> bytes:
        self._watched += 1
        current.is_seed_used = False
        return generators.snapshot()

    def _fetch(self, number: Any) -> Any:
        return self.target[number.__index__()]

    def _fetch_many(self, job: Job, turn: Turn) -> list[Any] | None:
        """All the items from one call of `__getitems__`. None if that would not give what a call for each does."""
        if not self._fetches_many or self.has_drawn or len(job.seeds) < 2:
            return None
        current.seed = job.seeds[0]
        current.is_seed_used = False
        generators = turn.generators() if self.may_draw else None
        before = generators.snapshot() if generators else b""
        try:
            items = self.target.__getitems__(job.columns.tolist())
        except Exception:
            return None  # One at a time shows which item is bad.
        self.has_drawn |= _has_drawn_since(before, generators) if generators else current.is_seed_used
        self._fetches_many = isinstance(items, list) and len(items) == len(job.seeds)
        return items if self._fetches_many and not self.has_drawn else None

    def generate(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        """What a generator function yields. It has one stream of random numbers, which it may also seed itself."""
        values = None
        own: tuple[Generators, list[Any]] | None = None
        while True:
            turn = Turn(self.held)
            current.seed = seed
            try:
                generators = turn.generators() if self.may_draw else None
                if generators and values is None:
                    generators.seed(seed)
                elif own:
                    own[0].restore(own[1])
                values = iter(self.target(*arguments, **named)) if values is None else values
                value = next(values, _END)
                own = (generators, generators.states()) if generators else None
            finally:
                current.seed = None
                turn.end()
            if value is _END:
                return
            yield value


_END = object()


def _has_drawn_since(snapshot: bytes, generators: Generators) -> bool:
    return current.is_seed_used or generators.snapshot() != snapshot


def _has_own_getitems(source: Any) -> bool:
    """Whether `__getitems__` can be trusted to give what `__getitem__` does."""
    if getattr(source, "format", None) and type(source).__module__.startswith("datasets."):
        # The transform of a Hugging Face data set sees the whole batch, and may pad to its longest row.
        return bool(source.format["type"] != "custom")
    for kind in type(source).__mro__:
        if "__getitems__" in vars(kind) or "__getitem__" in vars(kind):
            return callable(vars(kind).get("__getitems__"))
    return False
