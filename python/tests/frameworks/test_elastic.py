"""The example that is killed on 2 processes and finishes on 3, with its data in a local S3 server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import psutil
import torch
from moto.server import ThreadedMotoServer

TRAIN = Path(__file__).parents[3] / "examples/elastic/train.py"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
ROWS = 20_001


def ids_in(lines):
    return [n for line in lines if line.startswith("trained on ") for n in json.loads(line[len("trained on ") :])]


def test_killed_on_two_and_finished_on_three(tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **{name.lower(): key for name, key in KEYS.items()})
    client.create_bucket(Bucket="bucket")
    for shard in range(4):
        rows = ({"id": n, "x": n / ROWS, "y": 2 * n / ROWS + 1} for n in range(shard, ROWS, 4))
        client.put_object(Bucket="bucket", Key=f"points/{shard}.jsonl", Body="\n".join(map(json.dumps, rows)))
    env = {
        **os.environ,
        **KEYS,
        "AWS_ENDPOINT_URL": endpoint,
        "TFP_CACHE_DIR": str(tmp_path),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    checkpoint = tmp_path / "checkpoint.pt"

    def start(ranks):
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={ranks}",
            "--master-addr=127.0.0.1",
        ]
        command = [*torchrun, f"--master-port={29600 + ranks}", TRAIN, "s3://bucket/points", checkpoint]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    first = start(2)
    lines = [first.stdout.readline() for _ in range(100)]
    for process in [*psutil.Process(first.pid).children(recursive=True), first]:
        process.kill()
    lines += first.communicate()[0].splitlines()
    saved_rows = torch.load(checkpoint)["data"]["position"] * 2 * 8
    second = start(3)
    after = ids_in(second.communicate()[0].splitlines())
    server.stop()

    # A step that was taken after the last save is taken again, since the model lost it too.
    assert second.returncode == 0 and 0 < saved_rows < ROWS
    assert len(after) == len(set(after)) == ROWS - saved_rows
    assert set(ids_in(lines)) | set(after) == set(range(ROWS))
    assert torch.load(checkpoint)["model"]["module.weight"].item() > 1.9
