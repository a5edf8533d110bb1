"""tfp's own Python package, with every batch handed to a Python loop as NumPy arrays."""

from collections.abc import Iterable
from pathlib import Path

import tfpipe


def slices(data: Path) -> Iterable[object]:
    script = (Path(__file__).parents[1] / "workloads/slices.tfp").read_text()
    batches: tfpipe.Dataset = tfpipe.eval(script.replace("|> drain", ""), data=data)
    return batches
