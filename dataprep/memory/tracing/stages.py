"""Find a model's layers, and leave out those that only repeat the one before."""

from typing import Any, NamedTuple

import torch

from dataprep.core.loaded_model import unwrapped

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
    return [inner.get_encoder()] * inner.config.is_encoder_decoder + [inner.get_decoder()]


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
