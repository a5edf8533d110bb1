"""A tfpipe dataset for PyTorch's `DataLoader`, and for Lightning, accelerate, transformers and TRL on top of that."""

import atexit
import multiprocessing.context
import sys
import time
import weakref
from collections import abc
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from . import _board, _consumer, _dataset, _isolation, _trl
from ._consumer import Consumer
from ._epochs import unknown_epoch
from ._iterator import Change, Iterator, Plan, State, amended
from ._ledger import Entry, Ledger, Start
from ._native import Error

__all__ = ["Dataset"]


@atexit.register
def _let_broadcasts_end() -> None:
    """gloo's threads need the GIL to free the last batch that they sent, and abort the process if Python is gone."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        time.sleep(0.1)


class Dataset(IterableDataset):  # type: ignore[misc]
    """Gives torch tensors. If the script batches, pass `batch_size=None` to the `DataLoader`.

    The ranks are those of `torch.distributed` when a pass begins, unless they are given or accelerate deals the
    batches itself. A loader gives the same batches in the same order for any `num_workers`. With `mark_repeats` an
    element comes in a pair, with whether it is only there to give its rank as many steps as the others.
    """

    # TRL asks for these, and looks at the first row if there are none.
    column_names = None

    def __init__(
        self,
        dataset: _dataset.Dataset,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: _dataset.Remainder = "even",
        global_order: bool = False,
        threads: int | None = None,
        mark_repeats: bool = False,
    ) -> None:
        if not isinstance(dataset, _dataset.Dataset):
            raise TypeError(f"expected a tfpipe.Dataset, found a {type(dataset).__name__}")
        self._dataset = dataset
        self._seed = seed
        self._rank = rank
        self._world_size = world_size
        self._remainder = remainder
        self._keeps_global_order = global_order
        self._threads = threads
        self._marks_repeats = mark_repeats
        self._ledger = Ledger()
        # The last consumer that was seen. A spawned worker has no other.
        self._consumer = _consumer.find(self)
        self._current: Iterator | None = None
        # In a worker: its own state to resume from, and how many passes it has begun.
        self._worker_state: abc.Mapping[str, Any] | None = None
        self._worker_passes = 0
        # The last trainer that was found to keep the documents of packed rows apart.
        self._checked_trainer: weakref.ref[Any] | None = None
        self._plan(self._consumer, seed)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this. TRL's trainers refuse any class but those of `datasets`, so they are told one."""
        return _trl.class_to_claim(sys._getframe(1)) or type(self)

    def __bool__(self) -> bool:
        """Without this, `if dataset:` would fail for one with no `len`."""
        return True

    def __getstate__(self) -> dict[str, Any]:
        consumer = self._find_consumer() if multiprocessing.context.get_spawning_popen() else self._consumer
        return {**self.__dict__, "_current": None, "_consumer": consumer, "_checked_trainer": None}

    def _find_consumer(self) -> Consumer:
        found = _consumer.find(self)
        if found.has_loader or not get_worker_info():
            self._consumer = found._replace(
                group=found.group or self._consumer.group, job=found.job or self._consumer.job
            )
        return self._consumer

    def _plan(self, consumer: Consumer, seed: int | None) -> Plan:
        """That of the whole rank, at epoch 0."""
        rank, ranks = consumer.group or (0, 1)
        if consumer.deals_to is not None:
            self._dataset._check_dealt_by_accelerate(self._seed, consumer.deals_to, self._world_size or 1)
            rank, ranks = 0, 1
        ranks = ranks if self._world_size is None else self._world_size
        rank = self._rank if self._rank is not None else rank if ranks > 1 else 0
        plan = self._dataset._plan(self._seed, 0, rank, ranks, self._remainder, self._threads)
        if not self._keeps_global_order:
            plan = plan._replace(board=_board.for_ranks(plan.world_size, consumer.job))
        return plan if seed is None or plan.is_seed_chosen else plan._replace(seed=seed)

    def __len__(self) -> int:
        len(self._dataset)  # It says why there is none.
        consumer = _consumer.find(self)
        if consumer.has_loader or consumer.deals_to:
            self._consumer = consumer
        elif self._consumer.deals_to or not consumer.group:  # A trainer asks the dataset too, after its loader.
            consumer = self._consumer
        return self._dataset._steps(self._plan(consumer, None)) or 0

    def set_epoch(self, epoch: int) -> None:
        """Name the epoch of the passes to come. Without it, each is the next."""
        epoch = _dataset.whole_number("epoch", epoch)
        seed = self._trainer_seed(_consumer.find(self))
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
        can_borrow = self._dataset._needs_seed(self._seed) and not self._dataset._is_chosen_by_seed
        return consumer.seed if can_borrow else None

    def __iter__(self) -> abc.Iterator[Any]:
        if (sample := _trl.sample_for(self, sys._getframe(1))) is not None:
            return iter([sample])
        consumer, worker = self._find_consumer(), get_worker_info()
        if consumer.saves_ahead and self._dataset._pipeline.size is None:
            raise Error(
                "error: Lightning reads a batch ahead of a dataset with no len(), so a resume from a "
                "`StatefulDataLoader` would lose it\n  help: use a plain `DataLoader`, which resumes exactly"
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
        counter = entry.counters.setdefault((plan.rank, plan.world_size), self._dataset._new_counter(plan))
        named = consumer.epoch if entry.named_epoch is None else entry.named_epoch
        is_name_new = entry.is_name_new or entry.named_epoch is None
        whole_state, entry.pending_state, entry.is_name_new = entry.pending_state, None, False
        if state := own_state or whole_state:
            saved = State.read(state)
            # A loader loads its state only as a pass begins, by when a later epoch may have been named.
            if named is not None and is_name_new and named > saved.epoch:
                _consumer.reopen_stateful_loader()
                return Start(named)
            if entry.named_epoch != saved.epoch:
                entry.named_epoch = None
            # One worker's end isn't that of the pass.
            has_ended = consumer.restores_end or (saved.has_ended and not own_state)
            counter.resume(saved.epoch, has_ended)
            start = Start(saved.epoch, is_counted=not has_ended, state=None if own_state else state)
        elif named is not None:
            return Start(named)
        else:
            is_refused = counter.is_in_doubt and self._dataset._habits.varies_with_epoch
            start = Start(counter.begin(), is_counted=True, is_refused=is_refused)
        start.is_counted &= counter.is_shared
        # Workers read ahead, so they can't tell a peek from a whole pass.
        counter.is_in_doubt |= start.is_counted and get_worker_info() is not None
        return start

    def _elements(self, iterator: Iterator, consumer: Consumer, start: Start, steps_taken: int) -> abc.Iterator[Any]:
        worker, plan, size = get_worker_info(), iterator._plan, consumer.batch_size
        is_counted = start.is_counted and worker is None
        last = self._dataset._steps(plan) if is_counted else None
        elements = _in_equal_batches(iterator) if consumer.dispatches and self._is_cut_unevenly(consumer) else iterator
        for count, element in enumerate(elements):
            position = iterator._position
            if is_counted and position > size and (position == last or count == 0 or position == size + 1):
                self._note_progress(plan, is_finished=position == last)
            if worker and start.state and count // size % worker.num_workers != worker.id:
                continue
            if steps_taken and ((position - 1) // size) * plan.workers + plan.worker < steps_taken:
                continue
            # The loader's last batch is just shorter without the repeat, unless that makes or fills a batch.
            is_needed = (position - 1) % size == 0 or (consumer.drops_last and position % size == 0)
            if iterator.is_repeat and plan.remainder == "even" and not is_needed:
                continue
            yield (element, iterator.is_repeat) if self._marks_repeats else element
        if is_counted:
            self._note_progress(plan, is_finished=True)

    def _is_cut_unevenly(self, consumer: Consumer) -> bool:
        return consumer.batch_size == 1 and (consumer.deals_to or 1) > 1 and self._dataset._habits.is_batched

    def _note_progress(self, plan: Plan, is_finished: bool) -> None:
        with self._ledger.open() as entry:
            counter = entry.counters[plan.rank, plan.world_size]
            if is_finished:
                counter.finish(plan.epoch)
            else:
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
        plan = self._plan(self._find_consumer(), entry.seed)
        counter = entry.counters.get((plan.rank, plan.world_size)) or self._dataset._new_counter(plan)
        epoch = counter.upcoming if entry.named_epoch is None else entry.named_epoch
        return Iterator(self._dataset, plan._replace(epoch=epoch), "torch").state_dict()

    def load_state_dict(
        self, state: abc.Mapping[str, Any], *, skip: int = 0, changed: Change | abc.Iterable[Change] = ()
    ) -> None:
        """Make the next pass go on from a state, in its epoch, but `skip` of the loader's steps further on.

        `changed` names what may differ in the script: `"weights"`, `"batch_size"` or both.
        """
        if skip and get_worker_info():
            raise ValueError(
                "a worker can't skip the steps of its rank: pass `skip` in the process that has the loader"
            )
        state = amended(state, skip, changed)
        saved = State.read(state)
        self._current = None
        is_from_loader = _consumer.find(self).has_loader
        with self._ledger.open() as entry:
            entry.seed = saved.seed
            if get_worker_info():
                self._worker_state = state
            else:
                entry.pending_state = dict(state)
                entry.is_name_new &= is_from_loader


def _check_resumable(consumer: Consumer, saved: State) -> None:
    if consumer.dispatches and (consumer.deals_to or 1) > 1 and saved.skip:
        raise Error(
            "error: cannot skip steps: accelerate decides how many batches make one"
            "\n  help: use `skip_first_batches`, or pass `dispatch_batches=False` from the first run on"
        )
    if consumer.dispatches and (consumer.deals_to or 1) > 1 and saved.position and not saved.has_ended:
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
