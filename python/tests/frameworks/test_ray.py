"""Ray looks for outside hosts, so `python/test-frameworks` runs these in a network namespace with only loopback."""

import os
import signal
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

import tfpipe.ray

pytestmark = pytest.mark.skipif(
    [name for _, name in socket.if_nameindex()] != ["lo"], reason="run it through python/test-frameworks"
)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    node = {"num_cpus": 1, "object_store_memory": 200 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    ray.init(address=cluster.address)
    yield
    ray.shutdown()
    cluster.shutdown()


def plain(rows):
    return sorted(repr({name: np.asarray(value).tolist() for name, value in row.items()}) for row in rows)


def test_files_are_read_once_between_the_workers(tmp_path):
    for part in range(5):
        (tmp_path / f"{part}.csv").write_text("id,word\n" + "".join(f"{part * 100 + i},w{i}\n" for i in range(100)))
    script = tmp_path / "a.tfp"
    script.write_text(
        'param by\nread_csv("*.csv") |> shuffle |> map(r => {..r, ids: range(r.id % 3), x: fill([2], r.id * by)})'
    )
    assert plain(tfpipe.ray.read(script, by=2).take_all()) == plain(tfpipe.load(script, by=2))


def test_a_killed_worker_loses_and_repeats_nothing(tmp_path):
    def note(x):
        with (tmp_path / "nodes").open("a") as file:
            print(ray.get_runtime_context().get_node_id(), file=file)
        if x == 130 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x * 2

    rows = tfpipe.ray.from_dataset(tfpipe.eval("from_range(400) |> map(f)", f=note)).take_all()
    assert sorted(row["item"] for row in rows) == list(range(0, 800, 2))
    nodes = (tmp_path / "nodes").read_text().split()
    assert (tmp_path / "killed").exists()
    assert len(set(nodes)) == 2
    assert len(nodes) <= 400 + 50


def test_a_batch_is_a_row():
    code = "from_range(10) |> map(n => (n, range(n % 3), sparse.tensor([[0]], [n], [4]))) |> ragged_batch(3)"
    rows = sorted(tfpipe.ray.from_dataset(tfpipe.eval(code), tasks=2).take_all(), key=lambda row: row["item_0"][0])
    assert [list(row["item_0"]) for row in rows] == [[0, 1, 2], [3, 4], [5, 6, 7], [8, 9]]
    assert ([list(row) for row in rows[0]["item_1"]], list(rows[1]["item_2.values"])) == ([[], [0], [0, 1]], [3, 4])


@pytest.mark.parametrize("stage", ["take(3)", "enumerate", "repeat", "cache", "unique", "zip(counter())"])
def test_a_stage_that_cannot_be_split_is_named(stage):
    with pytest.raises(tfpipe.Error, match=f"`{stage.split('(')[0]}` can't be split"):
        tfpipe.ray.from_dataset(tfpipe.eval(f"from_range(9) |> {stage} |> batch(2)"))


def test_urls_large_files_and_shuffled_listings(tmp_path):
    (tmp_path / "large.txt").write_text("".join(f"{n:0999}\n" for n in range(70_000)))
    numbers = tfpipe.eval("read_lines(path) |> map(s => strings.to_number(s, int64))", path=str(tmp_path / "large.txt"))
    assert numbers._pipeline.most_parts() == 3
    assert sorted(row["item"] for row in tfpipe.ray.from_dataset(numbers).take_all()) == list(range(70_000))

    for n in range(4):
        (tmp_path / f"{n}.txt").write_text(f"file {n}")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{0..3}}.txt"
        texts = tfpipe.eval("list_files(url, shuffle=true) |> map(io.read_file)", url=url)
        assert plain(tfpipe.ray.from_dataset(texts).take_all()) == plain({"item": text} for text in texts)
        server.shutdown()
