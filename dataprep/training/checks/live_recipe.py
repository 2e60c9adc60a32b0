"""Read a training recipe from a loaded model and its `TrainingArguments`."""

import inspect
import json
from collections import Counter
from typing import Any, NoReturn

import torch
import transformers

from dataprep.core.aliases import Json
from dataprep.core.loaded_model import is_checkpointed, text_config, unwrapped
from dataprep.errors import DataprepError
from dataprep.memory.losses import TiledLoss
from dataprep.training import parallelism
from dataprep.training.trainer import arguments

_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


def _refuse(what: str, remedy: str = "Measure with dataprep.preflight.") -> NoReturn:
    raise DataprepError(f"The prediction doesn't cover {what}. {remedy}")


def name_and_config(model: Any) -> tuple[str, Json]:
    inner = unwrapped(model)
    config = json.loads(inner.config.to_json_string(use_diff=False))
    return inner.name_or_path or type(inner).__name__, {
        **(config.get("text_config") or {}),
        **config,
    }


def read_recipe(model: Any, args: Any, given: Json) -> Json:
    """Fields of `Recipe`, with the `given` ones laid over them. `args` may be None."""
    inner = unwrapped(model)
    is_eager = text_config(model)._attn_implementation == "eager"  # noqa: SLF001 (transformers')
    of_torch, of_layers = arguments.checkpointing_settings(args)
    if arguments.checkpoints(args) and of_layers.get("every_n_layers", 1) != 1:
        _refuse("checkpointing only some of the layers")
    found = {
        "architecture": _architecture(inner),
        "attention": "eager" if is_eager else "sdpa",
        "gradient_checkpointing": is_checkpointed(inner) or arguments.checkpoints(args),
        "is_reentrant": bool(of_torch.get("use_reentrant")),
        "autocast": _PRECISIONS.get(arguments.autocast_dtype(args), "none"),
        "accumulation": 1 if args is None else arguments.asked_accumulation(args),
        "label_smoothing": arguments.label_smoothing(args),
        "loss": _loss(model, args),
        **_weights(model, args),
    }
    if "optimizer" not in given:
        found["optimizer"] = arguments.optimizer_of(args) or _refuse(
            f"the optimizer {args.optim.value}", "Name the nearest one with optimizer=."
        )
    if "sharding" not in given:
        found |= _sharding(model, args)
    if "gpu" not in given and torch.cuda.is_available():
        found["gpu"] = f"{torch.cuda.mem_get_info()[1] // 2**20}MiB"
    if any(name.startswith("lora_") for name in given):
        found.pop("adapter_config", None)
    if given.get("method", found["method"]) != found["method"]:
        found.pop("frozen", None)
    return found | given


def _architecture(inner: Any) -> str:
    for kind in type(inner).__mro__[:-1]:  # FSDP and users make subclasses
        if kind.__module__.startswith("transformers.models."):
            return str(kind.__name__) if hasattr(transformers, kind.__name__) else ""
    _refuse(f"{type(inner).__name__}, which isn't one of transformers' own models")


def _loss(model: Any, args: Any) -> str:
    if isinstance(arguments.loss_of(model, args), TiledLoss):
        return "fused"
    source = getattr(inspect.unwrap(unwrapped(model).forward), "__module__", None) or ""
    is_patched = source.startswith("liger_kernel") or getattr(args, "use_liger_kernel", False)
    return "liger" if is_patched and not arguments.label_smoothing(args) else "full"


def _commonest(weights: list[Any]) -> str:
    sizes: Counter[str] = Counter()
    for weight in (weight for weight in weights if weight.dtype in _PRECISIONS):
        sizes[_PRECISIONS[weight.dtype]] += getattr(weight, "ds_numel", weight.numel())
    return sizes.most_common(1)[0][0] if sizes else "fp32"


def _weights(model: Any, args: Any) -> Json:
    inner, adapter = unwrapped(model), getattr(model, "active_peft_config", None)
    named = dict(inner.named_parameters())
    trained = [weight for weight in named.values() if weight.requires_grad]
    base = [weight for weight in named.values() if not (adapter and weight.requires_grad)]
    found: Json = {"method": "full", "precision": _commonest(base)}
    if adapter is None:
        found["frozen"] = tuple(name for name, weight in named.items() if not weight.requires_grad)
    elif adapter.is_prompt_learning:
        _refuse("prompt and prefix tuning")
    else:
        targets = adapter.target_modules or ()
        found |= {
            "method": "lora",
            "lora_rank": getattr(adapter, "r", 8),
            "lora_dropout": getattr(adapter, "lora_dropout", 0.0),
            "lora_targets": targets if isinstance(targets, str) else ",".join(sorted(targets)),
            "adapter_precision": _commonest(trained),
            "adapter_config": json.dumps(adapter.to_dict(), default=sorted, sort_keys=True),
        }
    if getattr(inner, "is_loaded_in_4bit", False) and adapter:
        found |= _four_bits(inner, args)
    elif method := getattr(inner, "quantization_method", None):
        _refuse(f"{getattr(method, 'value', method)} weights other than 4-bit ones under LoRA")
    return found


def _four_bits(inner: Any, args: Any) -> Json:
    config = inner.config.quantization_config
    settings = config if isinstance(config, dict) else config.to_dict()
    compute = _PRECISIONS[getattr(torch, settings["bnb_4bit_compute_dtype"])]
    others = _PRECISIONS[inner.get_input_embeddings().weight.dtype]
    found = {
        "method": "qlora",
        "precision": compute,
        "kbit_preparation": others == "fp32",
        "double_quantization": settings["bnb_4bit_use_double_quant"],
    }
    is_cast = arguments.is_for_sft(args) and args.bf16  # SFTTrainer does that to QLoRA's adapters
    return found | ({"adapter_precision": "bf16"} if is_cast else {})


def _sharding(model: Any, args: Any) -> Json:
    if kinds := parallelism.shared_batches(model, args):
        _refuse(kinds[0], "Give max_tokens yourself.")
    found: Json = {"world_size": getattr(args, "world_size", 1)}
    zero = parallelism.zero_settings(args)
    if any(
        zero.get(f"offload_{part}", {}).get("device", "none") != "none"
        for part in ("optimizer", "param")
    ):
        _refuse("DeepSpeed's offloading", "Give sharding= for a figure without it.")
    if stage := zero.get("stage"):
        if stage == 1:
            _refuse("ZeRO-1", 'Give sharding="zero2" for a figure that is a little too low.')
        if (bucket := zero.get("reduce_bucket_size")) == "auto":  # Trainer's meaning of it
            bucket = text_config(model).hidden_size ** 2
        return (
            found
            | {"sharding": f"zero{stage}"}
            | ({"bucket_elements": int(bucket)} if bucket else {})
        )
    if version := parallelism.fsdp_version(args):
        return found | {"sharding": "fsdp" if version == 2 else "fsdp1"}
    if len(layers := _layers_on_devices(model)) > 1:
        return {"sharding": "split", "world_size": len(layers), "layers_on_gpus": layers}
    return found


def _layers_on_devices(model: Any) -> tuple[int, ...]:
    from dataprep.memory.tracing.stages import stacks

    places = Counter(next(layer.parameters()).device for s in stacks(model) for layer in s)
    return tuple(places.values())
