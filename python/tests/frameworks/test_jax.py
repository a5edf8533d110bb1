import json
import os
import socket
import subprocess
import sys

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


ON_EACH_PROCESS = """
import json, sys, jax, tfpipe

rank, address = int(sys.argv[1]), sys.argv[2]
jax.distributed.initialize(address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address)
options = {"seed": 0, "rank": rank, "world_size": 2, "to": "jax"}
calls = []

def keep(number):
    calls.append(number)
    return number % 3 != 0

dataset = tfpipe.eval("from_range(6000) |> filter(keep) |> batch(16)", keep=keep)
batches = list(dataset.iter(device="cpu", **options))
try:
    dataset.iter(device=next(device for device in jax.devices() if device.process_index != rank), **options)
except ValueError as error:
    refusal = str(error)
processes = sorted({batch.device.process_index for batch in batches})
print(json.dumps([[batch.tolist() for batch in batches], processes, len(calls), refusal]))
"""


def test_two_processes_share_the_work_and_each_uses_its_own_device():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["timeout", "300", sys.executable, "-c", ON_EACH_PROCESS]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    jobs = [subprocess.Popen([*command, rank, address], env=environment, stdout=subprocess.PIPE) for rank in "01"]
    outputs = [job.communicate()[0] for job in jobs]
    batches, processes, calls, refusals = zip(*(json.loads(output.splitlines()[-1]) for output in outputs), strict=True)
    assert len(batches[0]) == len(batches[1])
    assert sorted(sum(batches[0] + batches[1], [])) == [row for row in range(6000) if row % 3]
    assert processes == ([0], [1])
    assert max(calls) < 0.9 * 6000
    assert all("belongs to another process" in refusal for refusal in refusals)
