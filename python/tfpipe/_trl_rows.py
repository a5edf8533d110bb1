"""Turns a script's rows into those that the collators of TRL's trainers take."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Self

from ._isolation import POSITION_FIELDS
from ._native import Error

Row = dict[str, Any]

# The label of a token that the loss skips.
IGNORED = -100

# The field that marks a prompt which is only there to fill a step.
IS_FILLER = "tfpipe_is_filler"


class Preparation:
    """Stands in for a dataset while TRL prepares it, and keeps the functions that TRL maps, to call them row by row."""

    def __init__(self, sample: Row) -> None:
        self._sample = sample
        self._steps: list[tuple[Callable[..., Row], dict[str, Any], list[str]]] = []

    @property
    def column_names(self) -> list[str]:
        return list(self.apply(self._sample))

    def __iter__(self) -> Iterator[Row]:
        yield self.apply(self._sample)

    def map(
        self,
        function: Callable[..., Row],
        fn_kwargs: dict[str, Any] | None = None,
        remove_columns: str | list[str] | None = None,
        batched: bool = False,
    ) -> Self:
        assert not batched, "TRL maps batches only to pack them"
        removed = [remove_columns] if isinstance(remove_columns, str) else remove_columns or []
        self._steps.append((function, fn_kwargs or {}, removed))
        return self

    def apply(self, row: Row) -> Row:
        row = copy.deepcopy(row)  # TRL's functions write to their argument.
        for function, keywords, removed in self._steps:
            added = function(row, **keywords)
            row = {name: value for name, value in row.items() if name not in removed} | added
        return row


class Form:
    """What one kind of trainer takes."""

    def __init__(self, args: Any) -> None:
        self.args = args

    def is_tokenized(self, row: Row) -> bool:
        return False

    def convert(self, row: Row) -> Row:
        return row

    def length(self, row: Row) -> int:
        """The tokens of a converted row that count against the trainer's `max_length`."""
        return 0

    def filler(self, row: Row) -> Row:
        """A copy of a converted row that adds nothing to the gradient."""
        raise NotImplementedError


class Documents(Form):
    """The rows of `SFTTrainer`: `input_ids` and `labels`, with `seq_lengths` if they are packed."""

    def is_tokenized(self, row: Row) -> bool:
        return _ids_of(row) is not None

    def convert(self, row: Row) -> Row:
        ids = _ids_of(row)
        if ids is None:
            return row
        masks = ["mask", "assistant_masks", "segment_ids"]
        if self.args.completion_only_loss is not False:
            masks.append("completion_mask")
        for name in ("labels", "attention_mask", *masks, *POSITION_FIELDS):
            if name in row and not (isinstance(row[name], list) and len(row[name]) == len(ids)):
                raise ValueError(f"its `{name}` must have one value for each of its {len(ids)} tokens")
        labels = row.get("labels", ids)
        for name in masks:
            if name in row:
                labels = [label if is_trained else IGNORED for label, is_trained in zip(labels, row[name], strict=True)]
        row = {**row, "input_ids": ids, "labels": labels}

        # TRL's collator makes a mask of its own, so it would take the script's padding for text.
        if "attention_mask" in row:
            row = _keep_tokens(row, row["attention_mask"])
        lengths = _document_lengths(row)
        if lengths is None:
            return row
        # Each token of a packed row's padding looks like a document, and a document of one token teaches nothing.
        while len(lengths) > 1 and lengths[-1] == 1:
            lengths.pop()
        row = _keep_tokens(row, [True] * sum(lengths))
        positions = [position for length in lengths for position in range(length)]
        return {**row, "position_ids": positions, "seq_lengths": lengths}

    def length(self, row: Row) -> int:
        return len(row.get("input_ids", ()))

    def filler(self, row: Row) -> Row:
        return {**row, "labels": [IGNORED] * len(row["labels"])} if "labels" in row else row


def _ids_of(row: Row) -> list[int] | None:
    """The tokens of a row, under transformers' name or those that `tokenize_chat` and `pack` give."""
    if "input_ids" in row:
        return list(row["input_ids"])
    # Beside text, a field with one of these names may be anything.
    is_only_tokens = len(row) == 1 or any(name in row for name in ("mask", "labels", "segment_ids", *POSITION_FIELDS))
    names = ("ids", "tokens") if is_only_tokens else ()
    return next((row[name] for name in names if isinstance(row.get(name), list)), None)


def _keep_tokens(row: Row, is_kept: list[Any]) -> Row:
    count = len(row["input_ids"])
    per_token = [name for name, value in row.items() if isinstance(value, list) and len(value) == count]
    return row | {name: list(itertools.compress(row[name], is_kept)) for name in per_token}


def _document_lengths(row: Row) -> list[int] | None:
    """None unless the row says where its documents begin."""
    positions = next((row[name] for name in POSITION_FIELDS if name in row), None)
    if positions is not None:
        # Along a document, the position and the index rise together.
        documents = [position - index for index, position in enumerate(positions)]
    elif "segment_ids" in row:
        documents = row["segment_ids"]
    else:
        return None
    return [len(list(tokens)) for _, tokens in itertools.groupby(documents)]


class Preferences(Form):
    """The rows of `DPOTrainer`: `prompt_ids`, `chosen_ids` and `rejected_ids`."""

    def is_tokenized(self, row: Row) -> bool:
        return "chosen_ids" in row or _is_chat_pair(row)

    def convert(self, row: Row) -> Row:
        if not _is_chat_pair(row):
            return row
        prompt, chosen = _prompt_and_answer(row, "chosen")
        other_prompt, rejected = _prompt_and_answer(row, "rejected")
        if prompt != other_prompt:
            raise ValueError(
                "`chosen` and `rejected` have different tokens before their answers, and TRL takes one prompt"
                "\n  help: leave `tokenize_chat` out of the script, and let the trainer tokenize"
            )
        return {**row, "prompt_ids": prompt, "chosen_ids": chosen, "rejected_ids": rejected}

    def length(self, row: Row) -> int:
        if "chosen_ids" not in row:
            return 0
        return len(row["prompt_ids"]) + max(len(row["chosen_ids"]), len(row["rejected_ids"]))

    def filler(self, row: Row) -> Row:
        return {**row, "chosen_ids": [], "rejected_ids": []} if "chosen_ids" in row else row


def _is_chat_pair(row: Row) -> bool:
    return isinstance(row.get("chosen"), dict) and {"ids", "mask"} <= row["chosen"].keys()


def _prompt_and_answer(row: Row, name: str) -> tuple[list[int], list[int]]:
    """The tokens before the mask, and those under it. What follows the mask can't change the loss."""
    ids = row[name]["ids"]
    trained = [index for index, is_trained in enumerate(row[name]["mask"]) if is_trained]
    if not trained:
        raise ValueError(f"`{name}` has no token to train on\n  help: `filter` such rows out in the script")
    start = trained[0]
    end = trained[-1] + 1
    if end - start != len(trained):
        raise ValueError(
            f"the mask of `{name}` has a gap, and TRL trains on every token of an answer"
            "\n  help: move all but the last turn of the answer into the prompt"
        )
    return ids[:start], ids[start:end]


class Prompts(Form):
    """The rows of `GRPOTrainer`, which tokenizes them as it generates."""

    def convert(self, row: Row) -> Row:
        if "prompt" not in row and "environment" not in row and ("ids" in row or "input_ids" in row):
            raise ValueError("it has tokens and no `prompt`\n  help: give the prompt as text or as messages")
        return copy.deepcopy(row)  # The trainer may write to each of a prompt's copies.

    def filler(self, row: Row) -> Row:
        return {**row, IS_FILLER: True}


def check_is_record(row: Any, trainer_name: str) -> None:
    if not isinstance(row, dict):
        raise Error(
            f"error: `{trainer_name}` takes records, but this dataset gives a `{type(row).__name__}`"
            "\n  help: name the fields in the script, as in `map(text => {text: text})`"
        )
