"""Stand-ins that allocate what trl's and Liger's Triton kernels do, and compute nothing."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from transformers.modeling_outputs import CausalLMOutput

from dataprep.memory import liger
from dataprep.memory.trace import Tile
from dataprep.memory.tracing.fake_model import text_parts
from dataprep.planning.shapes import ceil_div

# trl's tile.
_TOKENS, _WORDS = 4096, 32768


def _compute_dtype(hidden: Any) -> Any:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else hidden.dtype


class _TiledHead(torch.autograd.Function):
    """Computes each tile anew in the backward pass, and sums the gradients in fp32."""

    @staticmethod
    def forward(context: Any, hidden: Any, weight: Any, tile: int) -> Any:
        context.save_for_backward(hidden, weight)
        context.tile, context.dtype = tile, _compute_dtype(hidden)
        _TiledHead.run_tile(context, hidden, weight)
        return hidden.new_empty((), dtype=torch.float32)

    @staticmethod
    def run_tile(context: Any, hidden: Any, weight: Any) -> list[Any]:
        held = [hidden.new_empty(context.tile, _WORDS, dtype=context.dtype)]
        if hidden.dtype != context.dtype:
            held.append(hidden.new_empty(context.tile, hidden.shape[1], dtype=context.dtype))
        return [*held, weight[:_WORDS].to(context.dtype)]

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        inputs = context.saved_tensors
        sums = [
            torch.empty_like(tensor, dtype=torch.float32) if is_needed else None
            for tensor, is_needed in zip(inputs, context.needs_input_grad, strict=False)
        ]
        held = _TiledHead.run_tile(context, *inputs)
        gradients = [s if s is None else s.to(t.dtype) for s, t in zip(sums, inputs, strict=True)]
        del held
        return *gradients, None


class _LigerHead(torch.autograd.Function):
    """Computes the gradients in the forward pass already, and keeps only those."""

    @staticmethod
    def forward(context: Any, hidden: Any, weight: Any, tile: int) -> Any:
        context.save_for_backward(
            torch.empty_like(hidden), torch.empty_like(weight) if weight.requires_grad else None
        )
        held = weight.to(dtype := _compute_dtype(hidden))
        hidden.new_empty(tile, len(weight), dtype=dtype)
        del held
        return hidden.new_empty((), dtype=torch.float32)

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        return *(t if t is None else t.detach() for t in context.saved_tensors), None


def add_tiled_head(model: Any, tile: int) -> None:
    """`tile` is the size that the tracer reads as "the tokens of a tile"."""

    def forward(labels: Any = None, fused_lm_head: bool = True, **inputs: Any) -> Any:
        hidden = model.base_model(**inputs).last_hidden_state
        with_labels = hidden[:, :-1].clone().flatten(0, 1)  # at most all of the tokens
        weight = model.get_output_embeddings().weight
        return CausalLMOutput(loss=_TiledHead.apply(with_labels, weight, tile))

    model.forward = forward


def tile_of(loss: str, model: Any) -> Tile:
    words, width = model.get_output_embeddings().weight.shape
    return Tile(parts=ceil_div(words, width)) if loss == "liger" else Tile(most=_TOKENS)


class _LigerNorm(torch.autograd.Function):
    """Liger's norm saves its input uncopied, and overwrites the incoming gradient in place."""

    @staticmethod
    def forward(context: Any, input: Any, weight: Any) -> Any:
        context.save_for_backward(input, weight, input.new_empty(input.shape[:-1]).float())
        return torch.empty_like(input)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        weight = context.saved_tensors[1]
        return gradient, torch.empty_like(weight) if context.needs_input_grad[1] else None


class _LigerGate(torch.autograd.Function):
    """Liger's SwiGLU saves its two inputs, and overwrites each with its gradient."""

    @staticmethod
    def forward(context: Any, gate: Any, up: Any) -> Any:
        context.save_for_backward(gate, up)
        return torch.empty_like(gate)

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        return tuple(tensor.detach() for tensor in context.saved_tensors)


def _gated(mlp: Any, input: Any) -> Any:
    return mlp.down_proj(_LigerGate.apply(mlp.gate_proj(input), mlp.up_proj(input)))


def _normed(norm: Any, input: Any) -> Any:
    return _LigerNorm.apply(input.contiguous(), norm.weight)


@contextmanager
def as_under_liger(model: Any, tile: int, layers: tuple[str, ...]) -> Iterator[None]:
    """Give the model Liger's fused loss, and the Liger kernels that `layers` names."""

    def forward(labels: Any = None, **inputs: Any) -> Any:
        hidden = model.base_model(**inputs).last_hidden_state.flatten(0, 1)
        weight = model.get_output_embeddings().weight
        return CausalLMOutput(loss=_LigerHead.apply(hidden, weight, tile))

    model.forward = forward
    [decoder] = text_parts(model)
    for path, module in decoder.named_modules():
        is_norm = type(module).__name__.endswith("RMSNorm") and hasattr(module, "weight")
        # In most loaded models, Liger leaves the norms of the queries and the keys as they are.
        is_norm = is_norm and ".self_attn." not in path
        is_gated = all(hasattr(module, f"{name}_proj") for name in ("gate", "up", "down"))
        if is_norm and liger.NORMS in layers:
            module.forward = partial(_normed, module)
        elif is_gated and liger.GATES in layers and not hasattr(module, "num_experts"):
            module.forward = partial(_gated, module)

    def rotated(query: Any, key: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        return query, key  # Liger rotates in place

    source = vars(sys.modules[type(decoder).__module__])
    # Liger's takes a query and a key together. Models that rotate one at a time keep their own.
    own = source.get("apply_rotary_pos_emb")
    takes_both = liger.ROTATIONS in layers and own and "k" in inspect.signature(own).parameters
    with patch.dict(source, {"apply_rotary_pos_emb": rotated} if takes_both else {}):
        yield
