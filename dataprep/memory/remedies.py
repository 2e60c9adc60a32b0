"""What would save memory here, and how much."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, replace

import numpy as np

from dataprep.core.aliases import Json
from dataprep.errors import DataprepError
from dataprep.memory.verdict import Judge, Judgement, Workload
from dataprep.options import FitOptions, flag


def changes(recipe: FitOptions) -> dict[str, Json]:
    """The changes of recipe that are worth a try, by name."""
    is_adamw = recipe.optimizer in ("adamw", "adamw-foreach")
    offered: list[tuple[bool, str, Json]] = [
        (
            not recipe.gradient_checkpointing,
            "Checkpointing",
            {"gradient_checkpointing": True},
        ),
        (recipe.precision == "fp32", "Weights in bf16", {"precision": "bf16"}),
        (recipe.method == "full", "LoRA", {"method": "lora"}),
        (recipe.method != "qlora", "QLoRA", {"method": "qlora"}),
        (
            recipe.method == "qlora" and recipe.kbit_preparation,
            "No k-bit upcast",
            {"kbit_preparation": False},
        ),
        (recipe.attention == "eager", "sdpa attention", {"attention": "sdpa"}),
        (is_adamw, "An 8-bit optimizer", {"optimizer": "adamw-8bit"}),
        (
            not recipe.optimizer.startswith("paged"),
            "A paged optimizer",
            {"optimizer": "paged-adamw-8bit"},
        ),
        (is_adamw and recipe.method == "full", "Adafactor", {"optimizer": "adafactor"}),
    ]
    return {name: change for applies, name, change in offered if applies}


def everything(recipe: FitOptions) -> Json:
    """LoRA with the changes that cost no quality to speak of."""
    change: Json = {
        "method": "lora" if recipe.method == "full" else recipe.method,
        "gradient_checkpointing": True,
    }
    change |= {
        "precision": "bf16" if recipe.precision == "fp32" else recipe.precision,
        "attention": "sdpa",
    }
    return {name: value for name, value in change.items() if getattr(recipe, name) != value}


def as_flags(change: Json) -> str:
    return " ".join(
        flag(name)
        if value is True
        else flag(f"no_{name}")
        if value is False
        else f"{flag(name)} {value}"
        for name, value in change.items()
    )


def ranked(judge: Judge, workload: Workload, now: Judgement) -> list[Json]:
    """Each remedy alone, at the batch that is the worst now, from the greatest saving down."""
    return sorted(_remedies(judge, workload, now), key=lambda own: -own["saved_bytes"])


def _remedies(judge: Judge, workload: Workload, now: Judgement) -> Iterator[Json]:
    recipe, worst = judge.recipe, np.array([astuple(now.shape)])

    def remedy(name: str, how: str, saved: int, verdict: str | None = None) -> Json:
        return {"name": name, "how": how, "saved_bytes": saved, "verdict": verdict}

    def tried(name: str, how: str, after: Judgement) -> Json:
        return remedy(name, how, now.peaks.allocated - after.peaks.allocated, after.verdict)

    options = changes(recipe)
    if now.verdict != "fits" and len(together := everything(recipe)) > 1:
        options["Several together"] = together
    for name, change in options.items():
        with suppress(DataprepError):  # a model may have no checkpointing, or no known LoRA layers
            after = replace(judge, recipe=replace(recipe, **change)).judge(worst)
            yield tried(name, as_flags(change), after)
    one_row = int(workload.row_costs.max())
    smaller = replace(judge, recipe=replace(recipe, accumulation=max(recipe.accumulation, 2)))
    after = smaller.judge(workload.shapes_at(one_row)) if now.shape.tokens > one_row else now
    yield tried("Less, accumulated", f"--max-tokens {one_row}", after)
    yield remedy(
        "Allocator, at most",
        "PYTORCH_ALLOC_CONF=expandable_segments:True",
        now.peaks.reserved - now.peaks.allocated,
    )


def pitfalls(judge: Judge, now: Judgement) -> list[Json]:
    """What a hand-written loop adds by two slips that Trainer doesn't make."""
    # Checkpointing is off in evaluation mode.
    run = judge.predictor.run(
        replace(judge.recipe, gradient_checkpointing=False), now.shape.rows == 1
    )
    graph = run.kept_by_forward(now.shape)
    return [
        {"name": "Validation without torch.no_grad()", "bytes": graph},
        {"name": "Each such loss kept without .item()", "bytes": graph},
    ]
