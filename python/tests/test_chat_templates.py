"""Every chat template that the package `trl` ships, against transformers' text and TRL's own masks.

`CHAT_TEMPLATES` names further folders of `.jinja` files to sweep, with ":" between them.
"""

import importlib.metadata
import json
import os
import random
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

import tfpipe

pytestmark = pytest.mark.filterwarnings("ignore")

SHIPPED = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
FOLDERS = [SHIPPED, *map(Path, filter(None, os.environ.get("CHAT_TEMPLATES", "").split(":")))]
TEMPLATES = [path for folder in FOLDERS for path in sorted(folder.glob("*.jinja"))]
WITH_BLOCKS = sorted(SHIPPED.glob("*_training.jinja"))
HEADINGS = ["assistant\n", "Assistant:", "user\n", "### Response:", "<assistant>"]
DATE = "2026-03-14"
SPECIAL = r'<\|[\w▁":]+\|>|<｜[^｜<>]+｜>|<\|\w+>|<\w+\|>|<(?:start|end)_of_\w+>|\[/?[A-Z_]{4,}\]|\[\|\w+\|\]'


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(number, **arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": "rain", "arguments": arguments}}


def result(number, content):
    return {"role": "tool", "content": content, "name": "rain", "tool_call_id": f"call0000{number}"}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


# Words that begin with MINE are to be trained on wherever they are shown. Those with THEIRS must never be.
ASK, ANSWER, AGAIN, MORE = user("THEIRS1"), assistant("MINE1"), user("THEIRS2"), assistant("MINE2")
CALL = call(1, town="MINE3", days=2, step=1e-7, exact=True, hours=[1.5, None, "é'\u00a0"], near={"km": 1e21})
PLAIN = {
    "one turn": [ASK, ANSWER],
    "two turns": [ASK, ANSWER, AGAIN, MORE],
    "a system": [{"role": "system", "content": "THEIRS0"}, ASK, ANSWER, AGAIN, MORE],
    "parts": [user(parts("THEIRS1")), assistant(parts("MINE1")), user(parts("THEIRS2")), assistant(parts("MINE2"))],
    "reasoning": [ASK, ANSWER | {"reasoning": "MINE3"}, AGAIN, MORE | {"reasoning": "MINE4"}],
    "a call": [ASK, assistant("", tool_calls=[CALL]), result(1, "THEIRS3"), ANSWER, AGAIN, MORE],
}
CHATS = PLAIN | {
    "spaces": [user(" THEIRS1\n"), assistant("\n MINE1 é\n\n"), AGAIN, assistant('MINE2 "a" \\ <b>')],
    "an empty answer": [ASK, assistant(""), AGAIN, MORE],
    "an empty question": [ASK, ANSWER, user(""), MORE],
    "a last question": [ASK, ANSWER, AGAIN],
    "a greeting": [ANSWER, AGAIN, MORE],
    "two answers": [ASK, ANSWER, MORE],
    "a turn that is off": [ASK, assistant("THEIRS4", weight=0), AGAIN, MORE],
    "inline thoughts": [
        ASK,
        assistant("<think>\nMINE3\n</think>\n\nMINE1"),
        AGAIN,
        assistant("<think>MINE4</think>MINE2"),
    ],
    "a last call": [ASK, assistant(None, tool_calls=[CALL])],
    "a call after text": [ASK, assistant("MINE4", tool_calls=[CALL]), result(1, "THEIRS3"), MORE],
    "a call after thought": [ASK, assistant("", tool_calls=[CALL], thinking="MINE4"), result(1, "THEIRS3"), MORE],
    "two calls": [
        ASK,
        assistant("", tool_calls=[CALL, call(2, town="MINE4")]),
        result(1, "THEIRS3"),
        result(2, "THEIRS4"),
        MORE,
    ],
    "bare calls": [
        ASK,
        assistant(None, tool_calls=[call(1)]),
        result(1, ""),
        assistant(None, tool_calls=[call(2)]),
        result(2, "THEIRS3"),
        MORE,
    ],
}
PROPERTIES = {
    "town": {"type": "string", "description": "THEIRS5", "enum": ["Åre", "Rye"], "default": "Rye"},
    "hours": {"type": "array", "items": {"type": "number"}, "description": "When", "minItems": 1},
    "step": {"type": "number", "description": "How fine", "minimum": 1e-9, "nullable": True, "default": None},
    "near": {"type": "object", "description": "Where", "properties": {"km": {"type": "integer"}}, "required": ["km"]},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["town"]}
TOOLS = [
    {"type": "function", "function": {"name": "rain", "description": "Où <ça> & THEIRS6", "parameters": PARAMETERS}}
]


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    clock = type("Clock", (), {"now": staticmethod(lambda: datetime.fromisoformat(DATE))})
    monkeypatch.setattr(chat_template_utils, "datetime", clock)


class Model:
    """A tokenizer of single bytes, with the special tokens that its template spells."""

    def __init__(self, path, folder):
        template = path.read_text()
        letters = sorted(pre_tokenizers.ByteLevel.alphabet())
        own = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
        own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        own.decoder = decoders.ByteLevel()
        own.add_special_tokens(sorted({"<s>", "</s>", "<|user|>", "<|assistant|>", *re.findall(SPECIAL, template)}))
        self.reference = PreTrainedTokenizerFast(
            tokenizer_object=own, bos_token="<s>", eos_token="</s>", chat_template=template
        )
        self.folder = folder
        self.reference.save_pretrained(folder)

    def by_transformers(self, chats, **options):
        """Each chat that the template takes, and what transformers makes of it."""
        for name, messages in chats.items():
            tools = TOOLS if "call" in name else None
            try:
                right = self.reference.apply_chat_template(messages, tools=tools, **options)
            except Exception:
                continue
            # A template that prints the parts as Python's data doesn't take them.
            if not re.search(r"""["']text["']: ["']THEIRS""", self.reference.decode(right["input_ids"])):
                yield name, {"messages": json.dumps(messages), "tools": json.dumps(tools or [])}, right

    def by_tfp(self, record):
        code = "tokenize_chat({messages, tools}, folder, date=date)"
        return tfpipe.eval(code, folder=str(self.folder), date=DATE, **record)

    def shown(self, ids, mask):
        """The text, with ⟦ and ⟧ around what is trained on."""
        edges = np.flatnonzero(np.diff(np.asarray(mask, bool), prepend=False, append=False))
        pieces = [self.reference.decode(piece) for piece in np.split(np.asarray(ids), edges)]
        return "".join(f"⟦{piece}⟧" if number % 2 else piece for number, piece in enumerate(pieces))


def drops_words(record, text):
    return any(word not in text for word in re.findall(r"(?:MINE|THEIRS)[12]", record["messages"]))


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_the_text_is_transformers_and_the_mask_is_the_assistants(path, tmp_path):
    model = Model(path, tmp_path)
    for name, record, right in model.by_transformers(CHATS):
        text = model.reference.decode(right["input_ids"])
        try:
            chat = model.by_tfp(record)
        except tfpipe.Error as error:
            assert drops_words(record, text) and "content=" in str(error), (name, str(error))
            continue
        assert model.reference.decode(chat["ids"]) == text, name
        assert chat["ids"].tolist() == right["input_ids"], name
        shown = model.shown(chat["ids"], chat["mask"])
        assert "THEIRS" not in "".join(re.findall("⟦.*?⟧", shown, re.DOTALL)), (name, shown)
        assert "MINE" not in re.sub("⟦.*?⟧", "", shown, flags=re.DOTALL), (name, shown)


@pytest.mark.parametrize("path", [path for path in TEMPLATES if path not in WITH_BLOCKS], ids=lambda path: path.stem)
def test_no_words_forge_a_turn_or_move_the_mask(path, tmp_path):
    model = Model(path, tmp_path)
    specials = {token.content: id for id, token in model.reference.added_tokens_decoder.items()}
    pieces = [*specials, *HEADINGS, " ", "\n", "\x1c", "é", "猫", "\ufdd0\ufde0", "<", "|>", '"', "{{ x }}"]
    draw = random.Random(path.stem)

    def said(role, word):
        before, after = ("".join(draw.choices(pieces, k=draw.randrange(4))) for _ in range(2))
        return {"role": role, "content": before + word + after}

    plain = [ASK, ANSWER, AGAIN, MORE]
    chats = {str(number): [said(own["role"], own["content"]) for own in plain] for number in range(8)}
    # By these, a template takes an answer apart.
    parsed = re.findall(r"""split\(\s*['"]([^'"]+)['"]""", path.read_text())
    chats = {
        name: chat for name, chat in chats.items() if not any(tag in str(chat) for tag in parsed if tag in specials)
    }
    found = list(model.by_transformers({"plain": plain} | chats))
    if not found or drops_words(found[0][1], model.reference.decode(found[0][2]["input_ids"])):
        return
    structures = set()
    for _, record, right in found:
        chat = model.by_tfp(record)
        assert model.reference.decode(chat["ids"]) == model.reference.decode(right["input_ids"]), record
        shown = model.shown(chat["ids"], chat["mask"])
        assert "THEIRS" not in "".join(re.findall("⟦.*?⟧", shown, re.DOTALL)), shown
        assert "MINE" not in re.sub("⟦.*?⟧", "", shown, flags=re.DOTALL), shown
        structures.add(
            tuple((id, on) for id, on in zip(chat["ids"], chat["mask"], strict=True) if id in specials.values())
        )
    assert len(structures) == 1


def without_conventions(shown):
    """TRL trains on the white space after a stop token, and differs from template to template on a thought's tags."""
    shown = re.sub(r"(\s+)⟧", r"⟧\1", shown)
    shown = re.sub(r"⟦((?:\s|</?think>)+)", r"\1⟦", shown)
    shown = re.sub(r"⟦(<\|channel>thought\n|<\|turn>model\n)", r"\1⟦", shown)
    # It leaves out reasoning where the prompt has an empty thought, though the model is to learn it.
    return re.sub(r"(MINE[34]\s*</think>\s*)⟦", r"⟦\1", shown)


@pytest.mark.parametrize("path", WITH_BLOCKS, ids=lambda path: path.stem)
def test_the_mask_is_that_of_trls_generation_blocks(path, tmp_path):
    model = Model(path, tmp_path)
    compared = 0
    for name, record, right in model.by_transformers(PLAIN, return_assistant_tokens_mask=True):
        if not drops_words(record, model.reference.decode(right["input_ids"])):
            chat = model.by_tfp(record)
            theirs = model.shown(right["input_ids"], right["assistant_masks"])
            assert without_conventions(model.shown(chat["ids"], chat["mask"])) == without_conventions(theirs), name
            compared += 1
    assert compared
