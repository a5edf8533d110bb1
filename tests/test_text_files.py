"""Compressed, misnamed, large and sharded text files."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pytest

TABLE = b"id,crop\n1,beans\n2,leeks\n"
ROWS = [{"id": 1, "crop": "beans"}, {"id": 2, "crop": "leeks"}]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize(
    "packed",
    [
        bz2.compress(TABLE[:10]) + bz2.compress(TABLE[10:]),
        lzma.compress(TABLE[:10]) + lzma.compress(TABLE[10:]),
        gzip.compress(TABLE) + bytes(512),
        zipped({"d/": b"", "d/a.csv": TABLE, "__MACOSX/d/._a.csv": b"?"}),
        zipped({"a.csv": TABLE}, zipfile.ZIP_STORED),
    ],
    ids=["bzip2", "xz", "padded gzip", "zip", "stored zip"],
)
def test_compression_is_undone_and_a_cut_is_an_error(tfp, packed):
    tfp.put("a.csv", packed)
    assert tfp.values('read_csv("a.csv")') == ROWS
    tfp.put("a.csv", packed.rstrip(b"\0")[:-6])
    assert "a.csv" in tfp.error('read_csv("a.csv")')


def test_a_zip_is_held_to_its_checksum(tfp):
    tfp.put("a.zip", zipped({"a.csv": TABLE}, zipfile.ZIP_STORED).replace(b"leeks", b"leaks"))
    assert "checksum" in tfp.error('read_csv("a.zip")')


@pytest.mark.parametrize("reader", ["read_csv", "read_jsonl", "read_lines", "read_libsvm"])
@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>\n", "HTML"),
        (zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), "spreadsheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100), "spreadsheet"),
        (zipped({"a.csv": TABLE, "b.csv": TABLE}), "2 files"),
    ],
    ids=["pointer", "page", "xlsx", "xls", "two files"],
)
def test_what_is_not_the_data_is_named(tfp, reader, content, named):
    tfp.put("data.txt", content)
    assert named in tfp.error(f'{reader}("data.txt")')


def test_a_small_input_is_inferred_from_whole(tfp):
    tfp.put("a.csv", "n,m\n" + "1,1\n" * 20_000 + "2.5,\n" + "1,1\n" * 20_000)
    assert tfp.values('read_csv("a.csv") |> skip(20_000) |> take(1) |> map(r => (r.n, is_nan(r.m)))') == [[2.5, True]]
    tfp.put("a.jsonl", '{"n": 1}\n' * 20_000 + '{"n": 1, "note": "late"}\n')
    assert tfp.values('read_jsonl("a.jsonl") |> skip(20_000)') == [{"n": 1, "note": "late"}]


def test_a_large_input_is_sampled_throughout_and_a_miss_gives_the_spec(tfp):
    def lines(count, **fields):
        return (json.dumps({"pad": "x" * 1000, **fields}) + "\n") * count

    tfp.put("a.jsonl", lines(10_001, n=1) + lines(1, n=1, rare="yes") + lines(25_000, n=1) + lines(1, n=2.5))
    spec = "spec={pad: string[], n: float32[], rare: string?[]}"
    assert spec in tfp.error('read_jsonl("a.jsonl") |> drain')
    assert tfp.values(f'read_jsonl("a.jsonl", {spec}) |> filter(r => r.n > 1 or r.rare != "") |> count') == [2]


def test_shards_share_the_first_ones_header(tfp):
    tfp.put("d/0.csv", "id,2020\n1,a\n")
    tfp.put("d/1.csv", "id,2020\nx,5\n")
    assert tfp.values('read_csv("d") |> map(r => r.id)') == ["1", "x"]
    tfp.put("d/1.csv", "2,b\n3,c\n")
    assert "header" in tfp.error('read_csv("d")')


def test_names_for_a_table_of_text_need_a_header_argument(tfp):
    tfp.put("a.csv", "rain|one\nsun|two\n")
    assert "header=false" in tfp.error('read_csv("a.csv", names=["sky", "text"])')
    assert tfp.values('read_csv("a.csv", names=["sky", "text"], header=false) |> count') == [2]


def test_folders_name_columns_below_the_path(tfp):
    tfp.put("run=1/t/_SUCCESS", "")
    tfp.put("run=1/t/day=1/at=a%2Fb/part-0.csv", "n\n5\n")
    tfp.put("run=1/t/day=2/at=__HIVE_DEFAULT_PARTITION__/part-0.csv", "n\n6\n")
    tfp.put("run=1/t/day=2/at=c/part-0.csv", "")
    rows = [{"n": 5, "day": 1, "at": "a/b"}, {"n": 6, "day": 2, "at": None}]
    assert tfp.values('read_csv("run=1/t")') == tfp.values('read_csv("run=1/t/*/*/*.csv")') == rows
    assert tfp.values('read_csv("run=1/t/", columns=["day"])') == [{"day": 1}, {"day": 2}]


def test_a_misspelt_key_is_refused_at_any_depth(tfp):
    tfp.put("a.jsonl", '{"turns": [{"role": "user", "content": "hi"}]}\n')
    read = 'read_jsonl("a.jsonl", spec={turns: {contnet: string[?]}}'
    assert "did you mean `content`" in tfp.error(read + ")")
    assert tfp.values(read + ', defaults={turns: {contnet: "-"}})') == [{"turns": [{"contnet": "-"}]}]


def test_json_ids_with_a_gap_stay_exact_under_a_default(tfp):
    tfp.put("a.jsonl", f'{{"id": {2**62 + 1}}}\n{{}}\n')
    assert tfp.values('read_jsonl("a.jsonl", defaults={id: -1}) |> map(r => r.id)') == [2**62 + 1, -1]


def test_absent_features_do_not_pass_for_empty(tfp):
    tfp.values('from_range(1, 3) |> map(n => ({id: n, tokens: range(n)}, {steps: range(n)})) |> write("a.tfrecord")')
    parsed = 'read_tfrecord("a.tfrecord") |> map(s => io.parse_example(s, SPEC))'
    for code in ['read_examples("a.tfrecord", spec=SPEC)', parsed]:
        assert "`tokens`" in tfp.error(code.replace("SPEC", "{tokns: int64[?]}"))
        assert "SequenceExample" in tfp.error(code.replace("SPEC", "{steps: int64[?]}"))
        assert tfp.values(code.replace("SPEC", "{id: int64[]}")) == [{"id": 1}, {"id": 2}]
    assert tfp.values('read_examples("a.tfrecord", spec={rare: int64[?]}, defaults={rare: []})') == [{"rare": []}] * 2


def test_libsvm_files_of_one_script_agree(tfp):
    tfp.put("train.svm", "1 0:5 2:7\n")
    tfp.put("test.svm", "1 2:7\n")
    assert "num_features=3, zero_based=true" in tfp.error('(read_libsvm("train.svm"), read_libsvm("test.svm"))')
    tfp.put("tags.svm", "1,4 2:7\n")
    assert "several labels" in tfp.error('read_libsvm("tags.svm")')


def test_json_and_arrays_inside_records(tfp):
    for index in range(2):
        tfp.put(f"{index}.json", json.dumps({"box": [index, 2], "by": "Ada"}, indent=1))
        np.save(tfp.folder / f"{index}.npy", np.full(index + 1, 7, np.int16))

    def decoded(extension, arguments=""):
        return f'list_files("*.{extension}") |> map(p => io.decode_{extension}(io.read_file(p){arguments}))'

    assert tfp.values(decoded("json"))[1] == {"box": [1, 2], "by": "Ada"}
    assert tfp.values(decoded("json", ", {box: int64[2]}")) == [{"box": [0, 2]}, {"box": [1, 2]}]
    assert "no key `bx`" in tfp.error(decoded("json", ", {bx: float32[?]}"))
    assert tfp.values(decoded("npy")) == tfp.values(decoded("npy", ", int16[?]")) == [[7], [7, 7]]
    assert "int16[1], not float32[?]" in tfp.error(decoded("npy", ", float32[?]"))
