"""Predict peaks that others measured on GPUs: python benchmarks/gpu_points.py FILE

FILE holds {"points": [{"model", "gpu", "config", "settings", "measured"}, ...]}. A point may also
have "gpus", "sharding", "loss", "trainer", and a grade of "trust". The last line printed is JSON
with the errors, as fractions.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import torch
from transformers.loss.loss_utils import LOSS_MAPPING

from dataprep.memory import liger
from dataprep.memory.allocator import Peaks
from dataprep.memory.recipe import Recipe
from dataprep.memory.timeline import Timeline
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape

Point = dict[str, Any]
# In each table, the first pattern that a description matches gives its meaning.
SHARDINGS = {
    "zero.?3": "zero3",
    "zero": "zero2",
    "fsdp.?1": "fsdp1",
    "fsdp": "fsdp",
    "ddp": "ddp",
    "": "none",
}
OPTIMIZERS = {
    "paged.*8.?bit": "paged-adamw-8bit",
    "paged": "paged-adamw",
    "8.?bit": "adamw-8bit",
    "adafactor": "adafactor",
    "foreach|fused=false": "adamw-foreach",
    "": "adamw",
}
LOSSES = {"^stock": "full", "liger|fused linear": "liger", "tiled|chunked": "fused", "": "full"}
LIGER_LAYERS = {"RMSNorm": liger.NORMS, "SwiGLU": liger.GATES, "RoPE": liger.ROTATIONS}
UNITS = {"bytes": 1, "gib": 2**30, "mib": 2**20, "gb": 1e9, "mb": 1e6}


def meaning(table: dict[str, str], description: str) -> Any:
    return next(name for pattern, name in table.items() if re.search(pattern, description.lower()))


def either(settings: Point, *names: str) -> Any:
    return next(settings[name] for name in names if name in settings)


def recipe_of(point: Point) -> Recipe:
    settings = point["settings"]
    precision, autocast = either(settings, "base_dtype", "dtype"), settings["autocast"]
    quantization, loop = settings.get("quantization") or "", settings["loop"]
    names = [name.strip() for name in settings.get("targets", "q,v").split(",")]
    short = ("q", "k", "v", "o", "gate", "up", "down")
    accumulation = re.search(r"accumulation (\d+)", loop)
    return Recipe(
        gpu=re.split(r"[,(]", point["gpu"])[0],
        method=settings["method"],
        lora_rank=settings.get("lora_rank", 8),
        lora_targets=",".join(f"{name}_proj" if name in short else name for name in names),
        lora_dropout=settings.get("lora_dropout", 0.0),
        adapter_precision=settings.get("adapter_dtype", "fp32"),
        precision=precision,
        autocast=precision if autocast is True else autocast or "none",
        optimizer=meaning(OPTIMIZERS, settings["optimizer"]),
        gradient_checkpointing=bool(settings["gradient_checkpointing"]),
        attention="eager" if attention_of(point).startswith("eager") else "sdpa",
        kbit_preparation=settings["prepare_model_for_kbit_training"],
        double_quantization="double" in quantization and "no double" not in quantization,
        loss=meaning(LOSSES, point.get("loss", "")),
        sharding=meaning(SHARDINGS, point.get("sharding", "")),
        world_size=point.get("gpus", 1),
        accumulation=int(accumulation[1]) if accumulation else 1,
        is_reentrant=transformers_version(point) < (5, 0),
    )


def transformers_version(point: Point) -> tuple[int, ...]:
    found = re.search(r"transformers (\d+)\.(\d+)", point.get("software", ""))
    return (int(found[1]), int(found[2])) if found else (5, 0)


def loss_on_a_shifted_copy(logits: Any, labels: Any, **_: Any) -> Any:
    """From 4.46 to 4.48, transformers shifted the logits, which copies them, and not the labels."""
    logits = logits.float()
    shifted = logits[:, :-1].contiguous().flatten(0, 1)
    return torch.nn.functional.cross_entropy(shifted, labels[:, 1:].flatten())


def attention_of(point: Point) -> str:
    return str(either(point["settings"], "attention_implementation", "attention"))


def predict(point: Point, recipe: Recipe, shape: BatchShape) -> Peaks:
    loop, is_trainer = point["settings"]["loop"], "Trainer" in point.get("trainer", "")
    has_no_mask = re.search("unpadded|no attention mask", loop) or "flash" in attention_of(point)
    described = " ".join([point.get("loss", ""), *point.get("assumed", [])])
    spec = recipe.trace_spec(
        point["config"],
        liger_layers=tuple(kernel for name, kernel in LIGER_LAYERS.items() if name in described),
        expands_heads="expanded" in attention_of(point),
        masking="none" if has_no_mask else "padded",
        one_row=shape.rows == 1,
        keeps_outputs="alive" in loop,
        upcasts_outputs=is_trainer,
    )
    around = recipe.loop(
        keeps_outputs_across_steps="kept alive" in loop, widens_embedding_state=is_trainer
    )
    is_old = (4, 46) <= transformers_version(point) < (4, 49) or "shifted copy" in described
    with patch.dict(LOSS_MAPPING, {"ForCausalLM": loss_on_a_shifted_copy} if is_old else {}):
        return Timeline(trace_pass(spec), spec, around).replay(shape)


def measured(point: Point, kind: str) -> float | None:
    found = ((point["measured"].get(f"max_{kind}_{unit}"), size) for unit, size in UNITS.items())
    return next((figure * size for figure, size in found if figure), None)


def main(path: str) -> None:
    points = json.loads(Path(path).read_text(encoding="utf-8"))["points"]
    errors: dict[str, list[float]] = {"allocated": [], "reserved": []}
    by_grade = defaultdict(list)
    for point in points:
        settings, recipe, grade = point["settings"], recipe_of(point), point.get("trust", "")
        shape = BatchShape(either(settings, "micro_batch_size", "batch"), settings["seq_len"])
        peaks, line = predict(point, recipe, shape), ""
        for kind, found in errors.items():
            if real := measured(point, kind):
                error = getattr(peaks, kind) / real - 1
                found.append(abs(error))
                by_grade[grade] += [abs(error)] * (kind == "allocated")
                line += f"  {kind} {real / 2**30:5.2f} GiB {error:+6.1%}"
        what = f"{recipe.method:5} {recipe.loss:5} {recipe.sharding:5} {shape!s:9}"
        print(f"{grade:1} {point['model'][:36]:36} {what}{line}", flush=True)
    for grade, found in sorted(by_grade.items()):
        if grade and found:
            print(
                f"Grade {grade}: {len(found)} points, mean {mean(found):.1%}, most {max(found):.1%}"
            )
    summary = {
        "mean_allocated_error": mean(errors["allocated"]) if errors["allocated"] else None,
        "max_allocated_error": max(errors["allocated"], default=None),
        "mean_reserved_error": mean(errors["reserved"]) if errors["reserved"] else None,
        "points": len(points),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main(sys.argv[1])
