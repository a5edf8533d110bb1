"""What an epoch costs several ranks together, over what it costs one process. The README describes the method."""

import argparse
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from typing import NamedTuple

import tfpipe

from . import data
from .server import Server

CROP = "io.decode_image(channels=3) |> image.random_resized_crop([224, 224])"
PHOTOS = f'list_files(data + "/jpeg/*") |> shuffle |> map(p => io.read_file(p) |> {CROP})'
TABLE = 'read_parquet(data + "/table.parquet")'
FEATURES = (
    "map(r => log1p(stack([r.n0, r.n1, r.n2, r.n3, r.n4, r.n5]))) |> shuffle(100_000) |> repeat(4) |> batch(1024)"
)
TOKENISE = 'shuffle(1000) |> map(r => tokenize(r.text, data + "/tokenizer.json"))'
WEB = f'read_jsonl(url + "/web-{{00..12}}.jsonl") |> {TOKENISE}'
CODE = f'read_jsonl(url + "/code-{{00..07}}.jsonl") |> {TOKENISE}'
PACK = "pack(2048) |> map(r => r.tokens) |> batch(8)"
WORKLOADS = {
    "images": f"{PHOTOS} |> batch(16)",
    "bad_images": f"{PHOTOS} |> ignore_errors |> batch(16)",
    "tars": f'read_tar(url + "/{{00..43}}.tar") |> shuffle(200) |> map(r => r.jpg |> {CROP}) |> batch(16)',
    "thumbnails": """read_parquet(url + "/thumbnails.parquet") |> shuffle(2000)
        |> map(r => io.decode_image(r.png, channels=3) / 255.0) |> batch(64)""",
    "table": f"{TABLE} |> filter(r => r.n0 > 5) |> {FEATURES}",
    "partition": f"partition({TABLE}, {{train: 0.9, val: 0.1}}, key=r => r.n7).train |> {FEATURES}",
    "tokens": f"{WEB} |> repeat(2) |> {PACK}",
    "mixture": f"mix([{WEB}, {CODE}], [0.6, 0.4]) |> {PACK} |> take(8001)",
    "speech": """list_files(data + "/flac/*") |> shuffle |> repeat(2)
        |> map(p => audio.log_mel(audio.decode(io.read_file(p), channels=1))) |> budget_batch(12_000)""",
}


class Cost(NamedTuple):
    seconds: float
    steps: int
    rows: int


def run_rank(rank: int, ranks: int, port: int, urls: dict[str, str], results: "multiprocessing.Queue[object]") -> None:
    import torch.distributed

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=ranks)
    for workload, url in urls.items():
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TFP_CACHE_DIR"] = cache
            code = f'let data = "{data.DATA}"; let url = "{url}"\n{WORKLOADS[workload]}'
            torch.distributed.barrier()
            start = time.process_time()
            sizes = [len(batch) for batch in tfpipe.eval(code).iter(seed=0, rank=rank, world_size=ranks)]
            results.put((workload, tuple(Cost(time.process_time() - start, len(sizes), sum(sizes)))))
    torch.distributed.barrier()


def totals(ranks: int, workloads: list[str]) -> dict[str, tuple[float, int, int]]:
    """For each workload, the CPU time, the bytes fetched and the rows of all the ranks."""
    servers = {workload: Server(lambda name: data.DATA / "served" / name) for workload in workloads}
    urls = {workload: server.url for workload, server in servers.items()}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    for rank in range(ranks):
        context.Process(target=run_rank, args=(rank, ranks, port, urls, results), daemon=True).start()
    reports = [results.get(timeout=600) for _ in range(ranks * len(workloads))]
    found = {}
    for workload, server in servers.items():
        costs = [Cost(*cost) for name, cost in reports if name == workload]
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
