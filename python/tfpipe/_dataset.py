"""A dataset that a script has given."""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _accelerate, _board, _groups, _native
from ._epochs import EpochCounter, unknown_epoch
from ._iterator import Iterator, Plan, Target
from ._threads import default_threads

if TYPE_CHECKING:
    from ._script import Run

Path = tuple[str | int, ...]
Remainder = Literal["even", "drop", "keep", "pad"]

MOST_THREADS = 1024
# What Python code draws from, if ranks were given no seed and the script itself needs none.
SEED_OF_RANKS = 0


def whole_number(name: str, value: int, least: int = 0, most: int = 2**64 - 1) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"`{name}` must be from {least} to {most}, but it is {value}")
    return operator.index(value)


def one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` can't be {value!r}; the choices are {', '.join(map(repr, choices))}")


class Habits(NamedTuple):
    """`tfpipe::host::Habits` says what each means."""

    is_random: bool
    is_batched: bool
    varies_with_epoch: bool
    shards_an_epoch: bool
    is_cut_by_seed: bool


class Dataset:
    """Elements as NumPy arrays in dicts and tuples. Each pass is the next epoch, unless `iter` names one."""

    # One that is in a script's result has a run and a path there. One inside an element has only its pipeline.
    _run: "Run | None" = None
    _path: Path = ()
    _own: _native.Pipeline
    # That of the state which an iterator last resumed from, for the passes after it.
    _resumed_seed: int | None = None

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

    @functools.cached_property
    def _habits(self) -> Habits:
        habits = Habits(*self._pipeline.habits())
        has_drawn = self._run is not None and any(code.has_drawn for code in self._run.codes.values())
        return habits._replace(varies_with_epoch=habits.varies_with_epoch or has_drawn)

    @functools.cached_property
    def _counters(self) -> dict[_groups.Key, EpochCounter]:
        return {}

    @functools.cached_property
    def spec(self) -> str:
        """The dtypes and shapes of an element, as a script writes them. Python code may be tried to find them."""
        return self._pipeline.spec()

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

    def _repr_html_(self) -> str:
        """What a notebook shows. It counts as no epoch."""
        from ._notebook import preview

        seed = self._run.program.seed if self._run else 0
        plan = Plan(seed, is_seed_chosen=False, epoch=0, threads=1, rank=0, world_size=1, remainder="keep")
        return preview(repr(self), Iterator(self, plan, "numpy"))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The first epoch as a table, with a row for each record."""
        seed = self._seed_for(None)
        pipeline = self._run.with_seed(seed).pipeline(self._path) if self._run else self._pipeline
        return pipeline.arrow_stream(seed, self._run.prepare() if self._run else default_threads())

    def __iter__(self) -> Iterator:
        return self.iter()

    def iter(
        self,
        *,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        group: Any = None,
        remainder: Remainder = "even",
        global_order: bool = False,
        threads: int | None = None,
        to: Target = "numpy",
        device: Any = None,
    ) -> Iterator:
        """One pass: the next epoch, unless `epoch` names one.

        `seed` replaces the script's, as `--seed` does. The elements are dealt in turn to `world_size` ranks, and
        `remainder` says what becomes of a last round that is short. With `global_order`, the ranks follow the order of
        one process even where that means doing the same work. `threads` is this rank's share of the cores by
        default, and changes only the speed. With a `device`, each batch is copied there while the one before is in
        use. A data-parallel `group` of `torch.distributed`, or a `DeviceMesh`, gives the rank and their number.
        """
        one_of("to", to, ("numpy", "torch", "jax", "python"))
        has_twins = False
        if group is not None:
            rank, world_size, has_twins, *_ = _groups.of_group(group, (rank, world_size) != (0, 1))
        if has_twins:
            self._check_twins(seed)
        plan = self._plan(seed, epoch or 0, rank, world_size, remainder, threads)
        if not global_order:
            plan = plan._replace(board=_board.for_ranks(plan.world_size))
        if dealing := _accelerate.dealing():  # The caller may be a hand-written dataset in one of its loaders.
            self._check_dealt_by_accelerate(seed, dealing.ranks, world_size)
        counter = self._counters.setdefault((rank, world_size, has_twins), self._new_counter(plan))
        counter.is_shared |= has_twins
        make: Callable[..., Iterator] = Iterator
        if device is not None:
            from ._devices import DeviceIterator, sender

            make = functools.partial(DeviceIterator, sender(to, device))
        if epoch is not None:
            return make(self, plan, to, counter, is_counted=False)
        iterator = make(self, plan._replace(epoch=counter.begin()), to, counter, is_counted=True)
        if counter.is_in_doubt and self._habits.varies_with_epoch:
            iterator._refuse_unless_resumed(unknown_epoch("name it, as in `iter(epoch=epoch)`"))
        return iterator

    def _new_counter(self, plan: Plan) -> EpochCounter:
        return EpochCounter(is_shared=plan.world_size > 1 or self._habits.shards_an_epoch)

    @property
    def _is_chosen_by_seed(self) -> bool:
        """Whether another seed would give it other elements, and not only another order."""
        return self._run is not None and (self._run.program.has_drawn or self._habits.is_cut_by_seed)

    def _needs_seed(self, seed: int | None) -> bool:
        """Whether another process would get other elements, or another order."""
        if seed is not None or self._run is None or self._run.program.sets_seed:
            return False
        return self._habits.is_random or self._run.program.has_drawn

    def _must_share_seed(self, seed: int | None, ranks: int) -> bool:
        """Whether only its Python code may be random, with no seed, in one of several processes that must agree."""
        run = self._run
        if seed is not None or self._resumed_seed is not None or run is None or run.program.sets_seed:
            return False
        _, processes = _board.of_torch() or _board.of_jax() or (None, 1)
        may_draw = any(code.may_draw for code in run.codes.values())
        return may_draw and max(ranks, processes) > 1 and not self._needs_seed(None)

    def _check_dealing(self, seed: int | None, ranks: int) -> None:
        self._pipeline.check_dealing(ranks, not self._needs_seed(seed))
        if ranks > 1 and self._needs_seed(seed):
            raise _native.Error(
                f"error: {ranks} ranks with no seed would each shuffle differently, and lose and repeat elements"
                "\n  help: give every rank the same `seed=`, or call `set_seed` in the script"
            )

    def _check_twins(self, seed: int | None) -> None:
        if self._needs_seed(seed):
            raise _native.Error(
                "error: processes that share a model need the same batches, but with no seed each would shuffle "
                "differently\n  help: give every process the same `seed=`, or call `set_seed` in the script"
            )

    def _check_dealt_by_accelerate(self, seed: int | None, ranks: int, world_size: int) -> None:
        if ranks > 1 and world_size > 1:
            raise _native.Error(
                "error: accelerate deals these batches to the ranks, and `world_size=` deals them again, so "
                "elements would be lost\n  help: leave out `rank=` and `world_size=`"
            )
        self._check_dealing(seed, ranks)

    def _seed_for(self, chosen: int | None) -> int:
        chosen = self._resumed_seed if chosen is None else whole_number("seed", chosen)
        if self._run and self._is_chosen_by_seed:
            return self._run.agree_on_seed(self._path, chosen)
        return chosen if chosen is not None else self._run.program.seed if self._run else 0

    def _note_resumed_seed(self, seed: int) -> None:
        self._resumed_seed = self._seed_for(seed)

    def _plan(
        self, seed: int | None, epoch: int, rank: int, world_size: int, remainder: Remainder, threads: int | None
    ) -> Plan:
        one_of("remainder", remainder, ("even", "drop", "keep", "pad"))
        world_size = whole_number("world_size", world_size, least=1)
        rank = whole_number("rank", rank, most=world_size - 1)
        self._check_dealing(seed, world_size)
        return Plan(
            seed=self._seed_for(SEED_OF_RANKS if self._must_share_seed(seed, world_size) else seed),
            is_seed_chosen=seed is not None,
            epoch=whole_number("epoch", epoch),
            threads=None if threads is None else whole_number("threads", threads, 1, MOST_THREADS),
            rank=rank,
            world_size=world_size,
            remainder=remainder,
        )

    def _steps(self, plan: Plan) -> int | None:
        """How many elements a rank gets, if that is known."""
        if (size := self._pipeline.size) is None:
            return None
        ranks = plan.world_size
        return (size + {"drop": 0, "keep": ranks - 1 - plan.rank}.get(plan.remainder, ranks - 1)) // ranks
