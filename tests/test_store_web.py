"""Plain web servers, and the Hub."""

import base64
import gzip
import itertools
import resource
import time
from email.utils import formatdate

import pytest
from stores import Answers, Files, Hub, at_first, lines

pytest_plugins = ["store_fixtures"]

COUNT = 50_000
BODY = lines(COUNT)
NO_TAGS = {"ETag": None, "Last-Modified": None}


def total(url):
    return f'read_lines("{url}") |> map(s => strings.to_number(s, float64)) |> collect |> reduce_sum'


class Quirky(Files):
    """`quirk` makes another answer of the usual one."""

    def __init__(self, quirk, has_ranges=True):
        self.quirk = quirk
        super().__init__({"/a.txt": BODY}, has_ranges)

    def answer(self, request):
        return self.quirk(request, *super().answer(request))


def with_headers(extra):
    return lambda request, status, headers, body: (status, headers | extra, body)


def on_head(answer):
    return lambda request, *usual: answer if request.command == "HEAD" else usual


def modified_now(request, status, headers, body):
    return status, headers | NO_TAGS | {"Last-Modified": formatdate(usegmt=True)}, body


def short_ranges(request, status, headers, body):
    return status, headers, body[:500_000] if status == 206 else body


QUIRKS = {
    "none": with_headers({}),
    "no length": with_headers({"Content-Length": None}),
    "no tags": with_headers(NO_TAGS),
    "neither": with_headers(NO_TAGS | {"Content-Length": None}),
    "a garbled time": with_headers({"Last-Modified": "yesterday", "Content-Disposition": "été"}),
    "modified now": modified_now,
    "short ranges": short_ranges,
    "ranges are refused": lambda request, *usual: (501, {}, b"") if "Range" in request.headers else usual,
    "HEAD has the length 0": on_head((200, {}, b"")),
    **{f"HEAD is {status}": on_head((status, {}, b"")) for status in (403, 404, 500, 501)},
}


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_quirks_of_web_servers(shell, serve, quirk, has_ranges):
    web = serve(Quirky(QUIRKS[quirk], has_ranges))
    assert shell.values(total(f"{web.url}/a.txt")) == [sum(range(COUNT))]
    if "HEAD" not in quirk:
        assert web.sent <= len(BODY) + 1
    web.files["/a.txt"] = b""
    assert shell.values(f'read_lines("{web.url}/a.txt")') == []


@pytest.mark.parametrize("quirk", ["none", "no length", "no tags", "modified now"])
def test_two_versions_are_never_mixed(shell, serve, quirk):
    web = serve(Quirky(QUIRKS[quirk]))
    letters = itertools.cycle([b"a", b"b", b"c", b"d", b"e"])
    web.fault = lambda request: web.files.update({"/a.txt": (next(letters) * 99 + b"\n") * COUNT})
    done = shell.run("-e", f'read_lines("{web.url}/a.txt") |> unique |> drain')
    assert done.stdout == "1\n" or "has changed" in done.stderr


@pytest.mark.parametrize("quirk", ["neither", "modified now"])
def test_a_state_follows_the_content_of_an_untagged_file(shell, serve, quirk):
    web = serve(Quirky(QUIRKS[quirk], has_ranges=False))
    web.files["/a.txt"] = b"1\n2\n3\n"
    arguments = f'read_lines("{web.url}/a.txt")', "--checkpoint", "state", "--limit", "1"
    assert shell.values(*arguments) + shell.values(*arguments) == ["1", "2"]
    web.files["/a.txt"] = b"4\n5\n6\n"
    assert "has changed" in shell.error(*arguments)


def test_a_state_holds_for_a_file_that_was_just_written(shell, serve):
    web = serve(Quirky(with_headers(NO_TAGS | {"Last-Modified": formatdate(usegmt=True)})))
    web.files["/a.txt"] = b"1\n2\n3\n"
    arguments = f'read_lines("{web.url}/a.txt")', "--checkpoint", "state", "--limit", "1"
    assert [shell.values(*arguments) for _ in range(3)] == [["1"], ["2"], ["3"]]


def test_a_cut_download_without_ranges_starts_again(shell, serve):
    web = serve(Files({"/a.txt": BODY}, has_ranges=False))
    web.fault = at_first(2, "cut", lambda request: request.command == "GET")
    assert shell.values(total(f"{web.url}/a.txt")) == [sum(range(COUNT))]


def test_a_server_that_hangs_up_after_each_answer(shell, serve):
    def answer(request):
        request.close_connection = True
        return (200, {}, b"1") if "far" in request.path else (302, {"Location": "/far"}, b"")

    assert shell.values(total(f"{serve(Answers(answer)).url}/{{1..40}}")) == [40]


def test_more_copies_than_descriptors(shell, serve):
    web = serve(Answers(lambda request: (200, {"Content-Length": None}, request.path[1:].encode())))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    done = shell.run("-e", total(f"{web.url}/{{0..199}}"), **limit)
    assert float(done.stdout or 0) == sum(range(200)), done.stderr


def test_a_server_that_always_sends_gzip(shell, serve):
    web = serve(Answers(lambda request: (200, {"Content-Encoding": "gzip"}, gzip.compress(b"text", mtime=0))))
    assert shell.values(f'io.read_file("{web.url}/a.txt")') == ["text"]


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_a_password_goes_to_its_own_server_only(shell, serve, place):
    other = serve(Files({"/far.txt": b"far\n"}))
    web = serve(Files({"/a.txt": b"1\n2\n"}))
    moves = {"/near.txt": "/a.txt", "/far.txt": f"{other.url}/far.txt".replace("127.0.0.1", "localhost")}

    def guard(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter 2@/").decode():
            return 401, {}, b""
        return (302, {"Location": moves[request.path]}, b"") if request.path in moves else None

    web.fault = guard
    assert "denied (401)" in shell.error(f'read_lines("{web.url}/a.txt")')
    if place == "netrc":
        shell.put(".netrc", '# mine\nmachine 127.0.0.1\n login me password "hunter 2@/"\ndefault login a password b\n')
    root = "root=" + (web.url.replace("//", "//me:hunter%202%40%2F@") if place == "url" else web.url)
    script = 'param root; read_lines([f"{root}/near.txt", f"{root}/far.txt"])'
    assert shell.values(script, "--set", root, "--checkpoint", "state", "--limit", "1") == ["1"]
    assert shell.values(script, "--set", root) == ["1", "2", "far"]
    assert not any("authorization" in headers for *_, headers in other.requests)
    shell.values('param root; io.write_file(f"{root}/new.txt", "new")', "--set", root)
    assert web.files["/new.txt"] == b"new"
    assert "hunter" not in shell.error('param root; read_lines(f"{root}/absent.txt")', "--set", root)
    assert "hunter" not in shell.error("param url; read_lines(url)", "--set", "url=http://me:hunter/2@127.0.0.1/a")
    files = [path for path in shell.folder.rglob("*") if path.is_file() and path.name != ".netrc"]
    assert not any(b"hunter" in path.read_bytes() for path in files)


def test_a_write_that_is_redirected_to_a_get_has_failed(shell, serve):
    web = serve(Files({"/login": b""}))
    web.fault = at_first(1, (302, {"Location": "/login"}, b""))
    assert "redirects" in shell.error(f'io.write_file("{web.url}/new.txt", "new")')


@pytest.fixture
def hub(shell, serve):
    hub = serve(Hub(serve(Files({"/d/a.txt": BODY}))))
    shell.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "dummytoken"}
    return hub


@pytest.mark.parametrize("name", ["a.txt", "*.txt"])
def test_a_file_is_resolved_once(shell, hub, name):
    hub.content.fault = lambda request: (503, {}, b"") if len(hub.content.requests) == 2 else None
    assert shell.values(total(f"hf://datasets/o/n/d/{name}")) == [sum(range(COUNT))]
    assert len(hub.paths("/resolve/")) == 1


def test_a_file_is_resolved_again_when_its_link_expires(shell, hub):
    def link(request):
        place = f"{hub.content.url}/d/a.txt?link={len(hub.paths('/resolve/'))}"
        return (302, {"Location": place}, b"") if "/resolve/" in request.path else None

    def expire(request):
        return (403, {}, b"") if request.path.endswith("link=1") and len(hub.content.requests) > 1 else None

    hub.fault = link
    hub.content.fault = expire
    assert shell.values(total("hf://datasets/o/n/d/*.txt")) == [sum(range(COUNT))]
    assert len(hub.paths("/resolve/")) == 2


@pytest.mark.parametrize("header", ["seconds", "date", "RateLimit"])
@pytest.mark.parametrize("part", ["/tree/", "/resolve/"])
def test_a_limit_is_waited_out_with_no_more_requests(shell, hub, part, header):
    shell.env["TFP_STALL_SECONDS"] = "0.3"
    refused = []

    def limit(request):
        if part not in request.path or refused and time.time() > refused[0] + 1.9:
            return None
        refused.append(time.time())
        waits = {"seconds": 2, "date": formatdate(time.time() + 3, usegmt=True)}
        return 429, {"Retry-After": waits[header]} if header in waits else {header: '"api";r=0;t=2'}, b""

    hub.fault = limit
    assert shell.values(total("hf://datasets/o/n/d/*.txt")) == [sum(range(COUNT))] and len(refused) == 1


def test_a_wait_of_a_day_is_an_error(shell, hub):
    hub.fault = lambda request: (429, {"Retry-After": 86400}, b"")
    assert "86400 s" in shell.error('read_lines("hf://datasets/o/n/d/a.txt")')


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "refs/pr/3", "refs%2Fpr%2F3", "my%2Fbranch"])
def test_revisions_with_slashes(shell, hub, revision):
    hub.content.files["/d/a.txt"] = b"1\n"
    for pattern in ("datasets/o/n@{}/d/*.txt", "datasets/o/n@{}", "o/n@{}/d/a.txt"):
        hub.requests.clear()
        assert shell.values(f'read_lines("hf://{pattern.format(revision)}")') == ["1"]
        assert revision.replace("/", "%2F") in hub.paths()[0].split("/")
