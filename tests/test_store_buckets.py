"""What real buckets hold, and how they fail."""

import gzip
import json
import time
from pathlib import Path

import pytest
from stores import KEYS, Answers, Azure, Files, Hub, at_first

pytest_plugins = ["store_fixtures"]

DATA = Path(__file__).parents[1] / "examples/data"
OUTAGE = (503, {}, b"")


@pytest.mark.parametrize(
    "markers", [["d"], ["d/"], ["d_$folder$", "d/sub_$folder$"], ["d", "d/", "d/sub", "d/sub/in/"]]
)
def test_folder_markers_hide_no_rows(shell, store, markers):
    for key in markers:
        store.put(key, b"placeholder" if key == "d/sub/in/" else b"")
    store.put("d/a.txt", b"1\n")
    store.put("d/sub/in/b.txt", b"2\n")
    for pattern in ("d", "d/", "d/**"):
        assert shell.values(f'read_lines("{store.root}/{pattern}")') == ["1", "2"]
    assert shell.values(f'list_files("{store.root}/d/*")') == [f"{store.root}/d/a.txt"]


def test_an_empty_object_is_an_empty_file(shell, store):
    store.put("empty", b"")
    assert shell.values(f'read_lines("{store.root}/empty")') == []


def test_odd_keys(shell, store):
    names = [
        "a b",
        "a+b",
        "a%20b",
        "a%2Fb",
        "é",
        "a&<b>",
        "a#b",
        "a\tb",
        "a\x01b",
        " a",
        "a ",
        "a\\b",
        "/a",
        "a//b",
        "[a]",
    ]
    names += ["a?b", "a*b", "a=b;c"]
    for name in names:
        store.put(f"d/{name}/{name}.txt", json.dumps(name).encode())
    assert sorted(map(json.loads, shell.values(f'read_lines("{store.root}/d")'))) == sorted(names)
    by_name = shell.values(f'list_files("{store.root}/d/**") |> map(io.read_file)')
    assert sorted(map(json.loads, by_name)) == sorted(names)
    for name in names:
        url = f"url={store.root}/d/{name}/{name}.txt"
        assert shell.values("param url; read_lines(url)", "--set", url) == [json.dumps(name)]
    assert shell.values(f'read_lines("{store.root}/d/[a]")') == ['"[a]"']
    assert "doubled slash" in shell.error(f'io.write_file("{store.root}//a.txt", "")')


def test_dots_in_a_key_are_not_resolved(shell, serve):
    azure = serve(Azure({"/box/a.txt": b"outer\n", "/box/d/../a.txt": b"inner\n", "/box/d/./b.txt": b"dot\n"}))
    shell.env["AZURE_STORAGE_CONNECTION_STRING"] = f"BlobEndpoint={azure.url}"
    assert shell.values('read_lines("az://box/d/../a.txt")') == ["inner"]
    assert shell.values('read_lines("az://box/d")') == ["inner", "dot"]


def test_keys_that_may_not_list(shell, store):
    store.put("model/tokenizer.json", (DATA / "tokenizer.json").read_bytes())
    store.put("model", b"")

    def deny(request):
        paths = [f"/{store.bucket}/{key}" for key in store.names()]
        return (403, {}, b"") if request.command in ("GET", "HEAD") and request.path not in paths else None

    store.fault = deny
    shell.values(f'write(from_range(4), "{store.root}/n.txt", shards=2)')
    assert len(shell.values(f'read_lines("{store.root}/n-0000{{0..1}}-of-00002.txt")')) == 4
    assert shell.values(f'tokenize("beans", "{store.root}/model")')
    assert "each file's name" in shell.error(f'read_lines("{store.root}/*.txt")')
    assert "cannot list" in shell.error(f'read_lines("{store.root}/model")')
    assert "misspelt" in shell.error(f'read_lines("{store.root}/absent.txt")')


def test_a_denied_file_is_not_taken_for_a_missing_one(shell, store):
    store.put("model/tokenizer.json", (DATA / "tokenizer.json").read_bytes())
    store.put("model/tokenizer_config.json", b"{}")
    store.fault = lambda request: (
        (403, {}, b"") if request.path.endswith(("/tokenizer_config.json", "/model")) else None
    )
    assert "denied" in shell.error(f'tokenize("beans", "{store.root}/model")')
    assert len(shell.values(f'list_files("{store.root}/model")')) == 2


def paged(request):
    """Three keys, one a page. The last page is reached as in the first version of S3's listing."""
    page = 2 if "marker=d%2F1" in request.path else 1 if "continuation-token=next" in request.path else 0
    more = ["<NextContinuationToken>next</NextContinuationToken>", "<IsTruncated>true</IsTruncated>", ""][page]
    entry = f"<Contents><Key>d/{page}</Key><Size>1</Size><ETag>a</ETag></Contents>"
    return 200, {}, f"<ListBucketResult>{entry}{more}</ListBucketResult>".encode()


@pytest.mark.parametrize("fault", ["cut", "stall", OUTAGE, (200, {"Content-Length": None}, b"")])
@pytest.mark.parametrize("root", ["s3://b", "gs://b", "az://box", "hf://datasets/o/n"])
def test_a_later_page_of_a_listing_is_retried(shell, serve, root, fault):
    if root.startswith("az"):
        server = serve(Azure({f"/box/d/{n}": b"x" for n in range(3)}))
    elif root.startswith("hf"):
        server = serve(Hub(serve(Files({f"/d/{n}": b"x" for n in range(3)}))))
    else:
        server = serve(Answers(paged))
    shell.env |= KEYS | dict.fromkeys(["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT"], server.url)
    shell.env["AZURE_STORAGE_CONNECTION_STRING"] = f"BlobEndpoint={server.url}"
    server.fault = lambda request: fault if len(server.requests) == 3 else None
    assert shell.values(f'list_files("{root}/d/*")') == [f"{root}/d/{n}" for n in range(3)]
    assert len(server.requests) == len(set(server.paths())) + 1


def test_a_listing_that_ends_between_two_keys_is_not_taken_as_whole(shell, serve):
    server = serve(Answers(paged))
    cut = b"<ListBucketResult><Contents><Key>d/0</Key><Size>1</Size></Contents>"
    server.fault = at_first(1, (200, {"Content-Length": None}, cut))
    shell.env |= KEYS | {"AWS_ENDPOINT_URL": server.url}
    assert len(shell.values('list_files("s3://b/d/*")')) == 3


STEPS = {
    "begin": lambda request: request.path.endswith(("?uploads", "?uploads=")),
    "part": lambda request: "partNumber=2" in request.path,
    "complete": lambda request: request.command == "POST" and "uploadId" in request.path,
}


@pytest.mark.parametrize("step", STEPS)
def test_an_outage_in_a_large_write(shell, store, step):
    store.fault = at_first(5, OUTAGE, STEPS[step])
    shell.values(f'save(range(1500000), "{store.root}/x.npy")')
    assert len(store.paths("partNumber=1")) == 1
    assert shell.values(f'reduce_sum(load("{store.root}/x.npy"))') == [sum(range(1500000))]


def test_each_step_of_writing_shards_may_fail_once(shell, store):
    shell.values(f'write(from_range(9), "{store.root}/n.txt", shards=3)')
    store.requests.clear()
    store.fault = lambda request: OUTAGE if len(store.requests) % 2 else None
    shell.values(f'write(from_range(1), "{store.root}/n.txt", shards=2)')
    assert store.names() == ["n-00000-of-00002.txt", "n-00001-of-00002.txt"]


@pytest.mark.parametrize("is_done", [True, False])
def test_a_lost_answer_to_the_last_step(shell, store, is_done):
    """The store then says that it knows no such upload, whether that was completed or dropped."""
    shell.values(f'save(range(1500000) + 1, "{store.root}/x.npy")')
    answers = iter([OUTAGE, (404, {}, b"<Error><Code>NoSuchUpload</Code></Error>")])

    def lose(request):
        answer = next(answers) if STEPS["complete"](request) else None
        if answer == OUTAGE and is_done:
            store.answer(request)
        return answer

    store.fault = lose
    assert (shell.run("-e", f'save(range(1500000), "{store.root}/x.npy")').returncode == 0) == is_done


def test_a_lasting_outage_leaves_no_part(shell, store):
    shell.env["TFP_STALL_SECONDS"] = "0.2"
    store.fault = lambda request: OUTAGE if STEPS["part"](request) else None
    assert "503" in shell.error(f'save(range(1500000), "{store.root}/x.npy")')
    assert store.names() == [] and "Uploads" not in store.client.list_multipart_uploads(Bucket=store.bucket)


def test_a_large_write_to_azure(shell, serve):
    azure = serve(Azure({}))
    azure.fault = lambda request: OUTAGE if request.command == "PUT" and len(azure.requests) % 2 else None
    shell.env["AZURE_STORAGE_CONNECTION_STRING"] = f"AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint={azure.url}"
    shell.values('save(range(1500000), "az://box/x.npy")')
    assert shell.values('reduce_sum(load("az://box/x.npy"))') == [sum(range(1500000))]


def test_a_slow_upload_is_sent_once(shell, serve):
    def slowly(stream, length):
        return b"".join(time.sleep(0.02) or stream.read(min(65536, length - at)) for at in range(0, length, 65536))

    server = serve(Files({}))
    server.receive = slowly
    shell.env |= KEYS | {"AWS_ENDPOINT_URL": server.url, "TFP_STALL_SECONDS": "0.5"}
    shell.values('save(zeros([6000000], uint8), "s3://b/x.npy")')
    assert len(server.requests) == 1 and len(server.files["/b/x.npy"]) > 6000000


def test_googles_gzip_is_undone_for_every_reader(shell, store):
    def transcode(request):
        return None if request.headers["Accept-Encoding"] == "gzip" else (200, {"Content-Length": None}, b"unpacked")

    store.fault = transcode
    shell.env["STORAGE_EMULATOR_HOST"] = store.url
    parquet = (DATA / "harvest.parquet").read_bytes()
    for key, body in {"a.txt": b"1\n2\n", "b.txt.gz": gzip.compress(b"3\n"), "c.parquet": parquet}.items():
        packed = {"Body": gzip.compress(body), "ContentEncoding": "gzip"}
        store.client.put_object(Bucket=store.bucket, Key=key, ACL="public-read", **packed)
    store.client.put_object(Bucket=store.bucket, Key="plain.gz", ACL="public-read", Body=gzip.compress(b"", mtime=0))
    root = f"gs://{store.bucket}"
    # The second round finds the bytes in the cache.
    for _ in range(2):
        assert shell.values(f'read_lines("{root}/*.txt*")') == ["1", "2", "3"]
        assert shell.values(f'list_files("{root}/*.txt") |> map(io.read_file)') == ["1\n2\n"]
        assert shell.values(f'read_parquet("{root}/c.parquet") |> drain') == [3]
        assert shell.values(f'strings.length(io.read_file("{root}/plain.gz"))') == [20]


@pytest.mark.parametrize(
    ("log", "rows", "kind"),
    [
        ("_delta_log/0.json", "part-0.parquet", "Delta"),
        ("metadata/v1.metadata.json", "data/day=1/00000-0-5f0c1d2e-aaaa-bbbb.parquet", "Iceberg"),
    ],
)
def test_a_table_with_a_log(shell, store, log, rows, kind):
    store.put(f"t/{log}", b"{}")
    store.put(f"t/{rows}", (DATA / "harvest.parquet").read_bytes())
    for pattern in ["t", "t/**/*.parquet", f"t/{rows}*"]:
        assert kind in shell.error(f'read_parquet("{store.root}/{pattern}")')


def test_missing_and_stale_shards(shell, store):
    shell.values(f'from_range(9) |> write("{store.root}/t.txt", shards=3)')
    assert "earlier writing" in shell.error(f'from_range(9) |> write("{store.root}/t.txt")')
    store.client.delete_object(Bucket=store.bucket, Key="t-00001-of-00003.txt")
    for pattern in ["", "/t-*"]:
        assert "only 2 of 3" in shell.error(f'read_lines("{store.root}{pattern}")')
