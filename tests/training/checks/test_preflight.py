import itertools

import peft
import pytest
import torch
import transformers
import trl.models

import dataprep
from dataprep import DataprepWarning
from dataprep.training.checks.preflight import measuring
from dataprep.training.trainer import watch
from tests import tiny
from tests.helpers import stored
from tests.training.harness import FILL, arguments, make_trainer
from tests.training.oracle import BUDGET, examples_of

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")


@pytest.mark.parametrize("kind", ["qwen2", "t5"])
def test_it_runs_the_worst_batches_and_leaves_no_trace(kind, prepared):
    data, model = prepared(kind), tiny.model(kind, attention_dropout=0.5, dropout_rate=0.5).eval()
    model(**next(iter(data.loader()))).loss.backward()
    before = [(p.clone(), p.grad.clone()) for p in model.parameters()]
    random_state = torch.get_rng_state()
    args = transformers.TrainingArguments("run", use_cpu=True, gradient_checkpointing=True)
    result = dataprep.preflight(model, data, args, max_tokens=BUDGET)
    assert result.ok
    assert (
        result.batches[0].tokens == data.plan(max_tokens=BUDGET, rows_per_step=8).worst_batch.tokens
    )
    filled = dataprep.preflight(model, data, args, max_tokens=BUDGET, rows_per_step="fill")
    assert filled.batches[0].tokens == data.plan(max_tokens=BUDGET).worst_batch.tokens
    assert max(s.length for s in result.batches) == data.plan().longest_batch.length
    assert torch.equal(random_state, torch.get_rng_state())
    assert not model.training
    assert not model.is_gradient_checkpointing
    for parameter, (weights, gradient) in zip(model.parameters(), before, strict=True):
        assert torch.equal(parameter, weights)
        assert torch.equal(parameter.grad, gradient)


def test_the_peak_includes_gradients_and_optimizer_state(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    weights = sum(parameter.nbytes for parameter in model.parameters())
    adamw, adafactor = (
        dataprep.preflight(model, data, optimizer=o).peak_bytes for o in ("adamw", "adafactor")
    )
    assert adamw - adafactor == pytest.approx(2 * weights, rel=0.05)
    assert adamw > 4 * weights + 3 * 90 * 1000 * 4


def test_the_peak_includes_the_copy_that_foreach_adamw_makes(prepared):
    """The batch is small beside the weights, so the optimizer's step is the peak."""
    model = tiny.model("qwen2", hidden_size=256, intermediate_size=256, num_hidden_layers=12)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    data = dataprep.build([{"text": "ab"}], tokenizer="bytes", out="short")
    peak = dataprep.preflight(model, data, optimizer="adamw_torch").peak_bytes
    assert peak == pytest.approx(5 * weights, rel=0.01)


def test_it_moves_the_model_to_the_device_of_its_arguments(prepared, monkeypatch):
    model, moves = tiny.model("qwen2"), []
    monkeypatch.setattr(model, "to", moves.append)
    args = transformers.TrainingArguments("run", use_cpu=True)
    assert dataprep.preflight(model, prepared("qwen2"), args).ok
    assert moves == [args.device]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(DataprepWarning, match="The model is on the CPU"):
        assert dataprep.preflight(model, prepared("qwen2")).peak_bytes is None


def test_it_names_fp16_weights_under_the_gradient_scaler(prepared):
    args = transformers.TrainingArguments("run", use_cpu=True)
    args.fp16 = True
    with pytest.warns(DataprepWarning, match="the first optimizer step would fail"):
        assert not dataprep.preflight(tiny.model("qwen2").half(), prepared("qwen2"), args).ok
    assert dataprep.preflight(tiny.model("qwen2"), prepared("qwen2"), args).ok


@pytest.mark.skipif(
    not hasattr(trl.models, "enable_selective_activation_checkpointing"), reason="this trl lacks it"
)
def test_it_takes_trls_selective_checkpointing(prepared):
    values = {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"selective": True}}
    data, args = prepared("qwen2"), arguments(trl.SFTConfig, **values)
    assert dataprep.preflight(tiny.model("qwen2"), data, args).ok
    trainer, _ = make_trainer(data, tiny.model("qwen2"), "SFTTrainer", max_steps=1, **values)
    assert dataprep.preflight(trainer=trainer).ok
    assert trainer.train().global_step == 1


def test_it_says_where_it_cannot_run(prepared, monkeypatch):
    def problem(model, args=None):
        with pytest.warns(DataprepWarning, match="can't run"):
            result = dataprep.preflight(model, prepared("qwen2"), args)
        assert (result.peak_bytes, result.batches) == (None, [])
        return result.problems[0]

    assert "meta device" in problem(tiny.model("qwen2").to("meta"))
    partitioned = tiny.model("qwen2")
    partitioned.lm_head.weight.ds_id = 0  # as ZeRO-3 marks a weight
    assert "ZeRO-3" in problem(partitioned)
    args = transformers.TrainingArguments("run", use_cpu=True)
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    assert "FSDP" in problem(tiny.model("qwen2"), args)


def test_each_device_of_a_split_model_is_measured():
    layers = torch.nn.ModuleList(
        torch.nn.Linear(100, 10, bias=False, device=device) for device in ("cpu", "meta")
    )
    with measuring(layers) as peaks:
        torch.empty(7, device="cpu")
        torch.empty(500, device="meta")
    assert peaks() == {"cpu": 4 * 1007, "meta": 4 * 1500}


def checkpointed(**changes):
    model = tiny.model("qwen2", **changes)
    model.gradient_checkpointing_enable()
    return model


def unfrozen():
    return peft.get_peft_model(tiny.model("qwen2"), peft.LoraConfig()).requires_grad_(True)


@pytest.mark.parametrize(
    ("make", "options", "said"),
    [
        (
            lambda: tiny.model("qwen2", use_cache=False),
            {"gradient_checkpointing": True},
            "asked for, but not active",
        ),
        (lambda: checkpointed(use_cache=False).eval(), {}, "not active in evaluation mode"),
        (checkpointed, {}, "use_cache is on"),
        (unfrozen, {}, "base weights are not frozen under LoRA"),
        (lambda: tiny.model("qwen2").requires_grad_(False), {}, "The loss has no gradient"),
        (lambda: tiny.model("qwen2", vocab_size=100), {}, "beyond the model's embedding table"),
        (lambda: tiny.model("gpt2"), {}, "beyond the model's 64 positions"),
    ],
)
def test_it_names_the_classic_mistakes(make, options, said, prepared):
    with pytest.warns(DataprepWarning, match=said):
        result = dataprep.preflight(make(), prepared("qwen2"), **options)
    assert (result.ok, len(result.problems)) == (False, 1)


@pytest.mark.parametrize("leak", [0, 2**22])
def test_the_watch_warns_of_memory_that_keeps_rising(leak, prepared, monkeypatch, recwarn):
    monkeypatch.setattr(watch, "_allocated", itertools.count(2**30, leak).__next__)
    trainer, _ = make_trainer(prepared("qwen2"), tiny.model("qwen2"), num_train_epochs=4)
    trainer.add_callback(dataprep.MemoryWatch(trainer))
    trainer.train()
    assert sum("keeps tensors alive" in str(warning.message) for warning in recwarn) == bool(leak)


def test_the_watch_names_the_batch_that_ran_out_of_memory(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2")
    trainer, recorder = make_trainer(data, model, batching=FILL, gradient_accumulation_steps=3)
    trainer.add_callback(dataprep.MemoryWatch(trainer))

    def run_out(gradient):
        if len(recorder.batches) == data.plan(max_tokens=BUDGET).batches + 5:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.lm_head.weight.register_hook(run_out)
    with pytest.raises(torch.OutOfMemoryError) as error:
        trainer.train()
    last, indexes = recorder.batches[-1], {tuple(ids): i for i, (ids, _) in enumerate(stored(data))}
    [note] = error.value.__notes__
    assert "{} × {}".format(*last["input_ids"].shape) in note
    assert str([indexes[ids] for ids in examples_of(last)]) in note
