"""Stand-ins that allocate on fake CPU tensors what CUDA's kernels and bitsandbytes do."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as functional

from dataprep.memory.attention import has_flash, has_memory_efficient
from dataprep.memory.precisions import PRECISIONS
from dataprep.memory.trace import QUANTIZATION_BLOCK, Trace, TraceSpec
from dataprep.memory.tracing import torch_internals

# CUDA's autocast runs these in fp32, and the CPU's doesn't.
_UPCAST = {
    functional: ("softmax", "log_softmax", "layer_norm", "rms_norm"),
    torch: ("softmax", "pow", "exp"),
    torch.Tensor: ("softmax", "pow", "exp"),
}


class _FusedAttention(torch.autograd.Function):
    """Flash and memory-efficient attention keep their inputs and each query's logsumexp."""

    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, mask: Any) -> Any:
        rows, heads, length, _ = query.shape
        output = query.new_empty(rows, length, heads, value.shape[-1]).transpose(1, 2)
        logsumexp = query.new_empty(rows, heads, length, dtype=torch.float32)
        context.save_for_backward(query, key, value, mask, output, logsumexp)
        return output

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        query, key, value, mask, _, _ = context.saved_tensors
        gradients = [
            torch.empty_like(t.transpose(1, 2), memory_format=torch.contiguous_format)
            for t in (query, key, value)
        ]
        gradients = [t.transpose(1, 2) for t in gradients]
        # T5's mask holds its trained position bias, whose gradient is as large as the scores.
        scores = (*query.shape[:-1], key.shape[-2])
        bias = query.new_empty(scores) if context.needs_input_grad[3] else None
        torch.empty_like(query, dtype=torch.float32)  # the kernel's workspace
        return *gradients, None if bias is None else bias.sum_to_size(mask.shape)


def _attention(spec: TraceSpec, trace: Trace) -> Callable[..., Any]:
    def attention(
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Any:
        if torch.is_autocast_enabled("cpu"):
            query, key, value = (t.to(torch.get_autocast_dtype("cpu")) for t in (query, key, value))
        if attn_mask is not None and attn_mask.dtype != query.dtype:
            attn_mask = attn_mask.to(query.dtype)
        groups = query.shape[1] // key.shape[1]
        if groups > 1 and spec.expands_heads:
            key, value = (t.repeat_interleave(groups, dim=1) for t in (key, value))
            groups = 1
        case = PRECISIONS[query.dtype], spec.capability, query.shape[-1]
        is_flash = attn_mask is None and has_flash(*case, dropout_p)
        if is_flash or (groups == 1 and has_memory_efficient(*case)):
            return _FusedAttention.apply(query, key, value, attn_mask)
        trace.has_math_attention = True
        with torch.autocast("cpu", enabled=False):  # the kernel computes in fp32
            return torch_internals.math_attention(
                query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=True
            )

    return attention


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """CUDA's mask takes one byte an element, and the CPU's as much as the input."""
    return torch.native_dropout(input, p, True)[0] if training and p > 0 else input


def _in_fp32(function: Callable[..., Any]) -> Callable[..., Any]:
    def upcast(input: Any, *args: Any, **kwargs: Any) -> Any:
        is_float = torch.is_tensor(input) and input.is_floating_point()
        if is_float and torch.is_autocast_enabled("cpu"):
            input, *rest = (a.float() if torch.is_tensor(a) else a for a in (input, *args))
            return function(input, *rest, **kwargs)
        return function(input, *args, **kwargs)

    return upcast


@contextmanager
def as_on_cuda(spec: TraceSpec, trace: Trace) -> Iterator[None]:
    with ExitStack() as stack:
        sdpa = _attention(spec, trace)
        stack.enter_context(patch.object(functional, "scaled_dot_product_attention", sdpa))
        stack.enter_context(patch.object(functional, "dropout", _dropout))
        for owner, names in _UPCAST.items():
            for name in names:
                stack.enter_context(patch.object(owner, name, _in_fp32(getattr(owner, name))))
        yield


class _GroupedProduct(torch.autograd.Function):
    """Multiplies each token by its expert's matrix. The fake kernel takes only bf16."""

    @staticmethod
    def forward(context: Any, input: Any, weight: Any) -> Any:
        needs_input, needs_weight = context.needs_input_grad
        context.save_for_backward(input if needs_weight else None, weight if needs_input else None)
        context.shapes = input.shape, weight.mT.shape
        return input.new_empty(len(input), weight.shape[-1])

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        (needs_input, needs_weight), (of_input, of_weight) = (
            context.needs_input_grad,
            context.shapes,
        )
        return (
            gradient.new_empty(of_input) if needs_input else None,
            gradient.new_empty(of_weight).mT if needs_weight else None,
        )


@contextmanager
def with_fake_experts() -> Iterator[None]:
    from transformers.integrations import moe

    def grouped(input: Any, weight: Any, offs: Any) -> Any:
        return _GroupedProduct.apply(input.to(weight.dtype), weight)

    changes: dict[str, Any] = {"_grouped_mm": grouped}
    # `_weighted_sum` cuts a large batch into parts of a fixed size, which a trace can't scale.
    if summing := vars(moe).get("_weighted_sum"):
        changes["_weighted_sum"] = partial(summing, chunk_bytes=2**62)
    with patch.dict(vars(moe), changes):
        yield


def without_layerdrop() -> AbstractContextManager[Any]:
    """Older transformers compare `torch.rand([])` with the layerdrop even where that is 0, and a
    fake tensor has no value to compare."""
    real = torch.rand

    def rand(*size: Any, **options: Any) -> Any:
        return 1.0 if size == ([],) and not options else real(*size, **options)

    return patch.object(torch, "rand", rand)


class _Dequantizing(torch.autograd.Function):
    """bitsandbytes unpacks the weight anew in each pass, and saves no input."""

    @staticmethod
    def forward(context: Any, input: Any, layer: Any) -> Any:
        context.layer = layer
        return functional.linear(input, layer.unpacked(input.dtype))

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient @ context.layer.unpacked(gradient.dtype), None


class Linear4bit(torch.nn.Linear):
    """Stands in for bitsandbytes' layer. The timeline counts its weight at the packed size."""

    compute_dtype: Any
    is_double_quantized: bool

    def unpacked(self, dtype: Any) -> Any:
        blocks = self.weight.numel() // QUANTIZATION_BLOCK
        scales = torch.empty(blocks if self.is_double_quantized else 0)
        weight = torch.empty(self.weight.shape, dtype=self.compute_dtype)
        del scales
        return weight.to(dtype)

    def forward(self, input: Any) -> Any:
        return _Dequantizing.apply(input.to(self.compute_dtype), self).to(input.dtype)
