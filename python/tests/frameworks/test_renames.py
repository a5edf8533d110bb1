"""A change in a trainer's names either changes nothing or is refused. It never loses rows."""

import accelerate.data_loader
import lightning
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfpipe
from tfpipe.torch import Dataset, Loader

EPOCH = [[0, 1], [2, 3], [4, 5], [6, 7]]


def data_loader(kind=DataLoader):
    return kind(Dataset(tfpipe.eval("from_range(8)")), batch_size=2)


def listed(batches):
    return [batch.tolist() for batch in batches]


def rename_in_accelerate(name, how, dispatches):
    """A job: the batches of a prepared loader after one of accelerate's classes has changed, or the error."""
    configuration = accelerate.DataLoaderConfiguration(dispatch_batches=dispatches)
    prepared = accelerate.Accelerator(cpu=True, dataloader_config=configuration).prepare(data_loader())
    module = accelerate.data_loader
    old = getattr(module, name)
    if how == "name":
        old.__name__ = old.__qualname__ = "Renamed"
    elif how == "module":
        module.__name__ = "accelerate.loading"
    elif how == "gone":
        delattr(module, name)
    else:
        setattr(module, name, type(name, (), {}))
    try:
        return listed(prepared)
    except tfpipe.Error as error:
        return str(error)


@pytest.mark.parametrize("how", ["name", "module", "gone", "replaced"])
@pytest.mark.parametrize("name", ["DataLoaderDispatcher", "DataLoaderShard", "IterableDatasetShard"])
def test_accelerate(job, name, how):
    ranks = job("test_renames.rename_in_accelerate", name=name, how=how, dispatches="Dispatcher" in name)
    if how in ("name", "module"):
        assert ranks == [EPOCH[0::2], EPOCH[1::2]]
    else:
        assert all("this version of accelerate" in error and "tfpipe.torch.Loader" in error for error in ranks)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen = []

    def training_step(self, batch):
        self.seen.append(batch.tolist())
        return self.layer(batch.float()[:, None]).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


def fit(batches):
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    model = Model()
    lightning.Trainer(accelerator="cpu", max_epochs=1, **options).fit(model, batches)
    return model.seen


@pytest.mark.parametrize("change", ["combined loader", "trainer", "progress"])
def test_lightning(monkeypatch, change):
    if change == "combined loader":
        monkeypatch.delattr(lightning.pytorch.utilities, "CombinedLoader")
    elif change == "trainer":
        monkeypatch.setattr(lightning.pytorch, "Trainer", type("Trainer", (), {}))
    else:
        monkeypatch.setattr(lightning.pytorch.loops.progress._BaseProgress, "state_dict", lambda self: {})
    for batches in (data_loader(), Loader(tfpipe.eval("from_range(8) |> filter(x => true)"), 2)):
        with pytest.raises(tfpipe.Error, match="(?s)this version of Lightning.*tfpipe.torch.Loader"):
            fit(batches)
    if change != "trainer":
        assert fit(Loader(tfpipe.eval("from_range(8)"), 2)) == EPOCH


def test_torchdata(monkeypatch):
    loader = data_loader(StatefulDataLoader)
    next(iter(loader))
    monkeypatch.setattr("torchdata.stateful_dataloader.stateful_dataloader._ITERATOR_FINISHED", "_is_over")
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(tfpipe.Error, match="(?s)this version of torchdata.*tfpipe.torch.Loader"):
        listed(loader)
