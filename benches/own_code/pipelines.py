"""Python code as people have it, under PyTorch's `DataLoader` and under tfpipe. Each function gives a loader."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import tfpipe
import tfpipe.torch

MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]
GEOMETRY = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
COLOURS = [transforms.ColorJitter(0.4, 0.4, 0.4), transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
NUMBERS = 20_000
CORES = len(os.sched_getaffinity(0))

CROP = """
fn crop(path) {
  let x = io.read_file(path) |> io.decode_image(channels=3)
  x |> image.random_resized_crop([224, 224]) |> image.random_flip_left_right
}
let photos = read_class_folders(folder, list_classes(folder))
"""


def photos(folder: Path) -> Any:
    return datasets.ImageFolder(folder, transforms.Compose(GEOMETRY + COLOURS))


def photos_before(folder: Path) -> Any:
    return DataLoader(photos(folder), 64, shuffle=True, num_workers=CORES, persistent_workers=True)


def whole_dataset(folder: Path) -> Any:
    ds = tfpipe.eval("from_slices(photos) |> shuffle |> batch(64)", photos=tfpipe.in_processes(photos(folder)))
    return tfpipe.torch.Loader(ds, seed=0)


def colours_in_python(folder: Path) -> Any:
    script = CROP + "photos |> shuffle |> map(r => (colours(crop(r.path)), r.label)) |> batch(64)"
    colours = transforms.Compose([transforms.ToPILImage(), *COLOURS])
    return tfpipe.torch.Loader(tfpipe.eval(script, folder=folder, colours=tfpipe.in_processes(colours)), seed=0)


def all_in_script(folder: Path) -> Any:
    script = f"""{CROP}
    fn colours(x) {{ transpose((image.color_jitter(x, 0.4, 0.4, 0.4) / 255.0 - {MEAN}) / {DEVIATION}, [2, 0, 1]) }}
    photos |> shuffle |> map(r => (colours(crop(r.path)), r.label)) |> batch(64)
    """
    return tfpipe.torch.Loader(tfpipe.eval(script, folder=folder), seed=0)


def collatz_steps(number: int) -> int:
    """It holds the GIL for some tens of microseconds."""
    number = int(number) * 7919 + 2**200
    steps = 0
    while number > 1:
        number = number * 3 + 1 if number % 2 else number // 2
        steps += 1
    return steps


def function_before(_: Path) -> Any:
    def collate(numbers: list[int]) -> Any:
        return torch.from_numpy(np.array([collatz_steps(number) for number in numbers]))

    return DataLoader(range(NUMBERS), 64, num_workers=CORES, persistent_workers=True, collate_fn=collate)


def function(_: Path) -> Any:
    ds = tfpipe.eval("from_range(n) |> map(f) |> batch(64)", n=NUMBERS, f=tfpipe.in_processes(collatz_steps))
    return tfpipe.torch.Loader(ds)


Maker = Callable[[Path], Any]

# Each pipeline of tfpipe's, and the `DataLoader` that it replaces.
PEERS: dict[Maker, Maker] = {
    whole_dataset: photos_before,
    colours_in_python: photos_before,
    all_in_script: photos_before,
    function: function_before,
}
