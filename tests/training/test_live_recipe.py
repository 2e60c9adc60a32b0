"""`fit` from a loaded model, and `max_tokens="auto"`."""

import json
from unittest.mock import PropertyMock, patch

import peft
import pytest
import torch
import trl

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.api import auto_budget
from dataprep.memory import losses
from dataprep.memory.cards import GIB
from dataprep.training.checks.live_recipe import read_recipe
from tests import tiny
from tests.training.harness import arguments, make_trainer

pytestmark = pytest.mark.usefixtures("in_this_process")


def test_a_loaded_model_gets_the_answer_of_its_flags(prepared):
    data, base = prepared("qwen2"), tiny.model("qwen2").bfloat16()
    base.config.save_pretrained("model")
    lora = peft.LoraConfig(r=4, target_modules=["k_proj", "up_proj"], lora_dropout=0.1)
    args = arguments(
        bf16=True, gradient_checkpointing=True, optim="adafactor", gradient_accumulation_steps=3
    )
    live = dataprep.fit(data, model=peft.get_peft_model(base, lora), args=args, gpu="1GiB")
    flags = {"method": "lora", "lora_rank": 4, "lora_targets": "k_proj,up_proj"}
    flags |= {"lora_dropout": 0.1, "precision": "bf16", "autocast": "bf16", "accumulation": 3}
    flags |= {"rows_per_step": 24}
    flags |= {"gradient_checkpointing": True, "optimizer": "adafactor", "gpu": "1GiB"}
    typed = dataprep.fit(data.path, model="model", **flags)
    for key in ("recipe", "parts", "allocated_bytes", "trainable_parameters", "max_tokens"):
        assert live.to_dict()[key] == typed.to_dict()[key]


def test_frozen_weights_and_keywords_are_heeded():
    model = tiny.model("llama")
    model.model.embed_tokens.requires_grad_(False)
    figures = dataprep.fit(model=model, shape="2x8", gpu="1GiB", precision="bf16").to_dict()
    assert figures["trainable_parameters"] == model.num_parameters(only_trainable=True)
    assert figures["parts"]["weights"] == pytest.approx(2 * model.num_parameters(), rel=0.01)


def test_the_loss_and_the_sharding_are_read(monkeypatch):
    def read(key, args, model=None):
        return read_recipe(model or tiny.model("llama"), args, {}).get(key)

    tiled = "fused" if losses.trl_tiled_loss() else "full"
    assert read("loss", arguments(trl.SFTConfig)) == tiled
    assert read("loss", arguments(trl.SFTConfig, label_smoothing_factor=0.1)) == "full"
    assert read("loss", arguments(use_liger_kernel=True)) == "liger"
    split = tiny.model("llama", num_hidden_layers=3)
    split.model.layers[2].to("meta")
    assert read("layers_on_gpus", None, split) == (2, 1)
    args = arguments()
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    monkeypatch.setenv("FSDP_VERSION", "2")
    assert read("sharding", args) == "fsdp"
    args.deepspeed_plugin = zero({"stage": 3, "reduce_bucket_size": "auto"})
    assert (read("sharding", args), read("bucket_elements", args)) == ("zero3", 32**2)
    args.deepspeed_plugin = zero({"stage": 2, "offload_optimizer": {"device": "cpu"}})
    with pytest.raises(DataprepError, match="offloading"):
        read("sharding", args)


def zero(settings):
    return type("Plugin", (), {"deepspeed_config": {"zero_optimization": settings}})


def test_a_four_bit_model_is_read_as_qlora():
    model = peft.get_peft_model(tiny.model("llama"), peft.LoraConfig())
    model.get_base_model().is_loaded_in_4bit = True
    model.config.quantization_config = {
        "bnb_4bit_compute_dtype": "bfloat16",
        "bnb_4bit_use_double_quant": True,
    }
    wanted = {"method": "qlora", "precision": "bf16"}
    wanted |= {"kbit_preparation": True, "double_quantization": True}
    assert read_recipe(model, None, {}).items() >= wanted.items()


def test_checkpointing_some_layers_is_refused():
    args = arguments(
        gradient_checkpointing=True, gradient_checkpointing_kwargs={"every_n_layers": 2}
    )
    with pytest.raises(DataprepError, match="only some of the layers"):
        read_recipe(tiny.model("llama"), args, {})


def test_an_unknown_optimizer_is_refused():
    with pytest.raises(DataprepError, match=r"optimizer sgd\. Name the nearest"):
        dataprep.fit(model=tiny.model("llama"), args=arguments(optim="sgd"), shape="1x8", gpu="t4")


def test_auto_without_a_gpu_takes_the_default(prepared):
    data, args = prepared("qwen2"), arguments()
    with pytest.warns(DataprepWarning, match=f"no GPU.* {data.plan().max_tokens:,} tokens") as said:
        keywords = data.trainer_kwargs(tiny.model("qwen2"), args, max_tokens="auto")
    assert keywords["train_dataset"].feed.options.max_tokens == data.plan().max_tokens
    assert {warning.filename for warning in said} == {__file__}


@pytest.fixture
def free_gibibytes(monkeypatch):
    """While the budget is chosen, there is a GPU with this much free for each rank."""
    free, choose = [], auto_budget.choose

    def choose_on_a_gpu(planner, model, args, options):
        gpu = PropertyMock(return_value=torch.device("cuda", 0))
        with patch.object(type(args), "device", gpu):
            return choose(planner, model, args, options)

    def gather(own):
        return [int(size * GIB) for size in free] if own == [int(free[0] * GIB)] else own

    monkeypatch.setattr(auto_budget, "choose", choose_on_a_gpu)
    monkeypatch.setattr(auto_budget, "gather_object", gather)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (int(free[0] * GIB), 24 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
    return free


def test_auto_fits_the_fullest_rank_and_keeps_its_budget_on_resuming(prepared, free_gibibytes):
    data = prepared("qwen2")

    def run(free, steps, resume=False):
        free_gibibytes[:] = free
        model = tiny.model("qwen2", vocab_size=30_000)
        saving = {"save_strategy": "steps", "save_steps": 1, "max_steps": steps}
        trainer, _ = make_trainer(data, model, batching={"max_tokens": "auto"}, **saving)
        trainer.train(resume_from_checkpoint=resume)
        with open(f"run/checkpoint-{steps}/trainer_state.json") as file:
            saved = json.load(file)["stateful_callbacks"]["DataprepCallback"]
        return saved["attributes"]["max_tokens"], trainer.args

    with pytest.raises(DataprepError, match="Not even the longest row fits"):
        run([0.76], 1)
    budget, args = run([8, 1], 1)
    model = tiny.model("qwen2", vocab_size=30_000)
    assert 90 < budget == dataprep.fit(data, model=model, args=args, gpu="1GiB").max_tokens
    assert budget < dataprep.fit(data, model=model, args=args, gpu="8GiB").max_tokens
    assert run([8, 8], 2, resume=True)[0] == budget


def test_fit_and_preflight_cover_the_accumulation_that_trainer_kwargs_makes(prepared):
    data, model = prepared("qwen2"), tiny.model("qwen2", vocab_size=30_000)

    def read(args, **batching):
        figures = dataprep.fit(data, model=model, args=args, gpu="1GiB", **batching).to_dict()
        peak = dataprep.preflight(model, data, args, **batching).peak_bytes
        return figures["recipe"]["accumulation"], figures["batch"], peak

    args = arguments(per_device_train_batch_size=4)
    cut, whole, filled = read(args), read(args, max_tokens=999), read(args, rows_per_step="fill")
    assert [found[0] for found in (cut, whole, filled)] == [2, 1, 1]
    assert whole[1] == {"rows": 4, "length": 90, "tokens": 360}
    assert cut[2] > filled[2]  # the same batch, with the gradients held
    data.trainer_kwargs(model, args)
    assert args.gradient_accumulation_steps > 2
    assert (read(args), read(args, max_tokens=999)) == (cut, whole)
    without_args = dataprep.fit(data, model=model, gpu="1GiB")
    assert without_args.to_dict()["recipe"]["accumulation"] == 2


def test_the_advised_budget_allows_for_the_accumulation_that_it_causes(prepared):
    data = prepared("qwen2")
    with torch.device("meta"):  # its gradients take as much as several rows do
        model = tiny.model("qwen2", vocab_size=200_000, hidden_size=1024)
    asked = {"model": model, "args": arguments(per_device_train_batch_size=40), "gpu": "9GiB"}
    too_large = dataprep.fit(data, max_tokens=9999, **asked)
    assert (too_large.verdict, too_large.to_dict()["recipe"]["accumulation"]) == ("does not fit", 1)
    assert dataprep.fit(data, max_tokens=too_large.max_tokens, **asked).verdict == "fits"
    assert too_large.max_tokens == dataprep.fit(data, **asked).max_tokens
