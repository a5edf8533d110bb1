"""The objects of other libraries whose methods are running, for what those libraries don't tell their data."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._native import Error


class Call(NamedTuple):
    module: str
    function: str
    # The `self` of a method, and None for a function.
    owner: Any


def calls(*packages: str) -> Iterator[Call]:
    """The calls on this thread's stack that are inside one of the `packages`, the innermost first."""
    prefixes = tuple(f"{package}." for package in packages)
    frame = sys._getframe().f_back
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if f"{module}.".startswith(prefixes):
            yield Call(module, frame.f_code.co_name, frame.f_locals.get("self"))
        frame = frame.f_back


def innermost(kind: type | tuple[type, ...], *packages: str) -> Any:
    """The innermost object of this class that has a method running, or None."""
    return next((call.owner for call in calls(*packages) if isinstance(call.owner, kind)), None)


def not_understood(library: str, cause: object, help: str | None = None) -> Error:
    """The error for a library that has changed. Guessing instead could lose or repeat rows without a sign."""
    cause = f"its state has no {cause}" if isinstance(cause, KeyError) else cause
    return Error(
        f"error: tfpipe can't tell how this version of {library} reads the data, so rows could be lost: {cause}"
        f"\n  help: {help or 'use `tfpipe.torch.Loader` in place of the `DataLoader` and its `Dataset`'}"
    )
