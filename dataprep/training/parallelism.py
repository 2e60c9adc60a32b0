"""How a model and its batches are spread over devices."""

import os
import sys
from typing import Any

import torch

from dataprep.core.loaded_model import unwrapped

_KINDS = {"cp": "context", "sp": "sequence", "tp": "tensor"}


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


def fsdp_version(args: Any) -> int | None:
    """None unless the arguments or `accelerate launch` ask for FSDP."""
    if getattr(args, "fsdp", None):
        return int((args.fsdp_plugin_args or {}).get("fsdp_version", 1))
    is_launched = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
    return int(os.environ.get("FSDP_VERSION", 1)) if is_launched else None


def is_sharded(model: Any) -> bool:
    """Whether FSDP or ZeRO-3 holds the weights, so that one rank can't run the model alone."""
    return any(
        hasattr(weight, "ds_id")
        or hasattr(weight, "device_mesh")
        or hasattr(weight, "_fsdp_flattened")
        for weight in unwrapped(model).parameters()
    )
