"""Each setting that the prediction doesn't cover is refused by name, when a live trainer has it."""

import sys
from types import SimpleNamespace

import pytest
import torch
import transformers
import trl

import dataprep
from dataprep import DataprepError
from dataprep.memory.estimate import NOT_MODELLED
from dataprep.training.checks.live_recipe import read_recipe
from tests import tiny
from tests.helpers import ROOT
from tests.training.harness import arguments

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
FSDP = {"ACCELERATE_USE_FSDP": "true", "FSDP_AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP"}


@pytest.fixture
def trainer():
    return transformers.Trainer(model=tiny.model("llama"), args=arguments())


def refusal(trainer):
    with pytest.raises(DataprepError) as error:
        dataprep.fit(trainer=trainer, shape="1x8", gpu="3090")
    return str(error.value)


def zero(**settings):
    return SimpleNamespace(deepspeed_config={"zero_optimization": settings})


def checkpointing(**keywords):
    return {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": keywords}


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"activation_offloading": True}, "activation offloading"),
        (checkpointing(offload=True), "activation offloading"),
        (checkpointing(every_n_layers=2), "only some of the layers"),
        (checkpointing(selective=True), "selective checkpointing"),
        ({"deepspeed_plugin": zero(stage=2, offload_optimizer={"device": "cpu"})}, "offloading"),
        ({"deepspeed_plugin": zero(stage=3, offload_param={"device": "nvme"})}, "offloading"),
        ({"deepspeed_plugin": zero(stage=1)}, "ZeRO-1"),
        ({"deepspeed_plugin": zero(stage=3, stage3_prefetch_bucket_size=1e9)}, "prefetch"),
        ({"parallelism_config": SimpleNamespace(tp_size=2)}, "tensor parallelism"),
        ({"parallelism_config": SimpleNamespace(cp_size=2)}, "context parallelism"),
        ({"parallelism_config": SimpleNamespace(sp_size=2)}, "sequence parallelism"),
        ({"_n_gpu": 2}, "DataParallel. Start with torchrun"),
        ({"use_cache": True}, "Set use_cache=False"),
        ({"torch_compile": True}, "torch.compile"),
        ({"predict_with_generate": True, "eval_strategy": "epoch"}, "generation"),
        ({"num_generations": 4}, "generation"),
        ({"optim": "galore_adamw"}, "the optimizer galore_adamw"),
        ({"optim": "sgd", "optim_args": "momentum=0.9"}, "sgd with optim_args"),
    ],
)
def test_arguments(values, said, trainer):
    vars(trainer.args).update(values)
    assert said in refusal(trainer)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"ACCELERATE_DYNAMO_BACKEND": "INDUCTOR"}, "torch.compile"),
        ({"ACCELERATE_MIXED_PRECISION": "fp8"}, "fp8"),
        ({**FSDP, "FSDP_OFFLOAD_PARAMS": "true"}, "FSDP's offloading"),
        ({**FSDP, "FSDP_SHARDING_STRATEGY": "NO_SHARD"}, "FSDP's no_shard"),
        ({**FSDP, "FSDP_RESHARD_AFTER_FORWARD": "SHARD_GRAD_OP"}, "FSDP's shard_grad_op"),
        ({**FSDP, "FSDP_AUTO_WRAP_POLICY": "SIZE_BASED_WRAP"}, "policy size_based_wrap"),
        ({**FSDP, "FSDP_TRANSFORMER_CLS_TO_WRAP": "LlamaMLP"}, "wrapping of LlamaMLP"),
    ],
)
def test_the_launchers_variables(variables, said, trainer, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert said in refusal(trainer)


def test_unsloth(trainer, monkeypatch):
    monkeypatch.setitem(sys.modules, "unsloth", SimpleNamespace())
    assert "Unsloth" in refusal(trainer)


def test_a_compiled_model(trainer):
    trainer.model.model.layers[0].compile(backend="eager")
    assert "torch.compile" in refusal(trainer)


def test_a_device_map_that_offloads(trainer):
    trainer.model.hf_device_map = {"model": 0, "lm_head": "cpu"}
    assert "offloading by a device map" in refusal(trainer)


def test_a_model_that_checkpoints_one_layer(trainer):
    trainer.model.model.layers[0].gradient_checkpointing = True
    assert "only some of the layers" in refusal(trainer)


def test_another_trainer_of_trls(trainer):
    trainer.__class__ = type("GKDTrainer", (transformers.Trainer,), {"__module__": "trl.gkd"})
    assert "what GKDTrainer computes" in refusal(trainer)


def test_dpo_needs_its_trainer():
    with pytest.raises(DataprepError, match=r"DPOConfig without its trainer\. Pass trainer="):
        read_recipe(tiny.model("llama"), arguments(trl.DPOConfig), {})


@pytest.mark.parametrize(
    ("kind", "settings", "name"),
    [
        (torch.optim.AdamW, {"fused": True}, "adamw"),
        (torch.optim.AdamW, {}, "adamw-foreach"),
        (torch.optim.SGD, {}, "sgd"),
        (torch.optim.SGD, {"momentum": 0.9}, None),
        (torch.optim.AdamW, {"amsgrad": True}, None),
    ],
)
def test_the_trainers_own_optimizer(kind, settings, name, trainer):
    trainer.optimizer = kind(trainer.model.parameters(), **settings)
    if name is None:
        assert f"optimizer {kind.__name__} with these settings" in refusal(trainer)
    else:
        assert read_recipe(trainer.model, trainer.args, {}, trainer)["optimizer"] == name


def test_the_manual_has_the_list_that_fit_prints():
    manual = " ".join((ROOT / "docs/fit.md").read_text().lower().replace("`", "").split())
    assert [line for line in NOT_MODELLED if line.lower() not in manual] == []
