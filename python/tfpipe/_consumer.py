"""Who is reading a `tfpipe.torch.Dataset`, found from the call stack.

PyTorch tells a dataset nothing of its `DataLoader`. Accelerate doesn't say that it will deal the batches to the ranks,
nor Lightning which epoch it is in. But each is on the stack when it starts a pass, also in a forked worker, and while
the dataset is pickled for a spawned one.
"""

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch

from . import _board

LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader")
ACCELERATE = ("accelerate.data_loader",)
LIGHTNING = ("lightning.pytorch", "pytorch_lightning")


class Consumer(NamedTuple):
    # Its rank and their number, if `torch.distributed` has begun.
    group: tuple[int, int] | None = None
    # The store of those processes, and their number again.
    job: tuple[_board.TorchBoard, int] | None = None
    has_loader: bool = False
    # How many elements the loader takes for one step, and whether it drops a short last step.
    batch_size: int = 1
    drops_last: bool = False
    # Whether the loader is loading the state of a pass that has ended, which it starts only to drop it.
    restores_end: bool = False
    # To how many ranks accelerate deals, if it does; and whether by cutting up what the first rank reads.
    deals_to: int | None = None
    dispatches: bool = False
    # The epoch that Lightning is in, and the steps of it that a resumed run has taken already.
    epoch: int | None = None
    steps_taken: int = 0
    # Whether Lightning trains from a loader whose state it saves, which is a batch ahead if there is no `len`.
    saves_ahead: bool = False
    # The seed that a trainer has set.
    seed: int | None = None


def _frames(packages: tuple[str, ...]) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(packages):
            yield frame
        frame = frame.f_back


def _innermost(packages: tuple[str, ...], *attributes: str) -> Any:
    """The object of the innermost method that has all the `attributes`."""
    objects = (frame.f_locals.get("self") for frame in _frames(packages))
    return next((found for found in objects if all(hasattr(found, name) for name in attributes)), None)


def find(dataset: object) -> Consumer:
    consumer = Consumer()
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        group = (torch.distributed.get_rank(), torch.distributed.get_world_size())
        consumer = consumer._replace(group=group, job=_board.of_torch())
    loader = _innermost(LOADERS, "dataset", "batch_size", "drop_last")
    if loader is not None:
        loading = getattr(loader, "next_iter_state", None) or {}
        consumer = consumer._replace(has_loader=True, restores_end=bool(loading.get("_iterator_finished")))
        if loader.dataset is dataset:
            consumer = consumer._replace(batch_size=loader.batch_size or 1, drops_last=loader.drop_last)
    return _with_lightning(_with_accelerate(consumer), loader)


def _with_accelerate(consumer: Consumer) -> Consumer:
    kinds = {
        type(found).__name__: found
        for frame in _frames(ACCELERATE)
        if (found := frame.f_locals.get("self")) is not None
    }
    prepared = kinds.get("DataLoaderDispatcher", kinds.get("DataLoaderShard"))
    if prepared is None:
        return consumer
    ranks = sys.modules["accelerate"].PartialState().num_processes
    consumer = consumer._replace(deals_to=ranks, dispatches="DataLoaderDispatcher" in kinds, seed=_torch_seed())
    shard: Any = getattr(vars(prepared).get("base_dataloader"), "dataset", None)
    if type(shard).__name__ == "IterableDatasetShard":  # It takes a step of all the ranks at once.
        consumer = consumer._replace(batch_size=(shard.batch_size or 1) * (1 if shard.split_batches else ranks))
    return consumer


def transformers_trainer() -> Any:
    """The `Trainer` that is running, if one is."""
    return _innermost(("transformers.trainer",), "data_collator", "model")


def prepared_batch_size() -> int:
    """That of the loader from `accelerator.prepare` that is running, for one rank."""
    loader = _innermost(ACCELERATE, "base_dataloader")
    return getattr(loader, "batch_size", None) or 1


def _torch_seed() -> int | None:
    """None in a worker, which has a seed of its own."""
    return None if torch.utils.data.get_worker_info() else int(torch.initial_seed())


def _with_lightning(consumer: Consumer, loader: object) -> Consumer:
    if _innermost(LIGHTNING, "iterables", "limits") is None:  # Its `CombinedLoader`; else a hook has its own loop.
        return consumer
    loop = _innermost(tuple(f"{package}.loops" for package in LIGHTNING), "trainer", "restarting")
    if loop is None:
        return consumer
    fit = loop.trainer.fit_loop
    epochs, batches = fit.epoch_progress.state_dict(), fit.epoch_loop.batch_progress.state_dict()
    # It may start its first pass before it has restored these.
    if saved := loop.trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop"):
        epochs, batches = saved["epoch_progress"], saved["epoch_loop.batch_progress"]
    epoch, steps = epochs["current"]["processed"], 0
    if loop is fit and epochs["current"]["started"] > epoch:  # It was saved inside an epoch.
        epoch, steps = (epoch + 1, 0) if batches["is_last_batch"] else (epoch, batches["current"]["processed"])
    seed = os.environ.get("PL_GLOBAL_SEED")
    consumer = consumer._replace(saves_ahead=loop is fit and hasattr(loader, "state_dict"))
    return consumer._replace(epoch=epoch, steps_taken=steps, seed=None if seed is None else int(seed))


def reopen_stateful_loader() -> None:
    """Keep a `StatefulDataLoader` that is loading the state of an earlier epoch from taking the new one as ended."""
    for frame in _frames(LOADERS):
        if frame.f_code.co_name == "load_state_dict" and (state := frame.f_locals.get("state_dict")):
            (state.get("fetcher_state") or {}).update(fetcher_ended=False)
