"""What a function or a data set can reach: digests of its values, its random generators, and whether it may draw.

It follows the user's own code and the attributes of objects, but not the code of libraries. Unlike the fingerprint of a
cache, it never gives up: what it can't read counts by its type and length.
"""

import contextlib
import enum
import functools
import json
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Collection, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ._bytecode import codes, imports, is_installed, package_of, uses
from ._seeding import is_generator

# The libraries that draw from no shared generator, unless through a name with "rand" in it. So it is with Python's own
# modules, but for those that draw or that run other code.
QUIET_LIBRARIES = {"numpy", "PIL", "cv2", "h5py", "zarr", "pyarrow", "soundfile", "tifffile", "tokenizers", "tfpipe"}
LOUD_MODULES = {"random", "secrets", "uuid", "statistics", "importlib", "pickle", "runpy"}
# With these, code reaches names that it doesn't spell.
DYNAMIC_NAMES = {"eval", "exec", "getattr", "globals", "vars", "__import__", "__dict__", "modules"}
# Base classes that call none of a subclass's methods, and read none of its attributes.
PASSIVE_BASES = {"object", "ABC", "Generic", "Protocol", "Namespace", "_AttributeHolder", "SimpleNamespace"}
# The modules of Python's whose objects are plain values with a telling `repr`.
VALUE_MODULES = {"datetime", "decimal", "fractions", "operator"}

MOST_VISITS = 200_000
MOST_DEPTH = 60
MOST_LABELS = 4096
# A longer collection has one label for all its items.
LABELLED_ITEMS = 64
# A larger array or list counts by an even sample.
WHOLE_BYTES = 64 << 20
SAMPLED_VALUES = 1 << 16
SAMPLED_OBJECTS = 256

# The way to a value, such as `("f", "transform", "size")`.
Label = tuple[str, ...]


class _Namespace(NamedTuple):
    """Members that count only once some code names them."""

    label: Label
    members: dict[str, Any]


class Survey:
    def __init__(self, target: object) -> None:
        self.digests: dict[Label, int] = {}
        self.generators: list[object] = []
        self.may_draw = False
        # The objects are kept, so that their ids stay their own.
        self._seen: dict[int, object] = {}
        self._names = {"__call__", "__getitem__", "__getitems__", "__len__", "__getattr__", "__iter__", "__next__"}
        self._namespaces: list[_Namespace] = []
        self._visits = 0
        self._depth = 0
        self._visit(target, ())
        self._visit_named_members()
        self.may_draw |= any("rand" in name.lower() or name in DYNAMIC_NAMES for name in self._names)
        self._seen.clear()

    def _write(self, label: Label, content: object) -> None:
        data = content if isinstance(content, bytes | memoryview) else ascii(content).encode()
        self.digests[label] = zlib.crc32(data, self.digests.get(label, 0))

    def _visit_member(self, value: object, label: Label, name: object) -> None:
        self._visit(value, (*label, str(name)) if len(self.digests) < MOST_LABELS else label)

    def _visit(self, value: Any, label: Label) -> None:
        self._visits += 1
        if value is None or type(value) in (bool, int, float, complex, str, bytes, range, slice):
            self._write(label, hex(value) if type(value) is int else value)
        elif self._visits > MOST_VISITS or self._depth > MOST_DEPTH:
            self.may_draw = True
        elif type(value) is tuple or id(value) not in self._seen:
            self._seen[id(value)] = value
            self._depth += 1
            try:
                self._visit_object(value, label)
            except Exception:  # An object may refuse any look at it, or be changed meanwhile by another thread.
                self.may_draw = True
            self._depth -= 1

    def _visit_object(self, value: Any, label: Label) -> None:
        kind = type(value)
        if is_generator(value):
            self.may_draw = True
            self.generators.append(value)
        elif kind is FunctionType:
            self._visit_function(value, label)
        elif kind is MethodType:
            self._visit(value.__func__, label)
            self._visit_member(value.__self__, label, "self")
        elif kind is CodeType:
            self._write(label, (value.co_code, value.co_names))
            self._visit_items(value.co_consts, label, has_labels=False)
        elif issubclass(kind, ModuleType):
            self._note_module(value.__name__)
            if not is_installed(value.__name__):
                self._namespaces.append(_Namespace(label, dict(vars(value))))
        elif issubclass(kind, type):
            self._names.update(("__init__", "__post_init__", "__new__"))
            self._visit_class(value, label)
        elif issubclass(kind, functools.partial):
            self._visit(value.func, label)
            self._visit_items(value.args, label)
            self._visit(value.keywords, label)
        elif issubclass(kind, property | functools.cached_property):
            self._visit(getattr(value, "fget", None) or value.func, label)
        elif not self._visit_data(value, label):
            self._visit_instance(value, label)

    def _note_module(self, module: object) -> None:
        package = package_of(module)
        is_quiet = package in QUIET_LIBRARIES or (package in sys.stdlib_module_names and package not in LOUD_MODULES)
        self.may_draw |= is_installed(module) and (not is_quiet or "random" in str(module))

    def _visit_function(self, function: FunctionType, label: Label) -> None:
        module = function.__globals__.get("__name__")
        self._note_module(module)
        if is_installed(module):
            self._write(label, function.__qualname__)
            self._visit(getattr(function, "__wrapped__", None), label)
            return
        self._visit(function.__code__, label)
        self._visit_member((function.__defaults__, function.__kwdefaults__), label, "defaults")
        self._names.update(name for code in codes(function.__code__) for name in code.co_names)
        for name, value in {use.name: use.value for use in uses(function)}.items():
            self._visit_member(value, label, name)
        for imported in imports(function):
            # It may not be loaded yet, so there is no looking into it.
            self.may_draw |= package_of(imported) not in QUIET_LIBRARIES | sys.stdlib_module_names - LOUD_MODULES

    def _visit_class(self, kind: type, label: Label) -> bool:
        """Say whether a library's code runs as part of it."""
        self._write(label, kind.__qualname__)
        active = [base for base in kind.__mro__ if is_installed(base.__module__) and not _is_passive(base)]
        for base in active:
            self._note_module(base.__module__)
        for base in kind.__mro__:
            if not is_installed(base.__module__) and id(base.__mro__) not in self._seen:
                self._seen[id(base.__mro__)] = base.__mro__
                members = {name: member for name, member in vars(base).items() if name != "__dict__"}
                # The library calls the methods that are overridden, and operators call theirs.
                called = {name for name in members if any(name in vars(library) for library in active)}
                called |= {name for name in members if name.startswith("__") and callable(members[name])}
                self._names.update(called - {"__init__", "__repr__", "__eq__", "__doc__", "__module__", "__dict__"})
                self._namespaces.append(_Namespace(label, members))
        return bool(active)

    def _visit_data(self, value: Any, label: Label) -> bool:
        """Say whether it is an array, a plain collection or another plain value."""
        kind = type(value)
        package = package_of(kind.__module__)
        if issubclass(kind, np.ndarray | np.generic):
            self._visit_array(np.asarray(value), label)
        elif package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
            self.may_draw = True  # A tensor has methods that draw, such as `normal_`.
            flat = value.detach().reshape(-1)
            flat = flat if flat.nbytes <= WHOLE_BYTES else flat[:: len(flat) // SAMPLED_VALUES]
            self._write(label, tuple(value.shape))
            self._visit_array((flat.float() if flat.is_floating_point() else flat).cpu().numpy(), label)
        elif package == "pandas" and kind.__name__ in ("DataFrame", "Series"):
            self.may_draw = True  # As `sample` does.
            self._visit_array(value.iloc[:: len(value) // SAMPLED_VALUES + 1].to_numpy(), label)
        elif issubclass(kind, dict) and is_installed(kind.__module__):
            self._visit_dict(value, label)
        elif issubclass(kind, tuple) or kind in (list, deque):
            self._visit_items(value, label)
        elif kind in (set, frozenset):
            self._visit_items(sorted(value, key=repr), label, has_labels=False)
        elif issubclass(kind, os.PathLike) and package == "pathlib":
            self._write(label, os.fspath(value))
        elif kind is re.Pattern:
            self._write(label, (value.pattern, value.flags))
        elif issubclass(kind, enum.Enum | np.dtype | np.ufunc) or package in VALUE_MODULES:
            self._write(label, str(value))
        else:
            return False
        return True

    def _visit_array(self, array: np.ndarray[Any, Any], label: Label) -> None:
        self._write(label, (array.dtype.name, array.shape))
        flat = array.reshape(-1) if array.nbytes <= WHOLE_BYTES else array.flat[:: array.size // SAMPLED_VALUES + 1]
        if array.dtype.hasobject:
            self._visit_items(flat.tolist(), label, has_labels=False)
        else:
            self._write(label, np.ascontiguousarray(flat).view(np.uint8).data)

    def _visit_dict(self, entries: Mapping[Any, Any], label: Label) -> None:
        if len(entries) <= LABELLED_ITEMS and all(type(key) is str for key in entries):
            self._write(label, sorted(entries))
            for key in sorted(entries):
                self._visit_member(entries[key], label, key)
        else:
            self._visit_items(list(entries.items()), label, has_labels=False)

    def _visit_items(self, collection: Collection[Any], label: Label, has_labels: bool = True) -> None:
        items = collection if isinstance(collection, list | tuple) else list(collection)
        self._write(label, len(items))
        if len(items) <= LABELLED_ITEMS and has_labels:
            for position, item in enumerate(items):
                self._visit_member(item, label, position)
            return
        with contextlib.suppress(TypeError, ValueError, RecursionError):  # They aren't all plain numbers and text.
            some = items[:: len(items) // LABELLED_ITEMS + 1]
            size = len(json.dumps(some)) * len(items) // max(len(some), 1)
            self._write(label, json.dumps(items[:: size // WHOLE_BYTES + 1]).encode())
            return
        for item in items[:: len(items) // SAMPLED_OBJECTS + 1]:
            self._visit(item, label)

    def _visit_instance(self, value: Any, label: Label) -> None:
        kind = type(value)
        if kind is BuiltinFunctionType or kind.__name__ in ("cython_function_or_method", "_ArrayFunctionDispatcher"):
            self._note_module(value.__module__)
            self._write(label, value.__name__)
            self._names.add(value.__name__)
            self._visit(getattr(value, "__self__", None), label)
            return
        has_library_code = self._visit_class(kind, label)
        members = dict(getattr(value, "__dict__", ()))
        slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
        members.update((name, getattr(value, name)) for name in slots if hasattr(value, name) and name[:2] != "__")
        if package_of(kind.__module__) in sys.stdlib_module_names and has_library_code:
            # Locks, loggers, open files and their like say nothing of results, but a wrapper's function does.
            self._visit(getattr(value, "__wrapped__", None), label)
        elif has_library_code:
            if hasattr(kind, "__len__"):
                with contextlib.suppress(Exception):
                    self._write(label, len(value))
            for name in sorted(members):
                self._visit_member(members[name], label, name)
        else:
            self._namespaces.append(_Namespace(label, members))

    def _visit_named_members(self) -> None:
        """A member may name more members, so this goes round until none is left."""
        has_found = True
        while has_found:
            has_found = False
            takes_all = not self._names.isdisjoint(DYNAMIC_NAMES)
            for label, members in list(self._namespaces):
                for name in sorted(members):
                    if name in self._names or (takes_all and not name.startswith("__")):
                        has_found = True
                        self._visit_member(members.pop(name), label, name)


def _is_passive(base: type) -> bool:
    is_torch_dataset = base.__name__ == "Dataset" and base.__module__.startswith("torch.utils.data")
    return is_torch_dataset or base.__name__ in PASSIVE_BASES
