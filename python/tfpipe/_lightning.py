"""What tfpipe asks of a running Lightning `Trainer`, which gives a loader no way to reach it but the call stack."""

import contextlib
import inspect
import math
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _groups, _stack
from ._groups import Ranks

PACKAGES = ("lightning.pytorch", "pytorch_lightning")

HELP = (
    "use `tfpipe.torch.Loader`, which needs little of it if the dataset has a `len`; "
    "or install lightning 2.6, which tfpipe is tested with"
)


class Turn(NamedTuple):
    """Where the trainer is, as it starts a pass over a loader."""

    trainer: Any
    is_training: bool
    epoch: int
    # The steps that it has trained on in this epoch, and whether it knows them from a checkpoint.
    steps_taken: int
    is_resuming: bool
    # That of `seed_everything`.
    seed: int | None


@contextlib.contextmanager
def _refusing_changes() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError) as error:
        raise _stack.not_understood("Lightning", error, HELP) from error


def _running() -> tuple[Any, str] | None:
    """The trainer that is on the stack, and its package."""
    for package in PACKAGES:
        calls = list(_stack.calls(package)) if package in sys.modules else []
        for call in calls:
            if isinstance(call.owner, sys.modules[package].Trainer):
                return call.owner, package
        if any(call.module.startswith(f"{package}.loops") for call in calls):
            raise AttributeError("its loops are running without a `Trainer`")
    return None


def ranks() -> Ranks | None:
    """The data-parallel ranks of the running trainer's strategy, if it has several processes."""
    with _refusing_changes():
        # A strategy has no groups until `torch.distributed` has begun, as it hasn't in the process that spawns ranks.
        running = _running() if _groups.has_begun() else None
        if running is None:
            return None
        sampling = running[0].distributed_sampler_kwargs
        return _groups.among_processes(sampling["rank"], sampling["num_replicas"]) if sampling else None


def has_checkpoint() -> bool:
    """Whether the running trainer was given a checkpoint."""
    with _refusing_changes():
        running = _running()
        return running is not None and running[0].ckpt_path is not None


def turn() -> Turn | None:
    """None unless Lightning is itself reading a loader. A loop in one of its hooks is the user's own."""
    with _refusing_changes():
        running = _running()
        if running is None:
            return None
        trainer, package = running
        loop = trainer.fit_loop
        epochs = loop.epoch_progress.state_dict()
        batches = loop.epoch_loop.batch_progress.state_dict()
        is_resuming = loop.epoch_loop.restarting
        if trainer.training and trainer.ckpt_path and not epochs["total"]["ready"]:
            # `estimated_stepping_batches` starts the first pass before the loops are restored. Only this private
            # attribute then tells where the run will go on.
            saved = trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")
            if saved:
                epochs = saved["epoch_progress"]
                batches = saved["epoch_loop.batch_progress"]
                is_resuming = True

        epoch = epochs["current"]["processed"]
        steps = batches["current"]["processed"] if trainer.training and epochs["current"]["started"] > epoch else 0
        if steps and batches["is_last_batch"] and batches["total"]["completed"] < batches["total"]["processed"]:
            # From a checkpoint of an epoch's last step, Lightning goes straight to the next epoch, in this same pass.
            epoch += 1
            steps = 0

        # This comes last, so that a change in Lightning is reported when it asks for `len`. It hides a later error.
        if _stack.innermost(sys.modules[f"{package}.utilities"].CombinedLoader, package) is None:
            return None
        seed = os.environ.get("PL_GLOBAL_SEED")
        return Turn(trainer, trainer.training, epoch, steps, is_resuming, None if seed is None else int(seed))


def reads_ahead(trainer: Any) -> bool:
    """Whether the trainer holds a batch that it hasn't trained on. It does so to find the end, if it has no length."""
    with _refusing_changes():
        fetches_itself = "dataloader_iter" in inspect.signature(trainer.lightning_module.training_step).parameters
        return math.isinf(trainer.num_training_batches) and not fetches_itself
