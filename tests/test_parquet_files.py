"""Parquet as pyarrow writes it."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def parquet(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **options)
    return out.getvalue()


def read(tfp, *shards, arguments="", **options):
    for index, column in enumerate(shards):
        tfp.put(f"t/{index}.parquet", parquet({"x": column}, **options))
    return tfp.values(f'read_parquet("t"{arguments}) |> map(r => r.x)')


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_codec(tfp, codec):
    assert read(tfp, ["a", None, "b"], compression=codec) == ["a", None, "b"]


def test_times_of_different_units_meet_in_the_finest(tfp):
    durations = [pa.array([datetime.timedelta(seconds=2)], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")]
    assert read(tfp, *durations) == ["PT2S"] * 4
    kinds = [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]
    assert read(tfp, *(pa.array([datetime.time(0, 1)], kind) for kind in kinds)) == ["00:01:00"] * 4


def test_an_old_timestamp_keeps_a_far_year(tfp):
    stamps = [[datetime.datetime(9999, 12, 31)]]
    assert read(tfp, stamps, use_deprecated_int96_timestamps=True) == [["9999-12-31T00:00:00"]]


def test_maps_are_keys_and_values(tfp):
    maps = pa.array([[("a", 1), ("b", 2)], None], pa.map_(pa.string(), pa.int8()))
    assert read(tfp, maps) == [{"key": ["a", "b"], "value": [1, 2]}, None]


@pytest.mark.parametrize("nulls", [pa.nulls(1), pa.array([None], pa.float64())], ids=["untyped", "float"])
@pytest.mark.parametrize("value", ["x", [[1]], {"a": "x", "b": [1]}, [{"a": 1}]])
def test_a_shard_of_nulls_joins_any_other(tfp, nulls, value):
    for index, column in enumerate([nulls, [value], nulls]):
        tfp.put(f"t/{index}.parquet", parquet({"x": column}))
    assert [row["x"] for row in tfp.values('read_parquet("t")')] == [None, value, None]


@pytest.mark.parametrize("has_statistics", [True, False])
def test_nulls_at_every_level(tfp, has_statistics):
    options = {"write_statistics": has_statistics}
    tfp.put("a.parquet", parquet({"empty": [[1], []], "gap": [[1], [None]], "inner": [{"n": 1}, None]}, **options))
    spec = tfp.run('print(read_parquet("a.parquet"))').stderr
    assert "{empty: int64[?], gap: int64?[?], inner: {n: int64?[]}}" in spec
    filled = tfp.values('read_parquet("a.parquet", defaults={gap: 0, inner: {n: 9}})')
    assert filled[1] == {"empty": [], "gap": [0], "inner": {"n": 9}}


def test_large_ids_beside_a_null_are_exact(tfp):
    assert read(tfp, [2**62 + 1, None], arguments=", defaults={x: -1}") == [2**62 + 1, -1]
    assert read(tfp, [2**62 + 1, None]) == [2**62 + 1, None]


def test_a_decimal_is_not_rounded_unseen(tfp):
    assert read(tfp, [Decimal("19.99"), Decimal("-0.05")]) == [19.99, -0.05]
    long = [Decimal("12345678901234567.89")]
    assert read(tfp, long, arguments=", dtypes={x: string}") == ["12345678901234567.89"]
    assert read(tfp, long, arguments=", dtypes={x: float64}") == [12345678901234567.89]
    assert "dtypes={x: string}" in tfp.error('read_parquet("t")')
    assert read(tfp, [Decimal(2**62 + 1)], arguments=", dtypes={x: int64}") == [2**62 + 1]


def test_a_tensor_keeps_its_shape(tfp):
    tensors = np.arange(12).reshape(2, 2, 3)
    assert read(tfp, pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)) == tensors.tolist()


def test_a_folder_as_spark_and_pandas_leave_it(tfp):
    tfp.put("t/_SUCCESS", "")
    tfp.put("t/y=1/.part-0.parquet.crc", "?")
    tfp.put("t/y=1/part-0.parquet", parquet({"x": [5], "__index_level_0__": [9]}))
    tfp.put("t/y=2/part-0.parquet", parquet({"x": [6]}))
    tfp.put("t/y=2/part-1.parquet", "")
    assert tfp.values('read_parquet("t")') == [{"x": 5, "y": 1}, {"x": 6, "y": 2}]
    assert tfp.values('read_parquet("t", columns=["y"])') == [{"y": 1}, {"y": 2}]
    tfp.put("t/_delta_log/0.json", "{}")
    assert "Delta Lake" in tfp.error('read_parquet("t")')


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_large_row_group_comes_whole_and_in_order(tfp, is_nested):
    numbers = np.arange(4_000_000)
    column = pa.FixedSizeListArray.from_arrays(numbers, 4) if is_nested else numbers
    tfp.put("a.parquet", parquet({"x": column}, row_group_size=len(numbers), use_dictionary=False))
    code = 'read_parquet("a.parquet") |> map(r => r.x) |> batch(100_000) |> map(x => reduce_sum(x))'
    assert tfp.values(code) == numbers.reshape(len(column) // 100_000, -1).sum(axis=1).tolist()
