"""How much state each optimizer keeps for a weight."""

from dataprep.memory.trace import Weight

# bitsandbytes uses 8-bit state, and paged state, only for a weight of at least this many elements.
_LEAST_8BIT, _LEAST_PAGED = 4096, 100_000


def state_sizes(weight: Weight, optimizer: str) -> list[int]:
    """The bytes of each state tensor on the GPU."""
    elements, shape = weight.elements, weight.shape
    if optimizer == "adafactor":
        return (
            [4 * elements // shape[-1], 4 * elements // shape[-2]] if shape[1:] else [4 * elements]
        )
    if optimizer in ("adamw", "adamw-foreach"):
        return [elements * weight.itemsize] * 2
    is_8bit = optimizer.endswith("8bit") and elements >= _LEAST_8BIT
    # Paged state lives in managed memory, which gives way to the CPU's when the GPU is full.
    is_paged = optimizer.startswith("paged") and elements >= _LEAST_PAGED
    moments = [] if is_paged else [elements * (1 if is_8bit else 4)] * 2
    return moments + [4 * -(-elements // 256)] * 2 * is_8bit
