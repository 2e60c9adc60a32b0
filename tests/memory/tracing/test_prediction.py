"""With the CUDA corrections off, the prediction against real steps under torch's profiler."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from dataprep.memory.allocator import replay
from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.timeline import Timeline
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing import torch_internals
from dataprep.memory.tracing.fake_model import build_model
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape
from tests.helpers import ROOT
from tests.memory.real_runs import (
    SIZES,
    bytes_of,
    predicted_peak,
    profiled_peak,
    spec_of,
    two_steps,
)

MIB = 2**20


def error(spec, loop, shape):
    model = build_model(spec)
    real = bytes_of(model) + profiled_peak(lambda: two_steps(model, loop, shape))
    found = predicted_peak(spec, loop, shape) / real - 1
    print(f"error {found:+.4f}")
    return abs(found)


@pytest.mark.parametrize(("method", "checkpointing"), [("full", False), ("lora", True)])
@pytest.mark.parametrize("kind", SIZES)
def test_within_two_percent_of_a_real_run(kind, method, checkpointing):
    shape = BatchShape(2, 512, 256 if kind in ("t5", "mbart") else 0)
    spec = spec_of(kind, method=method, gradient_checkpointing=checkpointing)
    assert error(spec, TrainingLoop(), shape) < 0.02


@pytest.mark.parametrize(
    ("recipe", "loop", "shape"),
    [
        ({"one_row": True, "attention": "eager"}, TrainingLoop(), BatchShape(1, 1024)),
        ({"gradient_checkpointing": True}, TrainingLoop(), BatchShape(2, 512)),
        ({"method": "lora"}, TrainingLoop(), BatchShape(2, 512)),
        ({}, TrainingLoop(accumulation=2), BatchShape(4, 64)),
        # So few tokens that the peak is in the optimizer.
        ({}, TrainingLoop(optimizer="adamw-foreach"), BatchShape(2, 8)),
        ({}, TrainingLoop(optimizer="adafactor"), BatchShape(2, 8)),
    ],
)
def test_other_loops_and_shapes(recipe, loop, shape):
    assert error(spec_of("llama", **recipe), loop, shape) < 0.02


@pytest.mark.parametrize(
    ("kind", "sizes", "recipe"),
    [
        ("llama", {"num_hidden_layers": 8}, {"autocast": "bf16"}),
        (
            "qwen3_moe",
            {"num_hidden_layers": 7},
            {"method": "qlora", "gradient_checkpointing": True},
        ),
        ("t5", {"num_layers": 7}, {}),
    ],
)
def test_a_repeated_layer_allocates_as_traced_ones_do(kind, sizes, recipe):
    spec = spec_of(kind, sizes, cuda=True, **recipe)
    short, whole = (trace_pass(spec, shorten=shorten) for shorten in (True, False))
    assert Counter(short.weights) == Counter(whole.weights)
    shape = BatchShape(3, 600, 200 * (kind == "t5"))
    parts = [Timeline(trace, spec, TrainingLoop()).parts(shape) for trace in (short, whole)]
    assert parts[0] == parts[1]


def test_trainer_keeps_the_embeddings_state_in_32_bits():
    spec, shape = spec_of("llama"), BatchShape(2, 8)
    trace, loop = trace_pass(spec), TrainingLoop(optimizer="adamw-8bit")
    wide, narrow = (
        Timeline(trace, spec, replace(loop, widens_embedding_state=widens)).parts(shape)
        for widens in (True, False)
    )
    assert wide["optimizer"] - narrow["optimizer"] == pytest.approx(8000 * 256 * 6, rel=0.01)


def test_only_accelerate_upcasts_the_logits():
    kept = spec_of("llama", cuda=True, autocast="bf16", keeps_outputs=True)
    upcast, plain = (
        predicted_peak(replace(kept, upcasts_outputs=upcasts), TrainingLoop(), BatchShape(4, 1024))
        for upcasts in (True, False)
    )
    assert upcast - plain == pytest.approx(4 * 1024 * 8000 * 2, rel=0.01)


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
