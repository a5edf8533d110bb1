"""What is fetched from a store: the parts that a pass gives, and for its spec little more than headers."""

import gzip
import io
import json
import struct
import threading
import time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stores import Server

pytest_plugins = ["store_fixtures"]

MB = 1 << 20
SUMS = "map(x => reduce_sum(x))"


class Corpus(Server):
    """Serves files by range, and keeps a local copy of each to compare with."""

    def __init__(self, shell):
        self.shell, self.files, self.sizes = shell, {}, []
        self.lock, self.waiting, self.most_waiting = threading.Lock(), 0, 0
        super().__init__()

    def add(self, name, body):
        self.files[f"/{name}"] = body
        (self.shell.folder / name).parent.mkdir(exist_ok=True)
        (self.shell.folder / name).write_bytes(body)

    def answer(self, request):
        if (body := self.files.get(request.path)) is None:
            return 404, {}, b""
        headers = {"ETag": '"1"', "Accept-Ranges": "bytes"}
        if request.command == "HEAD":
            return 200, headers, body
        first, last = map(int, request.headers.get("Range", f"bytes=0-{len(body) - 1}")[6:].split("-"))
        self.sizes.append(last + 1 - first)
        if "Range" not in request.headers:
            return 200, headers, body
        return 206, {**headers, "Content-Range": f"bytes {first}-{last}/{len(body)}"}, body[first : last + 1]

    def count_waiting(self):
        """Makes each answer wait a moment, so that requests which don't wait for each other overlap."""

        def wait(_):
            with self.lock:
                self.waiting += 1
                self.most_waiting = max(self.most_waiting, self.waiting)
            time.sleep(0.02)
            with self.lock:
                self.waiting -= 1

        self.fault = wait

    def share_fetched(self, code, *flags):
        """Runs `code` with the server for ROOT. The local folder, without the `flags`, must give the same."""
        self.sizes.clear()
        self.shell.env["TFP_STALL_SECONDS"] = "20"
        values = self.shell.values(code.replace("ROOT", self.url), *flags)
        assert values and values == self.shell.values(code.replace("ROOT", "."))
        return sum(self.sizes) / sum(map(len, self.files.values()))


@pytest.fixture
def corpus(shell, serve):
    return serve(Corpus(shell))


def ids(count, dtype="u2", seed=0):
    return np.random.default_rng(seed).integers(0, 50_000, count).astype(dtype)


def megatron_index(lengths, documents):
    offsets = 2 * (np.cumsum(lengths) - lengths)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(documents))
    return header + lengths.astype("i4").tobytes() + offsets.astype("i8").tobytes() + documents.astype("i8").tobytes()


def ipc(table, batch_rows=None, new=pa.ipc.new_file, compression=None):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=batch_rows)
    return sink.getvalue().to_pybytes()


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def add_documents(corpus, kind):
    """About 16 MB, in records of about 2 kB. Gives the code that reads them as vectors of ids."""
    lengths = np.random.default_rng(0).integers(900, 1100, 8192)
    values = ids(lengths.sum())
    if kind == "flat":
        corpus.add("a.bin", values.tobytes())
        return 'read_tokens("ROOT/a.bin", 1000)'
    if kind == "megatron":
        corpus.add("a.bin", values.tobytes())
        corpus.add("a.idx", megatron_index(lengths, np.arange(len(lengths) + 1)))
        return 'read_megatron("ROOT/a")'
    table = pa.table({"ids": pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype("i4"), values)})
    corpus.add("a.arrow", ipc(table) if kind == "file" else ipc(table, 500, pa.ipc.new_stream))
    return 'read_arrow("ROOT/a.arrow")'


def summed(kind):
    return "map(r => reduce_sum(cast(r.ids, int64)))" if kind in ("file", "stream") else SUMS


KINDS = pytest.mark.parametrize("kind", ["flat", "megatron", "file", "stream"])


@KINDS
@pytest.mark.parametrize(
    "stages, most",
    [
        ("take(1)", 0.01),
        ("skip(8000)", 0.05),
        ("shuffle(seed=1) |> take(50)", 0.08),
        ("shard(128, 5)", 0.12),
        ("shard(100, 99, remainder='drop')", 0.15),
        ("shard(100, 99, remainder='pad')", 0.15),
        ("shuffle(seed=1) |> shard(128, 5)", 0.12),
    ],
)
def test_only_the_records_that_are_given_are_fetched(corpus, kind, stages, most):
    code = f"{add_documents(corpus, kind)} |> {stages} |> {summed(kind)}".replace("'", '"')
    assert corpus.share_fetched(code, "--max-bytes", "4MB") < most


@KINDS
def test_reading_in_order_takes_large_blocks_once(corpus, kind):
    code = f"{add_documents(corpus, kind)} |> {summed(kind)}"
    assert corpus.share_fetched(code) < 1.1 and len(corpus.sizes) < 120
    assert corpus.share_fetched(code) < 0.01  # Which small ranges a pass asks for depends on its timing.


@pytest.mark.parametrize("buffer", ["500, ", ""])
def test_a_shuffle_that_is_read_to_its_end_fetches_little_twice(corpus, buffer):
    code = f"{add_documents(corpus, 'megatron')} |> shuffle({buffer}seed=1) |> {SUMS}"
    assert corpus.share_fetched(code) < 1.3 and len(corpus.sizes) < 600


@KINDS
def test_a_shuffle_asks_for_many_records_at_once(corpus, kind):
    code = f"{add_documents(corpus, kind)} |> shuffle(seed=1) |> take(100) |> {summed(kind)}"
    corpus.share_fetched(f"{code} |> take(1)")
    corpus.count_waiting()
    corpus.share_fetched(code, "--threads", "1")
    assert corpus.most_waiting > 8


@pytest.mark.parametrize("stages", ["", "|> shuffle(seed=1)"])
def test_a_resume_fetches_nothing_before_its_place(corpus, shell, stages):
    code = f"{add_documents(corpus, 'megatron')} {stages} |> {SUMS}"
    expected = shell.values(code.replace("ROOT", "."))
    shell.env["TFP_CACHE_SIZE"] = "0"
    code = code.replace("ROOT", corpus.url)
    assert shell.values(code, "--checkpoint", "state", "--limit", "8150") == expected[:8150]
    corpus.sizes.clear()
    assert shell.values(code, "--checkpoint", "state") == expected[8150:]
    assert sum(corpus.sizes) < 1.5 * MB


@pytest.mark.parametrize("dtype", ["u2", "u4", "i8"])
def test_shards_are_opened_side_by_side_by_their_heads(corpus, dtype):
    for number in range(24):
        corpus.add(f"{number:02}.bin", ids(50_000, dtype, number).tobytes())
    assert corpus.share_fetched('read_tokens("ROOT/{00..23}.bin", 8) |> take(1)') < 0.1
    assert len(corpus.sizes) < 24 + 40
    assert corpus.share_fetched(f'read_tokens("ROOT/{{00..23}}.bin", 900, stride=7000) |> {SUMS}') <= 1.1


def test_shards_of_other_dtypes_and_packings_are_told_apart(corpus, shell):
    corpus.add("0.bin", ids(9000).tobytes())
    corpus.add("1.bin", np.append(np.zeros(300, "u4"), ids(9000, "u4")).tobytes())
    corpus.add("2.bin", gzip.compress(ids(9000).tobytes()))
    corpus.add("3.bin", b"\x78\x9c" + ids(9000).tobytes())
    corpus.add("4.bin", struct.pack("<3i", 20240520, 1, 9000).ljust(1024, b"\0") + ids(9000).tobytes())
    corpus.add("5.bin", b"")
    corpus.share_fetched(f'read_tokens("ROOT/{{0..5}}.bin", 100, stride=70) |> {SUMS}')
    assert "not uint16" in shell.error(f'read_tokens("{corpus.url}/{{0..1}}.bin", 8, dtype=uint16)')


def test_megatron_documents_of_several_sequences_and_damage(corpus, shell):
    lengths = np.array([3, 0, 2, 4, 1, 5, 2])
    index = megatron_index(lengths, np.array([0, 2, 2, 5]))
    corpus.add("a.bin", np.arange(17, dtype="u2").tobytes())
    corpus.add("a.idx", index)
    code = f'read_megatron("{corpus.url}/a")'
    assert shell.values(code) == [[0, 1, 2], [], [3, 4, 5, 6, 7, 8, 9], [10, 11, 12, 13, 14], [15, 16]]
    corpus.add("b.bin", np.arange(17, dtype="u2").tobytes())
    corpus.add("b.idx", index.replace(struct.pack("<q", 18), struct.pack("<q", 16)))
    assert "document 2 of" in shell.error(code.replace("/a", "/b"))
    corpus.add("c.bin", np.arange(16, dtype="u2").tobytes())
    corpus.add("c.idx", index)
    assert "has another size" in shell.error(code.replace("/a", "/c"))


def of_every_layout(rows=70):
    def column(make, dtype):
        return pa.array([None if row % 7 == 3 else make(row) for row in range(rows)], dtype)

    def text(row):
        return f"{row}é" * (row % 9)

    item = pa.struct({"on": pa.bool_(), "words": pa.list_(pa.string())})
    return pa.table(
        {
            "unread": pa.UnionArray.from_sparse(pa.array([0] * rows, pa.int8()), [pa.array(range(rows))]),
            "flag": column(lambda row: row % 3 == 0, pa.bool_()),
            "nothing": pa.nulls(rows),
            "text": column(text, pa.string()),
            "large": column(text, pa.large_string()),
            "view": column(text, pa.string_view()),
            "keyed": column(text, pa.string()).dictionary_encode(),
            "digest": column(lambda row: b"%03d" % row, pa.binary(3)),
            "price": column(lambda row: Decimal(row) / 4, pa.decimal128(9, 2)),
            "pair": pa.array([[row, -row] for row in range(rows)], pa.list_(pa.int16(), 2)),
            "items": column(lambda row: [{"on": True, "words": [text(row)] * 2}] * (row % 3), pa.large_list(item)),
            "counts": column(lambda row: [(text(row), row)] * (row % 2), pa.map_(pa.string(), pa.int32())),
        }
    )


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_rows_of_every_layout_equal_those_of_a_local_file(corpus, new, compression):
    table = of_every_layout()
    corpus.add("a.arrow", ipc(table, 30, new, compression))
    code = f'read_arrow("ROOT/a.arrow", columns={json.dumps(table.column_names[:0:-1])})'
    for stages in ["", "|> skip(13)", "|> shuffle(seed=1)", "|> map(r => r.items.words)", "|> map(r => 1)"]:
        corpus.share_fetched(f"{code} {stages}")


def test_nulls_of_a_long_arrow_batch_are_fetched_by_the_row(corpus):
    values = ids(2 * MB)
    corpus.add("a.arrow", ipc(pa.table({"id": pa.array(values, mask=values % 3 == 0)})))
    assert corpus.share_fetched('read_arrow("ROOT/a.arrow") |> skip(1000003) |> take(100)') < 0.02


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_arrow_fetches_only_the_columns_that_are_read(corpus, compression):
    table = pa.table({f"c{column}": ids(200_000, seed=column) for column in range(20)})
    corpus.add("a.arrow", ipc(table, compression=compression))
    code = 'read_arrow("ROOT/a.arrow") |> map(r => cast(r.c7, int64)) |> batch(50000)'
    assert corpus.share_fetched(f"{code} |> {SUMS}") < 0.08


def test_a_saved_folder_is_opened_by_its_headers(corpus):
    names = [f"data-{number:05}-of-00012.arrow" for number in range(12)]
    corpus.add("saved/state.json", json.dumps({"_data_files": [{"filename": name} for name in names]}).encode())
    for name in names:
        corpus.add(f"saved/{name}", ipc(pa.table({"id": ids(400_000)}), 100_000, pa.ipc.new_stream))
    corpus.count_waiting()
    assert corpus.share_fetched('read_arrow("ROOT/saved") |> take(1)') < 0.03
    assert corpus.most_waiting > 4


def test_damaged_arrow_is_an_error_and_a_failing_store_is_no_damage(corpus, shell):
    body = ipc(pa.table({"text": ["ab", "cde", "f"]}))
    corpus.add("cut.arrow", body[:-3])
    assert "it has no footer" in shell.error(f'read_arrow("{corpus.url}/cut.arrow")')
    for end in (99, -1, 1):
        corpus.add(f"{end}.arrow", body.replace(struct.pack("<3i", 2, 5, 6), struct.pack("<3i", 2, 5, end)))
        assert "damaged" in shell.error(f'read_arrow("{corpus.url}/{end}.arrow")')
    body = ipc(pa.table({"id": [None, 1, None, 3, 4, 5, 6, None]}))
    corpus.add("nulls.arrow", body.replace(b"\x7a" + bytes(7), b"\x7b" + bytes(7)))
    assert "other nulls" in shell.error(f'read_arrow("{corpus.url}/nulls.arrow") |> take(2)')
    corpus.add("a.arrow", ipc(pa.table({"id": ids(MB)})))
    corpus.fault = lambda request: (403, {}, b"") if len(corpus.sizes) > 3 else None
    corpus.sizes.clear()
    error = shell.error(f'read_arrow("{corpus.url}/a.arrow") |> ignore_errors |> drain')
    assert "denied" in error and "damaged" not in error


@pytest.mark.parametrize("columns", [1, 200])
def test_a_parquet_spec_takes_only_footers(corpus, columns):
    body = parquet(pa.table({f"c{column}": ids(200_000 // columns, "i4", column) for column in range(columns)}))
    for number in range(8):
        corpus.add(f"{number}.parquet", body)
    corpus.share_fetched('read_parquet("ROOT/{0..7}.parquet") |> take(0) |> drain')
    footer = int.from_bytes(body[-8:-4], "little") + 8
    assert sum(corpus.sizes) <= 8 * max(footer, 12_000)


@pytest.mark.parametrize("files", [1, 32])
def test_parquet_fetches_only_the_row_groups_that_are_given(corpus, files):
    rng = np.random.default_rng(0)
    table = pa.table({"x": [rng.bytes(2000) for _ in range(4096 // files)]})
    for number in range(files):
        corpus.add(f"{number:02}.parquet", parquet(table, row_group_size=32, write_statistics=False))
    code = f'read_parquet("ROOT/{{00..{files - 1:02}}}.parquet") |> skip(2000) |> take(40)'
    assert corpus.share_fetched(f"{code} |> map(r => strings.length(r.x))") < 0.06


def test_a_shard_of_parquet_batches_fetches_only_its_files(corpus):
    rng = np.random.default_rng(0)
    body = parquet(pa.table({"x": [rng.bytes(4000) for _ in range(64)]}), write_statistics=False)
    for number in range(64):
        corpus.add(f"{number:02}.parquet", body)
    code = 'read_parquet("ROOT/{00..63}.parquet") |> batch(16) |> shard(32, 5) |> map(b => strings.length(b.x))'
    assert corpus.share_fetched(code) < 0.2


def test_a_text_spec_takes_only_the_heads_of_later_files(corpus):
    body = b"".join(b'{"text": "%0200d"}\n' % number for number in range(20_000))
    for number in range(16):
        corpus.add(f"{number:02}.jsonl", body)
    assert corpus.share_fetched('read_jsonl("ROOT/{00..15}.jsonl") |> take(1)') < 0.25


def test_the_spec_of_a_huge_input_takes_no_more_than_that_of_a_large_one(corpus):
    body = b"".join(b'{"text": "%05000d"}\n' % number for number in range(4000))
    corpus.files.update({f"/{number:04}.jsonl": body for number in range(2000)})
    code = f'read_jsonl("{corpus.url}/{{0000..1999}}.jsonl") |> take(1) |> map(r => strings.length(r.text))'
    assert corpus.shell.values(code) == [5000]
    assert sum(corpus.sizes) < 30 * MB
