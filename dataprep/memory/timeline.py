"""Extend one traced pass into the allocations of a whole run: loading and two optimizer steps."""

import math
from dataclasses import astuple
from functools import cached_property
from typing import get_args

import numpy as np

from dataprep.memory.allocator import Peaks, replay
from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.state.fsdp import Fsdp1Rank, FsdpRank
from dataprep.memory.state.split import SplitPart
from dataprep.memory.state.whole import AllocationLog, DdpRank, WholeModel
from dataprep.memory.state.zero import Zero2Rank, Zero3Rank
from dataprep.memory.trace import Category, Event, Trace, TraceSpec
from dataprep.planning.shapes import BatchShape

# PyTorch allocates this for cuBLAS in each thread, and the backward pass runs in a second one.
_CUBLAS_WORKSPACE = (2 * 4096 + 8 * 16) * 1024
_RANKS = {
    "none": WholeModel,
    "ddp": DdpRank,
    "fsdp": FsdpRank,
    "fsdp1": Fsdp1Rank,
    "zero2": Zero2Rank,
    "zero3": Zero3Rank,
}


class Timeline:
    """The allocations of one GPU. `gpu` matters only for a split model, whose GPUs differ.
    `reference` is a pass without gradients, which follows each forward pass."""

    def __init__(
        self,
        trace: Trace,
        spec: TraceSpec,
        loop: TrainingLoop,
        gpu: int = 0,
        reference: Trace | None = None,
    ) -> None:
        self.trace, self.spec, self._loop, self._log = trace, spec, loop, AllocationLog()
        self._reference = reference
        if loop.sharding == "split":
            state: WholeModel = SplitPart(self._log, trace, spec, loop, gpu)
        else:
            state = _RANKS[loop.sharding](self._log, trace, spec, loop)
        state.load()
        if loop.reference_bytes:
            self._log.allocate(loop.reference_bytes)
        for _ in range(2 * spec.cuda):
            self._log.allocate(_CUBLAS_WORKSPACE, "activations")
        self._start = len(self._log.events)
        if loop.loads_twice and loop.sharding in ("none", "ddp", "split"):
            state.load_and_free_a_copy()
        self._kept_outputs: list[int] = []
        passes = min(loop.accumulation, 2)  # a third pass would allocate as the second does
        for step in range(2):
            for number in range(passes):
                state.is_first_pass, state.is_last_pass = number == 0, number == passes - 1
                self._pass(state, skipped=self._cached if step or number else set())
            state.optimizer_step(is_first=step == 0)
        self._block_ids, self._signs = np.array(self._log.events).T

    def _pass(self, state: WholeModel, skipped: set[int]) -> None:
        """Add a forward and backward pass."""
        block_ids: dict[int, int] = {}
        keeps_outputs, sizes, events = False, self.trace.sizes, self._log.events
        allocate, free = Event.ALLOCATE, Event.FREE
        for kind, index in self.trace.events:
            if kind is allocate:
                if index not in skipped:
                    block_ids[index] = state.allocate(sizes[index])
            elif kind is free and keeps_outputs:
                self._kept_outputs.append(block_ids[index])
            elif kind is free:
                events.append((block_ids.pop(index), -1))
            elif kind is Event.GRADIENT_DONE and index in block_ids:
                state.keep_gradient(block_ids.pop(index))
            elif kind is Event.ENTER:
                state.enter(index)
            elif kind is Event.REENTER:
                state.reenter(index)
            elif kind is Event.RETURN:
                state.leave()
            elif kind is Event.FORWARD_DONE:
                self._log.free_all(self._kept_outputs)
                if self._reference is not None:
                    self._reference_pass(state, self._reference)
            elif kind is Event.BACKWARD_DONE:
                state.finish_backward()
                keeps_outputs = self._loop.keeps_outputs_across_steps

    def _reference_pass(self, state: WholeModel, trace: Trace) -> None:
        block_ids: dict[int, int] = {}
        for kind, index in trace.events:
            if kind is Event.ALLOCATE:
                block_ids[index] = state.allocate(trace.sizes[index])
            elif kind is Event.FREE:
                self._log.free(block_ids.pop(index))
        self._log.free(*block_ids.values())

    @cached_property
    def _cached(self) -> set[int]:
        """The blocks that the first pass allocates and never frees, such as a model's caches."""
        ends = Event.FREE, Event.GRADIENT_DONE
        ended = {index for kind, index in self.trace.events if kind in ends}
        return set(range(len(self.trace.sizes))) - ended

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct powers. For each event, the index of its powers, and its signed bytes."""
        distinct: dict[tuple[int, ...], int] = {}
        which = [distinct.setdefault(size.powers, len(distinct)) for size in self._log.sizes]
        coefficients = np.array([size.bytes for size in self._log.sizes])[self._block_ids]
        return np.array([*distinct]), np.array(which)[self._block_ids], coefficients * self._signs

    def _axes(self, shapes: np.ndarray) -> np.ndarray:
        """Each (rows, length, target length), with the tokens of a tile added."""
        return np.column_stack([shapes, self.trace.tile.tokens(shapes[:, 0] * shapes[:, 1])])

    def _byte_changes(self, shape: BatchShape) -> np.ndarray:
        """The bytes that each event allocates at this shape. A free counts as negative."""
        powers, which, coefficients = self._terms
        values = (self._axes(np.array([astuple(shape)])) ** powers).prod(axis=1)
        return np.asarray(np.ceil(np.abs(coefficients) * values[which]) * self._signs)

    @cached_property
    def _polynomials(self) -> np.ndarray:
        """Live bytes as a polynomial in the shape, at each moment that could be the peak."""
        powers, which, coefficients = self._terms
        changes = np.zeros((len(which), len(powers)))
        changes[np.arange(len(which)), which] = coefficients
        local_peaks = np.flatnonzero((self._signs[:-1] > 0) & (self._signs[1:] < 0))
        return np.asarray(changes.cumsum(axis=0)[local_peaks[local_peaks >= self._start]])

    def peaks(self, shapes: np.ndarray) -> np.ndarray:
        """The peak of live bytes for each (rows, length, target length), before rounding."""
        values = (self._axes(shapes)[:, None, :] ** self._terms[0]).prod(axis=2)
        parts = np.array_split(values, math.ceil(len(values) / 64))
        return np.concatenate([(part @ self._polynomials.T).max(axis=1) for part in parts])

    def parts(self, shape: BatchShape) -> dict[str, int]:
        """The live bytes at the peak, by what they are for."""
        changes = self._byte_changes(shape)
        moment = self._start + int(changes.cumsum()[self._start :].argmax()) + 1
        categories = np.array([size.category for size in self._log.sizes])[self._block_ids[:moment]]
        return {use: int(changes[:moment][categories == use].sum()) for use in get_args(Category)}

    def replay(self, shape: BatchShape, capacity: int | None = None) -> Peaks:
        changes = self._byte_changes(shape).astype(np.int64)
        occurs = changes != 0
        events = zip(self._block_ids[occurs].tolist(), changes[occurs].tolist(), strict=True)
        return replay(events, int(occurs[: self._start].sum()), capacity)

    def kept_by_forward(self, shape: BatchShape) -> int:
        """The bytes that a forward pass saves for its backward pass."""
        [axes], total = self._axes(np.array([astuple(shape)])).tolist(), 0.0
        for kind, index in self.trace.events:
            if kind is Event.FORWARD_DONE:
                break
            if kind in (Event.ALLOCATE, Event.FREE):
                size, sign = self.trace.sizes[index], 1 if kind is Event.ALLOCATE else -1
                total += sign * size.bytes * math.prod(map(pow, axes, size.powers))
        return int(total)
