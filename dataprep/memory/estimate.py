"""The answer of `dataprep fit`. docs/fit.md lists its keys."""

import re
from dataclasses import asdict, replace

import numpy as np

from dataprep.core.aliases import Json
from dataprep.core.model_config import position_limit
from dataprep.errors import UsageError
from dataprep.memory import remedies
from dataprep.memory.cards import GIB
from dataprep.memory.verdict import CUDA_CONTEXT, HEADROOM, FitChecker, Workload, greatest_cost
from dataprep.planning.shapes import BatchShape, batch_cost

_NOT_MODELLED = (
    "DeepSpeed",
    "FSDP",
    "DDP's gradient buckets",
    "Unsloth",
    "torch.compile",
    "generation",
)


def parse_shape(text: str) -> BatchShape:
    found = re.fullmatch(r"\s*([1-9]\d*)\s*[x×]\s*\(?([1-9]\d*)(?:\s*\+\s*([1-9]\d*))?\)?\s*", text)
    if not found:
        raise UsageError(
            f"--shape is {text!r}. Write ROWSxLENGTH like 1x2048, or 2x512+128 for seq2seq."
        )
    return BatchShape(*(int(number or 0) for number in found.groups()))


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


def estimate(checker: FitChecker, workload: Workload, model: str) -> Json:
    predictor, recipe = checker.predictor, checker.recipe
    for one_row in (False, True):
        predictor.start_traces([recipe], one_row)
    current = checker.assess(workload.shapes)
    tries = [*remedies.changes(recipe).values(), {"gradient_checkpointing": False}]
    tries += [remedies.combined(recipe)] if current.verdict != "fits" else []
    predictor.start_traces((replace(recipe, **change) for change in tries), current.shape.rows == 1)
    timeline = predictor.timeline(recipe, current.shape.rows == 1)
    # Fragmentation may let a larger budget fit where this one doesn't. That one is never advised.
    cap = greatest_cost(workload.shapes)
    budget = checker.largest_budget(workload, np.inf if current.verdict == "fits" else cap)
    max_len = None if budget else checker.largest_max_len(workload)
    longest_that_fits = workload.row_shapes.max(axis=0).clip(max=max_len)
    warnings = [predictor.version_warning] if predictor.version_warning else []
    if (limit := position_limit(predictor.config)) and workload.row_shapes.max() > limit:
        warnings.append(
            f"The longest row is beyond the model's {limit:,} positions. Use --max-len {limit}."
        )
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
        "remedies": remedies.ranked(checker, workload, current),
        "pitfalls": remedies.pitfalls(checker, current),
        "recipe": {**asdict(recipe), "attention": timeline.trace.attention},
        "assumptions": [
            f"Trainer's loop, on {predictor.masking} batches, with no cache",
            f"{CUDA_CONTEXT / GIB} GiB for the CUDA context, and nothing else on the GPU",
            f"{HEADROOM:.0%} to spare for fragments",
        ],
        "not_modelled": list(_NOT_MODELLED),
        "warnings": warnings,
    }
    one_row_verdict = checker.assess(np.insert(workload.row_shapes, 0, 1, axis=1)).verdict
    return {**figures, "summary": _summary(figures, current.shape, one_row_verdict)}


def _summary(figures: Json, shape: BatchShape, one_row_verdict: str) -> str:
    opening = (
        f"{figures['verdict'].capitalize()}: a batch of {shape} needs "
        f"{gib(figures['allocated_bytes'])} ({gib(figures['reserved_bytes'])} reserved), "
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
