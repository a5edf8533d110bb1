"""Processes that share a model get the same batches, and ranks that go by split share the work."""

import pytest
from group_jobs import CODE, listed

import tfpipe


def share(rank, ranks):
    return listed(tfpipe.eval(CODE).iter(seed=0, rank=rank, world_size=ranks))


def assert_are_ranks(processes, ranks):
    for seen, rank in zip(processes, ranks, strict=True):
        assert seen == dict.fromkeys(seen, share(rank, max(ranks) + 1))


def assert_told(processes, message):
    assert all(message in outcome for seen in processes for outcome in seen.values())


def assert_in_doubt(processes):
    for seen in processes:
        assert [outcome.split(":")[0] for outcome in seen.values()] == ["error", "warning", "warning"]
    assert_told(processes, "`group=`")


@pytest.mark.parametrize(
    ("shape", "names", "options", "ranks"),
    [
        ([2], ["tp"], {}, [0, 0]),
        ([2], ["tp"], {"passes": "mesh"}, [0, 0]),
        ([2], ["dp"], {}, [0, 1]),
        ([2], None, {"is_sharded": True}, [0, 1]),
        ([2], None, {"passes": "mesh"}, [0, 1]),
        ([2, 1], ["replicate", "shard"], {"is_sharded": True}, [0, 1]),
        ([2, 2], ["dp", "tp"], {}, [0, 0, 1, 1]),
        ([2, 2], ["dp", "anything"], {"passes": "dp"}, [0, 0, 1, 1]),
        ([2, 1, 2], ["pp", "ep", "fsdp"], {"passes": "mesh"}, [0, 1, 0, 1]),
        ([2, 2, 1], ["dp_replicate", "dp_shard", "cp"], {"passes": "mesh"}, [0, 1, 2, 3]),
    ],
)
def test_a_mesh_gives_the_ranks(job, shape, names, options, ranks):
    assert_are_ranks(job("group_jobs.with_a_mesh", len(ranks), shape=shape, names=names, **options), ranks)


def test_a_mesh_may_come_after_the_loader(job):
    assert_are_ranks(job("group_jobs.with_a_late_mesh"), [0, 0])


@pytest.mark.parametrize(("shape", "names"), [([1, 2], None), ([1, 2], ["dp", "ep"]), ([2], None)])
def test_a_mesh_that_does_not_tell_is_not_passed_over(job, shape, names):
    for seen in job("group_jobs.with_a_mesh", shape=shape, names=names):
        # A mesh of one dimension may yet be given to FSDP, so only the pass warns, and that is in the worker.
        assert_in_doubt([seen | {"workers": seen["dataset"]} if len(shape) == 1 else seen])


@pytest.mark.parametrize(
    ("shape", "names", "passes"), [([1, 2], ["x", "y"], "mesh"), ([1, 2], None, "mesh"), ([2, 1], ["dp", "tp"], "tp")]
)
def test_a_group_that_does_not_tell_is_refused(job, shape, names, passes):
    assert_told(job("group_jobs.with_a_mesh", shape=shape, names=names, passes=passes), "cannot tell which dimensions")


def test_processes_that_are_one_rank_need_a_seed(job):
    assert_told(job("group_jobs.with_a_mesh", shape=[2], names=["tp"], passes="mesh", seed=None), "`seed=`")


def test_process_groups(job):
    processes = job("group_jobs.with_groups")
    cases = {name: [seen[name] for seen in processes] for name in processes[0]}
    for name in ("whole groups", "the world", "numbers"):
        assert_are_ranks(cases[name], [0, 1])
    for name in ("its own", "after a peek"):
        assert_are_ranks(cases[name], [0, 0])
    assert_in_doubt(cases["smaller groups"])
    assert_told(cases["another's"], "not in that `group`")
    assert_told(cases["no group"], "must be a process group or a `DeviceMesh`")


@pytest.mark.parametrize("reader", ["loader", "dataset"])
@pytest.mark.parametrize(("strategy", "ranks"), [("mesh", [0, 0]), ("mesh", [0, 0, 1, 1]), ("own", [0, 0])])
def test_lightning_gives_the_ranks(job, strategy, ranks, reader):
    assert_are_ranks(job("group_jobs.with_lightning", len(ranks), strategy=strategy, reader=reader), ranks)


@pytest.mark.parametrize(
    ("sizes", "ranks"),
    [({"tp_size": 2}, [0, 0]), ({"cp_size": 2}, [0, 0]), ({"dp_shard_size": 2, "tp_size": 2}, [0, 0, 1, 1])],
)
def test_accelerate_gives_the_ranks(job, sizes, ranks):
    processes = job("group_jobs.with_accelerate", len(ranks), **sizes)
    assert_are_ranks([seen["ways"] for seen in processes], ranks)
    for seen in processes:
        # When the first process reads for all, accelerate heeds only tensor parallelism, and only if there is no other.
        if sizes == {"tp_size": 2}:
            assert (seen["dispatched"], seen["length"]) == (share(0, 1), 12)
        else:
            assert "use `tfpipe.torch.Loader`" in seen["dispatched"]


def test_transformers_trains_and_predicts_by_rank(job):
    processes = job("group_jobs.with_transformers", 4, dp_shard_size=2, tp_size=2)
    trained = [sum(seen["trained"], []) for seen in processes]
    assert (trained[0], trained[2]) == (trained[1], trained[3])
    assert sorted(trained[0] + trained[2]) == list(range(24))
    assert all(seen["predicted"] == list(range(11)) for seen in processes)


@pytest.mark.parametrize("dispatches", [True, False])
def test_a_dataset_that_is_prepared_anew_gives_the_next_epoch(job, dispatches):
    for rank, epochs in enumerate(job("group_jobs.anew_under_accelerate", dispatches=dispatches)):
        assert epochs == [listed(tfpipe.eval(CODE).iter(seed=0, epoch=epoch))[rank::2] for epoch in range(3)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store": "file"},
        {"tensor_parallel": 2},
        {"workers": 0},
        {"workers": 2},
        {"workers": 2, "store": "file"},
        {"workers": 1, "start": "spawn"},
        {"workers": 2, "tensor_parallel": 2},
    ],
    ids=str,
)
def test_ranks_that_go_by_split_give_each_row_once(job, options):
    twins = options.get("tensor_parallel", 1)
    processes = job("group_jobs.by_split", 2 * twins, **options)
    assert [seen["epochs"] for seen in processes] == [processes[at - at % twins]["epochs"] for at in range(2 * twins)]
    ranks = [seen["epochs"] for seen in processes[::twins]]
    for first, second in zip(*ranks, strict=True):
        assert len(first) == len(second)
        assert sorted(sum(first + second, [])) == [row for row in range(6000) if row % 3 or row < 300]
    assert ranks[0][0] != ranks[0][1]
    # In full, each process or worker would call the function for all 6,000 rows of both epochs.
    assert all(seen["calls"] < 0.9 * 12_000 * (options.get("workers") or 1) for seen in processes)
