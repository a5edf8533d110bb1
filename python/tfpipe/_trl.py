"""Lets TRL's `SFTTrainer`, `DPOTrainer` and `GRPOTrainer` read a `tfpipe.torch.Loader` or `Dataset`.

They take only the classes of `datasets`. Passing for an `IterableDataset` is not enough: the trainers would then
shuffle it again, repeat or drop its last rows, drop masks and positions, and resume in the wrong epoch. So a trainer
that is given such a dataset has a few of its methods wrapped. No class is changed, and the wrappers leave any other
dataset to TRL.
"""

import copy
import functools
import math
from collections import abc
from types import FrameType
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from . import _accelerate, _isolation, _stack
from ._iterator import Plan
from ._native import Error
from ._trl_batches import Batches, Rows, first_row
from ._trl_rows import IS_FILLER, Documents, Form, Preferences, Preparation, Prompts, Row, check_is_record

if TYPE_CHECKING:
    from ._wrapper import Wrapper

FORMS: dict[str, type[Form]] = {
    "trl.trainer.sft_trainer": Documents,
    "trl.trainer.dpo_trainer": Preferences,
    "trl.trainer.grpo_trainer": Prompts,
}

# These would say only that they want a `Dataset` and got a `Dataset`.
UNSUPPORTED = {f"trl.trainer.{name}_trainer" for name in ("async_grpo", "kto", "reward", "rloo")}


def class_to_claim(caller: FrameType) -> type | None:
    """The class that a dataset must pass for, if `caller` is the constructor of one of the trainers.

    A trainer's first act with a dataset is to test its class, so this is also where the trainer is adopted.
    """
    module = caller.f_globals.get("__name__", "")
    if module in UNSUPPORTED and caller.f_code.co_name == "__init__":
        raise Error(
            f"error: `{type(caller.f_locals['self']).__name__}` can't read a tfpipe dataset; only `SFTTrainer`, "
            "`DPOTrainer` and `GRPOTrainer` can"
            '\n  help: pass `datasets.Dataset.from_list(list(ds.iter(to="python")))`'
        )
    form = FORMS.get(module)
    trainer = caller.f_locals.get("self") if form else None
    if form is None or not hasattr(trainer, "_get_dataloader"):
        return None
    if not _is_adopted(trainer):
        if caller.f_code.co_name == "_prepare_dataset":  # It is too late to wrap the method that is running.
            raise Error(
                f"error: `{type(trainer).__name__}` takes a dict of tfpipe datasets only if it trains on one too"
                "\n  help: pass the `train_dataset` as a `tfpipe.torch.Dataset`, or evaluate on one at a time"
            )
        _adopt(trainer, form)
    claimed: type | None = caller.f_globals["IterableDataset"] if caller.f_code.co_name == "__init__" else None
    return claimed


def sample_for(data: "Wrapper", caller: FrameType) -> Row | None:
    """The first row, if `caller` is a trainer that looks at it to tell what kind of rows there are."""
    frame: FrameType | None = caller
    while frame and str(frame.f_globals.get("__name__")).startswith("trl."):
        if _is_adopted(trainer := frame.f_locals.get("self")):
            return _sample(trainer, data, _plan(data, data._seed))
        frame = frame.f_back
    return None


def _is_adopted(trainer: Any) -> bool:
    return hasattr(trainer, "_tfpipe_form")


def _adopt(trainer: Any, form: type[Form]) -> None:
    trainer._tfpipe_form = form
    wrappers: dict[str, abc.Callable[..., Any]] = {"_validate_args": _validate, "_get_dataloader": _loader}
    if form is Prompts:
        wrappers["_generate_and_score_completions"] = _generate
    else:
        wrappers["_prepare_dataset"] = _prepare
    for name, wrapper in wrappers.items():
        if not hasattr(trainer, name):
            raise Error(
                f"error: tfpipe can't feed this version of `{type(trainer).__name__}`, which has no `{name}`"
                "\n  help: install trl 1.21 and transformers 5.27, which tfpipe is tested with"
            )
        setattr(trainer, name, functools.partial(wrapper, trainer, getattr(trainer, name)))


def _is_ours(dataset: object) -> bool:
    from ._wrapper import Wrapper

    return isinstance(dataset, Wrapper | Rows)


def _plan(data: "Wrapper", seed: int | None) -> Plan:
    """That of the whole dataset, since accelerate deals the batches."""
    return data._dataset._plan(seed, 0, 0, 1, data._remainder, data._threads)


def _sample(trainer: Any, data: "Wrapper", plan: Plan) -> Row:
    name = type(trainer).__name__
    if data._dataset._habits.is_batched:
        raise Error(
            f"error: `{name}` makes the batches itself, but this dataset gives batches"
            "\n  help: leave the batching out of the script, and set `per_device_train_batch_size`"
        )
    row: Row | None = first_row(data._dataset, plan)
    if row is None:
        raise Error(f"error: the dataset for `{name}` has no rows")
    check_is_record(row, name)
    return row


def _rows(trainer: Any, data: "Wrapper", args: Any) -> Rows:
    name = type(trainer).__name__
    data._check_gives_rows(name)
    dataset = data._dataset
    seed = data._seed
    # The trainer's seed is the same on every rank and after a resume. It may choose the order, but not the rows.
    if data._can_borrow_seed:
        seed = args.seed if args.data_seed is None else args.data_seed
    dataset._check_dealt_by_accelerate(seed, args.world_size, data._world_size or 1)
    if data._group and data._group.size != _accelerate.dealt_ranks():
        raise Error(
            f"error: `{name}` deals the rows to {_accelerate.dealt_ranks()} ranks, but `group` has {data._group.size}"
            "\n  help: leave out `group=`, and give the trainer a `parallelism_config`"
        )
    return Rows(dataset, _plan(data, seed), trainer._tfpipe_form(args), name)


def _prepare(trainer: Any, wrapped: Any, dataset: Any, processing_class: Any, args: Any, *rest: Any) -> Any:
    """Wraps `_prepare_dataset`, which tokenizes, truncates, filters, packs and shuffles. Only the first is kept."""
    if isinstance(dataset, Rows):
        return dataset
    if not _is_ours(dataset):
        return wrapped(dataset, processing_class, args, *rest)
    name = type(trainer).__name__
    if getattr(args, "packing", False) or getattr(args, "eval_packing", False):
        raise Error(
            f"error: `{name}` can't pack a tfpipe dataset, since a resume couldn't find its place"
            "\n  help: leave out `packing=True`, and put `tokenize_chat` and `pack` in the script"
        )
    if getattr(args, "precompute_ref_log_probs", False):
        raise Error(
            f"error: `{name}` has nowhere to keep the reference's log-probabilities of a tfpipe dataset"
            "\n  help: leave out `precompute_ref_log_probs=True`"
        )
    rows = _rows(trainer, dataset, args)
    rows.max_length = args.max_length
    sample = _sample(trainer, dataset, rows.plan)
    if not rows.form.is_tokenized(sample):
        tokenizing = copy.copy(args)
        tokenizing.max_length = None
        tokenizing.shuffle_dataset = False
        rows.preparation = wrapped(Preparation(sample), processing_class, tokenizing, *rest)
    rows.convert(sample, 0)  # A mistake that is in every row shows now, and not after the model is set up.
    return rows


def _validate(trainer: Any, wrapped: Any) -> None:
    """Wraps `_validate_args`, which wants `max_steps` for a dataset with no `len`. Its rows are counted instead."""
    dataset = trainer.train_dataset
    if _is_ours(dataset):
        trainer.train_dataset = None
    try:
        wrapped()
    finally:
        trainer.train_dataset = dataset


def _loader(trainer: Any, wrapped: Any, dataset: Any, description: str, batch_size: int, **options: Any) -> Any:
    """Wraps `_get_dataloader`. The loader has no workers, since tfp has threads of its own."""
    if not _is_ours(dataset):
        return wrapped(dataset, description, batch_size, **options)
    args = trainer.args
    rows = dataset if isinstance(dataset, Rows) else _rows(trainer, dataset, args)
    rows = copy.copy(rows)  # Each loader has its own place, also if one dataset serves to train and to evaluate.
    rows.set_epoch(0)
    is_training = options.get("is_training", False)
    _check_settings(trainer, rows, is_training)
    if isinstance(rows.form, Documents):
        _check_isolation(trainer, rows, batch_size)

    trainer._set_signature_columns_if_needed()
    if isinstance(rows.form, Prompts) and IS_FILLER not in trainer._signature_columns:
        trainer._signature_columns.append(IS_FILLER)
    collate = trainer._get_collator_with_removed_columns(trainer.data_collator, description)
    loader = functools.partial(DataLoader, rows, collate_fn=collate, pin_memory=args.dataloader_pin_memory)
    drops_last = args.dataloader_drop_last or rows.plan.remainder == "drop"
    if not is_training and not isinstance(rows.form, Prompts):
        # Metrics are gathered from batches of one size. accelerate fills the last, and takes the repeats out again.
        return trainer.accelerator.prepare(loader(batch_size=batch_size, drop_last=drops_last))

    # Counting a corpus would take long, and `max_steps` makes it needless.
    rows.is_stream = is_training and args.max_steps > 0 and rows.dataset._pipeline.size is None
    epochs = math.ceil(args.num_train_epochs) if is_training and args.max_steps <= 0 else 1
    if not isinstance(rows.form, Prompts):
        batches = Batches(rows, batch_size, epochs, drops_last)
    elif is_training:
        parts = args.steps_per_generation
        repeats = parts * trainer.num_iterations
        batches = Batches(rows, batch_size, epochs, drops_last, trainer.num_generations, repeats, parts)
    else:
        batches = Batches(rows, batch_size, epochs, drops_last, trainer.num_generations_eval)
    prepared = trainer.accelerator.prepare(loader(batch_sampler=batches))
    batches.ranks = 1 if prepared.batch_sampler is batches else getattr(prepared.batch_sampler, "num_processes", 0)
    if not batches.ranks:
        cause = "its batch sampler has no `num_processes`"
        raise _stack.not_understood("accelerate", cause, "install accelerate 1.16, which tfpipe is tested with")
    batches.check()
    return prepared


def _check_settings(trainer: Any, rows: Rows, is_training: bool) -> None:
    for setting in ("split_batches", "dispatch_batches"):
        if getattr(trainer.accelerator, setting):
            raise Error(
                f"error: `{rows.trainer_name}` can't share out a tfpipe dataset with `{setting}=True`"
                "\n  help: leave it out of `accelerator_config`"
            )
    if is_training and not rows.plan.is_seed_chosen and rows.dataset._needs_seed(None):
        raise Error(
            f"error: the seed decides which rows `{rows.trainer_name}` gets, so a resumed run would get others"
            "\n  help: call `set_seed` in the script, or give each of its datasets the same `seed=`"
        )


def _check_isolation(trainer: Any, rows: Rows, batch_size: int) -> None:
    if rows.preparation or not _isolation.may_be_packed(rows.dataset.spec):
        return
    converted = (rows.convert(row, position) for position, row in enumerate(rows.read(0)))
    if packed := _isolation.first_packed(converted):
        _isolation.check(trainer, packed, batch_size)


def _generate(trainer: Any, wrapped: Any, inputs: list[Row]) -> Any:
    """Wraps `_generate_and_score_completions`, to keep the prompts that only fill a step out of the loss."""
    fillers = [index for index, row in enumerate(inputs) if row.pop(IS_FILLER, False)]
    batch = wrapped(inputs)
    batch["completion_mask"][fillers] = 0
    batch["advantages"][fillers] = 0
    # Every rank must take part in the count, also one that has no filler.
    trained = batch["completion_mask"] * batch.get("tool_mask", 1)
    batch["num_items_in_batch"] = trainer.accelerator.gather(trained.sum()).sum()
    return batch
