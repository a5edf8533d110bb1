"""Compare `tokenize` with Python's tokenizers. It downloads two tokenizers, so it is no part of `cargo test`.

pip install tokenizers huggingface_hub
python tests/tokenizers_parity.py target/release/tfp
"""

import json
import random
import subprocess
import sys

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODELS = ["openai-community/gpt2", "google-bert/bert-base-uncased"]
WORDS = (
    "Hello world It's don't WE'LL 12345 3.14 naïve café Ångström Straße İstanbul ﬁne e\u0301 "
    "猫が好き 你好世界 한국어 Привет مرحبا हिन्दी 🙂 👩‍👩‍👧 🇳🇴 <|endoftext|> [MASK] [SEP]"
)
PIECES = [*WORDS.split(), " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u200b", "\0", ",", "...", "x" * 120]


def main(tfp):
    rng = random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randrange(30))) for _ in range(3000)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    for model in MODELS:
        path = hf_hub_download(model, "tokenizer.json")
        for special in (True, False):
            code = f'param file; read_jsonl("-") |> map(r => tokenize(r.text, file, {str(special).lower()}))'
            command = [tfp, "-e", code, "--set", f"file={path}", "--format", "json"]
            output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
            tokenizer = Tokenizer.from_file(path).compile()
            for text, line in zip(texts, output.splitlines(), strict=True):
                assert json.loads(line) == tokenizer.encode(text, add_special_tokens=special).ids, (model, text)
        print(f"{model}: the same ids for {len(texts)} texts")


if __name__ == "__main__":
    main(*sys.argv[1:])
