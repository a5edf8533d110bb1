"""A rank of many fetches little but its own batches. The server is on the loopback address."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfpipe


class Ranges(BaseHTTPRequestHandler):
    """Serves the same body at every path."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.server.body
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(body) - 1}")[6:].split("-"))
        self.send_response_only(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
        self.send_header("Content-Length", last + 1 - first)
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command == "GET":
            self.server.sizes.append(last + 1 - first)
            self.wfile.write(body[first : last + 1])

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 512


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TFP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Server(("127.0.0.1", 0), Ranges) as server:
        server.sizes = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def parquet(ids, **options):
    pq.write_table(pa.table({"ids": [row.tobytes() for row in ids]}), file := io.BytesIO(), **options)
    return file.getvalue()


LENGTHS = "map(r => strings.length(r.ids))"


@pytest.mark.parametrize("rank", [0, 5, 63])
@pytest.mark.parametrize(
    "files, encode, code",
    [
        (64, parquet, f"read_parquet(path) |> {LENGTHS}"),
        (1, lambda ids: parquet(ids, row_group_size=100), f"read_parquet(path) |> {LENGTHS}"),
        (4, np.ndarray.tobytes, "read_tokens(path, 1000)"),
        (4, np.ndarray.tobytes, "read_tokens(path, 1000) |> shuffle"),
    ],
)
def test_a_rank_fetches_its_own_batches(server, tmp_path, rank, files, encode, code):
    server.body = encode(np.random.default_rng(0).integers(0, 50_000, (8192 // files, 1000), "u2"))
    for number in range(files):
        (tmp_path / str(number)).write_bytes(server.body)

    def batches(root):
        dataset = tfpipe.eval(f"{code} |> batch(16)", path=f"{root}/{{0..{files - 1}}}")
        return [batch.tolist() for batch in dataset.iter(seed=0, rank=rank, world_size=64)]

    assert batches(f"http://127.0.0.1:{server.server_port}") == batches(tmp_path)
    assert sum(server.sizes) < 0.25 * files * len(server.body)
