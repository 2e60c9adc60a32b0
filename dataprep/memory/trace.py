"""What one forward and backward pass allocates, as a function of the batch's shape."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dataprep.core.aliases import Json

Category = Literal["weights", "gradients", "optimizer", "activations", "logits"]
ALLOCATE, FREE, GRADIENT_DONE, FORWARD_DONE, BACKWARD_DONE = range(5)
# bitsandbytes keeps one scale for this many 4-bit weights.
QUANTIZATION_BLOCK = 64


class Size(NamedTuple):
    """`bytes` × rows^a × length^b × target_length^c, for `powers` (a, b, c)."""

    bytes: float
    powers: tuple[int, int, int] = (0, 0, 0)
    category: Category = "activations"


class Weight(NamedTuple):
    shape: tuple[int, ...]
    elements: int
    # Bytes an element, as loaded and as trained. k-bit preparation widens to fp32 in between.
    loaded_width: int
    width: int
    is_trained: bool
    is_quantized: bool = False
    is_adapter: bool = False
    is_buffer: bool = False


@dataclass(frozen=True, kw_only=True)
class Network:
    """All that decides what a pass allocates. The optimizer and the loop come after the trace."""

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
    masking: Literal["padded", "packed", "none"] = "padded"
    # With one row, some reshapes need no copy, so that is a trace of its own.
    one_row: bool = False
    # Trainer drops the logits before the backward pass, and most hand-written loops keep them.
    keeps_outputs: bool = False
    # Off, the trace is of the CPU's kernels, and can be checked against a real run.
    cuda: bool = True
    # Keys and values repeated for every head, which lets fp32 use the memory-efficient kernel.
    expands_heads: bool = False


@dataclass
class Trace:
    weights: list[Weight]
    attention: str
    is_seq2seq: bool
    sizes: list[Size] = field(default_factory=list)
    # (what happened, the index of a size)
    events: list[tuple[int, int]] = field(default_factory=list)

    def count(self, trained: bool = False, packed: bool = True) -> int:
        """Parameters. torch counts a 4-bit weight at half, since it packs two in an element."""
        return sum(
            w.elements // 2 if w.is_quantized and packed else w.elements
            for w in self.weights
            if not w.is_buffer and (w.is_trained or not trained)
        )
