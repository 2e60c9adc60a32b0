"""Cut the rows of an optimizer step into batches that are no worse than a given shape. The plan's
steps and the steps of a trainer under `limit` are both cut here.

The functions that take matrices work on many steps at once. Each step is a row of the matrix, and
a step with fewer examples ends in zeros.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dataprep.core.ragged import Ints
from dataprep.planning.shapes import BatchShape, Budget, batch_cost, outermost_rows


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

    @classmethod
    def around(cls, lengths: Ints, targets: Ints, budget: Budget, max_rows: int) -> "Bound":
        """As many of the longest of these rows as the budget holds. Each row must fit it."""
        length, target = map(int, budget.pad(lengths.max(), targets.max()))
        if rows := budget.rows_that_fit(length, target):
            return cls(BatchShape(min(rows, max_rows), length, target), max_rows)
        worst, *others = outermost_rows(*budget.pad(lengths, targets))
        return cls(worst, max_rows, tuple(others))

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


def pack(lengths: Ints, capacity: int, at_least: int = 1) -> list[list[int]]:
    """Packed rows, each a list of places in `lengths`. The rows with the most examples are halved
    until there are `at_least` rows."""
    order = np.argsort(-lengths, kind="stable")
    [places], _ = first_fit(lengths[order][None], capacity)
    rows = [order[places == place].tolist() for place in range(places.max() + 1)]
    while len(rows) < min(at_least, len(lengths)):
        fullest = max(rows, key=len)
        rows.append(fullest[1::2])
        del fullest[1::2]
    return rows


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


def cut(
    lengths: Ints,
    targets: Ints,
    bound: Bound,
    *,
    count: int | None = None,
    balance: bool = False,
    pass_cost: float = 0,
) -> list[Ints]:
    """Group one step's rows by length. Returns each batch's places in `lengths`, with the costliest
    batch first.

    `count` is the number of batches. Without it, the rows are cut once more wherever that saves
    more than `pass_cost` tokens of padding.
    """
    [order] = longest_first(lengths[None], targets[None])
    if count is None:
        edges = cheapest_cut(lengths[order], targets[order], bound, pass_cost)
    else:
        edges = best_cut(lengths[order], targets[order], bound, count, balance)
    batches = [order[start:end] for start, end in pairwise(edges)]
    batches.sort(key=lambda rows: -batch_cost(len(rows), lengths[rows].max(), targets[rows].max()))
    return batches


def best_cut(lengths: Ints, targets: Ints, bound: Bound, count: int, balance: bool) -> list[int]:
    """The edges that cut one step's rows, in the order given, into `count` batches with the least
    padding. With `balance`, the batches' squared costs are summed, which also evens them out."""
    total = len(lengths)
    if count >= total:
        return list(range(total + 1))
    costs = _batch_costs(lengths, targets, bound, most_rows=total - count + 1)
    if balance:
        costs = costs**2
    least, last_sizes = np.r_[0, np.full(total, np.inf)], []
    for _ in range(count):
        totals = _looking_back(least[:-1], costs.shape[1], fill=np.inf) + costs
        least = np.r_[np.inf, totals.min(axis=1)]
        last_sizes.append(totals.argmin(axis=1) + 1)
    edges = [total]
    for size in reversed(last_sizes):
        edges.append(edges[-1] - int(size[edges[-1] - 1]))
    return edges[::-1]


def cheapest_cut(lengths: Ints, targets: Ints, bound: Bound, pass_cost: float) -> list[int]:
    """The edges that cut one step's rows, in the order given, at the least cost. A batch costs its
    padded tokens plus `pass_cost`."""
    total = len(lengths)
    costs = _batch_costs(lengths, targets, bound, most_rows=total) + pass_cost
    # At [i], the least cost of the first i rows, and the size of the last batch in that cut.
    least, last_size = np.zeros(total + 1), np.zeros(total + 1, np.int64)
    for end in range(1, total + 1):
        sizes = min(end, costs.shape[1])
        totals = least[end - sizes : end][::-1] + costs[end - 1, :sizes]
        best = totals.argmin()
        least[end], last_size[end] = totals[best], best + 1
    edges = [total]
    while edges[-1]:
        edges.append(edges[-1] - int(last_size[edges[-1]]))
    return edges[::-1]


def _batch_costs(lengths: Ints, targets: Ints, bound: Bound, most_rows: int) -> Any:
    """At [i, k], the tokens of the batch of k + 1 rows that ends with row i. Infinite where that
    batch is beyond the bound."""
    most_rows = min(most_rows, int(bound.rows_that_fit(lengths, targets).max()))
    sizes = np.arange(1, most_rows + 1)
    shape = [
        np.maximum.accumulate(_looking_back(side, most_rows, fill=0), axis=1)
        for side in (lengths, targets)
    ]
    costs = batch_cost(sizes, *shape).astype(float)
    costs[sizes > bound.rows_that_fit(*shape)] = np.inf
    return costs


def _looking_back(values: Any, places: int, fill: float) -> Any:
    """At [i, k], the value k places before place i."""
    extended = np.r_[np.full(places - 1, fill), values]
    return sliding_window_view(extended, places)[:, ::-1]
