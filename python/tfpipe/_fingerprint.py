"""A digest of all that a function's results depend on, for a file cache.

It follows the function's code, and every value, function, class and module that the code can reach. Compiled code
can't be followed, so it must be known to compute from its arguments alone. Anything else is refused.
"""

import dis
import functools
import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PURE_PACKAGES = _words(
    "abc base64 binascii bisect builtins cmath collections copy copyreg dataclasses decimal enum fractions functools "
    "hashlib heapq html itertools json math numpy operator re reprlib string struct textwrap typing unicodedata zlib "
    "_abc _bisect _collections _functools _hashlib _heapq _operator _struct"
)
# What in those packages reads files, draws random numbers, or reaches names that no code spells.
IMPURE_NAMES = _words(
    "__import__ breakpoint ctypeslib eval exec fromfile fromregex genfromtxt getattr globals hash id input lib load "
    "loadtxt memmap open random vars attrgetter methodcaller"
)
# Members that say nothing of what a class does, or differ from run to run.
INERT_MEMBERS = _words(
    "__annotations__ __dataclass_fields__ __dataclass_params__ __dict__ __doc__ __firstlineno__ __module__ "
    "_abc_impl __orig_bases__ __slotnames__ __weakref__ __file__ __loader__ __spec__ __builtins__ __cached__ __path__"
)
# A flag of compiled classes, which none that is written in Python has.
IMMUTABLE_TYPE = 1 << 8


class Opaque(Exception):
    """Its text completes "cannot tell when the cache is stale: "."""


def fingerprint(function: object) -> bytes:
    walk = _Walk()
    walk.add((sys.version_info[:2], np.__version__, function))
    walk.add_members()
    return walk.digest.digest()


def _is_pure(module: str | None) -> bool:
    parts = (module or "").split(".")
    return parts[0] in PURE_PACKAGES and "random" not in parts


def _codes(code: CodeType) -> Iterable[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class _Walk:
    def __init__(self) -> None:
        self.digest = hashlib.blake2b(digest_size=16)
        # Each with its number, and kept alive so that its id stays its own.
        self.seen: dict[int, tuple[int, object]] = {}
        # The attributes that any code so far names, and the modules and classes that they may be of.
        self.names: set[str] = set()
        self.namespaces: list[ModuleType | type] = []

    def write(self, *words: object) -> None:
        self.digest.update(repr(words).encode(errors="surrogatepass"))

    def add(self, value: Any) -> None:
        kind = type(value)
        if value is None or value is Ellipsis or kind in (bool, int, float, complex, str, bytes, bytearray, range):
            self.write(value)
        elif kind in (tuple, list):
            self.write(kind.__name__, len(value))
            if kind is tuple or self.is_new(value):
                for item in value:
                    self.add(item)
        elif kind in (set, frozenset):
            self.add((kind.__name__, sorted(value, key=repr)))
        elif self.is_new(value):
            self.add_object(value)

    def is_new(self, value: object) -> bool:
        if known := self.seen.get(id(value)):
            self.write("again", known[0])
            return False
        self.seen[id(value)] = len(self.seen), value
        return True

    def add_object(self, value: Any) -> None:
        if type(value) is dict:
            self.add(list(value.items()))
        elif isinstance(value, np.memmap):
            raise Opaque("it uses an array that lies in a file")
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self.write(value.dtype.descr, value.shape)
            self.digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, np.generic):
            self.write(value.dtype, value.tobytes())
        elif isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is not value:
            raise Opaque(f"it uses `{value.__name__}`, which is compiled")
        elif isinstance(value, np.dtype | np.ufunc):
            self.write(value)
        elif isinstance(value, re.Pattern):
            self.write(value.pattern, value.flags)
        elif isinstance(value, FunctionType):
            self.add_function(value)
        elif isinstance(value, CodeType):
            self.add((value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable, value.co_consts))
        elif isinstance(value, ModuleType):
            self.write("module", value.__name__)
            self.namespaces.append(value)
        elif isinstance(value, type):
            self.add_class(value)
        elif isinstance(value, MethodType):
            self.add((value.__func__, value.__self__))
        elif isinstance(value, property):
            self.add((value.fget, value.fset))
        elif isinstance(value, functools.cached_property):
            self.add(value.func)
        elif isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType | None):
            self.add((value.__self__, value.__name__))
        elif isinstance(value, BuiltinFunctionType) or type(value).__name__ == "_ArrayFunctionDispatcher":
            self.add_known(value)
        elif isinstance(value, MemberDescriptorType | GetSetDescriptorType):
            self.write(value.__name__)
        elif _is_pure(type(value).__module__) and hasattr(value, "__wrapped__"):  # `lru_cache`, `staticmethod`.
            self.add(value.__wrapped__)
        else:
            self.add_instance(value)

    def add_known(self, value: Any) -> None:
        """A function or class that isn't followed."""
        module = getattr(value, "__module__", None) or "builtins"
        if not _is_pure(module) or value.__name__ in IMPURE_NAMES:
            name = f"{module}.{value.__qualname__}".removeprefix("builtins.").removeprefix("io.")
            raise Opaque(f"it uses `{name}`, whose results may depend on more than its arguments")
        self.write(module, value.__qualname__)

    def add_function(self, function: FunctionType) -> None:
        self.add([cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)])
        if _is_pure(function.__globals__.get("__name__")):
            if function.__name__ in IMPURE_NAMES:
                self.add_known(function)
            self.write(function.__code__.co_qualname)
            return
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)))
        for code in _codes(function.__code__):
            self.names.update(code.co_names)
            for step in dis.get_instructions(code):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    self.add(function.__globals__.get(step.argval, function.__builtins__.get(step.argval)))
                elif step.opname == "IMPORT_NAME":
                    if not _is_pure(step.argval):
                        raise Opaque(f"it imports `{step.argval}` as it runs")
                    self.add(__import__(step.argval))

    def add_class(self, kind: type) -> None:
        if kind.__module__ == "types":
            self.write(kind.__qualname__)
        elif _is_pure(kind.__module__) or kind.__flags__ & IMMUTABLE_TYPE:
            self.add_known(kind)
        else:
            self.add((kind.__qualname__, kind.__bases__, type(kind)))
            self.namespaces.append(kind)

    def add_instance(self, value: object) -> None:
        if type(value).__module__ == "argparse":
            self.add(vars(value))
            return
        self.add(type(value))
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:
            raise Opaque(f"it uses a `{type(value).__qualname__}`, whose state can't be read") from None
        if isinstance(recipe, str):
            self.add(recipe)
            return
        self.add([list(part) if hasattr(part, "__next__") else part for part in recipe[1:]])
        self.add(getattr(value, "__dict__", None))  # A class may leave some of this out of its pickles.

    def add_members(self) -> None:
        """Add the members that the code names, until they lead to no more."""
        done: set[tuple[int, str]] = set()
        while waiting := [
            (number, name)
            for number, space in enumerate(self.namespaces)
            for name in sorted(self.reachable(space))
            if (number, name) not in done
        ]:
            for number, name in waiting:
                space = self.namespaces[number]
                self.write(name)
                if isinstance(space, type) or not _is_pure(space.__name__):
                    self.add(vars(space)[name])
                elif name in IMPURE_NAMES:
                    raise Opaque(
                        f"it uses `{space.__name__}.{name}`, whose results may depend on more than its arguments"
                    )
            done.update(waiting)

    def reachable(self, space: ModuleType | type) -> set[str]:
        members: Mapping[str, object] = vars(space)
        if isinstance(space, type):
            # A library's base class may call any method, and data has many ways to be read.
            is_open = "__dict__" in self.names or any(map(_calls_back, space.__mro__))
            unnamed = {name for name in members if name not in self.names and not name.startswith("__")}
            uncalled = {name for name in unnamed if not is_open and hasattr(members[name], "__get__")}
            return members.keys() - uncalled - INERT_MEMBERS
        if _is_pure(space.__name__):
            return self.names & set(dir(space))
        if "__getattr__" in members:
            raise Opaque(f"it uses the module `{space.__name__}`, which makes up its members as it runs")
        return (members.keys() if "__dict__" in self.names else self.names & members.keys()) - INERT_MEMBERS


def _calls_back(base: type) -> bool:
    return _is_pure(base.__module__) and base.__module__ not in ("abc", "builtins", "typing")


def _is_filled(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True
