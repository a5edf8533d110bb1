"""Arrays, tables and lists that a script only takes slices of, read in parts as they are needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._code import UserCode
from ._convert import frozen
from ._wrapping import Wrapped

# A smaller array or table is copied at once, which is quicker, and lets its file be closed.
LEAST_LAZY_BYTES = 16 << 20
# Their arrays and tables are in memory already.
IN_MEMORY_LIBRARIES = {"torch", "jax", "jaxlib", "tensorflow", "pandas", "polars", "scipy"}
SCALARS = (bool, int, float, str, bytes, type(None))


def lazy_source(name: str, value: Any, is_alone: bool) -> Any:
    """`value` as something that is read in parts. None if it is better read whole, or is of no such kind."""
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, list):
        return ListSource(name, value) if _holds_samples(value) else None
    is_array_or_table = hasattr(value, "__array__") or hasattr(value, "toarray") or hasattr(value, "collect")
    if library in ("builtins", "tfpipe") or isinstance(value, np.ndarray | Mapping | tuple | str):
        return None
    if library in IN_MEMORY_LIBRARIES and is_array_or_table:
        return None
    # These are slow to import, and a script over plain arrays can do without them.
    from ._columns import ArraySource, TableSource
    from ._streams import stream_source

    if library == "datasets" and hasattr(value, "flatten_indices") and value.format["type"] != "custom":
        return TableSource(name, value) if len(value) and value.data.nbytes >= LEAST_LAZY_BYTES else None
    if hasattr(value, "__arrow_c_stream__") and library != "datasets":
        is_in_memory = hasattr(value, "nbytes") or hasattr(value, "iloc")
        return stream_source(name, value) if is_alone and not is_in_memory else None
    if hasattr(value, "__array__") and hasattr(value, "dtype") and getattr(value, "shape", None):
        is_small = library in ("h5py", "zarr") and value.nbytes < LEAST_LAZY_BYTES
        return None if is_small or not value.shape[0] else ArraySource(name, value)
    if hasattr(value, "__len__") and hasattr(value, "__getitem__") and not hasattr(value, "__array__"):
        return UserCode(name, Wrapped(value), is_source=True)
    return None


def _holds_samples(items: list[Any]) -> bool:
    """Dicts with the same flat fields make a table, which is quicker."""
    if not items or not isinstance(items[0], dict | tuple):
        return False
    fields = items[0].keys() if isinstance(items[0], dict) else None
    return not all(
        isinstance(item, dict) and item.keys() == fields and all(isinstance(cell, SCALARS) for cell in item.values())
        for item in items
    )


class ListSource(UserCode):
    has_exact_floats = False

    def __init__(self, name: str, items: list[Any]) -> None:
        super().__init__(name, Wrapped(list(items), draws=False), is_source=True)

    def whole(self) -> Any:
        return frozen(self._wrapped.target)
