import copy

import peft
import pytest
import torch
import transformers

from dataprep import DataprepError
from tests import tiny
from tests.helpers import random_pairs
from tests.training import custom_losses as custom
from tests.training.harness import Recorder, arguments, first_step, make_trainer
from tests.training.oracle import (
    assert_same_gradient,
    gradient,
    mean_loss,
    one_big_batch_gradient,
    weights,
)

DENSE = ["qwen2", "llama", "phi3", "gpt_neox", "xglm", "bloom"]
EXPERTS = ["mixtral", "qwen3_moe"]
HYBRID = ["lfm2", "bamba"]
WITH_VISION = ["gemma3", "gemma4", "qwen3_5"]
CAUSAL = DENSE + EXPERTS + HYBRID + WITH_VISION


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, kind) for kind in CAUSAL for name in ("Trainer", "SFTTrainer")),
        *((name, kind) for kind in tiny.SEQ2SEQ for name in ("Trainer", "Seq2SeqTrainer")),
        ("Trainer", "bart"),  # its decoder alone, whose own loss doesn't shift the labels
    ],
)
def test_an_accumulated_step_has_the_gradient_of_one_big_batch(name, kind, prepared):
    data, changes = prepared(kind), {"router_aux_loss_coef": 0.0} if kind in EXPERTS else {}
    trainer, rows, got = first_step(data, tiny.model(kind, **changes), name)
    assert_same_gradient(got, one_big_batch_gradient(tiny.model(kind), data, rows))
    assert (trainer.compute_loss_func is None) == (kind in CAUSAL)


@pytest.mark.parametrize("name", ["Trainer", "SFTTrainer"])
@pytest.mark.parametrize("kind", EXPERTS)
def test_the_auxiliary_loss_counts_once_a_step(kind, name, prepared):
    data, model = prepared(kind), tiny.model(kind, output_router_logits=True)
    trainer, rows, got = first_step(data, copy.deepcopy(model), name)
    batches = [trainer.data_collator([trainer.train_dataset[index]]) for index in range(4)]
    shares = torch.tensor([(batch["labels"] != -100).sum() for batch in batches], dtype=torch.float)
    auxiliary = torch.stack([model(**batch).aux_loss for batch in batches])
    without = one_big_batch_gradient(model, data, rows)
    gradients = []
    # trl's newer releases take the plain mean over the batches themselves.
    for each in (shares / shares.sum(), torch.full([4], 0.25))[: 1 + (name == "SFTTrainer")]:
        model.zero_grad()
        (mean_loss(model, data, rows) + 0.5 * auxiliary @ each).backward(retain_graph=True)
        gradients.append(gradient(model))
    assert (got - without).norm() > 0.01 * without.norm()
    assert_same_gradient(got, min(gradients, key=lambda expected: (got - expected).norm()))


@pytest.mark.parametrize("name", ["Trainer", "SFTTrainer"])
@pytest.mark.parametrize("batching", [{}, {"pack": True}])
def test_a_trained_first_token_is_not_counted(name, batching, build):
    data = build(random_pairs(40, longest=20), max_len=90, train_on="all")
    model = tiny.model("gemma4")
    model.loss_type = None  # Trainer then counts the labels without shifting them
    _, rows, got = first_step(data, model, name, batching)
    assert_same_gradient(got, one_big_batch_gradient(tiny.model("gemma4"), data, rows))


@pytest.mark.parametrize("kind", ["qwen2", "gemma4", "t5"])
def test_label_smoothing(kind, prepared):
    data = prepared(kind)
    _, rows, got = first_step(data, tiny.model(kind), "Trainer", label_smoothing_factor=0.1)
    assert_same_gradient(got, one_big_batch_gradient(tiny.model(kind), data, rows, smoothing=0.1))


class Fused(transformers.Qwen2ForCausalLM):
    """As Liger's and Unsloth's: it needs the labels, and gives no logits."""

    def forward(self, input_ids, attention_mask, labels):
        loss = super().forward(input_ids, attention_mask, labels=labels).loss
        return transformers.modeling_outputs.CausalLMOutput(loss=loss)


def test_a_fused_loss_is_kept_and_weighted(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    model.__class__ = Fused
    _, rows, got = first_step(data, model, "Trainer")
    assert_same_gradient(got, one_big_batch_gradient(tiny.model("qwen2"), data, rows))


@pytest.mark.parametrize("wrapped_by", ["the user", "SFTTrainer"])
def test_under_lora(wrapped_by, prepared):
    data, model = prepared("gemma4"), tiny.model("gemma4")
    lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "up_proj"])
    if wrapped_by == "the user":
        started = peft.get_peft_model(model, lora), "Trainer", None, None
    else:
        started = model, "SFTTrainer", None, {"peft_config": lora}
    trainer, rows, got = first_step(data, *started, learning_rate=0.0)
    assert_same_gradient(got, one_big_batch_gradient(trainer.model, data, rows))
    assert trainer.evaluate()["eval_token_loss"] > 0


def test_outside_the_trainer_the_models_loss_stays_its_mean(prepared):
    data, model = prepared("gemma4"), tiny.model("gemma4")
    first_step(data, model, "Trainer")
    batch = data.collator()(list(data.dataset().select(range(5))))
    expected = mean_loss(model, data, range(5)).item()
    assert copy.deepcopy(model)(**batch).loss.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "way",
    [
        custom.ModelsMean,
        custom.OwnMean,
        custom.SuperWithoutCount,
        custom.OwnSum,
        custom.SaysItIgnoresTheCount,
        custom.DividesByTheAccumulation,
        custom.mean_function,
        custom.sum_function,
    ],
)
def test_a_users_own_loss_is_weighed_whether_it_uses_the_count_or_not(way, prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    keywords, mixin = (None, way) if isinstance(way, type) else ({"compute_loss_func": way}, None)
    trainer, rows, got = first_step(
        data, model, "Trainer", {"max_tokens": 400}, keywords, mixin=mixin, learning_rate=0.0
    )
    assert_same_gradient(got, one_big_batch_gradient(model, data, rows))
    logged = trainer.state.log_history[-1]["train_loss"]
    assert logged == pytest.approx(mean_loss(model, data, rows).item(), rel=1e-5)
    expected = mean_loss(model, data, range(len(data.dataset("validation"))), "validation").item()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected, rel=1e-5)


def test_a_training_step_that_bypasses_compute_loss_is_refused_before_any_update(prepared):
    class OwnStep:
        def training_step(self, model, inputs, num_items_in_batch=None):
            self.accelerator.backward(loss := model(**inputs).loss)
            return loss.detach()

    trainer, _ = make_trainer(prepared("qwen2"), tiny.model("qwen2"), mixin=OwnStep)
    with pytest.raises(DataprepError, match="Compute your loss in compute_loss"):
        trainer.train()
    assert torch.equal(weights(trainer.model), weights(tiny.model("qwen2")))


@pytest.mark.parametrize("kind", ["gemma4", "t5"])
def test_under_model_init(kind, prepared):
    data, recorder = prepared(kind), Recorder(tiny.model(kind))
    args = arguments(max_steps=1, max_grad_norm=0, learning_rate=0.0)
    trainer = transformers.Trainer(
        model_init=lambda: tiny.model(kind),
        args=args,
        callbacks=[recorder],
        **data.trainer_kwargs(tiny.model(kind), args),
    )
    trainer.train()
    batches = map(trainer.train_dataset.batch, range(args.gradient_accumulation_steps))
    rows = [row for batch in batches if not batch.is_filler for row in batch.examples]
    assert_same_gradient(recorder.gradients[0], one_big_batch_gradient(trainer.model, data, rows))
    held_out = range(len(data.dataset("validation")))
    expected = pytest.approx(mean_loss(trainer.model, data, held_out, "validation").item())
    metrics = trainer.evaluate()
    assert (metrics["eval_loss"], metrics["eval_token_loss"]) == (expected, expected)
