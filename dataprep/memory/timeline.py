"""A whole run out of one traced pass: loading, and two optimizer steps."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from dataprep.memory.allocator import Peaks, replay
from dataprep.memory.trace import (
    ALLOCATE,
    BACKWARD_DONE,
    FORWARD_DONE,
    FREE,
    GRADIENT_DONE,
    QUANTIZATION_BLOCK,
    Category,
    Network,
    Size,
    Trace,
    Weight,
)
from dataprep.planning.shapes import BatchShape

# PyTorch gives cuBLAS this for each thread, and the backward pass has its own.
_CUBLAS_WORKSPACE = (2 * 4096 + 8 * 16) * 1024
# bitsandbytes keeps the state of a smaller tensor in fp32, and pages that of a larger one.
_LEAST_8BIT, _LEAST_PAGED = 4096, 100_000


@dataclass(frozen=True, kw_only=True)
class Loop:
    optimizer: str = "adamw"
    accumulation: int = 1
    # `outputs = model(...)` frees the last step's logits only once the next ones exist.
    keeps_outputs_across_steps: bool = False


class Run:
    """The sequence of allocations. Each has a name, which is its index in `_sizes`."""

    def __init__(self, trace: Trace, network: Network, loop: Loop) -> None:
        self.trace, self._network, self._loop = trace, network, loop
        self._sizes: list[Size] = []
        self._events: list[tuple[int, int]] = []
        self._load()
        self._start = len(self._events)
        self._lingering: list[int] = []
        for step in range(2):
            gradients = self._pass(is_first=step == 0, accumulates=False)
            if loop.accumulation > 1:
                self._pass(is_first=False, accumulates=True)
            self._optimizer_step(is_first=step == 0)
            self._free(*gradients)
        self._names, self._signs = np.array(self._events).T

    def _allocate(self, size: float | Size, category: Category = "weights") -> int:
        self._sizes.append(size if isinstance(size, Size) else Size(size, category=category))
        self._events.append((len(self._sizes) - 1, 1))
        return len(self._sizes) - 1

    def _free(self, *names: int) -> None:
        self._events += [(name, -1) for name in names]

    def _load(self) -> None:
        weights = self.trace.weights
        base = [weight for weight in weights if not weight.is_adapter]
        # from_pretrained reserves room for all the weights at once.
        self._free(
            self._allocate(
                sum(w.elements * (0.5 if w.is_quantized else w.loaded_width) for w in base)
            )
        )
        loaded = [
            self._allocate(weight.elements * weight.loaded_width)
            for weight in base
            if not weight.is_quantized
        ]
        for weight in (weight for weight in base if weight.is_quantized):
            self._quantize(weight)
        for weight, name in zip((w for w in base if not w.is_quantized), loaded, strict=True):
            if weight.width != weight.loaded_width:
                self._allocate(weight.elements * weight.width)
                self._free(name)
        for weight in (weight for weight in weights if weight.is_adapter):
            self._allocate(weight.elements * weight.width)
        for _ in range(2 * self._network.cuda):
            self._allocate(_CUBLAS_WORKSPACE, "activations")

    def _quantize(self, weight: Weight) -> None:
        whole, blocks = (
            self._allocate(weight.elements * weight.loaded_width),
            weight.elements // QUANTIZATION_BLOCK,
        )
        scales = self._allocate(4 * blocks)
        self._allocate(weight.elements // 2)
        if self._network.double_quantization:
            self._allocate(blocks)
            self._allocate(4 * blocks // 256)
            self._free(scales)
        self._free(whole)

    def _pass(self, is_first: bool, accumulates: bool) -> list[int]:
        """Add a forward and backward pass, and give the gradients that it leaves."""
        names: dict[int, int] = {}
        gradients, is_over = [], False
        for kind, index in self.trace.events:
            if kind == ALLOCATE and (is_first or index not in self._lasting):
                names[index] = self._allocate(self.trace.sizes[index])
            elif kind == FREE and is_over and self._loop.keeps_outputs_across_steps:
                self._lingering.append(names[index])
            elif kind == FREE or (kind == GRADIENT_DONE and accumulates and index in names):
                self._free(names.pop(index))
            elif kind == GRADIENT_DONE and index in names:
                gradients.append(names.pop(index))
            elif kind == FORWARD_DONE:
                self._free(*self._lingering)
                self._lingering.clear()
            is_over |= kind == BACKWARD_DONE
        return gradients

    @cached_property
    def _lasting(self) -> set[int]:
        """What the model caches on its first pass."""
        ended = {index for kind, index in self.trace.events if kind in (FREE, GRADIENT_DONE)}
        return set(range(len(self.trace.sizes))) - ended

    def _optimizer_step(self, is_first: bool) -> None:
        optimizer = self._loop.optimizer
        trained = [weight for weight in self.trace.weights if weight.is_trained]
        for weight in trained if is_first else ():
            for size in state_sizes(weight, optimizer):
                self._allocate(size, "optimizer")
        if optimizer == "adamw-foreach":  # the square roots of all the second moments at once
            self._free(*[self._allocate(w.elements * w.width, "optimizer") for w in trained])
        previous: list[int] = []
        for weight in trained if optimizer == "adafactor" else ():
            # It works in fp32, one tensor at a time, and the last one's update is still alive.
            copies = [
                self._allocate(4 * weight.elements, "optimizer")
                for _ in range(2 + 2 * (weight.width < 4))
            ]
            self._free(copies.pop(0), *previous)
            previous = copies
        self._free(*previous)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([s.bytes for s in self._sizes]), np.array([s.powers for s in self._sizes])

    def _changes(self, shape: BatchShape) -> np.ndarray:
        coefficients, powers = self._table
        axes = np.array([shape.rows, shape.length, shape.target_length], float)
        return np.asarray(
            np.ceil(coefficients * (axes**powers).prod(axis=1))[self._names] * self._signs
        )

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Live bytes as a polynomial in the shape, at each moment that could be the peak."""
        coefficients, powers = self._table
        monomials, which = np.unique(powers, axis=0, return_inverse=True)
        changes = np.zeros((len(self._names), len(monomials)))
        changes[np.arange(len(changes)), which.ravel()[self._names]] = (
            coefficients[self._names] * self._signs
        )
        turns = np.flatnonzero((self._signs[:-1] > 0) & (self._signs[1:] < 0))
        return monomials, np.unique(changes.cumsum(axis=0)[turns[turns >= self._start]], axis=0)

    def peaks(self, shapes: np.ndarray) -> np.ndarray:
        """The peak of live bytes for each (rows, length, target length), before rounding."""
        monomials, moments = self._terms
        values = (shapes[:, None, :].astype(float) ** monomials).prod(axis=2)
        parts = np.array_split(values, math.ceil(len(values) / 256))
        return np.concatenate([(part @ moments.T).max(axis=1) for part in parts])

    def parts(self, shape: BatchShape) -> dict[str, int]:
        """The live bytes at the peak, by what they are for."""
        changes = self._changes(shape)
        moment = self._start + int(changes.cumsum()[self._start :].argmax()) + 1
        categories = np.array([size.category for size in self._sizes])[self._names[:moment]]
        return {
            name: int(changes[:moment][categories == name].sum()) for name in get_args(Category)
        }

    def replay(self, shape: BatchShape, capacity: int | None = None) -> Peaks:
        events = zip(
            self._names.tolist(), self._changes(shape).astype(np.int64).tolist(), strict=True
        )
        return replay(events, self._start, capacity)

    def kept_by_forward(self, shape: BatchShape) -> int:
        """What a forward pass with gradients on holds for its backward pass."""
        axes, total = (shape.rows, shape.length, shape.target_length), 0.0
        for kind, index in self.trace.events:
            if kind == FORWARD_DONE:
                break
            size = self.trace.sizes[index]
            total += (
                (1 if kind == ALLOCATE else -1)
                * size.bytes
                * math.prod(map(pow, axes, size.powers))
            )
        return int(total)


def state_sizes(weight: Weight, optimizer: str) -> list[int]:
    elements, shape = weight.elements, weight.shape
    if optimizer == "adafactor":
        return (
            [4 * elements // shape[-1], 4 * elements // shape[-2]] if shape[1:] else [4 * elements]
        )
    if optimizer in ("adamw", "adamw-foreach"):
        return [elements * weight.width] * 2
    is_8bit = optimizer.endswith("8bit") and elements >= _LEAST_8BIT
    # Paged state lives in managed memory, which gives way to the CPU's when the GPU is full.
    is_paged = optimizer.startswith("paged") and elements >= _LEAST_PAGED
    moments = [] if is_paged else [elements * (1 if is_8bit else 4)] * 2
    return moments + [4 * -(-elements // 256)] * 2 * is_8bit
