"""Servers for the tests of stores, all on the loopback address: S3, a proxy that misbehaves, and stand-ins."""

import hashlib
import http.client
import itertools
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

KEYS = {"AWS_ACCESS_KEY_ID": "DUMMYKEYID", "AWS_SECRET_ACCESS_KEY": "dummysecret", "AWS_SESSION_TOKEN": "dummytoken"}


def lines(count):
    return b"".join(b"%099d\n" % number for number in range(count))


def at_first(times, fault, applies=lambda request: True):
    """A `fault` for the first few of the requests to which it `applies`."""
    turns = itertools.count()
    return lambda request: fault if applies(request) and next(turns) < times else None


def as_json(value):
    return 200, {}, json.dumps(value).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        self.body = self.server.receive(self.rfile, int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.seen())
        fault = self.server.fault(self)
        time.sleep(self.server.delay)
        status, headers, body = fault if isinstance(fault, tuple) else self.server.answer(self)
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        if headers.get("Content-Length", 0) is None:
            self.send_header("Connection", "close")
        self.end_headers()
        body = b"" if self.command == "HEAD" else body[: len(body) // 2] if fault in ("cut", "stall") else body
        self.server.sent += len(body)
        self.wfile.write(body)
        if fault in ("cut", "stall"):
            time.sleep(2 if fault == "stall" else 0)
            self.connection.shutdown(socket.SHUT_RDWR)
            self.close_connection = True

    def seen(self):
        return self.command, self.path, {name.lower(): value for name, value in self.headers.items()}

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = serve


class Server(ThreadingHTTPServer):
    """`fault` may give a request an answer of its own, or "cut" or "stall". A header that is None is left out."""

    request_queue_size = 512
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.delay = [], 0, 0
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def receive(self, stream, length):
        return stream.read(length)

    def paths(self, part=""):
        return [path for _, path, _ in self.requests if part in path]

    def last_header(self, name):
        return self.requests[-1][2].get(name)

    def handle_error(self, *_):
        """Clients hang up on what they read ahead."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Answers(Server):
    """Answers each request with a function."""

    def __init__(self, answer):
        self.answer = answer
        super().__init__()


class Proxy(Server):
    def __init__(self, port):
        self.port = port
        super().__init__()

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(request.command, request.path, request.body, dict(request.headers))
        response = connection.getresponse()
        own = {name.title(): value for name, value in response.getheaders()}
        return (
            response.status,
            {k: v for k, v in own.items() if k not in ("Connection", "Transfer-Encoding")},
            response.read(),
        )


class Files(Server):
    """Serves `files` by their paths."""

    def __init__(self, files, has_ranges=True):
        self.files, self.has_ranges = files, has_ranges
        super().__init__()

    def answer(self, request):
        path = unquote(urlsplit(request.path).path)
        if request.command == "PUT":
            self.files[path] = request.body
            return 201, {"ETag": '"new"'}, b""
        if path not in self.files:
            return 404, {}, b""
        body = self.files[path]
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"', "Last-Modified": formatdate(0, usegmt=True)}
        if not (self.has_ranges and "Range" in request.headers):
            return 200, headers, body
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(body):
            return 416, {}, b""
        return 206, {**headers, "Content-Range": f"bytes {first}-{last}/{len(body)}"}, body[first : last + 1]


class Azure(Files):
    """The container `box`, whose listings have one blob a page, and leave the quotes off an ETag."""

    def answer(self, request):
        query = parse_qs(urlsplit(request.path).query)
        path = unquote(urlsplit(request.path).path)
        if query.get("comp") == ["block"]:
            self.files[query["blockid"][0]] = request.body
            return 201, {}, b""
        if query.get("comp") == ["blocklist"]:
            request.body = b"".join(self.files.pop(block.text) for block in ElementTree.fromstring(request.body))
        if query.get("comp") != ["list"]:
            return super().answer(request)
        paths = sorted(own for own in self.files if own.startswith(f"{path}/{query.get('prefix', [''])[0]}"))
        page = int(query.get("marker", [0])[0])
        marker = page + 1 if page + 1 < len(paths) else ""
        blobs = "".join(
            f"<Blob><Name>{path.removeprefix('/box/')}</Name><Properties><Last-Modified>{formatdate(0, usegmt=True)}"
            f"</Last-Modified><Etag>{hashlib.md5(body).hexdigest()}</Etag><Content-Length>{len(body)}</Content-Length>"
            "<Content-Type>text/plain</Content-Type></Properties></Blob>"
            for path, body in [(own, self.files[own]) for own in paths[page:][:1]]
        )
        listing = f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>"
        return 200, {}, listing.encode()


class Hub(Server):
    """Lists one file a page, and sends a download on to the server `content`."""

    def __init__(self, content):
        self.content = content
        super().__init__()

    def answer(self, request):
        url = urlsplit(request.path)
        if "/revision/" in url.path:
            return 200, {}, b'{"sha": "c0ffee"}'
        if "/resolve/" in url.path:
            return 302, {"Location": f"{self.content.url}/{url.path.split('/resolve/')[1].split('/', 1)[1]}"}, b""
        folder = url.path.split("/tree/c0ffee")[1] + "/"
        paths = sorted(path for path in self.content.files if path.startswith(folder))
        page = int(parse_qs(url.query).get("page", [0])[0])
        entries = [
            {"type": "file", "path": p[1:], "size": len(self.content.files[p]), "oid": p} for p in paths[page:][:1]
        ]
        link = {"Link": f'<{self.url}{url.path}?page={page + 1}>; rel="next"'} if page + 1 < len(paths) else {}
        return 200, link, json.dumps(entries).encode()
