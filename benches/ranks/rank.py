"""One rank: it runs each workload twice, and prints what that cost as a line of JSON."""

import json
import os
import sys
import tempfile
import time
import warnings

import torch.distributed

import tfpipe

from .data import DATA
from .workloads import WORKLOADS


def run_epoch(code: str, rank: int, ranks: int) -> tuple[float, list[int]]:
    """The CPU time, and the size of each batch. It begins with an empty cache folder."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TFP_CACHE_DIR"] = cache
        torch.distributed.barrier()
        start = time.process_time()
        sizes = [len(batch) for batch in tfpipe.eval(code).iter(seed=0, rank=rank, world_size=ranks)]
        return time.process_time() - start, sizes


def main(rank: int, ranks: int, port: int, urls: dict[str, str]) -> None:
    warnings.simplefilter("ignore", tfpipe.ScriptWarning)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=ranks)
    costs = {}
    for workload, url in urls.items():
        code = f'let data = "{DATA}"; let url = "{url}"\n{WORKLOADS[workload]}'
        first_seconds, _ = run_epoch(code, rank, ranks)
        seconds, sizes = run_epoch(code, rank, ranks)
        costs[workload] = {"first_seconds": first_seconds, "seconds": seconds, "steps": len(sizes), "rows": sum(sizes)}
    torch.distributed.barrier()
    print(json.dumps(costs))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
