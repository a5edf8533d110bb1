"""`Loader` under each trainer, on one and two processes: every row once an epoch, and a resume from each checkpoint."""

import json

import pytest
import transformers
from loader_jobs import EPOCHS, Recorder, loader, training_arguments

import tfpipe.transformers

ROWS = 26

on_one_and_two = pytest.mark.parametrize("processes", [1, 2])


def assert_trains_and_resumes(ranks):
    orders = []
    for epoch in range(EPOCHS):
        steps = [[batch for its_epoch, batch in seen["whole"] if its_epoch == epoch] for seen in ranks]
        assert len({len(batches) for batches in steps}) == 1
        orders.append(tuple(row for batches in steps for batch in batches for row in batch))
        assert sorted(orders[-1]) == list(range(ROWS))
    assert len(set(orders)) == EPOCHS
    for seen in ranks:
        assert seen["resumed"]
        for step, steps in seen["resumed"]:
            assert steps == seen["whole"][step:], f"after step {step}"


def case(batching, is_sized, **options):
    name = "-".join(
        [batching, "sized" if is_sized else "unsized", *(f"{key}={value}" for key, value in options.items())]
    )
    return pytest.param({"rows": ROWS, "batching": batching, "is_sized": is_sized, **options}, id=name)


@on_one_and_two
@pytest.mark.parametrize("options", [case("loader", True), case("script", False), case("loader", False)])
def test_ddp(job, processes, options):
    assert_trains_and_resumes(job("loader_jobs.with_ddp", processes, **options))


@on_one_and_two
@pytest.mark.parametrize(
    "options",
    [
        case("loader", True, saving="steps"),
        case("script", False, saving="steps"),
        case("script", False, saving="steps", max_steps=100),
        case("script", True, saving="epochs"),
        case("loader", False, saving="epochs"),
        case("loader", True, saving="validation", val_check_interval=0.5),
        case("script", False, saving="validation"),
        case("script", False, saving="validation", val_check_interval=2),
        case("loader", True, saving="steps", is_early=True),
        case("script", True, saving="validation", is_early=True, val_check_interval=2),
        case("script", False, saving="steps", is_early=True),
        case("script", False, saving="epochs", is_early=True),
        case("script", False, saving="steps", is_remade=True),
    ],
)
def test_lightning(job, processes, options):
    ranks = job("loader_jobs.with_lightning", processes, **options)
    assert_trains_and_resumes(ranks)
    if "val_check_interval" not in options:
        assert sorted(row for seen in ranks for batch in seen["evaluated"] for row in batch) == list(range(ROWS + 1))


def test_lightnings_seed_fills_in_for_none(job):
    options = {"rows": ROWS, "batching": "script", "is_sized": True, "saving": "epochs", "seed": None}
    assert_trains_and_resumes(job("loader_jobs.with_lightning", 1, **options))


@on_one_and_two
@pytest.mark.parametrize(
    "options",
    [
        case("loader", True, is_prepared=True, resumes_by="state"),
        case("script", False, is_prepared=False, resumes_by="state"),
        case("script", True, is_prepared=True, resumes_by="skipping"),
    ],
)
def test_accelerate(job, processes, options):
    ranks = job("loader_jobs.with_accelerate", processes, **options)
    assert_trains_and_resumes(ranks)
    assert all(sorted(seen["gathered"]) == list(range(ROWS + 1)) for seen in ranks)


@on_one_and_two
@pytest.mark.parametrize(
    "options",
    [
        case("trainer", True, seed=None),
        case("script", True, gradient_accumulation_steps=3),
        case("loader", False),
        case("script", False, gradient_accumulation_steps=3, restore_callback_states_from_checkpoint=True),
        case("script", True, is_plain=True),
    ],
)
def test_transformers(job, processes, options):
    assert_trains_and_resumes(job("loader_jobs.with_transformers", processes, **options))


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(data, resume=None, **settings):
    arguments = training_arguments(save_steps=2, **{"num_train_epochs": 1} | settings)
    trainer = tfpipe.transformers.Trainer(Recorder(), arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=resume)
    return trainer.model.batches


@pytest.mark.parametrize(
    ("rows", "seed", "message"), [(ROWS, 1, "cannot resume from this state"), (2 * ROWS, 0, "other steps")]
)
def test_transformers_notices_a_change_in_the_data(in_a_folder, rows, seed, message):
    train(loader(ROWS, "script"))
    with pytest.raises(tfpipe.Error, match=message):
        train(loader(rows, "script", seed=seed), "out/checkpoint-2")


@pytest.mark.parametrize("is_sized", [True, False])
def test_transformers_resumes_from_a_checkpoint_without_a_state(in_a_folder, tmp_path, is_sized):
    whole = train(loader(ROWS, "script", is_sized), max_steps=12)
    path = tmp_path / "out/checkpoint-8/trainer_state.json"
    saved = json.loads(path.read_text())
    del saved["stateful_callbacks"]["LoaderState"]
    path.write_text(json.dumps(saved))
    assert train(loader(ROWS, "script", is_sized), "out/checkpoint-8", max_steps=12) == whole[8:]


def test_the_plain_trainer_names_the_one_that_takes_a_loader(in_a_folder):
    trainer = transformers.Trainer(Recorder(), training_arguments(), train_dataset=loader(ROWS, "trainer"))
    with pytest.raises(TypeError, match="tfpipe.transformers.Trainer"):
        trainer.train()


def test_it_mixes_into_another_trainer(in_a_folder):
    class Mine(tfpipe.transformers.Trainer, transformers.Seq2SeqTrainer):
        pass

    arguments = transformers.Seq2SeqTrainingArguments("out", use_cpu=True, report_to=[])
    trainer = Mine(Recorder(), arguments, eval_dataset={"a": loader(9, "trainer")})
    assert trainer.evaluate()["eval_a_loss"] == pytest.approx(4)
