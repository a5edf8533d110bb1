"""Running a script."""

import functools
import os
import threading
import warnings
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._dataset import Dataset, Path
from ._function import Function
from ._seeding import current
from ._threads import default_threads

if TYPE_CHECKING:
    from ._code import Code
    from ._params import CodeFacts


class ScriptWarning(UserWarning):
    """A lint, or a reader's warning about the data."""


class Script(NamedTuple):
    """All that is needed to run a script again, in any process."""

    name: str
    text: bytes
    folder: str
    working_folder: str
    params: dict[str, Any]
    implies_params: bool
    seed: int | None = None
    fallback_seed: int | None = None


class Run:
    """A script and its result. A pickle holds only the script, and runs it again with the same seed when it is used."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.codes: dict[str, Code] = {}
        if script.params:
            from ._params import codes_in

            self.codes.update(codes_in(script.params))
        self._whole: Run | None = None
        self._outcome: tuple[_native.Program, Any] | None = None
        self._other: Run | None = None
        self._has_run = False
        self._may_clash = bool(self.codes)
        # Of the datasets whose elements the seed decides: the last seed that one was given, and those read with none.
        self._shared_seed: int | None = None
        self._unseeded: set[Path] = set()
        self.passes: weakref.WeakSet[object] = weakref.WeakSet()
        _RUNS.add(self)

    @functools.cached_property
    def code_facts(self) -> "CodeFacts":
        from ._params import CodeFacts

        return CodeFacts(self.codes)

    def __getstate__(self) -> Script:
        return self.script

    def __setstate__(self, script: Script) -> None:
        Run.__init__(self, script)
        self._has_run = True

    def _finished(self) -> tuple[_native.Program, Any]:
        if self._outcome is None:
            program, result = _native.run(self.script, self.prepare())
            self.script = self.script._replace(fallback_seed=program.seed)
            self._outcome = program, result
            if self._has_run:
                program.take_warnings()
            self._has_run = True
        return self._outcome

    @property
    def program(self) -> _native.Program:
        return self._finished()[0]

    def prepare(self) -> int:
        """Get its Python code ready for a pass, and say how many threads that should have."""
        return max([default_threads(), *(code.prepare() for code in self.codes.values())])

    def result(self) -> Any:
        """The result, with each dataset and function knowing its way back here."""
        return self._placed(self._finished()[1], ())

    def _placed(self, value: Any, path: Path) -> Any:
        if isinstance(value, Dataset):
            return Dataset._of_run(self, path)
        if isinstance(value, Function):
            return Function((self, path))
        if isinstance(value, dict):
            return {name: self._placed(field, (*path, name)) for name, field in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._placed(item, (*path, at)) for at, item in enumerate(value))
        return value

    def part(self, path: Path) -> Any:
        value = self._finished()[1]
        for step in path:
            value = value[step]
        return value

    def pipeline(self, path: Path) -> _native.Pipeline:
        dataset: Dataset = self.part(path)
        return dataset._pipeline

    def agree_on_seed(self, path: Path, chosen: int | None) -> int:
        """The seed of a dataset whose elements it decides. Under two seeds, the parts of a split would overlap."""
        if chosen is None and self._shared_seed is None:
            self._unseeded.add(path)
            return self.program.seed
        if chosen not in (None, self.program.seed) and self._unseeded - {path}:
            raise _native.Error(
                "error: another dataset of this script was read with no seed, and the seed decides what is in each, so "
                "they could overlap\n  help: call `set_seed` in the script, or give them all the same `seed=`"
            )
        self._shared_seed = self._shared_seed if chosen is None else chosen
        assert self._shared_seed is not None
        return self._shared_seed

    def with_seed(self, seed: int) -> "Run":
        """This run, unless its top level drew random numbers from another seed."""
        if not self.program.has_drawn or self.program.seed == seed:
            return self
        if self._other is None or self._other.script.seed != seed:
            self._other = Run(self.script._replace(seed=seed))
            self._other._has_run = True
        return self._other

    def with_whole_params(self) -> "Run":
        """The same script with every array and table read whole, which is what states before version 3 are of."""
        from ._params import replaced

        if self._whole is None:
            params = replaced(self.script.params, lambda code: code.whole())
            self._whole = Run(self.script._replace(params=params))
            self._whole._has_run = True
        return self if len(self._whole.codes) == len(self.codes) else self._whole

    def warn(self, stacklevel: int) -> None:
        for text in self.program.take_warnings():
            warnings.warn(text.removeprefix("warning: ").rstrip(), ScriptWarning, stacklevel=stacklevel + 1)
        is_in_call = current.seed is not None  # The function that runs this pipeline has the generators already.
        if self._may_clash and threading.get_ident() != threading.main_thread().ident and not is_in_call:
            self._warn_of_clash(stacklevel + 1)

    def _warn_of_clash(self, stacklevel: int) -> None:
        """Code has the shared generators while this thread waits, but the main thread may be using them too."""
        for name, code in self.codes.items():
            if code.has_drawn and code.may_draw and not code.is_in_workers:
                self._may_clash = False
                warnings.warn(
                    f"`{name}` draws random numbers for a background thread, so if another thread draws meanwhile, "
                    "neither will repeat\n  help: wrap it in `tfpipe.in_processes`, or iterate on the main thread",
                    ScriptWarning,
                    stacklevel=stacklevel + 1,
                )

    def after_fork(self) -> None:
        """Start afresh if threads were at work, since the child has their locks but not them."""
        if self.passes:
            _ABANDONED.append(self._outcome)
            self._outcome = None
            self.passes = weakref.WeakSet()


_RUNS: weakref.WeakSet[Run] = weakref.WeakSet()
_ABANDONED: list[object] = []


def _after_fork() -> None:
    _native.renew_gate()
    for run in list(_RUNS):
        run.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _run(name: str, text: bytes, folder: str, params: dict[str, Any], implies_params: bool) -> Any:
    if params:
        from ._params import prepared  # It imports NumPy and much else, which a short script would wait for.

        params = prepared(params, text, implies_params)
    run = Run(Script(name, text, folder, os.getcwd(), params, implies_params))
    result = run.result()
    run.warn(stacklevel=3)
    return result


def load(path: str | os.PathLike[str], /, **params: Any) -> Any:
    """Run a script's file, with keywords for its `param`s, and give its result.

    A dataset becomes a `Dataset`, a function a `Function`, a tensor an array, a record a dict and a tuple a tuple.
    """
    with open(path, "rb") as file:
        return _run(os.fspath(path), file.read(), os.path.dirname(os.path.abspath(path)), params, implies_params=False)


def eval(code: str, /, **params: Any) -> Any:
    """Like `load`, for a script in a string. It needs no `param` line for a keyword that it uses."""
    return _run("<script>", code.encode(), os.getcwd(), params, implies_params=True)
