"""The steps of a `Loader`'s pass: the elements of an iterator, one at a time or in batches."""

import math
from collections import abc
from typing import Any, NamedTuple

from ._iterator import Iterator, Progress


class Batching(NamedTuple):
    # None if each element is a step.
    size: int | None
    # Makes a step of a list of elements, or with no `size` of one element.
    collate: abc.Callable[[Any], Any] | None
    drops_last: bool

    def count_steps(self, elements: int) -> int:
        size = self.size or 1
        return elements // size if self.drops_last else math.ceil(elements / size)


class Row(NamedTuple):
    element: Any
    is_repeat: bool
    # The iterator's progress just after it.
    progress: Progress


class Step(NamedTuple):
    rows: list[Row]
    # The iterator's progress just after it, which also counts a repeat that was left out.
    progress: Progress
    is_last: bool

    def collated(self, batching: Batching) -> Any:
        elements = [row.element for row in self.rows] if batching.size else self.rows[0].element
        return batching.collate(elements) if batching.collate else elements

    def records(self) -> list[str]:
        return [record for row in self.rows for record in row.progress[0].records(row.progress[1] - 1)]


def steps_of(iterator: Iterator, batching: Batching) -> abc.Iterator[Step]:
    """It reads a step ahead, to know the last one. An error still comes after every whole step that is before it.

    Where the elements don't divide among the ranks, the iterator ends with a repeat, which a batch leaves out. So that
    no batch is then empty, the ranks' last batches get at least two elements. All ranks cut alike, because they have
    one state between them.
    """
    size = batching.size or 1
    is_evened = iterator._plan.remainder == "even" and iterator._plan.world_size > 1
    least = size if batching.drops_last else 1
    ahead: list[Row] = []
    is_over = False
    failure: Exception | None = None
    while True:
        try:
            while not is_over and len(ahead) < 2 * size:
                ahead.append(Row(next(iterator), iterator.is_repeat, iterator._progress()))
        except StopIteration:
            is_over = True
        except Exception as error:
            is_over = True
            failure = error
        if failure and len(ahead) < size:
            raise failure
        if len(ahead) < least:
            return

        would_leave_one = is_evened and size > 1 and len(ahead) == size + 1 and not failure
        count = size - 1 if would_leave_one and not batching.drops_last else size
        taken = ahead[:count]
        del ahead[:count]
        is_left_out = is_evened and taken[-1].is_repeat and len(taken) > least
        rows = taken[:-1] if is_left_out else taken
        yield Step(rows, taken[-1].progress, is_last=len(ahead) < least and not failure)
