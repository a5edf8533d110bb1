"""One pass over a dataset."""

import _thread
import binascii
import itertools
import json
import operator
from collections import abc
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

from . import _native
from ._epochs import EpochCounter
from ._rows import rows_of
from ._threads import default_threads

if TYPE_CHECKING:
    from ._board import Board
    from ._dataset import Dataset
    from ._script import Run

Target = Literal["numpy", "torch", "jax", "python"]
Change = Literal["weights", "batch_size", "python_values"]

# The start of a block, how many of its elements have been delivered, and whether the end has.
Progress = tuple[_native.Place, int, bool]

STATE_VERSION = 3


class Plan(NamedTuple):
    seed: int
    is_seed_chosen: bool
    epoch: int
    threads: int | None
    rank: int
    world_size: int
    remainder: str
    # A rank's elements are dealt to its workers, `run` at a time.
    worker: int = 0
    workers: int = 1
    run: int = 1
    part: tuple[int, int] | None = None  # Index and count: only that part of the sources is read.
    skip: int = 0  # How many elements to pass over first.
    changed: tuple[str, ...] = ()  # In what the pipeline may differ from that of a state.
    reads_whole: bool = False  # Whether no array or table among the parameters is read in parts.
    board: "Board | None" = None  # With one, the ranks may each run a part of the pipeline.


class Iterator:
    """The elements of one epoch. From the first `next` on they are made ahead, on other threads."""

    is_repeat = False
    """Whether the last element was only there to give this rank as many steps as the others."""

    def __init__(
        self, dataset: "Dataset", plan: Plan, to: Target, counter: EpochCounter | None = None, is_counted: bool = False
    ) -> None:
        self._dataset, self._plan = dataset, plan
        self._counter = counter
        self._reports_progress = is_counted and counter is not None and counter.is_shared
        self._has_ended = False
        self._convert: abc.Callable[[Any], Any] | None = None
        self._is_plain = to == "python"
        if to in ("torch", "jax"):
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
                element = next(self._rows)
                if self._plan.world_size > 1:
                    element, self.is_repeat = element[0], bool(element[1])
                if self._convert:
                    element = self._convert(element)
            except BaseException:  # Such as Ctrl-C. The element hasn't been delivered, so it comes again.
                self._rows = itertools.islice(rows_of(self._columns, self._count), self._taken, None)
                raise
            self._taken += 1
            if self._reports_progress:
                self._report_progress()
            return element

    @property
    def _position(self) -> int:
        return self._place.position + self._taken if self._place else 0

    def _report_progress(self) -> None:
        assert self._counter is not None
        place, taken, has_ended = self._progress()
        position = place.position + taken
        if has_ended or 1 < position == self._dataset._steps(self._plan):
            self._counter.finish(self._plan.epoch)
        elif position > 1:
            self._counter.is_in_doubt = True

    def _refuse_unless_resumed(self, error: _native.Error) -> None:
        self._error = error

    def __repr__(self) -> str:
        return f"<tfpipe.Iterator of {self._dataset.spec}, epoch {self._plan.epoch}, at element {self._position}>"

    def _begin(self, plan: Plan, state: bytes | None) -> _native.Place:
        """Nothing changes unless it succeeds."""
        dataset = self._dataset
        run = dataset._run and dataset._run.with_seed(plan.seed)
        run = run.with_whole_params() if run and plan.reads_whole else run
        pipeline = run.pipeline(dataset._path) if run else dataset._pipeline
        threads = run.prepare() if run else default_threads()
        changed = tuple(word for word in plan.changed if word != "python_values")
        started = pipeline.start(plan._replace(threads=plan.threads or threads, changed=changed), state, self._is_plain)
        block = started.next_block()
        assert block is not None
        self._plan, self._run, self._pass, self._place = plan._replace(skip=0, changed=()), run, started, block[0]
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
            self._has_ended = True
            self.close()
            if self._reports_progress:
                self._report_progress()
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

    def _progress(self) -> Progress:
        return self._place or self._begin(self._plan, None), self._taken, self._has_ended

    def records(self) -> list[str]:
        """The records that the last element was made from, each as its file and its line or number there."""
        place, taken, _ = self._progress()
        return place.records(taken - 1) if taken else []

    def state_dict(self) -> dict[str, Any]:
        """The state after the last element delivered. It holds only numbers and strings, so JSON can store it."""
        if self._error and not self._place:
            raise self._error
        return self._state_at(self._progress())

    def _state_at(self, progress: Progress) -> dict[str, Any]:
        place, taken, has_ended = progress
        run = self._run
        return {
            "tfpipe_state": STATE_VERSION,
            "seed": str(self._plan.seed),  # Not every reader of JSON has 64-bit integers.
            "epoch": self._plan.epoch,
            "position": place.position + taken,
            "has_ended": has_ended,
            "remainder": self._plan.remainder,
            "run": self._plan.run,
            "reads_whole": self._plan.reads_whole,
            "python": json.dumps(run.code_facts.saved(place.position + taken > 0)) if run and run.codes else "",
            "checkpoint": binascii.b2a_base64(place.state_after(taken), newline=False).decode(),
        }

    def load_state_dict(
        self, state: abc.Mapping[str, Any], *, skip: int = 0, changed: Change | abc.Iterable[Change] = ()
    ) -> None:
        """Go on from a state, in its epoch, and with its seed unless another was chosen.

        It is refused if the script, a parameter, an input file or the seed has changed. The number of ranks may differ.
        With `skip`, so many steps are left out, or all that the epoch still has. `changed` names what else may
        differ: the `"weights"` of mixtures, the `"batch_size"` of the final batches, and the `"python_values"`
        that functions and data sets hold.
        """
        saved = State.read(amended(state, skip, changed))
        self._check_python(saved)
        plan = self._plan._replace(epoch=saved.epoch, run=saved.run, skip=saved.skip, changed=saved.changed)
        plan = plan._replace(reads_whole=saved.reads_whole)
        if not plan.is_seed_chosen:
            plan = plan._replace(seed=saved.seed)
        if plan.remainder == "even":  # An epoch ends as it was dealt from its start.
            plan = plan._replace(remainder=saved.remainder)
        self._begin(plan, saved.checkpoint)
        self._has_ended = saved.has_ended
        self._dataset._note_resumed_seed(saved.seed)
        if self._counter:
            self._counter.resume(saved.epoch, saved.has_ended)
            self._reports_progress = self._counter.is_shared

    def _check_python(self, saved: "State") -> None:
        run = self._dataset._run
        if run is None or saved.python is None or "python_values" in saved.changed:
            return
        if changes := (run.with_whole_params() if saved.reads_whole else run).code_facts.changes_since(saved.python):
            shown = ", ".join(changes[:3]) + (f" and {len(changes) - 3} more" if len(changes) > 3 else "")
            raise _native.Error(
                f"error: cannot resume from this state: {shown} {'has' if len(changes) == 1 else 'have'} changed since "
                "it was saved\n  help: go back to what it was saved from; if the results are the same, as after a move "
                'of the data, pass `changed="python_values"`'
            )


def amended(state: abc.Mapping[str, Any], steps: int, changed: Change | abc.Iterable[Change]) -> abc.Mapping[str, Any]:
    """A state that resumes so many steps further on, in a pipeline that may differ in what has `changed`."""
    if not 0 <= operator.index(steps) < 2**63:
        raise ValueError(f"`skip` must be a number of steps, but it is {steps}")
    words = list(changed) if isinstance(changed, abc.Iterable) and not isinstance(changed, str) else [changed]
    for word in words:
        if word not in get_args(Change):
            raise ValueError(f'`changed` can name "weights", "batch_size" and "python_values", but not {word!r}')
    if not (steps or words) or not isinstance(state, abc.Mapping):
        return state
    return {**state, "skip": state.get("skip", 0) + steps, "changed": sorted({*state.get("changed", ()), *words})}


class State(NamedTuple):
    seed: int
    epoch: int
    position: int
    has_ended: bool
    remainder: str
    run: int
    checkpoint: bytes
    skip: int
    changed: tuple[str, ...]
    reads_whole: bool
    # What `CodeFacts.saved` gave.
    python: abc.Mapping[str, Any] | None

    @classmethod
    def read(cls, state: abc.Mapping[str, Any]) -> Self:
        try:
            if state["tfpipe_state"] == 1:  # Unless a remainder was chosen, it was dealt with "drop".
                state = {**state, "has_ended": False, "remainder": "drop", "run": 1}
            if state["tfpipe_state"] in (1, 2):
                state = {**state, "reads_whole": True, "python": ""}
            if state["tfpipe_state"] not in (1, 2, STATE_VERSION):
                problem = f"it has format version {state['tfpipe_state']}, from a newer tfpipe"
            else:
                seed, epoch, position, run = (int(state[name]) for name in ("seed", "epoch", "position", "run"))
                if all(0 <= number < 2**64 for number in (seed, epoch, position)) and 0 < run < 2**32:
                    checkpoint = binascii.a2b_base64(state["checkpoint"])
                    has_ended, remainder = bool(state["has_ended"]), str(state["remainder"])
                    skip = int(state.get("skip", 0))
                    changed = tuple(map(str, state.get("changed", ())))
                    python = json.loads(state["python"] or "null")
                    known = (seed, epoch, position, has_ended, remainder, run, checkpoint, skip, changed)
                    return cls(*known, bool(state["reads_whole"]), python)
                problem = "it is damaged"
        except (KeyError, TypeError, ValueError):
            problem = "it is not what `state_dict()` gave"
        raise _native.Error(f"error: cannot resume from this state: {problem}")
