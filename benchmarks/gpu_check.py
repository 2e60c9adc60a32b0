"""Compare `dataprep fit` with a real GPU: python -m benchmarks.gpu_check

Measures two steps of each recipe, then trains at the recommended budget under a memory cap.
With --cpu it rehearses the same steps on tiny models, and measures nothing.
"""

import argparse
import gc
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

import dataprep
from benchmarks import corpus
from dataprep.memory.timeline import Timeline, TrainingLoop
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing.fake_model import DTYPES, build_model
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape

CAUSAL = {
    "model_type": "qwen2",
    "vocab_size": 151936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
T5 = {"model_type": "t5", "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
MBART = {"model_type": "mbart", "vocab_size": 250054}
TINY: dict[str, dict[str, int]] = {
    "qwen2": {"num_hidden_layers": 1},
    "t5": {"num_layers": 1},
    "mbart": {"encoder_layers": 1, "decoder_layers": 1},
}
RECIPES: list[dict[str, Any]] = [
    {},
    {"autocast": "bf16"},
    {"attention": "eager", "gradient_checkpointing": True},
    {"method": "lora", "lora_targets": "all-linear", "precision": "bf16", "autocast": "bf16"},
]


def train(spec: TraceSpec, batches: Iterable[dict[str, Any]], device: str) -> tuple[int, int]:
    """As Trainer does. Gives the peaks of allocated and reserved bytes."""
    gc.collect()
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    model, dtype = build_model(spec).to(device), DTYPES.get(spec.autocast)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    for batch in batches:
        with torch.autocast(device, dtype=dtype, enabled=dtype is not None):
            outputs = model(**{name: tensor.to(device) for name, tensor in batch.items()})
        outputs.logits = outputs.logits.float() if dtype else outputs.logits
        loss = outputs.loss
        del outputs
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return (
        (torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
        if device == "cuda"
        else (0, 0)
    )


def compare(spec: TraceSpec, shape: BatchShape, device: str) -> None:
    ids = torch.randint(3, 500, (shape.rows, shape.length))
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    batch["attention_mask"][0, -1] = 0
    batch["labels"] = ids[:, : shape.target_length or None].clone()
    predicted = Timeline(trace_pass(spec), spec, TrainingLoop()).replay(shape)
    for kind, expected, real in zip(
        ("allocated", "reserved"), predicted, train(spec, [batch] * 2, device), strict=False
    ):
        print(
            f"  {kind} {expected / 2**30:.2f} GiB predicted"
            + (f", {expected / real - 1:+.1%}" if real else "")
        )


def train_under_cap(config: dict[str, Any], gpu: str, rows: int, device: str) -> None:
    recipe = {"method": "lora", "precision": "bf16", "gradient_checkpointing": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        records = [{"question": q, "answer": a} for q, a in corpus.made_pairs(rows)]
        data = dataprep.build(records, tokenizer="bytes", max_len=1024, out=Path(folder, "out"))
        answer = dataprep.fit(data.path, model=folder, gpu=gpu, **recipe)
        if device == "cuda":
            total = torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction(answer.to_dict()["usable_bytes"] / total)
        loader = data.loader(max_tokens=answer.max_tokens)
        peaks = train(TraceSpec(config=config, **recipe), loader, device)
        print(f"{len(loader)} steps at --max-tokens {answer.max_tokens} for {gpu}; peaks {peaks}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="8GiB", help="The cap to train under.")
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    if not args.cpu and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device. Add --cpu to rehearse without one.")
    device, length = ("cpu", 16) if args.cpu else ("cuda", 512)

    def sized(config: dict[str, Any]) -> dict[str, Any]:
        return {**config, **TINY[config["model_type"]], "vocab_size": 512} if args.cpu else config

    print("A rehearsal" if args.cpu else torch.cuda.get_device_name(), torch.__version__)
    for config in (CAUSAL, T5, MBART):
        for recipe in RECIPES:
            print(config["model_type"], recipe)
            shape = BatchShape(2, length, 0 if config is CAUSAL else length // 2)
            compare(TraceSpec(config=sized(config), **recipe), shape, device)
    train_under_cap(sized(CAUSAL), args.gpu, 4 if args.cpu else 2000, device)


if __name__ == "__main__":
    main()
