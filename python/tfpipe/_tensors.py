"""Sparse and ragged tensors."""

from itertools import pairwise
from typing import Any, Literal


def _torch(part: Any) -> Any:
    from ._frameworks import torch_tensor

    return part if hasattr(part, "to") else torch_tensor(part)


def _moved(part: Any, device: Any, non_blocking: bool) -> Any:
    """Strings and dates stay where they are."""
    if getattr(getattr(part, "dtype", None), "kind", "") in ("O", "M"):
        return part
    return _torch(part).to(device, non_blocking=non_blocking)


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
        zero = 0 if values.dtype != object else b"" if isinstance(next(values.flat, ""), bytes) else ""
        dense = np.full(self.dense_shape, zero, values.dtype)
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

    def to_embedding_bag(self, ids: Literal["values", "columns"] = "values") -> dict[str, Any]:
        """The keywords of a call of `EmbeddingBag`, with a bag for each row.

        The ids are the values, or else the columns, which the values then weigh.
        """
        if ids not in ("values", "columns"):
            raise ValueError(f"`ids` can't be {ids!r}; the choices are 'values' and 'columns'")
        if ids == "values":
            return self._rows(self.values).to_embedding_bag()
        weights = self._rows(self.values).values.float()
        return self._rows(self.indices[:, 1]).to_embedding_bag() | {"per_sample_weights": weights}

    def to_nested(self) -> Any:
        """A jagged nested tensor of the values in each row."""
        return self._rows(self.values).to_nested()

    def _rows(self, values: Any) -> "Ragged":
        import torch

        if len(self.dense_shape) != 2:
            raise ValueError(f"this takes a sparse matrix, not the shape {self.dense_shape}: reshape it in the script")
        rows, order = _torch(self.indices)[:, 0].sort(stable=True)
        splits = torch.searchsorted(rows.contiguous(), torch.arange(self.dense_shape[0] + 1, device=rows.device))
        return Ragged(_torch(values)[order], splits)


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

    def to_embedding_bag(self) -> dict[str, Any]:
        """The keywords of a call of `EmbeddingBag`, with a bag for each row."""
        ids = self._flat_rows()
        if ids.ndim != 1 or ids.is_floating_point():
            fix = 'if the columns of a sparse tensor are the ids, pass `ids="columns"`'
            raise ValueError(f"ids must be rows of integers, but these are {ids.dtype} with {ids.ndim + 1} axes; {fix}")
        return {"input": ids.long(), "offsets": _torch(self.row_splits)[:-1]}

    def to_nested(self) -> Any:
        """A nested tensor of PyTorch's jagged layout."""
        import torch

        return torch.nested.nested_tensor_from_jagged(self._flat_rows(), _torch(self.row_splits))

    def _flat_rows(self) -> Any:
        if isinstance(self.values, Ragged):
            raise ValueError("PyTorch takes only one ragged axis: use `ragged.merge_dims` in the script")
        return _torch(self.values)

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if isinstance(self.values, Ragged) else self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.row_splits.tolist())]
