"""Servers for the tests of stores, all on the loopback address: S3, a proxy that misbehaves, and stand-ins."""

import hashlib
import http.client
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.seen())
        fault = self.server.fault(self)
        time.sleep(self.server.delay)
        status, headers, body = fault if isinstance(fault, tuple) else self.server.answer(self)
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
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

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


class Server(ThreadingHTTPServer):
    """`fault` may give a request an answer of its own, or "cut" or "stall"."""

    request_queue_size = 512
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.delay = [], 0, 0
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up on what they read ahead."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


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
        return 206, {**headers, "Content-Range": f"bytes {first}-{last}/{len(body)}"}, body[first : last + 1]


class Azure(Files):
    """The container `box`, whose listings leave the quotes off an ETag."""

    def answer(self, request):
        query = parse_qs(urlsplit(request.path).query)
        if query.get("comp") != ["list"]:
            return super().answer(request)
        blobs = "".join(
            f"<Blob><Name>{path.removeprefix('/box/')}</Name><Properties><Last-Modified>{formatdate(0, usegmt=True)}"
            f"</Last-Modified><Etag>{hashlib.md5(body).hexdigest()}</Etag><Content-Length>{len(body)}</Content-Length>"
            "<Content-Type>text/plain</Content-Type></Properties></Blob>"
            for path, body in self.files.items()
            if path.startswith("/box/" + query.get("prefix", [""])[0])
        )
        return 200, {}, f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>".encode()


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
