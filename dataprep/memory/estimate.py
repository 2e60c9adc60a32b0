"""The answer of `dataprep fit`. docs/fit.md lists its keys."""

import re
from dataclasses import replace

import numpy as np

from dataprep.core.aliases import Json
from dataprep.core.model_config import position_limit
from dataprep.core.shell import shell_word
from dataprep.errors import UsageError
from dataprep.memory import remedies
from dataprep.memory.cards import GIB
from dataprep.memory.verdict import (
    CUDA_CONTEXT,
    HEADROOM,
    Assessment,
    FitChecker,
    Workload,
    greatest_cost,
)
from dataprep.options import FitOptions
from dataprep.planning.shapes import BatchShape, batch_cost, ceil_div

_NOT_MODELLED = ("Offloading", "tensor parallelism", "Unsloth", "torch.compile", "generation")
_LOOPS = {
    "ddp": "DDP",
    "fsdp": "FSDP 2, by layer",
    "fsdp1": "FSDP 1, by layer",
    "zero2": "DeepSpeed ZeRO-2",
    "zero3": "DeepSpeed ZeRO-3",
    "split": "a device map",
}


def parse_shape(text: str) -> BatchShape:
    found = re.fullmatch(r"\s*([1-9]\d*)\s*[x×]\s*\(?([1-9]\d*)(?:\s*\+\s*([1-9]\d*))?\)?\s*", text)
    if not found:
        raise UsageError(
            f"--shape is {text!r}. Write ROWSxLENGTH like 1x2048, or 2x512+128 for seq2seq."
        )
    return BatchShape(*(int(number or 0) for number in found.groups()))


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


def estimate(checker: FitChecker, workload: Workload, model: str, subject: Json) -> Json:
    """`subject` has the folder as "path", or the "shape", and any batching flags."""
    predictor, recipe = checker.predictor, checker.recipe
    for one_row in (False, True):
        predictor.start_traces([recipe], one_row)
    current = checker.assess(workload.shapes)
    tries = [*remedies.changes(checker).values(), {"gradient_checkpointing": False}]
    predictor.start_traces((replace(recipe, **change) for change in tries), current.shape.rows == 1)
    timeline = current.timeline
    # Fragmentation may let a larger budget fit where this one doesn't. That one is never advised.
    cap = greatest_cost(workload.shapes)
    budget = checker.largest_budget(workload, np.inf if current.verdict == "fits" else cap)
    max_len = None if budget else checker.largest_max_len(workload)
    longest_that_fits = workload.row_shapes.max(axis=0).clip(0, max_len)
    warnings = [predictor.version_warning] if predictor.version_warning else []
    warnings += timeline.trace.warnings
    if (limit := position_limit(predictor.config)) and workload.row_shapes.max() > limit:
        warnings.append(
            f"The longest row is beyond the model's {limit:,} positions. Use --max-len {limit}."
        )
    ways_out, together = _ways_out(checker, workload, current)
    under = f" under {_LOOPS[recipe.sharding]}" if recipe.sharding in _LOOPS else ""
    figures = {
        "verdict": current.verdict,
        "model": model,
        "batch": current.shape.to_dict(),
        "allocated_bytes": current.peaks.allocated,
        "reserved_bytes": current.peaks.reserved,
        "gpu_bytes": checker.capacity,
        "usable_bytes": checker.usable,
        "parts": timeline.parts(current.shape),
        "max_tokens": budget or int(batch_cost(1, *longest_that_fits)),
        "max_len": max_len,
        "parameters": timeline.trace.count(),
        "unpacked_parameters": timeline.trace.count(as_stored=False),
        "trainable_parameters": timeline.trace.count(trained=True),
        "world_size": recipe.world_size,
        "split": _split(checker, workload),
        "remedies": ways_out,
        "command": together and _command(model, subject, recipe.flags, together, cap),
        "pitfalls": remedies.pitfalls(checker, current),
        "recipe": {**recipe.flags, "attention": timeline.trace.attention},
        "assumptions": [
            f"Trainer's loop{under}, on {predictor.masking} batches, with no cache",
            f"{CUDA_CONTEXT / GIB} GiB for the CUDA context, and nothing else on the GPU",
            f"{HEADROOM:.0%} to spare for fragments",
        ],
        "not_modelled": list(_NOT_MODELLED),
        "warnings": warnings,
    }
    one_row_verdict = checker.assess(np.insert(workload.row_shapes, 0, 1, axis=1)).verdict
    return {**figures, "summary": _summary(figures, current.shape, one_row_verdict)}


def _ways_out(
    checker: FitChecker, workload: Workload, current: Assessment
) -> tuple[list[Json], Json | None]:
    """The remedies from the greatest saving down and, if none fits alone, the fewest that do."""
    search, together = remedies.Remedies(checker, workload, current), None
    found = list(search.each_alone())
    if all(verdict != "fits" for verdict in (current.verdict, *(r["verdict"] for r in found))):
        together = search.smallest_set()
    if together:
        found.append(search.entry(remedies.TOGETHER, together, workload.shapes))
    return sorted(found, key=lambda remedy: -remedy["saved_bytes"]), together


def _command(model: str, subject: Json, flags: Json, change: Json, cap: int) -> str:
    """The command with `change` applied. `cap` is the cost of the worst batch before it."""
    chosen = {"model": model, **subject, **FitOptions(**flags).non_defaults(), **change}
    if chosen.get("sharding") == "none" and not chosen.get("world_size"):
        del chosen["sharding"]
    if "max_tokens" in change:  # smaller batches are accumulated, so that a step keeps its size
        chosen["accumulation"] = flags["accumulation"] * ceil_div(cap, change["max_tokens"])
    if "max_tokens" in change and "shape" in chosen:  # one shape has no budget, so it gets one row
        chosen["shape"] = re.sub(r"^\s*\d+", "1", chosen["shape"])
        del chosen["max_tokens"]
    folder = [shell_word(chosen.pop("path"))] if "path" in chosen else []
    quoted = {k: v if isinstance(v, bool) else shell_word(str(v)) for k, v in chosen.items()}
    return " ".join(["dataprep fit", *folder, remedies.as_flags(quoted)])


def _split(checker: FitChecker, workload: Workload) -> Json | None:
    """How the same GPUs would do with one model split over them, in one process."""
    if checker.recipe.world_size == 1:
        return None
    split = checker.changed({"sharding": "split"})
    worst = split.assess(workload.shapes)
    timelines = checker.predictor.timelines(split.recipe, worst.shape.rows == 1)
    peaks = [timeline.replay(worst.shape).allocated for timeline in timelines]
    return {"verdict": worst.verdict, "allocated_bytes": peaks}


def _summary(figures: Json, shape: BatchShape, one_row_verdict: str) -> str:
    which = "the fullest" if figures["recipe"]["sharding"] == "split" else "each"
    where = f" on {which} of {figures['world_size']} GPUs" if figures["world_size"] > 1 else ""
    opening = (
        f"{figures['verdict'].capitalize()}: a batch of {shape} needs "
        f"{gib(figures['allocated_bytes'])} ({gib(figures['reserved_bytes'])} reserved){where}, "
        f"and {gib(figures['usable_bytes'])} is usable. "
    )
    if figures["max_len"] is None:
        return opening + f"The largest budget that fits is --max-tokens {figures['max_tokens']}."
    if one_row_verdict == "tight":
        return opening + "Even one row is tight: shorten the rows, or change the recipe."
    if limit := figures["max_len"]:
        remedy = f"--max-len {limit} would fit."
        return opening + f"No batch size can help, since one row is too much; {remedy}"
    return opening + "No batch size or length can help: the recipe itself is too much. Change it."
