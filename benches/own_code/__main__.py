"""Time a user's Python code under tfpipe, beside PyTorch's `DataLoader`. The README describes the method."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from everyday import data

from . import pipelines

CLASSES = 8
EPOCHS = 3
FIRST = slice(1)
LATER = slice(1, None)


def class_folders() -> Path:
    """The photographs of the everyday pipelines, linked into a folder for each class."""
    root = data.ready() / "classes"
    if not (root / "complete").exists():
        for number, photo in enumerate(sorted(data.FOLDER.glob("jpeg/*"))):
            link = root / "train" / f"class-{number % CLASSES}" / photo.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.hardlink_to(photo)
        (root / "complete").touch()
    return root / "train"


class Epoch(NamedTuple):
    seconds: float
    rows: int


def run_epochs(name: str) -> list[Epoch]:
    folder = class_folders()
    start = time.perf_counter()
    loader = getattr(pipelines, name)(folder)
    epochs = []
    for _ in range(EPOCHS):
        rows = sum(len(batch[0] if isinstance(batch, list | tuple) else batch) for batch in loader)
        epochs.append(Epoch(time.perf_counter() - start, rows))
        start = time.perf_counter()
    return epochs


def run_in_new_process(name: str) -> list[Epoch]:
    command = [sys.executable, "-m", "own_code", "--only", name]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], check=True, stdout=subprocess.PIPE).stdout
    return [Epoch(*epoch) for epoch in json.loads(output)]


def rate(runs: list[list[Epoch]], epochs: slice) -> float:
    return statistics.median(epoch.rows / epoch.seconds for run in runs for epoch in run[epochs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", help="time this function of pipelines.py once, in this process")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(run_epochs(args.only)))
        return

    runs: dict[pipelines.Maker, list[list[Epoch]]] = {maker: [] for pair in pipelines.PEERS.items() for maker in pair}
    for _ in range(args.runs):
        for maker, done in runs.items():
            done.append(run_in_new_process(maker.__name__))
    print("| pipeline | tfp, rows/s | `DataLoader`, rows/s | speed-up | in the first epoch |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for own, peer in pipelines.PEERS.items():
        counts = {epoch.rows for run in runs[own] + runs[peer] for epoch in run}
        if len(counts) > 1:
            sys.exit(f"{own.__name__}: the numbers of rows differ: {counts}")
        ours, theirs = rate(runs[own], LATER), rate(runs[peer], LATER)
        at_first = rate(runs[own], FIRST) / rate(runs[peer], FIRST)
        print(f"| `{own.__name__}` | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | {at_first:.2f} |")


if __name__ == "__main__":
    main()
