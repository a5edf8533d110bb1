"""What a function's bytecode says of the things that it uses."""

import contextlib
import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple


class Use(NamedTuple):
    """A global or captured variable, and the attributes that are taken of it in a row: `np`, `("linalg", "norm")`."""

    name: str
    value: Any
    attributes: tuple[str, ...]


def codes(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def captured(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable hasn't been assigned yet.
            values[name] = cell.cell_contents
    return values


def uses(function: FunctionType) -> Iterator[Use]:
    cells = captured(function)
    for code in codes(function.__code__):
        for is_global, name, attributes in _loads(code):
            scopes = (function.__globals__, function.__builtins__) if is_global else (cells,)
            if scope := next((scope for scope in scopes if name in scope), None):
                yield Use(name, scope[name], attributes)


def imports(function: FunctionType) -> Iterator[str]:
    """The modules that it imports as it runs."""
    for code in codes(function.__code__):
        yield from (step.argval for step in _steps(code) if step.opname == "IMPORT_NAME")


@functools.lru_cache(maxsize=1024)
def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _loads(code: CodeType) -> Iterator[tuple[bool, str, tuple[str, ...]]]:
    steps = _steps(code)
    for position, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            end = position + 1
            while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                end += 1
            yield step.opname != "LOAD_DEREF", step.argval, tuple(later.argval for later in steps[position + 1 : end])


def package_of(module: object) -> str:
    return str(module or "builtins").partition(".")[0]


def is_installed(module: object) -> bool:
    """Whether the module of that name is Python's own or a library's, and so not the user's code."""
    package = package_of(module)
    path = str(getattr(sys.modules.get(package), "__file__", None))
    return module is not None and (package in sys.stdlib_module_names or package == "tfpipe" or "-packages" in path)
