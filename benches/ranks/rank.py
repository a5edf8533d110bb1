"""One rank: it runs an epoch of each workload, and prints what that cost as a line of JSON."""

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


def main(rank: int, ranks: int, port: int, urls: dict[str, str]) -> None:
    warnings.simplefilter("ignore", tfpipe.ScriptWarning)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=ranks)
    costs = {}
    for workload, url in urls.items():
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TFP_CACHE_DIR"] = cache
            code = f'let data = "{DATA}"; let url = "{url}"\n{WORKLOADS[workload]}'
            torch.distributed.barrier()
            start = time.process_time()
            sizes = [len(batch) for batch in tfpipe.eval(code).iter(seed=0, rank=rank, world_size=ranks)]
            costs[workload] = {"seconds": time.process_time() - start, "steps": len(sizes), "rows": sum(sizes)}
    torch.distributed.barrier()
    print(json.dumps(costs))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
