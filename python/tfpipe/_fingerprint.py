"""A digest of all that a function's results depend on, for a file cache.

It follows the function's code, and every value, function, class and module that the code can reach. The code of Python
and of libraries isn't followed, so it must be on the list in `_purity`. Anything else is refused.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Mapping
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

from ._bytecode import captured, codes, imports, is_installed, uses
from ._purity import ARRAY_FUNCTION, CLOCK_WORDS, WHOLE_MODULES, is_trusted, is_trusted_module

# Members that say nothing of what a class does, or differ from run to run.
INERT_MEMBERS = {
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "__dict__", "__doc__", "__firstlineno__"),
    *("__module__", "_abc_impl", "__orig_bases__", "__slotnames__", "__weakref__", "__file__", "__loader__"),
    *("__spec__", "__builtins__", "__cached__", "__path__"),
}
# A flag of compiled classes, which none that is written in Python has.
IMMUTABLE_TYPE = 1 << 8
ATOMS = (bool, int, float, complex, str, bytes, bytearray, range)


class Opaque(Exception):
    """Its text completes "cannot tell when the cache is stale: "."""


def fingerprint(function: object) -> bytes:
    walk = _Walk()
    walk.add((sys.version_info[:2], np.__version__, function))
    walk.add_named_members()
    if walk.clock_word and walk.uses_numpy_times:
        raise Opaque(f"it has the word {walk.clock_word!r}, of which NumPy makes the present time")
    return walk.digest.digest()


def _untrusted(name: str) -> Opaque:
    return Opaque(f"it uses `{name}`, whose results may depend on more than its arguments")


class _Walk:
    """Each `add` method writes one kind of value into the digest, and then whatever that value leads to."""

    def __init__(self) -> None:
        self.digest = hashlib.blake2b(digest_size=16)
        # The objects that have been added, by id. Each has its number, and is kept so that its id stays its own.
        self.seen: dict[int, tuple[int, object]] = {}
        # The modules and classes that have been reached. Of their members, only those that some code names count.
        self.namespaces: list[ModuleType | type] = []
        self.names: set[str] = set()
        self.clock_word: str | None = None
        self.uses_numpy_times = False

    def write(self, *words: object) -> None:
        self.digest.update(repr(words).encode(errors="surrogatepass"))

    def add(self, value: Any) -> None:
        kind = type(value)
        if value is None or value is Ellipsis or kind in ATOMS:
            self.write(value)
            if kind is str and len(value) < 20:
                self.note_word(value)
        elif kind in (tuple, list):
            self.write(kind.__name__, len(value))
            if kind is tuple or self.is_new(value):
                for item in value:
                    self.add(item)
        elif kind in (set, frozenset):
            self.add((kind.__name__, sorted(value, key=repr)))
        elif self.is_new(value):
            self.add_object(value)

    def note_word(self, word: str) -> None:
        self.clock_word = word if word.lower() in CLOCK_WORDS else self.clock_word
        self.uses_numpy_times |= "datetime64" in word or word.lstrip("<>=").startswith("M8") or word == "M"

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
            self.add((value.dtype, value.shape))
            self.digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, np.generic):
            self.add((value.dtype, value.tobytes()))
        elif isinstance(value, np.dtype):
            self.write(value.descr)
            self.uses_numpy_times |= value.kind == "M"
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
        elif isinstance(value, BuiltinFunctionType | np.ufunc) or type(value) is ARRAY_FUNCTION:
            self.add_trusted(value)
        elif isinstance(value, MemberDescriptorType | GetSetDescriptorType):
            self.write(value.__name__)
        elif is_trusted(type(value)) and hasattr(value, "__wrapped__"):  # `lru_cache`, `staticmethod`.
            self.add(value.__wrapped__)
        else:
            self.add_instance(value)

    def add_trusted(self, value: Any) -> None:
        """Add a function or a class by its name alone."""
        module = getattr(value, "__module__", None) or "builtins"
        name = f"{module}.{getattr(value, '__qualname__', value.__name__)}"
        if not is_trusted(value):
            raise _untrusted(name.removeprefix("builtins.").removeprefix("io."))
        self.write(name)

    def add_function(self, function: FunctionType) -> None:
        module = function.__globals__.get("__name__")
        if module in WHOLE_MODULES or module == "reprlib":  # Such as a decorator's wrapper around the user's function.
            self.add((function.__code__.co_qualname, captured(function)))
            return
        if is_installed(module):
            self.add_trusted(function)
            return
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)))
        self.names.update(name for code in codes(function.__code__) for name in code.co_names)
        for _, value, attributes in uses(function):
            self.add(_member_of_library(value, attributes))
        for imported in imports(function):
            if not is_trusted_module(imported):
                raise Opaque(f"it imports `{imported}` as it runs")
            self.add(__import__(imported))

    def add_class(self, kind: type) -> None:
        if is_installed(kind.__module__) or kind.__flags__ & IMMUTABLE_TYPE:
            self.add_trusted(kind)
        else:
            self.add((kind.__qualname__, kind.__bases__, type(kind)))
            self.namespaces.append(kind)

    def add_instance(self, value: object) -> None:
        """Add what a pickle of it would hold."""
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

    def add_named_members(self) -> None:
        """A member's code may name more members, so this goes round until none is left."""
        done: set[tuple[int, str]] = set()
        while waiting := [
            (number, name)
            for number, namespace in enumerate(self.namespaces)
            for name in sorted(self.reachable(namespace))
            if (number, name) not in done
        ]:
            for number, name in waiting:
                namespace = self.namespaces[number]
                self.write(name)
                self.add(vars(namespace)[name] if name in vars(namespace) else getattr(namespace, name))
            done.update(waiting)

    def reachable(self, namespace: ModuleType | type) -> set[str]:
        members: Mapping[str, object] = vars(namespace)
        if isinstance(namespace, type):
            # All its data counts, since there are many ways to read that. A library's base class may call any method.
            may_call_any = "__dict__" in self.names or any(map(_calls_back, namespace.__mro__))
            unnamed = {name for name in members if name not in self.names and not name.startswith("__")}
            uncalled = {name for name in unnamed if not may_call_any and hasattr(members[name], "__get__")}
            return members.keys() - uncalled - INERT_MEMBERS
        if is_installed(namespace.__name__):
            if not is_trusted(namespace):
                raise _untrusted(namespace.__name__)
            return self.names & set(dir(namespace)) - INERT_MEMBERS
        if "__getattr__" in members:
            raise Opaque(f"it uses the module `{namespace.__name__}`, which makes up its members as it runs")
        return (members.keys() if "__dict__" in self.names else self.names & members.keys()) - INERT_MEMBERS


def _member_of_library(value: Any, attributes: tuple[str, ...]) -> Any:
    """What a chain such as `np.linalg.norm` means, as far as it goes through the modules of libraries."""
    for attribute in attributes:
        if not (isinstance(value, ModuleType) and is_installed(value.__name__)):
            break
        if not is_trusted(value):
            raise _untrusted(f"{value.__name__}.{attribute}")
        value = getattr(value, attribute, None)
    return value


def _calls_back(base: type) -> bool:
    return is_installed(base.__module__) and base.__module__ not in ("abc", "builtins", "typing")
