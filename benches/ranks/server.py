"""A web server on the loopback address, which counts what is fetched from it."""

import http.server
import threading
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


class Server(http.server.ThreadingHTTPServer):
    """`find` gives the file for a path. As an S3 bucket, it lists the `keys`."""

    def __init__(self, find: Callable[[str], Path], keys: Sequence[str] = ()) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.request_queue_size = 1024
        self.server_bind()
        self.server_activate()
        self.find = find
        self.keys = keys
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The bytes of each answer.
        self.sent: list[int] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """A client may hang up on what it was reading ahead."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def do_HEAD(self) -> None:
        self.send_head()
        self.server.sent.append(0)

    def do_GET(self) -> None:
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        if "list-type" in query:
            return self.send_listing(int(query.get("continuation-token", 0)))
        path, wanted = self.send_head()
        with path.open("rb") as file:
            self.server.sent.append(self.connection.sendfile(file, wanted.start, len(wanted)))

    def send_listing(self, start: int) -> None:
        end = start + 1000
        entries = [
            f'<Contents><Key>{key}</Key><Size>{self.server.find(key).stat().st_size}</Size><ETag>"fixed"</ETag>'
            "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            for key in self.server.keys[start:end]
        ]
        if end < len(self.server.keys):
            entries.append(f"<IsTruncated>true</IsTruncated><NextContinuationToken>{end}</NextContinuationToken>")
        body = f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.server.sent.append(self.wfile.write(body))

    def send_head(self) -> tuple[Path, range]:
        path = self.server.find(self.path[1:])
        size = path.stat().st_size
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        wanted = range(int(first), min(int(last or size) + 1, size)) if first else range(size - int(last), size)
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {wanted.start}-{wanted.stop - 1}/{size}")
        self.send_header("Content-Length", str(len(wanted)))
        self.send_header("ETag", '"fixed"')
        self.end_headers()
        return path, wanted

    def log_message(self, *_: Any) -> None:
        pass
