"""The fixture that runs a job of `jobs.py` on two processes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

# TRL reports each trainer that is made, unless this is set before it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def job(tmp_path):
    def run(name, **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        common = os.environ | address | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
        command = ["timeout", "300", sys.executable, Path(__file__).with_name("jobs.py"), name, json.dumps(options)]
        with (tmp_path / "log").open("w") as log:
            settings = [common | {"RANK": rank, "LOCAL_RANK": rank, "OMP_NUM_THREADS": "1"} for rank in "01"]
            ranks = [subprocess.Popen(command, env=env, cwd=tmp_path, stdout=log, stderr=log) for env in settings]
            if [rank.wait() for rank in ranks] != [0, 0]:
                raise RuntimeError((tmp_path / "log").read_text())
        return [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01"]

    return run
