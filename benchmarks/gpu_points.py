"""Predict peaks that others measured on GPUs: python benchmarks/gpu_points.py FILE

FILE holds {"points": [{"model", "config", "settings", "measured"}, ...]}. The last line printed
is JSON with the errors, as fractions.
"""

import json
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from dataprep.memory.timeline import Timeline, TrainingLoop
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape


def recipe(point: dict[str, Any]) -> tuple[TraceSpec, TrainingLoop, BatchShape]:
    settings = point["settings"]

    def either(*names: str) -> Any:
        return next(settings[name] for name in names if name in settings)

    rows, attention = (
        either("micro_batch_size", "batch"),
        either("attention_implementation", "attention"),
    )
    precision, loop = either("base_dtype", "dtype"), settings["loop"]
    quantization, optimizer = settings.get("quantization", ""), settings["optimizer"].lower()
    spec = TraceSpec(
        config=point["config"],
        method=settings["method"],
        lora_rank=settings.get("lora_rank", 8),
        lora_targets=",".join(f"{name}_proj" for name in settings.get("targets", "q,v").split(",")),
        lora_dropout=settings.get("lora_dropout", 0.0),
        precision=precision,
        autocast=precision if settings["autocast"] else "none",
        gradient_checkpointing=settings["gradient_checkpointing"],
        attention="eager" if attention == "eager" else "sdpa",
        expands_heads="expanded" in attention,
        kbit_preparation=settings["prepare_model_for_kbit_training"],
        double_quantization="double" in quantization and "no double" not in quantization,
        masking="none" if "unpadded" in loop or "no attention mask" in loop else "padded",
        one_row=rows == 1,
        keeps_outputs="alive" in loop,
    )
    name = "adamw-foreach" if "foreach" in optimizer else optimizer.replace("_", "-")
    return (
        spec,
        TrainingLoop(optimizer=name, keeps_outputs_across_steps="kept alive" in loop),
        BatchShape(rows, settings["seq_len"]),
    )


def measured(point: dict[str, Any], kind: str) -> float:
    figures = point["measured"]
    return figures.get(f"max_{kind}_gib", 0) * 2**30 or figures[f"max_{kind}_mib"] * 2**20


def main(path: str) -> None:
    errors: dict[str, list[float]] = {"allocated": [], "reserved": []}
    for point in json.loads(Path(path).read_text(encoding="utf-8"))["points"]:
        spec, loop, shape = recipe(point)
        peaks, line = Timeline(trace_pass(spec), spec, loop).replay(shape), ""
        for kind, found in errors.items():
            error = getattr(peaks, kind) / measured(point, kind) - 1
            found.append(abs(error))
            line += f"  {kind} {measured(point, kind) / 2**30:5.2f} GiB {error:+6.1%}"
        print(f"{point['model']:36} {spec.method:5} {shape!s:9}{line}", flush=True)
    print(
        json.dumps(
            {
                "mean_allocated_error": mean(errors["allocated"]),
                "max_allocated_error": max(errors["allocated"]),
                "mean_reserved_error": mean(errors["reserved"]),
            }
        )
    )


if __name__ == "__main__":
    main(sys.argv[1])
