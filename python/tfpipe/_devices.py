"""Batches on a device, each copied while the one before is in use."""

import copy
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

from ._iterator import Change, Iterator, Progress, Target
from ._tensors import Ragged, Sparse

# Begins to copy an element, and gives the function that hands it over.
Sender = Callable[[Any], Callable[[], Any]]


def each_tensor(value: Any, change: Callable[[Any], Any]) -> Any:
    """Containers keep their classes, since a collator may give any."""
    if isinstance(value, MutableMapping):
        changed = copy.copy(value)
        changed.update({name: each_tensor(field, change) for name, field in value.items()})
        return changed
    if isinstance(value, tuple | list):
        items = [each_tensor(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, Ragged):
        return Ragged(each_tensor(value.values, change), change(value.row_splits))
    if isinstance(value, Sparse):
        return Sparse(change(value.indices), each_tensor(value.values, change), value.dense_shape)
    is_tensor = hasattr(value, "device") and not type(value).__module__.startswith("numpy")
    return change(value) if is_tensor else value


def sender(target: Target, device: Any) -> Sender:
    if target not in ("torch", "jax"):
        raise ValueError('`device` is for tensors: pass `to="torch"` or `to="jax"` too')
    if target == "torch":
        return torch_sender(device)
    import jax

    place = jax.local_devices(backend=device)[0] if isinstance(device, str) else device
    if isinstance(place, jax.Device) and place.process_index != jax.process_index(place.platform):
        raise ValueError(f"{place} belongs to another process: pass one of `jax.local_devices()`, or a platform's name")
    return at_once(lambda array: jax.device_put(array, place))


def at_once(move: Callable[[Any], Any]) -> Sender:
    def send(element: Any) -> Callable[[], Any]:
        moved = each_tensor(element, move)
        return lambda: moved

    return send


def torch_sender(device: Any) -> Sender:
    import torch

    if torch.device(device).type != "cuda":
        return at_once(lambda tensor: tensor.to(device))
    copies = torch.cuda.Stream(device)

    def claim(tensor: Any) -> Any:
        """Its memory must outlast the work that the model's stream does with it."""
        for part in (tensor.indices(), tensor.values()) if tensor.is_sparse else (tensor,):
            part.record_stream(torch.cuda.current_stream(device))
        return tensor

    def send(element: Any) -> Callable[[], Any]:
        with torch.cuda.stream(copies):
            moved = each_tensor(element, lambda tensor: tensor.pin_memory().to(device, non_blocking=True))

        def hand_over() -> Any:
            torch.cuda.current_stream(device).wait_stream(copies)
            return each_tensor(moved, claim)

        return hand_over

    return send


class DeviceIterator(Iterator):
    """It is one element ahead of what it has delivered, which its state doesn't show."""

    # The function that hands the next element over, or what came in its place.
    _ahead: Callable[[], Any] | Exception | None = None
    _is_ahead_a_repeat = False
    _delivered: Progress

    def __init__(self, send: Sender, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._send = send

    def __next__(self) -> Any:
        if self._ahead is None:
            self._fetch()
        ahead, is_repeat, self._ahead = self._ahead, self._is_ahead_a_repeat, None
        if isinstance(ahead, StopIteration):
            self._report_delivery()
        if isinstance(ahead, Exception):
            raise ahead
        assert ahead is not None
        element = ahead()
        self._delivered = super()._progress()
        self._fetch()
        self.is_repeat = is_repeat
        self._report_delivery()
        return element

    def _report_progress(self) -> None:
        """An element that is only fetched counts for nothing, or a peek would be two steps."""

    def _report_delivery(self) -> None:
        if self._reports_progress:
            super()._report_progress()

    def _fetch(self) -> None:
        try:
            self._ahead = self._send(super().__next__())
        except Exception as error:
            self._ahead = error
        self._is_ahead_a_repeat = self.is_repeat

    def _progress(self) -> Progress:
        return super()._progress() if self._ahead is None else self._delivered

    def load_state_dict(self, state: Any, *, skip: int = 0, changed: Change | Iterable[Change] = ()) -> None:
        super().load_state_dict(state, skip=skip, changed=changed)
        self._ahead = None
