"""Arrow in and out, a script's functions, and what a notebook shows."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

import tfpipe

EXAMPLES = Path(__file__).parents[2] / "examples"


class Stream:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__()


def test_any_stream_goes_in_as_its_file_would(tmp_path):
    part = pa.table(
        {
            "id": [2**53 + 1, 2, 3],
            "gap": [1, None, 3],
            "town": pa.array(["Ely", None, "Rye"]).dictionary_encode(),
            "tags": [[1, 2], [], [3]],
            "at": [datetime.datetime(1970, 1, 2)] * 3,
            "inner": [{"x": 0.5}] * 3,
        }
    )
    table = pa.concat_tables([part, part.slice(1)])
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    given = tfpipe.eval("t", t=Stream(table))
    assert given["id"].tolist() == [2**53 + 1, 2, 3, 2, 3]
    assert given["tags"].to_list() == table["tags"].to_pylist()
    from_file = tfpipe.eval("read_arrow(path)", path=tmp_path / "a.arrow")
    assert repr(list(tfpipe.eval("from_slices(t)", t=Stream(table)))) == repr(list(from_file))
    assert tfpipe.eval("len(t.id)", t=Stream(table.slice(0, 0))) == 0
    assert tfpipe.eval("t", t=table["tags"]).to_list() == table["tags"].to_pylist()


def test_records_come_out_as_a_stream_and_as_a_file(tmp_path):
    code = 'from_range(3) |> map(n => {n, name: f"é{n}", seen: range(n), at: {xy: [0.5, 1.0]}})'
    expected = [{"n": n, "name": f"é{n}", "seen": list(range(n)), "at": {"xy": [0.5, 1.0]}} for n in range(3)]
    assert pa.table(tfpipe.eval(code)).to_pylist() == expected
    tfpipe.eval(f"{code} |> write(path)", path=tmp_path / "a.arrow")
    assert pyarrow.feather.read_table(tmp_path / "a.arrow").to_pylist() == expected
    assert pa.table(tfpipe.eval(f"{code} |> take(0)")).column_names == ["n", "name", "seen", "at"]


def test_a_stream_calls_python_and_reports_a_late_error():
    code = "from_range(40) |> map(f)"
    table = pa.table(tfpipe.eval(code, f=lambda n: {"x": np.full(200_000, n)}))
    assert [row[0].as_py() for row in table["x"]] == list(range(40))
    with pytest.raises(pa.ArrowException, match="ZeroDivisionError"):
        pa.table(tfpipe.eval(code, f=lambda n: {"x": np.full(200_000, 1 // int(39 - n))}))
    with pytest.raises(tfpipe.Error, match="holds records"):
        pa.table(tfpipe.eval("from_range(3)"))


def test_serving_gives_the_features_of_training(tmp_path):
    file = tmp_path / "fitted.json"
    batch = next(iter(tfpipe.load(EXAMPLES / "clicks/train.tfp", fitted_file=file)["val"]))
    code = "(read_csv(path) |> partition({train: 0.8, val: 0.2}, key=r => r.user)).val |> take(32)"
    rows = pa.table(tfpipe.eval(code, path=EXAMPLES / "data/clicks.csv")).to_pylist()
    requests = [row | {"dwell": None if np.isnan(row["dwell"]) else float(f"{row['dwell']:.6g}")} for row in rows]
    serve = pickle.loads(pickle.dumps(tfpipe.load(EXAMPLES / "clicks/serve.tfp", fitted_file=file)))
    for name, column in serve.batch(requests).items():
        assert column.tolist() == batch[name].tolist() == [serve(request)[name] for request in requests]


def test_a_request_keeps_the_digits_that_training_had(tmp_path):
    code = "let s = from_slices(t) |> fit(path, stats)\nr => r.time - s.time.min"
    since = tfpipe.eval(code, t={"time": np.array([1.7e9])}, path=tmp_path / "fitted.json")
    assert since({"time": 1.7e9 + 0.5}) == 0.5


@pytest.mark.parametrize(
    ("fit", "field", "request_"),
    [
        ("fit(path, d => d |> map(r => r.u.t) |> stats)", "r.u.t", {"u": {"t": 0.3}}),
        ("map(r => r.u.t) |> fit(path, stats)", "r.u.t", {"u": {"t": 0.3}}),
        ("map(r => r.u.t) |> fit(path, stats)", "r", 0.3),
    ],
)
def test_a_request_is_like_the_data_at_any_stage_and_depth(tmp_path, fit, field, request_):
    path = tmp_path / "fitted.json"
    tfpipe.eval(f"from_slices(t) |> {fit}", t={"u": {"t": np.array([0.3])}}, path=path)
    since = tfpipe.eval(f"let s = load_fitted(path)\nr => {field} - s.min", path=path)
    assert since(request_) == since.batch([request_])[0] == 0


def test_a_timestamp_keeps_its_seconds_with_nothing_fitted():
    assert tfpipe.eval("r => r.t - 1700000000")({"t": 1700000020.25}) == 20.25
    assert tfpipe.eval("r => r.t")({"t": 0.1}).dtype == np.float32


@pytest.fixture
def echo(tmp_path):
    table = pa.table({"zip": [7], "town": ["Ely"], "km": [0.5], "tags": [["a"]]})
    code = "from_slices(t) |> map(r => {..r, town: strings.length(r.town)}) |> fit(path, count)\nr => r"
    return tfpipe.eval(code, t=table, path=tmp_path / "fitted.json")


def test_a_request_of_another_type_is_refused(echo):
    assert (echo({"town": "Rye"}), echo({"town": 3})) == ({"town": "Rye"}, {"town": 3})
    with pytest.raises(tfpipe.Error, match="`zip`: it is text, but was int64"):
        echo({"zip": "7"})
    with pytest.raises(tfpipe.Error, match="`tags`: it is int64, but was text"):
        echo({"tags": [1]})
    with pytest.raises(tfpipe.Error, match="`zip`: a value is missing"):
        echo.batch([{"zip": 7}, {"zip": None}])
    with pytest.raises(TypeError, match="call the function"):
        echo.batch({"zip": 7})


def test_a_request_may_have_nothing_but_gaps(echo):
    for tags in ([], None):
        assert (echo({"tags": tags})["tags"].shape, echo({"tags": tags})["tags"].dtype) == ((0,), object)
        assert echo.batch([{"tags": tags}, {"tags": ["b"]}])["tags"].to_list() == [[], ["b"]]
        assert len(echo.batch([{"tags": tags}])["tags"]) == 1
    assert np.isnan(echo.batch(pa.table({"km": [None]}))["km"]).all()
    assert echo.batch([{"zip": None, "km": 1}])["km"].tolist() == [1]


def test_a_pandas_index_is_no_column(tmp_path):
    table = pa.table({"__index_level_0__": [5], "a": [1]})
    pyarrow.feather.write_feather(table, tmp_path / "t.feather")
    assert list(tfpipe.eval("read_arrow(p)", p=tmp_path / "t.feather")) == [{"a": 1}]
    assert list(tfpipe.eval("from_slices(t)", t=table)) == [{"a": 1}]


def test_a_request_has_the_times_and_missing_values_of_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = """
        let rows = from_slices({at: time.from_unix([0, 1], zone="Asia/Tokyo"), crates: [2, none]})
        let _ = rows |> fit("fitted.json", stats)
        r => (r.at.hour ?? -1, r.crates ?? 0)
    """
    features = tfpipe.eval(code)
    assert features({"at": "2024-01-01T00:00Z", "crates": None}) == (9, 0)
    assert features({"at": datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC), "crates": float("nan")}) == (9, 0)
    hours, crates = features.batch([{"at": None, "crates": 3}, {"at": "2024-01-01 05:00", "crates": None}])
    assert (hours.tolist(), crates.tolist()) == ([-1, 5], [3, 0])
    with pytest.raises(tfpipe.Error, match="unit"):
        features({"at": 1_700_000_000, "crates": 1})


def test_a_function_takes_several_arguments_and_draws_anew():
    script = tfpipe.eval("{add: (a, b) => a + b, words: s => strings.split(s), draw: _ => random.uniform([])}")
    assert (script["add"](1, 2), script["add"].batch([1, 2], np.array([3, 4])).tolist()) == (3, [4, 6])
    assert script["words"].batch(["a b", "c"]).to_list() == [["a", "b"], ["c"]]
    assert script["draw"](0) != script["draw"](0)
    with pytest.raises(tfpipe.Error, match="a \\+ b"):
        script["add"]("a", 1)


def test_a_notebook_shows_text_as_text_and_uses_no_epoch():
    ds = tfpipe.eval('from_range(99) |> shuffle(seed=1) |> map(n => {n, "<i>": "<script>"})')
    shown = ds._repr_html_()
    assert shown.count("<td>&lt;script&gt;</td>") == 5
    assert "<i>" not in shown
    assert "n: int64[]" in shown
    assert [row["n"] for row in ds] == [row["n"] for row in ds.iter(epoch=0)]
