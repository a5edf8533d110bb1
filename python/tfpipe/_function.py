"""A function that a script has given."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._dataset import Path
    from ._script import Run

SCALAR = str | bytes | int | float


class Function:
    """Gives for a request what `map` gives for an element. Each call draws other random numbers."""

    def __init__(self, source: "_native.Routine | tuple[Run, Path]") -> None:
        self._source = source
        self._calls = 0

    def __repr__(self) -> str:
        return "<tfpipe.Function>"

    def __call__(self, *arguments: Any) -> Any:
        """Its result for one request."""
        return self._call(list(arguments), is_batch=False)

    def batch(self, *arguments: Any) -> Any:
        """Its results for many requests, as one batch. Each argument is a list of them, or a table of their columns."""
        for argument in arguments:
            if isinstance(argument, Mapping) and any(isinstance(field, SCALAR) for field in argument.values()):
                raise TypeError("`batch` takes a list of requests, or their columns: for one, call the function")
        return self._call([_as_columns(argument) for argument in arguments], is_batch=True)

    @property
    def _routine(self) -> _native.Routine:
        if isinstance(self._source, _native.Routine):
            return self._source
        run, path = self._source
        function: Function = run.part(path)
        return function._routine

    def _call(self, arguments: list[Any], is_batch: bool) -> Any:
        epoch, self._calls = self._calls, (self._calls + 1) % 2**32
        return self._routine.call(arguments, is_batch, epoch)


def _as_columns(rows: Any) -> Any:
    if isinstance(rows, list) and not rows:
        raise ValueError("there are no requests: a batch needs at least one")
    if not (isinstance(rows, list) and isinstance(rows[0], Mapping)):
        return rows
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping) or row.keys() != rows[0].keys():
            raise ValueError(f"request {number} doesn't have the fields of the first: pass `None` for a missing value")
    return {name: _as_columns([row[name] for row in rows]) for name in rows[0]}
