"""Time the everyday pipelines from Python, each beside its fastest peer. The README describes the method."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tfpipe

from . import data
from .rivals import RIVALS, Work

HERE = Path(__file__).resolve().parent
DATA = data.FOLDER


def rows_in(batch: Any) -> int:
    if isinstance(batch, dict):
        batch = next(iter(batch.values()))
    return len(batch[0] if isinstance(batch, tuple) else batch)


def own(workload: str, threads: int | None) -> Work:
    def work() -> int:
        result = tfpipe.load(HERE / f"{workload.partition(':')[0]}.tfp", data=str(DATA))
        is_dataset = isinstance(result, tfpipe.Dataset)
        return sum(map(rows_in, result.iter(seed=0, threads=threads))) if is_dataset else int(result)

    return work


def timed(workload: str, contestant: str) -> tuple[float, int]:
    command = [sys.executable, "-m", "everyday", "--only", contestant, workload]
    output = subprocess.run(command, cwd=HERE.parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, rows = json.loads(output.splitlines()[-1])
    return seconds, rows


def table_row(workload: str, runs: int) -> str:
    rounds = [[timed(workload, contestant) for contestant in ("tfp", "peer", "one-thread")] for _ in range(runs)]
    counts = [rows for each in rounds for _, rows in each]
    if max(counts) > 1.05 * min(counts):
        sys.exit(f"{workload}: the numbers of rows differ: {counts}")
    tfp, peer, alone = (statistics.median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True))
    return f"| `{workload}` | {tfp:.3f} | {RIVALS[workload][0]} | {peer:.3f} | {peer / tfp:.2g} | {alone / tfp:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=["tfp", "peer", "one-thread"], help="time this once, in this process")
    parser.add_argument("workloads", nargs="*", default=list(RIVALS))
    args = parser.parse_args()
    data.ready()
    if args.only:
        [workload] = args.workloads
        threads = 1 if args.only == "one-thread" else None
        work = RIVALS[workload][1](DATA) if args.only == "peer" else own(workload, threads)
        start = time.perf_counter()
        rows = work()
        print(json.dumps([time.perf_counter() - start, rows]))
        return
    print("| workload | tfp, s | peer | peer, s | speed-up | all threads over one |")
    print("| --- | ---: | --- | ---: | ---: | ---: |")
    for workload in args.workloads:
        print(table_row(workload, args.runs), flush=True)


if __name__ == "__main__":
    main()
