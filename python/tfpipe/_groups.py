"""The data-parallel ranks of a `torch.distributed` job.

Under tensor, pipeline or context parallelism, several processes share one model and must get the same batches. They are
then one rank.
"""

import gc
import sys
import weakref
from typing import Any, NamedTuple

from ._native import Error

# The usual names of a mesh's dimensions: those along which the batches differ, and those along which they are the same.
DATA_DIMENSIONS = frozenset(
    {"batch", "data", "data_parallel", "ddp", "dp", "dp_replicate", "dp_shard", "fsdp", "hsdp", "replicate", "shard"}
)
MODEL_DIMENSIONS = frozenset(
    {"context", "cp", "model", "mp", "pipe", "pipeline", "pp", "sequence", "sp", "tensor", "tp"}
    | {f"{kind}_parallel" for kind in ("context", "model", "pipeline", "sequence", "tensor")}
)

NAME_THE_GROUP = (
    "pass the data-parallel process group or mesh as `group=`; "
    "that is `torch.distributed.group.WORLD` if every process needs batches of its own"
)


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1
    # Whether other processes are this same rank, and so need its seed and its epoch.
    has_twins: bool = False
    # Why some processes may share a model though they are taken for different ranks.
    doubt: str | None = None
    # Whether wrapping the model in FSDP or DDP would settle that doubt.
    awaits_model: bool = False

    @property
    def key(self) -> "Key":
        """Epochs are counted apart for each. What a process has read alone must not move it away from its twins."""
        return self.rank, self.size, self.has_twins


Key = tuple[int, int, bool]


def _distributed() -> Any:
    """`torch.distributed`, if it has begun."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def has_begun() -> bool:
    return _distributed() is not None


def among_processes(rank: int, size: int) -> Ranks:
    """One of `size` ranks that the job's processes make up."""
    distributed = _distributed()
    return Ranks(rank, size, has_twins=distributed is not None and distributed.get_world_size() > size)


def of_group(group: Any, has_numbers_too: bool = False) -> Ranks:
    """The ranks that a user's `group=` stands for."""
    if has_numbers_too:
        raise ValueError("`group` gives the rank and their number, so leave out `rank` and `world_size`")
    distributed = _distributed()
    if distributed is None:
        raise ValueError("`group` needs `torch.distributed`: call `init_process_group` first")
    if isinstance(group, distributed.ProcessGroup):
        return among_processes(group.rank(), group.size())
    if isinstance(group, int) and group == distributed.GroupMember.NON_GROUP_MEMBER:
        raise ValueError("this process is not in that `group`: pass each process the data-parallel group that it is in")
    if not isinstance(group, distributed.DeviceMesh):
        raise TypeError(f"`group` must be a process group or a `DeviceMesh`, but it is a {type(group).__name__}")
    if group.get_coordinate() is None:
        raise ValueError("this process is not in that mesh: pass each process the data-parallel mesh that it is in")

    names = group.mesh_dim_names
    if group.ndim == 1 and not (names and names[0].lower() in MODEL_DIMENSIONS):
        return among_processes(group.get_coordinate()[0], group.size())
    ranks = of_mesh(group)
    # A slice along only the model's dimensions says nothing of the other processes.
    if ranks is None or (ranks.size == 1 and group.size() < distributed.get_world_size()):
        raise Error(
            f"error: cannot tell which dimensions of this mesh are data-parallel: {_names(group)}"
            '\n  help: pass the mesh of just that dimension, as in `group=mesh["dp"]`, or its process group'
        )
    return ranks


def of_mesh(mesh: Any) -> Ranks | None:
    """None unless the mesh has one of the usual names for each dimension that is longer than 1."""
    names = mesh.mesh_dim_names or [""] * mesh.ndim
    rank = 0
    size = 1
    for name, length, coordinate in zip(names, mesh.shape, mesh.get_coordinate(), strict=True):
        if name.lower() in DATA_DIMENSIONS:
            rank = rank * length + coordinate
            size *= length
        elif length > 1 and name.lower() not in MODEL_DIMENSIONS:
            return None
    return among_processes(rank, size)


def _names(mesh: Any) -> str:
    return f"they are named {', '.join(mesh.mesh_dim_names)}" if mesh.mesh_dim_names else "they have no names"


# For each job, what the last search found, and how many process groups there were then.
_found: weakref.WeakKeyDictionary[Any, tuple[int, Ranks]] = weakref.WeakKeyDictionary()


def of_job(looks_again: bool = False) -> Ranks | None:
    """The ranks as the job's meshes and groups show them, or None if `torch.distributed` hasn't begun.

    PyTorch keeps no list of meshes, so they are looked for among the process's objects. That is too slow for each
    `len`, so the answer is kept until there is a new group, or the caller `looks_again`.
    """
    distributed = _distributed()
    if distributed is None:
        return None
    if distributed.get_world_size() == 1:
        return Ranks()
    world = distributed.group.WORLD
    groups = distributed.get_pg_count()
    if looks_again or world not in _found or _found[world][0] != groups:
        _found[world] = (groups, _search(distributed))
    return _found[world][1]


def _search(distributed: Any) -> Ranks:
    everyone = Ranks(distributed.get_rank(), distributed.get_world_size())
    fsdp = sys.modules.get("torch.distributed.fsdp")
    kinds = [distributed.DeviceMesh, sys.modules["torch"].nn.parallel.DistributedDataParallel]
    kinds += [fsdp.FullyShardedDataParallel] if fsdp else []
    # Asking other objects for their class could run their code, so this goes by `type`.
    objects = [found for found in gc.get_referrers(*kinds) if type(found) in kinds]
    models = [found for found in objects if type(found) is not distributed.DeviceMesh]
    meshes = [found for found in objects if type(found) is distributed.DeviceMesh and found.size() == everyone.size]

    answers = {ranks for mesh in meshes if (ranks := of_mesh(mesh))}
    if len(answers) > 1:
        return everyone._replace(doubt="its meshes differ in which processes share a model")
    if answers:
        return answers.pop()
    if unnamed := next((mesh for mesh in meshes if mesh.ndim > 1), None):
        return everyone._replace(doubt=f"the dimensions of its mesh don't tell, since {_names(unnamed)}")
    is_hybrid = any("HYBRID" in str(getattr(model, "sharding_strategy", "")) for model in models)
    if _has_smaller_groups(distributed) and not is_hybrid:
        return everyone._replace(doubt="it has process groups that are smaller than the job")
    # `fully_shard` makes a subclass for each class of module that it shards.
    is_sharded = fsdp is not None and hasattr(fsdp, "FSDPModule") and fsdp.FSDPModule.__subclasses__()
    if meshes and not models and not is_sharded:
        doubt = f"the dimensions of its mesh don't tell, since {_names(meshes[0])}"
        return everyone._replace(doubt=doubt, awaits_model=True)
    return everyone


def _has_smaller_groups(distributed: Any) -> bool:
    """PyTorch has no public list of groups. If its private one is gone, any second group counts as smaller."""
    groups = getattr(getattr(distributed.distributed_c10d, "_world", None), "pg_map", None)
    if groups is None:
        return bool(distributed.get_pg_count() > 1)
    return any(group.size() < distributed.get_world_size() for group in groups)


def describe_doubt(ranks: Ranks) -> str:
    return (
        f"cannot tell whether processes of this job share a model, and so need the same batches: {ranks.doubt}"
        f"\n  help: {NAME_THE_GROUP}"
    )
