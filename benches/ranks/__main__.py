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
    first_seconds: float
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


def totals(ranks: int, workloads: list[str]) -> dict[str, tuple[Cost, int]]:
    """For each workload, the cost of all the ranks and the bytes that they fetched."""
    servers = {workload: Server(lambda name: data.DATA / "served" / name) for workload in workloads}
    reports = run_ranks(ranks, {workload: server.url for workload, server in servers.items()})
    found = {}
    for workload, server in servers.items():
        costs = [report[workload] for report in reports]
        if len({cost.steps for cost in costs}) > 1:
            sys.exit(f"{workload}: the ranks took unequal steps: {costs}")
        found[workload] = (Cost(*map(sum, zip(*costs, strict=True))), sum(server.sent))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    args = parser.parse_args()
    data.make()
    alone = totals(1, args.workloads)
    together = totals(args.ranks, args.workloads)
    print("| workload | CPU of one, s | CPU | in a new process | bytes fetched |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for workload, (one, fetched) in alone.items():
        many, all_fetched = together[workload]
        # Each rank may end in a packed row that isn't full.
        if abs(many.rows - one.rows) > args.ranks:
            sys.exit(f"{workload}: the ranks gave {many.rows} rows, and one process {one.rows}")
        cpu = f"{many.seconds / one.seconds:.1f} | {many.first_seconds / one.first_seconds:.1f}"
        ratio = f"{all_fetched / fetched:.1f}" if fetched else ""
        print(f"| `{workload}` | {one.seconds:.1f} | {cpu} | {ratio} |")


if __name__ == "__main__":
    main()
