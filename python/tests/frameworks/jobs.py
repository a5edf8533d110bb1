"""Training jobs, written as each framework's docs show, with a `Dataset` in a `DataLoader`.

Each leaves the batches that its model saw in `seen`, by phase and epoch.
"""

import collections

import torch
from torch.utils.data import DataLoader

import tfpipe.torch

seen = collections.defaultdict(list)


def data(rows, by_script, stages="|> shuffle", **options):
    batching = "|> batch(4)" if by_script and "batch" not in stages else ""
    code = f"from_range({rows}) {stages} |> map(id => {{id, labels: id}}) {batching}"
    return tfpipe.torch.Dataset(tfpipe.eval(code), **options)


def with_accelerate(rows, by_script, workers=0, skipped=0, first_epoch=0, stages="|> shuffle", dispatch=None):
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch))
    options = {"batch_size": None if by_script else 4, "num_workers": workers}
    train, val = accelerator.prepare(
        DataLoader(data(rows, by_script, stages, seed=0), **options),
        DataLoader(data(rows + 1, by_script, ""), **options),
    )
    seen["steps"] = len(train)
    for epoch in range(first_epoch, 2):
        loader = accelerator.skip_first_batches(train, skipped) if epoch == first_epoch and skipped else train
        loader.set_epoch(epoch)
        seen[f"train {epoch}"] = [batch["id"].tolist() for batch in loader]
    seen["gathered"] = [number for batch in val for number in accelerator.gather_for_metrics(batch["id"]).tolist()]


def with_transformers(rows, by_script, resume=None):
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, id, labels):
            if self.training:
                seen[f"train {int(trainer.state.epoch)}"].append(id.tolist())
            return {"loss": super().forward(id.float()[:, None]).mean(), "logits": id}

    size = 1 if by_script else 4
    arguments = TrainingArguments(
        "out",
        use_cpu=True,
        num_train_epochs=2,
        save_steps=2,
        per_device_train_batch_size=size,
        per_device_eval_batch_size=size,
        disable_tqdm=True,
        report_to=[],
    )
    collator = (lambda batches: batches[0]) if by_script else None
    trainer = Trainer(Model(1, 1), arguments, train_dataset=data(rows, by_script, seed=0), data_collator=collator)
    trainer.train(resume_from_checkpoint=resume)
    seen["gathered"] = trainer.predict(data(rows + 1, by_script, "")).predictions.tolist()


def with_fine_tuning(script, chats, model, is_packed):
    from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

    apart = f"""read_jsonl("{chats}") |> map(r => tokenize_chat(r, "{model}"))
        |> map(r => {{input_ids: r.ids, attention_mask: ones_like(r.ids), labels: where(r.mask, r.ids, -100)}})
        |> padded_batch(4, padding_values={{labels: -100}}) |> unbatch"""
    rows = tfpipe.load(script, chats=chats, model=model, length=160) if is_packed else tfpipe.eval(apart)
    # All the rows go in one step, whose loss is the mean over their trained tokens.
    count = sum(1 for _ in rows)
    assert count % 2 == 0
    arguments = TrainingArguments(
        "out",
        use_cpu=True,
        max_steps=2,
        per_device_train_batch_size=count // 2,
        logging_steps=1,
        optim="sgd",
        save_strategy="no",
        report_to=[],
    )
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    network.config.use_cache = False
    trainer = Trainer(network, arguments, train_dataset=tfpipe.torch.Dataset(rows, seed=0))
    trainer.train()
    seen.update(rows=count, losses=[entry["loss"] for entry in trainer.state.log_history if "loss" in entry])


def with_trl(cases):
    import trl_jobs

    seen.update({name: trl_jobs.train_and_resume(name, **case) for name, case in cases.items()})


def with_lightning(rows, by_script, workers=0, is_stateful=False, resume=None, save_every=None, stages="|> shuffle"):
    import lightning
    from torchdata.stateful_dataloader import StatefulDataLoader

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            seen[f"train {self.trainer.fit_loop.epoch_progress.current.processed}"].append(batch["id"].tolist())
            return self.layer(batch["id"].float()[:, None]).mean()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                seen[f"val {self.current_epoch}"].append(batch["id"].tolist())

        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches  # Asking starts a pass early.
            return torch.optim.SGD(self.parameters(), lr=0)

    options = {"batch_size": None if by_script else 4, "num_workers": workers, "persistent_workers": workers > 0}
    train = (StatefulDataLoader if is_stateful else DataLoader)(data(rows, by_script, stages, seed=0), **options)
    val = DataLoader(data(rows + 1, by_script, ""), **options)
    saving = lightning.pytorch.callbacks.ModelCheckpoint("out", "{step}", save_top_k=-1, every_n_train_steps=save_every)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        callbacks=saving,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), train, val, ckpt_path=resume)
