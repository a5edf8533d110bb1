"""What tfpipe asks of accelerate. Nothing here imports it, or starts it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _groups, _stack
from ._groups import Ranks

# The methods through which a loader reaches its dataset.
READING = ("__iter__", "__next__", "__len__", "set_epoch")


def _state() -> Any:
    """accelerate's state, if the program has made an `Accelerator`."""
    module = sys.modules.get("accelerate.state")
    try:
        return module.AcceleratorState() if module and module.is_initialized() else None
    except ValueError:  # It counts as initialized once anybody has asked for it, even in vain.
        return None


def ranks() -> Ranks | None:
    """The data-parallel ranks, if accelerate has been told how the model is spread over the processes."""
    state = _state()
    plugin = getattr(state, "deepspeed_plugin", None)
    sharers = plugin.deepspeed_config.get("tensor_parallel", {}).get("autotp_size", 1) if plugin else 1
    if sharers > 1:
        return _groups.among_processes(state.process_index // sharers, state.num_processes // sharers)
    if (mesh := getattr(state, "device_mesh", None)) is not None:
        return _groups.of_mesh(mesh)
    if getattr(getattr(state, "parallelism_config", None), "sp_enabled", False):
        # Under DeepSpeed's sequence parallelism each process loads batches of its own, and they exchange them.
        return Ranks(state.process_index, state.num_processes)
    return None


def dealt_ranks() -> int:
    """To how many ranks accelerate deals the batches that each process reads for itself."""
    known = ranks()
    return known.size if known else int(sys.modules["accelerate"].PartialState().num_processes)


def device() -> Any:
    """The device on which `prepare` would put the batches, or None if that is the host."""
    state = _state()
    return state.device if state and state.device.type != "cpu" else None


class Progress:
    """What accelerate reads of the loader that is running."""

    end_of_dataloader = False
    # How many rows of the last step `gather_for_metrics` keeps. With 0 it keeps all.
    remainder = 0


@contextlib.contextmanager
def running_loader() -> Iterator[Progress]:
    """List a pass among accelerate's running loaders, so that `accumulate` steps the optimizer at the epoch's end."""
    progress = Progress()
    if _state() is None:
        yield progress
        return
    gradients = sys.modules["accelerate.state"].GradientState()
    gradients.dataloader_references = [*gradients.dataloader_references, progress]
    try:
        yield progress
    finally:
        if gradients.initialized:
            gradients.dataloader_references = [one for one in gradients.dataloader_references if one is not progress]


class Dealing(NamedTuple):
    """How a loader from `prepare` shares out what it reads."""

    ranks: int
    # Whether the first process reads for all, and sends each its rows.
    dispatches: bool
    # To how many processes it then sends each batch whole.
    copies: int = 1
    # How many elements each process reads for one step, if it reads those of all ranks and keeps its own.
    step_size: int | None = None
    # Whether the loader is starting a pass, for which it names an epoch by its own count.
    is_starting: bool = False


def dealing() -> Dealing | None:
    """That of the prepared loader which is on the stack, if one is. accelerate tells its dataset nothing."""
    calls = [call for call in _stack.calls("accelerate") if call.function in READING and call.owner is not None]
    if not calls:
        return None
    try:
        return _dealing(calls)
    except (AttributeError, KeyError) as error:
        raise _stack.not_understood("accelerate", error) from error


def _dealing(calls: list[_stack.Call]) -> Dealing | None:
    from torch.utils.data import DataLoader

    module = sys.modules["accelerate.data_loader"]
    dealers = (module.DataLoaderDispatcher, module.DataLoaderShard)
    loaders = [call for call in calls if isinstance(call.owner, dealers)]
    if not loaders:
        for call in calls:
            is_loader = isinstance(call.owner, DataLoader) or hasattr(call.owner, "dataset")
            if is_loader and not isinstance(call.owner, module.SkipDataLoader | module.IterableDatasetShard):
                raise _stack.not_understood("accelerate", f"`{type(call.owner).__name__}` is no loader that it knows")
        return None

    loader = loaders[0].owner
    is_starting = any(call.function == "__iter__" for call in loaders)
    if isinstance(loader, module.DataLoaderDispatcher):
        processes = sys.modules["accelerate"].PartialState().num_processes
        mesh = getattr(loader, "torch_device_mesh", None)
        if mesh is not None and "tp" in mesh.mesh_dim_names and not loader.split_batches:
            return Dealing(1, dispatches=True, copies=processes, is_starting=is_starting)
        return Dealing(processes, dispatches=True, is_starting=is_starting)
    shard = loader.dataset
    if isinstance(shard, module.IterableDatasetShard):
        step_size = (shard.batch_size or 1) * (1 if shard.split_batches else shard.num_processes)
        return Dealing(shard.num_processes, dispatches=False, step_size=step_size, is_starting=is_starting)
    if type(shard).__module__.startswith("accelerate."):
        raise _stack.not_understood("accelerate", f"`{type(shard).__name__}` is no dataset that it knows")
    return Dealing(dealt_ranks(), dispatches=False, is_starting=is_starting)
