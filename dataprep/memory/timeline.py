"""Extend one traced pass into the allocations of a whole run: loading and two optimizer steps."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from dataprep.memory.allocator import Peaks, replay
from dataprep.memory.optimizers import state_sizes
from dataprep.memory.trace import Category, Event, TensorSize, Trace, TraceSpec, Weight
from dataprep.planning.shapes import BatchShape

# PyTorch allocates this for cuBLAS in each thread, and the backward pass runs in a second one.
_CUBLAS_WORKSPACE = (2 * 4096 + 8 * 16) * 1024


@dataclass(frozen=True, kw_only=True)
class TrainingLoop:
    """What the loop around the model does. Changing it needs no new trace."""

    optimizer: str = "adamw"
    accumulation: int = 1
    # `outputs = model(...)` frees the last step's logits only once the next ones exist.
    keeps_outputs_across_steps: bool = False


class Timeline:
    """A run's allocations and frees in order. A block's id is its index in `_sizes`."""

    def __init__(self, trace: Trace, spec: TraceSpec, loop: TrainingLoop) -> None:
        self.trace, self._spec, self._loop = trace, spec, loop
        self._sizes: list[TensorSize] = []
        self._events: list[tuple[int, int]] = []
        self._load()
        self._start = len(self._events)
        self._kept_outputs: list[int] = []
        for step in range(2):
            gradients = self._pass(is_first=step == 0, accumulates=False)
            if loop.accumulation > 1:
                self._pass(is_first=False, accumulates=True)
            self._optimizer_step(is_first=step == 0)
            self._free(*gradients)
        self._block_ids, self._signs = np.array(self._events).T

    def _allocate(self, size: float | TensorSize, category: Category = "weights") -> int:
        block = size if isinstance(size, TensorSize) else TensorSize(size, category=category)
        self._sizes.append(block)
        self._events.append((len(self._sizes) - 1, 1))
        return len(self._sizes) - 1

    def _free(self, *block_ids: int) -> None:
        self._events += [(block_id, -1) for block_id in block_ids]

    def _load(self) -> None:
        weights = self.trace.weights
        base = [weight for weight in weights if not weight.is_adapter]
        # from_pretrained reserves room for all the weights at once.
        total = sum(w.elements * (0.5 if w.is_quantized else w.loaded_itemsize) for w in base)
        self._free(self._allocate(total))
        unquantized = [weight for weight in base if not weight.is_quantized]
        loaded = [self._allocate(w.elements * w.loaded_itemsize) for w in unquantized]
        for weight in (weight for weight in base if weight.is_quantized):
            self._quantize(weight)
        for weight, block_id in zip(unquantized, loaded, strict=True):
            if weight.itemsize != weight.loaded_itemsize:
                self._allocate(weight.elements * weight.itemsize)
                self._free(block_id)
        for weight in (weight for weight in weights if weight.is_adapter):
            self._allocate(weight.elements * weight.itemsize)
        for _ in range(2 * self._spec.cuda):
            self._allocate(_CUBLAS_WORKSPACE, "activations")

    def _quantize(self, weight: Weight) -> None:
        whole = self._allocate(weight.elements * weight.loaded_itemsize)
        blocks = weight.quantization_blocks
        scales = self._allocate(4 * blocks)
        self._allocate(weight.elements // 2)
        if self._spec.double_quantization:
            self._allocate(blocks)
            self._allocate(4 * blocks // 256)
            self._free(scales)
        self._free(whole)

    def _pass(self, is_first: bool, accumulates: bool) -> list[int]:
        """Add a forward and backward pass, and give the gradients that it leaves."""
        block_ids: dict[int, int] = {}
        gradients, backward_done = [], False
        for kind, index in self.trace.events:
            if kind == Event.ALLOCATE and (is_first or index not in self._cached):
                block_ids[index] = self._allocate(self.trace.sizes[index])
            elif kind == Event.FREE and backward_done and self._loop.keeps_outputs_across_steps:
                self._kept_outputs.append(block_ids[index])
            elif kind == Event.FREE:
                self._free(block_ids.pop(index))
            elif kind == Event.GRADIENT_DONE and index in block_ids:
                gradients.append(block_ids.pop(index))
                if accumulates:  # it is added to the gradient of the pass before
                    self._free(gradients.pop())
            elif kind == Event.FORWARD_DONE:
                self._free(*self._kept_outputs)
                self._kept_outputs.clear()
            backward_done |= kind == Event.BACKWARD_DONE
        return gradients

    @cached_property
    def _cached(self) -> set[int]:
        """The blocks that the first pass allocates and never frees, such as a model's caches."""
        ends = Event.FREE, Event.GRADIENT_DONE
        ended = {index for kind, index in self.trace.events if kind in ends}
        return set(range(len(self.trace.sizes))) - ended

    def _optimizer_step(self, is_first: bool) -> None:
        optimizer = self._loop.optimizer
        trained = [weight for weight in self.trace.weights if weight.is_trained]
        for weight in trained if is_first else ():
            for size in state_sizes(weight.shape, weight.itemsize, optimizer):
                self._allocate(size, "optimizer")
        if optimizer == "adamw-foreach":  # the square roots of all the second moments at once
            self._free(*[self._allocate(w.elements * w.itemsize, "optimizer") for w in trained])
        previous: list[int] = []
        for weight in trained if optimizer == "adafactor" else ():
            # Adafactor updates one weight at a time in fp32, while the previous update is alive.
            count = 2 + 2 * (weight.itemsize < 4)
            copies = [self._allocate(4 * weight.elements, "optimizer") for _ in range(count)]
            self._free(copies.pop(0), *previous)
            previous = copies
        self._free(*previous)

    @cached_property
    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([s.bytes for s in self._sizes]), np.array([s.powers for s in self._sizes])

    def _byte_changes(self, shape: BatchShape) -> np.ndarray:
        """The bytes that each event allocates at this shape. They are negative for a free."""
        coefficients, powers = self._coefficients
        axes = np.array([shape.rows, shape.length, shape.target_length], float)
        sizes = np.ceil(coefficients * (axes**powers).prod(axis=1))
        return np.asarray(sizes[self._block_ids] * self._signs)

    @cached_property
    def _polynomials(self) -> tuple[np.ndarray, np.ndarray]:
        """Live bytes as a polynomial in the shape, at each moment that could be the peak."""
        coefficients, powers = self._coefficients
        monomials, which = np.unique(powers, axis=0, return_inverse=True)
        changes = np.zeros((len(self._block_ids), len(monomials)))
        terms = which.ravel()[self._block_ids]
        changes[np.arange(len(changes)), terms] = coefficients[self._block_ids] * self._signs
        local_peaks = np.flatnonzero((self._signs[:-1] > 0) & (self._signs[1:] < 0))
        in_training = local_peaks[local_peaks >= self._start]
        return monomials, np.unique(changes.cumsum(axis=0)[in_training], axis=0)

    def peaks(self, shapes: np.ndarray) -> np.ndarray:
        """The peak of live bytes for each (rows, length, target length), before rounding."""
        monomials, at_peaks = self._polynomials
        values = (shapes[:, None, :].astype(float) ** monomials).prod(axis=2)
        parts = np.array_split(values, math.ceil(len(values) / 256))
        return np.concatenate([(part @ at_peaks.T).max(axis=1) for part in parts])

    def parts(self, shape: BatchShape) -> dict[str, int]:
        """The live bytes at the peak, by what they are for."""
        changes = self._byte_changes(shape)
        moment = self._start + int(changes.cumsum()[self._start :].argmax()) + 1
        categories = np.array([size.category for size in self._sizes])[self._block_ids[:moment]]
        return {use: int(changes[:moment][categories == use].sum()) for use in get_args(Category)}

    def replay(self, shape: BatchShape, capacity: int | None = None) -> Peaks:
        changes = self._byte_changes(shape).astype(np.int64).tolist()
        return replay(zip(self._block_ids.tolist(), changes, strict=True), self._start, capacity)

    def kept_by_forward(self, shape: BatchShape) -> int:
        """What a forward pass with gradients on holds for its backward pass."""
        axes, total = (shape.rows, shape.length, shape.target_length), 0.0
        for kind, index in self.trace.events:
            if kind == Event.FORWARD_DONE:
                break
            size, sign = self.trace.sizes[index], 1 if kind == Event.ALLOCATE else -1
            total += sign * size.bytes * math.prod(map(pow, axes, size.powers))
        return int(total)
