"""Hugging Face's tokenizers, which encodes a batch on all cores, with NumPy to pack the ids."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from .common import Array

LENGTH, ROWS, DOCUMENTS = 1024, 8, 4096


def packed(ids: Array, begins: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of tokens, segment ids and positions. `begins` marks each document's first token."""
    ids, begins = ids.reshape(-1, LENGTH), begins.reshape(-1, LENGTH)
    begins[:, 0] = True
    columns = np.arange(LENGTH)
    segments, positions = begins.cumsum(axis=1), columns - np.maximum.accumulate(begins * columns, axis=1)
    for row in range(0, len(ids), ROWS):
        yield ids[row : row + ROWS], segments[row : row + ROWS], positions[row : row + ROWS]


def tokens(data: Path) -> Iterator[tuple[Array, Array, Array]]:
    tokenizer = Tokenizer.from_file(str(data / "tokenizer.json")).compile()
    ids, begins = np.zeros(0, np.int64), np.zeros(0, bool)
    with (data / "documents.jsonl").open() as file:
        while texts := [json.loads(line)["text"] for line in islice(file, DOCUMENTS)]:
            rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
            lengths = np.fromiter(map(len, rows), np.int64)
            firsts = np.zeros(lengths.sum(), bool)
            firsts[lengths.cumsum() - lengths] = True
            ids = np.concatenate([ids, np.fromiter(chain.from_iterable(rows), np.int64, len(firsts))])
            begins = np.concatenate([begins, firsts])
            whole = len(ids) - len(ids) % (LENGTH * ROWS)
            yield from packed(ids[:whole], begins[:whole])
            ids, begins = ids[whole:], begins[whole:]
    padding = (0, -len(ids) % LENGTH)
    yield from packed(np.pad(ids, padding), np.pad(begins, padding))
