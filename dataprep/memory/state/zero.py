"""A rank of DeepSpeed's ZeRO, at its default settings and without offloading."""

from collections import defaultdict

from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.state.fsdp import load_shard, shard
from dataprep.memory.state.whole import AllocationLog, WholeModel, packed_bytes
from dataprep.memory.trace import Trace, TraceSpec, Weight

# DeepSpeed's defaults, in elements.
_PREFETCHED, _REUSE_DISTANCE, _SUB_GROUP = 5e7, 1e9, 1e9


class _ZeroRank(WholeModel):
    """The optimizer updates one flat fp32 copy of this rank's share of the trainable weights."""

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop
    ) -> None:
        super().__init__(log, trace, spec, loop)
        trainable = [weight for weight in trace.weights if weight.is_trained]
        self.share = sum(weight.elements for weight in trainable) // loop.world_size
        self.itemsize = trainable[0].itemsize
        self.bucket_bytes = loop.bucket_elements * self.itemsize

    def update_share(self, group: int, is_first: bool) -> None:
        """Update the share, `group` elements at a time, each from a gradient in fp32."""
        for start in range(0, self.share, group):
            elements = min(group, self.share - start)
            gradient = self.log.allocate(4 * elements, "gradients")
            self.log.free_all(self.gradients)
            self.update([Weight((elements,), 4, 4, is_trained=True)], is_first)
            self.log.free(gradient)


class Zero2Rank(_ZeroRank):
    """The weights are whole. Each gradient passes through a bucket, and one share of it stays."""

    _bucket: int | None = None

    def load(self) -> None:
        super().load()
        self.log.allocate(4 * self.share, "optimizer")

    def reenter(self, stage: int) -> None:
        if self._bucket is None:
            self._bucket = self.log.allocate(self.bucket_bytes, "gradients")

    def keep_gradient(self, block_id: int) -> None:
        size = self.log.bytes_of([block_id]) / self.loop.world_size
        self.log.free(block_id)
        super().keep_gradient(self.log.allocate(size, "gradients"))

    def finish_backward(self) -> None:
        if self._bucket is not None:
            self.log.free(self._bucket)
        self._bucket = None

    def optimizer_step(self, is_first: bool) -> None:
        self.gradients.append(self.log.allocate(self.itemsize * self.share, "gradients"))  # flat
        self.update_share(self.share, is_first)


class Zero3Rank(_ZeroRank):
    """ZeRO-3 gathers a layer's weights while the layer runs, and keeps the gathered weights that
    the backward pass will soon need."""

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop
    ) -> None:
        super().__init__(log, trace, spec, loop)
        self._bytes: dict[int | None, float] = defaultdict(float)
        self._elements: dict[int | None, int] = defaultdict(int)
        head = trace.stages - 1
        for weight in trace.weights:
            is_shared = trace.is_head_tied and weight.is_embedding and weight.stage == 0
            for stage in (0, head) if is_shared else (weight.stage,):
                self._bytes[stage] += packed_bytes(weight, weight.itemsize)
                self._elements[stage] += weight.elements
        self._gathered: dict[int, int] = {}

    def load(self) -> None:
        log = self.log
        for whole in self.weights:
            load_shard(log, whole, shard(whole, self.loop.world_size, whole.itemsize), self.spec)
        log.allocate(4 * self.share, "optimizer")
        log.allocate(self.itemsize * self.share, "gradients")
        log.allocate(self.bucket_bytes, "gradients")
        log.allocate(self.itemsize * min(_PREFETCHED, sum(self._elements.values())))

    def _gather(self, stage: int) -> None:
        if stage not in self._gathered:
            self._gathered[stage] = self.log.allocate(self._bytes[stage])

    def enter(self, stage: int) -> None:
        ahead = sum(self._elements[later] for later in range(stage, self.trace.stages))
        if 2 * ahead >= _REUSE_DISTANCE and stage - 1 in self._gathered:
            self.log.free(self._gathered.pop(stage - 1))
        self._gather(stage)

    def reenter(self, stage: int) -> None:
        if stage + 1 in self._gathered:
            self.log.free(self._gathered.pop(stage + 1))
        self._gather(stage)

    def keep_gradient(self, block_id: int) -> None:
        self.log.free(block_id)

    def finish_backward(self) -> None:
        self.log.free(*self._gathered.values())
        self._gathered.clear()

    def optimizer_step(self, is_first: bool) -> None:
        self.update_share(int(_SUB_GROUP), is_first)
