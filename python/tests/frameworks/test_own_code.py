"""Data sets and transforms of other libraries, as parameters of a script."""

import json
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms
from torchvision.transforms import v2

import tfpipe
import tfpipe.torch

# albumentations asks PyPI for a newer version as it is imported.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

pytestmark = pytest.mark.filterwarnings("error::tfpipe.ScriptWarning")
WAYS = {"here": lambda code: code, "in processes": lambda code: tfpipe.in_processes(code, workers=2)}


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        (parent := tmp_path / "train" / f"class{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(40, 30 + number, 3), dtype=np.uint8)).save(parent / f"{number}.jpg")
    return tmp_path / "train"


def first_version():
    return transforms.Compose([transforms.RandomResizedCrop(8), transforms.ColorJitter(0.4), transforms.ToTensor()])


def second_version():
    return v2.Compose([v2.ToImage(), v2.RandomResizedCrop(8), v2.RandAugment(), v2.ToDtype(torch.float32, scale=True)])


class Albumented:
    def __init__(self):
        import albumentations as A

        self.steps = A.Compose([A.RandomResizedCrop((8, 8)), A.OneOf([A.GaussNoise(), A.Affine()]), A.ColorJitter()])

    def __call__(self, image):
        return self.steps(image=np.asarray(image))["image"]


def listed(batches):
    return [(images.tolist(), labels.tolist()) for images, labels in batches]


@pytest.mark.parametrize("transform", [first_version, second_version, Albumented])
def test_random_transforms_follow_the_seed_in_any_process(folder, transform):
    def dataset(way):
        photos = way(datasets.ImageFolder(folder, transform()))
        return tfpipe.eval("from_slices(photos) |> shuffle |> batch(4)", photos=photos)

    torch.manual_seed(5)
    before = torch.get_rng_state()
    expected = listed(dataset(WAYS["here"]).iter(seed=1))
    assert torch.equal(torch.get_rng_state(), before)
    assert len({json.dumps(image) for images, _ in expected for image in images}) == 24
    for way in WAYS.values():
        ds = dataset(way)
        assert listed(ds.iter(seed=1, epoch=0, rank=1, world_size=2)) == expected[1::2]
        assert listed(ds.iter(seed=1, epoch=1)) != expected
        assert listed(DataLoader(tfpipe.torch.Dataset(ds, seed=1), batch_size=None, num_workers=2)) == expected

        batches = ds.iter(seed=1, epoch=0)
        head = listed([next(batches), next(batches)])
        resumed = dataset(way).iter()
        resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
        assert head + listed(resumed) == expected


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_batches_are_those_of_a_data_loader(folder, way):
    photos = datasets.ImageFolder(folder, transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()]))
    pairs = TensorDataset(torch.arange(40.0).reshape(20, 2), torch.arange(20))
    for data in (photos, pairs, Subset(pairs, [7, 3, 5, 1, 9, 0]), photos + photos):
        ds = tfpipe.eval("from_slices(data) |> batch(5)", data=way(data))
        for own, theirs in zip(tfpipe.torch.Loader(ds), DataLoader(data, 5), strict=True):
            torch.testing.assert_close(list(own), theirs, rtol=0, atol=0)


def test_a_state_notices_another_transform_and_other_files(folder):
    def start(size):
        photos = datasets.ImageFolder(folder, transforms.Compose([transforms.RandomCrop(size), transforms.ToTensor()]))
        return tfpipe.eval("from_slices(photos) |> batch(4)", photos=photos).iter(seed=0)

    next(batches := start(8))
    with pytest.raises(tfpipe.Error, match=r"`photos\.transform"):
        start(9).load_state_dict(batches.state_dict())
    (folder / "class0/0.jpg").rename(folder / "class1/0.jpg")
    with pytest.raises(tfpipe.Error, match=r"`photos\.(imgs|samples)"):
        start(8).load_state_dict(batches.state_dict())


def test_a_hugging_face_data_set_gives_its_own_rows():
    import datasets as hugging_face

    texts = [f"{number:05}" * 400 for number in range(10_000)]
    large = hugging_face.Dataset.from_dict({"n": range(10_000), "text": texts}).shuffle(seed=0)
    noisy = large.with_transform(lambda rows: {"n": rows["n"], "noise": [random.random() for _ in rows["n"]]})
    for data, role in [(large, "columns"), (noisy, "items")]:
        ds = tfpipe.eval("from_slices(data) |> take(50)", data=data)
        assert [code.role for code in ds._run.codes.values()] == [role]
        rows = list(ds.iter(seed=0, epoch=0, to="python"))
        assert [row["n"] for row in rows] == large[:50]["n"]
        assert rows == list(ds.iter(seed=0, epoch=0, to="python"))


def test_a_query_is_read_as_it_comes():
    import duckdb

    endless = duckdb.sql("select range as n from range(1_000_000_000_000)")
    assert [row["n"] for row in tfpipe.eval("from_slices(rows) |> take(3)", rows=endless)] == [0, 1, 2]


def kept_at_random(path):
    """A job: the rows that this rank gets through a random filter, with an all-reduce at each step."""
    torch.distributed.init_process_group("gloo")
    ds = tfpipe.eval(
        "read_lines(path) |> shuffle(9) |> filter(f) |> batch(4)", path=path, f=lambda _: torch.rand(()) < 0.5
    )
    steps = []
    for batch in tfpipe.torch.Loader(ds, seed=0):
        torch.distributed.all_reduce(torch.rand(1))
        steps.append(list(batch))
    return steps


def test_ranks_agree_on_a_random_filter(job, tmp_path):
    (tmp_path / "rows.txt").write_text("".join(f"{number}\n" for number in range(3000)))
    ranks = job("test_own_code.kept_at_random", 3, path=str(tmp_path / "rows.txt"))
    rows = [row for steps in ranks for step in steps for row in step]
    assert len({len(steps) for steps in ranks}) == 1
    assert 1300 < len(set(rows)) == len(rows) < 1700
    assert "warning" not in (tmp_path / "log").read_text().lower()


def test_each_step_of_the_manual_gives_the_same_kind_of_batch(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    page = (Path(__file__).parents[3] / "docs/keeping-python.md").read_text()
    blocks = re.findall(r"(?ms)^```py\n(.*?)^```", page)
    assert len(blocks) == 4
    names = {"os": os, "DataLoader": DataLoader}
    for code in blocks:
        exec(code, names)
        [(images, labels)] = tfpipe.torch.Loader(names["ds"], seed=0) if "ds" in names else names["loader"]
        assert (images.shape, images.dtype) == ((24, 3, 224, 224), torch.float32)
        assert sorted(labels.tolist()) == [0] * 8 + [1] * 8 + [2] * 8
        assert abs(images.mean() - 0.2) < 0.3
