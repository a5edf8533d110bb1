"""Which rows go in which batch for TRL's trainers, and the reader that fetches them.

The trainers resume by skipping batches, and work out the epoch from the step. So a batch is planned as positions in an
epoch, which cost nothing to skip, and every epoch has the same number of steps. accelerate deals the planned batches to
the ranks in turn.
"""

import itertools
import math
from collections import abc
from typing import Any, NamedTuple

from . import _dataset
from ._iterator import Iterator, Plan
from ._native import Error
from ._trl_rows import Form, Preparation, Row


class Slot(NamedTuple):
    position: int
    # Whether the row is only there to make the ranks' batches equal.
    is_filler: bool = False


class Rows:
    """A pipeline as a map-style dataset. It reads in order, so going back to an earlier position starts a new pass."""

    def __init__(self, dataset: _dataset.Dataset, plan: Plan, form: Form, trainer_name: str) -> None:
        self.dataset = dataset
        self.plan = plan
        self.form = form
        self.trainer_name = trainer_name
        self.preparation: Preparation | None = None
        self.max_length: int | None = None
        # Whether the positions run on from each epoch into the next.
        self.is_stream = False
        self.epoch = 0
        self._counts: dict[int, int] = {}
        self._pass: abc.Iterator[Row] | None = None
        self._next_position = 0
        # The last batch by position, since GRPO asks for each batch several times.
        self._recent: dict[int, Row] = {}

    def read(self, epoch: int) -> Iterator:
        return Iterator(self.dataset, self.plan._replace(epoch=epoch), "python")

    def count(self, epoch: int) -> int:
        if (size := self.dataset._pipeline.size) is not None:
            return size
        if self.dataset._pipeline.is_endless:
            raise Error(
                f"error: `{self.trainer_name}` would never reach the end of this endless dataset"
                "\n  help: leave `repeat` out of the script, or end it with `take`; to train, `max_steps` will do too"
            )
        epoch = epoch if self.dataset._habits.varies_with_epoch else 0
        if epoch not in self._counts:
            blocks = Iterator(self.dataset, self.plan._replace(epoch=epoch), "numpy")._blocks()
            self._counts[epoch] = sum(count for _, count in blocks)
        return self._counts[epoch]

    def __len__(self) -> int:
        return self.count(0)

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self._pass = None
        self._recent = {}

    def __getitem__(self, position: int) -> Row:
        return self.__getitems__([position])[0]

    def __getitems__(self, keys: abc.Sequence[Slot | int]) -> list[Row]:
        slots = [key if isinstance(key, Slot) else Slot(key) for key in keys]
        fetched: dict[int, Row] = {}
        for position, _ in slots:
            if position not in fetched:
                fetched[position] = self._recent.get(position) or self._fetch(position)
        self._recent = fetched
        rows = [self.convert(fetched[slot.position], slot.position) for slot in slots]
        return [self.form.filler(row) if slot.is_filler else row for slot, row in zip(slots, rows, strict=True)]

    def _fetch(self, position: int) -> Row:
        if self._pass is None or position < self._next_position:
            self._pass = self._stream() if self.is_stream else self.read(self.epoch)
            self._next_position = 0
        row = next(itertools.islice(self._pass, position - self._next_position, None), None)
        if row is None:
            raise Error(
                f"error: epoch {self.epoch} of the dataset has no row {position}, though it had when it was counted"
                "\n  help: make any random choice of rows in the script, and not in a Python function"
            )
        self._next_position = position + 1
        return row

    def _stream(self) -> abc.Iterator[Row]:
        for epoch in itertools.count():
            rows = self.read(epoch)
            if (first := next(rows, None)) is None:
                raise Error(f"error: epoch {epoch} of the dataset for `{self.trainer_name}` has no rows")
            yield first
            yield from rows

    def convert(self, row: Row, position: int) -> Row:
        """The row as the collator takes it."""
        prepared = self.preparation.apply(row) if self.preparation else row
        span = "the run" if self.is_stream else f"epoch {self.epoch}"
        problem = f"error: `{self.trainer_name}` can't take row {position} of {span}"
        try:
            converted = self.form.convert(prepared)
        except ValueError as error:
            raise Error(f"{problem}: {error}") from None
        length = self.form.length(converted)
        if self.max_length is not None and length > self.max_length:
            raise Error(
                f"{problem}: it has {length} tokens, and `max_length={self.max_length}` would cut it"
                "\n  help: pass `max_length=None` in the trainer's config, or shorten or `filter` it in the script"
            )
        return converted


class Batches:
    """A batch sampler: for each step, a batch for each rank.

    A step may be short, but its batches are of one size, because the trainers gather a value for each row.

    For GRPO a step is one round of generation. A row comes `copies` times in it, each batch must divide into `parts`,
    and the step is given `repeats` times.
    """

    def __init__(
        self, rows: Rows, size: int, epochs: int, drops_last: bool, copies: int = 1, repeats: int = 1, parts: int = 1
    ) -> None:
        self._rows = rows
        self._size = size
        self._epochs = epochs
        self._drops_last = drops_last
        self._copies = copies
        self._repeats = repeats
        self._parts = parts
        # accelerate works this out when it prepares the loader.
        self.ranks = 1

    @property
    def _rows_per_step(self) -> int:
        return self._size * self.ranks // self._copies

    def _steps(self) -> int:
        """The steps of every epoch. Only `pack` and a random `filter` make epochs that differ in their rows."""
        counts = [self._rows.count(epoch) for epoch in range(self._epochs)]
        if self._drops_last:
            return min(counts) // self._rows_per_step
        return math.ceil(max(counts) / self._rows_per_step)

    def check(self) -> None:
        """Raise if the ranks' batches can't be filled. It counts the rows, if they have to be counted."""
        name = self._rows.trainer_name
        if self._size * self.ranks % self._copies:
            raise Error(
                f"error: `{name}` takes {self._size * self.ranks} completions a step, which splits a prompt's "
                f"{self._copies}\n  help: make the batch size of all ranks together a multiple of `num_generations`"
            )
        if not self._rows.is_stream and self._steps() == 0:
            raise Error(
                f"error: `{name}` would drop every row, since there are fewer than the {self._rows_per_step} of a step"
                "\n  help: leave out `dataloader_drop_last` and `remainder=`, or take a smaller batch"
            )

    def __len__(self) -> int:
        if self._rows.is_stream:
            raise TypeError("these batches go on until `max_steps`")
        return self._steps() * self._repeats * self.ranks

    def __iter__(self) -> abc.Iterator[list[Slot]]:
        for positions in self._positions_by_step():
            batches = self._batches(positions)
            for _ in range(self._repeats):
                yield from batches

    def _positions_by_step(self) -> abc.Iterator[range]:
        full = self._rows_per_step
        borders: abc.Iterable[int]
        if self._rows.is_stream:
            borders = itertools.count(0, full)
        else:
            count = self._rows.count(self._rows.epoch)
            steps = self._steps()
            if count > (steps - 1) * full:
                borders = (min(step * full, count) for step in range(steps + 1))
            else:  # This epoch has fewer rows than another. Spread them, so that it doesn't end in empty steps.
                borders = (step * count // steps for step in range(steps + 1))
        return itertools.starmap(range, itertools.pairwise(borders))

    def _batches(self, positions: range) -> list[list[Slot]]:
        slots = [Slot(position) for position in positions for _ in range(self._copies)]
        # A filler copies the step's last row, which every rank can reach without going back.
        filler = Slot(positions[-1] if positions else positions.start, is_filler=True)
        while not slots or len(slots) % (self.ranks * self._parts):
            slots += [filler] * self._copies
        size = len(slots) // self.ranks
        return [slots[start : start + size] for start in range(0, len(slots), size)]


def first_row(dataset: _dataset.Dataset, plan: Plan) -> Any:
    """None if there is none. Reading it counts as no epoch."""
    return next(Iterator(dataset, plan, "python"), None)
