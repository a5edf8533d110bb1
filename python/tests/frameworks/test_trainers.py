"""Accelerate, transformers and Lightning on two processes: every element once an epoch, and an exact resume."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download


def assert_once_each(ranks, phase, rows):
    assert len(ranks[0][phase]) == len(ranks[1][phase])
    assert sorted(number for seen in ranks for batch in seen[phase] for number in batch) == list(range(rows))


def assert_trained(ranks, rows):
    assert_once_each(ranks, "train 0", rows)
    assert_once_each(ranks, "train 1", rows)
    assert ranks[0]["train 0"] != ranks[0]["train 1"]


def steps(seen):
    return [batch for phase in sorted(seen) if phase.startswith("train") for batch in seen[phase]]


@pytest.mark.parametrize(
    "options",
    [{"by_script": False}, {"by_script": True, "workers": 2}, {"by_script": False, "workers": 2, "dispatch": False}],
)
def test_accelerate(job, options):
    rows = 24 if "dispatch" in options else 26
    whole = job("accelerate", rows=rows, **options)
    assert_trained(whole, rows)
    assert whole[0]["steps"] == len(whole[0]["train 0"])
    # Unless it dispatches, accelerate can't tell its own padding of any iterable dataset.
    assert whole[0]["gathered"][: rows + 1 if "dispatch" in options else None] == list(range(rows + 1))
    resumed = job("accelerate", rows=rows, first_epoch=1, skipped=2, **options)
    assert [seen["train 1"] for seen in resumed] == [seen["train 1"][2:] for seen in whole]


@pytest.mark.parametrize(
    ("stages", "message"),
    [("|> shard(2, 0)", "dealt to 2 ranks again"), ("|> batch(3) |> repeat(2)", "differ in size")],
)
def test_accelerate_is_refused_what_it_would_lose(job, stages, message):
    with pytest.raises(RuntimeError, match=message):
        job("accelerate", rows=10, by_script=True, stages=stages)


@pytest.mark.parametrize("by_script", [False, True])
def test_transformers(job, by_script):
    whole = job("transformers", rows=26, by_script=by_script)
    assert_trained(whole, 26)
    assert whole[0]["gathered"] == list(range(27))
    for step in (4, 6):
        resumed = job("transformers", rows=26, by_script=by_script, resume=f"out/checkpoint-{step}")
        assert [steps(seen) for seen in resumed] == [steps(seen)[step:] for seen in whole]


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({"by_script": False}, 4),
        ({"by_script": True, "workers": 2}, 4),
        ({"by_script": False, "is_stateful": True}, 4),
        ({"by_script": True, "is_stateful": True, "workers": 2}, 4),
        ({"by_script": False, "workers": 2, "save_every": 1}, 5),
        ({"by_script": True, "is_stateful": True, "save_every": 1}, 6),
        ({"by_script": True, "save_every": 4}, 4),
    ],
)
def test_lightning(job, options, step):
    whole = job("lightning", rows=26, **options)
    assert_trained(whole, 26)
    assert_once_each(whole, "val 0", 27)
    resumed = job("lightning", rows=26, resume=f"out/step={step}.ckpt", **options)
    assert [steps(seen) for seen in resumed] == [steps(seen)[step:] for seen in whole]


def test_lightning_is_refused_a_state_that_is_ahead(job):
    with pytest.raises(RuntimeError, match="reads a batch ahead"):
        job("lightning", rows=26, by_script=True, is_stateful=True, stages="|> filter(x => x > 0)")


def test_packing_leaves_the_loss_alone(job, tmp_path):
    model = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns="*.json", local_files_only=True)
    examples = Path(__file__).parents[3] / "examples"
    options = {"script": str(examples / "chat.tfp"), "chats": str(examples / "data/chats.jsonl"), "model": model}
    packed, apart = (job("fine_tuning", is_packed=is_packed, **options)[0] for is_packed in (True, False))
    assert (packed["rows"], apart["rows"]) == (2, 4)
    assert packed["losses"][1] < packed["losses"][0]
    assert packed["losses"] == pytest.approx(apart["losses"], abs=2e-4)
