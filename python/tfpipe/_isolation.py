"""Refuses packed rows whose documents a transformers `Trainer` would let attend to each other.

transformers keeps them apart only if the model gets `position_ids`, no `attention_mask` and no cache, and some models
don't even then. Nothing fails when it doesn't: the model just learns from the wrong context.
"""

import copy
import inspect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ._native import Error

POSITION_FIELDS = ("position_ids", "positions")

# A long document fills whole rows, so the first row alone doesn't show whether the rows are packed.
ROWS_TO_LOOK_AT = 256

# The probe is a row of two documents of this length.
PROBE_LENGTH = 8

# How far the second document's output may move when the first changes, as a share of how far it moves if the two are
# one document. It isn't 0, because a mixture of experts rounds differently when other tokens take other routes.
PROBE_TOLERANCE = 0.05


def may_be_packed(spec: str) -> bool:
    return any(word in spec for word in (*POSITION_FIELDS, "segment_ids", "unknown"))


def first_packed(rows: Iterable[Any]) -> Any:
    """The first row that `pack` seems to have made, or None."""
    for row in itertools.islice(rows, ROWS_TO_LOOK_AT):
        if not isinstance(row, Mapping) or not any(name in row for name in (*POSITION_FIELDS, "segment_ids")):
            return None
        if _is_packed(row):
            return row
    return None


def _is_packed(row: Mapping[str, Any]) -> bool:
    if "input_ids" not in row:
        return False
    ids = torch.as_tensor(row["input_ids"])
    positions = next((torch.as_tensor(row[name]) for name in POSITION_FIELDS if name in row), None)
    if positions is None:
        # A model of sentence pairs may have `segment_ids` too, but those are only 0 and 1.
        return bool((torch.as_tensor(row["segment_ids"]) > 1).any())
    if positions.shape != ids.shape or ids.ndim == 0:
        return False
    restarts = positions[..., 1:] == 0
    if "attention_mask" in row and (mask := torch.as_tensor(row["attention_mask"])).shape == ids.shape:
        restarts &= (mask[..., 1:] != 0) & (mask[..., :-1] != 0)
    return bool(restarts.any())


def is_transformers_model(model: Any) -> bool:
    """It goes by the config, since PEFT and `torch.compile` wrap the model in classes of their own."""
    return hasattr(getattr(model, "config", None), "get_text_config")


def check(trainer: Any, row: Mapping[str, Any], batch_size: int, collate: Any = None) -> None:
    """Put a packed row through the collator, and raise unless the model would keep its documents apart."""
    model = trainer.model
    if "segment_ids" in inspect.signature(model.forward).parameters:
        return  # This model was written for packed rows.
    collate = collate or trainer._get_collator_with_removed_columns(trainer.data_collator)
    batch = collate([copy.deepcopy(row) for _ in range(min(batch_size, 2))])
    mask = batch.get("attention_mask")
    if mask is not None and len(mask.shape) > 2:
        return  # The collator says itself which token may attend to which.

    model_name = type(model).__name__
    collator_name = getattr(trainer.data_collator, "__name__", type(trainer.data_collator).__name__)
    if "position_ids" not in row:
        raise _leak("the rows have no `position_ids`", "give each row `position_ids: row.positions` in the script")
    if mask is not None and "attention_mask" in row and "seq_lengths" not in row:
        raise _leak("the rows have an `attention_mask`", "leave it out in the script; the labels skip the padding")
    if mask is not None:
        raise _leak(f"the collator `{collator_name}` adds an `attention_mask`", _other_collator(row))
    if "position_ids" not in batch and "position_ids" not in trainer._signature_columns and "seq_lengths" not in row:
        raise _leak(f"`{model_name}` takes no `position_ids`", "leave `pack` out of the script, and pad instead")
    if "position_ids" not in batch:
        raise _leak(f"the collator `{collator_name}` drops `position_ids`", _other_collator(row))
    # `SFTTrainer`, whose rows have `seq_lengths`, turns the cache off in each step.
    if "seq_lengths" not in row and getattr(model.config.get_text_config(), "use_cache", False):
        raise _leak(
            "the model has `use_cache` on",
            "after making the trainer, set `model.config.get_text_config().use_cache = False`",
        )
    if getattr(trainer.accelerator.parallelism_config, "cp_enabled", False):
        raise _leak("context parallelism drops the mask between them", "leave `pack` out of the script, or `cp_size`")
    if not _is_sharded(trainer) and _probe_leaks(trainer, batch):
        help = "leave `pack` out of the script, and pad instead"
        if "flash" in str(model.config._attn_implementation):
            help = f"try a batch size of 1, or `attn_implementation='sdpa'`; or {help}"
        raise _leak(f"`{model_name}` doesn't separate them by `position_ids`", help)


def _other_collator(row: Mapping[str, Any]) -> str:
    if "seq_lengths" in row:
        return "leave out `data_collator=`, since that of `SFTTrainer` keeps them apart"
    return "pass `data_collator=transformers.default_data_collator` to the trainer"


def _leak(cause: str, help: str) -> Error:
    return Error(f"error: the documents of a packed row would attend to each other: {cause}\n  help: {help}")


def _is_sharded(trainer: Any) -> bool:
    """A model that is spread over processes can't be called outside the trainer's own steps."""
    is_spread = trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or trainer.accelerator.parallelism_config
    return bool(is_spread) or any(type(weight).__name__ == "DTensor" for weight in trainer.model.parameters())


def _probe_leaks(trainer: Any, batch: Mapping[str, Any]) -> bool:
    """Whether the model's output for a document changes with the document before it."""
    model = trainer.model
    rows = min(len(batch["position_ids"]), 2)
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad(), trainer.accelerator.autocast():
            when_apart = _effect_of_first_document(model, rows, _borders(batch, rows, model.device))
            when_joined = _effect_of_first_document(model, rows, {})
    finally:
        for module, is_training in modes:
            module.training = is_training
    return when_apart > PROBE_TOLERANCE * when_joined


def _effect_of_first_document(model: Any, rows: int, borders: Mapping[str, Any]) -> float:
    """How far the output for the second of two documents moves when the first changes. Each repeats one token."""
    # The special tokens are at the ends of a vocabulary, and some stand for images.
    token = model.config.get_text_config().vocab_size // 2
    outputs = []
    for first in (token + 1, token + 2):
        ids = torch.tensor([first, token], device=model.device).repeat_interleave(PROBE_LENGTH).repeat(rows, 1)
        output = model(input_ids=ids, use_cache=False, **borders)[0]
        if output.shape[:2] != ids.shape:
            return 0  # The model has no output for each token to compare.
        outputs.append(output[:, PROBE_LENGTH:].float())
    return float((outputs[0] - outputs[1]).abs().max())


def _borders(batch: Mapping[str, Any], rows: int, device: Any) -> dict[str, Any]:
    """The arguments that say where the probe's documents begin: those that the collator put in `batch`."""
    starts = torch.arange(2 * rows + 1, dtype=torch.int32, device=device) * PROBE_LENGTH
    documents = torch.arange(2 * rows, dtype=torch.int32, device=device).repeat_interleave(PROBE_LENGTH)
    borders = {
        "position_ids": torch.arange(PROBE_LENGTH, device=device).repeat(rows, 2),
        "seq_idx": documents.view(rows, -1),
        "cu_seq_lens_q": starts,
        "cu_seq_lens_k": starts,
        "max_length_q": PROBE_LENGTH,
        "max_length_k": PROBE_LENGTH,
    }
    return {name: value for name, value in borders.items() if name in batch}
