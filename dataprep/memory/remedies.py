"""What would save memory here, and how much."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from itertools import combinations, starmap

import numpy as np

from dataprep.core.aliases import Json
from dataprep.core.model_config import is_seq2seq
from dataprep.errors import DataprepError
from dataprep.memory.verdict import Assessment, FitChecker, Workload
from dataprep.options import flag

SMALLER_BATCHES, TOGETHER = "Less, accumulated", "Several together"


def changes(checker: FitChecker) -> dict[str, Json]:
    """The changes of recipe that are worth a try, by name. Those that leave the training as it is
    come first."""
    recipe = checker.recipe
    is_adamw = recipe.optimizer in ("adamw", "adamw-foreach")
    is_upcast = recipe.method == "qlora" and recipe.kbit_preparation
    can_fuse = recipe.loss == "full" and not is_seq2seq(checker.predictor.config)
    offered: dict[str, tuple[bool, Json]] = {
        "Checkpointing": (not recipe.gradient_checkpointing, {"gradient_checkpointing": True}),
        "A fused loss": (can_fuse and not recipe.label_smoothing, {"loss": "fused"}),
        "sdpa attention": (recipe.attention == "eager", {"attention": "sdpa"}),
        "FSDP": (recipe.sharding == "ddp", {"sharding": "fsdp"}),
        "No k-bit upcast": (is_upcast, {"kbit_preparation": False}),
        "An 8-bit optimizer": (is_adamw, {"optimizer": "adamw-8bit"}),
        "A paged optimizer": ("paged" not in recipe.optimizer, {"optimizer": "paged-adamw-8bit"}),
        "Weights in bf16": (recipe.precision == "fp32", {"precision": "bf16"}),
        "Adafactor": (is_adamw and recipe.method == "full", {"optimizer": "adafactor"}),
        "LoRA": (recipe.method == "full", {"method": "lora"}),
        "QLoRA": (recipe.method != "qlora", {"method": "qlora"}),
    }
    return {name: change for name, (applies, change) in offered.items() if applies}


def as_flags(change: Json) -> str:
    def spelled(name: str, value: object) -> str:
        if isinstance(value, bool):
            return flag(name if value else f"no_{name}")
        return f"{flag(name)} {value}"

    return " ".join(starmap(spelled, change.items()))


class Remedies:
    """Tries changes on one workload. Beside the recipe's fields, a change may set `max_tokens`."""

    def __init__(self, checker: FitChecker, workload: Workload, current: Assessment) -> None:
        self._checker, self._workload, self._current = checker, workload, current
        self._changes, longest_row = changes(checker), int(workload.row_costs.max())
        self._smaller = {"max_tokens": longest_row}
        self._can_shrink = current.shape.tokens > longest_row
        # Filled by `each_alone`. A model may have no checkpointing, or no known LoRA layers.
        self._possible: list[Json] = []

    def _case(self, change: Json, shapes: np.ndarray) -> tuple[FitChecker, np.ndarray]:
        recipe = {name: value for name, value in change.items() if name != "max_tokens"}
        if "max_tokens" in change and self._can_shrink:
            recipe["accumulation"] = max(self._checker.recipe.accumulation, 2)
            shapes = self._workload.shapes_at(change["max_tokens"])
        return self._checker.changed(recipe), shapes

    def entry(self, name: str, change: Json, shapes: np.ndarray) -> Json:
        checker, shapes = self._case(change, shapes)
        after = checker.assess(shapes)
        saved = self._current.peaks.allocated - after.peaks.allocated
        return {
            "name": name,
            "how": as_flags(change),
            "saved_bytes": saved,
            "verdict": after.verdict,
        }

    def each_alone(self) -> Iterator[Json]:
        """What each remedy saves on the current worst batch."""
        worst, peaks = np.array([astuple(self._current.shape)]), self._current.peaks
        self._possible = [self._smaller] * self._can_shrink
        for name, change in self._changes.items():
            with suppress(DataprepError):
                yield self.entry(name, change, worst)
                self._possible.append(change)
        yield self.entry(SMALLER_BATCHES, self._smaller, worst)
        yield {
            "name": "Allocator, at most",
            "how": "PYTORCH_ALLOC_CONF=expandable_segments:True",
            "saved_bytes": peaks.reserved - peaks.allocated,
            "verdict": None,
        }

    def smallest_set(self) -> Json | None:
        """The fewest remedies that fit together, as one change. Call `each_alone` first."""
        # Where two remedies set one option, the later goes further, but for Adafactor.
        everything = {k: v for c in self._possible for k, v in c.items() if v != "adafactor"}
        utmost = (
            [everything, everything | {"method": "lora"}]
            if "method" in everything
            else [everything]
        )
        all_but = {
            name: {k: v for k, v in everything.items() if k != name}
            for name in ("gradient_checkpointing", "method")
            if name in everything
        }
        self._start_traces([utmost[0], *all_but.values()])
        if not any(map(self._fits, utmost)):
            return None
        # Sets that lack a remedy without which nothing fits need no trace.
        needed = {name for name, change in all_but.items() if not self._fits(change)}
        for size in range(2, len(everything) + 1):
            for chosen in combinations(self._possible, size):
                change = {name: value for each in chosen for name, value in each.items()}
                if len(change) == size and needed <= change.keys() and self._fits(change):
                    return change
        return None

    def _start_traces(self, changes: list[Json]) -> None:
        for checker, shapes in (self._case(change, self._workload.shapes) for change in changes):
            for one_row in set((shapes[:, 0] == 1).tolist()):
                checker.predictor.start_traces([checker.recipe], one_row)

    def _fits(self, change: Json) -> bool:
        checker, shapes = self._case(change, self._workload.shapes)
        with suppress(DataprepError):
            return not checker.surely_overflows(shapes) and checker.assess(shapes).verdict == "fits"
        return False


def pitfalls(checker: FitChecker, current: Assessment) -> list[Json]:
    """The memory that two common mistakes hold in a hand-written loop. Trainer makes neither."""
    # Checkpointing is off in evaluation mode.
    recipe = checker.changed({"gradient_checkpointing": False}).recipe
    timeline = checker.predictor.timelines(recipe, current.shape.rows == 1)[0]
    graph = timeline.kept_by_forward(current.shape)
    return [
        {"name": "Validation without torch.no_grad()", "bytes": graph},
        {"name": "Each such loss kept without .item()", "bytes": graph},
    ]
