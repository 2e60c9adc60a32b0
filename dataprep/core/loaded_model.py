"""Find the transformers model, and its text config, inside what wraps it."""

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
