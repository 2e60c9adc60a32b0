"""What each optimizer keeps for a weight, and what it allocates during its step."""

import math
from collections.abc import Sequence

# bitsandbytes uses 8-bit state, and paged state, only for a weight of at least this many elements.
_LEAST_8BIT, _LEAST_PAGED = 4096, 100_000


def state_sizes(
    shape: Sequence[int], itemsize: int, optimizer: str, is_wide: bool = False
) -> list[int]:
    """The bytes of each state tensor on the GPU. `is_wide` exempts a weight from 8-bit state."""
    elements = math.prod(shape)
    if optimizer == "sgd":  # Trainer's has no momentum
        return []
    if optimizer == "adafactor":  # a matrix keeps one value for each row and each column
        sides = (shape[-1], shape[-2]) if len(shape) > 1 else (1,)
        return [4 * elements // side for side in sides]
    if optimizer in ("adamw", "adamw-foreach"):
        return [elements * itemsize] * 2
    is_8bit = optimizer.endswith("8bit") and elements >= _LEAST_8BIT and not is_wide
    # Paged state lives in managed memory, which gives way to the CPU's when the GPU is full.
    is_paged = optimizer.startswith("paged") and elements >= _LEAST_PAGED
    moments = [] if is_paged else [elements * (1 if is_8bit else 4)] * 2
    scales = [4 * -(-elements // 256)] * 2 if is_8bit else []
    return moments + scales


def step_temporaries(weights: Sequence[tuple[int, int]], optimizer: str) -> list[list[int]]:
    """The bytes of the tensors that the step holds for a while, in groups. All but the first of
    a group live until the next group exists. Each of `weights` is its elements and itemsize."""
    if optimizer == "adamw-foreach":  # the square roots of all the second moments at once
        return [[elements * itemsize for elements, itemsize in weights]]
    if optimizer == "adafactor":  # one weight at a time, in fp32
        return [[4 * elements] * (2 if itemsize == 4 else 4) for elements, itemsize in weights]
    return []
