"""tfpipe for PyTorch, and for Lightning, accelerate, transformers and TRL on top of that.

`Loader` takes the place of a `DataLoader`. `Dataset` goes inside one, for code that builds its own.
"""

import atexit
import multiprocessing.context
import sys
import time
import warnings
import weakref
from collections import abc
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from . import _consumer, _dataset, _groups, _isolation, _trl
from ._consumer import Consumer
from ._epochs import EpochCounter, unknown_epoch
from ._groups import Ranks
from ._iterator import Change, Iterator, Plan, State, amended
from ._ledger import Entry, Ledger, Start
from ._loader import Loader
from ._native import Error
from ._wrapper import Wrapper

__all__ = ["Dataset", "Loader"]


@atexit.register
def _let_broadcasts_end() -> None:
    """gloo's threads need the GIL to free the last batch that they sent, and abort the process if Python is gone."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        time.sleep(0.1)


class Dataset(Wrapper, IterableDataset):  # type: ignore[misc]
    """Gives torch tensors. If the script batches, pass `batch_size=None` to the `DataLoader`.

    The ranks are the job's data-parallel ones when a pass begins, unless they are given or accelerate deals the
    batches itself. A loader gives the same batches in the same order for any `num_workers`. With `mark_repeats` an
    element comes in a pair, with whether it is only there to give its rank as many steps as the others.
    """

    def __init__(
        self,
        dataset: _dataset.Dataset,
        *,
        seed: int | None = None,
        group: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: _dataset.Remainder = "even",
        global_order: bool = False,
        threads: int | None = None,
        mark_repeats: bool = False,
    ) -> None:
        super().__init__(dataset, seed, group, rank, world_size, remainder, global_order, threads)
        self._marks_repeats = mark_repeats
        counters = self._history.counters()
        self._ledger = Ledger(Entry(counters=counters))
        # accelerate counts the passes of each loader from 0, and they go on from here until the user names an epoch.
        self._before_prepared = counters
        # The last consumer that was seen. A spawned worker has no other.
        self._consumer = self._find(looks_again=True)
        self._current: Iterator | None = None
        # In a worker: its own state to resume from, and how many passes it has begun.
        self._worker_state: abc.Mapping[str, Any] | None = None
        self._worker_passes = 0
        # The last trainer that was found to keep the documents of packed rows apart.
        self._checked_trainer: weakref.ref[Any] | None = None
        self._has_warned = False
        self._plan(self._consumer, seed)
        if not self._ranks(self._consumer).awaits_model:
            self._warn_of_doubt(self._consumer)

    def __getstate__(self) -> dict[str, Any]:
        is_spawning = multiprocessing.context.get_spawning_popen()
        consumer = self._find_consumer(looks_again=True) if is_spawning else self._consumer
        return {**self.__dict__, "_current": None, "_consumer": consumer, "_checked_trainer": None}

    def _check_gives_rows(self, trainer_name: str) -> None:
        if self._marks_repeats:
            raise Error(
                f"error: `{trainer_name}` takes records, and `mark_repeats=True` makes pairs\n  help: leave it out"
            )

    def _find(self, looks_again: bool = False) -> Consumer:
        return _consumer.find(self, self._job_ranks(looks_again))

    def _find_consumer(self, looks_again: bool = False) -> Consumer:
        found = self._find(looks_again)
        if found.has_loader or not get_worker_info():
            self._consumer = found._replace(
                ranks=found.ranks or self._consumer.ranks, job=found.job or self._consumer.job
            )
        return self._consumer

    def _ranks(self, consumer: Consumer) -> Ranks:
        """Those that tfpipe deals to. If accelerate deals, each process that reads needs the same elements."""
        dealing = consumer.dealing
        if dealing is None:
            return self._own_ranks(consumer.ranks)
        self._dataset._check_dealt_by_accelerate(self._seed, dealing.ranks, self._world_size or 1)
        job = consumer.ranks or Ranks(size=dealing.ranks)
        if job.size != dealing.ranks and (job.has_twins or self._group):
            raise Error(
                f"error: the job has {job.size} data-parallel rank{'s' * (job.size > 1)}, but accelerate would deal "
                f"these batches to {dealing.ranks}\n  help: use `tfpipe.torch.Loader` in place of the `DataLoader` and "
                "its `Dataset`, with `tfpipe.transformers.Trainer` if there is a trainer"
            )
        has_twins = not dealing.dispatches and (dealing.ranks > 1 or job.has_twins)
        return self._own_ranks(Ranks(has_twins=has_twins, doubt=job.doubt, awaits_model=job.awaits_model))

    def _warn_of_doubt(self, consumer: Consumer) -> None:
        """It is no error, since such a job may well be right, and ran before there was a `group`."""
        ranks = self._ranks(consumer)
        worker = get_worker_info()
        if ranks.doubt and not self._has_warned and not (worker and worker.id):
            self._has_warned = True
            warnings.warn(f"tfpipe {_groups.describe_doubt(ranks)}", stacklevel=3)

    def _plan(self, consumer: Consumer, seed: int | None) -> Plan:
        return self._plan_for(self._ranks(consumer), seed, consumer.job)

    def __len__(self) -> int:
        len(self._dataset)  # It says why there is none.
        found = consumer = self._find()
        if found.has_loader or found.dealing:
            self._consumer = found
        elif self._consumer.dealing or not found.ranks:  # A trainer asks the dataset too, after its loader.
            consumer = self._consumer
        elements = self._dataset._steps(self._plan(consumer, None)) or 0
        if found.dealing and found.dealing.copies > 1:
            # accelerate divides the number of batches by that of the processes, even if it sends each to all of them.
            size = found.batch_size
            return (elements // size if found.drops_last else -(-elements // size)) * size * found.dealing.copies
        return elements

    def set_epoch(self, epoch: int) -> None:
        """Name the epoch of the passes to come. Without it, each is the next."""
        epoch = _dataset.whole_number("epoch", epoch)
        consumer = self._find()
        if not (consumer.dealing and consumer.dealing.is_starting):
            self._before_prepared = {}
        elif first := self._before_prepared.get(self._ranks(consumer).key):
            if first.is_in_doubt and self._dataset._habits.varies_with_epoch:
                raise unknown_epoch("call `set_epoch(epoch)` on the prepared loader before each pass")
            epoch += first.upcoming
        seed = self._trainer_seed(consumer)
        self._check_isolation()
        with self._ledger.open() as entry:
            if entry.pending_state and entry.pending_state["epoch"] != epoch:
                entry.pending_state = None
            if entry.named_epoch != epoch:
                entry.is_read_by_workers = False
                self._current = None
            entry.named_epoch, entry.is_name_new = epoch, True
            entry.seed = seed if entry.seed is None else entry.seed

    def _check_isolation(self) -> None:
        """A `Trainer` names the epoch before each pass. It does so on every rank and not in a worker, so check then."""
        trainer = _consumer.transformers_trainer()
        if trainer is None or not _isolation.is_transformers_model(trainer.model):
            return
        is_checked = self._checked_trainer is not None and self._checked_trainer() is trainer
        if is_checked or not _isolation.may_be_packed(self._dataset.spec):
            return
        plan = self._dataset._plan(self._seed, 0, 0, 1, self._remainder, self._threads)
        if packed := _isolation.first_packed(Iterator(self._dataset, plan, "torch")):
            _isolation.check(trainer, packed, _consumer.prepared_batch_size())
        self._checked_trainer = weakref.ref(trainer)

    def _trainer_seed(self, consumer: Consumer) -> int | None:
        """A trainer resumes by skipping batches, which needs the same order. So its seed fills in for none."""
        return consumer.seed if self._can_borrow_seed else None

    def __iter__(self) -> abc.Iterator[Any]:
        if (sample := _trl.sample_for(self, sys._getframe(1))) is not None:
            return iter([sample])
        consumer, worker = self._find_consumer(looks_again=True), get_worker_info()
        self._warn_of_doubt(consumer)
        if consumer.saves_ahead and self._dataset._pipeline.size is None:
            raise Error(
                "error: Lightning reads a batch ahead of a dataset with no len(), so a resume from a "
                "`StatefulDataLoader` would lose it\n  help: use `tfpipe.torch.Loader` or a plain `DataLoader`"
            )
        if consumer.epoch is not None and self._worker_passes:  # A persistent worker sees its first pass's stack.
            consumer = consumer._replace(
                epoch=consumer.epoch + self._worker_passes - consumer.restores_end, steps_taken=0
            )
        own_state, self._worker_state = self._worker_state, None
        with self._ledger.open() as entry:
            entry.is_read_by_workers = worker is not None
            entry.seed = self._trainer_seed(consumer) if entry.seed is None else entry.seed
            plan = self._plan(consumer, entry.seed)
            start = self._join(entry, consumer, plan, own_state)
            has_seed = entry.seed is not None or not self._dataset._needs_seed(self._seed)
        if start.is_refused:
            raise unknown_epoch("call `set_epoch(epoch)` on the dataset before each pass")
        self._worker_passes += worker is not None

        state = start.state or (own_state if own_state and own_state["epoch"] == start.epoch else None)
        plan = plan._replace(epoch=start.epoch)
        steps_taken = 0 if state else consumer.steps_taken
        if worker and not start.state:
            turn = (worker.id + steps_taken) % worker.num_workers  # The loader asks its first worker first.
            plan = plan._replace(worker=turn, workers=worker.num_workers, run=consumer.batch_size)
        self._current = iterator = Iterator(self._dataset, plan, "torch")
        if state:
            saved = State.read(state)
            _check_resumable(consumer, saved)
            # One of the loader's steps takes `batch_size` elements.
            iterator.load_state_dict({**state, "skip": min(saved.skip * consumer.batch_size, 2**63 - 1)})
        if steps_taken and not has_seed:
            raise Error(
                "error: cannot resume inside an epoch: it was shuffled with no seed"
                "\n  help: use torchdata's `StatefulDataLoader`, or give the dataset a `seed=` from the first run on"
            )
        return self._elements(iterator, consumer, start, steps_taken)

    def _join(self, entry: Entry, consumer: Consumer, plan: Plan, own_state: abc.Mapping[str, Any] | None) -> Start:
        """How this pass begins. Of its workers, the first to come decides."""
        worker = get_worker_info()
        if worker is None:
            return self._decide(entry, consumer, plan, own_state)
        key = (worker.seed - worker.id, self._worker_passes)
        if key not in entry.starts or worker.id in entry.starts[key].workers:
            entry.starts[key] = self._decide(entry, consumer, plan, own_state)
        start = entry.starts[key]
        start.workers.add(worker.id)
        if len(start.workers) == worker.num_workers:
            del entry.starts[key]
        return start

    def _decide(self, entry: Entry, consumer: Consumer, plan: Plan, own_state: abc.Mapping[str, Any] | None) -> Start:
        ranks = self._ranks(consumer)
        counter = entry.counters.setdefault(ranks.key, self._dataset._new_counter(plan))
        counter.is_shared |= ranks.has_twins
        start = self._choose(entry, consumer, counter, own_state)
        start.is_counted &= counter.is_shared
        # Workers read ahead, so they can't tell a peek from a whole pass until they are near its end.
        is_in_doubt = counter.is_shared and get_worker_info() is not None and not start.has_ended
        counter.is_in_doubt |= start.is_counted and is_in_doubt
        upcoming = start.epoch + (start.has_ended or not counter.is_shared)
        self._history.note(ranks.key, EpochCounter(counter.is_shared, upcoming, is_in_doubt or start.is_refused))
        start.key = ranks.key
        start.is_shared = counter.is_shared
        return start

    def _choose(
        self, entry: Entry, consumer: Consumer, counter: EpochCounter, own_state: abc.Mapping[str, Any] | None
    ) -> Start:
        named = consumer.epoch if entry.named_epoch is None else entry.named_epoch
        is_name_new = entry.is_name_new or entry.named_epoch is None
        whole_state, entry.pending_state, entry.is_name_new = entry.pending_state, None, False
        if state := own_state or whole_state:
            saved = State.read(state)
            # A loader loads its state only as a pass begins, by when a later epoch may have been named.
            if named is not None and is_name_new and named > saved.epoch:
                _check_can_begin_anew(consumer, saved)
                return Start(named)
            if entry.named_epoch != saved.epoch:
                entry.named_epoch = None
            # One worker's end isn't that of the pass.
            has_ended = consumer.restores_end or (saved.has_ended and not own_state)
            counter.resume(saved.epoch, has_ended)
            return Start(saved.epoch, is_counted=not has_ended, has_ended=has_ended, state=None if own_state else state)
        if named is not None:
            return Start(named)
        is_refused = counter.is_in_doubt and self._dataset._habits.varies_with_epoch
        return Start(counter.begin(), is_counted=True, is_refused=is_refused)

    def _elements(self, iterator: Iterator, consumer: Consumer, start: Start, steps_taken: int) -> abc.Iterator[Any]:
        worker, plan, size = get_worker_info(), iterator._plan, consumer.batch_size
        is_watched = start.is_shared and worker is None
        last = self._dataset._steps(plan) if is_watched else None
        elements = _in_equal_batches(iterator) if self._is_cut_unevenly(consumer) else iterator
        given = 0
        for count, element in enumerate(elements):
            position = iterator._position
            if is_watched and position > size and (position == last or count == 0 or position == size + 1):
                self._note_progress(plan, start, is_finished=position == last)
            if worker and start.state and count // size % worker.num_workers != worker.id:
                continue
            if steps_taken and ((position - 1) // size) * plan.workers + plan.worker < steps_taken:
                continue
            # The loader's last batch is just shorter without the repeat, unless that makes or fills a batch.
            is_needed = (position - 1) % size == 0 or (consumer.drops_last and position % size == 0)
            if iterator.is_repeat and plan.remainder == "even" and not is_needed:
                continue
            given += 1
            yield (element, iterator.is_repeat) if self._marks_repeats else element
        # A peek asks a worker for one step and those ahead of it, and accelerate asks for one more.
        is_beyond_peek = consumer.prefetch is not None and given // size > consumer.prefetch + 1
        if is_watched or (start.is_shared and is_beyond_peek):
            self._note_progress(plan, start, is_finished=True)

    def _is_cut_unevenly(self, consumer: Consumer) -> bool:
        return consumer.batch_size == 1 and _is_dispatched(consumer) and self._dataset._habits.is_batched

    def _note_progress(self, plan: Plan, start: Start, is_finished: bool) -> None:
        with self._ledger.open() as entry, self._history.open(start.key) as latest:
            for counter in [latest, entry.counters[start.key]] if start.is_counted else [latest]:
                if is_finished:
                    counter.finish(plan.epoch)
                elif not start.has_ended:
                    counter.is_in_doubt = True

    def state_dict(self) -> dict[str, Any]:
        """The state of this process's pass. torchdata's `StatefulDataLoader` gathers those of workers."""
        if self._current and get_worker_info():
            return self._current.state_dict()
        with self._ledger.open() as entry:
            if entry.pending_state:
                return dict(entry.pending_state)
            if entry.is_read_by_workers and get_worker_info() is None:
                raise RuntimeError(
                    "the state of this dataset is in the DataLoader's workers: use num_workers=0, since tfpipe has "
                    "threads of its own, or take the state of torchdata's StatefulDataLoader"
                )
        if self._current:
            return self._current.state_dict()
        consumer = self._find_consumer()
        plan = self._plan(consumer, entry.seed)
        counter = entry.counters.get(self._ranks(consumer).key) or self._dataset._new_counter(plan)
        epoch = counter.upcoming if entry.named_epoch is None else entry.named_epoch
        return Iterator(self._dataset, plan._replace(epoch=epoch), "torch").state_dict()

    def load_state_dict(
        self, state: abc.Mapping[str, Any], *, skip: int = 0, changed: Change | abc.Iterable[Change] = ()
    ) -> None:
        """Make the next pass go on from a state, in its epoch, but `skip` of the loader's steps further on.

        `changed` names what may differ, as for an `Iterator`.
        """
        if skip and get_worker_info():
            raise ValueError(
                "a worker can't skip the steps of its rank: pass `skip` in the process that has the loader"
            )
        state = amended(state, skip, changed)
        saved = State.read(state)
        self._current = None
        is_from_loader = self._find().has_loader
        with self._ledger.open() as entry:
            entry.seed = saved.seed
            if get_worker_info():
                self._worker_state = state
            else:
                entry.pending_state = dict(state)
                entry.is_name_new &= is_from_loader


def _is_dispatched(consumer: Consumer) -> bool:
    """Whether the first process reads the batches of several ranks."""
    return consumer.dealing is not None and consumer.dealing.dispatches and consumer.dealing.ranks > 1


def _check_can_begin_anew(consumer: Consumer, saved: State) -> None:
    """A `StatefulDataLoader` that met the end while it made its last batch restores that too, and asks for no more."""
    if consumer.restores and saved.has_ended and not consumer.restores_end and get_worker_info() is None:
        raise Error(
            f"error: this `StatefulDataLoader` was saved at the last batch of epoch {saved.epoch}, and would take the "
            "next epoch to be empty\n  help: use `tfpipe.torch.Loader` in its place, which loads the same state"
        )


def _check_resumable(consumer: Consumer, saved: State) -> None:
    if _is_dispatched(consumer) and saved.skip:
        raise Error(
            "error: cannot skip steps: accelerate decides how many batches make one"
            "\n  help: use `skip_first_batches`, or pass `dispatch_batches=False` from the first run on"
        )
    if _is_dispatched(consumer) and saved.position and not saved.has_ended:
        raise Error(
            "error: cannot resume from this state: accelerate had read batches ahead when it took it"
            "\n  help: resume with `skip_first_batches`, or pass `dispatch_batches=False` from the first run on"
        )


def _in_equal_batches(batches: abc.Iterator[Any]) -> abc.Iterator[Any]:
    """Accelerate joins a batch for each rank and cuts them apart evenly. Before the end, it drops what is left over."""
    from accelerate.utils import find_batch_size

    sizes: set[int] = set()
    for batch in batches:
        if len(sizes) > 1:
            raise Error(
                f"error: accelerate would drop rows of batches that differ in size, as {min(sizes)} and {max(sizes)} do"
                "\n  help: leave the batching to the `DataLoader`, or don't pass this loader to `accelerator.prepare`"
            )
        sizes.add(find_batch_size(batch))
        yield batch
