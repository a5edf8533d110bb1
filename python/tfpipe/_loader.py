"""`tfpipe.torch.Loader`."""

import copy
import itertools
import sys
import weakref
from collections import abc
from dataclasses import dataclass
from typing import Any, Self

from torch.utils.data import default_collate, get_worker_info

from . import _accelerate, _dataset, _devices, _groups, _lightning, _trl
from ._epochs import EpochCounter, unknown_epoch
from ._groups import Ranks
from ._iterator import Change, Iterator, Plan, Progress, State, amended
from ._native import Error
from ._steps import Batching, Step, steps_of
from ._wrapper import Wrapper


@dataclass
class Pass:
    iterator: Iterator
    ranks: Ranks
    counter: EpochCounter
    # The iterator's progress after the last step that was delivered, and before it. The iterator itself is further on.
    progress: Progress
    progress_before: Progress
    # The Lightning trainer that trains on it, if one does.
    trainer: weakref.ref[Any] | None
    step: Step | None = None
    # Whether its consumer may still ask for a step.
    is_open: bool = True


class Loader(Wrapper):
    """Batches of torch tensors for this process, in place of a `DataLoader`. Each pass is the next epoch.

    The ranks are the job's data-parallel ones when a pass begins, unless `group`, or `rank` and `world_size`, say
    which. If the script doesn't batch, `collate_fn` makes a batch of each `batch_size` elements. With a `device`, each
    batch is copied there while the one before is in use. Under accelerate that is by default the accelerator's device.
    """

    is_repeat = False
    """Whether the last element delivered was only there to give this rank as many steps as the others."""

    def __init__(
        self,
        dataset: _dataset.Dataset,
        batch_size: int | None = None,
        *,
        collate_fn: abc.Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        seed: int | None = None,
        group: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: _dataset.Remainder = "even",
        global_order: bool = False,
        threads: int | None = None,
        device: Any = None,
    ) -> None:
        if drop_last and batch_size is None:
            raise ValueError("`drop_last` needs a `batch_size`; if the script batches, pass `drop_remainder` there")
        remainder = "drop" if drop_last and remainder == "even" else remainder
        super().__init__(dataset, seed, group, rank, world_size, remainder, global_order, threads)
        self.batch_size = None if batch_size is None else _dataset.whole_number("batch_size", batch_size, least=1)
        self.drop_last = drop_last
        self._collate = collate_fn
        self._device = device
        self._counters = self._history.counters()
        self._named_epoch: int | None = None
        # Whether Lightning has trained on no step since the epoch was named.
        self._is_name_new = False
        # The state to go on from. It outlasts a peek.
        self._pending: abc.Mapping[str, Any] | None = None
        self._borrowed_seed: int | None = None
        self._current: Pass | None = None
        self._last_trainer: weakref.ref[Any] | None = None
        # A mistake in the options shows now. The job's ranks are left out, since a trainer may yet bring their seed.
        self._plan_for(self._own_ranks(self._group) if world_size or rank is None else Ranks(), None)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_current": None, "_last_trainer": None}

    def _ranks(self, looks_again: bool = False) -> Ranks:
        return self._own_ranks(self._job_ranks(looks_again))

    @property
    def _batching(self) -> Batching:
        collate = self._collate or (default_collate if self.batch_size else None)
        return Batching(self.batch_size, collate, self.drop_last)

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        return self._length(self._batching)

    def _length(self, batching: Batching) -> int:
        len(self._dataset)  # It says why there is none.
        ranks = self._ranks()
        plan = Plan(0, False, epoch=0, threads=None, rank=ranks.rank, world_size=ranks.size, remainder=self._remainder)
        return batching.count_steps(self._dataset._steps(plan) or 0)

    @property
    def epoch(self) -> int:
        """The epoch of the pass that is running, or else of the next one."""
        if self._current and self._current.is_open:
            return self._current.iterator._plan.epoch
        if self._named_epoch is not None:
            return self._named_epoch
        if self._pending:
            saved = State.read(self._pending)
            return saved.epoch + saved.has_ended
        return self._counter(self._ranks()).upcoming

    def set_epoch(self, epoch: int) -> None:
        """Name the epoch of the passes to come. A state that was loaded is kept if it is of that epoch."""
        self._named_epoch = _dataset.whole_number("epoch", epoch)
        self._is_name_new = True
        if self._current and self._current.iterator._plan.epoch != epoch:
            self._current = None

    def _counter(self, ranks: Ranks) -> EpochCounter:
        is_shared = ranks.size > 1 or ranks.has_twins or self._dataset._habits.shards_an_epoch
        return self._counters.setdefault(ranks.key, EpochCounter(is_shared))

    def __iter__(self) -> abc.Iterator[Any]:
        """The pass begins only at its first step. Lightning takes an iterator before it names the epoch."""
        if (sample := _trl.sample_for(self, sys._getframe(1))) is not None:
            return iter([sample])
        return self._batches(self._batching, _accelerate.device() if self._device is None else self._device)

    def _batches(self, batching: Batching, device: Any) -> abc.Iterator[Any]:
        run, steps = self._begin(batching)
        try:
            with _accelerate.running_loader() as running:
                for count, (step, batch) in enumerate(_made(steps, batching, device), 1):
                    self._note_step(run, step, count)
                    running.end_of_dataloader = step.is_last
                    yield batch
            run.progress = run.iterator._progress()
            if run.step is None:
                self._current = run
            self._note_beyond_peek(run, is_finished=True)
        finally:
            run.is_open = False
            run.iterator.close()

    def _begin(self, batching: Batching) -> tuple[Pass, abc.Iterator[Step]]:
        ranks = self._ranks(looks_again=True)
        self._check_is_sole_dealer(ranks)
        named = self._named_epoch
        skip = 0
        trainer = None
        turn = self._lightning_turn()
        if turn and self._borrowed_seed is None and self._can_borrow_seed:
            self._borrowed_seed = turn.seed
        if turn and turn.is_training:
            # Lightning reads the first batch of a loader with no `len` before it names the epoch. And it loads no state
            # if `estimated_stepping_batches` has set up its data early, so the steps taken are skipped instead.
            named = named if self._is_name_new else turn.epoch
            is_first_pass = self._last_trainer is None or self._last_trainer() is not turn.trainer
            skip = turn.steps_taken if is_first_pass and not self._pending else 0
            self._last_trainer = trainer = weakref.ref(turn.trainer)
            if skip and self._borrowed_seed is None and self._dataset._needs_seed(self._seed):
                raise Error(
                    "error: cannot resume inside an epoch: it was shuffled with no seed, and Lightning loaded no state"
                    "\n  help: give the loader a `seed=` from the first run on"
                )

        counter = self._counter(ranks)
        epoch, state = self._start(named, counter)
        skip += State.read(state).skip if state else 0
        # The last step to skip is made and dropped, since it may be shorter than the others.
        is_one_dropped = skip > 0 and batching.size is not None
        elements = min((skip - is_one_dropped) * (batching.size or 1), 2**63 - 1)
        plan = self._plan_for(ranks, self._borrowed_seed)._replace(epoch=epoch, skip=elements)
        iterator = Iterator(self._dataset, plan, "torch")
        if state:
            iterator.load_state_dict({**state, "skip": elements})
        start = iterator._progress()
        steps = steps_of(iterator, batching)
        if is_one_dropped and (dropped := next(steps, None)):
            start = dropped.progress
        counter.resume(epoch, is_over=False)
        self._history.note(ranks.key, counter)
        return Pass(iterator, ranks, counter, start, start, trainer), steps

    def _lightning_turn(self) -> _lightning.Turn | None:
        """A version of Lightning that isn't understood will do, as long as it has itself told the loader enough."""
        try:
            return _lightning.turn()
        except Error:
            is_told = self._named_epoch is not None and (self._pending or not _lightning.has_checkpoint())
            if is_told and self._dataset._pipeline.size is not None:
                return None
            raise

    def _check_is_sole_dealer(self, ranks: Ranks) -> None:
        if ranks.doubt:
            raise Error(f"error: {_groups.describe_doubt(ranks)}")
        dealing = _accelerate.dealing()
        if get_worker_info() or (dealing and dealing.ranks > 1):
            raise Error(
                "error: a `Loader` is being read inside a `DataLoader`, which would repeat or lose its batches"
                "\n  help: use the `Loader` in place of the `DataLoader`"
            )

    def _start(self, named: int | None, counter: EpochCounter) -> tuple[int, abc.Mapping[str, Any] | None]:
        """The epoch of the next pass, and the state that it goes on from."""
        if self._pending:
            saved = State.read(self._pending)
            epoch = saved.epoch + saved.has_ended if named is None else named
            if epoch < saved.epoch:
                raise Error(
                    f"error: the state that was loaded is of epoch {saved.epoch}, but epoch {epoch} has been named"
                    "\n  help: begin the loop at the state's epoch, as in `for epoch in range(loader.epoch, epochs)`"
                )
            if epoch == saved.epoch:
                return epoch, self._pending
            return epoch, None
        if named is not None:
            return named, None
        if counter.is_in_doubt and self._dataset._habits.varies_with_epoch:
            raise unknown_epoch("call `set_epoch(epoch)` on the loader before each pass")
        return counter.upcoming, None

    def _note_step(self, run: Pass, step: Step, count: int) -> None:
        run.progress_before = run.progress
        run.progress = step.progress
        run.step = step
        self.is_repeat = step.rows[-1].is_repeat
        self._is_name_new &= run.trainer is None
        # A peek in the middle of training, as by a callback, leaves the state with the pass that is being trained on.
        other = self._current
        is_other_running = other is not None and other.is_open and not (other.step and other.step.is_last)
        if count == 2 or (count == 1 and (run.trainer or not is_other_running)):
            self._current = run
        if count == 2 or (count > 2 and step.is_last):
            self._note_beyond_peek(run, step.is_last)

    def _note_beyond_peek(self, run: Pass, is_finished: bool) -> None:
        if run is not self._current:
            return
        self._pending = None
        if is_finished:
            run.counter.finish(run.iterator._plan.epoch)
        else:
            run.counter.is_in_doubt = run.counter.is_shared
        self._history.note(run.ranks.key, run.counter)

    def records(self) -> list[str]:
        """The records that the last batch was made from, each as its file and its line or number there."""
        return self._current.step.records() if self._current and self._current.step else []

    def state_dict(self) -> dict[str, Any]:
        """The state after the last batch delivered. That of any rank serves all, and JSON can store it."""
        if run := self._current:
            trainer = run.trainer and run.trainer()
            has_ended = run.progress[2]
            is_ahead = trainer is not None and not has_ended and _lightning.reads_ahead(trainer)
            return run.iterator._state_at(run.progress_before if is_ahead else run.progress)
        if self._pending and self._named_epoch in (None, State.read(self._pending).epoch):
            return dict(self._pending)
        plan = self._plan_for(self._ranks(), self._borrowed_seed)._replace(epoch=self.epoch)
        return Iterator(self._dataset, plan, "torch").state_dict()

    def load_state_dict(
        self, state: abc.Mapping[str, Any], *, skip: int = 0, changed: Change | abc.Iterable[Change] = ()
    ) -> None:
        """Make the next pass go on from a state, but `skip` steps further on. The number of ranks may differ.

        `changed` names what may differ, as for an `Iterator`. The pass refuses the state if anything else does.
        """
        if isinstance(state, abc.Mapping) and "dataset_state" in state:
            state = state["dataset_state"]  # It is that of a `StatefulDataLoader` without workers, on a `Dataset`.
        state = amended(state, skip, changed)
        saved = State.read(state)
        if self._seed is None:
            self._dataset._note_resumed_seed(saved.seed)
        self._borrowed_seed = saved.seed
        self._pending = dict(state)
        self._current = None
        if self._named_epoch != saved.epoch:
            self._named_epoch = None
            self._is_name_new = False

    def _for_evaluation(self) -> Self:
        """A loader of its own that always gives epoch 0, in the order of one process."""
        loader = copy.copy(self)
        loader._keeps_global_order = True
        loader._counters = {}
        loader._pending = None
        loader.set_epoch(0)
        return loader

    def _check_gives_rows(self, trainer_name: str) -> None:
        if self.batch_size or self._collate:
            raise Error(
                f"error: `{trainer_name}` makes the batches itself"
                "\n  help: leave out the loader's `batch_size` and `collate_fn`, and set `per_device_train_batch_size`"
            )

    def __getitem__(self, index: object) -> Any:
        raise TypeError(
            "a `Loader` is not a dataset: use it in place of the `DataLoader`, "
            "and give it to `tfpipe.transformers.Trainer` in place of that of transformers"
        )

    # The rest is what trainers expect of a `DataLoader`. Lightning names the epoch through `sampler`. accelerate's
    # `skip_first_batches` builds a `DataLoader` of the others, which then hands this loader's batches through.

    prefetch_factor = None

    @property
    def sampler(self) -> "Sampler":
        return Sampler(self)

    batch_sampler = sampler

    @property
    def dataset(self) -> "Elements":
        return Elements(self._dataset)

    @staticmethod
    def collate_fn(batches: list[Any]) -> Any:
        return batches[0]


class Sampler:
    """Gives each of a loader's batches as its own index."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> abc.Iterator[list[Any]]:
        return ([batch] for batch in self._loader)


class Elements:
    """The dataset that goes with a `Sampler`. Its length is the number of rows of all ranks."""

    def __init__(self, dataset: _dataset.Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        if self._dataset._habits.is_batched:
            raise TypeError("the number of rows isn't known, since the script batches them; `len(loader)` is the steps")
        return len(self._dataset)

    def __getitems__(self, batches: list[Any]) -> list[Any]:
        return batches


def _made(steps: abc.Iterator[Step], batching: Batching, device: Any) -> abc.Iterator[tuple[Step, Any]]:
    """Each step with its batch. With a device, the next batch is on its way there, and its error waits for its turn."""
    if device is None:
        yield from ((step, step.collated(batching)) for step in steps)
        return
    send = _devices.torch_sender(device)
    sent = ((step, send(step.collated(batching))) for step in steps)
    ahead = list(itertools.islice(sent, 1))
    while ahead:
        step, hand_over = ahead.pop()
        batch = hand_over()
        try:
            ahead.extend(itertools.islice(sent, 1))
        except Exception:
            yield step, batch
            raise
        yield step, batch
