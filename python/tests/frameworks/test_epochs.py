"""A wrapper that is made anew for each epoch goes on to the next one, and a peek is no epoch."""

import itertools

import pytest
from torch.utils.data import DataLoader

import tfpipe
from tfpipe.torch import Dataset, Loader

CODE = "from_range(80) |> shuffle |> batch(2)"

WRAPPERS = {
    "loader": Loader,
    "dataset": lambda dataset, **options: DataLoader(Dataset(dataset, **options), batch_size=None),
    "workers": lambda dataset, **options: DataLoader(Dataset(dataset, **options), batch_size=None, num_workers=2),
}


def listed(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"seed": 3, "rank": 1, "world_size": 2}])
@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_new_wrapper_gives_the_next_epoch(kind, options):
    dataset = tfpipe.eval(CODE)
    for epoch in range(3):
        assert listed(WRAPPERS[kind](dataset, **options)) == listed(dataset.iter(epoch=epoch, **options))


def test_a_new_wrapper_follows_spawned_workers():
    dataset = tfpipe.eval(CODE)
    listed(DataLoader(Dataset(dataset), batch_size=None, num_workers=1, multiprocessing_context="spawn"))
    assert listed(Dataset(dataset)) == listed(dataset.iter(epoch=1))


@pytest.mark.parametrize("kind", WRAPPERS)
def test_wrappers_side_by_side_count_for_themselves(kind):
    dataset = tfpipe.eval(CODE)
    first, second = WRAPPERS[kind](dataset), WRAPPERS[kind](dataset)
    epochs = [listed(dataset.iter(epoch=epoch)) for epoch in range(2)]
    assert [listed(first), listed(second), listed(second), listed(first)] == [epochs[0], *epochs, epochs[1]]


@pytest.mark.parametrize("kind", WRAPPERS)
def test_each_seed_begins_at_the_first_epoch(kind):
    dataset = tfpipe.eval(CODE)
    for seed in range(2):
        assert listed(WRAPPERS[kind](dataset, seed=seed)) == listed(dataset.iter(seed=seed, epoch=0))


@pytest.mark.parametrize("options", [{"seed": 3}, {"seed": 3, "rank": 1, "world_size": 2}])
@pytest.mark.parametrize("wrapper", [Dataset, Loader])
def test_a_new_wrapper_follows_a_named_or_resumed_epoch(wrapper, options):
    dataset = tfpipe.eval(CODE)
    named = wrapper(dataset, **options)
    named.set_epoch(4)
    listed(named)
    assert listed(wrapper(dataset, **options)) == listed(dataset.iter(epoch=5, **options))
    resumed = wrapper(dataset, **options)
    resumed.load_state_dict(dataset.iter(epoch=1, **options).state_dict())
    listed(resumed)
    assert listed(wrapper(dataset, **options)) == listed(dataset.iter(epoch=2, **options))


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_rank_never_guesses_after_a_pass_that_was_left(kind):
    dataset = tfpipe.eval(CODE)
    options = {"seed": 3, "rank": 0, "world_size": 2}
    listed(itertools.islice(WRAPPERS[kind](dataset, **options), 3))
    for _ in range(2):
        with pytest.raises(tfpipe.Error, match="set_epoch"):
            listed(WRAPPERS[kind.replace("workers", "dataset")](dataset, **options))


@pytest.mark.parametrize("steps", range(1, 10))
def test_workers_never_take_a_peek_for_a_whole_pass(steps):
    dataset = tfpipe.eval(f"from_range({20 * steps}) |> shuffle |> batch(10)")
    options = {"seed": 3, "rank": 0, "world_size": 2}
    next(iter(WRAPPERS["workers"](dataset, **options)))
    with pytest.raises(tfpipe.Error, match="set_epoch"):
        listed(Dataset(dataset, **options))


@pytest.mark.parametrize("rows", [2, 4, 6, 20])
@pytest.mark.parametrize("stages", ["", "|> filter(x => true)"])
def test_a_device_changes_nothing_in_which_epoch_comes_next(rows, stages):
    def after(steps, **device):
        dataset = tfpipe.eval(f"from_range({rows}) {stages} |> shuffle")
        options = {"seed": 1, "world_size": 2, "to": "torch", **device}
        listed(itertools.islice(dataset.iter(**options), steps))
        try:
            return dataset.iter(**options).state_dict()["epoch"]
        except tfpipe.Error:
            return "unknown"

    assert after(1, device="cpu") == 0
    for steps in range(rows // 2 + 2):
        assert after(steps, device="cpu") == after(steps)
