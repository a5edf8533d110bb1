"""What one rank of 1,024 asks of its bucket and of the job's key-value store. The README describes the method."""

import os
import re
import resource
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import tfpipe

from . import data
from .server import Server

RANKS = 1024
SHARDS = 16 * RANKS
STEPS = 2000
SCRIPT = f"""read_jsonl("s3://bucket/*.jsonl") |> shuffle(1000)
    |> map(r => tokenize(r.text, "{data.DATA}/tokenizer.json")) |> pack(2048) |> map(r => r.tokens) |> batch(8)"""


class Board:
    """One rank's end of a store in which every rank that isn't played reports just what rank 0 does."""

    patience = 600.0

    def __init__(self, values: dict[str, bytes]) -> None:
        self.values = values
        self.counts: Counter[str] = Counter()

    def post(self, key: str, value: bytes) -> None:
        self.counts.update(messages=1, message_bytes=len(key) + len(value))
        self.values[key] = value

    def read(self, keys: list[str]) -> list[bytes | None]:
        values = [self.values.get(key) or self.values.get(re.sub(r"/\d+$", "/0", key)) for key in keys]
        self.counts.update(messages=1, message_bytes=sum(map(len, keys)) + sum(map(len, filter(None, values))))
        return values


class Rank:
    def __init__(self, rank: int, values: dict[str, bytes], cache: str) -> None:
        self.server = Server(shard, [f"{number:05}.jsonl" for number in range(SHARDS)])
        self.board = Board(values)
        os.environ.update(AWS_ENDPOINT_URL=self.server.url, TFP_CACHE_DIR=f"{cache}/{rank}")
        with mock.patch("tfpipe._board.of_torch", return_value=(self.board, RANKS)):
            self.batches = tfpipe.eval(SCRIPT).iter(seed=0, rank=rank, world_size=RANKS)
        next(self.batches)

    def counts(self) -> Counter[str]:
        return self.board.counts + Counter(requests=len(self.server.sent), fetched_bytes=sum(self.server.sent))


def shard(key: str) -> Path:
    return data.DATA / f"served/web-{int(Path(key).stem) % data.CORPORA['web']:02}.jsonl"


def row(label: str, counts: Counter[str], steps: int) -> str:
    figures = (counts["requests"], counts["fetched_bytes"] / 1000, counts["messages"], counts["message_bytes"] / 1000)
    return f"| {label} | {' | '.join(f'{figure / steps:,.2f}' for figure in figures)} |"


def main() -> None:
    data.make()
    os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
    values: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory() as cache:
        ranks = {number: Rank(number, values, cache) for number in (0, 500)}
        at_first_step = {number: rank.counts() for number, rank in ranks.items()}
        for _ in range(STEPS):
            for rank in ranks.values():
                next(rank.batches)
        print("| | requests | kB fetched | messages | kB of messages |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for number, rank in ranks.items():
            print(row(f"rank {number}, up to its first step", at_first_step[number], 1))
            print(row(f"rank {number}, each later step", rank.counts() - at_first_step[number], STEPS))
        state = ranks[0].batches.state_dict()
    print(f"A state takes {len(state['checkpoint']) / 1000:.0f} kB.")
    print(f"Both ranks together peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB.")


if __name__ == "__main__":
    main()
