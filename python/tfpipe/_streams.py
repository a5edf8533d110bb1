"""An Arrow stream, read as its batches come."""

import errno
import hashlib
import os
import pickle
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._code import Code


def stream_source(name: str, value: Any) -> Any:
    stream = _native.ArrowStream(value.__arrow_c_stream__())
    return StreamSource(name, stream) if stream.has(2) else stream.take_all()


class StreamSource(Code):
    """An Arrow stream. It may come only once, so its batches are kept in a nameless file for later passes."""

    role = "batches"

    def __init__(self, name: str, stream: _native.ArrowStream | None, kept: tuple[bytes, ...] = ()) -> None:
        self.name = name
        self._stream = stream
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._ends = [0]
        self._failure: Exception | None = None
        for batch in kept:
            self._keep(batch)
        self._example = stream.peek() if stream else pickle.loads(kept[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamSource, (self.name, None, tuple(self._pickled_batches())), {"_example": self._example}

    def _keep(self, pickled: bytes) -> None:
        end = self._ends[-1]
        while end < self._ends[-1] + len(pickled):
            end += os.pwrite(self._file.fileno(), memoryview(pickled)[end - self._ends[-1] :], end)
        self._ends.append(end)

    def _has_batch(self, number: int) -> bool:
        if number + 1 < len(self._ends) or self._stream is None:
            return number + 1 < len(self._ends)
        if self._process != os.getpid():
            raise OSError(
                errno.ESPIPE,
                "a forked process can't go on with its parent's Arrow stream: use no `DataLoader` workers, or pass "
                "`pyarrow.table(stream)`",
            )
        with self._lock:
            if self._failure:  # A stream that has failed would seem to have ended.
                raise self._failure
            try:
                if self._stream and number + 1 == len(self._ends):
                    if self._stream.has(1):
                        self._keep(pickle.dumps(self._stream.take(), protocol=4))
                    else:
                        self._stream = None
            except Exception as error:
                self._failure = error
                raise
        return number + 1 < len(self._ends)

    def _pickled_batches(self) -> Iterator[bytes]:
        number = 0
        while self._has_batch(number):
            start, end = self._ends[number : number + 2]
            yield os.pread(self._file.fileno(), end - start, start)
            number += 1

    def call(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        yield self._example

    def generate(self, arguments: tuple[Any, ...], named: Mapping[str, Any], seed: int) -> Iterator[Any]:
        return map(pickle.loads, self._pickled_batches())

    def whole(self) -> Any:
        if self._stream is None or len(self._ends) > 1:
            raise _native.Error(
                f"error: cannot resume from this state: it is of the whole table `{self.name}`, whose stream has been "
                "read from\n  help: load the state before any pass, or pass `pyarrow.table(stream)`"
            )
        self._failure = OSError(errno.ESPIPE, "its stream has gone to an iterator that resumed an old state")
        return self._stream.take_all()

    def fingerprint(self) -> bytes:
        digest = hashlib.blake2b()
        for batch in self._pickled_batches():
            digest.update(batch)
        return digest.digest()

    def digest_of_content(self) -> int:
        return zlib.crc32(pickle.dumps(self._example, protocol=4))
