"""NumPy elements as those of PyTorch or JAX. Strings and dates stay as they are, and other times are microseconds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._iterator import Target
from ._native import Error
from ._tensors import Ragged, Sparse


def torch_tensor(array: Any) -> Any:
    """It shares the array's memory."""
    import torch

    array = np.asarray(array)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def jax_array(array: Any) -> Any:
    import jax

    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if narrow != array.dtype and narrow.kind in "iu" and np.any(array.astype(narrow) != array):
        raise Error(
            f"error: JAX would cut these {array.dtype} values to {narrow}, and some don't fit"
            '\n  help: call `jax.config.update("jax_enable_x64", True)`, or make them smaller in the script'
        )
    return jax.numpy.asarray(array)


def microseconds(times: Any) -> Any:
    if np.isnat(times).any():
        raise Error(
            "error: a time is missing, which a tensor of integers can't show"
            '\n  help: fill it in the script, as in `t ?? "1970-01-01"`, or leave such elements out'
        )
    return times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)


def converter(target: Target) -> Callable[[Any], Any]:
    __import__(target)  # So that a missing framework is reported at once.
    tensor = torch_tensor if target == "torch" else jax_array

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == object or value.dtype == "datetime64[D]":
                return value
            return tensor(microseconds(value) if value.dtype.kind in "mM" else value)
        if isinstance(value, dict):
            return {name: convert(field) for name, field in value.items()}
        if isinstance(value, tuple):
            return tuple(map(convert, value))
        if isinstance(value, Ragged):
            return Ragged(convert(value.values), tensor(value.row_splits))
        if isinstance(value, Sparse) and target == "torch" and value.values.dtype != object:
            return value.to_torch()
        if isinstance(value, Sparse):
            return Sparse(tensor(value.indices), convert(value.values), value.dense_shape)
        return value

    return convert
