"""What an epoch costs several ranks together, over what it costs one process. The README describes the method."""

import argparse
import json
import socket
import subprocess
import sys
import time
from typing import NamedTuple

from . import data
from .server import Server
from .workloads import WORKLOADS


class Cost(NamedTuple):
    seconds: float
    steps: int
    rows: int


def run_ranks(ranks: int, urls: dict[str, str]) -> list[dict[str, Cost]]:
    """Each rank's cost for each workload. A rank that fails ends the others, which would wait for it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    commands = [[sys.executable, "-m", "ranks.rank", json.dumps([rank, ranks, port, urls])] for rank in range(ranks)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        while (codes := {process.poll() for process in processes}) != {0}:
            if codes - {0, None}:
                sys.exit("a rank failed")
            time.sleep(0.5)
    finally:
        for process in processes:
            process.kill()
    reports = [json.loads(process.communicate()[0].splitlines()[-1]) for process in processes]
    return [{workload: Cost(**cost) for workload, cost in report.items()} for report in reports]


def totals(ranks: int, workloads: list[str]) -> dict[str, tuple[float, int, int]]:
    """For each workload, the CPU time, the bytes fetched and the rows of all the ranks."""
    servers = {workload: Server(lambda name: data.DATA / "served" / name) for workload in workloads}
    reports = run_ranks(ranks, {workload: server.url for workload, server in servers.items()})
    found = {}
    for workload, server in servers.items():
        costs = [report[workload] for report in reports]
        if len({cost.steps for cost in costs}) > 1:
            sys.exit(f"{workload}: the ranks took unequal steps: {costs}")
        found[workload] = (sum(cost.seconds for cost in costs), sum(server.sent), sum(cost.rows for cost in costs))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    args = parser.parse_args()
    data.make()
    alone = totals(1, args.workloads)
    together = totals(args.ranks, args.workloads)
    print("| workload | CPU of one, s | CPU | bytes fetched |")
    print("| --- | ---: | ---: | ---: |")
    for workload, (seconds, fetched, rows) in alone.items():
        all_seconds, all_fetched, all_rows = together[workload]
        # Each rank may end in a packed row that isn't full.
        if abs(all_rows - rows) > args.ranks:
            sys.exit(f"{workload}: the ranks gave {all_rows} rows, and one process {rows}")
        ratio = f"{all_fetched / fetched:.1f}" if fetched else ""
        print(f"| `{workload}` | {seconds:.1f} | {all_seconds / seconds:.1f} | {ratio} |")


if __name__ == "__main__":
    main()
