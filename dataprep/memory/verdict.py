"""Whether batches fit a GPU, and the largest budget whose batches do."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dataprep.memory.allocator import Peaks
from dataprep.memory.cards import GIB
from dataprep.memory.predictor import Predictor, Worst
from dataprep.memory.recipe import Recipe
from dataprep.memory.timeline import Timeline
from dataprep.planning.shapes import BatchShape, batch_cost
from dataprep.support.aliases import Json

# Published runs show 0.14 to 1.3 GiB for the CUDA context, by driver and card.
CUDA_CONTEXT = int(0.75 * GIB)
# The share kept free for the fragments that batches of changing shape leave.
HEADROOM = 0.06
_STEP = 8


def greatest_cost(shapes: np.ndarray) -> int:
    return int(batch_cost(*shapes.T).max())


class Assessment(NamedTuple):
    """The batch that needs most memory, and whether it "fits", is "tight" or "does not fit"."""

    verdict: str
    shape: BatchShape
    peaks: Peaks
    timeline: Timeline


@dataclass(frozen=True)
class Workload:
    """The batches to be fitted. Shapes are arrays with a (rows, length, target length) for each."""

    shapes: np.ndarray
    # The shapes under another budget.
    shapes_at: Callable[[int], np.ndarray]
    # Each padded (length, target length) that some row has.
    row_shapes: np.ndarray
    max_rows: int
    # Whether a budget cuts a step into several batches, so that gradients are held meanwhile.
    cuts_steps_at: Callable[[int], bool] = field(default=lambda budget: False)
    # The rows that can't be parted, which are 2 for a preference pair. Shapes count both.
    sequences: int = 1

    @property
    def row_costs(self) -> np.ndarray:
        return np.asarray(batch_cost(self.sequences, *self.row_shapes.T))

    @classmethod
    def of_shape(cls, shape: BatchShape) -> "Workload":
        _, length, target = astuple(shape)
        return cls(
            np.array([astuple(shape)]),
            lambda budget: np.array([[budget // batch_cost(1, length, target), length, target]]),
            np.array([[length, target]]),
            max_rows=2**20,
        )


class Evaluation(NamedTuple):
    """The batches of a trainer's evaluation, which must fit as those of its training do."""

    # Takes the cost of the worst training batch, and gives the evaluation's shapes.
    shapes_beside: Callable[[int], np.ndarray]
    # Whether the logits go to `compute_metrics`, so that a fused loss must build them after all.
    keeps_logits: bool


@dataclass(frozen=True)
class FitChecker:
    """Checks batches against one recipe on its GPU."""

    predictor: Predictor
    recipe: Recipe
    evaluation: Evaluation | None = None

    @property
    def usable(self) -> int:
        return self.recipe.card.capacity - CUDA_CONTEXT

    def _worst(self, shapes: np.ndarray) -> Worst:
        worst = self.predictor.worst(self.recipe, shapes)
        if self.evaluation is None:
            return worst
        evaluated = self.evaluation.shapes_beside(greatest_cost(shapes))
        recipe = self.recipe.evaluating(self.evaluation.keeps_logits)
        in_evaluation = self.predictor.worst(recipe, evaluated)
        return max(worst, in_evaluation, key=attrgetter("live_bytes"))

    def assess(self, shapes: np.ndarray) -> Assessment:
        live_bytes, shape, timeline = self._worst(shapes)
        peaks = timeline.replay(shape)
        verdict = "fits"
        if live_bytes > self.usable:  # no allocator could serve it, so spare the second replay
            verdict = "does not fit"
        elif max(peaks.reserved, peaks.allocated * (1 + HEADROOM)) > self.usable:
            # A full allocator gives its cache back and tries again, which may be enough.
            verdict = (
                "does not fit" if timeline.replay(shape, self.usable).out_of_memory else "tight"
            )
        return Assessment(verdict, shape, peaks, timeline)

    def changed(self, change: Json) -> "FitChecker":
        return replace(self, recipe=replace(self.recipe, **change))

    def accumulating(self) -> "FitChecker":
        return self.changed({"accumulation": max(self.recipe.accumulation, 2)})

    def surely_overflows(self, shapes: np.ndarray) -> bool:
        """A quick test, which spares the allocator's replay."""
        return self._worst(shapes).live_bytes * (1 + HEADROOM) > self.usable

    def _largest(
        self,
        least: int,
        most: int,
        bound: Callable[[int], np.ndarray],
        actual: Callable[[int], np.ndarray],
    ) -> int:
        """The greatest size from `least` to `most` that fits, or 0.

        Live bytes rise with the size, so they are bisected, using the quick `bound` on the shapes.
        Reserved bytes don't, so the search then steps down until the `actual` shapes fit.
        """
        sizes = range(least, most + 1, _STEP)
        index = bisect_left(sizes, True, key=lambda size: self.surely_overflows(bound(size))) - 1
        while index >= 0 and self.assess(actual(sizes[index])).verdict != "fits":
            index = max(index - 1 - sizes[index] // _STEP // 40, 0 if index else -1)
        return sizes[index] if index >= 0 else 0

    def largest_budget(self, workload: Workload, below: float = np.inf) -> int:
        """The greatest --max-tokens under `below` that fits, or 0 if the longest row doesn't."""
        costs = workload.row_costs

        def full_batches(budget: int) -> np.ndarray:
            rows = np.minimum(budget // costs * workload.sequences, workload.max_rows)
            return np.column_stack([rows, workload.row_shapes])

        least = int(costs.max())
        # The search goes in steps, and must reach the budget that cuts no batch.
        most = int(min(least * workload.max_rows + _STEP - 1, below - 1))
        budget = self._largest(least, most, full_batches, workload.shapes_at)
        if budget and self.recipe.accumulation == 1 and workload.cuts_steps_at(budget):
            return self.accumulating().largest_budget(workload, min(below, budget + 1))
        # Only the batches that the budget makes were checked, so report the costliest of those.
        return greatest_cost(workload.shapes_at(budget)) if budget else 0

    def largest_max_len(self, workload: Workload) -> int:
        """The greatest --max-len at which a row fits alone, or 0."""
        longest = workload.row_shapes.max(axis=0)

        def single_row(limit: int) -> np.ndarray:
            return np.array([[workload.sequences, *np.minimum(longest, limit)]])

        if self.recipe.accumulation == 1 and workload.cuts_steps_at(int(workload.row_costs.max())):
            return self.accumulating().largest_max_len(workload)
        if self.evaluation is not None:  # the limit would cut the evaluated rows too
            recipes = self.recipe, self.recipe.evaluating(self.evaluation.keeps_logits)
            return min(FitChecker(self.predictor, r).largest_max_len(workload) for r in recipes)
        return self._largest(_STEP, int(longest.max()), single_row, single_row)
