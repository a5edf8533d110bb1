"""Compare `tokenize` with Python's tokenizers 0.23, which transformers uses, for a model of each family.

It downloads the tokenizers, so it is no part of `cargo test`. A model that can't be fetched is named and skipped.

pip install 'tokenizers==0.23.*' huggingface_hub
python tests/tokenizers_parity.py target/release/tfp [MODEL...]
"""

import json
import random
import subprocess
import sys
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
    "tiiuae/falcon-7b",
]
WORDS = (
    "Hello world It's don't WE'LL 12345 3.14 $19.99 2024-02-29 1,000,000 ١٢٣ ½ ²³ naïve café Ångström Straße İstanbul "
    "ﬁne e\u0301 猫が好き 你好世界 ｆｕｌｌ 한국어 Привет ΟΔΟΣ مرحبا हिन्दी ไทย 🙂 👩‍👩‍👧 🇳🇴 ▁ "
    "<|endoftext|> <|im_start|> [MASK] [SEP] <mask> </s>"
)
PIECES = [*WORDS.split(), " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u200b", "\0", ",", "...", "x" * 120]


def sample_texts():
    rng = random.Random(0)
    mixed = ["".join(rng.choices(PIECES, k=rng.randrange(30))) for _ in range(3000)]
    root = Path(__file__).parents[1]
    sources = [*sorted(root.glob("python/tfpipe/*.py")), *sorted(root.glob("src/engine/*.rs"))]
    return mixed + [block for source in sources for block in source.read_text().split("\n\n")]


def differing(tfp, path, texts):
    """The texts whose ids differ, with special tokens or without."""
    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    found = set()
    for special in (True, False):
        code = f'param file; read_jsonl("-") |> map(r => tokenize(r.text, file, {str(special).lower()}))'
        command = [tfp, "-e", code, "--set", f"file={path}", "--format", "json"]
        output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
        for text, line in zip(texts, output.splitlines(), strict=True):
            if json.loads(line) != tokenizer.encode(text, add_special_tokens=special).ids:
                found.add(text)
    return found


def main(tfp, *models):
    texts = sample_texts()
    outcomes = []
    for model in models or MODELS:
        try:
            path = hf_hub_download(model, "tokenizer.json")
        except OSError as error:
            print(f"{model}: skipped, since it can't be fetched ({type(error).__name__})")
            continue
        wrong = differing(tfp, path, texts)
        example = f", such as {min(wrong, key=len)!r}" if wrong else ""
        print(f"{model}: {len(wrong)} of {len(texts)} texts differ{example}")
        outcomes.append(not wrong)
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
