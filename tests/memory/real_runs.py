"""Models large enough that their tensors decide the peak, and real steps under torch's profiler."""

import torch
from transformers import Adafactor

from dataprep.memory.timeline import Timeline
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing.tracer import trace_pass

VOCABULARY = 8000
DECODER = {
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}
_GROUPED = {**DECODER, "num_key_value_heads": 2}
SIZES = {
    "qwen2": {**_GROUPED, "tie_word_embeddings": True},
    "llama": DECODER,
    "gpt_neox": DECODER,
    "xglm": {"d_model": 256, "ffn_dim": 768, "num_layers": 3, "attention_heads": 4},
    "t5": {"d_model": 256, "d_kv": 64, "d_ff": 768, "num_layers": 2, "num_heads": 4},
    "mbart": {
        "d_model": 256,
        **{
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 768))
        },
    },
    "qwen3_moe": {
        **_GROUPED,
        "num_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 192,
    },
    "lfm2": {**_GROUPED, "layer_types": ["conv", "full_attention", "conv"]},
}


def spec_of(kind, sizes=None, **recipe):
    config = {"model_type": kind, "vocab_size": VOCABULARY, **SIZES[kind], **(sizes or {})}
    return TraceSpec(config=config, **{"cuda": False, "lora_targets": "all-linear", **recipe})


def predicted_peak(spec, loop, shape):
    return sum(Timeline(trace_pass(spec), spec, loop).parts(shape).values())


def bytes_of(model):
    tensors = (*model.parameters(), *model.buffers())
    return sum((t.to_local() if hasattr(t, "to_local") else t).nbytes for t in tensors)


def _memory_events(events):
    for event in events:
        if event.name == "[memory]":
            yield event
        yield from _memory_events(event.children)


def profiled_peak(work):
    """The most bytes that the tensors made by `work` held at one time."""
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = _memory_events(profile.profiler.kineto_results.experimental_event_tree())
    live, held, peak = {}, 0, 0
    for event in sorted(events, key=lambda event: event.start_time_ns):
        block = event.extra_fields
        # The profiler also reports when an earlier test's tensor is freed, which must not count.
        held -= live.pop(block.ptr, 0)
        if block.alloc_size > 0:
            live[block.ptr] = block.alloc_size
            held += block.alloc_size
        peak = max(peak, held)
    return peak


def random_batch(shape):
    ids = torch.randint(3, VOCABULARY, (shape.rows, shape.length))
    labels = torch.randint(3, VOCABULARY, (shape.rows, shape.target_length or shape.length))
    mask = torch.ones_like(ids)
    mask[0, -1] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": labels, "use_cache": False}


def two_steps(model, loop, shape, before_pass=lambda is_last: None):
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if loop.optimizer == "adafactor":
        optimizer = Adafactor(trained, lr=1e-3, scale_parameter=False, relative_step=False)
    else:
        optimizer = torch.optim.AdamW(
            trained, **{"fused" if loop.optimizer == "adamw" else "foreach": True}
        )
    for _ in range(2):
        for number in range(1, loop.accumulation + 1):
            before_pass(number == loop.accumulation)
            model(**random_batch(shape)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
