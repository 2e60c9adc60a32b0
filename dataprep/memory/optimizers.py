"""How much state each optimizer keeps for a weight."""

import math
from collections.abc import Sequence

# bitsandbytes uses 8-bit state, and paged state, only for a weight of at least this many elements.
_LEAST_8BIT, _LEAST_PAGED = 4096, 100_000


def state_sizes(
    shape: Sequence[int], itemsize: int, optimizer: str, is_wide: bool = False
) -> list[int]:
    """The bytes of each state tensor on the GPU. `is_wide` exempts a weight from 8-bit state."""
    elements = math.prod(shape)
    if optimizer == "adafactor":  # a matrix keeps one value for each row and each column
        sides = (shape[-1], shape[-2]) if len(shape) > 1 else (1,)
        return [4 * elements // side for side in sides]
    if optimizer in ("adamw", "adamw-foreach"):
        return [elements * itemsize] * 2
    is_8bit = optimizer.endswith("8bit") and elements >= _LEAST_8BIT and not is_wide
    # Paged state lives in managed memory, which gives way to the CPU's when the GPU is full.
    is_paged = optimizer.startswith("paged") and elements >= _LEAST_PAGED
    moments = [] if is_paged else [elements * (1 if is_8bit else 4)] * 2
    return moments + [4 * -(-elements // 256)] * 2 * is_8bit
