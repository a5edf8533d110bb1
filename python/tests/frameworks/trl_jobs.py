"""Tiny models for TRL's trainers, and a job that records what a trainer gives its model."""

import hashlib
import re
from pathlib import Path

import pyarrow
import torch
import transformers
import trl

import tfpipe.torch
import tfpipe.transformers

MODEL = str(Path(__file__).parents[3] / "examples/data/chat_model")

# Row `n` spells its number between `<` and `>`, so the tokens that reach the model tell which rows they are.
ROWS = {
    "text": lambda n: {"text": f"<{n}> {'peas ' * (n % 4)}"},
    "messages": lambda n: {"messages": [say("user", "Hi " * (n * 7 % 11)), say("assistant", f"<{n}>")]},
    "completion": lambda n: {"prompt": "Hi " * (n % 4 + 1), "completion": f"<{n}>"},
    "preference": lambda n: {
        "prompt": [say("user", "Hi " * (n % 4))],
        "chosen": [say("assistant", f"<{n}>")],
        "rejected": [say("assistant", "Once a week.")],
    },
    "prompt": lambda n: {"prompt": [say("user", f"<{n}>")], "number": n},
}


def say(role, content):
    return {"role": role, "content": content}


def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


def model(kind="llama", **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    if kind == "llama":
        # With large weights the loss depends strongly on the context, so a leak can't hide in rounding.
        options |= {"intermediate_size": 16, "initializer_range": 0.5}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer()), eos_token_id=2, **sizes, **options)
    return transformers.AutoModelForCausalLM.from_config(config)


def pipeline(layout, count, stages=""):
    return over([ROWS[layout](n) for n in range(count)], stages)


def over(rows, stages):
    code = f"from_slices(table) {stages}".replace("MODEL", f'"{MODEL}"')
    return tfpipe.eval(code, table=pyarrow.Table.from_pylist(rows))


def reward(completion_ids, **_):
    return [float(sum(ids) % 7) for ids in completion_ids]


def make(kind, train, evaluate=None, network=None, extras=None, **settings):
    settings = {
        "output_dir": "out",
        "use_cpu": True,
        "bf16": False,
        "report_to": "none",
        "disable_tqdm": True,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 2,
        "learning_rate": 0.01,
        "logging_steps": 1,
        "save_strategy": "no",
    } | settings
    given = {"train_dataset": train, "eval_dataset": evaluate, "processing_class": tokenizer()} | (extras or {})
    network = network or model()
    if kind == "plain":
        return transformers.Trainer(network, transformers.TrainingArguments(**settings), **given)
    if kind == "loader":
        return tfpipe.transformers.Trainer(network, transformers.TrainingArguments(**settings), **given)
    if kind == "sft":
        return trl.SFTTrainer(network, args=trl.SFTConfig(**settings), **given)
    if kind == "dpo":
        return trl.DPOTrainer(network, model(), args=trl.DPOConfig(**settings), **given)
    config = trl.GRPOConfig(**{"num_generations": 4, "max_completion_length": 3} | settings)
    return trl.GRPOTrainer(network, reward, args=config, **given)


def trained_rows(kind, batch, decode):
    """The numbers of the rows that count in the loss of this batch."""
    if kind == "sft":
        texts = [labels[labels != -100] for labels in batch["labels"]]
    elif kind == "dpo":
        texts = [ids[mask == 1] for ids, mask in zip(batch["input_ids"], batch["completion_mask"], strict=True)]
    else:
        texts = [ids for ids, mask in zip(batch["prompt_ids"], batch["completion_mask"], strict=True) if mask.any()]
    return [int(number) for ids in texts for number in re.findall(r"<(\d+)>", decode(ids))]


def train_and_resume(name, kind, layout, count, stages, resumes, is_sized=True, wrapper="Loader", **settings):
    """Train from the start, and then from each step of `resumes`."""
    if not is_sized:
        stages = f"|> filter(r => true) {stages}"

    def run(step):
        wrap = getattr(tfpipe.torch, wrapper)
        train = wrap(pipeline(layout, count, f"|> shuffle {stages}"), seed=0)
        evaluate = wrap(pipeline(layout, count, stages))
        assert is_sized or "size unknown" in repr(train._dataset)
        schedule = {"output_dir": name, "save_strategy": "no" if step else "steps", "save_steps": 1}
        schedule |= {"eval_strategy": "steps", "eval_steps": 3}
        trainer = make(kind, train, evaluate, num_train_epochs=2, **schedule, **settings)
        record = {"train": [], "eval": []}
        compute_loss = trainer.compute_loss

        def recording(network, batch, *arguments, **keywords):
            rows = trained_rows(kind, batch, trainer.processing_class.decode)
            record["train" if network.training else "eval"].append([trainer.state.global_step, rows])
            return compute_loss(network, batch, *arguments, **keywords)

        trainer.compute_loss = recording
        trainer.train(resume_from_checkpoint=step and f"{name}/checkpoint-{step}")
        weights = torch.cat([weight.flatten() for weight in trainer.model.parameters()])
        assert weights.isfinite().all()
        digest = hashlib.sha256(weights.detach().numpy().tobytes()).hexdigest()
        first_loss = trainer.state.log_history[0]["loss"]
        return record | {"weights": digest, "first loss": first_loss, "steps": trainer.state.global_step}

    return {str(step or "whole"): run(step) for step in (None, *resumes)}
