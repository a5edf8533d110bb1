"""The rows of the columns that the native module hands over."""

import itertools
from collections.abc import Iterator
from typing import Any


def rows_of(columns: Any, count: int) -> Iterator[Any]:
    """The elements of a block. A row of an array is a view of it."""
    if columns is None:
        return itertools.repeat(None, count)
    if isinstance(columns, dict):
        return (dict(zip(columns, row, strict=False)) for row in rows_of(tuple(columns.values()), count))
    if isinstance(columns, tuple):
        return zip(*(rows_of(column, count) for column in columns), strict=False) if columns else iter([()] * count)
    rows: Iterator[Any] = iter(columns)
    return rows
