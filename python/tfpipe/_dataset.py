"""A dataset that a script has given."""

import operator
from typing import TYPE_CHECKING, Literal

from . import _native
from ._iterator import Iterator, Plan, Target

if TYPE_CHECKING:
    from ._script import Run

Path = tuple[str | int, ...]
Remainder = Literal["drop", "keep", "pad"]

MOST_THREADS = 1024


def whole_number(name: str, value: int, least: int = 0, most: int = 2**64 - 1) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"`{name}` must be from {least} to {most}, but it is {value}")
    return operator.index(value)


def one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` can't be {value!r}; the choices are {', '.join(map(repr, choices))}")


class Dataset:
    """Elements as NumPy arrays in dicts and tuples. Each loop over it is the next epoch; `iter` chooses one."""

    # One that is in a script's result has a run and a path there. One inside an element has only its pipeline.
    _run: "Run | None" = None
    _path: Path = ()
    _own: _native.Pipeline
    # What the next loop takes. Resuming an iterator sets both.
    _next_epoch = 0
    _next_seed: int | None = None

    def __init__(self) -> None:
        raise TypeError("a Dataset comes from `tfpipe.load` or `tfpipe.eval`")

    @classmethod
    def _of_run(cls, run: "Run", path: Path) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._run, dataset._path = run, path
        return dataset

    @classmethod
    def _of_pipeline(cls, pipeline: _native.Pipeline) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._own = pipeline
        return dataset

    @property
    def _pipeline(self) -> _native.Pipeline:
        return self._run.pipeline(self._path) if self._run else self._own

    @property
    def spec(self) -> str:
        """The dtypes and shapes of an element, as a script writes them."""
        return self._pipeline.spec

    def __len__(self) -> int:
        if (size := self._pipeline.size) is None:
            reason = "it is endless" if self._pipeline.is_endless else "it isn't known until the data is read"
            raise TypeError(f"this dataset has no len(): {reason}")
        return size

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        size = self._pipeline.size
        count = "endless" if self._pipeline.is_endless else "size unknown" if size is None else f"{size} element"
        return f"<tfpipe.Dataset of {self.spec}, {count}{'' if size in (None, 1) else 's'}>"

    def __iter__(self) -> Iterator:
        self._next_epoch += 1
        return self.iter(seed=self._next_seed, epoch=self._next_epoch - 1)

    def iter(
        self,
        *,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        remainder: Remainder = "drop",
        threads: int | None = None,
        to: Target = "numpy",
    ) -> Iterator:
        """One pass.

        `seed` replaces the script's, as `--seed` does. The elements are dealt in turn to `world_size` ranks, and
        `remainder` says what becomes of a last round that is short, as in `shard`. `threads` is all cores by default,
        and changes only the speed.
        """
        one_of("to", to, ("numpy", "torch", "jax"))
        return Iterator(self, self._plan(seed, epoch, rank, world_size, remainder, threads), to)

    def _plan(
        self, seed: int | None, epoch: int, rank: int, world_size: int, remainder: Remainder, threads: int | None
    ) -> Plan:
        one_of("remainder", remainder, ("drop", "keep", "pad"))
        world_size = whole_number("world_size", world_size, least=1)
        rank = whole_number("rank", rank, most=world_size - 1)
        program = self._run and self._run.program
        is_unseeded = seed is None and program and not program.sets_seed
        if world_size > 1 and is_unseeded and (self._pipeline.is_random or (program and program.has_drawn)):
            raise _native.Error(
                f"error: {world_size} ranks with no seed would each shuffle differently, and lose and repeat elements"
                "\n  help: give every rank the same `seed=`, or call `set_seed` in the script"
            )
        return Plan(
            seed=(program.seed if program else 0) if seed is None else whole_number("seed", seed),
            is_seed_chosen=seed is not None,
            epoch=whole_number("epoch", epoch),
            threads=None if threads is None else whole_number("threads", threads, 1, MOST_THREADS),
            turns=[(rank, world_size, remainder)],
        )
