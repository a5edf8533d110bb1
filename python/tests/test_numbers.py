"""Everyday scripts give what NumPy gives in float64, or an error that names the fix."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfpipe

RANDOM = np.random.default_rng(0)
DATA = {
    "pixels": RANDOM.integers(0, 256, (4, 6, 6, 3), np.uint8),
    "samples": RANDOM.integers(-32768, 32768, 4000, np.int16),
    "stamps": np.sort(RANDOM.integers(1_700_000_000, 1_700_090_000, 50)),
    "ratings": RANDOM.integers(1, 6, (20, 8), np.int8),
    "prices": RANDOM.normal(1e6, 10, 100_000).astype(np.float32),
    "ids": RANDOM.integers(2**40, 2**41, 30),
}
pixels, samples, stamps, ratings, prices, ids = (array.astype(np.float64) for array in DATA.values())


def evaluate(code, **values):
    return tfpipe.eval(code, **{name: value for name, value in values.items() if name in code})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("(pixels / 255 - [0.48, 0.45, 0.4]) / 0.22", (pixels / 255 - [0.48, 0.45, 0.4]) / 0.22),
        ("pixels / 127.5 - 1", pixels / 127.5 - 1),
        ("reduce_mean(pixels, axis=[0, 1, 2])", pixels.mean((0, 1, 2))),
        ("reduce_std(pixels, axis=[1, 2])", pixels.std((1, 2))),
        ("sqrt(reduce_mean(square(samples / 32768)))", np.sqrt(np.mean((samples / 32768) ** 2))),
        ("samples[1:] - 0.97 * samples[:-1]", samples[1:] - 0.97 * samples[:-1]),
        ("(stamps - 1.7e9) / 3600", (stamps - 1.7e9) / 3600),
        ("stamps % 86400.0", stamps % 86400),
        ("stamps // 3600.0", stamps // 3600),
        ("stamps - reduce_mean(stamps)", stamps - stamps.mean()),
        ("sin(stamps)", np.sin(stamps)),
        ("ratings - reduce_mean(ratings, axis=1, keepdims=true)", ratings - ratings.mean(1, keepdims=True)),
        ("reduce_mean(cast(ratings > 3, int64))", (ratings > 3).mean()),
        ("[reduce_mean(prices), reduce_std(prices)]", [prices.mean(), prices.std()]),
        ("cumsum(prices)[-1]", prices.sum()),
        ("log1p(ids)", np.log1p(ids)),
        ("ids > 1.5e12", ids > 1.5e12),
    ],
)
def test_everyday_arithmetic(code, expected):
    np.testing.assert_allclose(evaluate(code, **DATA), expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(
    "code",
    [
        "(pixels[0] + pixels[1]) / 2",
        "abs(pixels[0] - pixels[1])",
        "reduce_sum(samples * samples)",
        "samples ** 2",
        "square(samples)",
        "-pixels",
        "cumsum(pixels, axis=1)",
        "reduce_prod(ratings)",
        "ratings @ transpose(ratings) @ ratings",
        "ids * ids",
        "segment_sum(pixels, [0, 0, 0, 1])",
        "bincount([0, 0, 0], weights=constant([100, 100, 100], uint8))",
        "scatter_nd([[0], [0]], pixels[:2], [1, 6, 6, 3])",
        "sparse.reduce_sum(sparse.from_dense(pixels))",
        "sparse.from_dense(pixels[0, 0]) @ transpose(pixels[0, 0])",
        "reduce_sum(ragged.stack([pixels[0], pixels[1, :2]]), axis=1)",
        "from_slices(pixels) |> map(x => sparse.reduce_sum(sparse.from_dense(x))) |> ignore_errors |> drain",
    ],
)
def test_overflow_is_an_error(code):
    with pytest.raises(tfpipe.Error, match=r"(?s)overflow.*cast"):
        evaluate(code, **DATA)


@pytest.mark.parametrize("rows", [[[1, 2], [3, 4]], [[1, 2], [3]]])
@pytest.mark.parametrize("change", ["x", "x + 1", "ones(shape(x))", "concat([[0], x], 0)"])
def test_the_kind_of_a_ragged_batch_follows_from_the_script(rows, change, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps({"x": row}) + "\n" for row in rows))
    tfpipe.eval("read_jsonl(path) |> write(other)", path=path, other=(other := tmp_path / "a.tfrecord"))
    for source in ("from_slices(rows)", "read_jsonl(path) |> map(r => r.x)", "read_examples(other) |> map(r => r.x)"):
        code = f"{source} |> map(x => {change}) |> ragged_batch(2) |> first"
        assert isinstance(evaluate(code, rows=rows, path=path, other=other), tfpipe.Ragged), source


def test_listed_paths_open_in_python(tmp_path):
    (tmp_path / "a.bin").write_text("x")
    (tmp_path / "run.tfp").write_text('param f\nlist_files("*.bin") |> map(f)')
    assert list(tfpipe.load(tmp_path / "run.tfp", f=os.path.exists)) == [True]


@pytest.mark.parametrize("cut", ["a.csv", "b.csv"])
def test_a_file_that_is_cut_during_a_pass(cut, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("n\n" + "1234567890\n" * 2_000_000)
    batches = tfpipe.eval('read_csv("*.csv") |> batch(100) |> ignore_errors').iter(threads=1)
    next(batches)
    os.truncate(cut, 15_000_005)
    with pytest.raises(tfpipe.Error, match="has changed"):
        list(batches)


def test_a_daemon_thread_ends_in_silence():
    code = """
import threading, time, tfpipe
elements = tfpipe.eval("counter() |> map(f)", f=lambda x: x)
threading.Thread(target=lambda: [0 for _ in elements], daemon=True).start()
time.sleep(0.2)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""
