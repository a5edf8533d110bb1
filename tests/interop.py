"""Checks that other libraries read back equal what tfp writes.

    python tests/interop.py path/to/tfp

It needs NumPy. A check whose library is not installed is skipped with a message.
"""

import argparse
import contextlib
import gzip
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[str], None]

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]

# The same three rows, for tfp and for Python.
ROWS = r"""from_slices({
  id: [-9223372036854775807, 0, 9007199254740993],
  weight: [0.1, -2.5, 1e30],
  ripe: [true, false, true],
  name: ["pêche", "a, \"b\"\nc", " padded "],
})"""
COLUMNS: dict[str, Any] = {
    "id": np.array([-(2**63) + 1, 0, 2**53 + 1]),
    "weight": np.array([0.1, -2.5, 1e30], np.float32),
    "ripe": np.array([True, False, True]),
    "name": np.array(["pêche", 'a, "b"\nc', " padded "]),
}
NESTED = "from_range(3) |> map(n => {steps: range(n), place: {x: n, tag: f'p{n}'}})"
NESTED_ROWS = [{"steps": list(range(n)), "place": {"x": n, "tag": f"p{n}"}} for n in range(3)]
SPARSE = "sparse.from_dense([[0, 0.1, 0], [0, 0, 0], [-7, 0, 2]])"
MATRIX = np.array([[0, 0.1, 0], [0, 0, 0], [-7, 0, 2]], np.float32)
EVERY_DTYPE = "{" + ", ".join(f"of_{name}: cast([[0, 1, 2], [3, 4, 127]], {name})" for name in DTYPES) + "}"


def assert_same(found: Any, expected: Any) -> None:
    """Equal in dtype, shape and values."""
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_columns(table: Any) -> None:
    """Equal values in equal order, once `weight` is rounded to the float32 that it was."""
    assert list(table) == list(COLUMNS), list(table)
    for name, expected in COLUMNS.items():
        found = np.array(list(table[name]))
        assert_same(found.astype(np.float32) if name == "weight" else found, expected)


def assert_every_dtype(arrays: Any) -> None:
    for name in DTYPES:
        assert_same(arrays[f"of_{name}"], np.array([[0, 1, 2], [3, 4, 127]]).astype(name))


def numpy_arrays(run: Run) -> None:
    run(f'save({EVERY_DTYPE}, "all.npz"); {ROWS} |> write("rows.npz")')
    assert_every_dtype(np.load("all.npz"))
    assert_columns(np.load("rows.npz"))
    run(r'save(1.5, "scalar.npy"); save(zeros([0, 3]), "empty.npy"); save(["\xff", "ab"], "bytes.npy.gz")')
    assert_same(np.load("scalar.npy"), np.float32(1.5))
    assert_same(np.load("empty.npy"), np.zeros([0, 3], np.float32))
    with gzip.open("bytes.npy.gz") as file:
        assert_same(np.load(file), np.array([b"\xff", b"ab"]))


def numpy_text_shards(run: Run) -> None:
    run('from_range(10) |> write("n.txt.gz", shards=3)')
    for shard in range(3):
        assert_same(np.loadtxt(f"n-{shard:05}-of-00003.txt.gz", np.int64), np.arange(shard, 10, 3))


def scipy_matrices(run: Run) -> None:
    import scipy.io
    import scipy.sparse

    run(f'let m = {SPARSE}; save(m, "m.npz"); save(m, "m.mtx"); save([[1, 2, 3], [4, 5, 6]], "dense.mtx")')
    assert_same(scipy.sparse.load_npz("m.npz").toarray(), MATRIX)
    assert_same(scipy.io.mmread("m.mtx").toarray(), MATRIX.astype(np.float64))
    assert_same(scipy.io.mmread("dense.mtx"), np.array([[1, 2, 3], [4, 5, 6]]))


def safetensors_record(run: Run) -> None:
    from safetensors.numpy import load_file

    run(f'save({EVERY_DTYPE}, "all.safetensors")')
    assert_every_dtype(load_file("all.safetensors"))


def pandas_tables(run: Run) -> None:
    import pandas as pd

    run(f'for name in ["a.csv", "a.tsv.gz", "a.jsonl"] {{ {ROWS} |> write(name) }}')
    assert_columns(pd.read_csv("a.csv"))
    assert_columns(pd.read_csv("a.tsv.gz", sep="\t"))
    assert_columns(pd.read_json("a.jsonl", lines=True, precise_float=True))


def pyarrow_tables(run: Run) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    run(f'for name in ["a.parquet", "a.csv.zst"] {{ {ROWS} |> write(name) }}; {NESTED} |> write("nested.parquet")')
    table = pyarrow.parquet.read_table("a.parquet")
    assert [str(kind) for kind in table.schema.types] == ["int64", "float", "bool", "string"], table.schema
    assert_columns(table.to_pydict())
    assert pyarrow.parquet.read_table("nested.parquet").to_pylist() == NESTED_ROWS
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    assert_columns(pyarrow.csv.read_csv("a.csv.zst", parse_options=options).to_pydict())


def json_nesting(run: Run) -> None:
    run(f'{NESTED} |> write("nested.jsonl")')
    assert [json.loads(line) for line in Path("nested.jsonl").read_text().splitlines()] == NESTED_ROWS


def tensorflow_examples(run: Run) -> None:
    import tensorflow as tf

    run(f'{ROWS} |> write("a.tfrecord.gz", shards=2)')
    shards = tf.data.Dataset.from_tensor_slices([f"a-{shard:05}-of-00002.tfrecord.gz" for shard in range(2)])
    records = shards.interleave(lambda path: tf.data.TFRecordDataset(path, "GZIP"), cycle_length=2)
    dtypes = {"id": tf.int64, "weight": tf.float32, "ripe": tf.int64, "name": tf.string}
    features = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in dtypes.items()}
    batch = tf.io.parse_example(records.batch(10).get_single_element(), features)
    found = {name: batch[name].numpy() for name in COLUMNS}
    assert_columns(found | {"ripe": found["ripe"] == 1, "name": [name.decode() for name in found["name"]]})


def tensorflow_sequences_and_strings(run: Run) -> None:
    import tensorflow as tf

    run('from_range(3) |> map(n => ({n: n}, {frames: reshape(range(2 * n), [n, 2])})) |> write("s.tfrecord")')
    context = {"n": tf.io.FixedLenFeature([], tf.int64)}
    sequence = {"frames": tf.io.FixedLenSequenceFeature([2], tf.int64)}
    parsed = [tf.io.parse_single_sequence_example(s, context, sequence) for s in tf.data.TFRecordDataset("s.tfrecord")]
    assert [int(found["n"]) for found, _ in parsed] == [0, 1, 2]
    for n, (_, found) in enumerate(parsed):
        assert_same(found["frames"].numpy(), np.arange(2 * n).reshape(n, 2))
    run(r'from_slices(["", "\xff\0"]) |> write("raw.tfrecord")')
    assert list(tf.data.TFRecordDataset("raw.tfrecord").as_numpy_iterator()) == [b"", b"\xff\0"]


CHECKS = [
    numpy_arrays,
    numpy_text_shards,
    scipy_matrices,
    safetensors_record,
    pandas_tables,
    pyarrow_tables,
    json_nesting,
    tensorflow_examples,
    tensorflow_sequences_and_strings,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tfp", type=Path, help="the program to test")
    tfp = parser.parse_args().tfp.resolve()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    def run(script: str) -> None:
        subprocess.run([tfp, "-e", script], check=True, stdout=subprocess.DEVNULL)

    failures = 0
    for check in CHECKS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                check(run)
                print(f"ok      {check.__name__}")
            except ModuleNotFoundError as missing:
                print(f"skipped {check.__name__}: {missing.name} is not installed")
            except Exception:
                print(f"FAILED  {check.__name__}\n{traceback.format_exc()}")
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
