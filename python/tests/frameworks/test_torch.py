import json
import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfpipe.torch

CODE = "from_range(23) |> shuffle |> batch(2)"


def listed(batches):
    return [batch.tolist() for batch in batches]


def test_tensors_of_every_kind():
    code = '(cast([1.5], bfloat16), sparse.tensor([[2], [0]], [5, 7], [3]), ragged.constant([[1], []]), "a")'
    dense, sparse, ragged, text = next(tfpipe.eval(f"from_tensors({code})").iter(to="torch"))
    assert (dense.tolist(), sparse.to_dense().tolist(), ragged.to_list(), text) == ([1.5], [7, 0, 5], [[1], []], "a")
    assert isinstance(ragged.row_splits, torch.Tensor)


@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (2, "spawn")])
def test_workers_change_nothing(workers, start):
    ds = tfpipe.eval(CODE)
    data = tfpipe.torch.Dataset(ds)
    loader = DataLoader(
        data, batch_size=None, num_workers=workers, multiprocessing_context=start, persistent_workers=workers > 0
    )
    for epoch in range(2):
        data.set_epoch(epoch)
        assert listed(loader) == listed(ds.iter(epoch=epoch))
    if workers:
        with pytest.raises(RuntimeError, match="num_workers=0"):
            data.state_dict()


def test_ranks_and_workers_together():
    ds = tfpipe.eval(CODE)
    for rank in range(5):
        data = tfpipe.torch.Dataset(ds, seed=1, rank=rank, world_size=5, remainder="pad")
        batches = listed(DataLoader(data, batch_size=None, num_workers=2))
        assert batches == listed(ds.iter(seed=1, rank=rank, world_size=5, remainder="pad"))
        assert len(batches) == len(data)


def test_it_pickles_and_resumes():
    data = tfpipe.torch.Dataset(tfpipe.eval(CODE))
    data.set_epoch(3)
    whole, batches = listed(data), iter(data)
    next(batches)
    assert listed(pickle.loads(pickle.dumps(data))) == whole
    other = tfpipe.torch.Dataset(tfpipe.eval(CODE))
    other.load_state_dict(data.state_dict())
    other.set_epoch(3)
    assert (listed(other), listed(other)) == (whole[1:], whole)


def test_workers_resume_once_from_the_state_of_a_loop_without_them():
    data = tfpipe.torch.Dataset(ds := tfpipe.eval(CODE))
    listed(data)
    next(iter(data))
    data.load_state_dict(data.state_dict())
    loader = DataLoader(pickle.loads(pickle.dumps(data)), batch_size=None, num_workers=2)
    assert (listed(loader), listed(loader)) == (listed(ds.iter(epoch=1))[1:], listed(ds.iter(epoch=2)))


WORKERS = [
    {},
    {"num_workers": 2},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 2, "multiprocessing_context": "spawn"},
]


@pytest.mark.parametrize("workers", WORKERS)
def test_each_pass_is_the_next_epoch_and_has_the_stated_length(workers):
    ds = tfpipe.eval("from_range(14) |> shuffle")
    loader = DataLoader(tfpipe.torch.Dataset(ds), batch_size=4, drop_last=True, **workers)
    for epoch in range(2):
        torch.manual_seed(0)  # So the workers of both passes have the same seeds.
        order = listed(ds.iter(epoch=epoch))
        assert listed(loader) == [order[0:4], order[4:8], order[8:12]]
    assert len(loader) == 3


def test_a_rank_that_peeks_stays_in_step():
    ds = tfpipe.eval("from_range(40) |> shuffle")
    loaders = [DataLoader(tfpipe.torch.Dataset(ds, seed=0, rank=rank, world_size=2), batch_size=4) for rank in range(2)]
    next(iter(loaders[0]))
    epochs = [[sum(listed(loader), []) for loader in loaders] for _ in range(2)]
    assert epochs == [[listed(ds.iter(seed=0, epoch=epoch))[rank::2] for rank in range(2)] for epoch in range(2)]


@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_ask_for_the_epoch_when_in_doubt(workers):
    data = tfpipe.torch.Dataset(tfpipe.eval("from_range(40) |> shuffle"), seed=0, rank=0, world_size=2)
    loader = DataLoader(data, batch_size=4, num_workers=workers)
    list(zip(range(3), loader, strict=False))
    with pytest.raises(tfpipe.Error, match="set_epoch"):
        list(loader)
    data.set_epoch(1)
    assert len(list(loader)) == 5


@pytest.mark.parametrize(("rows", "drop_last", "repeats"), [(35, False, 0), (33, False, 1), (39, True, 1)])
def test_an_element_is_repeated_only_to_make_the_steps_equal(rows, drop_last, repeats):
    ds = tfpipe.eval(f"from_range({rows})")
    ranks = [tfpipe.torch.Dataset(ds, rank=rank, world_size=2, mark_repeats=True) for rank in range(2)]
    loaders = [DataLoader(data, batch_size=4, drop_last=drop_last, num_workers=2) for data in ranks]
    batches = [list(loader) for loader in loaders]
    assert [len(steps) for steps in batches] == [len(loader) for loader in loaders] == [5, 5]
    numbers, marks = (torch.cat([batch[part] for steps in batches for batch in steps]) for part in range(2))
    assert (sorted(numbers[~marks].tolist()), int(marks.sum())) == (list(range(rows)), repeats)


@pytest.mark.parametrize("workers", WORKERS[:3])
@pytest.mark.parametrize("names_epochs", [False, True])
@pytest.mark.parametrize("taken", [2, None])
def test_a_stateful_loader_goes_on_as_it_would_have(workers, names_epochs, taken):
    def make():
        data = tfpipe.torch.Dataset(tfpipe.eval("from_range(14) |> shuffle"))
        return data, StatefulDataLoader(data, batch_size=3, **workers)

    def passes(data, loader, epochs):
        return [(names_epochs and data.set_epoch(epoch)) or listed(loader) for epoch in epochs]

    data, loader = make()
    passes(data, loader, [0])
    if taken:
        names_epochs and data.set_epoch(1)
        batches = iter(loader)
        list(zip(range(taken), batches, strict=False))
    state = pickle.dumps(loader.state_dict())
    expected = [listed(batches), *passes(data, loader, [2])] if taken else passes(data, loader, [1, 2])
    data, loader = make()
    loader.load_state_dict(pickle.loads(state))
    assert passes(data, loader, [1, 2]) == expected


@pytest.mark.parametrize(
    "line", (Path(__file__).parents[3] / "tests/stored/v1/loader_states.jsonl").read_text().splitlines()
)
def test_loader_states_of_version_1_still_load(line):
    stored = json.loads(line)
    loader = StatefulDataLoader(tfpipe.torch.Dataset(tfpipe.eval(stored["code"]), seed=5), **stored["loader"])
    loader.load_state_dict(stored["state"])
    assert listed(loader) == stored["rest"]


def test_workers_share_the_cores(monkeypatch):
    class Threads(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield tfpipe._threads.default_threads()

    monkeypatch.setattr("tfpipe._native.cores", lambda: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert list(DataLoader(Threads(), batch_size=None, num_workers=2)) == [4, 4]


def test_a_device_is_one_batch_ahead_and_its_state_is_not():
    dataset = tfpipe.eval('from_range(1, 8) |> map(n => {n, items: range(n), name: "a"}) |> ragged_batch(2)')
    on_device, plain = dataset.iter(epoch=0, to="torch", device="meta"), dataset.iter(epoch=0, to="torch")

    def rest(batches):
        # Two states of one place may hold different cursors, so their bytes can't be compared.
        resumed = dataset.iter()
        resumed.load_state_dict(batches.state_dict())
        return [batch["n"].tolist() for batch in resumed]

    for expected in plain:
        batch = next(on_device)
        assert batch["n"].device.type == batch["items"].row_splits.device.type == "meta"
        assert batch["items"].values.shape == expected["items"].to("meta").values.shape
        assert rest(on_device) == rest(plain)
    assert list(on_device) == []
    assert rest(on_device) == rest(plain)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("batch_size", [None, 3])
def test_a_skip_counts_the_steps_of_the_loader(workers, batch_size):
    ds = tfpipe.eval("from_range(60) |> shuffle")
    whole, first, resumed = (tfpipe.torch.Dataset(ds, seed=0, rank=1, world_size=2) for _ in range(3))
    expected = [step.tolist() for step in DataLoader(whole, batch_size=batch_size)]
    next(iter(DataLoader(first, batch_size=batch_size)))
    resumed.load_state_dict(first.state_dict(), skip=3)
    assert [step.tolist() for step in DataLoader(resumed, batch_size=batch_size, num_workers=workers)] == expected[4:]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_goes_on_with_another_batch_size(workers):
    first, resumed = (tfpipe.torch.Dataset(tfpipe.eval(f"from_range(9) |> batch({size})")) for size in (2, 3))
    next(iter(DataLoader(first, batch_size=None)))
    resumed.load_state_dict(first.state_dict(), changed="batch_size")
    loader = DataLoader(resumed, batch_size=None, num_workers=workers)
    assert [step.tolist() for step in loader] == [[2, 3, 4], [5, 6, 7], [8]]
    assert [step.tolist() for step in loader] == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_batches_on_a_device_go_on_with_another_size():
    first, resumed = (tfpipe.eval(f"from_range(9) |> batch({size})").iter(to="torch", device="cpu") for size in (2, 3))
    next(first)
    resumed.load_state_dict(first.state_dict(), changed="batch_size", skip=1)
    assert [batch.tolist() for batch in resumed] == [[5, 6, 7], [8]]
