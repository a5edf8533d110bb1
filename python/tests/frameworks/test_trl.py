"""TRL's trainers: every row once on two processes, an exact resume, masks in the loss, and packed documents apart."""

import pickle

import datasets
import pytest
import torch
import transformers
import trl
from trl_jobs import ROWS, make, model, over, pipeline, say

import tfpipe.transformers
from tfpipe.torch import Dataset, Loader

TOKENIZED = "|> map(r => tokenize_chat(r, MODEL))"
PACKED = f'{TOKENIZED} |> pack(96, strategy="best_fit", lookahead=2)'
RENAMED = f"{PACKED} |> map(r => {{input_ids: r.ids, position_ids: r.positions, labels: causal_labels(r)}})"
APART = f"{TOKENIZED} |> map(r => {{input_ids: r.ids, labels: where(r.mask, r.ids, -100)}})"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def case(kind, layout, count, resumes, stages="", **settings):
    return {"kind": kind, "layout": layout, "count": count, "resumes": resumes, "stages": stages} | settings


def rows_in(runs, phase, steps):
    return [row for run in runs for step, rows in run[phase] if step in steps for row in rows]


def assert_resumes(ranks, name):
    for seen in ranks:
        whole = seen[name]["whole"]
        for step, resumed in seen[name].items():
            if step != "whole":
                assert resumed["train"] == [entry for entry in whole["train"] if entry[0] >= int(step)], (name, step)
                assert resumed["weights"] == whole["weights"], (name, step)


def assert_two_epochs(ranks, name, count, copies=1):
    runs = [seen[name]["whole"] for seen in ranks]
    steps = runs[0]["steps"]
    first = rows_in(runs, "train", range(steps // 2))
    second = rows_in(runs, "train", range(steps // 2, steps))
    assert sorted(first) == sorted(second) == sorted(list(range(count)) * copies), name
    assert first != second, name
    assert set(rows_in(runs, "eval", [3])) == set(range(count)), name
    assert_resumes(ranks, name)


def test_sft_on_two_processes(job):
    cases = {
        "text": case("sft", "text", 11, [1, 3, 4], wrapper="Dataset"),
        "one row left": case("sft", "messages", 9, [3, 5]),
        "accumulated": case("sft", "completion", 10, [2, 3], gradient_accumulation_steps=2),
        "counted": case("sft", "messages", 10, [3, 4], TOKENIZED, is_sized=False),
        "packed": case("sft", "messages", 17, [1, 4, 5], PACKED, per_device_train_batch_size=1),
        "renamed": case("sft", "messages", 17, [3], RENAMED),
    }
    ranks = job("trl", cases=cases)
    for name, options in cases.items():
        assert_two_epochs(ranks, name, options["count"])


def test_packing_and_fillers_leave_the_loss_alone_on_two_processes(job):
    cases = {
        "apart": case("sft", "messages", 7, [], TOKENIZED, per_device_train_batch_size=8),
        "packed": case("sft", "messages", 7, [], PACKED, per_device_train_batch_size=8),
    }
    for runs in job("trl", cases=cases)[0].values():
        assert runs["whole"]["first loss"] == pytest.approx(loss_apart(7), abs=1e-4)


def test_dpo_on_two_processes(job):
    cases = {
        "messages": case("dpo", "preference", 9, [1, 3, 4], wrapper="Dataset"),
        "tokenized": case("dpo", "preference", 11, [3, 5], TOKENIZED, is_sized=False),
    }
    ranks = job("trl", cases=cases)
    for name, options in cases.items():
        assert_two_epochs(ranks, name, options["count"])


def test_grpo_on_two_processes(job):
    cases = {
        "a group on both ranks": case("grpo", "prompt", 3, [1, 3, 4], wrapper="Dataset"),
        "short last step": case("grpo", "prompt", 5, [3, 4], per_device_train_batch_size=4, is_sized=False),
        "filled last step": case("grpo", "prompt", 7, [1, 3, 4], gradient_accumulation_steps=3),
        "reused": case("grpo", "prompt", 3, [2, 6, 8], num_iterations=2),
    }
    ranks = job("trl", cases=cases)
    for name, options in cases.items():
        assert_two_epochs(ranks, name, options["count"], copies=4 * options.get("num_iterations", 1))
        runs = [seen[name]["whole"] for seen in ranks]
        assert sorted(rows_in(runs, "eval", [3])) == sorted(list(range(options["count"])) * 4), name
        for step in range(runs[0]["steps"]):
            prompts = rows_in(runs, "train", [step])
            assert {prompts.count(prompt) for prompt in prompts} == {4}, name


def test_each_trainer_on_one_process(job):
    cases = {
        "sft": case("sft", "text", 5, [1, 3]),
        "dpo": case("dpo", "preference", 5, [1, 3]),
        "grpo": case("grpo", "prompt", 3, [1, 3], per_device_train_batch_size=4, per_device_eval_batch_size=4),
    }
    ranks = job("trl", 1, cases=cases)
    for name, options in cases.items():
        assert_two_epochs(ranks, name, options["count"], copies=4 if name == "grpo" else 1)


def test_a_loader_that_batches_is_refused():
    with pytest.raises(tfpipe.Error, match="leave out the loader's `batch_size`"):
        make("sft", Loader(pipeline("text", 4), 2))


def test_max_steps_runs_on_through_the_epochs(job):
    cases = {
        "sft": case("sft", "messages", 10, [1, 3], TOKENIZED, is_sized=False, max_steps=5),
        "grpo": case("grpo", "prompt", 5, [3], is_sized=False, max_steps=5, per_device_train_batch_size=4),
    }
    ranks = job("trl", cases=cases)
    for name, copies in (("sft", 2), ("grpo", 8)):
        rows = rows_in([seen[name]["whole"] for seen in ranks], "train", range(5))
        assert sorted(rows) == sorted(list(range(cases[name]["count"])) * copies)
        assert_resumes(ranks, name)


def first_loss(trainer):
    """That of a step which holds every row, so it is the mean over all trained tokens."""
    trainer.train()
    return trainer.state.log_history[0]["loss"]


ONE_STEP = {"num_train_epochs": 1, "per_device_train_batch_size": 64}


def loss_apart(count):
    network = model()
    total = 0
    tokens = 0
    for row in pipeline("messages", count, APART).iter(to="torch"):
        trained = int((row["labels"] != -100).sum())
        total += network(input_ids=row["input_ids"][None], labels=row["labels"][None]).loss.item() * trained
        tokens += trained
    return total / tokens


@pytest.mark.parametrize(
    ("stages", "settings"),
    [
        (TOKENIZED, {}),
        (TOKENIZED, {"dataset_kwargs": {"skip_prepare_dataset": True}}),
        (APART, {}),
        (PACKED, {}),
        (PACKED, {"padding_free": True}),
        (f"{PACKED} |> map(r => {{ids: r.ids, mask: r.mask, segment_ids: r.segment_ids}})", {}),
        (RENAMED, {}),
        (RENAMED, {"use_cache": True}),
        (RENAMED, {"dataset_kwargs": {"skip_prepare_dataset": True}}),
        (f"{PACKED} |> map(r => {{..r, attention_mask: r.segment_ids > 0}})", {}),
        (
            f"{TOKENIZED} |> map(r => {{..r, attention_mask: ones_like(r.ids)}})"
            ' |> padded_batch(3, side="left") |> unbatch',
            {},
        ),
    ],
)
def test_sft_has_the_loss_of_the_answers_apart(stages, settings):
    trainer = make("sft", Dataset(pipeline("messages", 7, stages)), **ONE_STEP, **settings)
    assert first_loss(trainer) == pytest.approx(loss_apart(7), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "layout"), [("sft", "text"), ("sft", "messages"), ("sft", "completion"), ("dpo", "preference")]
)
def test_rows_train_and_evaluate_as_those_of_datasets_do(kind, layout):
    results = []
    for data in (Dataset(pipeline(layout, 7)), datasets.Dataset.from_list([ROWS[layout](n) for n in range(7)])):
        trainer = make(kind, data, {"named": data}, optim="sgd", **ONE_STEP)
        loss = first_loss(trainer)
        results.append([loss, trainer.evaluate()["eval_named_loss"], trainer.evaluate(data)["eval_loss"]])
    assert results[0] == pytest.approx(results[1], abs=1e-4)


def test_grpo_trains_as_it_does_on_datasets():
    weights = []
    for data in (Dataset(pipeline("prompt", 4)), datasets.Dataset.from_list([ROWS["prompt"](n) for n in range(4)])):
        trainer = make("grpo", data, num_train_epochs=1, gradient_accumulation_steps=4, shuffle_dataset=False)
        trainer.train()
        weights.append(trainer.model.lm_head.weight)
    assert torch.equal(*weights)
    assert not torch.equal(weights[0], model().lm_head.weight)


def test_the_masks_of_a_pair_reach_dpo():
    rows = pipeline("preference", 1, TOKENIZED)
    pair = next(rows.iter(to="torch"))
    batch = next(iter(make("dpo", Dataset(rows)).get_train_dataloader()))
    for ids, mask, side in zip(batch["input_ids"], batch["completion_mask"], pair.values(), strict=True):
        assert mask.nonzero().tolist() == side["mask"].nonzero().tolist()
        assert torch.equal(ids[mask == 1], side["ids"][side["mask"]])


@pytest.mark.parametrize(("kind", "layout"), [("sft", "messages"), ("dpo", "preference")])
def test_a_filler_has_no_gradient(kind, layout):
    trainer = make(kind, Dataset(pipeline(layout, 1)))
    with torch.no_grad():
        trainer.model.lm_head.weight *= 2  # The model now differs from DPO's reference.
    rows = trainer.train_dataset
    trainer.compute_loss(trainer.model, trainer.data_collator([rows.form.filler(rows[0])])).backward()
    assert not any(weight.grad.any() for weight in trainer.model.parameters() if weight.grad is not None)


def test_epochs_that_differ_in_their_rows_lose_none():
    rows = pipeline("text", 40, "|> filter(r => random.uniform([]) < 0.5)")
    loader = make("sft", Dataset(rows, seed=1), num_train_epochs=5).get_train_dataloader()
    counts = [sum(1 for _ in rows.iter(seed=1, epoch=epoch)) for epoch in range(5)]
    assert max(counts) - min(counts) > 2
    for epoch, count in enumerate(counts):
        loader.set_epoch(epoch)
        sizes = [len(batch["labels"]) for batch in loader]
        assert (len(sizes), sum(sizes)) == (len(loader), count)


def test_only_the_evaluation_may_be_a_pipeline():
    train = datasets.Dataset.from_list([ROWS["text"](0)])
    evaluate = Dataset(pipeline("messages", 7, PACKED))
    trainer = make("sft", train, evaluate, per_device_eval_batch_size=64)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss_apart(7), abs=1e-4)
    with pytest.raises(tfpipe.Error, match="only if it trains on one too"):
        make("sft", train, {"named": evaluate})


def test_the_dataset_is_itself_outside_a_trainer():
    data = Dataset(tfpipe.eval('from_slices({text: ["a", "b"]})'))
    make("sft", data).train()
    assert not isinstance(data, datasets.IterableDataset)
    assert [row["text"] for row in pickle.loads(pickle.dumps(data))] == ["a", "b"]


@pytest.mark.parametrize(
    ("kind", "layout", "stages", "settings", "message"),
    [
        ("sft", "messages", "", {"max_length": 24}, r"row \d of epoch 0: it has \d+ tokens, and `max_length=24`"),
        ("sft", "messages", PACKED, {"max_length": 32}, "pass `max_length=None`"),
        ("dpo", "preference", "", {"max_length": 8}, "would cut it"),
        ("sft", "text", "", {"packing": True}, "`pack` in the script"),
        ("dpo", "preference", "", {"precompute_ref_log_probs": True}, "leave out `precompute"),
        ("sft", "text", "|> batch(2)", {}, "makes the batches itself"),
        ("sft", "text", "|> map(r => r.text)", {}, "takes records"),
        ("sft", "text", "|> take(0)", {}, "has no rows"),
        ("sft", "text", "|> repeat", {}, "endless"),
        ("sft", "text", "|> take(1)", {"dataloader_drop_last": True}, "would drop every row"),
        ("sft", "text", "", {"accelerator_config": {"split_batches": True}}, "split_batches"),
        ("sft", "text", "|> map(r => {ids: [1, 2], mask: [true]})", {}, "one value for each"),
        ("grpo", "messages", TOKENIZED, {"num_generations": 2}, "no `prompt`"),
    ],
)
def test_what_would_lose_data_is_refused(kind, layout, stages, settings, message):
    with pytest.raises(tfpipe.Error, match=message):
        make(kind, Dataset(pipeline(layout, 7, stages)), **settings).train()


def test_the_seed_of_the_trainer_orders_a_script_that_has_none():
    def order(seed):
        loader = make("sft", Dataset(pipeline("text", 9, "|> shuffle")), seed=seed).get_train_dataloader()
        return [batch["input_ids"].tolist() for batch in loader]

    assert order(1) == order(1) != order(2)
    with pytest.raises(tfpipe.Error, match="the seed decides which rows"):
        make("sft", Dataset(pipeline("text", 9, "|> shuffle |> take(3)"))).train()


def test_another_trainer_is_told_what_it_takes():
    arguments = trl.RewardConfig("out", use_cpu=True, bf16=False, report_to="none")
    with pytest.raises(tfpipe.Error, match="`RewardTrainer` can't read.*\n.*from_list"):
        trl.RewardTrainer(model(), arguments, train_dataset=Dataset(pipeline("preference", 2)))


def test_a_gap_in_the_mask_of_a_pair_is_refused():
    turns = [say("assistant", "Hello"), say("user", "Hi"), say("assistant", "Hello")]
    chat = {"prompt": [say("user", "Hi")], "chosen": turns, "rejected": turns[:1]}
    with pytest.raises(tfpipe.Error, match="`chosen` has a gap"):
        make("dpo", Dataset(over([chat], TOKENIZED)))


DEFAULT_COLLATOR = {"data_collator": transformers.default_data_collator}


@pytest.mark.parametrize("extras", [DEFAULT_COLLATOR, {"processing_class": None}])
def test_trainer_keeps_packed_documents_apart(extras):
    data = Dataset(pipeline("messages", 7, RENAMED))
    trainer = make("plain", data, extras=extras, max_steps=1, per_device_train_batch_size=64)
    assert first_loss(trainer) == pytest.approx(loss_apart(7), abs=1e-4)


@pytest.mark.parametrize(("stages", "extras"), [("", DEFAULT_COLLATOR), ("|> batch(64)", {})])
def test_a_loader_keeps_packed_documents_apart(stages, extras):
    data = Loader(pipeline("messages", 7, f"{RENAMED} {stages}"))
    trainer = make("loader", data, extras=extras, max_steps=1, per_device_train_batch_size=64)
    assert first_loss(trainer) == pytest.approx(loss_apart(7), abs=1e-4)


def test_a_loader_is_refused_packed_documents_that_would_mix():
    with pytest.raises(tfpipe.Error, match="adds an `attention_mask`"):
        make("loader", Loader(pipeline("messages", 7, RENAMED)), max_steps=1).train()
    with pytest.raises(tfpipe.Error, match="`use_cache` on"):
        make("loader", None, Loader(pipeline("messages", 7, f"{RENAMED} |> batch(2)")), use_cache=True).evaluate()


def test_a_mask_does_let_packed_documents_see_each_other():
    batch = transformers.default_data_collator(list(pipeline("messages", 7, RENAMED)))
    loss = model()(**batch, attention_mask=torch.ones_like(batch["input_ids"]), use_cache=False).loss
    assert abs(loss.item() - loss_apart(7)) > 0.01


@pytest.mark.parametrize(
    ("stages", "settings", "message"),
    [
        (RENAMED, {}, "`DataCollatorWithPadding` adds an `attention_mask`\n.*default_data_collator"),
        (RENAMED, {"dataloader_num_workers": 1}, "adds an `attention_mask`"),
        (RENAMED, {"extras": DEFAULT_COLLATOR, "use_cache": True}, "`use_cache` on"),
        (f"{RENAMED} |> map(r => {{..r, attention_mask: r.input_ids > 0}})", {}, "rows have an `attention_mask`"),
        (f"{PACKED} |> map(r => {{..r, input_ids: r.ids, labels: causal_labels(r)}})", {}, "no `position_ids`"),
    ],
)
def test_trainer_is_refused_packed_documents_that_would_mix(stages, settings, message):
    data = Dataset(pipeline("messages", 7, stages))
    with pytest.raises(tfpipe.Error, match=message):
        make("plain", data, max_steps=1, **settings).train()
    with pytest.raises(tfpipe.Error, match=message):
        make("plain", None, data, **settings).evaluate()


@pytest.mark.parametrize("kind", ["plain", "sft"])
@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_a_model_that_cannot_keep_documents_apart_is_refused(kind, architecture):
    data = Dataset(pipeline("messages", 7, RENAMED))
    extras = DEFAULT_COLLATOR if kind == "plain" else {}
    with pytest.raises(tfpipe.Error, match="leave `pack` out"):
        make(kind, data, network=model(architecture), extras=extras, max_steps=1).train()


def test_sft_is_refused_a_collator_that_drops_the_positions():
    data = Dataset(pipeline("messages", 7, RENAMED))
    collator = transformers.DataCollatorForSeq2Seq(make("sft", data).processing_class)
    with pytest.raises(tfpipe.Error, match="leave out `data_collator=`"):
        make("sft", data, extras={"data_collator": collator}).train()


def test_trainer_takes_padded_rows_with_positions():
    row = "{input_ids: [0, 5, 6], labels: [-100, 5, 6], position_ids: [0, 0, 1], attention_mask: [0, 1, 1]}"
    make("plain", Dataset(tfpipe.eval(f"from_tensors({row})"))).train()
