"""One pass over a dataset."""

import _thread
import binascii
import itertools
from collections import abc
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from . import _native

if TYPE_CHECKING:
    from ._dataset import Dataset
    from ._script import Run

Target = Literal["numpy", "torch", "jax"]

STATE_VERSION = 1


class Plan(NamedTuple):
    seed: int
    is_seed_chosen: bool
    epoch: int
    threads: int | None
    turns: list[tuple[int, int, str]]  # Index, count and remainder: the output is dealt out by each in order.
    part: tuple[int, int] | None = None  # Index and count: only that part of the sources is read.


def rows_of(columns: Any, count: int) -> abc.Iterator[Any]:
    """The elements of a block. A row of an array is a view of it."""
    if columns is None:
        return itertools.repeat(None, count)
    if isinstance(columns, dict):
        return (dict(zip(columns, row, strict=False)) for row in rows_of(tuple(columns.values()), count))
    if isinstance(columns, tuple):
        return zip(*(rows_of(column, count) for column in columns), strict=False) if columns else iter([()] * count)
    rows: abc.Iterator[Any] = iter(columns)
    return rows


class Iterator:
    """The elements of one epoch. From the first `next` on they are made ahead, on other threads."""

    def __init__(self, dataset: "Dataset", plan: Plan, to: Target) -> None:
        self._dataset, self._plan = dataset, plan
        self._convert: abc.Callable[[Any], Any] | None = None
        if to != "numpy":
            from ._frameworks import converter

            self._convert = converter(to)
        self._run: Run | None = None
        self._pass: _native.Pass | None = None
        self._is_over = False
        self._error: _native.Error | None = None
        self._lock = _thread.allocate_lock()
        # The current block: its start, which is None until the pass has begun, and its elements.
        self._place: _native.Place | None = None
        self._columns: Any = None
        self._rows: abc.Iterator[Any] = iter(())
        self._count = self._taken = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            if self._taken == self._count and not self._advance():
                raise StopIteration
            try:
                element = self._convert(next(self._rows)) if self._convert else next(self._rows)
            except BaseException:  # Such as Ctrl-C. The element hasn't been delivered, so it comes again.
                self._rows = itertools.islice(rows_of(self._columns, self._count), self._taken, None)
                raise
            self._taken += 1
            return element

    def __repr__(self) -> str:
        position = self._place.position + self._taken if self._place else 0
        return f"<tfpipe.Iterator of {self._dataset.spec}, epoch {self._plan.epoch}, at element {position}>"

    def _begin(self, plan: Plan, state: bytes | None) -> _native.Place:
        """Nothing changes unless it succeeds."""
        dataset = self._dataset
        run = dataset._run and dataset._run.with_seed(plan.seed)
        started = (run.pipeline(dataset._path) if run else dataset._pipeline).start(plan, state)
        block = started.next_block()
        assert block is not None
        self._plan, self._run, self._pass, self._place = plan, run, started, block[0]
        self._count, self._taken, self._is_over, self._error = 0, 0, False, None
        if run:
            run.passes.add(self)
        return block[0]

    def _advance(self) -> bool:
        """Take the next block, and say whether there is one."""
        if self._error:  # So that a loop which carries on doesn't take it for the end.
            raise self._error
        if self._is_over:
            return False
        place = self._place or self._begin(self._plan, None)
        assert self._pass is not None
        try:
            block = self._pass.next_block()
        except _native.Error as error:
            self._error = error
            self.close()
            raise
        if block is None:
            raise RuntimeError("this iterator began before a fork; start another here, and `load_state_dict` it")
        start, count, columns = block
        if start.position != place.position + self._count:  # Ctrl-C came while the last block was in hand.
            self._begin(self._plan, place.state_after(self._count))
            return self._advance()
        rows = rows_of(columns, count)
        self._rows, self._place, self._columns, self._count, self._taken = rows, start, columns, count, 0
        if count == 0:
            self.close()
        if self._run:
            self._run.warn(stacklevel=3)
        return count > 0

    def _blocks(self) -> abc.Iterator[tuple[Any, int]]:
        """The columns of each block, and their length."""
        while self._advance():
            yield self._columns, self._count

    def close(self) -> None:
        """Stop the threads now. Dropping the iterator does so too."""
        self._pass, self._is_over, self._count = None, True, self._taken
        if self._run:
            self._run.passes.discard(self)

    def state_dict(self) -> dict[str, Any]:
        """The state after the last element delivered. It holds only numbers and strings, so JSON can store it."""
        place = self._place or self._begin(self._plan, None)
        return {
            "tfpipe_state": STATE_VERSION,
            "seed": str(self._plan.seed),  # Not every reader of JSON has 64-bit integers.
            "epoch": self._plan.epoch,
            "position": place.position + self._taken,
            "checkpoint": binascii.b2a_base64(place.state_after(self._taken), newline=False).decode(),
        }

    def load_state_dict(self, state: abc.Mapping[str, Any]) -> None:
        """Go on from a state, in its epoch, and with its seed unless another was chosen.

        It is refused if the script, a parameter, an input file, the seed or the number of ranks has changed.
        """
        seed, epoch, checkpoint = read_state(state)
        self._begin(
            self._plan._replace(seed=self._plan.seed if self._plan.is_seed_chosen else seed, epoch=epoch), checkpoint
        )
        self._dataset._next_epoch, self._dataset._next_seed = epoch + 1, seed


def read_state(state: abc.Mapping[str, Any]) -> tuple[int, int, bytes]:
    """Its seed, epoch and checkpoint."""
    try:
        if state["tfpipe_state"] != STATE_VERSION:
            problem = f"it has format version {state['tfpipe_state']}, from a newer tfpipe"
        elif not all(0 <= number < 2**64 for number in (int(state["seed"]), int(state["epoch"]))):
            problem = "it is damaged"
        else:
            return int(state["seed"]), int(state["epoch"]), binascii.a2b_base64(state["checkpoint"])
    except (KeyError, TypeError, ValueError):
        problem = "it is not what `state_dict()` gave"
    raise _native.Error(f"error: cannot resume from this state: {problem}")
