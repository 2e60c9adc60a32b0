"""What one forward and backward pass allocates, as a function of the batch's shape."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from dataprep.core.aliases import Json

Category = Literal["weights", "gradients", "optimizer", "activations", "logits"]
Masking = Literal["padded", "packed", "none"]
# bitsandbytes keeps one scale for this many 4-bit weights.
QUANTIZATION_BLOCK = 64


class Event(IntEnum):
    """What happens at one moment of a pass."""

    ALLOCATE, FREE, GRADIENT_DONE, FORWARD_DONE, BACKWARD_DONE = range(5)


class TensorSize(NamedTuple):
    """`bytes` × rows^a × length^b × target_length^c, for `powers` (a, b, c)."""

    bytes: float
    powers: tuple[int, int, int] = (0, 0, 0)
    category: Category = "activations"


class Weight(NamedTuple):
    """A parameter or buffer of the model."""

    shape: tuple[int, ...]
    # Bytes an element, as loaded and as trained. k-bit preparation widens to fp32 in between.
    loaded_itemsize: int
    itemsize: int
    is_trained: bool
    is_quantized: bool = False
    is_adapter: bool = False
    is_buffer: bool = False

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def quantization_blocks(self) -> int:
        return self.elements // QUANTIZATION_BLOCK


@dataclass(frozen=True, kw_only=True)
class TraceSpec:
    """All that decides what a forward and backward pass allocates."""

    config: Json
    method: str = "full"
    lora_rank: int = 8
    lora_targets: str | None = None
    lora_dropout: float = 0.0
    precision: str = "fp32"
    autocast: str = "none"
    gradient_checkpointing: bool = False
    attention: str = "sdpa"
    kbit_preparation: bool = True
    double_quantization: bool = False
    masking: Masking = "padded"
    # A batch of one row needs a trace of its own, since some of its reshapes make no copy.
    one_row: bool = False
    # The fields below let benchmarks and tests describe runs that `fit` has no flag for.
    # Trainer drops the logits before the backward pass, and most hand-written loops keep them.
    keeps_outputs: bool = False
    # If False, the CPU's own kernels are traced, so that tests can compare with a real run.
    cuda: bool = True
    # Repeat keys and values for every head, which lets fp32 use the memory-efficient kernel.
    expands_heads: bool = False


@dataclass
class Trace:
    """A model's weights, and the allocations and frees of one pass in order."""

    weights: list[Weight]
    attention: str
    sizes: list[TensorSize] = field(default_factory=list)
    # Each event comes with the index in `sizes` of its tensor.
    events: list[tuple[Event, int]] = field(default_factory=list)

    def count(self, trained: bool = False, as_stored: bool = True) -> int:
        """The number of parameters. With `as_stored`, two 4-bit ones count as one, as in torch."""
        return sum(
            w.elements // 2 if w.is_quantized and as_stored else w.elements
            for w in self.weights
            if not w.is_buffer and (w.is_trained or not trained)
        )
