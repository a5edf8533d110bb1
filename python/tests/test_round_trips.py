"""Random Arrow tables, nested and with nulls and times, come back from each format as they went in."""

import datetime as dt
import json
import math
import pickle
import random
import zoneinfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfpipe

SEEDS = range(60)
WORDS = ["", " ", "a", "Été", "猫\n", "null", '"', "😀"]
DOCUMENTS = ["1", '"a"', "[1,{}]", '{"k":[null,true]}']
ZONES = [None, "UTC", "Europe/Paris", "+05:30"]
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def random_scalar_type(rng, is_json):
    """JSON has no bytes, and no way to tell one float's width from another's."""
    unit = rng.choice(list(PER_SECOND))
    kinds = [pa.bool_(), pa.int8(), pa.int32(), pa.int64(), pa.uint16(), pa.uint64(), pa.float64(), pa.string()]
    kinds += [pa.date32(), pa.timestamp(unit, rng.choice(ZONES)), pa.duration(unit), pa.time64("us"), pa.time32("ms")]
    return rng.choice(kinds if is_json else [*kinds, pa.float32(), pa.binary()])


def random_type(rng, depth, is_json):
    choice = rng.random() if depth else 1
    if choice < 0.25:
        return pa.list_(random_type(rng, depth - 1, is_json))
    if choice < 0.5:
        return pa.struct(
            [(name, random_type(rng, depth - 1, is_json)) for name in rng.sample("abc", rng.randint(1, 3))]
        )
    if choice < 0.58 and not is_json:
        return pa.map_(rng.choice([pa.string(), pa.int32()]), random_type(rng, depth - 1, is_json))
    return random_scalar_type(rng, is_json)


def random_value(rng, kind, nulls):
    """Times are whole microseconds, as Python's are."""
    types = pa.types
    if rng.random() < nulls:
        return None
    if types.is_map(kind):
        return [
            (random_value(rng, kind.key_type, 0), random_value(rng, kind.item_type, nulls))
            for _ in range(rng.randrange(3))
        ]
    if types.is_list(kind):
        return [random_value(rng, kind.value_type, nulls) for _ in range(rng.randrange(4))]
    if types.is_struct(kind):
        return {field.name: random_value(rng, field.type, nulls) for field in kind}
    if types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        return rng.choice([0, limits.min, limits.max, rng.randint(limits.min, limits.max)])
    if types.is_floating(kind):
        return rng.choice([0.0, -1.5, math.inf, rng.random(), rng.random() * 1e12])
    if types.is_date(kind):
        return rng.randint(-30_000, 30_000)
    if types.is_temporal(kind):
        micros = rng.randrange(86_400 * 10**6) if types.is_time(kind) else rng.randint(-(10**15), 2 * 10**15)
        return micros * PER_SECOND[kind.unit] // 10**6
    return {pa.bool_(): rng.random() < 0.5, pa.string(): rng.choice(WORDS), pa.binary(): rng.randbytes(2)}[kind]


def random_table(seed, is_json=False):
    rng = random.Random(seed)
    rows = rng.choice([1, 7, 40])
    columns = {}
    for name in "wxyz":
        kind = random_type(rng, 3, is_json)
        nulls = rng.choice([0, 0.2, 0.5])
        columns[name] = pa.array([random_value(rng, kind, nulls) for _ in range(rows + 2)], kind)
    if not is_json:
        columns["free"] = pa.array([rng.choice([*DOCUMENTS, None]) for _ in range(rows + 2)], pa.json_())
    return pa.table(columns).slice(2)


def assert_same(found, expected):
    assert found.schema.names == expected.schema.names
    for name in expected.schema.names:
        assert found[name].type == expected[name].type, name
        assert found[name].to_pylist() == expected[name].to_pylist(), name


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=16)


def read_arrow(path):
    return pa.ipc.open_file(path).read_all()


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_parquet_and_arrow(seed):
    table = random_table(seed)
    pq.write_table(table, "in.parquet", row_group_size=16, write_statistics=seed % 2 == 0)
    write_arrow(table, "in.arrow")
    for source in ['read_parquet("in.parquet")', 'read_arrow("in.arrow")', "from_slices(table)"]:
        params = {"table": table} if "table" in source else {}
        tfpipe.eval(f'let rows = {source}\n(write(rows, "out.parquet"), write(rows, "out.arrow"))', **params)
        assert_same(pq.read_table("out.parquet"), table)
        assert_same(read_arrow("out.arrow"), table)
        assert_same(pa.table(pickle.loads(pickle.dumps(tfpipe.eval(source, **params)))), table)


@pytest.mark.parametrize("seed", SEEDS)
def test_stages_that_store_or_regroup_elements(seed):
    table = random_table(seed)
    table = table.append_column("row", pa.array(range(len(table))))
    stages = 'ragged_batch(3) |> cache("rows.cache") |> unbatch |> shuffle(5, seed=1) |> sort_by(r => r.row)'
    rows = tfpipe.eval(f"from_slices(table) |> {stages}", table=table)
    for _ in range(2):
        assert pa.table(rows).to_pylist() == table.to_pylist()


def as_plain(value, kind):
    """What `to="python"` gives for a value of pyarrow's."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return json.loads(value)
    if pa.types.is_map(kind):
        return {"key": [key for key, _ in value], "value": [as_plain(item, kind.item_type) for _, item in value]}
    if pa.types.is_list(kind):
        return [as_plain(item, kind.value_type) for item in value]
    if pa.types.is_struct(kind):
        return {field.name: as_plain(value[field.name], field.type) for field in kind}
    return value


@pytest.mark.parametrize("seed", SEEDS)
def test_plain_python(seed):
    table = random_table(seed)
    rows = tfpipe.eval("from_slices(table)", table=table).iter(to="python")
    assert list(rows) == [as_plain(row, pa.struct(table.schema)) for row in table.to_pylist()]


def spec_of(kind, axes=""):
    """The spec that reads a column of this type back from JSON."""
    if pa.types.is_list(kind):
        return spec_of(kind.value_type, f"{axes}, ?" if axes else "?")
    if pa.types.is_struct(kind):
        return "{" + ", ".join(f"{field.name}: {spec_of(field.type, axes)}" for field in kind) + "}"
    if pa.types.is_timestamp(kind):
        dtype = f'timestamp("{kind.unit}", "{kind.tz}")' if kind.tz else f'timestamp("{kind.unit}")'
    elif pa.types.is_duration(kind) or pa.types.is_time(kind):
        dtype = f'{"time_of_day" if pa.types.is_time(kind) else "duration"}("{kind.unit}")'
    else:
        dtype = {pa.float64(): "float64", pa.date32(): "date"}.get(kind, str(kind))
    return f"{dtype}?[{axes}]"


@pytest.mark.parametrize("seed", SEEDS)
def test_json_lines(seed):
    table = random_table(seed, is_json=True)
    tfpipe.eval('write(from_slices(table), "out.jsonl")', table=table)
    stated = tfpipe.eval(f'read_jsonl("out.jsonl", spec={spec_of(pa.struct(table.schema))})')
    assert pa.table(stated).to_pylist() == table.to_pylist()

    tfpipe.eval('write(read_jsonl("out.jsonl"), "again.jsonl")')
    with open("out.jsonl") as first, open("again.jsonl") as second:
        lines = list(map(json.loads, first))
        if "uint64" not in str(table.schema):  # Integers beyond int64 are inferred as text.
            assert list(map(json.loads, second)) == lines


def test_numpy_has_nan_unless_that_would_round():
    table = pa.table({"n": [3, None], "id": [2**53 + 1, None], "flag": [True, None], "word": ["é", None]})
    (batch,) = tfpipe.eval("from_slices(table) |> batch(2)", table=table)
    assert batch["n"].dtype == np.float64
    assert np.array_equal([batch["n"], batch["flag"]], [[3, np.nan], [1, np.nan]], equal_nan=True)
    assert (batch["id"].tolist(), batch["word"].tolist()) == ([2**53 + 1, None], ["é", None])
    assert {row["n"].dtype for row in tfpipe.eval("from_slices(table) |> take(1)", table=table)} == {np.dtype(float)}


def test_pythons_own_values_go_in_and_come_out():
    zone = zoneinfo.ZoneInfo("Europe/Paris")
    values = {
        "at": dt.datetime(2024, 10, 27, 2, 30, 0, 5, zone, fold=1),
        "wall": dt.datetime(1969, 12, 31, 23, 59, 59, 1),
        "day": dt.date(2024, 2, 29),
        "length": dt.timedelta(-1, 5),
        "clock": dt.time(13, 30),
        "raw": b"a",
        "text": "a",
    }
    (found,) = tfpipe.eval("from_tensors(values)", values=values).iter(to="python")
    assert found["at"].timestamp() == values["at"].timestamp()
    assert found == values | {"at": found["at"]}
    assert found["at"].tzinfo == zone


def test_numpys_missing_values_and_times_go_in():
    times = np.array(["2024-01-01T12", "NaT"], "M8[h]")
    code = '(is_missing(times), times.hour ?? -1, masked ?? 0, words ?? "-", times)'
    *filled, same = tfpipe.eval(code, times=times, masked=np.ma.masked_equal([1, 2], 1), words=np.array(["a", None]))
    assert [array.tolist() for array in filled] == [[False, True], [12, -1], [0, 2], ["a", "-"]]
    assert np.array_equal(same, times, equal_nan=True)


def test_a_float_from_a_function_keeps_its_digits():
    (batch,) = tfpipe.eval("from_range(2) |> map(f) |> batch(2)", f=lambda n: {"at": [0.1, 1_700_000_000.5][n]})
    assert batch["at"].tolist() == [0.1, 1_700_000_000.5]


def test_none_from_a_function_is_a_missing_value():
    rows = [{"word": None, "n": 1}, {"word": "a", "n": None}, {"word": None, "n": 3}]
    code = "from_range(3) |> map(row)"
    assert pa.table(tfpipe.eval(code, row=lambda n: rows[n])).to_pylist() == rows
    (batch,) = tfpipe.eval(f"{code} |> batch(3)", row=lambda n: rows[n]).iter(to="python")
    assert batch == {"word": [None, "a", None], "n": [1, None, 3]}


def test_csv_keeps_a_row_of_missing_values():
    table = pa.table({"word": ["", None, "a"], "n": [1, None, None]})
    tfpipe.eval('write(from_slices(table), "out.csv")', table=table)
    assert pa.table(tfpipe.eval('read_csv("out.csv")')) == table
