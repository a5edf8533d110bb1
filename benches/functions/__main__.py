"""Runs small functions in tfp and in Python, compares every result, and prints how much faster tfp is."""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tfpipe

from . import twins

MAPS = {
    "numbers": "collatz is_prime fibonacci square_root divisors label",
    "rows": "longest_rise best_sum first_pair without_repeats edit_distance histogram checksum odd_squares",
    "texts": "count_articles longest_words is_balanced first_number",
}
WORDS = "the a an of and (see page) 12 3.5 4th loader shuffles données naïve quickly batch rank 猫 tensor"


class Work(NamedTuple):
    """A dataset in terms of `f`, the script of functions, and `x`; and the same in Python, on `x` as lists."""

    code: str
    x: Any
    twin: Callable[[Any], list[Any]]


def workloads(scale: float) -> dict[str, Work]:
    random = np.random.default_rng(0)
    count = int(50_000 * scale)
    inputs = {
        "numbers": random.integers(1, 1_000_000, size=4 * count),
        "rows": random.integers(10, size=(count, 64)),
        "texts": np.array([" ".join(random.choice(WORDS.split(), size=40)) for _ in range(count)], dtype=object),
    }

    def each(name: str, x: list[Any]) -> list[Any]:
        return list(map(getattr(twins, name), x))

    work = {
        name: Work(f"from_slices(x) |> map(f.{name})", inputs[kind], functools.partial(each, name))
        for kind, names in MAPS.items()
        for name in names.split()
    }
    work["triples"] = Work("f.triples(x)", np.array(int(3000 * scale**0.5)), lambda x: list(twins.triples(x)))
    work["runs"] = Work(
        "from_slices(x) |> flat_map(f.runs)", inputs["rows"], lambda x: [run for row in x for run in twins.runs(row)]
    )
    work["drawdown"] = Work(
        "from_tensors(from_slices(x) |> reduce((0, 0, 0), f.drawdown))",
        inputs["rows"].ravel(),
        lambda x: [functools.reduce(twins.drawdown, x, (0, 0, 0))],
    )
    return work


def dataset(work: Work, ending: str = "") -> tfpipe.Dataset:
    functions = Path(__file__).with_name("functions.tfp")
    made: tfpipe.Dataset = tfpipe.eval(f'import "{functions}" as f\n{work.code}{ending}', x=work.x)
    return made


def agrees(work: Work) -> bool:
    return list(dataset(work).iter(to="python")) == work.twin(work.x.tolist())


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def times(work: Work, runs: int) -> list[float]:
    """The medians for Python, tfp, and tfp on one thread. Python is given its input as lists already."""
    plain = work.x.tolist()
    contestants = [
        lambda: work.twin(plain),
        lambda: list(dataset(work, " |> ragged_batch(1024)")),
        lambda: list(dataset(work, " |> ragged_batch(1024)").iter(threads=1)),
    ]
    rounds = [[seconds(run) for run in contestants] for _ in range(runs)]
    return [statistics.median(own) for own in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="of the inputs")
    args = parser.parse_args()
    print("| function | Python, s | speed-up | on one thread |")
    print("| --- | ---: | ---: | ---: |")
    for name, work in workloads(args.scale).items():
        if args.names and name not in args.names:
            continue
        if not agrees(work):
            sys.exit(f"{name} gives other results than its twin")
        python, ours, alone = times(work, args.runs)
        print(f"| `{name}` | {python:.2f} | {python / ours:.1f} | {python / alone:.1f} |", flush=True)


if __name__ == "__main__":
    main()
