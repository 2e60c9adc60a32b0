"""With the CUDA corrections off, the prediction against real steps under torch's profiler."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import Adafactor

from dataprep.memory.allocator import replay
from dataprep.memory.timeline import Timeline, TrainingLoop
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing import torch_internals
from dataprep.memory.tracing.fake_model import build_model
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape
from tests.helpers import ROOT

MIB = 2**20
DECODER = {
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}
SIZES = {
    "qwen2": {**DECODER, "num_key_value_heads": 2, "tie_word_embeddings": True},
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
}


def spec_of(kind, **recipe):
    config = {"model_type": kind, "vocab_size": 8000, **SIZES[kind]}
    return TraceSpec(config=config, **{"cuda": False, "lora_targets": "all-linear", **recipe})


def real_peak(spec, loop, shape):
    """The weights, and the most that the CPU's allocator held over two steps."""
    model = build_model(spec)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if loop.optimizer == "adafactor":
        optimizer = Adafactor(trained, lr=1e-3, scale_parameter=False, relative_step=False)
    else:
        optimizer = torch.optim.AdamW(
            trained, **{"fused" if loop.optimizer == "adamw" else "foreach": True}
        )
    with torch.profiler.profile(profile_memory=True) as profile:
        for _ in range(2):
            for _ in range(loop.accumulation):
                ids = torch.randint(3, 8000, (shape.rows, shape.length))
                labels = torch.randint(3, 8000, (shape.rows, shape.target_length or shape.length))
                mask = torch.ones_like(ids)
                mask[0, -1] = 0
                model(
                    input_ids=ids, attention_mask=mask, labels=labels, use_cache=False
                ).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return sum(t.nbytes for t in (*model.parameters(), *model.buffers())) + np.cumsum(changes).max()


def error(spec, loop, shape):
    predicted = sum(Timeline(trace_pass(spec), spec, loop).parts(shape).values())
    found = predicted / real_peak(spec, loop, shape) - 1
    print(f"error {found:+.4f}")
    return abs(found)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("method", ["full", "lora"])
@pytest.mark.parametrize("kind", SIZES)
def test_within_two_percent_of_a_real_run(kind, method, checkpointing):
    shape = BatchShape(2, 512, 256 if kind in ("t5", "mbart") else 0)
    assert (
        error(
            spec_of(kind, method=method, gradient_checkpointing=checkpointing),
            TrainingLoop(),
            shape,
        )
        < 0.02
    )


@pytest.mark.parametrize(
    ("recipe", "loop", "shape"),
    [
        ({"one_row": True, "attention": "eager"}, TrainingLoop(), BatchShape(1, 1024)),
        ({}, TrainingLoop(accumulation=2), BatchShape(4, 64)),
        # So few tokens that the peak is in the optimizer.
        ({}, TrainingLoop(optimizer="adamw-foreach"), BatchShape(2, 8)),
        ({}, TrainingLoop(optimizer="adafactor"), BatchShape(2, 8)),
    ],
)
def test_other_loops_and_shapes(recipe, loop, shape):
    assert error(spec_of("llama", **recipe), loop, shape) < 0.02


def test_the_polynomial_agrees_with_the_sequence_of_events():
    spec = spec_of("t5", cuda=True)
    run, shapes = (
        Timeline(trace_pass(spec), spec, TrainingLoop()),
        [(2, 8, 8), (3, 700, 16), (64, 40, 96)],
    )
    expected = [sum(run.parts(BatchShape(*shape)).values()) for shape in shapes]
    assert run.peaks(np.array(shapes)) == pytest.approx(expected, rel=1e-5)


def test_cuda_corrections_and_what_they_are_for():
    def parts(shape=(2, 2048), **recipe):
        spec = replace(spec_of("llama", cuda=True), **recipe)
        return Timeline(trace_pass(spec), spec, TrainingLoop()).parts(BatchShape(*shape))

    softmax = torch.nn.functional.softmax
    sdpa, eager, scores = parts(), parts(attention="eager"), 2 * 4 * 2048**2 * 4
    assert eager["activations"] - sdpa["activations"] > 2 * scores
    assert sdpa["logits"] == 3 * 2 * 2048 * 8000 * 4  # log-probabilities, and two gradients
    assert sdpa["optimizer"] == pytest.approx(2 * sdpa["weights"], rel=1e-3)
    assert parts(precision="bf16")["weights"] == pytest.approx(sdpa["weights"] / 2, rel=1e-3)
    assert parts(autocast="bf16")["activations"] < sdpa["activations"]
    assert torch.nn.functional.softmax is softmax


def test_polyglot_has_the_published_parameter_counts():
    config = json.loads((ROOT / "examples/configs/polyglot-ko-12.8b.json").read_text())
    trace = trace_pass(
        TraceSpec(config=config, method="qlora", lora_rank=32, lora_targets="query_key_value")
    )
    assert (trace.count(trained=True), trace.count()) == (26_214_400, 6_628_362_240)


def test_an_untied_t5_head_is_counted():
    tied = spec_of("t5")
    untied = replace(tied, config={**tied.config, "tie_word_embeddings": False})
    assert trace_pass(untied).count() - trace_pass(tied).count() == 8000 * 256


def test_the_allocator():
    assert replay([(0, 1)]) == (512, 2 * MIB, False)
    assert replay([(0, 3 * MIB), (1, 3 * MIB)]) == (6 * MIB, 20 * MIB, False)
    # A spare of at most 1 MiB stays with its block.
    assert replay([(0, 11 * MIB)]) == (12 * MIB, 12 * MIB, False)
    halves = [(0, 40 * MIB), (0, -1), (1, 20 * MIB), (2, 20 * MIB), (1, -1)]
    assert replay([*halves, (2, -1), (3, 40 * MIB)]).reserved == 40 * MIB
    assert replay([*halves, (3, 30 * MIB)]) == (50 * MIB, 70 * MIB, False)
    assert replay([*halves, (3, 30 * MIB)], capacity=60 * MIB).out_of_memory
    assert replay([*halves, (2, -1), (3, 50 * MIB)], capacity=60 * MIB) == (
        50 * MIB,
        50 * MIB,
        False,
    )


def test_an_untested_torch_gets_a_notice(monkeypatch):
    assert torch_internals.version_notice() is None
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    assert "not 2.99.0" in torch_internals.version_notice()
