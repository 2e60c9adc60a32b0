"""Build a model from its config alone, out of fake tensors."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from transformers.quantizers.quantizers_utils import should_convert_module

from dataprep.errors import DataprepError
from dataprep.memory.precisions import DTYPES
from dataprep.memory.trace import TraceSpec, Weight
from dataprep.memory.tracing.stand_ins import Linear4bit
from dataprep.support.aliases import Json
from dataprep.support.loaded_model import (
    checkpointing_switch,
    head_name,
    is_saved_module,
    text_config,
    unwrapped,
)
from dataprep.support.wording import first_line

# The first and the last of like layers allocate differently. The middle one of five, with an
# ordinary layer on each side, can stand for all the others.
_KEPT_LAYERS = 5


class Repeat(NamedTuple):
    """The layer at `stage` stands for `extra` more."""

    stage: int
    extra: int


def text_parts(model: Any) -> list[Any]:
    """The modules that text passes through, up to the head."""
    inner = unwrapped(model)
    if inner.config.is_encoder_decoder:
        return [inner.get_encoder(), inner.get_decoder()]
    return [inner.get_decoder()]


def stacks(model: Any) -> list[Any]:
    """The list of layers of each part: its heaviest `ModuleList`."""
    lists = (
        [m for m in part.modules() if isinstance(m, torch.nn.ModuleList)]
        for part in text_parts(model)
    )
    return [max(found, key=lambda m: sum(p.numel() for p in m.parameters())) for found in lists]


def _signature(layer: Any) -> list[Any]:
    weights = [(name, p.shape, p.dtype, p.requires_grad) for name, p in layer.named_parameters()]
    return [*weights, *map(type, layer.modules())]  # a quantized layer differs only in its type


def shorten(model: Any) -> list[Repeat]:
    """Where a stack ends in many like layers, delete all but the first few of them."""
    repeats, before = [], 1
    for stack in stacks(model):
        first, last = len(stack) - 1, _signature(stack[-1])
        while first and _signature(stack[first - 1]) == last:
            first -= 1
        if (extra := len(stack) - first - _KEPT_LAYERS) > 0:
            del stack[-extra:]
            repeats.append(Repeat(before + first + _KEPT_LAYERS // 2, extra))
        before += len(stack)
    return repeats


def stages_of_modules(model: Any) -> dict[Any, int]:
    """The stage of each module that text reaches."""
    layers = [layer for stack in stacks(model) for layer in stack]
    head, stages = len(layers) + 1, {}
    for part in text_parts(model):
        for module in part.modules():
            stages[module] = 0 if isinstance(module, torch.nn.Embedding) else head
    for stage, layer in enumerate(layers, 1):
        stages |= dict.fromkeys(layer.modules(), stage)
    inner = unwrapped(model)
    for stage, module in ((head, inner.get_output_embeddings()), (0, inner.get_input_embeddings())):
        stages |= dict.fromkeys(module.modules() if module else (), stage)
    return stages


def _special_float(node: Json) -> Any:
    """transformers saves an infinite number as {"__float__": "Infinity"}."""
    return float(node["__float__"]) if node.keys() == {"__float__"} else node


def _config(raw: Json) -> Any:
    raw = json.loads(json.dumps(raw), object_hook=_special_float)
    # Layer drop needs a random value, which a fake tensor lacks. The worst case drops no layer.
    fields = {name: 0.0 if name.endswith("layerdrop") else value for name, value in raw.items()}
    fields.pop("quantization_config", None)
    if fields.get("model_type") not in transformers.CONFIG_MAPPING:
        raise DataprepError(
            f"transformers {transformers.__version__} has no model of type "
            f"{fields.get('model_type')!r}. Upgrade it, or measure with dataprep.preflight."
        )
    config = transformers.CONFIG_MAPPING[fields["model_type"]].from_dict(fields)
    config.use_cache = config.get_text_config().use_cache = False
    if config.is_encoder_decoder and getattr(config, "decoder_start_token_id", None) is None:
        config.decoder_start_token_id = 0
    return config


def _instantiate(config: Any, spec: TraceSpec) -> Any:
    # sdpa is transformers' own choice, and a model that lacks it falls back to eager.
    attention = "eager" if spec.attention == "eager" else None
    options = {"dtype": DTYPES[spec.precision], "attn_implementation": attention}
    if spec.architecture:
        return getattr(transformers, spec.architecture)._from_config(config, **options)  # noqa: SLF001
    return getattr(transformers, auto_class(config)).from_config(config, **options)


def auto_class(config: Any) -> str:
    if config.is_encoder_decoder:
        return "AutoModelForSeq2SeqLM"
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return "AutoModelForCausalLM"
    return "AutoModelForImageTextToText"


def build_model(spec: TraceSpec) -> Any:
    """The model as the recipe would load it, on the current device."""
    return adapted(load_model(spec), spec)


def load_model(spec: TraceSpec) -> Any:
    model = _instantiate(_config(spec.config), spec)
    head = model.get_output_embeddings()
    if spec.config.get("tie_word_embeddings") is False and head is not None:
        head.weight = torch.nn.Parameter(head.weight.clone())  # T5Config ties them by force
    if spec.method == "qlora":
        _quantize(model, spec)
    _keep_in_fp32(model, spec.precision)
    if spec.gradient_checkpointing:
        checkpointing_switch(model, "enable")()
    frozen = set(spec.frozen)
    for name, parameter in model.named_parameters():
        parameter.requires_grad = parameter.requires_grad and name not in frozen
    return model


def _quantize(model: Any, spec: TraceSpec) -> None:
    """transformers passes over the layers that the config skips, and those that fp16 would harm,
    whatever the dtype."""
    stored = spec.config.get("quantization_config") or {}
    skipped = [
        *(stored.get("llm_int8_skip_modules") or ()),
        *(getattr(model, "_keep_in_fp32_modules", None) or ()),
    ]
    head = model.get_output_embeddings()
    for name, module in model.named_modules():
        is_plain = type(module) is torch.nn.Linear and module is not head
        if is_plain and should_convert_module(name, skipped):
            module.__class__ = Linear4bit
            module.compute_dtype = DTYPES[spec.precision]
            module.is_double_quantized = spec.double_quantization


def _keep_in_fp32(model: Any, precision: str) -> None:
    """`from_pretrained` loads some weights in fp32 whatever it is told, such as T5's `wo`."""
    kept = list(getattr(model, "_keep_in_fp32_modules_strict", None) or ())
    if precision == "fp16":
        kept += getattr(model, "_keep_in_fp32_modules", None) or ()
    for name, parameter in model.named_parameters():
        if any(part in name for part in kept):
            parameter.data = parameter.data.float()


def adapted(model: Any, spec: TraceSpec) -> Any:
    return (model if spec.method == "full" else _with_lora(model, spec)).train()


def _lacks_targets(model: Any, spec: TraceSpec) -> bool:
    """Whether neither the recipe nor PEFT says which layers LoRA adapts."""
    import peft

    is_known = unwrapped(model).config.model_type in peft.LoraModel.target_module_mapping
    return not (spec.lora_targets or spec.adapter_config or is_known)


def lora_targets(model: Any, spec: TraceSpec) -> str | None:
    """None stands for PEFT's own."""
    return "all-linear" if _lacks_targets(model, spec) else spec.lora_targets


def _with_lora(model: Any, spec: TraceSpec) -> Any:
    import peft

    targets: Any = lora_targets(model, spec)
    if targets and targets != "all-linear":
        targets = [name.strip() for name in targets.split(",")]
    config = peft.LoraConfig(
        r=spec.lora_rank,
        target_modules=targets,
        lora_dropout=spec.lora_dropout,
        modules_to_save=[head_name(model)] if spec.train_head and not spec.adapter_config else None,
    )
    if spec.adapter_config:
        config = peft.get_peft_config(json.loads(spec.adapter_config))
    try:
        model = peft.get_peft_model(model, config)
    except ValueError as error:
        layers = {
            n.rpartition(".")[2] for n, m in model.named_modules() if isinstance(m, torch.nn.Linear)
        }
        raise DataprepError(
            f"LoRA finds no layer to adapt ({first_line(error)}). "
            f"Give --lora-targets all-linear, or some of {','.join(sorted(layers))}."
        ) from None
    for name, parameter in model.named_parameters():
        precision = spec.head_precision if is_saved_module(name) else spec.adapter_precision
        if parameter.requires_grad and precision:
            parameter.data = parameter.data.to(DTYPES[precision])
    return model


def warnings_about(model: Any, spec: TraceSpec) -> Iterator[str]:
    """Where the recipe doesn't do what its name suggests."""
    if spec.method != "full" and _lacks_targets(model, spec):
        yield (
            f"PEFT has no default LoRA targets for a {spec.config['model_type']} model, so this "
            "assumes all-linear. Give --lora-targets if you adapt fewer layers."
        )
    has_experts = any(p.ndim == 3 and "experts" in n for n, p in model.named_parameters())
    if spec.method == "qlora" and has_experts:
        widened = ", and k-bit preparation widens them to fp32" if spec.kbit_preparation else ""
        yield (
            f"bitsandbytes can't quantize the experts of a {text_config(model).model_type} model, "
            f"which transformers keeps in one tensor a layer. They stay as loaded{widened}."
        )


def is_head_tied(model: Any) -> bool:
    inner = unwrapped(model)
    head = inner.get_output_embeddings()
    return head is None or head.weight is inner.get_input_embeddings().weight


def materialize(model: Any, spec: TraceSpec) -> list[Weight]:
    """Swap a meta model's tensors for fake ones, keeping those that are tied, and list them."""
    swapped: dict[int, Any] = {}
    weights, originals = [], []
    is_widened = spec.method == "qlora" and spec.kbit_preparation
    stage_of = stages_of_modules(model)
    for path, module in model.named_modules():
        parameters = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        for name, old in {**parameters, **dict(module.named_buffers(recurse=False))}.items():
            if id(old) not in swapped:
                originals.append(old)  # kept alive, so that no other tensor gets its id
                is_quantized = isinstance(module, Linear4bit) and name == "weight"
                is_base = name in parameters and "lora_" not in path
                widens = is_widened and is_base and not is_quantized
                new = torch.empty(old.shape, dtype=torch.float32 if widens else old.dtype)
                weight = Weight(
                    tuple(old.shape),
                    old.element_size(),
                    new.element_size(),
                    old.requires_grad,
                    is_quantized,
                    is_adapter="lora_" in path,
                    is_buffer=name not in parameters,
                    is_embedding=isinstance(module, torch.nn.Embedding),
                    stage=stage_of.get(module),
                )
                weights.append(weight)
                if name in parameters:
                    new = torch.nn.Parameter(new, old.requires_grad)
                swapped[id(old)] = new
            setattr(module, name, swapped[id(old)])
    return weights
