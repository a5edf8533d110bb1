"""Arrays and tables that give many rows at a time, by their numbers."""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native
from ._code import Code, digest_of
from ._convert import frozen

# A state compares about so many bytes of rows, and a cache reads all, so many at a time.
SAMPLED_BYTES = 4 << 20
MOST_SAMPLED_ROWS = 64


class ColumnSource(Code):
    role = "columns"

    def __init__(self, name: str, target: Any, length: int, size: int) -> None:
        self.name = name
        self.length = length
        self._target = target
        self._rows_in_sample = max(1, SAMPLED_BYTES * length // max(size, 1))
        self._fingerprint: bytes | None = None

    def _rows(self, numbers: np.ndarray[Any, Any]) -> Any:
        raise NotImplementedError

    def _example(self) -> Any:
        return self._rows(np.array([0]))

    def _digest(self, numbers: np.ndarray[Any, Any]) -> bytes:
        return hashlib.blake2b(pickle.dumps(_comparable(self._rows(numbers)), protocol=4)).digest()

    def call(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        yield self._rows(arguments[0]) if arguments else self._example()

    def whole(self) -> Any:
        return frozen(self._target)

    def fingerprint(self) -> bytes:
        if self._fingerprint is None:
            step = self._rows_in_sample
            runs = (np.arange(start, min(start + step, self.length)) for start in range(0, self.length, step))
            self._fingerprint = hashlib.blake2b(b"".join(map(self._digest, runs))).digest()
        return self._fingerprint

    def digest_of_content(self) -> int:
        count = min(max(self._rows_in_sample, 2), MOST_SAMPLED_ROWS)
        return digest_of((self.length, self._digest(np.linspace(0, self.length - 1, count).astype(np.int64))))


def _comparable(rows: Any) -> Any:
    """The same values, in a form whose pickle doesn't depend on NumPy's version."""
    if not isinstance(rows, np.ndarray):
        return rows
    return rows.dtype.str, rows.shape, ascii(rows.tolist()) if rows.dtype.hasobject else rows.tobytes()


class ArraySource(ColumnSource):
    """An array that lies in a file, as those of HDF5 and zarr do."""

    def __init__(self, name: str, array: Any) -> None:
        super().__init__(name, array, array.shape[0], int(np.prod(array.shape)) * np.dtype(array.dtype).itemsize)

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self._target).__module__.startswith("h5py"):  # It can't be pickled.
            return _reopened, (self.name, os.path.abspath(self._target.file.filename), self._target.name)
        return ArraySource, (self.name, self._target)

    def _rows(self, numbers: np.ndarray[Any, Any]) -> Any:
        distinct, places = np.unique(numbers, return_inverse=True)
        runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
        if len(runs) > 1 and hasattr(self._target, "oindex"):  # zarr then reads each of its chunks once.
            rows = self._target.oindex[distinct]
        else:
            parts = [np.asarray(self._target[int(run[0]) : int(run[-1]) + 1]) for run in runs]
            rows = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return rows if np.array_equal(distinct, numbers) else rows[places]


def _reopened(name: str, path: str, inner_path: str) -> ArraySource:
    return ArraySource(name, __import__("h5py").File(path)[inner_path])


class TableSource(ColumnSource):
    """A Hugging Face data set, read as Arrow."""

    def __init__(self, name: str, dataset: Any) -> None:
        super().__init__(name, dataset.with_format("arrow"), len(dataset), dataset.data.nbytes)

    def _rows(self, numbers: np.ndarray[Any, Any]) -> Any:
        is_run = bool((np.diff(numbers) == 1).all())
        table = self._target[int(numbers[0]) : int(numbers[-1]) + 1] if is_run else self._target[numbers.tolist()]
        return _native.read_arrow(table.__arrow_c_stream__())

    def _example(self) -> Any:
        """It has a null in each column that has any, so that such a column has one dtype in every batch."""
        arrow = sys.modules["pyarrow"]
        table = self._target.data.table
        with_nulls = (column for column in table.columns if column.null_count)
        rows = [0, *(column.is_null().index(True).as_py() for column in with_nulls)]
        example = arrow.concat_tables(table.slice(row, 1) for row in rows).select(self._target[:1].column_names)
        return _native.read_arrow(example.__arrow_c_stream__())
