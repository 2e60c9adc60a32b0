"""One of the GPUs over which `device_map` has split a model's layers."""

from importlib.metadata import version

from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.state.whole import AllocationLog, WholeModel, packed_bytes
from dataprep.memory.trace import TensorSize, Trace, TraceSpec

_NOTHING = TensorSize(0)


def placement(trace: Trace, loop: TrainingLoop) -> list[int]:
    """Each stage's GPU. A tied head stays with the embedding."""
    gpus = [gpu for gpu, count in enumerate(loop.layers_on_gpus) for _ in range(count)]
    places = [0, *gpus, gpus[-1]] if gpus else _balanced(trace, loop.world_size)
    return [*places[:-1], 0] if trace.is_head_tied else places


def _balanced(trace: Trace, gpus: int) -> list[int]:
    """As transformers does it: each GPU but the last is filled to its share and a margin, and the
    first keeps room for the largest stage that is still to be placed."""
    sizes = [0.0] * trace.stages
    for weight in (weight for weight in trace.weights if not weight.is_adapter):
        sizes[weight.stage or 0] += packed_bytes(weight, weight.loaded_itemsize)
    # Before 5.18 the margin is a layer's size, even where the embedding is larger.
    release = tuple(map(int, version("transformers").split(".")[:2]))
    limit = sum(sizes) / gpus + 1.25 * (sizes[1] if release < (5, 18) else max(sizes))
    places, gpu, used = [], 0, 0.0
    for stage, size in enumerate(sizes):
        room = limit - (0 if gpu else max(sizes[stage + 1 :], default=0))
        if used + size > room and gpu < gpus - 1:
            gpu, used = gpu + 1, 0
        places.append(gpu)
        used += size
    return places


class SplitPart(WholeModel):
    """A tensor lies on the GPU of the stage that made it."""

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop, gpu: int
    ) -> None:
        super().__init__(log, trace, spec, loop)
        self._is_here = [place == gpu for place in placement(trace, loop)]
        self.weights = [weight for weight in trace.weights if self._is_here[weight.stage or 0]]
        self._stage = 0
        self._returned: list[int] = []

    def allocate(self, size: TensorSize) -> int:
        return self.log.allocate(size if self._is_here[self._stage] else _NOTHING)

    def enter(self, stage: int) -> None:
        self._stage = stage

    def leave(self) -> None:
        """accelerate copies the outputs to the GPU that the inputs were on."""
        self._stage = 0
        if self.trace.logits and not self._is_here[-1]:
            self._returned.append(self.allocate(self.trace.logits))

    def reenter(self, stage: int) -> None:
        self._stage = stage
        self.log.free_all(self._returned)
