"""Find the settings of a live model and its trainer that the prediction doesn't cover."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from transformers.modeling_layers import GradientCheckpointingLayer

from dataprep.support.loaded_model import unwrapped
from dataprep.training import parallelism
from dataprep.training.trainer import arguments

# DeepSpeed's defaults for the settings that decide how much of the model ZeRO-3 keeps gathered.
_ZERO3_DEFAULTS = {
    "stage3_max_reuse_distance": 1e9,
    "stage3_prefetch_bucket_size": 5e7,
    "stage3_param_persistence_threshold": 1e5,
}
_TRL_TRAINERS = ("SFTTrainer", "DPOTrainer", "KTOTrainer", "RewardTrainer")


def settings_not_modelled(model: Any, args: Any, trainer: Any = None) -> Iterator[str]:
    """Each setting by name. `args` and `trainer` may be None."""
    inner = unwrapped(model)
    yield from parallelism.shared_batches(model, args)
    if "unsloth" in sys.modules:  # importing it patches transformers' models
        yield "Unsloth"
    if _is_compiled(model, args):
        yield "torch.compile"
    places = set((getattr(inner, "hf_device_map", None) or {}).values())
    if places & {"cpu", "disk"} and places != {"cpu"}:
        yield "offloading by a device map"
    if getattr(args, "activation_offloading", False):
        yield "activation offloading"
    yield from _of_checkpointing(inner, args)
    if getattr(args, "predict_with_generate", False) and _evaluates(args, trainer):
        yield "generation, which predict_with_generate asks for"
    if hasattr(args, "num_generations"):  # as in GRPO and RLOO
        yield f"generation, which {type(args).__name__} trains on"
    if trainer is not None and not _is_known(trainer):
        yield f"what {type(trainer).__name__} computes"
    is_shared = parallelism.zero_settings(args).get("stage") or parallelism.fsdp_settings(args)
    if arguments.has_reference(args) and is_shared:
        yield "a reference pass under FSDP or DeepSpeed"
    if os.environ.get("ACCELERATE_MIXED_PRECISION") == "fp8":
        yield "mixed precision in fp8"


def _is_known(trainer: Any) -> bool:
    """trl's other trainers run teachers, judges or several passes."""
    of_trl = [kind for kind in type(trainer).__mro__ if kind.__module__.startswith("trl.")]
    return not of_trl or of_trl[0].__name__ in _TRL_TRAINERS


def _is_compiled(model: Any, args: Any) -> bool:
    if getattr(args, "torch_compile", False):
        return True
    if args is not None and os.environ.get("ACCELERATE_DYNAMO_BACKEND", "no").lower() != "no":
        return True
    return any(
        hasattr(module, "_orig_mod") or getattr(module, "_compiled_call_impl", None)
        for module in model.modules()
    )


def _evaluates(args: Any, trainer: Any) -> bool:
    return args.eval_strategy != "no" or getattr(trainer, "eval_dataset", None) is not None


def _of_checkpointing(inner: Any, args: Any) -> Iterator[str]:
    of_torch: dict[str, Any] = {}
    of_layers: dict[str, Any] = {}
    if arguments.checkpoints(args):
        of_torch, of_layers = arguments.checkpointing_settings(args)
    layers = [m for m in inner.get_decoder().modules() if isinstance(m, GradientCheckpointingLayer)]
    is_mixed = len({layer.gradient_checkpointing for layer in layers}) > 1
    if of_layers.get("every_n_layers", 1) != 1 or (is_mixed and not arguments.checkpoints(args)):
        yield "checkpointing only some of the layers"
    if of_layers.get("offload"):
        yield "activation offloading"
    if of_torch.get("selective") or of_torch.get("context_fn"):
        yield "selective checkpointing"


def sharding_not_modelled(model: Any, args: Any) -> Iterator[str]:
    """The settings of FSDP and DeepSpeed that `fit` has no model of."""
    zero = parallelism.zero_settings(args)
    for part in ("optimizer", "param"):
        if zero.get(f"offload_{part}", {}).get("device", "none") != "none":
            yield "DeepSpeed's offloading"
    if zero.get("stage") == 1:
        yield "ZeRO-1"
    for name, default in _ZERO3_DEFAULTS.items():
        if zero.get("stage") == 3 and zero.get(name, "auto") != "auto" and zero[name] > default:
            yield f"DeepSpeed's {name} above its default"
    fsdp = parallelism.fsdp_settings(args)
    if fsdp is None:
        return
    if fsdp.offloads:
        yield "FSDP's offloading"
    if fsdp.wrapping != "transformer_based_wrap":
        yield f"FSDP's wrapping policy {fsdp.wrapping}"
    layer_classes = set(getattr(unwrapped(model), "_no_split_modules", None) or ())
    if others := set(fsdp.wrapped_classes) - layer_classes:
        yield f"FSDP's wrapping of {min(others)}, which is not a layer"
    if fsdp.version == 1 and fsdp.strategy != "full_shard":
        yield f"FSDP's {fsdp.strategy}"
    if fsdp.has_replicas:
        yield "FSDP's hybrid sharding"
