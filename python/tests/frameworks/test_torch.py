import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import tfpipe.torch

CODE = "from_range(23) |> shuffle |> batch(2)"


def listed(batches):
    return [batch.tolist() for batch in batches]


def test_tensors_of_every_kind():
    code = '(cast([1.5], bfloat16), sparse.tensor([[2], [0]], [5, 7], [3]), ragged.constant([[1], []]), "a")'
    dense, sparse, ragged, text = next(tfpipe.eval(f"from_tensors({code})").iter(to="torch"))
    assert (dense.tolist(), sparse.to_dense().tolist(), ragged.to_list(), text) == ([1.5], [7, 0, 5], [[1], []], b"a")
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
    data = tfpipe.torch.Dataset(tfpipe.eval(CODE))
    whole, batches = listed(data), iter(data)
    next(batches)
    data.load_state_dict(data.state_dict())
    loader = DataLoader(pickle.loads(pickle.dumps(data)), batch_size=None, num_workers=2)
    assert (listed(loader), listed(loader)) == (whole[1:], whole)
