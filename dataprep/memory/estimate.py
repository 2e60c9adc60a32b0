"""The answer of `dataprep fit`. docs/fit.md lists its keys."""

import re
from dataclasses import asdict, replace

import numpy as np

from dataprep.core.aliases import Json
from dataprep.core.model_config import position_limit
from dataprep.errors import UsageError
from dataprep.memory import remedies
from dataprep.memory.cards import GIB
from dataprep.memory.verdict import CUDA_CONTEXT, HEADROOM, Judge, Workload, greatest_cost
from dataprep.planning.shapes import BatchShape, batch_cost

NOT_MODELLED = [
    "DeepSpeed",
    "FSDP",
    "DDP's gradient buckets",
    "Unsloth",
    "torch.compile",
    "generation",
]


def parse_shape(text: str) -> BatchShape:
    found = re.fullmatch(r"\s*([1-9]\d*)\s*[x×]\s*\(?([1-9]\d*)(?:\s*\+\s*([1-9]\d*))?\)?\s*", text)
    if not found:
        raise UsageError(
            f"--shape is {text!r}. Write ROWSxLENGTH like 1x2048, or 2x512+128 for seq2seq."
        )
    return BatchShape(*(int(number or 0) for number in found.groups()))


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


def estimate(judge: Judge, workload: Workload, model: str) -> Json:
    predictor, recipe = judge.predictor, judge.recipe
    for one_row in (False, True):
        predictor.start([recipe], one_row)
    now = judge.judge(workload.shapes)
    tries = [*remedies.changes(recipe).values(), {"gradient_checkpointing": False}]
    tries += [remedies.everything(recipe)] if now.verdict != "fits" else []
    predictor.start((replace(recipe, **change) for change in tries), now.shape.rows == 1)
    run = predictor.run(recipe, now.shape.rows == 1)
    # Fragments fall by chance, so a larger batch may pass where this one didn't. Don't advise it.
    cap = greatest_cost(workload.shapes)
    budget = judge.largest_budget(workload, np.inf if now.verdict == "fits" else cap)
    max_len = None if budget else judge.longest_row(workload)
    warnings = [predictor.notice] if predictor.notice else []
    if (limit := position_limit(predictor.config)) and workload.row_shapes.max() > limit:
        warnings.append(
            f"The longest row is beyond the model's {limit:,} positions. Use --max-len {limit}."
        )
    figures = {
        "verdict": now.verdict,
        "model": model,
        "batch": now.shape.to_dict(),
        "allocated_bytes": now.peaks.allocated,
        "reserved_bytes": now.peaks.reserved,
        "gpu_bytes": judge.capacity,
        "usable_bytes": judge.usable,
        "parts": run.parts(now.shape),
        "max_tokens": budget
        or int(batch_cost(1, *workload.row_shapes.max(axis=0).clip(max=max_len))),
        "max_len": max_len,
        "parameters": run.trace.count(),
        "unpacked_parameters": run.trace.count(packed=False),
        "trainable_parameters": run.trace.count(trained=True),
        "remedies": remedies.ranked(judge, workload, now),
        "pitfalls": remedies.pitfalls(judge, now),
        "recipe": {**asdict(recipe), "attention": run.trace.attention},
        "assumptions": [
            f"Trainer's loop, on {predictor.masking} batches, with no cache",
            f"{CUDA_CONTEXT / GIB} GiB for the CUDA context, and nothing else on the GPU",
            f"{HEADROOM:.0%} to spare for fragments",
        ],
        "not_modelled": NOT_MODELLED,
        "warnings": warnings,
    }
    alone = judge.judge(np.insert(workload.row_shapes, 0, 1, axis=1)).verdict
    return {**figures, "summary": _summary(figures, now.shape, alone)}


def _summary(figures: Json, shape: BatchShape, one_row: str) -> str:
    said = (
        f"{figures['verdict'].capitalize()}: a batch of {shape} needs "
        f"{gib(figures['allocated_bytes'])} ({gib(figures['reserved_bytes'])} reserved), "
        f"and {gib(figures['usable_bytes'])} is usable. "
    )
    if figures["max_len"] is None:
        return said + f"The largest budget that fits is --max-tokens {figures['max_tokens']}."
    if one_row == "tight":
        return said + "Even one row is tight: shorten the rows, or change the recipe."
    if figures["max_len"]:
        return (
            said + f"No batch size can help, since one row is too much; "
            f"--max-len {figures['max_len']} would fit."
        )
    return said + "No batch size or length can help: the recipe itself is too much. Change it."
