"""Cut the rows of an optimizer step into batches that are no worse than a given shape.

The functions that take matrices work on many steps at once. Each step is a row of the matrix, and
a step with fewer examples ends in zeros.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dataprep.core.ragged import Ints
from dataprep.planning.shapes import BatchShape, batch_cost


@dataclass(frozen=True)
class Bound:
    """No batch has more source tokens, or more target tokens, than `worst`. So if that one batch
    fits the GPU, all do.

    A seq2seq budget may be too small for the longest source beside the longest target. Then no one
    shape covers every row, and a batch may keep within one of `others` in the place of `worst`.
    """

    worst: BatchShape
    max_rows: int
    # From the costliest down.
    others: tuple[BatchShape, ...] = ()

    @property
    def shapes(self) -> list[BatchShape]:
        return [self.worst, *self.others]

    def rows_that_fit(self, lengths: Any, targets: Any) -> Any:
        rows = _rows_within(self.worst, lengths, targets)
        for shape in self.others:
            rows = np.maximum(rows, _rows_within(shape, lengths, targets))
        return np.minimum(rows, self.max_rows)

    def costliest_around(self, length: int, target: int) -> BatchShape:
        """The costliest shape to which a row of these lengths can be padded."""
        return next(s for s in self.shapes if length <= s.length and target <= s.target_length)


def _rows_within(shape: BatchShape, lengths: Any, targets: Any) -> Any:
    rows = shape.rows * shape.length // np.maximum(lengths, 1)
    if shape.target_length:
        rows = np.minimum(rows, shape.rows * shape.target_length // np.maximum(targets, 1))
    return rows


def longest_first(lengths: Ints, targets: Ints) -> Ints:
    """For each step, the places of its rows from the costliest down."""
    return np.argsort(-batch_cost(1, lengths, targets), axis=1, kind="stable")


def first_fit(lengths: Ints, capacity: int) -> tuple[Ints, Ints]:
    """Put each example into the first packed row of its step that has room. Returns each example's
    packed row, and the lengths of the packed rows."""
    steps, used = np.arange(len(lengths)), 0
    places, loads = np.zeros_like(lengths), np.zeros_like(lengths)
    for column, length in enumerate(lengths.T):
        place = (loads[:, : used + 1] + length[:, None] <= capacity).argmax(axis=1)
        loads[steps, place] += length
        places[:, column], used = place, max(used, int(place.max()) + 1)
    return places, loads[:, :used]


def fewest_batches(lengths: Ints, targets: Ints, bound: Bound) -> Ints:
    """For each step, into how few batches its rows can be cut in the order given."""
    batches, rows, length, target = np.zeros((4, len(lengths)), np.int64)
    for next_length, next_target in zip(lengths.T, targets.T, strict=True):
        length, target = np.maximum(length, next_length), np.maximum(target, next_target)
        is_full = (rows == 0) | (rows >= bound.rows_that_fit(length, target))
        opens = is_full & (next_length > 0)
        batches += opens
        rows = np.where(opens, 1, rows + 1)
        length, target = np.where(opens, next_length, length), np.where(opens, next_target, target)
    return batches


def best_cut(lengths: Ints, targets: Ints, bound: Bound, count: int, balance: bool) -> list[int]:
    """The edges that cut one step's rows, in the order given, into `count` batches with the least
    padding. With `balance`, the batches' squared costs are summed, which also evens them out."""
    total = len(lengths)
    if count >= total:
        return list(range(total + 1))
    sizes = np.arange(1, min(total - count + 1, bound.max_rows) + 1)

    def before_each_edge(values: Any, fill: float) -> Any:
        """At [i, k], the value k places before place i."""
        extended = np.r_[np.full(len(sizes) - 1, fill), values]
        return sliding_window_view(extended, len(sizes))[:, ::-1]

    # At [i, k], the shape and the cost of the batch of k + 1 rows that ends with row i.
    shape = [np.maximum.accumulate(before_each_edge(s, 0), axis=1) for s in (lengths, targets)]
    costs = batch_cost(sizes, *shape).astype(float) ** (2 if balance else 1)
    costs[sizes > bound.rows_that_fit(*shape)] = np.inf
    least, last_sizes = np.r_[0, np.full(total, np.inf)], []
    for _ in range(count):
        totals = before_each_edge(least[:-1], np.inf) + costs
        least = np.r_[np.inf, totals.min(axis=1)]
        last_sizes.append(sizes[totals.argmin(axis=1)])
    edges = [total]
    for size in reversed(last_sizes):
        edges.append(edges[-1] - int(size[edges[-1] - 1]))
    return edges[::-1]
