"""transformers' `Trainer`, for data that comes from a `tfpipe.torch.Loader`."""

import itertools
from collections import abc
from typing import Any

import torch
import transformers
from accelerate.utils import find_batch_size, recursively_apply
from transformers.trainer_callback import ExportableState

from . import _isolation
from ._iterator import Iterator
from ._loader import Loader
from ._native import Error
from ._steps import Batching

__all__ = ["Trainer"]


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """Takes a `Loader` wherever `transformers.Trainer` takes a dataset, and keeps its state in each checkpoint.

    To add this to another trainer, name it as the first base class: `class Mine(Trainer, Seq2SeqTrainer)`.
    """

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        self.remove_callback(LoaderState)
        self.add_callback(LoaderState)
        return Training(loader, self._tfpipe_batching(loader, self._train_batch_size))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Training):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.skip = 0 if dataloader.has_state else num_batches
        return dataloader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        return self._tfpipe_evaluation(data) if isinstance(data, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._tfpipe_evaluation(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(dataloader, Evaluation):
            self.gather_function = dataloader.gather
        try:
            return super().evaluation_loop(dataloader, *arguments, **options)
        finally:
            # The loop does this itself unless it fails.
            self.gather_function = self.accelerator.gather_for_metrics

    def _tfpipe_evaluation(self, loader: Loader) -> "Evaluation":
        loader = loader._for_evaluation()
        return Evaluation(loader, self._tfpipe_batching(loader, self.args.eval_batch_size), self.accelerator)

    def _tfpipe_batching(self, loader: Loader, batch_size: int) -> Batching:
        """The trainer's seed, batch size and collator fill in for those that the loader and its script lack."""
        dataset = loader._dataset
        if loader._can_borrow_seed:
            loader._seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        size = loader.batch_size or (None if dataset._habits.is_batched else batch_size)
        if size is None and loader._collate:
            collator = _on_the_only_element(loader._collate)
        elif size is None:
            collator = self._get_collator_with_removed_columns(Loader.collate_fn)
        else:
            # The loader's own collator is given whole rows, since it may need fields that the model doesn't.
            collator = loader._collate or self._get_collator_with_removed_columns(self.data_collator)

        if _isolation.is_transformers_model(self.model) and _isolation.may_be_packed(dataset.spec):
            plan = dataset._plan(loader._seed, 0, 0, 1, loader._remainder, loader._threads)
            if packed := _isolation.first_packed(Iterator(dataset, plan, "torch")):
                _isolation.check(self, packed, size or 1, collator)
        if size is None:
            return Batching(None, lambda batch: collator([batch]), drops_last=False)
        return Batching(size, collator, loader.drop_last or self.args.dataloader_drop_last)


def _on_the_only_element(collate: abc.Callable[[Any], Any]) -> abc.Callable[[list[Any]], Any]:
    return lambda batches: collate(batches[0])


class Steps:
    """A loader's batches as a trainer has asked for them. The trainer moves them to the device itself."""

    def __init__(self, loader: Loader, batching: Batching) -> None:
        self.loader = loader
        self.batching = batching
        self.dataset = loader.dataset

    def __len__(self) -> int:
        return self.loader._length(self.batching)


class Training(Steps):
    """The trainer works out the epoch from the step, which it can't without a `len`. Epochs then run on as one."""

    # How many steps the next pass leaves out, if a checkpoint had no state.
    skip = 0
    has_state = False

    @property
    def length(self) -> int | None:
        return None if self.loader._dataset._pipeline.size is None else len(self)

    def set_epoch(self, epoch: int) -> None:
        if self.length is not None:
            self.loader.set_epoch(epoch)

    def __iter__(self) -> abc.Iterator[Any]:
        skip, self.skip = self.skip, 0
        batches = self._run_on() if self.length is None else self.loader._batches(self.batching, None)
        return itertools.islice(batches, skip, None)

    def _run_on(self) -> abc.Iterator[Any]:
        first = self.loader.epoch if self.has_state else 0
        for epoch in itertools.count(first):
            self.loader.set_epoch(epoch)
            is_empty = True
            for batch in self.loader._batches(self.batching, None):
                is_empty = False
                yield batch
            if is_empty and epoch > first:
                return


class Evaluation(Steps):
    def __init__(self, loader: Loader, batching: Batching, accelerator: Any) -> None:
        super().__init__(loader, batching)
        self._accelerator = accelerator
        self._rows = 0

    def __iter__(self) -> abc.Iterator[Any]:
        for batch in self.loader._batches(self.batching, None):
            self._rows = find_batch_size(batch) or 0
            yield batch

    def gather(self, values: Any) -> Any:
        """The ranks' results for one step, in the order of their rows. Their batches may differ in size."""
        return recursively_apply(self._gather_tensor, values, error_on_other_type=True)

    def _gather_tensor(self, tensor: Any) -> Any:
        tensor = torch.atleast_1d(tensor)
        if tensor.ndim == 1 and len(tensor) != self._rows and bool((tensor == tensor[:1]).all() | tensor.isnan().all()):
            # The trainer repeats a batch's loss for each row that it takes the batch to have.
            tensor = tensor[:1].repeat(self._rows)
        is_by_row = self.batching.size is not None and len(tensor) == self._rows
        real = len(tensor) if not self.loader.is_repeat else len(tensor) - 1 if is_by_row else 0

        accelerator = self._accelerator
        facts = torch.tensor([[self.loader._ranks().rank, real, is_by_row]], device=tensor.device)
        by_process = accelerator.gather(facts).tolist()
        padded = accelerator.gather(accelerator.pad_across_processes(tensor, dim=0))
        longest = len(padded) // len(by_process)
        # Of the processes that are one rank, any one has its results.
        starts = {rank: (process * longest, count) for process, (rank, count, _) in enumerate(by_process)}
        places = [(rank, row, start + row) for rank, (start, count) in sorted(starts.items()) for row in range(count)]
        if all(is_by_row for _, _, is_by_row in by_process):
            places.sort(key=lambda place: place[1])  # The rows were dealt to the ranks in turn.
        return padded[[index for _, _, index in places]]


class LoaderState(transformers.TrainerCallback, ExportableState):  # type: ignore[misc]
    """Keeps the loader's state in a checkpoint's `trainer_state.json`. The trainer may build this callback anew."""

    _training: Training | None = None
    _schedule: list[int] | None = None

    def state(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"args": {}, "attributes": {}}
        if self._training is not None:
            saved.update(loader=self._training.loader.state_dict(), schedule=self._schedule)
        return saved

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any) -> None:
        saved = state.stateful_callbacks.setdefault(type(self).__name__, self.state())
        if not isinstance(train_dataloader, Training):
            return
        length = train_dataloader.length
        self._training = train_dataloader
        self._schedule = None if length is None else [length, args.gradient_accumulation_steps]
        if "loader" not in saved or args.ignore_data_skip:
            return
        if saved["schedule"] != self._schedule:
            raise Error(
                "error: cannot resume: the trainer finds its epoch from the step, and an epoch now has other steps"
                "\n  help: keep the data, the batch size, the accumulation and the number of ranks as they were"
            )
        train_dataloader.loader.load_state_dict(saved["loader"])
        train_dataloader.has_state = True
