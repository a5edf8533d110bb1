"""A script's parameters: how each goes in, and what a state says of the Python code among them."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from . import _native
from ._code import Code, as_code
from ._convert import frozen
from ._sources import lazy_source
from ._survey import Label
from ._wrapping import Wrapped

MOST_DEPTH = 128
# A state has a digest for each value that is so many steps from a parameter, so that an error can name it.
NAMED_STEPS = 2


class Slicing(NamedTuple):
    """`tfpipe::syntax::Slicing` says what each means."""

    depth: int
    is_alone: bool


def prepared(params: Mapping[str, Any], text: bytes, implies_params: bool) -> dict[str, Any]:
    """The values as they are now, whatever the caller does to them later, but for code and what is read in parts."""
    may_be_lazy = any(type(value) not in (bool, int, float, str) for value in params.values())
    sliced = _native.sliced_params(text, list(params) if implies_params else []) if may_be_lazy else []
    slicings = {name: Slicing(depth, is_alone) for name, depth, is_alone in sliced}
    values = {}
    for name, value in params.items():
        try:
            values[name] = _sliced(name, value, slicings[name]) if name in slicings else frozen(value, name=name)
        except Exception as error:
            error.add_note(f"in the parameter `{name}`")
            raise
    return values


def _sliced(name: str, value: Any, slicing: Slicing) -> Any:
    if isinstance(value, Wrapped):
        return as_code(value, name, is_sliced=True)
    # `len` of a record of columns is that of a column, which only whole arrays give.
    if isinstance(value, Mapping | tuple) and (slicing.depth > 0 or slicing.is_alone) and slicing.depth > -MOST_DEPTH:
        inner = Slicing(slicing.depth - 1, slicing.is_alone)
        if isinstance(value, tuple):
            return tuple(_sliced(f"{name}.{position}", item, inner) for position, item in enumerate(value))
        return {key: _sliced(f"{name}.{key}", field, inner) for key, field in value.items()}
    source = lazy_source(name, value, slicing.is_alone and slicing.depth == 0) if slicing.depth <= 0 else None
    return frozen(value, name=name) if source is None else source


def codes_in(value: Any, name: str = "") -> Iterator[tuple[str, Code]]:
    """Each with its way from the parameters."""
    if isinstance(value, Code):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(inner, Code | dict | list | tuple):
                yield from codes_in(inner, f"{name}.{step}".removeprefix("."))


def replaced(value: Any, replace: Callable[[Code], Any]) -> Any:
    if isinstance(value, dict):
        return {name: replaced(field, replace) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(replaced(item, replace) for item in value)
    return replace(value) if isinstance(value, Code) else value


class CodeFacts:
    """What the code among the parameters held when the script began.

    A value that has changed since then is the code's own business, as a counter or a file that it opens is. A state
    names those, and they are left out when it is compared.
    """

    def __init__(self, codes: Mapping[str, Code]) -> None:
        self._codes = codes
        self._saved: dict[str, Any] | None = None
        self._contents: dict[str, int] | None = None

    def _labelled(self, digests_of: Callable[[Code], Mapping[Label, int]]) -> dict[Label, int]:
        codes = self._codes.items()
        return {(name, *label): digest for name, code in codes for label, digest in digests_of(code).items()}

    def _content_digests(self) -> dict[str, int]:
        if self._contents is None:
            digests = {name: code.digest_of_content() for name, code in self._codes.items()}
            self._contents = {name: digest for name, digest in digests.items() if digest is not None}
        return self._contents

    def _steady_digests(self, moving: set[Label]) -> dict[str, int]:
        named: dict[str, int] = {}
        for label, digest in sorted(self._labelled(lambda code: code.digests_at_first()).items()):
            if not _is_under(label, moving):
                name = ".".join(label[: 1 + NAMED_STEPS])
                named[name] = zlib.crc32(ascii((label, digest)).encode(), named.get(name, 0))
        return named

    def saved(self, has_run: bool) -> dict[str, Any]:
        """For a state. Once the code `has_run` it has shown what it changes, so the answer is kept."""
        if self._saved is not None:
            return self._saved
        contents = self._content_digests()
        first = self._labelled(lambda code: code.digests_at_first())
        now = self._labelled(lambda code: code.digests_now())
        moving = {label for label in first.keys() | now.keys() if first.get(label) != now.get(label)}
        outermost = sorted(list(label) for label in moving if not _is_under(label[:-1], moving))
        saved = {"values": self._steady_digests(moving), "moving": outermost, "contents": contents}
        self._saved = saved if has_run else None
        return saved

    def changes_since(self, saved: Mapping[str, Any]) -> list[str]:
        """Words for each thing that differs from what a state has `saved`."""
        values = self._steady_digests({tuple(label) for label in saved["moving"]})
        names = sorted(values.keys() | saved["values"].keys())
        changes = [f"`{name}`" for name in names if values.get(name) != saved["values"].get(name)]
        contents = self._content_digests().items() if saved["contents"] and not changes else ()
        return changes + [f"the data in `{name}`" for name, own in contents if saved["contents"].get(name, own) != own]


def _is_under(label: Label, labels: set[Label]) -> bool:
    return any(label[:length] in labels for length in range(1, len(label) + 1))
