"""The data of the everyday pipelines."""

import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from huggingface_hub import hf_hub_download

from make_data import images

ROWS = 3_000_000
SHARDS = 8
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfp-bench/everyday-1"


def corpus(out: Path) -> None:
    """The start of each module of Python's standard library, twice over."""
    modules = sorted(path for path in Path(os.__file__).parent.rglob("*.py") if "site-packages" not in path.parts)
    texts = [text for path in modules if (text := path.read_text(errors="replace")[:8000])] * 2
    for shard in range(SHARDS):
        lines = (json.dumps({"text": text}) + "\n" for text in texts[shard::SHARDS])
        (out / f"corpus/{shard}.jsonl").write_text("".join(lines))
    shutil.copy(hf_hub_download("openai-community/gpt2", "tokenizer.json"), out / "tokenizer.json")


def chats(rng: np.random.Generator, out: Path) -> None:
    """One to three exchanges each, with lengths spread as those of public chat sets are."""
    text = "".join(json.loads(line)["text"] for line in (out / "corpus/0.jsonl").read_text().splitlines())

    def message(role: str, usual_length: int) -> dict[str, str]:
        start = rng.integers(len(text))
        return {"role": role, "content": text[start : start + 1 + int(usual_length * rng.lognormal(0, 0.7))]}

    turns = [[("user", 120), ("assistant", 450)] * count for count in rng.integers(1, 4, 20_000)]
    lines = (json.dumps({"messages": [message(*turn) for turn in chat]}) + "\n" for chat in turns)
    (out / "chats.jsonl").write_text("".join(lines))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), out / "chat_model" / name)


def sounds(rng: np.random.Generator, out: Path) -> None:
    """Swelling tones over noise, of 4 to 16 seconds at 16 kHz. They shrink to about half, as read speech does."""
    for number in range(640):
        time = np.arange(rng.integers(64_000, 256_000)) / 16_000
        voice = np.sin(time * rng.uniform(600, 1500) + 20 * np.sin(3 * time)) * np.sin(7 * time) ** 2
        soundfile.write(out / f"flac/{number}.flac", 0.2 * voice + 0.002 * rng.standard_normal(len(time)), 16_000)


def tables(rng: np.random.Generator, out: Path) -> None:
    numbers = {f"n{i}": rng.exponential(50, ROWS).astype("f4") for i in range(20)}
    categories = {f"c{i}": pl.Series(rng.zipf(1.3, ROWS) % 50_000).cast(str) for i in range(4)}
    table = pl.DataFrame({**numbers, **categories, "y": rng.integers(2, size=ROWS)})
    table.write_parquet(out / "table.parquet", row_group_size=131_072)
    table.head(600_000).write_csv(out / "table.csv")
    for shard in range(SHARDS):
        events = table.slice(shard * 100_000, 100_000).select("n0", "n1", "n2", "c0", "c1", "y")
        (out / f"events/{shard}.jsonl.gz").write_bytes(gzip.compress(events.write_ndjson().encode(), 6))


def clicks(rng: np.random.Generator, out: Path) -> None:
    """Like Criteo's: counts with gaps, and hashed categories of which there are from a few to a million."""
    rows = ROWS * 2 // 3
    counts = {f"i{i}": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(2, 2, rows) // 1) for i in range(13)}
    sizes = np.geomspace(4, 1e6, 26).astype(int)
    words = pl.Series([f"{word:08x}" for word in rng.permutation(2**24)[: sizes[-1]] * 251])
    categories = {f"c{i}": words.gather(rng.zipf(1.15, rows) % size) for i, size in enumerate(sizes)}
    table = pl.DataFrame({"label": rng.integers(2, size=rows), **counts, **categories}, nan_to_null=True)
    table.cast({pl.Float64: pl.Float32}).write_parquet(out / "clicks.parquet", row_group_size=131_072)


def make(out: Path) -> None:
    rng = np.random.default_rng(7)
    for folder in ("jpeg", "corpus", "events", "chat_model", "flac"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    images(rng, 1.024, out / "jpeg")
    corpus(out)
    chats(rng, out)
    sounds(rng, out)
    tables(rng, out)
    np.save(out / "signal.npy", rng.standard_normal((500_000, 4), np.float32))
    np.save(out / "points.npy", rng.standard_normal((500_000, 64), np.float32))
    clicks(rng, out)


def ready() -> Path:
    """The folder of the data, which is made the first time."""
    if not (FOLDER / "complete").exists():
        make(FOLDER)
        (FOLDER / "complete").touch()
    return FOLDER
