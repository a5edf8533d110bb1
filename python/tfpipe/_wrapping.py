"""What a user can say about a function or a data set, beyond handing it over."""

import builtins
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

StartMethod = Literal["fork", "spawn"]


class WorkerError(Exception):
    """A worker process has died, hung or failed to start. `ignore_errors` never drops an element for that."""


class Processes(NamedTuple):
    workers: int | None
    timeout: float | None
    start_method: StartMethod


@dataclasses.dataclass(frozen=True)
class Wrapped:
    """A parameter for a script, from `wrap` or `in_processes`."""

    target: Any
    spec: str | None = None
    key: str | None = None
    draws: bool | None = None
    processes: Processes | None = None

    @property
    def built_class(self) -> type | None:
        """The class that each worker builds, if the target is one."""
        maker = self.target.func if isinstance(self.target, functools.partial) else self.target
        if not (self.processes and isinstance(maker, type)):
            return None
        # Such as `str` and `numpy.float32`, which convert an element.
        if maker.__module__ == "numpy" or getattr(builtins, maker.__name__, None) is maker:
            return None
        return maker if any(name in dir(maker) for name in ("__call__", "__getitem__")) else None


def wrap(target: Any, /, *, spec: str | None = None, key: str | None = None, draws: bool | None = None) -> Wrapped:
    """A function or a data set, with what tfpipe can't find out about it.

    `spec` is that of its results, as a script writes it. `key` stands for its code and all that it uses, in states and
    caches: change it when the results change. `draws=False` promises that it draws no random numbers, which lets it
    run beside the trainer and on several threads.
    """
    for name, text in (("spec", spec), ("key", key)):
        if not isinstance(text, str | None):
            raise TypeError(f"`{name}` must be a string, but it is {text!r}")
    stated: dict[str, Any] = {"spec": spec, "key": key, "draws": draws}
    wrapped = target if isinstance(target, Wrapped) else Wrapped(target)
    if not (callable(wrapped.target) or hasattr(wrapped.target, "__getitem__")):
        kind = type(wrapped.target).__name__
        raise TypeError(f"expected a function, a class or a data set with `__getitem__`, found a value of type {kind}")
    return dataclasses.replace(wrapped, **{name: value for name, value in stated.items() if value is not None})


def in_processes(
    target: Any,
    /,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    workers: int | None = None,
    timeout: float | None = 300,
    start_method: StartMethod = "fork",
    spec: str | None = None,
    key: str | None = None,
) -> Wrapped:
    """A function or a data set that runs in worker processes, by default one for each of this rank's cores.

    A class is built once in each worker, with `args` and `kwargs`. A call that takes over `timeout` seconds is an
    error. Pass `start_method="spawn"` if the workers use a GPU. `spec` and `key` are those of `wrap`.
    """
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 512):
        raise ValueError(f"`workers` must be from 1 to 512, but it is {workers!r}")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"`timeout` must be a positive number of seconds, or None, but it is {timeout!r}")
    if start_method not in ("fork", "spawn"):
        raise ValueError(f"`start_method` can't be {start_method!r}; the choices are 'fork', 'spawn'")
    wrapped = wrap(target, spec=spec, key=key)
    wrapped = dataclasses.replace(wrapped, processes=Processes(workers, timeout, start_method))
    if not (args or kwargs):
        return wrapped
    if wrapped.built_class is None:
        raise TypeError("`args` and `kwargs` are for building a class: bind a function's with `functools.partial`")
    return dataclasses.replace(wrapped, target=functools.partial(wrapped.target, *args, **(kwargs or {})))
