"""Ranks in processes of their own, which split a pipeline between them, and are slow, killed and resumed."""

import collections
import gzip
import json
import multiprocessing
import os
import random
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import tfpipe

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["numpy", "pytest", "tfpipe"])


class Folder:
    """A key-value store that is a file for each key."""

    def __init__(self, path, patience=60.0):
        self.path, self.patience = path, patience
        path.mkdir()

    def post(self, key, value):
        draft = self.path / f"draft-{threading.get_native_id()}"
        draft.write_bytes(value)
        draft.rename(self.path / key.replace("/", "-"))

    def read(self, keys):
        paths = [self.path / key.replace("/", "-") for key in keys]
        return [path.read_bytes() if path.exists() else None for path in paths]


def run_rank(code, rank, ranks, board, barrier, state, mishaps, options, log):
    """Logs each step's ids, and rank 0 its state too. The barrier is the all-reduce of a training step."""
    resuming = {name: options.pop(name) for name in ("skip", "changed") if name in options}
    with mock.patch("tfpipe._board.of_torch", return_value=(board, ranks)):
        batches = tfpipe.eval(code).iter(seed=1, epoch=0, rank=rank, world_size=ranks, threads=2, **options)
    if state:
        batches.load_state_dict(state, **resuming)
    with log.open("w", buffering=1) as file, warnings.catch_warnings(record=True) as warned:
        for step, batch in enumerate(batches):
            entry = {"ids": [] if batches.is_repeat else batch.tolist(), "records": batches.records()}
            entry["warnings"] = [str(warning.message) for warning in warned]
            print(json.dumps(entry | ({} if rank else {"state": batches.state_dict()})), file=file)
            if barrier:
                barrier.wait(60)
            if mishaps.get((rank, step)) == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if mishaps.get((rank, step)) == "sleeps":
                time.sleep(1)


@pytest.fixture
def job(tmp_path):
    def run(code, ranks, state=None, mishaps=None, in_step=True, patience=60.0, absent=(), **options):
        board = Folder(tmp_path / f"job-{len(list(tmp_path.glob('job-*')))}", patience)
        barrier = CONTEXT.Barrier(ranks) if in_step else None
        logs = {rank: board.path / f"{rank}.log" for rank in range(ranks) if rank not in absent}
        settings = (ranks, board, barrier, state, mishaps or {}, options)
        processes = [CONTEXT.Process(target=run_rank, args=(code, rank, *settings, logs[rank])) for rank in logs]
        for process in processes:
            process.start()
        for process in processes:
            process.join(120)
            process.kill()
            assert process.exitcode == 0 or (mishaps and process.exitcode == -signal.SIGKILL)
        return [[json.loads(line) for line in log.read_text().splitlines()] for log in logs.values()]

    return run


def ids_of(logs):
    return [[step["ids"] for step in log] for log in logs]


def all_ids(*jobs):
    return sorted(number for logs in jobs for log in logs for step in log for number in step["ids"])


def shards(folder, sizes, suffix=""):
    start = 0
    for number, size in enumerate(sizes):
        text = "".join(json.dumps({"id": n}) + "\n" for n in range(start, start + size)).encode()
        (folder / f"rows{chr(97 + number)}.jsonl{suffix}").write_bytes(gzip.compress(text) if suffix else text)
        start += size
    return f'read_jsonl("{folder}/rows*") |> map(r => r.id)'


STAGES = [
    "filter(n => n % 3 != 0)",
    "filter(n => n < 70)",
    "shuffle(20)",
    "shuffle",
    "repeat(2)",
    "map(n => n + 0 * (1 // (n % 7))) |> ignore_errors",
    "flat_map(n => from_tensors(n) |> repeat(n % 3))",
    "(d => partition(d, {a: 0.8, b: 0.2}).a)",
]
BATCHINGS = ["batch(4)", "batch(9)", "map(n => [n]) |> budget_batch(6, lookahead=10) |> map(b => b[:, 0])"]


@pytest.mark.filterwarnings("ignore::tfpipe.ScriptWarning")
@pytest.mark.parametrize("seed", range(12))
def test_a_killed_job_goes_on_with_any_ranks(seed, job, tmp_path):
    choose = random.Random(seed)
    sizes = [200] + [choose.choice([0, 1, 15, 150]) for _ in range(choose.choice([0, 1, 6]))]
    stages = [*choose.sample(STAGES, choose.randint(1, 3)), choose.choice(BATCHINGS)]
    code = " |> ".join([shards(tmp_path, sizes, choose.choice(["", ".gz"])), *stages])
    ranks, others = choose.sample([2, 3, 5], 2)
    whole = job(code, ranks)
    assert len(set(map(len, whole))) == 1
    assert all_ids(whole) == sorted(number for batch in tfpipe.eval(code) for number in batch.tolist())

    last = choose.randrange(len(whole[0]))
    before = job(code, ranks, mishaps={(rank, last): "dies" for rank in range(ranks)})
    state = before[0][-1]["state"]
    after = job(code, ranks, state)
    assert [a + b for a, b in zip(ids_of(before), ids_of(after), strict=True)] == ids_of(whole)
    elsewhere = job(code, choose.choice([others, others, 1]), state)
    assert len(set(map(len, elsewhere))) == 1
    assert all_ids(before, elsewhere) == all_ids(whole)


@pytest.mark.parametrize("mishap", ["sleeps", "dies"])
def test_the_others_go_on_without_a_rank(mishap, job, tmp_path):
    code = shards(tmp_path, [900, 20, 500]) + " |> filter(n => n % 3 != 0) |> shuffle(30) |> batch(4)"
    expected = ids_of(job(code, 3))
    logs = job(code, 3, mishaps={(1, 2): mishap}, in_step=False, patience=0.2)
    assert ids_of(logs) == [expected[0], expected[1][: 3 if mishap == "dies" else None], expected[2]]
    if mishap == "dies":
        assert "has been silent" in logs[0][-1]["warnings"][0]


def test_one_rank_may_look_alone(job, tmp_path):
    code = shards(tmp_path, [40, 60]) + " |> shuffle(30) |> batch(4)"
    assert ids_of(job(code, 3, in_step=False, patience=0.1, absent=[0, 2])) == ids_of(job(code, 3))[1:2]


def test_lent_rows_still_name_their_records(job, tmp_path):
    code = shards(tmp_path, [100]) + " |> filter(n => n % 5 > 1) |> batch(7)"
    for step in (step for log in job(code, 3) for step in log):
        assert step["records"] == [f"{tmp_path}/rowsa.jsonl, line {number + 1}" for number in step["ids"]]


def test_the_global_order_can_be_asked_for(job, tmp_path):
    code = shards(tmp_path, [40, 60]) + " |> shuffle(30) |> batch(4)"
    apart = [tfpipe.eval(code).iter(seed=1, rank=rank, world_size=3) for rank in range(3)]
    expected = [[batch.tolist() for batch in batches] for batches in apart]
    assert ids_of(job(code, 3, global_order=True)) == expected != ids_of(job(code, 3))


def test_a_state_in_the_global_order_goes_on_in_it(job, tmp_path):
    code = shards(tmp_path, [40, 60]) + " |> shuffle(30) |> batch(4)"
    whole = job(code, 3, global_order=True)
    assert ids_of(job(code, 3, whole[0][2]["state"])) == [own[3:] for own in ids_of(whole)]


def test_each_rank_skips_its_own_steps(job, tmp_path):
    code = shards(tmp_path, [40, 90]) + " |> shuffle(30) |> batch(4)"
    whole = job(code, 3)
    assert ids_of(job(code, 3, whole[0][1]["state"], skip=5)) == [own[7:] for own in ids_of(whole)]


def test_half_the_ranks_go_on_with_twice_the_batch_and_other_weights(job, tmp_path):
    rows = shards(tmp_path, [150, 90, 160])
    code = f"let d = {rows}; sample_from_datasets([filter(d, n => n % 2 == 0), filter(d, n => n % 2 == 1)], %s)"
    code = code.replace("% ", "%% ") + " |> shuffle(6) |> batch(%d)"
    before = [log[:8] for log in job(code % ([1, 1], 3), 4)]
    after = job(code % ([1, 30], 6), 2, before[0][-1]["state"], changed=["weights", "batch_size"])
    assert all_ids(before, after) == list(range(400))
    assert sum(number % 2 for number in all_ids([log[6:10] for log in after])) > 38
    assert ids_of(job(code % ([1, 30], 6), 2, after[0][2]["state"])) == [own[3:] for own in ids_of(after)]


def test_each_element_is_made_by_one_rank(tmp_path):
    board = Folder(tmp_path / "board")
    dataset = tfpipe.eval("from_range(600) |> shuffle |> map(f) |> filter(n => n % 7 < 5) |> batch(8)", f=counted)
    CALLS.clear()  # Loading the script has tried the function on a few elements.
    with mock.patch("tfpipe._board.of_torch", return_value=(board, 4)):
        passes = [dataset.iter(seed=0, epoch=0, rank=rank, world_size=4) for rank in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(len(batch) for batches in pool.map(list, passes) for batch in batches) == 430
    assert collections.Counter(range(600)) == CALLS


CALLS = collections.Counter()


def counted(number):
    CALLS[int(number)] += 1
    return number
