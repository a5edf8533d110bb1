"""The training examples, on Fashion-MNIST: Debian's dataset-fashion-mnist, or the folder in $FASHION_MNIST."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples/training"
DATA = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")

pytestmark = pytest.mark.skipif(not os.path.isdir(DATA), reason=f"there is no {DATA}")


def accuracy(output):
    return float(re.findall(r"test accuracy (\S+)", output)[-1])


def test_keras_learns_without_tensorflow():
    code = "import runpy, sys; sys.modules['tensorflow'] = None; runpy.run_path(sys.argv[1])['main'](sys.argv[2])"
    assert (
        accuracy(subprocess.check_output([sys.executable, "-c", code, EXAMPLES / "train_keras.py", DATA], text=True))
        > 0.8
    )


def test_pytorch_learns_and_a_killed_run_ends_with_the_same_weights(tmp_path):
    import torch

    def command(name):
        return [sys.executable, "-u", EXAMPLES / "train_torch.py", DATA, tmp_path / name]

    assert accuracy(subprocess.check_output(command("whole"), text=True)) > 0.8
    with subprocess.Popen(command("killed"), stdout=subprocess.PIPE, text=True) as child:
        next(line for line in child.stdout if line.startswith("saved"))
        child.kill()
    assert subprocess.check_output(command("killed"), text=True).startswith("resuming")
    whole, killed = (torch.load(tmp_path / name)["model"] for name in ("whole", "killed"))
    assert all(torch.equal(whole[name], killed[name]) for name in whole)
