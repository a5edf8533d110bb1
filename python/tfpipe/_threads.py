"""How many threads a process gets by default."""

import os
import sys

from . import _native


def default_threads() -> int:
    """All cores; but in a worker of PyTorch's `DataLoader`, its share among the workers of this machine's ranks."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    sharers = worker.num_workers * int(os.environ.get("LOCAL_WORLD_SIZE", "1")) if worker else 1
    return max(1, _native.cores() // sharers)
