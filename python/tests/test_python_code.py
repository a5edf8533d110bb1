"""What is known of Python code: the spec of its results, and whether it has changed since a state or a cache."""

import argparse
import datetime
import functools
import json
import operator
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tfpipe


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(n):
    return {"x": np.ones((2, n + 1), np.float32), "name": str(n)}


@pytest.mark.parametrize("source", ["from_range(9) |> map(f)", "from_range(9) |> shuffle |> map(n => f(n))"])
def test_the_first_calls_give_the_spec(source):
    assert tfpipe.eval(source, f=sample).spec == "{x: float32[?, ?], name: string[]}"
    for mistake, words in [("r.y", "no field `y`"), ("r.name * 2", "string"), ("r.x[0, 0, 0]", "rank 2")]:
        with pytest.raises(tfpipe.Error, match=words):
            tfpipe.eval(f"{source} |> filter(r => true) |> map(r => {mistake})", f=sample)


def test_later_results_may_differ_from_the_first():
    ds = tfpipe.eval("from_range(40) |> map(f) |> map(x => x * 2)", f=lambda n: int(n) if n < 30 else n + 0.25)
    assert list(ds)[29:31] == [58, 60.5]


def test_nothing_is_tried_for_no_reason(capsys):
    calls = []
    tfpipe.eval("from_range(9) |> map(f) |> batch(2)", f=lambda n: calls.append(n))
    tfpipe.eval("from_range(9) |> map(n => { print(n); f(n) }) |> map(x => x)", f=lambda n: calls.append(n))
    assert (calls, capsys.readouterr().out) == ([], "")
    once = iter(range(3))
    ds = tfpipe.eval("from_generator(g) |> map(f) |> map(x => x + 1)", g=lambda: once, f=abs)
    assert list(ds) == [1, 2, 3]


def test_a_stated_spec_is_checked_and_kept():
    f = tfpipe.wrap(lambda n: {"x": [0.5] * n}, spec="{x: float32[2]}")
    ds = tfpipe.eval("from_slices([2, 3]) |> map(n => f(n).x)", f=f)
    assert (ds.spec, next(iter(ds)).dtype) == ("float32[2]", np.float32)
    with pytest.raises(tfpipe.Error, match=r"gave float32\[3\], but its spec has float32\[2\]"):
        list(tfpipe.eval("from_slices([2, 3]) |> map(f)", f=f))
    with pytest.raises(tfpipe.Error, match="no field `y`"):
        tfpipe.eval("from_range(0) |> map(f) |> map(r => r.y)", f=f)
    with pytest.raises(tfpipe.Error, match=r"a scalar is `int64\[\]`"):
        tfpipe.eval("from_range(1) |> map(f)", f=tfpipe.wrap(abs, spec="int64"))


class Scale:
    """It counts its calls, and opens its table when it first needs that."""

    def __init__(self, by, unused=None):
        self.settings, self.unused = {"by": by}, unused
        self.calls, self.table = 0, None

    def __call__(self, x):
        self.calls += 1
        self.table = self.table or {"opened": time.time()}
        return x * self.settings["by"]


class Files:
    def __init__(self, by):
        Path("by.txt").write_text(str(by))

    def __len__(self):
        return 8

    def __getitem__(self, number):
        return number * int(Path("by.txt").read_text())


def by_helper(by):
    return eval("lambda x: helper(x)", {"helper": eval(f"lambda x: x * {by}")})


def state_of(code, value):
    next(elements := tfpipe.eval(code, f=value).iter(seed=0))
    return json.loads(json.dumps(elements.state_dict()))


def resumed(code, value, state, **options):
    elements = tfpipe.eval(code, f=value).iter()
    elements.load_state_dict(state, **options)
    return list(elements)


MAP = "from_range(8) |> map(f)"


@pytest.mark.parametrize(
    ("code", "make", "named"),
    [
        (MAP, Scale, "`f.settings.by`"),
        (MAP, lambda by: Scale(by).__call__, "`f.self.settings`"),
        (MAP, lambda by: tfpipe.in_processes(Scale, args=[by]), "`f.0`"),
        (MAP, lambda by: lambda x: x * by, "`f.by`"),
        (MAP, lambda by: (lambda table: lambda x: x * table[-1])(np.r_[np.ones(9999), by]), "`f.table`"),
        (MAP, lambda by: (lambda words: lambda x: x * words["z"])({**dict.fromkeys(range(999)), "z": by}), "`f.words`"),
        (MAP, lambda by: (lambda args: lambda x: x * args.by)(argparse.Namespace(by=by)), "`f.args.by`"),
        (MAP, by_helper, "`f.helper`"),
        ("from_slices(f)", Files, "the data in `f`"),
        ("from_slices(f) |> map((a, b) => a * b)", lambda by: [(n, by) for n in range(8)], "`f.0.1`"),
    ],
)
def test_a_state_notices_what_has_changed(code, make, named):
    state = state_of(code, make(2))
    assert resumed(code, make(2), state) == [2 * n for n in range(1, 8)]
    with pytest.raises(tfpipe.Error, match=f"{named}.* changed"):
        resumed(code, make(3), state)
    assert resumed(code, make(3), state, changed="python_values") == [3 * n for n in range(1, 8)]


def test_a_state_overlooks_what_the_code_changes_or_never_reads():
    scale = Scale(2, unused="rank 0")
    state = state_of(MAP, scale)
    assert resumed(MAP, scale, state) == resumed(MAP, Scale(2, unused="rank 1"), state) == [2 * n for n in range(1, 8)]


def test_a_key_stands_for_the_code_and_its_values():
    state = state_of(MAP, tfpipe.wrap(Scale(2), key="a"))
    assert resumed(MAP, tfpipe.wrap(lambda x: x, key="a"), state) == list(range(1, 8))
    with pytest.raises(tfpipe.Error, match="`f` has changed"):
        resumed(MAP, tfpipe.wrap(Scale(2), key="b"), state)
    cached = [list(tfpipe.eval(f'{MAP} |> cache("kept")', f=tfpipe.wrap(Scale(by), key="a"))) for by in (2, 3)]
    assert cached[0] == cached[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.datetime64("now").astype("int64"),
        lambda x: np.array("today", "datetime64[D]").astype("int64"),
        lambda x: np.array(["NOW"]).astype("M8[s]").astype("int64"),
        lambda x: datetime.date.today().day,
        lambda x: np.getbufsize(),
        lambda x: len(np.get_include()),
        lambda x: (lambda module: module.getbufsize())(np),
        lambda x: len(dir()),
        lambda x: hash("a"),
        lambda x: operator.attrgetter("real")(x),
        functools.partial(lambda read, x: read("a.npy"), np.load),
    ],
)
def test_a_cache_trusts_only_what_is_known_to_be_pure(function):
    with pytest.raises(tfpipe.Error, match="`key=`"):
        tfpipe.eval(f'{MAP} |> cache("kept")', f=function)


def test_a_cache_trusts_everyday_numpy():
    def function(x):
        window = np.lib.stride_tricks.sliding_window_view(np.arange(4, dtype=np.float32), 2)
        return np.linalg.norm(np.fft.rfft(np.pad(window, 1))) * 0 + np.clip(np.asarray(x), 0, 3) + len("now")

    assert list(tfpipe.eval(f'{MAP} |> cache("kept")', f=function)) == [3, 4, 5, 6, 6, 6, 6, 6]


@pytest.mark.parametrize("stage", ["skip(500)", "filter(r => r.n > 500)"])
def test_the_spec_is_known_though_the_first_elements_are_dropped(stage):
    assert tfpipe.eval(f"from_range(999) |> map(f) |> {stage}", f=lambda n: {"n": n}).spec == "{n: int64[]}"


def test_a_dataset_may_be_dropped_on_a_thread_that_then_ends():
    datasets = [tfpipe.eval("from_range(3) |> map(f)", f=lambda n: n)]
    thread = threading.Thread(target=datasets.clear)
    thread.start()
    thread.join()
    assert list(tfpipe.eval("from_range(3) |> map(f)", f=lambda n: n)) == [0, 1, 2]
