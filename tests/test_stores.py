"""Reading and writing data in stores."""

import itertools
import json
import sys
from pathlib import Path

import pytest
from stores import KEYS, Azure, Files, Hub, lines

pytest_plugins = ["store_fixtures"]

DATA = Path(__file__).parents[1] / "examples/data"
ROWS = 'from_range(40) |> map(n => {n, word: f"w{n}"})'


def is_download(request):
    return request.command == "GET" and "list-type" not in request.path


@pytest.mark.parametrize("extension", ["csv", "jsonl.gz", "tfrecord", "parquet"])
def test_shards_are_written_and_read_back(shell, store, extension):
    reader = f"read_{extension.split('.')[0]}"
    shell.values(f'write({ROWS}, "{store.root}/t/old.{extension}", shards=2)')
    shell.values(f'write({ROWS}, "{store.root}/t/old.{extension}", shards=3)')
    shell.values(f'write({ROWS}, "t/old.{extension}", shards=3)')
    expected = shell.values(f'{reader}("t/*")')
    assert len(expected) == 40 and len(store.names()) == 3
    for pattern in ("t/*", "t", "**/old-0000?-*", f"t/old-0000{{0..2}}-of-00003.{extension}"):
        assert shell.values(f'{reader}("{store.root}/{pattern}")') == expected


def test_arrays_files_archives_and_partitions(shell, store):
    store.put("shapes.tar", (DATA / "shapes.tar").read_bytes())
    store.put("days/", b"")
    for day in (1, 2):
        store.put(f"days/day={day}/a b.csv", b"x\n%d5\n" % day)
    shell.values(f'save(range(3), "{store.root}/x.npy"); io.write_file("{store.root}/note.txt", "hello")')
    assert shell.values(f'load("{store.root}/x.npy")') == [[0, 1, 2]]
    assert shell.values(f'list_files("{store.root}/*.txt") |> map(io.read_file)') == ["hello"]
    assert shell.values(f'read_csv("{store.root}/days")') == [{"x": 15, "day": 1}, {"x": 25, "day": 2}]
    assert shell.values(f'read_tar("{store.root}/shapes.tar")') == shell.values(f'read_tar("{DATA}/shapes.tar")')
    assert "read_tar" in shell.run("inspect", f"{store.root}/shapes.tar").stdout
    assert "no file matches" in shell.error(f'read_csv("{store.root}/absent.csv")')


def test_parquet_fetches_only_its_columns_and_a_later_epoch_nothing(shell, store):
    fields = ", ".join(f"c{i}: random.uniform([], dtype=float64)" for i in range(12))
    shell.values(f'write(from_range(100000) |> map(n => {{{fields}}}), "{store.root}/wide.parquet")')
    script, store.sent = f'read_parquet("{store.root}/wide.parquet") |> map(r => r.c5) |> drain', 0
    assert shell.values(script) == [100000]
    assert 800_000 < store.sent < 1_100_000
    store.sent = 0
    assert shell.values(script) == [100000] and store.sent == 0


@pytest.mark.parametrize("fault", ["cut", "stall", (503, {}, b""), (429, {}, b"")])
def test_a_passing_failure_is_retried(shell, store, fault):
    store.put("a.txt", lines(30_000))
    turns = itertools.count()
    store.fault = lambda request: fault if is_download(request) and next(turns) in (0, 1, 3) else None
    numbers = f'read_lines("{store.root}/a.txt") |> map(s => strings.to_number(s, float64))'
    script = f"{numbers} |> batch(30000) |> map(reduce_sum)"
    assert shell.values(script) == [sum(range(30_000))]
    if isinstance(fault, str):
        assert store.sent == 3_000_000


@pytest.mark.parametrize("reader", ["read_lines", "read_parquet"])
def test_a_lasting_failure_is_no_bad_record(shell, store, reader):
    store.put("a", (DATA / "harvest.parquet").read_bytes())
    shell.env["TFP_STALL_SECONDS"] = "0.1"
    store.fault = lambda request: (500, {}, b"DUMMYKEYID dummytoken") if is_download(request) else None
    error = shell.error(f'{reader}("{store.root}/a") |> ignore_errors')
    assert "the server answers 500" in error and "dummy" not in error.lower()


def test_an_object_that_changes_is_an_error(shell, store):
    store.put("a.txt", lines(30_000))
    turns = itertools.count()

    def overwrite(request):
        if is_download(request) and next(turns) == 1:
            store.put("a.txt", lines(30_000).replace(b"1", b"2"))

    store.fault = overwrite
    assert "has changed" in shell.error(f'read_lines("{store.root}/a.txt") |> ignore_errors |> drain')


def test_a_state_follows_the_objects_and_holds_no_key(shell, store):
    store.put("a.txt", b"1\n2\n3\n")
    script, flags = f'read_lines("{store.root}/a.txt")', ("--checkpoint", "state", "--limit", "1")
    assert shell.values(script, *flags) + shell.values(script, *flags) == ["1", "2"]
    assert not any(b"dummy" in path.read_bytes().lower() for path in shell.folder.rglob("*") if path.is_file())
    store.put("a.txt", b"4\n5\n6\n")
    assert "has changed" in shell.error(script, *flags)
    assert shell.values(script) == ["4", "5", "6"]


def test_a_state_from_a_disk_resumes_on_a_copy_in_a_store(shell, store):
    shell.put("data/a.txt", "1\n2\n3\n")
    store.put("same/a.txt", b"1\n2\n3\n")
    store.put("other/a.txt", b"1\n2\n4\n")
    script, flags = 'param root; read_lines(f"{root}/*.txt")', ("--checkpoint", "state", "--limit", "1", "--set")
    assert shell.values(script, *flags, "root=data") == ["1"]
    assert "changed" in shell.error(script, *flags, f"root={store.root}/other")
    assert [shell.values(script, *flags, f"root={store.root}/same") for _ in range(2)] == [["2"], ["3"]]


def test_the_cache_is_bounded_and_mends_itself(shell, store):
    for number in range(12):
        store.put(f"{number}.txt", lines(1000))
    shell.env["TFP_CACHE_SIZE"] = "600kB"
    script = f'read_lines("{store.root}/*.txt") |> unique |> drain'
    assert shell.values(script) == [1000]
    blocks = [path for path in (shell.folder / ".cache/tfp").rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in blocks) <= 600_000
    for path in blocks:
        path.write_bytes(path.read_bytes().replace(b"7", b"x"))
    assert shell.values(script) == [1000]


def test_a_failed_write_leaves_the_old_shards(shell, store):
    shell.values(f'write({ROWS}, "{store.root}/t.csv", shards=2)')
    before = shell.values(f'read_csv("{store.root}/*.csv")')
    store.fault = lambda request: (403, {}, b"") if request.command == "PUT" and "00001" in request.path else None
    assert "denied" in shell.error(f'write({ROWS} |> take(4), "{store.root}/t.csv", shards=2)')
    assert shell.values(f'read_csv("{store.root}/*.csv")') == before
    store.fault = lambda request: (
        (403, {}, b"")
        if request.command == "POST" and "00002.csv?uploadId" in request.path and "00001-of" in request.path
        else None
    )
    shell.error(f'write({ROWS} |> take(4), "{store.root}/t.csv", shards=2)')
    assert "some are old and some new" in shell.error(f'read_csv("{store.root}/*.csv")')


def test_keys_follow_no_redirect(shell, store):
    with Files({}) as elsewhere:
        store.fault = lambda request: (307, {"Location": elsewhere.url + request.path}, b"")
        assert "redirects" in shell.error(f'read_lines("{store.root}/a.txt")')
        assert elsewhere.requests == []


def test_a_profile_gives_the_keys_the_region_and_the_endpoint(shell, store):
    store.put("a.txt", b"1\n")
    (shell.folder / ".aws").mkdir()
    (shell.folder / "keys.py").write_text("""print('{"AccessKeyId": "FROMPROCESS", "SecretAccessKey": "s"}')""")
    (shell.folder / ".aws/credentials").write_text("[plain]\naws_access_key_id = FROMFILE\naws_secret_access_key = s\n")
    common = f"region = eu-north-1\nendpoint_url = {store.url}\n"
    config = f"[profile plain]\n{common}[profile process]\n{common}credential_process = {sys.executable} keys.py\n"
    (shell.folder / ".aws/config").write_text(config)
    shell.env = {name: value for name, value in shell.env.items() if name not in KEYS and name != "AWS_ENDPOINT_URL"}
    for profile, key in [("plain", "FROMFILE"), ("process", "FROMPROCESS")]:
        shell.env["AWS_PROFILE"] = profile
        assert shell.values(f'read_lines("{store.root}/a.txt")') == ["1"]
        signature = store.requests[-1][2]["authorization"]
        assert key in signature and "eu-north-1" in signature
    shell.env["AWS_PROFILE"] = "absent"
    assert "no AWS profile" in shell.error(f'read_lines("{store.root}/a.txt")')


def test_the_editor_contacts_no_store(shell, store):
    document = {"uri": "file:///a.tfp", "text": f'read_csv("{store.root}/*.csv") |> map(r => r.x)'}
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "initialized", "params": {}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {
            "id": 2,
            "method": "textDocument/hover",
            "params": {"textDocument": document, "position": {"line": 0, "character": 2}},
        },
        {"id": 3, "method": "shutdown"},
        {"method": "exit"},
    ]
    texts = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    done = shell.run("lsp", input="".join(f"Content-Length: {len(text)}\r\n\r\n{text}" for text in texts))
    assert '"id":2' in done.stdout and "severity" not in done.stdout and store.requests == []


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_server(shell, has_ranges):
    with Files({"/0.txt": lines(25_000), "/1.txt": b"last\n"}, has_ranges) as web:
        assert shell.values(f'read_lines("{web.url}/{{0..1}}.txt") |> skip(24999)') == [f"{24999:099}", "last"]
        assert "lists no files" in shell.error(f'read_lines("{web.url}/*.txt")')
        shell.values(f'write(from_range(2), "{web.url}/new.txt")')
        assert web.files["/new.txt"] == b"0\n1\n"


def test_a_signature_in_a_url_is_sent_and_never_shown(shell):
    with Files({"/a.csv": b"x,y\n1,2\n2,3,4\n5,6\n"}) as web:
        flags = ("--set", f"url={web.url}/a.csv?signature=hunter2")
        for script in (
            'read_csv(url, delimiter=",")',
            "read_lines(url) |> map(strings.to_number)",
            "read_parquet(url)",
        ):
            error = shell.error(f"param url; {script}", *flags, "--checkpoint", "state")
            assert "a.csv" in error and "hunter2" not in error
            state = shell.folder / "state"
            assert not state.exists() or b"hunter2" not in state.read_bytes()
            state.unlink(missing_ok=True)
        assert all(path.endswith("hunter2") for _, path, _ in web.requests)


def test_the_hub(shell):
    files = {
        "/data/a.jsonl": b'{"x": 1}\n',
        "/data/b.jsonl": b'{"x": 2}\n',
        "/tokenizer.json": (DATA / "tokenizer.json").read_bytes(),
    }
    with Files(files) as content, Hub(content) as hub:
        shell.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "dummytoken"}
        assert shell.values('read_jsonl("hf://datasets/owner/name@v1/data/*.jsonl")') == [{"x": 1}, {"x": 2}]
        assert "/datasets/owner/name/resolve/c0ffee/data/b.jsonl" in [path for _, path, _ in hub.requests]
        assert shell.values('tokenize("beans", "hf://owner/name")') == shell.values(
            f'tokenize("beans", "{DATA}/tokenizer.json")'
        )
        assert all(headers["authorization"] == "Bearer dummytoken" for *_, headers in hub.requests)
        assert not any("authorization" in headers for *_, headers in content.requests)


def test_google_and_azure(shell, store):
    store.client.put_object(Bucket=store.bucket, Key="d/a.txt", Body=b"google\n", ACL="public-read")
    shell.env["STORAGE_EMULATOR_HOST"] = store.url
    assert shell.values(f'read_lines("gs://{store.bucket}/d/*.txt")') == ["google"]
    with Azure({"/box/d/a.txt": b"azure\n"}) as azure:
        shell.env["AZURE_STORAGE_CONNECTION_STRING"] = f"AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint={azure.url}"
        shell.values('write(from_range(1), "az://box/d/b.txt")')
        assert shell.values('read_lines("az://box/d/*.txt")') == ["azure", "0"]
        assert azure.requests[0][2]["authorization"].startswith("SharedKey dummy:")
