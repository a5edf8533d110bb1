"""Tables of other libraries, in and out, and PyTorch's bags and nested tensors."""

import datasets
import duckdb
import pandas as pd
import polars as pl
import pytest
import torch

import tfpipe

COLUMNS = {"id": [2**53 + 1, 2], "town": ["Ely", "Rye"], "tags": [[1, 2], [3]]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: pl.DataFrame(COLUMNS),
        lambda: pd.DataFrame(COLUMNS, index=[5, 9]),
        lambda: duckdb.from_arrow(pl.DataFrame(COLUMNS).to_arrow()),
        lambda: datasets.Dataset.from_dict({name: column[::-1] for name, column in COLUMNS.items()}).select([1, 0]),
    ],
)
def test_a_table_goes_in_and_comes_out(make):
    rows = tfpipe.eval("from_slices(table)", table=make())
    assert pl.DataFrame(rows).to_dict(as_series=False) == COLUMNS
    assert pd.DataFrame.from_arrow(rows)["id"].tolist() == COLUMNS["id"]
    assert duckdb.sql("select tags from rows").fetchall() == [([1, 2],), ([3],)]


def test_bags_and_nested_tensors():
    ragged, ids, weighted = tfpipe.eval(
        "let rt = ragged.constant([[2, 0], [], [1]])\n"
        "(rt, ragged.to_sparse(rt), sparse.tensor([[2, 1], [0, 2], [0, 0]], [0.5, 2.0, 3.0], [3, 3]))"
    )
    bag = torch.nn.EmbeddingBag.from_pretrained(torch.eye(3), mode="sum")
    for batch in (ragged, ids, ragged.to("cpu")):
        assert bag(**batch.to_embedding_bag()).tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
        assert [row.tolist() for row in batch.to_nested().unbind()] == [[2, 0], [], [1]]
    assert bag(**weighted.to_embedding_bag(ids="columns")).tolist() == weighted.to_dense().tolist()
    with pytest.raises(ValueError, match="columns"):
        weighted.to_embedding_bag()


def test_a_polars_column_of_no_type_is_text():
    table = tfpipe.eval("t", t=pl.DataFrame({"gaps": [None], "lists": [[]], "record": [{"gap": None}]}))
    assert table["gaps"].tolist() == table["record"]["gap"].tolist() == [None]
    assert table["lists"].to_list() == [[]]
    assert tfpipe.eval("t", t=pl.Series([None])).tolist() == [None]


def test_what_pandas_counts_as_missing_is():
    frame = pd.DataFrame(
        {
            "id": pd.array([2**53 + 1, None], "Int64"),
            "km": [1.5, float("nan")],
            "town": ["Ely", None],
            "kind": pd.Categorical(["a", None]),
            "at": pd.DatetimeIndex(["2024-01-01 09:00", None], tz="Asia/Tokyo"),
        }
    )
    first, second = tfpipe.eval("from_slices(frame)", frame=frame).iter(to="python")
    assert first == frame.iloc[0].to_dict()
    assert second == dict.fromkeys(frame.columns)
    assert tfpipe.eval("at.hour ?? -1", at=pd.DatetimeIndex(frame["at"])).tolist() == [9, -1]


def test_times_reach_torch_as_microseconds():
    code = 'from_tensors((time.from_unix([2]), time.seconds(3), cast(["2024-01-31"], date)))'
    ((at, length, day),) = tfpipe.eval(code).iter(to="torch")
    assert (at.tolist(), length.item(), str(day[0])) == ([2_000_000], 3_000_000, "2024-01-31")
    with pytest.raises(tfpipe.Error, match="missing"):
        next(tfpipe.eval("from_tensors(time.from_unix([2, none]))").iter(to="torch"))
