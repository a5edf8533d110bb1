"""What the native module calls to make arrays, and to take apart the objects that it doesn't know."""

import datetime
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._code import Code, as_code
from ._dataset import Dataset
from ._frozen import frozen_array, is_immutable
from ._function import Function
from ._tensors import Ragged, Sparse
from ._times import in_zone as in_zone
from ._times import time_parts
from ._wrapping import WorkerError

sparse, ragged, function, dataset = Sparse, Ragged, Function, Dataset._of_pipeline


def from_json(text: str) -> Any:
    import json

    return json.loads(text)


def dense(memory: Any) -> Any:
    array = np.asarray(memory)
    return array if array.ndim else array[()]


def bfloat16(memory: Any) -> Any:
    """NumPy lacks this dtype, so without ml_dtypes it is widened, which loses nothing."""
    bits = np.asarray(memory)
    try:
        import ml_dtypes
    except ImportError:
        return (bits.reshape(-1).astype(np.uint32) << 16).view(np.float32).reshape(bits.shape)[()]
    return bits.view(ml_dtypes.bfloat16)[()]


def objects(values: list[Any], shape: list[int]) -> Any:
    return np.fromiter(values, object, len(values)).reshape(shape)[()]


def take_apart(value: Any) -> tuple[str, tuple[Any, ...]]:
    """A kind, and the parts that the native module expects of it."""
    if isinstance(value, np.ndarray | np.generic):
        return _array_parts(value)
    if type(value).__name__ != "NaTType" and (parts := time_parts(value)):
        return "array", parts
    if isinstance(value, Sparse):
        return "sparse", (np.asarray(value.indices), np.asarray(value.values), np.array(value.dense_shape, np.int64))
    if isinstance(value, Ragged):
        values = value.values if isinstance(value.values, Ragged) else np.asarray(value.values)
        return "ragged", (values, np.asarray(value.row_splits))
    if (plain := _plain(value)) is not value:
        return "plain", (plain,)
    if code := value if isinstance(value, Code) else as_code(value, type(value).__name__):
        return "code", (code,)
    fix = "pass a function that gives it, to `from_generator`" if hasattr(value, "__iter__") else "convert it"
    raise TypeError(f"a script can't take a value of type {type(value).__name__}: {fix}")


def _plain(value: Any) -> Any:
    """Another library's value as one that we know; failing that, itself."""
    if isinstance(value, Dataset):
        raise TypeError("a dataset can't enter another script: `import` the script that makes it")
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse and scipy_sparse.issparse(value):
        coo = value.tocoo(copy=True)
        coo.sum_duplicates()
        return Sparse(np.stack(getattr(coo, "coords", None) or (coo.row, coo.col), axis=1), coo.data, coo.shape)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, Mapping) and not isinstance(value, dict):
        return dict(value)
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step, dtype=np.int64)
    if isinstance(value, type | Code):
        return value
    library = type(value).__module__.partition(".")[0]
    if library == "torch" and hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if library == "PIL" and hasattr(type(value), "__array_interface__"):
        return np.asarray(value)
    if library == "pandas" and type(value).__name__ in ("NAType", "NaTType"):
        return None
    if library == "polars" and hasattr(value, "collect"):
        raise TypeError("a script can't take a LazyFrame: call its `collect()`")
    if hasattr(value, "columns") and hasattr(value, "items"):  # A pandas DataFrame.
        return _columns(value)
    if library in ("polars", "pyarrow") and hasattr(value, "null_count") and not hasattr(value, "columns"):
        return _arrow_column(value, library)
    if library == "datasets" and hasattr(value, "flatten_indices") and hasattr(value, "features"):
        return _plain(value.with_format("arrow")[:])
    if hasattr(value, "isna") and hasattr(value, "dtype"):  # A pandas Series, index or array.
        return _pandas_column(sys.modules["pandas"].Series(value), str(getattr(value, "name", None) or "values"))
    if hasattr(value, "__arrow_c_stream__"):
        return _table(value)
    if hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        return value if isinstance(value, np.ndarray | np.generic) else np.asarray(value)
    return value


def _columns(frame: Any) -> dict[str, Any]:
    columns = {}
    for name, column in frame.items():
        if str(name) in columns:
            raise TypeError(f"two columns are called {name!r}: rename one")
        columns[str(name)] = _pandas_column(column, str(name))
    return columns


def _pandas_column(column: Any, name: str) -> Any:
    """Whatever pandas counts as missing is, so NaN too."""
    is_missing = np.asarray(column.isna())
    if column.dtype.kind in "biuf":
        dtype = getattr(column.dtype, "numpy_dtype", None)  # That of a nullable column's values.
        values = np.asarray(column if dtype is None else column.to_numpy(dtype, na_value=0))
        return np.ma.masked_array(values, is_missing) if is_missing.any() else values
    if column.dtype.kind not in "mM":
        values = np.asarray(column)
        present = values[~is_missing]
        if values.dtype != object and not is_missing.any():
            return values
        if not len(present) or isinstance(present[0], str | bytes):
            return np.where(is_missing, None, values)  # type: ignore[call-overload]
    return _only_column(column.reset_index(drop=True).to_frame(name))  # Times, lists and records.


def _arrow_column(column: Any, library: str) -> Any:
    if library == "polars":
        return _only_column(column.to_frame(column.name or "values"))
    return _only_column(sys.modules[library].table({"values": column}))


def _only_column(table: Any) -> Any:
    [column] = _table(table).values()
    return column


def _table(table: Any) -> Any:
    if type(table).__module__.startswith("polars.") and hasattr(table, "schema"):
        table = table.with_columns(column.cast(_without_null_type(column.dtype)) for column in table)
    return _native.read_arrow(table.__arrow_c_stream__())


def _without_null_type(dtype: Any) -> Any:
    """polars hands over a column of no type in a form that Arrow refuses. Such a column is read as strings anyway."""
    polars = sys.modules["polars"]
    if isinstance(dtype, polars.List):
        return polars.List(_without_null_type(dtype.inner))
    if isinstance(dtype, polars.Struct):
        return polars.Struct({field.name: _without_null_type(field.dtype) for field in dtype.fields})
    return polars.String if dtype == polars.Null else dtype


def _array_parts(value: np.ndarray[Any, Any] | np.generic) -> tuple[str, tuple[Any, ...]]:
    array = np.asarray(value)
    if hasattr(value, "mask") and np.any(value.mask):
        return "masked", (array, np.ma.getmaskarray(value))
    if array.dtype.kind in "OSUT":
        items = array.reshape(-1).tolist()
        kinds = set(map(type, items)) - {type(None)}
        if kinds and all(issubclass(kind, int | datetime.date) for kind in kinds):
            return "plain", (array.tolist(),)
        if strays := [kind for kind in kinds if not issubclass(kind, str | bytes)]:
            stray = next(item for item in items if type(item) in strays)
            raise TypeError(f"an array of objects must hold only strings, but this one holds {stray!r:.40}")
        is_text = array.dtype.kind != "S" and all(issubclass(kind, str) for kind in kinds)
        return "strings", (array.shape, [item.encode() if isinstance(item, str) else item for item in items], is_text)
    if array.dtype.kind in "mM" and (parts := time_parts(array)):
        return "array", parts
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None)
    return "array", (native.dtype.name, array.shape, native.reshape(-1).view(np.uint8), is_immutable(native))


def frozen(value: Any, depth: int = 0, name: str = "the data set") -> Any:
    """The value as it is now, whatever the caller does to it later. `name` is what errors call a data set in it."""
    value = _plain(value)
    if depth > 128:  # The native module reports it.
        return value
    if isinstance(value, dict):
        return {key: frozen(field, depth + 1, key) for key, field in value.items()}
    if isinstance(value, list | tuple):
        items = (item if isinstance(item, int | float | str) else frozen(item, depth + 1, name) for item in value)
        return list(items) if isinstance(value, list) else tuple(items)
    if isinstance(value, Sparse):
        return Sparse(np.array(value.indices), np.array(value.values), value.dense_shape)
    if isinstance(value, Ragged):
        inner = frozen(value.values, depth + 1) if isinstance(value.values, Ragged) else np.array(value.values)
        return Ragged(inner, np.array(value.row_splits))
    if hasattr(value, "mask") and isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, np.ndarray):
        return frozen_array(value)
    is_plain = isinstance(value, int | float | str | bytes | np.generic | None)
    return value if is_plain else as_code(value, name) or value


def is_of_element(error: BaseException) -> bool:
    """Whether a function's exception speaks of its element, and not of a file, the network or memory."""
    if isinstance(error, OSError):  # Pillow raises plain ones for damaged images.
        of_system = ConnectionError | TimeoutError | FileNotFoundError | PermissionError
        return error.errno is None and not isinstance(error, of_system)
    return isinstance(error, Exception) and not isinstance(error, MemoryError | ImportError | WorkerError)
