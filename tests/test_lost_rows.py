"""Rows that are missing, stale or from another split are noticed, and what tfp keeps for itself is made again."""

import gzip
import io
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def put_rows(tfp, *names):
    for name in names:
        tfp.put(name, "row\n")


@pytest.mark.parametrize(
    "name",
    [
        "t-{:05}-of-00003.txt",
        "t.tfrecord-{:05}-of-00003",
        "c4.{:05}-of-00003.json",
        "part_{}_of_3.txt",
        "x-{}of3.txt",
        "t-{0:05}-of-00003-a{0}f.txt",
    ],
)
@pytest.mark.parametrize("first", [0, 1])
def test_a_missing_shard(tfp, name, first):
    paths = [f"d/{name.format(first + number)}" for number in range(3)]
    put_rows(tfp, paths[0], paths[2])
    for pattern in ["d", "d/*", "**/*of*"]:
        assert "only 2 of 3" in tfp.error(f'read_lines("{pattern}")')
    assert tfp.values(f'read_lines("{paths[0]}") |> count') == [1]
    put_rows(tfp, paths[1])
    assert tfp.values('read_lines("d") |> count') == [3]


def test_shards_that_were_chosen_or_spread_are_not_missing(tfp):
    put_rows(tfp, "a/t-00000-of-00003.txt", "a/t-00001-of-00003.txt", "b/t-00002-of-00003.txt")
    for pattern, count in [("a/t-0000[01]-*", 2), ("a/t-{00000..00001}-of-00003.txt", 2), ("*/t-*", 3)]:
        assert tfp.values(f'read_lines("{pattern}") |> count') == [count]


@pytest.mark.parametrize(
    ("name", "is_told"),
    [
        ("s-{:04}.tar", True),
        ("s-{:04}.jsonl.gz", True),
        ("shard_{:03}.csv", True),
        ("part-{:05}", True),
        ("part-{:05}-1b2c3d4e-0a1b-c000.snappy.parquet", True),
        ("day=1/part-{:05}-1b2c3d4e-0a1b.c000.snappy.parquet", False),
        ("{:06}.json", False),
        ("part_{:04}.jpg", False),
        ("202{}.parquet", False),
    ],
)
def test_a_gap_among_shards_with_no_count_is_told(tfp, name, is_told):
    put_rows(tfp, *(f"d/{name.format(number)}" for number in [0, 1, 3]))
    done = tfp.run('list_files("d") |> count')
    assert (done.stdout.strip(), "1 shard may be missing" in done.stderr) == ("3", is_told)


def test_a_backup_is_not_the_kind_to_choose(tfp):
    put_rows(tfp, "d/a.jsonl", "d/a.jsonl.bak")
    assert "d/**/*.jsonl" in tfp.error('read_lines("d")')


def test_an_arrow_stream_that_stops_after_a_batch(tfp):
    out = io.BytesIO()
    table = pa.table({"id": [1, 2]})
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table)
        tfp.put("cut.arrow", out.getvalue())
    tfp.put("whole.arrow", out.getvalue())
    assert tfp.run('read_arrow("cut.arrow") |> count').stderr.count("rows may be missing") == 1
    assert tfp.run('read_arrow("whole.arrow") |> count').stderr == ""


def test_two_uploads_of_one_shard(tfp):
    put_rows(tfp, "d/t-00000-of-00001-aa11.txt", "d/t-00000-of-00001-bb22.txt")
    assert "two writings" in tfp.error('read_lines("d")')


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2)])
def test_a_stale_writing_is_neither_left_nor_deleted(tfp, before, after):
    tfp.values(f'from_range(10) |> write("o/t.txt", shards={before})')
    assert "earlier writing" in tfp.error(f'from_range(3) |> write("o/t.txt", shards={after})')
    assert tfp.values('read_lines("o") |> count') == [10]
    resharded = tfp.run(f'read_lines("o") |> write("o/t.txt", shards={after})')
    assert (resharded.stdout.strip(), "earlier writing" in resharded.stderr) == ("10", True)


@pytest.mark.parametrize(
    ("log", "folder", "kind"),
    [
        ("_delta_log/0.json", "", "Delta"),
        ("_delta_log/0.json", "day=1/", "Delta"),
        (".hoodie/hoodie.properties", "day=1/", "Hudi"),
        ("metadata/v1.metadata.json", "data/", "Iceberg"),
        ("metadata/00001-ab.metadata.json", "data/day=1/", "Iceberg"),
    ],
)
def test_a_table_with_a_log(tfp, log, folder, kind):
    out = io.BytesIO()
    pq.write_table(pa.table({"id": [1]}), out)
    tfp.put(f"t/{log}", "{}")
    tfp.put(f"t/{folder}a.parquet", out.getvalue())
    (tfp.folder / "link").symlink_to(f"t/{folder}")
    for pattern in ["t", f"t/{folder}", f"t/{folder}*.parquet", "**/*.parquet", "link", "link/*.parquet"]:
        assert kind in tfp.error(f'read_parquet("{pattern}")')
    assert tfp.values(f'read_parquet("t/{folder}a.parquet") |> count') == [1]


@pytest.mark.parametrize(
    "names",
    [
        ["train.txt", "test.txt"],
        ["Train/0.txt", "val2017/0.txt"],
        ["en_train.txt", "en_dev.txt"],
        ["trainval/0.txt", "test/0.txt"],
        ["train_val/0.txt", "test/0.txt"],
        ["trainval/train/0.txt", "trainval/val/0.txt"],
        ["TrainSet/0.txt", "testset/0.txt"],
        ["train/0.txt", "holdout/0.txt"],
    ],
)
def test_splits_in_one_folder(tfp, names):
    put_rows(tfp, *(f"d/{name}" for name in names))
    assert "different splits" in tfp.error('read_lines("d")')
    assert "different splits" in tfp.run('read_lines("d/**/*.txt")').stderr
    for code in [f'read_lines("d/{{{",".join(names)}}}")', 'list_files("d")']:
        done = tfp.run(f"{code} |> count")
        assert (done.stdout.strip(), done.stderr) == ("2", "")


def test_documents_on_trains_and_tests_are_no_splits(tfp):
    put_rows(tfp, "d/night_train.txt", "d/blood_test.txt", "d/a.txt", "d/b.txt", "d/c.txt")
    assert tfp.values('read_lines("d") |> count') == [5]


def test_splits_are_no_classes(tfp):
    put_rows(tfp, "d/train/cat/a.png", "d/test/cat/a.png")
    assert "splits, not classes" in tfp.error('list_classes("d")')


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_damage_to_the_header_of_an_arrow_batch(tfp, writer):
    table, out = pa.table({"i": range(40)}), io.BytesIO()
    with writer(out, table.schema) as batches:
        ends = []
        for batch in table.to_batches(10):
            batches.write_batch(batch)
            ends.append(out.tell())
    for at in range(ends[0], ends[1] - 80, 4):
        tfp.put("a.arrow", out.getvalue()[:at] + bytes(4) + out.getvalue()[at + 4 :])
        done = tfp.run('read_arrow("a.arrow") |> drain')
        assert done.stdout.strip() == "40" or "damaged" in done.stderr, at


def put_megatron(tfp, ids, lengths, documents):
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(documents))
    starts = 2 * (np.cumsum(lengths) - lengths)
    tfp.put("c.idx", head + np.array(lengths, "<i4").tobytes() + np.array([*starts, *documents], "<i8").tobytes())
    tfp.put("c.bin", np.array(ids, "<u2").tobytes())


def test_megatron_sequences_outside_documents(tfp):
    put_megatron(tfp, range(6), [1, 1, 2, 2], [0, 2])
    assert tfp.values('read_megatron("c")') == [[0, 1], [2, 3], [4, 5]]
    put_megatron(tfp, range(6), [1, 1, 2, 2], [1, 4])
    assert "don't match" in tfp.error('read_megatron("c")')


@pytest.mark.parametrize("start", [[0x0178, 5000], [0x9C78, 9], [0x8B1F, 8], [0xB528, 0xFD2F]])
def test_ids_that_begin_like_a_compressed_stream(tfp, start):
    ids = [*start, *range(7000, 7098)]
    put_megatron(tfp, ids, [100], [0, 1])
    assert tfp.values('read_megatron("c")') == tfp.values('read_tokens("c.bin", 100)') == [ids]
    assert tfp.values('read_fixed_records("c.bin", 2) |> count') == [100]
    tfp.put("c.bin", gzip.compress(np.array(ids, "<u2").tobytes()))
    assert tfp.values('read_tokens("c.bin", 100)') == [ids]


@pytest.mark.parametrize("mark", "|;\t")
def test_one_column_whose_cells_hold_a_delimiter(tfp, mark):
    cells = [cell.replace("|", mark) for cell in ["a|b", "c|d|e", "f", "g|h"]]
    tfp.put("a.csv", "\n".join(["genres", *cells]))
    assert tfp.values('read_csv("a.csv") |> map(r => r.genres)') == cells
    tfp.put("a.csv", "genres\na|b\nc|d\ne|f\n".replace("|", mark))
    assert "one column" in tfp.error('read_csv("a.csv")')
    tfp.put("a.csv", "Harvest\ncrop|kg\nleek|2\nkale|3\n".replace("|", mark))
    assert tfp.values('read_csv("a.csv") |> map(r => r.kg)') == [2, 3]


def damage(path, share):
    content = bytearray(path.read_bytes())
    at = int(share * (len(content) - 16))
    content[at : at + 16] = bytes(byte ^ 1 for byte in content[at : at + 16])
    path.write_bytes(content)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_damaged_index_is_made_again(tfp, monkeypatch, share):
    monkeypatch.setenv("TFP_CACHE_DIR", str(tfp.folder / "cache"))
    tfp.put("a.txt", "".join(f"{number:04}{'x' * 20_000}\n" for number in range(900)))
    code = 'set_seed(1); read_lines("a.txt") |> shuffle |> map(line => strings.substr(line, 0, 4))'
    before = tfp.values(code)
    [index] = [path for path in (tfp.folder / "cache").rglob("*") if path.is_file() and path.stat().st_size > 9000]
    damage(index, share)
    assert tfp.values(code) == tfp.values(code) == before


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_damaged_cache_is_made_again(tfp, share):
    code = 'from_range(20_000) |> cache("c")'
    tfp.values(code)
    sound = (tfp.folder / "c").read_bytes()
    damage(tfp.folder / "c", share)
    assert tfp.values(code) == list(range(20_000))
    assert (tfp.folder / "c").read_bytes() == sound


@pytest.mark.parametrize("is_added", [False, True])
def test_a_tokenizer_with_an_absurd_id(tfp, is_added):
    huge = 4_000_000_000
    model = {"type": "WordLevel", "unk_token": "a", "vocab": {"a": 0, "b": 1 if is_added else huge}}
    tfp.put("tokenizer.json", json.dumps({"model": model, "added_tokens": [{"id": huge, "content": "c"}] * is_added}))
    assert str(huge) in tfp.error('tokenize("a", "tokenizer.json")')
