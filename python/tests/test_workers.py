"""`in_processes`: functions, classes and data sets in worker processes."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tfpipe


def is_alive(process):
    status = Path(f"/proc/{process}/status")
    try:
        return "zombie" not in status.read_text()
    except OSError:
        return False


def all_end(processes):
    deadline = time.monotonic() + 20
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_alive, processes))


def everything(image, name):
    image += 1
    return {"image": image[::-1], "name": name.upper(), "none": None, "list": [1.5, 2.5], "raw": name.encode()}


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.parametrize("call", ["f", "(x, name) => f(x, name=name)"])
def test_results_are_those_of_this_process(start_method, call):
    code = f'from_range(40) |> map(n => (fill([n * 20 + 1, 300], n), f"n{{n}}")) |> map({call})'
    spread = tfpipe.eval(code, f=tfpipe.in_processes(everything, workers=2, start_method=start_method))
    np.testing.assert_equal(list(spread), list(tfpipe.eval(code, f=everything)))


def test_a_buffer_may_be_used_again():
    buffer = np.zeros(5000)

    def fill(n):
        buffer[:] = n
        return buffer

    for function in (fill, tfpipe.in_processes(fill)):
        assert [row[-1] for row in tfpipe.eval("from_range(200) |> map(f)", f=function).iter(threads=1)] == [
            *range(200)
        ]


class Model:
    def __init__(self, scale, log):
        self.weight = scale + np.random.random()
        with open(log, "a") as file:
            print(os.getpid(), file=file)

    def __call__(self, x):
        time.sleep(0.002)
        return os.getpid(), x * self.weight


@pytest.mark.filterwarnings("ignore:Python code here is random")
def test_a_class_is_built_once_and_alike_in_each_worker(tmp_path):
    model = tfpipe.in_processes(Model, args=[2], kwargs={"log": tmp_path / "log"}, workers=3)
    ds = tfpipe.eval("from_range(1) |> repeat(200) |> map(n => n + 1) |> map(f)", f=model)
    processes, results = zip(*ds, *ds, strict=True)
    assert sorted(set(processes)) == sorted(map(int, (tmp_path / "log").read_text().split()))
    assert (len(set(processes)), len(set(results))) == (3, 1)
    assert os.getpid() not in processes
    del ds
    gc.collect()
    assert all_end(set(processes))


class Numbers:
    def __init__(self, length=50):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, number):
        return number, os.getpid()


@pytest.mark.parametrize("source", [Numbers, Numbers()])
def test_a_data_set(source):
    ds = tfpipe.eval("from_slices(d) |> shuffle", d=tfpipe.in_processes(source))
    for copy in (ds, pickle.loads(pickle.dumps(ds))):
        numbers, processes = zip(*copy, strict=True)
        assert sorted(numbers) == list(range(50))
        assert os.getpid() not in processes


class Picky(ValueError):
    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")


@pytest.mark.parametrize("error", [KeyError("k"), Picky(1, 2)])
def test_an_exception_is_of_its_element(error):
    def fail_at_7(n):
        if n == 7:
            raise error
        return n

    with pytest.raises(tfpipe.Error, match="in element 7") as caught:
        list(tfpipe.eval("from_range(20) |> map(f)", f=tfpipe.in_processes(fail_at_7)))
    assert "fail_at_7" in caught.value.__cause__.__notes__[0]
    with pytest.warns(tfpipe.ScriptWarning, match="dropped 1 element"):
        assert (
            len(list(tfpipe.eval("from_range(20) |> map(f) |> ignore_errors", f=tfpipe.in_processes(fail_at_7)))) == 19
        )


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "died on 70: .*memory"),
        (lambda: ctypes.string_at(0), "(?s)died on 70: .*Segmentation.*in string_at"),
        (lambda: sys.exit(3), "died on 70: it exited with code 3"),
        (lambda: time.sleep(600), "(?s)hangs: a call on 70 .*test_workers.py.*timeout="),
    ],
)
def test_a_worker_that_dies_or_hangs_is_an_error_and_the_next_pass_has_new_ones(mishap, words, tmp_path):
    def once(n):
        if n == 70 and not (tmp_path / "done").exists():
            mishap()
        return n

    spread = tfpipe.in_processes(once, timeout=2 if "hangs" in words else None)
    ds = tfpipe.eval("from_range(100) |> map(f) |> ignore_errors", f=spread)
    with pytest.raises(tfpipe.Error, match=words):
        list(ds)
    (tmp_path / "done").touch()
    assert list(ds) == list(range(100))


def test_a_class_that_cannot_be_built_is_no_bad_element():
    with pytest.raises(tfpipe.Error, match="(?s)could not build its class.*missing 2 required"):
        list(tfpipe.eval("from_range(3) |> map(f) |> ignore_errors", f=tfpipe.in_processes(Model)))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(ending):
    code = """if True:
        import os, tfpipe
        def stuck(n):
            os.write(1, b"%d\\n" % os.getpid())
            return 10 ** 10 ** 10 if n else 0  # It holds the GIL.
        list(tfpipe.eval("from_range(999) |> map(f)", f=tfpipe.in_processes(stuck, workers=2)))"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        parent.send_signal(ending)
        assert parent.wait(60) != 0
    assert all_end(workers)


def test_wrong_arguments():
    with pytest.raises(TypeError, match="expected a function"):
        tfpipe.in_processes(3)
    with pytest.raises(ValueError, match="`workers`"):
        tfpipe.in_processes(abs, workers=0)
    with pytest.raises(TypeError, match="functools.partial"):
        tfpipe.in_processes(abs, args=[1])
    with pytest.raises(tfpipe.Error, match="generator can't run"):
        list(tfpipe.eval("from_generator(g)", g=tfpipe.in_processes(lambda: range(3))))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_while_threads_call_python_leaves_the_child_able_to():
    busy = tfpipe.eval("from_range(1_000_000_000) |> map(f) |> filter(x => x < 0)", f=abs)
    elements = busy.iter(threads=4)
    elements.state_dict()  # It starts the pass.
    for _ in range(30):
        child = multiprocessing.get_context("fork").Process(target=lambda: tfpipe.eval("f(-1)", f=abs), daemon=True)
        child.start()
        child.join(20)
        assert child.exitcode == 0
    elements.close()
