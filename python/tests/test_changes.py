"""What changes under a run: files, arrays, the values that a function uses, and the memory that is left."""

import dataclasses
import functools
import json
import math
import os
import pickle
import re
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest

import tfpipe


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cache_follows_the_files_of_a_glob():
    code = 'read_lines("*.txt") |> cache("kept")'
    Path("a.txt").write_text("a")
    ds = tfpipe.eval(code)
    Path("b.txt").write_text("b")
    assert (list(ds), list(tfpipe.eval(code))) == (["a"], ["a", "b"])
    Path("a.txt").write_text("c")
    assert (list(ds), list(tfpipe.eval(code))) == (["c"], ["c", "b"])


@pytest.mark.parametrize("is_old", [False, True])
def test_a_state_is_of_the_files_as_they_were_read(is_old):
    Path("a.txt").write_text("a\nb\n")
    if is_old:
        os.utime("a.txt", (0, 0))
    ds = tfpipe.eval('read_lines("a.txt")')
    next(elements := ds.iter())
    Path("a.txt").write_text("c\nd\n")
    for resumed in (ds.iter(), tfpipe.eval('read_lines("a.txt")').iter()):
        with pytest.raises(tfpipe.Error, match=r"a\.txt has changed"):
            resumed.load_state_dict(elements.state_dict())


@pytest.mark.parametrize(
    "code",
    [
        'list_files(f"{root}/*.txt") |> shuffle(100) |> map(io.read_file)',
        "from_slices(paths) |> shuffle(100) |> map(io.read_file)",
        "read_lines(paths) |> shuffle(4)",
    ],
)
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_state_resumes_on_a_copy_of_its_data(code, is_absolute, tmp_path, monkeypatch):
    def copy_in(folder):
        (folder / "data").mkdir(parents=True)
        monkeypatch.chdir(folder)
        root = folder / "data" if is_absolute else Path("data")
        paths = [root / f"{number}.txt" for number in range(500)]
        for path in paths:
            path.write_text(path.stem)
        given = {"root": str(root)} if "root" in code else {"paths": list(map(str, paths))}
        return tfpipe.eval(code, **given).iter(seed=1)

    elements = copy_in(tmp_path / "old")
    next(elements)
    state = elements.state_dict()
    rest = list(elements)
    resumed = copy_in(tmp_path / "new")
    (tmp_path / "old").rename(tmp_path / "gone")
    resumed.load_state_dict(state)
    assert list(resumed) == rest


@dataclasses.dataclass
class Scale:
    factor: int

    def __call__(self, x):
        return self.apply(x)

    def apply(self, x):
        return x * self.factor


def by_global(factor):
    return eval("lambda x: helper(x)", {"helper": eval("lambda x: x * FACTOR", {"FACTOR": factor})})


def by_module(factor):
    settings = types.ModuleType("settings")
    settings.FACTOR = factor
    return lambda x: (lambda module: x * module.FACTOR)(settings)


def by_class(factor):
    class Settings:
        FACTOR = factor

    return lambda x: x * Settings.FACTOR


def by_callback(factor):
    class Encoder(json.JSONEncoder):
        def default(self, number):
            return int(number) * factor

    return lambda x: int(json.dumps(x, cls=Encoder))


def by_libraries(factor):
    table, digits = {"w": np.full(2, factor)}, re.compile(r"\d+")
    weight = functools.lru_cache(lambda name: np.mean(table[name]))
    return lambda x: int(digits.search(f"n{x}")[0]) * math.floor(weight("w"))


@pytest.mark.parametrize(
    "make",
    [
        lambda factor: lambda x: x * factor,
        lambda factor: functools.partial(np.multiply, factor),
        lambda factor: Scale(factor).apply,
        lambda factor: (lambda settings: lambda x: x * settings.factor)(types.SimpleNamespace(factor=factor)),
        Scale,
        by_global,
        by_module,
        by_class,
        by_callback,
        by_libraries,
    ],
)
def test_a_cache_follows_all_that_a_function_uses(make, capsys):
    code = 'from_range(3) |> map(x => { print("made"); f(x) }) |> cache("kept")'
    for factor, made in [(2, 3), (2, 0), (5, 3)]:
        assert list(tfpipe.eval(code, f=make(factor))) == [0, factor, 2 * factor]
        assert capsys.readouterr().out.count("made") == made


def test_a_cache_follows_a_function_between_passes():
    ds = tfpipe.eval('from_range(2) |> map(f) |> cache("kept")', f=(scale := Scale(2)))
    assert list(ds) == [0, 2]
    scale.factor = 3
    assert list(ds) == [0, 3]


LOCK = threading.Lock()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + len(os.environ.get("NO_SUCH_NAME", "")) + os.getpid() * 0,
        lambda x: x if x < 9 else open("a"),  # noqa: SIM115
        lambda x: x if x < 9 else np.load("a.npy"),
        lambda x: x if x < 9 else Path("a").read_text(),
        lambda x: x + np.random.randint(1),
        lambda x: x + LOCK.locked(),
    ],
)
def test_a_function_that_cannot_be_followed_needs_a_key(function, capsys):
    with pytest.raises(tfpipe.Error, match="`key=`"):
        tfpipe.eval('from_range(2) |> map(f) |> cache("kept")', f=function)
    code = 'from_range(2) |> map(x => { print("made"); f(x) }) |> cache("kept", key=key)'
    for key, made in [("a", 2), ("a", 0), ("b", 2)]:
        assert list(tfpipe.eval(code, f=function, key=key)) == [0, 1]
        assert capsys.readouterr().out.count("made") == made


def test_ignore_errors_drops_only_what_is_wrong_with_an_element():
    def failing(error):
        def function(x):
            if x == 1:
                raise error
            return x

        return tfpipe.eval("from_range(3) |> map(f) |> ignore_errors", f=function)

    with pytest.warns(tfpipe.ScriptWarning, match="dropped 1 element"):
        assert list(failing(OSError("cannot identify image file"))) == [0, 2]
    for error in (FileNotFoundError(2, "gone"), OSError(5, "bad disk"), MemoryError()):
        with pytest.raises(tfpipe.Error):
            list(failing(error))


def test_an_array_that_was_read_only_is_not_shared():
    x = np.arange(1_000_000)
    x.flags.writeable = False
    ds = tfpipe.eval("from_slices(x) |> take(2)", x=x)
    x.flags.writeable = True
    x[:] = 9
    assert list(ds) == [0, 1]


@pytest.mark.parametrize("new_rows", [10, 5000])
@pytest.mark.parametrize("source", ['load("x.npy")', "x"])
def test_a_large_file_that_is_saved_over_is_an_error(source, new_rows):
    np.save("x.npy", np.ones((5000, 1000), np.float32))
    ds = tfpipe.eval(f"param x; let _ = x; from_slices({source}) |> batch(10)", x=np.load("x.npy", mmap_mode="r"))
    copy = pickle.dumps(ds)
    assert next(running := iter(ds)).sum() == 10_000
    np.save("x.npy", np.zeros((new_rows, 1000), np.float32))
    for elements in (running, ds):
        with pytest.raises(tfpipe.Error, match="changed in place"):
            assert all(batch.sum() == 10_000 for batch in elements)
    assert source != "x" or next(iter(pickle.loads(copy))).sum() == 10_000


def test_a_small_file_that_is_saved_over_keeps_its_values():
    np.save("x.npy", np.ones(100_000))
    ds = tfpipe.eval('from_slices(load("x.npy")) |> batch(1000)')
    np.save("x.npy", np.zeros(3))
    assert sum(batch.sum() for batch in ds) == 100_000


@pytest.mark.parametrize(
    "work",
    [
        "tfpipe.eval('[1, 2, 3, 4] |> map(n => fill([100_000_000], cast(n, int32)))')",
        "list(tfpipe.eval('counter() |> map(n => fill([100_000], n)) |> ignore_errors |> shuffle(100_000)'))",
        "tfpipe.eval('var all = []; while true { all = [..all, fill([1_000_000], len(all))] }')",
    ],
)
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_running_out_of_memory_is_an_exception(work, limit):
    code = f"""if True:
        import numpy, resource, tfpipe
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.{limit}, (size + (1 << 30),) * 2)
        try:
            {work}
        except tfpipe.Error as error:
            print("memory" in str(error), tfpipe.eval("1 + 1"))"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "True 2\n"), done.stderr
