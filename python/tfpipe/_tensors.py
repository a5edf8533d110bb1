"""Sparse and ragged tensors."""

from itertools import pairwise
from typing import Any


def _moved(part: Any, device: Any, non_blocking: bool) -> Any:
    """Strings stay where they are."""
    from ._frameworks import torch_tensor

    if getattr(part, "dtype", None) == object:  # noqa: E721
        return part
    return (part if hasattr(part, "to") else torch_tensor(part)).to(device, non_blocking=non_blocking)


class Sparse:
    """`values[i]` stands at `indices[i]` of a tensor that is otherwise zero."""

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(self, indices: Any, values: Any, dense_shape: tuple[int, ...]) -> None:
        self.indices, self.values, self.dense_shape = indices, values, tuple(map(int, dense_shape))

    def __repr__(self) -> str:
        return f"tfpipe.Sparse(indices={self.indices!r}, values={self.values!r}, dense_shape={self.dense_shape})"

    def to(self, device: Any, non_blocking: bool = False) -> "Sparse":
        """Its parts as PyTorch's tensors on a device."""
        indices, values = (_moved(part, device, non_blocking) for part in (self.indices, self.values))
        return Sparse(indices, values, self.dense_shape)

    def to_dense(self) -> Any:
        import numpy as np

        values = np.asarray(self.values)
        dense = np.full(self.dense_shape, b"" if values.dtype == object else 0, values.dtype)
        dense[tuple(np.asarray(self.indices).T)] = values
        return dense

    def to_scipy(self) -> Any:
        """A `coo_array`."""
        import numpy as np
        from scipy.sparse import coo_array

        return coo_array((np.asarray(self.values), tuple(np.asarray(self.indices).T)), shape=self.dense_shape)

    def to_torch(self) -> Any:
        """A coalesced COO tensor."""
        import torch

        from ._frameworks import torch_tensor

        indices, values = torch_tensor(self.indices).T, torch_tensor(self.values)
        return torch.sparse_coo_tensor(indices, values, self.dense_shape, check_invariants=True).coalesce()


class Ragged:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. `values` is an array, or is ragged in turn."""

    __slots__ = ("row_splits", "values")

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values, self.row_splits = values, row_splits

    def __repr__(self) -> str:
        return f"tfpipe.Ragged(values={self.values!r}, row_splits={self.row_splits!r})"

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def to(self, device: Any, non_blocking: bool = False) -> "Ragged":
        """Its parts as PyTorch's tensors on a device."""
        return Ragged(_moved(self.values, device, non_blocking), _moved(self.row_splits, device, non_blocking))

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if isinstance(self.values, Ragged) else self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.row_splits.tolist())]
