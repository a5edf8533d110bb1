"""Data frames go in as records of columns, with every id intact."""

import pytest

import tfpipe

pl, pa, pd = (pytest.importorskip(name) for name in ("polars", "pyarrow", "pandas"))


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, pa.record_batch, pd.DataFrame])
def test_columns_keep_their_dtypes(frame):
    table = tfpipe.eval("df", df=frame({"id": [2**53 + 1], "rating": [1.5], "name": ["a"]}))
    assert {name: column.tolist() for name, column in table.items()} == {
        "id": [2**53 + 1],
        "rating": [1.5],
        "name": ["a"],
    }


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda values: pd.Series(values, dtype="Int64")])
def test_a_missing_value_among_large_integers_rounds_none(column):
    assert tfpipe.eval("x ?? -1", x=column([2**53 + 1, None])).tolist() == [2**53 + 1, -1]
