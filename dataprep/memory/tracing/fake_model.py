"""Build a model from its config alone, out of fake tensors."""

from typing import Any

import torch
import transformers

from dataprep.core.aliases import Json
from dataprep.core.wording import first_line
from dataprep.errors import DataprepError
from dataprep.memory.trace import TraceSpec, Weight
from dataprep.memory.tracing.stand_ins import Linear4bit

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def _config(raw: Json) -> Any:
    # Layer drop needs a random value, which a fake tensor lacks. The worst case drops no layer.
    fields = {name: 0.0 if name.endswith("layerdrop") else value for name, value in raw.items()}
    fields.pop("quantization_config", None)
    if fields.get("model_type") not in transformers.CONFIG_MAPPING:
        raise DataprepError(
            f"transformers {transformers.__version__} has no model of type "
            f"{fields.get('model_type')!r}. Upgrade it, or measure with dataprep.preflight."
        )
    config = transformers.CONFIG_MAPPING[fields["model_type"]].from_dict(fields)
    config.use_cache = False
    if config.is_encoder_decoder and getattr(config, "decoder_start_token_id", None) is None:
        config.decoder_start_token_id = 0
    return config


def build_model(spec: TraceSpec) -> Any:
    """The model as the recipe would load it, on the current device."""
    config = _config(spec.config)
    auto = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        auto = transformers.AutoModelForSeq2SeqLM
    # sdpa is transformers' own choice, and a model that lacks it falls back to eager.
    attention = "eager" if spec.attention == "eager" else None
    model = auto.from_config(config, dtype=DTYPES[spec.precision], attn_implementation=attention)
    head = model.get_output_embeddings()
    if spec.config.get("tie_word_embeddings") is False and head is not None:
        head.weight = torch.nn.Parameter(head.weight.clone())  # T5Config ties them by force
    if spec.method == "qlora":
        kept = getattr(model, "_keep_in_fp32_modules", None) or ()
        for name, module in model.named_modules():
            is_kept = spec.precision == "fp16" and name.rpartition(".")[2] in kept
            if type(module) is torch.nn.Linear and module is not head and not is_kept:
                module.__class__ = Linear4bit
                module.compute_dtype = DTYPES[spec.precision]
                module.is_double_quantized = spec.double_quantization
    if spec.gradient_checkpointing:
        model.gradient_checkpointing_enable()
    return (model if spec.method == "full" else _with_lora(model, spec)).train()


def _with_lora(model: Any, spec: TraceSpec) -> Any:
    import peft

    targets: Any = spec.lora_targets
    if targets and targets != "all-linear":
        targets = [name.strip() for name in targets.split(",")]
    config = peft.LoraConfig(
        r=spec.lora_rank, target_modules=targets, lora_dropout=spec.lora_dropout
    )
    try:
        return peft.get_peft_model(model, config)
    except ValueError as error:
        layers = {
            n.rpartition(".")[2] for n, m in model.named_modules() if isinstance(m, torch.nn.Linear)
        }
        raise DataprepError(
            f"LoRA finds no layer to adapt ({first_line(error)}). "
            f"Give --lora-targets all-linear, or some of {','.join(sorted(layers))}."
        ) from None


def materialize(model: Any, spec: TraceSpec) -> list[Weight]:
    """Swap a meta model's tensors for fake ones, keeping those that are tied, and list them."""
    swapped: dict[int, Any] = {}
    weights, originals = [], []
    is_widened = spec.method == "qlora" and spec.kbit_preparation
    for path, module in model.named_modules():
        parameters = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        for name, old in {**parameters, **dict(module.named_buffers(recurse=False))}.items():
            if id(old) not in swapped:
                originals.append(old)  # kept alive, so that no other tensor gets its id
                is_quantized = isinstance(module, Linear4bit) and name == "weight"
                widens = is_widened and name in parameters and not is_quantized
                new = torch.empty(old.shape, dtype=torch.float32 if widens else old.dtype)
                weight = Weight(
                    tuple(old.shape),
                    old.element_size(),
                    new.element_size(),
                    old.requires_grad,
                    is_quantized,
                    is_adapter="lora_" in path,
                    is_buffer=name not in parameters,
                )
                weights.append(weight)
                if name in parameters:
                    new = torch.nn.Parameter(new, old.requires_grad)
                swapped[id(old)] = new
            setattr(module, name, swapped[id(old)])
    return weights
