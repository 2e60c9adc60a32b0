"""`fit` from a loaded model and its arguments."""

import peft
import pytest
import torch
import trl

import dataprep
from dataprep import DataprepError
from dataprep.memory import losses
from dataprep.training.checks.live_recipe import read_recipe
from tests import tiny
from tests.training.harness import arguments

pytestmark = pytest.mark.usefixtures("in_this_process")


def test_a_loaded_model_gets_the_answer_of_its_flags(prepared):
    data, base = prepared("qwen2"), tiny.model("qwen2").bfloat16()
    base.config.save_pretrained("model")
    lora = peft.LoraConfig(r=4, target_modules=["k_proj", "up_proj"], lora_dropout=0.1)
    args = arguments(
        bf16=True, gradient_checkpointing=True, optim="adafactor", gradient_accumulation_steps=3
    )
    live = dataprep.fit(data, model=peft.get_peft_model(base, lora), args=args, gpu="3090")
    flags = {"method": "lora", "lora_rank": 4, "lora_targets": "k_proj,up_proj"}
    flags |= {"lora_dropout": 0.1, "precision": "bf16", "autocast": "bf16", "accumulation": 3}
    flags |= {"rows_per_step": 24}
    flags |= {"gradient_checkpointing": True, "optimizer": "adafactor", "gpu": "3090"}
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
    monkeypatch.setenv("FSDP_AUTO_WRAP_POLICY", "TRANSFORMER_BASED_WRAP")
    assert (read("sharding", args), read("reshards_after_forward", args)) == ("fsdp", True)
    monkeypatch.setenv("FSDP_RESHARD_AFTER_FORWARD", "false")
    assert read("reshards_after_forward", args) is False
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")  # as `accelerate launch` sets it
    assert read("autocast", args) == "bf16"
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
