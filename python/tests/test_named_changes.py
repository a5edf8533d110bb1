"""A resume with other weights, another batch size, or some steps skipped."""

import itertools
import json

import pytest

import tfpipe

MIXED = """
let source = first => from_range(first, first + 1000000) |> map(n => [n])
mix([source(0), source(1000000)], weights) |> pack(2) |> shuffle(5) |> map(row => row.tokens) |> batch(size)
"""


def listed(elements, most=None):
    return [element.tolist() for element in itertools.islice(elements, most)]


def numbers(batches):
    return [number for batch in batches for row in batch for number in row]


def test_each_source_goes_on_from_where_it_stood():
    batches = tfpipe.eval(MIXED, weights=[1, 0], size=2).iter(seed=0)
    before = listed(batches, 10)
    changed = tfpipe.eval(MIXED, weights=[0, 1], size=3)
    resumed = changed.iter()
    resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())), changed=["weights", "batch_size"])
    after = listed(resumed, 1)
    again = changed.iter(threads=1)
    again.load_state_dict(resumed.state_dict())
    after += listed(resumed, 30)
    assert listed(again, 30) == after[1:]
    assert {len(batch) for batch in after} == {3}
    assert sorted(number for number in numbers(before + after) if number < 1000000) == list(range(50))


def test_a_refusal_says_what_to_name():
    batches = tfpipe.eval(MIXED, weights=[1, 1], size=2).iter(seed=0)
    next(batches)
    state = batches.state_dict()
    resumed = tfpipe.eval(MIXED, weights=[1, 1], size=3).iter()
    for changed in [(), "weights"]:
        with pytest.raises(tfpipe.Error, match=r'changed=\["batch_size"\]'):
            resumed.load_state_dict(state, changed=changed)
    for changed in ["size", ["weights", "seed"], True, None]:
        with pytest.raises(ValueError, match='can name "weights", "batch_size" and'):
            resumed.load_state_dict(state, changed=changed)
    resumed.load_state_dict(state, changed="batch_size")
    assert len(next(resumed)) == 3


def test_a_repeat_has_the_new_size_and_the_next_epoch_no_old_one():
    code = "from_range(13) |> batch(size, drop_remainder=true)"
    first = tfpipe.eval(code, size=2).iter(world_size=2)
    next(first)
    changed = tfpipe.eval(code, size=3)
    last = changed.iter(rank=1, world_size=2)
    last.load_state_dict(first.state_dict(), changed="batch_size")
    assert [(batch.tolist(), last.is_repeat) for batch in last] == [([7, 8, 9], False), ([10, 11, 12], True)]
    assert listed(changed.iter(rank=1, world_size=2)) == [[3, 4, 5], [9, 10, 11]]


@pytest.mark.parametrize("code", ["from_range(50) |> shuffle", "from_range(50) |> filter(n => n > 3) |> batch(4)"])
@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("steps", [1, 2, 3, 99])
def test_every_rank_skips_as_many_steps(code, ranks, steps):
    ds = tfpipe.eval(code)
    first = ds.iter(seed=0, epoch=0, world_size=ranks)
    next(first)
    for rank in range(ranks):
        whole = listed(ds.iter(seed=0, epoch=0, rank=rank, world_size=ranks))
        skipping, later = (ds.iter(seed=0, rank=rank, world_size=ranks) for _ in range(2))
        skipping.load_state_dict(first.state_dict(), skip=steps)
        later.load_state_dict(skipping.state_dict())
        assert listed(skipping) == listed(later) == whole[1 + steps :]
