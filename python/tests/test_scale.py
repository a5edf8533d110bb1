"""A long run on many ranks: its memory and states stay small, and its elements can be traced to their records."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfpipe
from tfpipe import _threads

pytestmark = pytest.mark.filterwarnings("ignore:this shuffle")

STAGES = [
    "shuffle(7)",
    "shuffle",
    "shuffle(5) |> repeat(2) |> shuffle(9)",
    "filter(n => n % 3 != 0) |> shuffle(4)",
    "batch(4) |> shuffle(3) |> unbatch",
    "cache |> shuffle",
]


@pytest.fixture
def numbers(tmp_path, monkeypatch):
    """The number 100 * f + n is on line n of file f."""
    monkeypatch.chdir(tmp_path)
    for file in range(3):
        (tmp_path / f"{file}.txt").write_text("".join(f"{100 * file + line}\n" for line in range(1, 21)))
    return 'read_lines("*.txt") |> map(s => strings.to_number(s, int64))'


def place_of(number):
    return f"{number // 100}.txt, line {number % 100}"


@pytest.mark.parametrize("stages", STAGES)
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_step_names_its_records_also_after_a_resume(numbers, stages, ranks):
    ds = tfpipe.eval(f"{numbers} |> {stages} |> batch(3)")
    batches = ds.iter(seed=0, rank=ranks - 1, world_size=ranks)
    next(batches)
    resumed = ds.iter(seed=0, rank=ranks - 1, world_size=ranks)
    resumed.load_state_dict(batches.state_dict())
    for iterator in (batches, resumed):
        named = [(iterator.records(), list(map(place_of, batch))) for batch in iterator]
        assert len(named) > 2
        assert all(found == expected for found, expected in named)


def test_a_packed_row_names_each_of_its_documents(numbers):
    rows = tfpipe.eval(f"{numbers} |> shuffle(8) |> map(n => [n, n, n]) |> pack(9) |> map(r => r.tokens)").iter(seed=0)
    named = [(rows.records(), list(map(place_of, row[::3]))) for row in rows]
    assert len(named) == 20
    assert all(found == expected for found, expected in named)


@pytest.mark.parametrize("stages", [*STAGES, "shuffle(8) |> map(n => [n, n]) |> pack(2) |> map(r => r.tokens[0])"])
def test_an_error_names_its_record(numbers, stages):
    with pytest.raises(tfpipe.Error, match=re.escape(place_of(113))):
        list(tfpipe.eval(f"{numbers} |> {stages} |> map(n => 1 // (n - 113))").iter(seed=0))


@pytest.mark.parametrize("shuffle", ["shuffle", "shuffle(4000)"])
def test_a_state_holds_none_of_the_shuffled_rows(shuffle, tmp_path):
    values = np.random.default_rng(0).random(8000 * 64, dtype=np.float32)
    pq.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(values, 64)}), tmp_path / "a.parquet")
    ds = tfpipe.eval(f"read_parquet(path) |> {shuffle} |> batch(100)", path=tmp_path / "a.parquet")
    batches = ds.iter(seed=0)
    for _ in range(15):
        next(batches)
    state = batches.state_dict()
    assert len(json.dumps(state)) < 5000
    resumed = ds.iter()
    resumed.load_state_dict(state)
    assert np.array_equal(next(resumed)["x"], next(batches)["x"])


def peak_megabytes(code, steps, **options):
    """How far the peak memory of a new process rises while it takes so many steps."""
    script = f"""if True:
        import itertools, re, tfpipe
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
        batches = tfpipe.eval({code!r}).iter(seed=0, threads=2, **{options!r})
        before = peak()
        assert sum(1 for _ in itertools.islice(batches, {steps})) == {steps}
        print(peak() - before)"""
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_memory_of_a_rank_does_not_grow_with_their_number():
    code = "from_range(9000) |> map(i => fill([200_000], cast(i % 9, uint8))) |> ignore_errors |> batch(8)"
    # One round of 256 ranks is 400 MB.
    assert peak_megabytes(code, 2, world_size=256) < peak_megabytes(code, 2, world_size=2) + 100


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_shuffle_takes_little_more_than_its_buffer():
    code = "from_range(4000) |> map(i => fill([200_000], cast(i % 9, uint8))) |> shuffle({}) |> batch(8)"
    assert peak_megabytes(code.format(1000), 500) < peak_megabytes(code.format(1), 500) + 1.6 * 200


@pytest.mark.parametrize("launcher", _threads.RANKS_ON_THIS_MACHINE)
def test_the_ranks_of_a_machine_share_its_cores(launcher, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setenv(launcher, "8")
    for allowed in (64, 8):  # The launcher may have bound each rank to its own cores.
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, allowed=allowed: range(allowed), raising=False)
        monkeypatch.setattr(_threads._native, "cores", lambda allowed=allowed: allowed)
        assert _threads.default_threads() == 8
