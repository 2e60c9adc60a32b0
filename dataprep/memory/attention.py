"""Which kernel torch's attention runs on a CUDA card, and how our batches avoid the worst one.

The flash and the memory-efficient kernels take memory in proportion to the length. Where neither
applies, torch falls back in silence to the math kernel, which keeps every head's scores in fp32.
The rules are those of torch 2.13's sdp_utils.cpp. Where cards differ, the stricter rule is taken.

transformers drops the mask of a batch that has no padding, and then leaves grouped-query attention
to the kernel. Only flash attention takes that. So in fp32, and on any card before the RTX 30
series, such a batch gets the math kernel. Rows that were cut to --max-len make just such batches,
and they are the longest.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from transformers.integrations import sdpa_attention

from dataprep.memory.cards import AMPERE
from dataprep.memory.precisions import PRECISIONS


def has_flash(precision: str, capability: int, head_size: int, dropout: float = 0.0) -> bool:
    """Whether flash attention applies. Flash attention takes no mask. No other kernel takes
    grouped-query attention, in which several heads share their keys and values."""
    # Consumer cards lack the backward pass for most heads that are wider than 192.
    has_backward = head_size <= 192 or (224 < head_size <= 256 and not dropout)
    return precision != "fp32" and capability >= AMPERE and has_backward


def has_memory_efficient(precision: str, capability: int, head_size: int) -> bool:
    """Whether the memory-efficient kernel applies. It takes a mask, but no grouped heads."""
    if precision == "bf16" and capability < AMPERE:
        return False
    return head_size % (4 if precision == "fp32" else 8) == 0


def avoid_math_kernel() -> None:
    """Where flash attention doesn't apply, make transformers repeat the keys and values for every
    head, as it does for a padded batch. The results are the same, and the memory-efficient kernel
    applies. This holds for every model of the process, since a collator doesn't know its model."""
    if not avoids_math_kernel():
        sdpa_attention.use_gqa_in_sdpa = partial(_groups_heads, sdpa_attention.use_gqa_in_sdpa)


@contextmanager
def stock_attention() -> Iterator[None]:
    """Undo `avoid_math_kernel` for a while."""
    ours = sdpa_attention.use_gqa_in_sdpa
    if avoids_math_kernel():
        sdpa_attention.use_gqa_in_sdpa = ours.args[0]
    try:
        yield
    finally:
        sdpa_attention.use_gqa_in_sdpa = ours


def avoids_math_kernel() -> bool:
    return getattr(sdpa_attention.use_gqa_in_sdpa, "func", None) is _groups_heads


def _groups_heads(stock_choice: Callable[..., bool], mask: Any, key: Any, *others: Any) -> bool:
    if key.device.type == "cpu":  # so that preflight on a CPU allocates as a card without flash
        return False
    return stock_choice(mask, key, *others) and (key.device.type != "cuda" or _gets_flash(key))


def _gets_flash(key: Any) -> bool:
    if not torch.backends.cuda.is_flash_attention_available():  # as on Windows
        return False
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else key.dtype
    major, minor = torch.cuda.get_device_capability(key.device)
    # The layer's dropout is out of sight here, so some is assumed.
    return has_flash(PRECISIONS.get(dtype, "fp32"), 10 * major + minor, key.shape[-1], dropout=0.1)
