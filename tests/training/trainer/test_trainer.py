from types import SimpleNamespace

import peft
import pytest
import transformers
import trl

from dataprep import DataprepError
from tests import tiny
from tests.helpers import random_pairs, stored
from tests.training.harness import FILL, PLAIN_SGD, RATE, make_trainer
from tests.training.oracle import (
    BUDGET,
    assert_same_training,
    cost,
    examples_of,
    mean_loss,
    weights,
    weights_after_random_batches,
)


def all_ids(data, split="train"):
    return sorted(tuple(ids) for ids, _ in stored(data, split))


def flat(batches):
    return [ids for batch in batches for ids in batch]


@pytest.mark.parametrize("with_peft", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"), [("Trainer", "qwen2"), ("Seq2SeqTrainer", "t5"), ("SFTTrainer", "qwen2")]
)
def test_the_cap_and_the_order_hold(name, kind, with_peft, prepared):
    data, model, is_seq2seq = prepared(kind), tiny.model(kind), kind == "t5"
    if with_peft:
        model = peft.get_peft_model(
            model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM" if is_seq2seq else "CAUSAL_LM")
        )
    trainer, recorder = make_trainer(data, model, name, FILL, eval_strategy="epoch")
    trainer.train()
    plan = data.plan(max_tokens=BUDGET)
    costs = [cost(batch, is_seq2seq) for batch in recorder.batches + recorder.evaluated]
    assert max(costs) == plan.worst_batch.tokens <= BUDGET
    assert costs[0] == max(costs[: len(recorder.batches)])
    assert len(recorder.batches) == 3 * plan.batches
    seen = [examples_of(batch) for batch in recorder.batches]
    epochs = [tuple(flat(seen[at : at + plan.batches])) for at in range(0, len(seen), plan.batches)]
    assert all(sorted(epoch) == all_ids(data) for epoch in epochs)
    assert len(set(epochs)) == 3
    assert sorted(flat(map(examples_of, recorder.evaluated))) == sorted(
        all_ids(data, "validation") * 3
    )
    assert "eval_loss" in trainer.state.log_history[-2]


@pytest.mark.parametrize(
    ("name", "kind", "pack"),
    [
        ("Trainer", "qwen2", False),
        ("Trainer", "qwen2", True),
        ("SFTTrainer", "qwen2", False),
        ("SFTTrainer", "qwen2", True),
        ("Seq2SeqTrainer", "t5", False),
    ],
)
def test_with_rows_per_step_the_budget_decides_memory_alone(name, kind, pack, prepared):
    data, start = prepared(kind), weights(tiny.model(kind))
    expected = weights_after_random_batches(tiny.model(kind), data, 8, 2, RATE)
    least, counts = data.plan().max_tokens, []
    for budget in (least, 4 * least):
        batching = {"max_tokens": budget, "rows_per_step": 8, "pack": pack}
        options = {**PLAIN_SGD, "num_train_epochs": 2}
        trainer, recorder = make_trainer(data, tiny.model(kind), name, batching, **options)
        assert trainer.train().global_step == 2 * -(-len(stored(data)) // 8)
        assert_same_training(weights(trainer.model), expected, start)
        costs = [cost(batch, kind == "t5") for batch in recorder.batches]
        assert costs[0] == max(costs) == data.plan(**batching).worst_batch.tokens <= budget
        counts.append(len(costs))
    assert counts[0] > counts[1]


def test_arguments_that_change_after_the_call_would_break_the_steps(prepared):
    trainer, _ = make_trainer(prepared("qwen2"), tiny.model("qwen2"), batching={"rows_per_step": 8})
    trainer.args.gradient_accumulation_steps += 1
    with pytest.raises(DataprepError, match="changed since trainer_kwargs"):
        trainer.train()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Trainer", "qwen2"), ("SFTTrainer", "qwen2"), ("Trainer", "mixtral"), ("Trainer", "t5")],
)
def test_the_evaluation_loss_does_not_move_with_the_budget(name, kind, prepared):
    data, changes = prepared(kind), {"output_router_logits": True} if kind == "mixtral" else {}
    rows = range(len(stored(data, "validation")))
    expected = pytest.approx(mean_loss(tiny.model(kind), data, rows, "validation").item(), rel=1e-6)
    for budget in (200, 800):
        trainer, _ = make_trainer(data, tiny.model(kind, **changes), name, {"max_tokens": budget})
        for metrics in (trainer.evaluate(), trainer.state.log_history[-1]):
            assert (metrics["eval_loss"], metrics["eval_token_loss"]) == (expected, expected)
    metrics = trainer.predict(trainer.eval_dataset).metrics
    assert (metrics["test_loss"], metrics["test_token_loss"]) == (expected, expected)


def test_another_folder_is_evaluated_under_the_cap(prepared, build):
    other = build(random_pairs(30, seed=5, longest=60), max_len=200)
    options = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "max_steps": 1}
    options |= {"load_best_model_at_end": True, "learning_rate": 0.0}
    for given in (other, other.path):
        model, batching = tiny.model("qwen2"), {"eval_data": given}
        trainer, recorder = make_trainer(prepared("qwen2"), model, batching=batching, **options)
        trainer.train()
        assert sorted(flat(map(examples_of, recorder.evaluated))) == all_ids(other)
        assert 90 < max(cost(batch, False) for batch in recorder.evaluated) <= BUDGET
    assert trainer.state.best_metric == pytest.approx(mean_loss(model, other, range(30)).item())
    for batching, said in (
        ({"eval_data": other, "max_tokens": 96}, "eval_data, .*Raise --max-tokens"),
        ({"eval_data": build(random_pairs(9), "inst")}, "vocabulary differs"),
    ):
        with pytest.raises(DataprepError, match=said):
            make_trainer(prepared("qwen2"), model, batching=batching)


@pytest.mark.parametrize("kind", tiny.SEQ2SEQ)
def test_predict_with_generate(kind, prepared):
    data = prepared(kind)
    options = {"predict_with_generate": True, "generation_max_length": 5}
    trainer, _ = make_trainer(data, tiny.model(kind), "Seq2SeqTrainer", **options)
    predicted, rows = trainer.predict(trainer.eval_dataset), stored(data, "validation")
    order = flat(data.plan().rows("validation"))  # the same under any budget
    expected = mean_loss(trainer.model, data, order, "validation").item()
    assert predicted.metrics["test_loss"] == pytest.approx(expected, rel=1e-6)
    assert len(predicted.predictions) == len(rows)
    assert predicted.predictions.ndim == 2  # ids, and not logits
    for index, labels in zip(order, predicted.label_ids.tolist(), strict=True):
        assert labels[: len(rows[index][1])] == rows[index][1]


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_set_ups_that_would_break_the_cap_are_refused(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    args = transformers.TrainingArguments("run", use_cpu=True)
    kwargs = data.trainer_kwargs(model, args)
    # SFTTrainer turns plain TrainingArguments into a new SFTConfig. trl 0.24 crashes in doing so
    # under transformers 5, so the test makes that config itself.
    other = trl.SFTConfig("run", use_cpu=True, bf16=False)
    with pytest.raises(DataprepError, match="give the same SFTConfig"):
        trl.SFTTrainer(model, other, processing_class=data.tokenizer(), **kwargs)
    args.per_device_train_batch_size = 2
    with pytest.raises(DataprepError, match="2 items at once"):
        transformers.Trainer(model, args, **kwargs).train()
    args._n_gpu = 2
    with pytest.raises(DataprepError, match="torchrun --nproc-per-node 2"):
        data.trainer_kwargs(model, args)
    model.hf_device_map = {"model": 0, "lm_head": 1}  # Trainer sets n_gpu to 1 for such a model
    assert "train_dataset" in data.trainer_kwargs(model, args)


def test_ranks_that_share_their_batches_are_refused_rows_per_step(prepared, monkeypatch):
    monkeypatch.setenv("PARALLELISM_CONFIG_TP_SIZE", "2")
    with pytest.raises(DataprepError, match=r'Under tensor parallelism.*rows_per_step="fill"'):
        make_trainer(
            prepared("qwen2"),
            tiny.model("qwen2"),
        )
    make_trainer(prepared("qwen2"), tiny.model("qwen2"), batching=FILL)


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_deepspeeds_sizes_follow_the_changed_arguments(prepared):
    args = transformers.TrainingArguments("run", use_cpu=True)
    args.hf_deepspeed_config = SimpleNamespace(config={"train_micro_batch_size_per_gpu": 8})
    prepared("qwen2").trainer_kwargs(tiny.model("qwen2"), args, rows_per_step=4)
    assert args.hf_deepspeed_config.config == {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 4,
        "train_batch_size": 4,
    }
