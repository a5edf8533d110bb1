"""Scripts, their parameters and their results."""

import functools
import pickle
import subprocess
import sys
import types

import numpy as np
import pytest
import scipy.sparse

import tfpipe


def test_the_headline_pipeline():
    x = np.arange(300, dtype=np.float32).reshape(100, 3)
    ds = tfpipe.eval("from_slices(x) |> shuffle(100) |> batch(32)", x=x)
    assert (len(ds), ds.spec) == (4, "float32[?, 3]")
    assert repr(ds) == "<tfpipe.Dataset of float32[?, 3], 4 elements>"
    first, second = np.concatenate(list(ds)), np.concatenate(list(ds))
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first[first[:, 0].argsort()], x)
    np.testing.assert_array_equal(np.concatenate(list(ds.iter(epoch=1))), second)


def test_a_file_takes_only_its_declared_params(tmp_path, monkeypatch):
    (tmp_path / "script").mkdir()
    (tmp_path / "script/own.txt").write_text("own")
    (tmp_path / "given.txt").write_text("given")
    (tmp_path / "script/a.tfp").write_text('param path\nparam seed = 1\n(read_lines(["own.txt", path]), seed)')
    monkeypatch.chdir(tmp_path)
    ds, seed = tfpipe.load("script/a.tfp", path="given.txt", seed=5)
    with pytest.raises(tfpipe.Error, match="did you mean `seed`"):
        tfpipe.load("script/a.tfp", path="given.txt", seeds=5)
    monkeypatch.chdir("/")
    assert (list(ds), seed) == (["own", "given"], 5)


def test_a_keyword_that_eval_does_not_use_is_refused():
    with pytest.raises(tfpipe.Error, match="no `param y`"):
        tfpipe.eval("x", x=1, y=2)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", ">i4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3,), (40, 5)])
def test_arrays_go_in_and_come_out(dtype, shape):
    x = (np.arange(np.prod(shape)).reshape(shape) % 7).astype(dtype).T
    back = tfpipe.eval("x", x=x)
    assert (back.dtype.name, back.shape) == (x.dtype.name, x.shape)
    np.testing.assert_array_equal(back, x)


def test_results_keep_their_structure():
    result = tfpipe.eval("{train: from_range(2), n: 3, words: constant(words), pair: (1.5, none)}", words=["é", "b\0"])
    assert list(result["train"]) == [0, 1]
    assert (result["n"], result["words"].tolist(), result["pair"]) == (3, ["é", "b\0"], (1.5, None))
    assert float(tfpipe.eval("cast(1.5, bfloat16)")) == 1.5


def test_sparse_and_ragged_values():
    matrix = scipy.sparse.random(7, 5, density=0.4, format="csr", random_state=0)
    batches = tfpipe.eval("from_slices(m) |> batch(4)", m=matrix)
    assert (scipy.sparse.vstack([batch.to_scipy() for batch in batches]) != matrix).nnz == 0
    (rows,) = tfpipe.eval("from_range(3) |> map(n => range(n)) |> ragged_batch(3)")
    assert (rows.values.tolist(), rows.row_splits.tolist()) == ([0, 0, 1], [0, 0, 1, 3])
    assert tfpipe.eval("r + 1", r=rows).to_list() == [[], [1], [1, 2]]
    with pytest.raises(tfpipe.Error, match="in the parameter `s`"):
        tfpipe.eval("s", s=tfpipe.Sparse([[9]], [1.0], (3,)))


@pytest.mark.parametrize(
    "value",
    [{1}, np.array([1, "a"], object), np.zeros(2, "m8[M]"), np.zeros(2, complex)],
)
def test_a_value_that_would_be_misread_is_refused(value):
    with pytest.raises((TypeError, tfpipe.Error), match="parameter `x`"):
        tfpipe.eval("x", x=value)


@pytest.mark.parametrize(
    "stages", ["", "|> batch(50)", "|> map(r => r + 0) |> batch(50) |> cache", "|> take(1) |> repeat(3)"]
)
def test_elements_may_be_kept_and_written_to(stages):
    x = np.ones((200, 2000), np.float32)
    ds = tfpipe.eval(f"from_slices(x) {stages} |> map(r => (r, r))", x=x)
    x[:] = 7
    for _ in range(2):
        for pair in list(ds):
            for array in pair:
                assert (array == 1).all()
                array[:] = 0


def test_errors_carry_the_diagnostic():
    with pytest.raises(tfpipe.Error, match=r"(?s)<script>:1:18.*did you mean `batch`"):
        tfpipe.eval("from_range(3) |> bacth(2)")
    elements = iter(tfpipe.eval("from_slices([1, 0]) |> map(x => 1 // x)"))
    assert next(elements) == 1
    with pytest.raises(tfpipe.Error, match="in element 1"):
        next(elements)
    with pytest.raises(TypeError, match="endless"):
        len(tfpipe.eval("counter()"))


def test_prints_and_warnings_reach_python(capsys):
    with pytest.warns(tfpipe.ScriptWarning, match="blends epochs"):
        tfpipe.eval("print(1); from_range(3) |> repeat(2) |> shuffle(6)")
    with pytest.warns(tfpipe.ScriptWarning, match="ignore_errors"):
        assert list(tfpipe.eval("from_range(2) |> map(x => 1 // x) |> ignore_errors")) == [1]
    assert capsys.readouterr().out == "1\n"


def test_a_script_calls_python():
    def weigh(x, y, by=1):
        return {"w": np.full(2, x * y * by, np.float32)}

    ds = tfpipe.eval(
        "zip(from_range(3), from_range(3)) |> map(f) |> map(r => r.w + f(1, 1, by=5).w) |> batch(3)", f=weigh
    )
    assert next(iter(ds)).tolist() == [[5, 5], [6, 6], [9, 9]]


def test_a_python_exception_is_the_cause():
    with pytest.raises(tfpipe.Error, match=r"(?s)ZeroDivisionError.*in element 2") as caught:
        list(tfpipe.eval("from_range(-2, 2) |> map(f)", f=lambda x: 1 / int(x)))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_python_generator_restarts_and_is_held_to_its_spec():
    def rows(n):
        yield from (list(range(i)) for i in range(n))

    ds = tfpipe.eval("from_generator(g, spec=int32[?], args=[3]) |> padded_batch(3)", g=rows)
    assert [batch.tolist() for _ in range(2) for batch in ds] == [[[0, 0], [0, 0], [0, 1]]] * 2
    with pytest.raises(tfpipe.Error, match="the generator yielded"):
        list(tfpipe.eval("from_generator(g, spec=int32[1], args=[3])", g=rows))


def test_a_pickle_keeps_the_seed():
    ds = tfpipe.eval("{a: from_slices(random.uniform([20])) |> shuffle}")["a"]
    assert list(pickle.loads(pickle.dumps(ds))) == list(ds)


def test_a_seed_acts_as_on_the_command_line():
    code = "from_slices(random.uniform([9], 0, 1000, int64)) |> shuffle"
    output = subprocess.check_output([sys.executable, "-m", "tfpipe", "--seed", "3", "-e", code])
    assert list(tfpipe.eval(code).iter(seed=3)) == list(map(int, output.split()))


def test_a_mapping_is_a_record():
    assert tfpipe.eval("r.a", r=types.MappingProxyType({"a": 2})) == 2


def test_a_generator_keeps_its_context():
    def settings():
        with np.errstate(divide="raise"):
            yield from (np.geterr()["divide"] for _ in range(2))

    assert list(tfpipe.eval("from_generator(g)", g=settings)) == ["raise"] * 2


def test_a_read_only_view_of_memory_that_can_change_is_copied():
    x = np.zeros(1 << 18)
    ds = tfpipe.eval("from_slices(x)", x=np.broadcast_to(x, x.shape))
    x[0] = 7
    assert next(iter(ds)) == 0


@pytest.mark.parametrize("wrap", [np.vectorize, functools.cache, functools.partial])
def test_a_file_cache_sees_through_wrappers(wrap, tmp_path):
    for function, expected in [(lambda x, *, by=1: x * by, 2), (lambda x, *, by=5: x * by, 10)]:
        assert list(tfpipe.eval("from_slices([2]) |> map(f) |> cache(p)", f=wrap(function), p=tmp_path / "c")) == [
            expected
        ]
