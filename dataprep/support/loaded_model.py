"""Find the transformers model, and its text config, inside what wraps it."""

import inspect
from typing import Any, Literal


def unwrapped(model: Any) -> Any:
    """The transformers model inside DDP, torch.compile and PEFT."""
    for attribute in ("module", "_orig_mod"):
        model = getattr(model, attribute, model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def text_config(model: Any) -> Any:
    config = unwrapped(model).config
    return config if config.is_encoder_decoder else config.get_text_config()


def is_checkpointed(model: Any) -> bool:
    return any(getattr(module, "gradient_checkpointing", False) for module in model.modules())


def checkpointing_switch(model: Any, action: Literal["enable", "disable"]) -> Any:
    """The model's method, which transformers is renaming."""
    renamed = getattr(model, f"activation_checkpointing_{action}", None)
    return renamed or getattr(model, f"gradient_checkpointing_{action}")


def head_name(model: Any) -> str:
    """The output layer as PEFT's `modules_to_save` names it, such as "lm_head"."""
    inner = unwrapped(model)
    head = inner.get_output_embeddings()
    path = next(name for name, module in inner.named_modules() if module is head)
    return str(path.rpartition(".")[2])


def is_saved_module(parameter_name: str) -> bool:
    """Whether the parameter is of a layer that PEFT trains whole, beside the adapters."""
    return ".modules_to_save." in parameter_name


def forward_library(model: Any) -> str:
    """The package whose code is the model's forward pass, such as "transformers"."""
    source = getattr(inspect.unwrap(unwrapped(model).forward), "__module__", None) or ""
    return source.partition(".")[0]


def has_patched_loss(model: Any) -> bool:
    """Whether a library has given the model a fused loss."""
    return forward_library(model) in ("liger_kernel", "unsloth", "cut_cross_entropy")
