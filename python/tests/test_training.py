"""Ranks, resuming, threads and signals."""

import itertools
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfpipe

AUGMENTED = "from_range(n) |> shuffle(7) |> map(x => x * 1000 + random.uniform([], 0, 1000, int64)) |> batch(2)"


def listed(elements):
    return [element.tolist() for element in elements]


@pytest.mark.parametrize("n", [0, 1, 5, 12, 23])
@pytest.mark.parametrize("code", [AUGMENTED, AUGMENTED + " |> filter(b => b[0] % 3 > 0)"])
def test_ranks_take_turns(code, n):
    ds = tfpipe.eval(code, n=n)
    whole = listed(ds.iter(seed=1))
    rounds = {"keep": whole, "drop": whole[: len(whole) // 3 * 3], "pad": (whole * 3)[: -(-len(whole) // 3) * 3]}
    for (remainder, expected), rank in itertools.product(rounds.items(), range(3)):
        assert listed(ds.iter(seed=1, epoch=0, rank=rank, world_size=3, remainder=remainder)) == expected[rank::3]


def test_a_rank_skips_the_work_of_others():
    calls = []
    ds = tfpipe.eval("from_range(48) |> shuffle |> map(f) |> batch(4)", f=lambda x: calls.append(int(x)) or x)
    assert sorted(sum(listed(ds.iter(seed=0, rank=1, world_size=4)), [])) == sorted(calls)


def test_ranks_need_a_seed_if_anything_is_random():
    for code in [
        AUGMENTED,
        "from_slices(random.uniform([n]))",
        "from_range(n) |> flat_map(x => from_range(x) |> shuffle)",
    ]:
        with pytest.raises(tfpipe.Error, match="no seed"):
            tfpipe.eval(code, n=4).iter(world_size=2)
    assert len(list(tfpipe.eval("set_seed(1); " + AUGMENTED, n=4).iter(world_size=2))) == 1
    with pytest.raises(ValueError, match="`rank` must be from 0 to 1"):
        tfpipe.eval("counter()").iter(rank=2, world_size=2)


@pytest.mark.parametrize(
    "ranks", [{}, {"seed": 4, "rank": 2, "world_size": 3, "remainder": "pad"}, {"seed": 4, "rank": 2, "world_size": 3}]
)
def test_a_state_resumes_at_every_position(ranks):
    elements, seen, states = tfpipe.eval(AUGMENTED, n=21).iter(epoch=2, **ranks), [], []
    states.append(json.dumps(elements.state_dict()))
    for element in elements:
        seen.append(element.tolist())
        states.append(json.dumps(elements.state_dict()))
    for position, state in enumerate([*states, json.dumps(elements.state_dict())]):
        resumed = tfpipe.eval(AUGMENTED, n=21).iter(**ranks)
        resumed.load_state_dict(json.loads(state))
        assert listed(resumed) == seen[position:]


def test_the_state_of_one_rank_serves_all():
    ds = tfpipe.eval(AUGMENTED, n=40)
    first, second = (ds.iter(seed=0, rank=rank, world_size=2) for rank in range(2))
    next(first)
    second.load_state_dict(first.state_dict())
    assert listed(second) == listed(ds.iter(seed=0, epoch=0))[3::2]


def test_a_state_resumes_on_other_ranks_and_for_a_longer_run():
    code = """from_range(500) |> filter(n => n % 7 > 0) |> map(n => fill([n % 5 + 1], n))
        |> pack(8) |> batch(2) |> take(steps)"""
    whole = [batch["tokens"].tolist() for batch in tfpipe.eval(code, steps=60)]
    seen, state = [], None
    for ranks, steps, total in [(8, 2, 40), (3, 8, 40), (1, 4, 60), (16, 1, 60)]:
        passes = [tfpipe.eval(code, steps=total).iter(seed=0, rank=r, world_size=ranks) for r in range(ranks)]
        for each in passes if state else []:
            each.load_state_dict(state)
        seen += [next(each)["tokens"].tolist() for _ in range(steps) for each in passes]
        state = passes[0].state_dict()
    assert seen == whole


def test_a_state_from_something_else_is_refused():
    code = "{a: from_range(n), b: from_range(n)}"
    state = tfpipe.eval(code, n=9)["a"].iter(seed=0).state_dict()
    for elements, changed in [
        (tfpipe.eval(code, n=8)["a"].iter(), "the parameter `n`"),
        (tfpipe.eval(code, n=9)["b"].iter(), "the choice among"),
        (tfpipe.eval(code, n=9)["a"].iter(seed=1), "the seed"),
    ]:
        with pytest.raises(tfpipe.Error, match=changed):
            elements.load_state_dict(state)
    for damaged in [{}, {**state, "tfpipe_state": 99}, {**state, "checkpoint": state["checkpoint"][:-8]}]:
        with pytest.raises(tfpipe.Error, match="cannot resume"):
            tfpipe.eval(code, n=9)["a"].iter().load_state_dict(damaged)


STORED = Path(__file__).parents[2] / "tests/stored/v1"


@pytest.mark.parametrize("line", (STORED / "states.jsonl").read_text().splitlines())
def test_a_state_of_version_1_still_loads(line, monkeypatch):
    monkeypatch.chdir(STORED)
    stored = json.loads(line)
    state = stored["state"]
    for _ in range(2):  # And so does one that is saved during the resumed epoch.
        elements = tfpipe.eval(stored["code"]).iter(**stored["iter"])
        elements.load_state_dict(state)
        state = elements.state_dict()
        assert listed(elements) == stored["rest"]


@pytest.mark.parametrize("line", (STORED.parent / "v2/states.jsonl").read_text().splitlines())
def test_a_state_of_version_2_over_missing_values_and_times_still_loads(line, monkeypatch):
    import pyarrow.parquet as pq

    monkeypatch.chdir(STORED.parent / "v2")
    stored = json.loads(line)
    params = {"table": pq.read_table("data/values.parquet")} if "table" in stored["code"] else {}
    dataset = tfpipe.eval(stored["code"], **params)
    elements = dataset.iter(**stored["iter"], to="python")
    elements.load_state_dict(stored["state"])
    rest = list(elements)
    assert [batch["id"] for batch in rest] == stored["ids"]
    assert rest == list(dataset.iter(**stored["iter"], epoch=0, to="python"))[3:]


@pytest.mark.parametrize("line", (STORED.parent / "v2/python_states.jsonl").read_text().splitlines())
def test_a_state_of_version_2_over_python_code_and_data_still_loads(line, tmp_path):
    stored = json.loads(line)
    make = runpy.run_path(str(STORED.parent / "v2/python_params.py"))[stored["param"]]
    if stored["param"] in ("function", "generator", "callable_object") and sys.version_info[:2] != (3, 11):
        pytest.skip("the state holds a digest of bytecode, which differs between versions of Python")
    dataset = tfpipe.eval(stored["code"], p=make(tmp_path))
    state = stored["state"]
    for _ in range(2):  # And so does one that is saved during the resumed epoch.
        elements = dataset.iter(**stored["iter"])
        elements.load_state_dict(state)
        state = elements.state_dict()
        assert listed(elements) == stored["rest"]


def test_elements_are_made_ahead_and_dropping_stops_that():
    ahead, stopped = threading.Event(), threading.Event()

    def slowly():
        try:
            for number in itertools.count():
                time.sleep(0.02)
                if number == 3:
                    ahead.set()
                yield number
        finally:
            stopped.set()

    elements = iter(tfpipe.eval("from_generator(g)", g=slowly))
    assert next(elements) == 0
    assert ahead.wait(60)
    del elements
    assert stopped.wait(60)


@pytest.mark.parametrize("work", ["tfpipe.eval('print(1); while true {}')", "list(tfpipe.eval(NEVER))"])
def test_ctrl_c_ends_a_wait(work):
    code = f"""if True:
        import signal, tfpipe
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        signal.alarm(60)
        NEVER = 'print(1); counter() |> filter(x => x < 0)'
        {work}"""
    with subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate()[1].endswith(b"KeyboardInterrupt\n")


def test_python_exits_cleanly_while_its_functions_are_being_called():
    code = """if True:
        import time, tfpipe
        def f(x):
            while x > 8:
                time.sleep(0.001)
            return x
        next(elements := tfpipe.eval("counter() |> map(f)", f=f).iter(threads=1))
        time.sleep(0.1)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60).returncode == 0


def test_a_dataset_survives_a_fork():
    ds = tfpipe.eval(AUGMENTED + " |> repeat", n=50)
    expected, running = listed(itertools.islice(ds.iter(epoch=0), 30)), ds.iter()
    next(running)
    if (child := os.fork()) == 0:
        os._exit(listed(itertools.islice(ds.iter(epoch=0), 30)) != expected)
    assert os.waitpid(child, 0)[1] == 0


def test_the_loops_after_a_resume_are_those_of_the_first_run():
    first, second = (tfpipe.eval(AUGMENTED, n=9) for _ in range(2))
    iter(second).load_state_dict(iter(first).state_dict())
    assert listed(second) == listed(first)


def test_threads_may_share_an_iterator():
    elements = iter(tfpipe.eval("from_range(300) |> map(f)", f=lambda x: time.sleep(0.0002) or x))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(sum(pool.map(listed, [elements] * 4), [])) == list(range(300))


def test_an_interrupt_while_a_block_is_in_hand_loses_nothing(monkeypatch):
    def interrupt(memory):
        monkeypatch.undo()
        raise KeyboardInterrupt

    elements = iter(tfpipe.eval("from_range(9000)"))
    monkeypatch.setattr("tfpipe._convert.dense", interrupt)
    with pytest.raises(KeyboardInterrupt):
        next(elements)
    assert listed(elements) == list(range(9000))
