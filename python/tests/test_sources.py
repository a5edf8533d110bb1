"""`from_slices` of Python's data sets, which are read as they are needed."""

import pickle
import random

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr
from PIL import Image

import tfpipe


class Squares:
    def __init__(self, length, bad=()):
        self.length, self.bad, self.fetched = length, bad, []

    def __len__(self):
        return self.length

    def __getitem__(self, number):
        assert type(number) is int
        self.fetched.append(number)
        if number in self.bad:
            raise ValueError("a bad item")
        return {"n": number, "square": np.float32(number) ** 2}


def numbers(elements):
    return [int(element["n"]) for element in elements]


@pytest.mark.parametrize(
    "stages",
    [
        "shuffle",
        "shuffle(7)",
        "skip(10) |> take(50) |> shuffle |> repeat(2)",
        "shard(3, 1) |> shuffle",
        "map(r => {..r, twice: r.n * 2}) |> shuffle",
        "shuffle |> filter(r => r.n % 3 == 0)",
    ],
)
def test_a_data_set_has_the_order_of_an_array(stages):
    lazy = tfpipe.eval(f"from_slices(d) |> {stages}", d=Squares(90))
    whole = tfpipe.eval(f"from_slices(d) |> {stages}", d={"n": np.arange(90)})
    for options in ({}, {"rank": 1, "world_size": 4}):
        assert numbers(lazy.iter(seed=1, epoch=2, **options)) == numbers(whole.iter(seed=1, epoch=2, **options))


@pytest.mark.parametrize("stages", ["shuffle", "shuffle(1000)", "take(900_000) |> shuffle |> ignore_errors"])
def test_only_what_is_taken_is_fetched(stages):
    data = Squares(1_000_000)
    assert len(numbers(tfpipe.eval(f"from_slices(d) |> {stages} |> take(20)", d=data))) == 20
    assert len(data.fetched) < 100


def test_a_rank_and_a_resume_fetch_only_their_own():
    code = "d |> from_slices |> shuffle |> batch(10)"
    data = Squares(1000)
    ds = tfpipe.eval(code, d=data)
    assert len(ds) == 100
    data.fetched.clear()
    own = np.concatenate([batch["n"] for batch in ds.iter(seed=0, rank=2, world_size=4)])
    assert sorted(data.fetched) == sorted(own)

    batches = ds.iter(seed=0, epoch=0)
    for _ in range(95):
        next(batches)
    resumed = tfpipe.eval(code, d=(data := Squares(1000))).iter()
    resumed.load_state_dict(batches.state_dict())
    assert [batch["n"].tolist() for batch in resumed] == [batch["n"].tolist() for batch in batches]
    assert len(data.fetched) <= 50 + 10  # A few are tried, and compared with those of the state.


def test_an_item_is_named_in_errors_and_records():
    with pytest.raises(tfpipe.Error, match="`d`, item 13") as caught:
        list(tfpipe.eval("from_slices(d) |> shuffle |> batch(4)", d=Squares(20, bad=[13])))
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.warns(tfpipe.ScriptWarning, match="dropped 1 element"):
        kept = numbers(tfpipe.eval("from_slices(d) |> shuffle |> ignore_errors", d=Squares(20, bad=[13])))
    assert sorted(kept) == [n for n in range(20) if n != 13]
    batches = tfpipe.eval("from_slices(d) |> shuffle |> batch(2)", d=Squares(20)).iter()
    assert [f"`d`, item {n}" for n in next(batches)["n"]] == batches.records()


def test_a_script_can_measure_and_index_a_data_set():
    code = "partition(from_range(len(d)), {a: 0.5, b: 0.5}).a |> map(i => d[i])"
    plain = tfpipe.eval("partition(from_range(40), {a: 0.5, b: 0.5}).a")
    assert numbers(tfpipe.eval(code, d=Squares(40))) == list(plain)
    with pytest.raises(tfpipe.Error, match="from_slices"):
        tfpipe.eval("d |> shuffle", d=Squares(4))
    with pytest.raises(tfpipe.Error, match="same length"):
        tfpipe.eval("from_slices((d, e))", d=Squares(4), e=np.arange(5))


class Batched(Squares):
    def __getitems__(self, numbers):
        self.fetched.append(numbers)
        return [{"n": number, "noise": random.random() if self.bad else 0} for number in numbers]

    def __getitem__(self, number):
        return self.__getitems__([number])[0]


def test_items_come_a_batch_at_a_time_unless_they_draw():
    data = Batched(5000)
    assert numbers(tfpipe.eval("from_slices(d)", d=data)) == list(range(5000))
    assert len(data.fetched) < 500

    def noise(stages):
        ds = tfpipe.eval(f"from_slices(d) |> {stages}", d=Batched(300, bad=True))
        return {int(row["n"]): row["noise"] for row in ds.iter(seed=0)}

    assert noise("shuffle") == noise("take(300)")


def test_lists_of_samples():
    pairs = [(Image.new("RGB", (n + 1, 2)), f"class {n}") for n in range(3)]
    ds = tfpipe.eval("from_slices(d) |> map((image, label) => (shape(image)[1], label))", d=pairs)
    assert list(ds) == [(n + 1, f"class {n}") for n in range(3)]
    nested = [{"ids": [1] * n, "meta": {"weight": 0.5}} for n in (1, 3)]
    [batch] = tfpipe.eval("from_slices(d) |> padded_batch(2)", d=nested)
    assert batch["ids"].tolist() == [[1, 0, 0], [1, 1, 1]]
    assert batch["meta"]["weight"].dtype == np.float32


@pytest.fixture(params=["hdf5", "zarr"])
def stored(request, tmp_path):
    """Images of 20 MB in all, each filled with its number, and their labels."""
    values = np.broadcast_to(np.arange(5000, dtype=np.int32)[:, None, None], (5000, 32, 32))
    if request.param == "zarr":
        group = zarr.open_group(tmp_path / "a.zarr")
        group.create_array("x", data=np.array(values), chunks=(100, 32, 32))
        return {"x": group["x"], "y": np.arange(5000)}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["y"] = values, np.arange(5000)
    return h5py.File(tmp_path / "a.h5")


def test_arrays_in_files(stored):
    code = "from_slices({x: f.x, y: f.y}) |> shuffle |> batch(50) |> take(6)"
    ds = tfpipe.eval(code, f=stored)
    assert ds.spec == "{x: int32[?, 32, 32], y: int64[?]}"
    assert [code.role for code in ds._run.codes.values()] == ["columns"]
    whole = tfpipe.eval(code, f={name: stored[name][:] for name in "xy"})
    for lazy in (ds, pickle.loads(pickle.dumps(ds))):
        for batch, expected in zip(lazy.iter(seed=0), whole.iter(seed=0, epoch=0), strict=True):
            assert np.array_equal(batch["x"], expected["x"])
            assert np.array_equal(batch["y"], batch["x"][:, 0, 0])
    assert tfpipe.eval("reduce_max(x) + len(x)", x=stored["x"]) == 9999


def test_a_state_of_an_array_that_was_read_whole_goes_on(stored):
    code = "from_slices(x) |> shuffle |> map(x => x[0, 0])"
    next(elements := tfpipe.eval(code, x=stored["x"][:]).iter(seed=0))
    resumed = tfpipe.eval(code, x=stored["x"]).iter()
    resumed.load_state_dict(elements.state_dict() | {"tfpipe_state": 2})
    assert next(resumed) == next(elements)
    again = tfpipe.eval(code, x=stored["x"]).iter()
    again.load_state_dict(resumed.state_dict())
    assert list(again) == list(elements)


def stream(count, pulled, fails_at=None):
    def batches():
        for number in range(count):
            pulled.append(number)
            if number == fails_at:
                raise ValueError("the server has gone")
            yield pa.record_batch({"n": [2 * number, 2 * number + 1], "words": [["a"], []]})

    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64(), "words": pa.list_(pa.string())}), batches())


def test_an_arrow_stream_is_read_as_it_comes_and_kept_for_later_epochs():
    pulled = []
    assert numbers(tfpipe.eval("from_slices(s) |> take(5)", s=stream(10**9, pulled))) == [0, 1, 2, 3, 4]
    assert len(pulled) < 20
    ds = tfpipe.eval("from_slices(s)", s=stream(100, []))
    assert ds.spec == tfpipe.eval("from_slices(s)", s=stream(3, []).read_all()).spec
    assert numbers(ds) == numbers(ds) == numbers(pickle.loads(pickle.dumps(ds))) == list(range(200))
    assert numbers(ds.iter(rank=1, world_size=2)) == list(range(1, 200, 2))
    assert tfpipe.eval("reduce_sum(s.n)", s=stream(3, [])) == 15


def test_a_stream_that_failed_has_not_ended():
    ds = tfpipe.eval("from_slices(s) |> ignore_errors", s=stream(9, [], fails_at=5))
    for _ in range(2):
        with pytest.raises(tfpipe.Error, match="the server has gone"):
            list(ds)


def test_the_warnings_of_a_pass_come_before_its_end():
    for _ in range(200):
        dataset = tfpipe.eval("from_range(-9, 9) |> map(n => 1 // n) |> ignore_errors")
        with pytest.warns(tfpipe.ScriptWarning, match="dropped 1 element"):
            list(dataset.iter(threads=1))
