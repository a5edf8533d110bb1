"""`Loader` in a loop of the user's own, with its ranks side by side in one process."""

import collections
import itertools
import json
import pickle

import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfpipe.torch
from tfpipe.torch import Dataset, Loader

SHUFFLED = "from_range(23) |> shuffle"
UNSIZED = "from_range(23) |> filter(x => true) |> shuffle(8)"


def listed(batches):
    return [batch.tolist() for batch in batches]


def loaders(code, ranks, *arguments, **options):
    dataset = tfpipe.eval(code)
    return [Loader(dataset, *arguments, seed=0, rank=rank, world_size=ranks, **options) for rank in range(ranks)]


def stored(state):
    return json.loads(json.dumps(state))


def test_it_gives_the_batches_of_each_epoch_in_turn():
    dataset = tfpipe.eval(f"{SHUFFLED} |> batch(4)")
    loader = Loader(dataset)
    for epoch in range(3):
        assert loader.epoch == epoch
        assert listed(loader) == listed(dataset.iter(epoch=epoch))
    loader.set_epoch(7)
    assert listed(loader) == listed(loader) == listed(dataset.iter(epoch=7))
    assert len(loader) == 6


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_its_own_batches_hold_each_row_once_in_equal_steps(ranks, size):
    for rows in range(2 * ranks, 4 * ranks * size):
        group = loaders(f"from_range({rows}) |> shuffle", ranks, size)
        batches = [listed(loader) for loader in group]
        assert sorted(row for steps in batches for batch in steps for row in batch) == list(range(rows))
        assert {len(steps) for steps in batches} == {len(loader) for loader in group} == {-(-rows // (ranks * size))}
        assert all(0 < len(batch) <= size for steps in batches for batch in steps)


def test_a_step_that_only_a_repeat_can_fill_is_marked():
    _, second = loaders("from_range(3)", 2, 1)
    assert [(batch.tolist(), second.is_repeat) for batch in second] == [([1], False), ([0], True)]


def test_drop_last_gives_only_whole_batches_and_no_repeat():
    group = loaders("from_range(15)", 2, 4, drop_last=True)
    assert [listed(loader) for loader in group] == [[[0, 2, 4, 6]], [[1, 3, 5, 7]]]
    assert [len(loader) for loader in group] == [1, 1]


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(("stages", "size"), [("|> batch(3)", None), ("", 2), ("", 11)])
@pytest.mark.parametrize("code", [SHUFFLED, UNSIZED])
def test_the_first_ranks_state_resumes_all_at_every_step(code, stages, size, device):
    def make():
        return loaders(f"{code} {stages}", 2, size, device=device)

    def train(group, states):
        seen = []
        for loader in group:
            seen.append([])
            for epoch in range(loader.epoch, 2):
                loader.set_epoch(epoch)
                for batch in loader:
                    seen[-1].append(batch.tolist())
                    states += [(len(seen[0]), stored(loader.state_dict()))] * (loader is group[0])
                states += [(len(seen[0]), stored(loader.state_dict()))] * (loader is group[0])
        return seen

    states = [(0, make()[0].state_dict())]
    whole = train(make(), states)
    for steps, state in states:
        group = make()
        for loader in group:
            loader.load_state_dict(state)
        assert group[0].state_dict() == state
        assert train(group, []) == [seen[steps:] for seen in whole]


def test_it_resumes_on_other_ranks_with_another_batch_size():
    before = loaders(SHUFFLED, 2, 4)
    rows = [row for loader in before for row in next(iter(loader)).tolist()]
    for loader in loaders(SHUFFLED, 3, 2):
        loader.load_state_dict(before[0].state_dict())
        rows += sum(listed(loader), [])
    assert sorted(rows) == list(range(23))


def test_a_state_brings_its_seed_to_the_later_epochs():
    first, resumed = (Loader(tfpipe.eval(SHUFFLED), 4) for _ in range(2))
    listed(first)
    resumed.load_state_dict(first.state_dict())
    assert resumed.epoch == 1
    assert [listed(resumed), listed(resumed)] == [listed(first), listed(first)]


@pytest.mark.parametrize(("stages", "size"), [("|> batch(2)", None), ("", 4)])
def test_a_skip_counts_steps(stages, size):
    def make():
        return loaders(f"from_range(25) |> shuffle {stages}", 2, size)[1]

    whole = listed(make())
    for skip in range(len(whole) + 2):
        loader = make()
        loader.load_state_dict(loader.state_dict(), skip=skip)
        assert listed(loader) == whole[skip:]


def test_a_change_must_be_named():
    first, resumed = (Loader(tfpipe.eval(f"from_range(9) |> batch({size})")) for size in (2, 3))
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    with pytest.raises(tfpipe.Error, match="cannot resume"):
        listed(resumed)
    resumed.load_state_dict(first.state_dict(), changed="batch_size")
    assert listed(resumed) == [[2, 3, 4], [5, 6, 7], [8]]
    assert listed(resumed) == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_a_loop_that_would_start_again_after_a_resume_is_refused():
    loader = Loader(tfpipe.eval(SHUFFLED), 4)
    loader.set_epoch(3)
    loader.load_state_dict(loader.state_dict())
    loader.set_epoch(0)
    with pytest.raises(tfpipe.Error, match=r"range\(loader.epoch"):
        listed(loader)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_peek_changes_neither_the_epoch_of_a_rank_nor_its_state(device):
    plain, peeking = (loaders(SHUFFLED, 2, 3, device=device)[0] for _ in range(2))
    next(iter(peeking))
    whole = listed(plain)
    batches = iter(peeking)
    assert listed(itertools.islice(batches, 2)) == whole[:2]
    state = peeking.state_dict()
    peeking.set_epoch(0)
    next(iter(peeking))
    assert peeking.state_dict() == state

    plain.load_state_dict(state)
    next(iter(plain))
    assert listed(plain) == whole[2:]


def test_ranks_ask_for_the_epoch_after_a_pass_that_was_left():
    loader = loaders(SHUFFLED, 2, 2)[0]
    listed(itertools.islice(loader, len(loader)))
    listed(itertools.islice(loader, 3))
    with pytest.raises(tfpipe.Error, match="set_epoch"):
        listed(loader)
    loader.set_epoch(2)
    assert len(listed(loader)) == 6


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_an_error_comes_after_the_steps_before_it(size, device):
    loader = Loader(tfpipe.eval("from_range(9) |> map(n => range(5)[n])"), size, device=device)
    seen = []
    with pytest.raises(tfpipe.Error):
        seen.extend(batch.tolist() for batch in loader)
    assert seen == ([[0, 1], [2, 3]] if size else [0, 1, 2, 3, 4])
    assert loader.state_dict()["position"] == (4 if size else 5)


def test_records_are_those_of_the_last_batch(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{n}\n" for n in range(5)))
    for stages, size in (("|> batch(2)", None), ("", 2)):
        dataset = tfpipe.eval(f"read_lines(path) |> map(strings.to_number) {stages}", path=str(tmp_path / "a.txt"))
        loader = Loader(dataset, size)
        assert loader.records() == []
        lines = [[record.split(", ")[-1] for record in loader.records()] for _ in loader]
        assert lines == [["line 1", "line 2"], ["line 3", "line 4"], ["line 5"]]


def test_what_a_collator_gives_reaches_the_device():
    pair = collections.namedtuple("pair", "first rest")

    def collate(rows):
        return collections.UserDict(pair=pair(rows[0], rows[1:]), name="a")

    batch = next(iter(Loader(tfpipe.eval("from_range(4)"), 2, collate_fn=collate, device="meta")))
    assert (type(batch), batch["name"]) == (collections.UserDict, "a")
    assert batch["pair"].first.device.type == batch["pair"].rest[0].device.type == "meta"


def test_it_pickles_with_the_state_that_it_has_loaded():
    loader = Loader(tfpipe.eval(SHUFFLED), 4)
    batches = iter(loader)
    next(batches)
    loader.load_state_dict(loader.state_dict())
    assert listed(pickle.loads(pickle.dumps(loader))) == listed(batches)


def test_it_takes_over_the_state_that_a_stateful_loader_cannot_go_on_from():
    def make():
        data = Dataset(tfpipe.eval(SHUFFLED), seed=0)
        return data, StatefulDataLoader(data, batch_size=4)

    _, first = make()
    listed(itertools.islice(first, 6))
    data, resumed = make()
    resumed.load_state_dict(first.state_dict())
    data.set_epoch(1)
    with pytest.raises(tfpipe.Error, match="use `tfpipe.torch.Loader`"):
        listed(resumed)
    loader = Loader(tfpipe.eval(SHUFFLED), 4, seed=0)
    loader.load_state_dict(first.state_dict())
    loader.set_epoch(1)
    assert listed(loader) == listed(first)


def test_it_is_refused_inside_a_data_loader():
    class Around(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(loader)

    loader = Loader(tfpipe.eval("from_range(4)"))
    with pytest.raises(TypeError, match="in place of the `DataLoader`"):
        list(DataLoader(loader))
    with pytest.raises(tfpipe.Error, match="in place of the `DataLoader`"):
        list(DataLoader(Around(), num_workers=1))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "`batch_size` must be"),
        ({"drop_last": True}, ValueError, "needs a `batch_size`"),
        ({"group": object(), "rank": 0}, ValueError, "leave out `rank`"),
        ({"group": object()}, ValueError, "init_process_group"),
        ({"rank": 0, "world_size": 2}, tfpipe.Error, "seed"),
    ],
)
def test_a_mistake_in_the_options_shows_at_once(options, error, message):
    with pytest.raises(error, match=message):
        Loader(tfpipe.eval(SHUFFLED), **options)
