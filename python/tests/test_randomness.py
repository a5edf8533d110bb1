"""Python code that draws is seeded by its element, and leaves the program's own generators alone."""

import json
import random
import threading
import time
from random import random as uniform

import numpy as np
import pytest

import tfpipe


class Holder:
    """It has generators of its own, deep inside, as albumentations' transforms do."""

    def __init__(self):
        self.steps = [{"numpy": np.random.default_rng(), "old": np.random.RandomState(), "python": random.Random()}]

    def __call__(self, x):
        return sum(generator.random() for generator in self.steps[0].values()) / 3


def imports_as_it_runs(x):
    import random as module

    return module.gauss(0.5, 0.2)


DRAWS = {
    "random": lambda: lambda x: random.random(),
    "imported name": lambda: lambda x: uniform(),
    "numpy": lambda: lambda x: np.random.normal(0.5, 0.2),
    "late import": lambda: imports_as_it_runs,
    "held": Holder,
    "offered seed": lambda: lambda x: np.random.default_rng(tfpipe.element_seed()).random(),
    "in processes": lambda: tfpipe.in_processes(lambda x: random.random(), workers=2),
    "held in processes": lambda: tfpipe.in_processes(Holder, workers=2),
}
SCRIPTS = ["from_range(300) |> map(f)", "from_range(300) |> shuffle(9) |> map(n => f(n) + 0)"]
pytestmark = pytest.mark.filterwarnings("error::tfpipe.ScriptWarning")


@pytest.mark.parametrize("code", SCRIPTS)
@pytest.mark.parametrize("make", DRAWS.values(), ids=DRAWS)
def test_draws_follow_the_seed_the_epoch_and_the_element(make, code):
    ds = tfpipe.eval(code, f=make())
    first = list(ds.iter(seed=1, epoch=0))
    assert len(set(first)) == 300
    assert list(tfpipe.eval(code, f=make()).iter(seed=1, epoch=0, threads=1)) == first
    assert not set(first) & {*ds.iter(seed=1, epoch=1), *ds.iter(seed=2, epoch=0)}
    assert list(ds.iter(seed=1, epoch=0, rank=1, world_size=3)) == first[1::3]

    elements = ds.iter(seed=1, epoch=0)
    head = [next(elements) for _ in range(40)]
    resumed = tfpipe.eval(code, f=make()).iter()
    resumed.load_state_dict(json.loads(json.dumps(elements.state_dict())))
    assert head + list(resumed) == first


def test_each_call_stage_and_generator_draws_for_itself():
    code = "from_range(50) |> map(n => (f(n), f(n))) |> map(t => (t.0, t.1, f(0)))"
    rows = np.array(list(tfpipe.eval(code, f=lambda n: [random.random(), np.random.random()])))
    assert len(np.unique(rows)) == 300


def test_the_programs_own_draws_are_undisturbed():
    def step():
        time.sleep(0.0005)
        return random.random(), np.random.random()

    def slow_draw(x):
        time.sleep(0.0005)
        return random.random() + np.random.random()

    def train(batches):
        random.seed(5)
        np.random.seed(5)
        return [(step(), batch) for batch in batches()]

    ds = tfpipe.eval("from_range(200) |> map(f) |> batch(2)", f=slow_draw)
    expected = [batch.tolist() for batch in ds.iter(seed=0, epoch=0)]
    assert train(lambda: (batch.tolist() for batch in ds.iter(seed=0, epoch=0, threads=4))) == train(lambda: expected)


def test_the_scripts_own_draws_do_not_depend_on_python_code():
    code = "from_range(20) |> map(%s) |> shuffle |> map(n => n + random.uniform([], maxval=1000, dtype=int64) * 100)"
    hosted = tfpipe.eval(code % "f", f=lambda n: n + random.randrange(1))
    assert list(hosted.iter(seed=3)) == list(tfpipe.eval(code % "n => n").iter(seed=3))


@pytest.mark.parametrize("seed", [0, None])
def test_ranks_agree_on_a_random_filter(seed):
    def own(rank):
        ds = tfpipe.eval("from_range(1000) |> filter(f)", f=lambda x: random.random() < 0.5)
        return list(ds.iter(seed=seed, rank=rank, world_size=4, remainder="keep"))

    ranks = [own(rank) for rank in range(4)]
    rows = sum(ranks, [])
    assert 400 < len(rows) == len(set(rows)) < 600
    assert len(ranks[0]) - len(ranks[3]) in (0, 1)


def test_code_that_the_seed_does_not_decide_is_refused_where_rows_depend_on_it():
    with pytest.warns(tfpipe.ScriptWarning, match="element_seed"):
        ds = tfpipe.eval("from_range(99) |> filter(f)", f=lambda x: np.random.default_rng().random() < 0.9)
    next(elements := iter(ds))
    with pytest.raises(tfpipe.Error, match="lose and repeat"):
        iter(ds).load_state_dict(elements.state_dict())
    with pytest.raises(tfpipe.Error, match="lose and repeat"):
        next(ds.iter(seed=0, world_size=2))

    with pytest.warns(tfpipe.ScriptWarning, match="won't give the same values"):
        ds = tfpipe.eval("from_range(4) |> map(f)", f=lambda x: x + random.SystemRandom().random())
    assert [int(x) for x in ds.iter(seed=0, world_size=2)] == [0, 2]


def test_the_lints_see_pythons_draws():
    code = "let d = from_range(99); {train: filter(d, f), val: filter(d, x => not f(x))}"
    with pytest.raises(tfpipe.Error, match="leaky_split"):
        tfpipe.eval(code, f=lambda x: random.random() < 0.8)
    assert len(list(tfpipe.eval(code, f=lambda x: random.Random(int(x)).random() < 2)["train"])) == 99
    with pytest.raises(tfpipe.Error, match="can't be random"):
        tfpipe.eval("partition(from_range(9), {a: 0.5, b: 0.5}, key=f).a", f=lambda x: random.randrange(99))


def test_a_generator_has_one_stream_which_it_may_seed_itself():
    def shuffled():
        yield from random.sample(range(50), 50)

    def seeded():
        np.random.seed(7)
        for _ in range(5):
            yield np.random.random()

    ds = tfpipe.eval("from_generator(g)", g=shuffled)
    assert sorted(n for rank in range(2) for n in ds.iter(rank=rank, world_size=2)) == list(range(50))
    assert list(ds.iter(seed=0, epoch=0)) == list(ds.iter(seed=0, epoch=0)) != list(ds.iter(seed=0, epoch=1))
    assert list(tfpipe.eval("from_generator(g)", g=seeded)) == list(np.random.RandomState(7).random(5))


def test_a_function_may_run_a_pipeline_that_draws():
    inner = tfpipe.eval("from_range(3) |> map(f)", f=lambda n: random.random())
    outer = tfpipe.eval("from_range(30) |> map(f)", f=lambda n: sum(inner.iter(seed=0, epoch=0)) + random.random())
    assert list(outer.iter(seed=0, epoch=0, threads=3)) == list(outer.iter(seed=0, epoch=0, threads=1))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tfpipe.wrap(lambda n: f(n or random), draws=False)])
def test_code_that_draws_nothing_runs_while_the_program_does(wrap):
    reached = threading.Event()

    def note(n):
        if isinstance(n, np.integer) and n == 3:
            reached.set()
        time.sleep(0.05)
        return 0

    next(elements := iter(tfpipe.eval("from_range(9) |> map(f)", f=wrap(note))))
    assert reached.wait(30)
    assert len(list(elements)) == 8


def test_there_is_no_seed_outside_a_call():
    with pytest.raises(RuntimeError, match="a script is calling"):
        tfpipe.element_seed()


@pytest.mark.filterwarnings("default::tfpipe.ScriptWarning")
def test_a_background_thread_is_warned_unless_the_code_is_in_workers(recwarn):
    def draw(x):
        return random.random()

    for function, count in [(tfpipe.in_processes(draw), 0), (lambda x: x, 0), (draw, 1)]:
        thread = threading.Thread(target=list, args=[tfpipe.eval("from_range(9) |> map(f)", f=function)])
        thread.start()
        thread.join()
        assert sum("background thread" in str(warning.message) for warning in recwarn) == count
