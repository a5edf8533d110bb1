"""Compare ids, offsets, word ids and windows with Python's tokenizers 0.23, for a model of each family.

It downloads the tokenizers, so it is no part of `cargo test`. A model that can't be fetched is named and skipped.

pip install 'tokenizers==0.23.*' huggingface_hub
python tests/tokenizers_parity.py target/release/tfp [MODEL...]
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODELS = [
    "openai-community/gpt2",
    "openai-community/openai-gpt",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "google-t5/t5-small",
    "openai/whisper-tiny",
    "openai/clip-vit-base-patch32",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "TinyLlama/TinyLlama-1.1B-Chat-v1.0",
    "EleutherAI/pythia-70m",
    "cross-encoder/nli-deberta-v3-small",
]
WORDS = (
    "Hello world It's don't WE'LL 12345 3.14 $19.99 2024-02-29 1,000,000 ١٢٣ ½ ²³ naïve café Ångström Straße İstanbul "
    "ﬁne e\u0301 猫が好き 你好世界 ｆｕｌｌ 한국어 Привет ΟΔΟΣ مرحبا हिन्दी ไทย 🙂 👩‍👩‍👧 🇳🇴 ▁ "
    "<|endoftext|> <|im_start|> [MASK] [SEP] <mask> </s>"
)
PIECES = [*WORDS.split(), " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u200b", "\0", ",", "...", "x" * 120]


def pattern(regex, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert}


def byte_level(use_regex):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": use_regex}


# GPT-2's vocabulary behind steps in the manner of other families, for when those can't be fetched.
RESTYLED = {
    "Qwen's manner": (
        {"type": "NFC"},
        [
            pattern(
                r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"
            ),
            byte_level(False),
        ],
    ),
    "CLIP's manner": (
        {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]},
        [pattern(r"'s|'t|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+", "Removed", invert=True), byte_level(True)],
    ),
}


def tokenizer_file(model, folder):
    if model not in RESTYLED:
        # Alone, so that no `tokenizer_config.json` changes it.
        return shutil.copyfile(hf_hub_download(model, "tokenizer.json"), Path(folder, "tokenizer.json")).as_posix()
    normalizer, steps = RESTYLED[model]
    parts = json.loads(Path(tokenizer_file(MODELS[0], folder)).read_text())
    parts.update(normalizer=normalizer, pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    path = Path(folder, "tokenizer.json")
    path.write_text(json.dumps(parts))
    return str(path)


def sample_texts():
    rng = random.Random(0)
    mixed = ["".join(rng.choices(PIECES, k=rng.randrange(30))) for _ in range(3000)]
    root = Path(__file__).parents[1]
    sources = [*sorted(root.glob("python/tfpipe/*.py")), *sorted(root.glob("src/engine/*.rs"))]
    return mixed + [block for source in sources for block in source.read_text().split("\n\n")]


def places(encoding, sequence=0):
    """As tfp gives them: a token that isn't of the text has the word -1, and offsets of 0."""
    is_text = [own == sequence for own in encoding.sequence_ids]
    offsets = [offset if own else (0, 0) for offset, own in zip(encoding.offsets, is_text, strict=True)]
    words = [word if own else -1 for word, own in zip(encoding.word_ids, is_text, strict=True)]
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    return {"ids": encoding.ids, "starts": starts, "ends": ends, "word_ids": words}


def windows(tokenizer, text):
    tokenizer.enable_truncation(32, stride=5, strategy="only_second")
    first = tokenizer.encode("Why?", text)
    tokenizer.no_truncation()
    return [row.ids for row in [first, *first.overflowing]]


def pair(tokenizer, text):
    encoding = tokenizer.encode("Why?", text)
    return {"ids": encoding.ids, "type_ids": encoding.type_ids}


def as_text(tokenizer, text):
    """None where Python finds a special token in plain text all the same, as it does with SentencePiece's pieces."""
    tokenizer.encode_special_tokens = True
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    tokenizer.encode_special_tokens = False
    added = tokenizer.get_added_tokens_decoder()
    return None if any(id in added and added[id].special and added[id].content in text for id in ids) else ids


PARSED = "parse_special_tokens=true"
CALLS = {
    f"tokenize(r.text, file, {PARSED})": lambda tokenizer, text: tokenizer.encode(text).ids,
    "tokenize(r.text, file, false)": as_text,
    f'tokenize_pair("Why?", r.text, file, {PARSED})': pair,
    f'tokenize_with_offsets(r.text, file, true, "characters", {PARSED})': lambda own, text: places(own.encode(text)),
    f'tokenize_windows(r.text, file, 32, 5, "Why?", {PARSED}).ids': windows,
}


def differing(tfp, path, texts):
    """The texts for which any of the calls differs."""
    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    found = {}
    for call, reference in CALLS.items():
        code = f'param file; read_jsonl("-") |> map(r => {call})'
        command = [tfp, "-e", code, "--set", f"file={path}", "--format", "json"]
        output = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
        for text, line in zip(texts, output.splitlines(), strict=True):
            if reference(tokenizer, text) not in (None, json.loads(line)):
                found[text] = call
    return found


def main(tfp, *models):
    texts = sample_texts()
    folder = tempfile.TemporaryDirectory()
    outcomes = []
    for model in models or [*MODELS, *RESTYLED]:
        try:
            path = tokenizer_file(model, folder.name)
        except OSError as error:
            print(f"{model}: skipped, since it can't be fetched ({type(error).__name__})")
            continue
        wrong = differing(tfp, path, texts)
        shortest = min(wrong, key=len, default=None)
        example = f", such as {shortest!r} in {wrong[shortest]}" if wrong else ""
        print(f"{model}: {len(wrong)} of {len(texts)} texts differ{example}")
        outcomes.append(not wrong)
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
