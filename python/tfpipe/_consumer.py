"""Who is reading a `tfpipe.torch.Dataset`, found from the call stack.

PyTorch tells a dataset nothing of its `DataLoader`. accelerate doesn't say that it will deal the batches to the ranks,
nor Lightning which epoch it is in. But each is on the stack when it starts a pass, also in a forked worker, and while
the dataset is pickled for a spawned one. They are only read, and one that isn't as expected is an error.
"""

import sys
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, get_worker_info

from . import _accelerate, _board, _lightning, _stack
from ._groups import Ranks

LOADERS = ("torch.utils.data", "torchdata.stateful_dataloader")


class Consumer(NamedTuple):
    # The data-parallel ranks, if `torch.distributed` has begun.
    ranks: Ranks | None = None
    # The store of the job's processes, and their number.
    job: tuple[_board.TorchBoard, int] | None = None
    has_loader: bool = False
    # How many elements the loader takes for one step, and whether it drops a short last step.
    batch_size: int = 1
    drops_last: bool = False
    # How many steps each worker is asked for ahead.
    prefetch: int | None = None
    # Whether the loader is loading a state; and whether that of a pass that has ended, which it starts only to drop it.
    restores: bool = False
    restores_end: bool = False
    dealing: _accelerate.Dealing | None = None
    # The epoch that Lightning is in, and the steps of it that a resumed run has taken already.
    epoch: int | None = None
    steps_taken: int = 0
    # Whether Lightning trains from a loader whose state it saves, which is a batch ahead if there is no `len`.
    saves_ahead: bool = False
    # The seed that a trainer has set.
    seed: int | None = None


def find(dataset: object, ranks: Ranks | None) -> Consumer:
    consumer = Consumer(ranks, _board.of_torch())
    loader = _stack.innermost(DataLoader, *LOADERS)
    if loader is not None:
        consumer = _with_state(consumer._replace(has_loader=True, prefetch=loader.prefetch_factor), loader)
        if loader.dataset is dataset:
            consumer = consumer._replace(batch_size=loader.batch_size or 1, drops_last=loader.drop_last)
    if dealing := _accelerate.dealing():
        # A worker has a seed of its own.
        seed = None if get_worker_info() else int(torch.initial_seed())
        consumer = consumer._replace(dealing=dealing, batch_size=dealing.step_size or consumer.batch_size, seed=seed)
    if turn := _lightning.turn():
        consumer = consumer._replace(
            epoch=turn.epoch,
            steps_taken=turn.steps_taken if turn.is_resuming else 0,
            saves_ahead=turn.is_training and hasattr(loader, "state_dict"),
            seed=turn.seed,
        )
    return consumer


def _with_state(consumer: Consumer, loader: Any) -> Consumer:
    """A `StatefulDataLoader` keeps a state until its next pass begins, and doesn't pass on whether that had ended."""
    module = sys.modules.get("torchdata.stateful_dataloader")
    if module is None or not isinstance(loader, module.StatefulDataLoader):
        return consumer
    try:
        state = loader.next_iter_state
        return consumer._replace(restores=bool(state), restores_end=bool(state and state["_iterator_finished"]))
    except (AttributeError, KeyError) as error:
        raise _stack.not_understood("torchdata", error) from error


def transformers_trainer() -> Any:
    """The `Trainer` that is running, if one is."""
    if not any(call.owner is not None for call in _stack.calls("transformers")):
        return None
    return _stack.innermost(sys.modules["transformers"].Trainer, "transformers")


def prepared_batch_size() -> int:
    """That of the loader from `accelerator.prepare` that is running, for one rank."""
    return getattr(_stack.innermost(DataLoader, "accelerate"), "batch_size", None) or 1
