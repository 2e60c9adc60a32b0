"""A real trainer's step, `preflight` and the prediction take the same memory under each loss."""

from dataclasses import replace

import datasets
import pytest

import dataprep
from dataprep.memory import losses
from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.timeline import Timeline
from dataprep.memory.tracing.fake_model import build_model
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape
from tests.memory.real_runs import bytes_of, predicted_peak, profiled_peak, spec_of
from tests.training.harness import make_trainer
from tests.training.limiting import runs

SIZES = {"num_hidden_layers": 1, "vocab_size": 16000}


@pytest.fixture(scope="module")
def data(build):
    """One batch, with some padding, of which nearly every token is trained."""
    return build([{"text": "the order " * words} for words in (200, 199)], "plain")


@pytest.mark.parametrize(
    ("trainer", "arguments", "recipe"),
    [
        ("Trainer", {}, {}),
        ("Trainer", {"label_smoothing_factor": 0.1}, {"label_smoothing": 0.1}),
        ("Trainer", {"bf16": True}, {"autocast": "bf16"}),
        ("SFTTrainer", {}, {"loss": "fused"}),
    ],
)
def test_they_agree_with_a_real_step(trainer, arguments, recipe, data):
    if trainer == "SFTTrainer" and not losses.trl_tiled_loss():
        pytest.skip("this trl has no tiled head")
    spec, batching = spec_of("llama", SIZES, **recipe), {"max_tokens": 4096}
    model = build_model(spec)
    arguments = {"max_steps": 2, "optim": "adamw_torch_fused", **arguments}
    made, recorder = make_trainer(data, model, trainer, batching, **arguments)
    made.remove_callback(recorder)
    real = bytes_of(model) + profiled_peak(made.train)
    tried = dataprep.preflight(build_model(spec), data, made.args, **batching).peak_bytes
    worst = data.plan(**batching).worst_batch
    predicted = predicted_peak(spec, TrainingLoop(), BatchShape(worst.rows, worst.length))
    print(f"error {tried / real - 1:+.4f} tried, {predicted / real - 1:+.4f} predicted")
    assert [tried, predicted] == pytest.approx([real, real], rel=0.02)


@pytest.mark.parametrize("loss", ["fused", "liger"])
def test_a_fused_loss_holds_no_logits_for_the_whole_batch(loss):
    sizes, shape = {"vocab_size": 100_000}, BatchShape(16, 2048)
    full, fused = (
        predicted_peak(spec_of("llama", sizes, cuda=True, loss=name), TrainingLoop(), shape)
        for name in ("full", loss)
    )
    assert full - fused == pytest.approx(3 * 4 * shape.tokens * 100_000, rel=0.03)


@pytest.mark.parametrize("name", ["DPO", "Reward"])
def test_a_preference_step_agrees_too(name):
    if name == "DPO" and not losses.trl_tiled_loss():
        pytest.skip("this trl has no tiled head")
    recipe = (
        {"loss": "fused"} if name == "DPO" else {"architecture": "LlamaForSequenceClassification"}
    )
    spec = spec_of(
        "llama", {**SIZES, "pad_token_id": 0, "num_labels": 1, "vocab_size": 1000}, **recipe
    )
    pair = {"prompt": "a", "chosen": " the order" * 200, "rejected": " the order" * 199}
    model, models = build_model(spec), {"ref_model": build_model(spec)} if name == "DPO" else {}
    rows = {"train_dataset": datasets.Dataset.from_list([pair] * 2), "eval_dataset": None}
    values = {"max_steps": 2, "optim": "adamw_torch_fused", "eval_strategy": "no"}
    values |= {"gradient_accumulation_steps": 1, "max_length": 1024}
    trainer = runs.trl_trainer(name, keywords={"model": model, **models, **rows}, **values)
    batch = next(iter(trainer.get_train_dataloader()))
    held = sum(map(bytes_of, models.values()))
    real = bytes_of(model) + held + profiled_peak(trainer.train)
    reference = trace_pass(replace(spec, evaluating_ranks=1)) if models else None
    timeline = Timeline(trace_pass(spec), spec, TrainingLoop(reference_bytes=held), 0, reference)
    predicted = sum(timeline.parts(BatchShape(*batch["input_ids"].shape)).values())
    print(f"error {predicted / real - 1:+.4f}")
    assert predicted == pytest.approx(real, rel=0.02)
