"""A GPU that holds the whole model: alone, or as a rank of DDP."""

from dataprep.memory.optimizers import state_sizes, step_temporaries
from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.trace import Category, TensorSize, Trace, TraceSpec, Weight


class AllocationLog:
    """A block's id is its index in `sizes`. An event is a block's id, and 1 or -1."""

    def __init__(self) -> None:
        self.sizes: list[TensorSize] = []
        self.events: list[tuple[int, int]] = []

    def allocate(self, size: float | TensorSize, category: Category = "weights") -> int:
        block = size if isinstance(size, TensorSize) else TensorSize(size, category=category)
        self.sizes.append(block)
        self.events.append((len(self.sizes) - 1, 1))
        return len(self.sizes) - 1

    def free(self, *block_ids: int) -> None:
        self.events += [(block_id, -1) for block_id in block_ids]

    def free_all(self, block_ids: list[int]) -> None:
        """Also empties the list."""
        self.free(*block_ids)
        block_ids.clear()

    def bytes_of(self, block_ids: list[int]) -> float:
        """For blocks that don't grow with the batch."""
        return sum(self.sizes[block_id].bytes for block_id in block_ids)


def packed_bytes(weight: Weight, itemsize: int) -> float:
    return weight.elements * (0.5 if weight.is_quantized else itemsize)


class WholeModel:
    """The timeline calls these methods during a run. Each kind of sharding overrides some."""

    def __init__(
        self, log: AllocationLog, trace: Trace, spec: TraceSpec, loop: TrainingLoop
    ) -> None:
        self.log, self.trace, self.spec, self.loop = log, trace, spec, loop
        self.weights = trace.weights
        # The blocks that the optimizer's step will use up.
        self.gradients: list[int] = []
        self.is_first_pass = self.is_last_pass = True

    @property
    def trained(self) -> list[Weight]:
        """The weights that get a gradient."""
        return [w for w in self.weights if w.is_trained and w.stage is not None]

    def load(self) -> None:
        log, base = self.log, [weight for weight in self.weights if not weight.is_adapter]
        # from_pretrained reserves room for all the weights at once.
        log.free(log.allocate(sum(packed_bytes(w, w.loaded_itemsize) for w in base)))
        unquantized = [weight for weight in base if not weight.is_quantized]
        loaded = [log.allocate(w.elements * w.loaded_itemsize) for w in unquantized]
        for weight in (weight for weight in base if weight.is_quantized):
            self._quantize(weight)
        for weight, block_id in zip(unquantized, loaded, strict=True):
            if weight.itemsize != weight.loaded_itemsize:
                log.allocate(weight.elements * weight.itemsize)
                log.free(block_id)
        for weight in (weight for weight in self.weights if weight.is_adapter):
            log.allocate(weight.elements * weight.itemsize)

    def load_and_free_a_copy(self) -> None:
        self.log.free(*[self.log.allocate(packed_bytes(w, w.itemsize)) for w in self.weights])

    def _quantize(self, weight: Weight) -> None:
        log, blocks = self.log, weight.quantization_blocks
        whole = log.allocate(weight.elements * weight.loaded_itemsize)
        scales = log.allocate(4 * blocks)
        log.allocate(weight.elements // 2)
        if self.spec.double_quantization:
            log.allocate(blocks)
            log.allocate(4 * blocks // 256)
            log.free(scales)
        log.free(whole)

    def allocate(self, size: TensorSize) -> int:
        """A tensor of the traced pass."""
        return self.log.allocate(size)

    def enter(self, stage: int) -> None:
        """A stage's forward pass begins."""

    def leave(self) -> None:
        """The model has returned its outputs."""

    def reenter(self, stage: int) -> None:
        """A stage's backward pass begins."""

    def keep_gradient(self, block_id: int) -> None:
        if self.is_first_pass:
            self.gradients.append(block_id)
        else:
            self.log.free(block_id)  # it is added to the gradient of the pass before

    def finish_backward(self) -> None:
        """The backward pass has ended."""

    def optimizer_step(self, is_first: bool) -> None:
        self.update(self.trained, is_first)
        self.log.free_all(self.gradients)

    def update(self, trained: list[Weight], is_first: bool) -> None:
        log, optimizer = self.log, self.loop.optimizer
        if is_first:
            for weight in trained:
                is_wide = weight.is_embedding and self.loop.widens_embedding_state
                for size in state_sizes(weight.shape, weight.itemsize, optimizer, is_wide):
                    log.allocate(size, "optimizer")
        previous: list[int] = []
        for group in step_temporaries([(w.elements, w.itemsize) for w in trained], optimizer):
            blocks = [log.allocate(size, "optimizer") for size in group]
            log.free(*blocks[:1], *previous)  # the first of a group is freed at once
            previous = blocks[1:]
        log.free(*previous)


class DdpRank(WholeModel):
    def load(self) -> None:
        """DDP's buckets are a second copy of every gradient, for the whole run."""
        super().load()
        trainable = (weight for weight in self.weights if weight.is_trained)
        self.log.allocate(sum(w.elements * w.itemsize for w in trainable), "gradients")
