"""Fast input pipelines for PyTorch, JAX and Keras: tf.data without TensorFlow.

>>> ds = tfpipe.eval("from_slices(x) |> shuffle(100) |> batch(32)", x=array)
>>> for batch in ds: ...
"""

import atexit
import importlib
from types import ModuleType

from . import _native
from ._dataset import Dataset
from ._function import Function
from ._iterator import Iterator
from ._native import Error
from ._script import ScriptWarning, eval, load
from ._seeding import element_seed
from ._tensors import Ragged, Sparse
from ._wrapping import in_processes, wrap

__all__ = [
    "Dataset",
    "Error",
    "Function",
    "Iterator",
    "Ragged",
    "ScriptWarning",
    "Sparse",
    "element_seed",
    "eval",
    "in_processes",
    "load",
    "wrap",
]
__version__ = _native.VERSION

atexit.register(_native.close)


def __getattr__(name: str) -> ModuleType:
    """Import `tfpipe.torch` and `tfpipe.ray` on first use, since each imports its framework."""
    if name in ("ray", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
