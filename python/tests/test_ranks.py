"""What the ranks of `iter` get by default, and which epoch each pass is."""

import itertools
import json
import random

import numpy as np
import pytest

import tfpipe

# Each gives batches from which `numbers` gets the rows' numbers back.
BATCHED = [
    "from_range(n) |> shuffle |> batch(4)",
    "from_range(n) |> filter(x => true) |> map(x => x + 0) |> batch(4)",
    "from_range(n) |> map(x => fill([x % 3 + 1], x)) |> padded_batch(4) |> map(transpose) |> map(b => b[0])",
    "from_range(n) |> map(x => fill([x % 3 + 1], x)) |> ragged_batch(4) |> map(b => reduce_max(b, 1))",
    "from_range(n) |> map(x => [x + 1]) |> sparse_batch(4, [1]) |> map(b => b.values - 1)",
    "from_range(n) |> map(x => {x, name: f'{x}'}) |> batch(4) |> filter(b => true) |> map(b => b.x)",
    "from_range(n) |> batch(4) |> cache",
    "from_range(n) |> map(x => [x]) |> bucket_by_sequence_length(v => v[0] % 2, [1], [4, 4]) |> map(b => b[:, 0])",
]


def numbers(elements):
    return [(np.atleast_1d(element).tolist(), elements.is_repeat) for element in elements]


@pytest.mark.parametrize("code", BATCHED)
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_see_every_row_once_in_equal_steps(code, ranks):
    for rows in [*range(1, 20), 49, 50]:
        ds = tfpipe.eval(code.replace("'", '"'), n=rows)
        steps = [numbers(ds.iter(seed=1, rank=rank, world_size=ranks)) for rank in range(ranks)]
        assert len(set(map(len, steps))) == 1
        batches = list(itertools.chain(*steps))
        assert sorted(number for batch, is_repeat in batches if not is_repeat for number in batch) == list(range(rows))
        assert sum(is_repeat for _, is_repeat in batches) == max(0, ranks - rows)


@pytest.mark.parametrize("code", ["from_range(7)", "from_range(15) |> batch(2, drop_remainder=true)"])
def test_what_cannot_be_cut_is_repeated_and_marked(code):
    ds = tfpipe.eval(code)
    whole = numbers(ds.iter())
    repeats = [(batch, True) for batch, _ in whole[:2]]
    assert [numbers(ds.iter(rank=rank, world_size=3)) for rank in range(3)] == [
        (whole + repeats)[rank::3] for rank in range(3)
    ]


@pytest.mark.parametrize("code", BATCHED[1::5])
def test_the_state_of_one_rank_serves_all_to_the_end(code):
    ds = tfpipe.eval(code, n=38)
    first = ds.iter(epoch=0, world_size=3)
    whole = numbers(ds.iter(epoch=0, rank=2, world_size=3))
    for position in range(len(whole) + 1):
        last = ds.iter(rank=2, world_size=3)
        last.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert numbers(last) == whole[position:]
        next(first, None)


def test_a_rank_makes_no_batch_of_another_though_the_size_is_unknown():
    calls = []
    ds = tfpipe.eval("from_range(70) |> filter(x => true) |> map(f) |> batch(4)", f=lambda x: calls.append(int(x)) or x)
    own = sum((batch for batch, _ in numbers(ds.iter(rank=1, world_size=4))), [])
    assert set(own) <= set(calls) and len(calls) <= len(own) + 3


def test_each_pass_is_the_next_epoch():
    ds = tfpipe.eval("from_range(20) |> shuffle")
    epochs = [list(ds.iter(epoch=epoch)) for epoch in range(3)]
    assert [list(ds.iter()), list(ds), list(ds.iter(threads=1))] == epochs


@pytest.mark.parametrize(("stage", "ranks"), [("", {"rank": 1, "world_size": 2}), ("|> shard(2, 1)", {})])
def test_ranks_count_only_finished_passes(stage, ranks):
    ds = tfpipe.eval(f"set_seed(0); from_range(20) |> shuffle {stage}")
    epochs = [list(ds.iter(epoch=epoch, **ranks)) for epoch in range(3)]
    next(ds.iter(**ranks))
    assert [list(ds.iter(**ranks)), list(itertools.islice(ds.iter(**ranks), len(epochs[1])))] == epochs[:2]
    assert list(itertools.islice(ds.iter(**ranks), 5)) == epochs[2][:5]
    with pytest.raises(tfpipe.Error, match="which epoch"):
        next(ds.iter(**ranks))


@pytest.mark.filterwarnings("ignore::tfpipe.ScriptWarning")
def test_a_script_that_shards_is_not_dealt_again_nor_left_unseeded():
    with pytest.raises(tfpipe.Error, match="dealt to 2 ranks again"):
        tfpipe.eval("from_range(8) |> shard(2, 0)").iter(world_size=2)
    assert list(tfpipe.eval("from_range(8) |> shard(2, 0) # allow(sharded_twice)").iter(world_size=2)) == [0, 4]
    unseeded = tfpipe.eval("from_range(8) |> shuffle |> shard(2, 0)")
    with pytest.raises(tfpipe.Error, match="shuffles differently"):
        unseeded.iter()
    assert len(list(unseeded.iter(seed=0))) == 4


@pytest.mark.parametrize(
    "code",
    [
        "let ds = from_range(20) |> shuffle(reshuffle_each_iteration=false); (ds |> take(15), ds |> skip(15))",
        "let x = from_range(20) |> shuffle |> collect; (from_slices(x[:15]), from_slices(x[15:]))",
    ],
)
def test_the_parts_of_a_split_by_seed_have_one_seed(code):
    train, val = tfpipe.eval(code)
    assert sorted([*train.iter(seed=1), *val]) == list(range(20))
    train, val = tfpipe.eval(code)
    list(val)
    with pytest.raises(tfpipe.Error, match="could overlap"):
        train.iter(seed=1)


def test_ranks_refuse_a_generator_that_shuffles_beyond_the_seed():
    ds = tfpipe.eval("from_generator(g)", g=lambda: random.SystemRandom().sample(range(1000), 1000))
    assert len(list(ds)) == 1000
    with pytest.raises(tfpipe.Error, match="other values each time"):
        next(ds.iter(world_size=2))
