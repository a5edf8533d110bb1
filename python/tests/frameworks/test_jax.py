import jax
import pytest

import tfpipe


def test_arrays_are_jax_arrays():
    batch = next(tfpipe.eval("from_range(4) |> batch(4) |> map(x => {x, half: cast(x, bfloat16)})").iter(to="jax"))
    assert isinstance(batch["x"], jax.Array)
    assert (batch["x"].tolist(), batch["half"].dtype) == ([0, 1, 2, 3], jax.numpy.bfloat16)


def test_integers_are_never_cut():
    with pytest.raises(tfpipe.Error, match="jax_enable_x64"):
        next(tfpipe.eval("from_slices([2 ** 40])").iter(to="jax"))


def test_a_device():
    batches = list(tfpipe.eval("from_range(3) |> batch(2)").iter(to="jax", device="cpu"))
    assert [batch.tolist() for batch in batches] == [[0, 1], [2]]
    assert all(batch.committed for batch in batches)
