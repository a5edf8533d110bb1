"""The language server, driven by Neovim's client. $TFP is the binary."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = """let größe = 2
read_csv("rows.csv")
  |> map(r => r.weight)
  |>   batch(größe)
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_an_editing_session(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    (folder / "rows.csv").write_text("name,weight\nbean,1.5\n")
    (folder / "a.tfp").write_text(SCRIPT)
    tfp, steps = os.path.abspath(os.environ.get("TFP", "target/debug/tfp")), Path(__file__).with_name("neovim.lua")
    command = ["nvim", "--clean", "--headless", "-n", folder / "a.tfp", "-c", f"luafile {steps}", "-c", "qa!"]
    done = subprocess.run(command, env={**os.environ, "TFP": tfp}, capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)

    assert "dataset(float32[?])" in seen["hover"]["contents"]["value"]
    assert [hint["label"] for hint in seen["hints"]] == [
        "{name: string[], weight: float32[]}",
        "float32[]",
        "float32[?]",
    ]
    assert seen["definition"]["range"] == {"start": {"line": 0, "character": 4}, "end": {"line": 0, "character": 9}}
    assert [item["label"] for item in seen["completion"]] == ["name", "weight"]
    assert seen["formatted"] == "  |> batch(größe)"
    assert (seen["diagnostic"]["lnum"], seen["diagnostic"]["col"]) == (2, 16)
    assert "did you mean `weight`?" in seen["diagnostic"]["message"]
    assert seen["is_mended"]
