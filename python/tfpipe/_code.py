"""A user's function or data set, as the native module calls it."""

import functools
import inspect
import sys
import zlib
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _turns
from ._caller import Caller, Job
from ._survey import Label, Survey
from ._threads import default_threads
from ._wrapping import Wrapped

if TYPE_CHECKING:
    from ._pool import Pool


class Code:
    """What all kinds have. `tfpipe::host::Role` says what a call means for each role."""

    name: str
    role: Literal["function", "items", "columns", "batches"]
    # It stands for the code in a checkpoint, and is the same on every rank.
    version = b"a data set"
    # The least and the most positional arguments.
    arity = (1, 1)
    length = 0
    spec: str | None = None
    may_draw = False
    has_drawn = False
    has_exact_floats = True
    is_in_workers = False

    def call(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        """Its one outcome, which is a result or an exception."""
        raise TypeError(f"`{self.name}` can't be called")

    def fingerprint(self) -> bytes:
        """A digest of all that its results depend on, for a cache. It raises if there can be none."""
        raise NotImplementedError

    def prepare(self) -> int:
        """Get ready for a pass, on the program's own thread. Say how many threads that pass needs."""
        return 1

    def whole(self) -> Any:
        """The plain value that it stands for, if it is only a way to read one in parts. Otherwise itself."""
        return self

    def digests_at_first(self) -> Mapping[Label, int]:
        """Those of the values that it held before any call."""
        return {}

    def digests_now(self) -> Mapping[Label, int]:
        return {}

    def digest_of_content(self) -> int | None:
        """That of some of its items, if it is a data set whose items are always the same."""
        return None


class UserCode(Code):
    """A function, or anything with `__len__` and `__getitem__`, in this process or in workers."""

    def __init__(self, name: str, wrapped: Wrapped, is_source: bool) -> None:
        target = wrapped.target
        survey = Survey(target)
        self.role = "items" if is_source else "function"
        self.name = name if is_source else _name_of(target)
        self.spec = wrapped.spec
        self.may_draw = survey.may_draw if wrapped.draws is None else wrapped.draws
        self.is_in_workers = wrapped.processes is not None
        self._wrapped = wrapped
        self._first_digests = survey.digests if wrapped.key is None else {}
        self._caller = Caller(target, is_source, self.may_draw, survey.generators)
        self._pool: Pool | None = None
        if wrapped.key is not None:
            self.version = f"key {wrapped.key}".encode()
        elif not is_source:
            self.version = _version(wrapped.built_class.__call__ if wrapped.built_class else target).encode()
        if not is_source:
            self.arity = _arity(functools.partial(kind.__call__, None) if (kind := wrapped.built_class) else target)
        elif wrapped.built_class:
            [self.length] = self._running_pool().outcomes(None)
        else:
            self.length = len(target) if hasattr(target, "__len__") else target.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_caller": self._caller.held, "_pool": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._caller = Caller(self._wrapped.target, self.role == "items", self.may_draw, state["_caller"])

    @property
    def has_drawn(self) -> bool:  # type: ignore[override]
        return (self._pool or self._caller).has_drawn

    def _running_pool(self) -> "Pool":
        from ._pool import Pool  # `multiprocessing` is slow to import.

        processes = self._wrapped.processes
        assert processes is not None
        if self._pool is None or not self._pool.is_usable:
            self._pool = Pool(self._wrapped, processes, processes.workers or default_threads(), self.role == "items")
        return self._pool

    def prepare(self) -> int:
        if self._wrapped.processes:
            return self._running_pool().threads
        # The user may have given it new generators, and a fork may have left its lock held.
        held = Survey(self._caller.target).generators if self._caller.held else []
        self._caller.renew(held)
        return 1

    def _outcomes(self, job: Job) -> Iterator[Any]:
        if self._wrapped.processes:
            return (self._pool or self._running_pool()).outcomes(job)
        return self._caller.outcomes(job)

    def call(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        columns = tuple([argument] for argument in arguments)
        return self._outcomes(Job(columns, True, seed.to_bytes(8, sys.byteorder), named))

    def call_on_rows(self, columns: Any, is_unpacked: bool, packed_seeds: bytes) -> Iterator[Any]:
        return self._outcomes(Job(columns, is_unpacked, packed_seeds))

    def generate(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        if self._wrapped.processes:
            raise TypeError(
                "a generator can't run `in_processes`, since each value follows the last: let it yield cheap values "
                "such as paths, and `map` the work over those"
            )
        return self._caller.generate(arguments, named, seed)

    def fingerprint(self) -> bytes:
        from ._fingerprint import fingerprint

        return self.version if self._wrapped.key is not None else fingerprint(self._wrapped.target)

    def digests_at_first(self) -> Mapping[Label, int]:
        return self._first_digests

    def digests_now(self) -> Mapping[Label, int]:
        return Survey(self._wrapped.target).digests if self._first_digests else {}

    def digest_of_content(self) -> int | None:
        if self.role != "items" or self._wrapped.key is not None or not self.length:
            return None
        first = self._digest_of_items()
        return first if not self.has_drawn and first == self._digest_of_items() else None

    def _digest_of_items(self) -> int | None:
        from ._convert import frozen

        numbers = np.array([0, self.length // 2, self.length - 1])
        self.prepare()
        _turns.lend()
        try:
            outcomes = self.call_on_rows(numbers, False, bytes(numbers.nbytes))
            items = [None if isinstance(outcome, Exception) else frozen(outcome) for outcome in outcomes]
        finally:
            _turns.reclaim()
        return digest_of(items)


def as_code(value: Any, name: str, is_sliced: bool = False) -> Code | None:
    """None unless it is a function or a data set. What is both, as a list of transforms is, is called unless the script
    only slices it."""
    wrapped = value if isinstance(value, Wrapped) else Wrapped(value)
    members = dir(wrapped.built_class or type(wrapped.target))
    has_items = "__getitem__" in members and ("__len__" in members or "shape" in members)
    if has_items and (is_sliced or "__call__" not in members):
        return UserCode(name, wrapped, is_source=True)
    return UserCode(name, wrapped, is_source=False) if callable(wrapped.target) else None


def digest_of(value: object) -> int:
    return zlib.crc32(ascii(sorted(Survey(value).digests.items())).encode())


def _name_of(function: Any) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def _arity(function: Any) -> tuple[int, int]:
    """The least and the most positional arguments that it takes."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1, 1
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return sum(p.default is p.empty for p in positional), sys.maxsize if takes_any else len(positional)


def _version(value: Any) -> str:
    """A function's code and defaults, through any wrappers, wherever it stands in its file.

    Checkpoints hold a digest of it, so it must not change.
    """
    if isinstance(value, CodeType):
        return _version((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple | list | dict):
        return str([_version(item) for item in (value.items() if isinstance(value, dict) else value)])
    if isinstance(value, set | frozenset):
        return str(sorted(map(_version, value)))
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return _version((value.dtype.name, value.shape, zlib.crc32(value.tobytes())))
    if isinstance(value, int | float | str | bytes | None):
        return repr(value)
    if isinstance(value, functools.partial):
        return _version((value.func, value.args, value.keywords))
    if not callable(value):
        return type(value).__qualname__
    code = getattr(value, "__code__", None) or getattr(type(value).__call__, "__code__", None)
    parts = [getattr(value, name, None) for name in ("__defaults__", "__kwdefaults__", "__wrapped__", "pyfunc")]
    return _version((code or getattr(value, "__name__", None), parts))
