"""Arrays that can't change under a script. A read-only flag is no proof, since the owner can take it back."""

import mmap
from typing import Any

import numpy as np

from ._native import LEAST_MAPPED_BYTES, MappedArray


class _Private(np.ndarray[Any, Any]):
    """A copy that only tfpipe has."""


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray) and not isinstance(array, _Private) and array.base is not None:
        array = array.base
    return array


def is_immutable(array: np.ndarray[Any, Any]) -> bool:
    return isinstance(_owner(array), _Private | bytes)


def frozen_array(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any] | MappedArray:
    """A copy; but a large read-only map of a file is mapped again, and watched."""
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):  # `np.ma` is slow to import.
        return array.copy()
    if is_immutable(array):
        return array
    if mapped := _mapped_again(array):
        return mapped
    copy = _Private(array.shape, array.dtype)
    copy[...] = array
    return copy


def _mapped_again(array: np.ndarray[Any, Any]) -> MappedArray | None:
    is_plain = array.dtype.kind in "biuf" and array.dtype.isnative and array.flags.c_contiguous
    if not is_plain or array.nbytes < LEAST_MAPPED_BYTES or not isinstance(_owner(array), mmap.mmap):
        return None
    place = _place_in_file(array.__array_interface__["data"][0])
    if place is None:
        return None
    path, start = place
    return MappedArray.open(array.dtype.name, array.shape, path, start, start + array.nbytes)


def _place_in_file(address: int) -> tuple[str, int] | None:
    """The file that is mapped there, and the offset. None if this process can write to it through any map."""
    try:
        with open("/proc/self/maps", errors="surrogateescape") as lines:
            maps = [fields for line in lines if len(fields := line.rstrip("\n").split(maxsplit=5)) == 6]
    except OSError:
        return None
    writable = {path for _, modes, _, _, _, path in maps if "w" in modes}
    for addresses, _, offset, _, _, path in maps:
        start, end = (int(number, 16) for number in addresses.split("-"))
        if start <= address < end and path not in writable and not path.endswith(" (deleted)"):
            return path, int(offset, 16) + address - start
    return None
