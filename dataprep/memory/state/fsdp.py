"""A rank of FSDP, as accelerate sets it up for Trainer."""

from collections import defaultdict

from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.state.whole import AllocationLog, WholeModel, packed_bytes
from dataprep.memory.trace import Trace, TraceSpec, Weight
from dataprep.planning.shapes import ceil_div


def shard(weight: Weight, ranks: int, itemsize: int) -> Weight:
    rows, *others = weight.shape or (1,)
    return weight._replace(shape=(ceil_div(rows, ranks), *others), itemsize=itemsize)


def load_shard(log: AllocationLog, whole: Weight, part: Weight, spec: TraceSpec) -> None:
    """Buffers, and the scales of a 4-bit weight, stay whole on every rank."""
    log.allocate(packed_bytes(whole if whole.is_buffer else part, part.itemsize))
    if whole.is_quantized:
        log.allocate(whole.quantization_blocks * (1 if spec.double_quantization else 4))


class FsdpRank(WholeModel):
    """FSDP 2. Each stage is a unit, whose weights are gathered while it runs. The head stays
    gathered from its forward pass to its backward pass, and a tied embedding is part of it."""

    _copies_out = True

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop
    ) -> None:
        super().__init__(log, trace, spec, loop)
        self._head = trace.stages - 1
        self._unit_bytes: dict[int, float] = defaultdict(float)
        for weight in (w for w in trace.weights if w.stage is not None and not w.is_buffer):
            self._unit_bytes[self._unit(weight.stage or 0)] += packed_bytes(weight, weight.itemsize)
        self.weights = [shard(w, loop.world_size, self._stored_itemsize(w)) for w in trace.weights]
        self._gathered: dict[int, int] = {}
        # A gather fills one flat buffer, which is then copied out. So does a reduction, in reverse.
        self._flat: list[int] = []
        self._reducing: list[int] = []
        self._whole_gradients: dict[int, list[int]] = defaultdict(list)
        self._running: int | None = None

    @property
    def _has_outer_unit(self) -> bool:
        """Whether the embedding and the head are one unit."""
        return self.trace.is_head_tied

    def _unit(self, stage: int) -> int:
        return self._head if stage == 0 and self._has_outer_unit else stage

    def _stored_itemsize(self, weight: Weight) -> int:
        if self.loop.frozen_itemsize is None or weight.is_buffer:
            return weight.itemsize
        return 4 if weight.is_trained else self.loop.frozen_itemsize  # accelerate upcasts those

    def load(self) -> None:
        for whole, part in zip(self.trace.weights, self.weights, strict=True):
            load_shard(self.log, whole, part, self.spec)

    def _reshard(self, unit: int | None) -> None:
        if unit in self._gathered:
            self.log.free(self._gathered.pop(unit))

    def enter(self, stage: int) -> None:
        if self._running != self._head and self.loop.reshards_after_forward:
            self._reshard(self._running)
        self._running = unit = self._unit(stage)
        if unit not in self._gathered:
            flat = self.log.allocate(self._unit_bytes[unit] * self._copies_out)
            self.log.free_all(self._flat)
            self._flat.append(flat)
            self._gathered[unit] = self.log.allocate(self._unit_bytes[unit])

    def leave(self) -> None:
        self.log.free_all(self._flat)
        self._running = None

    def reenter(self, stage: int) -> None:
        is_waiting = self._running == self._head and self._has_outer_unit  # for the embedding
        if self._running is not None and not is_waiting:
            self._reduce(self._running)
        self._running = unit = self._unit(stage)
        if unit not in self._gathered:
            self._gathered[unit] = self.log.allocate(self._unit_bytes[unit])
        self.log.free_all(self._flat)
        if stage and self._unit(stage - 1) not in self._gathered:  # the next one is prefetched
            self._flat.append(self.log.allocate(self._unit_bytes[stage - 1]))

    def keep_gradient(self, block_id: int) -> None:
        if self.is_first_pass:
            self._whole_gradients[self._running or 0].append(block_id)
        else:
            self.log.free(block_id)

    def _reduce(self, unit: int) -> None:
        """Trainer reduces only in a step's last pass. Until then, the gradients stay whole."""
        log, gradients = self.log, self._whole_gradients[unit]
        self._reshard(unit)
        if not self.is_last_pass:
            return
        log.free_all(self._reducing)
        if size := log.bytes_of(gradients):
            self._reducing.append(log.allocate(size, "gradients"))
            log.free_all(gradients)
            reduced = log.allocate(size / self.loop.world_size, "gradients")
            if self.loop.frozen_itemsize:  # reduced in 16 bits, and kept in 32
                self.gradients.append(log.allocate(2 * log.bytes_of([reduced]), "gradients"))
                log.free(reduced)
            else:
                self.gradients.append(reduced)

    def finish_backward(self) -> None:
        for unit in list(self._gathered):
            self._reduce(unit)
        self.log.free_all(self._flat)
        self.log.free_all(self._reducing)
        self._running = None


class Fsdp1Rank(FsdpRank):
    """FSDP 1 computes on the flat buffer itself. Its root unit holds the embedding and the head."""

    _copies_out = False
    _has_outer_unit = True

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop
    ) -> None:
        super().__init__(log, trace, spec, loop)
        self._leaked: list[int] = []

    def reenter(self, stage: int) -> None:
        """FSDP 1 hooks a frozen layer's input. Under reentrant checkpointing the hook keeps that
        input and its gradient alive, until FSDP removes it at the end of the backward pass."""
        leaks = self.loop.is_reentrant and self.spec.gradient_checkpointing
        if leaks and self.spec.method != "full" and self._running not in (None, self._head):
            self._leaked += [self.log.allocate(self.trace.layer_input) for _ in range(2)]
        super().reenter(stage)

    def finish_backward(self) -> None:
        super().finish_backward()
        self.log.free_all(self._leaked)
