"""Refuse packing wherever a packed example would see the one before it."""

from typing import Any, NoReturn

import torch

from dataprep.core.task import CAUSAL
from dataprep.errors import DataprepError
from dataprep.planning.plan import check_packable
from dataprep.support.hub import layer_kinds, recurrent_layers
from dataprep.support.loaded_model import text_config, unwrapped
from dataprep.training.checks import trial
from dataprep.training.checks.compatibility import embedding_rows, uses_flash_attention
from dataprep.training.parallelism import shared_batches

_TRIAL_TOKENS = 8
_ATTENTION = ("attention", "full_attention", "sliding_attention", "chunked_attention")


def _refuse(reason: str) -> NoReturn:
    raise DataprepError(f"{reason}. Leave out pack.")


def check_packing(model: Any, args: Any = None) -> bool:
    """Raise if packing would leak. `model` and `args` may be None. Returns False if the model
    can't run yet, and so was judged by its layers alone."""
    for kind in shared_batches(model, args):
        if not kind.startswith("tensor"):
            _refuse(f"Under {kind}, packed examples would see each other")
    if model is None:
        return True
    check_packable(text_config(model).model_type, CAUSAL)
    _check_adapters(model)
    can_run = trial.can_run(model)
    _check_layers(model, is_strict=not can_run)
    if can_run:
        _try_packed_rows(unwrapped(model), trial.input_device(model))
    return can_run


def _check_adapters(model: Any) -> None:
    for config in getattr(getattr(model, "module", model), "peft_config", {}).values():
        if config.is_prompt_learning:
            _refuse(
                "Prompt and prefix tuning put their tokens before a whole row, so packed examples "
                "would see each other"
            )


def _check_layers(model: Any, is_strict: bool) -> None:
    """With `is_strict`, whatever isn't known as plain attention is refused too."""
    config = text_config(model)
    suspect = recurrent_layers(config)
    if is_strict:
        suspect += layer_kinds(config) - set(_ATTENTION)
    decoder = unwrapped(model).get_decoder()  # an audio tower's convolutions don't count
    if any(isinstance(layer, torch.nn.Conv1d) for layer in decoder.modules()):
        suspect.append("convolution")
    if suspect:
        _refuse(
            f"This {config.model_type} model has {min(suspect)} layers, in which packed examples "
            "would see each other"
        )


def _try_packed_rows(inner: Any, device: Any) -> None:
    """Run one example alone, and after each of two others."""
    ids = torch.arange(3 * _TRIAL_TOKENS, device=device) % embedding_rows(inner)
    first, other, second = ids.split(_TRIAL_TOKENS)
    positions = torch.arange(_TRIAL_TOKENS, device=device)

    def logits(*examples: Any) -> Any:
        row, places = torch.cat(examples)[None], positions.repeat(len(examples))[None]
        output = inner(input_ids=row, position_ids=places, use_cache=False)
        return output.logits[0, -_TRIAL_TOKENS:].float()

    with trial.evaluating(inner):
        packed, after_other = logits(first, second), logits(other, second)
        alone = logits(second)
    is_exact = inner.dtype == torch.float32 and device.type == "cpu"
    is_exact = is_exact and not uses_flash_attention(inner)
    noise = (1e-4 if is_exact else 0.05) * alone.abs().max()
    if max((packed - after_other).abs().max(), (packed - alone).abs().max()) > noise:
        _refuse(
            f"In this {text_config(inner).model_type} model, packed examples see each other: one's "
            "logits changed with the example before it"
        )
