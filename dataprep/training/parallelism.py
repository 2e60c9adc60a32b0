"""How a model and its batches are spread over devices."""

import os
import sys
from typing import Any, NamedTuple

import torch

from dataprep.support.loaded_model import unwrapped

_KINDS = {"cp": "context", "sp": "sequence", "tp": "tensor"}
_TRUE = ("true", "1", "yes")
# accelerate takes FSDP 1's strategies by number too. The launcher writes "true" or "none" for a
# setting that was left at its default.
_FSDP1_STRATEGIES = {"2": "shard_grad_op", "3": "no_shard", "4": "hybrid_shard"}
_FSDP1_STRATEGIES |= dict.fromkeys(("1", "true", "none"), "full_shard")


def shared_batches(model: Any, args: Any = None) -> list[str]:
    """The kinds of parallelism in use under which several ranks work on one batch. `model` and
    `args` may be None."""
    configs = [getattr(args, "parallelism_config", None)]
    if state := getattr(sys.modules.get("accelerate.state"), "AcceleratorState", None):
        configs.append(state._shared_state.get("parallelism_config"))  # noqa: SLF001 (accelerate's)

    def size(kind: str) -> int:
        launched = int(os.environ.get(f"PARALLELISM_CONFIG_{kind.upper()}_SIZE", 1))
        return max(launched, *(getattr(c, f"{kind}_size", None) or 1 for c in (*configs, model)))

    return [f"{name} parallelism" for kind, name in _KINDS.items() if size(kind) > 1]


def is_model_parallel(model: Any, device: Any) -> bool:
    """Whether a `device_map` has placed the model, so that Trainer won't use DataParallel."""
    places = set((getattr(model, "hf_device_map", None) or {}).values()) - {"cpu", "disk"}
    return len(places) > 1 or any(torch.device(place) != device for place in places)


def zero_settings(args: Any) -> dict[str, Any]:
    """DeepSpeed's "zero_optimization", or {} without DeepSpeed."""
    config = getattr(getattr(args, "deepspeed_plugin", None), "deepspeed_config", None) or {}
    return dict(config.get("zero_optimization") or {})


class Fsdp(NamedTuple):
    """How FSDP is set up. Names are accelerate's, in lower case."""

    version: int
    # FSDP 2's `reshard_after_forward` of False is "shard_grad_op" here, as in FSDP 1.
    strategy: str
    wrapping: str
    wrapped_classes: list[str]
    offloads: bool
    has_replicas: bool


def fsdp_settings(args: Any) -> Fsdp | None:
    """None unless the arguments or `accelerate launch` ask for FSDP. As in accelerate, what the
    arguments leave open comes from the launcher's variables."""
    is_launched = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
    if not is_launched and not getattr(args, "fsdp", None):
        return None
    given = getattr(args, "fsdp_plugin_args", None) or {}

    def setting(name: str, variable: str, default: str) -> str:
        return str(given.get(name, os.environ.get(f"FSDP_{variable}", default)))

    version = int(setting("fsdp_version", "VERSION", "1"))
    strategy = setting("reshard_after_forward", "RESHARD_AFTER_FORWARD", "true").lower()
    if version == 1:
        strategy = _FSDP1_STRATEGIES.get(strategy, strategy)
        if strategy == "full_shard" and "reshard_after_forward" not in given:
            older = os.environ.get("FSDP_SHARDING_STRATEGY", "none").lower()
            strategy = _FSDP1_STRATEGIES.get(older, older)
    else:
        strategy = "full_shard" if strategy in _TRUE else "shard_grad_op"
    classes = setting("transformer_cls_names_to_wrap", "TRANSFORMER_CLS_TO_WRAP", "")
    offloads = (
        setting("cpu_offload", "OFFLOAD_PARAMS", "false"),
        setting("activation_checkpointing_offload", "ACTIVATION_CHECKPOINTING_OFFLOAD", "false"),
    )
    replicas = getattr(getattr(args, "parallelism_config", None), "dp_replicate_size", None)
    return Fsdp(
        version,
        strategy,
        wrapping=setting("auto_wrap_policy", "AUTO_WRAP_POLICY", "no_wrap").lower(),
        wrapped_classes=[name.strip() for name in classes.split(",") if name],
        offloads=any(value.lower() in _TRUE for value in offloads),
        has_replicas=int(replicas or os.environ.get("PARALLELISM_CONFIG_DP_REPLICATE_SIZE", 1)) > 1,
    )


def is_sharded(model: Any) -> bool:
    """Whether FSDP or ZeRO-3 holds the weights, so that one rank can't run the model alone."""
    return any(
        hasattr(weight, "ds_id")
        or hasattr(weight, "device_mesh")
        or hasattr(weight, "_fsdp_flattened")
        for weight in unwrapped(model).parameters()
    )


def instead_of_data_parallel(gpus: int) -> str:
    """For a trainer that sees several GPUs, and has no launcher."""
    return (
        f'Start with torchrun --nproc-per-node {gpus}, split the model with device_map="auto", '
        "or set CUDA_VISIBLE_DEVICES=0."
    )
