"""Fixtures for the tests of stores. Every endpoint is on the loopback address, and every key is a dummy."""

import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer
from stores import KEYS, Proxy

TFP = Path(os.environ.get("TFP", "target/debug/tfp")).resolve()
NOWHERE = "http://127.0.0.1:1"
BUCKETS = (f"bucket{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def s3_port():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "TFP_STALL_SECONDS": "1"}
        # Nothing listens there, so a request for a vendor's own host or a metadata address fails on the loopback.
        self.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "AWS_EC2_METADATA_SERVICE_ENDPOINT"], NOWHERE)
        self.env |= {"NO_PROXY": "127.0.0.1,localhost", "GCE_METADATA_HOST": NOWHERE.removeprefix("http://")}

    def put(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return str(path)

    def run(self, *arguments, **options):
        command = [TFP, *arguments]
        return subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )

    def values(self, code, *flags):
        done = self.run("-e", code, "--format", "json", *flags)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def error(self, code, *flags):
        done = self.run("-e", code, *flags)
        assert done.returncode == 1, done.stdout
        return done.stderr


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def store(s3_port, shell):
    """A new bucket, which `shell` reaches through this proxy."""
    with Proxy(s3_port) as proxy:
        endpoint, keys = f"http://127.0.0.1:{s3_port}", {name.lower(): key for name, key in KEYS.items()}
        proxy.client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        proxy.bucket = next(BUCKETS)
        proxy.client.create_bucket(Bucket=proxy.bucket)
        proxy.root = f"s3://{proxy.bucket}"
        proxy.put = lambda key, body: proxy.client.put_object(Bucket=proxy.bucket, Key=key, Body=body)
        proxy.names = lambda: [o["Key"] for o in proxy.client.list_objects_v2(Bucket=proxy.bucket).get("Contents", [])]
        shell.env |= {**KEYS, "AWS_ENDPOINT_URL": proxy.url}
        yield proxy


@pytest.fixture
def serve():
    """Keeps a server running until the test ends."""
    with contextlib.ExitStack() as servers:
        yield servers.enter_context
