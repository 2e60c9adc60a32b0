"""What one forward and backward pass allocates, as a function of the batch's shape."""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from dataprep.memory.cards import AMPERE
from dataprep.support.aliases import Json

Category = Literal["weights", "gradients", "optimizer", "activations", "logits"]
# "any" is whichever of a padded and an unpadded batch needs more memory.
Masking = Literal["padded", "packed", "none", "any"]
# bitsandbytes keeps one scale for this many 4-bit weights.
QUANTIZATION_BLOCK = 64


class Event(IntEnum):
    """What happens at one moment of a pass.

    A model is a row of stages: 0 is the embedding, then come the layers, and the last is the head.
    ENTER and REENTER mark where a stage's forward and backward pass begin, and RETURN where the
    model has given its outputs.
    """

    ALLOCATE, FREE, GRADIENT_DONE, FORWARD_DONE, BACKWARD_DONE, ENTER, REENTER, RETURN = range(8)


class Tile(NamedTuple):
    """How many of a batch's tokens a fused loss takes at a time."""

    # trl takes at most so many.
    most: float = math.inf
    # Liger takes one in so many, rounded up to a power of two.
    parts: int = 1

    def tokens(self, total: np.ndarray) -> np.ndarray:
        share = 2 ** np.ceil(np.log2(np.ceil(total / self.parts)))
        return np.asarray(np.minimum(np.minimum(total, share), self.most))


class TensorSize(NamedTuple):
    """`bytes` × rows^a × length^b × target_length^c × tile^d, for `powers` (a, b, c, d)."""

    bytes: float
    powers: tuple[int, ...] = (0, 0, 0, 0)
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
    is_embedding: bool = False
    # None for a weight that text never reaches, such as a vision tower's.
    stage: int | None = 0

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
    train_head: bool = False
    precision: str = "fp32"
    autocast: str = "none"
    gradient_checkpointing: bool = False
    attention: str = "sdpa"
    kbit_preparation: bool = True
    double_quantization: bool = False
    loss: str = "full"
    # The layers that Liger replaces beside the loss, as `liger.py` names them.
    liger_layers: tuple[str, ...] = ()
    # Without Triton, as on Windows, trl computes each tile of its fused loss in fp32 copies.
    has_triton: bool = True
    label_smoothing: float = 0.0
    # Whether the trainer computes a loss of its own, which no fused one can replace.
    has_own_loss: bool = False
    adapter_precision: str = "fp32"
    # Of the layers that are trained beside the adapters. None is that of the other weights.
    head_precision: str | None = None
    # The card's compute capability, which decides the attention kernel.
    capability: int = AMPERE
    # Of a loaded model: its class, its PEFT config as JSON, and the weights that it doesn't train.
    architecture: str | None = None
    adapter_config: str | None = None
    frozen: tuple[str, ...] = ()
    masking: Masking = "padded"
    # A batch of one row needs a separate trace, since some reshapes of one row make no copy.
    one_row: bool = False
    # If not 0, a pass without gradients, which gathers the logits of so many ranks.
    evaluating_ranks: int = 0
    # Whether such a pass keeps every layer's keys and values.
    evaluates_with_cache: bool = False
    # The fields below let benchmarks and tests describe runs that `fit` has no flag for.
    # Trainer drops the logits before the backward pass, and most hand-written loops keep them.
    keeps_outputs: bool = False
    # Under autocast, accelerate upcasts the outputs to fp32. A hand-written loop doesn't.
    upcasts_outputs: bool = True
    # If False, the CPU's own kernels are traced, so that tests can compare with a real run.
    cuda: bool = True
    # Repeat keys and values for every head, which lets fp32 use the memory-efficient kernel.
    expands_heads: bool = False


@dataclass
class Trace:
    """A model's weights, and the allocations and frees of one pass in order."""

    weights: list[Weight]
    attention: str
    stages: int
    is_head_tied: bool
    # What a training script must name: the class that loads the model, the layers that LoRA
    # adapts, and the output layer if that is trained too.
    auto_class: str = ""
    lora_targets: str | None = None
    trained_head: str | None = None
    masking: Masking = "padded"
    has_math_attention: bool = False
    tile: Tile = field(default_factory=Tile)
    # What the user should know about this model under this recipe.
    warnings: list[str] = field(default_factory=list)
    # The logits that the model returns, if it does.
    logits: TensorSize | None = None
    layer_input: TensorSize = field(default_factory=lambda: TensorSize(0))
    sizes: list[TensorSize] = field(default_factory=list)
    # Each event comes with the index in `sizes` of its tensor, or with its stage.
    events: list[tuple[Event, int]] = field(default_factory=list)

    def count(self, trained: bool = False, as_stored: bool = True) -> int:
        """The number of parameters. With `as_stored`, two 4-bit ones count as one, as in torch."""
        return sum(
            w.elements // 2 if w.is_quantized and as_stored else w.elements
            for w in self.weights
            if not w.is_buffer and (w.is_trained or not trained)
        )


_MARKERS = Event.ENTER, Event.REENTER, Event.RETURN
_OF_TENSORS = Event.ALLOCATE, Event.FREE, Event.GRADIENT_DONE
# A segment is what happens from one marker to the next, and is named by that marker and its stage.
Segment = tuple[Event, int]


def repeat_layer(trace: Trace, stage: int, extra: int) -> Trace | None:
    """The trace with `extra` more layers like the one at `stage`. None unless that layer allocates
    just what its two neighbours do, and frees nothing but theirs and its own."""
    segments: list[tuple[Segment, list[tuple[Event, int]]]] = []
    # For each tensor, the segment that allocates it, and how many that has allocated before.
    origins: dict[int, tuple[Event, int, int]] = {}
    allocated: dict[Segment, list[TensorSize]] = {}
    for kind, index in trace.events:
        if kind in _MARKERS:
            segments.append(((kind, index), []))
            continue
        segment, events = segments[-1]
        events.append((kind, index))
        if kind == Event.ALLOCATE:
            sizes = allocated.setdefault(segment, [])
            origins[index] = (*segment, len(sizes))
            sizes.append(trace.sizes[index])
    for marker in (Event.ENTER, Event.REENTER):
        before, own, after = (allocated.get((marker, stage + step)) for step in (-1, 0, 1))
        if not before == own == after:
            return None
    for (_, of), events in segments:
        owners = (origins[index][1] for kind, index in events if kind in _OF_TENSORS)
        if of == stage and any(abs(owner - stage) > 1 for owner in owners):
            return None

    def copies(old: int) -> range:
        """The stages that an old one becomes."""
        return range(old + extra * (old > stage), old + extra * (old >= stage) + 1)

    longer = replace(trace, stages=trace.stages + extra, sizes=[], events=[])
    indexes: dict[tuple[Event, int, int], int] = {}
    for (marker, old), events in segments:
        for new in reversed(copies(old)) if marker == Event.REENTER else copies(old):
            longer.events.append((marker, new))
            for kind, index in events:
                if kind not in _OF_TENSORS:
                    longer.events.append((kind, index))
                    continue
                phase, owner, place = origins[index]
                # An event on a neighbouring layer's tensor goes to the copy at the same distance.
                # An event on a far layer's tensor, as when the head frees every layer's output, is
                # repeated for each copy of that layer.
                for copy in [new + owner - old] if abs(owner - old) <= 1 else copies(owner):
                    if kind == Event.ALLOCATE:
                        indexes[phase, copy, place] = len(longer.sizes)
                        longer.sizes.append(trace.sizes[index])
                    longer.events.append((kind, indexes[phase, copy, place]))
    longer.weights = [
        weight._replace(stage=new)
        for old in dict.fromkeys(weight.stage for weight in trace.weights)
        for new in ([None] if old is None else copies(old))
        for weight in trace.weights
        if weight.stage == old
    ]
    return longer
