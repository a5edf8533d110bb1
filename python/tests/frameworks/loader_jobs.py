"""Training jobs with a `Loader`, written as the manual shows. Each trains for whole epochs, and again from checkpoints.

A run is a list of steps, each an epoch and the numbers of its rows.
"""

import os
from pathlib import Path

import torch

import tfpipe
from tfpipe.torch import Loader

EPOCHS = 3


def pipeline(rows, batching, is_sized=True, is_shuffled=True):
    stages = "" if is_sized else "|> filter(id => true)"
    stages += "|> shuffle" if is_shuffled else ""
    stages += "|> map(id => {id, labels: id, unused: id})"
    return tfpipe.eval(f"from_range({rows}) {stages} {'|> batch(4)' if batching == 'script' else ''}")


def loader(rows, batching, is_sized=True, is_shuffled=True, seed=0, **options):
    """`batching` says who makes the batches: the script, the loader or the trainer."""
    size = 4 if batching == "loader" else None
    return Loader(pipeline(rows, batching, is_sized, is_shuffled), size, seed=seed, **options)


def processes():
    return int(os.environ["LOCAL_WORLD_SIZE"])  # Lightning deletes `WORLD_SIZE` after a run.


def with_ddp(rows, batching, is_sized):
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    states = []

    def run(state):
        batches = loader(rows, batching, is_sized)
        if state:
            batches.load_state_dict(state)
        steps = []
        for epoch in range(batches.epoch, EPOCHS):
            for batch in batches:
                model(batch["id"].float()[:, None]).sum().backward()
                steps.append([epoch, batch["id"].tolist()])
                states.extend([] if state else [[len(steps), batches.state_dict()]])
            states.extend([] if state else [[len(steps), batches.state_dict()]])
        return steps

    whole = run(None)
    torch.distributed.broadcast_object_list(states)
    return {"whole": whole, "resumed": [[step, run(state)] for step, state in states]}


def with_lightning(rows, batching, is_sized, saving, is_early=False, is_remade=False, seed=0, **settings):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.steps = []
            self.validated = []

        def train_dataloader(self):
            return loader(rows, batching, is_sized, seed=seed)

        def training_step(self, batch):
            self.steps.append([self.trainer.fit_loop.epoch_progress.current.processed, batch["id"].tolist()])
            return self.layer(batch["id"].float()[:, None]).mean()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking and self.current_epoch == 0:
                self.validated.append(batch["id"].tolist())

        def configure_optimizers(self):
            assert not is_early or self.trainer.estimated_stepping_batches  # Asking starts a pass early.
            return torch.optim.SGD(self.parameters(), lr=0)

    when = {
        "steps": {"every_n_train_steps": 1},
        "epochs": {"save_on_train_epoch_end": True},
        "validation": {"save_on_train_epoch_end": False},
    }

    def run(checkpoint):
        lightning.seed_everything(5, verbose=False)
        saver = lightning.pytorch.callbacks.ModelCheckpoint("out", "{step}", save_top_k=-1, **when[saving])
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=processes(),
            strategy="ddp" if processes() > 1 else "auto",
            max_epochs=EPOCHS,
            callbacks=[] if checkpoint else [saver],
            enable_checkpointing=not checkpoint,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            reload_dataloaders_every_n_epochs=int(is_remade),
            **settings,
        )
        model = Model()
        validation = loader(rows + 1, batching, is_sized, is_shuffled=False)
        trainer.fit(model, val_dataloaders=validation, ckpt_path=checkpoint)
        return model

    whole = run(None)
    saved = sorted(int(path.stem.removeprefix("step=")) for path in Path("out").iterdir())
    resumed = [[step, run(f"out/step={step}.ckpt").steps] for step in saved if step < len(whole.steps)]
    return {"whole": whole.steps, "resumed": resumed, "evaluated": whole.validated}


def with_accelerate(rows, batching, is_sized, is_prepared, resumes_by):
    from accelerate import Accelerator

    def run(step):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
        model = torch.nn.Linear(1, 1)
        model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0))
        batches = loader(rows, batching, is_sized)
        batches = accelerator.prepare(batches) if is_prepared else batches
        first_epoch, skip = 0, 0
        if resumes_by == "state":
            accelerator.register_for_checkpointing(batches)
            if step:
                accelerator.load_state(f"out/{step}")
            first_epoch = batches.epoch
        elif step:
            first_epoch, skip = divmod(step, len(batches))

        steps = []
        for epoch in range(first_epoch, EPOCHS):
            batches.set_epoch(epoch)
            for batch in accelerator.skip_first_batches(batches, skip) if skip else batches:
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch["id"].float()[:, None]).mean())
                    optimizer.step()
                steps.append([epoch, batch["id"].tolist()])
                if not step:
                    accelerator.save_state(f"out/{len(steps)}")
            skip = 0
            assert step or accelerator.sync_gradients, "the last steps of the epoch weren't applied"
        accelerator.wait_for_everyone()
        return accelerator, steps

    accelerator, whole = run(0)
    evaluated = []
    for batch in (validation := loader(rows + 1, batching, is_sized, is_shuffled=False)):
        results = [] if validation.is_repeat else batch["id"].tolist()
        evaluated += accelerator.gather_for_metrics(results, use_gather_object=True)
    resumed = [[step, run(step)[1]] for step in range(1, len(whole))]
    return {"whole": whole, "resumed": resumed, "gathered": evaluated}


class Recorder(torch.nn.Linear):
    """A model for transformers whose loss is the mean of its rows' numbers."""

    def __init__(self):
        super().__init__(1, 1)
        self.batches = []

    def forward(self, id, labels):
        if self.training:
            self.batches.append(id.tolist())
        return {"loss": super().forward(id.float()[:, None]).sum() * 0 + id.float().mean(), "logits": id}


def training_arguments(**settings):
    from transformers import TrainingArguments

    sizes = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4}
    return TrainingArguments("out", use_cpu=True, disable_tqdm=True, report_to=[], **sizes, **settings)


def with_transformers(rows, batching, is_sized, is_plain=False, seed=0, **settings):
    import transformers

    import tfpipe.transformers

    class Overriding(transformers.Trainer):
        def get_train_dataloader(self):
            columns = lambda batch: {name: batch[name] for name in ("id", "labels")}  # noqa: E731
            return loader(rows, batching, is_sized, collate_fn=columns)

    per_epoch = -(-rows // (4 * processes()))
    accumulation = settings.get("gradient_accumulation_steps", 1)
    length = {"num_train_epochs": EPOCHS} if is_sized else {"max_steps": EPOCHS * per_epoch // accumulation}

    def run(step):
        saving = {"save_strategy": "no" if step else "steps", "save_steps": 1}
        arguments = training_arguments(**length, **saving, **settings)
        if is_plain:
            trainer = Overriding(Recorder(), arguments)
        else:
            data = loader(rows, batching, is_sized, seed=seed)
            trainer = tfpipe.transformers.Trainer(Recorder(), arguments, train_dataset=data)
        trainer.train(resume_from_checkpoint=step and f"out/checkpoint-{step}")
        trainer.accelerator.wait_for_everyone()
        done = EPOCHS * per_epoch - len(trainer.model.batches)
        return trainer, [[(done + count) // per_epoch, batch] for count, batch in enumerate(trainer.model.batches)]

    def batches_before(step):
        updates = -(-per_epoch // accumulation)
        return step // updates * per_epoch + step % updates * accumulation if is_sized else step * accumulation

    trainer, whole = run(None)
    resumed = [[batches_before(step), run(step)[1]] for step in range(1, trainer.state.global_step)]
    seen = {"whole": whole, "resumed": resumed}
    if not is_plain:
        for count in (rows + 1, 1):
            data = loader(count, batching, is_sized, is_shuffled=False)
            assert trainer.predict(data).predictions.tolist() == list(range(count))
            assert abs(trainer.evaluate(data)["eval_loss"] - (count - 1) / 2) < 1e-4
    return seen
