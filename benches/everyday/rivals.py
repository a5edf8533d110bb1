"""The fastest peer for each everyday pipeline.

Each function prepares, and gives the work to time. That gives its number of rows.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Work = Callable[[], int]


def imagenet(data: Path) -> Work:
    from nvidia.dali import Pipeline, fn, types

    files = sorted(map(str, data.glob("jpeg/*")))
    with Pipeline(batch_size=64, num_threads=os.cpu_count(), device_id=None) as pipeline:
        jpeg, _ = fn.readers.file(files=files, random_shuffle=True)
        x = fn.resize(fn.decoders.image_random_crop(jpeg, device="cpu"), size=[224, 224], antialias=True)
        mean, std = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
        pipeline.set_outputs(
            fn.crop_mirror_normalize(x, dtype=types.FLOAT, mean=mean, std=std, mirror=fn.random.coin_flip())
        )
    pipeline.build()
    return lambda: sum(len(pipeline.run()[0]) for _ in range(len(files) // 64))


def loader(paths: list[Path], example: Callable[[Path], Any], size: int, collate: Callable[..., Any]) -> Work:
    """PyTorch's `DataLoader`, with a worker for each core."""
    from torch.utils.data import DataLoader

    def batch(chosen: list[Path]) -> Any:
        return collate([example(path) for path in chosen])

    return lambda: sum(map(len, DataLoader(paths, size, num_workers=os.cpu_count(), collate_fn=batch)))


def rand_augment(data: Path) -> Work:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.RandAugment(), v2.ToDtype(torch.float32, True)]
    recipe = v2.Compose([*steps, v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), v2.RandomErasing(0.25)])
    return loader(sorted(data.glob("jpeg/*")), lambda path: recipe(decode_image(path, "RGB")), 64, torch.stack)


def speech_by_torchaudio(data: Path) -> Work:
    import soundfile
    import torch
    import torchaudio

    mel = torchaudio.transforms.MelSpectrogram(n_mels=80, hop_length=160)

    def features(path: Path) -> Any:
        return (mel(torch.from_numpy(soundfile.read(path, dtype="float32")[0])) + 1e-6).log().T

    return loader(sorted(data.glob("flac/*")), features, 32, lambda rows: torch.nn.utils.rnn.pad_sequence(rows, True))


def speech_by_dali(data: Path) -> Work:
    from nvidia.dali import Pipeline, fn, math, types

    files = sorted(map(str, data.glob("flac/*")))
    with Pipeline(batch_size=32, num_threads=os.cpu_count(), device_id=None) as pipeline:
        sound, _ = fn.decoders.audio(fn.readers.file(files=files)[0], dtype=types.FLOAT, downmix=True)
        powers = fn.spectrogram(sound, nfft=400, window_length=400, window_step=160)
        mel = fn.mel_filter_bank(powers, nfilter=80, sample_rate=16_000, mel_formula="htk", normalize=False)
        pipeline.set_outputs(fn.pad(math.log(mel + 1e-6)))
    pipeline.build()
    return lambda: sum(len(pipeline.run()[0]) for _ in range(len(files) // 32))


def pretrain(data: Path) -> Work:
    from transformers import PreTrainedTokenizerFast
    from zephon import Pipeline
    from zephon.io import Dataset
    from zephon.work import StaticMixtureWorkSource

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(data / "tokenizer.json"))

    def work() -> int:
        corpus = Dataset.from_path("corpus", str(data / "corpus"))
        source = StaticMixtureWorkSource([corpus], {"corpus": 1.0}, chunk_size=64, shuffle_within_shard=True)
        tokens = Pipeline(source).tokenize(tokenizer, field="text", special_tokens="none", add_attention_mask=False)
        return sum(8 for _ in tokens.pack_flat(2048, algorithm="wrap").batch(8))

    return work


def chat(data: Path) -> Work:
    import datasets
    from transformers import AutoTokenizer
    from trl import pack_dataset

    tokenizer = AutoTokenizer.from_pretrained(data / "chat_model")
    datasets.disable_caching()
    datasets.disable_progress_bars()
    chats = datasets.load_dataset("json", data_files=str(data / "chats.jsonl"), split="train")

    def tokenized(batch: dict[str, Any]) -> dict[str, Any]:
        return {"input_ids": tokenizer.apply_chat_template(batch["messages"])["input_ids"]}

    def work() -> int:
        ids = chats.map(tokenized, batched=True, num_proc=os.cpu_count(), remove_columns="messages")
        return len(pack_dataset(ids, 2048, strategy="bfd"))

    return work


def parquet(data: Path) -> Work:
    columns = [pl.col(f"n{i}").log1p() for i in range(1, 12, 2)]
    return lambda: len(pl.scan_parquet(data / "table.parquet").select(columns).collect().to_numpy(order="c"))


def parquet_all(data: Path) -> Work:
    length = pl.concat_str("c0", "c1", "c2", "c3").str.len_bytes()
    return lambda: len(pl.read_parquet(data / "table.parquet").with_columns(c3=length))


def parquet_filtered(data: Path) -> Work:
    rows = pl.scan_parquet(data / "table.parquet").filter(pl.col("y") == 1, pl.col("n0") > 80)
    return lambda: len(rows.select("n1", "n2", "n3").collect().to_numpy(order="c"))


def gzip(data: Path) -> Work:
    return lambda: len(pl.scan_ndjson(data / "events/*.gz").select("n0", "n1", "n2").collect().to_numpy())


def convert(data: Path) -> Work:
    def work() -> int:
        pl.scan_csv(data / "table.csv").sink_parquet(data / "out.parquet", compression="snappy")
        return int(pl.scan_parquet(data / "out.parquet").select(pl.len()).collect().item())

    return work


def dlrm(data: Path) -> Work:
    counts, categories = pl.col([f"i{i}" for i in range(13)]).log1p(), [f"c{i}" for i in range(26)]

    def work() -> int:
        clicks = pl.read_parquet(data / "clicks.parquet").lazy()
        common = (
            clicks.group_by(name).len().filter(pl.col("len") >= 2).top_k(100_000, by="len") for name in categories
        )
        # Of the ways to look a word up, a cast to an enum is the quickest.
        ids = [
            (pl.col(name).cast(pl.Enum(words[name]), strict=False).to_physical().cast(pl.Int64) + 1).fill_null(0)
            for name, words in zip(categories, pl.collect_all(common), strict=True)
        ]
        dense = ((counts - counts.mean()) / counts.std(0)).fill_null(0)
        tables = pl.collect_all([clicks.select(part) for part in ("label", dense, ids)])
        return min(len(table.to_numpy(order="c")) for table in tables)

    return work


def arithmetic(data: Path) -> Work:
    import numba

    def formula(x: Any) -> Any:
        out = np.empty_like(x)
        for i in numba.prange(len(x)):
            for j in range(x.shape[1]):
                z = min(max((x[i, j] - np.float32(0.3)) * np.float32(1.7), np.float32(-2)), np.float32(2))
                out[i, j] = (z * z + np.float32(0.5) * z if z > 0 else np.float32(0.1) * z) - abs(x[i, j])
        return out

    kernel = numba.njit("f4[:, ::1](Array(f4, 2, 'C', True))", parallel=True)(formula)

    def work() -> int:
        x = np.asarray(np.load(data / "points.npy", mmap_mode="r"))
        return sum(len(kernel(x[start : start + 512])) for start in range(0, len(x), 512))

    return work


def smoothing(data: Path) -> Work:
    from scipy.signal import lfilter

    def work() -> int:
        x = np.load(data / "signal.npy")
        return len(x - lfilter(np.array([0.1], "f4"), np.array([1, -0.9], "f4"), x, axis=0))

    return work


def forecast(data: Path) -> Work:
    def work() -> int:
        windows = np.lib.stride_tricks.sliding_window_view(np.load(data / "signal.npy"), 25, axis=0).transpose(0, 2, 1)
        batches = (windows[start : start + 256] for start in range(0, len(windows), 256))
        return sum(len((batch[:, :-1].copy(), batch[:, -1].copy())[1]) for batch in batches)

    return work


RIVALS: dict[str, tuple[str, Callable[[Path], Work]]] = {
    "imagenet": ("DALI", imagenet),
    "rand_augment": ("torchvision", rand_augment),
    "speech": ("torchaudio", speech_by_torchaudio),
    "speech:dali": ("DALI", speech_by_dali),
    "pretrain": ("Zephon", pretrain),
    "chat": ("datasets and TRL", chat),
    "parquet": ("polars", parquet),
    "parquet_all": ("polars", parquet_all),
    "parquet_filtered": ("polars", parquet_filtered),
    "gzip": ("polars", gzip),
    "convert": ("polars", convert),
    "dlrm": ("polars", dlrm),
    "arithmetic": ("numba", arithmetic),
    "smoothing": ("SciPy", smoothing),
    "forecast": ("NumPy", forecast),
}
