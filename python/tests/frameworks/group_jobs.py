"""Jobs in which several processes may share a model. Each gives, for each way of reading, its batches or its error."""

import os
import warnings
from unittest import mock

import torch
import torch.distributed as dist
from loader_jobs import Recorder, loader, training_arguments
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader

import tfpipe
from tfpipe.torch import Dataset, Loader

# Ranks go through this by number, so their batches are the same with a job's store and without.
CODE = "from_slices(range(24)) |> shuffle |> batch(2)"


def listed(batches):
    return [batch.tolist() for batch in batches]


def outcome(read):
    """What `read` gives, or else its error or warning."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = read()
        except (tfpipe.Error, TypeError, ValueError) as error:
            return str(error)
    return next((f"warning: {one.message}" for one in warned if "tfpipe" in str(one.message)), result)


def in_a_loader(code=CODE, workers=0, start=None, seed=0, **options):
    data = Dataset(tfpipe.eval(code), seed=seed, **options)
    return DataLoader(data, batch_size=None, num_workers=workers, multiprocessing_context=start)


def each_way(seed=0, **options):
    seen = {
        "loader": outcome(lambda: listed(Loader(tfpipe.eval(CODE), seed=seed, **options))),
        "dataset": outcome(lambda: listed(in_a_loader(seed=seed, **options))),
        "workers": outcome(lambda: listed(in_a_loader(workers=1, seed=seed, **options))),
    }
    if "group" in options:
        seen["iter"] = outcome(lambda: listed(tfpipe.eval(CODE).iter(seed=seed, **options)))
    return seen


def with_a_mesh(shape, names, passes=None, is_sharded=False, seed=0):
    """`passes` is None for no `group`, "mesh" for the whole mesh, or the name of a dimension for its mesh and group."""
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", tuple(shape), mesh_dim_names=names and tuple(names))
    if is_sharded:
        from torch.distributed.fsdp import fully_shard

        fully_shard(torch.nn.Linear(2, 2), mesh=mesh)
    if passes in (None, "mesh"):
        return each_way(seed, **({"group": mesh} if passes else {}))
    seen = each_way(group=mesh[passes])
    return seen | ({"process group": each_way(group=mesh.get_group(passes))["loader"]} if passes == "dp" else {})


def with_a_late_mesh():
    dist.init_process_group("gloo")
    readers = [Loader(tfpipe.eval(CODE), seed=0), in_a_loader(), in_a_loader(workers=1, start="spawn")]
    assert [len(reader) for reader in readers] == [6, 6, 6]
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    seen = {str(number): listed(reader) for number, reader in enumerate(readers)}
    assert [len(reader) for reader in readers] == [12, 12, 12] and mesh
    return seen


def with_groups():
    dist.init_process_group("gloo")
    dist.new_group(backend="gloo")
    seen = {"whole groups": each_way()}
    alone = [dist.new_group([rank]) for rank in range(2)]
    seen["smaller groups"] = each_way()
    seen["the world"] = each_way(group=dist.group.WORLD)
    seen["numbers"] = each_way(rank=dist.get_rank(), world_size=2)
    seen["its own"] = each_way(group=alone[dist.get_rank()])
    seen["another's"] = each_way(group=alone[1 - dist.get_rank()])
    seen["no group"] = each_way(group="dp")

    options = {"seed": 0, "group": alone[dist.get_rank()]}
    dataset = tfpipe.eval(CODE)
    if dist.get_rank() == 0:
        listed(Loader(dataset, seed=0, world_size=1))
        listed(dataset.iter(seed=0))
    peeking = Loader(dataset, **options)
    if dist.get_rank() == 0:
        next(iter(peeking))
        next(dataset.iter(**options))
    seen["after a peek"] = {"loader": listed(peeking), "iter": listed(dataset.iter(**options))}
    return seen


def by_split(tensor_parallel=1, workers=None, start=None, store=None):
    """The rows that this process gets in two epochs, and how many times it ran the filter's function."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", init_method=store and f"file://{os.getcwd()}/store", rank=rank, world_size=size)
    mesh = init_device_mesh("cpu", (size // tensor_parallel, tensor_parallel), mesh_dim_names=("dp", "tp"))
    dataset = tfpipe.eval("from_range(6000) |> filter(keep) |> shuffle(50) |> batch(16)", keep=keep)
    if workers is None:
        batches = named = Loader(dataset, seed=0, group=mesh)
    else:
        named = Dataset(dataset, seed=0)
        batches = DataLoader(named, batch_size=None, num_workers=workers, multiprocessing_context=start)
    epochs = []
    with warnings.catch_warnings():
        warnings.simplefilter("error", tfpipe.ScriptWarning)
        for epoch in range(2):
            named.set_epoch(epoch)
            epochs.append([])
            for batch in batches:
                dist.barrier()
                epochs[-1].append(batch.tolist())
    return {"epochs": epochs, "calls": os.path.getsize(f"calls{rank}")}


def keep(number):
    with open(f"calls{os.environ['RANK']}", "a") as calls:
        calls.write(".")
    return number % 3 != 0 or number < 300


def with_lightning(strategy, reader):
    import lightning
    from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy

    class OneModel(DDPStrategy):
        """It has no mesh, as the strategies for Megatron have none."""

        distributed_sampler_kwargs = {"num_replicas": 1, "rank": 0}

    class Model(lightning.LightningModule):
        def configure_model(self):
            self.layer = torch.nn.Linear(1, 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0)

        def training_step(self, batch):
            seen.append(batch.tolist())
            return self.layer(batch.float()[:, None]).sum()

    seen = []
    processes = int(os.environ["WORLD_SIZE"])
    lightning.Trainer(
        accelerator="cpu",
        devices=processes,
        strategy=OneModel() if strategy == "own" else ModelParallelStrategy(processes // 2, 2),
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(Model(), Loader(tfpipe.eval(CODE), seed=0) if reader == "loader" else in_a_loader(workers=1))
    return {reader: seen}


def on_the_host():
    """accelerate allows a parallelism config only on GPUs, though its mesh and its dealing need none."""
    return mock.patch("accelerate.ParallelismConfig._validate_accelerator")


def with_accelerate(**sizes):
    from accelerate import Accelerator, ParallelismConfig

    with on_the_host():
        accelerator = Accelerator(cpu=True, parallelism_config=ParallelismConfig(**sizes))

    def prepared(dispatches):
        accelerator.dataloader_config.dispatch_batches = dispatches
        data = Dataset(tfpipe.eval(f"{CODE} |> unbatch |> take(24)"), seed=0)
        return listed(accelerator.prepare_data_loader(DataLoader(data, batch_size=2)))

    def length():
        accelerator.dataloader_config.dispatch_batches = True
        return len(accelerator.prepare_data_loader(DataLoader(Dataset(tfpipe.eval("from_range(23)")), batch_size=2)))

    seen = each_way() | {"each reads": outcome(lambda: prepared(False))}
    return {"ways": seen, "dispatched": outcome(lambda: prepared(True)), "length": outcome(length)}


def with_transformers(**sizes):
    from accelerate import ParallelismConfig

    import tfpipe.transformers

    arguments = training_arguments(num_train_epochs=1, parallelism_config=ParallelismConfig(**sizes))
    with on_the_host(), mock.patch("accelerate.Accelerator._prepare_tp", lambda self, *objects: objects):
        trainer = tfpipe.transformers.Trainer(Recorder(), arguments, train_dataset=loader(24, "trainer"))
        trained = [batch["id"].tolist() for batch in trainer.get_train_dataloader()]
        with mock.patch("accelerate.Accelerator.prepare_model", lambda self, model, **_: model):
            predicted = trainer.predict(loader(11, "trainer", is_shuffled=False)).predictions.tolist()
    return {"trained": trained, "predicted": predicted}


def anew_under_accelerate(dispatches):
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatches))
    dataset = tfpipe.eval("from_slices(range(24)) |> shuffle")
    return [listed(accelerator.prepare(DataLoader(Dataset(dataset, seed=0), batch_size=2))) for _ in range(3)]
