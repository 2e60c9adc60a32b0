"""Read a training recipe from a loaded model, its `TrainingArguments`, and its trainer."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any, NoReturn

import torch
import transformers

from dataprep.errors import DataprepError
from dataprep.memory import liger
from dataprep.memory.losses import TiledLoss, trl_tiled_loss
from dataprep.memory.precisions import PRECISIONS
from dataprep.memory.recipe import BUCKET_ELEMENTS
from dataprep.support.aliases import Json
from dataprep.support.loaded_model import (
    forward_library,
    is_checkpointed,
    is_saved_module,
    text_config,
    unwrapped,
)
from dataprep.training import parallelism
from dataprep.training.checks.compatibility import uses_flash_attention
from dataprep.training.checks.live_optimizer import optimizer_of
from dataprep.training.checks.not_modelled import settings_not_modelled, sharding_not_modelled
from dataprep.training.trainer import arguments

_MEASURE = "Measure it with dataprep.preflight, and give max_tokens as a number."
_UPGRADE_TRL = "Run pip install --upgrade trl, or give max_tokens as a number."


def _refuse(what: str, remedy: str = _MEASURE) -> NoReturn:
    raise DataprepError(f"The prediction doesn't cover {what}. {remedy}")


def not_of_transformers(model: Any) -> str:
    return (
        f"{type(model).__name__} is no PreTrainedModel of transformers', so dataprep can neither "
        "predict nor try its memory. Run a step, and read torch.cuda.max_memory_allocated()."
    )


def name_and_config(model: Any) -> tuple[str, Json]:
    inner = unwrapped(model)
    if not isinstance(inner, transformers.PreTrainedModel):
        raise DataprepError(not_of_transformers(inner))
    config = json.loads(inner.config.to_json_string(use_diff=False))
    return inner.name_or_path or type(inner).__name__, {
        **(config.get("text_config") or {}),
        **config,
    }


def read_recipe(model: Any, args: Any, given: Json, trainer: Any = None) -> Json:
    """Fields of `Recipe`, with the `given` ones over them. `args` and `trainer` may be None."""
    inner = unwrapped(model)
    if setting := next(settings_not_modelled(model, args, trainer), None):
        _refuse(setting)
    if trainer is not None and args.n_gpu > 1:
        _refuse("DataParallel", parallelism.instead_of_data_parallel(args.n_gpu))
    if getattr(args, "use_cache", False):
        _refuse("a cache of keys and values", "Set use_cache=False in the training arguments.")
    if trainer is None and arguments.has_reference(args):
        _refuse(f"{type(args).__name__} without its trainer", "Pass trainer=trainer.")
    of_torch, _ = arguments.checkpointing_settings(args)
    found = {
        "architecture": _architecture(inner),
        "attention": _attention(model),
        "gradient_checkpointing": is_checkpointed(inner) or arguments.checkpoints(args),
        "is_reentrant": bool(of_torch.get("use_reentrant")),
        "autocast": PRECISIONS.get(arguments.autocast_dtype(args), "none"),
        "accumulation": 1 if args is None else arguments.asked_accumulation(args),
        "label_smoothing": arguments.label_smoothing(args),
        "loads_twice": getattr(trainer, "model_init", None) is not None,
        **_loss(model, args, trainer),
        **_weights(model, args if trainer is None else None),
        **_reference(model, trainer),
    }
    if "optimizer" not in given:
        found["optimizer"] = optimizer_of(args, trainer)
    if "sharding" not in given:
        found |= _sharding(model, args)
    if "gpu" not in given and torch.cuda.is_available():
        found["gpu"] = described_gpu(torch.cuda.mem_get_info()[1])
    if any(name.startswith(("lora_", "train_head")) for name in given):
        found.pop("adapter_config", None)
    if given.get("method", found["method"]) != found["method"]:
        found.pop("frozen", None)
    return found | given


def described_gpu(size: int) -> str:
    """The card at hand, with this many bytes, as `--gpu` takes it."""
    major, minor = torch.cuda.get_device_capability()
    return f"{size // 2**20}MiB sm{major}{minor}"


def notes(model: Any, args: Any, trainer: Any) -> tuple[str, ...]:
    """Sentences on what the recipe may lack, or takes at more than it needs."""
    if trainer is not None and has_own_loss(trainer):
        return (
            "The trainer has a loss of its own, which is taken to hold the full logits and two "
            "copies of them. dataprep.preflight(trainer=trainer) measures the real one.",
        )
    if trainer is None and arguments.is_for_sft(args) and not hasattr(model, "peft_config"):
        return (
            "The model has no adapters, so this is a full fine-tune. If SFTTrainer gets a "
            "peft_config, make the trainer first, and pass trainer=trainer in the place of these.",
        )
    return ()


def has_own_loss(trainer: Any) -> bool:
    function = trainer.compute_loss_func
    if function is not None and not type(function).__module__.startswith("dataprep."):
        return True
    return not type(trainer).compute_loss.__module__.startswith(("transformers.", "trl."))


def keeps_cache_under_trainer(model: Any) -> bool:
    """Trainer turns the cache off in the model's config. That doesn't reach a decoder with a config
    of its own, as T5 and the vision-language models have."""
    inner = unwrapped(model)
    config = getattr(inner.get_decoder(), "config", inner.config)
    return config is not inner.config and bool(getattr(config, "use_cache", False))


def _attention(model: Any) -> str:
    if uses_flash_attention(model):
        return "flash_attention_2"
    is_eager = text_config(model)._attn_implementation == "eager"  # noqa: SLF001 (transformers')
    return "eager" if is_eager else "sdpa"


def _architecture(inner: Any) -> str:
    for kind in type(inner).__mro__[:-1]:  # FSDP and users make subclasses
        if kind.__module__.startswith("transformers.models."):
            return str(kind.__name__) if hasattr(transformers, kind.__name__) else ""
    _refuse(f"{type(inner).__name__}, which isn't one of transformers' own models")


def _loss(model: Any, args: Any, trainer: Any) -> Json:
    if trainer is not None and has_own_loss(trainer):
        return {"loss": "full", "has_own_loss": True}
    if unwrapped(model).get_output_embeddings() is None:  # a reward model or a classifier
        return {"loss": "full", "has_own_loss": True}
    if arguments.has_reference(args):
        if trl_tiled_loss() is None:
            _refuse(f"{type(args).__name__} under a trl without its fused head", _UPGRADE_TRL)
        return {"loss": "fused"}
    if isinstance(arguments.loss_of(model, args), TiledLoss):
        return {"loss": "fused"}
    if arguments.label_smoothing(args):
        return {"loss": "full"}
    if getattr(args, "use_liger_kernel", False):
        return {"loss": "liger", "without_liger": _kernels_turned_off(model, args)}
    # Where the model was patched by hand, its layers may not have been.
    if forward_library(model) == "liger_kernel":
        layers = repr(model)
        names = {liger.NORMS: "LigerRMSNorm", liger.GATES: "LigerSwiGLU"}
        lacking = [kernel for kernel, name in names.items() if name not in layers]
        return {"loss": "liger", "without_liger": (*lacking, liger.ROTATIONS)}
    return {"loss": "full"}


def _reference(model: Any, trainer: Any) -> Json:
    """DPO and KTO compare the model with a reference: a second model, or the first with other
    adapters or none. Adapters that aren't trained take memory under any trainer."""
    weights = []
    for name, weight in model.named_parameters():
        if not weight.requires_grad and ("lora_" in name or is_saved_module(name)):
            weights.append(weight)
    compares = trainer is not None and arguments.has_reference(trainer.args)
    if compares and trainer.ref_model is not None:
        weights += trainer.ref_model.parameters()
    return {
        "has_reference_pass": compares and not trainer.args.precompute_ref_log_probs,
        "reference_bytes": sum(weight.nbytes for weight in weights if not weight.is_meta),
    }


def _active_adapter(model: Any) -> Any:
    """PEFT's config, or None. `add_adapter` and `load_adapter` leave a model unwrapped."""
    if getattr(model, "_hf_peft_config_loaded", False):
        return model.peft_config[model.active_adapters()[0]]
    return getattr(model, "active_peft_config", None)


def _kernels_turned_off(model: Any, args: Any) -> tuple[str, ...]:
    with suppress(ImportError):
        from liger_kernel.transformers.monkey_patch import MODEL_TYPE_TO_APPLY_LIGER_FN

        if unwrapped(model).config.model_type not in MODEL_TYPE_TO_APPLY_LIGER_FN:
            return (liger.FUSED_LOSS,)  # the installed Liger is older than our table
    settings = args.liger_kernel_config or {}
    return tuple(kernel for kernel, is_on in settings.items() if not is_on)


def _commonest(weights: list[Any]) -> str:
    sizes: Counter[str] = Counter()
    for weight in (weight for weight in weights if weight.dtype in PRECISIONS):
        sizes[PRECISIONS[weight.dtype]] += getattr(weight, "ds_numel", weight.numel())
    return sizes.most_common(1)[0][0] if sizes else "fp32"


def _weights(model: Any, args: Any) -> Json:
    """`args` are those of a trainer that is still to be made, and that may cast the adapters."""
    inner, adapter = unwrapped(model), _active_adapter(model)
    named = dict(inner.named_parameters())
    trained = {name: weight for name, weight in named.items() if weight.requires_grad}
    base = [weight for weight in named.values() if not (adapter and weight.requires_grad)]
    found: Json = {"method": "full", "precision": _commonest(base)}
    if adapter is None:
        found["frozen"] = tuple(name for name, weight in named.items() if not weight.requires_grad)
    elif adapter.is_prompt_learning:
        _refuse("prompt and prefix tuning")
    else:
        targets = adapter.target_modules or ()
        saved = [weight for name, weight in trained.items() if is_saved_module(name)]
        adapters = [weight for name, weight in trained.items() if not is_saved_module(name)]
        if unfrozen := unfrozen_base_weights(model):
            _refuse(
                f"base weights that are trained beside adapters, such as {unfrozen[0][0]}",
                "Call requires_grad_(False) on them, or name their layers in modules_to_save.",
            )
        found |= {
            "method": "lora",
            "lora_rank": getattr(adapter, "r", 8),
            "lora_dropout": getattr(adapter, "lora_dropout", 0.0),
            "lora_targets": targets if isinstance(targets, str) else ",".join(sorted(targets)),
            "adapter_precision": _commonest(adapters),
            "train_head": bool(saved),
            "head_precision": _commonest(saved) if saved else None,
            "adapter_config": json.dumps(adapter.to_dict(), default=sorted, sort_keys=True),
        }
    if getattr(inner, "is_loaded_in_4bit", False) and adapter:
        found |= _four_bits(inner, args)
    elif getattr(inner, "is_loaded_in_4bit", False):
        _refuse(
            "4-bit weights without adapters",
            "If the trainer adds them from its peft_config, make the trainer first, and pass "
            "trainer=trainer.",
        )
    elif method := getattr(inner, "quantization_method", None):
        _refuse(f"{getattr(method, 'value', method)} weights other than 4-bit ones under LoRA")
    return found


def unfrozen_base_weights(model: Any) -> list[tuple[str, Any]]:
    """Under LoRA, the matrices that are trained though no adapter config asks for it."""
    named = list(model.named_parameters())
    if not any("lora_" in name for name, _ in named):
        return []
    meant = ("lora_", "modules_to_save", "trainable_tokens")
    matrices = [
        (name, weight) for name, weight in named if weight.requires_grad and weight.ndim > 1
    ]
    return [(name, weight) for name, weight in matrices if not any(part in name for part in meant)]


def _four_bits(inner: Any, args: Any) -> Json:
    config = inner.config.quantization_config
    settings = config if isinstance(config, dict) else config.to_dict()
    compute = PRECISIONS[getattr(torch, settings["bnb_4bit_compute_dtype"])]
    others = PRECISIONS[inner.get_input_embeddings().weight.dtype]
    found = {
        "method": "qlora",
        "precision": compute,
        "kbit_preparation": others == "fp32",
        "double_quantization": settings["bnb_4bit_use_double_quant"],
    }
    is_cast = arguments.is_for_sft(args) and args.bf16  # SFTTrainer does that to QLoRA's adapters
    return found | ({"adapter_precision": "bf16"} if is_cast else {})


def _sharding(model: Any, args: Any) -> Json:
    if setting := next(sharding_not_modelled(model, args), None):
        _refuse(setting, "Give max_tokens as a number, or sharding= for a figure without it.")
    found: Json = {"world_size": getattr(args, "world_size", 1)}
    zero = parallelism.zero_settings(args)
    if stage := zero.get("stage"):
        bucket = zero.get("reduce_bucket_size", BUCKET_ELEMENTS)
        if bucket == "auto":  # Trainer's meaning of it
            bucket = text_config(model).hidden_size ** 2
        if stage == 2 and zero.get("overlap_comm"):  # one bucket fills while the other is sent
            bucket *= 2
        return found | {"sharding": f"zero{stage}", "bucket_elements": int(bucket)}
    if fsdp := parallelism.fsdp_settings(args):
        found["reshards_after_forward"] = fsdp.strategy == "full_shard"
        return found | {"sharding": "fsdp" if fsdp.version == 2 else "fsdp1"}
    if len(layers := _layers_on_devices(model)) > 1:
        return {"sharding": "split", "world_size": len(layers), "layers_on_gpus": layers}
    return found


def _layers_on_devices(model: Any) -> tuple[int, ...]:
    from dataprep.memory.tracing.fake_model import stacks

    places = Counter(next(layer.parameters()).device for s in stacks(model) for layer in s)
    return tuple(places.values())
