import json
import os
import subprocess
from pathlib import Path

import pytest

TFP = Path(os.environ.get("TFP", "target/debug/tfp")).resolve()


class Command:
    """Runs scripts in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def run(self, code):
        command = [TFP, "-e", code, "--format", "json"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120, check=False)

    def values(self, code):
        done = self.run(code)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def error(self, code):
        done = self.run(code)
        assert done.returncode == 1, done.stdout
        return done.stderr


@pytest.fixture
def tfp(tmp_path):
    return Command(tmp_path)
