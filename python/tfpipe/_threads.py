"""How many threads a process gets by default."""

import os
import sys

from . import _board, _native

# Launchers state how many ranks this machine runs: torchrun, Open MPI, MPICH and Slurm.
RANKS_ON_THIS_MACHINE = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_NTASKS_PER_NODE")


def _ranks_on_loopback() -> int:
    """Processes that `torch.multiprocessing.spawn` starts have no launcher. But if they meet on the loopback address,
    they are all here."""
    board, processes = _board.of_torch() or (None, 1)
    host = getattr(board, "address", [None])[0]
    return processes if host in ("127.0.0.1", "localhost", "::1") else 1


def default_threads() -> int:
    """This rank's share of the machine's cores; and in a worker of PyTorch's `DataLoader`, its share of that."""
    stated = (os.environ.get(name, "") for name in RANKS_ON_THIS_MACHINE)
    ranks = next((int(count) for count in stated if count.isdecimal()), None) or _ranks_on_loopback()
    cores = _native.cores()
    # A launcher that binds each rank to its own cores has shared them out already.
    is_bound = hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) * ranks <= (os.cpu_count() or 0)
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return max(1, cores // (1 if is_bound else ranks) // (worker.num_workers if worker else 1))
