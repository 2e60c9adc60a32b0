"""What would save memory here, and how much."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from itertools import starmap

import numpy as np

from dataprep.core.aliases import Json
from dataprep.errors import DataprepError
from dataprep.memory.verdict import Assessment, FitChecker, Workload
from dataprep.options import FitOptions, flag


def changes(recipe: FitOptions) -> dict[str, Json]:
    """The changes of recipe that are worth a try, by name."""
    is_adamw = recipe.optimizer in ("adamw", "adamw-foreach")
    is_upcast = recipe.method == "qlora" and recipe.kbit_preparation
    offered: dict[str, tuple[bool, Json]] = {
        "Checkpointing": (not recipe.gradient_checkpointing, {"gradient_checkpointing": True}),
        "Weights in bf16": (recipe.precision == "fp32", {"precision": "bf16"}),
        "LoRA": (recipe.method == "full", {"method": "lora"}),
        "QLoRA": (recipe.method != "qlora", {"method": "qlora"}),
        "No k-bit upcast": (is_upcast, {"kbit_preparation": False}),
        "sdpa attention": (recipe.attention == "eager", {"attention": "sdpa"}),
        "An 8-bit optimizer": (is_adamw, {"optimizer": "adamw-8bit"}),
        "A paged optimizer": ("paged" not in recipe.optimizer, {"optimizer": "paged-adamw-8bit"}),
        "Adafactor": (is_adamw and recipe.method == "full", {"optimizer": "adafactor"}),
    }
    return {name: change for name, (applies, change) in offered.items() if applies}


def combined(recipe: FitOptions) -> Json:
    """The change to LoRA, checkpointing, bf16 and sdpa at once, as far as the recipe lacks them."""
    change: Json = {
        "method": "lora" if recipe.method == "full" else recipe.method,
        "gradient_checkpointing": True,
        "precision": "bf16" if recipe.precision == "fp32" else recipe.precision,
        "attention": "sdpa",
    }
    return {name: value for name, value in change.items() if getattr(recipe, name) != value}


def as_flags(change: Json) -> str:
    def spelled(name: str, value: object) -> str:
        if isinstance(value, bool):
            return flag(name if value else f"no_{name}")
        return f"{flag(name)} {value}"

    return " ".join(starmap(spelled, change.items()))


def ranked(checker: FitChecker, workload: Workload, current: Assessment) -> list[Json]:
    """What each remedy alone saves on the current worst batch, from the greatest saving down."""
    return sorted(_remedies(checker, workload, current), key=lambda remedy: -remedy["saved_bytes"])


def _remedies(checker: FitChecker, workload: Workload, current: Assessment) -> Iterator[Json]:
    recipe, worst = checker.recipe, np.array([astuple(current.shape)])

    def remedy(name: str, how: str, saved: int, verdict: str | None = None) -> Json:
        return {"name": name, "how": how, "saved_bytes": saved, "verdict": verdict}

    def tried(name: str, how: str, after: Assessment) -> Json:
        return remedy(name, how, current.peaks.allocated - after.peaks.allocated, after.verdict)

    options = changes(recipe)
    if current.verdict != "fits" and len(together := combined(recipe)) > 1:
        options["Several together"] = together
    for name, change in options.items():
        with suppress(DataprepError):  # a model may have no checkpointing, or no known LoRA layers
            after = replace(checker, recipe=replace(recipe, **change)).assess(worst)
            yield tried(name, as_flags(change), after)
    longest_row = int(workload.row_costs.max())
    in_steps = replace(recipe, accumulation=max(recipe.accumulation, 2))
    accumulating = replace(checker, recipe=in_steps)
    after = (
        accumulating.assess(workload.shapes_at(longest_row))
        if current.shape.tokens > longest_row
        else current
    )
    yield tried("Less, accumulated", f"--max-tokens {longest_row}", after)
    fragments = current.peaks.reserved - current.peaks.allocated
    yield remedy("Allocator, at most", "PYTORCH_ALLOC_CONF=expandable_segments:True", fragments)


def pitfalls(checker: FitChecker, current: Assessment) -> list[Json]:
    """The memory that two common mistakes hold in a hand-written loop. Trainer makes neither."""
    # Checkpointing is off in evaluation mode.
    recipe = replace(checker.recipe, gradient_checkpointing=False)
    timeline = checker.predictor.timeline(recipe, current.shape.rows == 1)
    graph = timeline.kept_by_forward(current.shape)
    return [
        {"name": "Validation without torch.no_grad()", "bytes": graph},
        {"name": "Each such loss kept without .item()", "bytes": graph},
    ]
