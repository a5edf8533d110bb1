"""Shared memory through which one job goes to a worker, and its outcomes come back.

It is a nameless file in memory, which the system frees however its processes end. A header is followed by the bytes of
large arrays, and then by a pickle that says where those lie.
"""

import io
import mmap
import multiprocessing.reduction
import os
import pickle
import tempfile
import weakref
from typing import Any, NamedTuple, Self

import numpy as np

# The 64-bit numbers of the header.
WORKER, PROGRESS, MESSAGE_START, MESSAGE_END = range(4)
HEADER_BYTES = 64
ALIGNMENT = 64
# A smaller array goes inside its pickle.
LEAST_SHARED_BYTES = 4096


class Packed(NamedTuple):
    """A value's pickle, and where its arrays start and end."""

    pickled: bytes
    ranges: list[tuple[int, int]]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send tensors and images as contiguous NumPy arrays, which alone can lie outside the pickle."""
        library = type(value).__module__.partition(".")[0]
        if library == "torch" and hasattr(value, "detach") and not isinstance(value, type):
            return np.asarray, (value.detach().cpu().numpy(),)
        if library == "PIL" and hasattr(type(value), "__array_interface__"):
            return np.asarray, (np.asarray(value),)
        if type(value) is np.ndarray and not value.flags.c_contiguous:
            return np.asarray, (np.ascontiguousarray(value),)
        return NotImplemented


def nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("tfpipe")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Slot:
    def __init__(self, descriptor: int, done: Any) -> None:
        self.descriptor = descriptor
        # A semaphore that the worker releases once it has written its reply.
        self.done = done
        weakref.finalize(self, os.close, descriptor)
        self._map = memoryview(mmap.mmap(descriptor, HEADER_BYTES))
        self.header = self._map.cast("q")
        self._end = HEADER_BYTES

    @classmethod
    def new(cls, done: Any) -> Self:
        descriptor = nameless_file()
        os.ftruncate(descriptor, HEADER_BYTES)
        return cls(descriptor, done)

    @classmethod
    def _inherited(cls, duplicate: Any, done: Any) -> Self:
        return cls(duplicate.detach(), done)

    def __reduce__(self) -> tuple[Any, ...]:
        return Slot._inherited, (multiprocessing.reduction.DupFd(self.descriptor), self.done)

    def _append(self, data: bytes | memoryview) -> tuple[int, int]:
        start = self._end + -self._end % ALIGNMENT
        self._end = start
        while self._end < start + len(data):
            self._end += os.pwrite(self.descriptor, data[self._end - start :], self._end)
        return start, self._end

    def pack(self, value: object) -> Packed:
        """Copy `value` now, as a part of the message to come."""
        ranges = []

        def is_inside(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            if len(data) >= LEAST_SHARED_BYTES:
                ranges.append(self._append(data))
            return len(data) < LEAST_SHARED_BYTES

        _Pickler(pickled := io.BytesIO(), protocol=5, buffer_callback=is_inside).dump(value)
        return Packed(pickled.getvalue(), ranges)

    def unpack(self, packed: Packed, copies: bool) -> Any:
        """Unless it `copies`, the arrays last only until the slot is used again."""
        views = (self._map[start:end] for start, end in packed.ranges)
        return pickle.loads(packed.pickled, buffers=map(bytearray, views) if copies else views)

    def send(self, message: object) -> None:
        self.header[MESSAGE_START], self.header[MESSAGE_END] = self._append(pickle.dumps(message, protocol=5))
        self._end = HEADER_BYTES

    def receive(self) -> Any:
        if len(self._map) < self.header[MESSAGE_END]:
            self._map = memoryview(mmap.mmap(self.descriptor, 0))
        return pickle.loads(self._map[self.header[MESSAGE_START] : self.header[MESSAGE_END]])
